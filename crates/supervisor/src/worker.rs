//! Both ends of `rota supervise`: the daemon's handle on a worker process, and that process's `main`.
//!
//! A worker waits for one request. The request makes it a supervisor or a relay, or has it do one thing as a
//! user.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::time::Duration;

use model::{Failure, Kind, OrFail, Span};
use protocol::{MessageStream, supervisor as supervision};
use serde::{Deserialize, Serialize};

use crate::relay::Port;
use crate::runner;
use crate::sandbox::{JobSandbox, ReceivedSandbox};
use crate::spec::LaunchSpec;
use crate::sweep::JobLeftovers;
use crate::user_command::UserCommand;
use linux::cgroup::Cgroup;
use linux::folder_identity::FolderIdentity;
use linux::program::reexec::{self, Reexec};
use linux::user::Identity;

/// How long a file system may take to open a log.
const OPEN_TIMEOUT: Duration = Duration::from_secs(10);

/// What the daemon asks of a worker. `S` is a `LaunchSpec`, which the daemon borrows and the worker owns.
#[derive(Serialize, Deserialize)]
enum Request<S> {
    /// Supervise a job. Nothing starts until the sandbox follows, as a `CleanupRecord` with descriptors.
    Supervise(S),
    /// Remove what a dead supervisor left. A process may survive SIGKILL for `timeout`.
    Sweep { leftovers: JobLeftovers, timeout: Span },
    /// Open a file as a user, and send its descriptor back.
    Open { user: Identity, path: String },
    /// Look at a folder as a user, and send its identity back.
    IdentifyFolder { user: Identity, path: PathBuf },
    /// Relay a user's port. The descriptors are the socket for later daemons, and then the port's listeners.
    Relay { owner: Identity, jobs: PathBuf, daemon: PathBuf },
    /// Execute a command as a user. The descriptors are its three standard streams.
    RunCommand { user: Identity, command: UserCommand },
}

/// The daemon's handle on a `rota supervise` process. Dropping it hangs up, and waits for the process to end.
pub struct Worker {
    process: Reexec,
}

impl Worker {
    /// Starts a worker that moves into `cgroup`, so that it can outlive the daemon's service, and waits for a
    /// request.
    pub fn start(cgroup: &Cgroup) -> Result<Self, Failure> {
        Ok(Self { process: Reexec::start(cgroup)? })
    }

    /// Returns the connection to the worker.
    pub fn wire(&mut self) -> &mut MessageStream {
        &mut self.process.wire
    }

    pub fn is_alive(&mut self) -> bool {
        self.process.is_alive()
    }

    /// Sends the worker the spec of a job. The job does not start until `start_job` is called, which may
    /// never happen.
    pub fn send_spec(&mut self, spec: &LaunchSpec) -> Result<(), Failure> {
        self.send(Request::Supervise(spec), Vec::new())
    }

    /// Has the worker start the job whose spec it has. The job's reports then arrive on [`Self::wire`].
    pub fn start_job(&mut self, sandbox: &JobSandbox) -> Result<(), Failure> {
        self.process.send(&sandbox.cleanup_record, sandbox.descriptors()?)
    }

    /// Tells the supervisor that the job's end is stored, and waits until it has finished with the job's
    /// folder.
    pub fn confirm_end(&mut self) {
        let wire = self.wire();
        if wire.stream().set_write_timeout(None).is_ok()
            && wire.send(&supervision::Command::EndStored).is_ok()
        {
            while wire.receive::<supervision::Message>().is_ok() {}
        }
    }

    /// Makes the worker the relay for `owner`'s port. [`Self::wire`] closes when the relay ends.
    ///
    /// `jobs` holds the job folders, and `daemon` is the daemon's socket. Later daemons connect to `handover`
    /// to get the port.
    pub fn start_relay(
        &mut self,
        owner: Identity,
        jobs: PathBuf,
        daemon: PathBuf,
        port: &Port,
        handover: UnixListener,
    ) -> Result<(), Failure> {
        let descriptors = [handover.into()]
            .into_iter()
            .chain(port.descriptors().or_cannot(|| "pass a port to the relay process")?);
        self.send(Request::Relay { owner, jobs, daemon }, descriptors.collect())
    }

