//! Keeps the queue busy: the simulated people submit more jobs while the demo runs.

use std::time::Duration;

use context::Context;
use engine::{Engines, SubmitMode};
use model::Failure;
use protocol::JobQuery;

use crate::lab::Lab;

/// The time between two rounds of submissions.
pub const SUBMIT_EVERY: Duration = Duration::from_secs(5 * 60);

/// Submits one job of each work that repeats, unless such a job is already waiting.
pub fn submit_repeats(lab: &Lab, context: &Context, engines: &Engines) -> Result<(), Failure> {
    let settings = context.settings();
    let jobs = engines.jobs(&JobQuery::default())?;
    for work in lab.scenario.work.iter().filter(|work| work.repeats) {
        let owner = lab.people.playing(&work.user)?;
        let is_waiting = jobs.iter().any(|view| view.job.is_pending() && view.job.spec.name == work.name);
        let has_record = settings.people.registry.iter().any(|person| person.user == owner.name);
        if !is_waiting && has_record && access::has_access(&settings, owner.uid, context.now()) {
            // A limit that the visitor has set may refuse the job, as it would refuse a real person's.
            let _ = engines.queue.submit(
                owner.clone(),
                lab.submission(work, &settings.site.node),
                SubmitMode::Queue,
            );
        }
    }
    Ok(())
}
