//! The options of the Slurm commands that list and control jobs.

use super::Command::{
    Sacct, Sacctmgr, Sattach, Scancel, Scontrol, Sinfo, Sprio, Squeue, Sreport, Sshare, Sstat,
};
use super::{OptionSpec, ignored, refused, supported};

const NO_SCHEMA: &str = "in Slurm 22.05, only squeue, sinfo and sacct have this option";

pub(super) const OPTIONS: &[OptionSpec] = &[
    // Options that several commands share.
    supported(&[Scancel, Squeue, Sinfo, Sacct, Sshare, Sprio, Scontrol, Sreport], "-M, --clusters=NAMES")
        .help("Use this cluster. Rota reaches another cluster through SSH.")
        .aliases(&["cluster"]),
    supported(&[Squeue, Sinfo, Sprio], "-h, --noheader").help("Do not print the header line."),
    supported(&[Sacct, Sstat, Sshare, Sacctmgr, Sreport], "-n, --noheader")
        .help("Do not print the header line."),
    supported(&[Sacct, Sstat, Sshare, Sacctmgr, Sreport], "-p, --parsable").help("End each field with a |."),
    supported(&[Sacct, Sstat, Sshare, Sacctmgr, Sreport], "-P, --parsable2")
        .help("Separate the fields with a |."),
    supported(&[Sacct, Sstat, Sshare], "-e, --helpformat").help("List the fields."),
    supported(&[Squeue, Sinfo, Sacct, Sstat], "--noconvert").help("Do not convert sizes to larger units."),
    supported(&[Squeue, Sinfo], "-i, --iterate=SECONDS").help("Print the list repeatedly."),
    supported(&[Squeue, Sinfo, Sacct, Sshare, Sprio], "-l, --long").help("Show more fields."),
    ignored(&[Squeue, Sinfo, Sacct, Sprio, Scontrol], "--federation"),
    ignored(&[Squeue, Sinfo, Sacct, Sprio, Scontrol], "--local"),
    ignored(&[Squeue, Sprio, Scontrol], "--sibling"),
    ignored(&[Squeue, Sinfo, Scontrol], "-a, --all"),
    ignored(&[Squeue, Sinfo, Scontrol], "--hide"),
    supported(&[Squeue, Sinfo, Sacct], "--json").help("Print JSON, in the schema of Slurm 22.05."),
    refused(&[Sshare, Scontrol, Sacctmgr], "--json[=VERSION]").help(NO_SCHEMA),
    refused(&[Squeue, Sinfo, Sacct], "--yaml").help("use --json, which any YAML parser reads"),
    refused(&[Sshare, Scontrol, Sacctmgr], "--yaml[=VERSION]").help(NO_SCHEMA),
    // scancel
    supported(&[Scancel], "-A, --account=NAME")
        .help("Only this account's jobs.")
        .exact_variable("SCANCEL_ACCOUNT"),
    supported(&[Scancel], "-b, --batch")
        .help("Signal only the batch script.")
        .exact_variable("SCANCEL_BATCH"),
    supported(&[Scancel], "-f, --full")
        .help("Signal the batch script, its children and the steps.")
        .exact_variable("SCANCEL_FULL"),
    supported(&[Scancel], "-i, --interactive")
        .help("Ask for confirmation for each job.")
        .exact_variable("SCANCEL_INTERACTIVE"),
    supported(&[Scancel], "-n, --name=NAME")
        .help("Only jobs with this name.")
        .aliases(&["jobname"])
        .exact_variable("SCANCEL_NAME"),
    supported(&[Scancel, Squeue], "--me").help("Only your own jobs."),
    supported(&[Scancel, Squeue], "-w, --nodelist=NODES").help("Only jobs that run on these nodes."),
    supported(&[Scancel], "-p, --partition=NAMES")
        .help("Only jobs in these partitions.")
        .exact_variable("SCANCEL_PARTITION"),
    supported(&[Scancel], "-q, --qos=NAMES")
        .help("Only jobs with this quality of service.")
        .exact_variable("SCANCEL_QOS"),
    supported(&[Scancel], "-Q, --quiet").help("Do not report jobs that don't exist."),
    supported(&[Scancel, Squeue], "-R, --reservation=NAME").help("Only jobs in this booking."),
    supported(&[Scancel], "-s, --signal=SIGNAL")
        .help("Send this signal to the job's steps, and do not cancel the job."),
    supported(&[Scancel], "-t, --state=STATE")
        .help("Only PENDING or RUNNING jobs.")
        .exact_variable("SCANCEL_STATE"),
    supported(&[Scancel], "-u, --user=USER").help("Only this user's jobs.").exact_variable("SCANCEL_USER"),
    supported(&[Scancel], "--wckey=KEY").help("Only jobs with this key.").exact_variable("SCANCEL_WCKEY"),
    ignored(&[Scancel], "--ctld"),
    ignored(&[Scancel], "-H, --hurry"),
    ignored(&[Scancel], "--sibling=CLUSTER"),
    // squeue
    supported(&[Squeue], "-A, --account=NAMES")
        .help("Only these accounts' jobs.")
        .aliases(&["accounts"])
        .exact_variable("SQUEUE_ACCOUNT"),
    supported(&[Squeue], "-r, --array")
        .help("Show each waiting task on its own row.")
        .exact_variable("SQUEUE_ARRAY"),
    supported(&[Squeue], "-o, --format=FORMAT")
        .help("Fields by letter, like '%.8i %j'; or %all.")
        .exact_variable("SQUEUE_FORMAT"),
    supported(&[Squeue], "-O, --Format=FIELDS")
        .help("Fields by name, like JobID:.8,Name:20.")
        .exact_variable("SQUEUE_FORMAT2"),
    supported(&[Squeue], "-j, --jobs[=JOBS]").help("Only these jobs."),
    supported(&[Squeue], "-L, --licenses=NAMES")
        .help("Only jobs with these licences. Rota has no licences, so no job matches."),
    supported(&[Squeue], "-n, --name=NAMES")
        .help("Only jobs with these names.")
        .exact_variable("SQUEUE_NAMES"),
    supported(&[Squeue], "--only-job-state").help("Show only ids and states."),
    supported(&[Squeue], "-p, --partition=NAMES")
        .help("Only jobs in these partitions.")
        .aliases(&["partitions"])
        .exact_variable("SQUEUE_PARTITION"),
    supported(&[Squeue], "-q, --qos=NAMES")
        .help("Only jobs with this quality of service.")
        .exact_variable("SQUEUE_QOS"),
    supported(&[Squeue], "-S, --sort=FIELDS")
        .help("Sort by these letters or names. A minus sign reverses the order.")
        .exact_variable("SQUEUE_SORT"),
    supported(&[Squeue], "--start").help("Show when waiting jobs are expected to start."),
    supported(&[Squeue], "-t, --states=STATES")
        .help("Only jobs in these states, such as PENDING or RUNNING. `all` means every state.")
        .exact_variable("SQUEUE_STATES"),
    supported(&[Squeue], "-s, --steps[=STEPS]").help("List running steps."),
    supported(&[Squeue], "-u, --user=USERS")
        .help("Only these users' jobs.")
        .aliases(&["users"])
        .exact_variable("SQUEUE_USERS"),
    ignored(&[Squeue], "--array-unique"),
    ignored(&[Squeue], "-P, --priority"),
    // sinfo
    supported(&[Sinfo], "-d, --dead").help("Only nodes that don't answer."),
    supported(&[Sinfo], "-o, --format=FORMAT")
        .help("Fields by letter, like '%P %G'; or %all.")
        .exact_variable("SINFO_FORMAT"),
    supported(&[Sinfo], "-O, --Format=FIELDS").help("Fields by name, like NodeList,GresUsed:60."),
    supported(&[Sinfo], "-R, --list-reasons").help("Show why the node is drained."),
    supported(&[Sinfo], "-N, --Node").help("A row for each node and partition."),
    supported(&[Sinfo], "-n, --nodes=NODES").help("Only these nodes."),
    supported(&[Sinfo], "-p, --partition=NAMES")
        .help("Only these partitions.")
        .exact_variable("SINFO_PARTITION"),
    supported(&[Sinfo], "-T, --reservation").help("List the bookings and maintenance windows."),
    supported(&[Sinfo], "-S, --sort=FIELDS")
        .help("Sort by these letters or names. A minus sign reverses the order.")
        .exact_variable("SINFO_SORT"),
    supported(&[Sinfo], "-t, --states=STATES").help("Only nodes in these states, such as idle or drain."),
    supported(&[Sinfo], "-s, --summarize").help("Count nodes by state."),
    ignored(&[Sinfo], "-e, --exact"),
    ignored(&[Sinfo], "-r, --responding"),
    // sacct
    supported(&[Sacct], "-A, --accounts=NAMES").help("Only these accounts' jobs."),
    supported(&[Sacct], "-X, --allocations").help("Do not show job steps."),
    supported(&[Sacct], "-a, --allusers").help("Everyone's jobs, not only yours."),
    supported(&[Sacct], "-B, --batch-script").help("Print the scripts of the jobs given with -j."),
    supported(&[Sacct], "-b, --brief").help("Show only id, state and exit code."),
    supported(&[Sacct], "-C, --constraints=FEATURES").help("Only jobs that asked for these features."),
    supported(&[Sacct], "--delimiter=TEXT").help("Separate the fields with this text instead of |."),
    supported(&[Sacct], "-D, --duplicates").help("Also show the attempts that were requeued."),
    supported(&[Sacct], "-E, --endtime=TIME").help("Only jobs from before this time."),
    supported(&[Sacct], "-o, --format=FIELDS")
        .help("Fields by name, like JobID,JobName%30; or ALL.")
        .aliases(&["fields"])
        .exact_variable("SACCT_FORMAT"),
    supported(&[Sacct], "-g, --group=GROUPS").help("Only these groups' jobs.").aliases(&["gid"]),
    supported(&[Sacct, Sstat], "-j, --jobs=JOBS").help("Only these jobs or steps."),
    supported(&[Sacct], "--name=NAMES").help("Only jobs with these names."),
    supported(&[Sacct], "-I, --ncpus=MIN[-MAX]").help("Only jobs with this many CPUs."),
    supported(&[Sacct], "-i, --nnodes=MIN[-MAX]").help("Only jobs with this many nodes."),
    supported(&[Sacct], "-N, --nodelist=NODES").help("Only jobs that ran on these nodes."),
    supported(&[Sacct], "-r, --partition=NAMES").help("Only jobs in these partitions."),
    supported(&[Sacct], "-q, --qos=NAMES").help("Only jobs with this quality of service."),
    supported(&[Sacct], "-R, --reason=REASONS").help("Only jobs that wait for these reasons."),
    supported(&[Sacct], "-S, --starttime=TIME")
        .help("Only jobs from after this time. The default is midnight."),
    supported(&[Sacct], "-s, --state=STATES")
        .help("Only jobs that were in these states, such as FAILED or TIMEOUT, during that time."),
    supported(&[Sacct], "-K, --timelimit-max=LIMIT").help("Only jobs with at most this time limit."),
    supported(&[Sacct], "-k, --timelimit-min=LIMIT")
        .help("Only jobs with this time limit, or with -K at least this time limit."),
    supported(&[Sacct], "-T, --truncate").help("Cut each job's start and end to the requested period."),
    supported(&[Sacct], "--units=K|M|G|T|P").help("Show sizes in this unit."),
    supported(&[Sacct], "-u, --user=USERS").help("Only these users' jobs.").aliases(&["uid"]),
    supported(&[Sacct], "-W, --wckeys=KEYS").help("Only jobs with these keys."),
    ignored(&[Sacct], "-L, --allclusters"),
    ignored(&[Sacct], "-c, --completion"),
    ignored(&[Sacct], "--use-local-uid"),
    ignored(&[Sacct], "--whole-hetjob[=yes|no]"),
    refused(&[Sacct], "-x, --associations=IDS").help("use --accounts and --user"),
    refused(&[Sacct], "--env-vars").help("Rota does not keep a job's environment after the job has ended"),
    refused(&[Sacct], "-f, --file=FILE").help("Rota has no job completion log"),
    refused(&[Sacct], "-F, --flags=FLAGS").help("Rota's jobs do not have these flags"),
    // sstat
    supported(&[Sstat], "-a, --allsteps").help("Every running step, not only the first."),
    supported(&[Sstat], "-o, --format=FIELDS")
        .help("Fields by name, like JobID,MaxRSS.")
        .aliases(&["fields"]),
    supported(&[Sstat], "-i, --pidformat").help("List each step's processes."),
    // sshare
    supported(&[Sshare], "-A, --accounts=NAMES").help("Only these accounts."),
    supported(&[Sshare], "-a, --all").help("Every user, not only you."),
    supported(&[Sshare], "-o, --format=FIELDS").help("Fields by name, like Account,User,RawUsage."),
    supported(&[Sshare], "-u, --users=USERS").help("Only these users."),
    supported(&[Sshare], "-U, --Users").help("Show only users, and no rows for accounts."),
    ignored(&[Sshare], "-m, --partition"),
    // sprio
    supported(&[Sprio], "-o, --format=FORMAT")
        .help("Fields by letter, like '%i %Y %N'.")
        .exact_variable("SPRIO_FORMAT"),
    supported(&[Sprio], "-j, --jobs[=JOBS]").help("Only these jobs."),
    supported(&[Sprio], "-n, --norm").help("Show priorities as fractions."),
    supported(&[Sprio], "-p, --partition=NAMES").help("Only jobs in these partitions."),
    supported(&[Sprio], "-S, --sort=FIELDS").help("Sort by these letters. A minus sign reverses the order."),
    supported(&[Sprio], "-u, --user=USERS").help("Only these users' jobs."),
    supported(&[Sprio], "-w, --weights").help("Show the weight of each factor."),
    // scontrol
    supported(&[Scontrol], "-d, --details").help("Also show a job's cores and GPUs."),
    supported(&[Scontrol], "-o, --oneliner").help("One line for each record."),
    ignored(&[Scontrol, Sacctmgr], "-Q, --quiet"),
    ignored(&[Scontrol], "-F, --future"),
    refused(&[Scontrol], "-u, --uid=USER").help("run the command with sudo"),
    // sacctmgr
    supported(&[Sacctmgr], "-s, --associations").help("A row for each account of each user."),
    ignored(&[Sacctmgr], "-i, --immediate"),
    ignored(&[Sacctmgr], "-r, --readonly"),
    // sreport
    supported(&[Sreport], "-t, --time=UNIT")
        .help("Seconds, Minutes, Hours, Percent, SecPer, MinPer or HourPer."),
    supported(&[Sreport], "-T, --tres=NAMES")
        .help("Report these resources: cpu, billing, gres/gpu, gres/gpu:TYPE or ALL.")
        .exact_variable("SREPORT_TRES"),
    ignored(&[Sreport], "-a, --all_clusters"),
    ignored(&[Sreport], "--federation"),
    ignored(&[Sreport], "--local"),
    ignored(&[Sreport], "-Q, --quiet"),
    // sattach
    supported(&[Sattach], "--input-filter=TASK").help("Send input only to this task."),
    supported(&[Sattach], "--output-filter=TASK").help("Show only this task's standard output."),
    supported(&[Sattach], "--error-filter=TASK").help("Show only this task's standard error."),
    supported(&[Sattach], "-l, --label").help("Put the task's rank before each line."),
    supported(&[Sattach], "--layout").help("Show the step's tasks and their node, and exit."),
    ignored(&[Sattach], "-Q, --quiet"),
    refused(&[Sattach], "--pty").help("open another shell with `srun --jobid JOB --overlap --pty bash`"),
];