    /// Runs a `rota` command as `user` until it ends or `keep_waiting` returns false, and returns its exit
    /// status. In both cases its process group is killed.
    pub fn run_command(
        user: Identity,
        command: UserCommand,
        streams: [OwnedFd; 3],
        keep_waiting: impl FnMut() -> bool,
    ) -> Result<u8, Failure> {
        let mut worker = Self::start(&Cgroup::default())?;
        worker.send(Request::RunCommand { user, command }, streams.into())?;
        worker.process.wait_while(keep_waiting)
    }

    /// Kills and removes what a dead supervisor left. Returns the processes that survived SIGKILL for
    /// `timeout`.
    pub fn sweep(leftovers: JobLeftovers, timeout: Span) -> Result<Vec<i32>, Failure> {
        let mut worker = Self::start(&Cgroup::default())?;
        worker.send(Request::Sweep { leftovers, timeout }, Vec::new())?;
        worker.wire().receive().or_cannot(|| "clean up after a lost job")
    }

    /// Opens a file for reading with `user`'s rights and no others.
    pub fn open_as(user: Identity, path: &str) -> Result<File, Failure> {
        let action = || format!("open {path}");
        let mut worker = Self::start(&Cgroup::default())?;
        worker.wire().stream().set_read_timeout(Some(OPEN_TIMEOUT)).or_cannot(action)?;
        worker.send(Request::Open { user, path: path.into() }, Vec::new())?;
        let answer = worker.wire().receive::<Result<(), Failure>>().map_err(|_| {
            worker.process.kill();
            Failure::new(Kind::System, format!("cannot open {path}: its file system does not respond"))
        });
        answer??;
        worker.wire().take_descriptor().map(File::from).or_cannot(action)
    }

    /// Looks at a folder with `user`'s rights and no others.
    pub fn identify_folder_as(user: Identity, path: PathBuf) -> Result<FolderIdentity, Failure> {
        let mut worker = Self::start(&Cgroup::default())?;
        let silent = format!("the file system of {} does not respond", path.display());
        worker.wire().stream().set_read_timeout(Some(OPEN_TIMEOUT)).or_cannot(|| "check a folder")?;
        worker.send(Request::IdentifyFolder { user, path }, Vec::new())?;
        worker.wire().receive().map_err(|_| {
            worker.process.kill();
            Failure::new(Kind::System, silent)
        })?
    }

    fn send(&mut self, request: Request<&LaunchSpec>, descriptors: Vec<OwnedFd>) -> Result<(), Failure> {
        self.process.send(&request, descriptors)
    }
}

/// Runs `rota supervise`: reads the daemon's request, and carries it out.
pub fn main() -> Result<(), Failure> {
    let action = || reexec::READ_REQUEST;
    let mut wire = reexec::connect_to_parent()?;
    match wire.receive::<Request<Box<LaunchSpec>>>().or_cannot(action)? {
        Request::Supervise(spec) => {
            let prepared = runner::prepare(&spec)?;
            let sandbox = ReceivedSandbox {
                cleanup_record: wire.receive().or_cannot(action)?,
                listener: wire.take_descriptor().or_cannot(action)?.into(),
                open_tmp: wire.take_descriptor().or_cannot(action)?,
            };
            runner::run(*spec, prepared, sandbox, wire)
        }
        Request::Sweep { leftovers, timeout } => {
            wire.send(&leftovers.sweep(timeout)).or_cannot(|| "answer the daemon")
        }
        Request::Relay { owner, jobs, daemon } => {
            let handover = wire.take_descriptor().or_cannot(action)?;
            Port::received(&mut wire).relay(&owner, jobs, daemon, handover.into())
        }
        Request::RunCommand { user, command } => {
            let mut next = || wire.take_descriptor().or_cannot(action);
            command.run(&user, [next()?, next()?, next()?])
        }
        Request::IdentifyFolder { user, path } => {
            wire.send(&user.switch_to().map(|()| FolderIdentity::of(&path))).or_cannot(|| "answer the daemon")
        }
        Request::Open { user, path } => {
            let (answer, descriptors) = match user.switch_to().and_then(|()| protocol::open_log(&path)) {
                Ok(file) => (Ok(()), vec![file.into()]),
                Err(failure) => (Err(failure), Vec::new()),
            };
            wire.send_with(&answer, descriptors).or_cannot(|| "answer the daemon")
        }
    }
}
