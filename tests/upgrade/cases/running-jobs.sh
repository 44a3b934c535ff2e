# The lab starts with an earlier release. Its jobs, its bookings and its history all carry over to this one.
# user: root
# limit: 180
# shellcheck source=tests/system/lib.sh
. "$TESTS/system/lib.sh"
submit_as ada A --job-name=past --wrap 'exit 3'
settle "$A"
submit_as ada B --gres=gpu:1 --wrap './park b; ./probe; srun echo a new step'
submit_as bob C --wrap './park c; echo $$ >c.pid; exit 7'
submit_as bob D --wrap './park d'
submit_as cyd E --array=1-3%1 --wrap './park e'
submit_as ada F --dependency="afterok:$B" --export=ALL,WORD=kept --wrap 'echo $WORD'
parked b c d e
silently as bob rota book --gpu 3 --for 1h --note deadline
check "the lab runs another release"
fails cmp -s "$LAB/bin/rota" "$NEW_PROGRAM"

end_daemon TERM
unpark c
await test -s c.pid
await dead "$(cat c.pid)"
install "$NEW_PROGRAM" "$LAB/bin/rota"
start_daemon

check "the jobs still run and wait"
squeue --noheader --array --sort=i --format='%u %T'
check "the old history is there, with the job that ended during the upgrade"
ended "$A" "$C"
check "the booking is there"
rota bookings --json | jq -r '.[] | "\(.holder) \(.note)"'
check "a job under the old supervisor can be cancelled"
silently as bob rota cancel "$D"
settle "$D"
rota jobs "$D" --json | jq -r '.[].state'
unpark b e
check "another completes"
ended "$B"
check "it is still confined to its GPU, and starts a step with the new srun"
cat "slurm-$B.out"
check "the job that waited for it has its environment"
settle "$F"
cat "slurm-$F.out"
check "the rest of the array runs"
await prints '' squeue --noheader
sacct -nPX -j "$E" -o State | xargs
