# Someone with no rights runs Rota for themselves on a login node.
# user: root
# limit: 300
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
cp -p "$LAB"/node3/etc/slurm/*.conf "$LAB/login/etc/slurm/"
cp -p "$LAB/node3/etc/munge/munge.key" "$LAB/login/etc/munge/"
CGROUP=services on login service munge start >/dev/null
laptop() { on ada@node3 rota --host login "$@"; }
remember A "$(on ada@login /usr/bin/sbatch --parsable -J earlier --wrap 'exit 2')"
run bob B -- ./park b
await_job "$A" FAILED

laptop why "$A" 2>&1 | grep -v 'known hosts' | head -2 | mask
laptop report "$A" --json | jq -c '[.name, .exit_status]'
refuse "there is no job" laptop why "$B"
refuse "only this cluster's administrators" laptop book --for 1h

echo "-- a notebook, and ssh into its job"
link=$(on ada@login env PATH="$APPS/python/bin:$LAB/bin:/usr/bin" rota notebook --detach --gpus h100:1 2>notebook.log) || die "$(cat notebook.log)"
cell ada@login "$link" 'import subprocess; print(subprocess.getoutput("hostname; ./count").split())'
remember C "$(laptop app --json | jq .yours[0].id)"
laptop status | sed -E 's/ +/ /g' | timeless | sed -E 's/\((23h[0-9m]*|1d) left\)/(a day left)/' | mask
laptop ssh-config 2>/dev/null >config
on ada@node3 ssh -F config -o StrictHostKeyChecking=no "$C.lab" "hostname; $PWD/count" 2>/dev/null
laptop app stop 2>&1 | mask
on login pgrep -u ada -fc 'rota serve --guest'
on login kill "$(on login pgrep -u ada -f 'rota serve --guest')"
