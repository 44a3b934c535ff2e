//! Series, versions and zones as calendar programs write them, and those that must not be booked.

#![allow(clippy::unwrap_used, reason = "helpers of tests may panic too")]

use gpurota_timespec::{import, wall_clock};
use model::Time;

const WEEKLY: &str = "DTSTART:20270405T070000Z DURATION:PT1H RRULE:FREQ=WEEKLY;COUNT=3";
const WHOLE_DAYS: &str = "DTSTART;VALUE=DATE:20270405 RRULE:FREQ=DAILY;COUNT=3";

/// Returns a calendar whose events share an id. Spaces separate lines, and `_` stands for a space.
fn calendar(heading: &str, events: &[&str]) -> String {
    let events: String =
        events.iter().map(|lines| format!("BEGIN:VEVENT UID:1 {lines} END:VEVENT ")).collect();
    format!("BEGIN:VCALENDAR {heading} {events}END:VCALENDAR ").replace(' ', "\r\n").replace('_', " ")
}

/// Returns the periods to book in Zurich on 24 March 2027, or the reason why there are none.
fn read(text: &str) -> Result<Vec<String>, String> {
    let wall = wall_clock("Europe/Zurich", Time(1_805_880_600_000));
    let read = import(text, &wall).unwrap();
    if let Some((_, why)) = read.unreadable.first() {
        assert_eq!(read.events, []);
        return Err(why.clone());
    }
    let format = |time| wall.civil(time).strftime("%m-%d %H:%M").to_string();
    Ok(read
        .events
        .iter()
        .map(|event| [event.period.from, event.period.until].map(format).join(" "))
        .collect())
}

/// Returns the days on which the events begin.
#[track_caller]
fn days(events: &[&str]) -> String {
    Vec::from_iter(read(&calendar("", events)).unwrap().iter().map(|period| &period[..5])).join(" ")
}

#[track_caller]
fn assert_unreadable(events: &[&str], expected: &str) {
    let why = read(&calendar("", events)).unwrap_err();
    assert!(why.contains(expected), "{events:?}: {why}");
}

#[test]
fn a_whole_day_is_moved_or_left_out_however_it_is_named() {
    for day in [
        ";VALUE=DATE:20270406",
        ":20270406T000000",
        ":20270406T000000Z",
        ";TZID=India_Standard_Time:20270406T000000",
        ";TZID=Pacific/Auckland:20270406T000000",
        ";TZID=Pacific_Standard_Time:20270406T000000",
        ":20270405T183000Z",
        ":20270406T070000Z",
    ] {
        let moved = format!("RECURRENCE-ID{day} DTSTART;VALUE=DATE:20270410");
        assert_eq!(days(&[WHOLE_DAYS, &moved]), "04-05 04-07 04-10", "{day}");
        assert_eq!(days(&[&format!("{WHOLE_DAYS} EXDATE{day}")]), "04-05 04-07", "{day}");
        let until = format!("DTSTART:20270405 RRULE:FREQ=DAILY;UNTIL={}", day.rsplit(':').next().unwrap());
        assert_eq!(days(&[&until]), "04-05 04-06", "{day}");
    }
    for until in ["20270406T235959Z", "20270406T215959Z", "20270407T035959Z"] {
        assert_eq!(days(&[&format!("DTSTART:20270405 RRULE:FREQ=DAILY;UNTIL={until}")]), "04-05 04-06");
    }
    assert_unreadable(&[&format!("{WHOLE_DAYS} EXDATE:20270406T110000Z")], "either of two");
}

#[test]
fn only_the_newest_version_is_booked() {
    let later = "DTSTART:20270501T070000Z DURATION:PT1H";
    for (old, new) in [
        ("", "SEQUENCE:1"),
        ("SEQUENCE:9 DTSTAMP:20270302T000000Z", "SEQUENCE:10 DTSTAMP:20270301T000000Z"),
        ("DTSTAMP:20270301T000000Z", "DTSTAMP:20270302T000000Z"),
        ("LAST-MODIFIED:20270301T000000Z", "LAST-MODIFIED:20270302T000000Z"),
    ] {
        let (old, new) = (format!("{WEEKLY} {old}"), format!("{later} {new}"));
        assert_eq!([days(&[&old, &new]), days(&[&new, &old])], ["05-01", "05-01"]);
    }
    assert_eq!(days(&[WEEKLY, WEEKLY]), "04-05 04-12 04-19");
    assert_unreadable(&[WEEKLY, later], "does not say which event is the newest");
}

