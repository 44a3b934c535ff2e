# Nobody books what Slurm would not let them use, and Slurm's own reservations are on the calendar.
# user: root
# limit: 240
# shellcheck source=tests/cluster/beside.sh
. "$TESTS/cluster/beside.sh"

echo "-- partitions and limits"
check "ada can't book the node of cyd's hidden partition"
says ada rota book --gpu node3:0 --for 1h
check "cyd can"
says cyd rota book --gpu node3:0 --for 1h --dry-run
check "nobody books for longer than the partition allows"
says ada rota book --gpu node1:0 --for 3d | head -1
slurm scontrol update PartitionName=gpu AllowAccounts=nlp
await eval '! as ada rota book --gpus 1 --for 1h --dry-run'
check "a partition for one account is closed to the others"
says ada rota book --gpu node1:0 --for 1h | head -1
slurm scontrol update PartitionName=gpu AllowAccounts=ALL
slurm sacctmgr -i modify user bob set GrpTRES=gres/gpu=2
await eval 'as bob rota book --gpus 1 --for 1h --dry-run 2>&1 | grep "Slurm allows"'
check "a whole node is more than bob's limit"
says bob rota book --gpu node1:0 --for 1h | head -1
check "a job above his limit gets a warning"
says bob rota run --dry-run --gpus 3 -- true | grep 'your limit'
slurm sacctmgr -i modify user bob set GrpTRES=gres/gpu=-1

echo "-- a booking that takes a whole node counts as that"
held=$(book ada --gpu node1:3 --for 2h)
check "it has all of the node"
booking "$held" '"\(.node): \(.cards | length) GPUs, \(.cpus) CPUs"'
check "the house rules count four GPUs"
says ada rota book --gpu node2:0 --for 1h | head -1
await eval 'rota usage --by gpu --csv | grep node1:0'
check "each GPU is charged"
rota usage --by gpu --user ada --csv | cut -d, -f1 | grep -c node1
submit bob A --nodelist=node1 --time=10 --wrap true
await eval "as bob rota why $A | grep Booking"
check "rota why names the booking"
says bob rota why "$A" | grep Booking
check "the holder's job gets the booking, though it would outlast it"
as ada srun --quiet --nodelist=node1 --gres=gpu:4 --time=1-0 printenv SLURM_JOB_RESERVATION | sed 's/[0-9]*$/N/'
echo 25.11.2 >"$there/release"
stop_rota login TERM
start_beside
submit ada B --hold --gres=gpu:1 --time=1-0 --wrap true
await eval "as ada squeue -h -j $B -o %v | grep booking"
slurm scontrol release "$B"
await_job "$B" COMPLETED
check "on a release that would not draw such a job in, Rota names the booking"
as root sacct -nXP -j "$B" -o NodeList
clear_bookings
await eval '! as root scontrol show reservations | grep booking'

echo "-- Slurm's own reservations"
slurm scontrol create reservation ReservationName=upgrade start=now+3hours duration=600 users=root flags=maint nodes=ALL
slurm scontrol create reservation ReservationName=course start=now+2days duration=60 users=cyd flags=daily nodes=node2
await eval 'as ada rota bookings | grep course'
check "the calendar lists them"
says ada rota bookings | grep Slurm
check "and draws them on each GPU"
as ada rota bookings | grep -c '^node.*╳'
check "so does the login message"
says ada rota motd | grep Slurm
check "a dry run over the maintenance is refused"
says ada rota book --gpus 1 --from +4h --for 1h --dry-run | head -1
check "and so is one over a later repeat of the course"
says ada rota book --gpu node2:0 --from +119h --for 2h --dry-run | head -1
submit bob C --gres=gpu:1 --time=1-0 --wrap true
await eval "as bob rota why $C | grep 'With --time'"
check "rota why names the maintenance, and a limit that Slurm has agreed to"
says bob rota why "$C" | grep -e 'would overlap a reservation' -e 'With --time' | sed -E 's/--time=[^ ,]+/--time=SHORTER/g; s/ the job would .*\. To change/ the job would START SOONER. To change/'
eval "silently as bob $(as bob rota why "$C" | sed -n 's/^With .*: //p')"
await_job "$C" COMPLETED

