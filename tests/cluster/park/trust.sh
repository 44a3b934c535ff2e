# What a node may do, and what happens when it is cut off, revoked or retired.
# user: root
# limit: 180
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
echo "-- it vouches for people, but not for administrators"
check "an administrator can't act through a node"
refuse "administrators and managers can't do this from a node" on cyd@node2 rota admin suspend node2:0 --reason test
check "she can't sign in through a node"
refuse "administrators and managers can't do this from a node" on cyd@node2 rota portal
check "a node's root can't book"
refuse "root and users who do not exist on the server" on node2 rota book --for 1h
check "only root can invite a machine"
refuse "only root can add a machine" as cyd rota cluster invite node9
check "a node can read the site's status"
on node2 rota status --json | jq .cluster

echo "-- a token works once"
token=$(quietly rota cluster invite login)
join_again() { on login timeout 20 env ROTA_SOCKET="$SCRATCH/other.sock" rota node --state "$SCRATCH/other" --join <<<"$1"; }
check "a part of a token is refused"
refuse "the token is incomplete" join_again "${token:0:30}"
TOKEN=$token start_rota login node --join
await is_up login
check "a used token is refused"
refuse "has already been used" join_again "$token"

echo "-- cut off, it goes by the bookings that it knows"
now=$(book ada --gpu node3:0 --for 1h)
book bob --gpu node3:1 --from +5s --for 1h >/dev/null
cut_off node3
await prints unreachable contact node3
check "the status says that the node is unreachable"
rota status | grep 'node3 is unreachable' | timeless
check "its booking is no longer said to be enforced for logins"
booking "$now" .enforced.logins
await prints 'bob@node3 0:EPERM 1:opens' opens bob@node3
stop_rota node3 TERM
start_rota node3 node
check "after a restart the holder still opens her card"
opens ada@node3
await eval 'on ada@node3 rota status 2>&1 | grep "lost its connection to the Rota daemon"'
quietly as ada rota bookings release "$now"
reconnect node3
await prints 'ada@node3 0:EPERM 1:EPERM' opens ada@node3

echo "-- revoked, it is shut out until it joins again"
check "the node is revoked"
rota cluster revoke node3 2>&1
await grep "key was revoked" "$LAB/node3/rota.log"
check "a repeat succeeds"
rota cluster revoke node3 2>&1
check "it has no contact"
contact node3
stop_rota node3 TERM
join node3
check "after it joins again, its fence is right"
opens bob@node3

echo "-- retired, its bookings move or their holders are told"
CARDS[login]='t4'
configure login </dev/null
signal_rota login HUP
await prints 1 eval 'rota status login --json | jq ".gpus | length"'
later=$(book ada --gpu login:0 --from +2h --for 1h)
book cyd --gpu login:0 --for 1h --cpus 1 >/dev/null
book ada --gpu node3:0 --for 1h >/dev/null
check "one booking moves, and one is called off"
rota cluster retire login 2>&1 | timeless
check "a repeat succeeds, and neither repeat is logged"
rota cluster retire login 2>&1
rota admin log -n 2 --json | jq -r '.[-1].what'
rota admin log --json | count_matches '"revoked node3"'
check "a machine that never was there is refused"
refuse "no machine called" rota cluster retire logim
check "the moved booking is on the other machine"
booking "$later" .node
told ada "has moved to node3"
told cyd "is cancelled, because the machine login was retired"
await eval '! on login pgrep -x rota'
check "the retired machine has no fence"
opens ada@login
check "it has left the list"
rota cluster --json | jq -c 'map(.name)'
on login rm -r /run/rota /etc/rota
