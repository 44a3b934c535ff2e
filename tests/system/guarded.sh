# shellcheck shell=bash
# For cases about the guard. It governs only GUARDED, a cgroup that the case makes for itself.

# shellcheck source=tests/system/lib.sh
. "$TESTS/system/lib.sh"
GUARDED=$(findmnt -nfo TARGET -t cgroup2)/rota-test.${RUN_FOLDER##*.}
mkdir "$GUARDED" "$GUARDED"/{daemon,logins} cards
export ROTA_SOCKET=$SCRATCH/own.sock

clear_guarded() {
  [ -z "${OWN_DAEMON:-}" ] || kill -CONT "$OWN_DAEMON"
  scancel --state=all && await prints "" squeue -h
  [ -z "${OWN_DAEMON:-}" ] || stop_guarded TERM
  await emptied
  find "$GUARDED" -depth -type d -exec rmdir {} +
} 2>/dev/null
emptied() {
  find "$GUARDED" -name cgroup.procs -print0 | xargs -0 cat | xargs -r kill -KILL
  grep -q 'populated 0' "$GUARDED/cgroup.events"
}
at_exit clear_guarded

# The lab's first three cards, read through NVML.
CARDS="gpus = [$(for n in 0 1 2; do echo "{ type = 'a100', memory = '40G', device = '$LAB/dev/nvidia$n' },"; done)]"

# configure <SETTINGS: they go on from [guard], NOTICES from [notices] and NODE from [node].
configure() {
  cat <<END >own.toml
name = "lab"
time_zone = "UTC"
administrators = ["cyd"]
queue = { kill_wait = "1s", default_memory_per_cpu = "${MEMORY_PER_CPU:-200M}" }
[notices]
terminal = ${TERMINAL:-false}
${NOTICES:-}
[node]
name = "node1"
cpus = 12
memory = "6G"
${NODE:-}
$CARDS
[guard]
cgroup = "$GUARDED"
interval = "0.2s"
END
  cat >>own.toml
}

start_guarded() {
  LD_LIBRARY_PATH=$NVML:$SCRATCH/cards within daemon rota serve --config own.toml --state own.state 2>>own.log &
  OWN_DAEMON=$!
  await rota status
}
stop_guarded() { kill "-$1" "$OWN_DAEMON"; wait "$OWN_DAEMON" 2>/dev/null || true; OWN_DAEMON=; }

# reconfigure <SETTINGS
reconfigure() {
  local before
  before=$(count_matches reloaded own.log)
  configure
  kill -HUP "$OWN_DAEMON"
  await prints $((before + 1)) grep -c reloaded own.log
}

# within CGROUP COMMAND...: becomes the command, so call it in a subshell.
within() { echo $BASHPID >"$GUARDED/$1/cgroup.procs" && exec "${@:2}"; }

# login USER COMMAND...: as from a plain shell.
login() { (echo $BASHPID >"$GUARDED/logins/cgroup.procs" && as "$@"); }

# opens USER...: what each can open of the three cards.
opens() { local user; for user; do echo "$user $(login "$user" ./probe | cut -d' ' -f1-3)"; done; }

# occupy USER CARD NAME [MEBIBYTES [WORK]]: a program called NAME is on the card, with its id in NAME.pid.
occupy() {
  cp /bin/sleep "$3"
  (within "${CGROUP:-logins}" setpriv --reuid="$1" "./$3" 600) &
  disown
  echo $! >"$3.pid"
  await prints "$3" cat "/proc/$!/comm"
  echo "$! ${4:-2048}" >>"cards/$2.${5:-compute}"
  # A card's processes are listed by age, which the kernel counts in ticks.
  await ticked_since "$(ticks)"
}
ticks() { cut -d' ' -f1 /proc/uptime; }
ticked_since() { [ "$(ticks)" != "$1" ]; }
pid() { cat "$1.pid"; }

# seen: the watchdog's word on each process, as "GPU USER PROGRAM RIGHT".
seen() { rota admin guard --json | jq -r '.[] | [.gpu, .process.user, .process.program, .process.right] | join(" ")'; }
await_seen() { await eval "seen | grep -x '$1'"; }

# told USER: their notices, without times and process ids. await_told USER PATTERN waits for one.
told() { as "$1" rota notices -n 100 --json | jq -r '.[] | .subject, "    " + (.body | gsub("\n"; " "))' | timeless; }
await_told() { await eval "told $1 | grep -e \"$2\""; }
timeless() { sed -E 's/((Mon|Tue|Wed|Thu|Fri|Sat|Sun) ([0-9]+ [A-Z][a-z]{2} )?)?[0-9]{2}:[0-9]{2}(:[0-9]{2})?/TIME/g; s/process [0-9]+/process PID/g'; }

# nvml_users: how many of the daemon and its children have NVML loaded.
nvml_users() {
  local pid
  for pid in "$OWN_DAEMON" $(pgrep -P "$OWN_DAEMON"); do grep -ls libnvidia-ml "/proc/$pid/maps"; done | wc -l
}

# outages: why each card is out of service.
outages() { rota status --json | jq -c '[.gpus[].out_of_service.why]'; }

# rounds: returns once the guard has made a whole round that began after the call.
# It changes the readings of GPU 2, whose device number is 2 unless MINOR_OF_GPU_2 says otherwise.
rounds() {
  local percent
  for percent in 98 99; do
    echo $percent >"cards/${MINOR_OF_GPU_2:-2}.percent"
    await prints $percent eval 'rota status --json | jq .gpus[2].busy_percent'
  done
}

# end_of BOOKING: in seconds. passed SECONDS: has the clock reached them?
end_of() { date -d "$(rota bookings --json | jq -r ".[] | select(.id == $1).until")" +%s; }
passed() { [ "$(date +%s)" -ge "$1" ]; }
