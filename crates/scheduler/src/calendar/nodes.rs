//! Chooses the machine that a booking is on.

use std::collections::{BTreeMap, HashMap};

use model::text::count;
use model::{
    Booking, BookingId, BookingRequest, BookingStatus, Failure, Gpu, GpuId, GpuRef, GpuRequirement, Holder,
    Job, Kind, Memory, Node, ReservationMode, Time,
};

use super::{BookingCalendar, CalendarChangeKind, Refusal, ended, fill_in_cpus_and_memory};
use crate::Snapshot;

impl BookingCalendar {
    /// Confirms the booking on the first machine that has room. If none has, the booking is left on the
    /// machine that came nearest.
    pub(super) fn confirm_on_any_node(
        &self,
        snapshot: &Snapshot,
        booking: &mut Booking,
        force: bool,
    ) -> Result<(), Refusal> {
        let is_under_way = self.bookings.get(&booking.id).is_some_and(|old| old.is_active(snapshot.now()));
        let nodes = if is_under_way {
            vec![snapshot.site.node_named(&booking.node)]
        } else {
            candidate_nodes(snapshot, booking).map_err(Refusal::Size)?
        };
        let mut nearest: Option<(Refusal, Booking)> = None;
        for node in nodes {
            let snapshot = snapshot.on_node(node);
            let mut trial = Booking { node: node.name.clone(), ..booking.clone() };
            let refusal = match fill_in_cpus_and_memory(&mut trial, &snapshot)
                .map_err(Refusal::Size)
                .and_then(|()| self.confirm(&snapshot, &mut trial, force))
            {
                Ok(()) => {
                    *booking = trial;
                    return Ok(());
                }
                Err(refusal) => refusal,
            };
            if nearest.as_ref().is_none_or(|(other, _)| other.nearness() < refusal.nearness()) {
                nearest = Some((refusal, trial));
            }
        }
        let none = || {
            Refusal::Size(
                Failure::new(Kind::Resources, "there is no machine that can be booked")
                    .hint("run `rota status` to see the machines, or ask an administrator"),
            )
        };
        let (refusal, trial) = nearest.ok_or_else(none)?;
        *booking = trial;
        Err(refusal)
    }

    /// Moves the bookings off a machine that has left the site. Each gets GPUs of the same types elsewhere,
    /// or else ends.
    pub fn retire_node(&mut self, snapshot: &Snapshot, node: &str) {
        let now = snapshot.now();
        let mut stranded: Vec<Booking> =
            self.all().filter(|booking| booking.node == node && !booking.is_over(now)).cloned().collect();
        stranded.sort_by_key(|booking| (booking.status == BookingStatus::Waiting, booking.id));
        // They must leave the calendar first, because a booking on an unknown machine counts as one on the
        // daemon's own.
        for booking in &stranded {
            self.bookings_mut().remove(&booking.id);
        }
        for old in stranded {
            let of_kind = |gpus: &[GpuRef]| GpuRequirement {
                count: gpus.len() as u32,
                kinds: vec![gpus[0].kind.clone()],
                min_memory: None,
            };
            let mut booked = old.gpus.clone();
            booked.retain(|gpu| {
                old.gpu_count() == old.request.gpu_count() || old.request.gpu_ids.contains(&gpu.id)
            });
            booked.sort_by(|a, b| a.kind.cmp(&b.kind));
            let gpus = if old.request.gpu_ids.is_empty() {
                old.request.gpus.clone()
            } else {
                booked.chunk_by(|a, b| a.kind == b.kind).map(of_kind).collect()
            };
            let request = BookingRequest { gpu_ids: Vec::new(), gpus, node: None, ..old.request };
            let mut new = old.clone();
            new.keep_past_gpus(now);
            new = Booking {
                request,
                gpus: Vec::new(),
                status: BookingStatus::Confirmed,
                claimed_at: now,
                ..new
            };
            let is_same =
                new.request.gpu_count() == old.request.gpu_count() && old.holder != Holder::Maintenance;
            // What the house rules allowed once, they need not allow again. But Slurm's rules differ by
            // machine.
            let is_open = |other: &&Node| self.check_external_rules(snapshot, other, &new).is_ok();
            let open = Vec::from_iter(snapshot.site.nodes().filter(is_open).map(|other| other.name.clone()));
            let snapshot = &Snapshot { allowed_machines: &open, ..snapshot.clone() };
            let booking = if is_same
                && !open.is_empty()
                && self.confirm_on_any_node(snapshot, &mut new, true).is_ok()
            {
                Booking { exemption: old.exemption, ..new }
            } else {
                ended(old, now)
            };
            self.put(booking, CalendarChangeKind::Moved { from: node.into() });
        }
    }

