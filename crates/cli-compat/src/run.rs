//! Implements `srun` and `salloc`.

use std::collections::BTreeMap;
use std::io::IsTerminal;

use cli_core::follow::Follower;
use cli_core::interactive::{self, AttachedJob, StepInvocation, StepOutcome, WaitError};
use cli_core::signals::Signals;
use cli_core::{environment, output, submit};
use model::{Bytes, Environment, Exit, Failure, JobMode, JobRef, JobView, Kind, Submission, TaskSet};
use protocol::Client;
use protocol::supervisor::StepRole;
use slurm_compat::CommandError;
use slurm_compat::job::{JobOptions, OptionContext};
use slurm_compat::options::Command;
use slurm_compat::values::signal;

use crate::{Invocation, Status, dry_run, report_failure};

/// Reads the options from the variables and the command line. A variable that still has the value that the
/// job gave it is not taken as an option.
fn options(call: &Invocation, job_variables: &Environment) -> Result<JobOptions, CommandError> {
    let variable = |name: &str| {
        environment::variable(name)
            .filter(|value| job_variables.get(name).is_none_or(|own| own.0 != value.as_bytes()))
    };
    let option_context = OptionContext { time_format: &output::time_format(), variable: &variable };
    let mut options = JobOptions::default();
    options.add_variables(call.command, &option_context)?;
    options.add_command_line(call.command, &call.scanned, &option_context)?;
    Ok(options)
}

pub fn srun(call: &Invocation) -> Status {
    if call.scanned.value("mpi") == Some("list") {
        output::data("MPI plugin types are...\n\tnone\n\tpmi2\n");
        return Ok(0);
    }
    let job_id = call
        .scanned
        .value("jobid")
        .map(String::from)
        .or_else(|| environment::variable(slurm_compat::variables::JOB_ID));
    let parent_job = match job_id {
        Some(job_id) if !call.operands.is_empty() => Some(AttachedJob::to(&job_id.parse::<JobRef>()?)?),
        _ => None,
    };
    let options = options(
        call,
        &parent_job.as_ref().map(|parent_job| parent_job.description.variables.clone()).unwrap_or_default(),
    )?;
    let Some(program) = call.operands.first() else {
        return Err(Failure::new(Kind::Input, "No command given to execute.")
            .hint("give a command; for example, run `srun --pty bash` to get a shell")
            .into());
    };
    output::warn(call.program_name(), options.warnings.lines());
    let terminal = options.step.pty && std::io::stdin().is_terminal();
    if options.step.pty && !terminal {
        output::warn(call.program_name(), ["standard input is not a terminal, so --pty is ignored"]);
    }
    let has_whole_job = parent_job.is_none();
    let name = environment::file_name(program);
    let request = StepInvocation {
        program_name: call.program_name(),
        role: StepRole::Numbered,
        options: &options,
        command: call.command_line(),
        terminal,
        has_whole_job,
        is_session: false,
    };
    if options.test_only {
        return dry_run::test_only(call, allocation(&options, &name)?);
    }
    let mut signals = Signals::catch(&interactive::SIGNALS)?;
    let mut attached = match parent_job {
        Some(parent_job) => {
            check_nodes(&options, &parent_job)?;
            parent_job
        }
        None => {
            let mut submission = allocation(&options, &name)?;
            submission.spec.command = Some(program.to_string_lossy().into());
            match allocate(call.command, submission, &options, &mut signals) {
                Ok((view, follower)) => AttachedJob::to_new_job(&view, follower)?,
                Err(status) => return Ok(status),
            }
        }
    };
    let finished = attached.run_step(&request, &mut signals);
    let job = &attached.description.job;
    match &finished {
        Ok(finished) if !finished.interrupted => {
            report_tasks(job.run().map_or("", |run| &run.allocation.node), &finished.exits)
        }
        Ok(_) => {}
        Err(failure) => {
            report_failure(call.command, &format!("Unable to run a step of job {}: ", job.id), failure)
        }
    }
    let status = finished.as_ref().map_or(1, |finished| finished.exit.status());
    if has_whole_job {
        attached.release(StepOutcome::job_exit(finished.ok()));
    }
    Ok(status)
}

/// Refuses a step that asks for other nodes than the job's only one.
fn check_nodes(options: &JobOptions, parent_job: &AttachedJob) -> Result<(), Failure> {
    let request = &options.spec.request;
    let node = parent_job.description.job.run().map_or("", |run| &run.allocation.node);
    if request.min_nodes.is_some_and(|nodes| nodes > 1)
        || request.nodes.len() > 1
        || request.excluded_nodes.iter().any(|name| name == node)
    {
        return Err(Failure::new(Kind::NodeCount, format!("the job has only one node, {node}")));
    }
    Ok(())
}

