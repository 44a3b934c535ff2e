//! Tests limits, partitions that own GPUs, GPUs that are kept, and GPUs that are out of service.

use gpurota_scheduler::{Submitter, admit, check_job};
use model::*;

use crate::lab::{Lab, MONDAY, gpu_request};

fn limit(subject: LimitScope, measure: LimitMetric, max: u32) -> Limit {
    Limit::new(subject, measure, Some(max)).counted_each(Cycle::Week)
}

fn running(lab: &Lab) -> Vec<u32> {
    lab.jobs.iter().filter(|job| job.is_running()).map(|job| job.id.0).collect()
}

#[test]
fn a_limit_holds_only_those_it_counts_and_an_exception_ends() {
    let mut lab = Lab::new();
    let until = Some(MONDAY + Span::hours(1));
    lab.site.accounts =
        vec![Account { name: "vision".into(), users: vec!["bob".into(), "cyd".into()], shares: 1 }];
    lab.site.policy.limits = vec![
        limit(LimitScope::Everyone, LimitMetric::Gpus, 1),
        limit(LimitScope::Account("vision".into()), LimitMetric::Running, 1),
        Limit { until, ..limit(LimitScope::User("ada".into()), LimitMetric::Gpus, 2) },
    ];
    let ids = ["ada", "ada", "ada", "bob", "cyd"].map(|user| lab.submit(user, gpu_request(1, &[], 4)));
    let plan = lab.pass();
    assert_eq!(running(&lab), [0, 1, 3]);
    assert_eq!(plan.waits[&ids[2]].reason.to_string(), "ada may have at most 2 GPUs (2 already used)");
    assert_eq!(
        plan.waits[&ids[4]].reason.to_string(),
        "account vision may have at most 1 running job (1 already used)"
    );
    assert_eq!(plan.waits[&ids[4]].expected_start, Some(MONDAY + Span::hours(4) + lab.site.kill_wait));

    lab.now = MONDAY + Span::hours(2);
    lab.end(ids[0]);
    assert_eq!(
        lab.pass().waits[&ids[2]].reason.to_string(),
        "each user may have at most 1 GPU (1 already used)"
    );
}

#[test]
fn a_job_that_a_limit_holds_keeps_its_turn() {
    let mut lab = Lab::new().in_order_of_submission();
    lab.site.policy.limits = vec![limit(LimitScope::Everyone, LimitMetric::Gpus, 3)];
    let [_, large, long, short] = [(1, 2), (3, 1), (1, 5), (1, 1)]
        .map(|(gpus, hours)| lab.submit("ada", gpu_request(gpus, &[], hours)));
    assert_eq!(lab.pass().waits[&long].reason, Reason::Priority(Some(large)));
    assert_eq!(running(&lab), [0, short.0]);
}

#[test]
fn a_default_time_shrinks_to_what_the_limits_allow() {
    let mut lab = Lab::new();
    lab.site.policy.limits = vec![
        limit(LimitScope::Everyone, LimitMetric::Time, 4 * 3600),
        limit(LimitScope::Everyone, LimitMetric::GpuHours, 10),
    ];
    let ids =
        [0, 2].map(|gpus| lab.submit("ada", ResourceRequest { time: None, ..gpu_request(gpus, &[], 1) }));
    assert_eq!(ids.map(|id| lab.job(id).resources.time_limit), [Span::hours(4), Span::minutes(150)]);
}

