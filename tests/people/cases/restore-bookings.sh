# After a restore, someone who was removed since the backup is charged only until the removal.
# user: root
# shellcheck source=tests/people/lib.sh
. "$TESTS/people/lib.sh"
site </dev/null
booked_hours() { rota usage --user bob --json | jq .total.booked_gpu_hours; }
is_later_than() { (($(date +%s) > $1)); }

silently as bob rota book --gpu 0 --for 4h
await is_later_than "$(date +%s)"
silently rota admin backup before.db
silently rota people remove bob --yes
await prints '[]' eval 'rota bookings --json | jq -c .'
at_removal=$(booked_hours)
await is_later_than $(($(date +%s) + 2))
stop_guarded TERM
silently rota admin restore before.db --state own.state
start_guarded

check "bob's booking has ended"
rota bookings --json | jq length
check "his booked hours are no more than at his removal"
jq -n "$(booked_hours) > 0 and $(booked_hours) <= $at_removal"
