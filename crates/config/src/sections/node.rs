//! The section `[node]`: this machine as jobs see it. That is what was discovered, unless the configuration
//! says otherwise.

use std::collections::BTreeMap;
use std::path::PathBuf;

use linux::gpus::{Discovery, LeftOut};
use linux::machine;
use model::text::{count, suggest};
use model::{Failure, Gpu, Kind, Memory, Node};
use serde::Deserialize;
use toml::Spanned;

use super::gpus::{GpuConfig, GpuSelector, discovered_gpus, listed_gpus};
use crate::document::Document;
use crate::inventory::{Inventory, merge_gpus};
use crate::values::Size;

/// A demo has at least this many CPUs, so that even on a laptop it can run typical scripts, and several jobs
/// at once.
const DEMO_CPUS: u32 = 16;
const MAX_CPUS: u32 = 65_535;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NodeConfig {
    pub name: Option<Spanned<String>>,
    pub cpus: Option<Spanned<u32>>,
    pub memory: Option<Size>,
    pub gpus: Option<Vec<GpuConfig>>,
    pub ignore: Vec<Spanned<GpuSelector>>,
    pub features: Vec<Spanned<String>>,
    /// How many shards GPUs are divided into, by a GPU's type or number.
    pub shards: BTreeMap<Spanned<String>, Spanned<u32>>,
    pub tmp_dir: Option<Spanned<PathBuf>>,
}

/// Returns a list of GPU numbers. A number that no GPU has causes only a warning, since a driver may be at
/// fault.
pub(crate) fn gpu_indexes(
    given: &[Spanned<u32>],
    node: &Node,
    document: &Document,
    warnings: &mut Vec<String>,
) -> Vec<u32> {
    for index in given.iter().filter(|index| *index.get_ref() as usize >= node.gpus.len()) {
        warnings.push(format!(
            "{}: there is no GPU {} (GPU numbers start at 0)",
            document.location(&index.span()),
            index.get_ref()
        ));
    }
    given.iter().map(|index| *index.get_ref()).collect()
}

/// Returns the machine that a setting names. An unknown name causes only a warning, since that machine may
/// join later.
pub(crate) fn named_machine<'a>(
    given: &Spanned<String>,
    own: &'a Node,
    others: &'a [Node],
    document: &Document,
    warnings: &mut Vec<String>,
) -> Option<&'a Node> {
    let name = given.get_ref();
    let found = [own].into_iter().chain(others).find(|node| node.has_name(name));
    // Only the running daemon knows which machines have joined.
    if found.is_none() && !others.is_empty() {
        warnings.push(not_joined_warning(given, document));
    }
    found
}

pub(crate) fn not_joined_warning(name: &Spanned<String>, document: &Document) -> String {
    format!(
        "{}: no machine called {} has joined (if the name is wrong or the machine was retired, correct or \
         remove this entry of `kept` or `modes`)",
        document.location(&name.span()),
        name.get_ref()
    )
}

pub(crate) fn warn_of_missing_types<'a>(
    given: impl IntoIterator<Item = &'a Spanned<String>>,
    node: &Node,
    document: &Document,
    warnings: &mut Vec<String>,
) {
    for kind in given.into_iter().filter(|kind| !node.gpus.iter().any(|gpu| gpu.is_kind(kind.get_ref()))) {
        let location = document.location(&kind.span());
        let kind = kind.get_ref();
        warnings
            .push(format!("{location}: no GPU has the type {kind} ({})", suggest(kind, node.gpu_kinds())));
    }
}

