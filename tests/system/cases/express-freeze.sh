# A short job takes the card of a long one, which is frozen meanwhile and notices nothing.
# user: root
# limit: 180
# shellcheck source=tests/system/express.sh
. "$TESTS/system/express.sh"
with_lane
long_job L long 30000
check "a short job that doesn't say what it needs of the card is told how to get it"
short_job W unsure
await eval "as bob rota why $W | grep -e --gpu-memory=10G"
as bob rota why "$W" | grep 'express lane' | mask
check "one that needs more than is free waits too"
short_job X greedy --gpu-memory 20G
job_column %T "$X"
silently as bob rota cancel "$W" "$X"

echo "-- one that fits"
short_job S quick --gpu-memory 8G
parked quick
check "the long job is suspended, and the kernel has frozen it"
squeue -h -S i -o '%j %T'
frozen long
step=$(cat long.step)
check "its owner is told for whom and until when"
as ada rota why "$L" | head -n 1 | plain
await grep '^rota: ' long.out
grep '^rota: ' long.out | plain
as ada rota jobs "$L" --json | jq -c '.[0].pause | [.method, .for_user]'
check "the card's row names both jobs"
rota status | grep -o 'job [0-9].*paused)' | mask
check "the short job can't be extended, and the long one can't be entered"
refuse "can't get more time" as bob rota extend "$S" 1h
refuse 'is paused to let' as ada rota shell "$L" -- true
check "steps that the long job has made meanwhile"
echo $(($(cat long.step) - step))
unpark quick
goes_on long
await_state "$L" RUNNING
touch long.go
check "both complete"
ended "$L" "$S"
check "the long job's output is that of an undisturbed run"
is_undisturbed long
check "its report has the pause"
as ada rota report "$L" | grep paused | plain

echo "-- exemptions, and a cancellation"
long_job N exempt 1000 --no-pause
short_job S2 second --gpu-memory 8G
check "a job with --no-pause is left alone"
await eval "as bob rota why $S2 | grep 'no job that can be paused'"
job_column %T "$N"
silently as ada rota cancel "$N"
parked second
unpark second
long_job C cancelled 1000
short_job S3 third --gpu-memory 8G
parked third
silently as ada rota cancel "$C"
check "a paused job can be cancelled, and the short job runs on"
ended "$C" | cut -d' ' -f1
job_column %T "$S3"
unpark third

echo "-- a job without a GPU"
long_job F full 1000
check "it starts although the long job's share has every CPU, and pauses nobody"
quietly as bob rota run --time 5m -- echo it ran
as ada rota jobs "$F" --json | jq -c '.[0] | [.cpus, .paused_seconds]'
