//! Reading Slurm's rules: who may use each partition, its own reservations, and its accounts and limits.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use config::{ConfigSource, Inventory, Settings};
use linux::threads::lock;
use linux::user;
use model::{ExternalReservation, Failure, Node};
use slurm_driver::SlurmLayout;
use slurm_driver::partitions::PartitionAccess;

use crate::commands::SlurmCommands;
use crate::state::EngineState;

/// Requests that come this soon after each other share one reading of the rules.
const FRESH_FOR: Duration = Duration::from_millis(500);

/// Loads the settings as a daemon would have them, by asking Slurm once. It needs no daemon.
pub fn load_settings(source: &ConfigSource) -> Result<Settings, Failure> {
    let settings = Settings::load(source, Inventory::default())?;
    if settings.engine != config::EngineName::Slurm {
        return Ok(settings);
    }
    let commands = SlurmCommands { timeout: settings.cluster.command_timeout };
    let slurm_settings = commands.settings()?;
    let listing = commands.nodes(&slurm_settings)?;
    let accounts =
        slurm_settings.has_accounting.then(|| commands.accounts(&slurm_settings.name)).transpose()?;
    let layout = SlurmLayout {
        settings: slurm_settings,
        nodes: listing.nodes,
        partitions: listing.partitions,
        access: commands.partitions()?,
        accounts: accounts.map(Arc::new),
        ..SlurmLayout::default()
    };
    settings.with_inventory(Inventory { slurm: Some(layout), ..settings.inventory.clone() })
}

impl EngineState {
    /// Reads all of the rules, because a request is about to be judged by them. If Slurm doesn't answer, the
    /// rules stay as they were last read.
    pub(crate) fn refresh_rules(&self) {
        let asked_at = Instant::now();
        let mut read_at = lock(&self.rules_read_at);
        if read_at.is_some_and(|read_at| asked_at < read_at + FRESH_FOR) || lock(&self.health).stale.is_some()
        {
            return;
        }
        *read_at = Some(Instant::now());
        let mut results = vec![self.read_reservations(), self.read_partitions()];
        if !lock(&self.health).is_accounting_down {
            results.push(self.read_accounts());
        }
        for failure in results.into_iter().filter_map(Result::err) {
            self.log_failure(&failure);
        }
    }

    /// Reads who may use each partition, and looks up the groups that they name.
    pub(crate) fn read_partitions(&self) -> Result<(), Failure> {
        let _reading = lock(&self.reading_controller);
        let access = self.commands().partitions()?;
        let groups = Arc::new(self.members_of_groups(&access));
        self.update_layout(|layout| {
            layout.access = access;
            layout.groups = groups;
        })
    }

    fn members_of_groups(&self, partitions: &[PartitionAccess]) -> BTreeMap<String, BTreeSet<String>> {
        let users = self.context.settings().users.clone();
        let groups = BTreeSet::from_iter(partitions.iter().flat_map(|partition| &partition.groups.allowed));
        let members =
            |group: &str| users.members(group).into_iter().flatten().map(|user| user.name).collect();
        groups.into_iter().map(|group| (group.clone(), members(group))).collect()
    }

    /// Reads the reservations that belong to no booking.
    pub(crate) fn read_reservations(&self) -> Result<(), Failure> {
        let _reading = lock(&self.reading_controller);
        let settings = self.context.settings();
        let cpus = HashMap::<&str, u32>::from_iter(
            settings.site.nodes().map(|node: &Node| (node.name.as_str(), node.cpus)),
        );
        // While the records are locked, Rota makes no reservation that could be taken for someone else's.
        let records = lock(&self.reservations);
        let mut listing = self.commands().reservations()?;
        listing.retain(|name, _| !records.by_name.contains_key(name));
        drop(records);
        let cpus_of = |node: &str| cpus.get(node).copied().unwrap_or(0);
        let mut reservations: Vec<ExternalReservation> =
            listing.iter().filter_map(|(name, reservation)| reservation.external(name, cpus_of)).collect();
        reservations.sort_by_key(|reservation| reservation.period);
        self.update_layout(|layout| layout.reservations = reservations)
    }

    /// Reads the accounts and the limits. A daemon without root has no use for them.
    pub(crate) fn read_accounts(&self) -> Result<(), Failure> {
        let _reading = lock(&self.reading_accounts);
        let settings = self.context.settings();
        let accounts = match settings.slurm().map(|layout| &layout.settings) {
            Some(slurm) if slurm.has_accounting && user::is_root() => {
                let accounts = self.commands().accounts(&slurm.name);
                lock(&self.health).is_accounting_down = accounts.is_err();
                Some(Arc::new(accounts?))
            }
            _ => None,
        };
        self.update_layout(|layout| layout.accounts = accounts)
    }

    /// Changes what the settings know of Slurm. Nothing changes until its configuration has first been read.
    fn update_layout(&self, change: impl FnOnce(&mut SlurmLayout)) -> Result<(), Failure> {
        let Some(manager) = self.settings_manager.get() else { return Ok(()) };
        manager.update_inventory(|inventory| {
            if let Some(layout) = &mut inventory.slurm {
                change(layout);
            }
        })
    }
}
