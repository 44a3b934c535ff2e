# The manual's page on a park works as it is written, on machines where Rota has just been installed.
# user: root
# limit: 240
# The suite's machines have joined a server already, so the case starts again beside new ones.
[ -n "${HAS_OWN_SITE:-}" ] || HAS_OWN_SITE=1 exec env -u CGROUPS "$TESTS/cluster/site" "$LAB/bin/rota" "${START[@]}"
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
# shellcheck source=tests/manual/lib.sh
. "$TESTS/manual/lib.sh"

guard_heading="[guard]
cgroup = \"$(findmnt -nfo TARGET -t cgroup2)/all\""
for machine in node1 node2 node3; do
  mkdir "$LAB/$machine/etc/rota"
  echo "$guard_heading" >"$LAB/$machine/etc/rota/rota.toml"
  for n in 0 1; do
    printf 'card\tname=NVIDIA A100-PCIE-40GB\tmebibytes=40960\tminor=%s\tbus=00000000:%s1:00.0\tuuid=GPU-%s-%s\n' $n $n $machine $n
  done >"$LAB/$machine/cards/machine"
done
on node1 useradd --uid 19100 --no-log-init gpuadmin
start_server
root_on() { on "$1" env LD_LIBRARY_PATH="$NVML" NVML_STAND_IN="$LAB/$1/cards" "${@:2}"; }

open_page docs/administrators/park.md
skip_block '(server)' "it is a diagram"
substitute '[guard]' "$guard_heading" "the case adds one line, cgroup, on each machine, so that the guard governs only that machine's cgroup"
substitute 'sudo ' '' "root runs these blocks"
# shellcheck disable=SC2016 # expanded there
substitute 'systemctl reload rota' 'rota serve --reload' "the machines have no systemd, and this is the service's ExecReload"
reader root_on node1
save_block /etc/rota/rota.toml
run_block 'rota serve --check'
await grep reloaded "$LAB/node1/rota.log"

run_block 'cluster invite node2'
reader root_on node2
INPUT=$(grep -v '^rota:' "$BLOCK_OUTPUT") run_block 'node join'
echo "-- without systemd, the case starts the node's service itself; node3 joins too"
start_rota node2 node
join node3
await is_up node2

reader on ada@node3
run_block 'rota cluster'

check "only the booking's owner can open the GPU, and node3 has the fence too"
for who in {ada,bob}@node2 bob@node3; do
  if [[ $(on "$who" head -c1 /dev/nvidia0 2>&1) = *'not permitted' ]]; then echo "$who: no"; else echo "$who: yes"; fi
done
check "node3 is only for ada"
refuse ada as bob rota book --node node3 --gpus 1 --for 1h
check "a job on the server needs a booking"
refuse book as bob rota run --gpus 1 -- true
