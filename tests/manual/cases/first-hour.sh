# An administrator's first hour works as the page has it.
# user: root
# limit: 180
# shellcheck source=tests/manual/server.sh
. "$TESTS/manual/server.sh"
# shellcheck source=tests/system/sink.sh
. "$TESTS/system/sink.sh"
on_machine nvlink-pairs

mkdir /run/sshd
rm -f /etc/ssh/sshd_config.d/*
cp /usr/share/openssh/sshd_config /etc/ssh/sshd_config
silently ssh-keygen -A
(within logins /usr/sbin/sshd -E "$SCRATCH/sshd.log")
await test -s /run/sshd.pid

open_page docs/administrators/first-hour.md
skip_block 'apt install' "tests/vm installs the packages, and this case starts the daemon itself"
start_service
run_block 'rota doctor'
reader login ada
run_block 'rota run'

reader env
save_block /etc/rota/rota.toml
run_block 'rota serve --check'

substitute 'people setup' 'people setup --yes' "no terminal answers the question"
run_block 'people setup'
ssh-keygen -qt ed25519 -N '' -C dora@laptop -f dora
run_block 'people add'
as_dora() { ssh -F none -i dora -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null dora@localhost "$@"; }
await as_dora true
check "dora logs in with her key"
quietly as_dora whoami

occupy bob 1 python
await_block 'admin guard'
check "before the fence, a login can open a GPU"
can_open bob /dev/nvidia0
run_block '"fence"'
await prints 'bob: no' can_open bob /dev/nvidia0
check "after it, bob's running program is still there"
cat "/proc/$(pid python)/comm"

reader login ada
run_block 'rota portal'
check "the link signs ada in"
curl -sS --noproxy '*' -o /dev/null -w '%{http_code}\n' -H 'Origin: http://127.0.0.1:8740' \
  --json "{\"token\": \"$(sed -n 's/.*token=//p' "$BLOCK_OUTPUT")\"}" http://127.0.0.1:8740/api/v1/session/link

reader env
install -m 600 password /etc/rota/smtp-password
cat ca.pem >>/etc/ssl/certs/ca-certificates.crt
unset SSL_CERT_FILE
substitute 'server = "smtp.example.org"' "server = \"localhost\""$'\n'"port = $STARTTLS_PORT" "the mail server is the case's own"
save_block /etc/rota/rota.toml mail.toml
cat mail.toml >>/etc/rota/rota.toml
run_block 'rota serve --check'
run_block 'outbox --test'
check "there is a backup"
find /var/backups/rota -name 'rota-*.db' | wc -l
run_block 'admin announce'
await grep -q 'dora@example.org.*GPUs now need' mail
