# Device numbers out of order confine the right cards, jobs get bridged pairs, and listed cards are matched to the driver's.
# user: root
# limit: 600
# shellcheck source=tests/nvml/describe.sh
. "$TESTS/nvml/describe.sh"
on_machine nvlink-pairs
configure </dev/null
check
start_guarded
rota status --json | jq -c '.gpus[0] | .links, .used_memory_mib'
submit_as ada A --gpus 1 --wrap './cards.sh; ./park a'
parked a
cat slurm-$A.out
job --gpus 2
echo "-- the guard finds a process on the card that it is on"
occupy bob 3 python
await_seen '1 bob python stray'
unpark a
ended $A
echo "-- ignore takes a number, a UUID or an address, and says when it names nothing"
NODE="ignore = [0, 'gpu-$(uuid 3)', 'CA:00.0', 'h100']"
configure </dev/null
check
NODE='ignore = [true]'
configure </dev/null
check
echo "-- listed cards get the driver's numbers, and the device that goes with their UUID"
stop_guarded TERM
NODE=
CARDS="gpus = [{ type = 'left', device = '/dev/nvidia0' }, { type = 'right', device = '/dev/nvidia1', uuid = 'GPU-$(uuid 2)' }]"
configure </dev/null
check
start_guarded
job --gpus right:1
as ada rota book --gpu 0 --for 1h >/dev/null 2>&1
as ada rota bookings env 2>/dev/null | grep CUDA_VISIBLE
