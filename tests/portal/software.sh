# shellcheck shell=bash
# Installs Chromium, Node.js with the packages of package.json, Gradio and Streamlit. Source this file after tests/packages.sh.

# Debian 12's Node.js is too old for the linters. This one is installed once, where every user can run it.
NODE_JS=/var/tmp/rota-node-22
export NODE_JS
install_node() (
  umask 022
  mkdir -p "$NODE_JS" && [[ -O $NODE_JS && ! -L $NODE_JS ]] || exit
  [ ! -e "$NODE_JS/done" ] || exit 0
  from_conda_forge "$NODE_JS/conda" nodejs=22 && touch "$NODE_JS/done"
)

# Runs the npm of that Node.js, in the project's folder.
project_npm() { PATH=$NODE_JS/conda/bin:$PATH npm --prefix "$TESTS/.." "$@"; }

need_node_packages() {
  local root=$TESTS/..
  install_node || return
  cmp -s "$root/package-lock.json" "$root/node_modules/.installed" && return
  project_npm ci --ignore-scripts --no-audit --no-fund --loglevel error >&2 &&
    cp "$root/package-lock.json" "$root/node_modules/.installed"
}

install_browser() { need_packages chromium fonts-inter fonts-jetbrains-mono && need_node_packages; }

# Gradio and Streamlit are installed once, where every user can run them. DEMOS names that venv.
DEMOS=/var/tmp/rota-demos-$(sha256sum <"$TESTS/portal/requirements.txt" | cut -c1-16)
export DEMOS
install_demos() (
  umask 022
  mkdir -p "$DEMOS" && [[ -O $DEMOS && ! -L $DEMOS ]] || exit
  [ ! -e "$DEMOS/done" ] || exit 0
  echo "installing Gradio and Streamlit in $DEMOS" >&2
  /usr/bin/python3 -m venv --clear "$DEMOS" && "$DEMOS/bin/pip" install -q -r "$TESTS/portal/requirements.txt" && touch "$DEMOS/done"
)
