//! Who may join the waiting list, and who leaves it.

use model::{Booking, BookingStatus, Exemption, Failure, Holder, Kind, Span};

use super::{BookingCalendar, CalendarChangeKind, Refusal};
use crate::Snapshot;

impl BookingCalendar {
    /// Refuses a place on the waiting list to a holder who has one for the same slot, or who would wait for
    /// their own booking.
    pub(super) fn check_can_wait(&self, snapshot: &Snapshot, booking: &Booking) -> Result<(), Failure> {
        let clock = &snapshot.clock;
        let holder = &booking.holder;
        let own = self.all().filter(|other| {
            other.id != booking.id
                && are_the_same(&other.holder, holder)
                && other.period.overlaps(booking.period)
                && !other.is_over(snapshot.now())
        });
        let (held, awaited): (Vec<&Booking>, Vec<&Booking>) = own.partition(|other| other.is_confirmed());
        let wants_the_same = |other: &&Booking| {
            other.request == booking.request
                || other.request.gpu_ids.iter().any(|gpu| booking.request.gpu_ids.contains(gpu))
        };
        if let Some(other) = awaited.into_iter().find(wants_the_same) {
            let message = format!(
                "{holder} is already on the waiting list with a similar request, booking {}: {}",
                other.id,
                other.describe(clock)
            );
            return Err(Failure::new(Kind::Conflict, message).hint(format!(
                "to ask for more GPUs or a longer booking, run `rota bookings change {}`",
                other.id
            )));
        }
        let Some(first) = held.first() else { return Ok(()) };
        let only_own = Self::new(held.iter().copied().cloned().collect(), self.last_id);
        let without_jobs = Snapshot {
            running: Vec::new(),
            running_elsewhere: Vec::new(),
            queue: Vec::new(),
            ..snapshot.clone()
        };
        if only_own.has_room_for(&without_jobs, booking) {
            return Ok(());
        }
        let message =
            format!("{holder} has already booked this, in booking {}: {}", first.id, first.describe(clock));
        Err(Failure::new(Kind::Conflict, message)
            .hint(format!("to make the booking longer, run `rota bookings change {}`", first.id)))
    }

    /// Confirms the bookings on the waiting list, in order, if what they request has become free. One is
    /// withdrawn if its time has passed, or if it breaks a house rule when its turn comes.
    pub fn promote_waiting(&mut self, snapshot: &Snapshot) {
        let waiting = self.all().filter(|booking| booking.status == BookingStatus::Waiting);
        for waiting in waiting.cloned().collect::<Vec<_>>() {
            let period = waiting.period.remaining_from(snapshot.now().floor(Span::SECOND));
            let force = waiting.exemption == Some(Exemption::Granted);
            let mut booking = Booking { period, claimed_at: snapshot.now(), ..waiting.clone() };
            let withdrawn = Booking { status: BookingStatus::Withdrawn, ..waiting.clone() };
            if waiting.is_over(snapshot.now()) {
                self.put(withdrawn, CalendarChangeKind::Lapsed);
                continue;
            }
            match self.confirm_on_any_node(snapshot, &mut booking, force) {
                Ok(()) => {
                    booking.status = BookingStatus::Confirmed;
                    self.put(booking, CalendarChangeKind::Promoted);
                }
                Err(Refusal::Rule(failure)) if self.has_room_for(snapshot, &booking) => {
                    self.put(withdrawn, CalendarChangeKind::PassedOver(failure.message));
                }
                Err(_) => {}
            }
        }
    }

    /// Returns whether the booking could be confirmed if there were no house rules.
    fn has_room_for(&self, snapshot: &Snapshot, booking: &Booking) -> bool {
        self.confirm_on_any_node(snapshot, &mut booking.clone(), true).is_ok()
    }
}

/// Returns whether two holders are one person or one group, whatever their memberships were at the time.
fn are_the_same(one: &Holder, other: &Holder) -> bool {
    match (one, other) {
        (Holder::Person(one, _), Holder::Person(other, _)) => one.uid == other.uid,
        (Holder::Group(one, _), Holder::Group(other, _)) => one == other,
        _ => false,
    }
}
