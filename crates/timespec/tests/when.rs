//! Times as people type them, in Zurich on Wednesday 24 March 2027 at 10:30, four days before the
//! clocks go forward.

use gpurota_timespec::{
    later_by, parse_blocks, parse_range, parse_report_range, parse_start, wall_clock, weekly,
};
use model::{Period, Span, Time, WallClock};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn wall() -> WallClock {
    wall_clock("Europe/Zurich", Time(1_805_880_600_000))
}

fn read(text: &str) -> String {
    let wall = wall();
    match parse_range(text, &wall) {
        Ok(asked) => model::text::join(
            [asked.from].into_iter().chain(asked.until).map(|time| wall.format_iso(time)),
            " ",
        ),
        Err(failure) => failure.to_string(),
    }
    .replace("2027-", "")
}

#[test]
fn people_are_understood() {
    for (text, expected) in [
        ("now", "03-24T10:30"),
        ("in 90m", "03-24T12:00"),
        ("Tomorrow 9:00", "03-25T09:00"),
        ("tomorrow at 9 am", "03-25T09:00"),
        ("14.30", "03-24T14:30"),
        ("tomorrow", "03-25T00:00 03-26T00:00"),
        ("today", "03-24T10:30 03-25T00:00"),
        ("thu..fri", "03-25T00:00 03-27T00:00"),
        ("Thursday to Friday", "03-25T00:00 03-27T00:00"),
        ("thu–fri", "03-25T00:00 03-27T00:00"),
        ("sat-mon", "03-27T00:00 03-30T00:00"),
        ("wed..thu", "03-24T10:30 03-26T00:00"),
        ("next mon 9am..5pm", "03-29T09:00 03-29T17:00"),
        ("tomorrow 9:00-17:00", "03-25T09:00 03-25T17:00"),
        ("tomorrow 2:00-5:00pm", "03-25T14:00 03-25T17:00"),
        ("tomorrow 2-5pm", "03-25T14:00 03-25T17:00"),
        ("tomorrow 2:30 to 5 pm", "03-25T14:30 03-25T17:00"),
        ("tomorrow 9-5pm", "03-25T09:00 03-25T17:00"),
        ("tomorrow 11-12pm", "03-25T11:00 03-25T12:00"),
        ("tomorrow 02:00-5pm", "03-25T02:00 03-25T17:00"),
        ("tomorrow 14:00-5pm", "03-25T14:00 03-25T17:00"),
        ("thu 9:00..fri 11pm", "03-25T09:00 03-26T23:00"),
        ("apr 2..5pm", "04-02T00:00 04-02T17:00"),
        ("2027-04-01 9:00-17:00", "04-01T09:00 04-01T17:00"),
        ("22:00..tomorrow 6:00", "03-24T22:00 03-25T06:00"),
        ("..midnight", "03-24T10:30 03-25T00:00"),
        ("noon..+2h", "03-24T12:00 03-24T14:00"),
        ("Thu 1 Apr, 09:00 to 24:00", "04-01T09:00 04-02T00:00"),
        ("april 1st", "04-01T00:00 04-02T00:00"),
        ("1.4.2027..2.4.", "04-01T00:00 04-03T00:00"),
        ("30/3", "03-30T00:00 03-31T00:00"),
        ("2027-04-01T09:00:30", "04-01T09:00:30"),
        ("2027-04-01T09:00:00.123Z", "04-01T11:00"),
        ("2027-04-01T09:00-05:00", "04-01T16:00"),
        ("2027-04-01 09:00 UTC", "04-01T11:00"),
        ("2027-10-31T02:30+01:00", "10-31T02:30+01:00"),
    ] {
        assert_eq!(read(text), expected, "{text}");
    }
}

