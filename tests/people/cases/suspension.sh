# Suspension closes every way in at once, and an end date does so even without the daemon.
# user: root
# limit: 180
# shellcheck source=tests/people/lib.sh
. "$TESTS/people/lib.sh"
site </dev/null
cp /etc/pam.d/sshd pam.before
start_sshd
key dee && key own
rota people add dee --name Dee --email dee@uni.example --as student --sponsor ada --account vision | dateless

echo "== keys"
ssh-keygen -qt rsa -b 1024 -N '' -f weak
puttygen dee -o dee.ppk
chmod 644 dee dee.ppk
for file in dee dee.ppk weak.pub; do as dee rota keys add $file 2>&1 | head -1; done
sed 's/^/command="true" /' dee.pub | as dee rota keys add 2>&1 | head -1
rota keys add dee.pub 2>&1
as bob rota keys add dee.pub --user dee 2>&1
grep -rlaF -e "$(sed -n 3p dee)" -e "$(sed -n '/^Private-Lines/{n;p}' dee.ppk)" /run/state/ own.log
chmod 600 dee
enter dee dee true
fold -w 30 dee.pub | as dee rota keys add 2>&1 | dateless
[ "$(as dee rota keys --json | jq -r '.[].fingerprint')" = "$(ssh-keygen -lf dee.pub | cut -d' ' -f2)" ] && echo "ssh-keygen agrees"
enter dee dee "mkdir .ssh; echo '$(cat own.pub)' >.ssh/authorized_keys; echo work >file; id"

echo "== suspended"
submit_as dee A --gres=gpu:1 -t 10 --wrap './park a'
submit_as dee B --begin=now+1hour --wrap true
submit_as dee C --hold --wrap true
as dee salloc --no-shell -t 10 -J shell 2>/dev/null
as dee rota book --gpus 1 --from +1h --for 1h >/dev/null 2>&1
parked a
people bob suspend dee --reason 'shared a password'
enter dee dee true
enter dee own true
mv /run/state/bin/rota /run/state/bin/gone
echo "without the gate, Rota's key gives: $(enter dee dee whoami)"
mv /run/state/bin/gone /run/state/bin/rota
for command in 'sbatch --wrap true' 'rota book --gpus 1' 'rota portal' "scontrol release $C" 'rota keys add own.pub'; do
  # shellcheck disable=SC2086 # its words
  as dee $command 2>&1 | grep -o 'your access.*'
done
as ada rota book --gpus 1 --from +3h --for 1h >/dev/null 2>&1
as ada rota bookings give 2 dee 2>&1 | head -1
await prints '' squeue -h -n shell
squeue -h -u dee -o '%i %T %r' -S i | mask
rota bookings --json | jq -c 'map(.holder)'
scontrol requeue "$A"
await_reason "$A" JobHeldAdmin
rm a.up

echo "== restored"
people ada restore dee
people bob restore dee
enter dee own cat file
await restarted "$A" a
squeue -h -u dee -o '%i %T %r' -S i | mask
people cyd suspend dee --reason again --cancel-jobs
await prints '' squeue -h
people bob restore dee
people cyd restore dee
as dee rota keys remove "$(as dee rota keys --json | jq -r '.[].fingerprint[7:15]')" 2>&1 | dateless
enter dee dee true
as dee rota keys add "$(cat dee.pub)" 2>&1 | dateless

echo "== with no daemon"
people cyd change dee --until +8s
end=$(date -d "$(rota people show dee --json | jq -r .until)" +%s)
stop_guarded KILL
enter dee dee whoami
await passed $((end + 1))
enter dee dee true
enter dee own true
echo "== and no Rota"
mv /run/state/bin/rota /run/state/bin/gone
enter dee own whoami
start_guarded
rota people setup --undo --yes 2>&1
cmp pam.before /etc/pam.d/sshd && ls /etc/ssh/sshd_config.d
await prints dee enter dee own whoami
