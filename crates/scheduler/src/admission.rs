//! Turns a job's request into the resources that the job will get, or refuses a job that could never run.

use std::collections::BTreeSet;

use model::text::{count, excerpt, join, suggest};
use model::{
    Account, ArrayRequest, Failure, Gpu, GpuCountScope, GpuRequest, GpuRequirement, GpuShare, Job, Kind,
    Memory, MemoryRequest, Node, Partition, ResolvedResources, ResourceRequest, Site, Span, Time,
    TimeRequest,
};

use crate::candidate::Candidate;
use crate::placement::Need;
use crate::request_part::refuses_slice;
use crate::resources::Resources;
use crate::timeline::Timeline;

/// More tasks than this on one machine are taken for a mistake, even with `--overcommit`.
const MAX_TASKS: u32 = 512;

/// A request that was accepted.
#[derive(Debug)]
pub struct Admitted {
    pub resources: ResolvedResources,
    /// A message for each way in which the job gets something other than it requested.
    pub notes: Vec<String>,
}

/// The user who submits a job.
pub struct Submitter<'a> {
    pub name: &'a str,
    /// The user's Unix groups. With `None` the user is let into every partition.
    pub groups: Option<Vec<String>>,
}

impl<'a> Submitter<'a> {
    /// Returns a submitter whose groups are not checked.
    pub fn with_any_groups(name: &'a str) -> Self {
        Self { name, groups: None }
    }

    /// Fails if the partition is only for other users.
    fn check(&self, site: &Site, partition: &Partition) -> Result<(), Failure> {
        let Some(groups) = &self.groups else { return Ok(()) };
        if partition.allowed.is_empty() {
            return Ok(());
        }
        let is_in = |group: &str| {
            groups.iter().map(String::as_str).chain(site.accounts_of(self.name)).any(|own| own == group)
        };
        if partition.allowed.iter().any(|name| name.strip_prefix('@').map_or(name == self.name, is_in)) {
            Ok(())
        } else {
            Err(Failure::new(
                Kind::NotAllowed,
                format!("partition {} is only for {}", partition.name, partition.allowed.join(", ")),
            )
            .hint("choose another partition with --partition, or ask an administrator for access"))
        }
    }
}

/// Refuses an admitted job that the site's policy would never let start, or that would exceed a limit on the
/// number of `queued` jobs.
pub fn check_job<'a>(
    site: &Site,
    now: Time,
    job: &Job,
    queued: impl Iterator<Item = &'a Job>,
) -> Result<(), Failure> {
    if job.is_pending() && Candidate::of(job, site, &Timeline::new(now, &site.node, [])).is_none() {
        let message = "the GPUs that this job needs belong to another partition, or are reserved for short \
            interactive jobs, so the job could never start";
        return Err(Failure::new(Kind::Resources, message).hint(
            "run `rota admin policy` to see which GPUs are reserved and for whom; then ask for fewer GPUs, \
             or choose another partition with --partition",
        ));
    }
    crate::limits::check_limits(site, now, job, queued)
}

/// Checks a request, and fills in its defaults from the first partition that can take it. If none can, the
/// refusal is that of the first partition.
pub fn admit(site: &Site, owner: &Submitter, request: &ResourceRequest) -> Result<Admitted, Failure> {
    let mut notes = Vec::new();
    let partitions = resolve_partitions(site, request, &mut notes)?;
    let account = resolve_account(site, owner.name, request.account.as_deref())?;
    let mut qos = request.qos.clone().filter(|name| name != ResolvedResources::DEFAULT_QOS);
    if let Some(name) = qos.take_if(|name| !site.policy.qos_names().contains(&name.as_str())) {
        notes.push(format!(
            "there is no QOS called {}, so the job uses the QOS {}",
            excerpt(&name),
            ResolvedResources::DEFAULT_QOS
        ));
    }
    check_nodes(&site.node, request)?;
    let mut refusal = None;
    for partition in partitions {
        match owner
            .check(site, partition)
            .and_then(|()| resolve_resources(site, partition, request, &account))
        {
            Ok(resources) => {
                let mut resources = ResolvedResources { qos, ..resources };
                if request.time.is_none() {
                    resources.time_limit = resources
                        .time_limit
                        .min(crate::limits::max_default_time(site, owner.name, &resources));
                }
                return Ok(Admitted { resources, notes });
            }
            Err(failure) => refusal = refusal.or(Some(failure)),
        }
    }
    Err(refusal.unwrap_or_else(|| {
        Failure::new(Kind::Partition, "there is no default partition")
            .hint("choose a partition with --partition; run `sinfo` to list the partitions")
    }))
}

