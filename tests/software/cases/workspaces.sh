# Workspaces keep what is installed, have their job's GPUs and no others, and leave nothing behind.
# user: root
# limit: 400
# shellcheck source=tests/software/lib.sh
. "$TESTS/software/lib.sh"
mkdir -p /etc/cdi data
echo driver >libcuda
echo images >data/set
cat >/etc/cdi/nvidia.yaml <<END
cdiVersion: 0.5.0
kind: nvidia.com/gpu
devices: [{ name: all, containerEdits: { deviceNodes: [$(for n in 0 1 2 3; do echo "{ path: /dev/nvidia$n },"; done | xargs)] } }]
containerEdits:
  mounts: [{ hostPath: $PWD/libcuda, containerPath: /usr/lib/libcuda.so.1, options: [ro, nosuid, nodev, bind] }]
END
wheel torch 2.5
sed "s|$LAB||" probe | program probe-dev
bob podman import -q -c 'ENV PATH=/opt/env/bin:/usr/bin' "$TOOLS/root.tar" base >/dev/null
bob podman save -q --format oci-archive -o image.tar base
site <<END
[software]
image = "oci-archive:$PWD/image.tar"
share = ["data", "/etc/ssl/certs"]
END
# All that should be left is what holds the namespaces of the user's own Podman.
left() { await prints "" squeue -h && echo "left: $(running ada 'conmon|python'), and $(running ada 'catatonit|podman pause') of her own Podman"; }

echo "-- made from the site's image, with no root inside"
check "the workspace is made"
said ada rota workspace create | tail -n 3
check "images in her own Podman"
ada podman images -q | wc -l
check "a second one of that name is refused"
refuse 'already' ada rota workspace create
ada sh -c 'echo secret >~/private; echo code >~/workspace/train.py'
check "she is herself, with no capability, and sees only what is shared"
quietly ada rota workspace shell -- sh -c 'id -un; grep -E "CapEff|NoNewPrivs" /proc/self/status; ls ~ ~/workspace; cat /usr/lib/libcuda.so.1 data/set' | plain
check "a job can put 100M in /dev/shm"
quietly ada rota run --workspace main -- sh -c 'head -c 100M /dev/zero >/dev/shm/batch && echo "shared memory is larger than the usual 64M"'
check "from a folder that is not shared, it works in ~/workspace"
(cd ~ada && said ada rota run --workspace main -- ls | grep -v gets)

echo "-- what is installed is there in the next job, and in a script"
quietly ada rota workspace shell -- sh -c 'python3 -m venv /opt/env && pip install -q --no-index -f wheels torch'
check "the next job imports the package"
quietly ada rota run --workspace main -- python3 -c 'import torch; print(torch.__file__)'
check "a script imports it, and keeps its variables and its exit status"
WHOM=you batch /bin/bash <<<$'#ROTA --workspace main\npython3 -c "import torch; print(torch.version)"; echo $WHOM; exit 3'
check "a missing command fails with 127"
said ada rota run --workspace main -- nothing | grep -v gets

check "a snapshot imports its copy of a project that is installed in there"
ada mkdir -p ~ada/workspace/project/src
(
  cd ~ada/workspace/project && ada touch src/mine.py || exit
  quietly ada rota workspace shell -- sh -c 'echo "$PWD/src" >"$(echo /opt/env/lib/python*/site-packages)/mine.pth"'
  quietly ada rota run --workspace main --snapshot -- python3 -c 'import mine; print("/snapshots/" in mine.__file__)'
)
rm -r ~ada/workspace/project

check "a shell on a terminal has the workspace's prompt and a size"
terminal 'setpriv --reuid=ada --regid=ada --init-groups env HOME='~ada' rota workspace shell' <<<'tty | cut -c1-8; echo "$PS1"; stty size >/dev/null && echo sized'

echo "-- two jobs at once have a card each, also from a second shell"
remember A "$(quietly ada rota workspace start)"
remember B "$(quietly ada rota run --detach --gpus 1 --workspace main -- sh -c './probe-dev >b; ./park b')"
parked b
check "the batch job has card 1"
cat b
check "the workspace's own job has card 0"
quietly ada rota workspace shell -- ./probe-dev
check "a shell in the batch job has its card, and its files"
quietly ada rota shell "$B" -- sh -c './probe-dev; ls /opt'
check "a job without a GPU has none"
quietly ada rota run --workspace main -- ./probe-dev
check "containers in her own Podman"
ada podman ps -aq | wc -l
check "the workspace is listed with two jobs"
ada rota workspace --json | jq -c '.[] | [.name, .state, (.jobs | length)]'
check "it can't be removed while it is in use"
refuse 'is in use' ada rota workspace remove main --yes
check "stopping it leaves the batch job"
said ada rota workspace stop

