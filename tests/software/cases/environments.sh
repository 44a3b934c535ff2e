# Modules, conda and venvs: in scripts with no preamble, by flag, and from a project's file.
# user: root
# limit: 400
# shellcheck source=tests/software/lib.sh
. "$TESTS/software/lib.sh"
mkdir -p modules/{CUDA,python} common mirror
for version in 11.8 12.4; do printf '#%%Module\nsetenv CUDA_HOME /opt/cuda-%s\n' $version >modules/CUDA/$version; done
echo 'LmodError("its licence has run out")' >modules/broken.lua
echo "$PWD/modules" >/etc/lmod/modulespath
wheel torch 2.5 && wheel lightning 1.0 torch
export PIP_FIND_LINKS=$PWD/wheels
python3 -m venv --without-pip common/base && "$APPS/python/bin/pip" --python common/base/bin/python install -q --no-index torch
port=$(free_port)
ln -s "$TOOLS/micromamba" mirror/
(within logins python3 -m http.server --bind 127.0.0.1 -d mirror "$port") 2>/dev/null >&2 &
disown
site <<END
[apps]
path = ["$APPS/python/bin"]
[software]
environments = ["common"]
micromamba = "http://127.0.0.1:$port/micromamba"
END

echo "-- module load, in any shell"
for shell in /bin/bash /bin/sh '/bin/bash -eu'; do batch "$shell" <<<$'module load CUDA/11.8\necho $CUDA_HOME'; done
batch /bin/bash --export=NONE <<<$'bash -c "module load CUDA; printenv CUDA_HOME"'
batch /bin/bash --export=NONE <<<$'#ROTA --module CUDA\necho $CUDA_HOME; ls -d /'
batch /bin/bash <<<'conda activate vision'

echo "-- with no conda, it offers one; the list is as PowerShell saves it"
printf 'name: other\r\nchannels: [conda-forge]\r\ndependencies:\r\n  - python=3.11\r\n' | iconv -t UTF-16 >environment.yml
said ada rota software create vision | sed "s/:$port//"
quietly ada rota software create vision --yes | plain
tail -n 1 said
for shell in /bin/bash /bin/sh; do batch $shell <<<$'conda activate vision\ncommand -v python'; done

echo "-- the guide's layered venv, by hand and by command"
batch /bin/bash <<'END'
conda activate vision
python -m venv --without-pip --system-site-packages ~/light && source ~/light/bin/activate
python -c 'import sys; print(sys.prefix, sys.base_prefix)'
END
echo lightning >requirements.txt
PIP_NO_INDEX=1 quietly ada rota software create paper --venv base --module CUDA/11.8 | plain
where='import os, torch, lightning; print(torch.__file__, lightning.__file__, os.environ["CUDA_HOME"])'
quietly ada rota run --venv paper -- python -c "$where" | plain
link=$(quietly ada rota notebook --detach)
cell "$link" "$where" rota-paper | plain
quietly ada rota app stop
echo nothing-of-this-name >requirements.txt
PIP_NO_INDEX=1 said ada rota software create failing --from requirements.txt | tail -n 2

echo "-- listing and searching"
said ada rota software | sed -E 's/ +/ /g'
said ada rota software torch | sed -E 's/ +/ /g'
ada rota software cuda --json | jq -c .

echo "-- a name that doesn't exist is refused, with the nearest"
for flag in --module=CUDA/12.5 --module=cuad --conda=vison --venv=papr --workspace=w --mount=m; do said ada rota run $flag -- true; done
refuse 'its licence has run out' ada rota shell --module broken
refuse 'did you mean vision?' ada sbatch <<<$'#!/bin/sh\n#ROTA --conda visoin\ntrue'
squeue -h

echo "-- a project's file, below flags and directives"
install -d -o ada project project/code
ada tee project/.rota.toml >/dev/null <<<$'\xef\xbb\xbfmodule = ["CUDA/11.8"]\r\nvenv = "../common/base"\r\ngpus = "a100:2"\r\nmem = "300M"'
show='echo $CUDA_HOME ${VIRTUAL_ENV##*/} ${CONDA_PREFIX##*/} $SLURM_GPUS_ON_NODE $SLURM_MEM_PER_NODE'
printf '#!/bin/sh\n#SBATCH --gres=gpu:1 --mem=200M\n%s\n' "$show" | program project/code/job.sh
(
  cd project/code || exit
  for verb in run shell; do quietly ada rota $verb -- sh -c "$show"; done
  quietly ada rota run --conda vision --mem 100M ./job.sh
  ada rota retry "$(sacct -nPX -u ada -o JobID | tail -n 1)" 2>/dev/null | ada xargs rota logs -f
  said bob rota run -- sh -c 'echo "[$CUDA_HOME]"' | grep -v gets
  echo 'tiem = "1h"' >>../.rota.toml
  said ada rota run -- true
)

echo "-- removing"
refuse 'is not yours' ada rota software remove base --yes
ada touch ~ada/light/thesis.tex
refuse 'holds more than an environment' ada rota software remove light --yes
said ada rota software remove paper --yes
ls ~ada/.local/share/jupyter/kernels

echo "-- one that the script itself activates"
ada python3 -m venv --without-pip ~ada/envs/own
submit_as ada B --hold -o b.log <<<$'#!/bin/bash\nsource ~/envs/own/bin/activate\npython3 -c "print(1)"'
submit_as ada C --hold -o c.log --wrap '[ -d ~/envs/own ] || python3 -m venv --without-pip ~/envs/own; . ~/envs/own/bin/activate; command -v python3'
said ada rota software remove own --yes | sed -E 's/jobs: [0-9, ]+/jobs: N/'
rm -r ~ada/envs/own
scontrol release "$B" && ended "$B" && plain <b.log
remember R "$(quietly ada rota retry "$B")" && ended "$R"
scontrol release "$C" && ended "$C" && plain <c.log

echo "-- a retry from a shell in which the removed environment is still active"
ada /usr/bin/python3 -m venv --without-pip ~ada/envs/active
in_venv() { VIRTUAL_ENV=~ada/envs/active PATH=~ada/envs/active/bin:$PATH quietly ada "$@"; }
remember E "$(in_venv rota run --detach -- python3 -c 'exit(3)')" && ended "$E"
rm -r ~ada/envs/active
remember F "$(in_venv rota retry "$E")" && ended "$F"

echo "-- removing one that is in use"
submit_as ada D --hold -o d.log <<<$'#!/bin/bash\nconda activate vision\npython3 -c "print(1)"'
submit_as ada A --hold -o a.log <<<$'#!/bin/sh\n#ROTA --conda vision\npython3 -c "print(1)"'
said ada rota software remove vision --yes | sed -E 's/jobs: [0-9, ]+/jobs: N/'
said ada rota software remove vision --force | sed -E 's/jobs: [0-9, ]+/jobs: N/'
scontrol release "$A" "$D"
ended "$A" "$D"
cat a.log d.log | plain
