//! Finding and running other programs, as this process's user or as another, with a timeout.

pub mod reexec;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use model::{Bytes, Failure, InheritedContext, OrFail};
use nix::sys::resource::{getrlimit, setrlimit};
use rustix::fs::{MemfdFlags, memfd_create};
use serde::{Deserialize, Serialize};

use self::reexec::Reexec;
use crate::user::Identity;

/// The most bytes that are read from each stream of a program that runs as a user, who could make it print
/// without end.
const MAX_USER_OUTPUT: u64 = 1 << 20;
/// The `PATH` of a user's process that was given none.
pub const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const SYSTEM_FOLDERS: [&str; 4] = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin"];

/// A program to run, with its arguments and surroundings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Program {
    pub path: PathBuf,
    pub arguments: Vec<Bytes>,
    /// The program's whole environment. The umask and the limits apply only when it runs as a user.
    pub process: InheritedContext,
    /// The program's working folder when it runs as a user. If it cannot enter this folder, it runs in `/`.
    pub folder: String,
    /// Folders to make first when it runs as a user, if they are missing.
    pub folders: Vec<String>,
}

/// What a program printed, and how it ended.
pub struct Output {
    /// The exit status, or `None` if the program was killed for taking too long.
    pub status: Option<u8>,
    /// The program's standard output.
    pub stdout: String,
    /// The program's standard error.
    pub stderr: String,
}

impl Program {
    pub fn new(path: &Path, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let arguments = arguments.into_iter().map(|word| word.as_ref().to_owned().into()).collect();
        Self {
            path: path.into(),
            arguments,
            process: InheritedContext { umask: 0o022, ..InheritedContext::default() },
            ..Self::default()
        }
    }

    /// Runs the program as `user` with this input, and returns its output. It is killed after `timeout`.
    ///
    /// With no `user` it runs with this process's rights, so no user may have chosen any part of it. Its
    /// streams are files and not pipes, so that a daemon which it leaves behind cannot keep this call
    /// waiting.
    pub fn output(self, user: Option<Identity>, input: &[u8], timeout: Duration) -> Result<Output, Failure> {
        let name = self.path.clone();
        let deadline = Instant::now() + timeout;
        let max_bytes = user.as_ref().map_or(u64::MAX, |_| MAX_USER_OUTPUT);
        let action = || format!("run {}", name.display());
        let input_file = memory_file(input).or_cannot(action)?;
        let text = memory_file(b"").or_cannot(action)?;
        let errors = memory_file(b"").or_cannot(action)?;
        let copy = |file: &File| file.try_clone().map(OwnedFd::from).or_cannot(action);
        let streams = [input_file.into(), copy(&text)?, copy(&errors)?];
        let mut pause = Duration::from_micros(500);
        let mut is_late = false;
        let mut keep_waiting = || {
            pause = (pause + pause / 8).min(Duration::from_millis(50));
            std::thread::sleep(pause);
            is_late = Instant::now() > deadline;
            !is_late
        };
        let status = match user {
            Some(user) => Reexec::exec(user, self, streams)?.wait_while(keep_waiting)?,
            None => {
                let mut child =
                    self.command(streams).current_dir("/").process_group(0).spawn().or_cannot(action)?;
                while child.try_wait().or_cannot(action)?.is_none() && keep_waiting() {}
                let _ = child.kill();
                child.wait().or_cannot(action)?.code().unwrap_or(1) as u8
            }
        };
        let read = |mut file: File| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.take(max_bytes).read_to_end(&mut bytes)).or_cannot(action)?;
            Ok::<_, Failure>(
                String::from_utf8(bytes)
                    .unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into()),
            )
        };
        Ok(Output { status: (!is_late).then_some(status), stdout: read(text)?, stderr: read(errors)? })
    }

    /// Runs the program as `user` in the background, with `stream` as its input and output. It is killed once
    /// the other end of `stream` is closed.
    pub fn spawn_on_stream(self, user: Identity, stream: UnixStream) -> Result<(), Failure> {
        let name = self.path.clone();
        let action = || format!("run {}", name.display());
        let copy = || stream.try_clone().map(OwnedFd::from).or_cannot(action);
        let streams =
            [copy()?, copy()?, File::options().write(true).open("/dev/null").or_cannot(action)?.into()];
        let run = move || {
            let keep_waiting = || {
                let mut hang_up = [rustix::event::PollFd::new(&stream, rustix::event::PollFlags::empty())];
                rustix::event::poll(
                    &mut hang_up,
                    Some(&rustix::event::Timespec { tv_sec: 0, tv_nsec: 500_000_000 }),
                ) != Ok(1)
            };
            Reexec::exec(user, self, streams)?.wait_while(keep_waiting)
        };
        std::thread::Builder::new().spawn(run).map(drop).or_cannot(action)
    }

    fn command(&self, streams: [OwnedFd; 3]) -> Command {
        let [input, output, errors] = streams.map(Stdio::from);
        let mut command = Command::new(&self.path);
        let variables = self.process.environment.iter().map(|(name, value)| (name, value.as_os_str()));
        command.args(self.arguments.iter().map(Bytes::as_os_str)).env_clear().envs(variables);
        command.stdin(input).stdout(output).stderr(errors);
        command
    }

    /// Becomes `user` and executes the program. This runs in a [`Reexec`], and returns only on failure.
    fn exec(self, user: &Identity, streams: [OwnedFd; 3]) -> Result<(), Failure> {
        // From here on, an error message goes where the caller reads it.
        nix::unistd::dup2_stderr(&streams[2]).or_cannot(|| "redirect the program's error output")?;
        user.switch_to()?;
        apply_umask_and_limits(&self.process);
        let _ = std::env::set_current_dir(&self.folder);
        // If a folder cannot be made, the program itself will report that.
        for folder in &self.folders {
            let _ = std::fs::create_dir_all(folder);
        }
        Err(self.command(streams).exec()).or_cannot(|| format!("run {}", self.path.display()))
    }
}

