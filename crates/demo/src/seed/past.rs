//! Invents who used which GPU in the weeks before the demo started.
//!
//! It fills each GPU's time backwards from what runs on the GPU now, so that no two uses overlap.

use std::cmp::Reverse;

use fastrand::Rng;
use model::{Failure, Gpu, Node, Outcome, Period, Span, Time};

use crate::jobs::scaled;
use crate::lab::{Lab, gpu_id, numbered_gpus};
use crate::scenario::{Work, whole_hour};

/// The seed of the random numbers. It is fixed, so that every demo has the same past.
const SEED: u64 = 7;
/// The last job of the past ends at least this long before a GPU's present use.
const MIN_GAP: Span = Span::minutes(1);

/// One job or booking of the past.
pub struct PastUse<'a> {
    pub work: &'a Work,
    pub gpus: Vec<&'a Gpu>,
    pub period: Period,
    /// How long the job waited in the queue.
    pub waited: Span,
    pub outcome: Outcome,
}

pub fn invent<'a>(lab: &'a Lab, node: &'a Node) -> Result<Vec<PastUse<'a>>, Failure> {
    let scenario = &lab.scenario;
    let first_day = lab.start.now - scenario.history.0;
    let mut random = Rng::with_seed(SEED);
    let mut uses = Vec::new();
    let numbers = Vec::from_iter(0..scenario.gpus.iter().map(|model| model.count).sum());
    let mut free_until = Vec::new();
    for gpu in numbered_gpus(node, &numbers)? {
        free_until.push((gpu, present_use_began(lab, gpu)?));
    }
    loop {
        free_until.sort_by_key(|(_, until)| Reverse(*until));
        let Some(&(latest, _)) = free_until.first().filter(|(_, until)| *until > first_day) else {
            return Ok(uses);
        };
        let candidates = scenario.work.iter().filter(|work| latest.is_kind(&work.gpu_kind));
        let weighted = Vec::from_iter(candidates.flat_map(|work| std::iter::repeat_n(work, work.often)));
        let Some(work) = random.choice(weighted) else {
            free_until.remove(0);
            continue;
        };
        let of_kind = free_until.iter_mut().filter(|(gpu, _)| gpu.is_kind(&work.gpu_kind));
        let mut taken = Vec::from_iter(of_kind.take(work.gpus as usize));
        let free_before = taken.iter().map(|(_, until)| *until).min().unwrap_or(first_day);
        let until = free_before - idle_gap(lab, free_before, &mut random);
        let (length, outcome) = length_and_outcome(lab, work, &mut random)?;
        let mut period = Period { from: until - length, until };
        if work.booked {
            let until = whole_hour(&lab.start, until);
            period = Period { from: until - work.limit.0, until };
        }
        taken.iter_mut().for_each(|(_, until)| *until = period.from);
        if period.from >= first_day {
            let mut gpus = Vec::from_iter(taken.iter().map(|(gpu, _)| *gpu));
            gpus.sort_by_key(|gpu| gpu.index);
            let waited = scaled(Span::hours(work.gpus.into()), random.f64().powi(4));
            uses.push(PastUse { work, gpus, period, waited, outcome });
        }
    }
}

/// Returns the time at which the job, the booking or the process that is on the GPU now began.
fn present_use_began(lab: &Lab, gpu: &Gpu) -> Result<Time, Failure> {
    let (scenario, now) = (&lab.scenario, lab.start.now);
    let has_gpu = |numbers: &[usize]| numbers.iter().any(|number| gpu_id(*number) == gpu.id);
    let jobs = scenario.running.iter().filter(|job| has_gpu(&job.gpus)).map(|job| now - job.since.0);
    let bookings = scenario.bookings.iter().filter(|booking| has_gpu(&booking.gpus));
    let bookings = bookings.map(|booking| booking.period(&lab.start).from);
    let stray = has_gpu(&[scenario.stray.gpu]).then(|| now - scenario.stray.since.0);
    let longest_sweep =
        scaled(scenario.work(&scenario.sweep.work)?.limit.0, f64::from(scenario.sweep.finished + 1));
    let sweep = has_gpu(&[scenario.sweep.gpu]).then(|| now - longest_sweep);
    Ok(jobs.chain(bookings).chain(stray).chain(sweep).fold(now, Time::min))
}

/// Returns how long a GPU stood idle before this time. The lab is quieter on weekends, and was quieter in its
/// first weeks.
fn idle_gap(lab: &Lab, before: Time, random: &mut Rng) -> Span {
    let is_weekend = lab.start.civil(before).weekday().to_monday_one_offset() > 5;
    let age = lab.start.now.since(before).0 as f64 / lab.scenario.history.0.0 as f64;
    let longest_hours = (if is_weekend { 11.0 } else { 4.0 }) * (1.0 + 3.0 * age * age);
    MIN_GAP + scaled(Span::hours(1), longest_hours * random.f64().powi(2))
}

fn length_and_outcome(lab: &Lab, work: &Work, random: &mut Rng) -> Result<(Span, Outcome), Failure> {
    let owner = lab.people.playing(&work.user)?.uid;
    let (part_of_limit, outcome) = match random.u32(0..100) {
        0..8 => (0.01 + 0.1 * random.f64(), Outcome::Failed),
        8..13 => (0.05 + 0.4 * random.f64(), Outcome::Cancelled { by: Some(owner) }),
        13..16 => (1.0, Outcome::TimedOut),
        _ => (0.55 + 0.4 * random.f64(), Outcome::Completed),
    };
    Ok((scaled(work.limit.0, part_of_limit), outcome))
}
