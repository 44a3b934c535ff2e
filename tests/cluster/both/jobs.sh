# Running, following, explaining and changing jobs.
# user: root
# limit: 180
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
echo "-- a command, on its own card only"
check "a job has one card, runs as ada, and passes on its exit status"
try as ada rota run --gpus a100:1 -- sh -c './count; id -un; exit 3' 2>>run.log
check "a job without a GPU has no card"
try as ada rota run -- ./count 2>>run.log

check "a script gets its directives, its arguments and its variables"
program train.sh <<'END'
#!/bin/bash
#SBATCH --job-name=train --gres=gpu:titanx:1 --cpus-per-task=2 --time=5
echo "$SLURM_JOB_NAME has $SLURM_CPUS_PER_TASK CPUs, and says '$1' to $WHOM"
END
quietly as ada env WHOM=you rota run ./train.sh 'a  b'

echo "-- a job from sbatch, whatever it is called"
submit_as bob A --gres=gpu:titanx:1 -J $'a|b\nJobId=7 "c"' -t 10 --wrap 'echo begun; ./park a'
parked a
await_job "$A" RUNNING
check "its name, user, state, card and limit are known"
rota jobs "$A" --json | jq -c '.[] | [.name, .user, .state, .cards[].type, .time_limit_seconds]'
await prints bob eval 'rota status --json | jq -r ".gpus[] | select(.type == \"titanx\").user"'
check "its log can be read"
as bob rota logs "$A"

echo "-- why others wait"
run ada B --gpus titanx:1 -- ./count
submit_as ada C --dependency "afterok:$B" --wrap true
check "lines that name the job in the way"
as ada rota why "$B" | grep -c "bob's job $A"
await prints Dependency job "$C" .reason
check "a dependency is explained"
as ada rota why "$C" | grep needs | grep -v waiting | mask

echo "-- whose it is"
check "ada can't cancel bob's job"
refuse "belongs to bob" as ada rota cancel "$A"
check "ada can't read its log"
refuse "belongs to bob" as ada rota logs "$A"
check "bob can't extend it while ada's job waits"
refuse "ada's job $B" as bob rota extend "$A" 1h | mask
check "bob cancels it"
as bob rota cancel "$A" 2>&1
await_job "$A" CANCELLED
await_job "$C" COMPLETED
check "cards that ada's job then had"
as ada rota logs "$B"

echo "-- more time, where nobody waits"
run ada D --time 10m -- ./park d
parked d
await_job "$D" RUNNING
quietly as ada rota extend "$D" 20m
check "the new limit in seconds"
job "$D" .time_limit_seconds
unpark d

echo "-- an array, and its failed tasks again"
# shellcheck disable=SC2016 # expanded in the job
run ada E --array 1-3 -- sh -c '[ "$SLURM_ARRAY_TASK_ID" != 2 ] || [ -e mended ]'
await prints 'COMPLETED FAILED COMPLETED' eval "job $E .state | xargs"
touch mended
remember F "$(quietly as ada rota retry --failed "$E")"
await_job "$F" COMPLETED
check "only the failed task runs again"
job "$F" .label | mask

echo "-- reports"
check "the report has the job's state, its GPUs and its use"
as ada rota report "$B" --json | jq -c '[.state, .gpus, .used.seconds >= 0]'
check "usage has both users of the titanx"
rota usage --by user,type --csv | cut -d, -f1,2 | grep -x '\(ada\|bob\),titanx' | sort
