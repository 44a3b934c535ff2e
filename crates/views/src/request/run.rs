//! The request that does what `rota run` does.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::JobSoftware;

/// A request to submit a command as a job. Each field has the same meaning as the option of `rota run` with
/// the same name.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RunCommand {
    /// The program and its arguments, as a list. It is required unless `command_line` or `commands` is given.
    #[serde(default)]
    pub command: Vec<String>,
    /// The program and its arguments as one line, quoted as in a shell. No shell runs the line, so it cannot
    /// contain pipes or variables.
    pub command_line: Option<String>,
    /// The folder that the job runs in, relative to your home folder.
    pub folder: Option<String>,
    /// The parameters of a sweep, as a list such as `["lr=0.1,0.01", "seed=1..3"]`.
    #[serde(default)]
    pub param: Vec<String>,
    /// The text of a CSV file with one row for each task.
    pub params: Option<String>,
    /// A text with one line of bash for each task.
    pub commands: Option<String>,
    /// The environment variables to set in the job, as an object of strings.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// The text that the job gets as its standard input.
    pub stdin: Option<String>,
    /// The port on which a command with `serve` listens, if Rota can't pass a port to the command.
    pub port: Option<u16>,
    /// The job's name.
    pub name: Option<String>,
    /// The indices of an array, such as `0-9%4`.
    pub array: Option<String>,
    /// The maximum number of tasks that may run at the same time.
    pub max_running: Option<u32>,
    /// The earliest start, such as `22:00` or `in 2h`.
    pub begin: Option<String>,
    /// The maximum number of times that the job is requeued at its time limit, such as `10`.
    pub resume: Option<u32>,
    /// The signal that the job gets before its time limit, such as `USR1@120`.
    pub signal: Option<String>,
    /// The file for the job's output.
    pub output: Option<String>,
    /// The GPUs, such as `1` or `a100:2`.
    pub gpus: Option<String>,
    /// The minimum memory that each GPU must have, such as `40G`.
    pub gpu_memory: Option<String>,
    /// The part of one shared GPU, such as `10G`.
    pub gpu_share: Option<String>,
    /// The number of CPUs.
    pub cpus: Option<u32>,
    /// The main memory, such as `32G`.
    pub mem: Option<String>,
    /// The time limit, such as `4h`.
    pub time: Option<String>,
    /// The partition to submit the job to.
    pub partition: Option<String>,
    /// The account to charge.
    pub account: Option<String>,
    /// The quality of service.
    pub qos: Option<String>,
    /// The machine to run on.
    pub node: Option<String>,
    /// The number of machines, on Slurm.
    pub nodes: Option<u32>,
    /// The booking to run in.
    pub reservation: Option<String>,
    /// The jobs that must succeed first, separated by commas.
    pub after: Option<String>,
    /// The jobs that must end first, separated by commas.
    pub after_any: Option<String>,
    /// Set this to true to get a notice when the job has ended.
    #[serde(default)]
    pub notify: bool,
    /// Set this to true to run from a copy of the code.
    #[serde(default)]
    pub snapshot: bool,
    /// Set this to true to prevent the express lane from pausing the job.
    #[serde(default)]
    pub no_pause: bool,
    /// Set this to true to give the command a private link, as an app.
    #[serde(default)]
    pub serve: bool,
    /// Set this to true to ignore the project's `.rota.toml`.
    #[serde(default)]
    pub no_defaults: bool,
    /// Set this to true to book what the job needs, if the job can run only inside a booking and you have no
    /// booking.
    #[serde(default)]
    pub book: bool,
    /// Set this to true to see what would be submitted, without submitting it.
    #[serde(default)]
    pub dry_run: bool,
    #[serde(flatten)]
    pub software: JobSoftware,
}
