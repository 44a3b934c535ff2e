//! Runs one step, from the request for its resources to its end.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use model::{Bytes, Exit, Failure, Kind, OrFail, Step, TimeRequest};
use protocol::SignalTarget;
use protocol::supervisor::{Command, Message, StepRequest, StepRole};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use slurm_compat::job::{JobOptions, StepResources};

use super::AttachedJob;
use super::plan::{self, StreamEnd};
use super::pmi::PmiServer;
use super::streams::{Inputs, Output, OutputStream, Source};
use super::terminal::Terminal;
use super::viewers::Viewers;
use crate::signals::{Signals, Wakeup};
use crate::{environment, output};

/// A step that a command wants to run in the job that it is attached to.
pub struct StepInvocation<'a> {
    pub program_name: &'static str,
    pub role: StepRole,
    pub options: &'a JobOptions,
    pub command: Vec<Bytes>,
    /// Whether the step gets a terminal of its own.
    pub terminal: bool,
    /// Whether the job was made for this step, which therefore gets all of the job's resources.
    pub has_whole_job: bool,
    /// Whether this is `rota shell` or an SSH connection, which must not look like a task that `srun`
    /// started.
    pub is_session: bool,
}

/// The result of a step.
pub struct StepOutcome {
    /// The worst exit among the tasks. It is a failure too if some of their output was lost.
    pub exit: Exit,
    /// The exit of each task, by its rank.
    pub exits: BTreeMap<u32, Exit>,
    /// Whether a signal to this process ended the step.
    pub interrupted: bool,
}

impl StepOutcome {
    /// Returns the exit to record for a job that was made for one step, or `None` if the job counts as
    /// cancelled. `finished` is `None` if the step could not be run.
    pub fn job_exit(finished: Option<Self>) -> Option<Exit> {
        match finished {
            None => Some(Exit::Code(1)),
            Some(finished) if finished.interrupted && finished.exit != Exit::SUCCESS => None,
            Some(finished) => Some(finished.exit),
        }
    }
}

impl AttachedJob {
    /// Runs a step, forwards its streams and this process's signals, and returns when it has ended.
    pub fn run_step(
        &mut self,
        request: &StepInvocation,
        signals: &mut Signals,
    ) -> Result<StepOutcome, Failure> {
        let mut shape = StepResources::new(
            request.options,
            &self.description.job,
            &self.description.gpus.gpus,
            !request.has_whole_job,
        );
        if request.role != StepRole::Numbered {
            shape.tasks = 1;
        }
        let step = match self.claim(request, &shape, signals)? {
            Ok(step) => step,
            Err(signal) => {
                return Ok(StepOutcome {
                    exit: Exit::Signal(signal as u8),
                    exits: BTreeMap::new(),
                    interrupted: true,
                });
            }
        };
        // This process needs a few descriptors for each task, so it raises its limit. The tasks get the old
        // limit.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        let (mut spec, ends) = plan::step_spec(self, request, &shape, &step)?;
        spec.process.limits.entry("NOFILE".into()).and_modify(|soft| *soft = files.current.unwrap_or(*soft));
        self.attachment.send(&Command::Launch(spec))?;
        let finished = StepOutcome { exit: Exit::SUCCESS, exits: BTreeMap::new(), interrupted: false };
        let mut running = RunningStep {
            request,
            pmi: PmiServer::new(self.description.job.id, &step),
            viewers: Arc::default(),
            step,
            ends,
            inputs: Vec::new(),
            flows: Vec::new(),
            output: None,
            terminal: None,
            stop_at: None,
            finished,
        };
        let followed = running.follow(self, signals);
        let is_output_complete = running.output.take().is_none_or(Output::finish);
        if !is_output_complete && running.finished.exit == Exit::SUCCESS {
            running.finished.exit = Exit::Code(1);
        }
        followed?;
        running.viewers.finish(running.finished.exit.status());
        Ok(running.finished)
    }

