# Stopping slurmctld, silencing it and cutting a node off each lose nothing, end no job, and heal.
# user: root
# limit: 400
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
mine=$(book ada --gpus h100:1 --for 1h)
run ada A --gpus h100:1 -- ./park a
run bob B --node node1 -- ./park b
parked a b
await_job "$B" RUNNING
is_stale() { [ "$(rota status --json | jq .stale)" != null ]; }
controller() { cat "$LAB/node1/run/slurmctld.pid"; }

echo "-- slurmctld is stopped"
on node1 service slurmctld stop >/dev/null
unpark b
await is_stale
check "the running job is still shown"
state "$A"
check "a card under Slurm can't be booked"
refuse "Rota can't query Slurm" as bob rota book --gpus a100:1 --for 1h
check "another card can"
book bob --gpus t4:1 --for 1h >/dev/null && echo "machines without Slurm can be booked"
CGROUP=services on node1 service slurmctld start >/dev/null
PATIENCE=90 await_job "$B" COMPLETED
await eval '! is_stale'

echo "-- a submission that times out is looked for, and not repeated"
on node1 kill -STOP "$(controller)"
as bob rota run --detach -J once -- true >once.id 2>once.log &
await on node1 pgrep -x sbatch
await eval '! on node1 pgrep -x sbatch'
on node1 kill -CONT "$(controller)"
wait $! || cat once.log
check "Slurm has the job once"
[ "$(as bob squeue -h -t all -n once -o %i)" = "$(cat once.id)" ] && echo "one job, and Rota has its id"

echo "-- a node is cut off"
cut_off node2
await prints unreachable contact node2
check "its fence stays"
opens bob@node2
reconnect node2
await is_up node2
check "its job still runs afterwards"
state "$A"
check "its booking is active, and enforced for jobs and logins"
booking "$mine" '[.state, .enforced.jobs, .enforced.logins] | @json'
unpark a
await_job "$A" COMPLETED
