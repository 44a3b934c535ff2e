# A stray is reported and avoided in watch, and ended only in evict. Nothing else on a card is touched.
# user: root
# limit: 600
# shellcheck source=tests/system/guarded.sh
. "$TESTS/system/guarded.sh"
occupy ada 2 old_run
configure <<<'evict_after = "1s"'
start_guarded
silently as ada rota book --gpu 0 --for 1h
occupy ada 0 own
occupy bob 0 train
occupy bob 1 sweep
occupy root 1 backup
occupy bob 0 nvtop 5
occupy bob 0 desktop 300 graphics
rounds
check "each process has its card, owner, program, right and fate under evict"
rota admin guard --json | jq -r '.[] | [.gpu, .process.user, .process.program, .process.right, .under_evict] | join(" ")'
echo "-- to its owner and the holder"
check "bob is told about both of his strays"
told bob
check "ada is told about the stray on her card"
told ada
check "the administrator is told about every stray"
told cyd | grep -v '^ '
echo "-- what others see of it, and what the planner makes of it"
check "ada sees only the program's name, and bob its whole command"
for user in ada bob; do as $user rota status --json | jq -r '.gpus[1].processes[0].command'; done
submit_as cyd C --gpus 1 --wrap true
check "a waiting job names the stray"
as cyd rota jobs | grep -o 'bob is on GPU 1 with a process outside any job'
await passed $(($(date +%s) + 3))
rounds
check "the stray outlives the time that evict would give it"
dead "$(pid train)" || echo "watch ends nothing"

echo "-- adopting"
check "bob can't adopt a card that ada holds"
refuse 'ada has booked GPU 0' as bob rota bookings adopt --process "$(pid train)"
check "bob adopts the free card"
as bob rota bookings adopt --for 1h 2>&1 | head -n 2 | timeless
await_seen '1 bob sweep booking'

echo "-- evict"
reconfigure <<<$'mode = "evict"\nevict_after = "1s"'
await dead "$(pid train)"
rounds
check "only the stray with no booking is gone"
seen
check "bob is told of the eviction"
told bob | grep -A1 'Rota ended .* process on'
check "bob's strays are on record, as [card, command, displaced, evicted]"
as bob rota admin strays --user bob --json | jq -c '.[] | [.gpu, .process.command, .displaced, .evicted]'
check "ada can't read bob's record"
refuse 'only an administrator' as ada rota admin strays --user bob
