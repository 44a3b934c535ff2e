# A suspension ends that person's logins and stops their cron. Their batch job, and other people, are left alone.
# user: root
# limit: 180
# shellcheck source=tests/people/lib.sh
. "$TESTS/people/lib.sh"
mount -t tmpfs -o mode=755 own /var/spool/cron
install -d -m 1730 -g crontab /var/spool/cron/crontabs
rm -f /etc/crontab /etc/cron.d/*
site </dev/null
start_sshd
key laptop
for user in ada bob; do
  rota keys add laptop.pub --user $user 2>/dev/null
  echo "@reboot touch $PWD/$user.cron" | as $user crontab -
done
# crons: starts cron as after a boot, and shows whose lines it runs. It starts all of them at once.
crons() {
  rm -f ./*.cron /run/crond.reboot
  (within daemon cron) && await test -e ada.cron
  await eval '! pgrep -P "$(cat /run/crond.pid)"'
  kill "$(cat /run/crond.pid)" && ls ./*.cron
}
# log_in USER: a login that stays open, and a program that has left its session and ignores all that it can.
log_in() {
  enter "$1" laptop "cd $PWD; setsid -f sh -c \"trap '' HUP TERM; exec ./park $1-detached\" >/dev/null 2>&1; ./park $1-login" >/dev/null &
  parked "$1-login" "$1-detached"
}
running() { pgrep -u "$1" -af '^/bin/sh ./park' | awk '{ print $NF }' | sort | xargs; }
crons
log_in ada
log_in bob
submit_as bob A -t 10 --wrap './park bob-job'
parked bob-job

echo "== it says so first, and on a terminal asks"
people cyd suspend bob --reason 'a test' --dry-run | sed -E 's/end [0-9]+ programs/end N programs/'
script -qec 'rota people suspend bob --reason test' /dev/null <<<n | tr -d '\r' | grep -o 'rota: .*'
running bob

echo "== suspended"
people cyd suspend bob --reason 'a test'
running bob
running ada
crons
job_column %T "$A"

echo "== what root starts as them afterwards is not ended, even by a new daemon"
login bob ./park bob-later &
parked bob-later
stop_guarded TERM
start_guarded
rota people provision 2>&1
running bob
unpark bob-later

echo "== restored"
people cyd restore bob
crons
ls -A /var/spool/cron/crontabs

echo "== removed"
rm bob-*.up
log_in bob
people cyd remove bob
running bob
crons
