# The machine can't start jobs. They keep their places, and the administrators are told once.
# user: root
# limit: 120
# shellcheck source=tests/system/lib.sh
. "$TESTS/system/lib.sh"
chmod 1777 .
mkdir tmp
mount -t tmpfs -o size=1M,nr_inodes=20,mode=1777 tmp tmp
own_daemon <<<"node = { name = 'node1', cpus = 1, memory = '1G', gpus = [], tmp_dir = '$SCRATCH/tmp' }"
began() { echo "notices that a job began: $(as ada rota notices --json | count_matches '"subject".*started, after waiting')"; }
install -m 666 /dev/null ran

echo "-- tmp_dir is full"
# There is room for fewer files than this.
fails touch tmp/{1..20} 2>/dev/null
submit_as ada A --mail-type BEGIN -o /dev/null --wrap 'echo first >>ran'
submit_as ada B --array 1-20 -o /dev/null --wrap 'echo later >>ran'
check "a waiting job says why it can't start"
start_problem "$B"
await_reason "$A" ReqNodeNotAvail
check "no start is announced early"
began
rm tmp/*
check "all jobs complete once there is room"
ended "$A" "$B" | uniq -c | xargs
check "they kept their order"
uniq ran
check "the start is announced once"
began
check "the failed starts left no record"
sacct -nPD -j "$A" -o JobName,State
check "the administrators are told once"
rota notices --json | jq -r '.[].subject'

echo "-- the daemon can start no thread and no process"
submit_as ada C --hold --array 1-3 -o /dev/null --wrap true
strace -f -o /dev/null -p $OWN_DAEMON -e trace=clone,clone3,vfork -e inject=clone,clone3,vfork:error=EAGAIN 2>strace.log &
await grep -q attached strace.log
# With its spare supervisor it would need neither.
pkill -KILL -P $OWN_DAEMON rota-supervisor
await eval "! pgrep -P $OWN_DAEMON --runstates R,S,D rota-supervisor"
await scontrol release "$C"
check "a waiting job says why it can't start"
start_problem "$C" | grep -o "Resource temporarily unavailable"
kill_children $!
check "the jobs complete afterwards"
ended "$C" | uniq -c | xargs