    /// Moves bookings to the GPUs that Slurm has left for them. Slurm reserves a number of GPUs of a type,
    /// and picks the GPUs for jobs itself.
    ///
    /// Returns the bookings for which too few GPUs are left. Each comes with someone else's job that has such
    /// a GPU, if there is one.
    pub fn follow_slurm_jobs<'a>(
        &mut self,
        snapshot: &Snapshot<'a>,
        is_closed: impl Fn(&Node) -> bool,
    ) -> BTreeMap<BookingId, Option<&'a Job>> {
        self.widen_to_whole_nodes(snapshot);
        let now = snapshot.now();
        let jobs: HashMap<&GpuId, &Job> =
            snapshot.all_running().flat_map(|job| job.gpus().iter().map(move |gpu| (&gpu.id, job))).collect();
        let mut bookings: Vec<Booking> =
            self.confirmed().filter(|booking| !booking.is_over(now)).cloned().collect();
        // In this order, whatever is free at a booking's start is free for all of it.
        bookings.sort_by_key(|booking| (booking.period.from, booking.id));
        let mut taken = HashMap::<GpuId, Time>::new();
        let mut blocked = BTreeMap::new();
        let windows: Vec<Booking> =
            bookings.extract_if(.., |booking| booking.holder == Holder::Maintenance).collect();
        for mut booking in bookings {
            let home = snapshot.site.node_named(&booking.node);
            let from = booking.period.from.max(now);
            let Some(mode) = home.reservation_mode() else {
                continue;
            };
            let can_move = mode == ReservationMode::Licences && !booking.takes_whole_node(home);
            let job_on =
                |id: &GpuId| jobs.get(id).copied().filter(|job| job.ends_at() > Some(from) || from == now);
            let rival = |id: &GpuId| job_on(id).filter(|job| !booking.holder.includes(job.owner.uid));
            let is_under_maintenance = |gpu: &Gpu| {
                windows.iter().any(|window| {
                    window.has_gpu(&gpu.id) && window.period.overlaps(booking.period.remaining_from(now))
                })
            };
            let is_free = |gpu: &&Gpu| {
                !is_under_maintenance(gpu)
                    && rival(&gpu.id).is_none()
                    && taken.get(&gpu.id).is_none_or(|until| *until <= from)
            };
            let gpus_on = |node: &'a Node| {
                let mut free: Vec<&Gpu> = node.gpus.iter().filter(is_free).collect();
                free.sort_by_key(|gpu| (job_on(&gpu.id).is_none(), !booking.has_gpu(&gpu.id)));
                let take_same_type = |booked: &GpuRef| {
                    free.iter()
                        .position(|gpu| gpu.kind == booked.kind)
                        .map(|at| GpuRef::from(free.remove(at)))
                };
                Some((node, booking.gpus.iter().map(take_same_type).collect::<Option<Vec<GpuRef>>>()?))
            };
            // Licences are for the whole cluster.
            let elsewhere = snapshot
                .site
                .nodes()
                .filter(|node| can_move && node.reservation_mode() == Some(mode))
                .filter(|node| self.check_external_rules(snapshot, node, &booking).is_ok());
            let is_used = |(_, gpus): &(&Node, Vec<GpuRef>)| gpus.iter().any(|gpu| job_on(&gpu.id).is_some());
            let nodes = [home].into_iter().chain(elsewhere);
            let mut found: Vec<_> =
                nodes.clone().filter(|node| from > now || !is_closed(node)).filter_map(gpus_on).collect();
            if found.is_empty() {
                let mut alike = nodes
                    .flat_map(|node| &node.gpus)
                    .filter(|gpu| booking.gpus.iter().any(|booked| booked.kind == gpu.kind));
                blocked.insert(booking.id, alike.find_map(|gpu| rival(&gpu.id)));
                continue;
            }
            // The machine on which the holder's jobs already run is preferred.
            let (node, mut gpus) = found.swap_remove(found.iter().position(is_used).unwrap_or(0));
            gpus.sort_by_key(|gpu| gpu.index);
            if gpus != booking.gpus {
                booking.keep_past_gpus(now);
                booking.node = node.name.clone();
                booking.gpus = gpus;
                self.put(booking.clone(), CalendarChangeKind::Silent);
            }
            taken.extend(booking.gpus.iter().map(|gpu| (gpu.id.clone(), booking.period.until)));
        }
        blocked
    }
}

