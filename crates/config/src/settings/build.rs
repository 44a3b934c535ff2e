//! Checks a configuration, and joins it with what the machine has.

use std::env;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::tz::TimeZone;
use linux::gpus::{self, Discovery};
use linux::user;
use model::text::{is_plain_name, nearest};
use model::{Account, Failure, Policy, QueueOrder, Site, Span, TaskSet};
use slurm_driver::SlurmLayout;
use toml::Spanned;

use super::Settings;
use crate::document::Document;
use crate::inventory::Inventory;
use crate::names::{NameResolver, UnknownName};
use crate::privacy::Privacy;
use crate::sections::cluster::{self, EngineName};
use crate::sections::{Config, bookings, node, partitions, people, policy};
use crate::user_directory::UserDirectory;

const DEFAULT_WARN_BEFORE: Span = Span::minutes(15);
const DEFAULT_MAX_ARRAY_SIZE: u32 = 100_000;
const DEFAULT_MAX_PROCESSES: u32 = 16_384;
/// The port of the demo's portal. It leaves the usual port free for a real daemon.
const DEMO_PORT: u16 = 8770;
/// The highest limit that the kernel's pids controller accepts.
const MAX_PROCESSES: u32 = 4_194_304;

/// The machine for which a configuration is read.
pub(super) struct Host {
    /// What the drivers have reported about the machine's GPUs.
    pub found: Arc<Discovery>,
    pub simulated_gpus: Vec<model::Gpu>,
    pub demo_folder: Option<PathBuf>,
    pub users: Arc<dyn UserDirectory>,
}

impl Settings {
    /// Builds the settings. `engine` overrides the engine that the configuration names.
    pub(super) fn build(
        document: Document,
        host: Host,
        mut inventory: Inventory,
        engine: Option<EngineName>,
    ) -> Result<Self, Failure> {
        let Host { found, simulated_gpus, demo_folder, users } = host;
        let config: Config = document.parse()?;
        let mut warnings = Vec::new();
        let names = NameResolver::new(&document, &*users);
        let (node, left_out) =
            node::node(&config.node, &document, &found, &simulated_gpus, &mut inventory, &mut warnings)?;
        let engine = engine.unwrap_or(config.engine);
        let (node, others) = cluster::machines(node, engine, &inventory, users.is_daemon_root());
        let layout = inventory.slurm.as_ref().filter(|_| engine == EngineName::Slurm);
        let accounts = match layout.and_then(|layout| layout.accounts.as_ref()) {
            Some(in_slurm) => in_slurm.site_accounts(),
            None => accounts(&config, &names)?,
        };
        let (time_zone, zone) = time_zone(config.time_zone.as_ref(), &document)?;
        let mut administrators = names.people(&config.administrators);
        administrators.members.push(users.member(users.daemon_uid()));
        let rules = bookings::rules(&config.bookings, &node, &others, &accounts, &names, &mut warnings)?;
        let longest_job = rules.longest_booking().filter(|_| config.bookings.has_house_rules());
        let mut site = Site {
            name: match &config.name {
                Some(name) => document.plain_name(name)?,
                None => node.name.clone(),
            },
            partitions: partitions::partitions(
                &config,
                longest_job,
                &node,
                &accounts,
                &names,
                &mut warnings,
            )?,
            any_partition: config.partitions.is_empty(),
            only_in_bookings: engine == EngineName::Embedded && config.queue.enabled == Some(false),
            rules,
            apps: config.apps.rules(&document),
            software: config.software.rules(&document),
            storage: config.storage.rules(&document)?,
            accounts,
            default_accounts: Default::default(),
            reservations: Vec::new(),
            time_zone,
            default_memory_per_cpu: config.queue.default_memory_per_cpu.map(|size| size.0),
            kill_wait: config.queue.kill_wait.map_or(Site::DEFAULT_KILL_WAIT, |length| length.0),
            max_array_size: document.bounded(
                config.queue.max_array_size.as_ref(),
                DEFAULT_MAX_ARRAY_SIZE,
                TaskSet::MAX_TASKS,
            )?,
            policy: Policy::default(),
            express: config.express.rules(engine == EngineName::Slurm, &mut warnings),
            announcements: Vec::new(),
            node,
            other_nodes: others,
        };
        if engine != EngineName::Slurm {
            site.policy = policy::policy(&config, &site, &zone, &names, &mut warnings)?;
        }
        site.rules.kept.extend(partitions::kept_gpus(&site.partitions, &site.node));
        if engine == EngineName::Slurm {
            follow_slurm(&mut site, layout.unwrap_or(&SlurmLayout::default()), &config);
        }
        // Only `rota cluster apply` installs the submit filter, so a Slurm without it was set up by someone
        // else.
        let is_foreign_slurm =
            engine == EngineName::Slurm && !layout.is_some_and(|layout| layout.settings.has_filter());
        let portal = config.portal.settings(&document, &mut warnings)?;
        let people = people::settings(&config, portal.oidc.as_ref(), &names)?;
        let prices = config.prices.settings(&site, &document, &mut warnings)?;
        let organisers = names.people(&config.bookings.organisers);
        let guard = config.guard.settings(&site, &names, &mut warnings)?;
        let notices = config.notices.settings(&names)?;
        let (required_names, unknown_names) = names.finish();
        warnings.extend(unknown_names.iter().filter_map(UnknownName::warning));
        let settings = Self {
            engine,
            cluster: config.cluster.settings(&site.node, &document, users.is_daemon_root())?,
            listed_devices: config
                .node
                .gpus
                .iter()
                .flatten()
                .map(|gpu| document.resolve(gpu.device.get_ref()))
                .collect(),
            ports: config.apps.ports(&site.node),
            guarded_devices: gpus::guarded_devices(&site.node.gpus, &found),
            site,
            health: config.health.settings(&document)?,
            metrics_address: config.metrics.listen,
            people,
            required_names,
            unknown_names,
            why_no_bookings: config.bookings.reason_disabled(is_foreign_slurm),
            privacy: Privacy::new(layout, config.history.private_usage),
            retention: config.history.retention(&document)?,
            portal,
            administrators,
            organisers,
            prices,
            price_history: Default::default(),
            warn_before: config.bookings.warn_before.map_or(DEFAULT_WARN_BEFORE, |length| length.0),
            guard,
            notices,
            zone,
            tmp_dir: tmp_dir(config.node.tmp_dir.as_ref(), &document)?,
            max_processes: document.bounded(
                config.queue.max_processes.as_ref(),
                DEFAULT_MAX_PROCESSES,
                MAX_PROCESSES,
            )?,
            file: document.path.is_absolute().then(|| document.path.clone()),
            warnings,
            inventory,
            left_out,
            discovery: found,
            document,
            simulated_gpus,
            demo_folder,
            users,
        };
        Ok(if settings.is_demo() { settings.without_outside_effects() } else { settings })
    }

