//! The protocol on the socket of a job's supervisor.
//!
//! A supervisor keeps running its old binary through an upgrade, so these messages pass between different
//! releases. The supervisor greets each connection with its protocol version, and later releases must go on
//! speaking the old versions.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use model::{
    Bytes, Ending, Environment, Exit, Failure, GpuAccess, InheritedContext, Job, Kind, Memory, OrFail, Pause,
    PauseFailure, PauseReadiness, Period, Span, StartProblem, Step, StepId, StopReason, UsageSample,
};
use serde::{Deserialize, Serialize};

use crate::{MessageStream, SignalTarget, socket};

/// The version of the supervisor's protocol.
pub const PROTOCOL_VERSION: u32 = 1;
/// The environment variable that holds the socket's path inside a job, so that steps can start even while the
/// daemon is down.
pub const SOCKET_VARIABLE: &str = "ROTA_JOB_SOCKET";

/// A message from the daemon or from a client to a supervisor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// Sent by the daemon to ask for every report so far, and for each later one.
    #[serde(rename = "follow")]
    Follow,
    /// Sent by the daemon to stop the job.
    #[serde(rename = "stop")]
    Stop(StopReason),
    /// Sent by the daemon to set the time limit, which is counted from the job's start.
    #[serde(rename = "set_limit")]
    SetLimit(Span),
    /// The daemon has stored the job's end, so the supervisor need not write it to its journal. A daemon that
    /// only hangs up may have died.
    #[serde(rename = "stay")]
    EndStored,
    #[serde(rename = "signal")]
    Signal(i32, SignalTarget),
    #[serde(rename = "stop_step")]
    StopStep(StepId),
    /// Asks for the job's [`Description`].
    #[serde(rename = "describe")]
    Describe,
    /// Asks for the running steps, with fresh measurements.
    #[serde(rename = "measure")]
    Measure,
    /// Makes the connection the owner of an interactive job: the job ends if the connection closes.
    #[serde(rename = "own")]
    Own,
    /// Ends the job that the connection owns, with this exit status or else as cancelled.
    #[serde(rename = "release")]
    Release(Option<Exit>),
    /// Asks for resources for a step. The reply comes once enough of the job's resources are free. The step
    /// is stopped if the connection closes.
    #[serde(rename = "claim")]
    Claim(StepRequest),
    /// Starts the step that was granted.
    #[serde(rename = "launch")]
    Launch(StepSpec),
    /// Sent by a process of the job to report that its work is saved, just before it asks the daemon to
    /// requeue the job.
    #[serde(rename = "saved")]
    Saved,
    /// Sent by the daemon to pause the job, or to make the pause with that number last longer. Only a
    /// supervisor that has sent [`Report::Readiness`] understands this and [`Self::Resume`].
    #[serde(rename = "pause")]
    Pause(Box<PauseOrder>),
    /// Sent by the daemon to end the pause with this number.
    #[serde(rename = "resume")]
    Resume(usize),
}

/// What a supervisor is told about a pause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PauseOrder {
    /// The number of earlier pauses in this attempt. It lets the daemon repeat an order without harm.
    #[serde(rename = "number")]
    pub number: usize,
    #[serde(rename = "pause")]
    pub pause: Pause,
    /// The line for the job's log.
    #[serde(rename = "notice")]
    pub notice: String,
    /// The time after which a swap, out or back, is given up.
    #[serde(rename = "swap_timeout")]
    pub swap_timeout: Span,
}

/// The kind of step that a client asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StepRole {
    /// An ordinary step, which gets the next number.
    #[serde(rename = "numbered")]
    Numbered,
    /// A numbered step of one task, which shares the job's resources with all other steps.
    #[serde(rename = "shared")]
    Shared,
    /// The interactive shell of the job. It is numbered unless it is the job's first step.
    #[serde(rename = "interactive")]
    Interactive,
    /// The command that the job was allocated for. It is numbered unless it is the job's first step.
    #[serde(rename = "command")]
    Command,
}

