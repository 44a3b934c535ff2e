# Users from real LDAP: Rota makes none, and lets in those with a grant or in a group.
# user: root
# limit: 180
# shellcheck source=tests/people/lib.sh
. "$TESTS/people/lib.sh"
# shellcheck source=tests/people/directory.sh
. "$TESTS/people/directory.sh"
start_directory member dee eve fay < <(ldap_group gpuv2 41000 member)
site <<<'users = "directory"
user_claim = "preferred_username"
admit = ["@gpuv2", "ada"]'
start_sshd
start_provider
local_users=$(cat /etc/passwd /etc/group)
key laptop
for user in member dee; do rota keys add laptop.pub --user $user 2>/dev/null; done

echo "== the group is let in, and others are told how to ask"
enter member laptop 'sbatch --quiet --hold --wrap true && whoami' | tail -1
sign_in member | jq -c keys
enter dee laptop true
as bob sbatch --wrap true 2>&1 | tail -2

echo "== the provider says who asks"
apply "$(ticket dee)" '{ "user": "fay", "name": "Dee", "affiliation": "student", "sponsor": "ada" }'
enter dee laptop true
people ada confirm dee
people cyd approve dee
enter dee laptop 'pwd; ls -A; grep -c dee /etc/subuid; rota run -- id -un 2>/dev/null'
sign_in dee | jq -c keys
for name in cyd ada root stranger; do sign_in $name | jq -r .error.message; done

echo "== or their mailbox does"
post session/mail '{ "who": "eve" }' >/dev/null
apply "$(letter eve@lab.example 'sign in' | sed -n 's/.*ticket=//p')" '{ "name": "Eve", "affiliation": "employee" }'
people cyd approve eve

echo "== nobody is made"
people cyd add newbie
people cyd invite newbie@uni.example
printf 'login\nfay\nmember\n' | people cyd import - --yes
[ "$(cat /etc/passwd /etc/group)" = "$local_users" ] && ls /home

echo "== a suspension counts for more than the group"
rota keys remove laptop@laptop --user member 2>/dev/null
install -d -o member /home/member/.ssh && install -o member laptop.pub /home/member/.ssh/authorized_keys
people cyd suspend member --reason 'contract ended'
enter member laptop true
