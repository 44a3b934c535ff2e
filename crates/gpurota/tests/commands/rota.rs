//! Tests `rota run`, `status`, `jobs`, `logs`, `cancel` and `check`.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::lab::{Lab, finish, send};

#[test]
fn run_shows_the_output_and_what_the_job_got() {
    let ran =
        Lab::new().run("rota run --gpus 1 -- sh -c 'echo $CUDA_VISIBLE_DEVICES; echo aside >&2; exit 3'");
    assert_eq!((ran.status, ran.out.as_str()), (3, "1\naside\n"));
    assert_eq!(
        ran.err,
        "rota: job 1 gets 1 titanx GPU, 32 CPUs, 8G of memory and a time limit of 1d\n\
         rota: job 1 failed: exit status 3\n"
    );
}

#[test]
fn run_labels_each_task_of_an_array() {
    let ran =
        Lab::new().run("rota run --array 1-3%1 -- sh -c 'printf \"a\\nb\"; test $SLURM_ARRAY_TASK_ID != 2'");
    assert_eq!((ran.status, ran.out.as_str()), (1, "1: a\n1: b\n2: a\n2: b\n3: a\n3: b\n"));
}

#[test]
fn ctrl_c_cancels_a_run() {
    let lab = Lab::new();
    let run = lab.spawn("rota run -- park a");
    lab.until("test -e a.up");
    send(&run, Signal::SIGINT);
    assert_eq!((finish(run).status, lab.states("1").as_str()), (130, "CANCELLED"));
}

#[test]
fn ctrl_c_cancels_a_run_that_has_only_just_been_queued() {
    let lab = Lab::new();
    // With its pipe full, the command blocks at its first message.
    let run = lab.spawn("sh -c 'head -c 65536 /dev/zero >&2; exec rota run -- park a'");
    lab.until("test -e a.up");
    send(&run, Signal::SIGINT);
    assert_eq!((finish(run).status, lab.states("1").as_str()), (130, "CANCELLED"));
}

#[test]
fn a_run_and_its_output_outlast_a_restart() {
    let mut lab = Lab::new();
    let run = lab.spawn("rota run -- sh -c 'echo before; park a; echo after'");
    lab.until("test -e a.up && rota logs 1 | grep before");
    lab.end_daemon(Signal::SIGKILL);
    lab.ok("touch a.go");
    lab.start("--config rota.toml");
    let ran = finish(run);
    assert_eq!((ran.status, ran.out.as_str()), (0, "before\nafter\n"));
}

#[test]
fn status_and_jobs_say_who_has_what_and_why_others_wait() {
    let lab = Lab::new();
    lab.ok("rota run -d --gpus a100:1 --time 2h --name \"$(printf 'fit\\033[2J')\" -- park a; \
        rota run -d --gpus 2 -- true");
    let status: Value = serde_json::from_str(&lab.ok("rota status --json")).unwrap();
    assert_eq!(
        (&status["gpus"][0]["job"], &status["gpus"][1]["job"], &status["waiting"]),
        (&1.into(), &Value::Null, &1.into())
    );
    assert!(lab.ok("rota jobs").contains("needs 2 GPUs, and only 1 is free; expected to start by"));
    for listing in ["rota status", "rota jobs", "squeue", "sacct", "scontrol show job", "qstat -f"] {
        assert!(lab.ok(listing).contains("fit?[2J"), "{listing}");
    }
    lab.ok("rota cancel 1");
    lab.until_idle();
    let jobs: Value = serde_json::from_str(&lab.ok("rota jobs --json")).unwrap();
    assert_eq!((&jobs[0]["state"], &jobs[1]["state"]), (&"CANCELLED".into(), &"COMPLETED".into()));
    lab.refused("rota cancel 99", "there is no job 99");
}

#[test]
fn logs_shows_both_streams_the_last_lines_and_what_is_yet_to_come() {
    let lab = Lab::new();
    lab.ok("sbatch -o out -e err --wrap 'seq 5; echo aside >&2; park a; echo late'");
    lab.until("test -e a.up");
    let ran = lab.run("rota logs -n 2");
    assert_eq!((ran.out.as_str(), ran.err.as_str()), ("4\n5\n", "aside\n"));
    let follow = lab.spawn("rota logs -f 1");
    lab.ok("touch a.go");
    assert_eq!(finish(follow).out, "1\n2\n3\n4\n5\nlate\n");
}

#[test]
fn a_job_that_cannot_start_says_why() {
    let lab = Lab::new();
    lab.write("job.sh", "#!/bin/bsh\n");
    lab.run("sbatch -W job.sh; sbatch -W -D /nowhere -o $PWD/log --wrap true; sbatch -W -o /log --wrap true");
    for (job, cause) in [
        (1, "cannot run /bin/bsh"),
        (2, "cannot enter the working folder /nowhere"),
        (3, "cannot write the log /log"),
    ] {
        assert!(lab.run(&format!("rota logs {job}")).err.contains(cause), "{cause}");
        assert!(lab.ok(&format!("scontrol show job {job}")).contains(cause), "{cause}");
    }
    assert!(lab.ok("cat slurm-1.out").contains("/bin/bsh"));
    assert_eq!(lab.run("rota run -- no-such-program").status, 127);
}

#[test]
fn check_shows_the_reading_with_every_warning_and_queues_nothing() {
    let lab = Lab::new();
    lab.write("job.sh", "#!/bin/bash\r\n#SBATCH –gres=gpu:1 --time= 2h\r\necho\r\n#SBATCH --mem=1G\r\n");
    let ran = lab.run("rota check job.sh");
    assert!(
        ran.out.contains("1 GPU, 1 CPU, 8G of memory and a time limit of 2h in partition gpu"),
        "{ran:?}"
    );
    assert!(
        ran.err.contains("Windows line endings") && ran.err.contains("line 4: '#SBATCH --mem=1G' is ignored"),
        "{ran:?}"
    );
    lab.refused("printf '#!/bin/sh\\n#SBATCH -G 5' | rota check -", "asked for 5 GPUs, but node1 has 2");
    assert_eq!(lab.ok("rota jobs --json"), "[]");
}

#[test]
fn a_job_is_extended_only_within_its_partition() {
    let mut lab = Lab::stopped();
    lab.write(
        "rota.toml",
        format!("{}[[partitions]]\nname = \"short\"\nmax_time = \"2h\"\n", crate::lab::CONFIG),
    );
    lab.start("--config rota.toml");
    lab.ok("rota run --detach --time 10s -- park a");
    lab.ok("rota extend 1h");
    lab.refused("rota extend 1 1h", "partition short allows at most 2h");
    lab.refused("rota extend 1", "give the time to add");
    lab.refused("rota extend 9 1h", "there is no job 9");
    assert_eq!(lab.ok("squeue -h -o %l"), "1:00:10");
}

#[test]
fn a_shell_gets_one_gpu_or_enters_a_job() {
    let lab = Lab::new();
    let ran = lab.run("echo 'echo $SLURM_JOB_NAME $SLURM_GPUS_ON_NODE; exit 4' | rota shell");
    assert_eq!((ran.status, ran.out.as_str()), (4, "shell 1\n"));
    lab.ok("rota run --detach --name long --gpus 2 -- park a");
    assert_eq!(lab.ok("rota shell 2 -- printenv SLURM_JOB_NAME CUDA_VISIBLE_DEVICES"), "long\n0,1");
    lab.refused("rota shell 1", "job 1 failed");
    lab.refused("rota push", "needs a host");
    assert_eq!(lab.states("2"), "RUNNING");
}
