//! Finding, submitting and changing jobs, starting apps, and reports on their usage.

use std::num::NonZeroU32;

use model::{JobRef, Memory, Span, TaskState};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Parsed;

/// The request of a route whose only parameter is the job in its path.
#[derive(Deserialize, JsonSchema)]
pub struct ByJob {
    /// The job's id, or a task of an array such as `12_3`.
    pub job: Parsed<JobRef>,
}

/// A request for a list of jobs.
#[derive(Deserialize, JsonSchema)]
pub struct ListJobs {
    /// List only the jobs with this text in their names, or the job with this id.
    pub q: Option<String>,
    /// List only the jobs in this state. Every ended job that is not `completed` counts as `failed`.
    pub state: Option<StateFilter>,
    /// Set this to true to list only your own jobs.
    #[serde(default)]
    pub mine: bool,
    /// List only ended jobs with a lower id than this. Use it to get the next page.
    pub before: Option<u32>,
    /// If `q` is the id of an array, the list starts at the task with this index.
    pub from: Option<u32>,
}

/// A request for one page of an array's tasks, with the latest attempt of each task.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct ListTasks {
    /// The array's id.
    pub job: u32,
    /// The page contains only the tasks that are `waiting`, `running`, `completed`, `failed` or `cancelled`.
    #[schemars(with = "Option<String>")]
    pub state: Option<TaskState>,
    /// The page starts at the task with this index.
    pub from: Option<u32>,
    /// The column to sort by, such as `loss`, or `-accuracy` for the highest first. Up to 1000 tasks can be
    /// sorted.
    pub sort: Option<String>,
}

/// A request to cancel a job, or some of an array's tasks.
#[derive(Deserialize, JsonSchema)]
pub struct CancelJob {
    /// The job's id, or a task of an array such as `12_3`.
    pub job: Parsed<JobRef>,
    /// Set this to true to cancel only the waiting tasks. Running tasks continue.
    #[serde(default)]
    pub waiting: bool,
    /// Set this to true to include the retries of an array's tasks.
    #[serde(default)]
    pub retries: bool,
}

/// A request to share an app with a colleague, or to stop sharing it.
#[derive(Deserialize, JsonSchema)]
pub struct ShareApp {
    /// The id of the app's job.
    pub job: u32,
    /// The colleague's user name.
    pub user: String,
}

/// The states by which a list of jobs can be filtered.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StateFilter {
    Waiting,
    Running,
    Completed,
    Failed,
}

impl StateFilter {
    /// Returns the word by which a request names this state.
    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Completed => "completed",
            Self::Failed => "failed",
        }
    }
}

/// The text between the directives and the commands, in a script that is written for a [`SubmitJob`].
pub const COMMANDS_PREFIX: &str = "\nexport PYTHONUNBUFFERED=1\n";

/// A request to submit a batch job.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct SubmitJob {
    /// A whole batch script. If it is given, all other fields are ignored.
    pub script: Option<String>,
    /// The commands to run, in bash. If the commands contain a `#!` line or directives such as `#SBATCH`,
    /// they are used as a script, and the other fields override the script's directives.
    pub commands: Option<String>,
    /// The path of a script to submit instead of `commands`. The other fields override the script's
    /// directives.
    pub file: Option<String>,
    /// The script's arguments, quoted as in a shell.
    pub arguments: Option<String>,
    /// The job's name.
    pub name: Option<String>,
    /// The number of GPUs.
    pub gpus: Option<u32>,
    /// The type of the GPUs, such as `a100`.
    pub r#type: Option<String>,
    /// The number of CPUs. By default, it is proportional to the number of GPUs.
    pub cpus: Option<String>,
    /// The main memory, such as `32G`.
    pub mem: Option<String>,
    /// The time limit, such as `4h`.
    pub time: Option<String>,
    /// The partition to submit the job to.
    pub partition: Option<String>,
    /// The indices of an array, such as `0-9%4`.
    pub array: Option<String>,
    /// The account to charge.
    pub account: Option<String>,
    /// The quality of service. With `spare`, the job may borrow a booked GPU that is idle.
    pub qos: Option<String>,
    /// The jobs that must succeed first, separated by commas.
    pub after: Option<String>,
    /// The jobs that must end first, separated by commas.
    pub after_any: Option<String>,
    /// The earliest start, such as `22:00` or `in 2h`.
    pub begin: Option<String>,
    /// Set this to true to get a notice when the job has ended.
    #[serde(default)]
    pub notify: bool,
    /// The folder that the job runs in, relative to your home folder. The default is your home folder, or the
    /// folder of `file`.
    pub folder: Option<String>,
    /// Set this to true to requeue the job when it reaches its time limit.
    #[serde(default)]
    pub resume: bool,
    #[serde(flatten)]
    pub software: JobSoftware,
}

