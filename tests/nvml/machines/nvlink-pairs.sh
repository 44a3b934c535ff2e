# shellcheck shell=bash
# Four RTX A6000s on two sockets, joined in pairs by NVLink bridges, and a T400 for the monitor. Addresses and ids are made up.

driver 470.256.02 # Old enough to lack nvmlDeviceGetMemoryInfo_v2, which nvml.h gained with driver 510

# An A6000 has 49140 MiB: github.com/noonghunna/club-3090/issues/1047
# NVML lists cards by address, while device numbers go by the order of probing: github.com/NVIDIA/nvidia-docker/issues/376
# That the two differ on real servers: github.com/PrincetonUniversity/jobstats/issues/34
# NVML shows a bridge as links that each name the other card's address: nvmlDeviceGetNvLinkRemotePciInfo_v2 in nvml.h
a6000() {
  nvidia_card name="NVIDIA RTX A6000" mebibytes=49140 bus="00000000:$1:00.0" minor="$2" uuid="GPU-$(uuid "$2")" \
    numa="$3" nvlinks=4 nvlink_to="00000000:$4:00.0"
  put "/sys/bus/pci/devices/0000:${1,,}:00.0/local_cpulist" "$3"
}
# The name is in the driver's table: g_nv_name_released.h in github.com/NVIDIA/open-gpu-kernel-modules
nvidia_card name="NVIDIA T400 4GB" mebibytes=4096 bus=00000000:02:00.0 minor=4 uuid="GPU-$(uuid 4)" numa=0 display=on
# The bridges cross the sockets, so that neither numbers nor PCIe give the pairs away.
a6000 17 2 0 B1
a6000 31 3 0 CA
a6000 B1 0 1 17
a6000 CA 1 1 31
