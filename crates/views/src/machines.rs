//! Views of a site that may have several machines.
//!
//! Each machine is passed around as a [`ClusterStatus`] of its own, as [`ClusterStatus::split`] makes them.

use std::collections::{BTreeMap, HashSet};

use model::text::{count, join};
use model::{Booking, ClusterStatus, Failure, Gpu, Memory, Node, NodeContact, NodeQueue};
use slurm_compat::values::hostlist::compress;

/// The most GPUs that a view shows one by one. A larger site gets a row for each machine, and GPUs only for
/// some machines.
pub const MAX_GPUS: usize = 48;

/// Returns the machines whose GPUs a view shows one by one.
///
/// That is the machine that is `named`, or else as many machines as fit, with the booked machines first.
pub fn shown_in_detail(
    cluster: &ClusterStatus,
    named: Option<&str>,
    bookings: &[Booking],
) -> Result<Vec<ClusterStatus>, Failure> {
    let site = &cluster.site;
    let mut nodes: Vec<&Node> = match named {
        Some(name) => vec![site.find_node(name)?],
        None if cluster.abilities.only_own_jobs => site
            .nodes()
            .filter(|node| cluster.running.iter().any(|view| view.job.nodes().any(|name| name == node.name)))
            .collect(),
        None => site.nodes().collect(),
    };
    let booked: HashSet<&str> = bookings.iter().map(|booking| booking.node.as_str()).collect();
    nodes.sort_by_key(|node| !booked.contains(node.name.as_str()));
    let mut names = HashSet::new();
    let mut rows = 0;
    for node in nodes {
        rows += node.gpus.len().max(1);
        // The first machine is shown however many GPUs it has.
        if rows > MAX_GPUS.max(node.gpus.len()) {
            break;
        }
        names.insert(node.name.as_str());
    }
    Ok(cluster.split(|node| names.contains(node.name.as_str())))
}

/// Returns the names of all machines that people can work on, also those that an overview leaves out.
pub fn names(cluster: &ClusterStatus) -> Vec<String> {
    let mut names = Vec::from_iter(cluster.site.nodes().map(|node| node.name.clone()));
    if !cluster.omitted.names.is_empty() {
        names.extend(cluster.omitted.names.iter().cloned());
        slurm_compat::values::hostlist::sort(&mut names);
    }
    names
}

/// Returns the machine that the command was typed on.
pub fn this_machine(cluster: &ClusterStatus) -> ClusterStatus {
    cluster.split(|node| node.name == cluster.here).pop().unwrap_or_default()
}

/// Returns every GPU of these machines, each with its machine.
pub fn gpus(machines: &[ClusterStatus]) -> impl Iterator<Item = (&ClusterStatus, &Gpu)> + Clone {
    machines.iter().flat_map(|machine| machine.site.node.gpus.iter().map(move |gpu| (machine, gpu)))
}

/// Returns whether a GPU is certainly free: nobody has it or uses it, it is in service, and Rota would know
/// if that were not so.
pub fn is_free(machine: &ClusterStatus, gpu: &Gpu) -> bool {
    let has_outsider = machine.guard.processes(&gpu.id).iter().any(|process| process.right.occupies());
    let is_taken =
        machine.occupant(gpu).is_some() || machine.booking(gpu).is_some() || machine.outage(gpu).is_some();
    !(has_outsider || is_taken || machine.is_paused() || is_unknown(machine))
}

/// Returns whether someone could be using the machine's GPUs without Rota seeing it.
pub fn is_unknown(machine: &ClusterStatus) -> bool {
    machine.abilities.only_own_jobs
        || (machine.site.node.queue == NodeQueue::None && machine.contact != NodeContact::Up)
}

/// The CPUs and memory of several machines together, and how much of them jobs have.
#[derive(Default)]
pub struct Load {
    pub cpus: u32,
    pub cpus_in_use: u32,
    pub memory: Memory,
    pub memory_in_use: Memory,
}

impl Load {
    /// Returns this load together with that of the machines that an overview leaves out.
    pub fn with(self, omitted: &model::OmittedMachines) -> Self {
        Self {
            cpus: self.cpus.saturating_add(omitted.cpus),
            cpus_in_use: self.cpus_in_use.saturating_add(omitted.cpus_in_use),
            memory: self.memory + omitted.memory,
            memory_in_use: self.memory_in_use + omitted.memory_in_use,
        }
    }

    /// Adds up the load of these machines.
    pub fn of(machines: &[ClusterStatus]) -> Self {
        machines.iter().fold(Self::default(), |sum, machine| Self {
            cpus: sum.cpus.saturating_add(machine.site.node.cpus),
            cpus_in_use: sum.cpus_in_use.saturating_add(machine.cpus_in_use()),
            memory: sum.memory + machine.site.node.memory,
            memory_in_use: sum.memory_in_use + machine.memory_in_use(),
        })
    }
}

/// Returns the word for the queue that starts jobs on a machine.
pub(crate) fn queue_name(node: &Node) -> &'static str {
    match node.queue {
        NodeQueue::Embedded => "rota",
        NodeQueue::Slurm { .. } => "slurm",
        NodeQueue::None => "none",
    }
}

/// Returns the word for the daemon's contact with a machine.
pub(crate) fn contact_name(contact: NodeContact) -> &'static str {
    match contact {
        NodeContact::Up => "up",
        NodeContact::Lost(_) => "unreachable",
        NodeContact::None => "unwatched",
    }
}

/// The headings of the table of machines.
pub const HEADINGS: [&str; 6] = ["Machine", "Queue", "GPUs", "Free", "CPUs in use", "State"];

/// Returns a machine's row in the table of machines, with a cell for each of [`HEADINGS`].
pub fn table_row(machine: &ClusterStatus) -> [String; 6] {
    let node = &machine.site.node;
    let counts_by_type = node
        .gpu_kinds()
        .into_iter()
        .map(|kind| format!("{} {kind}", node.gpus.iter().filter(|gpu| gpu.kind == kind).count()));
    let if_known = |figure: String| if is_unknown(machine) { "?".into() } else { figure };
    let contact = contact_name(machine.contact);
    [
        node.name.clone(),
        queue_name(node).into(),
        if node.gpus.is_empty() { "-".into() } else { join(counts_by_type, ", ") },
        if_known(node.gpus.iter().filter(|gpu| is_free(machine, gpu)).count().to_string()),
        format!("{} of {}", if_known(machine.cpus_in_use().to_string()), node.cpus),
        machine.closed.as_ref().map_or(contact.into(), |(why, _)| format!("{contact}; {why}")),
    ]
}

/// Describes each machine, and returns one line for all the machines that have the same description.
///
/// A line names its machines, unless it is true of them all. Empty descriptions are left out.
pub fn describe_grouped(
    machines: &[ClusterStatus],
    describe: impl Fn(&ClusterStatus) -> String,
) -> Vec<String> {
    const MAX_NAMED: usize = 8;
    let mut groups = BTreeMap::<String, Vec<String>>::new();
    for machine in machines {
        groups.entry(describe(machine)).or_default().push(machine.site.node.name.clone());
    }
    let is_unanimous = groups.len() == 1;
    groups.remove("");
    let lines = groups.into_iter().map(|(description, names)| {
        if is_unanimous {
            description
        } else if names.len() <= MAX_NAMED {
            let noun = if names.len() == 1 { "machine" } else { "machines" };
            format!("On the {noun} {}: {description}", compress(&names))
        } else {
            format!("On {}: {description}", count(names.len(), "machine"))
        }
    });
    lines.collect()
}