/// Refuses an array whose highest index is past the site's `max_array_size`.
pub fn check_array(site: &Site, array: &ArrayRequest) -> Result<(), Failure> {
    let size = site.max_array_size;
    match array.tasks.last() {
        Some(last) if last < size => Ok(()),
        _ => Err(Failure::new(
            Kind::Array,
            format!(
                "you asked for the array indices {}, but each index must be lower than {size} (the setting \
                 max_array_size)",
                excerpt(&array.tasks.to_string())
            ),
        )
        .hint(format!(
            "the highest index allowed is {}; use lower indices, or let each task do more of the work so \
             that you need fewer tasks",
            size - 1
        ))),
    }
}

/// Returns the time limit that a request gets in the partition, or refuses one that is too long.
pub fn time_limit(partition: &Partition, requested: Option<TimeRequest>) -> Result<Span, Failure> {
    let max = partition.max_time.unwrap_or(Span::LONGEST_JOB);
    let refuse = |requested: String| {
        let allowed = format!(
            "you asked for {requested}, but the longest time limit in partition {} is {max}",
            partition.name
        );
        Failure::new(Kind::TimeLimit, allowed).hint(
            "ask for less time; for a long run, add --resume, which restarts the job after each time \
                limit so that your program can continue from its checkpoint",
        )
    };
    match requested {
        None => Ok(partition.default_time),
        Some(TimeRequest::Limit(Span::ZERO)) => {
            Err(Failure::new(Kind::TimeLimit, "the time limit must be more than zero"))
        }
        Some(TimeRequest::Limit(limit)) if limit <= max => Ok(limit),
        Some(TimeRequest::Limit(limit)) => Err(refuse(limit.to_string())),
        Some(TimeRequest::Unlimited) if partition.max_time.is_none() => Ok(max),
        Some(TimeRequest::Unlimited) => Err(refuse("unlimited time".into())),
    }
}

/// Returns the partitions to try, in order.
fn resolve_partitions<'a>(
    site: &'a Site,
    request: &ResourceRequest,
    notes: &mut Vec<String>,
) -> Result<Vec<&'a Partition>, Failure> {
    let default = || site.partitions.iter().filter(|partition| partition.is_default).collect::<Vec<_>>();
    let names = || site.partitions.iter().map(|partition| partition.name.as_str());
    match request.partitions.iter().find(|name| site.partition(name).is_none()) {
        None if request.partitions.is_empty() => Ok(default()),
        None => Ok(request.partitions.iter().filter_map(|name| site.partition(name)).collect()),
        Some(name) if site.any_partition => {
            notes.push(format!(
                "there is no partition {} here, so the job uses partition {}",
                excerpt(name),
                join(names(), ", ")
            ));
            Ok(default())
        }
        Some(name) => {
            Err(Failure::new(Kind::Partition, format!("invalid partition specified: {}", excerpt(name)))
                .hint(suggest(name, names())))
        }
    }
}

/// Returns the account to charge: the requested one, or else the user's default.
pub fn resolve_account(site: &Site, user: &str, requested: Option<&str>) -> Result<String, Failure> {
    let mut own: Vec<&str> = site.accounts_of(user).collect();
    if own.is_empty() {
        own.push(Account::FALLBACK);
    }
    let Some(requested) = requested else { return Ok(own[0].into()) };
    match own.iter().find(|name| name.eq_ignore_ascii_case(requested)) {
        Some(name) => Ok((*name).into()),
        None if site.accounts.is_empty() => Ok(requested.into()),
        None => Err(Failure::new(
            Kind::Account,
            format!("{user} is not in an account called {}", excerpt(requested)),
        )
        .hint(format!("leave out --account, or give one of your own accounts: {}", join(own, ", ")))),
    }
}

