//! Recording what supervisors report, and deciding whether a job that has ended is requeued.

use context::notices::Deduplication;
use engine::unhandled_signal;
use model::text::count;
use model::{
    Ending, Event, Fault, Job, JobId, Notice, Outcome, PauseFailure, ProblemScope, Resume, Span,
    StartProblem, StopReason, Topic,
};
use protocol::supervisor::Report;
use store::StoreResult;

use crate::state::EngineState;
use crate::state::mail::MailEvent;

/// A start problem is reported to the administrators only once within this time, even if it returns or
/// affects more users.
const SAME_PROBLEM_WITHIN: Span = Span::hours(1);

impl EngineState {
    /// Returns the job if this attempt of it is still running. A report may be repeated after the daemon
    /// restarts.
    pub fn running_attempt(&self, id: JobId, attempt: u32) -> Option<&Job> {
        self.queue.get(id).filter(|job| job.is_running() && job.restarts == attempt)
    }

    /// Records the reports of one attempt of a job. Reports that come after the attempt's end are ignored.
    pub fn record_reports(&mut self, id: JobId, attempt: u32, reports: &[Report]) -> StoreResult<()> {
        for report in reports {
            let Some(job) = self.running_attempt(id, attempt) else { break };
            match report {
                Report::Launched if job.spec.mail.events.is_empty() => {}
                Report::Launched => self.pending.mail_events.push((id, MailEvent::Began)),
                Report::SignalUnhandled => {
                    let (notice, dedup) = unhandled_signal(job, self.now);
                    self.post(&notice, dedup)?;
                }
                Report::NotStarted(problem) => self.defer_start(id, problem.clone())?,
                Report::Readiness(_) => {}
                Report::Paused { number, memory } => self.record_paused(id, *number, *memory)?,
                Report::Resumed { number, period, failure } => {
                    self.record_resumed(id, *number, *period, failure.clone())?
                }
                Report::Step(step) => self.store.save_step(id, attempt, step)?,
                Report::Stopping(_) if job.run().is_some_and(|run| run.stopping.is_some()) => {}
                Report::Stopping(stop) => self.record(id, Event::Stopping(*stop))?,
                Report::Ended { ending, unfinished } => self.end(job.clone(), ending.clone(), *unfinished)?,
            }
        }
        Ok(())
    }

    /// Returns a job to the queue whose start was committed but which was never launched. If the job was
    /// cancelled meanwhile, it ends instead.
    pub fn undo_start(&mut self, id: JobId) -> StoreResult<()> {
        let event = match self.queue.get(id).and_then(|job| job.run()?.stopping) {
            Some(StopReason::Cancel { by }) => {
                Event::Ended(Ending::new(self.now, Outcome::Cancelled { by: Some(by) }))
            }
            _ => Event::Unstarted,
        };
        self.record(id, event)
    }

    /// Returns a job that the machine could not start to its place in the queue, and holds back similar jobs
    /// for a while. A new problem is also reported in a notice.
    pub fn defer_start(&mut self, id: JobId, problem: StartProblem) -> StoreResult<()> {
        let Some(job) = self.queue.get(id) else { return Ok(()) };
        let node = &self.settings.site.node.name;
        let owner = &job.owner;
        let (key, subject, to) = match problem.affected {
            ProblemScope::Machine => ("machine".into(), format!("On {node}, jobs can't start"), None),
            ProblemScope::Owner => ("lookup".into(), format!("On {node}, Rota can't look up users"), None),
            ProblemScope::Submission => (
                format!("files of {}", owner.uid),
                format!("On {node}, {}'s job {} can't start", owner.name, job.submission_id()),
                Some(owner.into()),
            ),
        };
        let body = format!(
            "Job {} could not start: {}.\n\
             The affected jobs keep their positions in the queue, and start when the problem is fixed.",
            job.label(),
            problem.cause
        );
        if self.backoff.note_problem(job, problem, self.now) {
            tracing::warn!("{subject}. {}", body.replace('\n', " "));
            let dedup = Deduplication { key: format!("start problem {key}"), within: SAME_PROBLEM_WITHIN };
            self.post(
                &Notice::new(self.now, Topic::Health, to, subject, body).and_administrators(),
                Some(dedup),
            )?;
        }
        self.undo_start(id)
    }

    /// Records the end of a running job, and requeues the job if it should run again. `unfinished` says that
    /// the job was cut off before its work was done.
    fn end(&mut self, job: Job, mut ending: Ending, mut unfinished: bool) -> StoreResult<()> {
        self.note_fault(&job, &ending)?;
        self.judge_swap_test(&job, &ending)?;
        let last_pause = job.run().and_then(|run| run.pauses.last());
        if let Some(PauseFailure::NotRestored(cause)) = last_pause.and_then(|pause| pause.failure.as_ref()) {
            ending = Ending { outcome: Outcome::NodeFailed, ..ending }
                .with_cause(format!("its GPU memory could not be restored after a pause: {cause}"));
            unfinished = true;
        }
        let max_restarts = match (job.spec.resume, job.spec.requeue, ending.outcome) {
            // More time won't help a job that ran out of memory, and nobody wants a cancelled job to run
            // again.
            (_, _, Outcome::OutOfMemory | Outcome::Cancelled { .. }) => None,
            (Some(resume), ..) => Some(resume.max_restarts),
            (None, Some(true), Outcome::NodeFailed) => Some(Resume::DEFAULT.max_restarts),
            (None, ..) => None,
        };
        let resumed = job.restarts - job.reclaims;
        let stopping = job.run().and_then(|run| run.stopping);
        let restart_limit = if unfinished && job.can_requeue() { max_restarts } else { None };
        let runs_again = match (stopping, restart_limit) {
            (Some(StopReason::Requeue), _) => true,
            (Some(StopReason::Reclaim { .. }), _) => {
                ending = ending.with_cause("the owner took back the GPU that it had borrowed");
                true
            }
            (stop @ Some(StopReason::Idle | StopReason::Cancel { .. }), _) => {
                ending = ending.after_stop(stop);
                false
            }
            _ if matches!(ending.fault, Some(Fault::Prolog(..))) => job.can_requeue(),
            (_, Some(max)) if resumed >= max && ending.outcome != Outcome::NodeFailed => {
                ending = Ending { outcome: Outcome::TimedOut, ..ending }
                    .with_cause(format!("it ran out of time after resuming {}", count(max, "time")));
                false
            }
            (_, max) => max.is_some_and(|max| resumed < max),
        };
        if runs_again && ending.outcome != Outcome::NodeFailed {
            ending.outcome = Outcome::Requeued;
        }
        tracing::debug!("job {} ended: {:?}", job.label(), ending.outcome);
        self.record(job.id, Event::Ended(ending))?;
        if runs_again && let Some(ended) = self.latest(job.id) {
            self.record_on(ended.clone(), Event::Requeued)?;
        }
        Ok(())
    }
}
