# shellcheck shell=sh
# In each login, lets CUDA see only the GPUs that the user has booked.
# Install it as /etc/profile.d/rota.sh.
if command -v rota >/dev/null; then
  case $- in
    *i*) eval "$(timeout 5 rota bookings env --login)" ;;
    # scp and rsync break if a login prints anything.
    *) eval "$(timeout 5 rota bookings env --login 2>/dev/null)" ;;
  esac
fi
