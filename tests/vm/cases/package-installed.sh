# From `dpkg -i` to a reboot, as an administrator and a user.
# user: root
# limit: 1200
# shellcheck source=tests/vm/package.sh
. "$TESTS/vm/package.sh"
packages=$TESTS/../packages

echo "-- installing starts the service"
check "the package says what to do next"
dpkg -i "$packages"/gpurota_*-1_*.deb 2>&1 | tail -n 1
check "the daemon is enabled, and the node is not"
systemctl is-enabled rota rota-node | xargs
systemctl restart rota
check "jobs are confined"
rota status | grep 'Each job is limited'
check "the manual and the completion are installed"
ls /usr/share/{man/man1/rota{,-book}.1.gz,bash-completion/completions/rota,doc/gpurota/docs/administrators/configuration.md}
check "rota doc is completed to"
bash -c '. /usr/share/bash-completion/completions/rota; COMP_WORDS=(rota doc) COMP_CWORD=1; _clap_complete_rota rota doc; echo "${COMPREPLY[@]}"'

echo "-- Slurm's names need Slurm's client gone"
check "the second package is refused beside it"
dpkg -i "$packages"/gpurota-slurm_*-1_*.deb 2>&1 | grep -o 'conflicts with slurm-client' | sort -u
silently apt-get purge --yes slurm-client
dpkg -i "$packages"/gpurota-slurm_*-1_*.deb >/dev/null
check "sbatch is Rota's once it is gone"
sbatch --version | cut -d' ' -f1-2

echo "-- a card, the fence, and a user"
mknod -m 666 /srv/nvidia0 c 195 0
sed -i -E 's/^#(\[guard\]|mode = )/\1/' /etc/rota/rota.toml
printf '[node]\ncpus = 8\ngpus = [{ type = "a100", device = "/srv/nvidia0" }]\n' >>/etc/rota/rota.toml
silently rota serve --check
systemctl reload rota
await eval 'rota status --json | jq -e .guard.fenced'
ssh-keygen -q -t ed25519 -N '' -f /root/key
silently rota people setup --yes
silently rota people add dee --as employee
silently rota keys add --user dee /root/key.pub
await dee true
check "the fence closes the card to her login"
card

echo "-- her job keeps its shared memory across her last logout"
check "she submits a job"
dee "sbatch -J long --gres=gpu:1 --mem=100M -t 1:00:00 --wrap 'echo staged >/dev/shm/data; ipcmk -S 1 >/dev/null; touch up
  until test -e go; do sleep 1; done; cat /dev/shm/data; ipcs -s | grep -c dee; srun id -un; cat /srv/nvidia0; exit 3'"
await test -e ~dee/up
dee touch /dev/shm/of-the-login
check "logind deletes the shared memory of her login"
await test ! -e /dev/shm/of-the-login

echo "-- and runs on across a restart, an upgrade and needrestart"
systemctl restart rota
check "the job runs on after a restart"
state_of long
before=$(systemctl show -P MainPID rota)
dpkg -i "$packages"/gpurota*-2_*.deb >/dev/null
check "the service is the new one"
[ "$(systemctl show -P MainPID rota)" != "$before" ]
check "edited lines that the upgrade kept"
grep -c '^mode = "fence"' /etc/rota/rota.toml
systemd-run --quiet --unit other sleep infinity
other=$(systemctl show -P MainPID other)
# As an upgrade of coreutils would. Rota's units have that program too.
cp /bin/sleep /bin/sleep.new
mv /bin/sleep.new /bin/sleep
silently needrestart -r a
check "needrestart has restarted another service"
[ "$(systemctl show -P MainPID other)" != "$other" ]
check "the job runs on after needrestart"
state_of long

echo "-- and across a clock that jumps past its limit, and back"
declare -A direction=(['+2 days']=forward ['-2 days']=back)
for step in '+2 days' '-2 days'; do
  date -s "$step" >/dev/null
  # Two steps within one round of the guard would cancel each other.
  await eval "rota notices | grep 'set ${direction[$step]}'"
  await eval "squeue -h -o %M | grep -E '^[0-9]+:[0-9]{2}$'"
  check "the job runs on after a step of $step"
  state_of long
done
check "the administrators are told of both steps"
rota notices --json | jq -r '.[].subject' | grep -i clock | sed -E 's/ by .*//'
touch ~dee/go
await prints FAILED state_of long
check "the job kept its shared memory, its semaphore and its card"
cat ~dee/slurm-1.out

echo "-- the doctor"
check "it finds no problem, and its test jobs are confined"
dee rota doctor --json 2>/dev/null | jq -r '.[] | select(.grade == "problem" or .subject == "test job" or .subject == "cgroups") | "\(.grade) \(.words)"'

echo "-- the nightly backup"
check "its timer runs with the service"
systemctl is-active rota-backup.timer
systemctl start rota-backup.service
check "doctor opens the backup"
rota doctor --no-jobs --json 2>/dev/null | jq -r '.[] | select(.words | contains("/var/backups/rota/")) | .grade'

echo "-- what the reboot finds"
install -m 755 /dev/stdin /srv/plain <<'END'
#!/usr/bin/perl
use POSIX;
sub note { open my $file, '>', $_[0]; print $file $_[1] }
sigaction SIGTERM, POSIX::SigAction->new(sub { note 'ended-by', $_[1]{pid} == 1 ? "systemd\n" : "Rota\n"; exit 1 }, undef, SA_SIGINFO);
note 'plain', '';
sleep 3000;
END
# As on most machines, something else takes its time to stop before the daemon may.
systemd-run --quiet -p After=rota.service -p RemainAfterExit=yes -p ExecStop='/bin/sleep 10' true
dee "sbatch -J plain --gres=gpu:1 --mem=50M /srv/plain
  rota run --detach --resume --name resumes --mem 50M -- sh -c 'trap \"sleep 2; touch saved; exit\" USR1; echo >>starts; sleep 3000 & wait' 2>/dev/null
  sbatch -J waits --mem=50M --begin=now+1day --wrap true
  sbatch -J next --gres=gpu:1 --mem=50M --wrap 'touch next; sleep 3000'" >/dev/null
await test -e ~dee/plain -a -s ~dee/starts
check "two jobs run and two wait"
squeue -h -S i -o '%j %T'
