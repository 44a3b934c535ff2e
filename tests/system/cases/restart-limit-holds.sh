# While the daemon is stopped, time limits still hold, with TERM and then KILL, and steps still start.
# user: root
# limit: 600
# shellcheck source=tests/system/lib.sh
. "$TESTS/system/lib.sh"
submit_as ada B -o steps.log --wrap './park b; srun echo a step without a daemon'
remember A "$(quietly as ada rota run -d --time 8s -o limit.log -- sh -c 'trap "echo got TERM" TERM; echo $$ >a.pid; while :; do sleep 0.1; done')"
parked b; await test -s a.pid
end_daemon TERM
unpark b
await dead "$(cat a.pid)"
await test -s steps.log
start_daemon
check "one job times out, and the other completes"
ended $A $B
check "the logs show the limit, the step and SIGTERM"
grep -ohE 'got TERM|it has reached its time limit|a step .*' limit.log steps.log | sort
check "the script that ignored SIGTERM was killed"
sacct -nP -j $A.batch -o ExitCode
