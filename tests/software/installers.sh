# shellcheck shell=bash
# Installs uv and pixi, and fetches the build back ends that make editable installs, once, where every user can read them.
# Names that folder in INSTALLERS. Source this file.
INSTALLERS=/var/tmp/rota-installers-$(sha256sum <"${BASH_SOURCE[0]}" | cut -c1-16)
export INSTALLERS

install_installers() (
  umask 022
  mkdir -p "$INSTALLERS" && [[ -O $INSTALLERS && ! -L $INSTALLERS ]] || exit
  [ ! -e "$INSTALLERS/done" ] || exit 0
  echo "installing uv in $INSTALLERS" >&2
  /usr/bin/python3 -m venv --clear "$INSTALLERS/python" && "$INSTALLERS/python/bin/pip" install -q uv==0.14.0 &&
    "$INSTALLERS/python/bin/pip" download -q -d "$INSTALLERS/wheels" editables==0.6 hatchling==1.33.0 setuptools==84.2.1 &&
    touch "$INSTALLERS/done"
)

install_pixi() (
  umask 022
  [ ! -e "$INSTALLERS/has-pixi" ] || exit 0
  from_conda_forge "$INSTALLERS/pixi" pixi=0.69 && touch "$INSTALLERS/has-pixi"
)
