//! Starting another copy of Rota as `rota supervise`, connected to this process by a socket.
//!
//! The daemon has many threads, so it never forks to do work. It runs its own binary again, with the socket
//! as standard input. This file holds both ends of that: [`Reexec`] in the daemon, and [`connect_to_parent`]
//! in the copy.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use model::{Failure, OrFail};
use protocol::MessageStream;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, waitid};
use serde::{Deserialize, Serialize};

use super::Program;
use crate::cgroup::Cgroup;
use crate::processes;
use crate::user::Identity;

/// The hidden command that the copy is started with.
pub const VERB: &str = "supervise";
/// The action that a failure names when the copy cannot read what its parent sent.
pub const READ_REQUEST: &str =
    "read instructions from the Rota daemon (only the daemon should start this command)";
/// The variables that the copy keeps. The library path is how some machines lead to the GPU's driver.
const INHERITED: [&str; 2] = ["TZ", "LD_LIBRARY_PATH"];

/// The first message to the copy. Both ends are the same binary, so this format may change freely.
#[derive(Serialize, Deserialize)]
enum Opening {
    /// The copy moves into this cgroup. Its next messages are defined by the caller of [`Reexec::start`].
    EnterCgroup(Cgroup),
    /// The copy becomes the user and executes the program. The three standard streams come with the message.
    Exec(Identity, Box<Program>),
}

/// A running copy of Rota that this process started. Dropping it hangs up, and waits for the copy to end.
pub struct Reexec {
    pub wire: MessageStream,
    process: Child,
}

impl Reexec {
    /// Starts a copy that moves into `cgroup` and then waits for a request.
    pub fn start(cgroup: &Cgroup) -> Result<Self, Failure> {
        let mut copy = Self::spawn()?;
        copy.send(&Opening::EnterCgroup(cgroup.clone()), Vec::new())?;
        Ok(copy)
    }

    /// Starts a copy that becomes `user` and executes `program` with these standard streams.
    pub(super) fn exec(user: Identity, program: Program, streams: [OwnedFd; 3]) -> Result<Self, Failure> {
        let mut copy = Self::spawn()?;
        copy.send(&Opening::Exec(user, Box::new(program)), streams.into())?;
        Ok(copy)
    }

    fn spawn() -> Result<Self, Failure> {
        let action = || "start a supervisor process";
        let (ours, theirs) = UnixStream::pair().or_cannot(action)?;
        // This path leads to the running binary even after an upgrade has replaced its file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("rota").arg(VERB).current_dir("/");
        command
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| INHERITED.iter().any(|kept| name == kept)));
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self {
            process: command.spawn().or_cannot(action)?,
            wire: MessageStream::accepting_descriptors(ours),
        })
    }

    /// Sends the copy a message, with file descriptors attached.
    pub fn send(&mut self, message: &impl Serialize, descriptors: Vec<OwnedFd>) -> Result<(), Failure> {
        self.wire.send_with(message, descriptors).or_cannot(|| "send instructions to a supervisor process")
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }

    /// Sends SIGKILL to the copy, but not to its children.
    pub fn kill(&mut self) {
        let _ = self.process.kill();
    }

    /// Waits until the copy ends or `keep_waiting` returns false, kills its process group in both cases, and
    /// returns its exit status. `keep_waiting` is called in a loop, so it should block for a moment.
    pub fn wait_while(mut self, mut keep_waiting: impl FnMut() -> bool) -> Result<u8, Failure> {
        // The process is not reaped until after the kill, so that no other process can have its id.
        let pid = Pid::from_child(&self.process);
        let without_reaping = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        while matches!(waitid(WaitId::Pid(pid), without_reaping), Ok(None)) && keep_waiting() {}
        let _ = rustix::process::kill_process_group(pid, Signal::KILL);
        self.kill();
        Ok(self.process.wait().or_cannot(|| "wait for a command")?.code().unwrap_or(1) as u8)
    }
}

impl Drop for Reexec {
    fn drop(&mut self) {
        // The copy takes a hang-up as the request to end.
        let _ = self.wire.stream().shutdown(std::net::Shutdown::Both);
        let _ = self.process.wait();
    }
}

/// Sets up a copy that has just started, and returns its connection to the daemon. If the daemon only wants a
/// [`Program`] run as a user, this executes the program and does not return.
pub fn connect_to_parent() -> Result<MessageStream, Failure> {
    let action = || READ_REQUEST;
    // Outside the daemon's session, a Ctrl-C or hang-up there does not reach this process.
    let _ = rustix::process::setsid();
    // Whoever started the daemon may have ignored some signals, and users' programs would inherit that.
    for signal in processes::SIGNALS.filter(|signal| *signal != libc::SIGPIPE) {
        processes::restore_signal(signal);
    }
    let _ = nix::sys::prctl::set_name(c"rota-supervisor");
    let mut wire = MessageStream::accepting_descriptors(take_standard_input().or_cannot(action)?);
    match wire.receive().or_cannot(action)? {
        Opening::EnterCgroup(cgroup) => cgroup.enter(false)?,
        Opening::Exec(user, program) => {
            let mut next = || wire.take_descriptor().or_cannot(action);
            program.exec(&user, [next()?, next()?, next()?])?;
        }
    }
    Ok(wire)
}

/// Takes the socket on standard input and leaves `/dev/null` in its place, so that no child inherits the
/// socket.
fn take_standard_input() -> io::Result<UnixStream> {
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
    Ok(socket.into())
}
