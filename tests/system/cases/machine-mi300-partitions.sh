# Every partition of an MI300 is a GPU of its own.
# user: root
# limit: 600
# shellcheck source=tests/nvml/describe.sh
. "$TESTS/nvml/describe.sh"
on_machine mi300-partitions
configure <<<'mode = "fence"'
check | sed -n '1p;$p'
start_guarded
login bob ./cards.sh
echo "-- a stray takes one partition"
occupy bob none python
put "/sys/class/kfd/kfd/proc/$(pid python)/vram_5000" $((6 << 30))
put "/sys/class/kfd/kfd/proc/$(pid python)/vram_5001" 4096
await_seen '0 bob python stray'
seen
job --gpus 1
job --gpus mi300x_cpx:2
rota doctor 2>/dev/null | grep 'one GPU' | tr -s ' ' | sed -E 's/job [0-9]+/job N/'
echo "-- a card that is too hot takes its partitions with it"
put /sys/bus/pci/devices/0000:25:00.0/hwmon/hwmon1/temp2_input 100000
await eval 'outages | grep limit'
outages | jq -c 'group_by(.) | map([.[0], length])'
