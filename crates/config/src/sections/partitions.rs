//! The sections `[[partitions]]`.

use model::{Account, Failure, KeptGpus, Node, Partition, Span};
use serde::Deserialize;
use toml::Spanned;

use super::{Config, node};
use crate::names::NameResolver;
use crate::values::TimeSpan;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PartitionConfig {
    pub name: Spanned<String>,
    #[serde(default)]
    pub default: bool,
    pub max_time: Option<TimeSpan>,
    pub default_time: Option<Spanned<TimeSpan>>,
    #[serde(default)]
    pub default_gpus: u32,
    #[serde(default)]
    pub whole_machine: bool,
    #[serde(default)]
    pub gpu_types: Vec<Spanned<String>>,
    #[serde(default)]
    pub gpus: Vec<Spanned<u32>>,
    #[serde(default, rename = "for")]
    pub allowed: Vec<Spanned<String>>,
    #[serde(default)]
    pub preempts: bool,
}

/// Returns the site's partitions. There is always at least one, and exactly one is the default. A partition
/// that sets no longest time has `longest_job`.
pub(crate) fn partitions(
    config: &Config,
    longest_job: Option<Span>,
    node: &Node,
    accounts: &[Account],
    names: &NameResolver,
    warnings: &mut Vec<String>,
) -> Result<Vec<Partition>, Failure> {
    let document = names.document;
    let default_time = config.queue.default_time.map_or(Partition::DEFAULT_TIME, |length| length.0);
    let mut partitions: Vec<Partition> = Vec::new();
    for given in &config.partitions {
        let partition = partition(given, default_time, longest_job, node, accounts, names, warnings)?;
        if let Some(earlier) = partitions
            .iter()
            .find(|other| other.name == partition.name || (other.is_default && partition.is_default))
        {
            let problem =
                if earlier.name == partition.name { "has the same name" } else { "is already the default" };
            return Err(document.refuse(
                given.name.span(),
                format!("the earlier partition {} {problem}", earlier.name),
                "change one of the two partitions",
            ));
        }
        let preempts_on_same_gpus = |other: &&Partition| {
            other.preempts
                && partition.preempts
                && node.gpus.iter().any(|gpu| other.offers(gpu) && partition.offers(gpu))
        };
        if let Some(earlier) = partitions.iter().find(preempts_on_same_gpus) {
            return Err(document.refuse(
                given.name.span(),
                format!(
                    "the earlier partition {} also has preempts = true on some of the same GPUs",
                    earlier.name
                ),
                "only one partition can preempt on a GPU: give the partitions different GPUs with gpus or \
                 gpu_types",
            ));
        }
        partitions.push(partition);
    }
    if partitions.is_empty() {
        let default_time = default_time.min(longest_job.unwrap_or(Span::LONGEST_JOB));
        partitions.push(Partition { default_time, max_time: longest_job, ..Partition::named("gpu") });
    }
    partitions[0].is_default |= !partitions.iter().any(|partition| partition.is_default);
    Ok(partitions)
}

fn partition(
    given: &PartitionConfig,
    default_time: Span,
    longest_job: Option<Span>,
    node: &Node,
    accounts: &[Account],
    names: &NameResolver,
    warnings: &mut Vec<String>,
) -> Result<Partition, Failure> {
    let document = names.document;
    // A partition's own default time counts as its word that jobs may be so long.
    let own_default = given.default_time.as_ref().map_or(Span::ZERO, |time| time.get_ref().0);
    let max_time =
        given.max_time.map(|length| length.0).or(longest_job.map(|longest| longest.max(own_default)));
    let max = max_time.unwrap_or(Span::LONGEST_JOB);
    if let Some(time) = given.default_time.as_ref().filter(|time| time.get_ref().0 > max) {
        return Err(document.refuse(
            time.span(),
            format!("default_time is longer than max_time, {max}"),
            "shorten default_time, or raise max_time",
        ));
    }
    node::warn_of_missing_types(&given.gpu_types, node, document, warnings);
    Ok(Partition {
        name: document.plain_name(&given.name)?,
        is_default: given.default,
        default_time: given.default_time.as_ref().map_or(default_time.min(max), |time| time.get_ref().0),
        max_time,
        default_gpus: given.default_gpus,
        whole_machine: given.whole_machine,
        gpu_types: given.gpu_types.iter().map(|kind| kind.get_ref().clone()).collect(),
        gpus: node::gpu_indexes(&given.gpus, node, document, warnings),
        allowed: names.holders(&given.allowed, accounts),
        preempts: given.preempts,
    })
}

/// Returns the GPUs of the partitions that have owners, with those owners. Nobody else may book such a GPU,
/// since a booking can't be preempted.
pub(crate) fn kept_gpus(partitions: &[Partition], node: &Node) -> Vec<KeptGpus> {
    let kept_for_owners = |partition: &Partition| KeptGpus {
        node: None,
        gpus: node.gpus.iter().filter(|gpu| partition.offers(gpu)).map(|gpu| gpu.index).collect(),
        holders: partition.allowed.clone(),
        is_whole_machine: false,
    };
    partitions
        .iter()
        .filter(|partition| partition.preempts && !partition.allowed.is_empty())
        .map(kept_for_owners)
        .collect()
}