#[test]
fn a_cancellation_counts_wherever_it_is() {
    let moved = "RECURRENCE-ID:20270412T070000Z DTSTART:20270413T070000Z DURATION:PT1H";
    assert_eq!(days(&[WEEKLY, moved]), "04-05 04-13 04-19");
    assert_eq!(days(&[WEEKLY, moved, "SEQUENCE:1 STATUS:CANCELLED"]), "");
    assert_eq!(days(&[&format!("{WEEKLY} STATUS:Canceled")]), "");
    assert_eq!(days(&[WEEKLY, moved, "RECURRENCE-ID:20270412 SEQUENCE:1 STATUS:CANCELLED"]), "04-05 04-19");
    let mails = calendar("METHOD:REQUEST", &[WEEKLY]) + &calendar("METHOD:CANCEL", &["SEQUENCE:1"]);
    assert_eq!(read(&mails), Ok(vec![]));
    assert!(read(&calendar("METHOD:COUNTER", &[WEEKLY])).unwrap_err().contains("a reply to an invitation"));
}

#[test]
fn a_change_to_a_repeat_that_is_not_there_is_never_booked_beside_the_series() {
    let stray = "RECURRENCE-ID:20270412T060000Z DTSTART:20270413T070000Z DURATION:PT1H";
    assert_unreadable(&[WEEKLY, stray], "has no repeat at that time");
    assert_eq!(days(&[&format!("{WEEKLY} SEQUENCE:1"), stray]), "04-05 04-12 04-19");
    assert_eq!(days(&[stray]), "04-13");
    assert_unreadable(&[&format!("{WEEKLY} EXDATE:20270412T000000Z")], "starts at another time");
    assert_eq!(days(&[&format!("{WEEKLY} EXDATE:20270413T070000Z")]), "04-05 04-12 04-19");
}

#[test]
fn a_rule_with_a_mistake_is_not_followed_in_part() {
    for (rule, expected) in [
        ("FREQ=WEEKLY;UNTL=20270501", "line 7: the event's repeat rule has the unknown part UNTL=20270501"),
        ("FREQ=WEEKLY;COUNT=-1", "COUNT=-1"),
        ("FREQ=WEEKLY;COUNT=0", "COUNT=0"),
        ("FREQ=WEEKLY;COUNT=2,3", "COUNT=2,3"),
        ("FREQ=WEEKLY;COUNT", "has COUNT,"),
        ("FREQ=WEEKLY;INTERVAL=0", "INTERVAL=0"),
        ("FREQ=WEEKLY;INTERVAL=65537", "INTERVAL=65537"),
        ("FREQ=WEEKLY;COUNT=2;COUNT=3", "COUNT twice"),
        ("FREQ=WEEKLY;COUNT=2;UNTIL=20270501", "both COUNT and UNTIL"),
        ("FREQ=WEEKLY;UNTIL=20270431", "impossible time 2027-04-31"),
        ("FREQ=WEEKLY;UNTIL=20270401", "end before the event starts"),
        ("FREQ=WEEKLY;BYDAY=2MO", "a number in BYDAY"),
        ("FREQ=WEEKLY;BYDAY=MON", "BYDAY=MON"),
        ("FREQ=WEEKLY;BYDAY=TU;COUNT=2", "start does not match its repeat rule"),
        ("FREQ=MONTHLY;BYDAY=6MO", "a number in BYDAY"),
        ("FREQ=MONTHLY;BYMONTHDAY=261", "BYMONTHDAY=261"),
        ("FREQ=MONTHLY;BYSETPOS=2", "nothing to choose from"),
        ("FREQ=YEARLY;BYMONTH=4,13", "BYMONTH=4,13"),
        ("FREQ=YEARLY;RSCALE=HEBREW", "RSCALE=HEBREW"),
        ("COUNT=2", "no FREQ"),
        ("FREQ=WEEKLY;COUNT=2 RRULE:FREQ=DAILY;COUNT=3", "more than one RRULE"),
        ("FREQ=DAILY;COUNT=9 EXRULE:FREQ=WEEKLY", "EXRULE"),
    ] {
        assert_unreadable(&[&format!("DTSTART:20270405T070000Z DURATION:PT1H RRULE:{rule}")], expected);
    }
}

