//! Rewriting a request that only Rota can express into one that Slurm can take.

use bookings::Occupancy;
use model::{
    Account, Booking, Failure, Gpu, GpuCountScope, GpuRequest, GpuRequirement, Job, JobEdit, JobSpec, Kind,
    Memory, MemoryRequest, Node, Partition, ResolvedResources, ResourceRequest, Site, Span, Time,
    TimeRequest, UnixUser, WarningSignal,
};

/// What a translated request comes to.
pub(crate) struct Translation {
    /// Roughly what the job will get.
    pub resources: ResolvedResources,
    /// Messages that tell the user where the job differs from what they asked for.
    pub notes: Vec<String>,
}

/// Rewrites the request in `spec` so that it can be passed to `sbatch`.
pub(crate) fn translate_request(
    spec: &mut JobSpec,
    owner: &UnixUser,
    site: &Site,
    occupancy: &Occupancy,
    now: Time,
) -> Result<Translation, Failure> {
    let request = &mut spec.request;
    let mut notes = Vec::new();
    if request.gpu_share.is_some() {
        return Err(Failure::new(Kind::Unsupported, "Slurm can't give a job only a part of a GPU's memory")
            .hint("ask for a whole GPU with --gpus 1"));
    }
    if let Some(name) = &mut request.reservation {
        // The name may be that of one of the owner's bookings, whose reservation has another name.
        let bookings = occupancy
            .bookings
            .iter()
            .filter(|booking| booking.holder.includes(owner.uid) && booking.is_named_by(name));
        if let Some(booking) = bookings.min_by_key(|booking| booking.period.from) {
            *name = booking.reservation_name();
        }
    }
    let partition = requested_partition(site, request);
    let nodes = eligible_nodes(site, partition.map(|partition| &partition.name), request);
    if request.gpus.is_empty() && request.gpu_memory.is_some() {
        request.gpus.push(GpuRequest { per: GpuCountScope::Job, count: 1, kinds: Vec::new() });
    }
    let is_one_task = request.tasks.unwrap_or(1) == 1
        && request.tasks_per_node.is_none()
        && request.tasks_per_gpu.is_none();
    for gpus in &mut request.gpus {
        notes.extend(choose_kind(gpus, request.gpu_memory, owner, &nodes, occupancy, now)?);
        // Slurm may spread GPUs that are counted for the whole job over several nodes, so they are counted
        // for each node. A job that does have several nodes gets that many on each.
        if gpus.per == GpuCountScope::Job && (request.cpu_share || is_one_task && request.min_nodes.is_none())
        {
            gpus.per = GpuCountScope::Node;
        }
    }
    request_cpu_share(request, &nodes);
    let time_limit = match (request.time, partition) {
        (Some(TimeRequest::Limit(limit)), _) => Span::minutes(limit.minutes_rounded_up()),
        (None, Some(partition)) => partition.default_time,
        _ => Span::LONGEST_JOB,
    };
    // Without a time limit, later releases of Slurm would take the minimum time for the limit.
    request.time = request.time.or(request.time_min.map(|_| TimeRequest::Limit(time_limit)));
    if spec.resume.is_some() {
        spec.warning.get_or_insert(WarningSignal::to_resume(time_limit));
    }
    // Slurm's backfill can cut a job down to its minimum time even on an idle cluster. So a shell or an app
    // offers a minimum only if it may have to end before a booking.
    let is_in_the_way = |booking: &Booking| {
        booking.period.from < now + time_limit && site.node_named(&booking.node).is_slurm_node()
    };
    if spec.purpose.is_some() && !occupancy.bookings.iter().any(is_in_the_way) {
        request.time_min = None;
    }
    let tasks = request.tasks.or(request.min_nodes).unwrap_or(1);
    let node_count = request.min_nodes.unwrap_or(1);
    let need = |gpus: &GpuRequest| {
        let times = match gpus.per {
            GpuCountScope::Node => node_count,
            GpuCountScope::Task => tasks,
            _ => 1,
        };
        GpuRequirement {
            count: gpus.count.saturating_mul(times),
            kinds: gpus.kinds.clone(),
            min_memory: None,
        }
    };
    let resources = ResolvedResources {
        partition: partition.map(|partition| partition.name.clone()).unwrap_or_default(),
        account: request.account.clone().unwrap_or(Account::FALLBACK.into()),
        tasks,
        cpus: tasks.saturating_mul(request.cpus_per_task.unwrap_or(1)),
        memory: if let Some(MemoryRequest::Total(memory)) = request.memory { memory } else { Memory(0) },
        gpus: request.gpus.iter().filter(|gpus| gpus.count > 0).map(need).collect(),
        time_limit,
        ..ResolvedResources::default()
    };
    Ok(Translation { resources, notes })
}

