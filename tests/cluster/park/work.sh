# On a node, notebooks and shells run inside their owner's booking.
# user: root
# limit: 300
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
check "a shell without a booking is refused"
refuse "you have no booking there" on ada@node2 rota shell --node node2 -- true
check "a batch job for that machine is refused"
refuse "need a booking" as ada rota run --node node2 -- true
book ada --gpu node2:1 --for 1h >/dev/null
check "a shell opens only the booked card"
quietly on ada@node2 rota shell -- sh -c 'hostname; ./probe'
check "a shell from the server goes to the booked machine"
quietly as ada rota shell -- hostname
check "a shell can't have more than is booked"
refuse "you have booked GPU 1" on ada@node2 rota shell --gpus 2 -- true

echo "-- a notebook, asked for on a third machine"
link=$(on ada@node3 rota notebook --detach 2>notebook.log) || die "$(cat notebook.log)"
where='import subprocess; print(subprocess.getoutput("hostname; ./count").split())'
check "the kernel runs on the booked machine, with one card"
cell ada@node3 "$link" "$where"
remember A "$(as ada rota app --json | jq .yours[0].id)"
check "it can't be extended past the booking"
refuse "run past the end of its booking" as ada rota extend "$A" 1h

echo "-- it outlasts its node's program, and the daemon"
stop_rota node2 KILL
start_rota node2 node
stop_rota node1 KILL
start_server
await is_up node2
check "the kernel still answers"
cell ada@node1 "$link" "$where"
check "the notebook is stopped"
as ada rota app stop 2>&1 | mask
await_job "$A" CANCELLED

echo "-- the queue takes batch jobs from any machine"
check "a job from node3 runs on the server"
quietly on bob@node3 rota run --gpus titanx:1 -- hostname
check "srun from node3 is refused"
refuse "from other machines, you can submit only batch jobs" on bob@node3 srun true
