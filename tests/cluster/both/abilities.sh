# Each cell of the manual's table "What works where" is tried: on Slurm its last column, and otherwise the others.
# user: root
# limit: 240
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"

# try ROW: succeeds if that works on $machine, where ada has booked GPU 0 and job $A runs on it.
try() {
  local status=0 number
  case $1 in
    'Batch jobs, arrays and sweeps') as ada rota run --node "$machine" --cpus 1 --mem 100M --param n=1,2 -- echo '{n}' ;;
    Shells) on "ada@$machine" rota shell --node "$machine" --gpus 0 --cpus 1 --mem 100M -- true ;;
    *extend*) as ada rota extend "$A" 1m ;;
    'Jobs without a booking') as bob rota run --node "$machine" --dry-run -- true ;;
    *srun*) on "ada@$machine" srun --nodelist="$machine" --mem=100M true ;;
    'One job on several machines') as ada rota run --nodes 2 --dry-run -- true ;;
    'Booked GPUs in an SSH session') on "ada@$machine" rota bookings env | grep 'CUDA_VISIBLE_DEVICES=.\?[0-9]' ;;
    *yield*) as ada rota yield "$A" ;;
    'Taking one GPU out of service') rota admin suspend "$machine:2" --reason test && rota admin resume "$machine:2" ;;
    'Limits that end by themselves')
      number=$(rota admin limit --user ada --time 1m --for 1h 2>&1 | grep -oP 'undo \K[0-9]+') || return 1
      if as ada rota run --node "$machine" --time 5m --dry-run -- true; then status=1; fi
      rota admin undo "$number"
      return $status
      ;;
    'Importing past jobs') rota admin import-history --since 1h ;;
    *) return 99 ;;
  esac
}

program resumable <<'END'
#!/bin/bash
trap 'exit 0' USR1
: >"$1.up"
while :; do sleep 0.1; done
END

# compare COLUMN MACHINE: prints the cells of that column that are wrong.
compare() {
  local machine=$2 row promised status tried=0
  book ada --gpu "$machine:0" --cpus 4 --mem 2G --for 1h >/dev/null
  run ada A --node "$machine" --gpus 1 --cpus 1 --mem 200M --time 10m --resume -- ./resumable "$machine"
  await test -e "$machine.up"
  while IFS='|' read -r -u 3 row promised; do
    status=0
    try "$row" >"try.log" 2>&1 || status=$?
    ((status != 99)) || die "no trial for the row '$row'"
    [ "$promised" = "$( ((status == 0)) && echo Yes || echo No)" ] || echo "on $machine, '$row' is not $promised: $(tail -1 try.log)"
    tried=$((tried + 1))
  done 3< <(sed -n '/^## What works where/,/^## Adding/p' "$TESTS/../docs/administrators/cluster.md" |
    awk -F ' *[|] *' -v column="$1" '/ (Yes|No) / { print $2 "|" $(column + 2) }')
  ((tried >= 10)) || die "only $tried rows were found"
  clear_bookings
}

if [ "$(rota status --json | jq .scheduler)" = null ]; then
  compare 1 node1
  compare 2 node2
else
  compare 3 node1
fi >wrong
check "the cells that are wrong"
cat wrong
wc -l <wrong
