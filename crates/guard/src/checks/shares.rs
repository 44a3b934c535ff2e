//! Reports jobs that take more of a shared GPU's memory than they asked for. Nothing can enforce that limit.

use std::collections::BTreeSet;

use context::notices::Deduplication;
use model::text::excerpt;
use model::{JobId, Notice, Span, Topic};
use store::StoreResult;

use crate::round::Round;

const REPORT_EVERY: Span = Span::hours(6);

/// The jobs that were over their share in the last round.
#[derive(Default)]
pub(crate) struct Shares(BTreeSet<JobId>);

impl Shares {
    pub fn review(&mut self, round: &Round) -> StoreResult<()> {
        let reported = std::mem::take(&mut self.0);
        for job in round.occupancy.running.iter().filter(|job| job.shards().is_some()) {
            let Some(watched) = round.watched(job.gpus()).next() else { continue };
            let used = watched.memory_of(job).unwrap_or_default();
            let Some(share) = job
                .shards()
                .and_then(|shards| watched.gpu.memory_of_shards(shards))
                .filter(|share| used > *share)
            else {
                continue;
            };
            if !reported.contains(&job.id) {
                let owner = &job.owner.name;
                let index = watched.gpu.index;
                let subject = format!(
                    "{owner}'s job {} ({}) uses more than its share of GPU {index}",
                    job.label(),
                    excerpt(&job.spec.name)
                );
                let body = format!(
                    "The job uses {used} of the GPU's memory, but asked for {share}, so the other jobs on \
                     this GPU may run out of memory.\n\
                     The job's owner should use less GPU memory, or ask for more with --gpu-share."
                );
                let notice = Notice::new(round.now(), Topic::Strays, [(&job.owner).into()], subject, body);
                let once =
                    Deduplication { key: format!("share {}", job.submission_id()), within: REPORT_EVERY };
                round.post(&notice.and_administrators(), Some(once))?;
            }
            self.0.insert(job.id);
        }
        Ok(())
    }
}