/// The resources that a step needs from its job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepRequest {
    #[serde(rename = "role")]
    pub role: StepRole,
    #[serde(rename = "name")]
    pub name: String,
    #[serde(rename = "tasks")]
    pub tasks: u32,
    #[serde(rename = "cpus")]
    pub cpus: u32,
    /// The number of GPUs, and the indices of the GPUs to choose from. With `None` the step shares all of the
    /// job's GPUs.
    #[serde(rename = "gpus")]
    pub gpus: Option<(u32, Vec<u32>)>,
    #[serde(rename = "memory")]
    pub memory: Option<Memory>,
    #[serde(rename = "time_limit")]
    pub time_limit: Option<Span>,
    /// Whether the step neither waits for other steps nor makes them wait.
    #[serde(rename = "overlap")]
    pub overlap: bool,
}

/// The target of one standard stream of a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    #[serde(rename = "null")]
    Null,
    /// A pipe, whose other end the client gets.
    #[serde(rename = "pipe")]
    Pipe,
    /// A file that is opened as the job's owner. Missing folders are made.
    #[serde(rename = "file")]
    File {
        #[serde(rename = "path")]
        path: String,
        #[serde(rename = "truncate")]
        truncate: bool,
    },
    /// The same target as standard output.
    #[serde(rename = "merged")]
    Merged,
}

/// The targets of a task's three standard streams.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Streams {
    /// A pseudo-terminal, whose master side the client gets.
    #[serde(rename = "terminal")]
    Terminal {
        #[serde(rename = "rows")]
        rows: u16,
        #[serde(rename = "columns")]
        columns: u16,
    },
    /// One target each for input, output and error.
    #[serde(rename = "separate")]
    Separate([Stream; 3]),
}

/// The command and the streams of one task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskSpec {
    #[serde(rename = "arguments")]
    pub arguments: Vec<Bytes>,
    /// Variables that are set in addition to those of the step.
    #[serde(rename = "environment")]
    pub environment: Environment,
    #[serde(rename = "streams")]
    pub streams: Streams,
    /// Whether the task gets a socket at [`Self::PMI_DESCRIPTOR`]. The client gets its other end, after the
    /// ends of the streams.
    #[serde(rename = "pmi", default, skip_serializing_if = "std::ops::Not::not")]
    pub has_pmi_socket: bool,
}

impl TaskSpec {
    pub const PMI_DESCRIPTOR: i32 = 4;
}

/// The tasks that a step starts, and the settings that they share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepSpec {
    #[serde(rename = "work_dir")]
    pub work_dir: String,
    #[serde(rename = "process")]
    pub process: InheritedContext,
    #[serde(rename = "tasks")]
    pub tasks: Vec<TaskSpec>,
}

/// What a client needs to know to start steps.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobDescription {
    #[serde(rename = "job")]
    pub job: Job,
    /// The variables that every process of the job gets.
    #[serde(rename = "variables")]
    pub variables: Environment,
    #[serde(rename = "gpus")]
    pub gpus: GpuAccess,
    /// Whether the supervisor knows [`TaskSpec::has_pmi_socket`]. Those of earlier releases don't.
    #[serde(rename = "pmi", default, skip_serializing_if = "std::ops::Not::not")]
    pub supports_pmi: bool,
}

/// An event that the daemon records. The supervisor may send a report more than once, and soon writes it to
/// the job's journal too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "a job has few reports")]
pub enum Report {
    #[serde(rename = "launched")]
    Launched,
    #[serde(rename = "step")]
    Step(Step),
    #[serde(rename = "stopping")]
    Stopping(StopReason),
    #[serde(rename = "ended")]
    Ended {
        #[serde(rename = "ending")]
        ending: Ending,
        /// Whether the job was interrupted before it was done: by its time limit, by the signal before that
        /// limit, or by a shutdown.
        #[serde(rename = "unfinished")]
        unfinished: bool,
    },
    /// No process of a resumable job handled the warning signal.
    #[serde(rename = "signal_unhandled")]
    SignalUnhandled,
    /// Sent in place of an ending when the job could not start. Nothing of the job has run, and only its
    /// folder is left.
    #[serde(rename = "not_started")]
    NotStarted(StartProblem),
    /// The job can be paused from now on, or what its supervisor has said about that has changed.
    #[serde(rename = "readiness")]
    Readiness(PauseReadiness),
    /// The pause with this number has begun, and the job takes this much main memory meanwhile.
    #[serde(rename = "paused")]
    Paused {
        #[serde(rename = "number")]
        number: usize,
        #[serde(rename = "memory")]
        memory: Memory,
    },
    /// The pause with this number is over, or could not begin. The job's clock stood still for `period`.
    #[serde(rename = "resumed")]
    Resumed {
        #[serde(rename = "number")]
        number: usize,
        #[serde(rename = "period")]
        period: Period,
        #[serde(rename = "failure")]
        failure: Option<PauseFailure>,
    },
}

