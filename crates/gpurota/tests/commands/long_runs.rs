//! Tests `--resume`, `rota retry` and `--snapshot`.

use crate::lab::Lab;

const TIMELESS: &str = "sed 's/, at .*//'";

/// A training program that does one of four parts in each attempt, since it goes on only after a signal.
const CHECKPOINTING: &str = r#"#!/bin/bash
part=$(cat checkpoint 2>/dev/null || echo 1)
trap 'sleep 0.2; echo $((part + 1)) >checkpoint; echo "saved $part"; exit' USR1
echo "part $part"
while ((part < 4)); do sleep 0.05; done
"#;

#[test]
fn a_checkpointing_script_finishes_across_three_limits() {
    let lab = Lab::new();
    lab.write("train", CHECKPOINTING);
    // The shell around it has no handler, and must be spared the signal.
    let log = "part 1\nsaved 1\n\
        rota: job 1 starts attempt 2 (restarts left: 9)\npart 2\nsaved 2\n\
        rota: job 1 starts attempt 3 (restarts left: 8)\npart 3\nsaved 3\n\
        rota: job 1 starts attempt 4 (restarts left: 7)\npart 4";
    assert_eq!(
        lab.ok(&format!("rota run --resume --time 6s --signal USR1@4 -- sh -c './train; true' | {TIMELESS}")),
        log
    );
    assert_eq!(lab.ok(&format!("rota logs 1 | {TIMELESS}")), log);
    assert_eq!(lab.states("1 --duplicates"), "REQUEUED REQUEUED REQUEUED COMPLETED");
}

#[test]
fn resuming_is_bounded_and_works_without_a_handler() {
    let lab = Lab::new();
    lab.write("job.sh", "#!/bin/sh\n#ROTA --resume=2\nexec sleep 600\n");
    lab.refused("rota run --time 1s job.sh", "ran out of time after resuming 2 times");
    assert_eq!(lab.states("1 --duplicates"), "REQUEUED REQUEUED TIMEOUT");
    assert_eq!(lab.ok("rota logs 1 | grep -c 'no process of job 1 handled SIGUSR1'"), "3");
    assert_eq!(lab.ok("rota logs 1 | grep -c 'stopping job 1, because it has reached its time limit'"), "1");
    assert_eq!(lab.ok("rota notices | grep -c 'job 1 did not save its work'"), "1");
    lab.refused("rota run --resume -- false", "exit status 1");
    assert_eq!(lab.states("2 --duplicates"), "FAILED");
}

#[test]
fn a_trap_on_exit_does_not_count_as_handling_the_signal() {
    let lab = Lab::new();
    lab.write(
        "job.sh",
        "#!/bin/bash\n#ROTA --resume=1\ntrap 'rm -f junk' EXIT\nwhile :; do sleep 0.05; done\n",
    );
    lab.refused("rota run --time 4s --signal USR1@2 job.sh", "ran out of time");
    assert_eq!(lab.ok("rota notices | grep -c 'job 1 did not save its work'"), "1");
}

#[test]
fn a_requeue_lets_a_job_that_resumes_save_first() {
    let lab = Lab::new();
    let train = "#!/bin/bash\n[ ! -e saved ] || exit 0\ntrap 'park saving; echo saved | tee saved; \
        exit' USR1\n\
        touch ready; while :; do sleep 0.05; done\n";
    lab.write("train", train);
    lab.ok("rota run --detach --resume --time 1h ./train");
    lab.until("test -e ready");
    lab.ok("scontrol requeue 1");
    lab.until("test -e saving.up");
    // A second request neither interrupts the saving nor ends it.
    lab.ok("scontrol requeuehold 1; touch saving.go");
    lab.until("squeue -h -o %r | grep JobHeldUser");
    assert_eq!(lab.ok("rota logs 1"), "saved");
    lab.ok("scontrol release 1");
    lab.until_idle();
    assert_eq!(lab.states("1 --duplicates"), "REQUEUED COMPLETED");
}

#[test]
fn a_program_that_saves_and_requeues_itself_is_not_waited_for() {
    let lab = Lab::new();
    let train = "#!/bin/bash\n[ ! -e saved ] || exit 0\ntrap 'touch saved; \
        scontrol requeue $SLURM_JOB_ID' USR1\n\
        touch ready; while :; do sleep 0.05; done\n";
    lab.write("train", train);
    lab.ok("rota run --detach --resume --time 2h --signal USR1@3600 ./train");
    lab.until("test -e ready");
    lab.ok("scontrol requeue 1");
    lab.until_idle();
    assert_eq!(lab.states("1 --duplicates"), "REQUEUED COMPLETED");
}

#[test]
fn retry_runs_the_failed_tasks_as_part_of_the_same_sweep() {
    let lab = Lab::new();
    let task = "echo $SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT/$SEED >>ran; \
        test -e mended || test $((SLURM_ARRAY_TASK_ID % 2)) = 0";
    lab.run(&format!("sbatch -W -a 0-4 --export=ALL,SEED=7 --wrap '{task}'; rm ran; touch mended"));
    let again = lab.ok("rota retry 1 --failed --mem 2G");
    lab.until_idle();
    assert_eq!(lab.ok("sort ran"), "1/5/7\n3/5/7");
    assert_eq!(lab.ok(&format!("sacct -nPX -j {again} -o State,ReqMem")), "COMPLETED|2G\nCOMPLETED|2G");
    lab.refused(&format!("rota retry {again} --failed"), "nothing in job");
    lab.refused("rota retry $(sbatch --parsable -H --wrap true)", "has not ended");
}

#[test]
fn a_snapshot_keeps_the_code_as_submitted_and_shares_the_data() {
    let lab = Lab::new();
    lab.write("project/.gitignore", "data/\n");
    lab.write("project/data/input", "old data\n");
    lab.write("project/src/model", "#!/bin/sh\necho old code; cat data/input; echo result >data/output\n");
    lab.write("project/job.sh", "#!/bin/sh\n#ROTA --snapshot\ncd $SLURM_SUBMIT_DIR && src/model\n");
    lab.ok("cd project; sbatch -H -a 1 job.sh; sed -i s/old/new/ src/model data/input; scontrol release 1");
    lab.until_idle();
    assert_eq!(lab.ok("cat project/slurm-1_1.out project/data/output"), "old code\nnew data\nresult");
}
