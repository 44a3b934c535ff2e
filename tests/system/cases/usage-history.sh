# [history] deletes old scripts and records and keeps the totals, and can keep each person's usage private.
# user: root
# limit: 300
# shellcheck source=tests/system/guarded.sh
. "$TESTS/system/guarded.sh"
# Metrics count from midnight, and a statement from the first of the month, so the case must not run across one.
PATIENCE=150 await eval '[ "$(date -u +%H%M)" -lt 2358 ]'
configure </dev/null
start_guarded
sql() { python3 -c 'import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])' own.state/store/rota.db "$1"; }
files_with() { grep -rla -D skip "$1" own.state | wc -l; }
dateless() { sed -E 's/[0-9]{1,2} [A-Z][a-z]{2} 20[0-9]{2}/DATE/'; }
totals() { rota usage --since "$(date -ud '2 days ago' +%F)" --by user,type --csv; }

submit_as ada A --gpus 1 -o /dev/null --wrap './park a # hunter2'
parked a
silently as ada rota book --gpu 1 --for 2s --note thesis
await prints '[]' rota bookings --json
unpark a
submit_as bob B --gpus 1 -o /dev/null --wrap 'exit 1'
settle "$A" "$B"
submit_as ada C --begin=now+1hour --wrap 'echo waiting'

echo "== private usage"
# views USER: whether each view that they are shown names ada.
views() {
  local view
  for view in 'rota usage --by user' 'rota usage --by user,job --json' 'rota metrics' 'sshare -a' "sacct -aX -j $A -o User" \
    "sreport user topusage start=$(date -ud yesterday +%F) end=$(date -ud tomorrow +%F)" 'rota jobs --all --state completed' \
    "rota bookings --json $(date -ud yesterday +%F)"; do
    # shellcheck disable=SC2086 # the words of a command
    quietly as "$1" $view >view.log
    if grep -qw ada view.log; then echo -n 'ada '; else echo -n '- '; fi
  done
  echo
}
check "by default every view shows bob what ada has used"
views bob
reconfigure <<<$'[history]\nprivate_usage = true'
check "now none does, while she and an administrator see it all"
views bob
views ada
views cyd
check "nor does the portal"
for user in bob ada; do
  portal=$(quietly as $user rota portal | grep -oE '^http://[^/]+')
  token=$(quietly as $user rota portal token create usage)
  for path in 'usage?by=user' "statements?month=$(date -u +%Y-%m)" "jobs/$A"; do
    curl -sS --noproxy '*' -H "Authorization: Bearer $token" "$portal/api/v1/$path" >view.log
    if grep -qw ada view.log; then echo -n 'ada '; else echo -n '- '; fi
  done
  echo
done
check "bob can't look at her ended job, or follow her waiting one"
try as bob rota report "$A" | mask
refuse 'usage is private' as bob rota wait "$C"
check "he still sees the queue"
as bob squeue -h -o '%u %T'

echo "== scripts"
before=$(totals)
check "without a setting, the script stays"
scontrol write batch_script "$A" - | count_matches hunter2
reconfigure <<<$'[history]\nkeep_scripts = "1s"'
await eval "! scontrol write batch_script $B -"
await prints 0 files_with hunter2
check "the commands that need the script say what has become of it"
try as bob rota retry "$B" | mask
as ada rota show "$A" 2>&1 | grep -e 'no longer' -e '^State' | mask
try scontrol requeue "$B" | mask
check "a waiting job keeps its script"
scontrol write batch_script "$C" - | tail -1

echo "== whole records"
scancel "$C"
settle "$C"
silently rota admin backup backup.db
stop_guarded TERM
sql 'UPDATE jobs SET ended = ended - 40 * 86400000; UPDATE bookings SET starts = starts - 40 * 86400000, ends = ends - 40 * 86400000'
configure <<<$'[history]\nkeep_records = "30d"'
start_guarded
await grep 'deleted old history: 3 jobs, 1 booking' own.log
check "the totals are as they were"
diff <(echo "$before") <(totals) && echo unchanged
check "the commands that need a record say what has become of it"
for command in "rota show $A" "rota retry $A" "sacct -n -j $A" "sbatch -d afterok:$A --wrap true"; do
  # shellcheck disable=SC2086 # the words of a command
  try as ada $command 2>&1 | dateless | mask
done
check "no id is used again"
as ada sbatch --parsable --hold --wrap true
silently as ada rota book --gpu 1 --for 1h
rota bookings --json | jq '.[].id'
check "a new backup replaces the one that has more jobs"
silently rota admin backup backup.db && echo replaced
check "a length that is too short, or may mean months, is refused"
for length in 2d 6m; do
  echo "history = { keep_records = '$length' }" >wrong.toml
  fails rota serve --config wrong.toml --check 2>&1 | mask
done
