# A job that can't be killed ends all the same, and costs only its card.
# user: root
# limit: 600
# shellcheck source=tests/system/guarded.sh
. "$TESTS/system/guarded.sh"
# A process that writes to a frozen file system sleeps in the kernel, where no signal reaches it.
{ truncate -s 8M disk && mkfs.ext4 -q disk && mkdir frozen && mount -o loop disk frozen && chmod 1777 frozen; } || die "cannot mount a disk"
trap 'fsfreeze -u frozen 2>/dev/null; clear_guarded; umount frozen' EXIT
configure <<<$'[health]\nunkillable_after = "1s"'
start_guarded
fsfreeze -f frozen
submit_as ada A --gpus 1 --wrap './where a; echo $$ >a.pid; exec touch frozen/file'
await eval 'grep "^State:.D" /proc/$(cat a.pid)/status && grep touch /proc/$(cat a.pid)/comm'
scancel $A
ended $A
sinfo -R -h -o '%T %E' | mask
as ada rota why $A | tail -1 | mask
as bob rota run --gpus 2 -- ./probe 2>/dev/null
fsfreeze -u frozen
await_told cyd "no longer out of service"
as bob rota run --gpus 3 -- ./probe 2>/dev/null
await prints 0 traces a

echo "-- also when its supervisor has died"
fsfreeze -f frozen
submit_as ada B --gpus 1 --wrap 'echo $PPID >b.supervisor; touch frozen/other & echo $! >b.pid; wait'
await eval 'grep "^State:.D" /proc/$(cat b.pid)/status && grep touch /proc/$(cat b.pid)/comm'
kill -KILL "$(cat b.supervisor)"
ended $B
sinfo -R -h -o '%T %E' | mask
fsfreeze -u frozen
await prints '' sinfo -R -h
