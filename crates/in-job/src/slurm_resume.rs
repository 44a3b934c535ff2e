//! The first process of a job that resumes under Slurm, where there is no supervisor.
//!
//! Slurm sends this process the warning signal before the time limit. It forwards the signal to the training
//! processes, and requeues the job once they have saved their work. When Slurm itself requeues the job it
//! sends only SIGTERM, which this process turns into the warning signal.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant, SystemTime};

use cli_core::interactive::through_slurm;
use cli_core::signals::{Signals, Wakeup};
use cli_core::{environment, output, real_slurm};
use model::{Failure, JobId, Kind, OrFail, Span};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use protocol::{Client, Request};
use slurm_compat::log_lines;
use slurm_driver::batch_script;

use crate::app_host::shell_status;
use crate::slurm_job::{Scratch, job};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How long before the time limit the requeue is requested at the latest, since Slurm ends the job at its
/// limit.
const REQUEUE_MARGIN: Span = Span::seconds(2);
/// How much of Slurm's `KillWait` may be spent on asking why the job got SIGTERM.
const SQUEUE_TIMEOUT: Duration = Duration::from_secs(3);

/// The result of forwarding the warning signal.
struct Warned {
    at: Instant,
    /// The processes on this node that got the signal.
    here: BTreeSet<i32>,
    /// Whether any process of the job, on any node, handles the signal.
    is_handled: bool,
}

/// Runs the job's program, and requeues the job near its time limit. The arguments are the signal, its lead
/// time, the most restarts, the script or an empty word, and the command.
///
/// With only a signal's number, this is a step that forwards the signal on another node of the job.
pub fn run(arguments: &[OsString]) -> Result<u8, Failure> {
    let unreadable = || Failure::new(Kind::Input, "this command is internal, and only Rota runs it");
    let number =
        |word: &OsString| word.to_str().and_then(|word| word.parse::<u16>().ok()).ok_or_else(unreadable);
    if let [signal] = arguments {
        return warn_this_node(number(signal)?.into());
    }
    let ([signal, lead, max_restarts, script], rest) =
        arguments.split_first_chunk().ok_or_else(unreadable)?;
    let signal = i32::from(number(signal)?);
    let max_restarts = u32::from(number(max_restarts)?);
    let lead = lead.to_string_lossy().parse::<Span>()?;
    let job = job()?;
    let mut signals = Signals::catch(&[signal, libc::SIGTERM, libc::SIGCHLD])?;
    let scratch = Scratch::new(job)?;
    let script = (!script.is_empty()).then(|| unwrapped(script.as_ref(), &scratch)).transpose()?;
    let words: Vec<OsString> = script.into_iter().chain(rest.iter().cloned()).collect();
    let (program, rest) = words.split_first().ok_or_else(unreadable)?;

    let label = label(job);
    let restarts = numeric_variable("SLURM_RESTART_COUNT");
    if restarts > 0 {
        output::to_stderr(format!(
            "{}\n",
            log_lines::attempt(&label, restarts, max_restarts, SystemTime::now().into())
        ));
    }
    linux::process_tree::adopt_orphans();
    let mut child =
        Command::new(program).args(rest).spawn().or_cannot(|| format!("run {}", program.display()))?;
    let mut warned = None;
    loop {
        match signals.wait(None, Some(POLL_INTERVAL)) {
            Wakeup::Signal(libc::SIGTERM) => {
                let saving = match warned {
                    _ if !is_being_requeued(&label, restarts) => BTreeSet::new(),
                    // A second signal could interrupt the saving.
                    Some(Warned { here, is_handled: true, .. }) => here,
                    // Slurm starts no step now, so other nodes can't be reached.
                    _ => linux::process_tree::signal_checkpoint_targets(
                        signal,
                        &job_marker(job),
                        batch_script::VISITOR_VARIABLE,
                    ),
                };
                return end_after(&saving, child, job);
            }
            Wakeup::Signal(caught) if caught == signal => warned = Some(warn(job, signal)),
            _ => {}
        }
        let status = child.try_wait().or_cannot(|| "wait for the program")?;
        // A program that does not handle the signal, and that ends before the limit, has simply finished.
        warned = warned.filter(|warned| status.is_none() || warned.is_handled);
        let is_over = |warned: &mut Warned| {
            warned.at.elapsed() >= Duration::from(lead - REQUEUE_MARGIN)
                || (status.is_some()
                    && warned.here.is_disjoint(&linux::process_tree::marked_or_descendants(
                        &job_marker(job),
                        batch_script::VISITOR_VARIABLE,
                    )))
        };
        if let Some(warned) = warned.take_if(is_over) {
            if !warned.is_handled {
                report_unhandled(job, &label, signal);
            }
            if restarts < max_restarts {
                output::message(
                    "rota",
                    format_args!(
                        "job {label} is close to its time limit, so it goes back to the queue to run again"
                    ),
                );
                let mut scontrol = Command::new(real_slurm::find("scontrol").unwrap_or("scontrol".into()));
                return scontrol
                    .args(["requeue", &label])
                    .status()
                    .map(shell_status)
                    .or_cannot(|| "run scontrol");
            }
        }
        if let Some(status) = status
            && warned.is_none()
        {
            return Ok(shell_status(status));
        }
    }
}

