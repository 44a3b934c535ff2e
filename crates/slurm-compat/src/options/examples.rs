//! The examples in the help of each Slurm and Torque command.

use super::Command;

/// Returns the command's examples. Each is a comment and a command line.
pub fn examples(command: Command) -> &'static [(&'static str, &'static str)] {
    match command {
        Command::Sbatch => &[
            ("Submit a script, with the options on its #SBATCH lines", "sbatch train.sh"),
            ("Ask for one GPU and four hours", "sbatch --gpus=1 --time=4:00:00 train.sh"),
            ("Run ten tasks, two at a time", "sbatch --array=0-9%2 train.sh"),
            ("Start after job 12 has succeeded", "sbatch --dependency=afterok:12 evaluate.sh"),
        ],
        Command::Srun => &[
            ("Run a command on one GPU", "srun --gpus=1 python train.py"),
            ("Open a shell on one GPU for an hour", "srun --gpus=1 --time=1:00:00 --pty bash"),
            ("Open a shell inside your running job 12", "srun --jobid=12 --overlap --pty bash"),
        ],
        Command::Salloc => {
            &[("Get two GPUs for two hours, and open a shell", "salloc --gpus=2 --time=2:00:00")]
        }
        Command::Scancel => &[
            ("Cancel job 12", "scancel 12"),
            ("Cancel task 3 of array 12", "scancel 12_3"),
            ("Cancel all your waiting jobs", "scancel --me --state=PENDING"),
        ],
        Command::Squeue => &[
            ("List your jobs", "squeue --me"),
            ("Show when waiting jobs are expected to start", "squeue --start"),
        ],
        Command::Sinfo => &[
            ("List the partitions and their state", "sinfo"),
            ("Show how many GPUs are in use", "sinfo --Format=NodeList,Gres:30,GresUsed:30"),
        ],
        Command::Sacct => &[
            ("List your jobs of the last seven days", "sacct --allocations --starttime=now-7days"),
            ("Show the run time and memory of job 12", "sacct --jobs=12 --format=JobID,State,Elapsed,MaxRSS"),
        ],
        Command::Sstat => &[("Show the memory use of job 12", "sstat --allsteps --format=JobID,MaxRSS 12")],
        Command::Sshare => &[("Show every user's share and recent usage", "sshare --all")],
        Command::Sprio => &[("Show the priority of waiting job 12", "sprio --jobs=12")],
        Command::Scontrol => &[
            ("Show all details of job 12", "scontrol show job 12"),
            ("Keep job 12 from starting", "scontrol hold 12"),
            ("Change the time limit of waiting job 12", "scontrol update JobId=12 TimeLimit=2:00:00"),
        ],
        Command::Sacctmgr => &[
            ("List the accounts", "sacctmgr show account"),
            ("List each user's accounts", "sacctmgr show associations format=User,Account"),
        ],
        Command::Sreport => &[
            ("Show how busy the GPUs were yesterday", "sreport --tres=gres/gpu cluster Utilization"),
            ("List the top users of the last 30 days", "sreport user TopUsage start=now-30days end=now"),
        ],
        Command::Sattach => &[("Follow the output of step 0 of job 12", "sattach 12.0")],
        Command::Qsub => &[
            (
                "Submit a script for one GPU and four hours",
                "qsub -l nodes=1:gpus=1,walltime=4:00:00 train.sh",
            ),
            ("Open a shell on one GPU", "qsub -I -l nodes=1:gpus=1"),
        ],
        Command::Qstat => &[
            ("List the jobs of the user ada", "qstat -u ada"),
            ("Show all details of job 12", "qstat -f 12"),
        ],
        Command::Qdel => &[("Cancel job 12", "qdel 12"), ("Cancel all your jobs", "qdel all")],
        Command::Pbsnodes => &[("Show the node, with its state and its jobs", "pbsnodes")],
        Command::Pbsmon => &[("See whether the node is free", "pbsmon")],
        Command::Seff => &[("Show how much CPU and memory job 12 used", "seff 12")],
        Command::Rota => &[],
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SlurmTimeFormat;
    use crate::job::{JobOptions, OptionContext};
    use crate::options::{Source, help, parse_args};

    #[test]
    fn every_command_has_examples_that_it_accepts() {
        let clock = model::WallClock { now: model::Time(1 << 40), zone: jiff::tz::TimeZone::UTC };
        let context = OptionContext { time_format: &SlurmTimeFormat::from(&clock), variable: &|_| None };
        for command in Command::programs() {
            assert!(!examples(command).is_empty(), "{command:?} has no example");
            for (_, line) in examples(command) {
                assert!(help::help(command).split_once("\nExamples:\n").unwrap().1.contains(line));
                let words = shlex::split(line).expect(line);
                assert_eq!(words[0], command.name());
                let parsed = parse_args(command, &words[1..], Source::CommandLine).expect(line);
                assert_eq!(parsed.corrections, [], "{line}");
                if command.runs_something() {
                    let mut options = JobOptions::default();
                    options.add_command_line(command, &parsed, &context).expect(line);
                    assert_eq!(options.warnings.lines(), [""; 0], "{line}");
                }
            }
        }
    }
}
