//! Tests jobs that wait for other jobs, `rota wait`, and retries inside a pipeline.

use nix::sys::signal::Signal;

use crate::lab::{Lab, finish};

/// Fails for each argument until a file of that name exists.
const FLAKY: &str = "#!/bin/sh\ntest -e \"$1\" || exit 3\n";

#[test]
fn what_waited_runs_once_the_retries_have_succeeded() {
    let lab = Lab::new();
    lab.write("flaky", FLAKY);
    lab.ok("touch a && rota run -d --param x=a,b,c -- ./flaky {x}");
    let evaluation = lab.ok("rota run -d --after @ -- touch evaluated");
    let report = lab.ok("rota run -d --after @ -- touch reported");
    assert_eq!(lab.run("rota wait 1").status, 3);
    let stuck = lab.run(&format!("rota wait {report}"));
    assert!(stuck.status == 1 && stuck.err.contains("can't start"), "{stuck:?}");

    let retried = lab.run("touch b && rota retry --failed 1");
    assert!(retried.err.contains(&format!("job {evaluation} now waits for this retry")), "{retried:?}");
    assert_eq!(lab.run(&format!("rota wait 1 {evaluation}")).status, 3);
    assert!(!lab.path("evaluated").exists());
    assert!(lab.run("touch c && rota retry --failed 1").err.contains("retrying 1 task: 2"));
    lab.ok(&format!("rota wait 1 {report} && test -e evaluated -a -e reported"));

    let states = "x,state\na,completed\nb,completed\nc,completed";
    assert_eq!(lab.ok("rota show 1 --csv | cut -d, -f2,3"), states);
    assert_eq!(lab.ok("rota show @ --csv | cut -d, -f2,3"), states);
    let attempts = lab.json("rota show 1_2 --json")["attempts"].clone();
    let states: Vec<_> =
        attempts.as_array().unwrap().iter().map(|attempt| attempt["state"].clone()).collect();
    assert_eq!(states, ["FAILED", "FAILED", "COMPLETED"]);
}

#[test]
fn a_retry_while_others_run_does_not_release_the_dependent_early() {
    let lab = Lab::new();
    lab.write("flaky", format!("{FLAKY}park $1\n"));
    lab.ok("touch slow && rota run -d --param x=slow,quick -- ./flaky {x}");
    let evaluation = lab.ok("rota run -d --after 1 -- true");
    assert_eq!(lab.run("rota wait 1_1").status, 3);
    lab.ok("touch quick quick.go && rota retry --failed 1 && rota wait @");
    assert_eq!(lab.states(&evaluation), "PENDING");
    lab.ok(&format!("touch slow.go && rota wait {evaluation}"));
}

#[test]
fn cancelled_tasks_are_retried_only_on_request() {
    let lab = Lab::new();
    lab.write("flaky", format!("{FLAKY}park $1\n"));
    lab.ok("touch slow && rota run -d --param x=slow,quick -- ./flaky {x}");
    lab.until("test -e slow.up");
    assert_eq!(lab.run("rota cancel 1_0 && rota wait 1").status, 143);
    let retried = lab.run("touch quick quick.go slow.go && rota retry --failed 1");
    assert!(retried.err.contains("skipping 1 cancelled task") && retried.err.contains("retrying 1 task: 1"));
    lab.ok("rota wait @");
    lab.refused("rota retry --failed 1", "use --cancelled to retry the cancelled tasks");
    lab.ok("rota retry --failed --cancelled 1 && rota wait 1");
}

#[test]
fn a_job_can_wait_for_any_end_or_for_a_time_and_tell_its_owner() {
    let lab = Lab::new();
    lab.ok("rota run -d -- sh -c 'park a; false' && rota run -d --after-any @ --notify -J last -- true");
    assert_eq!(lab.states("2"), "PENDING");
    lab.ok("touch a.go && rota wait 2 && rota notices | grep last");
    assert!(lab.run("rota run -d --after 1 -- true").err.contains("job 1 did not succeed"));
    assert!(lab.run("rota run -d --begin 'in 2h' -- true").err.contains("job 4 is waiting: set to start at"));
    for time in ["0:01", "23:59", "now+1hour", "tomorrow"] {
        lab.ok(&format!("rota run --dry-run --begin {time} -- true"));
    }
    lab.refused("rota run --begin 2020-01-01 -- true", "is in the past");
    lab.refused("rota run --after 1,99 -- true", "there is no job 99");
}

#[test]
fn wait_gives_up_at_its_timeout_and_outlasts_a_restart() {
    let mut lab = Lab::new();
    lab.ok("rota run -d -- sh -c 'park a; exit 7'");
    assert_eq!(lab.run("rota wait 1 --timeout 0").status, 124);
    assert_eq!(lab.run("rota wait 2").status, 125);
    let waiting = lab.spawn("rota wait 1 --json 2>waits");
    lab.until("test -e a.up && grep 'waiting for job 1' waits");
    lab.end_daemon(Signal::SIGKILL);
    lab.start("--config rota.toml");
    lab.ok("touch a.go");
    let ran = finish(waiting);
    assert!(ran.status == 7 && ran.out.contains("\"exit_status\": 7"), "{ran:?}");
}

#[test]
fn the_latest_job_is_the_last_submitted_and_not_the_last_started() {
    let lab = Lab::new();
    lab.ok("rota run -d -a 0-29%1 -- park a");
    let latest = lab.ok("rota run -d -- echo latest");
    lab.ok("rota wait @ && touch a.go && rota wait 1");
    assert_eq!(lab.json("rota jobs @ --json")[0]["label"], latest);
    assert_eq!([lab.ok("rota logs @"), lab.ok("rota logs")], ["latest", "latest"]);
}
