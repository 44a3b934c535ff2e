# shellcheck shell=bash
# Lets a case run a page of the manual as it is written. Any suite's cases can load this file.
#
#   open_page docs/users/first-job.md
#   reader as ada
#   save_block train.py
#   run_block 'rota run'
#   skip_block 'apt install' 'tests/vm installs the package'
#
# The case takes the page's fenced blocks in order, and fails if a block is left over. Each function below takes the next
# block, and prints a heading. PHRASE is some text in that block, so a case stops where it no longer fits the page.
#
#   run_block PHRASE           Runs an `sh` block, or each `$ ` line of a `console` block. Every command must succeed.
#   await_block PHRASE         The same, but repeats each command until its output is what the page shows.
#   start_block PHRASE         Starts a `console` block's one command, which keeps running, and waits for its output.
#                              `interrupt_block` then presses Ctrl-C, and waits for the command to end.
#   save_block NAME [PATH]     Saves a block whose first line (or second, after `#!`) is a comment that names the file NAME.
#                              The reader saves it as PATH, by default NAME, and creates the folders above it.
#   match_block PHRASE <TEXT   Checks that the lines of a block, such as a `text` block, appear in TEXT.
#   skip_block PHRASE REASON   Skips a block, and prints the reason.
#
# In a `console` block, a command continues after a `\`. The other lines are its output, and each must be a whole line
# of the real output. shown.py says what may differ: numbers, times, paths, tokens and spacing. `...` stands for anything.
# The real output of the last block is in the file $BLOCK_OUTPUT, and `printed_link` prints the first link in it.
# To bring a page up to date, set TRANSCRIPT to a file. Every command and its real output are then added to that file,
# and a difference fails the case only at its end.
#
#   reader COMMAND...          From here on, blocks run through COMMAND, such as `as ada` or a function that enters another
#                              machine. It must pass standard input on. Each reader keeps their own variables, functions and
#                              folder from block to block. The first reader is `env`: the case's user, in the case's folder.
#   reader_runs CODE           Runs code that is not on the page, such as `cd ~`, in the reader's shell, and shows its output.
#   substitute FROM TO REASON  Replaces text, such as an example's address, in the rest of the page, and prints the reason.
#   STATUS=1 run_block ...     The block's last command must end with that status.
#   INPUT=y run_block ...      The block's commands get that line as their standard input.

BLOCK_OUTPUT=$SCRATCH/block.log
PAGE='' NEXT_BLOCK=0 READER=(env)
BLOCK_KINDS=() BLOCK_TEXTS=() BLOCK_LINES=()
declare -A READER_STATES=()
# shellcheck disable=SC2016 # expanded at the end
at_exit '[ -z "${FINISHED:-}" ] || close_page'

# --- Pages