/// Refuses a request that needs any node but this one.
fn check_nodes(node: &Node, request: &ResourceRequest) -> Result<(), Failure> {
    let only = format!("{} is the only node", node.name);
    if let Some(name) = request.nodes.iter().find(|name| !node.has_name(name)) {
        return Err(Failure::new(
            Kind::NodeName,
            format!("you asked for the node {}, but {only}", excerpt(name)),
        ));
    }
    if request.excluded_nodes.iter().any(|name| node.has_name(name)) {
        return Err(Failure::new(Kind::Resources, format!("you excluded {}, but {only}", node.name)));
    }
    let by_tasks =
        request.tasks.zip(request.tasks_per_node).map_or(1, |(tasks, each)| tasks.div_ceil(each.max(1)));
    match request.min_nodes.unwrap_or(1).max(by_tasks) {
        ..=1 => Ok(()),
        nodes => Err(Failure::new(Kind::NodeCount, format!("you asked for {nodes} nodes, but {only}")).hint(
            if request.cpu_share {
                "leave out --nodes, and ask for all the GPUs with --gpus"
            } else {
                "use --nodes=1, and --ntasks for the number of processes"
            },
        )),
    }
}

/// Resolves the request in one partition.
fn resolve_resources(
    site: &Site,
    partition: &Partition,
    request: &ResourceRequest,
    account: &str,
) -> Result<ResolvedResources, Failure> {
    let node = &site.node;
    let time_limit = time_limit(partition, request.time)?;
    if let Some(min) = request.time_min.filter(|min| *min > time_limit || *min == Span::ZERO) {
        return Err(Failure::new(
            Kind::TimeLimit,
            format!(
                "the minimum time limit (--time-min {min}) must be more than zero, and not more than the \
                 time limit ({time_limit})"
            ),
        ));
    }
    let (gpus, share) = gpu_needs(node, partition, request)?;
    let mut resources = ResolvedResources {
        partition: partition.name.clone(),
        account: account.into(),
        time_limit,
        gpus,
        share,
        ..ResolvedResources::default()
    };
    resources.tasks = resolve_tasks(request, resources.gpu_count());
    resources.cpus = resolve_cpus(node, request, &resources)?;
    check_gpus(node, partition, &resources)?;

    let has_size = request.cpus_per_task.or(request.cpus_per_gpu).or(request.min_cpus).is_some()
        || request.memory.is_some();
    let takes_whole_machine = request.exclusive
        || (partition.whole_machine && !has_size && request.gpus.is_empty() && share.is_none());
    // Memory comes first, so that an amount for each CPU or GPU counts only those that were requested.
    (resources.memory, resources.memory_per_cpu) = resolve_memory(site, request, &resources)?;
    if takes_whole_machine {
        resources.cpus = node.cpus;
        resources.gpus = vec![every_gpu(node, partition)];
        resources.gpus.retain(|need| need.count > 0);
        resources.share = None;
        if request.memory.is_none() {
            resources.memory = node.memory;
            resources.memory_per_cpu = None;
        }
    }
    Ok(resources)
}

/// Returns the requirement that takes every GPU of the partition.
fn every_gpu(node: &Node, partition: &Partition) -> GpuRequirement {
    let offered = || node.gpus.iter().filter(|gpu| partition.offers(gpu));
    // Several MIG slices go only to a request that names their type.
    let kinds = if offered().any(Gpu::is_mig_slice) { node.gpu_kinds() } else { Vec::new() };
    GpuRequirement {
        count: offered().count() as u32,
        kinds: kinds.into_iter().map(String::from).collect(),
        min_memory: None,
    }
}

fn resolve_tasks(request: &ResourceRequest, gpus: u32) -> u32 {
    let total =
        |per| request.gpus.iter().find(|gpus| gpus.per == per && gpus.count > 0).map(|gpus| gpus.count);
    let by_gpus = request.tasks_per_gpu.map(|each| each.saturating_mul(gpus));
    let by_gpus_per_task = total(GpuCountScope::Task)
        .zip(total(GpuCountScope::Job).or(total(GpuCountScope::Node)))
        .map(|(each, all)| all / each);
    request.tasks.or(request.tasks_per_node).or(by_gpus).or(by_gpus_per_task).unwrap_or(1).max(1)
}

