//! The notices about a change to a booking.

use model::{BookingStatus, GpuRef, Holder, Notice, Topic, UserRef};
use scheduler::{CalendarChange, CalendarChangeKind, Snapshot};

/// Returns the notice about one change, if anyone needs one. `by` made the change, and so is not told of it.
pub fn about_booking(
    CalendarChange { booking, kind }: &CalendarChange,
    by: Option<&UserRef>,
    snapshot: &Snapshot,
) -> Option<Notice> {
    let clock = &snapshot.clock;
    let id = booking.id;
    let holder = &booking.holder;
    let actor = by.map_or("Rota", |by| &by.name);
    let description = booking.describe(clock);
    let (topic, subject, body) = match (kind, holder) {
        (CalendarChangeKind::Silent, _) => return None,
        (CalendarChangeKind::Created, _)
            if booking.status == BookingStatus::Waiting || booking.series.is_some() =>
        {
            return None;
        }
        (
            CalendarChangeKind::Created | CalendarChangeKind::Changed | CalendarChangeKind::Restored,
            Holder::Maintenance,
        ) => {
            let reason =
                if booking.note.is_empty() { String::new() } else { format!("Reason: {}\n", booking.note) };
            let body = format!(
                "{description}.\n\
                 {reason}A job that would overlap the maintenance waits until the maintenance has ended."
            );
            (
                Topic::Maintenance,
                format!("Maintenance on {}, {}", booking.node, clock.format_period(booking.period)),
                body,
            )
        }
        (_, Holder::Maintenance) => {
            let what =
                if booking.status == BookingStatus::Confirmed { "has ended early" } else { "was cancelled" };
            (Topic::Maintenance, format!("Maintenance on {} {what}", booking.node), format!("{description}."))
        }
        (CalendarChangeKind::Created, _) => (
            Topic::Bookings,
            format!("{holder} has booked {}", booking.describe_resources()),
            format!("Booking {id}: {description}. Made by {actor}."),
        ),
        (CalendarChangeKind::Changed, _) => (
            Topic::Bookings,
            format!("{actor} changed {holder}'s booking {id}"),
            format!("The booking is now for {description}."),
        ),
        (CalendarChangeKind::Given { from }, _) => (
            Topic::Bookings,
            format!("{from}'s booking {id} is now {holder}'s booking"),
            format!("{description}. Given by {actor}."),
        ),
        (CalendarChangeKind::Released, _) => (
            Topic::Bookings,
            format!("{actor} released {holder}'s booking {id}"),
            format!("The booking was for {description}."),
        ),
        (CalendarChangeKind::Promoted, _) => {
            let body = format!(
                "Booking {id}: {description}.\n\
                 If you no longer need the booking, run: rota bookings release {id}"
            );
            (
                Topic::Bookings,
                format!(
                    "{holder} has moved off the waiting list, and now has {}",
                    booking.describe_resources()
                ),
                body,
            )
        }
        (CalendarChangeKind::Lapsed, _) => (
            Topic::Bookings,
            format!("{holder}'s booking {id} has expired on the waiting list"),
            format!("The booking was for {description}, which did not become free in time."),
        ),
        (CalendarChangeKind::PassedOver(rule), _) => (
            Topic::Bookings,
            format!("{holder}'s booking {id} was removed from the waiting list, because of a booking rule"),
            format!("What the booking was waiting for became free: {description}.\nBut {rule}."),
        ),
        (CalendarChangeKind::NoShow, _) => {
            let body = format!(
                "Nobody used {} for {}, so the booking was released for other people.",
                booking.describe_resources(),
                snapshot.site.rules.release_after?
            );
            (Topic::Bookings, format!("{holder}'s booking {id} was released, because it was not used"), body)
        }
        (CalendarChangeKind::Moved { from }, _) if booking.is_over(snapshot.now()) => (
            Topic::Bookings,
            format!("{holder}'s booking {id} is cancelled, because the machine {from} was retired"),
            format!(
                "The booking was for {description}.\n\
                 No other machine has the same resources free for all of that time. Run `rota bookings` to \
                 see what is free."
            ),
        ),
        (CalendarChangeKind::Moved { from }, _) => (
            Topic::Bookings,
            format!(
                "{holder}'s booking {id} has moved to {}, because the machine {from} was retired",
                booking.node
            ),
            format!("The booking is now for {description}."),
        ),
        (CalendarChangeKind::GpusGone(gpus), _) if gpus.is_empty() => (
            Topic::Bookings,
            format!("{holder}'s booking {id} was removed from the waiting list, because a GPU is missing"),
            format!(
                "The booking was for {description}, which the machine no longer has. Run `rota status` to \
                 see the machine's GPUs."
            ),
        ),
        (CalendarChangeKind::GpusGone(gpus), _) => {
            let gone = format!("{} no longer has the former {}", booking.node, GpuRef::describe_all(gpus));
            let (outcome, rest) = if booking.is_over(snapshot.now()) {
                (
                    "is cancelled",
                    "No GPU of that type is free for the whole time of the booking. Run `rota bookings` to \
                     see what is free."
                        .into(),
                )
            } else {
                ("has changed", format!("The booking is now for {description}."))
            };
            (
                Topic::Bookings,
                format!("{holder}'s booking {id} {outcome}, because a GPU is missing"),
                format!("{gone}, and the other GPUs may have new numbers.\n{rest}"),
            )
        }
        (CalendarChangeKind::Displaced(window), _) => {
            let left = if booking.is_confirmed() {
                format!("The booking is now for {description}.")
            } else {
                "No time is left in the booking, so it is cancelled.".into()
            };
            (
                Topic::Bookings,
                format!("Maintenance overlaps {holder}'s booking {id}"),
                format!("{left}\nThe maintenance is planned for {}.", clock.format_period(*window)),
            )
        }
        (CalendarChangeKind::SplitFrom(first), _) => (
            Topic::Bookings,
            format!("After the maintenance, {holder}'s booking {first} continues as booking {id}"),
            format!("Booking {id} is for {description}."),
        ),
        (CalendarChangeKind::Restored, _) => (
            Topic::Bookings,
            format!("{holder}'s booking {id} has its time back, because the maintenance no longer needs it"),
            format!("The booking is now for {description}."),
        ),
    };
    let mut to = holder.members().to_vec();
    if let CalendarChangeKind::Given { from } = kind {
        to.extend_from_slice(from.members());
    }
    if topic == Topic::Maintenance {
        to.extend(
            snapshot
                .all_running()
                .filter(|job| job.nodes().any(|name| name == booking.node))
                .chain(snapshot.queue.iter().copied())
                .map(|job| UserRef::from(&job.owner)),
        );
    }
    to.retain(|member| Some(member) != by);
    Some(Notice::new(snapshot.now(), topic, to, subject, body))
}