/// Returns a file in memory that holds `content`, ready to be read from its start.
fn memory_file(content: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("stream", MemfdFlags::CLOEXEC)?);
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}

/// Gives this process the submitter's umask and resource limits.
fn apply_umask_and_limits(process: &InheritedContext) {
    rustix::process::umask(rustix::fs::Mode::from_bits_truncate(process.umask & 0o777));
    apply_limits(process);
}

/// Gives this process the submitter's soft resource limits, as far as its hard limits allow.
pub fn apply_limits(process: &InheritedContext) {
    for &(name, resource) in protocol::RESOURCE_LIMITS {
        // Unless the submitter passed their own limit on, a job may lock as much memory as the daemon may.
        let wanted = process.limits.get(name).copied().or((name == "MEMLOCK").then_some(u64::MAX));
        if let (Some(soft), Ok((_, hard))) = (wanted, getrlimit(resource)) {
            let _ = setrlimit(resource, soft.min(hard), hard);
        }
    }
}

/// Looks for a program on `PATH`, and then in the system's folders. Links to Rota, such as its own `sbatch`,
/// do not count.
pub fn find(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path)
        .filter(|folder| folder.is_absolute())
        .chain(SYSTEM_FOLDERS.map(PathBuf::from));
    folders.map(|folder| folder.join(name)).find(|path| path.is_file() && !leads_to_rota(path))
}

/// Returns whether the path leads to this program or to another copy of Rota. For most links, reading the
/// link is enough to tell.
pub fn leads_to_rota(path: &Path) -> bool {
    let is_rota =
        |real: PathBuf| real.ends_with("rota") || std::env::current_exe().is_ok_and(|own| own == real);
    path.read_link().is_ok_and(|target| target.ends_with("rota")) || path.canonicalize().is_ok_and(is_rota)
}
