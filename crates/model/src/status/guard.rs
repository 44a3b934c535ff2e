//! What the guard is set to do, and what it sees on the GPUs.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{BookingId, GpuId, JobId, Memory, Temperature, Throttle, Time, Uid, UserRef};

/// What the guard does about processes outside jobs. Each mode includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum GuardMode {
    /// The guard reports strays.
    #[default]
    #[serde(rename = "watch")]
    Watch,
    /// The guard also keeps people from opening GPUs that are not theirs.
    #[serde(rename = "fence")]
    Fence,
    /// The guard also ends strays.
    #[serde(rename = "evict")]
    Evict,
}

impl fmt::Display for GuardMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Watch => "watch",
            Self::Fence => "fence",
            Self::Evict => "evict",
        })
    }
}

/// The right by which a process is on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GpuRight {
    #[serde(rename = "job")]
    Job(JobId),
    #[serde(rename = "booking")]
    Booking(BookingId),
    /// The process drives a display or only monitors, and leaves the GPU free.
    #[serde(rename = "harmless")]
    Harmless,
    /// The GPU is not booked, and the site opens such GPUs to everyone.
    #[serde(rename = "guest")]
    Guest,
    /// The process was running before Rota was installed.
    #[serde(rename = "earlier")]
    Preexisting,
    /// The process has no right to the GPU.
    #[serde(rename = "stray")]
    Stray,
}

impl GpuRight {
    /// Returns whether the process keeps jobs off its GPU.
    pub fn occupies(self) -> bool {
        !matches!(self, Self::Job(_) | Self::Harmless)
    }
}

impl fmt::Display for GpuRight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Job(job) => write!(f, "job {job}"),
            Self::Booking(booking) => write!(f, "booking {booking}"),
            Self::Harmless => f.write_str("harmless"),
            Self::Guest => f.write_str("allowed (free GPU)"),
            Self::Preexisting => f.write_str("started before Rota"),
            Self::Stray => f.write_str("stray process"),
        }
    }
}

/// A process that the guard has seen on a GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuProcess {
    #[serde(rename = "pid")]
    pub pid: i32,
    /// The person behind the process. In a container or under `sudo`, that is not the user of the process's
    /// uid.
    #[serde(rename = "owner")]
    pub owner: UserRef,
    #[serde(rename = "program")]
    pub program: String,
    /// The program with its arguments, for its owner and the administrators. Other people get only the
    /// program.
    #[serde(rename = "command")]
    pub command: String,
    #[serde(rename = "container")]
    pub container: Option<String>,
    #[serde(rename = "gpu_memory")]
    pub gpu_memory: Option<Memory>,
    /// How busy the process keeps the GPU, in percent.
    #[serde(rename = "percent")]
    pub percent: Option<u32>,
    #[serde(rename = "right")]
    pub right: GpuRight,
    /// Whether neither the fence nor eviction touches the process, because it belongs to root, a service or
    /// an exempt user.
    #[serde(rename = "only_watched")]
    pub only_watched: bool,
    /// The time at which the guard will end the process.
    #[serde(rename = "evict_at")]
    pub evict_at: Option<Time>,
}

impl GpuProcess {
    /// Describes the process as "bob's python (process 4242, 3G, container lab)".
    pub fn describe(&self) -> String {
        let memory = self.gpu_memory.map(|memory| format!(", {memory}")).unwrap_or_default();
        let container = self.container.as_ref().map(|name| format!(", container {name}")).unwrap_or_default();
        format!("{}'s {} (process {}{memory}{container})", self.owner.name, self.program, self.pid)
    }
}

/// The state of one GPU at one moment. A field that is `None` is unknown, which is not the same as zero.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuReading {
    pub gpu: GpuId,
    pub percent: Option<u32>,
    pub memory: Option<Memory>,
    pub processes: Option<Vec<GpuProcess>>,
    pub watts: Option<u32>,
    /// The GPU's own count of the energy that it has used since the driver was loaded.
    pub millijoules: Option<u64>,
    pub temperature: Option<Temperature>,
    pub throttle: Option<Throttle>,
}

/// The guard's settings on one machine, and its latest readings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GuardView {
    pub mode: GuardMode,
    /// Whether the fence is in place in the kernel.
    pub fenced: bool,
    /// How often the fence was found to be gone, since the daemon or the node started.
    #[serde(default)]
    pub fence_lifts: u32,
    /// Whether GPUs that nobody has booked are open to everyone.
    pub open_unbooked: bool,
    /// The indices of the GPUs that the fence leaves open to everyone, because they show a desktop.
    pub open_for_desktop: Vec<u32>,
    /// Whether a stray is ended only once its GPU is wanted by someone else.
    pub evicts_at_handover_only: bool,
    pub exempt: Vec<Uid>,
    /// The lowest uid of a person. Root and the services have lower uids, and are exempt too.
    pub first_person: Uid,
    /// The only cgroup that the guard looks at, or `None` for the whole machine.
    pub scope: Option<String>,
    /// The caps that are in force on logins, in words.
    pub caps: Option<String>,
    /// What the configuration asks for and the machine cannot provide, each with the reason.
    pub shortfalls: Vec<String>,
    pub readings: Vec<GpuReading>,
}

impl GuardView {
    pub fn reading(&self, gpu: &GpuId) -> Option<&GpuReading> {
        self.readings.iter().find(|reading| reading.gpu == *gpu)
    }

    pub fn processes(&self, gpu: &GpuId) -> &[GpuProcess] {
        self.reading(gpu).and_then(|reading| reading.processes.as_deref()).unwrap_or_default()
    }

    /// Returns whether a fence would keep this process from opening the GPU with that index again.
    pub fn would_fence_out(&self, process: &GpuProcess, gpu_index: u32) -> bool {
        let has_right = matches!(process.right, GpuRight::Job(_) | GpuRight::Booking(_) | GpuRight::Guest);
        !(has_right || process.only_watched || self.open_for_desktop.contains(&gpu_index))
    }

    /// Returns what the mode `evict` would do to this process.
    pub fn would_evict(&self, process: &GpuProcess) -> Eviction {
        match process.right {
            GpuRight::Stray if process.only_watched => Eviction::OnlyReported,
            GpuRight::Stray if self.evicts_at_handover_only => Eviction::OnceBooked,
            GpuRight::Stray => Eviction::Always,
            _ => Eviction::Never,
        }
    }
}

/// Whether the guard ends a process, in the mode `evict`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Eviction {
    /// The process is no stray.
    Never,
    /// The process is a stray that the guard does not govern.
    OnlyReported,
    /// The process is ended when a booking of its GPU begins.
    OnceBooked,
    Always,
}

/// The evidence of one stray on one GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stray {
    /// The process, with the most GPU memory that it was seen to hold.
    #[serde(rename = "process")]
    pub process: GpuProcess,
    #[serde(rename = "node")]
    pub node: String,
    #[serde(rename = "gpu")]
    pub gpu: u32,
    /// Whose booking or job the stray was in the way of.
    #[serde(rename = "displaced")]
    pub displaced: Option<String>,
    #[serde(rename = "first_seen")]
    pub first_seen: Time,
    #[serde(rename = "last_seen")]
    pub last_seen: Time,
    #[serde(rename = "evicted")]
    pub evicted: bool,
}
