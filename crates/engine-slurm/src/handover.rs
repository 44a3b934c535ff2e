//! Passing a store between Rota's own queue and Slurm, when a site changes its engine.

use linux::user;
use model::text::count;
use model::{Booking, Ending, Event, Failure, Kind, Outcome, Time};
use store::{JobIdRange, Store, StoreError};

/// Makes the store a mirror of Slurm's queue, unless it is one already. Jobs that wait in Rota's own queue
/// are cancelled, and running ones are a reason to refuse.
pub(crate) fn take_over_store(store: &Store, now: Time) -> Result<(), Failure> {
    if store.slurm_polled_at().map_err(StoreError::failure)?.is_some() {
        return Ok(());
    }
    let jobs = store.live_jobs(JobIdRange::Queue).map_err(StoreError::failure)?;
    let running = jobs.iter().filter(|job| job.is_running()).count();
    if running > 0 {
        let message = format!(
            "cannot switch to Slurm yet, because Rota's own queue still has {} running",
            count(running, "job")
        );
        return Err(Failure::new(Kind::Busy, message)
            .hint("remove engine = \"slurm\" from the configuration until those jobs have ended"));
    }
    let ending = Ending::new(now, Outcome::Cancelled { by: None }).with_cause(
        "the queue moved to Slurm before the job started; run `rota retry` to submit the job to Slurm",
    );
    // A daemon without root serves one user, who wants reports on their earlier jobs. A whole cluster's past
    // could be millions of jobs, so root's daemon begins with the present.
    let history_begins = if user::is_root() { now } else { Time(0) };
    let take_over = |store: &Store| {
        for mut job in jobs {
            store.apply_event(&mut job, Event::Ended(ending.clone()), now)?;
            store.take_inherited_context(job.submission_id())?;
        }
        store.save_drain(None, now)?;
        store.save_slurm_polled_at(Some(history_begins))
    };
    store.atomically(take_over).map_err(StoreError::failure)
}

/// Gives the store back to Rota's own queue, if it is a mirror of Slurm's. It refuses while Slurm has live
/// jobs.
///
/// Call this before the calendar is loaded, since it changes the stored bookings.
pub fn release_store(store: &Store, now: Time) -> Result<(), Failure> {
    if store.slurm_polled_at().map_err(StoreError::failure)?.is_none() {
        return Ok(());
    }
    let live = store.live_jobs(JobIdRange::Queue).map_err(StoreError::failure)?.len();
    if live > 0 {
        let message = format!(
            "cannot stop using Slurm yet, because Rota's database still lists {} in Slurm's queue",
            count(live, "job")
        );
        return Err(Failure::new(Kind::Busy, message).hint(
            "keep engine = \"slurm\" in the configuration until those jobs have ended, or start with an \
             empty database by giving a new folder with --state",
        ));
    }
    let release = |store: &Store| {
        for booking in store.calendar(now)?.all() {
            store.save_booking(&Booking { slurm_reservation: None, ..booking.clone() })?;
        }
        store.save_slurm_polled_at(None)
    };
    store.atomically(release).map_err(StoreError::failure)
}
