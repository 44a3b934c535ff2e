# A warning before the limit, more time if nobody is delayed, and an end to idle notebooks.
# user: root
# limit: 300
# shellcheck source=tests/apps/lib.sh
. "$TESTS/apps/lib.sh"
SETTINGS=$'idle_after = "3s"\nend_idle_after = "2s"' site
define_files ada <<<"$FILES"
as ada rota app start files --time 12s >app.link 2>said &
await_told ada 'ends at'
check "the app gets more time"
as ada rota extend 1h 2>&1 | timeless
await grep 'rota extend 1 1h' said
quietly as ada rota app stop
wait $!
check "the command had warned before the limit"
tail -n 3 said | timeless

echo "-- a place in line"
submit_as bob B --gpus 3 --time 10 --wrap './park b'
submit_as cyd C --gpus 3 --time 10 --wrap true
as ada rota notebook --detach >app.link 2>said &
await grep 'in the queue' said
check "a notebook that waits says where it is in line"
timeless <said | mask
echo 80 >cards/1.percent
unpark b
wait $!

echo "-- idle, unlike one with a busy kernel and one with a busy card"
cell "$(cat app.link)" 'import time; time.sleep(600)' >busy.log 2>&1 &
app bob jupyterlab >/dev/null
app cyd jupyterlab >/dev/null
await_told cyd 'was stopped'
check "only cyd's notebook is warned and stopped"
told cyd | sed -E 's/job [0-9]+/job N/'
await prints $'ada\nbob' eval 'squeue -h -o %u | sort'
