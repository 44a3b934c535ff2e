# shellcheck shell=bash
# A Ryzen 7000 with two GeForce RTX 4090s, the first of which shows the desktop. Addresses and ids are made up.

driver 580.126.20 # As with the RTX 4090s of github.com/noonghunna/club-3090/issues/46
# nvml.h: nvmlDeviceGetDisplayActive says whether a display is initialised on a card.
nvidia_card name="NVIDIA GeForce RTX 4090" mebibytes=24564 bus=00000000:01:00.0 minor=0 uuid="GPU-$(uuid 1)" display=on
nvidia_card name="NVIDIA GeForce RTX 4090" mebibytes=24564 bus=00000000:03:00.0 minor=1 uuid="GPU-$(uuid 2)"

# The CPU's own graphics is a node of AMD's compute driver: github.com/ROCm/k8s-device-plugin/issues/130
nodes=/sys/class/kfd/kfd/topology/nodes graphics=/sys/bus/pci/devices/0000:13:00.0
put $nodes/0/properties 'cpu_cores_count 32' 'simd_count 0' 'drm_render_minor 0'
# It is a gfx1036, which LLVM's "User Guide for AMDGPU Backend" lists as an APU.
put $nodes/1/properties 'simd_count 4' 'gfx_target_version 100306' 'location_id 4864' 'domain 0' 'drm_render_minor 130'
put /sys/class/drm/renderD130/device/vendor 0x1002
# An APU has little VRAM, and keeps the rest in GTT: github.com/Syllo/nvtop/pull/492
put $graphics/mem_info_vram_total $((512 << 20))
put $graphics/mem_info_gtt_total $((32 << 30))
device dri/renderD130 226 130
