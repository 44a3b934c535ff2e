# The program is replaced under running jobs, as a package manager does it, and the daemon restarted later.
# user: root
# limit: 120
# shellcheck source=tests/system/lib.sh
. "$TESTS/system/lib.sh"
mkdir bin && cp "$(command -v rota)" bin/ && bin/rota link bin 2>/dev/null
PATH=$SCRATCH/bin:$PATH
own_daemon <<<'node = { name = "node1", cpus = 4, memory = "1G", gpus = [] }'
submit_as ada A -o a.out --wrap './park a; srun echo a step; sacct -nPX -j $SLURM_JOB_ID -o State; exit 5'
as bob srun sh -c './park b; echo attached' >b.out 2>&1 &
attached=$!
parked a b
{ cat bin/rota; echo another build; } >bin/new && chmod 755 bin/new && mv bin/new bin/rota

echo "-- the old daemon goes on"
readlink "/proc/$OWN_DAEMON/exe" | mask
for _ in 1 2; do as cyd rota run -- srun echo works 2>/dev/null; done
as cyd rota logs

echo "-- the new one adopts its jobs"
kill $OWN_DAEMON && wait $OWN_DAEMON
rota serve --config own.toml --state own.state 2>own.log &
OWN_DAEMON=$!
await rota status
squeue -h -S u -o '%u %T'
unpark a b
wait $attached
ended "$A"
cat a.out b.out
