# shellcheck shell=bash
# Installs the real apps once, where every user can run them, and names that folder in APPS. Source this file.
APPS=/var/tmp/rota-apps-$(sha256sum <"$TESTS/apps/requirements.txt" | cut -c1-16)
export APPS
install_jupyter() (
  umask 022
  mkdir -p "$APPS" && [[ -O $APPS && ! -L $APPS ]] || exit
  if [ ! -e "$APPS/has-python" ]; then
    echo "installing Jupyter and TensorBoard in $APPS" >&2
    /usr/bin/python3 -m venv --clear "$APPS/python" && "$APPS/python/bin/pip" install -q -r "$TESTS/apps/requirements.txt" &&
      touch "$APPS/has-python" || exit
  fi
)
install_apps() (
  umask 022
  install_jupyter || exit
  if [ ! -e "$APPS/has-conda" ]; then
    from_conda_forge "$APPS/conda" code-server=4.114 &&
      install "$(command -v micromamba)" "$APPS/" && touch "$APPS/has-conda"
  fi
)
