# shellcheck shell=bash
# Fetches the packages that the recipe for uv adds, once, where every user can read them. Names that folder in RECIPE_WHEELS.
# Source this file after tests/software/installers.sh.
RECIPE_WHEELS=/var/tmp/rota-wheels-$(sha256sum <"${BASH_SOURCE[0]}" | cut -c1-16)
export RECIPE_WHEELS

install_recipe_wheels() (
  umask 022
  install_installers && mkdir -p "$RECIPE_WHEELS" && [[ -O $RECIPE_WHEELS && ! -L $RECIPE_WHEELS ]] || exit
  [ ! -e "$RECIPE_WHEELS/done" ] || exit 0
  "$INSTALLERS/python/bin/pip" download -q -d "$RECIPE_WHEELS" numpy==2.2.6 && touch "$RECIPE_WHEELS/done"
)
