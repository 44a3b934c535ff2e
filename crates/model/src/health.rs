//! Cards that are out of service, a queue that is paused, and starts that the machine could not carry out.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Card, GpuId, JobId, Time};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outage {
    /// `None` pauses the whole queue.
    pub card: Option<Card>,
    pub fault: Fault,
    pub since: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Vanished,
    Xid(u64),
    /// With the ids of the processes that are left.
    Unkillable(JobId, Vec<i32>),
    DriverMismatch,
    /// Rota has let go of the driver, and has yet to find the cards again.
    Maintenance,
    HealthCheck(String),
    Prolog(JobId, String),
    Epilog(JobId, String),
    Administrator(String),
}

impl Fault {
    /// Whether Rota can see for itself when it is over. Any other takes an administrator's word.
    pub fn clears_itself(&self) -> bool {
        matches!(
            self,
            Self::Vanished
                | Self::Unkillable(..)
                | Self::DriverMismatch
                | Self::Maintenance
                | Self::HealthCheck(_)
        )
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Vanished => f.write_str("the driver has lost it"),
            Self::Xid(number) => write!(f, "it reported XID {number}, a fatal error"),
            Self::Unkillable(job, _) => write!(f, "job {job} left processes that can't be killed"),
            Self::DriverMismatch => f.write_str("NVIDIA's driver and its library are of different versions"),
            Self::Maintenance => f.write_str("maintenance"),
            Self::HealthCheck(words) => write!(f, "the health check says: {words}"),
            Self::Prolog(job, words) => write!(f, "the prolog of job {job} failed: {words}"),
            Self::Epilog(job, words) => write!(f, "the epilog of job {job} failed: {words}"),
            Self::Administrator(words) => f.write_str(words),
        }
    }
}

impl Outage {
    pub fn is_of(&self, card: &GpuId) -> bool {
        self.card.as_ref().is_some_and(|own| own.id == *card)
    }

    pub fn until(&self) -> String {
        let resume = self
            .card
            .as_ref()
            .map_or("rota admin resume".into(), |card| format!("rota admin resume {}", card.name()));
        match self.fault {
            Fault::Vanished => "until it is back".into(),
            Fault::Xid(_) => format!("until a reboot, or a reset and `{resume}`"),
            Fault::Unkillable(..) => "until they are gone".into(),
            Fault::DriverMismatch => "until the driver is loaded anew, as by a reboot".into(),
            Fault::Maintenance => "until it ends and the cards are found again".into(),
            Fault::HealthCheck(_) => "until that passes".into(),
            Fault::Prolog(..) | Fault::Epilog(..) | Fault::Administrator(_) => format!("until `{resume}`"),
        }
    }

    /// "GPU 2 is out of service", or "the queue is paused".
    pub fn headline(&self) -> String {
        self.card
            .as_ref()
            .map_or("the queue is paused".into(), |card| format!("GPU {} is out of service", card.name()))
    }
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}), {}", self.headline(), self.fault, self.until())
    }
}

/// Why a job did not start, when the cause is not the job's own. The job keeps its place and is tried again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StartProblem {
    pub affected: Affected,
    pub cause: String,
}

/// The jobs that would meet the same problem, and so are not tried for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Affected {
    /// All of them, as with a full `tmp_dir`.
    Machine,
    /// Those of the same owner, who can't be looked up.
    Owner,
    /// The job and the other tasks of its array, whose files are on a broken file system.
    Submission,
}
