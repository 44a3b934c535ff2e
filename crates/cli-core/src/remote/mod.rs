//! Runs commands on another machine, through the system's `ssh`.

mod call;
pub mod clusters;
pub mod copy;
mod key_expiry;
pub mod tunnel;

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io::IsTerminal;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::str::FromStr;

use model::text::excerpt;
use model::{Failure, Kind, OrFail};
use protocol::Client;
use user_env::folders;

pub use self::call::{ANSWER_VERB, answer, called_as, command_as_host, remember_caller};
use self::call::{RemoteCall, Task};
use crate::environment;

/// The variable that names the default host.
pub const VARIABLE: &str = "ROTA_HOST";
/// The exit status of `ssh` when the connection itself has failed.
pub const SSH_FAILED: u8 = 255;

/// A destination of `ssh`: `NAME` or `USER@NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host(String);

impl FromStr for Host {
    type Err = Failure;

    fn from_str(name: &str) -> Result<Self, Failure> {
        if !name.is_empty()
            && !name.starts_with('-')
            && name.chars().all(|c| c.is_alphanumeric() || "_-.+@".contains(c))
        {
            Ok(Self(name.into()))
        } else {
            Err(Failure::new(Kind::Input, format!("'{}' is not a valid host name", excerpt(name)))
                .hint("write NAME or USER@NAME; to use a port or a jump host, set it in ~/.ssh/config"))
        }
    }
}

impl std::fmt::Display for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl Host {
    /// Returns the host that a command goes to: the one that was typed, or else the one in `ROTA_HOST`, or
    /// else the saved one. Returns `None` for this machine, which an empty name also means.
    pub fn chosen(typed: Option<String>) -> Result<Option<Self>, Failure> {
        let named = |name: String| (!name.is_empty()).then(|| name.parse::<Self>()).transpose();
        match typed {
            _ if called_as().is_some() => Ok(None),
            Some(name) => named(name),
            // A job stays with its own cluster, whichever host its submitter had chosen.
            None if environment::is_in_a_job() => Ok(None),
            None => Ok(named(environment::variable(VARIABLE).or_else(Self::saved).unwrap_or_default())?
                .filter(|host| !host.is_here())),
        }
    }

    /// Returns the path of the file in which `rota host` saves the default host.
    pub fn file() -> Option<PathBuf> {
        Some(folders::config()?.join("host"))
    }

    pub fn saved() -> Option<String> {
        Some(fs::read_to_string(Self::file()?).ok()?.trim_start_matches('\u{feff}').trim().into())
    }

    /// Returns whether this is the name of the cluster that this machine belongs to.
    pub fn is_here(&self) -> bool {
        Client::connect()
            .and_then(|mut client| client.cluster())
            .is_ok_and(|cluster| cluster.site.name == self.0)
    }

    /// Replaces this process with an ssh that runs `rota` with these arguments on the host. Returns only on
    /// failure.
    pub fn exec_rota(&self, arguments: &[OsString], reads_input: bool) -> Result<u8, Failure> {
        Err(self.user_command(arguments, reads_input)?.exec()).or_cannot(|| "run ssh")
    }

    /// Replaces this process with one that runs the same command line on the host. Returns only on failure.
    pub fn exec_same_command(&self) -> Result<u8, Failure> {
        self.exec_rota(&std::env::args_os().skip(1).collect::<Vec<_>>(), true)
    }

    /// Runs `rota` with these arguments on the host, and returns its exit status.
    pub fn run(&self, arguments: &[OsString], reads_input: bool) -> Result<u8, Failure> {
        let status = self.user_command(arguments, reads_input)?.status().or_cannot(|| "run ssh")?;
        Ok(status.code().unwrap_or(1) as u8)
    }

