//! The first process of a command that has a container or mounts. It sets them up, forwards signals to the
//! command, and cleans up afterwards. It is the same under every engine.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use cli_core::project;
use cli_core::snapshot::CodeSnapshot;
use linux::process_tree;
use model::{Exit, Failure, Kind, OrFail, Software};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use user_env::container::{self, ContainerCommand, ContainerRun, StartLock};
use user_env::folders;
use user_env::stores::{self, RemoteStore};

/// The signals that this process waits for. They are blocked rather than caught: sshfs inherits the mask, and
/// so keeps serving while the job saves its work.
const SIGNALS: [Signal; 7] = [
    Signal::SIGCHLD,
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Runs a command with its container and mounts. The arguments are the job's software in JSON, the path of
/// its script or an empty word, and the command.
pub fn run(arguments: &[OsString]) -> Result<u8, Failure> {
    let unreadable = || Failure::new(Kind::Input, "this command is internal, and only Rota runs it");
    let ([software, script], arguments) = arguments.split_first_chunk().ok_or_else(unreadable)?;
    let software: Software = serde_json::from_slice(software.as_encoded_bytes()).map_err(|_| unreadable())?;
    let blocked = SigSet::from_iter(SIGNALS);
    blocked.thread_block().or_cannot(|| "catch signals")?;
    let signals = SignalFd::with_flags(&blocked, SfdFlags::SFD_CLOEXEC).or_cannot(|| "catch signals")?;
    process_tree::adopt_orphans();

    let mut session = Session {
        scratch: folders::make_unique(&std::env::temp_dir(), ".rota-")?,
        mount_root: None,
        mount_points: Vec::new(),
    };
    let mut variables =
        software.mounts.iter().map(|name| session.mount(name)).collect::<Result<Vec<_>, _>>()?;
    let words = [session.script(script)?, arguments.to_vec()].concat();
    let (program, rest) = words.split_first().ok_or_else(unreadable)?;
    let ContainerCommand { mut command, lock: turn } = match &software.container {
        Some(container) => {
            let here = std::env::current_dir().unwrap_or("/".into());
            // The machine's PYTHONPATH stays out of a container, except for the folder that a snapshot has
            // added.
            let imports =
                CodeSnapshot::around(&here.to_string_lossy())?.and_then(|snapshot| snapshot.python_folder());
            variables.extend(imports.map(|folder| ("PYTHONPATH".into(), folder)));
            ContainerRun {
                container,
                scratch: &session.scratch,
                shares: Vec::from_iter(session.mount_root.clone()),
                project: project::root(&here),
                variables,
            }
            .prepare(&words)?
        }
        None => {
            let mut command = Command::new(program);
            command.args(rest).envs(variables);
            ContainerCommand { command, lock: None }
        }
    };
    if let Some(signal) = turn.as_ref().and_then(|turn| wait_for_turn(turn, &signals)) {
        return Ok(Exit::Signal(signal as u8).status());
    }
    // SAFETY: setting the mask is safe between fork and exec.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
    let child = command.spawn().or_cannot(|| format!("run {}", command.get_program().display()))?;
    session.supervise(Pid::from_raw(child.id() as i32), &signals, turn).map(Exit::status)
}

/// Waits for the lock on starting the container. Returns the signal that interrupted the wait, if any, since
/// it would have ended the program too.
fn wait_for_turn(turn: &StartLock, signals: &SignalFd) -> Option<i32> {
    while !turn.try_lock() {
        if has_signal_soon(signals)
            && let Ok(Some(caught)) = signals.read_signal()
            && caught.ssi_signo as i32 != libc::SIGCHLD
        {
            return Some(caught.ssi_signo as i32);
        }
    }
    None
}

/// Waits for one poll interval at most, and returns whether a signal is ready to be read.
fn has_signal_soon(signals: &SignalFd) -> bool {
    let timeout = Timespec::try_from(POLL_INTERVAL).ok();
    poll(&mut [PollFd::new(signals, PollFlags::IN)], timeout.as_ref()).is_ok_and(|ready| ready > 0)
}

/// The temporary folders and mounts of one command. Dropping it removes them, and kills any process that is
/// left.
struct Session {
    scratch: PathBuf,
    /// The folder that holds the mount points. It is never removed recursively, since a store may still be
    /// mounted in it.
    mount_root: Option<PathBuf>,
    mount_points: Vec<PathBuf>,
}

impl Session {
    /// Mounts a remote store. Returns the name of the variable that points to it, and the mount point.
    fn mount(&mut self, name: &str) -> Result<(String, PathBuf), Failure> {
        let private =
            std::env::var_os(Software::MOUNTS_VARIABLE).map(PathBuf::from).filter(|private| private.is_dir());
        let mount_root = match (self.mount_root.clone(), private) {
            (Some(mount_root), _) => mount_root,
            (None, Some(private)) => folders::make_unique(&private, "")?,
            // The folder is hidden, and away from the folders that scripts empty when they end.
            (None, None) => folders::make_unique("/var/tmp".as_ref(), ".rota-mounts-")?,
        };
        let mount_point = self.mount_root.insert(mount_root).join(name);
        let store = RemoteStore::named(name)?;
        if !self.mount_points.contains(&mount_point) {
            let errors = self.scratch.join(format!("{name}.errors"));
            let errors = File::options()
                .read(true)
                .append(true)
                .create(true)
                .open(&errors)
                .or_cannot(|| format!("write {}", errors.display()))?;
            self.mount_points.push(mount_point.clone());
            store.mount(&mount_point, &linux::disks::orphans::label(), errors)?;
        }
        Ok((store.variable(), mount_point))
    }

    /// Copies the job's script to where a container can see it, and returns the command line that runs the
    /// copy.
    fn script(&self, file: &OsStr) -> Result<Vec<OsString>, Failure> {
        if file.is_empty() {
            return Ok(Vec::new());
        }
        let whole = fs::read(file).or_cannot(|| "read the job's script")?;
        let copy = self.scratch.join("script");
        let script = slurm_driver::batch_script::user_script(&whole);
        fs::write(&copy, script).or_cannot(|| format!("write {}", copy.display()))?;
        Ok(textfile::shell::interpreter(script)
            .iter()
            .map(|word| word.as_os_str().into())
            .chain([copy.into()])
            .collect())
    }

    /// Forwards signals until `child` ends, and returns how it ended. `turn` is released once the container
    /// has started.
    fn supervise(
        &self,
        child: Pid,
        signals: &SignalFd,
        mut turn: Option<StartLock>,
    ) -> Result<Exit, Failure> {
        let mut is_terminating = false;
        let sshfs_marker = format!("{}=1", stores::MARKER_VARIABLE);
        let exit = loop {
            turn.take_if(|_| container::main_process(&self.scratch).is_some());
            if turn.is_some() && !has_signal_soon(signals) {
                continue;
            }
            let Some(caught) = signals.read_signal().or_cannot(|| "wait for the program")? else { continue };
            match Signal::try_from(caught.ssi_signo as i32) {
                Ok(Signal::SIGCHLD) | Err(_) => {}
                // The terminal has sent this signal to the program too.
                Ok(_) if caught.ssi_code == libc::SI_KERNEL => {}
                // If sshfs got the signal too, then so has the program, which may take a second one for "quit
                // now".
                Ok(Signal::SIGTERM)
                    if !self.mount_points.is_empty()
                        && after_delay(|| process_tree::is_pending(libc::SIGTERM, &sshfs_marker)) =>
                {
                    is_terminating = true
                }
                Ok(signal) => {
                    is_terminating |= signal == Signal::SIGTERM;
                    let _ = kill(container::main_process(&self.scratch).map_or(child, Pid::from_raw), signal);
                }
            }
            if let Some(exit) = reap(child) {
                break exit;
            }
        };
        drop(turn);
        // A shell or Podman dies of the first signal, while the program under it is still saving its work.
        let is_cut_off =
            is_terminating && container::main_process(&self.scratch).is_some() && exit == Exit::Code(1);
        while is_terminating && process_tree::has_working_descendant(&sshfs_marker) {
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(if is_cut_off { Exit::Signal(Signal::SIGTERM as u8) } else { exit })
    }
}

/// Runs a check after a short delay, because an engine signals a job's processes one by one.
fn after_delay(check: impl FnOnce() -> bool) -> bool {
    std::thread::sleep(POLL_INTERVAL);
    check()
}

/// Reaps all children that have ended. Returns how `child` ended, if it is among them.
fn reap(child: Pid) -> Option<Exit> {
    let mut exit = None;
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::StillAlive) | Err(_) => return exit,
            Ok(WaitStatus::Exited(pid, code)) if pid == child => exit = Some(Exit::Code(code as u8)),
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == child => {
                exit = Some(Exit::Signal(signal as u8))
            }
            Ok(_) => {}
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        for mount_point in self.mount_points.iter() {
            stores::unmount(mount_point);
        }
        // Podman leaves a process to hold its namespaces.
        process_tree::kill_all();
        while waitpid(None, None).is_ok() {}
        for folder in self.mount_points.iter().chain(&self.mount_root) {
            let _ = fs::remove_dir(folder);
        }
        let _ = fs::remove_dir_all(&self.scratch);
    }
}
