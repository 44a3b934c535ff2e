//! Bookings in plain words.

use model::text::{count, join};
use model::{
    Booking, BookingStatus, ClusterStatus, ExternalReservation, GpuRef, GuardMode, NodeContact, NodeQueue,
    Period, ReservationMode, Site, SlurmReservation, Time, Vendor, WallClock,
};

/// The kinds of process that the kernel keeps off a booking's resources.
#[derive(Clone, Copy)]
pub struct Enforced {
    /// Other people's jobs are kept off.
    pub(crate) jobs: bool,
    /// Other people's logins are kept off.
    pub(crate) logins: bool,
}

impl Enforced {
    /// Returns whether both jobs and logins are kept off.
    pub fn is_whole(self) -> bool {
        self.jobs && self.logins
    }

    /// Answers the question "is it enforced?" for a table's column.
    pub fn label(self) -> &'static str {
        match (self.jobs, self.logins) {
            (true, true) => "yes",
            (true, false) => "on jobs only",
            (false, true) => "on SSH sessions only",
            (false, false) => "no",
        }
    }
}

/// Works out how far the kernel enforces a booking. A booking of simulated GPUs is never enforced.
pub fn enforcement(booking: &Booking, cluster: &ClusterStatus) -> Enforced {
    let node = cluster.site.node_named(&booking.node);
    let enforcement = cluster.enforcement_of(&booking.node);
    let guard = cluster.guard_of(&booking.node);
    let is_reserved = !node.needs_reservations()
        || booking.slurm_reservation.as_ref().is_some_and(|reservation| reservation.limitation.is_none());
    // On a machine without a queue, only the holders of bookings have jobs.
    let confines = |confined: bool| is_reserved && (confined || node.queue == NodeQueue::None);
    if booking.request.gpu_count() == 0 && booking.gpus.is_empty() {
        return Enforced {
            jobs: confines(enforcement.cpus && enforcement.memory),
            logins: guard.caps.is_some(),
        };
    }
    let is_real = booking
        .gpus
        .iter()
        .all(|booked| node.gpu(&booked.id).is_some_and(|gpu| gpu.vendor != Vendor::Simulated));
    let is_reachable =
        cluster.machines.get(&booking.node).is_none_or(|machine| machine.contact == NodeContact::Up);
    Enforced { jobs: is_real && confines(enforcement.gpus), logins: is_real && guard.fenced && is_reachable }
}

/// Says why a booking on the machine called `node` is not wholly enforced.
pub fn shortfall(cluster: &ClusterStatus, node: &str) -> String {
    let guard = cluster.guard_of(node);
    let machine = cluster.site.node_named(node);
    let lead = if machine.queue != NodeQueue::None {
        "other people's jobs can't use a booked GPU, but".into()
    } else if cluster.site.runs_jobs_on(machine) {
        format!("jobs on {node} use only the GPUs that their owner has booked, but")
    } else {
        format!("a booking on {node} is on the calendar, but")
    };
    match cluster.machines.get(node).map(|machine| machine.contact) {
        Some(NodeContact::Lost(_)) => {
            format!(
                "{node} is unreachable, so new and changed bookings take effect there only when it is back"
            )
        }
        Some(NodeContact::None) => format!(
            "{lead} `rota node` is not running on {node}, so people can still use any GPU there from an SSH \
             session"
        ),
        _ if guard.fenced => {
            format!("{lead} the kernel can't fully enforce bookings here; run `rota status` for details")
        }
        _ if guard.mode == GuardMode::Watch => {
            format!("{lead} other people can still use the GPU from an SSH session")
        }
        _ => format!("{lead} {}", join(&guard.shortfalls, "; ")),
    }
}

