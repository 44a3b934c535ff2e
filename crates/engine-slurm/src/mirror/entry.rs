//! One waiting or running job in the mirror.

use std::time::Instant;

use model::{Job, JobView, Priority, Reason, Time};
use slurm_driver::jobs::Row;

/// A live job, with what the latest listing said about it.
pub(crate) struct MirroredJob {
    pub job: Job,
    pub status: QueueStatus,
    /// The job's position among those that wait for resources in its partition. The first is 1.
    pub position: Option<u32>,
    /// The fingerprint of the row from which the record was made, or zero if the next row must be read
    /// anyway.
    pub(super) fingerprint: u64,
    /// When the latest listing with this job was requested. An older listing changes nothing.
    pub(super) listed_at: Instant,
}

/// The facts about a job that can change while its record stays the same. They are not stored.
#[derive(Default)]
pub(crate) struct QueueStatus {
    pub reason: Option<Reason>,
    pub priority: u32,
    pub expected_start: Option<Time>,
    /// Whether processes can be started in the job.
    pub is_launched: bool,
    pub licences: String,
    pub has_reservation: bool,
    /// The partitions of a job that waits in several, with commas between them.
    pub partitions: Option<String>,
    /// The nodes that the job must have, in Slurm's notation.
    pub required_nodes: Option<String>,
    /// Whether the job waits, and could run on any one node that has enough free resources.
    pub fits_one_node: bool,
    /// Whether the job's GPUs are counted for the whole job or for each task.
    pub counts_gpus_otherwise: bool,
}

impl QueueStatus {
    /// Returns whether the job waits for something other than free resources and its turn, such as a limit.
    pub fn is_held_by_rules(&self) -> bool {
        const WAITS_FOR_ROOM: [&str; 6] =
            ["None", "Resources", "Licenses", "ReqNodeNotAvail", "Nodes", "Reservation"];
        match &self.reason {
            None | Some(Reason::Priority(_)) => false,
            Some(Reason::Slurm(word, _)) => !WAITS_FOR_ROOM.contains(&word.as_str()),
            Some(_) => true,
        }
    }

    pub(super) fn from_row(row: &Row) -> Self {
        Self {
            reason: row.reason(),
            priority: row.priority(),
            expected_start: row.expected_start(),
            is_launched: row.is_launched(),
            has_reservation: row.has_reservation(),
            partitions: row.several_partitions().map(String::from),
            licences: row.licences().into(),
            required_nodes: row.required_nodes().map(String::from),
            fits_one_node: row.fits_one_node(),
            counts_gpus_otherwise: row.counts_gpus_otherwise(),
        }
    }
}

impl MirroredJob {
    pub(super) fn new(job: Job, listed_at: Instant) -> Self {
        Self { job, status: QueueStatus::default(), position: None, fingerprint: 0, listed_at }
    }

    pub fn view(&self) -> JobView {
        let status = &self.status;
        // Slurm keeps its old forecast for a job that a new limit has stopped.
        let is_limit = |word: &str| word.starts_with("Assoc") || word.starts_with("QOS");
        let is_at_limit = matches!(&status.reason, Some(Reason::Slurm(word, _)) if is_limit(word));
        JobView {
            reason: self.job.is_pending().then(|| status.reason.clone().unwrap_or(Reason::Priority(None))),
            expected_start: status.expected_start.filter(|_| !is_at_limit),
            position: self.position,
            // Slurm lists only the sum of the priority's factors.
            priority: Priority { age: status.priority, ..Priority::default() },
            launched: status.is_launched && self.job.is_running(),
            ..JobView::of(self.job.clone())
        }
    }
}
