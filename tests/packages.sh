# shellcheck shell=bash
# Installing what the project's scripts need. Source this file.

# need_packages NAME...: installs those of these Debian packages that are missing.
need_packages() {
  local name missing=() as_root=()
  for name; do
    dpkg-query -W -f '${Status}' "$name" 2>/dev/null | grep -q 'ok installed' || missing+=("$name")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  [ "$EUID" = 0 ] || as_root=(sudo)
  echo "installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2 || echo "some package lists could not be updated" >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qqy --no-install-recommends --no-remove "${missing[@]}" >/dev/null
}

# need_micromamba PROGRAM: fails, and says what to do, if there is no micromamba with which to install that program.
need_micromamba() {
  command -v micromamba >/dev/null && return
  echo "cannot install $1 from conda-forge: micromamba is not on your PATH; see https://mamba.readthedocs.io to install it" >&2
  return 1
}

# from_conda_forge FOLDER PACKAGE...: makes FOLDER a new conda environment with these packages.
from_conda_forge() {
  need_micromamba "$2" || return
  echo "installing ${*:2} in $1" >&2
  rm -rf "$1" && micromamba create -qy --always-copy -p "$1" -c conda-forge "${@:2}" >&2
}