    /// Switches off everything that would reach real people, processes or machines, whatever the
    /// configuration says.
    fn without_outside_effects(mut self) -> Self {
        self.guard.mode = model::GuardMode::Watch;
        self.guard.caps = Default::default();
        self.notices.terminal = false;
        self.notices.mail = None;
        self.notices.webhooks.clear();
        self.cluster.listen = None;
        self.portal.setup.is_demo = true;
        if let Some(address) = self.portal.listen.as_mut().filter(|_| self.portal.may_move) {
            address.set_port(DEMO_PORT);
        }
        self
    }
}

/// Returns the accounts in the order of the file. The order matters, because a person's default account is
/// the first that lists them.
fn accounts(config: &Config, names: &NameResolver) -> Result<Vec<Account>, Failure> {
    let mut entries: Vec<_> = config.accounts.iter().collect();
    entries.sort_by_key(|(name, _)| name.span().start);
    let mut accounts = Vec::new();
    for (name, given) in entries {
        accounts.push(Account {
            name: names.document.plain_name(name)?,
            users: given.users.iter().map(|user| names.possible_user(user)).collect(),
            shares: given.shares.map_or(1, Into::into),
        });
    }
    Ok(accounts)
}

/// Replaces the parts of the site that Slurm decides with what Slurm has reported.
fn follow_slurm(site: &mut Site, layout: &SlurmLayout, config: &Config) {
    let settings = &layout.settings;
    if config.name.is_none() && is_plain_name(&settings.name) {
        site.name.clone_from(&settings.name);
    }
    site.partitions.clone_from(&layout.partitions);
    site.any_partition = false;
    site.kill_wait = settings.kill_wait;
    site.max_array_size = settings.max_array_size;
    site.reservations.clone_from(&layout.reservations);
    if settings.has_private_reservations {
        // Refusals and notices quote these names, and anyone may read those.
        for reservation in &mut site.reservations {
            reservation.name.clear();
        }
    }
    match settings.half_life {
        Some(half_life) => site.policy.half_life = half_life,
        None => site.policy.order = QueueOrder::Submission,
    }
    if let Some(accounts) = &layout.accounts {
        site.default_accounts = accounts.chosen_defaults(&site.accounts);
        site.policy.shares = accounts.user_shares();
        if settings.enforces("limits") {
            site.policy.limits = accounts.limits(&layout.access);
        }
    }
}

/// Returns the site's time zone, with the name by which clients can find it, whatever their own zone is.
fn time_zone(given: Option<&Spanned<String>>, document: &Document) -> Result<(String, TimeZone), Failure> {
    let Some(given) = given else {
        let zone = TimeZone::try_system().unwrap_or(TimeZone::UTC);
        return Ok((zone.iana_name().map(String::from).or(env::var("TZ").ok()).unwrap_or_default(), zone));
    };
    let name = given.get_ref();
    if let Some(zone) = timespec::zone(name) {
        return Ok((name.clone(), zone));
    }
    let known: Vec<String> = jiff::tz::db().available().map(|zone| zone.to_string()).collect();
    let known = || known.iter().map(String::as_str);
    let as_city = format!("/{}", name.to_lowercase());
    let hint = match known().find(|zone| zone.to_lowercase().ends_with(&as_city)).or(nearest(name, known())) {
        Some(best) => format!("did you mean {best}?"),
        None => "write a time zone such as Europe/Zurich; the tzdata package must be installed".into(),
    };
    Err(document.refuse(given.span(), format!("there is no time zone called {name}"), hint))
}

fn tmp_dir(given: Option<&Spanned<PathBuf>>, document: &Document) -> Result<PathBuf, Failure> {
    let Some(given) = given else { return Ok("/tmp".into()) };
    let path = document.resolve(given.get_ref());
    if user::is_safe_for_private_folders(&path) {
        Ok(path)
    } else {
        Err(document.refuse(
            given.span(),
            format!("{} must be a folder in which only root can rename other people's files", path.display()),
            "create the folder as root, with mode 1777 or 755, inside folders that only root can change",
        ))
    }
}
