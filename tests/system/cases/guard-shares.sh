# Light jobs share a card, each confined to it, and one that takes too much of it is reported.
# user: root
# limit: 600
# shellcheck source=tests/system/guarded.sh
. "$TESTS/system/guarded.sh"
NODE='shards = { 1 = 4 }'
configure </dev/null
start_guarded
install -m 666 /dev/null cards/1.compute
submit_as ada A --gres shard:1 --wrap './probe >a.seen; echo $$ 9000 >>cards/1.compute; ./park a'
submit_as bob B -J greedy --gres shard:a100:2 --wrap 'echo $$ 30000 >>cards/1.compute; ./park b'
parked a b
check "a job with a shard opens only the shared card"
cut -d' ' -f1-3 a.seen
check "a share of 10G is one shard, on GPU 1"
as cyd rota run --gpu-share 10G -- printenv SLURM_JOB_GPUS SLURM_SHARDS_ON_NODE 2>&1
submit_as cyd C --gres shard:2 --wrap true
check "a job that needs two more shards waits"
as cyd rota jobs --json | jq -r '.[] | select(.state == "PENDING").detail' | cut -d';' -f1
check "squeue shows each job's shards"
squeue -h -o %b -S i
check "sinfo shows the shards and their use"
sinfo -h -O Gres:30,GresUsed:40 | xargs
check "rota status shows the shared card's jobs"
rota status | grep -o '2 jobs on 3 of 4 shards'
await_told bob share
check "bob is told that his job takes too much"
told bob | mask
check "lines of notices to ada, who keeps to her share"
told ada | wc -l
check "a share larger than the card is refused"
refuse 'each a100 has 4 shards of 10G' as ada rota run --gpu-share 50G -- true
check "a whole card and a shard together are refused"
refuse 'either for whole GPUs, or for one share of one GPU' as ada sbatch --gres gpu:1,shard:1 --wrap true
unpark b
check "the waiting job completes when shards are free"
ended $C
