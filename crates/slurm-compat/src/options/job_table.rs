//! The options of sbatch, srun and salloc.
//!
//! Options that have no effect here are listed too, so that the same abbreviations are ambiguous as in Slurm.

use super::Command::{self, Rota, Salloc, Sbatch, Srun};
use super::{OptionSpec, ignored, refused, supported};

const ALL: &[Command] = &[Sbatch, Srun, Salloc];
const BATCH: &[Command] = &[Sbatch];
const RUN: &[Command] = &[Srun];
const ALLOC: &[Command] = &[Salloc];
const BATCH_RUN: &[Command] = &[Sbatch, Srun];
const BATCH_ALLOC: &[Command] = &[Sbatch, Salloc];
const RUN_ALLOC: &[Command] = &[Srun, Salloc];

const NO_BUFFERS: &str = "Rota does not support burst buffers";
const NO_CLOCKS: &str = "jobs cannot change the CPU or GPU frequency";
const NO_HOOKS: &str = "run that program from your script instead";
const AS_YOURSELF: &str = "a job runs as the user who submits it; use sudo or newgrp";

pub(super) const OPTIONS: &[OptionSpec] = &[
    // Supported options.
    supported(ALL, "-A, --account=NAME")
        .help("The account (group) to charge for the job.")
        .variable("ACCOUNT"),
    supported(BATCH, "-a, --array=INDICES")
        .help("Create a job array, such as '0-9', '1,5,9' or '0-99:3'. Add %N to run N tasks at a time.")
        .variable("ARRAY_INX"),
    supported(BATCH_RUN, "-b, --begin=TIME")
        .help("Start no earlier than this: 16:00, now+1hour, 2027-01-31T09:00."),
    supported(ALLOC, "--begin=TIME").help("Start no earlier than this: 16:00, now+1hour, 2027-01-31T09:00."),
    supported(ALL, "-D, --chdir=FOLDER").help("Run in this folder."),
    supported(ALL, "-M, --clusters=NAMES")
        .help("Use this cluster. Rota reaches another cluster through SSH.")
        .aliases(&["cluster"])
        .variable("CLUSTERS"),
    supported(ALL, "--comment=TEXT").help("Save a comment with the job."),
    supported(ALL, "-C, --constraint=FEATURES")
        .help("Require these features. GPU types are features, so 'a100|h100' accepts either type.")
        .variable("CONSTRAINT"),
    supported(ALL, "--cpus-per-gpu=N").help("CPUs for each GPU.").variable("CPUS_PER_GPU"),
    supported(BATCH_ALLOC, "-c, --cpus-per-task=N").help("CPUs for each task."),
    supported(RUN, "-c, --cpus-per-task=N")
        .help("CPUs for each task. By default, a step uses the job's value.")
        .exact_variable("SRUN_CPUS_PER_TASK"),
    supported(ALL, "--deadline=TIME").help("Cancel the job if it cannot end by this time."),
    supported(ALL, "-d, --dependency=LIST")
        .help("Wait for other jobs: after, afterany, afterok, afternotok, aftercorr, singleton."),
    supported(BATCH, "-e, --error=PATTERN").help("Write standard error to this file.").variable("ERROR"),
    supported(RUN, "-e, --error=PATTERN").help("Write standard error to this file.").variable("STDERRMODE"),
    supported(RUN, "--exact")
        .help("Use only the CPUs that the step's tasks need, so that several steps can run at once.")
        .variable("EXACT"),
    supported(ALL, "-x, --exclude=NODES")
        .help("Do not use these nodes. The job is refused if the list contains the only node."),
    supported(ALL, "--exclusive[=user|mcs]")
        .help("Use the whole machine. For a step, the same as --exact.")
        .variable("EXCLUSIVE"),
    supported(BATCH, "--export=LIST")
        .help("Environment variables for the job: ALL, NONE, or a list of names and NAME=value.")
        .variable("EXPORT"),
    supported(RUN, "--export=LIST")
        .help("Environment variables for the job: ALL, NONE, or a list of names and NAME=value.")
        .variable("EXPORT_ENV"),
    supported(ALL, "--gpu-bind=HOW")
        .help("Show each task some of the GPUs: per_task:N, single:N, map_gpu:LIST, closest, none.")
        .variable("GPU_BIND"),
    supported(ALL, "-G, --gpus=[TYPE:]N").help("Total number of GPUs.").variable("GPUS"),
    supported(ALL, "--gpus-per-node=[TYPE:]N").help("GPUs on the node.").variable("GPUS_PER_NODE"),
    supported(ALL, "--gpus-per-socket=[TYPE:]N").help("GPUs for each socket. The node counts as one socket."),
    supported(ALL, "--gpus-per-task=[TYPE:]N")
        .help("GPUs for each task. A task sees only its own GPUs.")
        .variable("GPUS_PER_TASK"),
    supported(ALL, "--gres=gpu[:TYPE][:N]").help("GPUs on the node, or none.").variable("GRES"),
    supported(ALL, "-H, --hold").help("Hold the job: it does not start until you release it."),
    supported(BATCH, "--ignore-pbs").help("Ignore #PBS lines.").variable("IGNORE_PBS"),
    supported(RUN_ALLOC, "-I, --immediate[=SECONDS]")
        .help("Exit if the resources are not free immediately, or within this time.")
        .variable("IMMEDIATE"),
    supported(BATCH, "-i, --input=PATTERN").help("Read standard input from this file.").variable("INPUT"),
    supported(RUN, "-i, --input=PATTERN")
        .help("Read standard input from this file; or give all, none, or the rank that gets the input.")
        .variable("STDINMODE"),
    supported(ALL, "-J, --job-name=NAME").help("Name the job or step.").variable("JOB_NAME"),
    supported(RUN, "--jobid=JOB").help("Run as a step of this job."),
    supported(RUN, "-K, --kill-on-bad-exit[=0|1]")
        .help("Stop the step when a task fails.")
        .variable("KILL_BAD_EXIT"),
    supported(BATCH, "--kill-on-invalid-dep=yes|no")
        .help("Cancel the job if its dependency can never be met."),
    supported(RUN, "-l, --label").help("Put the task's rank before each line.").variable("LABELIO"),
    supported(ALL, "--mail-type=EVENTS")
        .help("Send email for these events: BEGIN, END, FAIL, REQUEUE, TIME_LIMIT_80, ALL and so on."),
    supported(ALL, "--mail-user=ADDRESS").help("Send that email to this address, instead of your own."),
    supported(ALL, "--mem=SIZE")
        .help("Total memory. 0 means all the memory of the machine.")
        .variable("MEM_PER_NODE"),
    supported(ALL, "--mem-per-cpu=SIZE").help("Memory for each CPU.").variable("MEM_PER_CPU"),
    supported(ALL, "--mem-per-gpu=SIZE").help("Main memory for each GPU.").variable("MEM_PER_GPU"),
    supported(ALL, "--mincpus=N").help("At least this many CPUs."),
    supported(RUN, "--mpi=none|pmi2|list")
        .help("With pmi2, the tasks are the ranks of one MPI program.")
        .variable("MPI_TYPE"),
    supported(RUN, "--multi-prog").help("Read each task's command from the file given as the command."),
    supported(ALL, "--nice[=N]")
        .help("Queue behind jobs that have a lower value. Only administrators can use a value below 0."),
    supported(BATCH, "--no-requeue").help("Never requeue the job.").variable("NO_REQUEUE"),
    supported(ALLOC, "--no-shell").help("Exit, but keep the resources for later srun --jobid commands."),
    supported(ALL, "-w, --nodelist=NODES")
        .help("Use these nodes. The job is refused if the list names another node."),
    supported(ALL, "-N, --nodes=MIN[-MAX]")
        .help("The number of nodes. The job is refused if it needs more than one."),
    supported(BATCH_ALLOC, "-n, --ntasks=N").help("The number of tasks."),
    supported(RUN, "-n, --ntasks=N").help("The number of tasks.").variable("NTASKS"),
    supported(ALL, "--ntasks-per-gpu=N").help("Tasks for each GPU."),
    supported(ALL, "--ntasks-per-node=N").help("Tasks on the node.").aliases(&["tasks-per-node"]),
    supported(BATCH_RUN, "--open-mode=append|truncate")
        .help("What to do if the output file already exists.")
        .variable("OPEN_MODE"),
    supported(BATCH, "-o, --output=PATTERN")
        .help("Write standard output to this file. A missing folder is created.")
        .variable("OUTPUT"),
    supported(RUN, "-o, --output=PATTERN")
        .help("Write standard output to this file; or give none, or the rank whose output to show.")
        .variable("STDOUTMODE"),
    supported(ALL, "-O, --overcommit").help("Let the tasks share one task's CPUs.").variable("OVERCOMMIT"),
    supported(RUN, "--overlap").help("Share CPUs and GPUs with the job's other steps.").variable("OVERLAP"),
    supported(BATCH, "--parsable").help("Print only the job's id."),
    supported(ALL, "-p, --partition=NAMES")
        .help("Use the first of these partitions that can run the job.")
        .variable("PARTITION"),
    supported(RUN, "-E, --preserve-env").help("Leave SLURM_NTASKS as the job set it."),
    supported(BATCH_RUN, "--propagate[=LIMITS]")
        .help("Pass only these ulimits to the job, or ALL or NONE. The default is all except MEMLOCK."),
    supported(RUN, "--pty").help("Run the first task on a terminal."),
    supported(ALL, "-q, --qos=NAME")
        .help(
            "A named set of limits: normal, spare (to borrow idle booked GPUs), or a QOS of this lab. Any \
             other name gives a warning.",
        )
        .variable("QOS"),
    supported(ALL, "--reservation=NAME")
        .help("Run only in your booking with this name or number.")
        .variable("RESERVATION"),
    supported(ALL, "-Q, --quiet").help("Print only errors."),
    supported(BATCH, "--requeue").help("Also requeue the job if its machine fails.").variable("REQUEUE"),
    supported(ALL, "--signal=[B:]SIG[@SECONDS]")
        .help("Signal the steps, or with B: the script, before the time limit.")
        .variable("SIGNAL"),
    supported(BATCH_RUN, "--test-only").help("Show when the job would start, and do not submit it."),
    supported(ALL, "-t, --time=LIMIT")
        .help("The time limit: minutes, H:M:S or D-H:M:S.")
        .variable("TIMELIMIT"),
    supported(ALL, "--time-min=LIMIT")
        .help("Accept a time limit as short as this, if the job can then start sooner."),
    supported(ALL, "--tres-per-task=LIST").help("cpu=N and gres/gpu=N for each task."),
    supported(BATCH, "-W, --wait")
        .help("Wait until the job ends, and exit with the job's exit status.")
        .variable("WAIT"),
    supported(RUN, "-W, --wait=SECONDS")
        .help("Stop the step this long after its first task ends.")
        .variable("WAIT"),
    supported(ALL, "--wckey=KEY").help("Save this key with the job.").variable("WCKEY"),
    supported(BATCH, "--wrap=COMMAND").help("Run this command with sh, instead of a script."),
    // Rota's own options, for #ROTA lines.
    supported(&[Rota], "--gpu-memory=SIZE").help("Use only GPUs with at least this much memory."),
    supported(&[Rota], "--gpu-share=SIZE")
        .help("Use only this much memory of one GPU, and share the GPU with other jobs."),
    supported(&[Rota], "--resume[=N]")
        .help("Signal the job before its time limit, and requeue it up to N times (default: 10)."),
    supported(&[Rota], "--no-pause").help("Never pause the job for the express lane."),
    supported(&[Rota], "--snapshot").help("Run from a copy of your code, taken when you submit the job."),
    supported(&[Rota], "--module=NAMES").help("Load these software modules, as `module load` does."),
    supported(&[Rota], "--conda=NAME").help("Activate this conda environment."),
    supported(&[Rota], "--venv=NAME").help("Activate this venv."),
    supported(&[Rota], "--workspace=NAME").help("Run in your workspace with this name."),
    supported(&[Rota], "--container=IMAGE").help("Run in this OCI image or SIF file."),
    supported(&[Rota], "--mount=NAMES").help("Mount these remote folders (see `rota mount`)."),
    // Options without effect on one machine.
    ignored(RUN, "--accel-bind=HOW"),
    ignored(ALL, "--acctg-freq=LIST"),
    ignored(BATCH, "--batch=FEATURES"),
    ignored(RUN, "--bcast[=PATH]"),
    ignored(RUN, "--bcast-exclude=LIST"),
    ignored(ALLOC, "--bell"),
    ignored(ALL, "--cluster-constraint=FEATURES"),
    ignored(RUN, "--compress[=TYPE]"),
    ignored(ALL, "--contiguous"),
    ignored(ALL, "-S, --core-spec=N"),
    ignored(ALL, "--cores-per-socket=N"),
    ignored(RUN, "--cpu-bind=HOW").aliases(&["cpu_bind"]),
    ignored(ALL, "--delay-boot=MINUTES"),
    ignored(RUN, "-X, --disable-status"),
    ignored(ALL, "-m, --distribution=HOW"),
    ignored(ALL, "-B, --extra-node-info=S:C:T"),
    ignored(BATCH_ALLOC, "--get-user-env[=HOW]"),
    ignored(ALL, "--gres-flags=FLAGS"),
    ignored(ALL, "--hint=HINT"),
    ignored(ALLOC, "-K, --kill-command[=SIG]"),
    ignored(ALL, "--mcs-label=LABEL"),
    ignored(ALL, "--mem-bind=HOW").aliases(&["mem_bind"]),
    ignored(RUN, "--msg-timeout=SECONDS"),
    ignored(ALL, "--network=TYPE"),
    ignored(ALLOC, "--no-bell"),
    ignored(ALL, "-k, --no-kill[=off]"),
    ignored(ALL, "--ntasks-per-core=N"),
    ignored(ALL, "--ntasks-per-socket=N"),
    ignored(ALL, "-s, --oversubscribe"),
    ignored(ALL, "--power=FLAGS"),
    ignored(ALL, "--prefer=FEATURES"),
    ignored(ALL, "--profile=LIST"),
    ignored(RUN, "--quit-on-interrupt"),
    ignored(RUN, "-r, --relative=N"),
    ignored(RUN, "--resv-ports[=N]"),
    ignored(RUN, "--send-libs[=yes|no]"),
    ignored(RUN, "--slurmd-debug=LEVEL"),
    ignored(ALL, "--sockets-per-node=N"),
    ignored(ALL, "--spread-job"),
    ignored(ALL, "--switches=N"),
    ignored(ALL, "--thread-spec=N"),
    ignored(RUN, "-T, --threads=N"),
    ignored(ALL, "--threads-per-core=N"),
    ignored(ALL, "--tmp=SIZE"),
    ignored(RUN, "-u, --unbuffered"),
    ignored(ALL, "--use-min-nodes"),
    ignored(BATCH_ALLOC, "--wait-all-nodes=0|1"),
    ignored(RUN_ALLOC, "--x11[=WHICH]"),
    // Refused options.
    refused(ALL, "--bb=SPEC").help(NO_BUFFERS),
    refused(ALL, "--bbf=FILE").help(NO_BUFFERS),
    refused(ALL, "--container=BUNDLE")
        .help("run `rota run --container IMAGE`, or put #ROTA --container IMAGE in your script")
        .variable("CONTAINER"),
    refused(ALL, "--cpu-freq=FREQUENCY").help(NO_CLOCKS),
    refused(RUN, "--epilog=PROGRAM").help(NO_HOOKS),
    refused(BATCH, "--export-file=FILE").help("use --export"),
    refused(ALL, "--gid=GROUP").help(AS_YOURSELF),
    refused(ALL, "--gpu-freq=FREQUENCY").help(NO_CLOCKS).variable("GPU_FREQ"),
    refused(RUN, "--het-group=LIST").help("Rota does not support heterogeneous jobs"),
    refused(ALL, "-L, --licenses=LIST").help("Rota does not count software licences"),
    refused(RUN, "-Z, --no-allocate").help("every command must run inside a job"),
    refused(ALL, "-F, --nodefile=FILE").help("there is only one node, so remove this option"),
    refused(ALL, "--priority=N").help("use --nice"),
    refused(RUN, "--prolog=PROGRAM").help(NO_HOOKS),
    refused(ALL, "--reboot").help("a job can't reboot a shared machine"),
    refused(RUN, "--task-epilog=PROGRAM").help(NO_HOOKS),
    refused(RUN, "--task-prolog=PROGRAM").help(NO_HOOKS),
    refused(ALL, "--uid=USER").help(AS_YOURSELF),
];
