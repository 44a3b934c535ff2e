# Settings and commands can name any machine, the queue keeps to the house rules, and a node can check itself.
# user: root
# limit: 300
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
set_up() { configure "$1" && signal_rota "$1" HUP; }
at_exit 'clear_bookings; set_up node1 </dev/null; set_up node2 </dev/null; await is_up node2'
set_up node1 <<'END'
modes = { node3 = "watch" }
[bookings]
longest = "2d"
kept = [{ node = "node2", gpus = [0], for = ["ada"] }]
END
await eval 'rota bookings rules | grep "on node2 can be booked only by ada"'
check "a card on a node is kept"
refuse "GPU 0 on node2 can be booked only by ada" as bob rota book --gpu node2:0 --for 1h
check "only the third machine has no fence"
await prints "bob@node3 0:opens 1:opens" opens bob@node3
opens bob@node{1,2}
check "a job may be no longer than the longest booking"
refuse "is 2d" as bob rota run --gpus 1 --time 300d -- true
check "an administrator is told where to administer"
refuse "only on the server" on cyd@node2 rota admin maintenance 'tomorrow 9:00..10:00'
check "maintenance takes several machines, or all"
quietly rota admin maintenance --node node2,node3 'tomorrow 9:00..10:00' --json | jq -c 'map(.node)'
quietly rota admin maintenance --all 'tomorrow 11:00..12:00' --json | jq -c 'map(.node)'
clear_bookings

echo "-- a class shares a node's card"
configure node2 </dev/null
sed -i 's/^\[node\]/&\nshards = { h100 = 4 }/' "$LAB/node2/etc/rota/rota.toml"
signal_rota node2 HUP
quietly rota book --group vision --gpu node2:1 --for 1h >/dev/null
await on ada@node2 rota shell --gpu-share 10G -- true
check "a member gets a part of the card, with that part of the memory"
on ada@node2 rota shell -- true 2>&1 | grep -o 'gets .* of memory'
check "batch jobs share it too"
run ada A --node node2 --gpu-share 20G -- ./park a
run bob B --node node2 --gpu-share 20G -- ./park b
parked a b && echo "both run"
clear_bookings

echo "-- a notebook, typed on a node without a booking"
link=$(on bob@node2 rota notebook --detach 2>notebook.log) || die "$(cat notebook.log)"
check "it runs in the server's queue, and its link works on the node"
cell bob@node2 "$link" 'import socket; print(socket.gethostname())'
clear_bookings

echo "-- the server's queue is turned off"
configure node1 </dev/null
sed -i 's/^queue = { /&enabled = false, /' "$LAB/node1/etc/rota/rota.toml"
signal_rota node1 HUP
await eval '! as bob rota run --dry-run --gpus titanx:1 -- true'
check "a job needs a booking there too"
fails as bob rota run --gpus titanx:1 -- true 2>&1 | timeless
check "with one, it runs"
quietly as bob rota run --book --gpus titanx:1 --time 5m -- ./count
clear_bookings

echo "-- the doctor, as root on a node"
findings() { on node2 env LD_LIBRARY_PATH="$NVML" NVML_STAND_IN="$LAB/node2/cards" rota doctor --json 2>/dev/null | jq -r '.[] | select(.subject | test("node|test job|daemon|configuration")) | "\(.grade) \(.subject): \(.words)"'; }
check "it runs its test jobs, and names the keys that a node doesn't read"
findings | sed -E 's/Rota [0-9.]+/Rota/; s/toml:[0-9]+/toml/' | grep -v 'was limited to'
cut_off node2
await eval '! is_up node2'
await eval 'findings | grep "is not connected to the server"'
check "it works while the node is cut off"
findings | cut -d: -f1 | sort -u
reconnect node2
await is_up node2

check "Slurm's commands without a configuration start no daemon"
refuse "no Rota daemon" on bob@login rota status

echo "-- joining needs no terminal, and can be repeated"
rota cluster invite login --for 7d >token 2>/dev/null
at_exit 'signal_rota login 0 && silently rota cluster retire login'
for _ in 1 2; do quietly on login rota node join --token-file token; done
start_rota login node
await is_up login
quietly on login rota node join <token

check "on a node, the check of the configuration says where the settings are"
on node2 rota serve --check 2>&1 | grep -o 'This machine is the node node2'
