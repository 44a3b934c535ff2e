//! Plans and carries out the setting up of Slurm on the site's machines, and the site's move to the Slurm
//! engine.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use config::{EngineName, Settings};
use linux::files::FileOwner;
use model::text::join;
use model::{Failure, JobId, Kind, Node, OrFail, Time, Uid, Vendor};
use node::fleet::Fleet;
use node::messages::{NodeCall, NodeDescription};
use protocol::machines::{FileChange, SetupPlan};
use provision::slurm::SlurmSetup;
use provision::slurm::files::{self, FOLDER, SlurmFile};
use provision::slurm::services::Service;
use slurm_driver::ComputeNode;
use slurm_driver::config_files::SlurmConfig;
use slurm_driver::sacctmgr::partition_qos;

use crate::slurm_policy::{PolicyTransfer, needs_enforcement};

/// Everything that setting Slurm up would change.
pub struct SetupPlanner<'a> {
    /// The settings as they are without Slurm.
    settings: &'a Settings,
    fleet: &'a Fleet,
    /// What to install on each machine, by the machine's name. The daemon's own machine comes first.
    bundles: Vec<(String, SlurmSetup)>,
    /// The path and the new text of Rota's configuration. It is `None` if Slurm is already the engine.
    configuration: Option<(PathBuf, String)>,
    /// The accounts and limits to create. There are some only at the first set-up, since Slurm keeps them
    /// from then on.
    policy: PolicyTransfer,
    /// The keys that leave Rota's configuration, because Slurm has them from then on.
    removed_keys: Vec<String>,
    /// The machines that will run Slurm's jobs.
    pub compute_nodes: Vec<String>,
    /// What will work differently, or no longer work, under Slurm.
    losses: Vec<String>,
    /// The reasons why the plan can't be applied.
    obstacles: Vec<String>,
}

