# The store can commit, as its log may on a full disk, but no job's folder fits. Jobs wait, and don't fail one after another.
# user: root
# limit: 120
# shellcheck source=tests/system/lib.sh
. "$TESTS/system/lib.sh"
install -d -m 711 own.state own.state/jobs && mount -t tmpfs -o size=2M,mode=711 jobs own.state/jobs
own_daemon <<<'node = { name = "node1", cpus = 1, memory = "1G", gpus = [] }'
trap 'scancel --state=all; await prints "" squeue -h; kill $OWN_DAEMON; wait $OWN_DAEMON; umount -l own.state/jobs' EXIT
submit_as ada A --wrap './park a'
submit_as bob B --wrap 'echo once >>b.ran'
parked a

cat /dev/zero >own.state/jobs/filler 2>/dev/null
unpark a
await eval 'grep -q "disk is full" own.log || gone "$B"'
squeue -h -u bob -o %T

rm own.state/jobs/filler
ended "$A" "$B"
cat b.ran
