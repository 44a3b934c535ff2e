//! The child processes that call the GPU drivers for the daemon.
//!
//! Each is another copy of Rota, with a socket as its standard input. It reads one [`Task`] from the socket
//! and answers on it. It exits when the other end is closed, even in the middle of a call to the driver.

use std::ffi::CStr;
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use model::{DeviceNumber, Failure, Gpu, OrFail};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use protocol::MessageStream;
use rustix::event::{PollFd, PollFlags, poll};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{device_path, nvidia, reader};

/// The hidden verb that runs [`main`].
pub const VERB: &str = "gpu-driver";
pub(super) const PROCESS_NAME: &CStr = c"rota-gpu-driver";
/// How long a child may take to give its first answer. A driver without persistence mode takes up to three
/// seconds to wake each card.
const WAKING_TIMEOUT: Duration = Duration::from_secs(60);
/// How long dropping a [`DriverProcess`] waits for the child to end. A child that is stuck in the kernel
/// never does.
const ENDING_TIMEOUT: Duration = Duration::from_secs(1);
/// The most children that may be alive at once. A hung driver never lets go of a process that calls it.
const MAX_PROCESSES: usize = 16;

static PROCESSES: AtomicUsize = AtomicUsize::new(0);

/// A function that another thread calls when a child has sent a message.
pub(super) type Alert = Arc<dyn Fn() + Send + Sync>;

/// What a child is started for.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Task {
    /// The child answers with a [`super::Discovery`] of NVIDIA's GPUs.
    Discover,
    /// The child answers with the result of starting CUDA on the GPUs with these UUIDs, or on all that it can
    /// open.
    StartCuda(Option<String>),
    /// The child answers each `()` with a reading of these GPUs. See [`reader`].
    Read { gpus: Vec<Gpu>, uses_nvml: bool },
    /// The child reports each XID of these GPUs. See [`nvidia::events`].
    Listen(Vec<Gpu>),
}

/// Why a child gave no answer. Its text completes a sentence that begins with "the driver".
#[derive(Debug)]
pub(super) enum NoAnswer {
    NotYet,
    Ended(ExitStatus),
    CannotStart(io::Error),
}

impl fmt::Display for NoAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotYet => f.write_str("does not respond"),
            Self::Ended(status) => write!(f, "crashes the process that calls it ({status})"),
            Self::CannotStart(error) => write!(f, "can't be called ({error})"),
        }
    }
}

/// The daemon's end of one child, whose messages are of type `T`. Dropping it ends the child.
pub(super) struct DriverProcess<T> {
    wire: MessageStream,
    messages: Receiver<Result<T, NoAnswer>>,
    started_at: Instant,
}

impl<T: DeserializeOwned + Send + 'static> DriverProcess<T> {
    /// Starts a child for the task. The child cannot open the `hidden` devices.
    pub fn start(task: &Task, hidden: &[DeviceNumber]) -> Result<Self, NoAnswer> {
        Self::start_with_alert(task, hidden, Arc::new(|| ()))
    }

    /// Does the same as [`Self::start`], and calls `alert` after each message has arrived.
    pub fn start_with_alert(task: &Task, hidden: &[DeviceNumber], alert: Alert) -> Result<Self, NoAnswer> {
        let start = || {
            if PROCESSES.load(Ordering::SeqCst) >= MAX_PROCESSES {
                return Err(io::Error::other("earlier calls to the driver have not finished"));
            }
            let (ours, theirs) = UnixStream::pair()?;
            let mut wire = MessageStream::new(ours.try_clone()?);
            let mut incoming = MessageStream::new(ours);
            let mut child = spawn(task, theirs)?;
            let (sender, messages) = channel();
            thread::Builder::new().name("gpu driver".into()).spawn(move || {
                PROCESSES.fetch_add(1, Ordering::SeqCst);
                while let Ok(message) = incoming.receive() {
                    let _ = sender.send(Ok(message));
                    alert();
                }
                let _ = child.kill();
                let _ = sender.send(Err(child.wait().map_or_else(NoAnswer::CannotStart, NoAnswer::Ended)));
                PROCESSES.fetch_sub(1, Ordering::SeqCst);
            })?;
            let hidden: Vec<PathBuf> = hidden.iter().copied().filter_map(device_path).collect();
            wire.send(&(task, hidden))?;
            Ok(Self { wire, messages, started_at: Instant::now() })
        };
        start().map_err(NoAnswer::CannotStart)
    }

    /// Asks a reader for one reading. If the child has ended, the next [`Self::receive`] says so.
    pub fn request_reading(&mut self) {
        let _ = self.wire.send(&());
    }

    /// Returns the child's next message, and waits for it until `deadline` at most.
    pub fn receive(&self, deadline: Instant) -> Result<T, NoAnswer> {
        match self.messages.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(message) => message,
            Err(RecvTimeoutError::Timeout) => Err(NoAnswer::NotYet),
            Err(RecvTimeoutError::Disconnected) => Err(NoAnswer::Ended(ExitStatus::default())),
        }
    }

    /// Returns the time by which the child should have woken the GPUs.
    pub fn waking_deadline(&self) -> Instant {
        self.started_at + WAKING_TIMEOUT
    }

    /// Waits for the one answer of a child that sends only one, and then ends the child.
    pub fn only_answer(self) -> Result<T, NoAnswer> {
        self.receive(self.waking_deadline())
    }
}

