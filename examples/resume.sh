#!/bin/bash
# A job that needs longer than its time limit. Shortly before the limit, Rota sends it SIGUSR1.
# The job saves a checkpoint and exits, and Rota puts it back in the queue.
#SBATCH --job-name=resume
#SBATCH --mem=100M
#SBATCH --time=00:01:00
#SBATCH --output=logs/%x-%j.out
#ROTA --resume

checkpoint=checkpoint-$SLURM_JOB_ID
step=$(cat "$checkpoint" 2>/dev/null || echo 0)
trap 'echo "$step" >"$checkpoint"; echo "saved at step $step"; exit' USR1

echo "starting at step $step"
while ((step < 120)); do
  sleep 1
  ((step += 1))
done
rm -f "$checkpoint"
echo "done"
