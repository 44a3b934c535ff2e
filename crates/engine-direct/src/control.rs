//! Cancelling, signalling and extending direct jobs.

use access::{Caller, Permission};
use bookings::Workload;
use linux::threads::lock;
use model::{Event, Failure, Job, JobRef, Kind, ResolvedResources, Span, StopReason};
use protocol::supervisor::Command;
use protocol::{JobAction, SignalTarget};
use scheduler::{Ledger, QueueView};
use store::StoreError;

use crate::live_jobs::LiveJobs;
use crate::state::EngineState;

impl EngineState {
    /// Applies the action to a running job, if the caller may do so.
    pub(crate) fn control(
        &self,
        caller: &Caller,
        target: &JobRef,
        action: &JobAction,
    ) -> Result<(), Failure> {
        let mut jobs = lock(&self.jobs);
        let id = target.id;
        let Some(job) = jobs.store.job(id).map_err(StoreError::failure)? else {
            return Err(Failure::new(Kind::NoSuchJob, format!("there is no job {target}")));
        };
        caller.check(Permission::Control(&job, action))?;
        if !job.is_running() {
            return Err(Failure::new(Kind::AlreadyEnded, format!("job {id} has already ended")));
        }
        match action {
            JobAction::Cancel => jobs
                .stop(&self.context, id, StopReason::Cancel { by: caller.uid })
                .map_err(StoreError::failure),
            JobAction::Signal(signal, processes) => {
                jobs.send(id, Command::Signal(*signal, target.step.map_or(*processes, SignalTarget::Step)));
                Ok(())
            }
            JobAction::Extend(more) => self.extend(&mut jobs, job, *more),
            _ => {
                let message = format!(
                    "job {id} runs on a booked machine that has no queue, so you can only cancel it, extend \
                     it or send it a signal"
                );
                Err(Failure::new(Kind::Unsupported, message))
            }
        }
    }

    /// Raises the job's time limit, if the job would still end inside its owner's booking.
    fn extend(&self, jobs: &mut LiveJobs, job: Job, more: Span) -> Result<(), Failure> {
        let time_limit = job.resources.time_limit + more;
        let settings = self.context.settings();
        let calendar = self.calendar.current();
        let ledger = Ledger::default();
        let snapshot = calendar.snapshot(&Workload::without_jobs(&settings, self.context.now(), &ledger));
        scheduler::check_extension(&snapshot, calendar.bookings(), &job, time_limit, QueueView::NoQueue)?;
        let changed = Event::Changed(job.spec.clone(), ResolvedResources { time_limit, ..job.resources });
        jobs.record(&self.context, job.id, changed).map_err(StoreError::failure)?;
        jobs.send(job.id, Command::SetLimit(time_limit));
        Ok(())
    }
}
