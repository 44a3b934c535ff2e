//! Enters a job that Slurm runs, as a step that Slurm's own `srun` starts.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::Duration;

use model::{Bytes, Environment, Exit, Failure, Job, Kind, OrFail};
use protocol::{Client, JobAction, JobQuery, SignalTarget};
use slurm_driver::batch_script::VISITOR_VARIABLE;

use crate::signals::{Signals, Wakeup};

/// The signal with which a client tells the job that it made to end in success. By default a process ignores
/// it, so it does no harm before the job's first process is ready for it.
pub const SUCCEEDED: i32 = libc::SIGURG;
/// The signal that tells such a job to end in failure. It too is ignored by default.
pub const FAILED: i32 = libc::SIGWINCH;

/// Returns Slurm's `srun` with no options, and without the variables of any job that this process is in.
pub fn bare_srun() -> Result<Command, Failure> {
    let missing = || {
        Failure::new(Kind::Unsupported, "Slurm's srun is not installed on this machine")
            .hint("run this command on a machine that has Slurm's commands")
    };
    let mut srun = Command::new(crate::real_slurm::find("srun").ok_or_else(missing)?);
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(slurm_compat::variables::is_stale))
    {
        srun.env_remove(name);
    }
    Ok(srun)
}

/// Returns an `srun` with the options for a step in `job`. The caller adds the command.
pub fn srun(job: &Job, name: &str) -> Result<Command, Failure> {
    let mut srun = bare_srun()?;
    srun.args(slurm_driver::submit::step_options(job, name))
        .args(["--export=ALL"])
        .env(VISITOR_VARIABLE, job.id.to_string());
    Ok(srun)
}

/// Runs a shell or a command in the job, and returns its exit status. With `is_own`, the job was made for
/// this shell and ends with it.
pub fn shell(
    job: &Job,
    command: &[Bytes],
    variables: &Environment,
    is_own: bool,
    signals: &mut Signals,
) -> Result<u8, Failure> {
    let mut srun = srun(job, "shell")?;
    srun.arg(if crate::environment::is_on_terminal() { "--pty" } else { "--unbuffered" });
    // To Slurm the shell is a step with one task. With the variables that say so, Lightning would train on
    // only one of the job's GPUs.
    srun.arg("/usr/bin/env")
        .args(slurm_compat::variables::task_variable_names().flat_map(|name| ["-u", name]));
    pass_privately(&mut srun, command);
    let mut child = srun
        .envs(variables.iter().map(|(name, value)| (name, value.as_os_str())))
        .spawn()
        .or_cannot(|| "run srun")?;
    let status = loop {
        if let Some(status) = child.try_wait().or_cannot(|| "wait for srun")? {
            break status
                .signal()
                .map_or(Exit::Code(status.code().unwrap_or(1) as u8), |signal| Exit::Signal(signal as u8));
        }
        // The terminal sends the other signals to srun itself.
        if let Wakeup::Signal(libc::SIGTERM) = signals.wait(None, Some(Duration::from_millis(25))) {
            let _ = rustix::process::kill_process(
                rustix::process::Pid::from_child(&child),
                rustix::process::Signal::TERM,
            );
        }
    };
    if is_own {
        // Without the daemon this fails, and the job ends once it notices that it is empty.
        let _ = end_job(job, if status == Exit::SUCCESS { SUCCEEDED } else { FAILED });
    }
    Ok(status.status())
}

/// Completes a command line that ends in `env`, so that `env` runs `command`. Slurm shows srun's arguments to
/// every user and stores them, so the words travel in variables, which `env` expands and then removes.
fn pass_privately(srun: &mut Command, command: &[Bytes]) {
    let mut expansions = Vec::new();
    for (position, word) in command.iter().enumerate() {
        let name = format!("ROTA_WORD_{position}");
        srun.env(&name, word.as_os_str()).args(["-u", &name]);
        expansions.push(format!("${{{name}}}"));
    }
    srun.arg("-S").arg(expansions.join(" "));
}

/// Sends [`SUCCEEDED`] or [`FAILED`] to the job's first process until the job ends.
fn end_job(job: &Job, signal: i32) -> Result<(), Failure> {
    let mut client = Client::connect()?;
    // A short command can be over before the job's first process listens, so the signal is repeated.
    for _ in 0..20 {
        client.control(vec![job.reference()], JobAction::Signal(signal, SignalTarget::Batch))?;
        let views = client.jobs(JobQuery { jobs: vec![job.reference()], ..JobQuery::default() })?;
        if views.iter().all(|view| !view.launched) {
            break;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}
