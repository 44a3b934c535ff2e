//! Tests that budgets bind jobs and bookings alike, and that no hour is taken twice.

use gpurota_scheduler::{SchedulerState, check_job};
use model::*;

use crate::lab::{Lab, MONDAY, draft, gpu_request, hours, member, person};

/// Returns a lab in which ada and bob share an account with this many GPU hours, and no house rule binds.
fn lab_with(gpu_hours: u32, period: BudgetPeriod) -> Lab {
    let mut lab = Lab::new();
    lab.site.rules.gpus_per_person = 4;
    lab.site.rules.cpus_per_person = 8;
    lab.site.rules.memory_per_person = Memory::gib(64);
    lab.site.accounts =
        vec![Account { name: "vision".into(), users: vec!["ada".into(), "bob".into()], shares: 1 }];
    lab.site.policy.hours_per = Cycle::Week;
    let budget = Limit::new(LimitScope::Account("vision".into()), LimitMetric::GpuHours, Some(gpu_hours));
    lab.site.policy.limits = vec![Limit { period: Some(period), ..budget }];
    lab.pass();
    lab
}

fn weekly(gpu_hours: u32) -> Lab {
    lab_with(gpu_hours, BudgetPeriod::Each(Cycle::Week))
}

/// Returns the used, the reserved and the remaining hours of the account's budget.
fn balance(lab: &Lab) -> [f64; 3] {
    let snapshot = lab.snapshot();
    let budgets = lab.calendar.budgets(&snapshot);
    let [balance] = &budgets.balances(&[].into(), &["vision".into()].into())[..] else {
        panic!("not one budget")
    };
    [balance.used, balance.reserved, balance.left()].map(|hours| (hours * 100.0).round() / 100.0)
}

#[test]
fn a_booking_takes_its_hours_when_it_is_made_and_gives_back_what_is_released() {
    let mut lab = weekly(10);
    let first = lab.book(draft(person("ada"), &[0, 1], hours(0, 4))).unwrap();
    assert_eq!((first.account.as_str(), balance(&lab)), ("vision", [0.0, 8.0, 2.0]));
    let refusal = lab.book(draft(person("bob"), &[2], hours(5, 8))).unwrap_err();
    let expected = "the booking needs 3.0 GPU hours, but only 2.0 are left for ";
    assert!(refusal.message.contains(expected), "{refusal}");
    assert!(refusal.message.ends_with(": account vision may have at most 10 GPU hours a week"), "{refusal}");

    // The balance is right even before the ledger has been brought up to date.
    lab.now = MONDAY + Span::hours(1);
    assert_eq!(balance(&lab), [2.0, 6.0, 2.0]);
    let mut extend_to = |until| {
        lab.with_calendar(|calendar, snapshot| {
            calendar.change(snapshot, first.id, hours(0, until), first.request.clone(), String::new(), false)
        })
    };
    assert_eq!((extend_to(6).is_ok(), extend_to(5).is_ok()), (false, true));
    lab.pass();
    lab.calendar.release(first.id, lab.now).unwrap();
    assert_eq!(balance(&lab), [2.0, 0.0, 8.0]);
}

#[test]
fn a_booking_draws_on_each_period_that_it_touches() {
    let mut lab = weekly(10);
    let sunday_midnight = 7 * 24;
    lab.book(draft(person("ada"), &[0], hours(sunday_midnight - 8, sunday_midnight + 8))).unwrap();
    assert_eq!(balance(&lab), [0.0, 8.0, 2.0]);
    let next_week =
        |length| draft(person("bob"), &[1], hours(sunday_midnight + 10, sunday_midnight + 10 + length));
    assert_eq!(lab.book(next_week(3)).unwrap_err().kind, Kind::Limit);
    lab.book(gpurota_scheduler::BookingDraft { force: true, ..next_week(3) }).unwrap();
}

