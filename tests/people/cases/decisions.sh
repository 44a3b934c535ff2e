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
for user in root ada daemon nobody friends former postgres ../x 'x y' -x $'x\nroot' Dee; do
  apply "$T" "$(jq -n --arg user "$user" '{ $user, name: "N", affiliation: "employee" }')"
done
apply "$(ticket not-verified)" '{ "user": "eve", "name": "Eve", "email": "Ada@lab.example" }'
apply guess '{ "user": "eve", "name": "Eve" }'
for sponsor in '' nobody root; do apply "$T" '{ "user": "dee", "name": "Dee", "affiliation": "student", "sponsor": "'$sponsor'" }'; done
apply "$T" '{ "user": "dee", "name": "Dee", "affiliation": "student", "sponsor": "ada", "account": "vision" }'
apply "$T" '{ "user": "dee2", "name": "Dee", "affiliation": "employee" }'
apply "$(ticket s2)" '{ "user": "dee", "name": "Another", "affiliation": "employee" }'

echo "== the supervisor confirms, and the manager approves what is usual"
people bob approve dee
people bob confirm dee
people cyd confirm dee
people ada approve dee
people ada confirm dee
people bob approve dee --partitions all
people bob approve dee --until +400d
people bob approve dee --account speech
people bob approve dee --dry-run
getent passwd dee
people bob approve dee
letters
getent passwd dee
stat -c '%U:%G %a %n' ~dee ~dee/.profile /run/scratch/dee
grep dee /etc/subuid /etc/subgid
people cyd provision
as dee sbatch -p gpu --wrap true 2>&1 | tail -2
as dee sbatch --quiet --wait -o ~dee/out --wrap 'echo $SLURM_JOB_PARTITION $SLURM_JOB_ACCOUNT' && cat ~dee/out

echo "== nobody decides on their own access"
people bob ask --as employee --account vision
people bob approve bob
people cyd ask --as student --sponsor cyd
people cyd ask --as guest --sponsor dee
people cyd ask --as employee
people cyd approve cyd
people cyd decline bob --reason 'you have access already'
people dee renew dee
people dee invite friend@uni.example
people bob add bob --until +1d
people cyd role cyd manager speech
rota people remove cyd

echo "== a name that was taken meanwhile stays its owner's"
apply "$(ticket s3)" '{ "user": "fay", "name": "Fay" }'
useradd fay
people cyd approve fay
people cyd decline fay --reason 'choose another name'
curl -s "http://127.0.0.1:8740/join?ticket=$(ticket s3)" | grep -o 'Your request[^<]*'

echo "== a host invites, and someone else approves"
people ada invite gus@uni.example --as guest
G=$(invitation gus@uni.example)
apply "$G" '{ "user": "gus", "name": "Gus", "affiliation": "employee", "account": "speech" }'
apply "$G" '{ "user": "gus2", "name": "Gus" }'
people ada approve gus
people bob approve gus
people ada role ada administrator
people cyd role ada administrator
people ada approve gus
people cyd role ada administrator --remove
people ada suspend gus --reason none

echo "== a manager can't close, or sign in as, a user who was here before"
people bob add ada
people bob suspend ada --reason spite
people cyd suspend cyd --reason slip
rota people suspend cyd --reason slip 2>&1
people cyd add fay --email thief@uni.example
post session/mail '{ "who": "fay" }' >/dev/null
await grep 'fay gets no link by mail' own.log
rota people add fay --email fay@uni.example | dateless
post session/mail '{ "who": "fay" }' >/dev/null
letter fay@uni.example 'Your link' | head -1

echo "== a manager gets no hold on another's people, and undoes no administrator's choice"
apply "$(ticket s4)" '{ "user": "speech", "name": "S" }'
people bob add gus
printf 'Username\ngus\n' >list.csv
people bob import "$PWD/list.csv" --yes
people bob suspend gus --reason spite
people cyd change dee --partitions study,gpu
people bob change dee --as guest
people cyd change dee --partitions study
job=$(as dee sbatch --parsable --hold --wrap true)
as dee scontrol update job "$job" Partition= 2>&1
as ada rota people ask --as employee --account vision >/dev/null
people bob suspend ada --reason spite
people cyd remove ada

echo "== an invitation is worth what its sender's role is when it is used"
people cyd role ada manager speech
people ada invite hal@uni.example
people cyd role ada manager speech --remove
apply "$(invitation hal@uni.example)" '{ "user": "hal", "name": "Hal" }'

echo "== an address that nobody verified leads to nobody"
apply "$(ticket not-verified)" '{ "user": "eve", "name": "Eve", "email": "dean@uni.example" }'
people cyd show eve | grep Address
people cyd approve eve
people cyd invite dean@uni.example

echo "== the roll, as each sees it, and the log"
for user in cyd ada dee; do people $user | sed -E 's/  +/  /g'; done
rota admin log --json | jq -r '.[] | "\(.by): \(.what)"' | dateless
