#!/bin/sh
# Prints the path of an app's program in a container, after installing it there once if need be.
# Its arguments are the program, the venv to install it in, and pip's packages.
program=$1 venv=$2
shift 2
command -v "$program" && exit
if [ ! -e "$venv/has-$program" ]; then
  [ $# -gt 0 ] && command -v python3 >/dev/null || exit 1
  echo "rota: $program is not in the container; installing it (only the first time)" >&2
  { [ -e "$venv/bin/pip" ] || python3 -m venv --clear "$venv"; } >&2 &&
    "$venv/bin/python" -m pip install --disable-pip-version-check --no-user --no-cache-dir "$@" >&2 &&
    : >"$venv/has-$program" || exit
fi
echo "$venv/bin/$program"
