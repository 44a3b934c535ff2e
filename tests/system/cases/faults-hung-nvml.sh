# A call of NVML never returns.
# user: root
# limit: 120
# shellcheck source=tests/system/guarded.sh
. "$TESTS/system/guarded.sh"
configure </dev/null
start_guarded
rounds
touch cards/hang
await eval 'rota status | grep answer'
rota status | grep -o 'NOT as configured.*'
rota status --json | jq -c '[.gpus[].busy_percent]'
await_told cyd driver
told cyd
echo "-- the queue, the calendar and reloading go on"
as ada rota run --gpus 1 -- ./probe 2>/dev/null | cut -d' ' -f1-3
as bob rota book --gpus 1 --for 1h 2>/dev/null
reconfigure <<<'idle_below = 6'
as bob rota run --gpus 1 -- echo works 2>/dev/null
echo "-- it answers again"
rm cards/hang
rounds
rota status | grep -c answer
