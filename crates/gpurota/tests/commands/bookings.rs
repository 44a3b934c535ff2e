//! Tests one person's bookings. Whatever needs several people or the kernel is in the system suite.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::lab::{CONFIG, Lab};

fn with_rules(rules: &str) -> Lab {
    let mut lab = Lab::stopped();
    lab.write("rota.toml", format!("time_zone = \"UTC\"\n{CONFIG}{rules}"));
    lab.start("--config rota.toml");
    lab
}

/// Returns the day that is so many days after the Monday that follows next week's.
fn day(lab: &Lab, days: u32) -> String {
    lab.ok(&format!("date -d \"next monday + {} days\" +%F", 7 + days))
}

fn listed(lab: &Lab, field: &str) -> Vec<String> {
    let all: Vec<Value> = serde_json::from_str(&lab.ok("rota bookings --json")).unwrap();
    all.iter().map(|booking| booking.pointer(field).unwrap().to_string().replace('"', "")).collect()
}

#[test]
fn the_example_rules_hold_and_a_refusal_quotes_its_rule() {
    let lab = with_rules(include_str!("../../../../examples/house-rules.toml"));
    let book = |from, until| format!("rota book {}..{}", day(&lab, from), day(&lab, until));
    lab.refused(
        &book(2, 4),
        "\"A booking must fit inside one of these time blocks: Monday to Wednesday, Thursday to Friday,",
    );
    lab.refused(&(book(0, 2) + " --gpus 2"), "\"Each person can book at most 1 GPU at the same time\"");
    assert_eq!(lab.ok(&book(0, 2)), "1");
    lab.refused(&book(3, 4), "\"You can't book two time blocks in a row\"");
    lab.refused(&book(3, 4), &format!("--from {}T00:00", day(&lab, 5)));
    assert_eq!(lab.ok(&format!("rota book --from {}T12:00", day(&lab, 5))), "2");
    assert_eq!(listed(&lab, "/until"), [3, 7].map(|days| day(&lab, days) + "T00:00:00Z"));
    assert_eq!(lab.ok(&(book(3, 4) + " --force")), "3");
}

#[test]
fn a_past_backwards_or_ambiguous_time_is_refused_with_its_cause() {
    let lab = with_rules("");
    for (when, cause) in [
        ("yesterday", "is in the past"),
        ("--from 2020-01-01T09:00 --until tomorrow", "is in the past"),
        ("--from 'tomorrow 17:00' --until 'tomorrow 9:00'", "is not after the start"),
        ("tomorrow 9", "9 is ambiguous"),
        ("03/04", "could be 3 April or 4 March"),
        ("soon", "is not a valid time"),
        ("cancel 1", "run `rota bookings release 1`"),
        ("list", "run `rota bookings` to list"),
        ("--gpu 7", "choose from node1:0 (a100), node1:1 (titanx)"),
        ("--gpus h100:1", "h100"),
    ] {
        lab.refused(&format!("rota book {when}"), cause);
    }
    assert_eq!(lab.ok("rota bookings --json"), "[]");
}

#[test]
fn a_booking_is_changed_extended_and_released_and_outlives_a_crash() {
    let mut lab = with_rules("");
    let monday = day(&lab, 0);
    lab.ok(&format!(
        "rota book --gpus a100:1 '{monday} 9:00..11:00' --weekly 3 --note \"$(printf 'a\\033[2Jb')\""
    ));
    lab.ok("rota bookings extend 1 90m && rota bookings change 2 --gpu node1:1");
    lab.end_daemon(Signal::SIGKILL);
    lab.start("--config rota.toml");
    assert_eq!(listed(&lab, "/cards/0/type"), ["a100", "titanx", "a100"]);
    assert_eq!(listed(&lab, "/until")[0], format!("{monday}T12:30:00Z"));
    assert_eq!(listed(&lab, "/enforced/logins"), ["false"; 3]);
    for shown in [lab.ok(&format!("rota bookings {monday}")), lab.ok("rota top --once")] {
        assert!(shown.contains("a?[2Jb") && shown.contains("0 a100") && !shown.contains('\x1b'), "{shown}");
    }
    lab.ok("rota bookings release 2 --repeats");
    assert_eq!(listed(&lab, "/id"), ["1"]);
}

#[test]
fn the_holders_jobs_use_a_booking_with_or_without_its_name() {
    let lab = with_rules("");
    lab.ok("rota book --gpu node1:0 --for 1h --name paper");
    assert!(lab.ok("scontrol show reservation paper").contains("State=ACTIVE"));
    let show = "--gpus 1 sh -c 'echo $CUDA_VISIBLE_DEVICES $SLURM_JOB_RESERVATION'";
    for flag in ["", "--reservation paper"] {
        assert_eq!(lab.ok(&format!("srun --time 10 {flag} {show}")), "0 paper");
    }
    lab.refused("sbatch --reservation other --wrap true", "reservation is invalid");
    assert_eq!(lab.ok("eval \"$(rota bookings env)\" && echo $CUDA_VISIBLE_DEVICES"), "0");
}

