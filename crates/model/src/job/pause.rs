//! The pauses with which a running job makes room for another, and how they stop the job's clock.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Job, JobId, Memory, Period, Run, Span, State, StopReason, Time, WallClock, is_default};

/// The time for which any job may be paused. To that comes a quarter of the time for which it has run.
const BASE_ALLOWANCE: Span = Span::hours(1);
/// A job earns one second of pause for each of these seconds that it runs.
const RUN_TIME_PER_PAUSE: u64 = 4;
/// After a job has saved its work to make room, its next attempt gets at least this much of its time limit.
const MIN_TIME_AFTER_SAVING: Span = Span::minutes(10);

/// How a job is paused. The gentler ways come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum PauseMethod {
    /// The job's processes are frozen, and their GPU memory stays where it is.
    #[serde(rename = "freeze")]
    Freeze,
    /// The job's GPU memory is moved to main memory, and its processes are frozen.
    #[serde(rename = "swap")]
    Swap,
    /// The job saves its work, and is requeued.
    #[serde(rename = "save")]
    Save,
    /// An administrator has frozen the job. It keeps its GPUs and its memory, and gives up its CPUs.
    #[serde(rename = "suspend")]
    Suspend,
}

/// How far a pause has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PauseStage {
    /// The job's supervisor has been told to pause the job.
    #[serde(rename = "requested")]
    Requested,
    /// The job stands still, or has been given the signal to save its work.
    #[serde(rename = "begun")]
    Begun,
    /// The job's supervisor has been told to let the job go on.
    #[serde(rename = "ending")]
    Ending,
    #[serde(rename = "over")]
    Over,
}

/// What went wrong in a pause. Each variant has the cause in words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PauseFailure {
    /// The job could not be paused, and runs on unharmed.
    #[serde(rename = "not_paused")]
    NotPaused(String),
    /// The job's GPU memory could not be put back, so the job can't use its GPU.
    #[serde(rename = "not_restored")]
    NotRestored(String),
}

/// The short job for which another job is paused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExpressJob {
    #[serde(rename = "job")]
    pub job: JobId,
    #[serde(rename = "user")]
    pub user: String,
}

impl std::fmt::Display for ExpressJob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}'s job {}", self.user, self.job)
    }
}

/// One pause of a job.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    #[serde(rename = "method")]
    pub method: PauseMethod,
    #[serde(rename = "stage")]
    pub stage: PauseStage,
    /// While the pause lasts, this ends at the latest time at which the job's clock runs again.
    #[serde(rename = "period")]
    pub period: Period,
    /// The latest job for which the pause makes room. A pause that a person has asked for has none.
    #[serde(rename = "for_job")]
    pub for_job: Option<ExpressJob>,
    /// The number of jobs that have started in the room that the pause has made.
    #[serde(rename = "jobs_started", default, skip_serializing_if = "is_default")]
    pub jobs_started: u32,
    /// The main memory that the job takes while it is paused.
    #[serde(rename = "memory")]
    pub memory: Memory,
    /// The process whose GPU memory is swapped out.
    #[serde(rename = "process")]
    pub process: Option<CudaProcess>,
    #[serde(rename = "failure")]
    pub failure: Option<PauseFailure>,
}

/// The only process that a job has on its GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CudaProcess {
    #[serde(rename = "pid")]
    pub pid: i32,
    #[serde(rename = "gpu_memory")]
    pub gpu_memory: Memory,
}

/// What a job's supervisor says about pausing the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PauseReadiness {
    /// Whether someone has a shell open in the job.
    #[serde(rename = "has_shell")]
    pub has_shell: bool,
    /// Whether the job has `--resume`, and a process that handles its signal.
    #[serde(rename = "can_save")]
    pub can_save: bool,
}

/// What a job carries over from the attempts that it ended to make room.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Yielded {
    /// The pause that ended the last of those attempts. It is over once the job has started again.
    #[serde(rename = "pause")]
    pub pause: Pause,
    /// What that attempt had left of its time limit.
    #[serde(rename = "time_left")]
    pub time_left: Span,
    /// The time for which those attempts ran.
    #[serde(rename = "ran")]
    ran: Span,
    /// The time for which the job was paused before `pause`.
    #[serde(rename = "paused")]
    paused: Span,
}

impl Pause {
    /// Returns a pause that has just been requested, and that makes room for no job.
    pub fn new(method: PauseMethod, period: Period, memory: Memory) -> Self {
        let stage = PauseStage::Requested;
        Self { method, stage, period, for_job: None, jobs_started: 0, memory, process: None, failure: None }
    }

    pub fn is_over(&self) -> bool {
        self.stage == PauseStage::Over
    }

    /// Returns whether the job stays where it is, with its clock stopped.
    pub fn stops_clock(&self) -> bool {
        self.method != PauseMethod::Save
    }

    /// Returns whether the pause is meant for this job, which has not started yet.
    pub fn awaits(&self, job: JobId) -> bool {
        self.jobs_started == 0
            && self.stage != PauseStage::Ending
            && self.for_job.as_ref().is_some_and(|express| express.job == job)
    }

    /// Returns whether the pause is the test that `rota doctor` makes of swapping.
    pub fn is_swap_test(&self) -> bool {
        self.method == PauseMethod::Swap && self.for_job.is_none()
    }

