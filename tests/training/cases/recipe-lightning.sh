# The recipe for Lightning, as it is written. On the CPU, Lightning uses one process: see ways-in for two.
# user: root
# limit: 1200
# shellcheck source=tests/training/recipes.sh
. "$TESTS/training/recipes.sh"

open_recipe lightning
save_block train.py
run_block '--gpus 1'
run_block '--gpus 2'
run_block --resume
take_yield 3
checkpoint=$(find ~ada/lightning-example/rota-checkpoints -name '*.ckpt')
continues_from 3 "$("$PYTORCH/conda/bin/python" -c 'import sys, torch; print(torch.load(sys.argv[1])["global_step"])' "$checkpoint")"
