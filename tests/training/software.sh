# shellcheck shell=bash
# Installs PyTorch and Lightning once, where every user can run them, and names that folder in PYTORCH. Source this file.
export PYTORCH=/var/tmp/rota-pytorch
install_pytorch() (
  umask 022
  mkdir -p "$PYTORCH" && [[ -O $PYTORCH && ! -L $PYTORCH ]] || exit
  [ ! -e "$PYTORCH/is-installed" ] || exit 0
  command -v micromamba >/dev/null || { echo "PyTorch for the CPU comes from conda-forge: put micromamba on PATH" >&2; exit 1; }
  echo "installing PyTorch and Lightning in $PYTORCH" >&2
  micromamba create -qy --always-copy -p "$PYTORCH/conda" -c conda-forge pytorch-cpu lightning >&2 || exit
  # The lab's users can't save compiled modules there, and each import would take three times as long.
  "$PYTORCH/conda/bin/python" -E -c 'import lightning, pytorch_lightning, torch._dynamo, torch.distributed.run' &&
    touch "$PYTORCH/is-installed"
)
