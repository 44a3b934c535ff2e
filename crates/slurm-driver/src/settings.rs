//! Reading the cluster's settings from the output of `scontrol show config`.

use std::collections::{BTreeMap, HashMap};

use model::{Enforcement, Failure, Kind, Node, ReservationMode, Span, Uid};
use serde::{Deserialize, Serialize};
use slurm_compat::values::duration;

use crate::names::{FILTER_LICENCE, licence, tres};
use crate::table::unreadable;

/// The arguments for `scontrol`.
pub const ARGUMENTS: [&str; 2] = ["show", "config"];
const OLDEST_RELEASE: (u32, u32) = (22, 5);
/// The first release of Slurm that can reserve single GPUs.
const FIRST_RELEASE_WITH_GPU_RESERVATIONS: (u32, u32) = (23, 11);
const FIRST_RELEASE_WITH_INHERITED_ACCESS: (u32, u32) = (23, 2);
/// From this release on, some versions don't draw a job into a magnetic reservation that ends before it does.
const FIRST_RELEASE_WITH_STRICT_MAGNETS: (u32, u32) = (25, 11);

/// The settings of a Slurm cluster that matter to Rota.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    #[serde(rename = "name")]
    pub name: String,
    #[serde(rename = "version")]
    pub version: String,
    #[serde(rename = "kill_wait")]
    pub kill_wait: Span,
    #[serde(rename = "max_array_size")]
    pub max_array_size: u32,
    /// How long Slurm goes on listing a job after its end.
    #[serde(rename = "memory")]
    pub min_job_age: Span,
    /// The user that the controller runs as.
    #[serde(rename = "user")]
    pub user: Uid,
    #[serde(rename = "has_accounting")]
    pub has_accounting: bool,
    /// The time after which past use counts half, if Slurm orders jobs by fair share.
    #[serde(rename = "half_life", default)]
    pub half_life: Option<Span>,
    /// The words of `AccountingStorageEnforce`, such as `associations` and `limits`.
    #[serde(rename = "enforced", default)]
    enforced: Vec<String>,
    /// Whether users are kept from seeing each other's jobs.
    #[serde(rename = "has_private_jobs")]
    pub has_private_jobs: bool,
    /// Whether users are kept from seeing each other's usage.
    #[serde(rename = "has_private_usage", default)]
    pub has_private_usage: bool,
    /// Whether users are kept from seeing the reservations that they can't use.
    #[serde(rename = "has_private_reservations", default)]
    pub has_private_reservations: bool,
    /// Whether users are kept from seeing the state of nodes.
    #[serde(rename = "has_private_nodes", default)]
    pub has_private_nodes: bool,
    #[serde(rename = "enforcement")]
    pub enforcement: Enforcement,
    /// The resources that the accounting tracks, such as `gres/gpu:a100`.
    #[serde(rename = "tracked")]
    tracked: Vec<String>,
    /// The count of each licence. It is empty unless Rota's submit filter is there to make jobs ask for
    /// licences.
    #[serde(rename = "licences")]
    licences: BTreeMap<String, u32>,
}