impl Refusal {
    /// Returns how near the booking came to being confirmed. A higher number is nearer.
    fn nearness(&self) -> u8 {
        match self {
            Self::Size(_) => 0,
            Self::Rule(_) => 1,
            Self::Conflict(_) => 2,
        }
    }
}

/// Returns the machines that the booking could be on, the most suitable first, and among equals its present
/// one.
pub(super) fn candidate_nodes<'a>(
    snapshot: &Snapshot<'a>,
    booking: &Booking,
) -> Result<Vec<&'a Node>, Failure> {
    let Booking { request, node: present, holder, .. } = booking;
    let site = snapshot.site;
    let node_of = |id: &GpuId| site.gpu(id)?.node.as_deref().or(Some(&site.node.name));
    let mut named: Vec<&str> =
        request.node.as_deref().into_iter().chain(request.gpu_ids.iter().filter_map(node_of)).collect();
    named.sort_unstable();
    named.dedup();
    let mut nodes: Vec<&Node> = match named[..] {
        [] if *holder == Holder::Maintenance => vec![&site.node],
        [] => {
            let allowed = snapshot.allowed_machines;
            site.nodes().filter(|node| allowed.is_empty() || allowed.contains(&node.name)).collect()
        }
        [name] => vec![site.find_node(name)?],
        _ => {
            let message =
                format!("a booking is for one machine, but you named {}", count(named.len(), "machine"));
            return Err(Failure::new(Kind::Input, message).hint("make a separate booking for each machine"));
        }
    };
    nodes.retain(|node| !node.needs_reservations() || node.reservation_mode().is_some());
    // If nothing fits, the refusal speaks of the first machine, so that should be the one most like the
    // request.
    let suitable = |node: &Node| {
        node.gpus.iter().filter(|gpu| request.gpus.iter().any(|need| need.accepts(gpu))).count()
    };
    // As for a job, the smallest GPU that suits goes first. There are two exceptions: a booking that has GPUs
    // stays with them, and a booking that was requested on a node stays on that node.
    let stays = !booking.gpus.is_empty() || *present != site.node.name;
    let smallest = |node: &Node| {
        let gpus = node.gpus.iter().filter(|gpu| request.gpus.iter().any(|need| need.accepts(gpu)));
        gpus.filter_map(|gpu| gpu.memory).min()
    };
    nodes.sort_by_key(|node| {
        let missing = request.gpu_count().saturating_sub(suitable(node) as u32);
        let is_elsewhere = node.name != *present;
        (
            missing,
            is_elsewhere && stays,
            !site.runs_jobs_on(node),
            smallest(node).unwrap_or(Memory(u64::MAX)),
            is_elsewhere,
        )
    });
    Ok(nodes)
}
