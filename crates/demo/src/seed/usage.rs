//! What the daemon would have recorded about the past: usage totals, each job's profile, and the scheduler's
//! ledger.

use std::time::Duration;

use model::{
    BookedTimes, Cycle, Gpu, Job, Period, Profile, ProfilePoint, Site, Span, UsageKey, UsageTotals, WallClock,
};
use scheduler::Ledger;
use store::{Store, StoreResult, UsageBySlot};

use super::bookings::SeededBooking;
use super::jobs::SeededJob;
use crate::gpus::{busy_percent, used_memory};
use crate::jobs::{USED_FRACTION, usage};
use crate::lab::Lab;
use crate::scenario::Work;

/// Totals are stored by the hour for this long before the start, and by the day before that. The daemon's
/// much shorter slots would take seconds to write.
const HOURLY_FOR: Span = Span::days(2);
const POINTS_OF_RUNNING_JOB: u64 = 60;
const POINTS_OF_ENDED_JOB: u64 = 12;

pub fn save(
    store: &Store,
    lab: &Lab,
    site: &Site,
    jobs: &[SeededJob],
    bookings: &[SeededBooking],
) -> StoreResult<()> {
    let now = lab.start.now;
    let mut totals = Totals { lab, slots: slots(lab), sums: UsageBySlot::new() };
    let no_bookings = BookedTimes::new([]);
    for SeededJob { job, work, .. } in jobs {
        let Some(ran) = time_run(job, lab) else { continue };
        let gpus = Vec::from_iter(job.gpus().iter().filter_map(|gpu| site.node.gpu(&gpu.id)));
        // The daemon adds a running job's allocated time when the job ends.
        if job.ending().is_some() {
            for slot in totals.slots_of(ran) {
                for (key, amounts) in job.usage_totals(&site.node, &no_bookings, slot, ran.until) {
                    totals.add(slot, key.without_detail(), &amounts);
                }
            }
        }
        for gpu in &gpus {
            totals.add_readings(UsageKey::of(job, Some(&(*gpu).into())), work, gpu, ran);
        }
        store.save_profile(job.id, 0, &profile(lab, job, work, &gpus, ran), ran.until)?;
    }
    for (booking, work) in bookings {
        let passed = Period { until: booking.period.until.min(now), ..booking.period };
        for gpu in booking.gpus.iter().filter_map(|gpu| site.node.gpu(&gpu.id)) {
            if let Some(work) = work {
                totals.add_readings(UsageKey::of_booking(booking, &gpu.into()), work, gpu, passed);
            }
        }
    }
    store.add_usage(&totals.sums)?;
    store.save_setting(engine_local::LEDGER_KEY, &ledger(lab, site, &totals.slots, jobs, bookings))
}

fn time_run(job: &Job, lab: &Lab) -> Option<Period> {
    Some(Period { from: job.started_at()?, until: job.ending().map_or(lab.start.now, |ending| ending.at) })
}

/// Cuts the lab's past into the periods for which totals are stored.
fn slots(lab: &Lab) -> Vec<Period> {
    let clock = &lab.start;
    let hourly_from = clock.cycle(Cycle::Day, clock.now - HOURLY_FOR).from;
    let next = |last: &Period| {
        let day = clock.cycle(Cycle::Day, last.until);
        let hour = Period { from: last.until, until: last.until + Span::hours(1) }.within(day);
        (last.until <= clock.now).then_some(if last.until < hourly_from { day } else { hour })
    };
    std::iter::successors(Some(clock.cycle(Cycle::Day, clock.now - lab.scenario.history.0)), next).collect()
}

struct Totals<'a> {
    lab: &'a Lab,
    slots: Vec<Period>,
    sums: UsageBySlot,
}

impl Totals<'_> {
    fn slots_of(&self, period: Period) -> Vec<Period> {
        self.slots.iter().copied().filter(|slot| slot.overlaps(period)).collect()
    }

    fn add(&mut self, slot: Period, key: UsageKey, amounts: &UsageTotals) {
        self.sums.entry((slot, key)).or_default().add(amounts);
    }

    /// Adds what the guard would have measured, both for the job or the booking and for its owner.
    fn add_readings(&mut self, key: UsageKey, work: &Work, gpu: &Gpu, period: Period) {
        for slot in self.slots_of(period) {
            let length = period.within(slot).length();
            let used = length.0 * u64::from(work.busy) / 100;
            let amounts = UsageTotals {
                measured: length.0,
                used: Some(used),
                idle: length.0 - used,
                joules: Some(self.lab.watts(gpu, work.busy) * length.whole_seconds() as f64),
                ..UsageTotals::default()
            };
            self.add(slot, key.clone(), &amounts);
            self.add(slot, key.clone().without_detail(), &amounts);
        }
    }
}

fn profile(lab: &Lab, job: &Job, work: &Work, gpus: &[&Gpu], ran: Period) -> Profile {
    let mut profile = Profile::default();
    let Some(gpu) = gpus.first() else { return profile };
    let points = if job.is_running() { POINTS_OF_RUNNING_JOB } else { POINTS_OF_ENDED_JOB };
    let step = Span(ran.length().0 / points);
    for elapsed in (1..=points).map(|number| Span(step.0 * number)) {
        let percent = busy_percent(work, gpu, ran.from + elapsed);
        let watts = lab.watts(gpu, percent) * gpus.len() as f64;
        let point = ProfilePoint {
            cpus: Some(job.resources.cpus as f32 * USED_FRACTION as f32),
            memory_mib: Some(usage(job, ran.until).memory.0 as f32),
            gpu_percent: Some(percent as f32),
            gpu_memory_mib: Some(used_memory(work, gpu).0 as f32),
            watts: Some(watts as f32),
        };
        profile.add(elapsed, step, point, step);
        profile.add_energy(watts * Duration::from(step).as_secs_f64());
    }
    profile
}

/// Returns the ledger from which the scheduler works out priorities, and what is left of each budget.
fn ledger(
    lab: &Lab,
    site: &Site,
    slots: &[Period],
    jobs: &[SeededJob],
    bookings: &[SeededBooking],
) -> Ledger {
    let mut ledger = Ledger::default();
    let first = slots.first().map(|slot| Period::instant(slot.from));
    for slot in first.iter().chain(slots) {
        let clock = WallClock { now: slot.until.min(lab.start.now), ..lab.start.clone() };
        let jobs = jobs.iter().map(|seeded| &seeded.job);
        let ran =
            Vec::from_iter(jobs.filter(|job| time_run(job, lab).is_some_and(|ran| ran.overlaps(*slot))));
        ledger.advance(site, &clock, ran.into_iter(), bookings.iter().map(|(booking, _)| booking));
    }
    ledger
}
