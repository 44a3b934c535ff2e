//! Plays the supervisor of each simulated job, in a thread of the daemon.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use launcher::JobSimulator;
use linux::machine::now;
use model::{Ending, Exit, Job, Outcome, Span};
use protocol::MessageStream;
use protocol::supervisor::{Command, Message, Report};
use signal_hook::consts::{SIGINT, SIGKILL, SIGTERM};

use crate::jobs;
use crate::lab::Lab;
use crate::output::Log;

/// How often a supervisor reports its job's usage and adds to the log.
const REPORT_EVERY: Span = Span::seconds(5);

pub struct Supervisors(pub Arc<Lab>);

impl JobSimulator for Supervisors {
    fn simulates(&self, job: &Job) -> bool {
        self.0.is_simulated(job)
    }

    fn connect(&self, job: &Job) -> io::Result<UnixStream> {
        let (daemons_end, own_end) = UnixStream::pair()?;
        let (lab, job) = (self.0.clone(), job.clone());
        std::thread::Builder::new().name("simulated job".into()).spawn(move || {
            // The connection fails only when the daemon has hung up, and the daemon then connects again.
            let _ = supervise(&lab, &job, &mut MessageStream::new(own_end));
        })?;
        Ok(daemons_end)
    }
}

fn supervise(lab: &Lab, job: &Job, wire: &mut MessageStream) -> io::Result<()> {
    wire.send(&Message::Reports(vec![Report::Launched]))?;
    // The job goes on without its log if that can't be written, for example on a full disk.
    let mut log = Log::create(job).ok();
    let ending = run_until_end(lab, job, wire, &mut log)?;
    if let Some(log) = log {
        let _ = log.finish(lab, job.elapsed(ending.at), ending.outcome);
    }
    let unfinished = ending.outcome == Outcome::TimedOut;
    wire.send(&Message::Reports(vec![Report::Ended { ending, unfinished }]))?;
    // The daemon reads the reports only after it has sent its commands, so the connection must stay open.
    wire.stream().set_read_timeout(None)?;
    while wire.receive::<Command>().is_ok() {}
    Ok(())
}

/// Follows the daemon's commands until the job ends or is stopped.
fn run_until_end(
    lab: &Lab,
    job: &Job,
    wire: &mut MessageStream,
    log: &mut Option<Log>,
) -> io::Result<Ending> {
    let natural_end = lab.natural_end(job);
    let started_at = job.started_at().unwrap_or_else(now);
    let mut limit = job.resources.time_limit;
    loop {
        let (length, outcome) = if natural_end.0 <= limit { natural_end } else { (limit, Outcome::TimedOut) };
        let remaining = (started_at + length).since(now());
        if remaining == Span::ZERO {
            return Ok(jobs::ending(job, started_at + length, outcome));
        }
        let usage = jobs::usage(job, now());
        if let Some(log) = log {
            let _ = log.advance(usage.elapsed);
        }
        wire.send(&Message::Usage(usage))?;
        wire.stream().set_read_timeout(Some(remaining.min(REPORT_EVERY).into()))?;
        match wire.receive() {
            Ok(Command::SetLimit(new_limit)) => limit = new_limit.max(job.elapsed(now())),
            Ok(Command::Stop(reason)) => {
                return Ok(jobs::ending(job, now(), Outcome::Cancelled { by: None }).after_stop(Some(reason)));
            }
            Ok(Command::Signal(signal @ (SIGINT | SIGKILL | SIGTERM), _)) => {
                let exit = Some(Exit::Signal(signal as u8));
                return Ok(Ending { exit, ..jobs::ending(job, now(), Outcome::Failed) });
            }
            Err(error) if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                return Err(error);
            }
            _ => {}
        }
    }
}
