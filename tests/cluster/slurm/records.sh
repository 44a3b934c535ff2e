# Slurm's mail goes through Rota, and what happened while Rota was away is fetched from the accounting.
# user: root
# limit: 180
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
submit_as ada A -J mailed --mail-type=END --wrap 'timeout 1 sh -c "while :; do :; done"; exit 0'
told ada "Job_id=$A Name=mailed Ended"
await prints true job "$A" '.cpu_seconds > 0.1'
remember AGAIN "$(quietly as ada rota retry "$A")"
await_job "$AGAIN" COMPLETED
check "a job from Slurm's own sbatch --wrap is retried"
job "$AGAIN" .name
check "a user can't forge Slurm's mail"
refuse "only Slurm can send this kind of email" as bob env SLURM_JOB_ID="$A" rota node mail -s forged ada

echo "-- a dependency that can never be met"
submit_as ada B --dependency "afternotok:$A" --wrap true
await prints DependencyNeverSatisfied job "$B" .reason
check "rota why explains it, and how to go on"
as ada rota why "$B" | grep -v 'asks for' | mask

echo "-- a job that came and went"
stop_rota node1 TERM
submit_as bob C -J unseen --gres=gpu:h100:2 --wrap 'exit 6'
finish "$C"
# Slurm is given a short memory, and Rota's last poll is put an hour back.
at_exit 'sed -i /^MinJobAge/d "$LAB/node1/etc/slurm/local.conf"; scontrol reconfigure'
echo MinJobAge=2 >>"$LAB/node1/etc/slurm/local.conf"
scontrol reconfigure
PATIENCE=90 await eval "! squeue -h -t all -o %i | grep -x $C"
settle "$C"
python3 -c "import sqlite3
with sqlite3.connect('$LAB/node1/var/lib/rota/store/rota.db') as db: db.execute(\"UPDATE settings SET value = value - 3600000 WHERE name = 'polled'\")"
start_server
await_job "$C" FAILED
check "its name, user, exit status, node and cards are fetched"
job "$C" '[.name, .user, .exit_status, .nodes, [.cards[].type]] | @json'
check "jobs with an id of 100000000 or more"
rota jobs --all -n 1000 --json | jq 'map(select(.id >= 100000000)) | length'

check "Slurm's record of a shell's step does not have the command's words"
remember S "$(quietly as ada rota shell --gpus 0 --cpus 1 --mem 100M -- sh -c 'echo $SLURM_JOB_ID' secret-word)"
submit_lines() { on node1 /usr/bin/sacct --allusers -Pn -j "$S" -o SubmitLine; }
await eval 'submit_lines | grep srun'
submit_lines | count_matches secret-word
