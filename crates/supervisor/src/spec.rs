//! What the daemon tells a supervisor about the job that it is to run.

use std::path::PathBuf;

use model::{Bytes, Environment, Failure, OrFail, ResourceCeiling, Span};
use protocol::supervisor::{JobDescription, StepSpec};
use serde::{Deserialize, Serialize};

use crate::folder::JobFolder;
use crate::subprocess::Subprocess;
use linux::script::Script;
use linux::user::Identity;

/// Everything that a supervisor needs to run one job. It only passes between processes of the same binary, so
/// its format may change freely.
#[derive(Debug, Serialize, Deserialize)]
pub struct LaunchSpec {
    #[serde(rename = "description")]
    pub description: JobDescription,
    #[serde(rename = "owner")]
    pub owner: Identity,
    #[serde(rename = "folder")]
    pub folder: JobFolder,
    /// The time between SIGTERM and SIGKILL when the job is stopped.
    #[serde(rename = "kill_wait")]
    pub kill_wait: Span,
    /// The folder that holds Rota's `srun` and its other commands.
    #[serde(rename = "commands")]
    pub commands: PathBuf,
    /// Whether the job gets its own `/dev/shm` and System V objects.
    #[serde(rename = "has_namespaces")]
    pub has_namespaces: bool,
    #[serde(rename = "setup")]
    pub setup: StartupSpec,
    #[serde(rename = "upkeep")]
    pub hooks: JobHooks,
}

/// The site's scripts that run before and after each job, and its timeouts for starting and killing one.
#[derive(Debug, Serialize, Deserialize)]
pub struct JobHooks {
    #[serde(rename = "prolog")]
    pub prolog: Option<Script>,
    #[serde(rename = "epilog")]
    pub epilog: Option<Script>,
    /// The whole environment of the prolog and the epilog.
    #[serde(rename = "variables")]
    pub variables: Environment,
    /// How long making the scratch folder may take, and after that how long opening the batch script's
    /// working folder, log and program may take.
    #[serde(rename = "start_within")]
    pub start_timeout: Span,
    /// How long a process may survive SIGKILL before it counts as unkillable.
    #[serde(rename = "unkillable_after")]
    pub unkillable_after: Span,
    /// The most that the job could have asked for, which bounds the advice at the end of its log.
    #[serde(rename = "ceiling")]
    pub ceiling: ResourceCeiling,
}

impl JobHooks {
    /// Starts the prolog or the epilog in a subprocess, because even starting a script can hang. The script
    /// gets `context` as `SLURM_SCRIPT_CONTEXT`.
    pub(crate) fn start_script(&self, script: &Script, context: &str) -> Result<Subprocess, Failure> {
        let mut variables = self.variables.clone();
        variables.insert("SLURM_SCRIPT_CONTEXT".into(), context.into());
        Subprocess::start(|| script.run(&variables).map_err(|failed| failed.summary()))
            .or_cannot(|| format!("run {}", script.path.display()))
    }

    /// Returns the result of a script that [`Self::start_script`] started. An error describes how it failed.
    pub(crate) fn script_result(subprocess: &mut Subprocess) -> Result<(), String> {
        subprocess.result().unwrap_or_else(|| Err("the script did not start in time".into()))
    }
}

/// The part of a `LaunchSpec` that is used once at the start, and is not kept for the job's lifetime.
#[derive(Debug, Serialize, Deserialize)]
pub struct StartupSpec {
    /// The path of users' scratch folders, with `{user}` in place of the name.
    #[serde(rename = "scratch")]
    pub scratch: Option<String>,
    /// The step to start at once. It is `None` for a job whose client starts all the steps.
    #[serde(rename = "batch")]
    pub batch: Option<BatchSpec>,
}

/// The first step of a batch job, which runs its script or its command.
#[derive(Debug, Serialize, Deserialize)]
pub struct BatchSpec {
    /// The words of the `#!` line, if the sandbox has a script. They and the script's path go before the
    /// task's arguments.
    #[serde(rename = "interpreter")]
    pub interpreter: Option<Vec<Bytes>>,
    #[serde(rename = "step")]
    pub step: StepSpec,
}
