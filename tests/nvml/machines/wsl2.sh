# shellcheck shell=bash
# Two GeForces under WSL2. Addresses and ids are made up.

# NVML gives no device number there, and every card is behind /dev/dxg: github.com/NVIDIA/k8s-device-plugin/issues/332
driver 560.94
nvidia_card name="NVIDIA GeForce RTX 3090" mebibytes=24576 bus=00000000:01:00.0 uuid="GPU-$(uuid 1)"
nvidia_card name="NVIDIA GeForce RTX 4090" mebibytes=24564 bus=00000000:02:00.0 uuid="GPU-$(uuid 2)"
device dxg 10 127
