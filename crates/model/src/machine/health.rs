//! GPUs that are out of service, a queue that is paused, and starts that the machine could not carry out.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{GpuId, GpuRef, JobId, Time};

/// A fault that keeps one GPU out of service, or pauses the whole queue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outage {
    /// The GPU that is out of service, or `None` if the whole queue is paused.
    #[serde(rename = "card")]
    pub gpu: Option<GpuRef>,
    #[serde(rename = "fault")]
    pub fault: Fault,
    #[serde(rename = "since")]
    pub since: Time,
}

/// The cause of an outage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// The driver no longer lists the GPU.
    #[serde(rename = "vanished")]
    Vanished,
    /// The GPU reported a fatal error with this XID.
    #[serde(rename = "xid")]
    Xid(u64),
    #[serde(rename = "defect")]
    Defect(Defect),
    /// The GPU has reached this temperature, in degrees Celsius, at which it protects itself.
    #[serde(rename = "too_hot")]
    TooHot(u32),
    /// CUDA does not start, for this reason.
    #[serde(rename = "cuda_fails")]
    CudaFails(String),
    /// The job left processes with these ids, which cannot be killed.
    #[serde(rename = "unkillable")]
    Unkillable(JobId, Vec<i32>),
    /// NVIDIA's kernel driver and its library have different versions.
    #[serde(rename = "driver_mismatch")]
    DriverMismatch,
    /// Rota has let go of the driver for maintenance, and has not found the GPUs again yet.
    #[serde(rename = "maintenance")]
    Maintenance,
    /// The site's health check failed with this message.
    #[serde(rename = "health_check")]
    HealthCheck(String),
    #[serde(rename = "prolog")]
    Prolog(JobId, String),
    #[serde(rename = "epilog")]
    Epilog(JobId, String),
    /// An administrator took the GPU out of service, for this reason.
    #[serde(rename = "administrator")]
    Administrator(String),
}

/// A bad state of a GPU, which its driver reports for as long as it lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Defect {
    #[serde(rename = "needs_reset")]
    NeedsReset,
    #[serde(rename = "needs_reboot")]
    NeedsReboot,
    /// The GPU could not replace a bad row of its memory with a spare one.
    #[serde(rename = "remapping_failed")]
    RemappingFailed,
}

/// A GPU's temperature, in degrees Celsius.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Temperature {
    pub celsius: u32,
    /// The temperature at which the GPU cuts its speed to protect itself. It is well above the normal range.
    pub limit: Option<u32>,
}

/// Why a GPU runs slower than it could.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Throttle {
    Heat,
    /// The machine has told the GPU to draw less power.
    PowerSupply,
}

impl fmt::Display for Throttle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Heat => "heat",
            Self::PowerSupply => "the power supply",
        })
    }
}

impl Throttle {
    /// Returns what an administrator should check.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Heat => "check the GPU's fans, and the airflow through the machine",
            Self::PowerSupply => "check the power supplies, and the GPU's power cables",
        }
    }
}

impl Fault {
    /// Returns whether an administrator may want to reset the GPU, in which case Rota must not have it open.
    pub fn may_need_reset(&self) -> bool {
        matches!(
            self,
            Self::Xid(_) | Self::Defect(_) | Self::Prolog(..) | Self::Epilog(..) | Self::Administrator(_)
        )
    }

