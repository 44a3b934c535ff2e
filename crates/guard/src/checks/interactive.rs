//! Looks after jobs that people work in. It warns them before the time limit, and ends apps that nobody uses.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use context::notices::Deduplication;
use linux::threads::lock;
use model::text::excerpt;
use model::{Failure, Job, JobId, Notice, Time, Topic};
use store::StoreError;

use crate::round::Round;

/// The time at which each app was last in use.
pub(crate) type AppActivity = BTreeMap<JobId, Time>;

/// The warnings that have been sent about running interactive jobs.
#[derive(Default)]
pub(crate) struct InteractiveJobs {
    /// The jobs whose owners were warned of the time limit, each with the end time in that warning. This only
    /// saves work: the store is what keeps a warning from being sent twice.
    near_limit: BTreeSet<(JobId, Time)>,
    /// When each idle app's owner was warned.
    idle: BTreeMap<JobId, Time>,
}

impl InteractiveJobs {
    pub fn review(&mut self, round: &mut Round, activity: &Mutex<AppActivity>) -> Result<(), Failure> {
        let is_interactive =
            |job: &&Job| job.spec.purpose.is_some() && job.run().is_some_and(|run| run.stopping.is_none());
        let jobs: Vec<Job> = round.occupancy.running.iter().filter(is_interactive).cloned().collect();
        let is_running = |id: &JobId| jobs.iter().any(|job| job.id == *id);
        self.near_limit.retain(|(id, _)| is_running(id));
        self.idle.retain(|id, _| is_running(id));
        let ends_idle_apps = round.settings.site.apps.idle_after.is_some();
        lock(activity).retain(|id, _| ends_idle_apps && is_running(id));
        for job in &jobs {
            self.warn_of_limit(round, job)?;
            self.check_app_activity(round, job, activity)?;
        }
        Ok(())
    }

    fn warn_of_limit(&mut self, round: &mut Round, job: &Job) -> Result<(), Failure> {
        let Some((at, end)) = round.settings.site.apps.warning_at(job).zip(job.ends_at()) else {
            return Ok(());
        };
        round.wake_at(at);
        if at <= round.now() && !self.near_limit.contains(&(job.id, end)) {
            let body = format!("Save your work. To ask for more time, run: rota extend {} 1h", job.id);
            let once = Deduplication::forever(format!("limit {} {}", job.id, end.0));
            notify_owner(
                round,
                job,
                Topic::Limits,
                &format!("ends at {}", round.clock.format_time(end)),
                body,
                once,
            )?;
            self.near_limit.insert((job.id, end));
        }
        Ok(())
    }

    /// Warns the owner of an app that has been idle for too long, and ends the app if it stays idle.
    fn check_app_activity(
        &mut self,
        round: &Round,
        job: &Job,
        activity: &Mutex<AppActivity>,
    ) -> Result<(), Failure> {
        let rules = &round.settings.site.apps;
        let now = round.now();
        let Some(idle_after) = rules.idle_after else { return Ok(()) };
        if !job.is_app() || !round.has_observed(job) {
            return Ok(());
        }
        // A shared GPU's reading includes other jobs' work, so there only the app's own activity counts.
        let may_be_busy =
            |percent: Option<u32>| percent.is_none_or(|percent| percent >= round.settings.guard.idle_below);
        if job.shards().is_none()
            && round.watched(job.gpus()).any(|watched| may_be_busy(watched.sample.percent))
        {
            lock(activity).insert(job.id, round.parts.context.now());
        }
        let active_at = *lock(activity).entry(job.id).or_insert(now);
        if now < active_at + idle_after {
            self.idle.remove(&job.id);
            return Ok(());
        }
        let facts = format!("Nothing has run in this job since {}.", round.clock.format_time(active_at));
        match self.idle.get(&job.id) {
            Some(warned_at) if now < *warned_at + rules.end_idle_after => {}
            Some(_) => {
                round.parts.engines.of_job(job).cancel_idle(job.id)?;
                notify_owner(round, job, Topic::Idle, "was stopped because it was idle", facts, None)?;
            }
            None => {
                let end = round.clock.format_time(now + rules.end_idle_after);
                let body =
                    format!("{facts}\nUnless you run something in the job, Rota will stop it at {end}.");
                notify_owner(round, job, Topic::Idle, "is idle", body, None)?;
                self.idle.insert(job.id, now);
            }
        }
        Ok(())
    }
}

/// Sends the job's owner a notice whose subject names the job and ends with `summary`.
fn notify_owner(
    round: &Round,
    job: &Job,
    topic: Topic,
    summary: &str,
    body: String,
    once: Option<Deduplication>,
) -> Result<(), Failure> {
    let subject = format!("{}'s {} (job {}) {summary}", job.owner.name, excerpt(&job.spec.name), job.id);
    round
        .post(&Notice::new(round.now(), topic, [(&job.owner).into()], subject, body), once)
        .map_err(StoreError::failure)
}
