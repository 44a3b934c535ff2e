# A job that was recorded as lost, because its node was retired while it was cut off, never runs afterwards.
# user: root
# limit: 180
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
book ada --gpu node3:1 --from +2h --for 1h >/dev/null
run ada A --node node3 --gpus 1 --time 10m -- touch ran
cut_off node3
stop_rota node3 TERM
await prints unreachable contact node3
check "rota jobs says that the node is unreachable"
{ as ada rota jobs >/dev/null; } 2>&1
silently rota cluster retire node3
check "the waiting job is recorded as lost"
state "$A"

reconnect node3
join node3
await_job "$A" CANCELLED
book ada --gpu node3:1 --for 1h >/dev/null
check "after the node has joined again, a new job runs there and the lost one has not run"
quietly as ada rota run --node node3 --gpus 1 --time 10m -- hostname
fails test -e ran
