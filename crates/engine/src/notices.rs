//! Notices about jobs that are the same on every engine.

use context::notices::Deduplication;
use model::{Job, Notice, Time, Topic};

/// Returns the notice that tells the owner of a resuming job that no process in it handled the signal to
/// save. The notice is sent once for each submission.
pub fn unhandled_signal(job: &Job, now: Time) -> (Notice, Option<Deduplication>) {
    let signal = job.warning().map_or(0, |warning| warning.signal);
    let subject = format!("{}'s job {} did not save its work", job.owner.name, job.label());
    let body = format!(
        "When the job reached its time limit, {}",
        slurm_compat::log_lines::unhandled_signal(&job.label(), signal)
    );
    let notice = Notice::new(now, Topic::Limits, [(&job.owner).into()], subject, body);
    (notice, Deduplication::forever(format!("unhandled signal {}", job.submission_id())))
}