# open_page PATH: the path is from the top of the repository.
open_page() {
  close_page
  local line number=0 is_inside='' indent text
  PAGE=$1 NEXT_BLOCK=0 BLOCK_KINDS=() BLOCK_TEXTS=() BLOCK_LINES=()
  while IFS= read -r line; do
    number=$((number + 1))
    if [ -z "$is_inside" ] && [[ $line =~ ^(\ *)\`\`\`([a-z]*) ]]; then
      is_inside=1 indent=${BASH_REMATCH[1]} text=''
      BLOCK_KINDS+=("${BASH_REMATCH[2]}") BLOCK_LINES+=("$number")
    elif [ -n "$is_inside" ] && [ "$line" = "$indent\`\`\`" ]; then
      is_inside=''
      BLOCK_TEXTS+=("${text%$'\n'}")
    elif [ -n "$is_inside" ]; then
      text+=${line#"$indent"}$'\n'
    fi
  done <"$TESTS/../$PAGE"
  [ -z "$is_inside" ] || stop_case "$PAGE:${BLOCK_LINES[-1]}: this block has no end"
  ((${#BLOCK_TEXTS[@]} > 0)) || stop_case "$PAGE has no blocks"
  echo "== $PAGE"
}

close_page() {
  ((NEXT_BLOCK == ${#BLOCK_TEXTS[@]})) || stop_case "$PAGE:${BLOCK_LINES[NEXT_BLOCK]}: the case did not take this block"
}

substitute() {
  local index
  [[ ${BLOCK_TEXTS[*]:NEXT_BLOCK} = *"$1"* ]] || stop_case "the rest of $PAGE does not contain: $1"
  for index in "${!BLOCK_TEXTS[@]}"; do BLOCK_TEXTS[index]=${BLOCK_TEXTS[index]//"$1"/"$2"}; done
  echo "-- replaced $1: ${3:?give a reason}"
}

# take_block PHRASE: sets BLOCK, BLOCK_KIND and BLOCK_PLACE.
take_block() {
  ((NEXT_BLOCK < ${#BLOCK_TEXTS[@]})) || stop_case "$PAGE has no block left for: $1"
  BLOCK=${BLOCK_TEXTS[NEXT_BLOCK]} BLOCK_KIND=${BLOCK_KINDS[NEXT_BLOCK]} BLOCK_PLACE=$PAGE:${BLOCK_LINES[NEXT_BLOCK]}
  NEXT_BLOCK=$((NEXT_BLOCK + 1))
  [[ $BLOCK = *"$1"* ]] || stop_case "$BLOCK_PLACE: the next block does not contain: $1"
}

# take_commands PHRASE: takes a block, and fills COMMANDS, and SHOWN with the output that the page shows for each command.
take_commands() {
  local line
  take_block "$1"
  COMMANDS=() SHOWN=()
  if [ "$BLOCK_KIND" = sh ]; then
    COMMANDS=("$BLOCK") SHOWN=('')
    return
  fi
  [[ $BLOCK_KIND = console && $BLOCK = '$ '* ]] || stop_case "$BLOCK_PLACE: only sh blocks, and console blocks that start with \$, can run"
  while IFS= read -r line; do
    if [[ $line = '$ '* ]]; then
      COMMANDS+=("${line#'$ '}") SHOWN+=('')
    elif [[ ${COMMANDS[-1]} = *\\ ]]; then
      COMMANDS[-1]+=$'\n'$line
    else
      SHOWN[-1]+=$line$'\n'
    fi
  done <<<"$BLOCK"
}

# --- The reader's shell

reader() { READER=("$@"); }

reader_runs() {
  run_code "$1" || stop_case "exit status $? from: $1" "$SCRATCH/command.log"
  cat "$SCRATCH/command.log"
}

# script_for CODE: a script that restores the reader's state, runs the code, and prints the new state on one marked line.
# The state travels through standard input and output, because the reader may be on another machine.
script_for() {
  local input='</dev/null'
  [ -z "${INPUT+set}" ] || input="<<<${INPUT@Q}"
  cat <<EOF
{
_inherited=\$(declare -p)
${READER_STATES[${READER[*]}]:-}
set -eo pipefail
{
$1
} $input
_status=\$?
set +eo pipefail
printf '\\036%s\\n' "\$({
  declare -p | grep -vxFf <(echo "\$_inherited") | grep -vE '^declare -\\S+ (_\\w*|BASH\\w*|PIPESTATUS|SHELLOPTS|PWD|OLDPWD)\\b'
  declare -f
  printf 'cd %q\\n' "\$PWD"
} | base64 -w0)"
exit \$_status
} 2>&1
EOF
}

# run_code CODE: runs the code as the reader, and leaves its output in command.log.
run_code() {
  local status=0 state raw=$SCRATCH/command.raw
  install -m 666 /dev/null "$raw"
  ("${READER[@]}" bash -s) < <(script_for "$1") >>"$raw" 2>&1 || status=$?
  state=$(sed -n 's/.*\x1e//p' "$raw" | base64 -d)
  [ -z "$state" ] || READER_STATES[${READER[*]}]=$state
  sed '/^\x1e/d; s/\x1e.*//' "$raw" >"$SCRATCH/command.log"
  return $status
}

# --- Comparing

# is_shown LINES FILE: do the lines appear in the file? If they don't, the file `missing` says which are missing.
is_shown() { [ -z "$1" ] || /usr/bin/python3 -IS "$TESTS/manual/shown.py" "$2" <<<"$1" >"$SCRATCH/missing"; }

# judge_output COMMAND LINES FILE
judge_output() {
  cat "$3" >>"$BLOCK_OUTPUT"
  [ -z "${TRANSCRIPT:-}" ] || { echo "\$ $1" && cat "$3"; } >>"$TRANSCRIPT"
  if is_shown "$2" "$3"; then return; fi
  report_stop "$BLOCK_PLACE: the page shows other output than this command printed: $1" "$SCRATCH/missing"
  [ -n "${TRANSCRIPT:-}" ] || stop_case "the page is out of date"
}

printed_link() { grep -m 1 -oE 'https?://[^ ]+' "$BLOCK_OUTPUT"; }

# --- Blocks

# run_commands SECONDS: runs COMMANDS, and repeats each one for at most that long until it does what the page shows.
run_commands() {
  local index status expected deadline
  : >"$BLOCK_OUTPUT"
  for index in "${!COMMANDS[@]}"; do
    deadline=$((SECONDS + $1)) expected=0
    ((index + 1 < ${#COMMANDS[@]})) || expected=${STATUS:-0}
    while :; do
      status=0
      run_code "${COMMANDS[index]}" || status=$?
      ((SECONDS < deadline)) || break
      if ((status == expected)) && is_shown "${SHOWN[index]}" "$SCRATCH/command.log"; then break; fi
      sleep 0.2
    done
    ((status == expected)) || stop_case "$BLOCK_PLACE: exit status $status from: ${COMMANDS[index]}" "$SCRATCH/command.log"
    judge_output "${COMMANDS[index]}" "${SHOWN[index]}" "$SCRATCH/command.log"
  done
}

run_block() {
  take_commands "$1"
  run_commands 0
  echo "-- ran: $1"
}

await_block() {
  take_commands "$1"
  run_commands "${PATIENCE:-40}"
  echo "-- ran: $1"
}

start_block() {
  local deadline=$((SECONDS + ${PATIENCE:-40})) output=$SCRATCH/started.log
  take_commands "$1"
  [[ ${#COMMANDS[@]} = 1 && -n ${SHOWN[0]} ]] || stop_case "$BLOCK_PLACE: start_block needs one command, and its output"
  install -m 666 /dev/null "$output"
  # As at a terminal, the command gets its own process group, and does not ignore Ctrl-C.
  set -m
  ("${READER[@]}" env --default-signal=INT bash -s) < <(script_for "${COMMANDS[0]}") >>"$output" 2>&1 &
  set +m
  STARTED_BLOCK=$!
  disown
  at_exit "has_ended $STARTED_BLOCK || kill -KILL -- -$STARTED_BLOCK"
  until is_shown "${SHOWN[0]}" "$output" || has_ended "$STARTED_BLOCK" || ((SECONDS >= deadline)); do sleep 0.3; done
  : >"$BLOCK_OUTPUT"
  judge_output "${COMMANDS[0]}" "${SHOWN[0]}" "$output"
  echo "-- started: $1"
}

has_ended() { ! pgrep --pgroup "$1" --runstates D,R,S,T >/dev/null; }

interrupt_block() {
  kill -INT -- "-$STARTED_BLOCK"
  await has_ended "$STARTED_BLOCK"
}

save_block() {
  local path=${2:-$1} comment
  take_block "$1"
  comment=$(sed '1{/^#!/d}; q' <<<"$BLOCK")
  [[ $comment =~ ^(#|//|--|\;|\<!--) && $comment = *"$1"* ]] || stop_case "$BLOCK_PLACE: the block does not start with a comment that names $1"
  # shellcheck disable=SC2088 # the reader's shell expands it
  if [[ $path = '~/'* ]]; then path="~/$(printf %q "${path#'~/'}")"; else path=${path@Q}; fi
  reader_runs "mkdir -p \"\$(dirname $path)\"; printf '%s\\n' ${BLOCK@Q} >$path"
  echo "-- saved: $1"
}

match_block() {
  take_block "$1"
  cat >"$SCRATCH/command.log"
  : >"$BLOCK_OUTPUT"
  judge_output "$1" "$BLOCK" "$SCRATCH/command.log"
  echo "-- matched: $1"
}

skip_block() {
  take_block "$1"
  echo "-- skipped $1: ${2:?give a reason}"
}
