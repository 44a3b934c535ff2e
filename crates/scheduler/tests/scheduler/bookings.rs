//! Tests bookings beside jobs, the house rules, and loans.

use gpurota_scheduler::{BookingDraft, CalendarChangeKind, OutsideProcess};
use model::*;

use crate::lab::{Lab, MONDAY, draft, gpu_request, hours, member, person};

fn at(hour: u64) -> Time {
    MONDAY + Span::hours(hour)
}

impl Lab {
    /// Books these GPUs between two hours of the week, and returns the booking's id.
    #[track_caller]
    fn hold(&mut self, user: &str, gpus: &[u32], from: u64, until: u64) -> BookingId {
        self.book(draft(person(user), gpus, hours(from, until))).unwrap().id
    }

    /// Returns the refusal of a booking that must not be possible.
    #[track_caller]
    fn refusal(&mut self, user: &str, gpus: &[u32], from: u64, until: u64) -> Failure {
        self.book(draft(person(user), gpus, hours(from, until))).unwrap_err()
    }

    fn booking(&self, id: BookingId) -> &Booking {
        self.calendar.all().find(|booking| booking.id == id).unwrap()
    }
}

#[test]
fn only_a_job_that_ends_in_time_starts_before_someone_elses_booking() {
    let mut lab = Lab::new().in_order_of_submission();
    let booking = lab.hold("ada", &[0, 1], 4, 8);
    let long = lab.submit("bob", gpu_request(1, &["a100"], 4));
    let short = lab.submit("bob", gpu_request(1, &["a100"], 3));
    let holders = lab.submit("ada", gpu_request(1, &["a100"], 6));
    let wait = &lab.pass().waits[&long];
    assert_eq!(wait.reason, Reason::Booked { booking, holder: "ada".into(), period: hours(4, 8) });
    assert_eq!(wait.expected_start, Some(at(8)));
    assert!(lab.job(short).is_running() && lab.job(holders).is_running());
}

#[test]
fn a_booking_keeps_its_share_of_cpus_for_its_holder_who_passes_the_queue() {
    let mut lab = Lab::new().in_order_of_submission();
    lab.hold("ada", &[3], 0, 8);
    lab.hold("cyd", &[3], 8, 9);
    let others = [6, 1].map(|cpus| {
        lab.submit(
            "bob",
            ResourceRequest {
                cpus_per_task: Some(cpus),
                memory: Some(MemoryRequest::Total(Memory(1))),
                ..gpu_request(0, &[], 1)
            },
        )
    });
    let own = lab.submit("ada", ResourceRequest { time: None, cpu_share: true, ..gpu_request(1, &[], 1) });
    lab.pass();
    assert_eq!(others.map(|id| lab.job(id).is_running()), [true, false]);
    // The job's default time limit shrinks to what is left before the next holder's booking.
    assert_eq!((lab.gpus_of(own), lab.job(own).resources.time_limit), (vec![3], Span::minutes(479)));
}

#[test]
fn a_conflict_names_who_is_there_and_offers_the_nearest_slot() {
    let mut lab = Lab::new();
    lab.hold("ada", &[0], 9, 17);
    let Failure { message, hint, .. } = lab.refusal("bob", &[0], 15, 18);
    assert_eq!(message, "ada has booked GPU 0 from 09:00 until 17:00 (booking 1)");
    let hint = hint.unwrap();
    assert!(
        hint.contains("GPU 1 (a100) is free at that time") && hint.contains("Mon 4 Jan 17:00 to 20:00"),
        "{hint}"
    );

    lab.submit("cyd", gpu_request(2, &["titanx"], 5));
    lab.pass();
    assert_eq!(lab.refusal("bob", &[2], 1, 2).message, "cyd's job 0 is using GPU 2 until 05:00");
    lab.hold("cyd", &[2], 1, 2);
}

#[test]
fn new_bookings_stop_delaying_a_job_that_has_waited_long() {
    let mut lab = Lab::new();
    lab.hold("ada", &[0], 0, 10);
    let everything = lab.submit("bob", gpu_request(4, &[], 5));
    lab.pass();
    lab.hold("cyd", &[1], 10, 20);
    assert_eq!(lab.pass_at(at(13)).waits[&everything].expected_start, Some(at(20)));
    assert!(lab.refusal("ada", &[2], 19, 30).message.contains("bob's job 0, which has already waited 13h"));
    lab.hold("ada", &[2], 14, 20);
    lab.pass_at(at(20));
    assert!(lab.job(everything).is_running());
}

