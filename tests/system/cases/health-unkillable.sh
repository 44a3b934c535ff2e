# A job that can't be killed ends all the same, and costs only its card.
# user: root
# limit: 600
# shellcheck source=tests/system/guarded.sh
. "$TESTS/system/guarded.sh"
# A process that writes to a frozen file system sleeps in the kernel, where no signal reaches it.
truncate -s 8M disk
mkfs.ext4 -q disk
mkdir frozen
mount -o loop disk frozen
chmod 1777 frozen
at_exit 'fsfreeze -u frozen 2>/dev/null'
configure <<<$'[health]\nunkillable_after = "1s"'
start_guarded
fsfreeze -f frozen
submit_as ada A --gpus 1 --wrap './where a; echo $$ >a.pid; exec touch frozen/file'
await eval 'grep "^State:.D" /proc/$(cat a.pid)/status && grep touch /proc/$(cat a.pid)/comm'
scancel $A
check "the job ends as cancelled"
ended $A
check "its card is out of service"
sinfo -R -h -o '%T %E' | mask
check "rota why says that processes are left"
as ada rota why $A | tail -1 | mask
check "another job gets the other two cards"
quietly as bob rota run --gpus 2 -- ./probe
fsfreeze -u frozen
await_told cyd "back in service"
check "a job gets all three once the process has gone"
quietly as bob rota run --gpus 3 -- ./probe
await prints 0 traces a

echo "-- also when its supervisor has died"
fsfreeze -f frozen
submit_as ada B --gpus 1 --wrap 'echo $PPID >b.supervisor; touch frozen/other & echo $! >b.pid; wait'
await eval 'grep "^State:.D" /proc/$(cat b.pid)/status && grep touch /proc/$(cat b.pid)/comm'
kill -KILL "$(cat b.supervisor)"
check "the job ends as NODE_FAIL"
ended $B
check "its card is out of service"
sinfo -R -h -o '%T %E' | mask
fsfreeze -u frozen
await prints '' sinfo -R -h
