# Workspaces keep what is installed, have their job's GPUs and no others, and leave nothing behind.
# user: root
# limit: 400
# shellcheck source=tests/software/lib.sh
. "$TESTS/software/lib.sh"
mkdir -p /etc/cdi data && echo driver >libcuda && echo images >data/set
cat >/etc/cdi/nvidia.yaml <<END
cdiVersion: 0.5.0
kind: nvidia.com/gpu
devices: [{ name: all, containerEdits: { deviceNodes: [$(for n in 0 1 2 3; do echo "{ path: /dev/nvidia$n },"; done | xargs)] } }]
containerEdits:
  mounts: [{ hostPath: $PWD/libcuda, containerPath: /usr/lib/libcuda.so.1, options: [ro, nosuid, nodev, bind] }]
END
wheel torch 2.5
sed "s|$LAB||" probe | program probe-dev
bob podman import -q -c 'ENV PATH=/opt/env/bin:/usr/bin' "$TOOLS/root.tar" base >/dev/null && bob podman save -q --format oci-archive -o image.tar base
site <<END
[software]
image = "oci-archive:$PWD/image.tar"
share = ["data", "/etc/ssl/certs"]
END
# All that should be left is what holds the namespaces of the user's own Podman.
left() { await prints "" squeue -h && echo "left: $(running ada 'conmon|python'), and $(running ada 'catatonit|podman pause') of her own Podman"; }

echo "-- made from the site's image, with no root inside"
said ada rota workspace create | tail -n 3
ada podman images -q | wc -l
refuse 'already' ada rota workspace create
ada sh -c 'echo secret >~/private; echo code >~/workspace/train.py'
quietly ada rota workspace shell -- sh -c 'id -un; grep -E "CapEff|NoNewPrivs" /proc/self/status; ls ~ ~/workspace; cat /usr/lib/libcuda.so.1 data/set' | plain
quietly ada rota run --workspace main -- sh -c 'head -c 100M /dev/zero >/dev/shm/batch && echo "shared memory is larger than the usual 64M"'
(cd ~ada && said ada rota run --workspace main -- ls | grep -v gets)

echo "-- what is installed is there in the next job, and in a script"
quietly ada rota workspace shell -- sh -c 'python3 -m venv /opt/env && pip install -q --no-index -f wheels torch'
quietly ada rota run --workspace main -- python3 -c 'import torch; print(torch.__file__)'
WHOM=you batch /bin/bash <<<$'#ROTA --workspace main\npython3 -c "import torch; print(torch.version)"; echo $WHOM; exit 3'
said ada rota run --workspace main -- nothing | grep -v gets

echo "-- a snapshot imports its copy of a project that is installed in there"
ada mkdir -p ~ada/workspace/project/src
(
  cd ~ada/workspace/project && ada touch src/mine.py || exit
  quietly ada rota workspace shell -- sh -c 'echo "$PWD/src" >"$(echo /opt/env/lib/python*/site-packages)/mine.pth"'
  quietly ada rota run --workspace main --snapshot -- python3 -c 'import mine; print("/snapshots/" in mine.__file__)'
)
rm -r ~ada/workspace/project

echo "-- on a terminal"
terminal 'setpriv --reuid=ada --regid=ada --init-groups env HOME='~ada' rota workspace shell' <<<'tty | cut -c1-8; echo "$PS1"; stty size >/dev/null && echo sized'

echo "-- two jobs at once have a card each, also from a second shell"
remember A "$(quietly ada rota workspace start)"
remember B "$(quietly ada rota run --detach --gpus 1 --workspace main -- sh -c './probe-dev >b; ./park b')"
parked b
cat b
quietly ada rota workspace shell -- ./probe-dev
quietly ada rota shell "$B" -- sh -c './probe-dev; ls /opt'
quietly ada rota run --workspace main -- ./probe-dev
ada podman ps -aq | wc -l
ada rota workspace --json | jq -c '.[] | [.name, .state, (.jobs | length)]'
refuse 'is in use' ada rota workspace remove main --yes
said ada rota workspace stop

echo "-- its memory is the job's"
ada rota run --workspace main --mem 200M -- python3 -c 'x = b"x" * (400 << 20)' 2>&1 | grep -c 'ran out of memory'

echo "-- cancelled, it can save its work; killed or not, the user's Podman goes on"
remember C "$(quietly ada rota run --detach --workspace main -- ./saver work)"
await test -e saver.up
scancel "$C" && ended "$C" && cat work && ada rota logs "$C" | grep -x saved
rm saver.up && remember D "$(quietly ada rota run --detach --workspace main -- ./saver work)"
await test -e saver.up
scancel --batch --signal USR1 "$D" && ended "$D" && cat work
scancel --full --signal KILL "$B"
left
ada podman --runtime runc run --rm --network none "oci-archive:image.tar" echo "Podman works" 2>/dev/null

echo "-- a notebook runs in it, with the workspace's packages"
link=$(quietly ada rota notebook --workspace main --detach)
grep -c 'installed once' said
cell "$link" 'import subprocess, torch; print(torch.__file__, subprocess.getoutput("./probe-dev"))'
quietly ada rota workspace shell -- true && plain <said
quietly ada rota workspace stop
left

echo "-- from the portal"
link=$(quietly ada rota portal)
key=$(curl --silent --cookie-jar cookies "$link" | sed -nE 's/.*data-finish="(\w+)".*/\1/p')
post() { curl --silent --cookie cookies -H "X-Rota-Key: $key" -H "Origin: ${link%/signin*}" --json "$2" "${link%/signin*}/api/v1/$1"; }
post workspaces '{"name": "second"}' | jq -c .
remember E "$(post jobs '{"workspace": "second", "commands": "ls /opt 2>/dev/null || echo nothing is installed here"}' | jq .job)"
ended "$E" && ada rota logs "$E" | tail -n 1
post workspaces/remove '{"name": "secnd"}' | jq -r .error.hint
post workspaces/remove '{"name": "second"}' | jq -c .

echo "-- removed, only ~/workspace stays"
refuse 'add --yes' ada rota workspace remove main
said ada rota workspace remove main --yes
find ~ada/.local/share/rota/workspaces ~ada/workspace -mindepth 1 | plain

echo "-- a description that an upgrade has outdated is named"
rm libcuda
said ada rota run --gpus 1 --container "oci-archive:$PWD/image.tar" -- true | grep -A 1 warning
