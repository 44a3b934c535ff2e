# A holder whose login leaves a booked card idle is warned once, and nothing is ended.
# user: root
# limit: 120
# shellcheck source=tests/system/guarded.sh
. "$TESTS/system/guarded.sh"
configure <<<$'idle_after = "1s"\nend_idle_after = "1s"'
start_guarded
echo 0 >cards/0.percent
echo 80 >cards/1.percent
silently as ada rota book --gpu 0 --for 1h
silently as bob rota book --gpu 1 --for 1h
occupy bob 1 training
occupy ada 0 forgotten
await_told ada 'leaving a GPU idle'
check "the holder is warned, with the evidence"
told ada
check "lines of notices to the holder who works"
told bob | wc -l

echo 80 >cards/0.percent
rounds
echo 0 | tee cards/0.percent >cards/1.percent
await_told bob 'leaving a GPU idle'
rounds
check "warnings to ada, whose card was busy for a moment"
told ada | count_matches 'leaving a GPU idle'
check "both processes are still there"
seen
