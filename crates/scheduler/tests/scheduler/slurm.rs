//! Tests bookings and extensions on a machine whose jobs Slurm runs.

use gpurota_scheduler::{BookingDraft, ExternalQueue, QueueView, WaitingJob, check_extension};
use model::{
    ExternalReservation, Fault, GpuCountScope, GpuRef, GpuRequest, Holder, JobId, NodeQueue, Outage,
    ReservationMode, ResourceRequest, Span, TimeRequest,
};

use crate::lab::{Lab, draft, hours, person};

fn hand_to_slurm(lab: &mut Lab, mode: ReservationMode) {
    lab.site.node.queue = NodeQueue::Slurm { partitions: vec!["gpu".into()], reservation_mode: Some(mode) };
    lab.site.rules = model::HouseRules::default_for(&lab.site.node);
}

#[test]
fn a_booking_from_before_comes_to_hold_the_whole_node_that_slurm_reserves() {
    let mut lab = Lab::new();
    lab.book(draft(person("ada"), &[3], hours(1, 2))).unwrap();
    hand_to_slurm(&mut lab, ReservationMode::WholeNode);
    lab.with_calendar(|calendar, snapshot| drop(calendar.follow_slurm_jobs(snapshot, |_| false)));
    let booking = lab.calendar.all().next().unwrap();
    assert_eq!((booking.gpus.len(), booking.cpus, booking.request.gpu_count()), (4, 8, 1));
    let refusal = lab.book(draft(person("bob"), &[0], hours(1, 2))).unwrap_err();
    assert!(refusal.message.ends_with("Slurm here can reserve only the whole of node1"), "{refusal}");
}

#[test]
fn a_reservation_of_some_cores_is_only_in_the_way_of_a_whole_node() {
    for (mode, is_partial, is_free) in [
        (ReservationMode::Gpus, true, true),
        (ReservationMode::Gpus, false, false),
        (ReservationMode::WholeNode, true, false),
    ] {
        let mut lab = Lab::new();
        hand_to_slurm(&mut lab, mode);
        lab.site.reservations.push(ExternalReservation {
            name: "course".into(),
            nodes: ["node1".to_string()].into(),
            period: hours(2, 4),
            recurrence: None,
            is_maintenance: false,
            is_partial,
        });
        assert_eq!(lab.book(draft(person("ada"), &[], hours(3, 4))).is_ok(), is_free, "{mode:?}");
        assert!(lab.book(draft(person("ada"), &[], hours(4, 5))).is_ok());
        assert!(lab.book(draft(Holder::Maintenance, &[], hours(2, 3))).is_ok());
    }
}

/// Returns whether Ada's job of one hour on an a100 can have two, while Cyd has the other a100 for
/// `cyd_hours` and Bob's jobs wait for these GPUs.
fn can_extend(cyd_hours: u64, waiting: &[(&str, u32)]) -> bool {
    let request = |kind: &str, count, hours| ResourceRequest {
        gpus: vec![GpuRequest { per: GpuCountScope::Job, count, kinds: vec![kind.into()] }],
        time: Some(TimeRequest::Limit(Span::hours(hours))),
        ..ResourceRequest::default()
    };
    let mut lab = Lab::new();
    let own = lab.submit("ada", request("a100", 1, 1));
    lab.submit("cyd", request("a100", 1, cyd_hours));
    lab.pass();
    for (kind, count) in waiting {
        lab.submit("bob", request(kind, *count, 3));
    }
    hand_to_slurm(&mut lab, ReservationMode::Gpus);
    let jobs = lab.jobs.clone();
    let as_waiting = |job| WaitingJob {
        job,
        expected_start: None,
        partitions: vec!["gpu"],
        required_nodes: Vec::new(),
        has_unknown_needs: false,
    };
    let queue = ExternalQueue {
        max_time: None,
        running: jobs.iter().filter(|job| job.is_running()).collect(),
        waiting: jobs.iter().filter(|job| job.is_pending()).map(as_waiting).collect(),
        closed_nodes: Default::default(),
        hides_jobs: false,
    };
    assert_eq!((own, queue.running.len()), (JobId(0), 2));
    lab.with_calendar(|calendar, snapshot| {
        check_extension(snapshot, calendar, &jobs[0], Span::hours(2), QueueView::External(queue)).is_ok()
    })
}

#[test]
fn an_extension_is_refused_only_if_a_waiting_job_would_start_later() {
    assert!(can_extend(5, &[]));
    assert!(can_extend(5, &[("titanx", 2), ("titanx", 1)]), "they wait for other GPUs");
    assert!(can_extend(5, &[("a100", 2)]), "it waits for Cyd's job anyway");
    assert!(can_extend(1, &[("a100", 1)]), "it gets Cyd's GPU at the same time");
    assert!(!can_extend(5, &[("a100", 1)]));
    assert!(!can_extend(1, &[("a100", 1), ("a100", 1)]), "only one of them can have Cyd's GPU");
}

#[test]
fn one_faulty_gpu_does_not_keep_a_whole_node_from_being_booked() {
    let mut lab = Lab::new();
    hand_to_slurm(&mut lab, ReservationMode::WholeNode);
    let gpu = Some(GpuRef::from(&lab.site.node.gpus[1]));
    lab.outages = vec![Outage { gpu, fault: Fault::Xid(79), since: lab.now }];
    let booking = lab.book(BookingDraft { force: true, ..draft(person("ada"), &[0], hours(0, 1)) }).unwrap();
    assert_eq!(booking.gpus.len(), lab.site.node.gpus.len());
}