#[test]
fn nobody_else_books_the_cpus_of_a_restricted_machine() {
    let mut lab = Lab::new();
    let gpus = vec![0, 1, 2, 3];
    lab.site.rules.kept =
        vec![KeptGpus { node: None, gpus, holders: vec!["ada".into()], is_whole_machine: true }];
    let one_cpu = |user| BookingDraft {
        request: BookingRequest { cpus: Some(1), ..BookingRequest::default() },
        ..draft(person(user), &[], hours(1, 2))
    };
    let refusal = lab.book(one_cpu("bob")).unwrap_err();
    assert!(refusal.message.contains("can be booked only by ada"), "{refusal}");
    lab.book(one_cpu("ada")).unwrap();
    lab.site.rules.kept[0].is_whole_machine = false;
    lab.book(one_cpu("bob")).unwrap();
}

#[test]
fn each_house_rule_is_quoted() {
    let mut lab = Lab::new();
    let kept = vec![KeptGpus {
        node: None,
        gpus: vec![0],
        holders: vec!["@vision".into()],
        is_whole_machine: false,
    }];
    let longest = Some(Span::days(2));
    let ahead = Some(Span::days(7));
    let total = Some(Span::days(3));
    lab.site.rules = HouseRules {
        gpus_per_person: 1,
        allows_consecutive: false,
        max_length: longest,
        max_ahead: ahead,
        max_gpu_time: total,
        kept,
        same_day_exempt: true,
        ..lab.site.rules
    };
    lab.hold("ada", &[1], 24, 72);
    let broken = [
        (2, 30, 31, "Each person can book at most 1 GPU at the same time"),
        (2, 72, 73, "You can't have two bookings in a row"),
        (2, 100, 149, "A booking can last at most 2d"),
        (2, 169, 170, "You can book at most 7d in advance"),
        (2, 100, 125, "Each person can have at most 3d of GPU time booked in advance"),
        (0, 1, 2, "GPU 0 can be booked only by @vision"),
        // This would also be a second GPU at the same time.
        (0, 30, 31, "GPU 0 can be booked only by @vision"),
    ];
    for (gpu, from, until, rule) in broken {
        let message = lab.refusal("ada", &[gpu], from, until).message;
        assert!(message.contains(&format!("which breaks the booking rule \"{rule}")), "{message}");
    }
    lab.hold("ada", &[1, 2, 3], 20, 24);
    lab.book(draft(Holder::Person(member("bob"), vec!["vision".into()]), &[0], hours(1, 2))).unwrap();
}

#[test]
fn the_waiting_list_moves_up_in_order() {
    let mut lab = Lab::new();
    let first = lab.hold("ada", &[0], 1, 5);
    let waiting = ["bob", "cyd"].map(|user| {
        lab.book(BookingDraft { wait: true, ..draft(person(user), &[0], hours(2, 4)) }).unwrap().id
    });
    lab.calendar.release(first, at(3)).unwrap();
    lab.pass_at(at(3));
    assert_eq!(lab.booking(waiting[0]).period, hours(3, 4));
    lab.pass_at(at(4));
    assert_eq!(
        waiting.map(|id| lab.booking(id).status),
        [BookingStatus::Confirmed, BookingStatus::Withdrawn]
    );
}

#[test]
fn nobody_waits_twice_for_a_slot_or_for_their_own() {
    let mut lab = Lab::new();
    lab.hold("ada", &[0], 1, 5);
    lab.hold("cyd", &[1], 1, 5);
    let mut wait = |user, gpus: &[u32], period| {
        let outcome = lab.book(BookingDraft { wait: true, ..draft(person(user), gpus, period) });
        outcome.map(|booking| booking.status).map_err(|failure| failure.message)
    };
    assert_eq!(wait("bob", &[0], hours(2, 4)), Ok(BookingStatus::Waiting));
    assert!(wait("bob", &[0, 1], hours(3, 6)).unwrap_err().starts_with("bob is already on the waiting list"));
    assert!(
        wait("ada", &[0], hours(4, 6)).unwrap_err().starts_with("ada has already booked this, in booking 1")
    );
    for (user, gpu, period) in [("bob", 0, hours(4, 5)), ("bob", 1, hours(2, 4)), ("ada", 1, hours(2, 4))] {
        assert_eq!(wait(user, &[gpu], period), Ok(BookingStatus::Waiting));
    }
}

