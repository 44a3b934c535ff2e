//! One attempt to run a job, and how the attempt ended.

use serde::{Deserialize, Serialize};

use crate::{Allocation, Fault, Pause, Span, Time, Uid};

/// Why a running job has been told to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopReason {
    #[serde(rename = "cancel")]
    Cancel {
        #[serde(rename = "by")]
        by: Uid,
    },
    #[serde(rename = "requeue")]
    Requeue,
    #[serde(rename = "time_limit")]
    TimeLimit,
    /// The job's supervisor was told to end, as happens at a shutdown.
    #[serde(rename = "shutdown")]
    Shutdown,
    /// The job's loan is over. The job must be gone by this time, and is then requeued.
    #[serde(rename = "reclaim")]
    Reclaim {
        #[serde(rename = "by")]
        by: Time,
    },
    /// The job left its GPUs idle after a warning.
    #[serde(rename = "idle")]
    Idle,
    /// Slurm is ending the job, and has not yet said why.
    #[serde(rename = "ending")]
    Ending,
}

/// One attempt of a job that has started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    #[serde(rename = "started_at")]
    pub started_at: Time,
    #[serde(rename = "allocation")]
    pub allocation: Allocation,
    /// The kernel's boot id, which tells a reboot from a restart of the daemon.
    #[serde(rename = "boot")]
    pub boot_id: String,
    /// Why the job has been told to end, if it has.
    #[serde(rename = "stopping")]
    pub stopping: Option<StopReason>,
    /// The time limit that the job gets back if it is requeued. It is set only if this attempt's limit is
    /// shorter.
    #[serde(rename = "full_limit")]
    pub full_limit: Option<Span>,
    /// The attempt's pauses, in order. Only the last one can be under way.
    #[serde(rename = "pauses", default, skip_serializing_if = "Vec::is_empty")]
    pub pauses: Vec<Pause>,
}

impl Run {
    /// Returns an attempt that has just started.
    pub fn new(started_at: Time, allocation: Allocation, boot_id: String) -> Self {
        Self { started_at, allocation, boot_id, stopping: None, full_limit: None, pauses: Vec::new() }
    }
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    #[serde(rename = "code")]
    Code(u8),
    #[serde(rename = "signal")]
    Signal(u8),
}

impl Exit {
    pub const SUCCESS: Self = Self::Code(0);

    /// Returns the status as a shell reports it, which is 128 plus the number for a signal.
    pub fn status(self) -> u8 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => signal.saturating_add(128),
        }
    }
}

/// How a job or a step ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    #[serde(rename = "completed")]
    Completed,
    #[serde(rename = "failed")]
    Failed,
    #[serde(rename = "cancelled")]
    Cancelled {
        #[serde(rename = "by")]
        by: Option<Uid>,
    },
    #[serde(rename = "timed_out")]
    TimedOut,
    #[serde(rename = "out_of_memory")]
    OutOfMemory,
    #[serde(rename = "node_failed")]
    NodeFailed,
    #[serde(rename = "missed_deadline")]
    MissedDeadline,
    /// The job ended while Rota was not watching, and the program that ran it has forgotten how.
    #[serde(rename = "unknown")]
    Unknown,
    /// The attempt ended and the job went back to the queue. Only an earlier attempt has this outcome.
    #[serde(rename = "requeued")]
    Requeued,
}

/// The CPU time and the memory that a job or a step used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    #[serde(rename = "user_cpu")]
    pub user_cpu: Span,
    #[serde(rename = "system_cpu")]
    pub system_cpu: Span,
    /// The most memory in use at one time, without the page cache, or `None` if it was never read.
    #[serde(rename = "peak_bytes")]
    pub peak_bytes: Option<u64>,
    #[serde(rename = "oom_kills")]
    pub oom_kills: u64,
}

impl Usage {
    /// Returns the total CPU time, or `None` if nothing at all was measured, as on a Slurm without
    /// accounting.
    pub fn cpu(self) -> Option<Span> {
        (self != Self::default()).then(|| self.user_cpu + self.system_cpu)
    }
}

/// When and how a job ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    #[serde(rename = "at")]
    pub at: Time,
    #[serde(rename = "outcome")]
    pub outcome: Outcome,
    /// How the job's program exited, or `None` if no program ended on the job's behalf.
    #[serde(rename = "exit")]
    pub exit: Option<Exit>,
    #[serde(rename = "usage")]
    pub usage: Usage,
    /// The cause in words, if the outcome does not tell it.
    #[serde(rename = "cause")]
    pub cause: Option<String>,
    /// The attempt that ended, or `None` if the job never started.
    #[serde(rename = "run")]
    pub run: Option<Run>,
    /// The fault that the job revealed in its GPUs.
    #[serde(rename = "fault")]
    pub fault: Option<Fault>,
}

impl Ending {
    pub fn new(at: Time, outcome: Outcome) -> Self {
        Self { at, outcome, exit: None, usage: Usage::default(), cause: None, run: None, fault: None }
    }

    pub fn with_cause(self, cause: impl Into<String>) -> Self {
        Self { cause: Some(cause.into()), ..self }
    }

    /// Applies the outcome that `stop` calls for. The job may have ended by itself just as it was cancelled,
    /// but a cancellation that was acknowledged must hold.
    pub fn after_stop(self, stop: Option<StopReason>) -> Self {
        match stop {
            Some(StopReason::Idle) => Self { outcome: Outcome::Cancelled { by: None }, ..self }
                .with_cause("it was still idle after a warning"),
            Some(StopReason::Cancel { by }) => Self { outcome: Outcome::Cancelled { by: Some(by) }, ..self },
            _ => self,
        }
    }

    /// Returns the exit status for a command that waited for the job. It is zero only if the job completed.
    pub fn exit_status(&self) -> u8 {
        match (self.outcome, self.exit.map_or(0, Exit::status)) {
            (Outcome::Completed, _) => 0,
            (_, status) => status.max(1),
        }
    }
}
