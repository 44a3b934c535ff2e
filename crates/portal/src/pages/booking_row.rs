//! A booking as the pages list it, with what the visitor can do about it.

use model::text::{join, printable};
use model::{Booking, BookingStatus, Holder};
use protocol::portal::Visitor;
use views::bookings;

use crate::context::SiteSnapshot;

/// The values that a dialog is opened with, each after the name of its field.
pub(super) type DialogValues = Vec<(&'static str, String)>;

pub(super) struct BookingRow {
    pub id: u32,
    pub holder: String,
    /// The words for what is booked.
    pub what: String,
    /// The words for what Slurm reserves, until the booking is over.
    pub reservation: Option<String>,
    pub when: String,
    pub note: String,
    pub state: &'static str,
    /// The CSS class that gives the state its colour.
    pub tone: &'static str,
    /// The booking's place on the waiting list.
    pub place: Option<usize>,
    /// The address of the booking on the calendar.
    pub link: String,
    /// This is set if the visitor may change the booking.
    pub change: Option<DialogValues>,
    /// This is set if the booking is someone else's, and the visitor can wait for it.
    pub wait: Option<DialogValues>,
    pub can_give: bool,
    /// The label of the button that ends the booking, if the visitor may end it.
    pub ending: Option<&'static str>,
    /// This is true if the booking is one of a weekly series.
    pub repeats: bool,
    /// This is true if the visitor holds the booking, and one of its GPUs is lent to a job.
    pub can_reclaim: bool,
}

impl BookingRow {
    /// Builds the row of a booking. `all` has the bookings that may be ahead of it on the waiting list.
    pub fn of(booking: &Booking, all: &[Booking], snapshot: &SiteSnapshot, visitor: &Visitor) -> Self {
        let SiteSnapshot { cluster, wall } = snapshot;
        let state = bookings::state(booking, cluster, wall.now);
        let is_over = booking.is_over(wall.now);
        let is_waiting = booking.status == BookingStatus::Waiting;
        let is_maintenance = booking.holder == Holder::Maintenance;
        let is_holder = booking.holder.includes(visitor.uid);
        // Of a group's members, only the one who made the booking can change it.
        let is_owner = match booking.holder {
            Holder::Group(..) => booking.created_by.uid == visitor.uid,
            _ => is_holder,
        };
        let may_change = (is_owner || visitor.is_administrator) && !is_over;
        let can_wait = !(is_holder || is_over || is_maintenance || booking.gpus.is_empty());
        let what = match (booking.is_full_maintenance(), cluster.site.has_many_nodes()) {
            (true, false) => "The whole machine".into(),
            (true, true) => format!("All of {}", booking.node),
            (false, _) => crate::wording::in_gigabytes(&bookings::describe_request(booking, cluster)),
        };
        let when = wall.format_period(booking.period);
        let first_day = wall.civil(booking.period.from.max(wall.now)).date();
        Self {
            id: booking.id.0,
            holder: booking.holder.to_string(),
            reservation: if is_over { None } else { bookings::describe_reservation(booking) },
            note: printable(&booking.note).into(),
            state: if state == "lent" { "GPU borrowed" } else { state },
            tone: match state {
                "active" => "busy",
                "booked" => "held",
                "waiting" | "lent" => "wait",
                _ => "quiet",
            },
            place: (is_waiting && !is_over).then(|| bookings::place_on_waiting_list(booking, all)),
            link: format!("/calendar?from={first_day}#booking-{}", booking.id),
            change: may_change.then(|| values_to_change(booking, format!("{what}, {when}"), snapshot)),
            wait: can_wait.then(|| values_to_wait(booking, snapshot)),
            can_give: may_change && !is_waiting && !is_maintenance,
            ending: may_change.then_some(match (is_waiting, booking.is_active(wall.now)) {
                (true, _) => "Leave waiting list",
                (false, true) => "End booking",
                (false, false) => "Cancel booking",
            }),
            repeats: booking.series.is_some(),
            can_reclaim: is_holder && state == "lent",
            what,
            when,
        }
    }
}

fn values_to_change(booking: &Booking, description: String, snapshot: &SiteSnapshot) -> DialogValues {
    let wall = &snapshot.wall;
    let mut values = vec![
        ("id", booking.id.to_string()),
        ("booking", description),
        ("until", wall.format_iso(booking.period.until)),
        ("note", booking.note.clone()),
    ];
    // A booking that has begun keeps its start and its GPUs.
    if !booking.is_active(wall.now) {
        values.push(("from", wall.format_iso(booking.period.from)));
        if booking.request.gpu_count() == 1 {
            values.push(("one-gpu", "true".into()));
        } else if booking.request.gpu_count() == 0 && booking.holder != Holder::Maintenance {
            values.push(("cpus", booking.cpus.to_string()));
        }
    }
    values
}

fn values_to_wait(booking: &Booking, snapshot: &SiteSnapshot) -> DialogValues {
    let SiteSnapshot { cluster, wall } = snapshot;
    let site = &cluster.site;
    let gpus = booking.gpus.iter().filter_map(|gpu| Some(site.gpu_label(site.gpu(&gpu.id)?)));
    let from = if booking.is_active(wall.now) { "now".into() } else { wall.format_iso(booking.period.from) };
    vec![
        ("gpu", join(gpus, ",")),
        ("from", from),
        ("until", wall.format_iso(booking.period.until)),
        ("wait", "true".into()),
    ]
}
