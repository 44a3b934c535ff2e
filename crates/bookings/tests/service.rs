//! The booking service on a site with a real store, a fake engine and fake users.

#![allow(clippy::unwrap_used, reason = "helpers of tests may panic too")]

use model::{
    Booking, BookingRequest, BookingStatus, Failure, Fault, GpuCountScope, GpuRequest, JobId, JobSpec, Kind,
    Outage, Period, ResourceRequest, Span, Submission, TimeRequest,
};
use protocol::{BookingBatch, BookingChange, BookingSpec, HolderSpec};
use testkit::TestSite;

const RELEASE: BookingChange = BookingChange::Release { with_later_repeats: false };

/// Returns a request for one GPU, between two hours after the start of the test.
fn request(site: &TestSite, gpu: usize, from_hour: u64, until_hour: u64) -> BookingSpec {
    let id = site.context.settings().site.node.gpus[gpu].id.clone();
    BookingSpec {
        account: None,
        holder: HolderSpec::Caller,
        period: Period {
            from: TestSite::START + Span::hours(from_hour),
            until: TestSite::START + Span::hours(until_hour),
        },
        resources: BookingRequest { gpu_ids: vec![id], ..BookingRequest::default() },
        name: None,
        note: String::new(),
        origin: None,
    }
}

fn batch(bookings: Vec<BookingSpec>) -> BookingBatch {
    BookingBatch { bookings, ..BookingBatch::default() }
}

fn book(site: &TestSite, user: &str, request: BookingSpec) -> Result<Booking, Failure> {
    site.bookings.book(&site.caller(user), &batch(vec![request]))?.remove(0)
}

/// Returns the bookings that a restarted daemon would find.
fn stored(site: &TestSite) -> Vec<Booking> {
    site.open_store().calendar(site.context.now()).unwrap().all().cloned().collect()
}

fn notices_to(site: &TestSite, user: &str) -> Vec<String> {
    let notices = site.history().notices(site.person(user).uid, 100).unwrap();
    notices.into_iter().map(|notice| notice.subject).collect()
}

/// Starts a four-hour job on GPU 0.
fn run_job(site: &TestSite, user: &str) -> JobId {
    let resources = ResourceRequest {
        gpus: vec![GpuRequest { per: GpuCountScope::Job, count: 1, kinds: Vec::new() }],
        time: Some(TimeRequest::Limit(Span::hours(4))),
        ..ResourceRequest::default()
    };
    let submission =
        Submission { spec: JobSpec { request: resources, ..JobSpec::default() }, ..Submission::default() };
    let receipt =
        site.engines.queue.submit(site.person(user), submission, engine::SubmitMode::Queue).unwrap();
    site.queue.start(receipt.view.job.id, &[0]);
    receipt.view.job.id
}

#[test]
fn a_booking_is_stored_before_the_answer_and_the_engine_hears_of_it() {
    let site = TestSite::new("");
    let booking = book(&site, "ada", request(&site, 0, 1, 3)).unwrap();
    assert_eq!(stored(&site), std::slice::from_ref(&booking));
    assert_eq!(site.bookings.occupancy().bookings, [booking]);
    assert_eq!(site.queue.calendar_changes(), 1);
}

#[test]
fn a_gpu_that_is_booked_or_has_a_job_is_refused_until_it_is_free() {
    let site = TestSite::new("");
    book(&site, "ada", request(&site, 1, 1, 3)).unwrap();
    assert_eq!(book(&site, "bob", request(&site, 1, 2, 4)).unwrap_err().kind, Kind::Conflict);
    book(&site, "bob", request(&site, 1, 3, 4)).unwrap();

    run_job(&site, "cyd");
    assert_eq!(book(&site, "bob", request(&site, 0, 1, 2)).unwrap_err().kind, Kind::Conflict);
    book(&site, "bob", request(&site, 0, 5, 6)).unwrap();
}

#[test]
fn a_house_rule_binds_everyone_but_an_administrator_who_sets_it_aside() {
    let site = TestSite::new("administrators = [\"admin\"]\n[bookings]\nlongest = \"2h\"\n");
    let too_long = batch(vec![request(&site, 0, 1, 9)]);
    let forced = BookingBatch { force: true, ..too_long.clone() };
    let answer = |user, batch| site.bookings.book(&site.caller(user), batch).unwrap().remove(0);
    assert_eq!(answer("ada", &too_long).unwrap_err().kind, Kind::HouseRule);
    assert_eq!(answer("ada", &forced).unwrap_err().kind, Kind::Denied);
    assert_eq!(site.history().audit_log(10).unwrap(), []);

    answer("admin", &forced).unwrap();
    assert!(site.history().audit_log(10).unwrap()[0].action.starts_with("made booking 1 for admin"));
}

#[test]
fn a_dry_run_and_a_series_that_fails_leave_nothing_behind() {
    let site = TestSite::new("");
    let taken = book(&site, "bob", request(&site, 0, 25, 26)).unwrap();
    let series = vec![request(&site, 0, 1, 2), request(&site, 0, 25, 26)];
    let refused = site.bookings.book(&site.caller("ada"), &BookingBatch { is_series: true, ..batch(series) });
    assert_eq!(refused.unwrap_err().kind, Kind::Conflict);

    let trial = BookingBatch { dry_run: true, ..batch(vec![request(&site, 0, 1, 2)]) };
    assert!(site.bookings.book(&site.caller("ada"), &trial).unwrap()[0].is_ok());
    assert_eq!(stored(&site), std::slice::from_ref(&taken));
    assert_eq!(site.bookings.occupancy().bookings, [taken]);
}

