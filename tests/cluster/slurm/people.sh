# One person on every machine: the same uid, Slurm's account, and only the machines that are theirs.
# user: root
# limit: 180
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
people() { rota people "$@" 2>&1 | sed -E 's/[0-9]{1,2} [A-Z][a-z]{2} 20[0-9]{2}/DATE/'; }
dee() { on node1 setpriv --reuid=dee --regid=dee --init-groups env HOME="$LAB/home/dee" "$@" 2>&1 | mask; }
enter() { on ada@login ssh -o LogLevel=INFO "dee@$1" "${@:2}" 2>&1 | tr -d '\r' | sed -E '/^$|^Warning/d; s/^Connection closed.*/refused/'; }
printf '[people]\nhomes = "%s/home"\n' "$LAB" >>"$LAB/node1/etc/rota/rota.toml"
signal_rota node1 HUP
await eval 'rota people add dee --dry-run | grep $LAB/home/dee'

echo "-- a name or an id that any machine has is not given out"
on node2 useradd --uid 30000 --no-log-init local
check "a name that node2 has is refused"
people add local
check "a dry run skips the id that node2 has"
people add dee --account vision --machines node1,node3 --dry-run | grep -v -e 'create the group' -e /etc/sub | sed "s|$LAB||"
check "dee is added"
people add dee --account vision --machines node1,node3
check "she has the same ids, and scratch, on every machine"
for machine in node1 node2 node3; do on $machine sh -c 'echo $(id dee) $(grep dee /etc/subuid) $(stat -c %U /run/scratch/dee)'; done
check "she is in Slurm's account"
on node1 sacctmgr -nP show associations user=dee format=Account,User

echo "-- her machines, by SSH, for jobs and for bookings"
people setup --yes >/dev/null
quietly rota keys add "$LAB/key.pub" --user dee
await prints node1 enter node1 hostname
check "she logs in to node3"
enter node3 hostname
check "node2 refuses her"
enter node2 hostname
check "her job runs on node1"
dee rota run --gpus a100:1 -- hostname | tail -1
check "lines of error for a job that needs node2"
dee rota run --gpus h100:1 -- hostname | grep -c error
check "Slurm's own sbatch refuses such a job"
dee /usr/bin/sbatch --gres=gpu:h100:1 --wrap true | tail -1
check "she can't book on node2"
dee rota book --gpus h100:1 --node node2 --for 1h | head -1

echo "-- a suspension reaches Slurm's own sbatch, and a machine that was cut off"
remember A "$(dee /usr/bin/sbatch --parsable --begin=now+1hour --wrap true)"
for machine in node1 node3; do (on $machine setpriv --reuid=dee --regid=dee --clear-groups ./park $machine &) 2>>parked.log; done
parked node1 node3
stop_rota node3 TERM
check "she is suspended, with a warning about node3"
people suspend dee --reason 'a test'
open_logins() { for machine in node1 node3; do echo "$machine: $(on $machine pgrep -c -u dee -x park)"; done | xargs; }
check "her program is ended on node1, and not yet on node3"
open_logins
check "Slurm's own sbatch refuses her"
dee /usr/bin/sbatch --wrap true
await prints JobHeldAdmin on node1 squeue -h -j "$A" -o %r
check "node3 lets her in until it hears"
enter node3 hostname
start_rota node3 node
await eval 'enter node3 hostname | grep -v node3'
await prints 'node1: 0 node3: 0' open_logins
check "a node can't restore her"
fails on cyd@node3 rota people restore dee 2>&1
check "the server can"
people restore dee
await prints BeginTime on node1 squeue -h -j "$A" -o %r
check "she logs in again"
enter node3 hostname
check "she is removed"
people remove dee
check "files of PAM that undoing the set-up changes"
people setup --undo --yes | grep -c pam.d