impl<'a> SetupPlanner<'a> {
    /// Works out what each machine needs. `engine` is the engine in force, and `people_folder` holds the
    /// restrictions that Slurm's submit filter reads.
    pub fn new(
        settings: &'a Settings,
        engine: EngineName,
        fleet: &'a Fleet,
        next_job: JobId,
        people_folder: &Path,
    ) -> Result<Self, Failure> {
        let site = &settings.site;
        let cluster = &settings.cluster;
        let is_new = engine != EngineName::Slurm;
        if !is_new && !files::is_written_by_rota() {
            return Err(Failure::new(
                Kind::Unsupported,
                "Rota did not set up this Slurm cluster, so Rota does not change Slurm's configuration",
            )
            .hint("edit Slurm's configuration files yourself"));
        }
        let slurm_machines = || {
            [&site.node]
                .into_iter()
                .chain(site.other_nodes.iter().filter(|node| !cluster.without_slurm.contains(&node.name)))
        };
        let runs_jobs = |node: &Node| is_compute_node(settings, node);
        let mut obstacles = Vec::new();
        let workers = describe_compute_nodes(settings, fleet, &mut obstacles);
        let compute_nodes = workers.iter().map(|worker| worker.node.name.clone()).collect();
        for name in cluster.gateways.iter().chain(&cluster.without_slurm) {
            if [&site.node].into_iter().chain(&site.other_nodes).all(|node| node.name != *name) {
                obstacles.push(format!(
                    "[cluster] in the configuration lists {name}, but no machine with that name has joined"
                ));
            }
        }
        if workers.is_empty() {
            obstacles.push("no machine would run jobs".into());
        }
        if site.node.name == "localhost" {
            obstacles.push(
                "this machine's host name does not resolve to an address, so set the key `name` under [node]"
                    .into(),
            );
        }
        let has_accounting =
            [Service::Database, Service::Accounting].iter().all(|service| service.is_installed());
        // A Slurm that Rota set up earlier keeps its name and its job ids.
        let existing = |key| if is_new { None } else { SlurmFile::Slurm.setting(key) };
        let now = Time::from(SystemTime::now());
        let first_job = existing("FirstJobId").and_then(|id| id.parse().ok()).map_or(next_job, JobId);
        let slurm_config = SlurmConfig {
            site,
            workers,
            controller: (site.node.host.clone(), cluster.address.clone()),
            name: existing("ClusterName").unwrap_or(site.name.to_lowercase()),
            first_job,
            has_accounting,
            enforces_limits: if is_new {
                needs_enforcement(settings, now)
            } else {
                existing("AccountingStorageEnforce").is_some()
            },
            folder: FOLDER,
            restrictions: people_folder
                .join(provision::machine::SLURM_RESTRICTIONS_FILE)
                .display()
                .to_string(),
            has_cgroup_v2: linux::slurm::is_unified(),
            has_systemd: linux::machine::has_systemd(),
        };
        let files = vec![
            (SlurmFile::Slurm, slurm_config.slurm_conf().into_bytes()),
            (SlurmFile::Gres, slurm_config.gres_conf().into_bytes()),
            (SlurmFile::Cgroup, slurm_config.cgroup_conf().into_bytes()),
            (SlurmFile::Key, munge_key()?),
        ];
        let rota = protocol::current_program()?;
        let admitted = always_admitted(settings);
        let bundle = |node: &Node| SlurmSetup {
            files: files.clone(),
            services: [Service::Munge]
                .into_iter()
                .chain(runs_jobs(node).then_some(Service::Worker))
                .collect(),
            // People log in to the daemon's own machine, so logins there are never restricted.
            admitted: (runs_jobs(node) && node.name != site.node.name).then(|| admitted.clone()),
            password: None,
            qos_names: Vec::new(),
            scratch: site.storage.scratch().map(String::from),
            rota: (runs_jobs(node) || node.name == site.node.name).then(|| rota.clone()),
        };
        let mut bundles: Vec<(String, SlurmSetup)> =
            slurm_machines().map(|node| (node.name.clone(), bundle(node))).collect();
        // The machines that are to be without Slurm may have had it until now.
        let others = site.other_nodes.iter().filter(|node| {
            cluster.without_slurm.contains(&node.name) && fleet.description(&node.name).is_ok()
        });
        bundles.extend(others.map(|node| (node.name.clone(), SlurmSetup::default())));
        let restricted_nodes: Vec<String> = bundles
            .iter()
            .filter(|(_, bundle)| bundle.admitted.is_some())
            .map(|(name, _)| name.clone())
            .collect();
        let local = &mut bundles[0].1;
        local.files.push((SlurmFile::Filter, slurm_config.job_submit_lua().into()));
        local.services.insert(1, Service::Controller);
        if has_accounting {
            let password = match SlurmFile::Accounting.setting("StoragePass") {
                Some(password) => password,
                None => linux::random::secret()?,
            };
            local.files.push((SlurmFile::Accounting, slurm_config.slurmdbd_conf(&password).into()));
            local.services.splice(1..1, [Service::Database, Service::Accounting]);
            local.password = Some(password);
            local.qos_names =
                site.partitions.iter().map(|partition| partition_qos(&partition.name)).collect();
        }
        let (text, mut removed_keys) = settings.text_for_slurm(has_accounting);
        removed_keys.retain(|_| is_new);
        let configuration =
            is_new.then(|| (settings.file.clone().unwrap_or(config::SYSTEM_FILE.into()), text));
        let policy = match is_new && has_accounting {
            true => PolicyTransfer::new(settings, &slurm_config.name, now),
            false => PolicyTransfer::default(),
        };
        let mut losses = if is_new { slurm_config.lost_features() } else { Vec::new() };
        losses.extend(policy.losses.iter().cloned());
        let exceptions = join(["root".into()].into_iter().chain(admitted), ", ");
        if !restricted_nodes.is_empty() {
            let nodes = slurm_compat::values::hostlist::compress(&restricted_nodes);
            losses.push(format!(
                "on {nodes}, users can log in over SSH only while they have a job there, except for \
                 {exceptions}"
            ));
        }
        if is_new && (settings.health.prolog.is_some() || settings.health.epilog.is_some()) {
            losses.push(format!(
                "the prolog runs only if it is at {FOLDER}/prolog, and the epilog runs only if you set it in \
                 local.conf"
            ));
        }
        Ok(Self {
            settings,
            fleet,
            bundles,
            configuration,
            policy,
            removed_keys,
            compute_nodes,
            losses,
            obstacles,
        })
    }

    /// Returns what would change on one machine. With `applies`, it also makes the changes.
    fn run_on(&self, name: &str, bundle: &SlurmSetup, applies: bool) -> Result<Vec<FileChange>, Failure> {
        if name == self.settings.site.node.name {
            let changes = if applies { bundle.apply() } else { bundle.changes() };
            changes.map_err(|failure| failure.at(name))
        } else {
            let bundle = if applies { bundle.clone() } else { bundle.without_secrets() };
            self.fleet.call(name, &NodeCall::SetUp(bundle.into(), applies))
        }
    }

