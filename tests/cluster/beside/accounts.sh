# The accounts and limits are those in slurmdbd, and Rota changes them there.
# user: root
# limit: 240
# shellcheck source=tests/cluster/beside.sh
. "$TESTS/cluster/beside.sh"

settings=$LAB/login/etc/rota/rota.toml
at_exit write_configuration
in_slurm() { as root sacctmgr -nP show associations "${@:1:$#-1}" format="${*: -1}"; }
dora() { as root setpriv --reuid=dora --regid=dora --init-groups "$@" 2>&1 | tail -1 | sed -E 's/ job [0-9]+$//; s/ \(job submit.*//'; }

echo "-- they are read, and nothing is copied"
check "an administrator sees them all"
rota admin policy | grep Account
check "a user sees only her own membership"
as ada rota admin policy --json | jq -c '.accounts | map({(.name): .users}) | add'

echo "-- they are changed through sacctmgr"
check "an account is made"
says root rota admin account speech --shares 3
says root rota admin account speech --add bob
in_slurm account=speech Account,User,Share
check "limits are set"
says root rota admin limit --user bob --gpus 1 --running 2
says root rota admin limit --account speech --gpu-hours 100 --time 6h
says root rota admin limit --queued 50
in_slurm account=speech Account,User,GrpTRES,GrpTRESMins,MaxJobs,MaxSubmit,MaxWall
check "and read back"
rota admin policy | grep Limit
submit bob A --gres=gpu:2 --wrap true
await prints AssocGrpGRES as bob squeue -h -j "$A" -o %r
check "a limit is lifted"
says root rota admin limit --user bob --gpus unlimited --running unlimited
await_job "$A" COMPLETED
check "what Slurm can't keep is refused"
says root rota admin limit --user bob --gpus 3 --for 2d
says root rota admin limit --partition gpu --gpus 3
check "an account is left and deleted"
says root rota admin account speech --remove bob
says root rota admin account speech --delete
in_slurm user=bob Account

echo "-- people"
check "dora joins an account that only Slurm has"
silently rota people add dora --account nlp --as student
in_slurm user=dora Account,User
slurm sacctmgr -i modify user dora set GrpSubmitJobs=7
slurm sacctmgr -i add user dora account=nlp partition=study GrpSubmitJobs=0
await prints 'Submitted batch' dora sbatch --output=/dev/null --wrap true
silently rota people suspend dora --reason 'a test'
await eval 'dora sbatch --output=/dev/null --wrap true | grep failed'
check "while she is suspended, Slurm's own sbatch refuses her"
dora sbatch --output=/dev/null --wrap true
silently rota people restore dora
await prints 'Submitted batch' dora sbatch --output=/dev/null --wrap true
await eval 'in_slurm user=dora Partition,GrpSubmit | grep "study|0"'
check "afterwards her own limits are back"
in_slurm user=dora Partition,GrpSubmit | sort

check "undo says that it can't take back a change in Slurm"
number=$(rota admin log --json | jq 'map(select(.what | startswith("in Slurm")))[0].id')
fails rota admin undo "$number" 2>&1 | sed -E 's/change [0-9]+/change N/'

echo "-- the configuration"
check "the check shows Slurm's facts"
rota serve --check | grep -e ^Engine -e ^Partition -e ^Jobs | sed -E 's/Slurm [0-9.]+/Slurm N/'
printf '[limits]\neach_user = { gpus = 1 }\n[queue]\nkill_wait = "5s"\n' >>"$settings"
check "a setting without effect is an error"
fails rota serve --check 2>&1
write_configuration
sed -i 's/poll_every/change_accounts = false, &/' "$settings"
signal_rota login HUP
await eval '! { rota admin shares ada 3 && rota admin shares ada 1; }'
check "a site can keep Rota out of its accounts"
says root rota admin shares ada 2
write_configuration
signal_rota login HUP
await rota admin shares ada 4
silently rota admin shares ada 1
