//! Deciding whether a job fits inside its owner's booking, and what it gets of that booking.

use bookings::Occupancy;
use engine::submission;
use model::text::count;
use model::{
    Account, Allocation, Backend, Booking, Event, Failure, Gpu, GpuCountScope, GpuRef, GpuRequirement,
    GpuShare, Job, JobId, Kind, Memory, MemoryRequest, Node, ResolvedResources, ResourceRequest, Run, Span,
    Submission, TimeRequest, UnixUser,
};

use crate::state::EngineState;

/// How many shells and apps one user may have on all nodes together.
const MAX_JOBS_PER_USER: usize = 64;
/// The partition that listings show for a direct job.
const PARTITION: &str = "booking";

/// Checks that the submission fits inside its owner's booking. Returns the job as it is once started, but
/// without an id.
pub(crate) fn admit(state: &EngineState, owner: UnixUser, submission: &Submission) -> Result<Job, Failure> {
    let spec = &submission.spec;
    let now = state.context.now();
    let settings = state.context.settings();
    let occupancy = &state.occupancy()?;
    let Some(node) = settings.site.node_outside_queue(&spec.request.nodes) else {
        return Err(Failure::new(
            Kind::NodeName,
            "the job must ask for exactly one machine, which must be a machine where all jobs need a booking",
        )
        .hint("run `rota status` to list the machines, and choose one with --node"));
    };
    submission::check(submission)?;
    if spec.purpose.is_none() {
        return Err(Failure::new(
            Kind::Unsupported,
            "only a shell or an app can start on this machine, because the machine has no queue for other \
             jobs",
        )
        .hint("run `rota shell` to start a shell, or submit the job without --node"));
    }
    let is_usable = |booking: &&Booking| {
        booking.node == node.name
            && booking.is_active(now)
            && booking.holder.includes(owner.uid)
            && spec.request.reservation.iter().all(|name| booking.is_named_by(name))
    };
    let bookings: Vec<&Booking> = occupancy.bookings.iter().filter(is_usable).collect();
    let first_to_end = bookings.iter().min_by_key(|booking| booking.period.until).ok_or_else(|| {
        Failure::new(
            Kind::NoSuchBooking,
            format!("you need a booking to work on {}, and you have no booking there right now", node.name),
        )
        .hint(format!("run `rota book --node {}` to make a booking", node.name))
    })?;
    let own_jobs = occupancy.running.iter().filter(|job| job.owner.uid == owner.uid);
    if own_jobs.filter(|job| job.backend == Backend::Direct).count() >= MAX_JOBS_PER_USER {
        let message =
            format!("you have {MAX_JOBS_PER_USER} shells and apps on booked nodes, which is the limit");
        return Err(Failure::new(Kind::Limit, message)
            .hint("run `rota jobs` to list your shells and apps, and `rota cancel` to end one"));
    }
    let shared = pick_shards(&spec.request, &bookings, occupancy, node)?;
    let gpus = match &shared {
        Some((gpu, _)) => vec![GpuRef::from(*gpu)],
        None => pick_gpus(&spec.request, &bookings, occupancy, node)?,
    };
    let booked_cpus: u32 = bookings.iter().map(|booking| booking.cpus).sum();
    let booked_memory = bookings.iter().fold(Memory(0), |sum, booking| sum + booking.memory);
    // A part of a GPU comes with the same part of the booking, so that each member of a class has their own
    // limit.
    let all_shards: u64 = booked_gpus(&bookings, node).map(|gpu| u64::from(gpu.shards)).sum();
    let part_of = |total: u64| shared.map_or(total, |(_, shards)| total * u64::from(shards) / all_shards);
    let cpus = spec.request.cpus_per_task.unwrap_or(part_of(booked_cpus.into()) as u32).max(1);
    let memory = match spec.request.memory {
        Some(MemoryRequest::Total(memory)) => memory,
        _ => Memory(part_of(booked_memory.0)),
    };
    if cpus > booked_cpus.max(1) || memory > booked_memory {
        let message = format!(
            "the job needs {} and {memory} of memory, but your booking has {} and {booked_memory}",
            count(cpus, "CPU"),
            count(booked_cpus.max(1), "CPU")
        );
        return Err(
            Failure::new(Kind::Resources, message).hint("book more CPUs and memory with --cpus and --mem")
        );
    }
    // The job must be gone when the booking ends, even if it ignores the first signal.
    let booked_until = scheduler::booked_until(&occupancy.bookings, owner.uid, &node.name, &gpus, now);
    let max_time = Span::seconds((booked_until.since(now) - settings.site.kill_wait).whole_seconds());
    let time_limit =
        if let Some(TimeRequest::Limit(limit)) = spec.request.time { limit.min(max_time) } else { max_time };
    if time_limit == Span::ZERO {
        return Err(Failure::new(Kind::TimeLimit, format!("booking {} is about to end", first_to_end.id))
            .hint("run `rota bookings extend 1h` to make the booking longer"));
    }
    let resources = ResolvedResources {
        partition: PARTITION.into(),
        account: settings.site.accounts_of(&owner.name).next().unwrap_or(Account::FALLBACK).into(),
        tasks: 1,
        cpus,
        memory,
        gpus: gpus
            .iter()
            .map(|gpu| GpuRequirement { count: 1, kinds: vec![gpu.kind.clone()], min_memory: None })
            .collect(),
        share: shared.map(|(_, shards)| GpuShare::Shards(shards.into())),
        time_limit,
        ..ResolvedResources::default()
    };
    let allocation = Allocation {
        node: node.name.clone(),
        gpus,
        shards: shared.map(|(_, shards)| shards),
        reservation: Some(first_to_end.reservation_name()),
        ..Allocation::default()
    };
    let run = Run {
        started_at: now,
        allocation,
        boot_id: state.nodes.facts(&node.name)?.boot_id,
        stopping: None,
        full_limit: None,
        pauses: Vec::new(),
    };
    let mut job = Job { backend: Backend::Direct, ..Job::new(JobId(0), owner, now, spec.clone(), resources) };
    job.apply(Event::Started(run, time_limit));
    Ok(job)
}

