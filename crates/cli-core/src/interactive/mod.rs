//! Waits for an interactive job, attaches to its supervisor, and runs steps there.
//!
//! Once attached, a client no longer needs the daemon.

mod destination;
mod plan;
mod pmi;
mod step;
mod streams;
mod terminal;
pub mod through_slurm;
pub mod viewers;

use std::time::{Duration, Instant};

use model::{Exit, Failure, JobMode, JobRef, JobView, Kind, Span};
use protocol::supervisor::{Command, JobDescription, Message, SupervisorClient};
use protocol::{Client, JobQuery};
pub use step::{StepInvocation, StepOutcome};

use crate::follow::{FollowEvent, Follower};
use crate::signals::Signals;

/// The signals that an interactive command catches, either to forward them or to end the step.
pub const SIGNALS: [i32; 7] =
    [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2, libc::SIGWINCH];

/// A running job that this process is attached to.
pub struct AttachedJob {
    attachment: SupervisorClient,
    pub description: JobDescription,
    /// Whether this process is itself part of the job.
    pub from_inside: bool,
}

impl AttachedJob {
    fn new(mut attachment: SupervisorClient, from_inside: bool) -> Result<Self, Failure> {
        attachment.send(&Command::Describe)?;
        loop {
            if let Message::Description(description) = attachment.receive()? {
                return Ok(Self { attachment, description: *description, from_inside });
            }
        }
    }

    /// Attaches to the job that this process is part of.
    fn to_own_job() -> Option<Self> {
        let socket = std::env::var_os(protocol::supervisor::SOCKET_VARIABLE)?;
        Self::new(SupervisorClient::open(socket.as_ref()).ok()?, true).ok()
    }

    /// Attaches to a job that is already running.
    pub fn to(job: &JobRef) -> Result<Self, Failure> {
        if let Some(own) =
            Self::to_own_job().filter(|own| own.description.job.id == job.id && job.tasks.is_none())
        {
            return Ok(own);
        }
        let mut client = Client::connect()?;
        let views = client.jobs(JobQuery { jobs: vec![job.clone()], ..JobQuery::default() })?;
        let view = views.iter().find(|view| view.job.id == job.id).or(views.first());
        match view.map(|view| &view.job) {
            Some(found) if let Some(pause) = found.pause().filter(|pause| pause.stops_clock()) => {
                let message = format!("job {job} {}", pause.describe(&crate::output::clock()));
                Err(Failure::new(Kind::AlreadySuspended, message).hint("try again when the job is running"))
            }
            Some(found) if found.is_running() => {
                let id = found.id;
                let socket = client.supervisor_socket(id)?;
                // The job's start may be committed an instant before its supervisor listens.
                if view.is_some_and(|view| !view.launched) {
                    await_start(
                        &mut Follower::new(client, id.into(), false, "srun"),
                        &mut Signals::catch(&[])?,
                        None,
                    )?;
                }
                Self::new(SupervisorClient::open(&socket)?, false)
            }
            Some(_) => Err(Failure::new(Kind::NotRunning, format!("job {job} has not started"))
                .hint("run `rota why` with the job's id to see why it is waiting")),
            None => Err(Failure::new(Kind::Input, format!("Slurm job {job} has expired"))
                .hint("to start a new job instead, run `unset SLURM_JOB_ID` and try again")),
        }
    }

    /// Attaches to a job that has just started for this process, and ties its life to this one's.
    pub fn to_new_job(view: &JobView, follower: Follower) -> Result<Self, Failure> {
        let mut attachment = SupervisorClient::open(&follower.locate(view.job.id)?)?;
        if view.job.spec.mode == JobMode::Interactive {
            attachment.send(&Command::Own)?;
        }
        let attached = Self::new(attachment, false)?;
        follower.untether();
        Ok(attached)
    }

    /// Ends the job that this process owns, and returns once the queue knows. Without an `exit`, the job
    /// counts as cancelled.
    pub fn release(mut self, exit: Option<Exit>) {
        // If the supervisor is gone, so is the job.
        let _ = self.attachment.send(&Command::Release(exit));
        while self.attachment.receive().is_ok() {}
    }
}

/// Tells the supervisor that the job has saved its work, if this process is about to requeue the job that it
/// is part of, and that job uses `--resume`. The supervisor then need not wait for the saving.
pub fn report_saved(requeued: &[JobRef]) {
    let is_requeued = |job: &model::Job| {
        job.spec.resume.is_some() && requeued.iter().any(|requeued_job| job.is_named_by(requeued_job))
    };
    if let Some(mut own) = AttachedJob::to_own_job().filter(|own| is_requeued(&own.description.job))
        && own.attachment.send(&Command::Saved).is_ok()
    {
        // The supervisor looks up this process's ancestors, so wait for an answer to stay alive until then.
        let _ = AttachedJob::new(own.attachment, true);
    }
}

/// The reason why a wait for a job ended before the job started.
pub enum WaitError {
    /// This process caught the signal with this number.
    Interrupted(i32),
    Failed(Failure),
}

impl From<Failure> for WaitError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<WaitError> for Failure {
    fn from(error: WaitError) -> Self {
        match error {
            WaitError::Interrupted(_) => Self::new(Kind::AlreadyEnded, "interrupted"),
            WaitError::Failed(failure) => failure,
        }
    }
}

/// Waits until the job accepts steps. Cancels the job on a signal, or if it is still pending after `timeout`.
pub fn await_start(
    follower: &mut Follower,
    signals: &mut Signals,
    timeout: Option<Span>,
) -> Result<JobView, WaitError> {
    let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout.into()));
    let mut latest: Option<JobView> = None;
    loop {
        let is_pending = latest.as_ref().is_some_and(|view| view.job.is_pending());
        let left = match deadline {
            Some(deadline) if is_pending => Some(deadline.saturating_duration_since(Instant::now())),
            _ => None,
        };
        if left == Some(Duration::ZERO) {
            follower.cancel()?;
            let reason = latest.and_then(|view| view.reason).map(|reason| reason.to_string());
            return Err(Failure::new(
                Kind::Busy,
                format!("the job could not start in time: {}", reason.unwrap_or_default()),
            )
            .into());
        }
        match follower.wait(signals, left)? {
            FollowEvent::Signal(libc::SIGWINCH | libc::SIGUSR1 | libc::SIGUSR2) => {}
            FollowEvent::Signal(signal) => {
                // Without the daemon this fails. The daemon then cancels the job when it finds it abandoned.
                let _ = follower.cancel();
                return Err(WaitError::Interrupted(signal));
            }
            FollowEvent::Changed(views) => latest = views.into_iter().next_back().or(latest),
        }
        match latest.as_ref().map(|view| (view, view.job.ending())) {
            Some((view, None)) if view.launched => return Ok(view.clone()),
            Some((view, Some(ending))) => {
                let cause = ending.cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
                return Err(Failure::new(
                    Kind::Input,
                    format!("Job allocation {} has been revoked{cause}", view.job.id),
                )
                .into());
            }
            _ => {}
        }
    }
}
