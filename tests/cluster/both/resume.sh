# A job that resumes is warned, saves its work, and goes on from there.
# user: root
# limit: 180
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
program train.sh <<'END'
#!/bin/bash
#ROTA --resume
[ ! -e saved ] || { echo "going on, with $1"; exec ./park again; }
trap 'echo saving; touch saved; exit' USR1
while :; do sleep 0.1; done
END
run ada A --time 2m --signal USR1@114 ./train.sh "an argument"
PATIENCE=90 await test -e saved
await restarted "$A" again
unpark again
await_job "$A" COMPLETED
check "restarts of the job"
job "$A" .restarts
check "it saved, and went on with the same argument"
as ada rota logs "$A" | grep -o 'starts attempt .\|^saving\|^going on.*'
