# shellcheck shell=bash
# Each way into a job with two GPUs, as the table in docs/users/variables.md has them.
# The case supplies `./report FILE`, which writes to FILE what it finds.

GPUS=a100:2
as ada ssh-keygen -q -t ed25519 -N '' -f "$SCRATCH/key"

# found WAY: prints what the reports said, one for each task.
found() {
  await test -s seen
  await prints '' squeue -h -n 'way,shell,report,interactive,ssh-gpu'
  sort -u seen | sed "s/^/$1: /"
  rm seen
}

# script DIRECTIVES COMMAND: writes job.sh.
script() { printf '#!/bin/bash\n%s\ncd %q\n%s\n' "$1" "$SCRATCH" "$2" | program job.sh; }

# ssh_to NAME FLAG...: as the block from `rota ssh-config` does, less the connection to the server.
ssh_to() {
  as ada ssh -F /dev/null -i "$SCRATCH/key" -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR \
    -o "ProxyCommand=rota ssh-proxy $*" "$1" "cd $SCRATCH && ./report seen" 2>>ways.log
}

ways_that_rota_starts() {
  local Z
  as ada rota run -J way --gpus $GPUS -- ./report seen 2>>ways.log
  found 'rota run'
  as ada rota shell --gpus $GPUS -- ./report seen 2>>ways.log
  found 'rota shell'
  ssh_to gpu.lab --gpus $GPUS
  scancel -n ssh-gpu
  found 'SSH into a new job'

  as ada mkdir -p ~ada/.config/rota/apps
  as ada tee ~ada/.config/rota/apps/report.toml >/dev/null <<'END'
program = "sh"
arguments = ["-c", "./report seen; exec python3 -m http.server --bind 127.0.0.1 {port}"]
END
  as ada rota app start --detach report --gpus $GPUS >>ways.log 2>&1 || die "$(cat ways.log)"
  as ada rota app stop 2>>ways.log
  as ada rm ~ada/.config/rota/apps/report.toml
  found 'an app'

  submit_as ada Z -J train -o /dev/null --gres=gpu:$GPUS --ntasks-per-node=2 --wrap './park host'
  parked host
  await eval "rota jobs $Z --json | grep RUNNING"
  as ada rota shell "$Z" -- ./report seen 2>>ways.log
  found 'rota shell into a job of 2 tasks'
  ssh_to "$Z.lab"
  found 'SSH into a job of 2 tasks'
  unpark host
  finish "$Z"

  script '#PBS -N way -l nodes=1:ppn=4:gpus=2' './report seen'
  as ada qsub job.sh >>ways.log 2>&1
  found 'qsub with ppn=4'
  as ada rota run ./job.sh 2>>ways.log
  found 'rota run with #PBS ppn=4'
}

ways_of_sbatch_and_srun() {
  script "#SBATCH -J way --gres=gpu:$GPUS" './report seen'
  as ada sbatch -QW job.sh
  found 'sbatch'
  as ada sbatch -QW --ntasks-per-node=2 job.sh
  found 'sbatch --ntasks-per-node=2'
  script "#SBATCH -J way --gres=gpu:$GPUS --ntasks-per-node=2" 'srun ./report seen'
  as ada sbatch -QW job.sh
  found 'srun in that script'
  script "#SBATCH -J way --gres=gpu:$GPUS --mincpus=2" 'srun --ntasks-per-node=2 ./report seen'
  as ada sbatch -QW job.sh
  found 'srun --ntasks-per-node=2 in a script'
  as ada srun -Q -J way --gres=gpu:$GPUS ./report seen
  found 'srun'
}

# A real Slurm runs salloc's command outside the job, and has its own qsub -I.
ways_of_the_embedded_engine() {
  as ada srun -Q --gres=gpu:$GPUS bash -c './report seen'
  found 'srun bash'
  as ada salloc -Q --gres=gpu:$GPUS ./report seen
  found 'salloc'
  as ada env SHELL=/bin/sh qsub -I -N way -l nodes=1:ppn=4:gpus=2 <<<'./report seen' 2>>ways.log
  found 'qsub -I with ppn=4'
  script '#PBS -N way -l nodes=1:ppn=4:gpus=2' './report seen'
  as ada sbatch -QW job.sh
  found 'sbatch with #PBS ppn=4'
  as ada sbatch -QW --ntasks-per-node=2 job.sh
  found 'sbatch --ntasks-per-node=2 with #PBS ppn=4'
  # shellcheck disable=SC2016 # expanded in the job
  as ada srun -Q -J way --gres=gpu:$GPUS --gpu-bind=single:1 bash -c 'rota shell "$SLURM_JOB_ID" -- ./report seen'
  found 'rota shell from a task with one card'
}

# For the cases that look only at the variables.
report_variables() {
  program report <<'END'
#!/bin/sh
mps=${CUDA_MPS_PIPE_DIRECTORY#"${TMPDIR:-/tmp}"}
echo "cards=$CUDA_VISIBLE_DEVICES order=$CUDA_DEVICE_ORDER mps=${mps%"$SLURM_JOB_ID"}" \
  "tasks=${SLURM_NTASKS--} per-node=${SLURM_NTASKS_PER_NODE--} rank=${SLURM_PROCID--} step=${SLURM_STEP_ID--}" >>"$1"
END
}
