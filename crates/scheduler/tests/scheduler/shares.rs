//! Tests light jobs that share a GPU, and requests for more time.

use gpurota_scheduler::{BookingCalendar, QueueView, Snapshot, check_extension};
use model::*;

use crate::lab::{Lab, MONDAY, draft, gpu_request, hours, member, person};

/// Returns a lab in which each titanx has four shards of 3G.
fn lab() -> Lab {
    let mut lab = Lab::new();
    for gpu in &mut lab.site.node.gpus[2..] {
        gpu.shards = 4;
    }
    lab
}

fn shards(count: u32, hours: u64) -> ResourceRequest {
    ResourceRequest {
        gpus: vec![GpuRequest { per: GpuCountScope::Shard, count, kinds: Vec::new() }],
        ..gpu_request(0, &[], hours)
    }
}

#[test]
fn shards_fill_one_gpu_before_the_next_and_keep_whole_jobs_off_it() {
    let mut lab = lab();
    let by_memory = ResourceRequest { gpu_share: Some(Memory::gib(5)), ..gpu_request(0, &[], 1) };
    let requests = [shards(1, 1), by_memory, shards(2, 2), shards(1, 1), gpu_request(1, &["titanx"], 1)];
    let jobs = requests.map(|request| lab.submit("ada", request));
    let plan = lab.pass();
    assert_eq!(jobs.map(|job| lab.gpus_of(job)), [vec![2], vec![2], vec![3], vec![2], vec![]]);
    assert_eq!((lab.job(jobs[1]).shards(), lab.job(jobs[1]).resources.memory), (Some(2), Memory::gib(8)));
    assert_eq!(plan.waits[&jobs[4]].expected_start, Some(MONDAY + Span::hours(1) + Span::seconds(30)));
}

#[test]
fn a_stream_of_light_jobs_does_not_starve_a_whole_one() {
    let mut lab = lab().in_order_of_submission();
    lab.submit("ada", shards(1, 2));
    lab.pass();
    let whole = lab.submit("bob", gpu_request(2, &["titanx"], 1));
    let long = lab.submit("cyd", shards(1, 3));
    let short = lab.submit("cyd", shards(1, 1));
    lab.pass();
    assert_eq!([whole, long, short].map(|job| lab.job(job).is_running()), [false, false, true]);
}

#[test]
fn a_groups_booked_gpu_is_shared_by_its_members_alone() {
    let mut lab = lab();
    lab.book(draft(Holder::Group("course".into(), vec![member("ada"), member("bob")]), &[3], hours(0, 2)))
        .unwrap();
    let jobs = ["ada", "cyd", "bob"].map(|user| lab.submit(user, shards(2, 1)));
    lab.pass();
    assert_eq!(jobs.map(|job| lab.gpus_of(job)), [[3], [2], [3]]);
    assert!(
        lab.book(draft(person("dee"), &[2], hours(0, 1)))
            .unwrap_err()
            .message
            .contains("cyd's job 1 is using GPU 2")
    );
}

#[test]
fn a_job_is_extended_only_where_that_delays_nobody_else() {
    let mut lab = lab();
    lab.site.partitions[0].max_time = Some(Span::hours(10));
    let job = lab.submit("ada", gpu_request(1, &["a100"], 1));
    let beside = lab.submit("cyd", gpu_request(1, &["a100"], 3));
    lab.pass();
    let extend = |lab: &mut Lab, id: JobId, hours| {
        let job = lab.job(id).clone();
        let check = |calendar: &mut BookingCalendar, snapshot: &Snapshot| {
            check_extension(
                snapshot,
                calendar,
                &job,
                Span::hours(hours),
                QueueView::Planned(&Default::default()),
            )
        };
        lab.with_calendar(check).map_or_else(|failure| failure.to_string(), |()| "granted".into())
    };
    assert_eq!(extend(&mut lab, job, 10), "granted");
    assert_eq!(
        extend(&mut lab, job, 11),
        "the new time limit would be 11h, but partition gpu allows at most 10h (you can extend the job \
         by at most 9h)"
    );

    lab.submit("bob", gpu_request(2, &["a100"], 1));
    assert_eq!(extend(&mut lab, job, 3), "granted");
    assert_eq!(
        extend(&mut lab, job, 4),
        "more time would delay bob's job 2, which is expected to start by 03:00 (you can extend the job by \
         at most 2h)"
    );
    assert!(extend(&mut lab, beside, 4).contains("save your work"));
    lab.end(JobId(2));
    lab.submit("ada", gpu_request(2, &["a100"], 1));
    assert_eq!(extend(&mut lab, job, 4), "granted");
    lab.book(draft(person("bob"), &[0], hours(5, 6))).unwrap();
    assert!(extend(&mut lab, job, 6).contains("would overlap bob's booking"));
}
