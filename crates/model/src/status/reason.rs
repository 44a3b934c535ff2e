//! Why a job waits, as data that each front end words in its own way.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::count;
use crate::{
    BookingId, DependencyVerdict, GpuShare, Hold, Job, JobEdit, JobId, Limit, LimitMetric, Memory, Period,
    Time,
};

/// The first resource of which too little is free.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shortage {
    Gpus {
        needed: u32,
        free: u32,
    },
    /// Enough GPUs are free, but they are of several types. `free` is the most of any one type.
    GpusOfOneType {
        needed: u32,
        free: u32,
    },
    /// No GPU has this share free.
    Share(GpuShare),
    Cpus {
        needed: u32,
        free: u32,
    },
    Memory {
        needed: Memory,
        free: Memory,
    },
}

/// A limit that keeps a job from starting.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LimitBreach {
    pub limit: Limit,
    /// How much of the limit is already in use.
    pub taken: u32,
    /// Whether the limit is a budget between two dates, and today is not between them.
    pub is_outside_dates: bool,
}

/// The details of why a job waits, beyond its [`Reason`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Explanation {
    pub lines: Vec<String>,
    pub suggestion: Option<Suggestion>,
}

/// An edit that would start a job sooner, and the start that the scheduler gives the job with that edit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suggestion {
    pub edit: JobEdit,
    pub start: Time,
    pub is_now: bool,
}

/// Why a job waits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Held(Hold),
    Dependency,
    DependencyNever,
    /// The job may not begin before this time.
    Begin(Time),
    /// The array already runs this many tasks, which is its limit.
    ArrayThrottle(u32),
    /// The job is first in its partition's queue, and lacks this resource.
    Resources(Shortage),
    /// The job lacks this resource. It is not first in the queue, but no job ahead of it takes that resource.
    Lacks(Shortage),
    /// Other jobs go first. This names the first of them, unless the job is deeper in the queue than the
    /// scheduler looks.
    Priority(Option<JobId>),
    /// The job would run into this booking of someone else's.
    Booked {
        booking: BookingId,
        holder: String,
        period: Period,
    },
    /// The job would run into maintenance during this period.
    Maintenance(Period),
    /// The booking that the job needs begins at this time.
    BookingAhead(Time),
    /// The job needs a booking, and its owner no longer has one that suits.
    BookingGone,
    /// The job needs a booking, and its time limit is longer than what is left of that booking.
    BookingTooShort,
    /// A process outside the queue is on a GPU that the job could have had.
    Occupied {
        gpu: u32,
        user: String,
    },
    /// The job starts as soon as a borrower has left.
    Reclaiming,
    /// The job starts in the express lane as soon as a longer job has paused.
    MakingRoom,
    Limit(LimitBreach),
    /// So many GPUs are out of service that the job cannot start. This is the index of one of them.
    OutOfService(u32),
    /// The queue is paused, for this reason.
    Drained(String),
    /// The machine could not carry out the start, for this cause. The job is tried again soon.
    StartProblem(String),
    /// The configuration or the hardware changed after the job was accepted.
    NoLongerFits,
    /// Slurm holds the job back. This is Slurm's own word for the reason, and what that word means.
    #[serde(rename = "slurms")]
    Slurm(String, String),
}

impl Reason {
    /// Returns whether the job waits because a budget has too few GPU hours left.
    pub fn is_budget(&self) -> bool {
        matches!(self, Self::Limit(breach) if breach.limit.metric == LimitMetric::GpuHours)
    }
}

/// Describes the shortage as the rest of a sentence that begins with the job.
impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let how_many = |free| match free {
            0 => "none is free".to_owned(),
            1 => "only 1 is free".to_owned(),
            _ => format!("only {free} are free"),
        };
        match self {
            Self::Gpus { needed, free } => {
                write!(f, "needs {}, and {}", count(*needed, "GPU"), how_many(*free))
            }
            Self::GpusOfOneType { needed, free } => {
                write!(f, "needs {} of one type, and {}", count(*needed, "GPU"), how_many(*free))
            }
            Self::Share(share) => write!(f, "needs {share} of a GPU, and no GPU has that much free"),
            Self::Cpus { needed, free } => {
                write!(f, "needs {}, and {}", count(*needed, "CPU"), how_many(*free))
            }
            Self::Memory { needed, free } => write!(f, "needs {needed} of memory, and {free} is free"),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Held(Hold::Owner) => write!(f, "its owner put it on hold"),
            Self::Held(Hold::Restore) => write!(f, "it was restored from a backup, and may have run already"),
            Self::Held(Hold::Administrator) => write!(f, "an administrator put it on hold"),
            Self::Dependency => write!(f, "it depends on another job"),
            Self::DependencyNever => write!(f, "its dependency can never be met"),
            Self::Begin(_) => write!(f, "it is set to start later"),
            Self::ArrayThrottle(throttle) => {
                write!(f, "its array may run only {} at a time", count(*throttle, "task"))
            }
            Self::Resources(shortage) | Self::Lacks(shortage) => write!(f, "it {shortage}"),
            Self::Priority(Some(head)) => write!(f, "job {head} is ahead of it"),
            Self::Priority(None) => write!(f, "other jobs are ahead of it"),
            Self::Booked { booking, holder, .. } => {
                write!(f, "it would overlap {holder}'s booking {booking}")
            }
            Self::Maintenance(_) => write!(f, "it would overlap planned maintenance"),
            Self::BookingAhead(_) => write!(f, "its booking has not started yet"),
            Self::BookingGone => write!(f, "its booking has ended"),
            Self::BookingTooShort => write!(f, "its time limit goes past the end of its booking"),
            Self::Occupied { gpu, user } => {
                write!(f, "{user} is on GPU {gpu} with a process outside any job")
            }
            Self::Reclaiming => write!(f, "a job that borrowed the GPUs is giving them back"),
            Self::MakingRoom => write!(f, "a longer job is being paused for it"),
            Self::Limit(LimitBreach { limit, .. }) if limit.metric == LimitMetric::Time => limit.fmt(f),
            Self::Limit(LimitBreach { limit, is_outside_dates: true, .. }) => {
                write!(f, "{limit}, and today is outside those dates")
            }
            Self::Limit(LimitBreach { limit, taken, .. }) => write!(f, "{limit} ({taken} already used)"),
            Self::OutOfService(gpu) => write!(f, "GPU {gpu} is out of service"),
            Self::Drained(why) => write!(f, "the queue is paused: {why}"),
            Self::StartProblem(cause) => write!(f, "the machine can't start it right now: {cause}"),
            Self::Slurm(_, meaning) => f.write_str(meaning),
            Self::NoLongerFits => {
                write!(f, "the machine or the partition no longer has the resources that the job needs")
            }
        }
    }
}

impl Job {
    /// Returns what keeps a waiting job from being considered at all, whatever resources are free.
    pub fn blocker(&self, now: Time) -> Option<Reason> {
        match (self.hold, self.spec.dependencies.verdict(), self.spec.begin) {
            (Some(hold), ..) => Some(Reason::Held(hold)),
            (_, DependencyVerdict::Never, _) => Some(Reason::DependencyNever),
            (_, DependencyVerdict::Open, _) => Some(Reason::Dependency),
            (_, DependencyVerdict::Met(at), _) if at > now => Some(Reason::Dependency),
            (.., Some(begin)) if begin > now => Some(Reason::Begin(begin)),
            _ => None,
        }
    }
}
