//! A job's state, and the reason for it, in Slurm's words.

use model::text::{excerpt, suggest};
use model::{
    Ending, Exit, Failure, Hold, Job, JobView, Kind, LimitBreach, LimitMetric, LimitScope, Outcome, Reason,
    State,
};

/// One of Slurm's job states.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobState {
    /// The full name, such as `PENDING`.
    pub name: &'static str,
    /// The abbreviation, such as `PD`.
    pub code: &'static str,
}

impl JobState {
    pub const PENDING: Self = Self::new("PENDING", "PD");
    pub const RUNNING: Self = Self::new("RUNNING", "R");
    pub const COMPLETING: Self = Self::new("COMPLETING", "CG");
    pub const SUSPENDED: Self = Self::new("SUSPENDED", "S");
    const COMPLETED: Self = Self::new("COMPLETED", "CD");
    const FAILED: Self = Self::new("FAILED", "F");
    const CANCELLED: Self = Self::new("CANCELLED", "CA");
    const TIMEOUT: Self = Self::new("TIMEOUT", "TO");
    const OUT_OF_MEMORY: Self = Self::new("OUT_OF_MEMORY", "OOM");
    const NODE_FAIL: Self = Self::new("NODE_FAIL", "NF");
    const DEADLINE: Self = Self::new("DEADLINE", "DL");
    const REQUEUED: Self = Self::new("REQUEUED", "RQ");

    /// The states that occur here.
    const USED: [Self; 12] = [
        Self::PENDING,
        Self::RUNNING,
        Self::SUSPENDED,
        Self::COMPLETING,
        Self::COMPLETED,
        Self::FAILED,
        Self::CANCELLED,
        Self::TIMEOUT,
        Self::OUT_OF_MEMORY,
        Self::NODE_FAIL,
        Self::DEADLINE,
        Self::REQUEUED,
    ];

    /// Slurm's other states, which tools ask for although they never occur here.
    const UNUSED: [Self; 12] = [
        Self::new("BOOT_FAIL", "BF"),
        Self::new("CONFIGURING", "CF"),
        Self::new("PREEMPTED", "PR"),
        Self::new("RESV_DEL_HOLD", "RD"),
        Self::new("REQUEUE_FED", "RF"),
        Self::new("REQUEUE_HOLD", "RH"),
        Self::new("RESIZING", "RS"),
        Self::new("REVOKED", "RV"),
        Self::new("SIGNALING", "SI"),
        Self::new("SPECIAL_EXIT", "SE"),
        Self::new("STAGE_OUT", "SO"),
        Self::new("STOPPED", "ST"),
    ];

    const fn new(name: &'static str, code: &'static str) -> Self {
        Self { name, code }
    }

    pub fn of(job: &Job) -> Self {
        match &job.state {
            State::Pending => Self::PENDING,
            State::Running(run) if run.stopping.is_some() => Self::COMPLETING,
            State::Running(_) if job.is_paused() => Self::SUSPENDED,
            State::Running(_) => Self::RUNNING,
            State::Ended(ending) => Self::from_outcome(ending.outcome),
        }
    }

    /// Returns the state of a job that ended with `outcome`.
    pub fn from_outcome(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Unknown => Self::new("UNKNOWN", "?"),
            Outcome::Completed => Self::COMPLETED,
            Outcome::Failed => Self::FAILED,
            Outcome::Cancelled { .. } => Self::CANCELLED,
            Outcome::TimedOut => Self::TIMEOUT,
            Outcome::OutOfMemory => Self::OUT_OF_MEMORY,
            Outcome::NodeFailed => Self::NODE_FAIL,
            Outcome::MissedDeadline => Self::DEADLINE,
            Outcome::Requeued => Self::REQUEUED,
        }
    }

    /// Parses the names or codes of states, in upper or lower case. `all` stands for every state.
    pub fn parse_list(names: &[String]) -> Result<Vec<Self>, Failure> {
        let all = || Self::USED.into_iter().chain(Self::UNUSED);
        if names.iter().any(|name| name.eq_ignore_ascii_case("all")) {
            return Ok(all().collect());
        }
        let parse = |name: &String| {
            let found = all()
                .find(|state| name.eq_ignore_ascii_case(state.name) || name.eq_ignore_ascii_case(state.code));
            found.ok_or_else(|| {
                Failure::new(Kind::Input, format!("Invalid job state specified: {}", excerpt(name)))
                    .hint(suggest(name, Self::USED.map(|state| state.name)))
            })
        };
        names.iter().map(parse).collect()
    }
}

