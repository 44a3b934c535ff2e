//! Warns the holders of bookings whose processes outside jobs leave a booked GPU idle. It ends nothing.

use std::collections::BTreeMap;

use context::notices::Deduplication;
use model::text::join;
use model::{Booking, BookingId, GpuId, GpuProcess, GpuRight, Holder, Notice, Span, Topic, Uid};
use store::StoreResult;

use super::idle::{WARN_EVERY, Window};
use crate::round::Round;

/// What is remembered about one booking.
#[derive(Default)]
struct IdleState {
    windows: BTreeMap<GpuId, Window>,
    /// The people who have been warned, and whose processes have stayed idle since.
    warned: Vec<Uid>,
}

/// The state of each booking that is under way.
#[derive(Default)]
pub(crate) struct IdleLogins(BTreeMap<BookingId, IdleState>);

impl IdleLogins {
    pub fn review(&mut self, round: &Round) -> StoreResult<()> {
        let mut before = std::mem::take(&mut self.0);
        let Some(length) = round.settings.guard.idle_after else { return Ok(()) };
        let mut outcome = Ok(());
        for booking in &round.occupancy.bookings {
            if booking.is_active(round.now()) && booking.holder != Holder::Maintenance {
                let mut state = before.remove(&booking.id).unwrap_or_default();
                outcome = outcome.and(state.review(round, booking, length));
                self.0.insert(booking.id, state);
            }
        }
        outcome
    }
}

impl IdleState {
    fn review(&mut self, round: &Round, booking: &Booking, length: Span) -> StoreResult<()> {
        // In a group's booking, each member hears only of their own processes.
        let mut idle = BTreeMap::<Uid, Vec<(u32, &GpuProcess)>>::new();
        for watched in round.watched(&booking.gpus) {
            let mut processes = Vec::from_iter(watched.outside_processes().map(|found| &found.details));
            processes.retain(|process| process.right == GpuRight::Booking(booking.id));
            // A GPU that a job has is left to the check of idle jobs.
            let has_job = round.occupancy.jobs_at_work_on(watched.gpu).next().is_some();
            let percent = watched.sample.percent.filter(|_| !processes.is_empty() && !has_job);
            let mean =
                self.windows.entry(watched.gpu.id.clone()).or_default().add(round.now(), percent, length);
            if mean.is_some_and(|mean| mean < round.settings.guard.idle_below.into()) {
                for process in processes {
                    idle.entry(process.owner.uid).or_default().push((watched.gpu.index, process));
                }
            }
        }
        self.warned.retain(|uid| idle.contains_key(uid));
        for (uid, processes) in idle {
            if !self.warned.contains(&uid) {
                warn(round, booking, length, &processes)?;
                self.warned.push(uid);
            }
        }
        Ok(())
    }
}

/// Warns the owner of these processes. Each comes after the index of its GPU.
fn warn(round: &Round, booking: &Booking, length: Span, processes: &[(u32, &GpuProcess)]) -> StoreResult<()> {
    let Some((_, GpuProcess { owner, .. })) = processes.first() else { return Ok(()) };
    let mut gpus = Vec::from_iter(processes.iter().map(|(index, _)| *index));
    gpus.dedup();
    let evidence =
        processes.iter().map(|(index, process)| format!("{} is on GPU {index}.", process.describe()));
    let remedy = match booking.holder.person() {
        Some(_) => format!("run `rota bookings release {}`", booking.id),
        None => format!("end the process, so that others in {} can use the GPU", booking.holder),
    };
    let body = format!(
        "{} on {} {} less than {}% busy for the last {length}.\n{}\n\
         If you don't need the GPU, {remedy}.",
        model::text::gpus(&gpus),
        booking.node,
        if gpus.len() == 1 { "was" } else { "were" },
        round.settings.guard.idle_below,
        join(evidence, "\n"),
    );
    let subject =
        format!("{}'s process outside a job is leaving a GPU idle in booking {}", owner.name, booking.id);
    let once = Deduplication { key: format!("idle login {} {}", booking.id, owner.uid), within: WARN_EVERY };
    round.post(&Notice::new(round.now(), Topic::Idle, [owner.clone()], subject, body), Some(once))
}