#[test]
fn a_waiter_who_breaks_a_rule_when_their_turn_comes_is_told_and_the_next_gets_the_slot() {
    let mut lab = Lab::new();
    lab.site.rules.gpus_per_person = 1;
    let first = lab.hold("ada", &[0], 1, 5);
    let waiting = ["bob", "cyd"].map(|user| {
        lab.book(BookingDraft { wait: true, ..draft(person(user), &[0], hours(2, 4)) }).unwrap().id
    });
    lab.hold("bob", &[1], 2, 4);
    lab.pass();
    assert_eq!(lab.booking(waiting[0]).status, BookingStatus::Waiting);
    lab.calendar.release(first, lab.now).unwrap();
    lab.calendar.take_changes();
    lab.pass();
    let changes = lab.calendar.take_changes();
    assert!(
        matches!(&changes[0].kind, CalendarChangeKind::PassedOver(rule) if rule.contains("at most 1 GPU"))
    );
    assert_eq!(
        waiting.map(|id| lab.booking(id).status),
        [BookingStatus::Withdrawn, BookingStatus::Confirmed]
    );
}

#[test]
fn the_time_that_was_really_held_bars_the_next_slot_whether_it_is_released_or_given_away() {
    for is_given in [false, true] {
        for (minutes, is_barred) in [(5, false), (30, true)] {
            let mut lab = Lab::new();
            lab.site.rules.allows_consecutive = false;
            let id = lab.hold("ada", &[0], 0, 4);
            lab.now = MONDAY + Span::minutes(minutes);
            if is_given {
                lab.with_calendar(|calendar, snapshot| calendar.give(snapshot, id, person("bob"), false))
                    .unwrap();
                assert_eq!(lab.booking(id).period, Period { from: lab.now, until: at(4) });
            } else {
                lab.calendar.release(id, lab.now).unwrap();
            }
            assert_eq!(lab.book(draft(person("ada"), &[1], hours(1, 2))).is_err(), is_barred);
        }
    }
}

#[test]
fn forced_maintenance_splits_a_booking_and_a_job_that_resumes_makes_way() {
    let mut lab = Lab::new();
    lab.hold("ada", &[0], 1, 9);
    let job = lab.submit("bob", gpu_request(1, &["titanx"], 20));
    lab.job(job).spec_mut().resume = Some(Resume { max_restarts: 3 });
    lab.pass();
    let window = draft(Holder::Maintenance, &[], hours(4, 6));
    assert!(lab.book(window.clone()).unwrap_err().message.starts_with("ada has booked GPU 0"));
    lab.book(BookingDraft { force: true, ..window }).unwrap();
    let own = lab.calendar.confirmed().filter(|booking| booking.holder == person("ada"));
    assert_eq!(own.map(|booking| booking.period).collect::<Vec<_>>(), [hours(1, 4), hours(6, 9)]);
    assert_eq!(lab.pass().shortened, [(job, Span::hours(4) - lab.site.kill_wait)]);
}

/// Returns a lab in which maintenance from hour 4 to hour 6 has displaced a booking, and the maintenance's
/// id.
fn lab_with_displaced_booking(from: u64, until: u64) -> (Lab, BookingId) {
    let mut lab = Lab::new();
    lab.hold("ada", &[0], from, until);
    let window = lab.book(BookingDraft { force: true, ..draft(Holder::Maintenance, &[], hours(4, 6)) });
    (lab, window.unwrap().id)
}

/// Releases a booking, and returns the periods of the bookings that are confirmed afterwards.
fn periods_after_release(lab: &mut Lab, id: BookingId) -> Vec<Period> {
    lab.with_calendar(|calendar, snapshot| {
        calendar.release(id, snapshot.now()).unwrap();
        calendar.restore_displaced(snapshot);
        calendar.take_changes();
    });
    let of_people = lab.calendar.confirmed().filter(|booking| booking.holder != Holder::Maintenance);
    of_people.map(|booking| booking.period).collect()
}

#[test]
fn released_maintenance_gives_bookings_their_time_back() {
    for ((from, until), released_at, expected) in [
        ((1, 9), 0, vec![hours(1, 9)]),
        ((1, 9), 2, vec![hours(1, 9)]),
        ((1, 9), 5, vec![hours(1, 4), hours(5, 9)]),
        ((1, 6), 5, vec![hours(1, 4), hours(5, 6)]),
        ((5, 9), 0, vec![hours(5, 9)]),
        ((4, 6), 0, vec![hours(4, 6)]),
        ((4, 6), 5, vec![hours(5, 6)]),
        ((1, 5), 5, vec![hours(1, 4)]),
    ] {
        let (mut lab, window) = lab_with_displaced_booking(from, until);
        lab.now = at(released_at);
        assert_eq!(periods_after_release(&mut lab, window), expected, "{from}..{until} at {released_at}");
    }
}

