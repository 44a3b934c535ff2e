# Limits, exceptions, accounts and shares change without a restart, and it is logged who did.
# user: root
# limit: 600
# shellcheck source=tests/system/guarded.sh
. "$TESTS/system/guarded.sh"
configure <<'END'
[accounts]
vision = { users = ["ada"], shares = 3 }
[limits]
each_user = { gpus = 1, queued = 4 }
qos.debug = { time = "10m" }
END
start_guarded
submit_as ada A --gpus 1 -t 60 --wrap './park a'
submit_as ada B --gpus 1 -t 60 --wrap './park b'
await_reason $B AssocGrpGRES
check "a second job waits for the limit on GPUs"
as ada rota why $B | timeless | sed -E 's/[0-9ms]+ ago/LENGTH ago/; s/ \(in .*//' | mask
check "a job with too many GPUs is refused"
fails as ada sbatch --gpus 2 --wrap true
check "too many queued jobs are refused"
fails as ada sbatch --array 1-3 --wrap true
check "too much time for the QOS is refused"
fails as ada sbatch --qos debug -t 11 --wrap true
check "ada can't raise her own limit"
fails as ada rota admin limit --user ada --gpus 3
echo "-- an exception, which ends by itself"
check "a misspelt user is refused"
fails as cyd rota admin limit --user adda --gpus 3
check "the administrator makes an exception"
as cyd rota admin limit --user ada --gpus 3 --for 5s --reason "a deadline" 2>&1 | sed -E 's/until [-0-9T:]+/until TIME/'
parked b
await eval '! rota admin policy | grep Exception'
submit_as ada C --gpus 1 --wrap true
await_reason $C AssocGrpGRES
as ada scancel $C
echo "-- accounts and shares"
check "an account is made"
as cyd rota admin account speech --add bob,cyd --shares 2
check "a user gets shares"
as cyd rota admin shares bob 4
check "the account gets two limits"
as cyd rota admin limit --account speech --running 1 --gpu-hours 100
check "one limit is withdrawn"
as cyd rota admin undo 7
check "the other is raised, and that is withdrawn"
as cyd rota admin limit --account speech --running 2
as cyd rota admin undo 9
stop_guarded KILL
start_guarded
reconfigure <<<$'[accounts]\nvision = { users = ["ada"], shares = 3 }'
check "the policy outlasts a crash and a reload"
as bob rota admin policy
check "sshare shows the accounts and shares"
sshare -a -P -o Account,User,RawShares,NormShares | grep -v -e default -e '|root'
check "sacctmgr shows the account's limit"
sacctmgr -nP show assoc account=speech format=Account,User,Share,GrpJobs
check "the log says who did what, and what still stands"
as cyd rota admin log --json | jq -r '.[] | [.id, .by, .stands, .what, .reason] | join("|")' | sed -E 's/until [-0-9T:]+/until TIME/'
check "a user can't read the log"
fails as bob rota admin log