/// Returns whether Slurm is requeueing the job, which it counts before it signals the job. Without an answer
/// from Slurm this returns true, so that no work is lost.
fn is_being_requeued(label: &str, restarts: u32) -> bool {
    let mut squeue = Command::new(real_slurm::find("squeue").unwrap_or("squeue".into()));
    // The user's own defaults for squeue could hide the job.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SQUEUE_")) {
        squeue.env_remove(name);
    }
    squeue.args(["--noheader", "--states=all", "--Format=RestartCnt", "--jobs", label]);
    let (sender, answer) = channel();
    let _ = std::thread::Builder::new()
        .spawn(move || sender.send(user_env::tools::capture_output(&mut squeue, "run squeue")));
    let counted =
        answer.recv_timeout(SQUEUE_TIMEOUT).ok().and_then(|stdout| stdout.ok()?.trim().parse::<u32>().ok());
    counted.is_none_or(|counted| counted > restarts)
}

/// Waits for the processes that are saving their work, since Slurm kills everything that is left when this
/// process ends. Then sends the program the SIGTERM that it would have got from Slurm as the job's first
/// process.
fn end_after(saving: &BTreeSet<i32>, mut program: Child, job: JobId) -> Result<u8, Failure> {
    while !saving.is_empty()
        && !saving.is_disjoint(&linux::process_tree::marked_or_descendants(
            &job_marker(job),
            batch_script::VISITOR_VARIABLE,
        ))
    {
        std::thread::sleep(POLL_INTERVAL);
    }
    if matches!(program.try_wait(), Ok(None)) {
        let _ = kill(Pid::from_raw(program.id() as i32), Signal::SIGTERM);
    }
    program.wait().map(shell_status).or_cannot(|| "wait for the program")
}

/// Returns the job's name for Slurm's commands. An array's last task has the id of the whole array, so a task
/// is named by its index.
fn label(job: JobId) -> String {
    let task = environment::variable("SLURM_ARRAY_JOB_ID").zip(environment::variable("SLURM_ARRAY_TASK_ID"));
    task.map_or(job.to_string(), |(array, task)| format!("{array}_{task}"))
}

/// Returns the number in a variable, or 0.
fn numeric_variable(variable: &str) -> u32 {
    environment::variable(variable).and_then(|numeric_variable| numeric_variable.parse().ok()).unwrap_or(0)
}

/// Returns the `NAME=value` that every process of the job has in its environment. It is how the tasks of
/// steps are found, which are not descendants of this process.
fn job_marker(job: JobId) -> String {
    format!("{}={job}", slurm_compat::variables::JOB_ID)
}

/// Sends the warning signal to the processes that handle it, on all of the job's nodes. Slurm's `srun` would
/// send it to every process of its step, including data workers.
fn warn(job: JobId, signal: i32) -> Warned {
    let at = Instant::now();
    let here = linux::process_tree::signal_checkpoint_targets(
        signal,
        &job_marker(job),
        batch_script::VISITOR_VARIABLE,
    );
    let other_nodes = numeric_variable("SLURM_JOB_NUM_NODES").saturating_sub(1);
    let is_handled_elsewhere = other_nodes > 0
        && warn_other_nodes(job, other_nodes, signal).unwrap_or_else(|failure| {
            output::failure("rota", &failure);
            false
        });
    Warned { at, is_handled: !here.is_empty() || is_handled_elsewhere, here }
}

/// Sends the signal on the job's other nodes, and returns whether any process there got it.
fn warn_other_nodes(job: JobId, nodes: u32, signal: i32) -> Result<bool, Failure> {
    let mut srun = through_slurm::bare_srun()?;
    srun.args(["--overlap", "--quiet", "--cpu-bind=none", "--mpi=none", "--job-name=warn"])
        .args([format!("--jobid={job}"), format!("--nodes={nodes}"), format!("--ntasks={nodes}")])
        .arg(format!("--exclude={}", environment::variable("SLURMD_NODENAME").unwrap_or_default()))
        .arg(protocol::current_program()?)
        .args([batch_script::RESUME_VERB, &signal.to_string()]);
    let result = srun.stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    Ok(!result.or_cannot(|| "send the signal to the job's other nodes")?.stdout.is_empty())
}

/// Sends the signal on this node, and prints the id of each process that got it.
fn warn_this_node(signal: i32) -> Result<u8, Failure> {
    for pid in linux::process_tree::signal_checkpoint_targets(
        signal,
        &job_marker(job()?),
        batch_script::VISITOR_VARIABLE,
    ) {
        output::line(pid);
    }
    Ok(0)
}

/// Tells the user, in the log and by a notice, that no process handles the signal.
fn report_unhandled(job: JobId, label: &str, signal: i32) {
    output::message("rota", log_lines::unhandled_signal(label, signal));
    // A node may be unable to reach the daemon. The log has the same message.
    let _ = Client::connect().and_then(|mut client| client.execute(Request::SignalUnhandled(job)));
}

/// Extracts the user's script from the wrapper that Slurm runs, and returns the path of an executable copy.
fn unwrapped(wrapped: &Path, scratch: &Scratch) -> Result<OsString, Failure> {
    let path = scratch.path().join("script");
    let write = || {
        let whole = fs::read(wrapped)?;
        fs::write(&path, batch_script::user_script(&whole))?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o700))
    };
    write().or_cannot(|| format!("write {}", path.display()))?;
    Ok(path.into())
}
