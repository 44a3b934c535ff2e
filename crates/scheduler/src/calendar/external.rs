//! Holds bookings to the rules and the reservations of the scheduler that runs the machine's jobs.

use model::{Booking, BookingRequest, Exemption, Failure, GpuRef, Node};

use super::conflict::Conflict;
use super::{BookingCalendar, CalendarChangeKind};
use crate::Snapshot;

/// Returns the booking as a request for every GPU of the machine.
pub(super) fn as_whole_node(booking: &Booking, node: &Node) -> Booking {
    let gpu_ids = node.gpus.iter().map(|gpu| gpu.id.clone()).collect();
    let request = BookingRequest { gpu_ids, gpus: Vec::new(), ..booking.request.clone() };
    Booking { request, ..booking.clone() }
}

/// Fails if one of Slurm's own reservations is in the booking's way. Only maintenance may overlap them.
pub(super) fn check_reservations(snapshot: &Snapshot, booking: &Booking) -> Result<(), Conflict> {
    match reservation_in_the_way(snapshot, booking) {
        Some(message) => Err(Conflict { message, is_about_share: false }),
        None => Ok(()),
    }
}

/// Describes the first of Slurm's own reservations that the rest of the booking overlaps.
pub fn reservation_in_the_way(snapshot: &Snapshot, booking: &Booking) -> Option<String> {
    if booking.is_full_maintenance() {
        return None;
    }
    let node = snapshot.site.node_named(&booking.node);
    let window = booking.period.remaining_from(snapshot.now());
    snapshot
        .site
        .reservations_on(&node.name)
        .filter(|reservation| !reservation.is_partial || booking.takes_whole_node(node))
        .find_map(|reservation| reservation.describe_first_in(window, &snapshot.clock))
}

impl BookingCalendar {
    /// Fails if the holder's jobs could not use the booking on this machine. An administrator can set that
    /// aside.
    pub(super) fn check_external_rules(
        &self,
        snapshot: &Snapshot,
        node: &Node,
        booking: &Booking,
    ) -> Result<(), Failure> {
        let Some(rules) = snapshot.external_rules.filter(|_| node.needs_reservations()) else {
            return Ok(());
        };
        if booking.exemption == Some(Exemption::Granted) {
            return Ok(());
        }
        let is_held_too = |other: &&Booking| {
            other.id != booking.id
                && snapshot.site.node_named(&other.node).needs_reservations()
                && other.exemption != Some(Exemption::Granted)
                && other.period.overlaps(booking.period)
                && other.holder.person().is_some_and(|holder| booking.holder.person() == Some(holder))
        };
        rules.check(booking, node, &Vec::from_iter(self.confirmed().filter(is_held_too)))
    }

    /// Gives all of its machine to each booking for which Slurm has come to reserve that much. A booking that
    /// shares its time there with another stays as it is.
    pub(super) fn widen_to_whole_nodes(&mut self, snapshot: &Snapshot) {
        let live = || self.confirmed().filter(|booking| !booking.is_over(snapshot.now()));
        let widened = |booking: &Booking| {
            let node = snapshot.site.node_named(&booking.node);
            let is_narrow = booking.gpus.len() < node.gpus.len() || booking.cpus < node.cpus;
            let is_rival = |other: &Booking| {
                other.id != booking.id && other.node == booking.node && other.period.overlaps(booking.period)
            };
            (booking.takes_whole_node(node) && is_narrow && !live().any(is_rival)).then(|| {
                let mut booking = booking.clone();
                booking.keep_past_gpus(snapshot.now());
                let gpus = node.gpus.iter().map(GpuRef::from).collect();
                Booking { gpus, cpus: node.cpus, memory: node.memory, ..booking }
            })
        };
        for booking in Vec::from_iter(live().filter_map(widened)) {
            self.put(booking, CalendarChangeKind::Silent);
        }
    }
}
