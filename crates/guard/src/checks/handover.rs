//! Passes GPUs from one holder to the next. It warns the holder whose booking ends, and tells the next holder
//! when the GPUs are really empty, or who is still on them.

use std::collections::BTreeSet;

use context::notices::Deduplication;
use model::text::join;
use model::{Booking, GpuRight, Holder, Notice, Span, Time, Topic, UserRef};
use store::StoreResult;

use crate::round::{Round, WatchedGpu};

/// A booking that begins this soon after it was made needs no notice, because the command that made it has
/// already said so.
const JUST_MADE: Span = Span::seconds(5);

/// The keys of the notices that have been dealt with. This only saves work: the store is what keeps a notice
/// from being sent twice.
#[derive(Default)]
pub(crate) struct Handovers(BTreeSet<String>);

impl Handovers {
    pub fn review(&mut self, round: &mut Round) -> StoreResult<()> {
        let now = round.now();
        let mut handled = BTreeSet::new();
        let warning_at = |booking: &Booking| {
            booking.period.until - round.settings.warn_before.min(Span(booking.period.length().0 / 4))
        };
        let edges: Vec<Time> = round
            .occupancy
            .bookings
            .iter()
            .flat_map(|booking| [booking.period.from, warning_at(booking), booking.period.until])
            .collect();
        for booking in round
            .occupancy
            .bookings
            .iter()
            .filter(|booking| booking.is_active(now) && booking.holder != Holder::Maintenance)
        {
            let key = |step: &str, at: Time| format!("{step} {} {} {}", booking.id, booking.holder, at.0);
            let ready = key("ready", booking.period.from);
            let blocked = key("blocked", booking.period.from);
            let ending = key("ending", booking.period.until);
            if self.0.contains(&ready) || announce_start(round, booking, &ready, &blocked)? {
                handled.insert(ready);
            }
            if warning_at(booking) <= now {
                if !self.0.contains(&ending) {
                    warn_of_end(round, booking, ending.clone())?;
                }
                handled.insert(ending);
            }
        }
        self.0 = handled;
        for at in edges {
            round.wake_at(at);
        }
        Ok(())
    }
}

/// Returns the person who gets a booking's notices. For a group, that is the person who made the booking.
fn contact(booking: &Booking) -> UserRef {
    booking.holder.person().unwrap_or(&booking.created_by).clone()
}

/// Tells the holder that the booking has begun, and whether its GPUs are empty. `ready_key` and `blocked_key`
/// are the keys of those two notices. Returns whether the handover is complete.
fn announce_start(round: &Round, booking: &Booking, ready_key: &str, blocked_key: &str) -> StoreResult<bool> {
    let was_sent = |key| round.store().has_notice(key, Time(0));
    if was_sent(ready_key)? {
        return Ok(true);
    }
    let send = |state: &str, body: String, key: &str| {
        let subject = format!("{}'s booking {} has started{state}", booking.holder, booking.id);
        let notice = Notice::new(round.now(), Topic::Bookings, [contact(booking)], subject, body);
        round.post(&notice, Deduplication::forever(key.into()))
    };
    let resources = booking.describe_resources();
    let blockers = describe_blockers(round, booking);
    if !blockers.is_empty() {
        if !was_sent(blocked_key)? {
            let body = format!(
                "{}\nYou will get another notice when everything that you booked is free.",
                blockers.join("\n")
            );
            send(&format!(", but someone else is still using {resources}"), body, blocked_key)?;
        }
        return Ok(false);
    }
    let openers = describe_idle_openers(round, booking);
    if booking.period.from < booking.created_at + JUST_MADE && openers.is_empty() && !was_sent(blocked_key)? {
        return Ok(true);
    }
    let listed_gpus = round.watched(&booking.gpus).filter(|watched| watched.processes.is_some()).count();
    let state = if booking.gpus.is_empty() || booking.slurm_reservation.is_some() {
        String::new()
    } else if listed_gpus == booking.gpus.len() {
        format!(", and nobody else is using {resources}")
    } else {
        ", but the GPU driver does not report who is using the GPU".into()
    };
    let mut lines = vec![format!("Booking {}: {}.", booking.id, booking.describe(&round.clock))];
    lines.extend(openers);
    send(&state, lines.join("\n"), ready_key)?;
    Ok(true)
}

