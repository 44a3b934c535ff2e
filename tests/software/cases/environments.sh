# Modules, conda and venvs: in scripts with no preamble, by flag, and from a project's file.
# user: root
# limit: 400
# shellcheck source=tests/software/lib.sh
. "$TESTS/software/lib.sh"
mkdir -p modules/{CUDA,python} common mirror
for version in 11.8 12.4; do printf '#%%Module\nsetenv CUDA_HOME /opt/cuda-%s\n' $version >modules/CUDA/$version; done
echo 'LmodError("its licence has run out")' >modules/broken.lua
echo "$PWD/modules" >/etc/lmod/modulespath
wheel torch 2.5
wheel lightning 1.0 torch
export PIP_FIND_LINKS=$PWD/wheels
python3 -m venv --without-pip common/base
"$APPS/python/bin/pip" --python common/base/bin/python install -q --no-index torch
port=$(free_port)
ln -s "$TOOLS/micromamba" mirror/
(within logins python3 -m http.server --bind 127.0.0.1 -d mirror "$port") >mirror.log 2>&1 &
disown
site <<END
[apps]
path = ["$APPS/python/bin"]
[software]
environments = ["common"]
micromamba = "http://127.0.0.1:$port/micromamba"
END

echo "-- module load, in any shell"
check "it works in bash, sh and bash -eu"
for shell in /bin/bash /bin/sh '/bin/bash -eu'; do batch "$shell" <<<$'module load CUDA/11.8\necho $CUDA_HOME'; done
check "it works in a child shell, with --export=NONE"
batch /bin/bash --export=NONE <<<$'bash -c "module load CUDA; printenv CUDA_HOME"'
check "the directive works with --export=NONE"
batch /bin/bash --export=NONE <<<$'#ROTA --module CUDA\necho $CUDA_HOME; ls -d /'
check "conda activate says that there is no conda"
batch /bin/bash <<<'conda activate vision'

echo "-- with no conda, it offers one; the list is as PowerShell saves it"
printf 'name: other\r\nchannels: [conda-forge]\r\ndependencies:\r\n  - python=3.11\r\n' | iconv -t UTF-16 >environment.yml
check "it asks before it installs micromamba"
said ada rota software create vision | sed "s/:$port//"
check "with --yes it makes the environment"
quietly ada rota software create vision --yes | plain
check "it says how to use the environment"
tail -n 1 "$QUIET_ERRORS"
check "conda activate then works in bash and sh"
for shell in /bin/bash /bin/sh; do batch $shell <<<$'conda activate vision\ncommand -v python'; done

echo "-- the guide's layered venv, by hand and by command"
check "a venv made by hand lies on the conda environment"
batch /bin/bash <<'END'
conda activate vision
python -m venv --without-pip --system-site-packages ~/light && source ~/light/bin/activate
python -c 'import sys; print(sys.prefix, sys.base_prefix)'
END
echo lightning >requirements.txt
check "rota software makes a venv on top of the site's"
PIP_NO_INDEX=1 quietly ada rota software create paper --venv base --module CUDA/11.8 | plain
where='import os, torch, lightning; print(torch.__file__, lightning.__file__, os.environ["CUDA_HOME"])'
check "a job has the packages of both layers, and the module"
quietly ada rota run --venv paper -- python -c "$where" | plain
link=$(quietly ada rota notebook --detach)
check "the notebook's kernel has the same"
cell "$link" "$where" rota-paper | plain
quietly ada rota app stop
echo nothing-of-this-name >requirements.txt
check "a package that can't be installed is an error"
PIP_NO_INDEX=1 said ada rota software create failing --from requirements.txt | tail -n 2

echo "-- listing and searching"
check "every environment and module is listed"
said ada rota software | sed -E 's/ +/ /g'
check "a search finds the environment that has the package"
said ada rota software torch | sed -E 's/ +/ /g'
check "a search finds modules in any case"
ada rota software cuda --json | jq -c .

