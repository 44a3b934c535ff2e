//! Starts and stops Slurm's daemons and the services that they need, through systemd or else through init
//! scripts.

use std::time::{Duration, Instant};

use linux::machine::has_systemd;
use linux::program;
use model::Failure;
use serde::{Deserialize, Serialize};

use super::files::SlurmFile;
use crate::system::{TIMEOUT, run};

/// A service that the set-up of Slurm can start.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Service {
    Munge,
    Database,
    Accounting,
    Controller,
    Worker,
}

impl Service {
    pub fn name(self) -> &'static str {
        match self {
            Self::Munge => "munge",
            Self::Database => "mariadb",
            Self::Accounting => "slurmdbd",
            Self::Controller => "slurmctld",
            Self::Worker => "slurmd",
        }
    }

    /// Returns the name of the service's package on Debian and Ubuntu.
    pub fn package(self) -> &'static str {
        if self == Self::Database { "mariadb-server" } else { self.name() }
    }

    pub fn is_installed(self) -> bool {
        program::find(match self {
            Self::Munge => "munged",
            Self::Database => "mariadbd",
            _ => self.name(),
        })
        .is_some()
    }

    /// Returns whether the service must be restarted when this file changes.
    pub fn reads(self, file: SlurmFile) -> bool {
        match self {
            Self::Munge => file == SlurmFile::Key,
            Self::Database => false,
            Self::Accounting => file == SlurmFile::Accounting,
            Self::Controller | Self::Worker => {
                [SlurmFile::Slurm, SlurmFile::Gres, SlurmFile::Cgroup, SlurmFile::Filter].contains(&file)
            }
        }
    }

    /// Stops the service. With systemd, it also stays off at the next boot.
    pub fn stop(self) -> Result<(), Failure> {
        if has_systemd() {
            run("systemctl", &["disable", "--now", self.name()], "")
        } else if run("service", &[self.name(), "status"], "").is_ok() {
            run("service", &[self.name(), "stop"], "")
        } else {
            Ok(())
        }
    }

    /// Starts the service, or restarts it if it runs with stale files. Slurm's jobs survive a restart. For
    /// slurmdbd and slurmctld, it waits until they answer.
    pub fn start(self, is_stale: bool) -> Result<(), Failure> {
        let name = self.name();
        if has_systemd() {
            run("systemctl", &["enable", name], "")?;
            run("systemctl", &[if is_stale { "restart" } else { "start" }, name], "")?;
        } else if run("service", &[name, "status"], "").is_err() {
            run("service", &[name, "start"], "")?;
        } else if is_stale {
            run("service", &[name, "restart"], "")?;
        }
        let log = format!("run `journalctl -u {name}`, and look at the logs in /var/log/slurm");
        match self {
            Self::Accounting => retry(|| run("sacctmgr", &["list", "cluster"], "")),
            Self::Controller => retry(|| run("sinfo", &[], "")),
            _ => Ok(()),
        }
        .map_err(|failure| failure.at(format_args!("{name} does not answer")).hint(log))
    }
}

fn retry(attempt: impl Fn() -> Result<(), Failure>) -> Result<(), Failure> {
    let deadline = Instant::now() + TIMEOUT / 3;
    loop {
        match attempt() {
            Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(200)),
            outcome => return outcome,
        }
    }
}

/// Makes slurmdbd's user in the database. `password` is one that Rota made, or else the one in slurmdbd's own
/// file.
pub fn create_database_user(password: &str) -> Result<(), Failure> {
    let password = password.replace('\\', r"\\").replace('\'', "''");
    run(
        "mariadb",
        &[],
        &format!(
            "CREATE OR REPLACE USER slurm@localhost IDENTIFIED BY '{password}'; \
             GRANT ALL ON slurm_acct_db.* TO slurm@localhost;"
        ),
    )
}

/// Runs a command that changes Slurm's accounts. It is no failure if they already were as it says.
pub fn sacctmgr(command: &[String]) -> Result<(), Failure> {
    let arguments = Vec::from_iter(["--immediate"].into_iter().chain(command.iter().map(String::as_str)));
    match run("sacctmgr", &arguments, "") {
        Err(failure) if slurm_driver::sacctmgr::changed_nothing(&failure) => Ok(()),
        result => result,
    }
}
