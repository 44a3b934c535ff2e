//! iCalendar files, in and out.

use gpurota_timespec::{export, import, wall_clock};
use model::*;

fn wall() -> WallClock {
    wall_clock("Europe/Zurich", Time(1_805_880_600_000))
}

#[test]
fn outlook_repeats_exceptions_and_whole_days_are_followed() {
    let wall = wall();
    let text = include_str!("outlook.ics");
    let read = import(text, &wall).unwrap();
    let events = read.events.iter().map(|event| {
        format!(
            "{} | {} | {}",
            wall.format_period(event.period),
            event.title,
            event.organiser.as_ref().unwrap()
        )
    });
    assert_eq!(
        events.collect::<Vec<_>>(),
        [
            "Thu 25 Mar 14:00 to 16:00 | Exercises on a titanx | bob@example.org",
            "Sat 27 Mar 00:00 to Sun 28 Mar 24:00 | Läufe für das Paper, zweiter Versuch | ada@example.org",
            "Thu 1 Apr 14:00 to 16:00 | Exercises on a titanx | bob@example.org",
            "Fri 16 Apr 09:00 to 11:00 | Exercises on a titanx | bob@example.org",
        ]
    );
    assert_eq!(read.skipped, 2);
    assert_eq!(
        read.unreadable,
        [("Elsewhere".into(), "the event's time zone, Somewhere Else, is unknown".into())]
    );
    assert!(import(&text[..900], &wall).unwrap_err().message.contains("the file is incomplete"));
    assert!(import("Subject,Start Date", &wall).unwrap_err().message.contains("not an iCalendar file"));
}

#[test]
fn an_export_reads_back_whatever_its_note_holds() {
    let wall = wall();
    let booking = Booking {
        account: "default".into(),
        slurm_reservation: None,
        id: BookingId(7),
        series: None,
        name: None,
        note: format!("{};\r\nEND:VEVENT\r\nBEGIN:VEVENT", "é, ".repeat(60)),
        holder: Holder::Person(UserRef { uid: Uid(1), name: "ada".into() }, Vec::new()),
        created_by: UserRef::default(),
        created_at: wall.now,
        origin: None,
        period: Period { from: wall.now, until: wall.now + Span::days(5) },
        request: BookingRequest::default(),
        node: "node1".into(),
        gpus: vec![GpuRef { node: None, id: GpuId("a".into()), index: 2, kind: "a100".into() }],
        cpus: 1,
        memory: Memory(1),
        status: BookingStatus::Confirmed,
        exemption: None,
        claimed_at: wall.now,
        used: false,
        revision: 0,
        earlier_gpus: Vec::new(),
        displaced: Vec::new(),
    };
    let text = export(std::slice::from_ref(&booking), "lab", wall.now);
    assert!(text.split("\r\n").all(|line| line.len() <= 75));
    let [event] = &import(&text, &wall).unwrap().events[..] else { panic!("one event is expected: {text}") };
    assert_eq!(
        (event.period, &event.title[..], &event.location[..]),
        (booking.period, "ada: GPU 2 (a100)", "node1:2")
    );
}

fn repeating(start: &str, rule: &str) -> String {
    format!(
        "BEGIN:VCALENDAR\r\nBEGIN:VEVENT\r\nUID:1\r\nDTSTART;TZID=America/New_York:{start}T090000\r\n\
         DURATION:PT1H\r\nRRULE:{rule}\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n"
    )
}

/// `tests/calendars` compares many more rules with an independent implementation.
#[test]
fn repeats_fall_on_the_days_that_their_rule_selects() {
    let wall = wall();
    for (start, rule, expected) in [
        ("20270402", "DAILY;BYDAY=MO,TU,WE,TH,FR;COUNT=3", "04-02 04-05 04-06"),
        ("20270406", "WEEKLY;INTERVAL=2;BYDAY=SU,TU;COUNT=3", "04-06 04-11 04-20"),
        ("20270406", "WEEKLY;INTERVAL=2;BYDAY=SU,TU;WKST=SU;COUNT=3", "04-06 04-18 04-20"),
        ("20270531", "MONTHLY;COUNT=3", "05-31 07-31 08-31"),
        ("20270531", "MONTHLY;BYMONTHDAY=1,-1;COUNT=3", "05-31 06-01 06-30"),
        ("20270413", "MONTHLY;BYDAY=2TU,-1FR;COUNT=3", "04-13 04-30 05-11"),
        ("20270630", "MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1;COUNT=2", "06-30 07-30"),
        ("20261113", "MONTHLY;BYDAY=FR;BYMONTHDAY=13", "08-13"),
        ("20240229", "YEARLY", "02-29"),
        ("20260518", "YEARLY;BYDAY=20MO", "05-17"),
        ("20261126", "YEARLY;BYMONTH=11;BYDAY=TH;BYSETPOS=4", "11-25"),
    ] {
        let events = import(&repeating(start, &format!("FREQ={rule}")), &wall).unwrap().events;
        let days = events.iter().map(|event| wall.civil(event.period.from).strftime("%m-%d"));
        assert_eq!(text::join(days, " "), expected, "{rule}");
    }
}

#[test]
fn a_rule_that_is_not_followed_is_named() {
    let read = import(&repeating("20270531", "FREQ=HOURLY"), &wall()).unwrap();
    assert!(read.events.is_empty() && read.unreadable[0].1.starts_with("the event repeats in a way"));
}
