//! Tests `rota change`, and that the commands which `rota why` suggests work.

use serde_json::json;

use crate::lab::Lab;

/// Runs the command that `rota why` suggests for a job, and returns it.
fn follow_advice(lab: &Lab, job: u32) -> String {
    let command = lab.json(&format!("rota why {job} --json"))["command"].as_str().unwrap().to_owned();
    lab.ok(&command);
    command
}

#[test]
fn the_suggested_change_starts_the_job() {
    let lab = Lab::new();
    lab.ok("rota run -d -c 1 --mem 1G --gpus a100:1 -- park a");
    lab.ok("rota run -d -c 1 --mem 1G --gpus a100:1 -- park b");
    assert_eq!(follow_advice(&lab, 2), "rota change 2 --gpus=1");
    lab.until("test -e b.up");

    lab.ok("rota run -d -c 1 --mem 1G --after 1 -- park c; sbatch --hold --mem 1G --wrap 'park d'");
    assert_eq!(follow_advice(&lab, 4), "rota change 4 --release");
    lab.until("test -e d.up");
    lab.ok("rota cancel 1");
    lab.until("rota why 3 | grep 'never'");
    assert_eq!(follow_advice(&lab, 3), "rota change 3 --no-dependency");
    lab.until("test -e c.up");
}

#[test]
fn a_change_says_what_the_job_asks_for_afterwards() {
    let lab = Lab::new();
    lab.ok("sbatch --begin=now+1day --wrap true");
    let ran = lab.run("rota change @ --gpus titanx:1 --cpus 3 --mem 2G --time 90m --hold");
    assert_eq!(
        ran.err,
        "rota: changed job 1, which now asks for 1 titanx GPU, 3 CPUs, 2G of memory and a time limit of \
         1h30m\nrota: job 1 is waiting: its owner put it on hold\n"
    );
    assert_eq!(lab.ok("squeue -h -o %r"), "JobHeldUser");
}

#[test]
fn a_refused_change_leaves_the_job_as_it_was() {
    let lab = Lab::new();
    lab.ok("sbatch --hold --time 10 --wrap true");
    let before = lab.json("rota jobs --json");
    lab.refused("rota change 1 --time 1h --gpus 9 --release", "cannot change job 1");
    assert_eq!(lab.json("rota jobs --json"), before);
    assert_ne!(before, json!([]));
    lab.refused("rota change 7 --hold", "job 7");
    assert_eq!(lab.run("rota change 1").status, 2);
}

#[test]
fn wait_says_why_the_job_has_not_started() {
    let lab = Lab::new();
    lab.ok("sbatch --hold --wrap true");
    let ran = lab.run("rota wait 1 --timeout 1s");
    assert!(ran.status == 124 && ran.err.contains("put it on hold"), "{ran:?}");
}
