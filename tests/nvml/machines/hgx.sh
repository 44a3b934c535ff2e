# shellcheck shell=bash
# An HGX with eight A100s just after a boot: persistence mode is off, and the fabric manager is not ready.
# Addresses and ids are made up.

driver 580.126.09 # As on the HGX machines of github.com/huggingface/huggingface_hub/issues/4128

# Every pair has 12 NVLinks, through NVSwitches, and two cards share each PCIe switch and NUMA node:
# github.com/NVIDIA/nccl/issues/1505
# Without persistence mode, each card takes 1 to 3 s to wake: docs.nvidia.com/deploy/driver-persistence/overview.html
for n in {0..7}; do
  nvidia_card name="NVIDIA A100-SXM4-80GB" mebibytes=81920 bus="00000000:${n}7:00.0" minor="$n" uuid="GPU-$(uuid "$n")" \
    switch=$((n / 2)) numa=$((n / 2)) nvlinks=12 wakes_in=1000
done

# Until the fabric manager has run, nvidia-smi works and CUDA fails with 802: github.com/huggingface/huggingface_hub/issues/4134
echo 802 >cards/cuda-error
