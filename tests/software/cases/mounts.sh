# A remote store is mounted for one job alone, and is gone however that ends.
# user: root
# limit: 200
# shellcheck source=tests/software/lib.sh
. "$TESTS/software/lib.sh"
# The store is cyd's home, behind an sshd on loopback.
usermod --password '*' cyd
port=$(free_port)
ssh-keygen -q -t ed25519 -N '' -f host_key
ada sh -c 'mkdir ~/.ssh && ssh-keygen -q -t ed25519 -N "" -f ~/.ssh/"erda key" && ssh-keygen -q -t ed25519 -N "" -f ~/.ssh/other'
cp ~ada/.ssh/"erda key.pub" authorized
as cyd sh -c 'mkdir ~/data && echo pictures >~/data/set'
printf '%s\n' "ListenAddress 127.0.0.1:$port" "HostKey $PWD/host_key" "PidFile $PWD/sshd.pid" "AuthorizedKeysFile $PWD/authorized" \
  "StrictModes no" "UsePAM no" "AuthenticationMethods publickey" "Subsystem sftp internal-sftp" >sshd.conf
(within logins /usr/sbin/sshd -f "$PWD/sshd.conf")
await test -s sshd.pid
site </dev/null
add() { said ada rota mount add "$1" "cyd@127.0.0.1:$2" --port "$port" --key ~ada/.ssh/"${3:-erda key}" "${@:4}" | sed "s/$port/PORT/"; }
# In any namespace.
mounts() { grep -sh sshfs /proc/[0-9]*/mountinfo | grep -F "$SCRATCH" | cut -d' ' -f5 | sort -u | wc -l; }

echo "-- it is tried when it is added"
check "an unknown host key is named"
add erda data
echo "[127.0.0.1]:$port $(cat host_key.pub)" | ada tee ~ada/.ssh/known_hosts >/dev/null
check "a key that the store lacks is named"
add erda data other
check "a missing folder is named"
add erda nowhere
check "a sound store is added"
add erda data
check "a read-only store is added"
add archive \~/data 'erda key' --read-only
check "an option of ssh is refused as an address"
refuse 'is not a valid address of a remote folder' ada rota mount add odd -- '-oProxyCommand=x:'
check "both stores are listed"
ada rota mount

echo "-- a job reads and writes it, and emptying TMPDIR can't reach it"
check "the job reads the store, and can't write to the read-only one"
batch /bin/sh <<<$'#ROTA --mount erda,archive\ncat $MOUNT_ERDA/set; echo result >$MOUNT_ERDA/out; rm $MOUNT_ARCHIVE/set 2>/dev/null || echo read-only; rm -rf $TMPDIR/* $TMPDIR/.??*'
check "the store has the result, and has lost nothing"
cat ~cyd/data/{out,set}
check "a shell sees the store"
quietly ada rota shell --mount erda -- sh -c 'ls $MOUNT_ERDA'
ada podman import -q "$TOOLS/root.tar" base >/dev/null
check "an OCI image and a SIF file see the store"
for image in localhost/base "$TOOLS/image.sif"; do
  PATH=$PATH:$TOOLS/apptainer/bin quietly ada rota run --mount erda --container "$image" -- sh -c 'cat $MOUNT_ERDA/set'
done

echo "-- it stays while a cancelled job saves its work"
remember A "$(quietly ada rota run --detach --mount erda -- sh -c './saver $MOUNT_ERDA/work; :')"
await test -e saver.up
check "the job saves to the store, after one signal"
scancel "$A"
ended "$A"
cat ~cyd/data/work saver.count

echo "-- only its job sees it, and kill -9 leaves none"
for victim in '^sh -c' 'enter-job' supervisor; do
  rm -f a.up
  remember B "$(quietly ada rota run --detach --mount erda -- sh -c 'echo $MOUNT_ERDA >point; ./park a; :')"
  parked a
  check "only the job sees the mount"
  echo "$(mounts) mounted, and $(ada ls "$(cat point)" 2>/dev/null | wc -l) files seen from outside"
  if [ "$victim" = supervisor ]; then kill -KILL "$(ps -o ppid= -p "$(pgrep -u ada -f enter-job)" | xargs)"; else pkill -KILL -u ada -of "$victim"; fi
  finish "$B"
  await prints 0 mounts
  check "ssh processes left after killing $victim"
  running ada ssh
done

echo "-- one that fails stops the job, with ssh's reason"
: >authorized
check "the job fails with ssh's words"
said ada rota run --mount erda -- touch ran | grep -v gets
check "its command is not started"
test -e ran || echo "it did not run"
check "a missing sshfs is named"
without sshfs said ada rota run --mount erda -- true
