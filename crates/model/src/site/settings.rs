//! The site's machines, partitions and accounts, and the rest of its settings.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::text::{excerpt, join, suggest};
use crate::{
    ExpressRules, ExternalReservation, Failure, Gpu, GpuId, Holder, HouseRules, Job, Kind, Memory, Node,
    NodeQueue, Policy, SoftwareRules, Span, StorageRules, Time,
};

/// A named part of the queue, with its own GPUs, time limits and users.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    #[serde(rename = "name")]
    pub name: String,
    #[serde(rename = "is_default")]
    pub is_default: bool,
    #[serde(rename = "default_time")]
    pub default_time: Span,
    #[serde(rename = "max_time")]
    pub max_time: Option<Span>,
    /// The number of GPUs for a job that does not mention GPUs.
    #[serde(rename = "default_gpus")]
    pub default_gpus: u32,
    /// Whether a job that requests no CPUs, GPUs or memory gets all of them.
    #[serde(rename = "whole_machine")]
    pub whole_machine: bool,
    /// The GPU types that the partition's jobs may use. An empty list allows all types.
    #[serde(rename = "gpu_types")]
    pub gpu_types: Vec<String>,
    /// The indices of the GPUs that the partition's jobs may use. An empty list allows all GPUs.
    #[serde(rename = "gpus")]
    pub gpus: Vec<u32>,
    /// The users who may submit, and groups or accounts after `@`. An empty list allows everyone.
    #[serde(rename = "allowed")]
    pub allowed: Vec<String>,
    /// Whether the partition owns its GPUs, so that jobs of other partitions only borrow them.
    #[serde(rename = "preempts")]
    pub preempts: bool,
}

impl Partition {
    pub const DEFAULT_TIME: Span = Span::hours(24);

    /// Returns a partition with this name and default settings.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            is_default: false,
            default_time: Self::DEFAULT_TIME,
            max_time: None,
            default_gpus: 0,
            whole_machine: false,
            gpu_types: Vec::new(),
            gpus: Vec::new(),
            allowed: Vec::new(),
            preempts: false,
        }
    }

    /// Returns whether the partition's jobs may use this GPU.
    pub fn offers(&self, gpu: &Gpu) -> bool {
        (self.gpu_types.is_empty() || self.gpu_types.iter().any(|kind| gpu.is_kind(kind)))
            && (self.gpus.is_empty() || self.gpus.contains(&gpu.index))
    }
}

/// A group of users whose jobs are charged together for fair share and limits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    #[serde(rename = "name")]
    pub name: String,
    #[serde(rename = "users")]
    pub users: Vec<String>,
    #[serde(rename = "shares")]
    pub shares: u32,
}

impl Account {
    /// The account that is charged for the jobs of people who are in no account.
    pub const FALLBACK: &str = "default";
}

/// Everything that the configuration and the hardware decide about scheduling.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    #[serde(rename = "name")]
    pub name: String,
    /// The machine that the daemon is on.
    #[serde(rename = "node")]
    pub node: Node,
    #[serde(rename = "others")]
    pub other_nodes: Vec<Node>,
    #[serde(rename = "partitions")]
    pub partitions: Vec<Partition>,
    /// Whether no partition is configured, so that any partition that a script names means the only one.
    #[serde(rename = "any_partition")]
    pub any_partition: bool,
    /// Whether a job on `node` runs only inside its owner's bookings, and never on what nobody has booked.
    #[serde(rename = "only_in_bookings", default)]
    pub only_in_bookings: bool,
    #[serde(rename = "accounts")]
    pub accounts: Vec<Account>,
    /// The default account of each user for whom that is not the first account that lists them.
    #[serde(rename = "default_accounts", default)]
    pub default_accounts: BTreeMap<String, String>,
    /// Slurm's own reservations and maintenance.
    #[serde(rename = "reservations", default)]
    pub reservations: Vec<ExternalReservation>,
    #[serde(rename = "default_memory_per_cpu")]
    pub default_memory_per_cpu: Option<Memory>,
    /// How long a job has to end after it is told to, before it is killed.
    #[serde(rename = "kill_wait")]
    pub kill_wait: Span,
    /// The highest index that an array may have, plus one.
    #[serde(rename = "max_array_size")]
    pub max_array_size: u32,
    /// The lab's time zone, by its IANA name or as in `TZ`. If it is empty, the machine's zone is used.
    #[serde(rename = "time_zone")]
    pub time_zone: String,
    #[serde(rename = "rules")]
    pub rules: HouseRules,
    #[serde(rename = "apps")]
    pub apps: AppRules,
    #[serde(rename = "software")]
    pub software: SoftwareRules,
    #[serde(rename = "storage")]
    pub storage: StorageRules,
    #[serde(rename = "policy")]
    pub policy: Policy,
    #[serde(rename = "express", default)]
    pub express: ExpressRules,
    /// The administrators' announcements, each with the time at which it ends.
    #[serde(rename = "announcements")]
    pub announcements: Vec<(String, Time)>,
}

