#!/bin/bash
# A job script with Torque (PBS) options. Submit it with `qsub torque.sh`.
#PBS -N torque
#PBS -l nodes=1:ppn=2,walltime=00:10:00,mem=100mb
#PBS -j oe

cd "$PBS_O_WORKDIR" || exit
echo "Job $PBS_JOBID has $(wc -l <"$PBS_NODEFILE") slots."