    /// Returns an ssh for a command that the user has typed, with a terminal or standard input where it needs
    /// one.
    fn user_command(&self, arguments: &[OsString], reads_input: bool) -> Result<Command, Failure> {
        // A remote terminal merges standard output and standard error, so it is used only if all three
        // streams are terminals here.
        let with_terminal = crate::environment::is_on_terminal() && std::io::stderr().is_terminal();
        let mut ssh = self.rota(arguments, with_terminal)?;
        // ssh reads ahead, and would swallow the rest of a `while read` loop.
        if !(with_terminal || reads_input) {
            ssh.stdin(Stdio::null());
        }
        Ok(ssh)
    }

    /// Returns an ssh that runs `rota` with these arguments, in the host's counterpart of the current folder.
    pub fn rota(&self, arguments: &[OsString], with_terminal: bool) -> Result<Command, Failure> {
        let task = Task::Rota(arguments.iter().cloned().map(Into::into).collect());
        self.call(RemoteCall::new(self, copy::counterparts(), task), with_terminal)
    }

    fn call(&self, call: RemoteCall, with_terminal: bool) -> Result<Command, Failure> {
        self.connect()?;
        let mut ssh = Command::new("ssh");
        ssh.args(options())
            .args([if with_terminal { "-t" } else { "-T" }, "--", &self.0])
            .arg(call.command_line()?);
        Ok(ssh)
    }

    /// Returns whether the shared connection is open, so that a command would need no login.
    pub fn is_connected(&self) -> bool {
        let mut check = Command::new("ssh");
        check.args(["-O", "check"]).args(options()).args(["--", &self.0]);
        check.stdin(Stdio::null()).output().is_ok_and(|checked| checked.status.success())
    }

    /// Makes the connection that all commands share, so that the user authenticates once.
    pub fn connect(&self) -> Result<(), Failure> {
        let ssh = |first: &[&str]| {
            let mut ssh = Command::new("ssh");
            ssh.args(first).args(options()).args(["--", &self.0]).stdin(Stdio::null()).stdout(Stdio::null());
            ssh
        };
        if shared_socket().is_none() || self.is_connected() {
            return Ok(());
        }
        // The connection to a jump host is a child of this command, and would die of a Ctrl-C that is meant
        // for the command.
        let outlive_terminal = || {
            for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP, libc::SIGTSTP] {
                // SAFETY: ignoring a signal involves no handler.
                unsafe { libc::signal(signal, libc::SIG_IGN) };
            }
            Ok(())
        };
        // Below INFO, ssh would hide the server's reason for a refusal.
        let mut first = ssh(&[
            "-T",
            "-oLogLevel=INFO",
            "-oControlMaster=auto",
            "-oControlPersist=10m",
            "-oConnectTimeout=30",
        ]);
        // SAFETY: `signal` may be called between fork and exec.
        if unsafe { first.pre_exec(outlive_terminal) }.arg("true").status().or_cannot(|| "run ssh")?.success()
        {
            Ok(())
        } else {
            Err(self.explain_expired_key(
                Failure::new(Kind::Unreachable, format!("cannot log in to {self}"))
                    .hint(format!("check that `ssh {self}` works")),
            ))
        }
    }
}

/// Returns the `ControlPath` of the shared connection, or `None` if its folder is not private. The path must
/// be short, which one in a home or in macOS's `TMPDIR` may not be.
fn shared_socket() -> Option<String> {
    let folder = format!("/tmp/rota-ssh-{}", protocol::socket::own_uid());
    let _ = DirBuilder::new().mode(0o700).create(&folder);
    let found = fs::symlink_metadata(&folder).ok()?;
    (found.is_dir() && found.uid() == protocol::socket::own_uid().0 && found.mode() & 0o077 == 0)
        .then(|| format!("{folder}/%C"))
}

/// Returns the options for every ssh. Of two settings of one option ssh takes the first, so callers can put
/// their own before these.
fn options() -> Vec<String> {
    let always = [
        "ControlMaster=no",
        "ServerAliveInterval=10",
        "ServerAliveCountMax=3",
        "LogLevel=ERROR",
        "RemoteCommand=none",
    ];
    let shared = shared_socket().map(|path| format!("ControlPath={path}"));
    always.map(String::from).into_iter().chain(shared).map(|option| format!("-o{option}")).collect()
}
