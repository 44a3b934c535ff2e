# Names are matched as the directory matches them. Leaving a group in it costs apps and waiting jobs; its outage costs nothing.
# user: root
# limit: 180
# shellcheck source=tests/people/lib.sh
. "$TESTS/people/lib.sh"
# shellcheck source=tests/people/directory.sh
. "$TESTS/people/directory.sh"
HOMES=/home/ad start_directory dee eve fay gus@ad.example < <(
  ldap_group gpu-users 41000 dee eve gus@ad.example
  ldap_group bosses 40999 fay
)
configure < <(settings <<<$'admit = ["@GPU-Users", "ada"]\nleaver_grace = "1s"' | sed 's/^name = "study"/&\nfor = ["@GPU-USERS"]/')
sed -i 's/^administrators = .*/administrators = ["cyd", "@Bosses"]/' own.toml
start_guarded
queue() { squeue -h -o '%U %j %T %r' -S i; }
holders() { rota bookings --json | jq -c 'map(select(.state != "over").holder)'; }
# work USER: a job that runs, one that waits, a shell and a booking.
work() {
  as "$1" sbatch --quiet -J runs -t 10 --wrap "./park $1"
  parked "$1"
  as "$1" sbatch --quiet -J waits -p study --begin=now+1hour --wrap true
  quietly as "$1" salloc --no-shell -t 10 -J shell
  silently as "$1" rota book --gpus 1 --from +1h --for 1h
}

echo "== any spelling of a name will do"
work dee
work eve
check "both members have a running job, a waiting job and a shell"
queue
check "the administrators' group is found in any case"
silently as fay rota admin log && echo "fay administers"
check "ada can't use the group's partition"
as ada sbatch -p study --wrap true 2>&1 | head -1
check "a user is found in any case"
rota admin limit --user DEE --gpus 2 2>&1

echo "== a link is mailed to a local user or a role holder only at an address that was set for them"
as bob rota people ask --as employee >/dev/null
people cyd approve bob >/dev/null
letter bob@lab.example Welcome >/dev/null
await outbox_is_empty
: >mail
for who in ada bob cyd fay DEE gus@ad.example; do post session/mail "{ \"who\": \"$who\" }" >/dev/null; done
await prints 4 grep -c 'no sign-in link is emailed to' own.log
check "only the directory's ordinary users get a link"
mails 2 | sort

echo "== the daemon starts during an outage, which lets nobody in and costs nothing"
before=$(queue; holders)
stop_slapd
stop_guarded TERM
check "a check of the configuration fails"
rota serve --config own.toml --check 2>&1 | head -1 | mask
start_guarded
check "a reload goes through"
scontrol reconfigure 2>&1
useradd --no-log-init stranger
check "a stranger is refused"
as stranger sbatch --wrap true 2>&1 | grep -o "you don't have access.*"
check "a group's name is still taken"
people cyd add bosses --dry-run | head -1
# Nothing is to happen, so this has to outlast the grace.
await passed $(($(date +%s) + 2))
start_slapd
await as fay rota admin log
check "jobs and bookings are kept"
[ "$(queue; holders)" = "$before" ] && echo "all is as it was"

check "a new typo is refused"
sed -i 's/"cyd"/"cyd", "cid"/' own.toml
scontrol reconfigure 2>&1 | head -1 | mask
sed -i 's/, "cid"//; s/leaver_grace = .*/leaver_grace = "1h"/' own.toml

echo "== within the grace a leaver's jobs are held, and coming back releases them"
members() { stop_slapd && set_members gpu-users "$@" && start_slapd && quietly scontrol reconfigure; }
members dee
await eval 'queue | grep JobHeldAdmin'
check "only eve's waiting job is held"
queue
members dee eve
await eval '! queue | grep JobHeldAdmin'
check "her job is released when she is back"
[ "$(queue; holders)" = "$before" ] && echo "all is as it was"

echo "== after it they are gone, but a running batch job may finish"
sed -i 's/leaver_grace = .*/leaver_grace = "1s"/' own.toml
members dee
await prints '["dee"]' holders
await prints 4 eval 'queue | wc -l'
check "eve has only her running job"
queue
check "she is told why"
told eve | grep 'no longer has' | uniq

echo "== so it is for someone who is deleted from the directory"
stop_slapd
printf 'dn: uid=dee,dc=lab\nchangetype: delete\n' | slapmodify -f slapd.conf
start_slapd
await prints '[]' holders
await prints 2 eval 'queue | wc -l'
check "only the running jobs are left"
queue

echo "== a missing parent of homes is made, and a home that root can't make holds nobody up"
check "eve is added"
people cyd add eve
check "the parent is root's, and the home is hers"
stat -c '%U %a %n' /home/ad /home/ad/eve
mount -t tmpfs -o ro,mode=755 squashed /home/ad
check "gus is added, with a warning about his home"
people cyd add gus@ad.example
check "he is welcomed"
letter gus@ad.example Welcome | sed -n 2p
sed -i 's/^leaver_grace/make_homes = false\n&/' own.toml
quietly scontrol reconfigure
check "with make_homes off, nothing is left to do"
rota people provision 2>&1
