//! Implements `rota shell`.

use std::ffi::OsString;

use clap::Args;
use cli_core::follow::Follower;
use cli_core::interactive::{self, AttachedJob, StepInvocation, StepOutcome, WaitError};
use cli_core::job_flags::JobFlags;
use cli_core::records::TypedJob;
use cli_core::signals::Signals;
use cli_core::{PROGRAM_NAME, Status, environment, submit};
use model::{
    Bytes, Exit, Export, Failure, JobMode, JobRef, Kind, Purpose, ResourceRequest, Software, StorageAreaSpec,
    Submission,
};
use protocol::Client;
use protocol::supervisor::StepRole;
use slurm_compat::job::JobOptions;

use super::session;
use crate::cli::jobs::run;

/// The arguments of `rota shell`.
#[derive(Args)]
pub struct Shell {
    /// Open the shell inside this job [default: a new job with one GPU]
    job: Option<TypedJob>,
    /// Run this command instead of a shell. Put it after --
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    job_flags: JobFlags,
}

impl Shell {
    pub fn new(job: Option<JobRef>, command: Vec<OsString>, job_flags: JobFlags) -> Self {
        Self { job: job.map(TypedJob::from), command, job_flags }
    }

    pub fn run(self) -> Status {
        let mut client = Client::connect()?;
        let mut options = JobOptions::default();
        let (request, typed) = self.job_flags.typed();
        let cluster = client.cluster()?;
        let job = self.job.map(|job| job.resolve(&mut client)).transpose()?;
        if job.is_some() {
            options.export.set = self.job_flags.variables();
        } else {
            self.job_flags.apply(&mut options, true)?;
        }
        let mut submission = submit::submission(&options, "shell", None, Vec::new())?;
        submission.spec.mode = JobMode::Interactive;
        submission.spec.purpose = Some(Purpose::Shell);
        let view = match &job {
            Some(job) if request != ResourceRequest::default() => {
                let message = format!(
                    "job {job} already has its resources, and options such as --gpus cannot change them"
                );
                return Err(Failure::new(Kind::Input, message).hint(
                    "to open a shell in that job, remove those options; for a new job, remove the job id",
                ));
            }
            Some(job) => {
                let view = session::named_job(&mut client, job)?;
                if let Some(host) = session::supervisor_host(view.job.nodes().next(), &cluster)? {
                    return host.exec_same_command();
                }
                // The shell gets the job's software, unless it asks for other software.
                submission.spec.software = typed;
                submission.spec.software.fill_from(view.job.spec.software.clone());
                submit::prepare(&mut client, &mut submission)?;
                cluster.site.software.check(&submission.spec.software)?;
                view
            }
            None => {
                session::apply_defaults(&mut submission.spec.request, true, &cluster);
                submit::prepare(&mut client, &mut submission)?;
                let node = submission.spec.request.nodes.first().cloned();
                let submission = Submission { spec: submission.spec.clone(), ..Submission::default() };
                if let Some(host) = session::supervisor_host(node.as_deref(), &cluster)? {
                    // A request that will be refused isn't worth a login.
                    client.dry_run(submission)?;
                    return host.exec_same_command();
                }
                let view = submit::queue(&mut client, submission, &options, PROGRAM_NAME)?.view;
                if view.job.is_running() {
                    run::describe(&view);
                }
                view
            }
        };
        let is_new = job.is_none();
        let mut signals = Signals::catch(&interactive::SIGNALS)?;
        let mut follower = Follower::new(client, view.job.reference(), is_new, PROGRAM_NAME);
        // A new job is tethered to this process, so leaving cancels it.
        let view = match session::await_launch(&mut follower, &mut signals) {
            Ok(view) if view.job.ending().is_some() => return Err(session::ended_failure(&view)),
            Ok(view) => view,
            Err(WaitError::Interrupted(signal)) => return Ok(Exit::Signal(signal as u8).status()),
            Err(WaitError::Failed(failure)) => return Err(failure),
        };

        let Submission { spec, process, .. } = submission;
        // The job may have waited long, so its environments may be gone. Under Slurm no supervisor checks
        // that.
        spec.check_environments(&process.environment, std::path::Path::exists)?;
        if spec.software.has_environment() {
            options.export = Export { only: Some(Vec::new()), set: process.environment };
        }
        // Slurm's srun passes on only what this process has.
        let pattern =
            if cluster.abilities.launches_jobs_itself { cluster.site.storage.scratch() } else { None };
        let scratch =
            pattern.and_then(|pattern| user_env::folders::own_scratch(pattern, &view.job.owner.name));
        options
            .export
            .set
            .extend(scratch.map(|path| (StorageAreaSpec::SCRATCH_VARIABLE.into(), path.into())));
        let command = command(self.command, &spec.software)?;
        let terminal = environment::is_on_terminal();
        if !view.job.backend.has_supervisor() {
            follower.untether();
            return interactive::through_slurm::shell(
                &view.job,
                &command,
                &options.export.set,
                is_new,
                &mut signals,
            );
        }
        let mut attached = if is_new {
            AttachedJob::to_new_job(&view, follower)?
        } else {
            AttachedJob::to(&view.job.reference())?
        };
        let request = StepInvocation {
            program_name: PROGRAM_NAME,
            role: StepRole::Interactive,
            options: &options,
            command,
            terminal,
            has_whole_job: true,
            is_session: true,
        };
        let finished = attached.run_step(&request, &mut signals);
        let status = finished.as_ref().map(|finished| finished.exit.status()).map_err(Failure::clone);
        if is_new {
            attached.release(StepOutcome::job_exit(finished.ok()));
        }
        status
    }
}

/// Returns the command line of the step: the typed command or a shell, wrapped in the entry to a container if
/// there is one.
fn command(typed: Vec<OsString>, software: &Software) -> Result<Vec<Bytes>, Failure> {
    let mut words = Vec::new();
    if software.needs_wrapper() {
        words.push(protocol::current_program()?.into_os_string().into());
        words.extend(software.wrapper_command().map(Bytes::from).into_iter().chain([Bytes::default()]));
    }
    match &software.container {
        _ if !typed.is_empty() => words.extend(typed.into_iter().map(Bytes::from)),
        Some(_) => words
            .extend(["/bin/sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"].map(Bytes::from)),
        None => words.push(environment::variable("SHELL").unwrap_or("/bin/sh".into()).into()),
    }
    Ok(words)
}
