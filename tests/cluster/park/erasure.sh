# Erasing a person also erases them from the nodes' own databases, even on a node that is off at the time.
# user: root
# limit: 200
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
install -d -o 19200 -m 700 "$LAB/home/zelda"
# This script looks her up too, in the lab's own list of users.
for there in env 'on node1' 'on node2' 'on node3'; do
  $there useradd --uid 19200 --no-log-init --no-create-home --home-dir "$LAB/home/zelda" --shell /bin/bash zelda
  at_exit "$there userdel --force zelda"
done
for machine in node2 node3; do
  held=$(book zelda --gpu $machine:0 --for 1h)
  silently as zelda env -C "$LAB/home/zelda" rota run --node $machine --time 5m --notify -- echo private-words
  silently as zelda rota bookings release "$held"
done
silently rota people remove zelda --yes
# traces MACHINE: the files of its database and of its jobs that name her or her command.
traces() { on "$1" find /var/lib/rota -type f ! -path '*/people/*' -exec grep -laE 'zelda|private-words' {} + | count_matches .; }
is_clean() { [ "$(traces "$1")" = 0 ]; }
fails is_clean node2
fails is_clean node3

book ada --gpu node2:1 --for 1h >/dev/null
run ada A --node node2 --gpus 1 --time 10m --notify --name across-the-erasure -- ./park a
parked a
stop_rota node3 TERM
await prints unreachable contact node3
check "the erasure names the node that is off"
quietly rota people erase zelda --yes | grep 'databases on'
check "files with traces of her on the node that is up"
traces node2
start_rota node3 node
await is_clean node3

check "a job that ran across the erasure is still reported, with its notice"
touch a.go
await_job "$A" COMPLETED
told ada across-the-erasure
state "$A"
check "both nodes run new jobs"
book bob --gpu node3:1 --for 1h >/dev/null
quietly as ada rota run --node node2 --time 5m -- hostname
quietly as bob rota run --node node3 --time 5m -- hostname