fn booked_gpus<'a>(bookings: &[&Booking], node: &'a Node) -> impl Iterator<Item = &'a Gpu> {
    node.gpus.iter().filter(|gpu| bookings.iter().any(|booking| booking.has_gpu(&gpu.id)))
}

/// Picks the booked GPU and the number of shards for a job that asks for a part of a GPU. Returns `None` for
/// any other job.
fn pick_shards<'a>(
    request: &ResourceRequest,
    bookings: &[&Booking],
    occupancy: &Occupancy,
    node: &'a Node,
) -> Result<Option<(&'a Gpu, u8)>, Failure> {
    let counted = request.gpus.iter().find(|gpus| gpus.per == GpuCountScope::Shard);
    let share = counted.map(|gpus| GpuShare::Shards(gpus.count)).or(request.gpu_share.map(GpuShare::Memory));
    let Some(share) = share else { return Ok(None) };
    let is_of_type = |gpu: &&Gpu| {
        request
            .gpus
            .iter()
            .all(|gpus| gpus.kinds.is_empty() || gpus.kinds.iter().any(|kind| gpu.is_kind(kind)))
    };
    let suitable: Vec<(&Gpu, u8)> = booked_gpus(bookings, node)
        .filter(is_of_type)
        .filter_map(|gpu| Some((gpu, share.shards_of(gpu)?)))
        .collect();
    if suitable.is_empty() {
        let message = format!(
            "you asked for {share} of a GPU, but no GPU that you have booked on {} can be divided in that \
             way",
            node.name
        );
        return Err(Failure::new(Kind::Resources, message).hint("ask for a whole GPU with --gpus 1"));
    }
    let is_free = |(gpu, shards): &(&Gpu, u8)| {
        let taken: u32 = occupancy.jobs_on(gpu).filter_map(Job::shards).map(u32::from).sum();
        taken + u32::from(*shards) <= gpu.shards.into()
    };
    let full = || {
        Failure::new(Kind::Busy, format!("no booked GPU on {} has {share} free", node.name))
            .hint("run `rota status` to see who is using the GPUs")
    };
    suitable.into_iter().find(is_free).map(Some).ok_or_else(full)
}

/// Picks the job's GPUs from the booked ones. A holder may put several jobs on one GPU, so it picks those
/// with the fewest jobs, which need not be free.
fn pick_gpus(
    request: &ResourceRequest,
    bookings: &[&Booking],
    occupancy: &Occupancy,
    node: &Node,
) -> Result<Vec<GpuRef>, Failure> {
    let mut booked_gpus: Vec<_> = booked_gpus(bookings, node).collect();
    booked_gpus.sort_by_key(|gpu| occupancy.jobs_on(gpu).count());
    let mut gpus = Vec::new();
    for gpu_request in &request.gpus {
        let need = GpuRequirement {
            count: gpu_request.count,
            kinds: gpu_request.kinds.clone(),
            min_memory: request.gpu_memory,
        };
        let taken: Vec<GpuRef> = booked_gpus
            .extract_if(.., |gpu| need.accepts(gpu))
            .take(need.count as usize)
            .map(GpuRef::from)
            .collect();
        if taken.len() < need.count as usize {
            let wanted = format!("{} GPU", need.kinds.join(" or "));
            let booked =
                model::text::join(bookings.iter().map(|booking| booking.describe_resources()), " and ");
            return Err(Failure::new(
                Kind::Resources,
                format!(
                    "you asked for {}, but on {} you have booked {booked}",
                    count(need.count, wanted.trim_start()),
                    node.name
                ),
            )
            .hint("ask for fewer GPUs, or run `rota book` to book more"));
        }
        gpus.extend(taken);
    }
    gpus.sort_by_key(|gpu| gpu.index);
    Ok(gpus)
}
