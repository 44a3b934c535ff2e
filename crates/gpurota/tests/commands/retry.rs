//! Tests what a job keeps of its variables and its environment, and what `rota retry` says about them.

use crate::lab::Lab;

#[test]
fn retry_names_the_variables_that_differ_and_no_others() {
    let lab = Lab::new();
    lab.ok("LR=0.5 SEED=1 SAME=1 SHLVL=1 SSH_CONNECTION=here rota run -- true");
    let stderr = lab.run("SEED=2 SAME=1 EXTRA=1 SHLVL=3 rota retry 1").err;
    let warnings: Vec<&str> =
        stderr.lines().filter_map(|line| line.strip_prefix("rota: warning: ")).collect();
    assert_eq!(
        warnings,
        [
            "these environment variables have a different value than in job 1: SEED",
            "these environment variables were set in job 1, but are not set now: LR",
            "these environment variables are set now, but were not set in job 1: EXTRA",
        ]
    );
    let again = lab.run("LR=0.5 SEED=1 SAME=1 rota retry 1");
    assert!(again.status == 0 && !again.err.contains("warning"), "{again:?}");
}

#[test]
fn an_exported_secret_leaves_the_store_with_its_job() {
    let lab = Lab::new();
    lab.write("job.sh", "#!/bin/sh\necho $SEED/$HF_TOKEN >>seen\n");
    lab.ok("OTHER=swordfish sbatch -W --export=ALL,SEED=7,HF_TOKEN=hunter2 job.sh");
    lab.ok("sbatch -W --export SEED=8,HF_TOKEN=hunter2 job.sh");
    lab.ok("rota admin backup backup.db && ! grep -aE 'hunter2|swordfish' backup.db");

    assert!(lab.run("rota retry 1").err.contains("were set in job 1, but are not set now: HF_TOKEN, OTHER"));
    lab.until_idle();
    lab.ok("HF_TOKEN=renewed rota retry 2");
    lab.until_idle();
    assert_eq!(lab.ok("cat seen"), "7/hunter2\n8/hunter2\n7/\n8/renewed");
}

#[test]
fn retry_says_that_it_uses_the_old_snapshot() {
    let lab = Lab::new();
    lab.write("project/train", "#!/bin/sh\necho old code\n");
    lab.ok("cd project && rota run --snapshot -- ./train");
    assert!(lab.run("rota retry 1").err.contains("the new job runs from the old snapshot"));
    lab.until_idle();
    lab.refused("rm -r .local/state/rota/snapshots/* && rota retry 1", "which has been removed");
}

#[test]
fn a_job_fails_when_the_venv_of_its_shell_has_been_removed() {
    let lab = Lab::new();
    lab.write("venv/pyvenv.cfg", "");
    lab.write("venv/bin/python", "#!/bin/sh\n");
    lab.ok("VIRTUAL_ENV=$PWD/venv PATH=$PWD/venv/bin:$PATH sbatch --hold --wrap 'touch ran'");
    // This job's variable is a leftover, which leads to no program.
    lab.ok("VIRTUAL_ENV=$PWD/venv sbatch --hold --wrap true");
    lab.refused("rota software remove venv --yes", "venv is in use by 1 job: 1");
    lab.ok("rm -r venv && scontrol release 1,2");
    lab.until_idle();
    assert_eq!(lab.states("1,2"), "FAILED COMPLETED");
    lab.ok(
        "test ! -e ran && grep 'venv has been removed' slurm-1.out && rota why 1 | grep 'has been removed'",
    );
}

#[test]
fn a_refusal_explains_that_the_job_in_the_way_is_a_retry() {
    let lab = Lab::new();
    lab.run("rota run -- sh -c 'test -e again && sleep 600'; touch again");
    assert_eq!(lab.ok("rota retry 1"), "2");
    lab.refused("rota retry 1", "job 2, the latest retry of job 1, has not ended");
    lab.ok("rota cancel 2");
}

#[test]
fn why_shows_the_last_line_of_a_job_that_failed() {
    let lab = Lab::new();
    lab.run("rota run -- sh -c 'echo starting; echo ValueError: bad shape >&2; exit 1'");
    let explanation = lab.ok("rota why 1");
    assert!(explanation.ends_with("The last line of its log is: ValueError: bad shape"), "{explanation}");
}

#[test]
fn a_retry_with_no_more_time_is_warned_of() {
    let lab = Lab::new();
    lab.run("rota run --time 1s -- sh -c 'test -e again || sleep 600'; touch again");
    assert!(lab.run("rota retry 1").err.contains("job 1 ran out of time, and the new job gets no more time"));
    lab.until_idle();
    assert!(!lab.run("rota retry 1 --time 1m").err.contains("no more time"));
}
