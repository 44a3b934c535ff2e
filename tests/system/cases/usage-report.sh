# What jobs used is sampled, reported with advice, and adds up.
# user: root
# limit: 600
# shellcheck source=tests/system/guarded.sh
. "$TESTS/system/guarded.sh"
configure </dev/null
start_guarded
echo 60 >cards/0.percent
echo 250 >cards/0.watts
submit_as ada A -J '=1+1' --gpus 1 -c 2 --mem 2G -t 120 --wrap 'head -c 300M /dev/zero >/dev/shm/$$; echo "$$ 4096" >a.gpu; ./park a; rm /dev/shm/$$'
parked a
cp a.gpu cards/0.compute
await eval "rota report $A --json | jq -e '.used | .memory_mib >= 300 and .gpu_memory_mib == 4096 and .seconds > 2'"
echo "-- samples outlast a restart"
stop_guarded TERM
start_guarded
unpark a
check "the job completes"
ended $A
check "it used 60% and 4096M of the GPU, about 300M of memory, and a likely amount of energy"
rota report $A --json | jq -c '.used | [.gpu_percent, .gpu_memory_mib, (.memory_mib / 100 | floor), .gpu_joules > 250 and .gpu_joules <= 250 * .seconds]'
check "the report shows the use, and suggests smaller requests"
as bob rota report $A | grep -e '^GPUs' -e '^GPU memory' -e SBATCH | sed -E 's/%[^ -~]*( +[^ -~]+)+$/%  CHART/; s/  +/  /g'
check "seff shows the same"
seff $A | grep -vE '^(CPU|Job Wall|Memory|GPU Energy)' | mask
echo "-- out of memory, and out of time"
submit_as bob B --mem 100M --wrap 'head -c 300M /dev/zero | tail'
check "the job runs out of memory"
ended $B
check "its log ends with advice"
tail -1 slurm-$B.out | mask
check "lines in its log with Slurm's words for that"
grep -c oom-kill slurm-$B.out
fails as bob rota run --gpus 1 --time 1s -J $'\e[2Jwipe' -o late.out -- sleep 600 >late.log 2>&1
check "the log of a job that times out ends with advice"
tail -1 late.out
check "that log of rota run says so in plain words, and not in Slurm's"
grep -o -e 'because it has reached its time limit' -e 'DUE TO TIME LIMIT' late.out
check "rota why gives the same advice"
rota why 3 | sed -E 's/waiting [0-9]+s, and ran for [0-9]+s/waiting LENGTH, and ran for LENGTH/; s/at [0-9:]+ after/at TIME after/'
echo "-- a requeue, and a booking"
submit_as bob C --gpus 2 --wrap './park c$SLURM_RESTART_COUNT'
parked c
scontrol requeue $C
parked c1
unpark c1
silently as cyd rota book --gpu 2 --for 3s
finish $C
await prints 0 eval 'rota bookings --json | jq "map(select(.until > (now | todate))) | length"'
check "usage has each user's jobs and booked seconds, and whether GPUs were allocated"
rota usage --json | jq -r '.rows | sort_by(.user)[] | [.user, .jobs, (.booked_gpu_hours * 3600 | round), .allocated_gpu_hours > 0] | join(" ")'
check "ada's used GPU hours are at most 61% of those allocated"
rota usage --user ada --json | jq '.total | .used_gpu_hours > 0 and .used_gpu_hours <= .allocated_gpu_hours * 0.61'
check "names in the CSV are no formulas and have no escape codes"
rota usage --by job --csv | cut -d, -f2 | sort
check "lines with an escape code in any listing"
# shellcheck disable=SC2086
for command in "why 3" "report 3" "usage --by job" "usage --by job --csv" "usage --by job --svg" "seff 3" "jobs -a" metrics; do
  as ada rota $command 2>&1
done | count_matches $'\e'
