//! The settings that the daemon runs with, and the ways to load them.

mod build;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use jiff::tz::TimeZone;
use linux::gpus::{self, Discovery, LeftOut};
use model::{DeviceNumber, Failure, Kind, Site, Span, Time, WallClock};
use slurm_driver::SlurmLayout;

use self::build::Host;
use crate::document::Document;
use crate::ignored_keys;
use crate::inventory::Inventory;
use crate::names::{UnknownName, UserSet};
use crate::privacy::Privacy;
use crate::sections::Config;
use crate::sections::apps::PortSettings;
use crate::sections::cluster::{ClusterSettings, EngineName};
use crate::sections::guard::GuardSettings;
use crate::sections::health::HealthSettings;
use crate::sections::history::Retention;
use crate::sections::node::not_joined_warning;
use crate::sections::notices::NoticeSettings;
use crate::sections::people::PeopleSettings;
use crate::sections::portal::PortalSettings;
use crate::sections::prices::{PriceHistory, Prices};
use crate::source::ConfigSource;
use crate::user_directory::{SystemUsers, UserDirectory};

/// A configuration that has been checked, with its defaults filled in and this machine's hardware added.
#[derive(Clone, Debug)]
pub struct Settings {
    pub site: Site,
    /// The directory in which users and groups are looked up.
    pub users: Arc<dyn UserDirectory>,
    pub engine: EngineName,
    pub cluster: ClusterSettings,
    /// The file that was read, if any.
    pub file: Option<PathBuf>,
    /// Things that look wrong but don't stop the daemon.
    pub warnings: Vec<String>,
    /// The users and groups that could not be looked up. They grant nothing, and the daemon tries again.
    pub unknown_names: Vec<UnknownName>,
    /// Every user and group that must exist, as it was typed.
    required_names: Vec<String>,
    /// The administrators, besides root and the user who runs the daemon.
    pub administrators: UserSet,
    /// Who may book for groups, besides the administrators.
    pub organisers: UserSet,
    /// Why people can make no new bookings, if the configuration says so.
    pub why_no_bookings: Option<String>,
    /// What users may not see of each other.
    pub privacy: Privacy,
    /// The prices that the configuration has now.
    pub prices: Prices,
    /// The prices of every day so far. The daemon fills this in from the store.
    pub price_history: PriceHistory,
    pub retention: Retention,
    /// How long before a booking ends its holder is told.
    pub warn_before: Span,
    pub ports: PortSettings,
    pub guard: GuardSettings,
    pub notices: NoticeSettings,
    pub health: HealthSettings,
    /// The address at which the daemon serves the metrics, if it does.
    pub metrics_address: Option<std::net::SocketAddr>,
    pub portal: PortalSettings,
    pub people: PeopleSettings,
    /// The GPUs and the machines that are known, including those that are missing at the moment.
    pub inventory: Inventory,
    /// The GPUs that are installed, but that jobs don't get.
    pub left_out: Vec<LeftOut>,
    /// What the drivers last reported about this machine's GPUs.
    pub discovery: Arc<Discovery>,
    document: Document,
    simulated_gpus: Vec<model::Gpu>,
    /// The folder of the demo, if the site is the demo. The demo has no real GPUs, sends no messages, and
    /// changes nothing on the machine.
    pub demo_folder: Option<PathBuf>,
    zone: TimeZone,
    /// The folder in which each job gets a private temporary folder.
    pub tmp_dir: PathBuf,
    /// The most processes that one job may have.
    pub max_processes: u32,
    /// The devices that a job may open only if they are its own.
    pub guarded_devices: Vec<DeviceNumber>,
    /// The device files of the GPUs that the configuration lists.
    pub listed_devices: Vec<PathBuf>,
}

/// A setting that has no effect yet, because the machine that it names has not joined.
pub struct PendingSetting {
    pub machine: String,
    pub description: String,
    pub warning: String,
}

impl Settings {
    /// Reads the configuration and discovers the GPUs. `inventory` is what was known from earlier
    /// discoveries.
    pub fn load(source: &ConfigSource, inventory: Inventory) -> Result<Self, Failure> {
        Self::load_with_users(source, inventory, Arc::new(SystemUsers))
    }

    /// Returns whether both were read from the same text.
    pub fn has_same_text(&self, other: &Self) -> bool {
        self.document == other.document
    }

    /// Fails if the file has changed since these settings were read, with the file's mistake if it has
    /// one. `service` is the systemd service that uses the settings. It opens no driver.
    pub fn check_is_current(&self, source: &ConfigSource, service: &str) -> Result<(), Failure> {
        let document = source.document()?;
        if document == self.document {
            return Ok(());
        }
        let is_new_engine = document.parse::<Config>()?.engine != self.document.parse::<Config>()?.engine;
        let changed = Self::build(document, self.host(), self.inventory.clone(), Some(self.engine))?;
        changed.check_names(Some(self))?;
        let message = match (changed.file, &self.file) {
            (None, Some(old)) => format!("{} was removed", old.display()),
            (new, _) => format!("{} has changed", new.unwrap_or_default().display()),
        };
        let hint = match is_new_engine {
            true => format!("a change of engine needs a restart: run `sudo systemctl restart {service}`"),
            false => format!("run `sudo systemctl reload {service}` to apply the change"),
        };
        Err(Failure::new(Kind::Conflict, message).hint(hint))
    }

