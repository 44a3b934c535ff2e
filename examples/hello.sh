#!/bin/bash
# A first job, with no GPU. Submit it with `sbatch hello.sh`; its output goes to slurm-ID.out.
#SBATCH --job-name=hello
#SBATCH --time=00:05:00
#SBATCH --mem=100M

echo "Hello from job $SLURM_JOB_ID on $SLURMD_NODENAME, with $SLURM_CPUS_ON_NODE CPU."
