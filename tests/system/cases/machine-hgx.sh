# An HGX that wakes slowly, and whose fabric manager is late, fails no job. One card can be reset while the others work.
# user: root
# limit: 600
# shellcheck source=tests/nvml/describe.sh
. "$TESTS/nvml/describe.sh"
on_machine hgx
configure </dev/null
PATIENCE=120 start_guarded
check "the node is drained, and has eight cards"
sinfo -h -o '%T %G'
submit_as ada A --gpus 2 --wrap './cards.sh; ./park a'
check "a job waits for the fabric"
as ada rota why $A | head -1 | mask
check "rota doctor names the fabric and persistence mode"
rota doctor --no-jobs 2>/dev/null | grep -e CUDA -e persistence -e 'NVIDIA 5' | tr -s ' '
echo "-- the fabric manager is ready"
rm cards/cuda-error
parked a
check "the job starts on two cards"
cat slurm-$A.out
check "the links between cards are known"
rota status --json | jq -c '.gpus[0].links | .[0], .[6]'
check "the administrator is told of the pause and of its end"
told cyd | grep -v '^ '
echo "-- Rota closes a card that needs a reset, and goes on reading the others"
check "the daemon has every card open"
held_open
echo 1 >cards/5.recovery
await eval '[[ $(held_open) = *nvidia4\ /dev/nvidia6* ]]'
check "then it has all but card 5 open"
held_open
rounds
check "card 5 can't be resumed before its reset"
fails as cyd rota admin resume 5
rm cards/5.recovery
occupy bob 5 python
check "it can be resumed afterwards"
as cyd rota admin resume 5
check "it is read again"
seen
echo "-- a card that falls off the bus would make CUDA fail for all, but pauses nothing"
: >cards/7.lost
await eval 'outages | grep "can no longer find"'
echo "-- the fabric manager dies, and the first job that fails stops the queue"
echo 802 >cards/cuda-error
submit_as ada B --gpus 1 --wrap false
check "the job fails"
ended $B
await prints drain eval 'sinfo -h -o %t | cut -c1-5 | sed s/drng/drain/'
rm cards/cuda-error
await prints null eval 'rota status --json | jq .paused'
check "once the fabric is back, a job gets four cards that are sound and free"
job --gpus 4