#[test]
fn cores_and_memory_are_booked_without_a_card() {
    let lab = with_rules("");
    lab.ok("rota book --cpus 8 --mem 2G tomorrow");
    assert_eq!(
        ["/cards", "/cpus", "/memory_mib"].map(|field| listed(&lab, field).concat()),
        ["[]", "8", "2048"]
    );
}

#[test]
fn maintenance_names_the_bookings_that_it_shortens_and_says_how_to_cancel_it() {
    let lab = with_rules("");
    let monday = day(&lab, 0);
    lab.ok(&format!("rota book '{monday} 9:00..17:00'"));
    let ran = lab.run(&format!("rota admin maintenance '{monday} 12:00..13:00' --force"));
    let cancel = format!("to cancel the maintenance, run `rota bookings release {}`", ran.out.trim());
    for words in ["warning: booking 1, owned by", "was shortened", "it continues as booking", &cancel] {
        assert!(ran.err.contains(words), "{words}: {ran:?}");
    }
    lab.refused("rota bookings delete 1", "run `rota bookings release 1`");
}

#[test]
fn no_job_runs_into_maintenance() {
    let lab = with_rules("");
    lab.ok("rota admin maintenance --from now+1h --for 1h --reason fans");
    lab.ok("sbatch --time 2:00:00 --wrap true && sbatch --time 30 --wait --wrap true");
    assert!(lab.ok("rota jobs 1").contains("it would overlap planned maintenance"));
    lab.ok("rota bookings release 1");
    lab.until_idle();
    assert_eq!(lab.states("1,2"), "COMPLETED COMPLETED");
}

#[test]
fn a_calendar_is_imported_with_its_clashes_listed_and_what_is_exported_reads_back() {
    let lab = with_rules("[bookings]\ngpus_per_person = 2\nlongest = \"1d\"\n");
    let event = |title: &str, from: &str, until: &str| {
        format!(
            "BEGIN:VEVENT\r\nUID:{title}\r\nSUMMARY:{title}\r\nDTSTART:{from}\r\nDTEND:{until}\r\n\
             END:VEVENT\r\n"
        )
    };
    let at = |days, hour| format!("{}T{hour}0000Z", day(&lab, days).replace('-', ""));
    let events = [
        event("first on GPU 0", &at(0, 10), &at(0, 12)),
        event("second on GPU 0", &at(0, 11), &at(0, 13)),
        event("long", &at(1, 10), &at(3, 10)),
    ];
    lab.write(
        "outlook.ics",
        format!("BEGIN:VCALENDAR\r\nVERSION:2.0\r\n{}END:VCALENDAR\r\n", events.concat()),
    );
    let results = |file: &str| {
        let ran = lab.run(&format!("rota bookings import --json {file}"));
        let rows: Vec<Value> = serde_json::from_str(&ran.out).unwrap();
        (ran.status, rows.iter().map(|row| row["result"].as_str().unwrap()).collect::<Vec<_>>().join(", "))
    };
    assert_eq!(results("outlook.ics"), (1, "booked, clashes, breaks a rule".into()));
    assert_eq!(results("outlook.ics"), (1, "there already, clashes, breaks a rule".into()));

    let before = ["/from", "/until", "/cards"].map(|field| listed(&lab, field));
    lab.ok("rota bookings export >own.ics && rota bookings release 1");
    assert_eq!(results("own.ics"), (0, "booked".into()));
    assert_eq!(["/from", "/until", "/cards"].map(|field| listed(&lab, field)), before);
}

#[test]
fn a_new_time_without_a_day_stays_on_the_bookings_day() {
    let lab = Lab::new();
    let day = lab.ok("date -u -d '+3 days' +%F");
    lab.ok(&format!("rota book {day} 9:00..17:00"));
    for (typed, from, until) in [("--from 14:00", "14", "22"), ("6:00..8:00", "06", "08")] {
        let booking = &lab.json(&format!("rota bookings change 1 {typed} --json"))[0];
        assert_eq!(booking["from"], format!("{day}T{from}:00:00Z"), "{typed}");
        assert_eq!(booking["until"], format!("{day}T{until}:00:00Z"), "{typed}");
    }
    assert_eq!(lab.ok("rota bookings change --help | grep -v -e --host | grep -i default || true"), "");
}

#[test]
fn resuming_says_which_maintenance_has_ended() {
    let lab = Lab::new();
    for (id, options) in [(1, ""), (2, "--node node1")] {
        lab.ok("rota admin maintenance --for 1h");
        let said = lab.ok(&format!("rota admin resume {options} 2>&1"));
        assert!(said.contains(&format!("ended the maintenance on node1 (booking {id})")), "{said}");
    }
    lab.refused("rota admin resume node1", "rota admin resume --node node1");
}