/// The site's settings for apps, shells and SSH into jobs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AppRules {
    /// The folder that holds the site's own app definitions.
    #[serde(rename = "definitions")]
    pub definitions: Option<String>,
    /// The folders in which the programs of apps are looked for, after the user's own `PATH`.
    #[serde(rename = "path")]
    pub path: Vec<String>,
    /// How long before the time limit the job's owner is warned.
    #[serde(rename = "warn_before")]
    pub warn_before: Span,
    /// How long an app may be idle before its owner is warned, or `None` for no limit.
    #[serde(rename = "idle_after")]
    pub idle_after: Option<Span>,
    /// How long after that warning an app that stays idle is ended.
    #[serde(rename = "end_idle_after")]
    pub end_idle_after: Span,
    /// How long a job that was started for SSH outlasts its last connection.
    #[serde(rename = "ssh_linger")]
    pub ssh_linger: Span,
}

impl AppRules {
    /// Returns when the owner is warned of the job's time limit. That is never before the last quarter of the
    /// limit.
    pub fn warning_at(&self, job: &Job) -> Option<Time> {
        Some(job.ends_at()? - self.warn_before.min(Span(job.resources.time_limit.0 / 4)))
    }
}

impl Site {
    /// How long an ended job stays in the queue's listings, and can still be requeued.
    pub const RECENT_JOB_RETENTION: Span = Span::minutes(5);
    pub const DEFAULT_KILL_WAIT: Span = Span::seconds(30);
    /// The most machines or GPUs that a hint lists.
    const MAX_HINT_CHOICES: usize = 24;

