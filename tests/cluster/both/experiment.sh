# A whole experiment in a real uv project, with Rota's own commands: prepare, sweep, retry a failure, and evaluate.
# user: root
# limit: 300
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
install -d -o ada paper
cd paper || die cd
ada() { as ada env PATH="$INSTALLERS/python/bin:$LAB/bin:/usr/bin:/bin" UV_OFFLINE=1 UV_PYTHON=/usr/bin/python3 "$@"; }
save() { install -D -o ada -m 644 /dev/stdin "$1"; }
silently ada uv init --package --vcs none
printf '[tool.uv]\nno-index = true\nfind-links = ["%s"]\n' "$INSTALLERS/wheels" >>pyproject.toml
silently ada uv add --no-sync editables
save src/paper/prepare.py <<'END'
open("data", "w").write("10")
END
save src/paper/train.py <<'END'
import json, os, sys
import editables  # This is there only if the project's packages are.
lr, seed = float(sys.argv[2]), int(sys.argv[4])
if (lr, seed) == (0.01, 2) and not os.path.exists("disk-has-room"):
    sys.exit("No space left on device")
json.dump({"loss": int(open("data").read()) * lr + abs(seed - 2)}, open(os.environ["ROTA_RESULT"], "w"))
open(f"model-{lr}-{seed}", "w").close()
END
save src/paper/evaluate.py <<'END'
import glob, os
print("evaluated", len(glob.glob("model-*")), "models on the", os.environ["SPLIT"], "set")
END
save .rota.toml <<'END'
venv = "paper"
time = "5m"
[env]
SPLIT = "test"
END
silently ada rota software create paper
at_exit 'silently ada rota software remove paper --force'

silently ada rota run --detach -- python -m paper.prepare
remember A "$(quietly ada rota run --detach --after @ --param lr=0.1,0.01 --param seed=1..3 -- python -m paper.train --lr '{lr}' --seed '{seed}')"
remember B "$(quietly ada rota run --detach --after @ --notify -- python -m paper.evaluate)"

echo "-- one setting fails"
check "waiting for both gives the failure's status"
try ada rota wait "$A" "$B" --timeout 3m 2>../wait.log
check "and says what failed, and what can't start"
grep -v -e 'waiting for' -e 'is waiting' ../wait.log | cut -d';' -f1 | mask
check "the table has the results, and the failed task's last line"
ada rota show "$A" --csv | cut -d, -f2-4,6-

echo "-- it is retried"
touch disk-has-room
silently ada rota retry --failed "$A"
check "the evaluation then runs by itself"
try ada rota wait "$A" "$B" --timeout 3m 2>>../wait.log
ada rota logs "$B"
told ada "Job_id=$B\|[jJ]ob $B"
check "the table is one sweep, with the best setting first"
ada rota show "$A" --sort loss --csv | cut -d, -f2-4,6-
check "the history finds both tries of that setting"
ada rota jobs --since today --search '--lr 0.01 --seed 2' --json | jq -r --argjson first "$A" '.[] | select(.array.id >= $first) | "\(.state) \(.parameters)"'
check "bob sees neither its parameters nor its results"
as bob rota show "$A" --csv | sed -n 1p
as bob rota jobs "${A}_0" --json | jq -c '.[] | [.parameters, .command]'

echo "-- a retry while another task still runs, and input for each task"
program flaky <<'END'
#!/bin/sh
test -e "$1" || exit 3
../park "$1"
cat
END
touch slow
remember C "$(quietly ada rota run --detach --stdin --param speed=slow,quick -- ./flaky '{speed}' <<<'the input')"
remember D "$(quietly ada rota run --detach --after @ -- true)"
fails ada rota wait "${C}_1" 2>>../wait.log
touch quick quick.go
silently ada rota retry --failed "$C"
silently ada rota wait "${C}_1"
check "what comes after still waits for the other task"
state "$D"
unpark slow
check "and runs when that has ended"
try ada rota wait "$D" --timeout 3m 2>>../wait.log
check "both tasks got the input"
ada rota show "$C" --csv | cut -d, -f2,3,5
