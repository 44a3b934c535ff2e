//! What the scheduler decides about one waiting job: that it starts, or why it waits.

use model::{Allocation, Event, JobId, Reason, Run, Span, Time};

/// A decision to start a job, or the first task that is still in its folded record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Start {
    pub job: JobId,
    pub allocation: Allocation,
    /// The time limit of this attempt. It is shorter than requested if the job allows that and so fits into a
    /// gap.
    pub time_limit: Span,
}

impl Start {
    /// Returns the event that records this start. `boot` is the kernel's boot id.
    pub fn into_event(self, now: Time, boot: String) -> Event {
        Event::Started(Run::new(now, self.allocation, boot), self.time_limit)
    }
}

/// Why a job waits, and when it is expected to start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub reason: Reason,
    pub expected_start: Option<Time>,
    /// The job's position in the queue, counted from 1. Each task of an array takes up one position.
    pub position: u32,
    /// The indices of the GPUs that are held for the job from its expected start.
    pub gpus: Vec<u32>,
}

impl Wait {
    pub(crate) fn new(reason: Reason, expected_start: Option<Time>) -> Self {
        Self { reason, expected_start, position: 0, gpus: Vec::new() }
    }

    /// Returns whether the job waits for other jobs, as opposed to a limit or a booking.
    pub fn waits_for_jobs(&self) -> bool {
        matches!(self.reason, Reason::Resources(_) | Reason::Lacks(_) | Reason::Priority(_))
    }
}