    /// Returns the machines on which people can work. Gateways are left out, unless the site has only one
    /// machine.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> + Clone {
        let is_only = self.other_nodes.is_empty();
        [&self.node].into_iter().chain(&self.other_nodes).filter(move |node| is_only || !node.is_gateway())
    }

    /// Returns a copy with these machines in place of `other_nodes`, without copying those first.
    pub fn with_other_nodes(&self, other_nodes: Vec<Node>) -> Self {
        Self {
            name: self.name.clone(),
            node: self.node.clone(),
            other_nodes,
            partitions: self.partitions.clone(),
            accounts: self.accounts.clone(),
            default_accounts: self.default_accounts.clone(),
            reservations: self.reservations.clone(),
            time_zone: self.time_zone.clone(),
            rules: self.rules.clone(),
            apps: self.apps.clone(),
            software: self.software.clone(),
            storage: self.storage.clone(),
            policy: self.policy.clone(),
            express: self.express.clone(),
            announcements: self.announcements.clone(),
            ..*self
        }
    }

    /// Returns whether the site has more than one machine.
    pub fn has_many_nodes(&self) -> bool {
        !self.other_nodes.is_empty()
    }

    /// Returns the machine that a record names. An unknown name means the daemon's own machine, which may
    /// have been renamed since the record was made.
    pub fn node_named(&self, name: &str) -> &Node {
        self.other_nodes.iter().find(|node| node.name == name).unwrap_or(&self.node)
    }

    /// Returns the machine that a job's `--nodelist` names, if it names just one and that is a node outside
    /// the site's queue.
    pub fn node_outside_queue(&self, requested: &[String]) -> Option<&Node> {
        let [name] = requested else { return None };
        self.find_node(name).ok().filter(|node| self.is_outside_queue(node))
    }

    /// Returns whether the machine is a node that the site's queue doesn't reach. Jobs run there inside
    /// bookings, under the node's own `rota node`.
    pub fn is_outside_queue(&self, node: &Node) -> bool {
        node.queue == NodeQueue::None && node.name != self.node.name
    }

    /// Returns whether any job can run on the machine. None can on a server that is not one of Slurm's nodes.
    pub fn runs_jobs_on(&self, node: &Node) -> bool {
        node.queue != NodeQueue::None || self.is_outside_queue(node)
    }

    /// Returns whether a job can run on the machine only inside a booking of its owner's.
    pub fn needs_booking(&self, node: &Node) -> bool {
        self.is_outside_queue(node) || (self.only_in_bookings && node.name == self.node.name)
    }

    /// Finds the machine whose name or host name someone typed.
    pub fn find_node(&self, name: &str) -> Result<&Node, Failure> {
        let all = || [&self.node].into_iter().chain(&self.other_nodes);
        let by_name = all().find(|node| node.name == name);
        by_name.or_else(|| all().find(|node| node.has_name(name))).ok_or_else(|| {
            let names = self.nodes().take(Self::MAX_HINT_CHOICES).map(|node| node.name.as_str());
            Failure::new(Kind::NodeName, format!("there is no machine called {}", excerpt(name)))
                .hint(suggest(name, names))
        })
    }

    pub fn gpus(&self) -> impl Iterator<Item = &Gpu> + Clone {
        self.nodes().flat_map(|node| &node.gpus)
    }

    pub fn gpu(&self, id: &GpuId) -> Option<&Gpu> {
        self.node.gpu(id).or_else(|| self.node_named(id.0.rsplit_once(':')?.0).gpu(id))
    }

    /// Returns the GPUs that the partition's jobs can have.
    pub fn gpus_in<'a>(&'a self, partition: &'a Partition) -> impl Iterator<Item = &'a Gpu> {
        let nodes = self.nodes().filter(|node| node.is_in_partition(&partition.name));
        nodes.flat_map(|node| &node.gpus).filter(|gpu| partition.offers(gpu))
    }

    /// Returns each GPU type once, in the order of the GPUs.
    pub fn gpu_kinds(&self) -> Vec<&str> {
        let mut seen = BTreeSet::new();
        self.gpus().map(|gpu| gpu.kind.as_str()).filter(|kind| seen.insert(*kind)).collect()
    }

    /// Returns the machine with the most GPUs, and among those the one with the most CPUs.
    pub fn largest_node(&self) -> &Node {
        self.nodes().max_by_key(|node| (node.gpus.len(), node.cpus)).unwrap_or(&self.node)
    }

    /// Returns the name that people type for the GPU: "2" if the site has one machine, and otherwise
    /// "node1:2".
    pub fn gpu_label(&self, gpu: &Gpu) -> String {
        if self.has_many_nodes() {
            format!("{}:{}", gpu.node.as_ref().unwrap_or(&self.node.name), gpu.index)
        } else {
            gpu.index.to_string()
        }
    }

    /// Finds a GPU by its machine and index, or by its id. The index alone is enough if only one machine has
    /// GPUs.
    pub fn find_gpu(&self, name: &str) -> Result<&Gpu, Failure> {
        let (prefix, index) = match name.trim().rsplit_once(':') {
            Some((prefix, index)) => (Some(prefix), index),
            None => (None, name.trim()),
        };
        let nodes_with_gpus = || self.nodes().filter(|node| !node.gpus.is_empty());
        let node = match prefix {
            Some(node_name) => self.find_node(node_name).ok(),
            None if nodes_with_gpus().count() == 1 => nodes_with_gpus().next(),
            None => None,
        };
        let by_index = node.and_then(|node| node.gpus.iter().find(|gpu| index.parse() == Ok(gpu.index)));
        let by_id = || self.gpus().find(|gpu| gpu.id.0 == name || gpu.uuid.as_deref() == Some(name));
        if let Some(gpu) = by_index.or_else(by_id) {
            return Ok(gpu);
        }

        let names_a_type = self.gpus().any(|gpu| gpu.is_kind(prefix.unwrap_or(index)) || gpu.is_kind(index));
        let hint = if names_a_type {
            format!("to ask for any GPU of a type, use --gpus {name}")
        } else {
            self.gpu_choices_hint(node)
        };
        let message = if prefix.is_none() && self.gpus().any(|gpu| index.parse() == Ok(gpu.index)) {
            format!("several machines have GPUs, so name the machine too, as in MACHINE:{index}")
        } else {
            format!("there is no GPU {}", excerpt(name))
        };
        Err(Failure::new(Kind::Resources, message).hint(hint))
    }

    /// Returns a hint that lists the GPUs of `node`, or without one those of every machine.
    fn gpu_choices_hint(&self, node: Option<&Node>) -> String {
        let nodes: Vec<&Node> = match node {
            Some(node) => vec![node],
            None => self.nodes().collect(),
        };
        let choices = nodes.into_iter().flat_map(|node| {
            node.gpus.iter().map(|gpu| format!("{}:{} ({})", node.name, gpu.index, gpu.kind))
        });
        let choices = join(choices.take(Self::MAX_HINT_CHOICES), ", ");
        if choices.is_empty() {
            format!(
                "{} has no GPU; use --cpus and --mem to book CPUs and memory",
                node.unwrap_or(&self.node).name
            )
        } else {
            format!("choose from {choices}")
        }
    }

    pub fn partition(&self, name: &str) -> Option<&Partition> {
        self.partitions.iter().find(|partition| partition.name == name)
    }

    pub fn partition_names(&self) -> Vec<&str> {
        self.partitions.iter().map(|partition| partition.name.as_str()).collect()
    }

    pub fn account_names(&self) -> Vec<&str> {
        self.accounts.iter().map(|account| account.name.as_str()).chain([Account::FALLBACK]).collect()
    }

    /// Returns the partition that owns the GPU, so that other partitions only borrow it.
    pub fn owning_partition(&self, gpu: &Gpu) -> Option<&Partition> {
        self.partitions.iter().find(|partition| partition.preempts && partition.offers(gpu))
    }

    /// Returns the account that is charged for a job that names `account`. A site without accounts accepts
    /// any name, but making one up must not bring a fresh share. Where Slurm runs the jobs, its own accounts
    /// count.
    pub fn charged_account<'a>(&self, account: &'a str) -> &'a str {
        if self.node.queue != NodeQueue::Embedded || self.accounts.iter().any(|known| known.name == account) {
            account
        } else {
            Account::FALLBACK
        }
    }

    /// Returns the account that pays for a booking that names none: the group itself if it is an account, or
    /// the person's default account.
    pub fn default_account<'a>(&'a self, holder: &'a Holder) -> &'a str {
        match holder {
            Holder::Person(member, _) => self.accounts_of(&member.name).next().unwrap_or(Account::FALLBACK),
            Holder::Group(name, _) => self.charged_account(name),
            Holder::Maintenance => "",
        }
    }

    /// Returns the account's shares, which are 1 if the account is unknown.
    pub fn shares_of(&self, account: &str) -> u32 {
        self.accounts.iter().find(|known| known.name == account).map_or(1, |known| known.shares)
    }

    /// Returns the user's accounts, with the default account first.
    pub fn accounts_of<'a>(&'a self, user: &'a str) -> impl Iterator<Item = &'a str> {
        // Slurm keeps users' names in lower case.
        let ignores_case = self.node.queue != NodeQueue::Embedded;
        let is_user = move |name: &String| name == user || (ignores_case && name.eq_ignore_ascii_case(user));
        let member = move |account: &&Account| account.users.iter().any(is_user);
        let default = self.default_accounts.get(user).map(String::as_str);
        let listed = self.accounts.iter().filter(member).map(|account| account.name.as_str());
        default.into_iter().chain(listed.filter(move |name| Some(*name) != default))
    }

    /// Returns the reservation of Slurm's own that has all of this machine now, if there is one.
    pub fn active_reservation<'a>(&'a self, node: &'a str, now: Time) -> Option<&'a ExternalReservation> {
        self.full_reservations_on(node).find(|reservation| reservation.period.contains(now))
    }

    /// Returns Slurm's own reservations that have all of this machine.
    pub fn full_reservations_on<'a>(
        &'a self,
        node: &'a str,
    ) -> impl Iterator<Item = &'a ExternalReservation> {
        self.reservations_on(node).filter(|reservation| !reservation.is_partial)
    }

    /// Returns Slurm's own reservations that have this machine, or a part of it.
    pub fn reservations_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a ExternalReservation> {
        self.reservations.iter().filter(move |reservation| reservation.nodes.contains(node))
    }
}
