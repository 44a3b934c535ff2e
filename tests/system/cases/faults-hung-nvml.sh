# A reading that hangs or crashes loses no XID, and frees no occupied card.
# user: root
# limit: 600
# shellcheck source=tests/system/guarded.sh
. "$TESTS/system/guarded.sh"
configure </dev/null
start_guarded
occupy bob 0 python
await_seen '0 bob python stray'
# A process that has card 1 open. O_PATH stands in for the driver that would let it.
opener() { exec setpriv --reuid=bob /usr/bin/python3 -c "import os, time; os.open('$LAB/dev/nvidia1', os.O_PATH); open('opened', 'w'); time.sleep(600)"; }
for trouble in hang crash; do
  echo "-- $trouble"
  touch cards/$trouble
  await eval 'rota status | grep "driver.*read"'
  rota status | grep -o 'NOT as configured.*' | sed 's/ (core dumped)//'
  rota status --json | jq -c '[.gpus[].busy_percent]'
  (echo $BASHPID >"$GUARDED/logins/cgroup.procs" && opener) &
  disown
  await rm opened
  # The round that reports this also sees who has opened a card before it.
  echo 119 >cards/2.xid
  await eval 'outages | grep XID'
  echo 120 >cards/0.xid
  await eval 'outages | grep 120'
  outages
  as cyd rota admin resume 0 2 2>/dev/null
  echo "the queue, the calendar and reloading go on, on the one card that is free:"
  as ada rota run --gpus 1 -- ./probe 2>/dev/null | cut -d' ' -f1-3
  as bob rota book --gpus 1 --from 'in 2d' --for 1h >/dev/null 2>&1 && as bob rota bookings release 1 2 >/dev/null 2>&1
  reconfigure <<<'idle_below = 6'
  submit_as ada A --gpus 2 -t 5 --wrap ./probe
  await_reason $A Resources
  kill $!
  ended $A
  cut -d' ' -f1-3 slurm-$A.out
  rm cards/$trouble
  rounds
  seen
done
told cyd | grep -A1 'GPU driver'
