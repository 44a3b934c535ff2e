//! The messages about a node's own queue, which runs the batch jobs in that machine's bookings.
//!
//! The node has the true records, so its jobs go on while the daemon is down. The daemon keeps a mirror of
//! them.

use model::{
    Booking, GpuId, JobId, JobRef, Notice, Outage, Reason, Site, Span, Submission, Time, UnixUser,
    UsageSample, UserRef,
};
use protocol::JobAction;
use serde::{Deserialize, Serialize};
use store::{ChangeCursor, JobRecord};

/// What a node's queue needs to know of the site. The node stores it, and goes by it while it is cut off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QueueSpec {
    /// The settings for the queue. The node adds its own hardware.
    #[serde(rename = "site")]
    pub site: Site,
    /// The machine's present and future bookings.
    #[serde(rename = "bookings")]
    pub bookings: Vec<Booking>,
    #[serde(rename = "outages")]
    pub outages: Vec<Outage>,
    #[serde(rename = "busy_gpus", default)]
    pub busy_gpus: Vec<BusyGpu>,
}

/// A GPU that a shell, an app or a process of a login is using. The node's queue starts no job on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BusyGpu {
    #[serde(rename = "gpu")]
    pub gpu: GpuId,
    #[serde(rename = "user")]
    pub user: UserRef,
    /// The shards that are in use, or `None` for the whole GPU.
    #[serde(rename = "shards")]
    pub shards: Option<u8>,
}

/// A call to a node's queue.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueueCall {
    /// Gives the node the present spec, and asks what has changed. The node answers with a series of
    /// [`QueueUpdate`]s.
    Sync {
        spec: Box<QueueSpec>,
        /// The end of the last series that the daemon has stored. Without it, the node repeats that series.
        stored: Option<ChangeCursor>,
        /// The jobs that the daemon takes for live, if it needs to hear of these and of all live jobs in any
        /// case.
        recheck: Option<Vec<JobId>>,
        /// The jobs whose owners the daemon has erased, and the node must erase too. It comes only with
        /// `recheck`, because the node then forgets which of its jobs have changed.
        erased: Vec<JobId>,
    },
    /// The node answers with `()` once its queue has gone past this version, or after this long.
    AwaitChange { version: u64, at_most: Span },
    /// Queues a job with this id. Without an id, it is a dry run. The node answers with a result.
    Submit { id: Option<JobId>, owner: UnixUser, submission: Box<Submission> },
    /// The node answers with a result.
    Control { caller: UnixUser, is_administrator: bool, targets: Vec<JobRef>, action: JobAction },
    /// The node answers with a result.
    CancelIdle(JobId),
    /// The node answers with a result.
    Explain(JobId),
}

/// One message of the answer to [`QueueCall::Sync`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueueUpdate {
    Job(Box<JobRecord>),
    /// The node doesn't know this job, which the daemon asked to recheck.
    Unknown(JobId),
    /// A notice about a job, after the key that makes it unique.
    Notice(String, Notice),
    Status(JobStatus),
    /// The last message.
    End {
        cursor: ChangeCursor,
        version: u64,
    },
}

/// What the queue knows of a live job beyond its record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobStatus {
    pub id: JobId,
    /// The number of the attempt that this is about.
    pub attempt: u32,
    pub reason: Option<Reason>,
    pub expected_start: Option<Time>,
    pub position: Option<u32>,
    pub is_launched: bool,
    pub usage: Option<UsageSample>,
}
