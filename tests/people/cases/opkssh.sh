# Debian 13's opkssh logs in with the files that Rota writes, until its key runs out.
# user: root
# limit: 180
# shellcheck source=tests/people/lib.sh
. "$TESTS/people/lib.sh"
install "$OPKSSH" /usr/local/bin/
mkdir /etc/opk
echo '# the site has its own
root 1234 https://other.example' >/etc/opk/auth_id
site <<<'opkssh = { client_id = "ssh", expiry = "oidc" }'
start_sshd
start_provider
check "dee asks for access"
apply "$(ticket s1815)" '{ "user": "dee", "name": "Dee" }'
check "the administrator approves"
people cyd approve dee
quietly rota admin identity ada 'oidc:groups:all'
check "an id that opkssh would misread is left out"
rota people provision 2>&1 | grep warning
check "only root and opkssh can read the files"
stat -c '%U:%G %a %n' /etc/opk/*
check "Rota's lines stand beside the site's own"
cat /etc/opk/providers /etc/opk/auth_id /etc/ssh/sshd_config.d/*
check "dee is told how to log in"
as dee rota keys opkssh 2>&1

# log_in NAME SECONDS: on bob's laptop, with the command that Rota prints.
log_in() {
  echo "$2" >token-seconds
  rm -rf ~bob/.ssh
  # shellcheck disable=SC2046 # its words
  as bob $(as dee rota keys opkssh 2>&1 | sed -n 's/.*computer, run: //p') --disable-browser-open >opkssh.log 2>&1 &
  await curl -s http://localhost:3000/
  url=$(curl -s -c jar -o /dev/null -w '%{redirect_url}' http://localhost:3000/login)
  curl -s -b jar -o /dev/null "$(at_provider "$url" "$1")"
  wait $! || die "$(cat opkssh.log)"
}
# shellcheck disable=SC2016 # expanded by the trap
at_exit 'rm -rf "/tmp/rota-ssh-$(id -u bob)" ~bob/.ssh'
laptop() { login bob "$@" 2>&1 | tr -d '\r' | sed -E 's/created [0-9a-z]+ ago/created SOME TIME ago/'; }

# opkssh takes no token that has less than a minute left, so this one is put aside to run out meanwhile.
log_in s1815 65
end=$(($(date +%s) + 66))
mv ~bob/.ssh short-lived

echo "== logging in"
log_in s1815 600
check "dee logs in"
laptop ssh dee@lab whoami
check "her key does not work for ada"
laptop ssh ada@lab whoami
check "she is suspended"
people cyd suspend dee --reason 'a test' | grep suspended
check "she is then refused"
laptop ssh dee@lab whoami
check "she is restored"
people cyd restore dee | head -1
check "she logs in again"
laptop ssh dee@lab whoami
echo "== someone else at the provider"
log_in s1816 600
check "their key does not work for dee"
laptop ssh dee@lab whoami
echo "== once it has run out"
rm -r ~bob/.ssh
mv short-lived ~bob/.ssh
PATIENCE=70 await passed $end
check "Rota says that the key has expired, and how to renew it"
laptop rota --host dee@lab status
log_in s1815 600
key laptop
check "with a new one she adds an ordinary key"
laptop rota --host dee@lab keys add laptop.pub | dateless
check "the shared connection is closed"
laptop ssh -O exit -o "ControlPath=/tmp/rota-ssh-$(id -u bob)/%C" dee@lab
check "the ordinary key works"
enter dee laptop whoami
