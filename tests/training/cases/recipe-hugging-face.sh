# The recipe for Hugging Face, as it is written. It downloads a model of 350 MB from huggingface.co.
# user: root
# limit: 1200
# shellcheck source=tests/training/recipes.sh
. "$TESTS/training/recipes.sh"

open_recipe hugging-face
substitute /scratch "$SCRATCH/scratch" "the lab has no /scratch"
install -d -m 1777 scratch
run_block HF_HOME
run_block train.txt
save_block finetune.py
run_block '--steps 2'
check "the model was downloaded to HF_HOME, and not to the home"
find scratch ~ada -name 'models--*' -not -path '*/.locks/*'
check "the fine-tuned model is saved"
find ~ada/finetune-example/test/final -name '*.safetensors' -printf '%f\n'
run_block --resume
take_yield 2
continues_from 2 "$(log_of 2 | sed -n 's/^saving step //p')"
