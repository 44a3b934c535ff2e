# shellcheck shell=bash
# A DGX Spark, whose GPU has no memory of its own. The UUID is made up.

# The driver, the name, the address and MemTotal, and that NVML does not support asking for the card's memory:
# github.com/XuehaiPan/nvitop/pull/208
# It does list each process with its memory: github.com/Syllo/nvtop/issues/426
driver 580.173.02
nvidia_card name="NVIDIA GB10" bus=0000000F:01:00.0 minor=0 uuid="GPU-$(uuid 0)"
cover /proc/meminfo 'MemTotal:       127600748 kB' 'MemAvailable:   118566368 kB'
