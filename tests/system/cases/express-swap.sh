# A long job's GPU memory is swapped out for a short job, with a driver that can also fail and hang.
# user: root
# limit: 180
# shellcheck source=tests/system/express.sh
. "$TESTS/system/express.sh"
printf 'driver\tversion=%s\ncard\tminor=0\tname=NVIDIA A100\tuuid=GPU-0\tbus=00000000:01:00.0\tmebibytes=40960\n' 580.95.05 >cards/machine
MEMORY_PER_CPU=50M LANE=$'swap = true\nswap_timeout = "2s"' with_lane
doctor() {
  LD_LIBRARY_PATH=$NVML:$SCRATCH/cards rota doctor --json 2>/dev/null |
    jq -r '.[] | select(.subject == "swapping") | "\(.grade): \(.words)"' | sed -E 's/job [0-9]+/job N/'
}
# is_passed_over A: whether a short job finds no job that can be paused.
is_passed_over() { as bob rota why "$1" | grep -q 'no job that can be paused'; }
memory_limit() {
  local cgroup
  cgroup=$(sed -n 's/^[0-9]*:memory://p' "/proc/$(pid "$1")/cgroup")
  if [ -n "$cgroup" ]; then cat "/sys/fs/cgroup/memory$cgroup/../memory.limit_in_bytes"; else
    cat "/sys/fs/cgroup$(sed -n 's/^0:://p' "/proc/$(pid "$1")/cgroup")/../memory.max"
  fi | numfmt --to=iec
}
on_card() { rota status --json | jq '.gpus[0].used_memory_mib'; }

echo "-- before any test"
long_job A untested 1024
short_job S first
check "nothing is swapped"
await is_passed_over "$S"
silently rota cancel "$A" "$S"
await prints "" squeue -h
touch cards/restore-corrupts
check "the doctor notices data that comes back changed"
doctor
rm cards/restore-corrupts
check "and otherwise passes"
doctor

echo "-- a swap"
long_job L long 1024 --mem 512M
short_job T second
parked second
check "the long job has left the card, is frozen, and has room for its GPU memory"
await prints 0 on_card
frozen long
memory_limit long
unpark second
goes_on long
await_state "$L" RUNNING
check "afterwards it is back, with its own limit"
await prints 1024 on_card
memory_limit long
touch long.go
ended "$L"
is_undisturbed long

for fault in checkpoint-fails checkpoint-hangs; do
  echo "-- $fault"
  touch "cards/$fault"
  long_job F "$fault" 1024
  short_job U "after-$fault"
  await eval "as ada rota why $F | grep 'could not be paused'"
  check "the long job runs on, and is not asked again"
  as ada rota why "$F" | grep 'could not be paused' | plain
  goes_on "$fault"
  await is_passed_over "$U"
  echo "the driver's state of it: $(cat "cards/$(pid "$fault").state")"
  rm "cards/$fault"
  silently rota cancel "$F" "$U"
  await prints "" squeue -h
done

echo "-- the process ends while its memory is put back"
touch cards/restore-hangs
remember E "$(quietly as ada rota run --detach --gpus 1 --time 1d -- bash -c './train ending 1024 & wait; ./park rest')"
await test -e ending.step
short_job U before-ending
parked before-ending
unpark before-ending
await prints restore cat "cards/$(pid ending).call"
kill "$(pid ending)"
parked rest
rm cards/restore-hangs
check "nothing is lost, so the job goes on"
await_state "$E" RUNNING
unpark rest
ended "$E"

for fault in restore-fails restore-hangs; do
  echo "-- $fault"
  touch "cards/$fault"
  long_job F "$fault" 1024
  short_job U "before-$fault"
  parked "before-$fault"
  unpark "before-$fault"
  check "the job ends with the cause, and its owner and the administrators are told"
  ended "$F" | cut -d'|' -f1
  as ada rota why "$F" | head -n 1 | mask
  for user in ada cyd; do await_told $user "job $F lost its GPU memory"; done
  rm "cards/$fault"
  long_job N "next-$fault" 1024
  short_job V "spared-$fault"
  check "swapping is off until the doctor has tested it again"
  await is_passed_over "$V"
  silently rota cancel "$N" "$V"
  await prints "" squeue -h
  doctor
done

echo "-- another driver"
stop_guarded TERM
sed -i s/580.95.05/565.57.01/ cards/machine
start_guarded
long_job O older 1024
short_job W last
check "the old test doesn't count, and this driver fails it"
await is_passed_over "$W"
silently rota cancel "$O" "$W"
await prints "" squeue -h
doctor