#[test]
fn only_the_holder_or_an_administrator_releases_a_booking_and_only_the_other_is_told() {
    let site = TestSite::new("administrators = [\"admin\"]\n");
    let first = book(&site, "ada", request(&site, 0, 1, 2)).unwrap();
    let second = book(&site, "ada", request(&site, 0, 5, 6)).unwrap();
    assert_eq!(
        site.bookings.change_booking(&site.caller("bob"), first.id, &RELEASE).unwrap_err().kind,
        Kind::Denied
    );

    site.bookings.change_booking(&site.caller("ada"), first.id, &RELEASE).unwrap();
    assert!(notices_to(&site, "ada").is_empty());
    site.bookings.change_booking(&site.caller("admin"), second.id, &RELEASE).unwrap();
    assert_eq!(notices_to(&site, "ada"), ["admin released ada's booking 2"]);
    assert!(site.bookings.occupancy().bookings.is_empty());
}

#[test]
fn a_booking_is_kept_only_if_the_scheduler_reserves_it() {
    let site = TestSite::new("");
    site.queue.answer_reservations_with(Err(Failure::new(Kind::Unreachable, "the controller is down")));
    assert_eq!(book(&site, "ada", request(&site, 0, 1, 2)).unwrap_err().kind, Kind::Unreachable);
    assert_eq!(stored(&site), []);
    assert!(site.bookings.occupancy().bookings.is_empty());

    site.queue.answer_reservations_with(Ok(()));
    let booking = book(&site, "ada", request(&site, 0, 1, 2)).unwrap();
    assert_eq!(booking.slurm_reservation.as_ref().unwrap().name, "booking-1");
    assert_eq!(stored(&site), [booking]);
}

#[test]
fn the_waiting_list_gets_a_released_gpu_before_anyone_else_can_ask() {
    let site = TestSite::new("");
    let first = book(&site, "ada", request(&site, 0, 1, 2)).unwrap();
    let waits = BookingBatch { wait: true, ..batch(vec![request(&site, 0, 1, 2)]) };
    let second = site.bookings.book(&site.caller("bob"), &waits).unwrap().remove(0).unwrap();
    assert_eq!(second.status, BookingStatus::Waiting);
    site.bookings.change_booking(&site.caller("ada"), first.id, &RELEASE).unwrap();

    assert_eq!(book(&site, "cyd", request(&site, 0, 1, 2)).unwrap_err().kind, Kind::Conflict);
    assert_eq!(site.bookings.occupancy().bookings[0].id, second.id);
}

#[test]
fn the_waiting_list_moves_only_while_an_external_scheduler_answers() {
    let site = TestSite::new("");
    site.queue.answer_reservations_with(Ok(()));
    let first = book(&site, "ada", request(&site, 0, 1, 2)).unwrap();
    let waits = BookingBatch { wait: true, ..batch(vec![request(&site, 0, 1, 2)]) };
    let second = site.bookings.book(&site.caller("bob"), &waits).unwrap().remove(0).unwrap();
    assert_eq!(second.status, BookingStatus::Waiting);
    site.bookings.change_booking(&site.caller("ada"), first.id, &RELEASE).unwrap();

    let settings = site.context.settings();
    let ledger = scheduler::Ledger::default();
    let workload = gpurota_bookings::Workload::without_jobs(&settings, site.context.now(), &ledger);
    for has_current_jobs in [false, true] {
        let lock = site.calendar.lock_bookings();
        let mut state = site.calendar.current();
        state.follow_external_jobs(&workload, |_| false, has_current_jobs);
        lock.commit(&mut state, &workload, None).unwrap();
        assert_eq!(site.bookings.occupancy().bookings.len(), usize::from(has_current_jobs));
    }
    assert!(notices_to(&site, "bob")[0].contains("has moved off the waiting list"));
}

#[test]
fn an_outage_is_recorded_at_once_even_while_a_change_of_bookings_waits() {
    let site = TestSite::new("");
    run_job(&site, "cyd");
    book(&site, "ada", request(&site, 0, 8, 9)).unwrap();
    let gpu = (&site.context.settings().site.node.gpus[0]).into();
    let outage = Outage { gpu: Some(gpu), fault: Fault::Vanished, since: site.context.now() };

    let slow_change = site.calendar.lock_bookings();
    let mut stale = site.calendar.current();
    site.bookings.change_outages(|outages| outages.push(outage.clone())).unwrap();
    slow_change.publish(&mut stale);

    assert_eq!(site.bookings.occupancy().outages, std::slice::from_ref(&outage));
    assert_eq!(site.open_store().outages().unwrap(), [outage]);
    let notice_counts = ["ada", "bob", "cyd"].map(|user| notices_to(&site, user).len());
    assert_eq!(notice_counts, [1, 0, 1], "the holder and the job's owner are told, and nobody else");
}
