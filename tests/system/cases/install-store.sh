# A lost or damaged store is noticed and spoils no backup. A restore gives out no number again, and lets nobody back in.
# user: root
# limit: 120
# shellcheck source=tests/system/guarded.sh
. "$TESTS/system/guarded.sh"
# A suspension ends logins, and this keeps that to the case's own cgroup.
configure </dev/null
start_guarded
cp "$TESTS/system/request.py" .
store=own.state/store/rota.db
stop() { stop_guarded TERM; }
start_is_refused() { try timeout 30 rota serve --config own.toml --state own.state 2>&1 | mask; }
back_up() { try rota admin backup --state own.state backup.db 2>&1 | mask | sed 's/ (.*//'; }
restore() {
  check "the restore has these warnings, if any"
  rota admin restore --state own.state "$@" 2>&1 | sed -nE '/warning|error|empty/p'
  start_guarded
}
integrity() {
  check "rota doctor's grade for the store"
  rota doctor --no-jobs --json 2>/dev/null | jq -r '.[] | select(.subject == "store" and (.words | test("free") | not)).grade'
}
portal() { as ada /usr/bin/python3 request.py "{\"portal\": $1}"; }
new_token() { portal '{"issue": {"kind": "token", "label": "", "days": 1}}' | jq -c .portal.issued; }
works() { portal "{\"assume\": {\"token\": $(jq '.[1]' <<<"$1")}}" | jq 'has("portal")'; }
wipe_a_page() {
  local page
  page=$(sqlite3 $store "SELECT max(pageno) FROM dbstat WHERE name = 'jobs' AND pagetype = 'leaf'")
  dd if=/dev/zero of=$store bs=4096 seek=$((page - 1)) count=1 conv=notrunc status=none
}

# new_numbers: submits a job and books, and says whether both numbers are above all earlier ones.
last_job=0 last_booking=0
new_numbers() {
  local job booking
  job=$(as ada sbatch --parsable --hold --wrap true)
  scancel "$job"
  booking=$(quietly as ada rota book --cpus 1 --mem 100M --from 'in 3d' --for 1h)
  quietly rota bookings release "$booking"
  check "no job or booking gets a number that was given out before"
  if ((job > last_job && booking > last_booking)); then echo "new numbers"; else echo "job $job and booking $booking again"; fi
  last_job=$job last_booking=$booking
}
access() {
  check "bob is still suspended"
  refuse suspended as bob sbatch --wrap true
  check "only the revoked token is refused"
  echo "the revoked token works: $(works "$revoked"); the other: $(works "$kept")"
}

revoked=$(new_token) kept=$(new_token)
new_numbers
integrity
check "a backup is made"
back_up
good=$(sha256sum <backup.db)
silently rota people suspend bob --reason 'a test' --yes
check "a token is revoked"
portal "{\"revoke\": $(jq '.[0].id' <<<"$revoked")}"
new_numbers
access

echo "-- an empty store, and a missing one"
stop
truncate -s 0 $store
check "the daemon refuses to start"
start_is_refused
check "no backup is made of an empty store"
back_up
rm -r own.state/store
check "the daemon refuses to start"
start_is_refused | head -n 1
restore backup.db
new_numbers
access

echo "-- the same backup again, over a sound store and over a damaged one"
stop
restore backup.db
new_numbers
as ada sbatch --quiet --wait --array 1-30 -o /dev/null --wrap true
integrity
stop
wipe_a_page
check "no backup is made of a damaged store"
back_up | sed -E 's/(is damaged): .*/\1/' | grep -v hint
restore backup.db
new_numbers
access

echo "-- an older store, and another store, replace no backup"
quietly rota admin backup newer.db
stop
restore backup.db
check "an older store does not replace a newer backup"
refuse 'contains jobs or bookings that are not in the current database' rota admin backup newer.db
stop
restore --empty
new_numbers
access
check "another store does not replace the backup"
back_up
check "the refused backups changed nothing"
prints "$good" sha256sum <backup.db && echo "the backup is as it was"

echo "-- on a new installation, twice"
for _ in 1 2; do
  stop
  rm -r own.state
  start_guarded
  stop
  restore backup.db
  new_numbers
  check "the revoked token stays revoked"
  echo "the revoked token works: $(works "$revoked")"
done

echo "-- rota doctor finds damage that the daemon has not met"
as ada sbatch --quiet --wait -o /dev/null --wrap true
stop
sqlite3 $store "UPDATE programs SET program = substr(program, 1, 9)"
start_guarded
integrity
