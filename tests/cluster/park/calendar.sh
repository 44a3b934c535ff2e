# Three machines without Slurm share one calendar and one rule, and each has its own fence.
# user: root
# limit: 180
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
at_exit 'clear_bookings; configure node1 </dev/null; signal_rota node1 HUP'
configure node1 <<<$'[bookings]\ngpus_per_person = 1'
signal_rota node1 HUP
await eval 'rota bookings rules | grep "can book at most 1 GPU"'
check "ada books a card of one machine from another"
on ada@node3 rota book --gpu node2:1 --for 1h 2>&1 >/dev/null | timeless
silently on bob@node2 rota book --gpus t4:1 --for 1h
book cyd --gpu node1:2 --for 1h >/dev/null
check "the rule stops her second booking"
refuse "Each person can book at most 1 GPU" on ada@node3 rota book --node node3 --for 1h
check "the rule stops bob's second booking"
refuse "Each person can book at most 1 GPU" as bob rota book --gpus a100:1 --for 1h
check "every machine sees all three bookings, each enforced"
on ada@node2 rota bookings --json | jq -c '.[] | [.holder, .node, .cards[].index, .enforced.logins]'
check "each login opens only the card that it booked"
opens {ada,bob,cyd}@node{1,2,3}
check "ada's login is told its card"
on ada@node2 rota bookings env 2>&1 | grep -v ORDER | timeless

echo "-- the watchdog sees every machine"
cp /bin/sleep stray
on bob@node2 sh -c "echo \$\$ 900 >stray.pid; exec ./stray 600" &
await test -s stray.pid
cp stray.pid "$LAB/node2/cards/1.compute"
await eval 'rota status | grep "node2:1.*bob.*stray"'
told ada "bob.*stray"
check "the stray on node2 is known to the server"
rota admin guard --json | jq -c '.[] | [.node, .gpu, .process.user, .process.right]'
on node2 kill "$(cut -d' ' -f1 stray.pid)"
rm "$LAB/node2/cards/1.compute"
wait 2>stray.log
