//! Taking GPUs out of service after a fault in a job, and pausing the queue.

use context::notices::Deduplication;
use model::{Ending, Event, Fault, Hold, Job, JobId, Notice, Outage, Topic};
use store::StoreResult;

use crate::state::EngineState;

impl EngineState {
    /// Returns the reason why no job may start, if there is one.
    pub fn pause_reason(&self) -> Option<String> {
        // During booked maintenance the timeline already keeps jobs out, and it can say when they will start.
        let is_booked_maintenance = |outage: &Outage| {
            outage.fault == Fault::Maintenance
                && self.calendar.bookings().all().any(|booking| {
                    booking.is_full_maintenance()
                        && booking.is_active(self.now)
                        && self.is_on_this_machine(booking)
                })
        };
        let outage = self
            .calendar
            .outages()
            .iter()
            .find(|outage| outage.gpu.is_none() && !is_booked_maintenance(outage));
        self.drain
            .as_ref()
            .map(|drain| drain.reason.clone())
            .or_else(|| outage.map(|outage| outage.fault.to_string()))
    }

    /// Takes the GPUs of a job that ended with a fault out of service. After a failed prolog, the job and its
    /// array are also held, since they might otherwise take every GPU out of service in turn.
    pub fn note_fault(&mut self, job: &Job, ending: &Ending) -> StoreResult<()> {
        let Some(fault) = &ending.fault else { return Ok(()) };
        let since = self.now;
        if matches!(fault, Fault::Prolog(..)) && job.can_requeue() {
            let ids: Vec<JobId> = self
                .queue
                .members(job.submission_id())
                .filter(|other| other.is_pending())
                .map(|other| other.id)
                .collect();
            for id in ids.into_iter().chain([job.id]) {
                self.record(id, Event::Held(Some(Hold::Administrator)))?;
            }
            let subject = format!("{}'s job {} is on hold", job.owner.name, job.submission_id());
            let body = format!(
                "Cause: {fault}.\nTo release the job, an administrator can run: rota change {} --release",
                job.submission_id()
            );
            self.post(
                &Notice::new(since, Topic::Health, [(&job.owner).into()], subject, body).and_administrators(),
                Deduplication::forever(format!("prolog {} {}", job.submission_id(), job.restarts)),
            )?;
        }
        if job.gpus().is_empty() {
            let subject = format!("On {}, {fault}", self.settings.site.node.name);
            let notice = Notice::new(
                since,
                Topic::Health,
                [(&job.owner).into()],
                subject,
                "The job had no GPU, so no GPU was taken out of service.".into(),
            );
            return self.post(&notice.and_administrators(), None);
        }
        self.edit_outages(|outages| {
            outages.extend(job.gpus().iter().map(|gpu| Outage {
                gpu: Some(gpu.clone()),
                fault: fault.clone(),
                since,
            }))
        })
    }
}
