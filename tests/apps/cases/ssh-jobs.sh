# ssh, rsync and a forwarded port lead into a job, with only OpenSSH on the laptop.
# user: root
# limit: 300
# shellcheck source=tests/apps/laptop.sh
. "$TESTS/apps/laptop.sh"
SETTINGS='ssh_linger = "5s"' site
check "rota ssh-config prints a block for the laptop"
quietly laptop rota --host lab ssh-config --gpus a100:1 --time 1h | tee -a ~cyd/.ssh/config | sed "s|$LAB|LAB|" | mask
quietly laptop ssh -O exit -o "ControlPath=/tmp/rota-ssh-$(id -u cyd)/%C" lab
echo "-- two connections at once share one job"
laptop ssh gpu.lab "cd $PWD; ./park first" 2>first.log &
check "a connection is inside a job with one card"
quietly laptop ssh gpu.lab "echo \$USER \$SLURM_JOB_ID [\$CUDA_VISIBLE_DEVICES] \$($PWD/probe | cut -d' ' -f1-3)"
parked first
check "there is one job, with the block's time limit"
squeue -h -o '%i %j %l'

echo "-- a terminal, files and a port"
check "ssh -tt gets a terminal, and passes on the exit status"
laptop ssh -tt gpu.lab 'test -t 0 && echo "a terminal"; exit 7' 2>terminal.log | tr -d '\r'
echo "exit ${PIPESTATUS[0]}"
head -c 20M /dev/urandom >big
check "a file goes there with rsync and back with scp"
laptop rsync big gpu.lab:copy && laptop scp -q gpu.lab:copy back && cmp big back && echo "the same bytes"
there=$(free_port) here=$(free_port)
laptop ssh -L "$here:127.0.0.1:$there" gpu.lab "echo served >page; exec python3 -m http.server --bind 127.0.0.1 $there" >server.log 2>&1 &
await prints served curl --silent "http://127.0.0.1:$here/page"

echo "-- it ends with its job"
scancel 1
check "the connection is closed"
try wait $!
finish 1

echo "-- a job by its number"
submit_as ada A --gpus 2 -J 'a "name"' --wrap './park a'
submit_as bob B --wrap './park b'
parked a b
check "the connection has that job's cards, and srun makes a step in it"
laptop ssh "$A.lab" "$PWD/probe | cut -d' ' -f1-3; srun printenv SLURM_JOB_ID" | mask
check "another user's job is refused"
refuse "belongs to bob" laptop ssh "$B.lab" true
check "a missing job is refused"
refuse "there is no job 99" laptop ssh 99.lab true

echo "-- an allocation is released after its last connection"
check "a new connection makes a job"
laptop ssh gpu.lab true 2>&1
check "that job then completes"
ended 4

check "another host key is refused"
rm ~ada/.local/state/rota/ssh/host_key*
refuse 'HOST IDENTIFICATION HAS CHANGED' laptop ssh "$A.lab" true
