# shellcheck shell=bash
# Two A100s, the first of which is cut into three MIG slices. Addresses and ids are made up.

driver 550.144.03

# The profiles and their names: docs.nvidia.com/datacenter/tesla/mig-user-guide/mig-device-names.html
# nvml.h: a slice has memory and processes of its own, and no utilisation.
nvidia_card name="NVIDIA A100-SXM4-40GB" mebibytes=40960 bus=00000000:07:00.0 minor=0 uuid="GPU-$(uuid 0)"
mig_slice name="NVIDIA A100-SXM4-40GB MIG 3g.20gb" mebibytes=19968 instance=2 uuid="MIG-$(uuid 2)"
mig_slice name="NVIDIA A100-SXM4-40GB MIG 1g.5gb" mebibytes=4864 instance=7 uuid="MIG-$(uuid 7)"
mig_slice name="NVIDIA A100-SXM4-40GB MIG 1g.5gb" mebibytes=4864 instance=8 uuid="MIG-$(uuid 8)"
nvidia_card name="NVIDIA A100-SXM4-40GB" mebibytes=40960 bus=00000000:0F:00.0 minor=1 uuid="GPU-$(uuid 1)"

# Each instance is opened through two capability devices, whose numbers this table gives:
# "Device Nodes and Capabilities" in NVIDIA's MIG user guide
cover /proc/devices 'Character devices:' '195 nvidia' '237 nvidia-caps'
table=('config 1' 'monitor 2')
for instance in 2 7 8; do
  minor=$((3 + 9 * instance))
  table+=("gpu0/gi$instance/access $minor" "gpu0/gi$instance/ci0/access $((minor + 1))")
  device "nvidia-caps/nvidia-cap$minor" 237 $minor
  device "nvidia-caps/nvidia-cap$((minor + 1))" 237 $((minor + 1))
done
put /proc/driver/nvidia-caps/mig-minors "${table[@]}"
