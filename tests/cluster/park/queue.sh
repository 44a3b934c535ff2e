# Batch jobs wait their turn inside a booking on any machine, and need neither the server nor shared homes.
# user: root
# limit: 300
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
separate_homes node2 node3
project=$LAB/home/ada/project
in_project() { on "ada@$1" env -C "$project" "${@:2}"; }
queue() { remember "$2" "$(quietly in_project "$1" rota run --detach "${@:3}")"; }
tidy() { mask | timeless | sed -E "s|$LAB/home/||g; s/limit of [0-9hms ]+ \(shortened/limit of SOME TIME (shortened/; s/submitted [0-9hms ]+ ago/submitted SOME TIME ago/"; }
as ada mkdir "$project"

echo "-- ada has no booking"
check "asking for another machine's type says where it is free"
fails in_project node1 rota run --gpus t4:1 -- true 2>&1 | tidy
check "a job typed on a node doesn't go to the server's other files"
on ada@node2 mkdir "$project"
fails in_project node2 rota run --gpus 1 -- true 2>&1 | tidy
check "the doctor notices the homes"
as ada rota doctor --no-jobs --json 2>/dev/null | jq -r '.[] | select(.subject == "homes") | .words' | grep node

echo "-- she books on the third machine, and queues three jobs there from the first"
held=$(book ada --gpu node3:1 --for 1h)
check "a folder that is missing there is named"
fails in_project node1 rota run --node node3 -- true 2>&1 | tidy
on ada@node3 mkdir "$project"
program step <<END
#!/bin/sh
echo "\$1 begins on \$(hostname) with \$($SCRATCH/probe | cut -d' ' -f1,2)"
echo "\$1" >>order
$SCRATCH/park "$SCRATCH/\$1"
echo "\$1 ends"
END
check "she is told which files the job uses"
remember A "$(in_project node1 rota run --detach --gpus t4:1 -- "$SCRATCH/step" a 2>said)"
grep -v 'logs -f' said | tidy
queue node1 B --node node3 --gpus 1 --time 20m --notify -- "$SCRATCH/step" b
remember C "$(quietly in_project node1 sbatch --parsable -w node3 --gres=gpu:1 --wrap "$SCRATCH/step c")"
parked a
check "the second waits for the first, although the machine has a free card"
as ada rota why "$B" | head -2 | tidy
check "a limit beyond the booking is refused"
refuse "your booking" in_project node1 rota run --node node3 --time 2h -- true
in_project node2 rota logs -f "$A" >followed 2>/dev/null &
await test -s followed

echo "-- the server is killed"
stop_rota node1 KILL
unpark a
parked b
stop_rota node3 KILL
start_rota node3 node
unpark b c
await on node3 grep -q ends "$project/slurm-$C.out"
check "all three ran in order"
in_project node3 cat order | xargs
start_server
for id in "$A" "$B" "$C"; do await_job "$id" COMPLETED; done
check "the log that was being followed is whole"
wait $!
cat followed
check "each machine reads the logs"
await is_up node2
for machine in node1 node2 node3; do on ada@$machine rota logs "$B" | xargs; done
as ada rota logs "$C" | xargs
check "bob can't read them"
refuse "ada" on bob@node3 rota logs "$B"
check "her mail was posted by the server"
await eval "as ada rota notices | grep -q 'Job $B'"
as ada rota notices | grep -c "Job $B"

echo "-- sweeps, pipelines and --resume, typed on the booked machine"
# shellcheck disable=SC2016 # expanded in the job
queue node3 S --gpus 1 --param n=1..3 -- sh -c 'echo "{\"twice\": $((2 * $0))}" >"$ROTA_RESULT"' '{n}'
queue node3 D --after "$S" -- hostname
as ada rota wait "$D" 2>/dev/null
check "the sweep's results are read from the first machine"
as ada rota show "$S" --json | jq -c '[.. | .twice? // empty]'
as ada scontrol requeue "$D"
await prints 1 job "$D" .restarts
await_job "$D" COMPLETED
program resume <<'END'
#!/bin/bash
[ ! -e saved ] || exec echo resumed
trap ': >saved; exit 0' USR1
: >"$1.up"
while :; do sleep 0.1; done
END
queue node3 R --gpus 1 --time 3s --resume --signal USR1@2 -- "$SCRATCH/resume" "$SCRATCH/r"
await_job "$R" COMPLETED
check "the job resumed once"
job "$R" .restarts
as ada rota logs "$R" | tail -1

echo "-- a batch job does not start on the GPU that her shell is using"
on ada@node3 rota shell -- "$SCRATCH/park" "$SCRATCH/shell" 2>shell.log &
shell=$!
parked shell
await prints false eval 'in_project node3 rota run --dry-run --json --gpus 1 -- true | jq .starts_now'
queue node3 G --gpus 1 -- true
check "the job waits"
state "$G"
unpark shell
wait $shell
await_job "$G" COMPLETED

echo "-- waiting jobs follow the calendar"
queue node3 E --gpus 1 -- "$SCRATCH/park" "$SCRATCH/e"
queue node3 F --gpus 1 -- true
parked e
check "a job in the server's queue can't wait for one on a node"
refuse "is on node3, so a job in the main queue can't depend on it" as ada rota run --after "$E" -- true
check "a waiting job can't leave its machine"
refuse "can't be moved to another machine" as ada scontrol update JobId="$F" ReqNodeList=node2
check "a running job can't outlast the booking"
refuse "run past the end of its booking" as ada rota extend "$E" 1h
silently as ada rota bookings release "$held"
silently as ada rota cancel "$E"
await prints "its booking has ended" job "$F" .detail
book ada --gpu node3:0 --from +5d --for 1h >/dev/null
check "rota run --book books a card, and the job that waited runs first"
in_project node3 rota run --book --gpus 1 --time 10m -- hostname 2>&1 | grep -v '^rota: job' | tidy | sed -E 's/release [0-9]+/release N/'
state "$F"
