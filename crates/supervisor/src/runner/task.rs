//! Starting one process of a job. The child first enters the job's cgroup, then becomes the owner, and only
//! then touches any path that the owner chose.

use std::convert::Infallible;
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::fchown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use model::{Bytes, Exit, Failure, JobSpec, Kind, OrFail, ProblemScope};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Pid, dup2_stderr, dup2_stdin, dup2_stdout};
use protocol::supervisor::{StepSpec, Stream, Streams, TaskSpec};
use rustix::pty::OpenptFlags;

use super::log::open_log;
use super::variables::Variables;
use crate::folder::JobFolder;
use crate::fork::{close_all_but, fork};
use linux::cgroup::Cgroup;
use linux::user::Identity;

/// Starts the tasks of one step, and holds what they have in common.
pub(super) struct TaskLauncher<'a> {
    pub owner: &'a Identity,
    pub spec: &'a JobSpec,
    pub cgroup: &'a Cgroup,
    pub cores: &'a [u32],
    pub step_spec: &'a StepSpec,
    /// The folder with Rota's `srun` and its other commands, for jobs whose `PATH` has no `srun` or a
    /// different one.
    pub commands: &'a Path,
    /// Whether a task whose program cannot be run exits with the errno, as under `srun`. Otherwise it exits
    /// with 126 or 127, as a shell does.
    pub exits_with_errno: bool,
    pub is_batch: bool,
    pub is_script: bool,
    /// The job's folder, if the job may not be marked as started yet. The child does the marking, because
    /// that can hang.
    pub unmarked_folder: Option<&'a JobFolder>,
    pub own_network: bool,
    pub has_private_log: bool,
    /// A line to write to standard error before the program runs.
    pub first_line: Option<String>,
}

/// One process that the supervisor started for a step.
pub(super) struct Task {
    pub pid: i32,
    pub exit: Option<Exit>,
    /// A pipe that a successful `exec` closes. If the task cannot start, it writes the reason there instead.
    pub start_pipe: Option<PipeReader>,
}

/// Why a task could not start.
pub(super) struct StartFailure {
    pub cause: String,
    /// Which jobs the problem affects, if the cause is the machine's and not the job's own.
    pub affected: Option<ProblemScope>,
    /// The status with which the child exits.
    status: i32,
}

impl StartFailure {
    /// On the pipe, the first byte is the index of [`Self::affected`] in this list, and the cause follows.
    const AFFECTED: [Option<ProblemScope>; 3] =
        [None, Some(ProblemScope::Submission), Some(ProblemScope::Machine)];

    fn of_job(failure: Failure) -> Self {
        Self { cause: failure.to_string(), affected: None, status: 1 }
    }

    fn of_machine(failure: Failure) -> Self {
        Self { affected: Some(ProblemScope::Machine), ..Self::of_job(failure) }
    }

    /// Decides whose fault a failed file operation is. A missing file or a full quota is the job's. A full or
    /// broken file system is the machine's.
    fn of_file(error: io::Error, action: String) -> Self {
        const FILE_SYSTEM_ERRORS: [i32; 6] =
            [libc::ENOSPC, libc::EIO, libc::ESTALE, libc::ETIMEDOUT, libc::EHOSTDOWN, libc::ENFILE];
        let is_machines = error.raw_os_error().is_some_and(|number| FILE_SYSTEM_ERRORS.contains(&number));
        let Err(failure) = Err::<Infallible, _>(error).or_cannot(|| action);
        Self { affected: is_machines.then_some(ProblemScope::Submission), ..Self::of_job(failure) }
    }

    fn to_bytes(&self) -> Vec<u8> {
        let index = Self::AFFECTED.iter().position(|affected| *affected == self.affected);
        [&[index.unwrap_or(0) as u8], self.cause.as_bytes()].concat()
    }
}

impl Task {
    /// Returns why the task could not start, if it could not. The pipe [`Self::start_pipe`] must be readable
    /// or closed.
    pub fn start_failure(&mut self) -> Option<StartFailure> {
        let mut buffer = [0; 4096];
        let length = self.start_pipe.take()?.read(&mut buffer).ok()?;
        let (index, cause) = buffer[..length].split_first()?;
        Some(StartFailure {
            cause: String::from_utf8_lossy(cause).into(),
            affected: *StartFailure::AFFECTED.get(usize::from(*index))?,
            status: 1,
        })
    }
}

