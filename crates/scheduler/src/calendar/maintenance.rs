//! Taking time from bookings for maintenance, and giving it back if the maintenance is released.

use model::{Booking, BookingId, BookingStatus, DisplacedBooking, Exemption, Period, Span, Time};

use super::{BookingCalendar, CalendarChangeKind};
use crate::Snapshot;

impl BookingCalendar {
    /// Cuts the time of the `maintenance` out of the bookings that it overlaps, and notes in it what they
    /// had.
    pub(super) fn displace_others(&mut self, maintenance: &mut Booking, now: Time) {
        let window = maintenance.period;
        let is_displaced = |other: &&Booking| {
            let shares = (maintenance.cpus > 0 && other.node == maintenance.node)
                || other.gpus.iter().any(|gpu| maintenance.has_gpu(&gpu.id));
            other.id != maintenance.id && shares && other.period.overlaps(window.remaining_from(now))
        };
        for other in self.confirmed().filter(is_displaced).cloned().collect::<Vec<_>>() {
            let before = Period { until: window.from, ..other.period };
            let after = other.period.remaining_from(window.until);
            let mut periods = [before, after].into_iter().filter(|period| !period.is_empty());
            let mut parts = Vec::from_iter(periods.next().map(|period| (other.id, period)));
            let first = match parts.first() {
                Some(&(_, period)) => Booking { period, ..other.clone() },
                None => Booking { status: BookingStatus::Withdrawn, ..other.clone() },
            };
            self.put(first, CalendarChangeKind::Displaced(window));
            for period in periods {
                parts.push((self.put_part(&other, period, CalendarChangeKind::SplitFrom(other.id)), period));
            }
            maintenance.displaced.push(DisplacedBooking { id: other.id, period: other.period, parts });
        }
    }

    /// Gives bookings the time back that they lost to any maintenance that has just been released.
    pub fn restore_displaced(&mut self, snapshot: &Snapshot) {
        let released = self.changes.iter().filter(|change| change.kind == CalendarChangeKind::Released);
        // Maintenance that was extended may have displaced a booking twice, so the latest is undone first.
        let displaced = released.flat_map(|change| change.booking.displaced.iter().rev());
        for displaced in displaced.cloned().collect::<Vec<_>>() {
            if let Some(restored) = self.with_restored(snapshot, &displaced) {
                *self = restored;
            }
        }
    }

    /// Returns the calendar in which the booking is whole again from now on. Returns `None` if someone has
    /// changed a part of the booking since, or if the booking is no longer possible.
    fn with_restored(&self, snapshot: &Snapshot, displaced: &DisplacedBooking) -> Option<Self> {
        let now = snapshot.now();
        let original = self.bookings.get(&displaced.id)?;
        let unchanged_part = |(id, period): &(BookingId, Period)| {
            let part = self.bookings.get(id)?;
            (part.is_confirmed() && part.period == *period && part.holder == original.holder).then_some(part)
        };
        let mut parts: Vec<&Booking> = displaced.parts.iter().map(unchanged_part).collect::<Option<_>>()?;
        parts.retain(|part| !part.is_over(now));
        let wanted = displaced.period.remaining_from(now.floor(Span::SECOND));
        if wanted.is_empty() {
            return None;
        }

        let mut calendar = self.clone();
        let mut booking = match parts.first() {
            Some(&part) if part.is_active(now) => {
                Booking { period: Period { until: wanted.until, ..part.period }, ..part.clone() }
            }
            Some(&part) => Booking { period: wanted, ..part.clone() },
            None if displaced.parts.is_empty() => {
                Booking { period: wanted, status: BookingStatus::Confirmed, ..original.clone() }
            }
            // The part before the maintenance is over, and keeps its record.
            None => {
                calendar.last_id = BookingId(self.last_id.0 + 1);
                let id = calendar.last_id;
                Booking { id, period: wanted, origin: None, slurm_reservation: None, ..original.clone() }
            }
        };
        for &later in parts.iter().skip(1) {
            let joined = Booking { status: BookingStatus::Withdrawn, ..later.clone() };
            calendar.put(joined, CalendarChangeKind::Silent);
        }
        booking.claimed_at = now;
        let on_its_node = snapshot.on_node(snapshot.site.find_node(&booking.node).ok()?);
        let is_exempt = booking.exemption == Some(Exemption::Granted);
        calendar.confirm(&on_its_node, &mut booking, is_exempt).ok()?;
        calendar.save(snapshot, booking, CalendarChangeKind::Restored);
        Some(calendar)
    }
}
