//! Explaining why a job waits, beyond the one word that Slurm gives as its reason.

use std::collections::HashMap;

use bookings::Occupancy;
use config::Settings;
use linux::threads::lock;
use model::text::{count, join};
use model::{
    Booking, Explanation, ExternalReservation, Gpu, Holder, Job, JobAssociation, JobView, Limit, LimitMetric,
    Memory, Node, Period, Reason, Suggestion, Time,
};
use slurm_compat::values::hostlist;

use crate::state::EngineState;

/// How many jobs, bookings or nodes an explanation names.
const MAX_NAMED: usize = 3;

impl EngineState {
    pub(crate) fn explain(&self, job: &Job) -> (JobView, Explanation) {
        let settings = self.context.settings();
        let occupancy = self.occupancy();
        let now = self.context.now();
        let mirror = lock(&self.mirror);
        let view = mirror.view(job);
        let status = mirror.live.get(&job.id).map(|entry| &entry.status);
        let fits_one_node = status.is_some_and(|status| status.fits_one_node && !status.is_held_by_rules());
        let required_nodes = status.and_then(|status| status.required_nodes.clone());
        drop(mirror);
        let job = &view.job;
        let waits_for_resources = view.position.is_some();
        let required = required_nodes.iter().flat_map(|names| hostlist::expand(names)).flatten();
        let required = Vec::from_iter(required.filter(|_| fits_one_node));
        let nodes = || {
            let in_partition =
                settings.site.nodes().filter(|node| node.is_in_partition(&job.resources.partition));
            in_partition.filter(|node| required.is_empty() || required.contains(&node.name))
        };
        let is_suitable = |gpu: &&Gpu| job.resources.gpus.iter().any(|need| need.accepts(gpu));
        let gpus: Vec<&Gpu> = nodes().flat_map(|node| &node.gpus).filter(is_suitable).collect();

        let mut lines = Vec::new();
        if matches!(&view.reason, Some(Reason::Slurm(word, _)) if word.contains("GRES")) {
            let limits = settings.site.policy.limits_for(JobAssociation::of(job, &settings.site), now);
            lines.extend(describe_exceeded_limit(job.resources.gpu_count(), &limits));
        }
        // A daemon without root sees nobody else's jobs, and nor do users where Slurm hides them.
        let shows_other_jobs = linux::user::is_root() && !settings.privacy.jobs;
        if waits_for_resources && !gpus.is_empty() && shows_other_jobs {
            lines.extend(describe_jobs_on(&gpus, &occupancy, &settings, now));
        }
        if waits_for_resources {
            let suits =
                |node: &&Node| job.resources.gpus.is_empty() || node.gpus.iter().any(|gpu| is_suitable(&gpu));
            let suitable = Vec::from_iter(nodes().filter(suits));
            if fits_one_node && shows_other_jobs {
                lines.extend(describe_room(job, &rooms(job, &suitable, &occupancy)));
                lines.extend(describe_other_type(job, nodes(), &occupancy, now));
            }
            lines.extend(describe_bookings_in_the_way(job, &suitable, &occupancy, &settings, now));
            lines.extend(describe_reservations_in_the_way(job, &suitable, &settings, now));
        }
        if waits_for_resources && !required.is_empty() {
            lines.push(format!(
                "The job asks for {}, so it can't use any other machine.",
                join(&required, " and ")
            ));
        }
        let health = lock(&self.health);
        let mut closed_nodes = Vec::new();
        for node in nodes() {
            if let Some((reason, _)) = health.closed.get(&node.name) {
                closed_nodes.push(format!("{} {reason}", node.name));
            }
        }
        if waits_for_resources && !closed_nodes.is_empty() && !settings.privacy.machines {
            lines.push(format!(
                "The job's partition has {} out of service: {}.",
                count(closed_nodes.len(), "node"),
                join(closed_nodes.iter().take(MAX_NAMED), "; ")
            ));
        }
        if let Some((reason, _)) = &health.stale {
            lines.push(format!("{reason}."));
        }
        // A job that Slurm has not looked at yet may be about to start as it is.
        let is_considered = !matches!(&view.reason, Some(Reason::Slurm(word, _)) if word == "None");
        let can_try = waits_for_resources && fits_one_node && is_considered && health.stale.is_none();
        drop(health);
        let suggestion = can_try.then(|| self.suggest(job, required_nodes.as_deref())).flatten();
        // A trial's forecast can be later than the start that Slurm has planned for the job itself.
        let is_sooner = |suggestion: &Suggestion| {
            suggestion.is_now || view.expected_start.is_none_or(|at| suggestion.start < at)
        };
        let suggestion = suggestion.filter(is_sooner);
        (view, Explanation { lines, suggestion })
    }
}

