//! Tests admitting, placing and backfilling jobs.

use model::*;
use proptest::prelude::*;

use crate::lab::{Lab, MONDAY, fixed_seed, gpu_request, resolve};

#[test]
fn defaults_are_a_day_and_a_share_of_the_machine() {
    let one_gpu = ResourceRequest { time: None, ..gpu_request(1, &[], 1) };
    let got = resolve(&one_gpu).unwrap();
    assert_eq!((got.time_limit, got.memory, got.cpus), (Span::hours(24), Memory::gib(16), 1));
    assert_eq!(resolve(&ResourceRequest { cpu_share: true, ..one_gpu }).unwrap().cpus, 2);
    assert_eq!(
        resolve(&ResourceRequest { cpus_per_task: Some(3), ..ResourceRequest::default() }).unwrap().memory,
        Memory::gib(24)
    );
}

#[test]
fn a_partition_can_default_to_a_gpu_or_to_everything() {
    let on =
        |name: &str, request| resolve(&ResourceRequest { partitions: vec![name.into()], ..request }).unwrap();
    assert_eq!(on("study", ResourceRequest::default()).gpu_count(), 1);
    assert_eq!(on("study", gpu_request(0, &[], 1)).gpu_count(), 0);
    let whole = on("big", ResourceRequest::default());
    assert_eq!((whole.gpu_count(), whole.cpus, whole.memory), (4, 8, Memory::gib(64)));
    assert_eq!(on("big", gpu_request(1, &[], 1)).gpu_count(), 1);
}

#[test]
fn a_refusal_names_the_real_limit() {
    let refusal = |request| resolve(&request).unwrap_err().message;
    assert_eq!(refusal(gpu_request(5, &[], 1)), "you asked for 5 GPUs, but node1 has 4");
    assert_eq!(
        refusal(gpu_request(1, &["h100", "h200"], 1)),
        "you asked for 1 h100 or h200 GPU, but node1 has 0"
    );
    let large = ResourceRequest { gpu_memory: Some(Memory::gib(40)), ..gpu_request(3, &[], 1) };
    assert_eq!(refusal(large), "you asked for 3 GPUs with at least 40G of memory, but node1 has 2");
    let elsewhere = ResourceRequest { partitions: vec!["study".into()], ..gpu_request(1, &["a100"], 1) };
    assert_eq!(refusal(elsewhere), "you asked for 1 a100 GPU, but partition study has 0");
    let huge = ResourceRequest {
        tasks: Some(u32::MAX),
        cpus_per_task: Some(u32::MAX),
        ..ResourceRequest::default()
    };
    assert_eq!(refusal(huge), "you asked for 4294967295 CPUs, but node1 has 8");
}

#[test]
fn small_gpus_go_first_and_cores_are_near_them() {
    let mut lab = Lab::new();
    let any = lab.submit("ada", ResourceRequest { cpu_share: true, ..gpu_request(1, &[], 1) });
    let pair = lab.submit("ada", gpu_request(2, &["titanx", "a100"], 1));
    let plan = lab.pass();
    assert_eq!((lab.gpus_of(any), lab.gpus_of(pair)), (vec![2], vec![0, 1]));
    assert_eq!(plan.starts[0].allocation.cores, [4, 5]);
    assert_eq!(plan.starts[1].allocation.cores, [0]);
}

#[test]
fn only_a_job_that_delays_nobody_backfills() {
    let mut lab = Lab::new().in_order_of_submission();
    lab.submit("ada", gpu_request(2, &[], 4));
    let head = lab.submit("ada", gpu_request(4, &[], 1));
    let long = lab.submit("ada", gpu_request(1, &[], 5));
    let short = lab.submit("ada", gpu_request(1, &[], 3));
    let flexible =
        lab.submit("ada", ResourceRequest { time_min: Some(Span::hours(1)), ..gpu_request(1, &[], 9) });
    let plan = lab.pass();
    assert_eq!(plan.waits[&head].reason, Reason::Resources(Shortage::Gpus { needed: 4, free: 2 }));
    assert_eq!(plan.waits[&head].expected_start, Some(MONDAY + Span::hours(4) + Span::seconds(30)));
    assert_eq!(plan.waits[&long].reason, Reason::Priority(Some(head)));
    let started: Vec<_> = plan.starts[1..].iter().map(|start| (start.job, start.time_limit)).collect();
    assert_eq!(started, [(short, Span::hours(3)), (flexible, Span::hours(4))]);
}

#[test]
fn an_array_starts_no_more_tasks_than_its_throttle() {
    let mut lab = Lab::new();
    let id = lab.submit("ada", gpu_request(0, &[], 1));
    let tasks: TaskSet = "0-99999".parse().unwrap();
    lab.jobs[0].array = Some(ArrayMembership {
        id,
        shape: ArrayShape::of(&tasks),
        tasks: ArrayTasks::Folded(tasks),
        throttle: Some(3),
    });
    let plan = lab.plan();
    assert_eq!((plan.starts.len(), &plan.waits[&id].reason), (3, &Reason::ArrayThrottle(3)));
}

proptest! {
    #![proptest_config(fixed_seed())]

    /// Jobs end at or before their limits, and new ones keep arriving.
    #[test]
    fn the_head_of_the_queue_starts_no_later_than_promised(
        arrivals in proptest::collection::vec((0..5_u32, 0..3_usize, 1..5_u32, 1..6_u64, 1..6_u64), 1..40),
    ) {
        let mut lab = Lab::new().in_order_of_submission();
let mut lengths = Vec::new();
let mut promises = Vec::new();
        let mut arrivals = arrivals.into_iter();
        loop {
            for (gpus, kind, cpus, limit, length) in arrivals.by_ref().take(2) {
                let kinds: &[&str] = [&[][..], &["a100"], &["titanx"]][if gpus > 2 { 0 } else { kind }];
                let request = gpu_request(gpus, kinds, limit);
                lab.submit("ada", ResourceRequest { cpus_per_task: Some(cpus), ..request });
                lengths.push(Span::hours(length.min(limit)));
            }
            let plan = lab.pass();
            if let Some(head) = lab.jobs.iter().find(|job| job.is_pending()) {
                promises.push((head.id, plan.waits[&head.id].expected_start.unwrap()));
            }
            let end = |job: &Job| match &job.state {
                State::Running(run) => Some(run.started_at + lengths[job.id.0 as usize]),
                _ => None,
            };
            let Some(next) = lab.jobs.iter().filter_map(end).min() else { break };
            lab.now = next;
            for job in lab.jobs.iter_mut().filter(|job| end(job) == Some(next)) {
                job.apply(Event::Ended(Ending::new(next, Outcome::Completed)));
            }
        }
        prop_assert!(lab.jobs.iter().all(|job| job.ending().is_some()));
        for (id, promised) in promises {
            prop_assert!(lab.jobs[id.0 as usize].started_at().unwrap() <= promised);
        }
    }
}