#[test]
fn gpu_hours_count_what_was_used_and_what_may_be_until_the_next_cycle() {
    let mut lab = Lab::new();
    lab.site.policy = Policy {
        hours_per: Cycle::Week,
        limits: vec![limit(LimitScope::Everyone, LimitMetric::GpuHours, 10)],
        ..Policy::default()
    };
    let [first, second, third] = [(); 3].map(|()| lab.submit("ada", gpu_request(2, &[], 3)));
    lab.pass();
    assert_eq!(running(&lab), [first.0]);
    // The first job gives back the four GPU hours that it did not use.
    lab.now = MONDAY + Span::hours(1);
    lab.end(first);
    lab.pass();
    lab.now = MONDAY + Span::hours(4);
    lab.end(second);
    assert_eq!(lab.pass().waits[&third].expected_start, Some(MONDAY + Span::days(7)));
    assert_eq!(lab.pass_at(MONDAY + Span::days(7)).starts.len(), 1);

    let endless = lab.submit("ada", gpu_request(2, &[], 6));
    let refusal = check_job(&lab.site, lab.now, &lab.jobs[endless.0 as usize], [].iter()).unwrap_err();
    assert_eq!(
        refusal.message,
        "this job would bring the total to 12 GPU hours, but each user may have at most 10 GPU hours a week"
    );
}

#[test]
fn owners_get_their_gpus_back_after_the_grace_time() {
    let mut lab = Lab::new();
    lab.site.partitions.push(Partition {
        gpus: vec![0, 1],
        allowed: vec!["@vision".into()],
        preempts: true,
        ..Partition::named("owners")
    });
    let owners = ResourceRequest { partitions: vec!["owners".into()], ..gpu_request(1, &[], 2) };
    let stranger = Submitter { name: "bob", groups: Some(vec!["users".into()]) };
    assert_eq!(admit(&lab.site, &stranger, &owners).unwrap_err().kind, Kind::NotAllowed);

    let guests = [(); 4].map(|()| lab.submit("bob", gpu_request(1, &[], 9)));
    lab.job(guests[3]).spec_mut().requeue = Some(false);
    lab.pass();
    // A job that cannot be requeued may not use the owners' GPUs.
    assert_eq!(guests.map(|id| lab.gpus_of(id)), [vec![2], vec![3], vec![0], vec![]]);

    let [first, second] = [(); 2].map(|()| lab.submit("ada", owners.clone()));
    let plan = lab.pass();
    assert_eq!((lab.gpus_of(first), plan.reclaims), (vec![1], vec![guests[2]]));
    assert_eq!(plan.waits[&second].expected_start, Some(MONDAY + lab.site.rules.grace));
    lab.end(guests[2]);
    lab.job(guests[2]).apply(Event::Requeued);
    lab.pass();
    assert_eq!((lab.gpus_of(second), lab.gpus_of(guests[2])), (vec![0], vec![]));
}

#[test]
fn a_kept_gpu_is_for_short_interactive_jobs() {
    let mut lab = Lab::new();
    lab.site.policy.interactive_gpus = vec![3];
    let ids = [9, 9, 9, 1, 9, 9].map(|hours| lab.submit("bob", gpu_request(1, &[], hours)));
    lab.pass();
    assert_eq!(running(&lab).len(), 3);
    for id in &ids[4..] {
        lab.job(*id).spec_mut().mode = JobMode::Interactive;
    }
    assert!(lab.pass().starts.is_empty());
    // A notebook that names no time limit accepts a shorter one in the same way.
    lab.job(ids[5]).spec_mut().request.time_min = Some(Span::hours(1));
    lab.pass();
    assert_eq!((lab.gpus_of(ids[5]), lab.job(ids[5]).resources.time_limit), (vec![3], Span::hours(2)));
}

#[test]
fn a_gpu_out_of_service_holds_only_the_jobs_that_need_it() {
    let mut lab = Lab::new();
    lab.outages.push(Outage {
        gpu: Some((&lab.site.node.gpus[0]).into()),
        fault: Fault::Xid(79),
        since: MONDAY,
    });
    let [both, one, any] =
        [gpu_request(2, &["a100"], 1), gpu_request(1, &["a100"], 9), gpu_request(2, &[], 9)]
            .map(|request| lab.submit("ada", request));
    assert_eq!(lab.pass().waits[&both].reason, Reason::OutOfService(0));
    assert_eq!((lab.gpus_of(one), lab.gpus_of(any)), (vec![1], vec![2, 3]));
}
