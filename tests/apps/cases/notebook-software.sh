# Which Jupyter runs, and which Python its kernel is.
# user: root
# limit: 300
# shellcheck source=tests/apps/lib.sh
. "$TESTS/apps/lib.sh"
site
where='import sys; print(sys.prefix.replace("'$APPS'", "SITE").replace("'$(dirname ~ada)'", ""))'
stop() {
  quietly as ada rota app stop
  await prints "" squeue -h
}
echo "-- the site's, with a configuration left from the old way of doing this"
as ada sh -c 'mkdir ~/.jupyter && cat >~/.jupyter/jupyter_server_config.py' <<'END'
c.ServerApp.ip = "0.0.0.0"
c.ServerApp.port = 8123
c.IdentityProvider.token = "mine"
END
link=$(quietly as ada rota notebook --classic --detach)
check "the default kernel is the site's Python"
cell "$link" "$where"
check "the kernel called login is the machine's Python"
cell "$link" "$where" login
stop

echo "-- a venv with no ipykernel, and a module"
as ada python3 -m venv --without-pip ~ada/env
mkdir -p modules/cuda
printf '#%%Module\nsetenv CUDA_HOME /opt/cuda-12\n' >modules/cuda/12
export MODULEPATH=$PWD/modules
check "the kernel is the venv's Python, with the module loaded"
cell "$(app ada jupyterlab --venv ~ada/env --module cuda)" "$where; import os; print(os.environ['CUDA_HOME'])"
check "files that were installed in the venv"
find ~ada/env/lib -type f | wc -l
stop
check "a missing venv is refused"
refuse 'there is no venv called nowhere' as ada rota notebook --venv nowhere
check "a missing module is refused"
refuse 'there is no module called nothing' as ada rota notebook --module nothing

echo "-- the same flags on run and shell, and conda"
check "rota run loads a module"
quietly as ada rota run --module cuda -- printenv CUDA_HOME
check "rota shell activates a conda environment"
MAMBA_EXE=$APPS/micromamba quietly as ada rota shell --conda "$APPS/conda" -- sh -c 'command -v node' | sed "s|$APPS|SITE|"

check "the user's own comes first, and if it dies the command says why"
mkdir bin
printf '#!/bin/sh\necho "ImportError: no module named tornado" >&2; exit 3\n' | program bin/jupyter-lab
PATH=$PWD/bin:$PATH try as ada rota notebook 2>&1 | tail -n 5 | sed -E 's/(job|logs) [0-9]+/\1 N/'

echo "-- with none at all, one is installed, once"
reconfigure </dev/null
# pip's own settings are for reaching the index, as they would be for a user.
link=$(as ada rota notebook --detach 2>said)
check "lines that tell of the installation"
grep -c 'only the first time\|Successfully installed' said
check "the kernel is the installed Python"
cell "$link" "$where"
stop
check "lines that tell of an installation the second time"
as ada rota notebook --detach 2>&1 | count_matches install
check "code-server is not installed unasked"
refuse 'cannot find code-server on your PATH' as ada rota app start code-server
