//! Sets Slurm up. The daemon makes a `SlurmSetup` for each machine, and that machine carries it out.

pub mod files;
pub mod services;

use std::path::Path;

use linux::distribution::Distribution;
use model::{Failure, Kind, OrFail};
use protocol::machines::FileChange;
use serde::{Deserialize, Serialize};

use self::files::SlurmFile;
use self::services::Service;

/// One machine's part of the set-up. It can name only the files and services in fixed lists.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SlurmSetup {
    pub files: Vec<(SlurmFile, Vec<u8>)>,
    /// The services to run, in the order in which they start.
    pub services: Vec<Service>,
    /// The users and groups who can log in by SSH without a job. With `None`, everyone can.
    pub admitted: Option<Vec<String>>,
    /// The password of slurmdbd's user in the database.
    pub password: Option<String>,
    /// The qualities of service that `slurm.conf` names, and without which the controller would not start.
    #[serde(default)]
    pub qos_names: Vec<String>,
    /// The path of Rota on the daemon's machine, if Slurm is to run Rota's hooks on this machine.
    pub rota: Option<std::path::PathBuf>,
    /// The pattern of people's scratch folders.
    pub scratch: Option<String>,
}

/// A file that exists from when files are written until the services have read them.
const RESTART_PENDING: &str = "/etc/slurm/.unread";

/// Takes the lines for `pam_slurm_adopt` out of sshd's PAM file, so that people can log in without a job.
pub fn remove_pam_adoption() -> Result<(), Failure> {
    write_pam(None)
}

/// Rewrites sshd's PAM file. It reads the file again with the lock held, because the set-up of people changes
/// it too.
fn write_pam(admitted: Option<&[String]>) -> Result<(), Failure> {
    let _guard = linux::threads::lock(&crate::system::PAM_LOCK);
    match files::pam(admitted) {
        Some(file) if file.change().is_some() => file.write(),
        _ => Ok(()),
    }
}

impl SlurmSetup {
    /// Returns a copy with digests in place of secrets. With it, a machine can tell what would change.
    pub fn without_secrets(&self) -> Self {
        let file = |(name, content): &(SlurmFile, Vec<u8>)| {
            (*name, if name.secret_owner().is_some() { files::digest(content) } else { content.clone() })
        };
        Self { files: self.files.iter().map(file).collect(), password: None, ..self.clone() }
    }

    /// Returns how the files would change. It fails if the machine lacks a package that the set-up needs.
    pub fn changes(&self) -> Result<Vec<FileChange>, Failure> {
        let packages =
            self.services.iter().filter(|service| !service.is_installed()).map(|service| service.package());
        let mut missing = Vec::from_iter(packages);
        if !self.services.is_empty() && linux::program::find("squeue").is_none() {
            missing.push("slurm-client");
        }
        if self.admitted.is_some() && !files::has_pam_module() {
            missing.push("libpam-slurm-adopt");
        }
        if !missing.is_empty() {
            return Err(Failure::new(Kind::Unsupported, "some of Slurm's packages are not installed")
                .hint(Distribution::of_this_machine().install_advice(&missing)));
        }
        Ok(self.file_specs()?.iter().filter_map(files::FileSpec::change).collect())
    }

    /// Writes the files, starts or restarts the services, and returns the changes.
    pub fn apply(&self) -> Result<Vec<FileChange>, Failure> {
        let changes = self.changes()?;
        let mut changed_files = self.file_specs()?;
        changed_files.retain(|file| file.name != SlurmFile::Pam && file.change().is_some());
        let was_cut_short = Path::new(RESTART_PENDING).exists();
        if !changed_files.is_empty() {
            linux::files::make_folders(files::FOLDER.as_ref())
                .and_then(|()| std::fs::write(RESTART_PENDING, ""))
                .or_cannot(|| format!("write {RESTART_PENDING}"))?;
        }
        if !self.services.contains(&Service::Worker)
            && Service::Worker.is_installed()
            && files::is_written_by_rota()
        {
            Service::Worker.stop()?;
        }
        changed_files.iter().try_for_each(|file| file.write())?;
        if self.has_worker_unit()
            && (was_cut_short || changed_files.iter().any(|file| file.name == SlurmFile::WorkerUnit))
        {
            crate::system::run("systemctl", &["daemon-reload"], "")?;
        }
        for service in &self.services {
            let is_stale = (was_cut_short && *service != Service::Database)
                || changed_files.iter().any(|file| service.reads(file.name));
            service.start(is_stale)?;
            if *service == Service::Database
                && let Some(password) = &self.password
            {
                services::create_database_user(password)?;
            }
            for name in self.qos_names.iter().filter(|_| *service == Service::Accounting) {
                services::sacctmgr(&["add".into(), "qos".into(), format!("Name={name}")])?;
            }
        }
        let _ = std::fs::remove_file(RESTART_PENDING);
        // This comes last, so that nobody is shut out by a Slurm that did not start.
        write_pam(self.admitted.as_deref())?;
        Ok(changes)
    }

    fn has_worker_unit(&self) -> bool {
        self.services.contains(&Service::Worker) && linux::machine::has_systemd()
    }

    /// Returns all files that this machine is to have.
    fn file_specs(&self) -> Result<Vec<files::FileSpec>, Failure> {
        let given = self
            .files
            .iter()
            .map(|(name, content)| files::FileSpec { name: *name, content: content.clone() });
        let mut all = Vec::from_iter(given);
        if let Some(rota) = &self.rota {
            all.extend(files::hooks(rota, self.scratch.as_deref())?);
        }
        if !self.files.is_empty() {
            all.extend(files::local_settings());
        }
        if self.has_worker_unit() {
            all.push(files::worker_unit());
        }
        all.extend(files::pam(self.admitted.as_deref()));
        Ok(all)
    }
}