fn resolve_cpus(
    node: &Node,
    request: &ResourceRequest,
    resources: &ResolvedResources,
) -> Result<u32, Failure> {
    let tasks = resources.tasks;
    let gpus = resources.gpu_count();
    let workers = if request.overcommit { 1 } else { tasks };
    let cpus = match (request.cpus_per_task, request.cpus_per_gpu) {
        (Some(each), _) => each.saturating_mul(workers),
        (None, Some(each)) => each.saturating_mul(gpus),
        (None, None) if request.cpu_share && gpus > 0 => {
            share_for_gpus(node.cpus.into(), node, resources) as u32
        }
        (None, None) => workers,
    };
    let cpus = cpus.max(workers).max(request.min_cpus.unwrap_or(1));
    if cpus > node.cpus {
        return Err(Failure::new(
            Kind::Cpus,
            format!("you asked for {cpus} CPUs, but {} has {}", node.name, node.cpus),
        ));
    }
    if tasks > MAX_TASKS.max(node.cpus) {
        return Err(Failure::new(
            Kind::Cpus,
            format!("you asked for {tasks} tasks, but the limit is {MAX_TASKS}"),
        ));
    }
    Ok(cpus)
}

/// Returns the job's total memory, and the amount for each CPU if the total was calculated from that.
fn resolve_memory(
    site: &Site,
    request: &ResourceRequest,
    resources: &ResolvedResources,
) -> Result<(Memory, Option<Memory>), Failure> {
    let node = &site.node;
    let gpus = resources.gpu_count();
    // If default shares took all of the memory, no short job would fit beside the jobs that are paused.
    let kept_for_short_jobs = if site.express.is_enabled { node.memory.0 / 8 } else { 0 };
    let divided = node.memory.0 - kept_for_short_jobs;
    let (memory, per_cpu) = match (request.memory, site.default_memory_per_cpu) {
        (
            Some(
                MemoryRequest::Total(Memory(0))
                | MemoryRequest::PerCpu(Memory(0))
                | MemoryRequest::PerGpu(Memory(0)),
            ),
            _,
        ) => (node.memory, None),
        (Some(MemoryRequest::Total(memory)), _) => (memory, None),
        (Some(MemoryRequest::PerCpu(each)), _) => (each.times(resources.cpus), Some(each)),
        (Some(MemoryRequest::PerGpu(each)), _) if gpus > 0 => (each.times(gpus), None),
        (Some(MemoryRequest::PerGpu(_)), _) => {
            return Err(Failure::new(
                Kind::Resources,
                "you asked for memory per GPU, but the job has no GPU",
            )
            .hint("use --mem"));
        }
        (None, Some(each)) => (each.times(resources.cpus).min(node.memory), Some(each)),
        (None, None) if gpus > 0 => (Memory(share_for_gpus(divided, node, resources)), None),
        (None, None) => (Memory(fraction_of(divided, resources.cpus, node.cpus)), None),
    };
    if memory > node.memory {
        let message = format!("you asked for {memory} of memory, but {} has {}", node.name, node.memory);
        return Err(Failure::new(Kind::Resources, message).hint("ask for less memory with --mem"));
    }
    Ok((memory, per_cpu))
}

/// Returns the part of `total` that goes with the job's GPUs. For a job that shares a GPU, it is the part
/// that goes with its shards on the GPU where that part is smallest.
fn share_for_gpus(total: u64, node: &Node, resources: &ResolvedResources) -> u64 {
    let whole = fraction_of(total, resources.gpu_count(), node.gpus.len() as u32);
    let suitable = node.gpus.iter().filter(|gpu| resources.gpus.iter().all(|need| need.accepts(gpu)));
    let parts = suitable.filter_map(|gpu| {
        Some(fraction_of(whole, resources.share?.shards_of(gpu)?.into(), gpu.shards.into()))
    });
    parts.min().unwrap_or(whole)
}

