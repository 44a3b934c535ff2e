//! Requests that act on jobs: cancelling, signalling, holding, requeuing and editing them.

use std::collections::HashMap;

use context::audit::reason;
use model::text::join;
use model::{Failure, Job, JobEdit, JobId, JobRef, Kind};
use protocol::{JobAction, JobQuery};

use crate::requests::connection::Connection;

/// How many jobs the engine is given at once. Other requests get their turn between batches.
const BATCH_SIZE: usize = 500;
const MAX_EDITS: usize = 100;

impl Connection<'_> {
    /// Applies an action to jobs, and returns the failures. What an administrator does to other people's jobs
    /// goes into the audit log.
    pub fn control(
        &self,
        mut targets: Vec<JobRef>,
        action: &JobAction,
    ) -> Result<Vec<(JobRef, Failure)>, Failure> {
        let service = self.service;
        let caller = &self.caller;
        let edits = if let JobAction::Edit(edits) = action { &edits[..] } else { &[] };
        if edits.len() > MAX_EDITS {
            return Err(Failure::new(
                Kind::Input,
                format!("you can make at most {MAX_EDITS} changes at once"),
            )
            .hint("split the changes between several commands"));
        }
        for edit in edits {
            if let JobEdit::Partitions(names) = edit {
                access::check_partition_change(&service.context.settings(), caller.uid, names)?;
            }
        }
        let query = JobQuery { jobs: targets.clone(), ..JobQuery::default() };
        let mut others_jobs = if caller.is_administrator && !targets.is_empty() {
            service.engines.jobs(&query)?
        } else {
            Vec::new()
        };
        if targets.len() > BATCH_SIZE {
            // Running jobs come last, so that no job starts in their place only to be stopped a moment later.
            let running = service.engines.running_jobs();
            targets
                .sort_by_cached_key(|target| running.iter().any(|running| running.job.is_named_by(target)));
        }
        let mut failures = Vec::new();
        for batch in targets.chunks(BATCH_SIZE) {
            failures.extend(service.engines.control(caller, batch.into(), action)?);
        }
        let mut refused = HashMap::<JobId, Vec<&JobRef>>::new();
        for (target, _) in &failures {
            refused.entry(target.id).or_default().push(target);
        }
        let is_refused = |job: &Job| {
            let targets = [job.id, job.submission_id()].into_iter().filter_map(|id| refused.get(&id));
            targets.flatten().any(|target| job.is_named_by(target))
        };
        others_jobs.retain(|view| view.job.owner.uid != caller.uid && !is_refused(&view.job));
        let verb = match action {
            JobAction::Cancel => "cancelled",
            JobAction::Signal(..) => "signalled",
            JobAction::Hold { .. } => "held",
            JobAction::Release => "released",
            JobAction::Requeue { .. } | JobAction::Yield => "requeued",
            JobAction::Suspend | JobAction::TestSwap => "suspended",
            JobAction::Resume => "resumed",
            JobAction::Edit(_) | JobAction::Extend(_) => "changed",
        };
        if !others_jobs.is_empty() {
            let jobs = join(
                others_jobs.iter().map(|view| format!("{}'s job {}", view.job.owner.name, view.job.label())),
                ", ",
            );
            service.context.audit(&caller.person()?.name, format!("{verb} {}", reason(&jobs)), "");
        }
        Ok(failures)
    }
}