/// Returns whether this many GPUs are more than one of the limits allows.
pub(crate) fn exceeds_gpu_limit(gpus: u32, limits: &[(&Limit, u32)]) -> bool {
    limits.iter().any(|(limit, max)| limit.metric == LimitMetric::Gpus && gpus > *max)
}

/// Says whether a job with this many GPUs exceeds a limit even when no other job runs. It does not give the
/// limit, because other users can read the explanation.
fn describe_exceeded_limit(gpus: u32, limits: &[(&Limit, u32)]) -> Option<String> {
    exceeds_gpu_limit(gpus, limits).then(|| {
        format!(
            "The job asks for {}, which is above the limit. It can start only if you ask for fewer GPUs, or \
             if the limit is raised.",
            count(gpus, "GPU")
        )
    })
}

/// Says how many of the GPUs are in use, and which of the jobs on them end first.
fn describe_jobs_on(gpus: &[&Gpu], occupancy: &Occupancy, settings: &Settings, now: Time) -> Vec<String> {
    let mut jobs: Vec<&Job> = gpus.iter().filter_map(|gpu| occupancy.job_on(gpu)).collect();
    let in_use = if jobs.len() == 1 { "1 is".into() } else { format!("{} are", jobs.len()) };
    let mut lines =
        vec![format!("Of the {} that the job could use, {in_use} in use.", count(gpus.len(), "GPU"))];
    jobs.sort_by_key(|job| (job.ends_at(), job.id));
    jobs.dedup_by_key(|job| job.id);
    let clock = settings.wall_clock(now);
    for job in jobs.iter().take(MAX_NAMED) {
        lines.push(format!(
            "{}'s job {} is using {} until {} at the latest.",
            job.owner.name,
            job.label(),
            count(job.gpus().len(), "GPU"),
            clock.format_time(job.ends_at().unwrap_or(now))
        ));
    }
    lines
}

/// What the running jobs leave of one node. It counts only the GPUs that a certain job could use.
struct Room {
    gpus: u32,
    cpus: u32,
    memory: Memory,
}

/// Returns the room for `job` on each of the nodes. A job on several nodes is taken to use them evenly.
fn rooms(job: &Job, nodes: &[&Node], occupancy: &Occupancy) -> Vec<Room> {
    let mut used: HashMap<&str, (u32, Memory)> = HashMap::new();
    for other in &occupancy.running {
        let node_count = other.nodes().count().max(1);
        for name in other.nodes() {
            let (cpus, memory) = used.entry(name).or_default();
            *cpus += other.resources.cpus / node_count as u32;
            *memory = *memory + Memory(other.resources.memory.0 / node_count as u64);
        }
    }
    let is_free_for_job = |gpu: &&Gpu| {
        occupancy.job_on(gpu).is_none() && job.resources.gpus.iter().any(|need| need.accepts(gpu))
    };
    let room = |node: &&Node| {
        let (cpus, memory) = used.get(node.name.as_str()).copied().unwrap_or_default();
        Room {
            gpus: node.gpus.iter().filter(is_free_for_job).count() as u32,
            cpus: node.cpus.saturating_sub(cpus),
            memory: node.memory - memory,
        }
    };
    nodes.iter().map(room).collect()
}

/// Says what a job for one node lacks although enough GPUs are free in all.
fn describe_room(job: &Job, rooms: &[Room]) -> Option<String> {
    let resources = &job.resources;
    let gpus = resources.gpu_count();
    if rooms.iter().map(|room| room.gpus).sum::<u32>() < gpus {
        return None;
    }
    let with_gpus = || rooms.iter().filter(|room| room.gpus >= gpus);
    let Some(most_cpus) = with_gpus().map(|room| room.cpus).max() else {
        return (gpus > 1)
            .then(|| format!("The job needs {gpus} GPUs on one machine, and no machine has {gpus} free."));
    };
    let lacking = match with_gpus().filter(|room| room.cpus >= resources.cpus).map(|room| room.memory).max() {
        None => format!("{}, and at most {most_cpus}", count(resources.cpus, "CPU")),
        Some(most) if most < resources.memory => {
            format!("{} of memory, and at most {most}", resources.memory)
        }
        Some(_) => return None,
    };
    Some(format!("The job needs {lacking} would be free for it on any one machine."))
}