#[test]
fn a_doubt_is_refused_with_its_cause() {
    for (text, expected) in [
        ("17:00..9:00", "is not after the start"),
        ("2027-04-02..2027-04-01 8:00", "is not after the start"),
        ("tomorrow 9", "9 is ambiguous: it could be 9am or 9pm"),
        ("9-17", "9 is ambiguous"),
        ("tomorrow 9-17", "write the hours in full: tomorrow 9:00..17:00"),
        ("thu 2-5", "write the hours in full: thu 14:00..17:00 or thu 2:00..5:00"),
        ("thu 9 to 5", "write the hours in full: thu 9:00..17:00"),
        ("now..2026-06-30", "the end, '2026-06-30', is in the past"),
        ("01/04/2027", "could be 1 April or 4 January"),
        ("next fri", "could mean Fri 26 Mar or Fri 2 Apr"),
        ("fri midnight", "the start of that day or its end"),
        ("sun 2:30", "02:30 on Sun 28 Mar does not exist in Europe/Zurich"),
        (
            "2027-10-31 2:30",
            "happens twice in Europe/Zurich, because the clocks go back (write 10-31T02:30+02:00 or \
             10-31T02:30+01:00)",
        ),
        ("mon 1 apr", "that date is Thu 1 Apr"),
        ("2027-02-30", "there is no day 30"),
        ("25:00", "is not a valid time"),
        ("someday", "is not a valid time"),
    ] {
        assert!(read(text).contains(expected), "{text}: {}", read(text));
    }
}

#[test]
fn a_report_can_cover_a_week_a_month_or_a_year_by_name() {
    let wall = wall();
    for (text, first_day, next_day) in [
        ("last week", "2027-03-15", "2027-03-22"),
        ("This-Week", "2027-03-22", "2027-03-29"),
        ("last month", "2027-02-01", "2027-03-01"),
        ("last year", "2026-01-01", "2027-01-01"),
    ] {
        let range = parse_report_range(text, &wall).unwrap();
        let edges = [range.from, range.until.unwrap()].map(|time| wall.strftime("%F %R", time).to_string());
        assert_eq!(edges, [first_day, next_day].map(|day| format!("{day} 00:00")), "{text}");
    }
}

#[test]
fn a_mistake_in_the_time_of_a_report_suggests_a_length() {
    for (text, expected) in
        [("lately", "like 7d"), ("7", "write 7d"), ("730", "write 730d"), ("3/4", "month")]
    {
        let hint = parse_report_range(text, &wall()).unwrap_err().hint.unwrap();
        assert!(hint.contains(expected), "{text}: {hint}");
    }
}

#[test]
fn days_and_weeks_keep_the_wall_clock_across_its_change() {
    let wall = wall();
    let weekend = parse_range("sat..sun", &wall).unwrap();
    assert_eq!(weekend.until.unwrap().since(weekend.from), Span::hours(47));
    let from = parse_start("sat 9:00", &wall).unwrap();
    let ends = ["1d", "24h"].map(|length| wall.format_iso(later_by(from, length, &wall).unwrap()));
    assert_eq!(ends, ["2027-03-28T09:00", "2027-03-28T10:00"]);
    let repeats = weekly(Period { from, until: from + Span::hours(2) }, 2, &wall).unwrap();
    assert_eq!(wall.format_period(repeats[1]), "Sat 3 Apr 09:00 to 11:00");
}

#[test]
fn blocks_are_parts_of_the_week() {
    let read = |text| {
        parse_blocks(text).map(|all| (all.len(), all[0].name.clone(), all[0].from / 60, all[0].until / 60))
    };
    assert_eq!(read("Mon..Wed"), Ok((1, "Monday to Wednesday".into(), 0, 72)));
    assert_eq!(read("sat"), Ok((1, "Saturday".into(), 120, 144)));
    assert_eq!(read("fri 18:00..mon 8:00"), Ok((1, "Friday 18:00 to Monday 08:00".into(), 114, 176)));
    assert_eq!(read("20:00-8:00"), Ok((7, "20:00 to 08:00".into(), 20, 32)));
    assert!(read("tomorrow").is_err() && read("9:00").is_err());
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4),
        cases: 2000,
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn what_is_spelt_reads_back(hours in 0..20_000_u64, seconds in 0..3600_u64) {
        let wall = wall();
        let time = wall.now + Span::hours(hours) + Span::seconds(seconds);
        prop_assert_eq!(parse_start(&wall.format_iso(time), &wall), Ok(time));
    }

    #[test]
    fn no_text_panics(text in "(now|next |mon|dec|in |t|z|am|é|[0-9]{1,5}|9999|[-+:./, ]|\\.\\.|w|d){0,9}") {
        if let Ok(asked) = parse_range(&text, &wall()) {
            prop_assert!(asked.until.is_none_or(|until| until > asked.from));
        }
        prop_assert!(parse_blocks(&text).unwrap_or_default().iter().all(|block| block.from < block.until));
    }
}
