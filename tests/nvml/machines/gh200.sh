# shellcheck shell=bash
# A Grace Hopper with its GPU as one MIG slice. Addresses and ids are made up.

driver 570.124.06

# The GPU has 96 GB: docs.nvidia.com/datacenter/tesla/mig-user-guide/supported-gpus.html
# nvml.h: that memory is also a NUMA node of the kernel's, which nvmlDeviceGetNumaNodeId names.
# nvml.h: from Hopper on, nvmlGpmMigSampleGet measures a slice.
nvidia_card name="NVIDIA GH200 480GB" mebibytes=97871 bus=00000009:01:00.0 minor=0 uuid="GPU-$(uuid 0)" own_numa=1 counters=yes
mig_slice name="NVIDIA GH200 480GB MIG 7g.96gb" mebibytes=95232 instance=0 uuid="MIG-$(uuid 1)"
cover /proc/meminfo "MemTotal: $(((480 + 96) << 20)) kB"
put /sys/devices/system/node/node1/cpulist ''
put /sys/devices/system/node/node1/meminfo "Node 1 MemTotal: $((96 << 20)) kB"

cover /proc/devices 'Character devices:' '195 nvidia' '237 nvidia-caps'
put /proc/driver/nvidia-caps/mig-minors 'gpu0/gi0/access 3' 'gpu0/gi0/ci0/access 4'
