//! The files that the set-up of Slurm writes. It can write no others.

use std::fs;
use std::path::{Path, PathBuf};

use model::{Failure, Kind, OrFail};
use protocol::machines::FileChange;
use serde::{Deserialize, Serialize};
use slurm_driver::config_files::SlurmConfig;
use slurm_driver::pam::with_slurm_adopt;

use crate::system;

/// The folder with Slurm's configuration.
pub const FOLDER: &str = "/etc/slurm";

/// One of the files that the set-up of Slurm can write.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum SlurmFile {
    Slurm,
    Gres,
    Cgroup,
    Filter,
    Accounting,
    Key,
    Local,
    Prolog,
    TaskProlog,
    Mail,
    Pam,
    WorkerUnit,
}

impl SlurmFile {
    pub fn path(self) -> PathBuf {
        Path::new(FOLDER).join(match self {
            Self::Slurm => "slurm.conf",
            Self::Gres => "gres.conf",
            Self::Cgroup => "cgroup.conf",
            Self::Filter => "job_submit.lua",
            Self::Accounting => "slurmdbd.conf",
            Self::Local => "local.conf",
            Self::Prolog => "rota-prolog",
            Self::TaskProlog => "rota-task-prolog",
            Self::Mail => "rota-mail",
            Self::Key => "/etc/munge/munge.key",
            Self::Pam => system::PAM,
            Self::WorkerUnit => "/etc/systemd/system/slurmd.service.d/rota.conf",
        })
    }

    /// Returns the only user who may read the file, if the file holds a secret.
    pub fn secret_owner(self) -> Option<&'static str> {
        match self {
            Self::Key => Some("munge"),
            Self::Accounting => Some("slurm"),
            _ => None,
        }
    }

    /// Returns the value that the file on this machine gives a setting.
    pub fn setting(self, key: &str) -> Option<String> {
        let text = fs::read_to_string(self.path()).ok()?;
        text.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix('=')?.trim().into()))
    }
}

/// A file, with the content that it is to have.
pub struct FileSpec {
    pub name: SlurmFile,
    pub content: Vec<u8>,
}

impl FileSpec {
    /// Returns how the file would change, or `None` if it has the content already.
    pub fn change(&self) -> Option<FileChange> {
        let old = fs::read(self.name.path()).ok();
        let lines = || {
            let old = String::from_utf8_lossy(old.as_deref().unwrap_or_default());
            let new = String::from_utf8_lossy(&self.content);
            system::diff(&old, &new)
        };
        // For a plan, a machine gets only the digest of a secret file.
        if old.as_ref().is_some_and(|old| *old == self.content || digest(old) == self.content) {
            return None;
        }
        Some(FileChange {
            path: self.name.path().display().to_string(),
            lines: self.name.secret_owner().is_none().then(lines),
        })
    }

    /// Replaces the file, and keeps a copy of the site's original.
    pub fn write(&self) -> Result<(), Failure> {
        let path = self.name.path();
        let owner = self.name.secret_owner().and_then(linux::user::uid_named);
        let mode = match self.name {
            SlurmFile::Prolog | SlurmFile::TaskProlog | SlurmFile::Mail => 0o755,
            name if name.secret_owner().is_some() => 0o600,
            _ => 0o644,
        };
        linux::files::keep_original(&path);
        linux::files::replace(
            &path,
            &self.content,
            mode,
            linux::files::FileOwner { user: owner, group: None },
        )
        .or_cannot(|| format!("write {}", path.display()))
    }
}

/// Returns the scripts that Slurm runs before each job, before each task, and to send mail. None of them
/// fails a job if Rota has been removed.
pub fn hooks(rota: &Path, scratch: Option<&str>) -> Result<[FileSpec; 3], Failure> {
    if !linux::trust::only_root_can_change(rota) {
        return Err(Failure::new(
            Kind::Unsupported,
            format!("{} is missing on this machine, or users other than root can change it", rota.display()),
        )
        .hint("install Rota in the same place on every machine, such as /usr/local/bin"));
    }
    let quoted = |path: &Path| textfile::shell::quote(&path.to_string_lossy());
    let socket = protocol::socket::from_environment()
        .map(|path| format!("{}={} ", protocol::socket::SOCKET_VARIABLE, quoted(&path)))
        .unwrap_or_default();
    let script = |name, verb: &str, rest: &str| FileSpec {
        name,
        content: format!("#!/bin/sh\n{socket}{} node {verb} || true\n{rest}", quoted(rota)).into(),
    };
    let scratch = scratch.map(|pattern| format!(" {}", textfile::shell::quote(pattern))).unwrap_or_default();
    let prolog = |name, verb: &str| {
        script(
            name,
            &format!("{verb}{scratch}"),
            &format!("[ ! -x {FOLDER}/{verb} ] || exec {FOLDER}/{verb}\n"),
        )
    };
    Ok([
        prolog(SlurmFile::Prolog, "prolog"),
        prolog(SlurmFile::TaskProlog, "task-prolog"),
        script(SlurmFile::Mail, "mail \"$@\"", ""),
    ])
}

/// Returns the systemd drop-in that delays slurmd until NVIDIA's GPUs can be used.
pub fn worker_unit() -> FileSpec {
    FileSpec { name: SlurmFile::WorkerUnit, content: include_bytes!("slurmd.conf").into() }
}

/// Returns the file for the site's own settings, unless it exists.
pub fn local_settings() -> Option<FileSpec> {
    let content =
        "# Put your own settings here. `rota cluster apply` does not change this file. Keep it the same on \
         every machine.\n"
            .into();
    (!SlurmFile::Local.path().exists()).then_some(FileSpec { name: SlurmFile::Local, content })
}

/// Returns sshd's PAM file with the lines that let only the `admitted` in without a job, or with `None`
/// without those lines. There is no file to write if the machine has no sshd, or if there is nothing to undo.
pub fn pam(admitted: Option<&[String]>) -> Option<FileSpec> {
    let old = fs::read_to_string(SlurmFile::Pam.path())
        .ok()
        .filter(|old| admitted.is_some() || old.contains("pam_slurm_adopt"))?;
    Some(FileSpec { name: SlurmFile::Pam, content: with_slurm_adopt(&old, admitted).into() })
}

/// Returns whether `rota cluster` wrote this machine's `slurm.conf`.
pub fn is_written_by_rota() -> bool {
    fs::read_to_string(SlurmFile::Slurm.path()).is_ok_and(|text| SlurmConfig::is_written_by_rota(&text))
}

pub fn digest(content: &[u8]) -> Vec<u8> {
    ring::digest::digest(&ring::digest::SHA256, content).as_ref().into()
}

/// Returns whether `pam_slurm_adopt` is installed.
pub fn has_pam_module() -> bool {
    let of_this_machine = format!("/usr/lib/{}-linux-gnu/security", std::env::consts::ARCH);
    ["/lib/security", "/usr/lib/security", "/usr/lib64/security", &of_this_machine]
        .iter()
        .any(|folder| Path::new(folder).join("pam_slurm_adopt.so").exists())
}
