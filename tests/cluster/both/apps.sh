# A notebook, a shell and SSH, each inside a job.
# user: root
# limit: 300
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
link=$(as ada rota notebook --detach --gpus a100:1 2>notebook.log) || die "$(cat notebook.log)"
check "the kernel runs as ada, with one card"
cell ada@node1 "$link" 'import getpass, subprocess; print(getpass.getuser(), subprocess.getoutput("./count"))'
check "asking again finds the same notebook"
[ "$(quietly as ada rota notebook --detach)" = "$link" ] && echo "the same link again"
check "a request without the token is refused"
as bob curl --silent --output /dev/null --write-out '%{http_code}\n' "${link%%\?*}"
remember A "$(as ada rota app --json | jq .yours[0].id)"

echo "-- a shell in that job, and in a new one"
check "cards that a shell in the notebook's job opens"
as ada rota shell "$A" -- ./count
check "a new shell has one card, and passes on its exit status"
try as ada rota shell --gpus a100:1 -- sh -c './count; exit 5' 2>shell.log
await prints FAILED eval 'as ada rota jobs --json | jq -r "map(select(.name == \"shell\")) | last.state"'
check "a shell on a terminal has one card"
terminal "on ada@node1 rota shell --gpus titanx:1" <<<'test -t 0 && ./count'
check "a command's words arrive whole"
as ada rota shell "$A" -- sh -c 'printf "[%s]" "$@"; env | grep ROTA_WORD; echo' sh 'secret word' '' '$HOME\n"'
check "bob can't enter ada's job"
refuse "belongs to ada" as bob rota shell "$A" -- true

echo "-- ssh"
quietly as ada rota ssh-config --gpus titanx:1 >config
check "ssh enters the notebook's job"
quietly on ada@login ssh -F config -o StrictHostKeyChecking=no -o LogLevel=ERROR "$A.lab" "echo job \$SLURM_JOB_ID has \$($PWD/count) card" | mask
head -c 3M /dev/urandom >big
quietly on ada@login ssh -F config -o StrictHostKeyChecking=no gpu.lab cat <big >back
check "a file goes through a new job and back"
cmp big back && echo "the same bytes"

check "the notebook is stopped"
as ada rota app stop 2>&1 | mask
await_job "$A" CANCELLED
await prints '' eval "ls $LAB/node1/tmp | grep rota-$A-"
