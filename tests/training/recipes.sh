# shellcheck shell=bash
# For the cases that run the manual's recipes. ada is the reader, and `laptop` reaches her server as "lab".

unshare_case --uts
hostname lab
# torchrun looks up the machine's name. This file is the lab's own.
echo '127.0.0.1 lab' >>/etc/hosts
# shellcheck source=tests/apps/laptop.sh
. "$TESTS/apps/laptop.sh"
# shellcheck source=tests/manual/lib.sh
. "$TESTS/manual/lib.sh"
# shellcheck disable=SC2034 # for await, and for the site
PATIENCE=300 MEMORY_PER_CPU=1000M
export OMP_NUM_THREADS=1 GRADIO_ANALYTICS_ENABLED=False
site

# open_recipe NAME: opens the page, and runs its first block, which installs the packages.
open_recipe() {
  open_page "docs/recipes/$1.md"
  reader login ada
  reader_runs "cd; PATH=$PYTORCH/conda/bin:\$PATH"
  substitute '-m venv' '-m venv --system-site-packages' "PyTorch for the CPU is installed already, and is much smaller"
  run_block 'pip install'
}

log_of() { quietly as ada rota logs "$1"; }
starts_of() { log_of "$1" | count_matches '^starting at step'; }
await_starts() { await prints "$2" starts_of "$1"; }

# take_yield JOB: runs the blocks that have the job yield, show its log and cancel it, each when a reader would.
take_yield() {
  await_starts "$1" 1
  run_block 'rota yield'
  await_starts "$1" 2
  run_block 'rota logs'
  settle "$1"
}

# continues_from JOB STEP: says whether the job's second attempt started at that step.
continues_from() {
  check "the second attempt starts at the saved step"
  log_of "$1" | sed -n 's/^starting at step //p' | sed "1d; s/^$2\$/yes/"
  check "that is not the beginning"
  if (($2 > 0)); then echo yes; else echo no; fi
}
