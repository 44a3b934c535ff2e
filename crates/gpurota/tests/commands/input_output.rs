//! Tests what a job of `rota run` gets as its input, and how its output is shown.

use std::io::{BufRead, BufReader};

use crate::lab::{Lab, finish};

#[test]
fn input_is_read_only_on_request() {
    let lab = Lab::new();
    assert_eq!(lab.ok("echo hello | rota run -- cat -"), "hello");
    assert_eq!(lab.ok("rota retry 1 >/dev/null && rota wait @ && rota logs"), "hello");
    assert_eq!(lab.ok("echo each | rota run --stdin -a 0-1 -- cat | sort"), "0: each\n1: each");
    let in_a_loop = lab.run("seq 2 | while read n; do rota run -- sh -c \"cat; echo $n\"; done");
    assert_eq!(in_a_loop.out, "1\n2\n");
    assert!(in_a_loop.err.contains("the job does not get the piped input"), "{in_a_loop:?}");
    assert!(!lab.run("rota run -- true").err.contains("input"));

    let saved = lab.ok("ls .local/state/rota/logs | grep -c input");
    lab.refused("echo refused | rota run --stdin --gpus 9 -- cat", "asked for 9");
    assert_eq!(lab.ok("ls .local/state/rota/logs | grep -c input"), saved);
}

#[test]
fn a_progress_bar_shows_while_its_task_runs_and_counts_as_one_line() {
    let lab = Lab::new();
    lab.write("bar", "#!/bin/sh\necho start\nprintf '\\r%s%%' $(seq 50)\npark a\nprintf '\\r100%%\\n'\n");
    let mut running = lab.spawn("rota run -a 0 -- ./bar");
    let mut lines = BufReader::new(running.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "0: start");
    assert!(lines.next().unwrap().ends_with('%'));
    lab.until("test -e a.up");
    assert_eq!(lab.run("rota logs -n 1 1_0").out, "50%\n");
    lab.ok("touch a.go");
    assert_eq!(lines.last().unwrap(), "0: 100%");
    assert_eq!(finish(running).status, 0);
    assert_eq!(lab.ok("rota logs -n 2 1_0"), "start\n100%");
}

#[test]
fn tasks_that_share_a_log_add_to_it() {
    let lab = Lab::new();
    lab.write("all.log", "earlier\n");
    let ran = lab.run("rota run --param n=1..3 --max-running 1 -o all.log -- echo line {n}");
    assert_eq!(ran.out, "line 1\nline 2\nline 3\n");
    assert!(ran.err.contains("put %a in the file name"), "{ran:?}");
    assert_eq!(lab.ok("cat all.log"), "earlier\nline 1\nline 2\nline 3");
    assert_eq!(lab.ok("rota show --csv | head -n 1"), "job,n,state,seconds");
}

#[test]
fn a_detached_job_says_when_it_is_expected_to_start() {
    let lab = Lab::new();
    assert!(!lab.run("rota run -d -g a100:1 -t 1h -- park a").err.contains("waiting"));
    let second = lab.run("rota run -d --json -g a100:1 -- true");
    assert!(
        second.err.contains("job 2 is waiting") && second.err.contains("expected to start by"),
        "{second:?}"
    );
    assert!(second.out.contains("\"expected_start\": \"2"), "{second:?}");
    assert!(second.err.contains("run `rota why 2` to see what would start the job sooner"), "{second:?}");
}

#[test]
fn an_attached_job_that_waits_points_to_rota_why_once() {
    let lab = Lab::new();
    lab.ok("rota run -d -g a100:1 -t 1h -- park a");
    let waiting = lab.spawn("rota run -g a100:1 -- true 2>said");
    lab.until("grep 'rota why 2' said");
    lab.ok("rota cancel 1");
    assert_eq!(crate::lab::finish(waiting).status, 0);
    assert_eq!(lab.ok("grep -c 'to see what would start the job sooner' said"), "1");
}
