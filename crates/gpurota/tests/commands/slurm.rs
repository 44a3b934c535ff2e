//! Tests `sbatch` and the commands that control jobs, where the recordings of Slurm do not cover them.

use crate::lab::Lab;

#[test]
fn a_script_saved_on_windows_runs_and_earns_one_line() {
    let lab = Lab::new();
    lab.write(
        "job.sh",
        "\u{feff}#!/bin/bash\r\n#SBATCH --mem=1.5G –J “my fit”\r\nif true; \
        then\r\n  echo \"$SLURM_JOB_NAME\"\r\nfi\r\n",
    );
    let ran = lab.run("sbatch -W job.sh");
    assert_eq!((ran.status, ran.err.lines().count()), (0, 1), "{ran:?}");
    assert_eq!(lab.ok("cat slurm-1.out"), "my fit");
}

#[test]
fn bytes_that_are_not_utf8_reach_the_job() {
    let lab = Lab::new();
    lab.write("job.sh", b"#!/bin/sh\nprintf '\xe9%s%s' \"$1\" \"$ODD\" >got\n");
    lab.ok("ODD=$(printf '\\376') sbatch -W job.sh $(printf '\\377')");
    assert_eq!(std::fs::read(lab.path("got")).unwrap(), b"\xe9\xff\xfe");
}

#[test]
fn what_is_past_a_limit_is_refused_by_name() {
    let lab = Lab::new();
    lab.refused("yes '# padding' | sbatch", "limit of 4 MB");
    lab.refused("sbatch -a 0-100000 --wrap true", "each index must be lower than 100000");
    lab.refused("sbatch -a 0-99999999999,7 --wrap true", "max_array_size");
    lab.refused("scontrol show hostnames 'a[1-1000]b[1-1000]'", "limit of 100000 names");
    lab.refused("sbatch --container x --wrap true", "--container is not supported");
    lab.refused("sbatch -d afterok:9 --wrap true", "there is no job 9");
    lab.refused("sbatch -t 10 --deadline now+1minute --wrap true", "can't finish before its deadline");
    assert_eq!(lab.ok("squeue -h"), "");
}

#[test]
fn a_large_array_is_one_record_until_its_tasks_start() {
    let lab = Lab::new();
    lab.ok("sbatch -a 0-99999%2 -o /dev/null --wrap 'park a'");
    assert_eq!(lab.ok("squeue -h -o %i"), "1_[2-99999%2]\n1_0\n1_1");
    lab.ok("scontrol update JobId=1 ArrayTaskThrottle=3; scontrol hold 1_50; scancel 1_[100-99999]");
    assert_eq!(
        lab.ok("squeue -h -o '%i %r'"),
        "1_[3-49,51-99%3] JobArrayTaskLimit\n1_50 JobHeldUser\n1_0 None\n1_1 None\n1_2 None"
    );
}

#[test]
fn aftercorr_follows_each_partner_even_when_they_ended_first() {
    let lab = Lab::new();
    lab.run("sbatch -W -a 1-4 --wrap 'test $SLURM_ARRAY_TASK_ID != 3'");
    let second = lab.ok("sbatch --parsable -a 1-4 -d aftercorr:1 --wrap true");
    lab.until(&format!("test \"$(squeue -h -o '%i %r')\" = '{second}_3 DependencyNeverSatisfied'"));
    assert_eq!(lab.states(&second), "COMPLETED COMPLETED PENDING COMPLETED");
}

#[test]
fn a_dependency_cannot_be_made_circular() {
    let lab = Lab::new();
    lab.ok("sbatch -H --wrap true; sbatch -d afterok:1 --wrap true");
    lab.refused("scontrol update JobId=1 Dependency=afterany:2", "job 1 would depend on itself");
}

#[test]
fn a_waiting_job_gives_up_at_its_deadline() {
    let lab = Lab::new();
    lab.ok("sbatch -H -t 1 --deadline now+64 --wrap true");
    lab.until_idle();
    assert_eq!(lab.states("1"), "DEADLINE");
}

#[test]
fn a_constraint_picks_cards_by_type() {
    let lab = Lab::new();
    assert_eq!(lab.ok("srun -G 1 -C 'h100|a100' printenv SLURM_JOB_GPUS"), "0");
    lab.refused("srun -G 2 -C a100 true", "asked for 2 a100 GPUs, but node1 has 1");
}

#[test]
fn a_job_submitted_from_a_job_is_its_own() {
    let lab = Lab::new();
    lab.write(
        "inner.sh",
        "#!/bin/sh\necho \"[$SLURM_ARRAY_TASK_ID] [$SLURM_NTASKS] \
        [$CUDA_VISIBLE_DEVICES] $(umask) $(ulimit -s)\"\n",
    );
    lab.ok("umask 027; ulimit -s 4000; sbatch -W -a 5 -n 2 -G 1 --wrap 'sbatch -W -o inner inner.sh'");
    assert_eq!(lab.ok("cat inner"), "[] [] [] 0027 4000");
}

#[test]
fn every_field_of_every_listing_can_be_shown() {
    let lab = Lab::new();
    lab.ok("sbatch -G 1 --wrap 'srun park a'; sbatch -G 2 -a 1-3 --wrap true");
    lab.until("test -e a.up");
    for listing in [
        "squeue -o %all",
        "squeue -s -o %all",
        "sinfo -o %all",
        "sacct -P -o ALL",
        "sstat -aP -j 1 -o ALL",
        "sshare -P -o ALL",
        "sprio -o %all",
    ] {
        let out = lab.ok(listing);
        let widths: Vec<usize> = out.lines().map(|line| line.split('|').count()).collect();
        assert!(widths.len() > 1 && widths.iter().all(|width| *width == widths[0]), "{listing}: {out}");
    }
}

#[test]
fn a_queue_of_several_pages_is_sorted_as_one() {
    let lab = Lab::new();
    lab.ok(
        "for id in $(seq 230); do sbatch --hold -J n$((id % 3)) -t $((1 + id % 2 * 99)) --wrap true; done",
    );
    let mut ids = Vec::from_iter(1..=230);
    assert_eq!(lab.ok("squeue -h -o %i"), model::text::join(&ids, "\n"));
    ids.sort_by_key(|id| (std::cmp::Reverse(id % 3), id % 2));
    assert_eq!(lab.ok("squeue -h -o %i --sort=-j,l"), model::text::join(&ids, "\n"));
}