/// Narrows a request to one type of GPU, because Slurm takes either one type or any type. Of the suitable
/// types, it picks the one with the most free GPUs. Returns a note for the user if there was a choice.
fn choose_kind(
    gpus: &mut GpuRequest,
    min_memory: Option<Memory>,
    owner: &UnixUser,
    nodes: &[&Node],
    occupancy: &Occupancy,
    now: Time,
) -> Result<Option<String>, Failure> {
    let all_gpus = || nodes.iter().flat_map(|node| &node.gpus);
    if gpus.kinds.len() <= 1 && min_memory.is_none() {
        // Slurm tells upper from lower case in the names of types.
        for kind in &mut gpus.kinds {
            if let Some(gpu) = all_gpus().find(|gpu| gpu.is_kind(kind)) {
                kind.clone_from(&gpu.kind);
            }
        }
        return Ok(None);
    }
    let need = GpuRequirement { count: gpus.count, kinds: gpus.kinds.clone(), min_memory };
    if all_gpus().next().is_some() && all_gpus().all(|gpu| need.accepts(gpu)) {
        gpus.kinds.clear();
        return Ok(None);
    }
    let is_free = |gpu: &&Gpu| {
        occupancy.job_on(gpu).is_none()
            && occupancy.booking_on(gpu, now).is_none_or(|booking| booking.holder.includes(owner.uid))
    };
    let mut kinds: Vec<&str> =
        all_gpus().filter(|gpu| need.accepts(gpu)).map(|gpu| gpu.kind.as_str()).collect();
    kinds.sort_unstable();
    kinds.dedup();
    let free_count = |kind: &&str| all_gpus().filter(|gpu| gpu.kind == *kind).filter(is_free).count();
    let Some(kind) = kinds.iter().copied().rev().max_by_key(free_count) else {
        let of_type = match need.kinds.as_slice() {
            [] => String::new(),
            wanted => format!(" of type {}", model::text::excerpt(&model::text::join(wanted, " or "))),
        };
        let with_memory =
            min_memory.map(|memory| format!(" with at least {memory} of memory")).unwrap_or_default();
        let failure = Failure::new(Kind::Resources, format!("Rota found no GPU{of_type}{with_memory} here"));
        return Err(if all_gpus().any(|gpu| gpu.memory.is_none()) && min_memory.is_some() {
            failure.hint("Slurm doesn't report how much memory GPUs have, so ask for a GPU type instead")
        } else {
            failure.hint("run `rota status` to list the GPUs")
        });
    };
    gpus.kinds = vec![kind.into()];
    Ok((kinds.len() > 1)
        .then(|| format!("Slurm accepts only one GPU type for a job, so the job asks for {kind}")))
}

/// Asks for the share of a node's CPUs that goes with the job's GPUs, if the request leaves the CPUs open. Of
/// the nodes that have such GPUs, the one with the smallest share counts.
fn request_cpu_share(request: &mut ResourceRequest, nodes: &[&Node]) {
    let are_cpus_open = request.cpu_share
        && !request.exclusive
        && [
            request.tasks,
            request.tasks_per_node,
            request.cpus_per_task,
            request.cpus_per_gpu,
            request.min_cpus,
        ] == [None; 5];
    if are_cpus_open {
        request.cpus_per_task = cpu_share(&request.gpus, nodes);
    }
}

