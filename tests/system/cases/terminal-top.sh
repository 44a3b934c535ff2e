# `rota top` and the progress bars of an array, on a real terminal of 80 by 24.
# user: root
# shellcheck source=tests/system/lib.sh
. "$TESTS/system/lib.sh"
export LC_ALL=C.UTF-8
install -d -o ada tmux
tmux() { as ada env SHELL=/bin/sh tmux -u -S tmux/socket "$@"; }
screen() { tmux capture-pane -p; }
shows() { screen | grep -e "$1"; }
# press KEY... -- TEXT: types the keys, and waits until the screen has the text.
press() {
  tmux send-keys "${@:1:$#-2}"
  await shows "${@: -1}"
}
tmux new-session -d -x 80 -y 24 sh
at_exit 'tmux kill-server'

echo "-- bars"
program bar <<'END'
#!/bin/sh
echo "begun $1"
printf '\r%s%%' $(seq "$1")
./park bar
printf '\r100%%\n'
END
press "PS1=; clear; rota run --param n=30,60 -- ./bar {n} 2>/dev/null; echo ended" Enter -- '1: 60%'
await shows '0: 30%'
check "each task has one bar, below the lines"
screen | grep . | sed 's/ *$//' | tail -n 2 | sort
unpark bar
await shows ^ended
check "only the last state of each stays"
screen | grep . | sed 's/ *$//' | sort

echo "-- top"
remember B "$(quietly as bob rota run -d -g a100:2 -t 1h -J long -- ./park b)"
remember A "$(quietly as ada rota run -d -g titanx:1 -t 1h -J train --param lr=0.1 -- sh -c 'seq 100; ./park a' '{lr}')"
remember C "$(quietly as ada rota run -d -g a100:1 -t 1h -J next -- true)"
parked a b
press "clear; rota top --every 1s; echo has quit" Enter -- 'q quit'
check "her jobs come first, with their parameters and the expected start"
screen | sed -n '/^JOB/,$p' | grep -E 'running|waiting' | grep -v '^job' | sed -E 's/^[0-9_]+ +//; s/(until|by) .*[0-9]{2}:[0-9]{2}.*/\1 TIME/; s/ +/ /g'
check "the table of GPUs has all its columns"
shows ^GPU | xargs
check "the log opens at its end, and scrolls"
press l -- '^100$'
press Home -- '^1$'
check "a job is extended"
press q e 3 0 m Enter -- 'Added 30m to job'
fields "$A" TimeLimit
check "why says what a job waits for"
press Down w -- 'expected to start'
check "a job is cancelled only after a yes"
press q c -- "Cancel job $C?"
press n -- 'q quit'
job_column %T "$C"
press c y -- "Cancelled job $C"
ended "$C" | cut -d' ' -f1
check "bob's job is not hers to cancel"
press Home Down c -- "Cancel job $B?"
press y -- 'belongs to bob'
check "b shows the week, and q leaves the terminal as it was"
press b -- 'q back'
press q q -- '^has quit'
