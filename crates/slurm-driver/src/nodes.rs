//! Reading Slurm's nodes and partitions from the output of `sinfo`.

use std::collections::{BTreeMap, HashMap};

use model::text::printable;
use model::{Failure, Gpu, GpuId, Memory, Node, NodeQueue, Partition, Span, Time, Vendor};
use slurm_compat::values::duration;

use crate::table::{Separator, gpus, present, time};

/// The arguments for `sinfo`, which the format of [`FIELDS`] must follow.
pub const ARGUMENTS: [&str; 4] = ["--all", "--noheader", "--Node", "--Format"];
/// The fields that `sinfo` is asked for.
pub const FIELDS: [&str; 12] = [
    "NodeList",
    "NodeHost",
    "CPUs",
    "Memory",
    "Gres",
    "Features",
    "StateLong",
    "Reason",
    "TimeStamp",
    "Partition",
    "Time",
    "DefaultTime",
];

/// The nodes and partitions that `sinfo` listed.
#[derive(Debug, Default)]
pub struct Listing {
    /// The nodes, each with its GPUs in Slurm's order.
    pub nodes: Vec<Node>,
    pub partitions: Vec<Partition>,
    /// The nodes on which nothing starts, by name. Each has the reason, as words that can follow its name in
    /// a sentence, and the time since when, if that is known.
    pub closed: BTreeMap<String, (String, Option<Time>)>,
}

/// Parses the output of `sinfo`, which has a row for each node in each partition.
pub fn parse(text: &str, separator: &Separator) -> Result<Listing, Failure> {
    let mut listing = Listing::default();
    let mut positions = HashMap::new();
    for [name, host, cpus, memory, gres, features, state, reason, since, partition, max_time, default_time] in
        separator.rows(text, "sinfo")?
    {
        let is_default = partition.ends_with('*');
        let partition = partition.trim_end_matches('*');
        if listing.partitions.iter().all(|known| known.name != partition) {
            let max_time = duration::parse(max_time).map(|max| max.min(Span::LONGEST_JOB));
            let default_time = duration::parse(default_time).or(max_time).unwrap_or(Span::LONGEST_JOB);
            listing.partitions.push(Partition {
                is_default,
                max_time,
                default_time,
                ..Partition::named(partition)
            });
        }
        let position = *positions.entry(name).or_insert_with(|| {
            let node = Node {
                name: name.into(),
                host: host.into(),
                cpus: cpus.parse().unwrap_or(0),
                cores: Vec::new(),
                memory: Memory(memory.parse().unwrap_or(0)),
                gpus: gpus_in(gres),
                features: present(features)
                    .into_iter()
                    .flat_map(|list| list.split(','))
                    .map(String::from)
                    .collect(),
                queue: NodeQueue::Slurm { partitions: Vec::new(), reservation_mode: None },
            };
            listing.nodes.push(node.into_remote());
            listing.closed.extend(closed_reason(state, reason).map(|why| (name.into(), (why, time(since)))));
            listing.nodes.len() - 1
        });
        if let NodeQueue::Slurm { partitions, .. } = &mut listing.nodes[position].queue {
            partitions.push(partition.into());
        }
    }
    Ok(listing)
}

fn gpus_in(gres: &str) -> Vec<Gpu> {
    let kinds = gpus(gres)
        .flat_map(|item| std::iter::repeat_n(item.kind.unwrap_or(Gpu::UNTYPED), item.count as usize));
    let gpu = |(index, kind): (u32, &str)| Gpu {
        id: GpuId(String::new()),
        node: None,
        index,
        kind: kind.into(),
        model: kind.into(),
        vendor: Vendor::Unknown,
        memory: None,
        uuid: None,
        ordinal: index,
        devices: Vec::new(),
        hardware: model::GpuHardware::default(),
        near_cores: Vec::new(),
        shards: 0,
    };
    (0..).zip(kinds.take(Node::MAX_GPUS)).map(gpu).collect()
}

/// Returns why nothing starts on a node in this state, or `None` if jobs can start there.
fn closed_reason(state: &str, reason: &str) -> Option<String> {
    let what = match state.trim_end_matches(|c: char| !c.is_ascii_alphabetic()) {
        "drained" | "draining" | "drain" => "is drained",
        "down" | "fail" | "failing" => "is down",
        "inval" => "does not match Slurm's configuration",
        "future" | "unknown" => "has not reported to Slurm yet",
        _ if state.contains('*') => "is not responding to Slurm",
        _ => return None,
    };
    Some(present(reason).map_or(what.into(), |reason| format!("{what} ({})", printable(reason))))
}