/// The software that a job or an app runs in.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct JobSoftware {
    /// The modules to load.
    pub module: Option<String>,
    /// The conda environment to activate.
    pub conda: Option<String>,
    /// The venv to activate, by its name or its folder.
    pub venv: Option<String>,
    /// The name of your workspace to run in.
    pub workspace: Option<String>,
    /// The OCI image or SIF file to run in.
    pub container: Option<String>,
    /// The names of your remote folders to mount.
    pub mount: Option<String>,
}

/// A request for a part of a job's log.
#[derive(Deserialize, JsonSchema)]
pub struct ReadLog {
    /// The job's id, or a task of an array such as `12_3`.
    pub job: Parsed<JobRef>,
    /// The offset to read from, in bytes. The default is near the end.
    pub from: Option<u64>,
    /// Set this to true to read the job's error log, if that is a separate file.
    #[serde(default)]
    pub errors: bool,
}

/// A request to give a job more time.
#[derive(Deserialize, JsonSchema)]
pub struct ExtendJob {
    /// The job's id, or a task of an array such as `12_3`.
    pub job: Parsed<JobRef>,
    /// The time to add, such as `1h`.
    pub by: Parsed<Span>,
}

/// A request to make the change that would start a waiting job sooner.
#[derive(Deserialize, JsonSchema)]
pub struct ApplySuggestion {
    /// The job's id, or a task of an array such as `12_3`.
    pub job: Parsed<JobRef>,
    /// The `option` of the suggestion in the job's explanation.
    pub option: String,
}

/// A request to submit an ended job again.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RetryJob {
    /// The job's id, or a task of an array such as `12_3`.
    pub job: Parsed<JobRef>,
    /// Set this to true to submit only the tasks of an array that have failed.
    #[serde(default)]
    pub failed: bool,
    /// Set this to true to submit only the cancelled tasks. Together with `failed`, the failed and the
    /// cancelled tasks are submitted.
    #[serde(default)]
    pub cancelled: bool,
    /// The GPUs to ask for this time, such as `a100:2`.
    pub gpus: Option<String>,
    /// The number of CPUs to ask for this time.
    pub cpus: Option<NonZeroU32>,
    /// The main memory to ask for this time, such as `64G`.
    pub mem: Option<Parsed<Memory>>,
    /// The time limit to ask for this time, such as `8h`.
    pub time: Option<String>,
}

/// A request for a message that asks the administrators for help with a job.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AskForSupport {
    /// The job's id, or a task of an array such as `12_3`.
    pub job: Parsed<JobRef>,
    /// A text that says what you expected, and what happened.
    pub message: Option<String>,
    /// Set this to true to send the message. Otherwise it is only shown.
    #[serde(default)]
    pub send: bool,
}

/// A request to start an app.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StartApp {
    /// The app's name, such as `jupyterlab`.
    pub app: String,
    /// Set this to true to start a new job, even if you have already started this app with the same resources
    /// and software.
    #[serde(default)]
    pub new: bool,
    /// The GPUs, such as `1` or `a100:2`.
    pub gpus: Option<String>,
    /// The number of CPUs.
    pub cpus: Option<NonZeroU32>,
    /// The main memory, such as `32G`.
    pub mem: Option<Parsed<Memory>>,
    /// The time limit, such as `4h`.
    pub time: Option<String>,
    /// The partition to submit the job to.
    pub partition: Option<String>,
    /// The machine to run on.
    pub node: Option<String>,
    #[serde(flatten)]
    pub software: JobSoftware,
}

/// A request for a usage report in one of its formats.
#[derive(Deserialize, JsonSchema)]
pub struct ExportUsage {
    #[serde(flatten)]
    pub filter: UsageFilter,
    /// The format of the response. The default is `json`.
    pub format: Option<UsageFormat>,
}

/// The usage that a report covers, and how the report is grouped.
#[derive(Deserialize, JsonSchema)]
pub struct UsageFilter {
    /// The things that the report is grouped by, such as `account,month`. The default is `user`.
    pub by: Option<String>,
    /// The start of the report is a date, or a length of time such as `90d`.
    pub since: Option<String>,
    /// The end of the report. The default is now.
    pub until: Option<String>,
    /// The report covers only these users, separated by commas.
    pub user: Option<String>,
    /// The report covers only these accounts, separated by commas.
    pub account: Option<String>,
    /// The report covers only these partitions, separated by commas.
    pub partition: Option<String>,
}

/// The available formats of a usage report.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UsageFormat {
    Json,
    Csv,
    Svg,
}