/// Both ends of a task's pipes or terminal.
#[derive(Default)]
pub(super) struct StreamEnds {
    /// The task's standard input, output and error.
    task: [Option<OwnedFd>; 3],
    /// The ends that are sent to the client.
    pub client: Vec<OwnedFd>,
    /// The supervisor's own copies, so that a task can still save its work once its client is gone.
    pub kept_ends: Vec<OwnedFd>,
}

impl StreamEnds {
    /// Makes the pipes or the terminal. They belong to `owner`, because opening `/dev/stdout` would otherwise
    /// fail in the job.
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
                ends.kept_ends.push(master.try_clone()?);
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
                        ends.kept_ends.push(reader.try_clone()?.into());
                        ends.client.push(reader.into());
                    }
                }
            }
        }
        Ok(ends)
    }
}

impl TaskLauncher<'_> {
    /// Forks a task. Returns it with the ends of its streams that stay outside it.
    pub fn spawn(&self, task: &TaskSpec) -> Result<(Task, StreamEnds), Failure> {
        let mut ends =
            StreamEnds::open(&task.streams, self.owner).or_cannot(|| "create a task's pipes or terminal")?;
        let (start_pipe, start_pipe_writer) = io::pipe().or_cannot(|| "create a pipe")?;
        let mut pmi_socket = None;
        if task.has_pmi_socket {
            let (tasks_end, clients_end) = UnixStream::pair().or_cannot(|| "create a task's PMI socket")?;
            pmi_socket = Some(OwnedFd::from(tasks_end));
            ends.client.push(clients_end.into());
        }
        let supervisor = std::process::id();
        let variables = Variables::of(self, task);
        let pid = fork(self.cgroup.unified_dir().as_ref(), |started_in_v2| {
            // SAFETY: the child never returns to the code that owns the descriptors that are replaced and
            // closed here. None of the ends is 0 to 3: those were all taken when the supervisor started.
            let mut start_pipe_writer = unsafe {
                for (number, end) in (0..).zip(&ends.task) {
                    if let Some(end) = end {
                        libc::dup2(end.as_raw_fd(), number);
                    }
                }
                close_all_but(start_pipe_writer, pmi_socket.as_ref())
            };
            let entered = self.enter_job(task, started_in_v2, supervisor);
            let Err(failure) = entered.and_then(|()| self.run_program(task, variables));
            let _ = start_pipe_writer.write_all(&failure.to_bytes());
            failure.status
        });
        ends.task = Default::default();
        Ok((Task { pid: pid.or_cannot(|| "start a task")?, exit: None, start_pipe: Some(start_pipe) }, ends))
    }

    /// Enters the job's cgroup and a new session, and becomes the job's owner. This runs in the child.
    fn enter_job(&self, task: &TaskSpec, started_in_v2: bool, supervisor: u32) -> Result<(), StartFailure> {
        let enter = || {
            self.cgroup.enter(started_in_v2)?;
            if let Some(folder) = self.unmarked_folder {
                folder.mark_started()?;
            }
            rustix::process::setsid().or_cannot(|| "start a session")?;
            if let Streams::Terminal { .. } = task.streams {
                rustix::process::ioctl_tiocsctty(io::stdin()).or_cannot(|| "attach to the terminal")?;
            }
            self.pin();
            Ok(())
        };
        let become_owner = || {
            self.owner.switch_to()?;
            // Changing the user clears the parent-death signal, so it is set afterwards.
            nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)
                .or_cannot(|| "tie the task to its supervisor process")?;
            if std::os::unix::process::parent_id() != supervisor {
                return Err(Failure::new(
                    Kind::System,
                    "the Rota process that runs the job died before the job's program started",
                ));
            }
            Ok(())
        };
        enter().map_err(StartFailure::of_machine)?;
        if self.own_network {
            // This counts as the job's failure: a system that forbids it will go on doing so, and waiting
            // would not help.
            linux::network::isolate().map_err(StartFailure::of_job)?;
        }
        become_owner().map_err(StartFailure::of_machine)
    }

    /// Sets up the working folder, streams and limits, and executes the program. This runs in the child as
    /// the owner, and returns only on failure.
    fn run_program(&self, task: &TaskSpec, variables: Variables) -> Result<Infallible, StartFailure> {
        // SIGPIPE and the signal mask are the only signal settings that the supervisor changes and that
        // `exec` would keep.
        linux::processes::restore_signal(libc::SIGPIPE);
        let _ = SigSet::empty().thread_set_mask();

        let StepSpec { work_dir, process, .. } = self.step_spec;
        rustix::process::umask(rustix::fs::Mode::from_bits_truncate(process.umask & 0o777));
        std::env::set_current_dir(work_dir)
            .map_err(|error| StartFailure::of_file(error, format!("enter the working folder {work_dir}")))?;
        if let Streams::Separate(streams) = &task.streams {
            self.redirect(streams)?;
        }
        if let Some(line) = &self.first_line {
            let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
        }
        let checked = if self.is_batch {
            self.spec
                .environments_of_script(&process.environment)
                .try_for_each(|used| used.check(Path::exists))
        } else {
            self.spec.check_environments(&process.environment, Path::exists)
        };
        if let Err(failure) = checked {
            // People who submit scripts look in the log first. Every other client shows the cause itself.
            if self.is_script {
                let _ = writeln!(io::stderr(), "rota: the job cannot start: {failure}");
            }
            return Err(StartFailure::of_job(failure));
        }
        linux::program::apply_limits(process);
        Err(self.exec(&task.arguments, variables))
    }

    /// Opens the files that the task's standard streams are redirected to.
    fn redirect(&self, [input, output, error]: &[Stream; 3]) -> Result<(), StartFailure> {
        let log = |path: &str, truncate: bool, is_private: bool| {
            open_log(path, truncate, is_private)
                .map_err(|error| StartFailure::of_file(error, format!("write the log {path}")))
        };
        let check = |redirected: nix::Result<()>| {
            redirected.or_cannot(|| "redirect a stream").map_err(StartFailure::of_machine)
        };
        if let Stream::File { path, .. } = input {
            let file = File::open(path)
                .map_err(|error| StartFailure::of_file(error, format!("open the input file {path}")))?;
            check(dup2_stdin(file))?;
        }
        if let Stream::File { path, truncate } = output {
            check(dup2_stdout(log(path, *truncate, self.has_private_log)?))?;
        }
        match error {
            // A separate file for errors is always one that the user named.
            Stream::File { path, truncate } => check(dup2_stderr(log(path, *truncate, false)?)),
            Stream::Merged => check(dup2_stderr(io::stdout())),
            // The supervisor's own streams, which the task inherits, are /dev/null.
            Stream::Null | Stream::Pipe => Ok(()),
        }
    }

    /// Pins this process to the job's cores. Without the cpuset controller, this is the only pinning. A core
    /// that has gone offline is no reason to fail.
    fn pin(&self) {
        let mut set = CpuSet::new();
        let mut has_any = false;
        for &core in self.cores {
            has_any |= set.set(core as usize).is_ok();
        }
        if has_any {
            let _ = sched_setaffinity(Pid::from_raw(0), &set);
        }
    }

    /// Executes the program. Returns only if that fails.
    fn exec(&self, arguments: &[Bytes], variables: Variables) -> StartFailure {
        let Some((program, arguments)) = arguments.split_first() else {
            return StartFailure::of_job(Failure::new(Kind::Input, "no command was given"));
        };
        let Err(error) = replace_process(program, arguments, variables, self.commands);
        let status = match error.raw_os_error() {
            Some(number) if self.exits_with_errno => number,
            Some(libc::ENOENT) => 127,
            _ => 126,
        };
        let failure = StartFailure::of_file(error, format!("run {}", program.lossy()));
        // People who submit scripts look in the log first. Every other client shows the cause itself.
        if self.is_script {
            let _ = writeln!(
                io::stderr(),
                "rota: {} (this program is named in the script's #! line)",
                failure.cause
            );
        }
        StartFailure { status, ..failure }
    }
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
    // Unlike `execve`, `execvpe` has a shell run a file that has no `#!` line.
    Ok(nix::unistd::execvpe(&CString::new(file.as_os_str().as_bytes())?, &words, &environment)?)
}

/// Looks for a program on `PATH` and then, as `srun` does, in the working folder. The search of `execvp`
/// would report a missing program as a permission error whenever a folder on `PATH` cannot be read.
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
