# The state's disk fills under a running job and a waiting one, and then has room again.
# user: root
# limit: 120
# shellcheck source=tests/system/lib.sh
. "$TESTS/system/lib.sh"
mkdir own.state && mount -t tmpfs -o size=8M,mode=711 state own.state
own_daemon <<<'node = { name = "node1", cpus = 1, memory = "1G", gpus = [] }'
trap 'scancel --state=all; await prints "" squeue -h; kill $OWN_DAEMON; wait $OWN_DAEMON; umount -l own.state' EXIT
submit_as ada A --wrap './park a; touch a.done; exit 3'
submit_as bob B --wrap 'echo once >>b.ran'
parked a

cat /dev/zero >own.state/filler 2>/dev/null
echo "-- changes are refused, and reading goes on"
# The store's log has some room of its own to use up first.
await eval '! as cyd sbatch --hold --wrap true'
try as cyd sbatch --hold --wrap true
try as cyd rota book --cpus 1 --mem 100M --from 'in 3d' --for 1h
squeue -h -u ada,bob -S i -o '%u %T'
rota doctor --no-jobs --json 2>/dev/null | jq -r '.[] | select(.subject == "store" and (.words | test("free"))) | .grade'
unpark a
await test -e a.done

echo "-- with room, nothing was lost"
rm own.state/filler
ended "$A" "$B"
cat b.ran
as cyd rota run -- echo works 2>/dev/null
