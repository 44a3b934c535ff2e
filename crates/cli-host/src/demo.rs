//! Implements `rota serve --demo`: it starts the simulated lab, and tells the visitor what to try.

use std::env;
use std::path::{Path, PathBuf};

use cli_core::{PROGRAM_NAME, Status, output};
use demo::{Demo, RunningDemo};
use model::{Failure, Job, JobId};
use protocol::portal::{PortalReply, PortalRequest};
use protocol::{Client, JobQuery, socket};

use crate::shell_words::{is_on_path, quoted};

pub fn run(config: Option<PathBuf>, state: Option<&Path>) -> Status {
    // Only problems are logged, so that the link stays on the screen. A failure to log is ignored, because
    // the demo must still clean up after its terminal has been closed.
    let log = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).log_internal_errors(false);
    log.with_writer(std::io::stderr).with_target(false).init();
    let demo = Demo::new(config, state)?.start()?;
    output::warn(PROGRAM_NAME, &demo.daemon.settings().warnings);
    match welcome(&demo) {
        Ok(text) => output::to_stderr(text),
        Err(failure) => output::failure(PROGRAM_NAME, &failure),
    }
    let farewell = match demo.kept_folder() {
        Some(folder) => format!("\nThe demo has stopped. Its files are in {}.\n", folder.display()),
        None => "\nThe demo has stopped, and its jobs and files are removed.\n".into(),
    };
    demo.run()?;
    output::to_stderr(farewell);
    Ok(0)
}

fn welcome(demo: &RunningDemo) -> Result<String, Failure> {
    let mut client = Client::connect_to(demo.daemon.socket())?;
    let portal = match client.portal(PortalRequest::Invite(None)) {
        Ok(PortalReply::Link(link)) => format!(
            "Open this link to sign in to the web portal:\n\n    {link}\n\n\
             The link works once, within 10 minutes. Run `rota portal` to get a new link."
        ),
        Ok(_) => String::new(),
        Err(failure) => format!("The web portal is not available: {}.", failure.message),
    };
    let stopping = match demo.kept_folder() {
        Some(folder) => format!("Press Ctrl-C to stop the demo. Its files stay in {}.", folder.display()),
        None => "Press Ctrl-C to stop the demo. That removes all of its jobs and files.".into(),
    };
    let commands = preparation(demo).into_iter().chain(suggestions(&mut client)?);
    let commands: String = commands.map(|command| format!("    {command}\n")).collect();
    Ok(format!(
        "This is a demo of Rota. You are the administrator of a lab that has used Rota for a month.\n\
         The GPUs, people, jobs and history are simulated. The jobs that you submit really run.\n\n\
         {portal}\n\nTry this in another terminal:\n\n{commands}\n{stopping}\n"
    ))
}

/// Returns the command that lets a new terminal find `rota` and the demo, if it would not find them anyway.
fn preparation(demo: &RunningDemo) -> Option<String> {
    let mut variables = Vec::new();
    if demo.daemon.socket() != socket::demo_socket() {
        variables.push(format!("{}={}", socket::SOCKET_VARIABLE, quoted(demo.daemon.socket())));
    }
    if let Some(folder) = env::current_exe().ok().as_deref().and_then(Path::parent).filter(|_| !is_on_path())
    {
        variables.push(format!("PATH={}:\"$PATH\"", quoted(folder)));
    }
    (!variables.is_empty()).then(|| format!("export {}", variables.join(" ")))
}

/// Returns some commands to try, each with a comment.
fn suggestions(client: &mut Client) -> Result<Vec<String>, Failure> {
    let jobs = client.jobs(JobQuery { users: vec![socket::own_uid()], ..JobQuery::default() })?;
    let sweep: Option<JobId> =
        jobs.iter().map(|view| &view.job).find(|job| job.spec.is_sweep).map(Job::submission_id);
    let suggestions = [
        Some(("rota status".into(), "see who uses each GPU")),
        sweep.map(|id| (format!("rota show {id}"), "see the results of your sweep")),
        Some(("rota usage".into(), "see the GPU hours of each person")),
        Some(("rota run --gpus 1 -- echo hello".to_string(), "run a job of your own")),
    ];
    Ok(suggestions
        .into_iter()
        .flatten()
        .map(|(command, purpose)| format!("{command:<33}# {purpose}"))
        .collect())
}