/// Returns a sentence for each process and each job of other people that is still on the booking's GPUs.
fn describe_blockers(round: &Round, booking: &Booking) -> Vec<String> {
    let holder = &booking.holder;
    let mut blockers = Vec::new();
    for watched in round.watched(&booking.gpus) {
        let index = watched.gpu.index;
        let processes = watched.outside_processes().map(|process| &process.details);
        for details in processes.filter(|details| !holder.includes(details.owner.uid)) {
            let eviction = match details.evict_at {
                Some(at) => format!(", and Rota will end it at {}", round.clock.format_time(at)),
                None => String::new(),
            };
            blockers.push(format!("{} is using GPU {index}{eviction}.", details.describe()));
        }
        // A loan that began during the booking is no part of its handover.
        if let Some(job) = round.occupancy.job_on(watched.gpu)
            && !holder.includes(job.owner.uid)
            && job.run().is_some_and(|run| !run.allocation.borrowed || run.stopping.is_some())
        {
            blockers.push(format!("{} has not left GPU {index} yet.", round.settings.privacy.name_job(job)));
        }
    }
    blockers
}

/// Returns a sentence for each process that has one of the booking's GPUs open without using it. The fence
/// can't close a device that is already open. Only this machine's GPUs are examined.
fn describe_idle_openers(round: &Round, booking: &Booking) -> Vec<String> {
    let gpus: Vec<_> = round
        .watched(&booking.gpus)
        .map(|watched| watched.gpu)
        .filter(|gpu| gpu.node.is_none() && booking.slurm_reservation.is_none())
        .collect();
    let mut lines = Vec::new();
    for (gpu, uses) in gpus.iter().zip(linux::gpus::openers(&gpus)) {
        let openers = round.gpu_monitor.find_processes(&uses, &Default::default());
        for details in round.identify(gpu, openers).into_iter().map(|opener| opener.details) {
            if matches!(details.right, GpuRight::Stray | GpuRight::Preexisting) && !details.only_watched {
                let index = gpu.index;
                lines
                    .push(format!("{} still has GPU {index} open, but is not using it.", details.describe()));
            }
        }
    }
    lines
}

/// Warns the holder that the booking ends soon, unless the same holder has booked all its GPUs from then on.
fn warn_of_end(round: &Round, booking: &Booking, key: String) -> StoreResult<()> {
    let holder = &booking.holder;
    let until = booking.period.until;
    let gpus = || round.watched(&booking.gpus);
    let next_holder = |watched: &WatchedGpu| {
        round.occupancy.booking_on(watched.gpu, until).map(|next| next.holder.to_string())
    };
    if !booking.gpus.is_empty() && gpus().all(|watched| next_holder(watched) == Some(holder.to_string())) {
        return Ok(());
    }
    let own_processes: Vec<_> = gpus()
        .flat_map(WatchedGpu::outside_processes)
        .map(|process| &process.details)
        .filter(|details| holder.includes(details.owner.uid))
        .collect();
    let mut lines = Vec::new();
    if !own_processes.is_empty() {
        let list = join(own_processes.iter().map(|details| details.describe()), ", ");
        lines.push(format!(
            "These processes are still running on the booked GPUs. Stop them before the booking ends: {list}."
        ));
    }
    lines.push(match gpus().find_map(next_holder) {
        Some(next) => format!("The next booking is for {next}."),
        None => format!("To ask for more time, run: rota bookings extend {} 1h", booking.id),
    });
    let recipients = own_processes.iter().map(|details| details.owner.clone()).chain([contact(booking)]);
    let subject = format!(
        "{holder}'s booking {} of {} ends at {}",
        booking.id,
        booking.describe_resources(),
        round.clock.format_time(until)
    );
    let notice = Notice::new(round.now(), Topic::Bookings, recipients, subject, lines.join("\n"));
    round.post(&notice, Deduplication::forever(key))
}