/// Returns the share of the CPUs that goes with these GPUs, on the one of `nodes` where it is smallest.
fn cpu_share(requests: &[GpuRequest], nodes: &[&Node]) -> Option<u32> {
    let on_each_node = requests.iter().filter(|gpus| gpus.per == GpuCountScope::Node);
    let gpu_count = on_each_node.fold(0, |sum, gpus| gpus.count.saturating_add(sum));
    let has_such_gpus = |node: &&&Node| {
        requests
            .iter()
            .all(|gpus| node.gpus.iter().any(|gpu| gpus.kinds.iter().all(|kind| gpu.is_kind(kind))))
    };
    let shares = nodes.iter().filter(has_such_gpus).map(|node| node.share_for_gpus(gpu_count).0.max(1));
    shares.min().filter(|_| gpu_count > 0)
}

/// Completes the edits of a job whose CPUs are the share that goes with its GPUs. If the edits change the
/// GPUs and not the CPUs, the CPUs follow the GPUs, as they do in Rota's own queue.
pub(crate) fn with_cpu_share(job: &Job, edits: &[JobEdit], site: &Site) -> Vec<JobEdit> {
    let request = &job.spec.request;
    let nodes = eligible_nodes(site, Some(&job.resources.partition), request);
    let as_request = |need: &GpuRequirement| GpuRequest {
        per: GpuCountScope::Node,
        count: need.count,
        kinds: need.kinds.clone(),
    };
    let present = Vec::from_iter(job.resources.gpus.iter().map(as_request));
    let has_share = request.cpu_share
        && job.resources.tasks <= 1
        && cpu_share(&present, &nodes).unwrap_or(1) == job.resources.cpus;
    let sets_cpus = edits.iter().any(|edit| matches!(edit, JobEdit::CpusPerTask(_)));
    let new_share = edits.iter().find_map(|edit| match edit {
        JobEdit::Gpus(gpus) if has_share && !sets_cpus => cpu_share(gpus, &nodes),
        _ => None,
    });
    edits.iter().cloned().chain(new_share.map(JobEdit::CpusPerTask)).collect()
}

/// Adds an edit that keeps the memory of a one-task job that gets fewer CPUs. Slurm would otherwise reduce
/// memory that is counted for each CPU, while it still listed the old amount.
pub(crate) fn with_same_memory(job: &Job, mut edits: Vec<JobEdit>) -> Vec<JobEdit> {
    let resources = &job.resources;
    let has_fewer_cpus =
        edits.iter().any(|edit| matches!(edit, JobEdit::CpusPerTask(cpus) if *cpus < resources.cpus));
    let sets_memory = edits.iter().any(|edit| matches!(edit, JobEdit::Memory(_)));
    if has_fewer_cpus && !sets_memory && resources.tasks <= 1 && resources.memory > Memory(0) {
        edits.push(JobEdit::Memory(MemoryRequest::Total(resources.memory)));
    }
    edits
}

/// Returns the first partition that the request names, or else the default partition.
pub(crate) fn requested_partition<'a>(site: &'a Site, request: &ResourceRequest) -> Option<&'a Partition> {
    site.partitions.iter().find(|partition| {
        request.partitions.first().map_or(partition.is_default, |name| *name == partition.name)
    })
}

/// Returns Slurm's nodes in the partition that the request allows.
fn eligible_nodes<'a>(
    site: &'a Site,
    partition: Option<&String>,
    request: &ResourceRequest,
) -> Vec<&'a Node> {
    let is_eligible = |node: &&Node| {
        partition.is_none_or(|partition| node.is_in_partition(partition))
            && node.is_slurm_node()
            && (request.nodes.is_empty() || request.nodes.contains(&node.name))
    };
    site.nodes().filter(is_eligible).collect()
}
