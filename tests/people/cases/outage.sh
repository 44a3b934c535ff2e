# Real OpenLDAP is stopped for a minute under a waiting queue, and the daemon restarts meanwhile. No job fails.
# user: root
# limit: 300
# shellcheck source=tests/people/lib.sh
. "$TESTS/people/lib.sh"
# shellcheck source=tests/people/directory.sh
. "$TESTS/people/directory.sh"
start_directory member < <(ldap_group gpuv2 41000 member)
site <<<'users = "directory"
admit = ["@gpuv2", "ada"]'
install -m 666 /dev/null ran
submit_as member R --cpus-per-task 12 -o /dev/null --wrap './park running'
submit_as member A --array 1-50 -o /dev/null --wrap 'echo $SLURM_ARRAY_TASK_ID >>ran'
parked running

echo "== the directory stops"
stop_slapd
until=$((SECONDS + 60))
await eval '! getent passwd member'
# The daemon remembers a job's owner for five seconds, and nothing shows when it has forgotten them.
await eval "((SECONDS >= $SECONDS + 7))"
unpark running
check "the running job completes"
ended "$R"
await_reason "$A" ReqNodeNotAvail
echo "== local users work on, also across a restart of the daemon"
check "ada's job runs"
quietly as ada rota run -- echo works
stop_guarded TERM
start_guarded
await_reason "$A" ReqNodeNotAvail
check "ada's job runs after the restart"
quietly as ada rota run -- echo works
PATIENCE=90 await eval "((SECONDS >= $until))"
check "the member's tasks still wait"
squeue -h -r -j "$A" -o %T | uniq -c | xargs

echo "== the directory is back"
start_slapd
check "all tasks complete"
PATIENCE=90 ended "$A" | uniq -c | xargs
check "no task is lost or repeated"
cmp <(seq 50) <(sort -n ran) && echo "every task ran, once"
check "notices of the outage to the administrator"
told cyd | grep -c "Rota can't look up users"
await as member sbatch --test-only --wrap true
