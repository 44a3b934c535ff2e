# shellcheck shell=bash
# Two MI300Xs, each in eight partitions (CPX mode).

# The properties of a partition are those of a real machine's, which has the first card at 05:00.0:
# testdata/topo-mi300-cpx in github.com/ROCm/k8s-device-plugin. There, location_id ends with the partition's number.
nodes=/sys/class/kfd/kfd/topology/nodes
put $nodes/0/properties 'cpu_cores_count 96' 'simd_count 0' 'drm_render_minor 0'
for card in 0 1; do
  bus=$((0x05 + 0x20 * card))
  folder=/sys/bus/pci/devices/$(printf 0000:%02x:00.0 $bus)
  # These files are described in the kernel's Documentation/gpu/amdgpu.
  put "$folder/product_name" 'AMD Instinct MI300X OAM'
  put "$folder/unique_id" "e3aa1b2c3d4e5f0$card"
  put "$folder/mem_info_vram_total" $((192 << 30))
  put "$folder/current_compute_partition" CPX
  put "$folder/hwmon/hwmon$card/temp2_input" 41000
  put "$folder/hwmon/hwmon$card/temp2_crit" 100000
  for part in {0..7}; do
    n=$((8 * card + part))
    put "$nodes/$((n + 1))/properties" 'simd_count 152' 'gfx_target_version 90402' "location_id $((bus << 8 | part))" 'domain 0' \
      "drm_render_minor $((128 + n))" "unique_id 1640494664989747563$card" 'num_xcc 1'
    put "$nodes/$((n + 1))/mem_banks/0/properties" "size_in_bytes $((24 << 30))"
    put "$nodes/$((n + 1))/gpu_id" $((5000 + n))
    device "dri/renderD$((128 + n))" 226 $((128 + n))
  done
  # Partitions after the first are platform devices without a vendor: github.com/ROCm/k8s-device-plugin/issues/157
  put "/sys/class/drm/renderD$((128 + 8 * card))/device/vendor" 0x1002
done
device kfd 238 0