/// Returns the fraction `part / whole` of `total`. It is rounded down, so that all shares fit together.
fn fraction_of(total: u64, part: u32, whole: u32) -> u64 {
    (total.saturating_mul(part.min(whole).into()) / u64::from(whole.max(1))).max(1)
}

/// Returns the GPUs that the job needs, and its share if it needs only a part of one GPU.
pub(crate) fn gpu_needs(
    node: &Node,
    partition: &Partition,
    request: &ResourceRequest,
) -> Result<(Vec<GpuRequirement>, Option<GpuShare>), Failure> {
    let featured = featured_kinds(node, request)?;
    let need = |count, kinds: &[String]| {
        let kinds = match &featured {
            Some(featured) if kinds.is_empty() => featured.clone(),
            _ => kinds.to_vec(),
        };
        GpuRequirement { count, kinds, min_memory: request.gpu_memory }
    };
    let requested: Vec<&GpuRequest> = request.gpus.iter().filter(|gpus| gpus.count > 0).collect();
    match (&requested[..], request.gpu_share.map(GpuShare::Memory)) {
        ([GpuRequest { per: GpuCountScope::Shard, count, kinds }], None) => {
            return Ok((vec![need(1, kinds)], Some(GpuShare::Shards(*count))));
        }
        ([], share @ Some(_)) => return Ok((vec![need(1, &[])], share)),
        ([GpuRequest { count: 1, kinds, per }], share @ Some(_)) if *per != GpuCountScope::Shard => {
            return Ok((vec![need(1, kinds)], share));
        }
        (_, None) if requested.iter().all(|gpus| gpus.per != GpuCountScope::Shard) => {}
        _ => {
            return Err(Failure::new(
                Kind::Resources,
                "you asked for a share of a GPU (a part of one GPU) and also for other GPUs or shares, but a \
                 job can't have both",
            )
            .hint("ask either for whole GPUs, or for one share of one GPU"));
        }
    }
    let tasks = request.tasks.or(request.tasks_per_node).unwrap_or(1);
    let counted_over = |per| -> Vec<GpuRequirement> {
        let times = if per == GpuCountScope::Task { tasks } else { 1 };
        let requests = request.gpus.iter().filter(|gpus| gpus.per == per && gpus.count > 0);
        requests.map(|GpuRequest { count, kinds, .. }| need(count.saturating_mul(times), kinds)).collect()
    };
    if request.gpus.is_empty() {
        let by_tasks = request.tasks_per_gpu.map(|each| tasks.div_ceil(each.max(1)));
        let count = by_tasks.unwrap_or(partition.default_gpus.max(request.gpu_memory.is_some().into()));
        let needs = if count > 0 { vec![need(count, &[])] } else { Vec::new() };
        return Ok((needs, None));
    }
    // On one node the different ways of counting describe the same GPUs, so the largest count holds.
    let ways = [GpuCountScope::Socket, GpuCountScope::Task, GpuCountScope::Node, GpuCountScope::Job]
        .map(counted_over);
    let size = |needs: &Vec<GpuRequirement>| needs.iter().map(|need| u64::from(need.count)).sum::<u64>();
    let typed = |needs: &Vec<GpuRequirement>| needs.iter().any(|need| !need.kinds.is_empty());
    Ok((ways.into_iter().max_by_key(|needs| (size(needs), typed(needs))).unwrap_or_default(), None))
}

/// Checks the job's constraint, and returns the GPU types to which it narrows the job, if it does.
fn featured_kinds(node: &Node, request: &ResourceRequest) -> Result<Option<Vec<String>>, Failure> {
    let Some(constraint) = &request.constraint else { return Ok(None) };
    let listed = |feature: &str| node.features.iter().any(|own| own == feature);
    if !constraint.is_met(|feature| listed(feature) || node.gpus.iter().any(|gpu| gpu.is_kind(feature))) {
        let message = format!("{} does not meet the constraint {}", node.name, excerpt(&constraint.text));
        let features = node.features.iter().map(String::as_str).chain(node.gpu_kinds());
        return Err(Failure::new(Kind::Feature, message).hint(suggest(&constraint.text, features)));
    }
    let meets = |gpu: &Gpu| constraint.is_met(|feature| listed(feature) || gpu.is_kind(feature));
    let mut kinds = node.gpu_kinds();
    kinds.retain(|kind| node.gpus.iter().any(|gpu| gpu.kind == *kind && meets(gpu)));
    let narrows = !kinds.is_empty() && !node.gpus.iter().all(meets);
    Ok(narrows.then(|| kinds.into_iter().map(String::from).collect()))
}

