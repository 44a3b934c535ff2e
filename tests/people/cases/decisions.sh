# Who may decide what, and what a request can never get.
# user: root
# limit: 180
# shellcheck source=tests/people/lib.sh
. "$TESTS/people/lib.sh"
site <<<'student = { partitions = ["study"] }'
start_provider

echo "== a request takes over nobody"
T=$(ticket s1)
mkdir /home/former
groupadd friends
check "a user name that is taken or malformed is refused"
for user in root ada daemon nobody friends former postgres ../x 'x y' -x $'x\nroot' Dee; do
  apply "$T" "$(jq -n --arg user "$user" '{ $user, name: "N", affiliation: "employee" }')"
done
check "another person's address is refused"
apply "$(ticket not-verified)" '{ "user": "eve", "name": "Eve", "email": "Ada@lab.example" }'
check "a guessed ticket is refused"
apply guess '{ "user": "eve", "name": "Eve" }'
check "a student needs a real person as supervisor"
for sponsor in '' nobody root; do apply "$T" '{ "user": "dee", "name": "Dee", "affiliation": "student", "sponsor": "'$sponsor'" }'; done
check "a sound request waits for the supervisor"
apply "$T" '{ "user": "dee", "name": "Dee", "affiliation": "student", "sponsor": "ada", "account": "vision" }'
check "a second request by the same person is refused"
apply "$T" '{ "user": "dee2", "name": "Dee", "affiliation": "employee" }'
check "another person can't ask for the same name"
apply "$(ticket s2)" '{ "user": "dee", "name": "Another", "affiliation": "employee" }'

echo "== the supervisor confirms, and the manager approves what is usual"
check "the manager can't approve before the supervisor confirms"
people bob approve dee
check "the manager can't confirm"
people bob confirm dee
check "the administrator can't confirm"
people cyd confirm dee
check "the supervisor can't approve"
people ada approve dee
check "the supervisor confirms"
people ada confirm dee
check "the manager can't choose partitions"
people bob approve dee --partitions all
check "the manager can't give more time"
people bob approve dee --until +400d
check "the manager can't choose another's account"
people bob approve dee --account speech
check "a dry run lists the changes"
people bob approve dee --dry-run
check "the dry run made no user"
fails getent passwd dee
check "the manager approves"
people bob approve dee
check "everyone concerned gets mail"
letters
check "the user exists"
getent passwd dee
check "her home and her scratch folder are hers"
stat -c '%U:%G %a %n' ~dee ~dee/.profile /run/scratch/dee
check "she has subordinate ids"
grep dee /etc/subuid /etc/subgid
check "nothing is left to provision"
people cyd provision
check "she can't use the other partition"
as dee sbatch -p gpu --wrap true 2>&1 | tail -2
check "her job runs in her partition and account"
as dee sbatch --quiet --wait -o ~dee/out --wrap 'echo $SLURM_JOB_PARTITION $SLURM_JOB_ACCOUNT'
cat ~dee/out

echo "== nobody decides on their own access"
check "the manager asks for access"
people bob ask --as employee --account vision
check "he can't approve his own request"
people bob approve bob
check "nobody is their own supervisor"
people cyd ask --as student --sponsor cyd
check "a student can't be a host"
people cyd ask --as guest --sponsor dee
check "the administrator asks for access"
people cyd ask --as employee
check "she can't approve her own request"
people cyd approve cyd
check "she declines the manager's"
people cyd decline bob --reason 'you have access already'
check "dee can't renew her own access"
people dee renew dee
check "a student can't invite"
people dee invite friend@uni.example
check "the manager can't add himself"
people bob add bob --until +1d
check "the administrator can't give herself a role"
people cyd role cyd manager speech
check "root removes her request"
rota people remove cyd

