# Two nodes: a job on both, logins that enter jobs, and a fence that is never in a job's way.
# user: root
# limit: 180
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
check "a job has one card on each node"
quietly as ada rota run --nodes 2 --gpus 1 -- srun sh -c 'echo $(hostname) $(./count)' | sort
remember A "$(as ada rota jobs -n 1 --json | jq .[0].id)"
check "its record has both nodes, and a card on each"
job "$A" '[.nodes, [.cards[].id | sub("device.*"; "node1")] | map(sub(":.*"; ""))] | @json'

echo "-- plain ssh enters the user's job, or is refused"
check "ada is refused on node2, where she has no job"
try on ada@login ssh node2 true 2>&1 | tr -d '\r'
check "the administrator is let in"
on cyd@login ssh node2 hostname
check "ada is let in on the server"
on ada@login ssh node1 hostname
run ada B --gpus h100:2 -- ./park b
parked b
await prints 2 on ada@login ssh node2 "$PWD/count"
check "bob is refused while ada has a job there"
try on bob@login ssh node2 true 2>&1 | tr -d '\r'
check "a process of his there opens no card"
opens bob@node2

echo "-- a booking opens no card to logins, and closes none to jobs"
book bob --gpus h100:1 --for 1h >/dev/null
check "the holder's login opens no card"
opens bob@node2
check "cards of the holder's job"
quietly as bob rota run --gpus h100:1 -- ./count
check "all three machines are fenced"
rota status --json | jq -c '[.nodes[].guard.fenced]'

echo "-- its processes are known for the job's"
on node2 pgrep -u ada -x park | head -1 | sed 's/$/ 700/' >"$LAB/node2/cards/0.compute"
await prints "job $B" eval 'rota admin guard --json | jq -r ".[].process | \"\(.right) \(.job)\""'
rm "$LAB/node2/cards/0.compute"

echo "-- Slurm's own commands answer, on the gateway too"
check "sinfo lists both nodes"
on ada@node3 sinfo -hN -o '%N %G'
check "a job runs"
quietly on ada@node3 rota run -- echo from the gateway
check "a single card can't be taken out"
refuse "can't take a single GPU" rota admin suspend node2:0 --reason test
check "a card can't be shared"
refuse "only a part of a GPU's memory" as ada rota run --gpu-share 10G -- true
check "Slurm's refusal is passed on"
refuse "Slurm says" as ada rota run --partition none -- true | any_failure
