# A booking keeps others' jobs off the last card of its type, while the machine's other cards stay usable.
# user: root
# limit: 180
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
mine=$(book ada --gpus titanx:1 --for 1h --name deadline)
check "the booking is active, and enforced for jobs and logins"
booking "$mine" '[.holder, .state, .cards[].type, .enforced.jobs, .enforced.logins] | @json'
check "bob can't book the same type"
refuse "ada has booked" as bob rota book --gpus titanx:1 --for 2h

echo "-- bob waits for that type, however he asks, and gets the others"
submit_as bob A --gres=gpu:titanx:1 --wrap './park a'
submit_as bob B --gpus=titanx:1 --wrap './park b'
submit_as bob C -w node1 --gres=gpu:a100:1 --wrap './park c'
submit_as bob D -w node1 --gres=gpu:1 --wrap './park d'
parked c d
submit_as bob E -w node1 --gres=gpu:1 --wrap './park e'
await_job "$D" RUNNING
check "bob's jobs that ask for an a100, and for any type, get these"
job "$C" '.cards[].type'
job "$D" '.cards[].type'
check "rota why explains the wait for a titanx"
as bob rota why "$A" | grep -ic "booking $mine" | sed 's/^[1-9]$/it names the booking/'
check "cyd's login opens no card"
opens cyd@node1

echo "-- ada's jobs start, with a flag or without"
check "cards of her job with no flag"
quietly as ada rota run --gpus titanx:1 -- ./count
as ada sbatch --wait --quiet --reservation=deadline --gres=gpu:titanx:1 -t 5 -o named.out --wrap ./count
check "cards of her job that names the booking"
cat named.out
check "bob's three other jobs still wait"
for id in "$A" "$B" "$E"; do state "$id"; done

check "a booking can't push a running job back"
refuse "bob's job" as cyd rota book --gpus a100:1 --for 1h

echo "-- once it is released, the first in line starts"
scancel "$B" "$E"
check "the booking is released"
as ada rota bookings release "$mine" 2>&1 | timeless
hurry
parked a
