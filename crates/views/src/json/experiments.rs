//! What `rota show` and `rota run --dry-run` print, and snapshots of code.

use std::collections::BTreeMap;

use model::GitState;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Job, Queued, Timestamp};

/// One job, with everything that is needed to run it again.
#[derive(Serialize, JsonSchema)]
pub struct JobDetails {
    #[serde(flatten)]
    pub job: Job,
    /// The version of the code, if the job was submitted with `rota run` from a git repository.
    pub git: Option<GitVersion>,
    /// All attempts at this job in order, including requeues, retries and this attempt.
    pub attempts: Vec<Job>,
    /// The object that the job wrote to `ROTA_RESULT`. A number that JSON cannot represent is a string, such
    /// as `"NaN"`.
    pub result: Option<BTreeMap<String, Value>>,
    /// The last lines of the job's log.
    pub last_lines: Vec<String>,
}

/// The version of the code that a job was submitted from.
#[derive(Serialize, JsonSchema)]
pub struct GitVersion {
    /// The commit's full hash.
    pub commit: String,
    /// The branch that was checked out.
    pub branch: Option<String>,
    /// This is true if a tracked file had changes that were not committed.
    pub dirty: bool,
}

impl From<&GitState> for GitVersion {
    fn from(state: &GitState) -> Self {
        Self { commit: state.commit.clone(), branch: state.branch.clone(), dirty: state.is_dirty }
    }
}

/// An array or a sweep, with the latest attempt of each of its tasks.
#[derive(Serialize, JsonSchema)]
pub struct ArrayTable {
    /// The id under which the array was first submitted.
    pub job: u32,
    /// The array's name.
    pub name: String,
    /// The command line, with its placeholders.
    pub command: Option<String>,
    /// The folder that the tasks run in.
    pub work_dir: String,
    /// The version of the code that the array was first submitted from.
    pub git: Option<GitVersion>,
    /// The tasks, in the order of their indices or of `--sort`.
    pub tasks: Vec<ArrayTask>,
}

/// One page of an array's tasks.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TaskPage {
    /// The number of tasks in the whole array that are `waiting`, `running`, `completed`, `failed` and
    /// `cancelled`.
    pub counts: BTreeMap<String, u32>,
    /// The tasks, in the order of their indices or of `sort`.
    pub tasks: Vec<ArrayTask>,
    /// The value of `from` that gives the next page, if there is one.
    pub next: Option<u32>,
}

/// The values that fill in the portal's form, to submit a copy of an earlier job.
#[derive(Serialize, JsonSchema)]
pub struct JobForm {
    /// The fields of `/api/v1/run` if the job is a sweep, and otherwise the fields of `/api/v1/jobs`.
    pub fields: BTreeMap<&'static str, String>,
    /// Notes about the settings of the earlier job that the form does not support.
    pub notes: Vec<String>,
}

/// The latest attempt of one task of an array.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ArrayTask {
    /// The task's index.
    pub index: u32,
    /// The label that commands use for this attempt, such as `12_3`.
    pub label: String,
    /// The task's parameters, by name.
    pub parameters: BTreeMap<String, String>,
    /// The task's state in Slurm's words, such as `PENDING`, `RUNNING` or `COMPLETED`.
    pub state: String,
    /// The task's exit status, as a shell reports it.
    pub exit_status: Option<u8>,
    /// The time for which the task has run, in seconds.
    pub seconds: Option<f64>,
    /// The object that the task wrote to `ROTA_RESULT`.
    pub result: Option<BTreeMap<String, Value>>,
    /// The last line of the task's log, if the task has no result.
    pub last_line: Option<String>,
}

/// The job that a command would submit.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DryRun {
    /// The job's name.
    pub name: String,
    /// The number of tasks, which is 1 for a job that is not an array.
    pub tasks: u32,
    /// The command line of each task, up to the first 100.
    pub commands: Vec<String>,
    /// The folder that the job would run in, or that would be copied for its snapshot.
    pub work_dir: String,
    /// The partition that the job would be in.
    pub partition: String,
    /// The number of GPUs that each task would get.
    pub gpus: u32,
    /// The number of CPUs that each task would get.
    pub cpus: u32,
    /// The main memory that each task would get, in MiB. It is 0 if Slurm decides the amount.
    pub memory_mib: u64,
    /// The time limit of each task, in seconds.
    pub time_limit_seconds: u64,
    /// This is true if the job would start immediately.
    pub starts_now: bool,
    /// The time by which a job that has to wait is expected to start.
    pub expected_start: Option<Timestamp>,
    /// A text that says when the job would start, and what it would get.
    pub summary: String,
    /// Warnings about possible problems that would not prevent the job from being submitted.
    pub warnings: Vec<String>,
}

/// The response to a request to run a command.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum RunAnswer {
    /// The job is in the queue.
    Queued(Queued),
    /// Nothing was submitted, because the request was for a dry run.
    DryRun(DryRun),
}

/// A copy of a project's code that `--snapshot` has created.
#[derive(Serialize, JsonSchema)]
pub struct CodeSnapshot {
    /// The name to use for removing the copy.
    pub name: String,
    /// The folder of the copy.
    pub path: String,
    /// The project that was copied.
    pub project: Option<String>,
    /// The time at which the copy was created.
    pub made: Timestamp,
    /// The disk space that the copy uses, in bytes.
    pub bytes: u64,
    /// The number of files that jobs have written in the copy.
    pub new_files: u64,
    /// The ids of the waiting and running jobs that use the copy.
    pub jobs: Vec<u32>,
}