echo "== a name that was taken meanwhile stays its owner's"
check "fay asks for a free name"
apply "$(ticket s3)" '{ "user": "fay", "name": "Fay" }'
useradd fay
check "the approval fails once a user has that name"
people cyd approve fay
check "the request is declined"
people cyd decline fay --reason 'choose another name'
check "fay's page says so"
curl -s "http://127.0.0.1:8740/join?ticket=$(ticket s3)" | grep -o 'Your request[^<]*'

echo "== a host invites, and someone else approves"
check "ada invites a guest"
people ada invite gus@uni.example --as guest
G=$(invitation gus@uni.example)
check "the guest asks, and can't choose more than the invitation gave"
apply "$G" '{ "user": "gus", "name": "Gus", "affiliation": "employee", "account": "speech" }'
check "the invitation works once"
apply "$G" '{ "user": "gus2", "name": "Gus" }'
check "the host can't approve"
people ada approve gus
check "the manager can't approve"
people bob approve gus
check "ada can't make herself an administrator"
people ada role ada administrator
check "an administrator can"
people cyd role ada administrator
check "ada then approves"
people ada approve gus
check "her role is taken away"
people cyd role ada administrator --remove
check "she can't suspend the guest afterwards"
people ada suspend gus --reason none

echo "== a manager can't close, or sign in as, a user who was here before"
check "the manager can't add ada"
people bob add ada
check "the manager can't suspend ada"
people bob suspend ada --reason spite
check "an administrator can't suspend herself"
people cyd suspend cyd --reason slip
check "not even root can suspend an administrator whom the configuration names"
fails rota people suspend cyd --reason slip 2>&1
check "the administrator adds fay, with an address that gets no link"
people cyd add fay --email thief@uni.example
post session/mail '{ "who": "fay" }' >/dev/null
await grep 'no sign-in link is emailed to fay' own.log
check "root sets fay's address"
rota people add fay --email fay@uni.example | dateless
post session/mail '{ "who": "fay" }' >/dev/null
check "a link is mailed to that address"
letter fay@uni.example 'Your sign-in link' | head -1

echo "== a manager gets no hold on another's people, and undoes no administrator's choice"
check "an account's name can't be a user name"
apply "$(ticket s4)" '{ "user": "speech", "name": "S" }'
check "the manager can't add the guest"
people bob add gus
printf 'Username\ngus\n' >list.csv
check "the manager's course list only puts the guest into the account"
people bob import "$PWD/list.csv" --yes
check "the manager can't suspend the guest"
people bob suspend gus --reason spite
check "the administrator gives dee two partitions"
people cyd change dee --partitions study,gpu
check "the manager's change keeps them"
people bob change dee --as guest
check "the administrator takes one away"
people cyd change dee --partitions study
job=$(as dee sbatch --parsable --hold --wrap true)
check "dee can't move a job to the default partition"
fails as dee scontrol update job "$job" Partition= 2>&1
as ada rota people ask --as employee --account vision >/dev/null
check "a request to join his account gives the manager no hold on ada"
people bob suspend ada --reason spite
check "the administrator removes that request"
people cyd remove ada

echo "== an invitation is worth what its sender's role is when it is used"
check "ada becomes a manager"
people cyd role ada manager speech
check "she invites hal"
people ada invite hal@uni.example
check "her role is taken away"
people cyd role ada manager speech --remove
check "hal's request then needs approval"
apply "$(invitation hal@uni.example)" '{ "user": "hal", "name": "Hal" }'

echo "== an address that nobody verified leads to nobody"
check "eve asks, with an address that nobody verified"
apply "$(ticket not-verified)" '{ "user": "eve", "name": "Eve", "email": "dean@uni.example" }'
check "the address is marked"
people cyd show eve | grep Address
check "she is approved"
people cyd approve eve
check "an invitation to that address is not taken for hers"
people cyd invite dean@uni.example

echo "== the roll, as each sees it, and the log"
check "each sees only the people who are their concern"
for user in cyd ada dee; do people $user | sed -E 's/  +/  /g'; done
check "the log has every decision"
rota admin log --json | jq -r '.[] | "\(.by): \(.what)"' | dateless
