//! Running Slurm's commands. Any of them may be slow, so none is run with a lock held that others need.

use std::path::PathBuf;

use linux::program::{self, Output, Program};
use linux::user::{self, Identity};
use model::text::join;
use model::{Environment, Failure, Job, JobId, JobRef, Kind, NodeQueue, Period, Span, Uid, UnixUser};
use slurm_driver::associations::Accounts;
use slurm_driver::{
    Separator, VARIABLES, accounting, gpu_indices, jobs, nodes, partitions, reservations, sacctmgr, settings,
    submit,
};

/// The variables that are passed on from the daemon's environment, so that Slurm's commands work as they do
/// for whoever started the daemon.
const INHERITED_VARIABLES: [&str; 5] = ["SLURM_CONF", "SLURM_CONF_SERVER", "PATH", "LD_LIBRARY_PATH", "HOME"];
/// The variables that say which Slurm cluster is meant.
const CLUSTER_VARIABLES: [&str; 2] = ["SLURM_CONF", "SLURM_CONF_SERVER"];

/// Which jobs `squeue` is asked to list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum JobFilter {
    All,
    User(Uid),
    Job(JobId),
}

/// Runs Slurm's commands, and parses what they print.
pub(crate) struct SlurmCommands {
    /// How long one command may take.
    pub timeout: Span,
}

/// Returns the path of one of Slurm's commands.
pub(crate) fn find(name: &str) -> Result<PathBuf, Failure> {
    program::find(name).ok_or_else(|| {
        let message = format!("Rota is configured to use Slurm, but {name} is not on the daemon's PATH");
        Failure::new(Kind::Unsupported, message).hint("install Slurm's commands, or load their module first")
    })
}

pub(crate) fn random_separator() -> Result<Separator, Failure> {
    linux::random::number().map(Separator::new)
}

/// Prepares one of Slurm's commands for a user. Its environment only names the cluster, and the caller adds
/// the rest.
pub(crate) fn user_command(name: &str, arguments: &[String]) -> Result<Program, Failure> {
    let mut program = Program::new(&find(name)?, arguments);
    program.process.environment = inherit(&CLUSTER_VARIABLES);
    Ok(program)
}

/// Prepares one of Slurm's commands with an environment in which its output can be parsed.
fn parsable_command(name: &str, arguments: &[String]) -> Result<Program, Failure> {
    let mut program = user_command(name, arguments)?;
    let fixed = VARIABLES.into_iter().chain([reservations::ZONE]);
    program.process.environment.extend(inherit(&INHERITED_VARIABLES));
    program.process.environment.extend(fixed.map(|(name, value)| (name.into(), value.into())));
    Ok(program)
}

/// Returns those of the named variables that the daemon's environment has.
fn inherit(names: &[&str]) -> Environment {
    names.iter().filter_map(|name| Some((name.to_string(), std::env::var_os(name)?.into()))).collect()
}

fn argument_list(fixed: &[&str], more: impl IntoIterator<Item = String>) -> Vec<String> {
    fixed.iter().map(|word| word.to_string()).chain(more).collect()
}

impl SlurmCommands {
    /// Runs a prepared command to its end, as `user` or else as the daemon. Fails with
    /// [`Kind::OutcomeUnknown`] if the controller may have acted all the same.
    pub fn execute(
        &self,
        program: Program,
        user: Option<&UnixUser>,
        input: &[u8],
    ) -> Result<Output, Failure> {
        let name = program.path.file_name().unwrap_or_default().display().to_string();
        let output = program.output(user.map(Identity::of).transpose()?, input, self.timeout.into())?;
        let unknown = |what: String| Failure::new(Kind::OutcomeUnknown, format!("{name} {what}"));
        match output.status {
            Some(0) => Ok(output),
            None => Err(unknown(format!("got no answer from Slurm within {}", self.timeout))),
            Some(_) => {
                let message = if output.stderr.trim().is_empty() { &output.stdout } else { &output.stderr };
                let refusal = submit::parse_refusal(message);
                Err(refusal.unwrap_or_else(|| unknown("lost its connection to Slurm's controller".into())))
            }
        }
    }

    /// Runs the named command, as `user` or else as the daemon.
    pub fn run(&self, user: Option<&UnixUser>, name: &str, arguments: &[String]) -> Result<Output, Failure> {
        self.execute(parsable_command(name, arguments)?, user, b"")
    }

    /// Runs a command that changes a job. It also fails if the command only prints an error, because
    /// `scancel` exits with zero whatever Slurm answered.
    pub fn change_job(
        &self,
        user: Option<&UnixUser>,
        name: &str,
        arguments: &[String],
    ) -> Result<(), Failure> {
        let stderr = self.run(user, name, arguments)?.stderr;
        if stderr.contains("error:")
            && let Some(refusal) = submit::parse_refusal(&stderr)
        {
            return Err(refusal);
        }
        Ok(())
    }

