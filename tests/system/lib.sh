# shellcheck shell=bash
# For system cases, which run as root on top of the conformance suite's lib.sh. LAB is the folder
# of a rota-lab; with LAB_UNIT its daemon is that systemd service.

daemon_pid() { if [ -n "${LAB_UNIT:-}" ]; then systemctl show -P MainPID "$LAB_UNIT"; else cat "$LAB/pid"; fi; }
dead() { ! grep -qE '^State:\s+[^Z]' "/proc/$1/status" 2>/dev/null; }

# kill_children PID...: a bare `wait` would skip those already dead, and bash would print "Killed" later.
kill_children() {
  kill -KILL "$@"
  wait "$@" || true
} 2>/dev/null

# end_daemon SIGNAL: under systemd this also ends whatever else is in the service's cgroup.
end_daemon() {
  local pid
  pid=$(daemon_pid)
  # shellcheck disable=SC2016 # expanded at the end
  at_exit '! dead "$(daemon_pid)" || start_daemon'
  kill "-$1" "$pid"
  await dead "$pid"
  [ -z "${LAB_UNIT:-}" ] || systemctl stop "$LAB_UNIT"
}

start_daemon() {
  if [ -n "${LAB_UNIT:-}" ]; then systemctl start "$LAB_UNIT"; else "$TESTS/../tools/rota-lab" start "$LAB"; fi
}

# own_daemon <CONFIGURATION: from here on, the case has a second daemon to itself, until it ends.
own_daemon() {
  cat >own.toml
  export ROTA_SOCKET=$SCRATCH/own.sock
  [ -n "${OWN_DAEMON:-}" ] || at_exit clear_own_daemon
  start_own_daemon
}
start_own_daemon() {
  rota serve --config own.toml --state own.state 2>>own.log &
  OWN_DAEMON=$!
  await rota status
}
stop_own_daemon() {
  kill "$OWN_DAEMON"
  wait "$OWN_DAEMON"
}
# A case that stops early may have left the daemon paused or dead, and only a daemon can cancel the jobs.
clear_own_daemon() {
  if dead "$OWN_DAEMON"; then start_own_daemon; else kill -CONT "$OWN_DAEMON"; fi
  scancel --state=all
  await prints "" squeue -h
  stop_own_daemon
}

# fill_disk FOLDER: writes FOLDER/filler until its file system has no room.
fill_disk() { dd if=/dev/zero of="$1/filler" bs=64K 2>&1 | grep -q 'No space left'; }

# ended ID...: each job's state and exit code, once it has one.
ended() { local id; for id; do settle "$id"; sacct -nPX -j "$id" -o State,ExitCode; done; }

# Jobs call `./probe` to try each stand-in GPU. With no driver behind them, the kernel answers
# ENXIO for one that may be opened, and EPERM for one that may not.
program probe <<END
#!/bin/bash
for n in 0 1 2 3; do
  case \$( (: <"$LAB/dev/nvidia\$n") 2>&1) in
    *'Operation not permitted') echo "\$n:EPERM" ;;
    '' | *'No such device'*) echo "\$n:opens" ;;
    *) echo "\$n:unexpected" ;;
  esac
done | xargs
END

# Jobs call `./escape NAME` to leave a process that has its own session, no parent and no
# environment, and ignores SIGTERM. Its id is then in NAME.pid.
program escape <<'END'
#!/bin/sh
(env -i setsid sh -c 'trap "" TERM HUP; echo $$ >"$0.new"; mv "$0.new" "$0.pid"; exec sleep 600' "$1" &) </dev/null >/dev/null 2>&1
until [ -e "$1.pid" ]; do sleep 0.1; done
END

# Jobs call `./where NAME` to note their cgroups and TMPDIR, and `traces NAME` counts those that are left.
program where <<'END'
#!/bin/sh
sed -nE 's|.*:(/.*/[0-9]+\.[0-9]+)(/step-.*)?$|\1|p' /proc/self/cgroup | sort -u >"$1.cgroups"
echo "$TMPDIR" >"$1.tmp"
END
traces() {
  [ -s "$1.cgroups" ] || die "job $1 was in no cgroup"
  local path
  { while read -r path; do ls -d /sys/fs/cgroup{,/*}"$path"; done <"$1.cgroups"; ls -d "$(cat "$1.tmp")"; } 2>/dev/null | wc -l
}

# start_problem ID: waits until the machine has put that job's start off, and prints why.
start_problem() {
  await eval "rota jobs --json $1 | jq -r '.[0].detail' | grep 'right now' >problem"
  sed -E 's/rota-[0-9]+-\w+/TMPDIR/' problem | mask
}
