# A snapshot imports its own copy of a project that real pip or uv has installed, and leaves the user's venv alone.
# user: root
# limit: 300
# shellcheck source=tests/software/lib.sh
. "$TESTS/software/lib.sh"
wheel torch 2.5
wheel torch 2.6
cp "$INSTALLERS"/wheels/* wheels/
mkdir tools
ln -s "$INSTALLERS/python/bin/uv" tools/
PATH=$PWD/tools:$PATH
export PIP_NO_INDEX=1 PIP_FIND_LINKS=$PWD/wheels UV_OFFLINE=1 UV_PYTHON=/usr/bin/python3
site </dev/null
pip() { quietly ada "$INSTALLERS/python/bin/pip" -q --python "$1/bin/python" "${@:2}"; }

# project NAME PACKAGE-FOLDER BACK-END <SETTINGS: makes a project of ada's with the package pk, and enters it.
project() {
  local needs=${3%%[._]*}
  [ "$needs" != uv ] || needs=uv_build
  PACKAGE=$2
  ada mkdir -p ~ada/"$1/$PACKAGE" && cd ~ada/"$1" || exit
  ada tee pyproject.toml >/dev/null <<END
project = { name = "pk", version = "1", dependencies = ["torch==2.5"], scripts = { pk = "pk:main" } }
build-system = { requires = ["$needs"], build-backend = "$3" }
[tool.uv]
no-index = true
find-links = ["$SCRATCH/wheels"]
$(cat)
END
  write_code submitted
}
write_code() {
  ada tee "$PACKAGE/__init__.py" >/dev/null <<END
def main():
    import torch
    print("$1 code with torch", torch.version)
END
}

# held_back OPTION... <COMMANDS: submits them with a snapshot, edits the code before they start, and shows their log.
held_back() {
  write_code submitted
  remember J "$({ printf '#!/bin/sh\n#ROTA --snapshot %s\n' "$*"; cat; } | quietly ada sbatch --parsable --hold -o ~ada/job.log)"
  write_code edited-later
  scontrol release "$J"
  finish "$J"
  plain <~ada/job.log
}
# From another folder, so that only the install can lead Python to the package.
main='cd / && python -c "import pk; pk.main()"'
sums() { find "$1" -type f ! -name '*.pyc' ! -name .lock -exec sha256sum {} + | sort | sha256sum; }
# untouched VENV: it is as it was when $before was taken, and still leads to the project.
untouched() {
  check "the user's venv is unchanged"
  prints "$before" sums "$1" && echo "the venv is as it was, and has: $(ada "$1/bin/pk")"
}

echo "-- uv, with a src layout"
project with-uv src/pk uv_build </dev/null
quietly ada uv sync
before=$(sums .venv)
check "uv run has the submitted code"
held_back <<<'uv run -q pk'
check "uv sync has the submitted code"
held_back <<<'uv sync -q && .venv/bin/pk'
check "--venv has it by the script, by uv and by import"
held_back --venv .venv <<<"pk; uv run -q --active pk; PYTHONPATH=/nowhere; $main"
check "an activated venv has it"
held_back <<<". .venv/bin/activate; $main"
check "a job can install another version for itself"
held_back <<<'uv pip install -q --python .venv torch==2.6 && .venv/bin/pk'
untouched .venv

check "what the user's venv has is not installed again, and is found where it is"
held_back <<'END'
uv run -q python -c 'import importlib.metadata as m, torch; print(torch.__file__, m.distribution("torch").locate_file("torch.py"), sep="\n")' |
  sed 's/python3[.0-9]*/python/'
END

echo "-- a retry has the old copy, and says so"
check "the first job has the submitted code"
held_back --venv .venv <<<'uv run -q --active pk'
check "the retry warns"
said ada rota retry "$J" | grep warning | sed -E 's/[0-9]{8}-[0-9]{6}-[a-z]+/NAME/'
await prints '' squeue -h
check "the retry has the submitted code"
cat ~ada/job.log
untouched .venv

echo "-- uv, with its venv elsewhere"
export UV_PROJECT_ENVIRONMENT=~ada/venvs/uvs
quietly ada uv sync
before=$(sums "$UV_PROJECT_ENVIRONMENT")
check "uv run has the submitted code"
held_back <<<'uv run -q pk'
untouched "$UV_PROJECT_ENVIRONMENT"
unset UV_PROJECT_ENVIRONMENT

