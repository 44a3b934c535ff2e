//! Finds GPUs for a booking, or says what is in its way.

use model::text::count;
use model::{
    Booking, Failure, GpuRef, Holder, Job, Kind, Outage, Partition, Period, ResolvedResources, Span, Time,
    WallClock,
};

use super::BookingCalendar;
use crate::Snapshot;
use crate::candidate::Candidate;
use crate::gpu_set::GpuSet;
use crate::placement::Need;
use crate::resources::Resources;
use crate::snapshot::limit_before_maintenance;

/// Why a booking cannot have what it requests.
pub(super) struct Conflict {
    pub message: String,
    /// Whether it is the CPUs or the memory that are short, rather than the GPUs.
    pub is_about_share: bool,
}

/// A booking or a running job that overlaps a new booking.
struct Rival {
    held: Resources,
    period: Period,
    /// The rival as a message names it: "ada", or "bob's job 7".
    who: String,
    booking: Option<model::BookingId>,
    /// Whether this is a job of the new holder's own, which may carry on into their booking.
    is_own: bool,
}

impl Rival {
    /// Says that the rival has `what`, and for how long.
    fn describe(&self, what: &str, clock: &WallClock) -> String {
        let since = if self.period.from > clock.now {
            format!(" from {}", clock.format_time(self.period.from))
        } else {
            String::new()
        };
        let until = clock.format_time(self.period.until.ceil(Span::SECOND));
        match self.booking {
            Some(id) => format!("{} has booked {what}{since} until {until} (booking {id})", self.who),
            None => format!("{} is using {what} until {until}", self.who),
        }
    }
}

/// Returns the GPUs that the booking names. Maintenance that requests no GPU means all of them.
pub(super) fn named_gpus(snapshot: &Snapshot, booking: &Booking) -> GpuSet {
    let everything = booking.holder == Holder::Maintenance && booking.request.gpu_count() == 0;
    GpuSet::of(snapshot.node, |gpu| everything || booking.request.gpu_ids.contains(&gpu.id))
}

impl BookingCalendar {
    /// Returns the GPUs that the booking gets on the snapshot's machine.
    pub(super) fn place(&self, snapshot: &Snapshot, booking: &Booking) -> Result<Vec<GpuRef>, Conflict> {
        let node = snapshot.node;
        // A job that resumes makes way for maintenance.
        let window = Booking { gpus: named_gpus(snapshot, booking).refs(node), ..booking.clone() };
        let makes_way = |job: &Job| {
            let ends = limit_before_maintenance(snapshot, job, &window)
                .and_then(|limit| job.time_after_running(limit));
            booking.holder == Holder::Maintenance
                && ends.is_some_and(|ends| ends + snapshot.site.kill_wait <= booking.period.from)
        };
        let snapshot = &Snapshot {
            running: snapshot.running.iter().copied().filter(|job| !makes_way(job)).collect(),
            ..snapshot.clone()
        };

        let rivals = self.rivals(snapshot, booking);
        let promise = self.promise(snapshot, booking);
        let gpus = self.pick(snapshot, booking, &rivals, promise.as_ref().map(|promise| promise.gpus))?;
        let placed = Booking { gpus: gpus.refs(node), ..booking.clone() };
        self.check_share(snapshot, &placed, &rivals)?;
        match promise {
            Some(Promise { job, at, .. })
                if start_of(job, snapshot, self.others(booking).chain([&placed]))
                    .is_none_or(|(later, _)| later > at) =>
            {
                let waited = snapshot.now().since(job.eligible_at().unwrap_or_default()).roughly();
                let message = format!(
                    "this booking would delay {}'s job {}, which has already waited {waited} and is \
                     guaranteed to start at {}",
                    job.owner.name,
                    job.label(),
                    snapshot.clock.format_time(at)
                );
                Err(Conflict { message, is_about_share: false })
            }
            _ => Ok(placed.gpus),
        }
    }