    /// Asks each machine what would change, and changes nothing.
    pub fn plan(&self) -> SetupPlan {
        let mut plan = SetupPlan {
            losses: self.losses.clone(),
            obstacles: self.obstacles.clone(),
            ..SetupPlan::default()
        };
        for (name, bundle) in &self.bundles {
            match self.run_on(name, bundle, false) {
                Ok(changes) => plan.changes.push((name.clone(), changes)),
                Err(failure) => plan.obstacles.push(failure.to_string()),
            }
            if !bundle.services.is_empty() {
                let services = join(bundle.services.iter().map(|service| service.name()), ", ");
                plan.steps.push(format!("on {name}, start {services}"));
            }
        }
        plan.steps.extend(self.policy.steps.iter().cloned());
        if let Some((path, _)) = &self.configuration {
            if !self.removed_keys.is_empty() {
                plan.steps.push(format!("remove {} from {}", self.removed_keys.join(", "), path.display()));
            }
            plan.steps
                .push(format!("set engine = \"slurm\" in {}, and restart the Rota daemon", path.display()));
        }
        plan
    }

    /// Sets every machine up, and returns whether the daemon must now restart. After a failure, it can be run
    /// again.
    pub fn apply(&self, mut progress: impl FnMut(String)) -> Result<bool, Failure> {
        for (name, bundle) in &self.bundles {
            progress(format!("setting up {name}"));
            self.run_on(name, bundle, true)?;
        }
        self.policy.apply()?;
        let Some((path, text)) = &self.configuration else { return Ok(false) };
        write_configuration(path, text)?;
        Ok(true)
    }
}

/// Returns whether this machine is to run Slurm's jobs.
fn is_compute_node(settings: &Settings, node: &Node) -> bool {
    !settings.cluster.gateways.contains(&node.name) && !settings.cluster.without_slurm.contains(&node.name)
}

/// Returns the hardware of the machines that are to run Slurm's jobs. It adds an obstacle for each machine
/// that has a GPU which Slurm can't use.
fn describe_compute_nodes(
    settings: &Settings,
    fleet: &Fleet,
    obstacles: &mut Vec<String>,
) -> Vec<ComputeNode> {
    let site = &settings.site;
    let mut workers = Vec::new();
    for node in
        [&site.node].into_iter().chain(&site.other_nodes).filter(|node| is_compute_node(settings, node))
    {
        let found = if node.name == site.node.name {
            Ok(node::agent::describe_this_machine(settings, PathBuf::new()))
        } else {
            fleet.description(&node.name)
        };
        // An unreachable machine becomes an obstacle later, when the plan asks for its changes.
        let Ok(NodeDescription { node, shape, files, .. }) = found else { continue };
        if node
            .gpus
            .iter()
            .zip(&files)
            .any(|(gpu, files)| gpu.vendor == Vendor::Simulated || files.is_empty())
        {
            obstacles.push(format!(
                "{}: some of its GPUs have no device file, so Slurm can't give them to jobs",
                node.name
            ));
        }
        workers.push(ComputeNode { node, shape, files });
    }
    workers
}

/// Returns this machine's munge key, or a new key if it has none that is long enough.
fn munge_key() -> Result<Vec<u8>, Failure> {
    match std::fs::read(SlurmFile::Key.path()) {
        Ok(key) if key.len() >= 32 => Ok(key),
        _ => Ok(linux::random::secret()?.into_bytes()),
    }
}

/// Returns the users and groups who may log in to a compute node without a job there.
fn always_admitted(settings: &Settings) -> Vec<String> {
    let mut admitted = settings.administrators.names.clone();
    for group in ["sudo", "wheel"] {
        let name = format!("@{group}");
        if linux::user::gid_named(group).is_some() && !admitted.contains(&name) {
            admitted.push(name);
        }
    }
    admitted
}

/// Replaces Rota's configuration file. The file keeps its mode and owner, and a copy of the original is kept.
fn write_configuration(path: &Path, text: &str) -> Result<(), Failure> {
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let existing = path.metadata().ok();
    let mode = existing.as_ref().map_or(0o644, |file| file.mode() & 0o777);
    let owner = FileOwner { user: existing.map(|file| Uid(file.uid())), group: None };
    linux::files::keep_original(&path);
    linux::files::replace(&path, text.as_bytes(), mode, owner)
        .or_cannot(|| format!("write {}", path.display()))
}