    /// Says for whom and until when a job pauses, as the rest of a sentence that begins with the job.
    pub fn describe(&self, clock: &WallClock) -> String {
        let until = clock.format_briefly(self.period.until);
        match (self.method, &self.for_job) {
            (PauseMethod::Save, Some(short)) => {
                format!("is saving its work to let {short} run, and should continue by {until}")
            }
            (PauseMethod::Save, None) => "is saving its work, and will go to the end of the queue".into(),
            (_, Some(short)) => format!("is paused to let {short} run, until {until} at the latest"),
            (PauseMethod::Suspend, None) if self.period.length() >= Span::LONGEST_JOB => {
                "is suspended until an administrator resumes it".into()
            }
            (PauseMethod::Suspend, None) => {
                format!("is suspended by an administrator, until {until} at the latest")
            }
            (_, None) => "is paused to test the swapping of GPU memory".into(),
        }
    }

    /// Returns the time that counts against the job's allowance of pauses.
    fn allowance_used(&self) -> Span {
        if self.for_job.is_some() { self.period.length() } else { Span::ZERO }
    }
}

impl Run {
    /// Returns the periods in which the attempt's clock stands still.
    fn stopped_periods(&self) -> impl Iterator<Item = Period> {
        self.pauses.iter().filter(|pause| pause.stops_clock()).map(|pause| pause.period)
    }

    /// Returns for how long the attempt's clock has stood still before this time.
    pub fn paused_before(&self, at: Time) -> Span {
        self.stopped_periods().fold(Span::ZERO, |sum, period| sum + period.until.min(at).since(period.from))
    }
}

impl Job {
    /// Returns the pause of the running attempt that is not over yet.
    pub fn pause(&self) -> Option<&Pause> {
        let State::Running(run) = &self.state else { return None };
        run.pauses.last().filter(|pause| !pause.is_over())
    }

    /// Returns whether the job has its place on the machine, but stands still.
    pub fn is_paused(&self) -> bool {
        self.pause().is_some_and(Pause::stops_clock)
    }

    /// Returns what the job has carried over, if it has saved its work to make room and waits to go on.
    pub fn waits_after_yielding(&self) -> Option<&Yielded> {
        self.yielded.as_deref().filter(|yielded| !yielded.pause.is_over())
    }

    /// Returns the time limit of the job's next attempt.
    pub fn next_time_limit(&self) -> Span {
        let limit = self.resources.time_limit;
        let time_left = self.waits_after_yielding().map_or(limit, |yielded| yielded.time_left);
        time_left.max(MIN_TIME_AFTER_SAVING).min(limit)
    }

    /// Returns the periods up to `now` in which the current or last attempt has really run.
    pub fn stretches(&self, now: Time) -> Vec<Period> {
        let Some(run) = self.run() else { return Vec::new() };
        let end = self.ending().map_or(now, |ending| ending.at);
        let mut stretches = Vec::new();
        let mut from = run.started_at;
        for stopped in run.stopped_periods().filter(|stopped| stopped.from < end) {
            stretches.push(Period { from, until: stopped.from });
            from = stopped.until;
        }
        stretches.extend((from <= end).then_some(Period { from, until: end }));
        stretches
    }

    /// Returns by how much `more` time of pause would exceed what the job may be paused for, which is an
    /// hour plus a quarter of the time for which it has run.
    pub fn pause_excess(&self, more: Span, now: Time) -> Span {
        let (ran, paused) = self.time_run_and_paused(now);
        paused + more - (BASE_ALLOWANCE + Span(ran.0 / RUN_TIME_PER_PAUSE))
    }

    /// Returns how much longer a job must run to earn this much more time of pause.
    pub fn run_time_for_pause(pause: Span) -> Span {
        Span(pause.0.saturating_mul(RUN_TIME_PER_PAUSE))
    }

    /// Returns for how long the job has run, and for how long it has been or will be paused for other jobs.
    /// Both include the earlier attempts that it ended to make room.
    fn time_run_and_paused(&self, now: Time) -> (Span, Span) {
        let pauses = self.run().into_iter().flat_map(|run| &run.pauses).filter(|pause| pause.stops_clock());
        let paused = pauses.fold(Span::ZERO, |sum, pause| sum + pause.allowance_used());
        match &self.yielded {
            Some(earlier) => {
                (earlier.ran + self.elapsed(now), earlier.paused + earlier.pause.allowance_used() + paused)
            }
            None => (self.elapsed(now), paused),
        }
    }

    /// Returns what the attempt that has just ended carries over, if it saved its work to make room.
    pub(super) fn carry_over(&self) -> Option<Yielded> {
        let ending = self.ending()?;
        let run = ending.run.as_ref().filter(|run| run.stopping == Some(StopReason::Requeue))?;
        let pause = run.pauses.last().filter(|pause| !pause.stops_clock() && pause.failure.is_none())?;
        let (ran, paused) = self.time_run_and_paused(ending.at);
        Some(Yielded {
            pause: Pause { stage: PauseStage::Begun, ..pause.clone() },
            time_left: self.resources.time_limit - self.elapsed(ending.at),
            ran,
            paused,
        })
    }
}
