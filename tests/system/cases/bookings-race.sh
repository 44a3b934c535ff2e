# Fifty people book one slot at the same moment. One gets it, and the rest are told who.
# user: root
# limit: 600
# shellcheck source=tests/system/guarded.sh
. "$TESTS/system/guarded.sh"
# In the lab's private /etc.
at_exit "sed -i '/^racer/d' /etc/passwd"
for n in $(seq 50); do echo "racer$n:x:$((42000 + n)):100::/:/bin/sh"; done >>/etc/passwd
configure </dev/null
start_guarded
exec {gate}>gate
flock "$gate"
racers=()
for n in $(seq 50); do
  as "racer$n" sh -c ': >"$0.up"; flock --shared gate true; exec rota book --gpu node1:0 "tomorrow 9:00..17:00"' "$n" >"$n.out" 2>"$n.err" &
  racers+=($!)
done
parked $(seq 50)
flock --unlock "$gate"
for racer in "${racers[@]}"; do try wait "$racer"; done >statuses
check "one command succeeds, and 49 fail"
sort statuses | uniq -c
check "the only id that is printed is the first"
cat ./*.out
check "number of bookings"
rota bookings --json | jq length
winner=$(rota bookings --json | jq -r '.[0].holder')
check "number of people who are told who won"
grep -l "$winner has booked GPU 0" ./*.err | wc -l