impl<T> Drop for DriverProcess<T> {
    /// Waits for the child to end, so that the GPUs are really closed by the time that anyone is told so.
    fn drop(&mut self) {
        let _ = self.wire.stream().shutdown(Shutdown::Both);
        while self.messages.recv_timeout(ENDING_TIMEOUT).is_ok() {}
    }
}

fn spawn(task: &Task, socket: UnixStream) -> io::Result<Child> {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("rota").arg(VERB).current_dir("/").process_group(0);
    command.stdin(OwnedFd::from(socket)).stdout(Stdio::null());
    if let Task::StartCuda(uuids) = task {
        match uuids {
            Some(uuids) => command.env("CUDA_VISIBLE_DEVICES", uuids),
            None => command.env_remove("CUDA_VISIBLE_DEVICES"),
        };
        // Without these, CUDA would connect to any MPS server that it finds in /tmp, and make a cache in the
        // home folder.
        command.env("CUDA_MPS_PIPE_DIRECTORY", "/nonexistent").env("CUDA_CACHE_DISABLE", "1");
    }
    command.spawn()
}

/// Runs the child: reads its task from standard input, and carries it out.
pub fn main() -> Result<(), Failure> {
    let _ = nix::sys::prctl::set_name(PROCESS_NAME);
    let serve = || -> io::Result<()> {
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        let mut wire = MessageStream::new(socket.try_clone()?);
        let (task, hidden): (Task, Vec<PathBuf>) = wire.receive()?;
        // Hiding fails without the right to mount. Even then, the tasks ask only for the GPUs that they were
        // given.
        let _ = hide(&hidden);
        thread::Builder::new().spawn(move || exit_at_hang_up(&socket))?;
        match task {
            Task::Discover => wire.send(&nvidia::discover()),
            Task::StartCuda(_) => wire.send(&nvidia::cuda::start().map(drop)),
            Task::Read { gpus, uses_nvml } => reader::serve(&gpus, uses_nvml, &mut wire),
            Task::Listen(gpus) => nvidia::events::report(&gpus, &mut wire),
        }
    };
    match serve() {
        Err(error) if matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe) => {
            Ok(())
        }
        outcome => outcome.or_cannot(|| "call the GPU driver for the daemon"),
    }
}

fn exit_at_hang_up(socket: &UnixStream) {
    while poll(&mut [PollFd::new(socket, PollFlags::empty())], None).is_err() {}
    // SAFETY: it ends the process at once. `exit` would first run the libraries' handlers, which can hang
    // too.
    unsafe { libc::_exit(0) }
}

/// Keeps this process from opening the devices, by mounting each over itself with `nodev` in a new namespace.
///
/// NVIDIA's libraries open every card that they can, and a card that is open cannot be reset. A device under
/// `nodev` still looks the same, so the libraries do not try to make its node again.
fn hide(devices: &[PathBuf]) -> nix::Result<()> {
    const NONE: Option<&Path> = None;
    if devices.is_empty() {
        return Ok(());
    }
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
    for device in devices.iter().filter(|device| device.exists()) {
        mount(Some(device), device, NONE, MsFlags::MS_BIND, NONE)?;
        mount(NONE, device, NONE, MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_NODEV, NONE)?;
    }
    Ok(())
}
