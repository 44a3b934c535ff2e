//! The remote SFTP stores that a user has named with `rota mount`, and mounting one with sshfs.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use model::text::excerpt;
use model::{Failure, Kind, OrFail};
use serde::{Deserialize, Serialize};

use crate::user_file::UserFile;
use crate::{folders, tools};

/// One remote store, as its TOML file describes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RemoteStore {
    #[serde(skip_deserializing)]
    pub name: String,
    /// The store's place, in the form `[user@]host:[folder]`.
    pub address: String,
    pub port: Option<u16>,
    /// The path of the private key to log in with.
    pub key: Option<String>,
    #[serde(default)]
    pub read_only: bool,
}

/// The environment variable that marks sshfs and its ssh. None of the job's own processes has it.
pub const MARKER_VARIABLE: &str = "ROTA_SERVES_MOUNT";

/// The lines with which sftp and sshfs report that ssh has gone, after ssh has given the real reason. Which
/// of them appear depends on a race.
const HANG_UPS: [&str; 5] = [
    "Connection closed",
    "Connection closed.",
    "read: Connection reset by peer",
    "remote host has disconnected",
    "write: Broken pipe",
];

/// Returns the path of sshfs, after checking that the programs which it needs are installed too.
pub fn sshfs() -> Result<PathBuf, Failure> {
    tools::require("ssh", "openssh-client")?;
    let sshfs = tools::require("sshfs", "sshfs")?;
    fusermount()?;
    Ok(sshfs)
}

fn fusermount() -> Result<PathBuf, Failure> {
    tools::require("fusermount3", "fuse3").or_else(|missing| tools::find("fusermount").ok_or(missing))
}

/// Returns the folder that holds one file for each store.
fn settings_folder() -> Result<PathBuf, Failure> {
    Ok(folders::config().ok_or_else(folders::no_home_failure)?.join("mounts"))
}

/// Returns the names of the user's stores.
pub fn names() -> Vec<String> {
    let files = settings_folder().map(|folder| folders::entries(&folder)).unwrap_or_default();
    files.iter().filter_map(|file| Some(folders::name_of(file).strip_suffix(".toml")?.into())).collect()
}

fn known_file(name: &str) -> Result<PathBuf, Failure> {
    let known = names();
    if known.iter().any(|known| known == name) {
        Ok(settings_folder()?.join(format!("{name}.toml")))
    } else {
        Err(folders::unknown_name_failure(
            "mount",
            name,
            &known,
            "run `rota mount add NAME USER@HOST:FOLDER` to add a remote folder",
        ))
    }
}

/// Forgets a store. Its remote files are not touched.
pub fn remove(name: &str) -> Result<(), Failure> {
    let file = known_file(name)?;
    fs::remove_file(&file).or_cannot(|| format!("remove {}", file.display()))
}

/// Unmounts lazily, so that it works even if the server has gone.
pub fn unmount(point: &Path) {
    let _ = fusermount()
        .and_then(|tool| tools::capture_output(Command::new(tool).args(["-u", "-z"]).arg(point), "unmount"));
}

impl RemoteStore {
    /// Reads and checks the store with this name.
    pub fn named(name: &str) -> Result<Self, Failure> {
        let file = known_file(name)?;
        let store =
            Self { name: name.into(), ..UserFile::open(&file, UserFile::MAX_SETTINGS_BYTES)?.toml()? };
        store.check().map_err(|failure| failure.at(file.display()))?;
        Ok(store)
    }

    /// Refuses a name, address or key that sshfs or ssh would misread.
    pub fn check(&self) -> Result<(), Failure> {
        folders::check_name(&self.name)?;
        let (host, _) = self.host_and_folder();
        let is_plain = host.chars().all(|c| c.is_alphanumeric() || "@._-+[]:".contains(c));
        if !is_plain
            || !host.starts_with(|c: char| c.is_alphanumeric() || "[_".contains(c))
            || self.address.contains(char::is_control)
            || self.address.contains("://")
        {
            return Err(Failure::new(
                Kind::Input,
                format!("'{}' is not a valid address of a remote folder", excerpt(&self.address)),
            )
            .hint("write the address as you would for scp: USER@HOST:FOLDER"));
        }
        match &self.key {
            // sshfs splits its options at commas.
            Some(key) if key.contains(|c: char| c.is_control() || ",\"\\".contains(c)) => {
                Err(Failure::new(Kind::Input, format!("sshfs can't use a key file called {}", excerpt(key)))
                    .hint("rename the key file, so that its path contains no commas, quotes or backslashes"))
            }
            _ => Ok(()),
        }
    }

    /// Splits the address into `[user@]host` and the folder on that host.
    fn host_and_folder(&self) -> (&str, &str) {
        let after = self.address.find(']').unwrap_or(0);
        let (host, folder) = self
            .address
            .split_at(self.address[after..].find(':').map_or(self.address.len(), |at| after + at));
        // SFTP does not expand a tilde, but relative paths start in the home folder.
        let folder = folder.trim_start_matches(':');
        (host, if folder == "~" { "" } else { folder.trim_start_matches("~/") })
    }

