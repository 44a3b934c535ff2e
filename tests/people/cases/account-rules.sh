# The portal honours PAM's account rules, and a token makes nothing that outlives it.
# user: root
# limit: 180
# shellcheck source=tests/people/lib.sh
. "$TESTS/people/lib.sh"
site </dev/null
start_sshd
link() { rota portal --user "$1" 2>&1 | sed -n 's/.*token=//p; /error/p'; }
# with TOKEN PATH [CURL-OPTION...]. visit TOKEN: who it is, or why not.
with() { curl -s -H "Authorization: Bearer $1" "${@:3}" "http://127.0.0.1:8740/api/v1/$2"; }
visit() { with "$1" me | jq -r '.user // "\(.error.kind): \(.error.message)"'; }
# token USER DAYS: signs in, and makes one.
token() {
  local key
  key=$(post session/link "{ \"token\": \"$(link "$1")\" }" -c jar | jq -r .key)
  post passes "{ \"days\": $2 }" -b jar -H "x-rota-key: $key" | jq -r .secret
}
# rule LINE: sshd's rules, with this one first. A change to the local users has the daemon ask PAM anew.
cp /etc/pam.d/sshd sshd.pam
rule() { { echo "$1" && cat sshd.pam; } >/etc/pam.d/sshd && touch /etc/passwd; }
bobs=$(token bob 2) adas=$(token ada 2) unused=$(link bob)
visit "$bobs"

echo "== an account that has expired"
usermod --expiredate 1 bob
visit "$bobs"
link bob
post session/link "{ \"token\": \"$unused\" }" | jq -r .error.message
visit "$adas"
echo "-- its token and its link work again afterwards"
usermod --expiredate '' bob
visit "$bobs"
post session/link "{ \"token\": \"$unused\" }" | jq -c keys

echo "== an access rule, which counts without any change to the users"
rule 'account required pam_access.so'
visit "$bobs"
echo '-:bob:ALL' >>/etc/security/access.conf
await eval 'visit "$bobs" | grep refuse'
visit "$adas"

echo "== sshd's own list of groups"
echo 'AllowGroups ada' >/etc/ssh/sshd_config.d/lab.conf && rule ''
visit "$bobs"
visit "$adas"
rm /etc/ssh/sshd_config.d/lab.conf

echo "== a module that crashes, and one that hangs"
program crash <<<$'#!/bin/sh\nkill -SEGV $PPID'
rule "account required pam_exec.so $PWD/crash"
visit "$adas"
rule 'account required pam_exec.so /bin/sleep 60'
visit "$adas" &
rota status >/dev/null && echo "the daemon answers meanwhile"
wait $!

echo "== Slurm's module and Rota's own gate are about one machine, and the portal is not"
rule 'account required pam_slurm_adopt.so'
visit "$adas"
key laptop && rota keys add laptop.pub --user ada 2>/dev/null
enter ada laptop whoami
echo "-- and the rules beside them still count"
usermod --expiredate 1 ada
visit "$adas"
usermod --expiredate '' ada
echo "copies of the rules that are left: $(find /run -name 'rota-pam.*' | wc -l)"

echo "== the portal's own rules, and a machine without PAM"
echo 'account required pam_deny.so' >/etc/pam.d/rota && rule ''
visit "$adas"
mv /etc/pam.d /etc/pam.off && touch /etc/passwd
[ ! -d /usr/lib/pam.d ] || mount -t tmpfs none /usr/lib/pam.d
visit "$adas"

echo "== what a token makes"
child=$(with "$adas" passes --json '{ "days": 366 }' | jq -r .secret)
grandchild=$(with "$child" passes --json '{ "days": 366 }' | jq -r .secret)
with "$child" passes --json '{ "days": 366, "feed": true }' >/dev/null
with "$adas" passes | jq -c 'map(select(.kind != "session")) | { count: length, ends: (map(.expires) | unique | length) }'
with "$adas" session/oidc/link --json '{}' | jq -r .error.message
visit "$grandchild"
with "$adas" "passes/$(with "$adas" passes | jq 'map(select(.kind == "token"))[0].id')" -X DELETE >/dev/null
visit "$grandchild"
visit "$bobs"