#[test]
fn a_booking_that_its_holder_has_released_gets_no_time_back() {
    let (mut lab, window) = lab_with_displaced_booking(1, 9);
    assert_eq!(periods_after_release(&mut lab, BookingId(1)), [hours(6, 9)]);
    assert_eq!(periods_after_release(&mut lab, window), [hours(6, 9)]);
}

#[test]
fn a_waiting_job_names_the_booking_that_leaves_too_few_gpus() {
    let mut lab = Lab::new();
    lab.hold("ada", &[0], 0, 3);
    lab.book(draft(Holder::Maintenance, &[], hours(4, 6))).unwrap();
    let job = lab.submit("bob", gpu_request(1, &[], 9));
    assert_eq!(lab.pass().waits[&job].reason, Reason::Maintenance(hours(4, 6)));
}

#[test]
fn an_idle_gpu_is_lent_until_its_holder_is_on_it() {
    let mut lab = Lab::new();
    lab.hold("ada", &[0, 1], 0, 9);
    let plain = lab.submit("bob", gpu_request(1, &["a100"], 20));
    let spare = lab.submit(
        "bob",
        ResourceRequest { qos: Some(ResolvedResources::SPARE_QOS.into()), ..gpu_request(1, &["a100"], 20) },
    );
    assert!(lab.pass().starts.is_empty());
    assert_eq!(lab.with_calendar(|calendar, snapshot| calendar.next_alarm(snapshot)), Some(at(1)));
    lab.pass_at(at(1));
    assert!(lab.job(spare).is_borrower() && lab.job(plain).is_pending());
    assert!(lab.pass_at(at(2)).reclaims.is_empty());
    lab.observation.outside_processes.push(OutsideProcess::new(
        GpuId("GPU-0".into()),
        member("ada"),
        Memory(0),
    ));
    assert_eq!(lab.pass().reclaims, [spare]);
}

#[test]
fn a_gpu_that_cannot_be_seen_is_neither_lent_nor_released() {
    let mut lab = Lab::new();
    lab.site.rules.release_after = Some(Span::hours(2));
    let bookings = [lab.hold("ada", &[0], 0, 9), lab.hold("bob", &[1], 0, 9)];
    lab.observation.observed_gpus.remove(&GpuId("GPU-0".into()));
    lab.submit(
        "cyd",
        ResourceRequest { qos: Some(ResolvedResources::SPARE_QOS.into()), ..gpu_request(2, &["a100"], 1) },
    );
    lab.pass();
    assert!(lab.pass_at(at(2)).starts.is_empty());
    assert_eq!(bookings.map(|id| lab.booking(id).period), [hours(0, 9), hours(0, 2)]);
}

#[test]
fn a_machine_that_the_holder_may_not_use_is_neither_chosen_nor_suggested() {
    let mut lab = Lab::new();
    let mut other =
        model::Node { name: "node2".into(), queue: model::NodeQueue::None, ..lab.site.node.clone() };
    other.gpus.truncate(1);
    other.cpus = 2;
    other.memory = model::Memory::gib(16);
    lab.site.other_nodes.push(other.into_remote());
    let allowed = ["node2".to_string()];
    let mut book = |user: &str| {
        lab.with_calendar(|calendar, snapshot| {
            let snapshot = gpurota_scheduler::Snapshot { allowed_machines: &allowed, ..snapshot.clone() };
            calendar.book(&snapshot, draft(person(user), &[], hours(1, 2)))
        })
    };
    assert_eq!(book("ada").unwrap().node, "node2");
    let refusal = book("bob").unwrap_err();
    assert!(!refusal.to_string().contains("node1"), "{refusal}");
}

#[test]
fn a_booking_goes_to_the_preferred_node_while_that_has_room() {
    let mut lab = Lab::new();
    let mut other = Node { name: "node2".into(), cpus: 2, memory: Memory::gib(16), ..lab.site.node.clone() };
    other.gpus.truncate(1);
    lab.site.other_nodes.push(other.into_remote());
    let mut book = |user: &str, preferred_node: Option<&str>| {
        let preferred_node = preferred_node.map(String::from);
        lab.book(BookingDraft { preferred_node, ..draft(person(user), &[], hours(1, 2)) }).unwrap().node
    };
    assert_eq!(
        [book("ada", None), book("bob", Some("node2")), book("cyd", Some("node2"))],
        ["node1", "node2", "node1"]
    );
}

