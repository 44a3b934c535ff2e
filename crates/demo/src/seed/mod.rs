//! Fills a new store with the lab's people, its past, and the jobs and bookings that it has now.

mod bookings;
mod jobs;
mod past;
mod people;
mod usage;

use config::Settings;
use daemon::Simulation;
use model::{Event, Failure, Job, OrFail};
use store::{Store, StoreError, StoreResult};

use self::jobs::SeededJob;
use crate::lab::Lab;
use crate::output::Log;

pub fn fill(store: &Store, lab: &Lab, configured: &Settings) -> Result<(), Failure> {
    let now = lab.start.now;
    let records = people::records(lab)?;
    let save_people = |store: &Store| {
        store.save_setting(Simulation::KEY, &now)?;
        people::save(store, &records, lab, configured)?;
        // This puts the people into their accounts, and makes the prices apply from the first day.
        context::settings::with_overrides(configured, store, now - lab.scenario.history.0)
    };
    let settings = store.atomically(save_people).map_err(StoreError::failure)?;
    let site = &settings.site;

    let past = past::invent(lab, &site.node)?;
    let jobs = jobs::all(lab, site, &past)?;
    let bookings = bookings::all(lab, site, &past)?;
    let save_the_rest = |store: &Store| {
        for seeded in &jobs {
            save_job(store, seeded)?;
        }
        for (booking, _) in &bookings {
            store.save_booking(booking)?;
        }
        usage::save(store, lab, site, &jobs, &bookings)
    };
    store.atomically(save_the_rest).map_err(StoreError::failure)?;
    jobs.iter().try_for_each(|seeded| write_log(lab, &seeded.job))
}

fn save_job(store: &Store, SeededJob { job, program, .. }: &SeededJob) -> StoreResult<()> {
    if job.id == job.submission_id() {
        store.save_program(job.id, program)?;
        if job.ending().is_none() {
            store.save_inherited_context(job.id, &Default::default())?;
        }
    }
    store.apply_event(&mut job.clone(), Event::Created(job.clone().into()), job.submitted_at)
}

/// Writes the log of a job that has ended. A running job's log is written by its supervisor.
fn write_log(lab: &Lab, job: &Job) -> Result<(), Failure> {
    let Some(ending) = job.ending() else { return Ok(()) };
    let written = Log::create(job).and_then(|log| log.finish(lab, job.elapsed(ending.at), ending.outcome));
    written.or_cannot(|| format!("write a simulated log in {}", lab.files.display()))
}
