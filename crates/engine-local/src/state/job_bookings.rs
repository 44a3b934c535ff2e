//! Jobs and bookings: telling a holder about a loan, and checking a job that names a booking.

use std::collections::BTreeSet;

use context::notices::Deduplication;
use model::text::{count, excerpt, suggest};
use model::{Booking, Failure, GpuRef, Job, JobId, Kind, Notice, ResolvedResources, Span, Topic};
use store::StoreResult;

use crate::state::EngineState;

impl EngineState {
    /// Tells the holders whose idle GPUs this job has just borrowed, at most once in twelve hours for each
    /// booking.
    pub fn notify_of_loan(&mut self, id: JobId) -> StoreResult<()> {
        let Some(job) = self.queue.get(id).filter(|job| job.is_borrower()) else { return Ok(()) };
        let is_lender = |booking: &&Booking| {
            booking.is_active(self.now) && job.gpus().iter().any(|gpu| booking.has_gpu(&gpu.id))
        };
        let notice = |booking: &Booking| {
            let gpus = GpuRef::describe_all(job.gpus().iter().filter(|gpu| booking.has_gpu(&gpu.id)));
            let subject = format!(
                "{}'s job {} has borrowed {}'s idle {gpus}",
                job.owner.name,
                job.label(),
                booking.holder
            );
            let body = format!(
                "When the booking's owner starts a job or a process there, the borrowing job stops within \
                 {}.\nTo take back your booked GPUs now, run: rota bookings reclaim {}",
                self.settings.site.rules.grace, booking.id
            );
            let dedup = Deduplication { key: format!("loan {}", booking.id), within: Span::hours(12) };
            (Notice::new(self.now, Topic::Bookings, booking.holder.person().cloned(), subject, body), dedup)
        };
        let notices: Vec<_> = self.calendar.bookings().all().filter(is_lender).map(notice).collect();
        for (notice, dedup) in notices {
            self.post(&notice, Some(dedup))?;
        }
        Ok(())
    }

    /// Returns whether the booking is on this machine.
    pub fn is_on_this_machine(&self, booking: &Booking) -> bool {
        self.settings.site.other_nodes.iter().all(|node| node.name != booking.node)
    }

    /// Returns the waiting job's resources. Where jobs run only in bookings, they are fitted to its owner's.
    pub fn resources_in_bookings(&self, job: &Job) -> Result<ResolvedResources, Failure> {
        let site = &self.settings.site;
        if !site.only_in_bookings {
            return Ok(job.resources.clone());
        }
        scheduler::fit_to_bookings(site, self.now, self.calendar.bookings().confirmed(), job)
    }

    /// Refuses a `--reservation` in which the job could never run.
    pub fn check_reservation(&self, job: &Job) -> Result<(), Failure> {
        let Some(name) = &job.spec.request.reservation else { return Ok(()) };
        let live = || self.calendar.bookings().confirmed().filter(|booking| !booking.is_over(self.now));
        let is_own = |booking: &&Booking| booking.holder.includes(job.owner.uid);
        let named: Vec<&Booking> = live().filter(|booking| booking.is_named_by(name)).collect();
        let Some(first) = named.first() else {
            let own: BTreeSet<String> = live().filter(is_own).map(Booking::reservation_name).collect();
            let hint = if own.is_empty() {
                "run `rota book` to make a booking".into()
            } else {
                suggest(name, own.iter().map(String::as_str))
            };
            return Err(Failure::new(
                Kind::NoSuchBooking,
                format!("there is no booking called {}", excerpt(name)),
            )
            .hint(hint));
        };
        let own: Vec<&Booking> = named.iter().copied().filter(is_own).collect();
        let fits = |booking: &&Booking| {
            let gpus = || booking.gpus.iter().filter_map(|gpu| self.settings.site.node.gpu(&gpu.id));
            job.resources.gpu_count() as usize <= booking.gpus.len()
                && job
                    .resources
                    .gpus
                    .iter()
                    .all(|need| gpus().filter(|gpu| need.accepts(gpu)).count() >= need.count as usize)
        };
        match own.first() {
            Some(booking) if !own.iter().any(|booking| self.is_on_this_machine(booking)) => {
                Err(Failure::new(
                    Kind::Resources,
                    format!(
                        "booking {name} is on {}, but this job would run on {}",
                        booking.node, self.settings.site.node.name
                    ),
                )
                .hint(format!("submit the job with --node {}", booking.node)))
            }
            None => Err(Failure::new(Kind::NotHolder, format!("booking {name} belongs to {}", first.holder))
                .hint("run `rota bookings` to list the bookings")),
            Some(_) if own.iter().any(fits) => Ok(()),
            Some(booking) => {
                let message = format!(
                    "you asked for {}, but booking {name} has {}",
                    count(job.resources.gpu_count(), "GPU"),
                    booking.describe_resources()
                );
                Err(Failure::new(Kind::Resources, message).hint(
                    "remove --reservation, which limits the job to this booking; the job can then use both \
                     your booked GPUs and free GPUs",
                ))
            }
        }
    }
}
