# A holder whose login leaves a node's booked card idle is warned.
# user: root
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
# shellcheck disable=SC2016 # expanded at the end
at_exit 'rm -f "$LAB"/node2/cards/1.{compute,percent}; configure node1 </dev/null; signal_rota node1 HUP'
configure node1 <<<'idle_after = "1s"'
signal_rota node1 HUP
book ada --gpu node2:1 --for 1h >/dev/null
cp /bin/sleep forgotten
on ada@node2 sh -c 'echo $$ 900 >forgotten.pid; exec ./forgotten 600' &
await test -s forgotten.pid
echo 0 >"$LAB/node2/cards/1.percent"
cp forgotten.pid "$LAB/node2/cards/1.compute"
told ada "outside a job is leaving a GPU idle"
check "the warning names the node's card"
as ada rota notices --json | jq -r '.[] | select(.subject | test("outside a job is leaving")).body' | head -1
check "the metrics have every machine's fence"
rota metrics | grep '^rota_fence_up' | sort
on node2 kill "$(cut -d' ' -f1 forgotten.pid)"
wait 2>forgotten.log
