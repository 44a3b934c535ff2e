# After a reboot, and through removing the packages.
# user: root
# limit: 1200
# shellcheck source=tests/vm/package.sh
. "$TESTS/vm/package.sh"

echo "-- the service is back by itself"
await prints 2 grep -c '' ~dee/starts
await test -e ~dee/next
await dee true
check "only the plain job has failed"
for job in plain resumes waits next; do echo "$job $(state_of $job)"; done
check "its record says why"
dee rota jobs --json 4 | jq -r '.[].detail'
check "the job that resumes has saved its work first"
test -e ~dee/saved
check "the signal to the plain job came from"
cat ~dee/ended-by
check "the fence is up again"
card
dee scancel --me
await prints '' squeue -h

echo "-- removing it, even with a broken configuration"
echo nonsense >>/etc/rota/rota.toml
check "the fence is lifted, and the data stays"
dpkg --remove gpurota-slurm gpurota 2>&1 | grep -E 'removed the fence|keys are kept' | cut -d';' -f1
check "the service has stopped"
fails systemctl is-active rota
check "her login opens the card"
card
check "the commands are gone, and she still logs in"
dee 'command -v rota sbatch || id -un'
dpkg --purge gpurota >/dev/null
check "she logs in after a purge too"
dee id -un

echo "-- installed again, it has its data"
silently dpkg -i "$TESTS"/../packages/gpurota*-2_*.deb
check "her first job is on record"
state_of long
check "she still has access"
rota people --json | jq -r '.[] | "\(.user) \(.state)"'
