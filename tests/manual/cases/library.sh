# The functions that run a page do what lib.sh says, and they notice a page that is wrong.
# user: root
# shellcheck source=tests/manual/lib.sh
. "$TESTS/manual/lib.sh"

open_page tests/manual/sample.md
reader as ada
run_block mkdir
save_block scripts/greet.sh
check "the reader owns the file, and it is in the reader's folder"
stat -c %U work/scripts/greet.sh
reader as bob
check "another reader has other variables"
reader_runs 'echo "${greeting:-none}"'
reader as ada
INPUT=yes STATUS=3 run_block greet.sh
substitute '"serving at lab.example.org"' '"serving at localhost"' "the lab has no name"
start_block serving
interrupt_block
match_block 'the end' <<<'the  end'
skip_block 'apt install' "tests/vm installs the package"

# complaint CODE: runs the code in a subshell, and prints why it would have stopped the case.
complaint() (
  # shellcheck disable=SC2317 # the library calls both
  stop_case() { echo "$1" && exit; }
  # shellcheck disable=SC2317
  report_stop() { stop_case "$1"; }
  open_page tests/manual/sample.md >/dev/null
  eval "$1" >complaint.log
  echo "no complaint" >complaint.log
)
complains() { complaint "$1" && tail -n 1 complaint.log; }

echo "-- mistakes"
check "a block is left over"
complains close_page
check "the case does not fit the page"
complains 'run_block rmdir'
check "a command fails"
complains 'NEXT_BLOCK=2; INPUT=yes run_block greet.sh'
check "the output has changed"
complains 'NEXT_BLOCK=2; INPUT=no STATUS=3 run_block greet.sh'
check "the page shows only a part of a line"
complains 'NEXT_BLOCK=4; match_block end <<<"the end is near"'
