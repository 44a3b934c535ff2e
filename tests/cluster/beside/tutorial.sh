# The manual's page on an existing Slurm works as it is written, on a machine where Rota has just been installed.
# user: root
# limit: 240
# shellcheck source=tests/cluster/beside.sh
. "$TESTS/cluster/beside.sh"
# shellcheck source=tests/manual/lib.sh
. "$TESTS/manual/lib.sh"

# The stage's own daemon is stopped, and its files are hidden, until the case ends.
stop_rota login TERM
for folder in /etc/rota /var/lib/rota; do on login mount -t tmpfs -o mode=755 new $folder; done
at_exit 'clear_bookings; stop_rota login TERM; on login umount --lazy /etc/rota /var/lib/rota; start_beside'
guard_line="guard.cgroup = \"$(findmnt -nfo TARGET -t cgroup2)/all\""
on login tee /etc/rota/rota.toml <<<"$guard_line" >/dev/null
start_beside

open_page docs/administrators/beside-slurm.md
substitute 'administrators =' "$guard_line"$'\nadministrators =' "the case adds one line before it, so that the guard governs only this machine's cgroup"
substitute 'sudo ' '' "root runs these blocks"
reader as root
save_block /etc/rota/rota.toml
run_block 'rota serve --check'
skip_block 'systemctl restart' "the machine has no systemd, so the case stops and starts the daemon itself"
stop_rota login TERM
start_beside

reader as ada
run_block 'rota run'
await eval 'as ada sacct -nXP -o JobName,State | grep "hello|COMPLETED"'
check "Slurm reserves the whole node for ada"
as root scontrol -o show reservations | pick Nodes Users

reader as root
run_block 'rota admin log'
run_block import-history
check "a job from before Rota can be looked up"
job 2 '"\(.name) \(.user) \(.state)"'
run_block 'rota simulate'
check "Rota leaves Slurm's accounts alone"
refuse sacctmgr rota admin shares ada 2