    /// Waits until the supervisor grants the step its share of the job. The inner error is the signal that
    /// interrupted the wait.
    fn claim(
        &mut self,
        request: &StepInvocation,
        shape: &StepResources,
        signals: &mut Signals,
    ) -> Result<Result<Step, i32>, Failure> {
        let options = request.options;
        let job = self.description.job.id;
        let time_limit = match options.spec.request.time {
            Some(TimeRequest::Limit(limit)) if !request.has_whole_job => Some(limit),
            _ => None,
        };
        let program = request
            .command
            .first()
            .map(|program| environment::file_name(program.as_os_str()))
            .unwrap_or_default();
        // A nested step overlaps with its parent, since it would wait for the parent's resources for ever.
        let is_nested = self.from_inside && environment::variable("SLURM_STEP_ID").is_some();
        self.attachment.send(&Command::Claim(StepRequest {
            role: request.role,
            name: match request.role {
                StepRole::Interactive => model::StepId::Interactive.to_string(),
                _ if options.spec.name.is_empty() => program,
                _ => options.spec.name.clone(),
            },
            tasks: shape.tasks,
            cpus: shape.cpus,
            gpus: shape.gpus.clone(),
            memory: shape.memory,
            time_limit,
            overlap: options.step.overlap || is_nested || request.role != StepRole::Numbered,
        }))?;
        let mut waited = false;
        let mut give_up_at = None;
        let inform = |text: String| {
            if !options.quiet {
                output::message(request.program_name, text)
            }
        };
        loop {
            match self.next(signals, give_up_at)? {
                Event::Message(Message::Granted(step)) => {
                    if waited {
                        inform(format!("Step created for job {job}"));
                    }
                    return Ok(Ok(step));
                }
                Event::Message(Message::Waiting) => {
                    inform(format!(
                        "Job {job} step creation temporarily disabled, retrying (Requested nodes are busy)"
                    ));
                    waited = true;
                    give_up_at = options.immediate.and_then(|delay| Instant::now().checked_add(delay.into()));
                }
                Event::Message(_) | Event::Signal(libc::SIGWINCH | libc::SIGUSR1 | libc::SIGUSR2) => {}
                Event::Signal(signal) => return Ok(Err(signal)),
                Event::Deadline => {
                    return Err(Failure::new(
                        Kind::Busy,
                        "other steps (srun commands in this job) are using the job's CPUs or GPUs",
                    )
                    .hint("add --overlap to share the CPUs and GPUs with the other steps"));
                }
            }
        }
    }

    /// Waits for a message from the supervisor, a signal, or the deadline `until`.
    fn next(&mut self, signals: &mut Signals, until: Option<Instant>) -> Result<Event, Failure> {
        loop {
            if let Some(message) = self.attachment.take()? {
                return Ok(Event::Message(message));
            }
            let left = until.map(|until| until.saturating_duration_since(Instant::now()));
            match signals.wait(Some(self.attachment.as_fd()), left) {
                Wakeup::Signal(signal) => return Ok(Event::Signal(signal)),
                Wakeup::Readable => self.attachment.fill()?,
                Wakeup::Timeout if left == Some(Duration::ZERO) => return Ok(Event::Deadline),
                Wakeup::Timeout => {}
            }
        }
    }
}

/// Something that happens while this process waits for a step.
enum Event {
    Message(Message),
    Signal(i32),
    Deadline,
}

/// A step that has been launched, with the streams that this process carries for it.
struct RunningStep<'a> {
    request: &'a StepInvocation<'a>,
    step: Step,
    ends: Vec<Vec<StreamEnd>>,
    pmi: Arc<PmiServer>,
    viewers: Arc<Viewers>,
    inputs: Vec<(u32, File)>,
    flows: Vec<OutputStream>,
    output: Option<Output>,
    terminal: Option<Terminal>,
    /// The time at which to stop the step because some of its tasks have ended.
    stop_at: Option<Instant>,
    finished: StepOutcome,
}

