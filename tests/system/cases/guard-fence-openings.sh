# Whom else the fence lets in: jobs, a holder's containers, a group, the exempt, and anyone on a free card.
# user: root
# limit: 600
# shellcheck source=tests/system/guarded.sh
. "$TESTS/system/guarded.sh"
configure <<<'mode = "fence"'
start_guarded
as ada rota book --gpu 0 --for 1h >/dev/null 2>&1
echo "-- jobs, which are below the fence too"
as bob rota run --gpus 1 -- ./probe 2>/dev/null | cut -d' ' -f1-3
as ada rota run --gpus 1 -- ./probe 2>/dev/null | cut -d' ' -f1-3

echo "-- the ids of rootless containers, and a user namespace"
for user in ada bob; do
  id=$(($(sed -n "s/^$user:\([0-9]*\):.*/\1/p" /etc/subuid) + 999))
  echo "$user's $( (within logins setpriv --reuid=$id ./probe) | cut -d' ' -f1-3)"
done
login bob unshare --user --map-root-user ./probe | cut -d' ' -f1-3

echo "-- the variables"
login ada bash -c 'eval "$(rota bookings env)"; echo "[$CUDA_VISIBLE_DEVICES]"' 2>&1 | timeless
login bob sh -c 'eval "$(rota bookings env 2>/dev/null)"; echo "[$CUDA_VISIBLE_DEVICES]"'
login ada bash -c ". /dev/stdin; echo \"[\$CUDA_VISIBLE_DEVICES]\"" <"$TESTS/../packaging/rota-profile.sh"

echo "-- given away, released, and booked for a group"
as ada rota bookings give bob 2>/dev/null
opens ada bob
as bob rota bookings release 2>/dev/null
refuse 'can book for a group' as ada rota book --group users --gpu 1
as cyd rota book --group users --gpu 1 --for 1h >/dev/null 2>&1
opens ada bob

echo "-- free cards are open, but not one with a job on it"
reconfigure <<<$'mode = "fence"\nopen_unbooked = true\nexempt_users = ["cyd"]'
as ada rota bookings release 2 2>&1
as cyd rota bookings release 2 2>/dev/null
submit_as ada A --gpus 1 --wrap './park a'
parked a
as ada rota book --gpu 1 --for 1h >/dev/null 2>&1
await prints "bob 0:EPERM 1:EPERM 2:opens" opens bob
opens cyd
