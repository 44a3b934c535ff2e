# Bookings among several people: clashes, the waiting list, the queue, and who may change what.
# user: root
# limit: 600
# shellcheck source=tests/system/guarded.sh
. "$TESTS/system/guarded.sh"
configure <<'END'
[[bookings.kept]]
gpus = [2]
for = ["cyd"]
END
start_guarded
say() { "$@" 2>&1 | timeless | sed -E 's/[0-9]{4}-[0-9]{2}-[0-9]{2}T?/DATE /g' | mask; }
echo "-- a clash, and the waiting list"
silently as ada rota book --gpu 0 'tomorrow 9:00..17:00'
check "a booking that clashes is refused, with other choices"
say as bob rota book --gpu 0 'tomorrow 15:00..18:00'
check "a card that is kept for cyd is refused"
say as bob rota book --gpu 2 'tomorrow 15:00..18:00'
check "with --wait, bob joins the waiting list"
quietly as bob rota book --gpu 0 'tomorrow 15:00..18:00' --wait --json | jq -r .state
check "bob can't release ada's booking"
refuse 'belongs to ada' as bob rota bookings release 1
check "bob can't book for ada"
refuse administrator as bob rota book --user ada tomorrow
check "bob can't force a booking"
refuse administrator as bob rota book --force --gpus 3 tomorrow
check "bob can't enter maintenance"
refuse administrator as bob rota admin maintenance tomorrow
quietly as ada rota bookings release 1
check "after ada's release, bob has the only booking"
rota bookings --json | jq -r '.[] | "\(.id) \(.holder) \(.state)"'
check "bob is told that he has got the card"
told bob

echo "-- only short jobs go before someone else's booking, and the holder's need no flag"
quietly as bob rota bookings release 2
silently as cyd rota book --user ada --force --gpus 3 --cpus 6 --mem 3G --from now+1h --for 5h --name paper
submit_as bob L --gpus 1 --time 2:00:00 --wrap true
submit_as bob S --gpus 1 --time 30 --wrap './park short'
submit_as ada A --gpus 1 --time 4:00:00 --wrap './park own'
parked short own
check "bob's long job waits"
job_column '%T %r' $L
check "its reason names ada's booking"
say as bob rota jobs $L | grep -o 'ada.*expected to start by[^ ]* [^ ]*'
check "bob can't use ada's booking by its name"
say as bob sbatch --reservation paper --wrap true

echo "-- a booking pushes back no running job"
card=$(rota jobs --all --json | jq ".[] | select(.id == $S).cards[0].index")
check "the card of a running job can't be booked"
say as cyd rota book --gpu "$card" --for 20m | sed "s/GPU $card/GPU N/g"

echo "-- maintenance"
check "maintenance that clashes with a booking is refused"
say as cyd rota admin maintenance --from now+5h --for 2h --reason drivers
silently as cyd rota admin maintenance --from now+5h --for 2h --reason drivers --force
check "ada is told about maintenance that was forced"
told ada | tail -n 2