impl RunningStep<'_> {
    /// Handles the supervisor's messages and this process's signals until the step ends.
    fn follow(&mut self, attached: &mut AttachedJob, signals: &mut Signals) -> Result<(), Failure> {
        let options = &self.request.options.step;
        loop {
            let command = match attached.next(signals, self.stop_at)? {
                Event::Message(Message::StepEnded(step)) => {
                    self.finished.exit = step.end.map_or(Exit::Code(1), |end| end.exit);
                    return Ok(());
                }
                Event::Message(Message::Streams { task }) => {
                    self.connect(attached, task)?;
                    None
                }
                Event::Message(Message::Notice(text)) => {
                    // A raw terminal doesn't go back to the first column by itself.
                    let carriage_return = if self.terminal.is_some() { "\r" } else { "" };
                    let (program_name, text) = text
                        .split_once(": ")
                        .filter(|(program_name, _)| *program_name == "slurmstepd")
                        .unwrap_or((self.request.program_name, &text));
                    output::to_stderr(carriage_return);
                    output::message(program_name, text);
                    output::to_stderr(carriage_return);
                    None
                }
                Event::Message(Message::TaskEnded { task, exit }) => {
                    self.finished.exits.insert(task, exit);
                    let is_fatal =
                        (options.kill_on_bad_exit && exit != Exit::SUCCESS) || self.pmi.is_active(task);
                    let delay = if is_fatal { Some(model::Span::ZERO) } else { options.wait };
                    let stop_at = delay.and_then(|delay| Instant::now().checked_add(delay.into()));
                    let all_ended = self.finished.exits.len() >= self.step.tasks as usize;
                    self.stop_at =
                        if all_ended { None } else { self.stop_at.into_iter().chain(stop_at).min() };
                    None
                }
                Event::Message(_) => None,
                Event::Deadline => self.stop_at.take().map(|_| Command::StopStep(self.step.id)),
                Event::Signal(signal) => self.forward_signal(signal),
            };
            if let Some(command) = command {
                // This fails if the step has ended meanwhile, which the next message will say.
                let _ = attached.attachment.send(&command);
            }
        }
    }

    /// Returns the supervisor command for a signal that this process has caught. The tasks get the first
    /// Ctrl-C to handle, and the second kills them.
    fn forward_signal(&mut self, signal: i32) -> Option<Command> {
        let send = |signal| Some(Command::Signal(signal, SignalTarget::Step(self.step.id)));
        match signal {
            libc::SIGWINCH => {
                if let Some(terminal) = &self.terminal {
                    terminal.follow_size();
                }
            }
            libc::SIGUSR1 | libc::SIGUSR2 => return send(signal),
            libc::SIGINT => {
                return send(if std::mem::replace(&mut self.finished.interrupted, true) {
                    libc::SIGKILL
                } else {
                    signal
                });
            }
            _ => {
                self.finished.interrupted = true;
                return Some(Command::StopStep(self.step.id));
            }
        }
        None
    }

    /// Takes the descriptors of one task. After the last task, it starts the threads that carry the streams.
    fn connect(&mut self, attached: &mut AttachedJob, task: u32) -> Result<(), Failure> {
        let action = || "connect to the step's input and output";
        for end in self.ends.get_mut(task as usize).map(std::mem::take).unwrap_or_default() {
            let from = File::from(attached.attachment.take_descriptor()?);
            match end {
                StreamEnd::Input => self.inputs.push((task, from)),
                StreamEnd::Output { to, label, is_error } => {
                    self.flows.push(OutputStream::new(Source { rank: task, is_error }, from, to, label))
                }
                StreamEnd::Pmi => self
                    .pmi
                    .serve(task, OwnedFd::from(from).into())
                    .or_cannot(|| "start the PMI server for MPI")?,
                StreamEnd::Terminal => {
                    let to = std::io::stdout().as_fd().try_clone_to_owned().or_cannot(action)?.into();
                    self.terminal = Some(Terminal::take_over(from.try_clone().or_cannot(action)?.into()));
                    self.inputs.push((task, from.try_clone().or_cannot(action)?));
                    self.flows.push(OutputStream::new(
                        Source { rank: task, is_error: false },
                        from,
                        to,
                        None,
                    ));
                }
            }
        }
        if task + 1 == self.step.tasks {
            let inputs = Inputs::start(std::mem::take(&mut self.inputs)).or_cannot(action)?;
            let is_viewable = self.request.role == StepRole::Numbered;
            if is_viewable {
                // The step runs even if it can't be viewed, and `sattach` then says so.
                let _ = self.viewers.listen(&attached.description.job, &self.step, inputs);
            }
            let viewers = self.viewers.clone();
            let observe = move |source, bytes: &[u8]| {
                if is_viewable {
                    viewers.show(source, bytes);
                }
            };
            let flows = std::mem::take(&mut self.flows);
            self.output = Some(Output::start(flows, self.request.program_name, observe).or_cannot(action)?);
        }
        Ok(())
    }
}