/// Points out a type of GPU that is free, if the job waits for another type.
fn describe_other_type<'a>(
    job: &Job,
    nodes: impl Iterator<Item = &'a Node>,
    occupancy: &Occupancy,
    now: Time,
) -> Option<String> {
    let [need] = &job.resources.gpus[..] else { return None };
    let is_free = |gpu: &&Gpu| occupancy.job_on(gpu).is_none() && occupancy.booking_on(gpu, now).is_none();
    let mut with_enough = Vec::new();
    for node in nodes {
        let free = || node.gpus.iter().filter(is_free);
        let has_enough =
            |gpu: &&Gpu| free().filter(|other| other.kind == gpu.kind).count() >= need.count as usize;
        with_enough.extend(free().filter(has_enough));
    }
    let other = with_enough.first().filter(|_| !with_enough.iter().any(|gpu| need.accepts(gpu)))?;
    Some(format!(
        "GPUs of the type {kind} are free. To use them, cancel the job, and run: rota retry {} --gpus \
         {kind}:{}",
        job.reference(),
        need.count,
        kind = other.kind
    ))
}

/// Names other people's bookings on these nodes that the job would run into if it started now.
fn describe_bookings_in_the_way(
    job: &Job,
    nodes: &[&Node],
    occupancy: &Occupancy,
    settings: &Settings,
    now: Time,
) -> Vec<String> {
    let run_period = Period { from: now, until: now + job.resources.time_limit };
    let clock = settings.wall_clock(now);
    let describe = |booking: &Booking| {
        let node = nodes.iter().find(|node| node.name == booking.node)?;
        let is_wanted =
            |gpu: &Gpu| booking.has_gpu(&gpu.id) && job.resources.gpus.iter().any(|need| need.accepts(gpu));
        let kept = if booking.takes_whole_node(node) || booking.is_full_maintenance() {
            format!("all of {}", node.name)
        } else {
            node.gpus.iter().any(is_wanted).then(|| count(booking.gpus.len(), "GPU"))?
        };
        let is_hidden = settings.privacy.bookings && booking.holder != Holder::Maintenance;
        let holder = if is_hidden { "someone else".into() } else { booking.holder.to_string() };
        Some(format!(
            "Booking {} reserves {kept} for {holder}, {}.",
            booking.id,
            clock.format_period(booking.period)
        ))
    };
    let bookings = occupancy.bookings.iter().filter(|booking| !booking.holder.includes(job.owner.uid));
    bookings
        .filter(|booking| booking.period.overlaps(run_period))
        .filter_map(describe)
        .take(MAX_NAMED)
        .collect()
}

/// Names Slurm's own reservations of these nodes that the job would run into if it started now.
fn describe_reservations_in_the_way(
    job: &Job,
    nodes: &[&Node],
    settings: &Settings,
    now: Time,
) -> Vec<String> {
    let run_period = Period { from: now, until: now + job.resources.time_limit };
    let clock = settings.wall_clock(now);
    let describe = |reservation: &ExternalReservation| {
        Some(format!(
            "The job would overlap a reservation: {}.",
            reservation.describe_first_in(run_period, &clock)?
        ))
    };
    let is_others =
        |reservation: &&ExternalReservation| job.spec.request.reservation.as_ref() != Some(&reservation.name);
    let has_a_node =
        |reservation: &&ExternalReservation| nodes.iter().any(|node| reservation.nodes.contains(&node.name));
    settings
        .site
        .reservations
        .iter()
        .filter(is_others)
        .filter(has_a_node)
        .filter_map(describe)
        .take(MAX_NAMED)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn free_gpus_that_a_job_cannot_use_are_explained() {
        let gpus = vec![model::GpuRequirement { count: 2, kinds: Vec::new(), min_memory: None }];
        let resources =
            model::ResolvedResources { gpus, cpus: 4, memory: Memory::gib(8), ..Default::default() };
        let owner = model::UnixUser::default();
        let job = Job::new(model::JobId(1), owner, Time(0), model::JobSpec::default(), resources);
        let describe = |rooms: [(u32, u32, u64); 2]| {
            let rooms = rooms.map(|(gpus, cpus, gib)| Room { gpus, cpus, memory: Memory::gib(gib) });
            describe_room(&job, &rooms).unwrap_or_default()
        };
        assert_eq!(describe([(1, 8, 16), (0, 8, 16)]), "");
        assert!(describe([(1, 8, 16), (1, 8, 16)]).contains("no machine has 2 free"));
        assert!(describe([(2, 2, 16), (1, 8, 16)]).contains("4 CPUs, and at most 2 "));
        assert!(describe([(2, 4, 6), (2, 2, 16)]).contains("8G of memory, and at most 6G "));
        assert_eq!(describe([(2, 4, 8), (0, 0, 0)]), "");
    }

    #[test]
    fn only_a_job_that_exceeds_a_limit_by_itself_can_never_start() {
        let limit = Limit::new(model::LimitScope::User("bob".into()), LimitMetric::Gpus, Some(1));
        let line = describe_exceeded_limit(2, &[(&limit, 1)]).unwrap();
        assert!(line.contains("2 GPUs, which is above the limit. It can start only if"), "{line}");
        assert_eq!(describe_exceeded_limit(1, &[(&limit, 1)]), None);
    }
}
