#!/bin/bash
# A sweep over six learning rates. Each task gets its own GPU, and two tasks run at a time.
#SBATCH --job-name=sweep
#SBATCH --array=0-5%2
#SBATCH --gres=gpu:1
#SBATCH --mem=100M
#SBATCH --time=00:30:00
#SBATCH --output=logs/%x-%A_%a.out

rates=(0.3 0.1 0.03 0.01 0.003 0.001)
echo "Learning rate ${rates[$SLURM_ARRAY_TASK_ID]} on GPU $CUDA_VISIBLE_DEVICES"
sleep 8
