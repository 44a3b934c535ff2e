# The fence and the caps as a lab has them: on the whole machine, through systemd. For the guest alone.
# user: root
# limit: 900
[ "$(systemd-detect-virt)/${LAB_UNIT:-}" = qemu/rota.service ] || die "this is not the guest of tests/vm/run"
# shellcheck source=tests/system/lib.sh
. "$TESTS/system/lib.sh"
# login USER COMMAND...: in the slice where logind puts that user's sessions.
login() { systemd-run --quiet --scope --slice "user-$(id -u "$1").slice" --uid "$1" "${@:2}"; }
caps() { login "$1" sh -c 'cd /sys/fs/cgroup/user.slice/user-$(id -u).slice && cat cpu.max memory.max 2>/dev/null' | xargs; }

cp "$LAB/rota.toml" before.toml
printf '[guard]\nmode = "fence"\nlogin_cpus = 1\nlogin_memory = "200M"\n' >>"$LAB/rota.toml"
scontrol reconfigure
await eval 'rota status | grep "SSH sessions are limited to"'
silently as ada rota book --gpu 0 --cpus 1 --mem 100M --for 1h
check "only ada and root open her card"
for user in ada bob root; do echo "$user $(login $user ./probe)"; done
echo "-- a service, as cron is, and a job"
check "bob's service opens no card"
systemd-run --quiet --pipe --wait --uid bob "$PWD/probe"
check "cards that his job opens"
quietly as bob rota run --gpus 1 --cpus 1 --mem 100M -- ./probe | tr ' ' '\n' | grep -c opens
echo "-- the caps, which spare root and jobs"
check "his logins' CPU and memory caps"
caps bob
check "memory caps on root's logins"
caps root | count_matches 209715200
check "his login is killed past its cap"
try login bob perl -e '$x = "a" x $ARGV[0]' 300000000 2>killed.log
check "his job takes as much"
quietly as bob rota run --cpus 1 --mem 800M -- perl -e '$x = "a" x $ARGV[0]; print "a job is not capped\n"' 300000000

echo "-- both outlive the service, until they are lifted"
end_daemon TERM
check "the fence stays when the daemon has gone"
login bob ./probe
check "root lifts it"
rota admin lift-fence --config "$LAB/rota.toml" 2>&1 | cut -d';' -f1
check "bob then opens every card"
login bob ./probe
check "memory caps left on his logins"
caps bob | count_matches 209715200
cp before.toml "$LAB/rota.toml"
start_daemon
await rota status
quietly as ada rota bookings release
