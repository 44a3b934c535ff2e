//! Compares how much work gets done with a calendar alone, and with a queue and loans added to it.
//!
//! `docs/performance.md` has the assumptions and the figures: `cargo run --release --example calendar`.

use std::collections::BTreeSet;

use fastrand::Rng;
use gpurota_scheduler::{Arrival, BookingDraft, Score, Workload, simulate};
use model::*;

/// Monday 4 January 2027, 00:00 UTC.
const START: Time = Time(1_799_020_800_000);
const WEEKS: u64 = 13;
const GPUS: u32 = 8;
const PEOPLE: u32 = 16;
const SEEDS: u64 = 5;
/// The day on which each of the week's three blocks begins, and then the first day of the next week.
const BLOCKS: [u64; 4] = [0, 3, 5, 7];
/// The kinds of run, each as its length and its time limit in hours. All kinds are equally likely.
const RUNS: [(f64, u64); 6] = [(0.25, 1), (1.0, 2), (2.0, 4), (4.0, 8), (8.0, 12), (16.0, 24)];
const BOOKING: &str = "mine";

fn site() -> Site {
    let gpu = |index: u32| Gpu {
        node: None,
        id: GpuId(index.to_string()),
        index,
        kind: "gpu".into(),
        model: String::new(),
        vendor: Vendor::Simulated,
        memory: None,
        uuid: None,
        ordinal: index,
        devices: Vec::new(),
        hardware: model::GpuHardware::default(),
        near_cores: Vec::new(),
        shards: 0,
    };
    let node =
        Node { cpus: 64, memory: Memory::gib(512), gpus: (0..GPUS).map(gpu).collect(), ..Node::default() };
    let block = |days: &[u64]| WeeklyBlock {
        name: String::new(),
        from: days[0] as u32 * 1440,
        until: days[1] as u32 * 1440,
    };
    let rules = HouseRules {
        blocks: BLOCKS.windows(2).map(block).collect(),
        allows_consecutive: false,
        ..HouseRules::default_for(&node).with_gpus_per_person(1, &node)
    };
    let partitions = vec![Partition { is_default: true, ..Partition::named("gpu") }];
    Site { node, rules, partitions, kill_wait: Site::DEFAULT_KILL_WAIT, ..Site::default() }
}

fn draft(member: &UserRef, period: Period) -> BookingDraft {
    let request = BookingRequest {
        gpus: vec![GpuRequirement { count: 1, kinds: Vec::new(), min_memory: None }],
        ..BookingRequest::default()
    };
    let holder = Holder::Person(member.clone(), Vec::new());
    let name = Some(BOOKING.into());
    BookingDraft {
        account: None,
        holder,
        created_by: member.clone(),
        period,
        request,
        name,
        note: String::new(),
        origin: None,
        repeats: None,
        preferred_node: None,
        wait: false,
        force: false,
    }
}

/// Returns the jobs and the bookings of one trial, which are the same with and without a queue. `load` is the
/// amount of work, as a fraction of what the GPUs could do.
fn workload(seed: u64, load: f64, has_queue: bool) -> Workload {
    let mut rng = Rng::with_seed(seed);
    let mut workload = Workload::default();
    let mean_run = RUNS.iter().map(|(hours, _)| hours).sum::<f64>() / RUNS.len() as f64;
    let jobs_a_week = load * f64::from(GPUS) * 168.0 / mean_run / (f64::from(PEOPLE) / 2.0);
    let mut at_work = BTreeSet::new();
    for (week, uid) in (0..WEEKS).flat_map(|week| (0..PEOPLE).map(move |uid| (week, uid))) {
        // Each person has new work in half of the weeks, and books in those and in the next, to finish it.
        let has_work = rng.bool();
        let had_work = if has_work { !at_work.insert(uid) } else { at_work.remove(&uid) };
        let monday = START + Span::days(7 * week);
        let member = UserRef { uid: Uid(uid), name: uid.to_string() };
        let blocks: &[u64] = if has_work || had_work { &BLOCKS } else { &[] };
        for days in blocks.windows(2) {
            let block = Period { from: monday + Span::days(days[0]), until: monday + Span::days(days[1]) };
            // Those with new work get there first.
            workload.bookings.push((
                monday - Span::days(3 * u64::from(has_work)) - Span::minutes(rng.u64(1..4000)),
                draft(&member, block),
            ));
        }

        for _ in 0..(jobs_a_week + rng.f64()) as u32 * u32::from(has_work) {
            let at = monday + Span::days(rng.u64(0..5)) + Span::minutes(rng.u64(9 * 60..18 * 60));
            let (hours, limit) = RUNS[rng.usize(..RUNS.len())];
            let request = ResourceRequest {
                gpus: vec![GpuRequest { per: GpuCountScope::Job, count: 1, kinds: Vec::new() }],
                // On a calendar nobody has a time limit, and people know how long their runs take.
                time: Some(TimeRequest::Limit(if has_queue {
                    Span::hours(limit)
                } else {
                    Span::minutes((hours * 60.0) as u64)
                })),
                reservation: (!has_queue).then(|| BOOKING.into()),
                qos: has_queue.then(|| ResolvedResources::SPARE_QOS.into()),
                ..ResourceRequest::default()
            };
            let owner = UnixUser { uid: member.uid, name: member.name.clone(), ..UnixUser::default() };
            workload.jobs.push(Arrival {
                at,
                owner,
                spec: JobSpec { request, ..JobSpec::default() },
                length: Span::minutes((hours * 60.0) as u64),
            });
        }
    }
    workload
}

fn main() {
    let site = site();
    let wall = WallClock { now: START, zone: jiff::tz::TimeZone::UTC };
    let end = START + Span::days(7 * WEEKS);
    let hours = |span: Span| span.0 as f64 / Span::hours(1).0 as f64;
    println!(
        "| Work wanted | Sharing | GPU hours used a week | Of the GPUs' time | \
         Work done | Median wait | Work lost by borrowers |"
    );
    println!("| --- | --- | --- | --- | --- | --- | --- |");
    for (load, has_queue) in [0.3, 0.6, 0.9].into_iter().flat_map(|load| [(load, false), (load, true)]) {
        let mut used = 0.0;
        let mut wanted = 0.0;
        let mut lost = 0.0;
        let mut wait = 0.0;
        for seed in 0..SEEDS {
            let workload = workload(seed, load, has_queue);
            let simulated_jobs = simulate(&site, &wall, &workload, |_| ());
            let score =
                Score::of(
                    workload.jobs.iter().zip(&simulated_jobs).filter(|(_, simulated)| {
                        simulated.without_pauses().is_some_and(|ran| ran.until <= end)
                    }),
                );
            wanted += workload.jobs.iter().map(|job| hours(job.length)).sum::<f64>();
            used += hours(score.gpu_time);
            lost += hours(score.lost);
            wait += hours(score.median_wait);
        }
        let weeks = (WEEKS * SEEDS) as f64;
        let name = if has_queue { "bookings and queue" } else { "calendar alone" };
        let of_gpus = used / weeks / f64::from(GPUS * 168) * 100.0;
        let done = used / wanted * 100.0;
        println!(
            "| {:.0}% | {name} | {:.0} | {of_gpus:.0}% | {done:.0}% | {:.1} h | {:.0} h a week |",
            load * 100.0,
            used / weeks,
            wait / SEEDS as f64,
            lost / weeks
        );
    }
}
