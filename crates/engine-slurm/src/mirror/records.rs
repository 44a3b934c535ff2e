//! Merging what Slurm says about a job with the job's stored record, and saving the result as events.

use std::sync::Arc;

use config::Settings;
use model::{Ending, Event, Job, JobSpec, Outcome, Run, State, StopReason, Time};
use store::{Store, StoreResult};

/// Returns the spec that was submitted, with the fields that `scontrol update` may have changed since.
pub(super) fn merge_specs(submitted: Arc<JobSpec>, listed: &JobSpec) -> JobSpec {
    JobSpec {
        name: listed.name.clone(),
        comment: listed.comment.clone(),
        nice: listed.nice,
        dependencies: listed.dependencies.clone(),
        ..Arc::unwrap_or_clone(submitted)
    }
}

/// Returns the listed job, completed with what only the `old` record knows: its GPUs, why it was stopped, and
/// the details of its run that Slurm stops listing while a job ends.
pub(super) fn merge_with_record(mut listed: Job, old: Option<&Job>) -> Job {
    let Some(old) = old else { return listed };
    let Some(old_run) = old.run() else { return listed };
    let requested_stop = old_run.stopping.filter(|stop| *stop != StopReason::Ending);
    match &mut listed.state {
        State::Running(run) if run.stopping.is_some() && old.ending().is_some() => return old.clone(),
        State::Running(run) if run.stopping.is_some() => {
            let run = Run { stopping: requested_stop.or(run.stopping), ..old_run.clone() };
            return Job { state: State::Running(run), ..old.clone() };
        }
        // The old record describes another attempt.
        _ if listed.restarts != old.restarts => {}
        State::Running(run) => {
            run.allocation.gpus.clone_from(&old_run.allocation.gpus);
            run.allocation.guessed = old_run.allocation.guessed;
        }
        State::Ended(ending) => {
            ending.run = Some(old_run.clone());
            if let Some(known) = old.ending()
                && (known.outcome == ending.outcome || matches!(known.outcome, Outcome::Cancelled { .. }))
            {
                ending.clone_from(known);
            } else if matches!(ending.outcome, Outcome::Cancelled { .. }) {
                *ending = ending.clone().after_stop(requested_stop);
            }
        }
        State::Pending => {}
    }
    listed
}

/// Writes jobs' records inside one transaction of the store.
pub(super) struct RecordWriter<'a> {
    pub store: &'a Store,
    pub settings: &'a Settings,
    pub now: Time,
}

impl RecordWriter<'_> {
    /// Makes `new` the job's record, and returns it. Each attempt that has ended is added to the usage totals
    /// exactly once.
    pub fn save(&self, old: Option<Job>, new: Job) -> StoreResult<Job> {
        let Self { store, now, .. } = *self;
        let Some(mut job) = old else {
            let mut job = new.clone();
            store.apply_event(&mut job, Event::Created(new.into()), now)?;
            self.count_usage(&job)?;
            return Ok(job);
        };
        let mut is_counted = job.ending().is_some();
        let was_requeued = job.run().is_some() && (new.restarts > job.restarts || new.is_pending());
        if was_requeued {
            if !is_counted {
                // At a requeue, Slurm sets the time of submission anew.
                let ended_at = new.submitted_at.clamp(job.started_at().unwrap_or_default().min(now), now);
                store.apply_event(&mut job, Event::Ended(Ending::new(ended_at, Outcome::Requeued)), now)?;
                self.count_usage(&job)?;
            }
            store.apply_event(&mut job, Event::Requeued, now)?;
            is_counted = false;
        }
        if job != new {
            store.apply_event(&mut job, Event::Mirrored(new.into()), now)?;
        }
        if !is_counted {
            self.count_usage(&job)?;
        }
        Ok(job)
    }

    /// Ends a job that Slurm no longer knows, with an unknown outcome. Returns its record.
    pub fn save_as_lost(&self, job: Job) -> StoreResult<Job> {
        let ended_at = self.now.min(job.ends_at().unwrap_or(Time::NEVER));
        let ending = Ending::new(ended_at, Outcome::Unknown)
            .with_cause("it ended while Rota was not monitoring Slurm, and Slurm no longer has the result");
        let mut lost = job.clone();
        lost.apply(Event::Ended(ending));
        self.save(Some(job), lost)
    }

    /// Adds the job to the usage totals, if it has run and ended.
    fn count_usage(&self, job: &Job) -> StoreResult<()> {
        self.store.roll_up(job, &self.settings.site.node, &self.settings.wall_clock(self.now))
    }
}
