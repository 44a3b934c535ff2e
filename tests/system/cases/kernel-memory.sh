# A job or step over its memory ends OUT_OF_MEMORY, even if its shell exits with 0.
# user: root
# limit: 600
# shellcheck source=tests/system/lib.sh
. "$TESTS/system/lib.sh"
program hog <<<$'#!/bin/sh\nexec dd if=/dev/zero of=/dev/null bs="$1" count=1 status=none'
submit_as ada A --mem=40M --wrap './hog 200M; echo the script went on'
submit_as ada B --mem=200M --wrap 'srun --mem=40M ./hog 100M; srun ./hog 100M'
submit_as ada C --mem=100M --wrap './hog 50M; head -c 150M /dev/zero >cached'
check "the first two jobs run out of memory, and the third does not"
ended $A $B $C
check "the script went on, and its log tells of the kill"
grep -oE 'oom-kill|the script went on' slurm-$A.out
check "only the step over its own limit ran out"
sacct -nP -j $B.0,$B.1 -o State
peak=$(sacct -nP -j $C.batch -o MaxRSS --units=M)
check "the peak is about 50M"
((${peak%%[.M]*} >= 50 && ${peak%%[.M]*} < 70)) && echo "the peak leaves out the page cache"
check "TotalCPU is above zero"
[ "$(sacct -nPX -j $C -o TotalCPU)" != 00:00:00 ] && echo "CPU time was counted"

echo "-- a retry that waits for memory"
total=$(rota status --json | jq .memory_mib.total)
submit_as bob D --mem=$((total - 35))M --wrap 'sleep 600'
await_state "$D" RUNNING
remember E "$(quietly as ada rota retry "$A" --mem 80M)"
submit_as ada F --mem=80M --wrap true
await eval "as ada rota why $F | grep 'With --mem'"
check "only a new job is advised to ask for as little as the first try had"
for id in "$E" "$F"; do as ada rota why "$id" | grep -o 'With --mem=[0-9]*M' || echo "no advice"; done
scancel "$D" "$E" "$F"
