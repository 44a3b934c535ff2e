//! Decides about jobs that can run only inside their owner's bookings: which bookings suit a job, what it
//! gets of them, and what to book for it.

use model::text::{count, join};
use model::{
    Booking, BookingRequest, Failure, Gpu, Job, Kind, MemoryRequest, Node, Partition, Period,
    ResolvedResources, ResourceRequest, Site, Span, Submission, Time, TimeRequest, Uid, WallClock,
};

use crate::admission::gpu_needs;
use crate::candidate::Candidate;
use crate::gpu_set::GpuSet;
use crate::placement::Need;
use crate::resources::Resources;
use crate::timeline::Timeline;

/// The time that a booking for one job has beyond that job's limit, for the moments before the job starts.
const START_ALLOWANCE: Span = Span::minutes(1);

/// Returns whether the machine has the GPUs and the features that the request asks for.
pub fn can_run_on(node: &Node, request: &ResourceRequest) -> bool {
    has_gpus_for(node, request, |_| true)
}

fn has_gpus_for(node: &Node, request: &ResourceRequest, is_offered: impl Fn(&Gpu) -> bool) -> bool {
    let any_partition = Partition::named("");
    let Ok((gpus, share)) = gpu_needs(node, &any_partition, request) else { return false };
    let only_gpus = ResolvedResources { gpus, share, ..ResolvedResources::default() };
    let offered = Resources::all(node).only(GpuSet::of(node, is_offered));
    Need::new(node, &any_partition, &only_gpus).with_any_mix().fits(offered)
}

/// Returns the user's present and future bookings on the machine, or only those that the request names.
fn own_bookings<'a>(
    bookings: impl IntoIterator<Item = &'a Booking>,
    node: &Node,
    user: Uid,
    request: &ResourceRequest,
    now: Time,
) -> Vec<&'a Booking> {
    let is_own = |booking: &&Booking| {
        booking.node == node.name
            && booking.is_confirmed()
            && !booking.is_over(now)
            && booking.holder.includes(user)
            && request.reservation.iter().all(|name| booking.is_named_by(name))
    };
    let mut own: Vec<&Booking> = bookings.into_iter().filter(is_own).collect();
    own.sort_by_key(|booking| booking.period.from);
    own
}

/// Returns the user's bookings on the machine during which they hold the GPUs that the request asks for, the
/// earliest first. Bookings that overlap count together.
pub fn suitable_bookings<'a>(
    bookings: impl IntoIterator<Item = &'a Booking>,
    node: &Node,
    user: Uid,
    request: &ResourceRequest,
    now: Time,
) -> Vec<&'a Booking> {
    let own = own_bookings(bookings, node, user, request, now);
    let suits = |booking: &&Booking| {
        let start = booking.period.from.max(now);
        let is_held =
            |gpu: &Gpu| own.iter().any(|other| other.period.contains(start) && other.has_gpu(&gpu.id));
        has_gpus_for(node, request, is_held)
    };
    own.iter().copied().filter(suits).collect()
}

/// Returns the resources with which a waiting job fits into its owner's bookings on the site's own machine.
/// CPUs and memory that the job did not ask for shrink to what is booked. Fails if no booking could ever hold
/// the job.
pub fn fit_to_bookings<'a>(
    site: &Site,
    now: Time,
    bookings: impl IntoIterator<Item = &'a Booking>,
    job: &Job,
) -> Result<ResolvedResources, Failure> {
    let node = &site.node;
    let request = &job.spec.request;
    let own = own_bookings(bookings, node, job.owner.uid, request, now);
    let Some(first) =
        suitable_bookings(own.iter().copied(), node, job.owner.uid, request, now).first().copied()
    else {
        return Err(no_suitable_booking(node, &own, job));
    };

    let mut timeline = Timeline::new(now, node, own.iter().copied());
    timeline.close_common_supply(now);
    let start = first.period.from.max(now);
    let booked = timeline.free(start, &timeline.access(job.owner.uid));
    let mut fitted = job.clone();
    let resources = &mut fitted.resources;
    let has_own_cpus = request.cpus_per_task.or(request.cpus_per_gpu).or(request.min_cpus).is_some();
    if !has_own_cpus {
        resources.cpus = resources.cpus.min(booked.cpus.max(resources.tasks));
    }
    if request.memory.is_none() && resources.memory > booked.memory {
        resources.memory = booked.memory;
        resources.memory_per_cpu = None;
    }
    if Candidate::of(&fitted, site, &timeline).is_some_and(|job| job.earliest(&timeline, &timeline).is_some())
    {
        return Ok(fitted.resources);
    }

    let ResolvedResources { cpus, memory, time_limit, .. } = fitted.resources;
    if cpus > booked.cpus || memory > booked.memory {
        let message = format!(
            "the job needs {} and {memory} of memory, but your booking on {} has {} and {}",
            count(cpus, "CPU"),
            node.name,
            count(booked.cpus, "CPU"),
            booked.memory
        );
        return Err(Failure::new(Kind::Resources, message)
            .hint("ask for less, or book more CPUs and memory with --cpus and --mem"));
    }
    let time_left = (first.period.until.since(start) - site.kill_wait).roughly();
    let message = format!(
        "you asked for a time limit of {time_limit}, but your booking {} on {} has only {time_left} left",
        first.id, node.name
    );
    Err(Failure::new(Kind::TimeLimit, message)
        .hint("use a shorter --time, add --resume, or run `rota bookings extend` to make the booking longer"))
}

fn no_suitable_booking(node: &Node, own: &[&Booking], job: &Job) -> Failure {
    let hint = format!("run `rota book --node {}` to make a booking, or add --book to `rota run`", node.name);
    if own.is_empty() {
        let message =
            format!("you need a booking to run jobs on {}, and you have no booking there", node.name);
        return Failure::new(Kind::NoSuchBooking, message).hint(hint);
    }
    let held = join(own.iter().take(3).map(|booking| booking.describe_resources()), " and ");
    let asked = count(job.resources.gpu_count(), "GPU");
    Failure::new(
        Kind::Resources,
        format!("you asked for {asked}, but on {} you have booked {held}", node.name),
    )
    .hint(hint)
}

/// Returns the booking on the machine that would let the submission start now.
pub fn booking_for(
    submission: &Submission,
    node: &Node,
    site: &Site,
    clock: &WallClock,
) -> Result<(Period, BookingRequest), Failure> {
    let request = &submission.spec.request;
    let (gpus, _) = gpu_needs(node, &Partition::named(""), request)?;
    let cpus = request.cpus_per_task.map(|each| each.saturating_mul(request.tasks.unwrap_or(1)));
    let memory = if let Some(MemoryRequest::Total(memory)) = request.memory { Some(memory) } else { None };
    let is_one_run = submission.array.is_none() && submission.spec.resume.is_none();
    let until = match request.time {
        Some(TimeRequest::Limit(limit)) if is_one_run => clock.now + limit + site.kill_wait + START_ALLOWANCE,
        _ => site.rules.default_end(clock.now, clock),
    };
    let resources = BookingRequest { gpus, cpus, memory, node: Some(node.name.clone()), gpu_ids: Vec::new() };
    Ok((Period { from: clock.now, until }, resources))
}