    /// Returns the name of the environment variable that tells a job where the store is mounted.
    pub fn variable(&self) -> String {
        format!("MOUNT_{}", self.name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
    }

    /// Returns the options for ssh. They never let it ask for a password, because nobody is there when a job
    /// starts.
    fn ssh_options(&self, asks_about_host: bool) -> Vec<String> {
        let prompts = if asks_about_host { "NumberOfPasswordPrompts=0" } else { "BatchMode=yes" };
        // A shared connection would belong to some other job or login, and end with that.
        let fixed = [
            prompts,
            "ConnectTimeout=20",
            "ServerAliveInterval=15",
            "ServerAliveCountMax=3",
            "ControlPath=none",
        ]
        .map(String::from);
        let key = self.key.iter().flat_map(|key| {
            [format!("IdentityFile=\"{}\"", folders::expanded(key).display()), "IdentitiesOnly=yes".into()]
        });
        fixed
            .into_iter()
            .chain(self.port.map(|port| format!("Port={port}")))
            .chain(key)
            .flat_map(|option| ["-o".into(), option])
            .collect()
    }

    /// Logs in to the store as a job would, without an SSH agent. If `is_attended` is set, ssh may first ask
    /// on the terminal whether to trust the host.
    pub fn test_login(&self, is_attended: bool) -> Result<(), Failure> {
        let (host, folder) = self.host_and_folder();
        let mut sftp = Command::new(tools::require("sftp", "openssh-client")?);
        sftp.env_remove("SSH_AUTH_SOCK").args(self.ssh_options(is_attended)).arg("--");
        // Without the final slash, sftp would fetch a file of that name.
        sftp.arg(if folder.is_empty() { host.into() } else { format!("{host}:{folder}/") });
        tools::capture_output(&mut sftp, &format!("open the remote folder {}", self.address))
            .map(drop)
            .map_err(Self::explained)
    }

    /// Reduces a failure to ssh's own reason, and adds a hint on what to try.
    fn explained(failure: Failure) -> Failure {
        let hints = [
            (
                "Host key verification",
                "log in to the remote machine once with ssh from a terminal, and check and accept its host \
                 key",
            ),
            (
                "Permission denied (",
                "a job needs an SSH key without a passphrase; add the public key to ~/.ssh/authorized_keys \
                 on the remote machine",
            ),
            ("/dev/fuse", "ask an administrator to let users open /dev/fuse"),
        ];
        let lines = failure.message.split("\n  ").filter(|line| !HANG_UPS.contains(line));
        Failure {
            message: lines.collect::<Vec<_>>().join("\n  "),
            hint: hints
                .into_iter()
                .find(|(sign, _)| failure.message.contains(sign))
                .map(|(_, hint)| hint.into()),
            ..failure
        }
    }

    /// Writes the store's file, and replaces any earlier one atomically.
    pub fn save(&self) -> Result<(), Failure> {
        let folder = settings_folder()?;
        let quoted = |text: &str| serde_json::json!(text);
        let lines = [
            Some(format!("address = {}\n", quoted(&self.address))),
            self.port.map(|port| format!("port = {port}\n")),
            self.key.as_ref().map(|key| format!("key = {}\n", quoted(key))),
            self.read_only.then(|| "read_only = true\n".into()),
        ];
        let file = folder.join(format!("{}.toml", self.name));
        let new = folder.join(format!("{}.new", self.name));
        let written = fs::create_dir_all(&folder)
            .and_then(|()| fs::write(&new, lines.into_iter().flatten().collect::<String>()));
        written.and_then(|()| fs::rename(&new, &file)).or_cannot(|| format!("write {}", file.display()))
    }

    /// Mounts the store at `point`, with `label` as its source in the mount table, and returns once it
    /// answers. sshfs stays running and keeps `errors` open, so that must be a file and not a pipe.
    pub fn mount(&self, point: &Path, label: &str, mut errors: File) -> Result<(), Failure> {
        let (host, folder) = self.host_and_folder();
        let action = format!("mount {} ({})", self.name, self.address);
        let mut sshfs = Command::new(sshfs()?);
        sshfs
            .env(MARKER_VARIABLE, "1")
            .arg(format!("{host}:{folder}"))
            .arg(point)
            .args(self.ssh_options(false));
        sshfs.args([
            "-o",
            &format!(
                "verbose,reconnect,idmap=user,fsname={label},{}",
                if self.read_only { "ro" } else { "rw" }
            ),
        ]);
        let status = fs::create_dir(point).and_then(|()| {
            sshfs.stdin(Stdio::null()).stdout(Stdio::null()).stderr(errors.try_clone()?).status()
        });
        if status.or_cannot(|| &action)?.success() {
            return Ok(());
        }
        let mut output = Vec::new();
        let _ = errors.rewind().and_then(|()| errors.read_to_end(&mut output));
        Err(Self::explained(tools::failed(&action, &output)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(output: &str) -> String {
        RemoteStore::explained(tools::failed("reach erda", output.as_bytes())).message
    }

    #[test]
    fn a_failure_reads_the_same_however_the_hang_up_was_noticed() {
        for after in [
            "",
            "Connection closed\r\n",
            "Connection closed.  \nConnection closed\r\n",
            "write: Broken pipe\n",
        ] {
            let output = format!("Host key verification failed.\r\n{after}");
            assert_eq!(message(&output), "cannot reach erda: Host key verification failed.");
        }
    }

    #[test]
    fn a_hang_up_is_told_when_it_is_the_only_reason() {
        assert_eq!(message("Connection closed\r\n"), "cannot reach erda: Connection closed");
    }
}
