# PyTorch trains through three time limits, its owner's logout, an upgrade with needrestart, and a failing user lookup.
# user: root
# limit: 2700
# shellcheck source=tests/vm/package.sh
. "$TESTS/vm/package.sh"
# shellcheck source=tests/training/software.sh
. "$TESTS/training/software.sh"
# shellcheck disable=SC2034 # for await
PATIENCE=900
built=$TESTS/../packages
python=$PYTORCH/conda/bin/python
mount --mkdir -o ro /dev/vdb "$PYTORCH" || die "cannot mount PyTorch's disk"

silently dpkg -i "$built"/gpurota_*-1_*.deb
ssh-keygen -q -t ed25519 -N '' -f /root/key
silently rota people setup --yes
silently rota people add dee --as employee
silently rota keys add --user dee /root/key.pub
await dee true
home=~dee
install -o dee -t "$home" "$TESTS"/training/{plain,events}.py
has_trained_in() { grep -qs "^$1 rank0 trained" "$home/events"; }

# An emulated CPU takes minutes to load PyTorch, and each attempt must get past that.
began=$SECONDS
"$python" -c 'import torch, torch._dynamo'
limit=$((2 * (SECONDS - began) + 90))
job=$(quietly dee "OMP_NUM_THREADS=1 rota run --detach --cpus 2 --mem 2G --resume --time ${limit}s --signal USR1@30 -- $python plain.py fork")

echo "-- her last logout"
await has_trained_in 1
dee touch /dev/shm/of-the-login
check "logind deletes the shared memory of her login"
await test ! -e /dev/shm/of-the-login

echo "-- an upgrade, and needrestart"
await has_trained_in 2
before=$(systemctl show -P MainPID rota)
dpkg -i "$built"/gpurota_*-2_*.deb >/dev/null
check "the service is the new one"
[ "$(systemctl show -P MainPID rota)" != "$before" ]
silently needrestart -r a

echo "-- she can't be looked up when the last attempt is due"
await has_trained_in 3
entry=$(grep '^dee:' /etc/passwd)
sed -i '/^dee:/d' /etc/passwd
await prints ReqNodeNotAvail eval "rota why --json $job | jq -r .reason"
echo "$entry" >>/etc/passwd

await prints "" rota squeue --noheader
check "it completes in its fourth attempt"
rota sacct -nPXD -j "$job" -o State | xargs
check "no work is lost"
"$python" "$TESTS/training/judge.py" "$home/events" || rota logs -n 30 "$job"