/// Describes this machine, and updates the inventory. Also returns the GPUs that were found but are left out.
pub(crate) fn node(
    config: &NodeConfig,
    document: &Document,
    found: &Discovery,
    simulated_gpus: &[Gpu],
    inventory: &mut Inventory,
    warnings: &mut Vec<String>,
) -> Result<(Node, Vec<LeftOut>), Failure> {
    let mut cores = machine::cores();
    let cpus = match &config.cpus {
        Some(cpus) if !(1..=MAX_CPUS).contains(cpus.get_ref()) => {
            return Err(document.refuse(
                cpus.span(),
                format!("cpus must be between 1 and {MAX_CPUS}"),
                "remove the key to use all CPUs",
            ));
        }
        Some(cpus) => *cpus.get_ref(),
        None => (cores.len() as u32).max(if simulated_gpus.is_empty() { 1 } else { DEMO_CPUS }),
    };
    // With more CPUs than the machine has, jobs can't be given cores of their own.
    if cpus as usize > cores.len() {
        cores.clear();
    } else {
        cores.truncate(cpus as usize);
    }

    let (mut all_gpus, left_out) = match &config.gpus {
        Some(listed) => {
            inventory.gpus.clear();
            inventory.missing.clear();
            (listed_gpus(config, listed, found, document, warnings)?, Vec::new())
        }
        None => {
            warnings.extend(found.problems.iter().map(Failure::to_string));
            let (kept, left_out) = discovered_gpus(config, found, inventory, document, warnings);
            inventory.gpus.retain(|known| left_out.iter().all(|out| out.gpu.id != known.id));
            inventory.missing = merge_gpus(&mut inventory.gpus, kept);
            (inventory.gpus.clone(), left_out)
        }
    };
    for gpu in simulated_gpus {
        all_gpus.push(Gpu { index: all_gpus.len() as u32, ..gpu.clone() });
    }
    if all_gpus.len() > Node::MAX_GPUS {
        let message = format!(
            "this machine has {}, but Rota can use at most {} on one machine",
            count(all_gpus.len(), "GPU"),
            Node::MAX_GPUS
        );
        return Err(Failure::new(Kind::Input, message).hint(
            "in the configuration file, choose which GPUs Rota uses with the key `gpus` under [node]",
        ));
    }
    assign_shards(&mut all_gpus, config, document, warnings)?;
    for gpu in &all_gpus {
        if gpu.shards > 1 && gpu.uuid.as_ref().is_some_and(|uuid| found.exclusive.contains(uuid)) {
            warnings.push(format!(
                "GPU {} has shards, but its compute mode allows only one process (see `nvidia-smi \
                 --compute-mode`)",
                gpu.index
            ));
        }
    }
    let node = Node {
        name: match &config.name {
            Some(name) => document.plain_name(name)?,
            None => machine::default_node_name(),
        },
        host: machine::host_name(),
        cpus,
        cores,
        memory: match config.memory {
            Some(size) => size.0,
            None => default_job_memory(found)?,
        },
        gpus: all_gpus,
        queue: model::NodeQueue::Embedded,
        features: config
            .features
            .iter()
            .map(|feature| document.plain_name(feature))
            .collect::<Result<_, _>>()?,
    };
    Ok((node, left_out))
}

/// Divides GPUs into shards as the configuration says. An entry for a GPU's number overrides an entry for its
/// type.
fn assign_shards(
    gpus: &mut [Gpu],
    config: &NodeConfig,
    document: &Document,
    warnings: &mut Vec<String>,
) -> Result<(), Failure> {
    let mut given: Vec<_> = config.shards.iter().collect();
    given.sort_by_key(|(which, _)| which.get_ref().parse::<u32>().is_ok());
    for (which, shards) in given {
        let shards = u8::try_from(*shards.get_ref()).map_err(|_| {
            document.refuse(
                shards.span(),
                format!("a GPU can have at most {} shards", u8::MAX),
                "use fewer shards",
            )
        })?;
        let is_selected =
            |gpu: &&mut Gpu| gpu.is_kind(which.get_ref()) || which.get_ref().parse() == Ok(gpu.index);
        let mut has_match = false;
        for gpu in gpus.iter_mut().take(Node::MAX_SHARED_GPUS).filter(is_selected) {
            gpu.shards = shards;
            has_match = true;
        }
        // This is only a warning, since GPUs can be missing because of their driver.
        if !has_match {
            warnings.push(format!(
                "{}: none of the first {} GPUs has the type or number {}",
                document.location(&which.span()),
                Node::MAX_SHARED_GPUS,
                which.get_ref()
            ));
        }
    }
    Ok(())
}

/// Returns the memory that jobs may use by default. A tenth of the total, but at most 4G, stays for the
/// system and for logins.
fn default_job_memory(found: &Discovery) -> Result<Memory, Failure> {
    let unknown = || {
        Failure::new(Kind::System, "cannot read /proc/meminfo")
            .hint("set `memory` under [node] in the configuration")
    };
    let total = machine::total_memory().ok_or_else(unknown)? - found.memory_counted_twice;
    let total = linux::cgroup::own_memory_limit().map_or(total, |ceiling| ceiling.min(total));
    Ok(total - Memory(total.0 / 10).min(Memory::gib(4)))
}
