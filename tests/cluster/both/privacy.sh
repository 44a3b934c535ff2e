# A job's arguments and the log that Rota names are private, and a job never goes on without its environment.
# user: root
# limit: 180
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
program shell.sh <<'END'
#!/bin/sh
#SBATCH --time=5
printf '[%s]' "$@"; umask
END
program python.py <<'END'
#!/usr/bin/python3
#SBATCH --time=5
import os, sys
print(sys.argv[1:], oct(os.umask(0)))
END

echo "-- a command, a shell script and a Python script"
for command in 'sh shell.sh' ./shell.sh ./python.py; do
  # shellcheck disable=SC2086 # it may be two words
  run ada A -- $command hunter2 $'it\'s\n$two'
  await_job "$A" COMPLETED
  check "$command gets its arguments and the umask"
  as ada rota logs "$A"
  check "its log and the log's folder are private"
  as ada sh -c "cd ~/.local/state/rota/logs && stat -c %a . *-$A.log" | xargs
  settle "$A"
  check "lines in which bob sees an argument"
  as bob sh -c "scontrol show job $A; sacct -aP -j $A -o SubmitLine; rota jobs $A --json" | count_matches hunter2
done
run ada B --output named.log -- true
await_job "$B" COMPLETED
check "a log that the user names follows the umask"
stat -c %a named.log

echo "-- a venv that is removed before a requeue"
as ada python3 -m venv --without-pip venv
run ada C --venv venv -- sh -c 'python3 -c "import sys; print(sys.prefix)"; ./park c'
parked c
await_job "$C" RUNNING
check "the job runs in the venv"
as ada rota logs "$C" | mask
check "the venv is not removed while the job runs"
refuse 'is in use by 1 job' as ada rota software remove venv --yes
rm -r venv
scontrol requeue "$C"
await eval "scontrol update JobId=$C StartTime=now; prints FAILED state $C"
check "the requeued job fails, and does not run with another Python"
as ada rota logs "$C" 2>&1 | grep -oE "^/usr|job's environment .* has been removed" | sort -u | mask
