# A reading that hangs or crashes loses no XID, and frees no occupied card.
# user: root
# limit: 600
# shellcheck source=tests/nvml/describe.sh
. "$TESTS/nvml/describe.sh"
on_machine_without_cards
# No other lab has these device numbers, so none takes this case's opener for a user of its own cards.
for card in 0 1 2; do
  nvidia_card name="NVIDIA A100-PCIE-40GB" mebibytes=40960 bus=00000000:${card}1:00.0 minor=2$card uuid="GPU-$(uuid $card)"
done
configure </dev/null
start_guarded
occupy bob 20 python
await_seen '0 bob python stray'
# A process that has card 1 open. O_PATH stands in for the driver that would let it.
opener() { exec setpriv --reuid=bob /usr/bin/python3 -c "import os, time; os.open('/dev/nvidia21', os.O_PATH); open('opened', 'w'); time.sleep(600)"; }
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
  echo 119 >cards/22.xid
  await eval 'outages | grep XID'
  echo 120 >cards/20.xid
  await eval 'outages | grep 120'
  outages
  as cyd rota admin resume 0 2 2>/dev/null
  echo "the queue, the calendar and reloading go on, on the one card that is free:"
  job --gpus 1
  as bob rota book --gpus 1 --from 'in 2d' --for 1h >/dev/null 2>&1 && as bob rota bookings release 1 2 >/dev/null 2>&1
  reconfigure <<<'idle_below = 6'
  submit_as ada A --gpus 2 -t 5 --wrap ./cards.sh
  await_reason $A Resources
  kill $!
  ended $A
  cat slurm-$A.out
  rm cards/$trouble
  MINOR_OF_GPU_2=22 rounds
  seen
done
told cyd | grep -A1 'GPU driver'