    /// Runs `scontrol` as the daemon, and returns its output.
    pub fn scontrol(&self, arguments: &[String]) -> Result<String, Failure> {
        self.run(None, "scontrol", arguments).map(|output| output.stdout)
    }

    /// Returns the output of `squeue`, which [`jobs::rows`] parses. A daemon without root lists only its own
    /// user's jobs.
    pub fn squeue(&self, filter: JobFilter, separator: &Separator) -> Result<String, Failure> {
        let option = match filter {
            JobFilter::All if user::is_root() => None,
            JobFilter::All => Some(format!("--user={}", protocol::socket::own_uid())),
            JobFilter::User(uid) => Some(format!("--user={uid}")),
            JobFilter::Job(id) => Some(format!("--jobs={id}")),
        };
        let mut program = parsable_command("squeue", &argument_list(&jobs::ARGUMENTS, option))?;
        let environment = &mut program.process.environment;
        environment.insert(jobs::FORMAT_VARIABLE.into(), separator.format(&jobs::FIELDS).into());
        // Without this variable, a task that waits again is folded back into its array.
        environment.insert("SQUEUE_ARRAY_UNIQUE".into(), "1".into());
        match self.execute(program, None, b"") {
            Ok(output) => Ok(output.stdout),
            Err(failure) if failure.kind == Kind::NoSuchJob && matches!(filter, JobFilter::Job(_)) => {
                Ok(String::new())
            }
            Err(failure) => Err(failure),
        }
    }

    /// Returns the detailed listing of one job or of all jobs, which [`gpu_indices`] parses.
    pub fn job_details(&self, job: Option<JobRef>) -> Result<String, Failure> {
        self.scontrol(&argument_list(&gpu_indices::ARGUMENTS, job.map(|job| job.to_string())))
    }

    pub fn settings(&self) -> Result<settings::Settings, Failure> {
        settings::Settings::parse(&self.scontrol(&argument_list(&settings::ARGUMENTS, []))?)
    }

    /// Lists the nodes, each with the way in which a booking can be reserved on it.
    pub fn nodes(&self, slurm: &settings::Settings) -> Result<nodes::Listing, Failure> {
        let separator = random_separator()?;
        let arguments = argument_list(&nodes::ARGUMENTS, [separator.format(&nodes::FIELDS)]);
        let mut listing = nodes::parse(&self.run(None, "sinfo", &arguments)?.stdout, &separator)?;
        for node in &mut listing.nodes {
            // Only root can make reservations.
            let mode = user::is_root().then(|| slurm.reservation_mode(node));
            if let NodeQueue::Slurm { reservation_mode, .. } = &mut node.queue {
                *reservation_mode = mode;
            }
        }
        Ok(listing)
    }

    pub fn reservations(&self) -> Result<reservations::Listing, Failure> {
        self.scontrol(&argument_list(&reservations::ARGUMENTS, [])).map(|text| reservations::parse(&text))
    }

    pub fn partitions(&self) -> Result<Vec<partitions::PartitionAccess>, Failure> {
        self.scontrol(&argument_list(&partitions::ARGUMENTS, [])).map(|text| partitions::parse(&text))
    }

    pub fn accounts(&self, cluster: &str) -> Result<Accounts, Failure> {
        Accounts::read(cluster, |words| Ok(self.run(None, "sacctmgr", &argument_list(words, []))?.stdout))
    }

    /// Runs a command that changes the accounts. It is no failure if they already were as it says.
    pub fn change_accounts(&self, command: &[String]) -> Result<(), Failure> {
        match self.run(None, "sacctmgr", &argument_list(&["--immediate"], command.iter().cloned())) {
            Err(failure) if !sacctmgr::changed_nothing(&failure) => Err(failure),
            _ => Ok(()),
        }
    }

    /// Returns those of the jobs that the accounting knows to have ended.
    pub fn ended_jobs(&self, ids: &[JobId]) -> Result<Vec<Job>, Failure> {
        self.sacct(vec![format!("--jobs={}", join(ids, ","))])
    }

    /// Returns the jobs that were in the queue during the period, and have ended.
    pub fn ended_jobs_in(&self, period: Period) -> Result<Vec<Job>, Failure> {
        let mut options = vec![
            format!("--starttime={}", reservations::format_time(period.from)),
            format!("--endtime={}", reservations::format_time(period.until)),
        ];
        if user::is_root() {
            options.push("--allusers".into());
        }
        self.sacct(options)
    }

    fn sacct(&self, options: Vec<String>) -> Result<Vec<Job>, Failure> {
        let separator = random_separator()?;
        let arguments: Vec<String> = accounting::arguments(&separator).into_iter().chain(options).collect();
        accounting::parse_ended_jobs(&self.run(None, "sacct", &arguments)?.stdout, &separator)
    }
}
