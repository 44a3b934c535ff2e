# A node stays connected when one of its GPUs is put back into service unchanged.
# user: root
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"

logged() { grep -c "$1" "$LAB/node2/rota.log" || true; }
connections=$(logged 'connected to the Rota daemon') discoveries=$(logged 'found no change')

# The node looks for its GPUs again only if one of its readings falls between the two commands.
cycle_gpu() {
  rota admin suspend node2:2 --reason test && sleep 0.5 && rota admin resume node2:2 && sleep 0.5
  ! prints "$discoveries" logged 'found no change'
}
await cycle_gpu
check "new connections"
echo $(($(logged 'connected to the Rota daemon') - connections))
