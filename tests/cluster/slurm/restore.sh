# On Slurm too, a restore over an empty store gives no booking number out again. The nodes and Slurm's jobs stay.
# user: root
# limit: 180
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
quietly rota admin backup backup.db
run ada A -- ./park a
parked a
first=$(book ada --gpus a100:1 --from 'in 3d' --for 1h)
quietly rota bookings release "$first"
await prints '' eval "scontrol -o show reservations | grep -o booking-$first"

stop_rota node1 TERM
truncate -s 0 "$LAB/node1/var/lib/rota/store/rota.db"
check "the daemon refuses an empty store"
refuse 'is damaged: the file is empty' on node1 timeout 30 rota serve
check "the backup is restored"
rota admin restore backup.db 2>&1 | sed -E 's/before-[0-9]+/before-TIME/'
start_server
await is_up node2
await_job "$A" RUNNING
check "no number is given out again"
[ "$(book ada --gpus a100:1 --from 'in 3d' --for 1h)" -gt "$first" ] && echo "the booking has a new number"
unpark a
await_job "$A" COMPLETED
