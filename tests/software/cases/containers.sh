# One job in an OCI image or a SIF file, and what a site can demand.
# user: root
# limit: 300
# shellcheck source=tests/software/lib.sh
. "$TESTS/software/lib.sh"
sed "s|$LAB||" probe | program probe-dev
ada podman import -q -c 'ENV FROM_IMAGE=yes' "$TOOLS/root.tar" base >/dev/null
site </dev/null
look='test -e /etc/debian_version || echo inside; echo "$WHOM $FROM_IMAGE"; ./probe-dev; cat ~/note; touch /usr/new 2>/dev/null || echo read-only'
ada sh -c 'echo note >~/note'

echo "-- an OCI image is unpacked once"
for round in first second; do
  check "the $round job has its variables, its card and its home, in a read-only image"
  WHOM=you quietly ada rota run --gpus 1 --container localhost/base -- sh -c "$look"
  check "lines about unpacking, the $round time"
  count_matches unpacking "$QUIET_ERRORS"
done
check "her own Podman has only her own image"
ada podman images --format '{{.Repository}}'
check "a missing archive is refused"
refuse 'cannot download the image' ada rota run --container oci-archive:nothing.tar -- true

echo "-- a SIF file"
check "without Apptainer it is refused"
refuse 'install the package apptainer' ada rota run --container "$TOOLS/image.sif" -- true
PATH=$PATH:$TOOLS/apptainer/bin
check "a job has its variables, its card and its home, in a read-only image"
WHOM=you quietly ada rota run --gpus 1 --container "$TOOLS/image.sif" -- sh -c "$look"
check "a Python script runs in it, and its failure is passed on"
batch /usr/bin/python3 <<<"#ROTA --container $TOOLS/image.sif
raise SystemExit('from Python')"
check "a misspelt file gets a suggestion"
said ada rota run --container "$TOOLS/imgae.sif" -- true

echo "-- it resumes like any other job"
for image in localhost/base "$TOOLS/image.sif"; do
  rm -f work saver.up
  remember A "$(quietly ada rota run --detach --container "$image" --resume=1 --time 6s --signal USR1@3 -- sh -c 'test -e work || exec ./saver work')"
  check "a job in ${image##*/} saves at the signal, and completes on its second attempt"
  ended "$A"
  cat work
  fields "$A" Restarts
done

echo "-- a missing part is named"
check "each missing program is named with its package"
for tool in podman newuidmap runc; do without $tool said ada rota run --container localhost/base -- true; done
cp /etc/subuid subuid.kept
at_exit 'cat subuid.kept >/etc/subuid'
sed -i '/^bob:/d' /etc/subuid
check "a user without subordinate ids is told what to ask for"
said bob rota workspace create --image localhost/base
cat subuid.kept >/etc/subuid

echo "-- a site restricts the images, and requires workspaces"
quietly ada rota workspace create old --image localhost/base
reconfigure <<END
[software]
image = "localhost/lab"
allowed_images = ["$TOOLS/*.sif"]
require_workspace = true
END
check "a workspace from another image is refused"
said ada rota workspace create new --image debian
check "an older workspace from such an image is refused"
refuse 'the image localhost/base is not allowed here' ada rota run --workspace old -- true
check "srun without a workspace is refused"
refuse 'every job here must run in a workspace' ada srun true
check "sbatch without a workspace is refused"
said ada sbatch --wrap true
check "a job in an allowed image runs"
quietly ada rota run --container "$TOOLS/image.sif" -- echo allowed
