# The site's prolog, epilog and health check, and their time limit.
# user: root
# limit: 600
# shellcheck source=tests/system/guarded.sh
. "$TESTS/system/guarded.sh"
# Root runs them, so they must be where nobody else can change them.
scripts=$(mktemp -d -p /run)
at_exit 'rm -r "$scripts"'
for name in prolog epilog check; do
  program "$scripts/$name" <<END
#!/bin/sh
[ $name = check ] || echo "$name \$(id -un) \$SLURM_JOB_USER gpus=\$SLURM_JOB_GPUS \$SECRET" >>$SCRATCH/trace
[ ! -e $SCRATCH/$name.does ] || . $SCRATCH/$name.does
END
done
settings() { printf '[health]\nprolog = "%s"\nepilog = "%s"\ncheck = "%s"\ncheck_every = "0.2s"\nscript_time = "2s"\n' "$1" "$scripts/epilog" "$scripts/check"; }
as ada cp /bin/true own-prolog
settings "$SCRATCH/own-prolog" | configure
check "a prolog that a user can change is refused"
rota serve --config own.toml --check 2>&1 | grep -o 'this script runs as root, but a user other than root can change'
settings "$scripts/prolog" | configure
start_guarded
SECRET=leaked quietly as ada rota run --gpus 1 -- sh -c 'echo job >>job.trace'
check "the prolog and the epilog run as root, without the user's variables"
cat trace
echo "-- a prolog that fails holds the job, and takes its card"
echo 'echo no scratch disk; exit 3' >prolog.does
submit_as ada A --gpus 1 --array 1-4%1 -o a.out --wrap 'echo it ran'
await_reason $A JobHeldAdmin
check "the card is out of service, with the prolog's words"
sinfo -R -h -o %E | mask
rm prolog.does
scontrol release $A
check "the tasks complete once they are released"
ended $A
check "their log has the job's output"
cat a.out
echo "-- an epilog that hangs"
echo 'sleep 600' >epilog.does
submit_as ada B --gpus 1 --wrap true
check "the job completes all the same"
ended $B
rm epilog.does
check "its card is out of service"
rota status --json | jq -r '.gpus[1].out_of_service.why' | mask
check "both cards can be put back"
rota admin resume 0 1
echo "-- the health check blames a card, or else the machine"
echo 'echo "GPU 2: 97 degrees"; exit 1' >check.does
await eval 'sinfo -R | grep degrees'
check "a check that names a card takes only that card out"
sinfo -R -h -o '%T %E'
echo 'echo "/data is not mounted"; exit 1' >check.does
await eval 'sinfo -R | grep mounted'
submit_as ada C --wrap true
check "any other failure pauses the queue"
sinfo -R -h -o '%T %E'
check "a new job waits"
job_column %r $C
rm check.does
check "it completes when the check passes"
ended $C
check "outages that are left"
sinfo -R -h | wc -l
