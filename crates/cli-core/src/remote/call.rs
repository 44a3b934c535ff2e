//! Encodes and answers the calls that one machine's `rota` makes to another's. A call is one base64 word,
//! since no form of quoting means the same to every login shell.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD as BASE64;
use model::{Bytes, Failure, Kind, OrFail};
use serde::{Deserialize, Serialize};
use user_env::folders;

use super::{Host, copy};
use crate::output;

/// The hidden verb that answers a call.
pub const ANSWER_VERB: &str = "answer-call";
const CALLED_AS: &str = "ROTA_CALLED_AS";
/// The longest encoded call. Linux takes 128 KB in one argument, and the login shell gets the whole call as
/// one.
const MAX_CALL_BYTES: usize = 120 << 10;
/// The commands whose current folder matters, so that the user is told if the host lacks it.
const FOLDER_SENSITIVE_COMMANDS: [&str; 8] =
    ["run", "shell", "notebook", "check", "sbatch", "srun", "salloc", "qsub"];

static CALLER: OnceLock<String> = OnceLock::new();

/// A request to the `rota` of another machine.
#[derive(Serialize, Deserialize)]
pub(super) struct RemoteCall {
    /// The name by which the caller knows that machine.
    host: String,
    /// The folders to work in, relative to the home. The first that exists is used.
    folders: Vec<Bytes>,
    task: Task,
}

/// The work that a call asks for.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Task {
    /// Runs `rota` with these arguments.
    Rota(Vec<Bytes>),
    /// Runs the remote side of rsync, with the arguments that follow the call.
    Rsync { receives: bool },
    /// Lists the project's files.
    ListCode,
    /// Does nothing until the connection closes.
    Wait,
}

impl RemoteCall {
    pub fn new(host: &Host, folders: Vec<Bytes>, task: Task) -> Self {
        Self { host: host.0.clone(), folders, task }
    }

    /// Returns the command line for ssh. A command without a login gets a short `PATH`, so the usual folders
    /// for a user's own programs are added.
    pub fn command_line(&self) -> Result<String, Failure> {
        let word = BASE64.encode(serde_json::to_vec(self).or_cannot(|| "encode the command")?);
        if word.len() > MAX_CALL_BYTES {
            return Err(Failure::new(Kind::Input, "the command is longer than the limit of 90 KB")
                .hint("put the command in a script, and run the script"));
        }
        Ok(format!(
            "sh -c 'PATH=$PATH:$HOME/.local/bin:$HOME/.cargo/bin:/usr/local/bin; command -v rota >/dev/null \
             || echo \"rota: error: cannot find rota on the PATH of {}\" >&2; exec rota {ANSWER_VERB} \
             \"$@\"' sh {word}",
            self.host
        ))
    }
}

/// Returns the name by which the calling machine knows this one, if this command came through ssh from
/// another `rota`.
pub fn called_as() -> Option<&'static str> {
    CALLER.get().map(String::as_str)
}

/// Returns a command that runs this program as the host of this name, so that it forwards its arguments no
/// further.
pub fn command_as_host(host: &str) -> Result<Command, Failure> {
    let mut rota = Command::new(protocol::current_program()?);
    rota.arg0("rota").env(CALLED_AS, host);
    Ok(rota)
}

/// Remembers the host name that a calling `rota` has passed, and removes it from the environment.
///
/// # Safety
///
/// The process must have only one thread.
pub unsafe fn remember_caller() {
    if let Ok(host) = std::env::var(CALLED_AS) {
        CALLER.get_or_init(|| host);
        // SAFETY: the caller vouches that nothing else reads the variables. Jobs must not inherit this one.
        unsafe { std::env::remove_var(CALLED_AS) };
    }
}

/// Carries out an encoded call. `rest` holds the arguments that rsync has added.
pub fn answer(word: &str, rest: &[OsString]) -> Result<u8, Failure> {
    let call = BASE64.decode(word).ok().and_then(|json| serde_json::from_slice(&json).ok());
    let RemoteCall { host, folders, task } = call.ok_or_else(|| {
        Failure::new(Kind::Unsupported, "the version of Rota on the host does not understand this command")
            .hint(
                "run `rota --version` on your computer and on the host (the server that you connect to), and \
                 install the host's version on your computer",
            )
    })?;
    let home = std::env::home_dir().ok_or_else(folders::no_home_failure)?;
    let first = home.join(folders.first().map(Bytes::as_os_str).unwrap_or_default());
    if let Task::Rsync { receives: true } = task {
        std::fs::create_dir_all(&first).or_cannot(|| format!("create {} on {host}", first.display()))?;
    }
    let has_folder =
        folders.iter().any(|folder| std::env::set_current_dir(home.join(folder.as_os_str())).is_ok());
    match task {
        Task::Rota(arguments) => {
            if !has_folder
                && arguments.iter().take(3).any(|word| FOLDER_SENSITIVE_COMMANDS.contains(&&*word.lossy()))
            {
                output::message(
                    "rota",
                    format_args!(
                        "{host} has no folder {}, so this command runs in your home folder there; run `rota \
                         push` to copy your project to {host}",
                        first.display()
                    ),
                );
            }
            Err(command_as_host(&host)?.args(arguments.iter().map(Bytes::as_os_str)).exec())
                .or_cannot(|| "run the command")
        }
        Task::Wait => {
            std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).map(|_| 0).or_cannot(|| "wait")
        }
        _ if !has_folder => {
            Err(Failure::new(Kind::Input, format!("{host} has no folder {}", first.display()))
                .hint("run `rota push` to copy your project there"))
        }
        Task::Rsync { receives } => Err(Command::new("rsync")
            .args(rest.iter().take(1))
            .args(receives.then(|| copy::backup_options(&first)).transpose()?.into_iter().flatten())
            .args(rest.iter().skip(1))
            .exec())
        .or_cannot(|| format!("run rsync on {host}")),
        Task::ListCode => {
            output::data(copy::code(Path::new("."))?);
            Ok(0)
        }
    }
}
