# A job that leaves its card idle is warned and ended. One that works is not, nor one whose use is unknown.
# user: root
# limit: 600
# shellcheck source=tests/system/guarded.sh
. "$TESTS/system/guarded.sh"
configure <<<$'idle_after = "1s"\nend_idle_after = "1s"'
start_guarded
echo 80 >cards/0.percent
submit_as ada A --gpus 1 --wrap './park a'
submit_as bob B -J forgotten --gpus 1 --wrap './park b'
check "the idle job is ended"
ended $B
check "its owner is warned first"
told bob | mask
check "the busy job goes on"
job_column %T $A
echo "-- the driver hangs"
: >cards/hang
echo 0 >cards/0.percent
await eval 'rota status | grep "does not report which processes use GPUs 0, 1 and 2"'
check "a new job runs"
quietly as bob rota run --gpus 1 -- echo "the queue goes on"
check "a job whose use is unknown goes on"
job_column %T $A
echo 80 >cards/0.percent
rm cards/hang
rounds
check "lines of notices to the owner of the busy job"
told ada | wc -l