    /// Refuses a longer time limit with which a running job would run into someone else's booking.
    pub fn check_longer_limit(&self, snapshot: &Snapshot, job: &Job, limit: Span) -> Result<(), Failure> {
        let is_lender = |other: &&Job| job.lenders().iter().any(|lent| lent.job == other.id);
        if let Some(lender) = snapshot.paused_jobs().find(is_lender)
            && limit > job.resources.time_limit
        {
            let message = format!(
                "job {} can't get more time: Rota paused job {} to let your job use its GPUs, and the paused \
                 job must continue soon",
                job.label(),
                lender.label()
            );
            return Err(
                Failure::new(Kind::TimeLimit, message).hint("submit the job again with a longer --time")
            );
        }
        let timeline = snapshot.timeline(self.confirmed());
        let held = snapshot.held_by(job);
        let access = timeline.access(job.owner.uid);
        let from = snapshot.occupied_period(job).until;
        let more = limit - job.resources.time_limit;
        let (room, _) = timeline.lasts(from, more, &access, |free| free.covers(held));
        let next =
            timeline.other_bookings(&access).filter(|(booking, _)| booking.period.contains(from + room));
        if room >= more || job.is_borrower() {
            return Ok(());
        }
        let Some((booking, _)) = next.min_by_key(|(_, gpus)| (*gpus & held.gpus).is_empty()) else {
            return Ok(());
        };
        let message = format!(
            "job {} would overlap {}'s booking {}, which starts at {}",
            job.label(),
            booking.holder,
            booking.id,
            snapshot.clock.format_time(booking.period.from)
        );
        Err(Failure::new(Kind::TimeLimit, message)
            .hint(format!("you can extend the job by at most {}", room.roughly())))
    }

    /// Returns the confirmed bookings other than this one.
    fn others(&self, booking: &Booking) -> impl Iterator<Item = &Booking> {
        self.confirmed().filter(|other| other.id != booking.id)
    }

    /// Returns the bookings and the running jobs that overlap the booking on its machine.
    fn rivals(&self, snapshot: &Snapshot, booking: &Booking) -> Vec<Rival> {
        let bookings = self
            .others(booking)
            .filter(|other| {
                snapshot.has_booking(other)
                    && other.period.overlaps(booking.period.remaining_from(snapshot.now()))
            })
            .map(|other| Rival {
                held: Resources::booked(snapshot.node, other),
                period: other.period,
                who: other.holder.to_string(),
                booking: Some(other.id),
                is_own: false,
            });
        let jobs = snapshot
            .non_borrowers()
            .filter(|job| snapshot.occupied_period(job).overlaps(booking.period))
            .map(|job| Rival {
                held: snapshot.held_by(job),
                period: snapshot.occupied_period(job),
                who: format!("{}'s job {}", job.owner.name, job.label()),
                booking: None,
                is_own: booking.holder.includes(job.owner.uid),
            });
        bookings.chain(jobs).collect()
    }

    /// Picks the booking's GPUs. A booking that is under way keeps its own, and GPUs that are `promised` to a
    /// waiting job are taken last.
    fn pick(
        &self,
        snapshot: &Snapshot,
        booking: &Booking,
        rivals: &[Rival],
        promised: Option<GpuSet>,
    ) -> Result<GpuSet, Conflict> {
        let node = snapshot.node;
        let gpus_of = |own| {
            rivals
                .iter()
                .filter(|rival| rival.is_own == own)
                .fold(GpuSet::default(), |all, rival| all | rival.held.gpus)
        };
        let taken = gpus_of(false);
        let had = Resources::booked(node, booking).gpus;
        let under_way = self.bookings.get(&booking.id).is_some_and(|old| old.is_active(snapshot.now()));
        let named = if under_way { had } else { named_gpus(snapshot, booking) };
        // Nobody knows when an outage ends, so it is in the way only of a booking that would start at once.
        // A booking that must take a whole node can still use the node's other GPUs.
        let starts_now = !under_way && booking.period.from <= snapshot.now();
        let needs_working_gpus = booking.holder != Holder::Maintenance && !booking.takes_whole_node(node);
        let unusable =
            if starts_now && needs_working_gpus { snapshot.out_of_service() } else { GpuSet::default() };
        let need = Need::new(
            node,
            &Partition::named(""),
            &ResolvedResources { gpus: booking.request.gpus.clone(), ..ResolvedResources::default() },
        )
        .among(self.permitted(snapshot, booking));
        let (wanted, found) = if named.is_empty() {
            let free = self.permitted(snapshot, booking) - taken - unusable;
            let unpromised = free - promised.unwrap_or_default();
            let borrowed = snapshot
                .running
                .iter()
                .filter(|job| job.is_borrower())
                .fold(GpuSet::default(), |all, job| all | snapshot.held_by(job).gpus);
            let choices = [
                unpromised - gpus_of(true) - snapshot.gpus_used_outside_jobs() - snapshot.out_of_service(),
                unpromised - snapshot.out_of_service(),
                unpromised,
                free,
            ];
            let kept = need.among(had).pick(free & had, borrowed);
            (need.eligible(), kept.or_else(|| choices.into_iter().find_map(|gpus| need.pick(gpus, borrowed))))
        } else {
            (named, (named & (taken | unusable)).is_empty().then_some(named))
        };
        if let Some(found) = found {
            return Ok(found);
        }
        let mut sentences = describe_holders(snapshot, rivals, wanted & taken);
        for gpu in ((wanted & unusable) - taken).refs(node) {
            sentences.extend(snapshot.outage_of(&gpu.id).map(Outage::to_string));
        }
        if named.is_empty() && need.mix(GpuSet::EVERY - taken - unusable).is_some() {
            sentences.push(
                "the free GPUs are of different types, so to book a mix, name each type or each GPU".into(),
            );
        }
        Err(Conflict { message: sentences.join("; "), is_about_share: false })
    }