echo "-- every node that bob can use is booked soon"
clear_bookings
book ada --node node1 --for 2h >/dev/null
book cyd --node node2 --from +40m --for 2h >/dev/null
submit bob D --gres=gpu:1 --time=3:00:00 --wrap true
await eval "as bob rota why $D | grep 'With --time'"
check "rota why finds a limit that fits before the booking"
as bob rota why "$D" | grep 'With --time' | mask
check "the test of the cluster leaves out the booked node"
as root rota cluster check 2>/dev/null | grep node1

echo "-- each node that bob can use has one GPU and two CPUs free"
slurm scancel --user=bob
clear_bookings
await eval '! as root scontrol show reservations | grep booking'
slurm scontrol delete ReservationName=upgrade
for node in node1 node2; do submit ada E --nodelist=$node --gres=gpu:3 --cpus-per-task=6 --time=1:00:00 --wrap 'sleep 600'; done
await prints 2 eval 'as root squeue -h --states=RUNNING | wc -l'
remember F "$(quietly as bob rota run --detach --gpus 2 --time 10m -- true)"
await eval "as bob rota why $F | grep 'With --gpus'"
check "rota why says that the free GPUs are on different machines, and suggests fewer"
as bob rota why "$F" | grep -e 'one machine' -e 'With --gpus' | mask
check "the job's default CPUs follow its GPUs, so it starts"
as bob rota change "$F" --gpus=1 2>&1 | mask | grep changed
await_job "$F" COMPLETED
check "it ran with the memory that rota change named"
await eval "as root sacct -nXP -j $F -o AllocTRES | grep mem="
as root sacct -nXP -j "$F" -o AllocTRES | grep -o 'mem=[0-9]*M'
remember G "$(quietly as bob rota run --detach --gpus 1 --cpus 4 --time 10m -- true)"
await eval "as bob rota why $G | grep 'With --cpus'"
check "rota why names the CPUs, if those are lacking"
as bob rota why "$G" | grep -e 'one machine' -e 'With --cpus' | mask
slurm scancel "$G" --user=bob
slurm scancel --user=ada

echo "-- every a100 that bob can use is taken"
for node in node1 node2; do submit ada E --nodelist=$node --gres=gpu:a100:2 --time=1:00:00 --wrap 'sleep 600'; done
await prints 2 eval 'as root squeue -h --states=RUNNING | wc -l'
remember H "$(quietly as bob rota run --detach --gpus a100:1 --time 10m -- true)"
submit bob I --hold --nodes=1 --gpus=2 --wrap true
check "changes that Slurm would not carry out are refused"
for gpus in titanx:1 1 0; do refuse "but not their type" as bob rota change "$H" --gpus $gpus; done
refuse "requested with sbatch's --gpus" as bob rota change "$I" --gpus 1
await eval "as bob rota why $H | grep 'of the type'"
check "rota why says how to get the other type, and that works"
as bob rota why "$H" | grep -e 'of the type' -e 'With --gpus' | sed "s/retry $H /retry H /"
silently as bob rota cancel "$H" "$I"
await_job "$(quietly as bob rota retry "$H" --gpus titanx:1)" COMPLETED
slurm scancel --user=ada
check "a partition that does not exist"
fails as bob rota run --partition stdy -- true 2>&1 | tail -1
check "rota wait knows a job that sbatch has just submitted"
as ada sh -c 'rota wait "$(sbatch --parsable --output=/dev/null --wrap "exit 3")" 2>/dev/null; echo $?'
check "a GPU type that does not exist, and the record that Slurm keeps of that job"
fails as bob rota run --gpus a10:1 --name typo -- true 2>&1 | tail -1
await eval 'as bob rota jobs --name typo | grep failed'
as bob rota jobs --json --name typo | jq -r '.[].detail'
check "a time limit above the partition's"
fails as bob rota run --time 5d -- true 2>&1 | tail -1
