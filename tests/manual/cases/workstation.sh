# The workstation's configuration and commands work as the page has them.
# user: root
# limit: 120
# shellcheck source=tests/manual/server.sh
. "$TESTS/manual/server.sh"
on_machine ryzen-workstation

open_page docs/administrators/workstation.md
start_service
save_block /etc/rota/rota.toml
run_block 'rota serve --check'
await prints 'ada: no' can_open ada /dev/nvidia1
run_block 'rota doctor'
reader login ada
run_block 'rota run'

check "only ada can open the booked GPU"
can_open ada /dev/nvidia1
can_open bob /dev/nvidia1
check "the desktop's GPU stays open"
can_open bob /dev/nvidia0
check "a booking can't be longer than the configuration allows"
refuse 2d login bob rota book --gpu 0 --for 3d
check "nor can a job"
refuse 3d login bob rota run --time 4d -- true
