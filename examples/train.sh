#!/bin/bash
# A training job with one GPU. Replace the loop with your own program.
#SBATCH --job-name=train
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=2
#SBATCH --mem=200M
#SBATCH --time=01:00:00
#SBATCH --output=logs/%x-%j.out

echo "Training on GPU $CUDA_VISIBLE_DEVICES"
for epoch in $(seq 20); do
  echo "epoch $epoch of 20"
  sleep 2
done
