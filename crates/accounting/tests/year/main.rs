//! Compares the statements of a simulated year with sums that the simulation has kept by itself.

#![allow(clippy::unwrap_used, reason = "helpers of tests may panic too")]

mod simulation;

use gpurota_accounting::{Books, Visibility, send_statements};
use model::{Cycle, Failure, Job, Period, Span};
use protocol::{JobQuery, JobScope, UsageDetail, UsageTables};
use store::Cutoffs;
use testkit::TestSite;
use views::statement::Statement;
use views::usage::hours;

use crate::simulation::{Charges, Year};

const ACCOUNTS: [&str; 3] = ["vision", "speech", "grant"];

fn totals(year: &Year, period: Period, detail: UsageDetail) -> Result<UsageTables, Failure> {
    let (settings, history) = (&year.site.context.settings(), &year.site.history());
    let read_attempts = |period: Period, visit: &mut dyn FnMut(&Job) -> Result<(), Failure>| {
        let query = JobQuery { scope: JobScope::Between(period.from, period.until), ..JobQuery::default() };
        for job in history.jobs(&history.ended_job_ids(&query, year.now()).unwrap()).unwrap() {
            history.attempts(job.id).unwrap().iter().chain([&job]).try_for_each(&mut *visit)?;
        }
        Ok(())
    };
    let books = Books { settings, history, engines: &year.site.engines, now: year.now() };
    books.totals(&[period], detail, &Visibility::Everything, &read_attempts)
}

fn months(year: &Year) -> Vec<Period> {
    let wall = year.wall();
    let next = |month: &Period| (month.until < wall.now).then(|| wall.cycle(Cycle::Month, month.until));
    std::iter::successors(Some(wall.cycle(Cycle::Month, TestSite::START)), next).collect()
}

/// Asserts that each line of each statement is what the simulation has charged, to a second and a hundredth.
fn assert_statements(year: &Year, detail: UsageDetail) {
    let mut stated = Charges::new();
    for month in months(year) {
        let usage = totals(year, month, detail).unwrap();
        for statement in ACCOUNTS.map(|account| Statement::new(account, month, &usage, &year.wall())) {
            assert_eq!(statement.currency.as_deref(), Some("CHF"));
            for line in statement.lines.into_iter().filter(|line| line.totals.charged() > 0) {
                let key = [statement.month.clone(), statement.account.clone(), line.user, line.gpu_type];
                stated.insert(key, (hours(line.totals.charged()), line.totals.cost.unwrap()));
            }
        }
    }
    assert_eq!(Vec::from_iter(stated.keys()), Vec::from_iter(year.expected.keys()));
    for ((key, stated), expected) in stated.iter().zip(year.expected.values()) {
        let is_close = (stated.0 - expected.0).abs() < 1.0 / 3600.0 && (stated.1 - expected.1).abs() < 0.0051;
        assert!(is_close, "{key:?}: the statement has {stated:?}, and the simulation {expected:?}");
    }
}

#[test]
fn each_statement_of_a_year_equals_an_independent_sum_also_after_pruning() {
    let year = Year::live(1);
    let counts = &year.counts;
    let all = [
        counts.in_own_booking,
        counts.loans,
        counts.pauses,
        counts.requeues,
        counts.releases,
        counts.wide_jobs,
    ];
    assert!(all.iter().all(|count| *count >= 10), "{counts:?}");

    // The first reads the stored totals, and the second the records.
    assert_statements(&year, UsageDetail::default());
    assert_statements(&year, UsageDetail { by_job: true, by_gpu: true });
    assert_december_is_sent_once(&year);

    // Both cutoffs are in the middle of a month, and jobs and bookings lie across them.
    for days_kept in [200, 20] {
        let cutoff = Some(year.now() - Span::days(days_kept));
        let pruned = year.store.prune(Cutoffs { scripts: cutoff, records: cutoff }, &year.wall()).unwrap();
        assert!(pruned.jobs > 100 && pruned.bookings > 10, "{pruned:?}");
        assert_statements(&year, UsageDetail::default());
        assert_statements(&year, UsageDetail { by_job: true, by_gpu: true });
    }
    let from_noon = Period { from: TestSite::START + Span::hours(4), until: year.now() };
    let refusal = totals(&year, from_noon, UsageDetail::default()).unwrap_err();
    assert!(refusal.message.ends_with("only daily totals are stored"), "{refusal}");
}

fn assert_december_is_sent_once(year: &Year) {
    let history = year.site.history();
    for _ in 0..2 {
        send_statements(&year.site.context, &history, &year.site.engines).unwrap();
    }
    let notices = history.notices(year.site.person("eve").uid, 10).unwrap();
    let [notice] = &notices[..] else { panic!("the manager has {notices:?}") };
    assert_eq!(notice.subject, "Statement of account vision for 2030-12");
    let lines =
        year.expected.iter().filter(|([month, account, ..], _)| month == "2030-12" && account == "vision");
    let hours: f64 = lines.map(|(_, (hours, _))| hours).sum();
    let total = notice.body.lines().find(|line| line.starts_with("Total")).unwrap();
    assert_eq!(total.split_whitespace().nth(1).unwrap(), format!("{hours:.2}"));
}

#[test]
fn an_hour_in_a_booking_of_an_earlier_release_is_charged_once() {
    let year = Year::live(2);
    let charged = || {
        let whole = Period { from: months(&year)[0].from, until: year.now() };
        let rows = totals(&year, whole, UsageDetail::default()).unwrap().tables.remove(0);
        assert!(rows.iter().all(|(key, _)| ACCOUNTS.contains(&key.account.as_str())), "{rows:?}");
        hours(rows.iter().map(|(_, totals)| totals.charged()).sum()).round()
    };
    // This is how the migration leaves a store of that release.
    let as_migrated = "UPDATE tallies SET in_bookings = 0;
        UPDATE bookings SET record = json_remove(record, '$.account');
        INSERT INTO settings VALUES ('has bookings without accounts', 'true')";
    rusqlite::Connection::open(year.site.folder().join("rota.db"))
        .unwrap()
        .execute_batch(as_migrated)
        .unwrap();

    for _ in 0..2 {
        year.store.charge_earlier_bookings(&year.site.context.settings().site, &year.wall()).unwrap();
        assert_eq!(charged(), year.expected.values().map(|(hours, _)| hours).sum::<f64>().round());
    }
}