echo "-- a name that doesn't exist is refused, with the nearest"
check "each kind of name is refused with a hint"
for flag in --module=CUDA/12.5 --module=cuad --conda=vison --venv=papr --workspace=w --mount=m; do said ada rota run $flag -- true; done
check "a module that fails gives its own words"
refuse 'its licence has run out' ada rota shell --module broken
check "sbatch checks a directive's name"
refuse 'did you mean vision?' ada sbatch <<<$'#!/bin/sh\n#ROTA --conda visoin\ntrue'
check "nothing was queued"
squeue -h

echo "-- a project's file, below flags and directives"
install -d -o ada project project/code
ada tee project/.rota.toml >/dev/null <<<$'\xef\xbb\xbfmodule = ["CUDA/11.8"]\r\nvenv = "../common/base"\r\ngpus = "a100:2"\r\nmem = "300M"'
show='echo $CUDA_HOME ${VIRTUAL_ENV##*/} ${CONDA_PREFIX##*/} $SLURM_GPUS_ON_NODE $SLURM_MEM_PER_NODE'
printf '#!/bin/sh\n#SBATCH --gres=gpu:1 --mem=200M\n%s\n' "$show" | program project/code/job.sh
(
  cd project/code || exit
  check "rota run and rota shell follow the file"
  for verb in run shell; do quietly ada rota $verb -- sh -c "$show"; done
  check "flags and directives override it"
  quietly ada rota run --conda vision --mem 100M ./job.sh
  check "a retry keeps what the job had"
  quietly ada rota retry "$(sacct -nPX -u ada -o JobID | tail -n 1)" | ada xargs rota logs -f
  check "another user's file is ignored"
  said bob rota run -- sh -c 'echo "[$CUDA_HOME]"' | grep -v gets
  echo 'tiem = "1h"' >>../.rota.toml
  check "a misspelt key is named"
  said ada rota run -- true
)

echo "-- removing"
check "the site's environment can't be removed"
refuse 'you do not own' ada rota software remove base --yes
ada touch ~ada/light/thesis.tex
check "a folder with other files is not removed"
refuse 'contains files that are not part of an environment' ada rota software remove light --yes
check "her own venv is removed"
said ada rota software remove paper --yes
check "its kernel goes with it"
ls ~ada/.local/share/jupyter/kernels

echo "-- one that the script itself activates"
ada python3 -m venv --without-pip ~ada/envs/own
submit_as ada B --hold -o b.log <<<$'#!/bin/bash\nsource ~/envs/own/bin/activate\npython3 -c "print(1)"'
submit_as ada C --hold -o c.log --wrap '[ -d ~/envs/own ] || python3 -m venv --without-pip ~/envs/own; . ~/envs/own/bin/activate; command -v python3'
check "it is not removed while jobs wait for it"
said ada rota software remove own --yes | sed -E 's/jobs: [0-9, ]+/jobs: N/'
rm -r ~ada/envs/own
check "a job whose environment has gone fails, and says why"
scontrol release "$B"
ended "$B"
plain <b.log
check "its retry fails too"
remember R "$(quietly ada rota retry "$B")"
ended "$R"
check "a script that makes the environment itself completes"
scontrol release "$C"
ended "$C"
plain <c.log

echo "-- a retry from a shell in which the removed environment is still active"
ada /usr/bin/python3 -m venv --without-pip ~ada/envs/active
in_venv() { VIRTUAL_ENV=~ada/envs/active PATH=~ada/envs/active/bin:$PATH quietly ada "$@"; }
check "the job fails with its own status"
remember E "$(in_venv rota run --detach -- python3 -c 'exit(3)')"
ended "$E"
rm -r ~ada/envs/active
check "its retry fails to start"
remember F "$(in_venv rota retry "$E")"
ended "$F"

echo "-- removing one that is in use"
submit_as ada D --hold -o d.log <<<$'#!/bin/bash\nconda activate vision\npython3 -c "print(1)"'
submit_as ada A --hold -o a.log <<<$'#!/bin/sh\n#ROTA --conda vision\npython3 -c "print(1)"'
check "it is refused"
said ada rota software remove vision --yes | sed -E 's/jobs: [0-9, ]+/jobs: N/'
check "with --force it is removed"
said ada rota software remove vision --force | sed -E 's/jobs: [0-9, ]+/jobs: N/'
scontrol release "$A" "$D"
check "both jobs fail"
ended "$A" "$D"
check "each says that its environment has been removed"
cat a.log d.log | plain
