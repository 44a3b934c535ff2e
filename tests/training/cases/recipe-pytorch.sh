# The recipe for PyTorch, as it is written.
# user: root
# limit: 1200
# shellcheck source=tests/training/recipes.sh
. "$TESTS/training/recipes.sh"

open_recipe pytorch
save_block train.py
run_block 'python train.py'
run_block --resume
take_yield 2
continues_from 2 "$(log_of 2 | sed -n 's/^saved step //p')"
run_block --param
check "the sweep's table has a result for each setting, and the largest rate is the best"
as ada rota show --sort loss --csv | sed -E 's/,[0-9.]+,[0-9.]+$/,SECONDS,LOSS/'
save_block train_ddp.py
run_block torchrun
check "it saved the model"
basename -a ~ada/pytorch-example/*.pt
