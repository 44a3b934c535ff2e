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
as ada rota why $B | timeless | sed -E 's/[0-9ms]+ ago/LENGTH ago/; s/, in .*//' | mask
as ada sbatch --gpus 2 --wrap true
as ada sbatch --array 1-3 --wrap true
as ada sbatch --qos debug -t 11 --wrap true
as ada rota admin limit --user ada --gpus 3
echo "-- an exception, which ends by itself"
as cyd rota admin limit --user adda --gpus 3
as cyd rota admin limit --user ada --gpus 3 --for 5s --reason "a deadline" 2>&1 | sed -E 's/until [-0-9T:]+/until TIME/'
parked b
await eval '! rota admin policy | grep Exception'
submit_as ada C --gpus 1 --wrap true
await_reason $C AssocGrpGRES
as ada scancel $C
echo "-- accounts and shares"
as cyd rota admin account speech --add bob,cyd --shares 1
as cyd rota admin shares bob 4
as cyd rota admin limit --account speech --running 1 --gpu-hours 100
as cyd rota admin undo 7
as cyd rota admin limit --account speech --running 2
as cyd rota admin undo 9
stop_guarded KILL
start_guarded
reconfigure <<<$'[accounts]\nvision = { users = ["ada"], shares = 3 }'
as bob rota admin policy
sshare -a -P -o Account,User,RawShares,NormShares | grep -v -e default -e '|root'
sacctmgr -nP show assoc account=speech format=Account,User,Share,GrpJobs
as cyd rota admin log --json | jq -r '.[] | [.id, .by, .stands, .what, .reason] | join("|")' | sed -E 's/until [-0-9T:]+/until TIME/'
as bob rota admin log
