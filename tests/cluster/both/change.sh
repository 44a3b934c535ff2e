# `rota change` changes a waiting job, and holds and releases it.
# user: root
# limit: 120
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
remember A "$(quietly as ada sbatch --parsable --hold --gres=gpu:a100:1 -c 4 --mem 400M -t 20 -o changed.log \
  --wrap 'echo "$(./count) GPU, $SLURM_CPUS_ON_NODE CPU and $SLURM_MEM_PER_NODE MB"')"
check "the job asks for less"
silently as ada rota change "$A" --cpus 2 --node node1
as ada rota change "$A" --mem 200M --time 10m --nice 5 2>&1 | mask | grep changed
check "bob can't change it"
fails as bob rota change "$A" --release 2>&1 | mask
check "it runs with the new resources"
silently as ada rota change "$A" --release
await_job "$A" COMPLETED
cat changed.log
