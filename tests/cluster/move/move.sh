# `rota cluster` takes the lab to Slurm, with its bookings, its people and its history.
# user: root
# limit: 400
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
run ada A -J before -- ./park a
parked a
mine=$(book ada --gpus titanx:1 --for 1h)
book bob --gpu node2:0 --from +1h --for 1h >/dev/null
quietly rota admin limit --gpus 9 --running 500
quietly rota admin limit --user bob --time 30d
quietly rota admin limit --account vision --queued 5000
quietly rota admin limit --partition gpu --queued 4000
quietly rota admin limit --user ada --gpus 12 --for 2d
check "only root can plan the move"
refuse "only root can set up Slurm" as cyd rota cluster plan
check "the move is refused while a job runs"
rota cluster apply --yes 2>&1 | tail -4
unpark a
await_job "$A" COMPLETED

echo "-- it shows the changes first"
rota cluster plan >changes
check "the plan lists the files, the steps and what will be different"
grep -e '^---' -e '^  - ' -e '^+NodeName.*CPUs' changes | sed "s|$LAB|LAB|"
check "applying it needs --yes"
refuse "add --yes" rota cluster apply
check "no slurm.conf has been written"
fails ls "$LAB"/node*/etc/slurm/slurm.conf 2>/dev/null

echo "-- and then makes them"
check "every machine is set up, and both test jobs pass"
rota cluster apply --yes 2>&1 | sed -n '/^rota: setting/,$p'
check "bytes in the three munge keys"
cat "$LAB"/node*/etc/munge/munge.key | wc -c
check "all have the same key, which only munge can read"
for machine in node1 node2 node3; do on $machine sh -c 'stat -c "%U %a" /etc/munge/munge.key; sha256sum </etc/munge/munge.key'; done | sort | uniq -c | sed -E 's/[0-9a-f]{64}.*/KEY/'
check "two machines are in Slurm, and all three are up"
rota cluster --json | jq -c '.[] | [.name, .queue, .contact]'

echo "-- what came along"
check "the earlier job is still known"
job "$A" .name
check "the distance from its id to the first id of Slurm's"
rota jobs --all --json | jq "map(select(.name == \"rota-check\").id) | min - $A"
await prints true booking "$mine" '.guarantee != null'
check "both bookings are reservations"
scontrol -o show reservations | grep -o 'Users=[a-z]*' | sort
check "the account and its shares are in Slurm"
on node1 sacctmgr -nP show associations account=vision format=account,user,share
check "so are the limits"
rota admin policy | grep Limit
remember B "$(as bob /usr/bin/sbatch --parsable --time=40-0 --wrap true)"
await eval "squeue -h -j $B -o %r | grep Limit"
check "Slurm's own sbatch is held to them"
squeue -h -j "$B" -o %r
check "a user who was in no account can still submit"
as cyd /usr/bin/sbatch --test-only --wrap true 2>&1 | grep -c 'to start at'
check "the configuration has nothing left that Slurm ignores"
silently rota serve --check && echo "it passes"
check "a new plan has no file to change"
rota cluster plan --json | jq .files
