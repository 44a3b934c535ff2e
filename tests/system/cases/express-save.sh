# A job with --resume saves its work to make room, for a short job or because its owner says so.
# user: root
# limit: 180
# shellcheck source=tests/system/express.sh
. "$TESTS/system/express.sh"
with_lane
SAVES=1 long_job L long 40000 --resume=0
short_job S quick
parked quick
check "the long job has saved, and is first in line"
as ada rota why "$L" | grep -e 'position 1 ' -e 'requeued' | plain
remember R "$(quietly as cyd rota run --detach --gpus 1 --time 1d -- ./park rival)"
unpark quick
goes_on long
check "it gets its card back before a newcomer, although it had no restart left"
squeue -h -j "$L,$R" -S i -o '%u %T'

echo "-- by hand"
check "only its owner can make it yield"
refuse 'belongs to ada' as bob rota yield "$L"
as ada rota yield "$L" 2>&1 | mask
parked rival
check "it then waits behind the other job"
job_column %T "$L"
check "a job without --resume can't yield"
refuse 'would lose its work' as cyd rota yield "$R"
unpark rival
goes_on long
touch long.go
check "it completes with every step made once"
ended "$L"
is_undisturbed long
check "its log says what happened"
grep -e '^rota: .*is saving its work' long.out | plain

echo "-- a job that does not handle its signal"
long_job D deaf 40000 --resume
short_job T second
check "is not asked to make room, and can't yield"
refuse "none of the job's processes handles the signal" as ada rota yield "$D"
goes_on deaf
squeue -h -j "$D,$T" -S i -o '%j %T'