impl Settings {
    /// Parses the output of `scontrol show config`. Fails if the release of Slurm is too old.
    pub fn parse(text: &str) -> Result<Self, Failure> {
        let values: HashMap<&str, &str> = text
            .lines()
            .filter_map(|line| line.split_once('='))
            .map(|(key, value)| (key.trim(), value.trim()))
            .collect();
        let value = |key| values.get(key).copied().unwrap_or_default();
        let version = value("SLURM_VERSION");
        if release(version).ok_or_else(|| unreadable("scontrol", text))? < OLDEST_RELEASE {
            return Err(Failure::new(Kind::Unsupported, format!("Slurm {version} is too old"))
                .hint("Rota needs Slurm 22.05 or later"));
        }
        let counted = |item: &str| {
            item.split_once(':').and_then(|(name, count)| Some((name.into(), count.parse().ok()?)))
        };
        let mut licences: BTreeMap<String, u32> =
            value("Licenses").split([',', ';']).filter_map(counted).collect();
        if !(licences.contains_key(FILTER_LICENCE) && value("JobSubmitPlugins").contains("lua")) {
            licences.clear();
        }
        let is_private = |what| value("PrivateData").contains(what);
        let has_cgroups = value("TaskPlugin").contains("cgroup");
        let constrains = |key| has_cgroups && value(key) == "yes";
        Ok(Self {
            name: value("ClusterName").into(),
            version: version.into(),
            kill_wait: Span::seconds(value("KillWait").trim_end_matches(" sec").parse().unwrap_or(30)),
            min_job_age: value("MinJobAge")
                .trim_end_matches(" sec")
                .parse()
                .ok()
                .filter(|seconds| *seconds > 0)
                .map_or(Span::minutes(5), Span::seconds),
            max_array_size: value("MaxArraySize").parse().unwrap_or(0),
            user: Uid(value("SlurmUser")
                .split(['(', ')'])
                .nth(1)
                .and_then(|uid| uid.parse().ok())
                .unwrap_or(0)),
            has_accounting: value("AccountingStorageType").contains("slurmdbd"),
            half_life: duration::parse(value("PriorityDecayHalfLife")).filter(|_| {
                value("PriorityType").contains("multifactor") && value("PriorityWeightFairShare") != "0"
            }),
            enforced: value("AccountingStorageEnforce").split(',').map(String::from).collect(),
            has_private_jobs: is_private("jobs"),
            has_private_usage: is_private("usage"),
            has_private_reservations: is_private("reservations"),
            has_private_nodes: is_private("nodes"),
            enforcement: Enforcement {
                mechanism: has_cgroups.then(|| "Slurm's cgroups".into()),
                gpus: constrains("ConstrainDevices"),
                memory: constrains("ConstrainRAMSpace"),
                cpus: constrains("ConstrainCores"),
                processes: false,
                shortfall: Some("this is set in Slurm's configuration".into()),
            },
            tracked: value("AccountingStorageTRES").split(',').map(String::from).collect(),
            licences,
        })
    }

    /// Returns the strongest way of reserving that covers all of the node's GPUs.
    pub fn reservation_mode(&self, node: &Node) -> ReservationMode {
        let is_tracked = |kind: &&str| self.tracked.contains(&tres(kind));
        let kinds = node.gpu_kinds();
        if release(&self.version) >= Some(FIRST_RELEASE_WITH_GPU_RESERVATIONS)
            && self.has_accounting
            && kinds.iter().all(is_tracked)
        {
            ReservationMode::Gpus
        } else if !kinds.is_empty() && kinds.iter().all(|kind| self.has_licence(kind)) {
            ReservationMode::Licences
        } else {
            ReservationMode::WholeNode
        }
    }

    /// Returns whether `AccountingStorageEnforce` has this word. Slurm lists the words that others imply,
    /// too.
    pub fn enforces(&self, what: &str) -> bool {
        self.has_accounting && self.enforced.iter().any(|word| word == what)
    }

    /// Returns whether a partition that names an account also means the accounts below it.
    pub(crate) fn lets_subaccounts_in(&self) -> bool {
        release(&self.version) >= Some(FIRST_RELEASE_WITH_INHERITED_ACCESS)
    }

    /// Returns whether a job that would outlast a reservation uses it only if it names it.
    pub fn needs_reservations_named(&self) -> bool {
        release(&self.version) >= Some(FIRST_RELEASE_WITH_STRICT_MAGNETS)
    }

    /// Returns whether the accounting records how many GPUs each job has.
    pub fn tracks_gpus(&self) -> bool {
        self.tracked.contains(&tres(model::Gpu::UNTYPED))
    }

    /// Returns whether Rota's submit filter is installed.
    pub fn has_filter(&self) -> bool {
        !self.licences.is_empty()
    }

    /// Returns whether a licence stands for GPUs of this type.
    pub fn has_licence(&self, kind: &str) -> bool {
        self.licences.contains_key(&licence(kind))
    }
}

/// Returns the major and minor number of a version, such as (22, 5) for `22.05.8`.
pub fn release(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split('.').map(|number| number.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}
