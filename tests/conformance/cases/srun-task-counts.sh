# The counts of tasks by which frameworks tell how many copies of a program were started.
program show <<'END'
#!/bin/sh
[ "${SLURM_PROCID:-0}" != 0 ] || echo "$1: tasks=${SLURM_NTASKS-unset} per-node=${SLURM_NTASKS_PER_NODE-unset} cards=$(./gpus)"
END
srun -Q --gres=gpu:2 ./show 'srun'
srun -Q --gres=gpu:2 -n 2 ./show 'srun -n 2'
srun -Q --gres=gpu:2 --ntasks-per-node=2 ./show 'srun --ntasks-per-node=2'
submit A -o a.log --gres=gpu:2 --ntasks-per-node=2 --wrap "./show 'a script with --ntasks-per-node=2'
  srun ./show '  its srun'
  srun -n 1 ./show '  its srun -n 1' 2>/dev/null
  srun --ntasks-per-node=1 -n 1 ./show '  its srun --ntasks-per-node=1 -n 1'"
submit B -o b.log --gres=gpu:2 --mincpus=2 --wrap "./show 'a script with no count of tasks'
  srun --ntasks-per-node=2 ./show '  its srun --ntasks-per-node=2'"
finish $A $B
cat a.log b.log
