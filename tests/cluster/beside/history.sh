# Slurm's past comes into the reports, and its jobs can be retried and extended.
# user: root
# limit: 240
# shellcheck source=tests/cluster/beside.sh
. "$TESTS/cluster/beside.sh"

hours() { rota usage --since 400d --until 20d --csv | tail -n +2 | cut -d, -f1,3 | xargs; }

echo "-- the past"
check "at first the reports don't have it"
hours
check "three months are imported"
says root rota admin import-history --since 90d | tail -1
hours
check "a second import adds only what is older"
says root rota admin import-history --since 400d | tail -1
says root rota admin import-history --since 400d | tail -1
hours
check "an old job can be looked up"
job 2 '"\(.name) \(.user) \(.state)"'
check "only administrators import"
says ada rota admin import-history --since 90d | head -1

echo "-- sacct's text"
as root sacct -aXP -S now-400days -E now-20days >usual.txt
as root sacct -aXP -S now-400days -E now-20days -o JobID,User,Submit,Elapsed,Timelimit,AllocTRES >jobs.txt
check "the simulator says which columns it needs"
fails rota simulate usual.txt --gpus 8 2>&1
check "and replays them"
rota simulate jobs.txt --gpus 8 --json | jq -c '.[0].all | [.jobs, .gpu_hours + 0]'
check "Slurm itself is not simulated"
says root rota simulate --history 30d | head -1
check "reports point at the import"
says root rota usage jobs.txt

echo "-- a job from sbatch is retried"
program fit.sh <<'END'
#!/bin/sh
#SBATCH --cpus-per-task=2
echo "$SLURM_JOB_NAME has $SLURM_CPUS_PER_TASK CPUs, GPUs $CUDA_VISIBLE_DEVICES and the argument $1"
test -e fixed
END
remember A "$(as ada sbatch --parsable --gres=gpu:titanx:2 --output=fit-%j.out fit.sh 0.1)"
await_job "$A" FAILED
await eval "! as ada scontrol show job $A"
await eval "as ada sacct -j $A --batch-script | grep fixed"
touch fixed
remember B "$(quietly as ada rota retry "$A")"
await_job "$B" COMPLETED
check "it has its script, its options and its argument"
cat "fit-$B.out"

submit ada H --output=fit-%j.out fit.sh 'two words'
await_job "$H" COMPLETED
await eval "as ada sacct -j $H -o SubmitLine%80 | grep words"
check "Slurm has lost the quotes, so Rota does not guess the arguments"
refuse "-- two words" as ada rota retry "$H"
remember I "$(quietly as ada rota retry "$H" -- 'two words')"
await_job "$I" COMPLETED
check "typed again, they arrive whole"
grep -o 'the argument.*' "fit-$I.out"

printf 'b\na\n' | as ada tee data >/dev/null
submit ada F --wrap 'sort -o data data'
await_job "$F" COMPLETED
await eval "as ada sacct -j $F -o SubmitLine%80 | grep sort"
remember G "$(quietly as ada rota retry "$F")"
await_job "$G" COMPLETED
check "the flags of a wrapped command are not taken for sbatch's"
xargs <data

echo "-- more time"
submit ada C --nodelist=node1 --gres=gpu:a100:2 --time=60 --wrap 'sleep 600'
submit cyd D --nodelist=node1 --gres=gpu:titanx:2 --time=240 --wrap 'sleep 600'
await_job "$C" RUNNING
await_job "$D" RUNNING
submit bob E --nodelist=node1 --gres=gpu:4 --time=60 --wrap true
await_job "$E" PENDING
check "ada gets more time, since bob's job must wait for cyd's anyway"
says ada rota extend "$C" 2h
check "but not so much that he would start later"
says ada rota extend "$C" 2h | sed -E 's/by at most [0-9hms ]+$/by at most SOME TIME/'

echo "-- slurmdbd's PrivateData"
users_seen_by() { as "$1" rota usage --since 400d --until 20d --csv | tail -n +2 | cut -d, -f1 | xargs; }
set_private_data() { echo "PrivateData=$1" >>"$there/slurm/slurmdbd.conf"; slurm sacctmgr --immediate reconfigure; }
check "without it, ada sees everyone's usage"
users_seen_by ada
cp -p "$there/slurm/slurmdbd.conf" slurmdbd.conf
at_exit "cp -p slurmdbd.conf $there/slurm/; slurm sacctmgr --immediate reconfigure; rota admin policy >/dev/null"
set_private_data jobs
await eval 'rota admin policy && prints ada users_seen_by ada'
check "with it, she sees only her own, and root sees all"
users_seen_by ada
users_seen_by root
check "and she can't look up cyd's old job"
refuse "there is no job 2" as ada rota show 2
