//! Following a change of the machine's GPUs. Every record gets the new GPU numbers, and people are told what
//! they lost.

use std::collections::HashMap;

use context::notices::Deduplication;
use model::{Event, GpuRef, Job, JobId, Notice, Reason, Topic};
use scheduler::Wait;
use store::StoreResult;

use crate::state::EngineState;

impl EngineState {
    /// Updates the running jobs, the outages and the bookings to the GPUs that the machine has. It changes
    /// nothing if they already agree.
    pub fn follow_gpu_changes(&mut self) -> StoreResult<()> {
        self.renumber_running_jobs()?;
        let settings = self.settings.clone();
        self.edit_outages(|outages| {
            outages.retain_mut(|outage| {
                let Some(gpu) = &mut outage.gpu else { return true };
                let node = settings.site.node_named(gpu.node.as_deref().unwrap_or_default());
                let Some(found) = gpu.find_on(node) else { return false };
                *gpu = GpuRef::from(found);
                true
            })
        })?;
        self.edit_bookings(|bookings, snapshot| bookings.follow_gpu_changes(snapshot))
    }

    /// Gives the GPUs of running jobs their current numbers. A job keeps running when its GPU is removed, and
    /// that GPU gets a number above all others.
    fn renumber_running_jobs(&mut self) -> StoreResult<()> {
        let settings = self.settings.clone();
        let node = &settings.site.node;
        let mut unlisted = HashMap::new();
        let mut renumbered = |gpu: &GpuRef| match gpu.find_on(node) {
            Some(gpu) => GpuRef::from(gpu),
            None => {
                let next = (node.gpus.len() + unlisted.len()) as u32;
                GpuRef { index: *unlisted.entry(gpu.id.clone()).or_insert(next), ..gpu.clone() }
            }
        };
        for job in Vec::from_iter(self.queue.running().cloned()) {
            let gpus: Vec<GpuRef> = job.gpus().iter().map(&mut renumbered).collect();
            for (old, new) in job.gpus().iter().zip(&gpus).filter(|(old, _)| old.find_on(node).is_none()) {
                self.notify_of_lost_gpu(&job, old, new)?;
            }
            if gpus != job.gpus() {
                self.record(job.id, Event::Renumbered(gpus))?;
            }
        }
        Ok(())
    }

    /// Tells the owner of a running job that its GPU `old` has gone, and is listed as `new`.
    fn notify_of_lost_gpu(&mut self, job: &Job, old: &GpuRef, new: &GpuRef) -> StoreResult<()> {
        let subject = format!("A GPU of {}'s job {} is missing", job.owner.name, job.label());
        let body = format!(
            "{} no longer has the former {}, and the other GPUs may have new numbers.\n\
             The job was not stopped, and its GPU is listed as GPU {} until the job ends. To check whether \
             the job still works, run: rota logs {}",
            self.settings.site.node.name,
            GpuRef::describe_all([old]),
            new.index,
            job.label()
        );
        let notice = Notice::new(self.now, Topic::Health, [(&job.owner).into()], subject, body);
        self.post(
            &notice,
            Deduplication::forever(format!("card gone {} {} {}", job.id, job.restarts, old.id)),
        )
    }

    /// Tells the owners of waiting jobs for which the machine no longer has the GPUs, or other resources that
    /// they asked for.
    pub fn notify_of_jobs_that_cannot_start(&mut self, waits: &HashMap<JobId, Wait>) -> StoreResult<()> {
        let is_stuck = |wait: &Wait| wait.reason == Reason::NoLongerFits;
        let newly_stuck =
            waits.iter().filter(|(id, wait)| is_stuck(wait) && !self.waits.get(id).is_some_and(is_stuck));
        let mut jobs: Vec<Job> = newly_stuck.filter_map(|(id, _)| self.queue.get(*id)).cloned().collect();
        jobs.sort_by_key(|job| job.id);
        for job in jobs {
            let id = job.submission_id();
            let subject = format!("{}'s job {id} can't start any more", job.owner.name);
            let body = format!(
                "Cause: {}.\n\
                 The job waits until those resources are back. Run `rota status` to see the machine's \
                 resources, and `rota jobs` to see whether your other jobs are affected.",
                Reason::NoLongerFits
            );
            let notice = Notice::new(self.now, Topic::Health, [(&job.owner).into()], subject, body);
            // One change can block a thousand jobs of one person.
            let dedup = Deduplication {
                key: format!("no longer fits {}", job.owner.uid),
                within: model::Span::minutes(10),
            };
            self.post(&notice, Some(dedup))?;
        }
        Ok(())
    }
}
