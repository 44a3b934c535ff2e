# Users from real LDAP: Rota makes none, and lets in those with a grant or in a group.
# user: root
# limit: 180
# shellcheck source=tests/people/lib.sh
. "$TESTS/people/lib.sh"
mkdir ldap /run/nslcd
cat >slapd.conf <<END
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
moduleload back_mdb
database mdb
suffix dc=lab
directory $PWD/ldap
END
{
  printf 'dn: dc=lab\nobjectClass: domain\ndc: lab\n\ndn: cn=gpuv2,dc=lab\nobjectClass: posixGroup\ncn: gpuv2\ngidNumber: 41000\nmemberUid: member\n'
  uid=41001
  for user in member dee eve fay; do
    printf '\ndn: uid=%s,dc=lab\nobjectClass: account\nobjectClass: posixAccount\ncn: %s\nuid: %s\n' $user $user $user
    printf 'uidNumber: %s\ngidNumber: 100\nhomeDirectory: /home/%s\nloginShell: /bin/bash\nuserPassword: x\n' $((uid++)) $user
  done
} | slapadd -f slapd.conf
(within daemon slapd -f slapd.conf -h ldap://127.0.0.1)
printf 'uri ldap://127.0.0.1\nbase dc=lab\n' >/etc/nslcd.conf
sed -i -E 's/^(passwd|group|shadow):.*/\1: files ldap/' /etc/nsswitch.conf
(within daemon nslcd)
await getent passwd dee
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