check "lines that say that a job over its memory ran out"
ada rota run --workspace main --mem 200M -- python3 -c 'x = b"x" * (400 << 20)' 2>&1 | grep -c 'ran out of memory'

echo "-- cancelled, it can save its work; killed or not, the user's Podman goes on"
remember C "$(quietly ada rota run --detach --workspace main -- ./saver work)"
await test -e saver.up
check "a cancelled job saves its work"
scancel "$C"
ended "$C"
cat work
ada rota logs "$C" | grep -x saved
rm saver.up
remember D "$(quietly ada rota run --detach --workspace main -- ./saver work)"
await test -e saver.up
check "a signal to the script reaches the program"
scancel --batch --signal USR1 "$D"
ended "$D"
cat work
scancel --full --signal KILL "$B"
check "no process of the workspace is left"
left
check "her own Podman still runs containers"
quietly ada podman --runtime runc run --rm --network none "oci-archive:image.tar" echo "Podman works"

echo "-- a notebook runs in it, with the workspace's packages"
link=$(quietly ada rota notebook --workspace main --detach)
check "lines that tell of Jupyter's installation"
grep -c 'only the first time' "$QUIET_ERRORS"
check "the kernel has the workspace's package, and a card"
cell "$link" 'import subprocess, torch; print(torch.__file__, subprocess.getoutput("./probe-dev"))'
check "a shell enters the notebook's job"
quietly ada rota workspace shell -- true
plain <"$QUIET_ERRORS"
quietly ada rota workspace stop
check "no process of the workspace is left"
left

echo "-- from the portal"
link=$(quietly ada rota portal)
key=$(curl --silent --cookie-jar cookies "$link" | sed -nE 's/.*data-finish="(\w+)".*/\1/p')
post() { curl --silent --cookie cookies -H "X-Rota-Key: $key" -H "Origin: ${link%/signin*}" --json "$2" "${link%/signin*}/api/v1/$1"; }
check "a second workspace is made"
post workspaces '{"name": "second"}' | jq -c .
remember E "$(post jobs '{"workspace": "second", "commands": "ls /opt 2>/dev/null || echo nothing is installed here"}' | jq .job)"
check "a job runs in it, without the first one's packages"
ended "$E"
ada rota logs "$E" | tail -n 1
check "a misspelt name gets a suggestion"
post workspaces/remove '{"name": "secnd"}' | jq -r .error.hint
check "the second workspace is removed"
post workspaces/remove '{"name": "second"}' | jq -c .

echo "-- removed, only ~/workspace stays"
check "removing needs --yes"
refuse 'add --yes' ada rota workspace remove main
check "the workspace is removed"
said ada rota workspace remove main --yes
check "only her own file is left"
find ~ada/.local/share/rota/workspaces ~ada/workspace -mindepth 1 | plain

check "a description that an upgrade has outdated is named"
rm libcuda
said ada rota run --gpus 1 --container "oci-archive:$PWD/image.tar" -- true | grep -A 1 warning

echo "-- with a local disk, and an image that was saved as Docker saves it"
rm -r /etc/cdi
install -d -m 1777 "$LAB/local-disk"
at_exit "rm -rf $LAB/local-disk"
bob podman save -q --format docker-archive -o docker.tar base
sed -i "s|^\[software\]|&\nlocal_disk = '$LAB/local-disk'|" own.toml
kill -HUP "$OWN_DAEMON"
await grep reloaded own.log
silently ada rota workspace create moved --image "docker-archive:$PWD/docker.tar"
check "the workspace works"
quietly ada rota run --workspace moved -- id -un
check "it is in her private folder on that disk, and not in her home"
stat -c '%U %a' "$LAB/local-disk/ada"
ls "$LAB/local-disk/ada/workspaces"
find ~ada/.local/share/rota/workspaces -mindepth 1 | wc -l
silently ada rota workspace remove moved --yes