    /// Returns the settings for machines that are not part of the site.
    pub fn pending_settings(&self) -> Result<Vec<PendingSetting>, Failure> {
        let config: Config = self.document.parse()?;
        let named = config.bookings.named_machines().chain(config.guard.named_machines());
        let pending = named
            .filter(|(name, _)| !self.site.nodes().any(|node| node.has_name(name.get_ref())))
            .map(|(name, description)| PendingSetting {
                machine: name.get_ref().clone(),
                description,
                warning: not_joined_warning(name, &self.document),
            })
            .collect();
        Ok(pending)
    }

    /// Does the same as [`Self::load`], but looks names up in `users`.
    pub fn load_with_users(
        source: &ConfigSource,
        inventory: Inventory,
        users: Arc<dyn UserDirectory>,
    ) -> Result<Self, Failure> {
        let document = source.document()?;
        // A mistake in the file is reported before the driver is woken.
        document.parse::<Config>()?;
        let ConfigSource { simulated_gpus, demo_folder, .. } = source.clone();
        let (found, engine) = match demo_folder {
            Some(_) => (Discovery::default(), Some(EngineName::Embedded)),
            None => (gpus::discover(), source.guest.then_some(EngineName::Slurm)),
        };
        let host = Host { found: found.into(), simulated_gpus, demo_folder, users };
        Self::build(document, host, inventory, engine)
    }

    /// Reads the file for a machine that has four simulated GPUs and no real ones. It opens no driver.
    pub fn load_simulated(
        file: &std::path::Path,
        inventory: Inventory,
        users: Arc<dyn UserDirectory>,
    ) -> Result<Self, Failure> {
        let host =
            Host { found: Arc::default(), simulated_gpus: gpus::simulated(0), demo_folder: None, users };
        Self::build(Document::open(file)?, host, inventory, None)
    }

    /// Fails for the first user or group that could not be looked up. A name that the configuration
    /// `in_force` has too is accepted, so that an outage of the directory doesn't stop a reload.
    pub fn check_names(&self, in_force: Option<&Self>) -> Result<(), Failure> {
        for unknown in &self.unknown_names {
            if let Some(mistake) = &unknown.mistake
                && !in_force.is_some_and(|old| old.required_names.contains(&unknown.name))
            {
                return Err(mistake.clone());
            }
        }
        Ok(())
    }

    /// Discovers the GPUs again, and rebuilds the settings from the same text. The file is not read again.
    pub fn rediscover(&self, inventory: Inventory) -> Result<Self, Failure> {
        let found = if self.is_demo() { Discovery::default() } else { gpus::discover() };
        let host = Host { found: found.into(), ..self.host() };
        Self::build(self.document.clone(), host, inventory, Some(self.engine))
    }

    /// Rebuilds the settings with another inventory, from the same text and the same GPUs. It opens no
    /// driver.
    pub fn with_inventory(&self, inventory: Inventory) -> Result<Self, Failure> {
        Self::build(self.document.clone(), self.host(), inventory, Some(self.engine))
    }

    /// Rebuilds the settings from only the configuration and the machines themselves, ignoring what Slurm
    /// reports.
    pub fn without_slurm(&self) -> Result<Self, Failure> {
        Self::build(self.document.clone(), self.host(), self.inventory.clone(), Some(EngineName::Embedded))
    }

    fn host(&self) -> Host {
        Host {
            found: self.discovery.clone(),
            simulated_gpus: self.simulated_gpus.clone(),
            demo_folder: self.demo_folder.clone(),
            users: self.users.clone(),
        }
    }

    pub fn is_demo(&self) -> bool {
        self.demo_folder.is_some()
    }

    /// Returns the configuration's text, changed so that it names Slurm as the engine, and without the keys
    /// that then have no effect. It comes with the names of those keys.
    pub fn text_for_slurm(&self, has_accounting: bool) -> (String, Vec<String>) {
        ignored_keys::rewrite_for_slurm(&self.document, has_accounting)
    }

    /// Returns what Slurm has reported, if Slurm is the engine.
    pub fn slurm(&self) -> Option<&SlurmLayout> {
        self.inventory.slurm.as_ref().filter(|_| self.engine == EngineName::Slurm)
    }

    /// Returns whether the accounts, shares and limits are those of Slurm's database.
    pub fn has_slurm_accounts(&self) -> bool {
        self.slurm().is_some_and(|layout| layout.accounts.is_some())
    }

    /// Returns a message for each key of this file that has no effect, because Slurm is the engine.
    pub fn keys_ignored_by_slurm(&self) -> Vec<String> {
        let Some(layout) = self.slurm() else { return Vec::new() };
        ignored_keys::on_slurm(&self.document, &layout.settings).into_iter().map(|key| key.message).collect()
    }

    /// Returns a warning for each key of this file that a node doesn't read.
    pub fn keys_ignored_on_a_node(&self) -> Vec<String> {
        ignored_keys::on_a_node(&self.document).into_iter().map(|key| key.message).collect()
    }

    /// Returns a clock that shows `now` in the site's time zone.
    pub fn wall_clock(&self, now: Time) -> WallClock {
        WallClock { now, zone: self.zone.clone() }
    }
}
