# rota doctor proves confinement, and finds what defeats it.
# user: root
# limit: 120
# shellcheck source=tests/nvml/describe.sh
. "$TESTS/nvml/describe.sh"
on_machine_without_cards
for n in 0 1 2; do nvidia_card name="NVIDIA A100-PCIE-40GB" mebibytes=40960 bus="00000000:${n}1:00.0" minor=$n uuid="GPU-$(uuid $n)"; done
show() { jq -r --arg subjects "$1" '.[] | select(.subject | test($subjects)) | "\(.grade) \(.subject): \(.words)", "  " + (.mend // empty)' | sed -E 's/job [0-9]+/job N/'; }
configure <<<'mode = "fence"'
start_guarded
rounds
check "the test jobs prove confinement"
login ada rota doctor --json 2>/dev/null | show 'driver|guard|test job|store' | grep -v 'limited to its'

echo "-- a docker group, and a mail server that is down"
at_exit 'cat group.before >/etc/group'
cp /etc/group group.before
groupadd --force docker
gpasswd --members bob,cyd docker
NOTICES='mail = { server = "127.0.0.1", port = 1, security = "none", from = "rota@example.org" }' reconfigure <<<'mode = "fence"'
check "rota doctor fails"
try eval 'rota doctor --no-jobs --json >found 2>/dev/null'
check "it names each problem, and what to do"
show '^groups|mail|backup' <found
cat group.before >/etc/group

check "a daemon that doesn't answer is a problem"
kill -STOP "$OWN_DAEMON"
timeout 20 rota doctor --json 2>/dev/null | show daemon | mask
kill -CONT "$OWN_DAEMON"

echo "-- no daemon"
stop_guarded TERM
check "a missing daemon is a problem"
rota doctor --json 2>/dev/null | show daemon | mask
start_guarded
