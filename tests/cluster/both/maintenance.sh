# A booking that maintenance has split is whole again when the maintenance is cancelled.
# user: root
# limit: 120
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
hours_booked() { as ada rota bookings --json | jq -c '[.[] | select(.holder == "ada") | (.until | fromdate) - (.from | fromdate) | . / 3600]'; }

mine=$(book ada --gpu node1:0 'tomorrow 9:00..17:00')
window=$(quietly rota admin maintenance --node node1 'tomorrow 11:00..13:00' --force)
check "the booking is split"
hours_booked
check "rota status announces the maintenance"
as bob rota status | grep -c '^Planned maintenance: .*node1.* 11:00 to 13:00'
check "rota admin resume says how to cancel the maintenance"
rota admin resume 2>&1 | grep -c "run .rota bookings release $window"
silently rota bookings release "$window"
check "the booking is whole again, and ada is told"
hours_booked
as ada rota notices | grep -c "booking $mine has its time back"