/// A message from a supervisor to the daemon or to a client.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message {
    #[serde(rename = "greeting")]
    Greeting {
        #[serde(rename = "protocol")]
        protocol: u32,
    },
    #[serde(rename = "refused")]
    Refused(Failure),
    #[serde(rename = "reports")]
    Reports(Vec<Report>),
    /// The job's current use of resources, which is sent to the daemon every few seconds.
    #[serde(rename = "gauge")]
    Usage(UsageSample),
    #[serde(rename = "description")]
    Description(Box<JobDescription>),
    /// Each running step, with the ids of its processes.
    #[serde(rename = "measured")]
    Measured(Vec<(Step, Vec<i32>)>),
    /// The reply to [`Command::Own`].
    #[serde(rename = "owned")]
    Owned,
    /// The claimed step has to wait for other steps.
    #[serde(rename = "waiting")]
    Waiting,
    /// The claimed step has its resources, and can be launched.
    #[serde(rename = "granted")]
    Granted(Step),
    /// This message carries the file descriptor of the task's terminal, or of each of its pipes in order.
    #[serde(rename = "streams")]
    Streams {
        #[serde(rename = "task")]
        task: u32,
    },
    /// A line for the user: a task could not start, or the step is being stopped.
    #[serde(rename = "notice")]
    Notice(String),
    #[serde(rename = "task_ended")]
    TaskEnded {
        #[serde(rename = "task")]
        task: u32,
        #[serde(rename = "exit")]
        exit: Exit,
    },
    #[serde(rename = "step_ended")]
    StepEnded(Step),
    /// The answer of an earlier release to [`Command::EndStored`]. The daemon reads it, and ignores it.
    #[serde(rename = "free")]
    Free,
}

/// A client's connection to a supervisor.
pub struct SupervisorClient {
    wire: MessageStream,
}

impl SupervisorClient {
    /// Connects to the supervisor at `path`, and checks that it speaks this version of the protocol.
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let stream = socket::connect(path).map_err(|error| match error.kind() {
            std::io::ErrorKind::PermissionDenied => {
                Failure::new(Kind::Denied, "the job belongs to another user")
            }
            _ => supervisor_gone(error),
        })?;
        let mut attachment = Self { wire: MessageStream::accepting_descriptors(stream) };
        match attachment.receive()? {
            Message::Greeting { protocol: PROTOCOL_VERSION } => Ok(attachment),
            _ => Err(Failure::new(
                Kind::Unsupported,
                "the job was started by a different version of Rota, so this command can't connect to it",
            )
            .hint(
                "Rota was probably upgraded while the job was running; start a new job, or use the earlier \
                 version of the rota program",
            )),
        }
    }

    pub fn send(&mut self, command: &Command) -> Result<(), Failure> {
        self.wire.send(command).map_err(supervisor_gone)
    }

    /// Waits for the next message. A refusal is returned as an error.
    pub fn receive(&mut self) -> Result<Message, Failure> {
        loop {
            if let Some(message) = self.take()? {
                return Ok(message);
            }
            self.fill()?;
        }
    }

    /// Reads from the socket once, into the buffer that [`Self::take`] takes messages from.
    pub fn fill(&mut self) -> Result<(), Failure> {
        self.wire.fill().map_err(supervisor_gone)
    }

    /// Returns the next message if all of it has been read. A refusal is returned as an error.
    pub fn take(&mut self) -> Result<Option<Message>, Failure> {
        match self.wire.take().or_cannot(|| "read a message from the Rota process that runs the job")? {
            Some(Message::Refused(failure)) => Err(failure),
            message => Ok(message),
        }
    }

    /// Returns the next file descriptor that the supervisor has sent.
    pub fn take_descriptor(&mut self) -> Result<OwnedFd, Failure> {
        self.wire.take_descriptor().or_cannot(|| "receive a task's input and output streams")
    }
}

impl AsFd for SupervisorClient {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wire.as_fd()
    }
}

fn supervisor_gone(error: std::io::Error) -> Failure {
    Failure::new(Kind::AlreadyEnded, format!("the Rota process that ran the job has ended: {error}"))
        .hint("run `rota why JOB` to see what happened to the job")
}
