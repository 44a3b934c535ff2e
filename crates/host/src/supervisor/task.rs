//! Starting one process of a job: into its cgroup, then as its owner, and only then near any path
//! that the owner chose.

use std::convert::Infallible;
use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use api::supervisor::{StepOrder, Stream, Streams, TaskOrder};
use model::{Bytes, Exit, Failure, Kind, OrFail};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Pid, dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::pty::OpenptFlags;

use super::fork::{close_from, fork};
use super::variables::Variables;
use crate::cgroup::Cgroup;
use crate::user::Identity;

/// What all the tasks of a step share.
pub(super) struct Launch<'a> {
    pub owner: &'a Identity,
    pub cgroup: &'a Cgroup,
    pub cores: &'a [u32],
    pub order: &'a StepOrder,
    /// Holds Rota's `srun` and the rest, for jobs whose `PATH` has none or another's.
    pub commands: &'a Path,
    /// `srun` exits with the error's number when a program can't be run, and a shell with 126 or 127.
    pub exits_with_errno: bool,
    pub is_script: bool,
    pub own_network: bool,
}

pub(super) struct Task {
    pub pid: i32,
    pub exit: Option<Exit>,
    /// Closed by the `exec`. Whatever it carries before that says why the task could not start.
    pub starting: Option<PipeReader>,
}

impl Task {
    /// Reads [`Self::starting`], which must be readable or at its end.
    pub fn start_failure(&mut self) -> Option<String> {
        let mut said = [0; 4096];
        let length = self.starting.take()?.read(&mut said).ok().filter(|length| *length > 0)?;
        Some(String::from_utf8_lossy(&said[..length]).into())
    }
}

/// The ends of a task's pipes or terminal.
#[derive(Default)]
pub(super) struct Ends {
    task: [Option<OwnedFd>; 3],
    pub client: Vec<OwnedFd>,
    /// The supervisor's own copies, so that a task can still save its work once its client is gone.
    pub kept: Vec<OwnedFd>,
}

impl Ends {
    /// They are the owner's, or else opening `/dev/stdout` would fail in the job.
    fn open(streams: &Streams, owner: &Identity) -> io::Result<Self> {
        let mut ends = Self::default();
        match streams {
            Streams::Terminal { rows, columns } => {
                let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
                let master = rustix::pty::openpt(flags)?;
                rustix::pty::unlockpt(&master)?;
                let size =
                    rustix::termios::Winsize { ws_row: *rows, ws_col: *columns, ws_xpixel: 0, ws_ypixel: 0 };
                rustix::termios::tcsetwinsize(&master, size)?;
                let terminal = rustix::pty::ioctl_tiocgptpeer(&master, flags)?;
                fchown(&terminal, Some(owner.uid.0), None)?;
                ends.task = [Some(terminal.try_clone()?), Some(terminal.try_clone()?), Some(terminal)];
                ends.kept.push(master.try_clone()?);
                ends.client.push(master);
            }
            Streams::Separate(streams) => {
                for (number, _) in streams.iter().enumerate().filter(|(_, stream)| **stream == Stream::Pipe) {
                    let (reader, writer) = io::pipe()?;
                    fchown(&reader, Some(owner.uid.0), None)?;
                    if number == 0 {
                        ends.task[0] = Some(reader.into());
                        ends.client.push(writer.into());
                    } else {
                        ends.task[number] = Some(writer.into());
                        ends.kept.push(reader.try_clone()?.into());
                        ends.client.push(reader.into());
                    }
                }
            }
        }
        Ok(ends)
    }
}

/// Why a task could not start, and the status to exit with.
struct Stillborn(Failure, i32);

impl From<Failure> for Stillborn {
    fn from(failure: Failure) -> Self {
        Self(failure, 1)
    }
}