#[test]
fn a_job_inside_a_booking_needs_no_more_hours_and_cannot_outlast_it() {
    let mut lab = weekly(4);
    lab.book(draft(person("ada"), &[0], hours(0, 4))).unwrap();
    lab.now = MONDAY + Span::hours(1);
    let [too_long, outside, inside] = [("ada", 4), ("bob", 1), ("ada", 2)]
        .map(|(user, hours)| lab.submit(user, gpu_request(1, &[], hours)));
    lab.pass();
    assert_eq!(lab.gpus_of(inside), [0]);
    assert!(lab.waits[&too_long].reason.is_budget() && lab.waits[&outside].reason.is_budget());
    assert_eq!(
        lab.waits[&outside].reason.to_string(),
        "account vision may have at most 4 GPU hours a week (4 already used)"
    );

    lab.pass_at(MONDAY + Span::hours(2));
    assert_eq!(balance(&lab), [2.0, 2.0, 0.0]);
}

#[test]
fn a_groups_booking_draws_on_no_members_own_budget() {
    let mut lab = weekly(100);
    lab.site.policy.limits.push(Limit::new(LimitScope::Everyone, LimitMetric::GpuHours, Some(1)));
    lab.book(draft(Holder::Group("vision".into(), vec![member("ada")]), &[0], hours(0, 8))).unwrap();
    assert_eq!(balance(&lab), [0.0, 8.0, 92.0]);
    assert_eq!(lab.book(draft(person("ada"), &[1], hours(0, 2))).unwrap_err().kind, Kind::Limit);
}

#[test]
fn a_total_between_two_dates_is_not_renewed_and_gives_nothing_outside_them() {
    let wall = WallClock { now: MONDAY, zone: jiff::tz::TimeZone::UTC };
    let mut lab = lab_with(10, BudgetPeriod::dates(hours(0, 20 * 24), &wall));
    let first = lab.submit("ada", gpu_request(2, &[], 4));
    lab.pass();
    lab.pass_at(MONDAY + Span::hours(4));
    lab.end(first);

    lab.pass_at(MONDAY + Span::days(8));
    assert_eq!(balance(&lab), [8.0, 0.0, 2.0]);
    let second = lab.submit("bob", gpu_request(1, &[], 3));
    assert_eq!(lab.pass().waits[&second].expected_start, None);
    let across_the_end = lab.book(draft(person("ada"), &[0], hours(20 * 24 - 1, 20 * 24 + 1))).unwrap_err();
    assert!(
        across_the_end.message.ends_with("and no GPU hours can be used outside those dates"),
        "{across_the_end}"
    );

    lab.pass_at(MONDAY + Span::days(20));
    assert!(lab.waits[&second].reason.to_string().ends_with("and today is outside those dates"));
    assert_eq!(
        check_job(&lab.site, lab.now, &lab.jobs[second.0 as usize], [].iter()).unwrap_err().kind,
        Kind::Limit
    );
    lab.site.policy.limits.push(Limit::new(
        LimitScope::Account("vision".into()),
        LimitMetric::GpuHours,
        None,
    ));
    assert_eq!(lab.pass().starts.len(), 1);
}

#[test]
fn a_booking_that_loses_a_gpu_has_still_had_it_until_then() {
    let mut lab = weekly(100);
    lab.book(draft(person("ada"), &[0, 1], hours(0, 10))).unwrap();
    lab.now = MONDAY + Span::hours(4);
    lab.site.node.gpus.remove(1);
    lab.with_calendar(|calendar, snapshot| calendar.follow_gpu_changes(snapshot));

    let booking = lab.calendar.confirmed().next().unwrap();
    let booked: u64 = booking.usage_totals(hours(0, 24)).iter().map(|(_, totals)| totals.booked).sum();
    assert_eq!((booking.gpus.len(), Span(booked)), (1, Span::hours(14)));
    assert_eq!(BookedTimes::new([booking]).during(&GpuId("GPU-1".into()), hours(0, 24)), Span::hours(4));
}

#[test]
fn no_job_starts_in_the_last_minutes_of_a_booking_only_to_time_out() {
    let mut lab = weekly(4);
    lab.book(draft(person("ada"), &[0], hours(0, 4))).unwrap();
    lab.now = MONDAY + Span::hours(4) - Span::minutes(2);
    let job = lab.submit("ada", ResourceRequest { time: None, ..gpu_request(1, &[], 1) });
    assert!(lab.pass().waits[&job].reason.is_budget());
}
