# shellcheck shell=bash
# For the cases about the packages. For the guest alone.
[ "$(systemd-detect-virt)/$(grep -ow rota.package /proc/cmdline)" = qemu/rota.package ] || die "this is not the guest of tests/vm/run"

# dee COMMAND: in a real login, with the key that Rota keeps for her.
dee() { ssh -q -i /root/key -o StrictHostKeyChecking=no -o BatchMode=yes dee@localhost "$@"; }
state_of() { sacct -nPX -u dee --name "$1" -S 2000-01-01 -o State; }
# card: what her login gets of it. With no driver behind it, "No such device" means that it may be opened.
card() { dee cat /srv/nvidia0 2>&1 | sed 's/.*: //'; }