/// Reports the tasks that failed, as Slurm does: one line for each kind of exit.
fn report_tasks(node: &str, exits: &BTreeMap<u32, Exit>) {
    let mut failures: Vec<Exit> = exits.values().copied().filter(|exit| *exit != Exit::SUCCESS).collect();
    failures.sort_by_key(|exit| exit.status());
    failures.dedup();
    for failure in failures {
        let ranks: TaskSet =
            exits.iter().filter(|(_, exit)| **exit == failure).map(|(rank, _)| *rank).collect();
        let how = match failure {
            Exit::Code(code) => format!("Exited with exit code {code}"),
            Exit::Signal(number) => signal::description(number.into()),
        };
        output::message(
            "srun",
            format_args!("error: {node}: task{} {ranks}: {how}", if ranks.len() == 1 { "" } else { "s" }),
        );
    }
}

pub fn salloc(call: &Invocation) -> Status {
    shell(&options(call, &Environment::new())?, call.command_line())
}

/// Makes a job, and runs `command` or else the user's shell inside it.
///
/// Slurm runs the command outside the job. On a single machine, that would leave it free to use any GPU.
pub(super) fn shell(options: &JobOptions, command: Vec<Bytes>) -> Status {
    let program_name = Command::Salloc.name();
    let inform = |text: String| {
        if !options.quiet {
            output::message(program_name, text)
        }
    };
    output::warn(program_name, options.warnings.lines());
    let name = if options.no_shell { "no-shell" } else { "interactive" };
    let mut signals = Signals::catch(&interactive::SIGNALS)?;
    let (view, follower) = match allocate(Command::Salloc, allocation(options, name)?, options, &mut signals)
    {
        Ok(started) => started,
        Err(status) => return Ok(status),
    };
    inform(format!("Granted job allocation {}", view.job.id));
    if options.no_shell {
        return Ok(0);
    }
    let mut attached = AttachedJob::to_new_job(&view, follower)?;
    let (role, command) = if command.is_empty() {
        (StepRole::Interactive, vec![environment::variable("SHELL").unwrap_or("/bin/sh".into()).into()])
    } else {
        (StepRole::Command, command)
    };
    let request = StepInvocation {
        program_name,
        role,
        options,
        command,
        terminal: environment::is_on_terminal(),
        has_whole_job: true,
        is_session: false,
    };
    let finished = attached.run_step(&request, &mut signals);
    let status = finished.as_ref().map(|finished| finished.exit.status()).map_err(Failure::clone);
    inform(format!("Relinquishing job allocation {}", view.job.id));
    attached.release(StepOutcome::job_exit(finished.ok()));
    Ok(status?)
}

/// Builds the submission of an interactive job. Its environment and streams belong to its steps, so the
/// daemon gets neither.
fn allocation(options: &JobOptions, name: &str) -> Result<Submission, Failure> {
    let Submission { mut spec, hold, array, .. } = submit::submission(options, name, None, Vec::new())?;
    spec.mode = if options.no_shell { JobMode::Allocation } else { JobMode::Interactive };
    Ok(Submission { spec, hold, array, ..Submission::default() })
}

/// Submits the job and waits for its start. On failure, it reports the cause and returns the status to exit
/// with.
fn allocate(
    command: Command,
    submission: Submission,
    options: &JobOptions,
    signals: &mut Signals,
) -> Result<(JobView, Follower), u8> {
    let program_name = command.name();
    let inform = |text: String| {
        if !options.quiet {
            output::message(program_name, text)
        }
    };
    let wait = || -> Result<_, WaitError> {
        let mut client = Client::connect()?;
        let job = submit::send(&mut client, submission, options, program_name)?.view.job;
        let id = job.id;
        let queued = job.is_pending() && options.immediate != Some(model::Span::ZERO);
        if queued && command == Command::Salloc {
            inform(format!("Pending job allocation {id}"));
        }
        if queued {
            inform(format!("job {id} queued and waiting for resources"));
        }
        let mut follower =
            Follower::new(client, id.into(), job.spec.mode == JobMode::Interactive, program_name);
        let view =
            interactive::await_start(&mut follower, signals, options.immediate).inspect_err(|error| {
                if matches!(error, WaitError::Interrupted(_)) {
                    inform(format!("Job allocation {id} has been revoked"));
                }
            })?;
        if queued {
            inform(format!("job {id} has been allocated resources"));
        }
        Ok((view, follower))
    };
    wait().map_err(|error| match error {
        WaitError::Interrupted(signal) => Exit::Signal(signal as u8).status(),
        WaitError::Failed(failure) => {
            report_failure(
                command,
                if command == Command::Srun {
                    "Unable to allocate resources: "
                } else {
                    "Job submit/allocate failed: "
                },
                &failure,
            );
            1
        }
    })
}
