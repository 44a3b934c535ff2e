# A pause outlives the daemon, and ends without one.
# user: root
# limit: 180
# shellcheck source=tests/system/express.sh
. "$TESTS/system/express.sh"
with_lane
long_job L long 1000

echo "-- the daemon is killed while the job is paused"
short_job S first --gpu-memory 8G
parked first
stop_guarded KILL
start_guarded
check "the next daemon finds it paused"
job_column %T "$L"
frozen long
unpark first
check "and lets it go on"
goes_on long
await_state "$L" RUNNING

echo "-- it is killed before the supervisor has heard of the pause"
supervisor=$(ps -o ppid= -p "$(pid long)" | xargs)
at_exit "kill -CONT $supervisor 2>/dev/null || true"
kill -STOP "$supervisor"
short_job T second --gpu-memory 8G
await_state "$L" SUSPENDED
check "the short job waits for the supervisor's word"
job_column '%T %r' "$T"
stop_guarded KILL
# The next daemon then measures the card before the supervisor has told it anything.
start_guarded
kill -CONT "$supervisor"
parked second
check "then it gets the card"
frozen long
unpark second
goes_on long
await_state "$L" RUNNING

echo "-- it stays away"
LIMIT=5s short_job U third --gpu-memory 8G
parked third
stop_guarded KILL
check "the supervisor resumes the job once the short job's time is up"
goes_on long
frozen long
start_guarded
await_state "$L" RUNNING
touch long.go
check "the job completes undisturbed, after three pauses"
ended "$L"
is_undisturbed long
count_matches 'continues, after a pause' long.out
