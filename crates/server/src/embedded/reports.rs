//! Recording what supervisors report, and deciding whether a job that ended goes round again.

use api::supervisor::Report;
use model::text::count;
use model::{Ending, Event, Fault, Job, JobId, Outcome, Resume, Stop};

use super::core::Core;
use crate::store::Stored;

impl Core {
    /// The job, if this very attempt is still running. A report may be repeated after a restart.
    pub fn attempt(&self, id: JobId, attempt: u32) -> Option<&Job> {
        self.queue.get(id).filter(|job| job.is_running() && job.restarts == attempt)
    }

    pub fn hear(&mut self, id: JobId, attempt: u32, reports: &[Report]) -> Stored<()> {
        for report in reports {
            let Some(job) = self.attempt(id, attempt) else { break };
            match report {
                Report::Launched => {}
                Report::Step(step) => self.store.save_step(id, attempt, step)?,
                Report::Stopping(_) if job.run().is_some_and(|run| run.stopping.is_some()) => {}
                Report::Stopping(stop) => self.record(id, Event::Stopping(*stop))?,
                Report::Ended { ending, unfinished } => self.end(job.clone(), ending.clone(), *unfinished)?,
            }
        }
        Ok(())
    }

    /// For a job whose start was committed, and which was never launched. It waits again, unless it was cancelled meanwhile.
    pub fn unstart(&mut self, id: JobId) -> Stored<()> {
        let event = match self.queue.get(id).and_then(|job| job.run()?.stopping) {
            Some(Stop::Cancel { by }) => {
                Event::Ended(Ending::new(self.now, Outcome::Cancelled { by: Some(by) }))
            }
            _ => Event::Unstarted,
        };
        self.record(id, event)
    }

    fn end(&mut self, job: Job, mut ending: Ending, unfinished: bool) -> Stored<()> {
        self.note_fault(&job, &ending)?;
        let most_restarts = match (job.spec.resume, job.spec.requeue, ending.outcome) {
            // More time won't help, and nobody asked for it to run again.
            (_, _, Outcome::OutOfMemory | Outcome::Cancelled { .. }) => None,
            (Some(resume), ..) => Some(resume.most_restarts),
            (None, Some(true), Outcome::NodeFailed) => Some(Resume::DEFAULT.most_restarts),
            (None, ..) => None,
        };
        let resumed = job.restarts - job.reclaims;
        let again = match (
            job.run().and_then(|run| run.stopping),
            most_restarts.filter(|_| unfinished && job.can_requeue()),
        ) {
            (Some(Stop::Requeue), _) => true,
            (Some(Stop::Reclaim { .. }), _) => {
                ending = ending.because("the card that it had borrowed was wanted back");
                true
            }
            (stop @ Some(Stop::Idle | Stop::Cancel { .. }), _) => {
                ending = ending.after(stop);
                false
            }
            _ if matches!(ending.fault, Some(Fault::Prolog(..))) => job.can_requeue(),
            (_, Some(most)) if resumed >= most && ending.outcome != Outcome::NodeFailed => {
                ending = Ending { outcome: Outcome::TimedOut, ..ending }
                    .because(format!("it ran out of time after resuming {}", count(most, "time")));
                false
            }
            (_, most) => most.is_some_and(|most| resumed < most),
        };
        if again && ending.outcome != Outcome::NodeFailed {
            ending.outcome = Outcome::Requeued;
        }
        tracing::debug!("job {} ended: {:?}", job.label(), ending.outcome);
        self.record(job.id, Event::Ended(ending))?;
        match self.latest(job.id).filter(|_| again) {
            Some(ended) => self.record_on(ended.clone(), Event::Requeued),
            None => Ok(()),
        }
    }
}