    /// Fails if the booking's CPUs or memory are not free throughout its period.
    fn check_share(&self, snapshot: &Snapshot, booking: &Booking, rivals: &[Rival]) -> Result<(), Conflict> {
        if booking.cpus == 0 {
            return Ok(());
        }
        let period = booking.period.remaining_from(snapshot.now());
        let overlapping = self.others(booking).filter(|other| other.period.overlaps(period));
        let overdraft = snapshot.timeline(overlapping.chain([booking])).overdraft(period);
        let Some((at, missing)) = overdraft else { return Ok(()) };
        let overlapping_then = rivals.iter().filter(|rival| rival.period.contains(at));
        let (requested, largest) = match missing.cpus {
            0 => {
                let largest = overlapping_then.max_by_key(|rival| rival.held.memory);
                let requested =
                    format!("{} of memory, and {} is free", booking.memory, booking.memory - missing.memory);
                (
                    requested,
                    largest.map(|rival| rival.describe(&rival.held.memory.to_string(), &snapshot.clock)),
                )
            }
            cpus => {
                let largest = overlapping_then.max_by_key(|rival| rival.held.cpus);
                let requested = format!(
                    "{}, with only {} free",
                    count(booking.cpus, "CPU"),
                    booking.cpus.saturating_sub(cpus)
                );
                (
                    requested,
                    largest.map(|rival| rival.describe(&count(rival.held.cpus, "CPU"), &snapshot.clock)),
                )
            }
        };
        Err(Conflict {
            message: model::text::join(
                [format!("the booking needs {requested}")].into_iter().chain(largest),
                "; ",
            ),
            is_about_share: true,
        })
    }

    /// Returns the start that is promised to the job that has waited longest, once it has waited long enough.
    /// An administrator's booking need not respect it.
    fn promise<'a>(&self, snapshot: &Snapshot<'a>, booking: &Booking) -> Option<Promise<'a>> {
        if booking.exemption == Some(model::Exemption::Granted) {
            return None;
        }
        // If the booking is being changed, the start is the one that its present form allows.
        snapshot.long_waiting().into_iter().find_map(|job| {
            let (at, gpus) = start_of(job, snapshot, self.confirmed())?;
            Some(Promise { job, at, gpus })
        })
    }
}

/// Says who has these GPUs. For each GPU it names the rival that stays longest.
fn describe_holders(snapshot: &Snapshot, rivals: &[Rival], gpus: GpuSet) -> Vec<String> {
    const MAX_NAMED: usize = 4;
    let mut holders: Vec<(&Rival, Vec<u32>)> = Vec::new();
    for index in gpus.indices() {
        let on_gpu = rivals.iter().filter(|rival| !rival.is_own && rival.held.gpus.contains(index));
        let Some(last) = on_gpu.max_by_key(|rival| rival.period.until) else { continue };
        match holders.iter_mut().find(|(rival, _)| std::ptr::eq(*rival, last)) {
            Some((_, indices)) => indices.push(index),
            None => holders.push((last, vec![index])),
        }
    }
    let mut sentences: Vec<String> = holders
        .iter()
        .map(|(rival, indices)| rival.describe(&model::text::gpus(indices), &snapshot.clock))
        .collect();
    if sentences.len() > MAX_NAMED {
        let more = format!("{} other bookings or jobs use the rest", sentences.len() - MAX_NAMED);
        sentences.splice(MAX_NAMED.., [more]);
    }
    sentences
}

/// A start that new bookings must not delay.
struct Promise<'a> {
    job: &'a Job,
    at: Time,
    gpus: GpuSet,
}

/// Returns when and on which GPUs the job would start if it were first in the queue.
fn start_of<'a>(
    job: &'a Job,
    snapshot: &Snapshot<'a>,
    bookings: impl Iterator<Item = &'a Booking>,
) -> Option<(Time, GpuSet)> {
    let timeline = snapshot.timeline(bookings);
    let candidate = Candidate::of(job, snapshot.site, &timeline)?;
    let fit = candidate.earliest(&timeline, &timeline)?;
    Some((fit.period.from, candidate.take(fit, timeline.free(snapshot.now(), &candidate.access).gpus).gpus))
}