#[test]
fn a_rule_that_is_only_untidy_is_followed() {
    for (rule, expected) in [
        ("freq=weekly;byday=mo,_tu;count=3;", "04-05 04-06 04-12"),
        ("FREQ=DAILY;COUNT=2 RRULE:FREQ=DAILY;COUNT=2", "04-05 04-06"),
        ("FREQ=DAILY;COUNT=2 EXDATE: RDATE:20270409T070000Z,", "04-05 04-06 04-09"),
        ("FREQ=WEEKLY;BYDAY=TU;UNTIL=20270407", "04-05 04-06"),
        ("", "04-05"),
    ] {
        assert_eq!(days(&[&format!("DTSTART:20270405T070000Z DURATION:PT1H RRULE:{rule}")]), expected);
    }
}

#[test]
fn a_time_with_a_mistake_is_not_read_in_part() {
    for (lines, expected) in [
        (
            "DTSTART:20270405T07:30:00Z DURATION:PT1H",
            "the event's DTSTART, '20270405T07:30:00Z', can't be read",
        ),
        ("DTSTART;VALUE=DATE:20270405T070000Z", "the event's DTSTART"),
        ("DTSTART:20270405T070000Z DURATION:P1M", "the event's DURATION"),
        ("DTSTART:20270405T070000Z DTEND:20270406", "only its start or only its end"),
        ("DTSTART:20270405T070000Z DTEND:20270405T080000Z DURATION:PT2H", "DTEND and DURATION do not match"),
        ("DTSTART:20270405 DTSTART:20270406", "more than one DTSTART"),
        ("DTSTART:20270405T070000Z DURATION:PT1H RDATE:20270409", "has no time of day"),
        ("DTSTART:20270405 RECURRENCE-ID;RANGE=THISANDPRIOR:20270405", "RANGE"),
        ("DTSTART:18000101 RRULE:FREQ=DAILY", "more than 50000 repeats"),
    ] {
        assert_unreadable(&[lines], expected);
    }
}

#[test]
fn hours_are_exact_and_days_follow_the_clock() {
    let start = "DTSTART;TZID=Europe/Zurich:20270327T120000";
    let periods = |lines: &str| read(&calendar("", &[&format!("{start} {lines}")])).unwrap();
    assert_eq!(periods("DURATION:P1D"), ["03-27 12:00 03-28 12:00"]);
    assert_eq!(periods("DURATION:PT24H"), ["03-27 12:00 03-28 13:00"]);
    assert_eq!(
        periods("DURATION:PT1H RDATE;VALUE=PERIOD:20270401T080000Z/PT3H,20270402T080000Z/20270402T083000Z"),
        ["03-27 12:00 03-27 13:00", "04-01 10:00 04-01 13:00", "04-02 10:00 04-02 10:30"]
    );
}

#[test]
fn a_zone_with_a_name_of_its_own_is_read_from_its_description() {
    let described = |name: &str| {
        format!(
            "BEGIN:VTIMEZONE TZID:{name} \
             BEGIN:STANDARD DTSTART:16010101T020000 TZOFFSETFROM:-0400 TZOFFSETTO:-0500 \
             RRULE:FREQ=YEARLY;INTERVAL=1;BYDAY=1SU;BYMONTH=11 END:STANDARD \
             BEGIN:DAYLIGHT DTSTART:16010101T020000 TZOFFSETFROM:-0500 TZOFFSETTO:-0400 \
             RRULE:FREQ=YEARLY;INTERVAL=1;BYDAY=2SU;BYMONTH=3 END:DAYLIGHT END:VTIMEZONE"
        )
    };
    let event = |name: &str| {
        format!("DTSTART;TZID=\"{name}\":20271106T090000 DURATION:PT1H RRULE:FREQ=DAILY;COUNT=2")
    };
    let in_new_york = ["11-06 14:00 11-06 15:00", "11-07 15:00 11-07 16:00"];
    for name in ["Customized_Time_Zone", "EST", "(UTC-05:00)_Ostküste"] {
        assert_eq!(read(&calendar(&described(name), &[&event(name)])).unwrap(), in_new_york, "{name}");
    }
    assert_unreadable(&[&event("(UTC+05:30)_Somewhere")], "is unknown");
    let floating = "DTSTART:20271106T090000 DURATION:PT1H RRULE:FREQ=DAILY;COUNT=2";
    assert_eq!(read(&calendar("X-WR-TIMEZONE:America/Toronto", &[floating])).unwrap(), in_new_york);
}
