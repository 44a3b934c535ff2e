//! The options of the Torque commands, and so of `#PBS` lines.

use super::Command::{Pbsnodes, Qdel, Qstat, Qsub};
use super::{OptionSpec, ignored, refused, supported};

const USE_SCONTROL: &str = "use `scontrol update` to drain or resume the node";

pub(super) const OPTIONS: &[OptionSpec] = &[
    // qsub
    supported(&[Qsub], "-a TIME")
        .help("Start no earlier than [[[[CC]YY]MM]DD]hhmm[.SS], or a time as for sbatch --begin."),
    supported(&[Qsub], "-A ACCOUNT").help("The account (group) to charge for the job."),
    supported(&[Qsub], "-b y|n").help("With y, the arguments are a command and not a script."),
    supported(&[Qsub], "-d FOLDER").help("Run in this folder."),
    supported(&[Qsub], "-e PATH").help("Write standard error to this file. The default is NAME.eID."),
    supported(&[Qsub], "-F ARGUMENTS").help("Pass these arguments to the script."),
    supported(&[Qsub], "-h").help("Hold the job: it does not start until you release it."),
    supported(&[Qsub], "-I").help("Open a shell in the job."),
    supported(&[Qsub], "-j oe|eo|n")
        .help("Write output and errors to one file: the output file with oe, the error file with eo."),
    supported(&[Qsub], "-J INDICES").help("Create a job array."),
    supported(&[Qsub], "-l RESOURCES").help(
        "nodes=1:ppn=N:gpus=N, select=1:ncpus=N:ngpus=N, walltime, mem, pmem, procs and similar resources.",
    ),
    supported(&[Qsub], "-m a|b|e|n")
        .help("Send email when the job fails (a), starts (b) or ends (e), or never (n)."),
    supported(&[Qsub], "-M ADDRESS").help("Send that email to this address, instead of your own."),
    supported(&[Qsub], "-N NAME").help("Name the job."),
    supported(&[Qsub], "-o PATH").help("Write standard output to this file. The default is NAME.oID."),
    supported(&[Qsub], "-p PRIORITY").help("With a value below 0, queue behind other jobs."),
    supported(&[Qsub], "-P PROJECT").help("Save this project with the job, as its wckey."),
    supported(&[Qsub], "-q QUEUE").help("Use this partition."),
    supported(&[Qsub], "-r y|n").help("Whether the job may be requeued."),
    supported(&[Qsub], "-S SHELL").help("Use this shell for a script that has no #! line."),
    supported(&[Qsub], "-t INDICES").help("Create a job array."),
    supported(&[Qsub], "-v LIST").help("Set these variables."),
    supported(&[Qsub], "-w FOLDER").help("Run in this folder."),
    supported(&[Qsub], "-W ATTRIBUTES")
        .help("depend=afterok:ID and other dependencies, block=true, umask=MASK."),
    supported(&[Qsub], "-z").help("Don't print the job's id."),
    ignored(&[Qsub], "-c CHECKPOINT"),
    ignored(&[Qsub], "-f"),
    ignored(&[Qsub], "-k KEEP"),
    ignored(&[Qsub], "-V"),
    ignored(&[Qsub], "-X"),
    refused(&[Qsub], "-C PREFIX").help("directives must start with #PBS"),
    refused(&[Qsub], "-u USER").help("a job runs as the user who submits it"),
    // qstat
    supported(&[Qstat], "-a").help("Show the wide listing."),
    supported(&[Qstat], "-f").help("Show every attribute."),
    supported(&[Qstat], "-i").help("Only waiting jobs, in the wide listing."),
    supported(&[Qstat], "-n").help("Add the node to the wide listing."),
    supported(&[Qstat], "-q").help("List the queues and their limits."),
    supported(&[Qstat], "-Q").help("List the queues and their counts."),
    supported(&[Qstat], "-r").help("Only running jobs, in the wide listing."),
    supported(&[Qstat], "-t").help("Show each task of an array on its own row."),
    supported(&[Qstat], "-u USERS").help("Only these users' jobs, in the wide listing."),
    ignored(&[Qstat], "-1"),
    refused(&[Qstat], "-x").help("Rota does not print XML; run `rota jobs --json` instead"),
    // qdel
    supported(&[Qdel], "-t INDICES").help("Only these tasks of the array."),
    ignored(&[Qdel], "-p"),
    ignored(&[Qdel], "-W DELAY"),
    // pbsnodes
    supported(&[Pbsnodes], "-l").help("List the node only if it is out of service."),
    supported(&[Pbsnodes], "-n").help("With -l, also show the reason."),
    ignored(&[Pbsnodes], "-a"),
    refused(&[Pbsnodes], "-c").help(USE_SCONTROL),
    refused(&[Pbsnodes], "-o").help(USE_SCONTROL),
    refused(&[Pbsnodes], "-r").help(USE_SCONTROL),
    refused(&[Pbsnodes], "-x").help("Rota does not print XML; run `rota status --json` instead"),
];
