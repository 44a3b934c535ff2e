# shellcheck shell=bash
# For cases about the express lane: one card of 40G, and long jobs whose output shows whether they were disturbed.

# shellcheck source=tests/system/guarded.sh
. "$TESTS/system/guarded.sh"
CARDS="gpus = [{ type = 'a100', memory = '40G', device = '$LAB/dev/nvidia0' }]"
install -m 666 /dev/null cards/0.compute

# with_lane: starts a daemon whose lane is on. LANE has further settings for it.
with_lane() {
  printf '%s\n' '[express]' 'enabled = true' "${LANE:-}" | configure
  start_guarded
}

# Jobs call `./train NAME MEBIBYTES`. It has that much of the card, and prints a chain of checksums until NAME.go is there.
# NAME.step counts them. With SAVES set, it saves at SIGUSR1, and goes on from there.
program train <<'END'
#!/usr/bin/python3 -u
import hashlib, os, signal, sys, time
name, mebibytes = sys.argv[1:]
def write(path, text):
    with open(path + ".new", "w") as file:
        file.write(text)
    os.rename(path + ".new", path)
asked = []
if os.environ.get("SAVES"):
    signal.signal(signal.SIGUSR1, lambda *_: asked.append(True))
step, state = open(name + ".saved").read().split() if os.path.exists(name + ".saved") else (0, "")
step = int(step)
with open("cards/0.compute", "a") as card:
    print(os.getpid(), mebibytes, file=card)
write(name + ".pid", str(os.getpid()))
while not (os.path.exists(name + ".go") and step >= int(os.environ.get("STEPS", 0))):
    step, state = step + 1, hashlib.sha256(state.encode()).hexdigest()
    # One write, since a pause between two writes would put Rota's line in the middle of this one.
    sys.stdout.write(f"{step} {state}\n")
    write(name + ".step", str(step))
    if asked:
        write(name + ".saved", f"{step} {state}")
        sys.exit(75)
    time.sleep(0.02)
END

# long_job A NAME MEBIBYTES [FLAG...]: ada's job for a day, which is at work when this returns.
long_job() {
  remember "$1" "$(quietly as ada rota run --detach --gpus 1 --time 1d --name "$2" --output "$2.out" "${@:4}" -- ./train "$2" "$3")"
  await test -e "$2.step"
}
# short_job A NAME [FLAG...]: bob's job for five minutes or for LIMIT, which parks.
short_job() { remember "$1" "$(quietly as bob rota run --detach --gpus 1 --time "${LIMIT:-5m}" --name "$2" "${@:3}" -- ./park "$2")"; }

# goes_on NAME: waits until that long job has made another step.
goes_on() { await eval "[ \$(cat $1.step) -gt $(cat "$1.step") ]"; }
# frozen NAME: prints whether the kernel has frozen that job.
frozen() { grep frozen "$(findmnt -nfo TARGET -t cgroup2)$(sed -n 's/^0:://p' "/proc/$(pid "$1")/cgroup")/cgroup.events"; }

# is_undisturbed NAME: whether its output, without Rota's lines, is what the program prints when it runs alone.
is_undisturbed() {
  local steps
  steps=$(cat "$1.step")
  touch "$1-alone.go"
  STEPS=$steps ./train "$1-alone" 0 >"$1-alone.out"
  grep -v '^rota: ' "$1.out" | cmp - "$1-alone.out" && echo same
}

# plain: hides ids, times and lengths of time.
plain() { mask | timeless | sed -E 's/\b([0-9]+[dhms])+\b/LENGTH/g'; }
