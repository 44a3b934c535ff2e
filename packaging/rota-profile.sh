# shellcheck shell=sh
# Shows CUDA, in each login, just the cards that its user has booked.
# Install it as /etc/profile.d/rota.sh.
if command -v rota >/dev/null; then
  case $- in
    *i*) eval "$(timeout 5 rota bookings env --login)" ;;
    # scp and rsync must see no words of ours.
    *) eval "$(timeout 5 rota bookings env --login 2>/dev/null)" ;;
  esac
fi
