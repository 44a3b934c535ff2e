# shellcheck shell=bash
# Installs PyTorch and the libraries of the recipes once, where every user can run them, and names that folder in PYTORCH.
# Source this file.
export PYTORCH=/var/tmp/rota-pytorch
install_pytorch() (
  # conda-forge's Gradio needs pytz, and does not say so.
  local packages=(pytorch-cpu lightning transformers accelerate gradio pytz)
  umask 022
  mkdir -p "$PYTORCH" && [[ -O $PYTORCH && ! -L $PYTORCH ]] || exit
  ! grep -qsxF "${packages[*]}" "$PYTORCH/is-installed" || exit 0
  from_conda_forge "$PYTORCH/conda" "${packages[@]}" || exit
  # The lab's users can't save compiled modules there, and each import would take three times as long.
  "$PYTORCH/conda/bin/python" -E -c 'import gradio, lightning, pytorch_lightning, torch._dynamo, torch.distributed.run
from transformers import GPT2LMHeadModel, Trainer, pipeline' && echo "${packages[*]}" >"$PYTORCH/is-installed"
)
