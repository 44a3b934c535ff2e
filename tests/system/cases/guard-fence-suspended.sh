# A GPU that an administrator has suspended is closed to every login, and nobody can book it from now.
# user: root
# shellcheck source=tests/system/guarded.sh
. "$TESTS/system/guarded.sh"
configure <<<$'mode = "fence"\nopen_unbooked = true'
start_guarded
silently as ada rota book --gpu 0 --for 1h
silently as cyd rota admin suspend 0,1 --reason "a noisy fan"

check "as soon as the command returns, neither the booked GPU nor the free one opens"
opens ada bob
check "her shell is given no GPU, and she is told why"
as ada rota bookings env 2>&1 | grep -e CUDA_VISIBLE -e warning -e nvidia-smi
check "booking it is refused"
refuse "GPU 1 is out of service (cyd: a noisy fan)" as bob rota book --gpu 1 --for 1h
check "both open again when they are resumed"
silently as cyd rota admin resume 0,1
await prints "ada 0:opens 1:opens 2:opens" opens ada
opens ada bob
