# The daemon is stuck. Commands give up and say so, and a running job's steps go on.
# user: root
# limit: 120
# shellcheck source=tests/system/lib.sh
. "$TESTS/system/lib.sh"
own_daemon <<<'node = { name = "node1", cpus = 1, memory = "1G", gpus = [] }'
submit_as ada A -o a.out --wrap './park a; srun echo a step ran; touch stepped'
parked a
kill -STOP $OWN_DAEMON
commands=(squeue sinfo 'sbatch --hold --wrap true' 'rota jobs' "scancel 999")
for place in "${!commands[@]}"; do
  # shellcheck disable=SC2086 # a command with its arguments
  as ada timeout 19 ${commands[place]} >"said.$place" 2>&1 &
  waiting+=($!)
done
unpark a
await test -e stepped
check "a step runs without the daemon"
cat a.out
for place in "${!commands[@]}"; do
  check "${commands[place]} gives up; its status, and how often it says why"
  status=0
  wait "${waiting[place]}" || status=$?
  echo "${commands[place]}: exit $status, $(grep -c 'does not answer: no reply for' "said.$place")"
done
kill -CONT $OWN_DAEMON
check "the job completes when the daemon answers again"
ended "$A"