# with_pip: installs the project into a new venv outside it, and says how the install finds the code.
with_pip() {
  venv=~ada/venvs/${PWD##*/}
  ada python3 -m venv --without-pip "$venv"
  pip "$venv" install -e .
  check "how the install finds the code"
  if grep -qs '^import' "$venv"/lib/*/site-packages/*.pth; then echo "by a finder"; else echo "by a path"; fi
  before=$(sums "$venv")
  check "--venv has the submitted code, by the script and by import"
  held_back --venv "$venv" <<<"pk; PYTHONPATH=/nowhere; $main"
  check "an activated venv has it"
  held_back <<<". $venv/bin/activate; pk"
  check "activating it by its full path has added one file"
  rm -v "$venv"/lib/*/site-packages/zz-rota-snapshot.pth | count_matches .
}
echo "-- pip and setuptools, with a src layout"
project src-layout src/pk setuptools.build_meta </dev/null
with_pip
check "an install in the job has it"
held_back --venv "$venv" <<<"$INSTALLERS/python/bin/pip -q --python \$VIRTUAL_ENV/bin/python install -e . 2>/dev/null && pk"
untouched "$venv"

echo "-- an install in the job leaves any other environment on the project"
# leads_home ENVIRONMENT: it names no snapshot, and has the user's later edits.
leads_home() {
  check "the environment names no snapshot, and has the later edits"
  fails grep -rl --include='*.pth' --include='*.py' --include='*.json' /snapshots/ "$1"/lib/*/site-packages/{*pk*,*.pth}
  ada "$1/bin/pk"
}
install="$INSTALLERS/python/bin/pip -q --python \$(command -v python) install -e . 2>/dev/null"
check "after pip install in an activated venv, the job has the submitted code"
held_back <<<". $venv/bin/activate; $install && pk"
leads_home "$venv"
check "an install that is the job's last command prints nothing"
held_back <<<". $venv/bin/activate; $install"
leads_home "$venv"
check "after uv pip install, the job has the submitted code"
held_back <<<"uv pip install -q --reinstall-package pk --python $venv -e . && $venv/bin/pk"
leads_home "$venv"
conda=~ada/conda
quietly ada "$TOOLS/micromamba" create -qy -p "$conda" -c conda-forge python=3.11 >/dev/null
export MAMBA_EXE=$TOOLS/micromamba
check "after pip install with --conda, the job has the submitted code"
held_back --conda "$conda" <<<"python -m pip install -q -e . 2>/dev/null && pk"
leads_home "$conda"
check "after uv pip install in an activated conda environment, the job has it"
held_back <<<"conda activate $conda; unset UV_PYTHON; uv pip install -q --reinstall-package pk -e . && pk"
leads_home "$conda"
check "a script that replaces PYTHONPATH, or isolates Python, has the submitted code too"
held_back <<<"conda activate $conda; export PYTHONPATH=/nowhere; pk; cd / && python -I -c 'import pk; pk.main()'"
held_back <<<". $venv/bin/activate; export PYTHONPATH=/nowhere; pk"
check "an install by such a script leaves the environment on the project"
held_back --conda "$conda" <<<"PYTHONPATH=/nowhere; python -m pip install -q -e . 2>/dev/null && pk"
leads_home "$conda"

echo "-- with a flat layout"
project flat pk setuptools.build_meta </dev/null
with_pip
check "an install in the job has the submitted code"
held_back <<<". $venv/bin/activate; $install && pk"
leads_home "$venv"

check "a strict install, which would import the original code, is refused"
ada tee .gitignore >/dev/null <<<build
pip "$venv" install -e . --config-settings editable_mode=strict
refuse "editable_mode=strict" ada rota run --snapshot --venv "$venv" -- true

echo "-- with a folder that is not called as its package is"
project renamed lib setuptools.build_meta <<<$'[tool.setuptools]\npackages = ["pk"]\npackage-dir = { pk = "lib" }'
with_pip

echo "-- pip and Hatch's own finder"
project hatch pk hatchling.build <<<$'[tool.hatch.build]\ndev-mode-exact = true'
with_pip
check "an install in the job has the submitted code"
held_back <<<". $venv/bin/activate; $install && pk"
leads_home "$venv"

check "the machine's own sitecustomize still runs"
ada mkdir ~ada/custom
ada tee ~ada/custom/sitecustomize.py >/dev/null <<<'print("customised")'
PYTHONPATH=~ada/custom held_back <<<'python3 -c pass'