    /// Returns whether Rota can see for itself when the fault is over. An administrator must clear any other
    /// fault.
    pub fn clears_itself(&self) -> bool {
        matches!(
            self,
            Self::Vanished
                | Self::Defect(_)
                | Self::TooHot(_)
                | Self::CudaFails(_)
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
            Self::Vanished => f.write_str("the driver can no longer find the GPU"),
            Self::Xid(number) => write!(f, "the GPU reported XID {number}, a fatal error"),
            Self::Defect(Defect::NeedsReset) => f.write_str("the driver says that the GPU needs a reset"),
            Self::Defect(Defect::NeedsReboot) => {
                f.write_str("the driver says that the machine needs a reboot")
            }
            Self::Defect(Defect::RemappingFailed) => {
                f.write_str("the GPU has faulty memory, and row remapping failed")
            }
            Self::TooHot(limit) => write!(f, "the GPU has reached its temperature limit of {limit} °C"),
            Self::CudaFails(why) => write!(f, "CUDA does not start: {why}"),
            Self::Unkillable(job, _) => write!(f, "job {job} left processes that can't be killed"),
            Self::DriverMismatch => f.write_str("the NVIDIA driver and its library have different versions"),
            Self::Maintenance => f.write_str("maintenance"),
            Self::HealthCheck(message) => write!(f, "the health check failed: {message}"),
            Self::Prolog(job, message) => write!(f, "the prolog of job {job} failed: {message}"),
            Self::Epilog(job, message) => write!(f, "the epilog of job {job} failed: {message}"),
            Self::Administrator(message) => f.write_str(message),
        }
    }
}

impl Outage {
    /// Returns whether the outage is of this one GPU. An outage of the whole queue is not.
    pub fn affects(&self, id: &GpuId) -> bool {
        self.gpu.as_ref().is_some_and(|gpu| gpu.id == *id)
    }

    /// Returns whether an administrator has taken this GPU out of service, which also closes it to logins.
    pub fn suspends(&self, id: &GpuId) -> bool {
        self.affects(id) && matches!(self.fault, Fault::Administrator(_))
    }

    /// Says what ends the outage, as in "until a reboot".
    pub fn describe_end(&self) -> String {
        let resume = match &self.gpu {
            Some(gpu) => format!("rota admin resume {}", gpu.name()),
            None => "rota admin resume".into(),
        };
        match self.fault {
            Fault::Vanished => "until the driver finds the GPU again".into(),
            Fault::Xid(_) | Fault::Defect(Defect::NeedsReset) => {
                format!(
                    "until the machine is rebooted, or an administrator resets the GPU and runs `{resume}`"
                )
            }
            Fault::Defect(Defect::NeedsReboot) => "until the machine is rebooted".into(),
            Fault::Defect(Defect::RemappingFailed) => "until the GPU is replaced".into(),
            Fault::TooHot(_) => "until the GPU has cooled down".into(),
            Fault::CudaFails(_) => "until CUDA starts".into(),
            Fault::Unkillable(..) => "until those processes have ended".into(),
            Fault::DriverMismatch => "until the driver is reloaded, for example by a reboot".into(),
            Fault::Maintenance => "until the maintenance ends and the GPUs are detected again".into(),
            Fault::HealthCheck(_) => "until the health check passes".into(),
            Fault::Prolog(..) | Fault::Epilog(..) | Fault::Administrator(_) => {
                format!("until an administrator runs `{resume}`")
            }
        }
    }

    /// Returns "GPU 2 is out of service", or "the queue is paused".
    pub fn headline(&self) -> String {
        match &self.gpu {
            Some(gpu) => format!("GPU {} is out of service", gpu.name()),
            None => "the queue is paused".into(),
        }
    }
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}), {}", self.headline(), self.fault, self.describe_end())
    }
}

/// Why a job did not start, when the cause is not the job's own. The job keeps its position in the queue and
/// is tried again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StartProblem {
    #[serde(rename = "affected")]
    pub affected: ProblemScope,
    #[serde(rename = "cause")]
    pub cause: String,
}

/// The jobs that would meet the same problem, and so are not tried for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProblemScope {
    /// Every job is affected, as with a full `tmp_dir`.
    #[serde(rename = "machine")]
    Machine,
    /// The jobs of the same owner are affected, because that user cannot be looked up.
    #[serde(rename = "owner")]
    Owner,
    /// The job and the other tasks of its array are affected, because their files are on a broken file
    /// system.
    #[serde(rename = "submission")]
    Submission,
}