/// Says what Slurm reserves for a booking, or returns `None` if Slurm does not run its machine.
///
/// The GPUs are only counted by type, because Slurm chooses them itself.
pub fn describe_reservation(booking: &Booking) -> Option<String> {
    let SlurmReservation { mode, limitation, .. } = booking.slurm_reservation.as_ref()?;
    if let Some(limitation) = limitation {
        return Some(format!("NOT guaranteed: {limitation}"));
    }
    let same_type = booking.gpus.chunk_by(|a, b| a.kind == b.kind);
    let gpus = same_type.map(|gpus| format!("{} {}", gpus.len(), gpus[0].kind));
    Some(match mode {
        ReservationMode::WholeNode => format!("all of {}", booking.node),
        ReservationMode::Licences => {
            format!("{} on any one node, but no CPUs or memory", join(gpus, " and "))
        }
        ReservationMode::Gpus => {
            let resources = join(gpus.chain([count(booking.cpus.max(1), "CPU")]), " and ");
            format!("{resources} on {}, but no memory", booking.node)
        }
    })
}

/// Describes what is booked, and names the machine if the site has several.
pub fn describe_resources(booking: &Booking, cluster: &ClusterStatus) -> String {
    if cluster.site.has_many_nodes() {
        format!("{} on {}", booking.describe_resources(), booking.node)
    } else {
        booking.describe_resources()
    }
}

/// Returns a booking's state at the time `now`, such as "booked", "active" or "lent".
pub fn state(booking: &Booking, cluster: &ClusterStatus, now: Time) -> &'static str {
    let is_lent = || {
        cluster
            .running
            .iter()
            .any(|view| view.job.is_borrower() && booking.gpus.iter().any(|gpu| view.job.has_gpu(&gpu.id)))
    };
    match booking.status {
        BookingStatus::Withdrawn => "withdrawn",
        _ if booking.is_over(now) => "over",
        BookingStatus::Waiting => "waiting",
        BookingStatus::Confirmed if booking.period.from > now => "booked",
        BookingStatus::Confirmed if is_lent() => "lent",
        BookingStatus::Confirmed => "active",
    }
}

/// Returns the site's house rules, with a sentence for each.
pub fn rules(site: &Site) -> Vec<String> {
    let rules = &site.rules;
    let mut sentences: Vec<String> = rules.in_force().into_iter().map(|rule| rules.describe(rule)).collect();
    // Only Rota's own queue protects waiting jobs and lends GPUs.
    if site.node.queue == NodeQueue::Embedded {
        sentences.push(format!(
            "A new booking can't delay the longest-waiting job, once that job has waited {}",
            rules.protect_after
        ));
        if let Some(idle_time) = rules.lend_after {
            sentences.push(format!(
                "If a booked GPU is idle for {idle_time}, jobs with --qos=spare can borrow it; the booking's \
                 owner can take it back within {}",
                rules.grace
            ));
        }
    }
    if let Some(unused_time) = rules.release_after {
        sentences.push(format!("A booking is released if nobody uses it in the first {unused_time}"));
    }
    sentences
}

/// Describes what a booking has. For one on the waiting list, that is what it waits for.
pub fn describe_request(booking: &Booking, cluster: &ClusterStatus) -> String {
    let site = &cluster.site;
    let named: Vec<_> =
        booking.request.gpu_ids.iter().filter_map(|id| site.gpu(id)).map(GpuRef::from).collect();
    if booking.gpus.is_empty() && !named.is_empty() {
        describe_resources(&Booking { gpus: named, ..booking.clone() }, cluster)
    } else {
        describe_resources(booking, cluster)
    }
}

/// Returns a waiting booking's place among those of `all` that may compete with it, counted from 1.
pub fn place_on_waiting_list(booking: &Booking, all: &[Booking]) -> usize {
    let own_gpus = &booking.request.gpu_ids;
    let is_ahead = |other: &&Booking| {
        let gpus = &other.request.gpu_ids;
        let may_share_gpus =
            own_gpus.is_empty() || gpus.is_empty() || gpus.iter().any(|id| own_gpus.contains(id));
        other.status == BookingStatus::Waiting
            && other.id < booking.id
            && other.node == booking.node
            && other.period.overlaps(booking.period)
            && may_share_gpus
    };
    all.iter().filter(is_ahead).count() + 1
}

/// Describes the first time within `window` of each of Slurm's own reservations.
pub fn reservations<'a>(
    reservations: impl IntoIterator<Item = &'a ExternalReservation>,
    window: Period,
    wall: &WallClock,
) -> Vec<String> {
    reservations.into_iter().filter_map(|reservation| reservation.describe_first_in(window, wall)).collect()
}