/// Refuses GPUs that the partition does not have even when the node is empty.
pub(crate) fn check_gpus(
    node: &Node,
    partition: &Partition,
    resources: &ResolvedResources,
) -> Result<(), Failure> {
    let fits = |share| {
        let only_gpus =
            ResolvedResources { gpus: resources.gpus.clone(), share, ..ResolvedResources::default() };
        Need::new(node, partition, &only_gpus).fits(Resources::all(node))
    };
    if fits(resources.share) {
        return Ok(());
    }
    let offered = || node.gpus.iter().filter(|gpu| partition.offers(gpu));
    if let Some(share) = resources.share
        && fits(None)
    {
        let shared = offered().filter(|gpu| gpu.shards > 0).map(|gpu| {
            let each = gpu.memory_of_shards(1).map_or("unknown size".into(), |each| each.to_string());
            format!("each {} has {} shards of {each}", gpu.kind, gpu.shards)
        });
        let hint = match join(shared.collect::<BTreeSet<_>>(), "; ") {
            available if available.is_empty() => "GPU sharing is off here; ask for a whole GPU".into(),
            available => available,
        };
        let message =
            format!("you asked for {share} of a GPU, but no suitable GPU can be divided in that way");
        return Err(Failure::new(Kind::Resources, message).hint(hint));
    }
    let matching = |need: &GpuRequirement| offered().filter(|gpu| need.accepts(gpu)).count();
    for need in resources.gpus.iter().filter(|need| matching(need) >= need.count as usize) {
        let slices = Vec::from_iter(offered().filter(|gpu| need.accepts(gpu) && refuses_slice(need, gpu)));
        let whole = matching(need) - slices.len();
        if let Some(slice) = slices.first()
            && whole < need.count as usize
        {
            let message = format!(
                "you asked for {} of any type, but {} has {}; its other GPUs are MIG slices (small parts of \
                 a physical GPU), and one program can't train on several slices",
                count(need.count, "GPU"),
                node.name,
                count(whole, "whole GPU")
            );
            let hint = format!(
                "ask for one GPU; or, if you run a separate program on each slice, ask for the slices by \
                 their type, such as {}",
                slice.kind
            );
            return Err(Failure::new(Kind::Resources, message).hint(hint));
        }
    }
    let (requested, present) = match resources.gpus.iter().find(|need| matching(need) < need.count as usize) {
        Some(need) => {
            let noun = format!("{} GPU", excerpt(&need.kinds.join(" or ")));
            let size =
                need.min_memory.map(|min| format!(" with at least {min} of memory")).unwrap_or_default();
            (count(need.count, noun.trim_start()) + &size, matching(need))
        }
        None => (count(resources.gpu_count(), "GPU"), offered().count()),
    };
    let location = if partition.gpu_types.is_empty() && partition.gpus.is_empty() {
        node.name.clone()
    } else {
        format!("partition {}", partition.name)
    };
    let available = node.gpu_kinds().into_iter().filter_map(|kind| {
        let mut gpus = offered().filter(|gpu| gpu.kind == kind).peekable();
        let size = gpus.peek()?.memory.map(|memory| format!(" ({memory})")).unwrap_or_default();
        Some(format!("{} {kind}{size}", gpus.count()))
    });
    let hint = match join(available, ", ") {
        available if available.is_empty() => {
            "ask for no GPU, or run `rota serve --demo` to try Rota with simulated GPUs".into()
        }
        available => format!("the GPUs there are: {available}"),
    };
    Err(Failure::new(Kind::Resources, format!("you asked for {requested}, but {location} has {present}"))
        .hint(hint))
}
