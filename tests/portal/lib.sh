# shellcheck shell=bash
# For cases about the portal: a site with the real apps, and a script of this folder that visits it.

NODE_PROGRAM=$NODE_JS/conda/bin/node
# shellcheck source=tests/apps/lib.sh
. "$TESTS/apps/lib.sh"
PORT=$(free_port)
export PORT

# visit SCRIPT: it runs in the case's cgroup, so that no browser outlives the case.
visit() { (within daemon "$NODE_PROGRAM" --no-warnings "$TESTS/portal/$1.js") || die "$1.js failed"; }