#[test]
fn a_gpu_that_is_out_of_service_can_be_booked_only_for_later() {
    let mut lab = Lab::new();
    let existing = lab.book(draft(person("cyd"), &[1], hours(0, 1))).unwrap();
    let suspend = |gpu| Outage {
        gpu: Some(GpuRef::from(gpu)),
        fault: Fault::Administrator("a fan".into()),
        since: MONDAY,
    };
    lab.outages = lab.site.node.gpus.iter().map(suspend).collect();
    for gpus in [&[0][..], &[]] {
        let refusal = lab.refusal("ada", gpus, 0, 1);
        assert!(refusal.message.contains("GPU 0 is out of service (a fan)"), "{refusal}");
        assert_eq!(refusal.hint.unwrap(), "add --wait to join the waiting list");
    }
    lab.hold("ada", &[0], 24, 25);
    let extended = lab.with_calendar(|calendar, snapshot| {
        calendar.change(snapshot, existing.id, hours(0, 2), existing.request, String::new(), false)
    });
    assert_eq!(extended.unwrap().period, hours(0, 2));
}

#[test]
fn where_jobs_need_bookings_a_job_waits_for_its_booked_gpu_that_is_out_of_service() {
    let mut lab = Lab::new();
    lab.site.only_in_bookings = true;
    lab.hold("ada", &[1], 0, 4);
    let gpu = Some(GpuRef::from(&lab.site.node.gpus[1]));
    lab.outages = vec![Outage { gpu, fault: Fault::Administrator("a fan".into()), since: MONDAY }];
    let id = lab.submit("ada", gpu_request(1, &[], 1));
    lab.pass();
    assert_eq!(lab.waits[&id].reason, Reason::OutOfService(1));
    let (job, waits) = (lab.job(id).clone(), lab.waits.clone());
    let owner = gpurota_scheduler::Submitter::with_any_groups("ada");
    let lines = lab.with_calendar(|calendar, snapshot| {
        gpurota_scheduler::explain(snapshot, calendar, &waits, &job, &owner).lines
    });
    assert!(
        lines[0].ends_with("free, but a job here runs only on GPUs that its owner has booked."),
        "{lines:?}"
    );
}

#[test]
fn a_server_on_which_no_jobs_run_is_booked_last() {
    let mut lab = Lab::new();
    lab.site.node.queue = NodeQueue::None;
    let mut other = Node { name: "node2".into(), cpus: 2, memory: Memory::gib(16), ..lab.site.node.clone() };
    other.gpus.truncate(1);
    lab.site.other_nodes.push(other.into_remote());
    let nodes = ["ada", "bob"].map(|user| lab.book(draft(person(user), &[], hours(1, 2))).unwrap().node);
    assert_eq!(nodes, ["node2", "node1"]);
}

/// Returns a lab whose GPU 0 is booked for one hour of every two, and GPU 1 only after 200 of those bookings.
fn lab_with_a_long_calendar() -> Lab {
    let mut lab = Lab::new().in_order_of_submission();
    let periods = (0..400).map(|number| (0, hours(2 * number + 1, 2 * number + 2)));
    for (gpu, period) in periods.chain([(1, hours(400, 402))]) {
        lab.book(BookingDraft { force: true, ..draft(person("ada"), &[gpu], period) }).unwrap();
    }
    lab
}

#[test]
fn no_start_is_expected_beyond_the_horizon_of_a_long_calendar() {
    let mut lab = lab_with_a_long_calendar();
    let both = lab.submit("bob", gpu_request(2, &["a100"], 3));
    assert_eq!(lab.pass().waits[&both].expected_start, None);
}

#[test]
fn a_long_job_moves_the_horizon_and_so_runs_into_no_booking() {
    let mut lab = lab_with_a_long_calendar();
    let too_long = lab.submit("cyd", gpu_request(1, &["a100"], 450));
    let in_time = lab.submit("dee", gpu_request(1, &["a100"], 390));
    assert_eq!(lab.pass().waits[&too_long].expected_start, Some(at(402)));
    assert!(lab.job(in_time).is_running());
}

#[test]
fn each_booked_gpu_runs_a_job_on_a_machine_with_fewer_cpus_than_gpus() {
    for only_in_bookings in [false, true] {
        let mut lab = Lab::new();
        lab.site.node.cpus = 2;
        lab.site.node.cores.truncate(2);
        lab.site.only_in_bookings = only_in_bookings;
        for (gpu, user) in (0..).zip(crate::lab::USERS) {
            lab.book(draft(person(user), &[gpu], hours(0, 2))).unwrap();
            let id = lab.submit(user, gpu_request(1, &[], 1));
            let job = lab.job(id).clone();
            let fitted =
                gpurota_scheduler::fit_to_bookings(&lab.site, lab.now, lab.calendar.confirmed(), &job);
            assert_eq!(fitted.unwrap().cpus, 1);
        }
        assert_eq!(lab.plan().starts.len(), 4);
    }
}
