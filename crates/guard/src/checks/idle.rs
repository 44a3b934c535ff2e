//! Warns the owners of jobs that hold an idle GPU, and may end such jobs.
//!
//! Idleness is measured over a sliding window, so that a busy start doesn't hide later idleness.

use std::collections::{BTreeMap, VecDeque};

use context::notices::Deduplication;
use model::{Failure, GpuId, Job, JobId, Notice, Span, Time, Topic};
use store::StoreError;

use crate::round::Round;

/// The shortest time between two warnings about a job that idles on and off. It doesn't apply to a warning
/// that the job will be ended.
pub(super) const WARN_EVERY: Span = Span::hours(12);

/// The times and the utilisation percentages of one GPU's readings, oldest first.
#[derive(Default)]
pub(super) struct Window(VecDeque<(Time, u32)>);

impl Window {
    /// Adds a reading. Returns the mean over the last `length` of time, once the readings reach back that
    /// far. A reading that is unknown empties the window.
    pub fn add(&mut self, now: Time, percent: Option<u32>, length: Span) -> Option<u64> {
        let Some(percent) = percent else {
            self.0.clear();
            return None;
        };
        self.0.push_back((now, percent));
        while self.0.get(1).is_some_and(|(at, _)| *at + length <= now) {
            self.0.pop_front();
        }
        // Rounds come at uneven times, so each reading counts for the time before it.
        let sum: u64 = self
            .0
            .iter()
            .zip(self.0.iter().skip(1))
            .map(|((from, _), (until, percent))| until.since(*from).0 * u64::from(*percent))
            .sum();
        let covered = now.since(self.0.front()?.0);
        (covered >= length).then(|| sum / covered.0.max(1))
    }
}

/// What is remembered about one job.
#[derive(Default)]
struct IdleState {
    windows: BTreeMap<GpuId, Window>,
    last_warning: Option<IdleWarning>,
}

/// A warning that a job's owner has been sent.
#[derive(Clone, Copy)]
struct IdleWarning {
    sent_at: Time,
    /// Whether all of the job's GPUs were idle.
    is_wholly_idle: bool,
}

/// The state of each running job that has GPUs, by job id and attempt.
#[derive(Default)]
pub(crate) struct IdleJobs(BTreeMap<(JobId, u32), IdleState>);

impl IdleJobs {
    pub fn review(&mut self, round: &Round) -> Result<(), Failure> {
        let jobs = round
            .occupancy
            .running
            .iter()
            .filter(|job| !job.is_paused())
            .filter(|job| !job.gpus().is_empty() && job.run().is_some_and(|run| run.stopping.is_none()));
        let mut before = std::mem::take(&mut self.0);
        let mut outcome = Ok(());
        for job in jobs {
            let key = (job.id, job.restarts);
            let state = self.0.entry(key).or_insert(before.remove(&key).unwrap_or_default());
            if outcome.is_ok() {
                outcome = state.review(round, job);
            }
        }
        outcome
    }
}

impl IdleState {
    fn review(&mut self, round: &Round, job: &Job) -> Result<(), Failure> {
        let settings = &round.settings.guard;
        let now = round.now();
        let Some(length) = settings.idle_after else { return Ok(()) };
        let mut idle = Vec::new();
        for watched in round.watched(job.gpus()) {
            // On a shared GPU, the work of other jobs doesn't count for this job.
            let fraction = watched.measured_work_fraction(&round.occupancy, job).unwrap_or(1.0);
            let percent = watched.sample.percent.map(|percent| (f64::from(percent) * fraction).ceil() as u32);
            let mean = self.windows.entry(watched.gpu.id.clone()).or_default().add(now, percent, length);
            if mean.is_some_and(|mean| mean < settings.idle_below.into()) {
                idle.push(watched.gpu.index);
            }
        }
        // A job that uses some of its GPUs is doing work, so it is warned but never ended.
        let is_wholly_idle = idle.len() == job.gpus().len();
        let end_after = if is_wholly_idle { settings.end_idle_after } else { None };
        if idle.is_empty() {
            self.last_warning = None;
            return Ok(());
        }
        let facts = format!(
            "{} {} less than {}% busy for the last {length}.",
            model::text::gpus(&idle),
            if idle.len() == 1 { "was" } else { "were" },
            settings.idle_below
        );
        match (self.last_warning, end_after) {
            (Some(warning), Some(after)) if warning.is_wholly_idle && warning.sent_at + after <= now => {
                round.parts.engines.of_job(job).cancel_idle(job.id)?;
                notify_owner(round, job, "was cancelled because its GPUs were idle", facts, None)?;
            }
            (Some(warning), _) if warning.is_wholly_idle == is_wholly_idle => return Ok(()),
            (_, Some(after)) => {
                let end = round.clock.format_time(now + after);
                let body =
                    format!("{facts}\nUnless the job starts to use its GPUs, Rota will cancel it at {end}.");
                notify_owner(round, job, "has an idle GPU", body, None)?;
            }
            (_, None) => {
                let body = format!("{facts}\nIf you don't need the job, run: rota cancel {}", job.label());
                let once = Deduplication { key: format!("idle {}", job.submission_id()), within: WARN_EVERY };
                notify_owner(round, job, "has an idle GPU", body, Some(once))?;
            }
        }
        self.last_warning = Some(IdleWarning { sent_at: now, is_wholly_idle });
        Ok(())
    }
}

/// Sends the job's owner a notice whose subject names the job and ends with `summary`.
fn notify_owner(
    round: &Round,
    job: &Job,
    summary: &str,
    body: String,
    once: Option<Deduplication>,
) -> Result<(), Failure> {
    let name = model::text::excerpt(&job.spec.name);
    let subject = format!("{}'s job {} ({name}) {summary}", job.owner.name, job.label());
    let notice = Notice::new(round.now(), Topic::Idle, [(&job.owner).into()], subject, body);
    round.post(&notice, once).map_err(StoreError::failure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_start_slides_out_of_the_window() {
        let mut window = Window::default();
        let mut at = |minute, percent| window.add(Time(0) + Span::minutes(minute), percent, Span::hours(1));
        let means: Vec<_> = (0..=4).map(|step| at(step * 30, Some(if step < 2 { 100 } else { 0 }))).collect();
        assert_eq!(means, [None, None, Some(50), Some(0), Some(0)]);
        assert_eq!((at(150, None), at(180, Some(0))), (None, None));
    }
}
