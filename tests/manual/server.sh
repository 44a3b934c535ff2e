# shellcheck shell=bash
# For cases that follow an administrator's page on a machine where Rota has just been installed.
# The machine has its own users, network, /etc and /var/lib, and Rota uses its default paths there. ada is in the group sudo.

unshare_case --mount --net --uts
hostname gpu1
cp -a /etc etc
mount --bind etc /etc
for folder in /run /home /usr/local /var/log /var/backups; do mount -t tmpfs -o mode=755 own "$folder"; done
mkdir lib lib.work
mount -t overlay -o "lowerdir=/var/lib,upperdir=$SCRATCH/lib,workdir=$SCRATCH/lib.work" own /var/lib
mkdir -p /var/lib/rota /etc/rota
mount -t tmpfs -o mode=755 own /var/lib/rota
ip link set lo up
echo '127.0.0.1 localhost gpu1' >/etc/hosts
usermod --append --groups sudo ada

# shellcheck source=tests/nvml/describe.sh
. "$TESTS/nvml/describe.sh"
# shellcheck source=tests/manual/lib.sh
. "$TESTS/manual/lib.sh"
unset ROTA_SOCKET SSH_CONNECTION
GUARD_HEADING="[guard]
cgroup = \"$GUARDED\""

# start_service: starts the daemon as the package does, and adapts the open page to this machine.
start_service() {
  echo "$GUARD_HEADING" >/etc/rota/rota.toml
  within daemon rota serve 2>>own.log &
  OWN_DAEMON=$!
  await rota status
  substitute '[guard]' "$GUARD_HEADING" "the case adds one line, cgroup, so that the guard governs only the case's own cgroup"
  substitute 'sudo ' '' "root runs these blocks"
  substitute 'systemctl reload rota' 'rota serve --reload' "the machine has no systemd, and this is the service's ExecReload"
}

# can_open USER DEVICE: says whether the user's login can open that GPU's device.
can_open() { if [[ $(login "$1" head -c1 "$2" 2>&1) = *'not permitted' ]]; then echo "$1: no"; else echo "$1: yes"; fi; }