/// Returns Slurm's reason for a job's wait or end. It is always one word, because tools split rows at spaces.
pub fn reason(view: &JobView) -> &str {
    match &view.reason {
        Some(reason) => wait_reason(reason),
        None => view.job.ending().map_or("None", end_reason),
    }
}

fn wait_reason(reason: &Reason) -> &str {
    match reason {
        Reason::Slurm(word, _) => word,
        Reason::Held(Hold::Owner | Hold::Restore) => "JobHeldUser",
        Reason::Held(Hold::Administrator) => "JobHeldAdmin",
        Reason::Dependency => "Dependency",
        Reason::DependencyNever => "DependencyNeverSatisfied",
        Reason::Begin(_) => "BeginTime",
        Reason::ArrayThrottle(_) => "JobArrayTaskLimit",
        Reason::Resources(_) | Reason::Occupied { .. } | Reason::Reclaiming | Reason::MakingRoom => {
            "Resources"
        }
        Reason::Priority(_) | Reason::Lacks(_) => "Priority",
        Reason::Drained(_)
        | Reason::StartProblem(_)
        | Reason::Booked { .. }
        | Reason::Maintenance(_)
        | Reason::OutOfService(_) => "ReqNodeNotAvail",
        Reason::Limit(breach) => limit_reason(breach),
        Reason::BookingAhead(_) | Reason::BookingTooShort => "Reservation",
        Reason::BookingGone => "ReservationDeleted",
        Reason::NoLongerFits => "PartitionConfig",
    }
}

fn limit_reason(LimitBreach { limit, .. }: &LimitBreach) -> &'static str {
    match (limit.metric, &limit.scope) {
        (LimitMetric::Gpus, LimitScope::Partition(_) | LimitScope::Qos(_)) => "QOSMaxGRESPerUser",
        (LimitMetric::Gpus, _) => "AssocGrpGRES",
        (LimitMetric::Running | LimitMetric::Queued, LimitScope::Partition(_) | LimitScope::Qos(_)) => {
            "QOSMaxJobsPerUserLimit"
        }
        (LimitMetric::Running | LimitMetric::Queued, LimitScope::Account(_)) => "AssocGrpJobsLimit",
        (LimitMetric::Running | LimitMetric::Queued, _) => "AssocMaxJobsLimit",
        (LimitMetric::GpuHours, LimitScope::Partition(_) | LimitScope::Qos(_)) => "QOSGrpGRESMinutes",
        (LimitMetric::GpuHours, _) => "AssocGrpGRESMinutes",
        (LimitMetric::Time, LimitScope::Partition(_) | LimitScope::Qos(_)) => "QOSMaxWallDurationPerJobLimit",
        (LimitMetric::Time, _) => "AssocMaxWallDurationPerJobLimit",
    }
}

fn end_reason(ending: &Ending) -> &'static str {
    match (ending.outcome, ending.exit) {
        (Outcome::Failed, _) if ending.cause.is_some() => "JobLaunchFailure",
        (Outcome::Failed, Some(Exit::Signal(_))) => "RaisedSignal",
        (Outcome::Failed, _) => "NonZeroExitCode",
        (Outcome::TimedOut, _) => "TimeLimit",
        (Outcome::OutOfMemory, _) => "OutOfMemory",
        (Outcome::NodeFailed, _) => "NodeDown",
        (Outcome::MissedDeadline, _) => "DeadLine",
        (Outcome::Completed | Outcome::Cancelled { .. } | Outcome::Requeued | Outcome::Unknown, _) => "None",
    }
}