impl Launch<'_> {
    pub fn spawn(&self, task: &TaskOrder) -> Result<(Task, Ends), Failure> {
        let mut ends =
            Ends::open(&task.streams, self.owner).or_cannot(|| "make a task's pipes or terminal")?;
        let (starting, report) = io::pipe().or_cannot(|| "make a pipe")?;
        let (supervisor, variables) = (std::process::id(), Variables::of(self, task));
        let pid = fork(self.cgroup.unified_dir().as_ref(), |born_in_unified| {
            let mut report = keep_only(report, &ends);
            let Err(Stillborn(failure, status)) =
                self.become_task(task, variables, born_in_unified, supervisor);
            let _ = report.write_all(failure.to_string().as_bytes());
            status
        });
        ends.task = Default::default();
        Ok((Task { pid: pid.or_cannot(|| "start a task")?, exit: None, starting: Some(starting) }, ends))
    }

    fn become_task(
        &self,
        task: &TaskOrder,
        variables: Variables,
        born_in_unified: bool,
        supervisor: u32,
    ) -> Result<Infallible, Stillborn> {
        self.cgroup.enter(born_in_unified)?;
        rustix::process::setsid().or_cannot(|| "start a session")?;
        if let Streams::Terminal { .. } = task.streams {
            rustix::process::ioctl_tiocsctty(io::stdin()).or_cannot(|| "take the terminal")?;
        }
        self.pin();
        if self.own_network {
            crate::network::isolate()?;
        }
        self.owner.assume()?;
        // Changing user clears this, so it comes after.
        nix::sys::prctl::set_pdeathsig(Signal::SIGKILL).or_cannot(|| "follow the supervisor")?;
        if std::os::unix::process::parent_id() != supervisor {
            return Err(Failure::new(Kind::System, "the supervisor died").into());
        }
        // These two are all that the supervisor has changed, and that `exec` would keep.
        crate::processes::restore_signal(libc::SIGPIPE);
        let _ = SigSet::empty().thread_set_mask();

        let StepOrder { work_dir, process, .. } = self.order;
        rustix::process::umask(rustix::fs::Mode::from_bits_truncate(process.umask & 0o777));
        std::env::set_current_dir(work_dir).or_cannot(|| format!("enter the working folder {work_dir}"))?;
        if let Streams::Separate(streams) = &task.streams {
            redirect(streams)?;
        }
        crate::program::take_limits(process);
        Err(self.exec(&task.arguments, variables))
    }

    /// Without a cpuset this is all the pinning there is. A core that has gone offline is no reason to fail.
    fn pin(&self) {
        let mut set = CpuSet::new();
        if self.cores.iter().filter(|&&core| set.set(core as usize).is_ok()).count() > 0 {
            let _ = sched_setaffinity(Pid::from_raw(0), &set);
        }
    }

    fn exec(&self, arguments: &[Bytes], variables: Variables) -> Stillborn {
        let Some((program, arguments)) = arguments.split_first() else {
            return Failure::new(Kind::Input, "no command was given").into();
        };
        let Err(error) = replace_process(program, arguments, variables, self.commands);
        let status = match error.raw_os_error() {
            Some(number) if self.exits_with_errno => number,
            Some(libc::ENOENT) => 127,
            _ => 126,
        };
        let Err(failure) = Err::<Infallible, _>(error).or_cannot(|| format!("run {}", program.lossy()));
        // People who submit scripts look in the log first. Every other client shows the cause itself.
        if self.is_script {
            let _ = writeln!(io::stderr(), "rota: {failure} (the script's #! line names it)");
        }
        Stillborn(failure, status)
    }
}

/// In the child: puts the task's ends in place, and closes all else but `report`.
fn keep_only(report: PipeWriter, ends: &Ends) -> PipeWriter {
    const REPORT: i32 = 3;
    // SAFETY: the child never returns to the code that owns the descriptors replaced and closed
    // here. None of the sources is 0 to 3: those were all taken when the supervisor started.
    unsafe {
        for (number, end) in (0..).zip(&ends.task) {
            if let Some(end) = end {
                libc::dup2(end.as_raw_fd(), number);
            }
        }
        libc::dup3(report.as_raw_fd(), REPORT, libc::O_CLOEXEC);
        std::mem::forget(report);
        close_from(REPORT + 1);
        PipeWriter::from_raw_fd(REPORT)
    }
}

fn redirect([input, output, error]: &[Stream; 3]) -> Result<(), Failure> {
    let action = || "redirect a stream";
    if let Stream::File { path, .. } = input {
        dup2_stdin(File::open(path).or_cannot(|| format!("open the input {path}"))?).or_cannot(action)?;
    }
    if let Stream::File { path, truncate } = output {
        dup2_stdout(open_log(path, *truncate)?).or_cannot(action)?;
    }
    match error {
        Stream::File { path, truncate } => dup2_stderr(open_log(path, *truncate)?).or_cannot(action),
        Stream::Merged => dup2_stderr(io::stdout()).or_cannot(action),
        // The supervisor's own streams, which the task inherits, are /dev/null.
        Stream::Null | Stream::Pipe => Ok(()),
    }
}

/// Always in append mode, so that several writers don't overwrite each other.
pub(super) fn open_log(path: &str, truncate: bool) -> Result<File, Failure> {
    let flags = libc::O_NOCTTY | if truncate { libc::O_TRUNC } else { 0 };
    let open = || File::options().append(true).create(true).custom_flags(flags).open(path);
    let opened = open().or_else(|error| match Path::new(path).parent() {
        Some(folder) if error.kind() == io::ErrorKind::NotFound => {
            fs::create_dir_all(folder).and_then(|()| open())
        }
        _ => Err(error),
    });
    opened.or_cannot(|| format!("write the log {path}"))
}

fn replace_process(
    program: &Bytes,
    arguments: &[Bytes],
    variables: Variables,
    commands: &Path,
) -> io::Result<Infallible> {
    let (environment, path) = variables.complete(commands)?;
    let file = find_program(program.as_os_str(), path.as_os_str()).ok_or(nix::Error::ENOENT)?;
    let words = [program].into_iter().chain(arguments).map(|word| CString::new(&word.0[..]));
    let words: Vec<CString> = words.collect::<Result<_, _>>()?;
    // This one has a shell run a file without a `#!` line.
    Ok(nix::unistd::execvpe(&CString::new(file.as_os_str().as_bytes())?, &words, &environment)?)
}

/// Looks on `PATH` and then, like srun, in the working folder. `execvp` would blame permissions
/// for a missing program whenever a folder on `PATH` can't be read.
fn find_program(name: &OsStr, path: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(name.into());
    }
    let folders = std::env::split_paths(path);
    let is_program =
        |path: &PathBuf| path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    let here = || Some(Path::new(".").join(name)).filter(|path| path.is_file());
    folders.map(|folder| Path::new(".").join(folder).join(name)).find(is_program).or_else(here)
}
