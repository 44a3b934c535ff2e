//! Formats bookings as a table or as JSON.

use cli_core::context::CliContext;
use cli_core::output;
use model::Booking;
use model::text::join;
pub use views::bookings::{describe_reservation, enforcement, rules, state};

/// Returns whether a booking is not fully enforced, for a reason other than a limitation of its reservation
/// in Slurm, which is shown anyway.
pub fn falls_short(booking: &Booking, cluster: &model::ClusterStatus) -> bool {
    !enforcement(booking, cluster).is_whole()
        && booking.slurm_reservation.as_ref().is_none_or(|held| held.limitation.is_none())
}

/// Says why a booking is not fully enforced.
pub fn shortfall(booking: &Booking, cluster: &model::ClusterStatus) -> String {
    if booking.gpu_count() == 0 && !cluster.is_unreachable(&booking.node) {
        return "a booking without GPUs does not stop other people's SSH sessions from using the booked CPUs \
            and memory".into();
    }
    views::bookings::shortfall(cluster, &booking.node)
}

pub fn table(bookings: &[Booking], CliContext { cluster, wall, .. }: &CliContext) -> String {
    let has_slurm = bookings.iter().any(|booking| booking.slurm_reservation.is_some());
    let row = |booking: &Booking| {
        let what = match (booking.is_full_maintenance(), cluster.site.has_many_nodes()) {
            (true, false) => "everything".into(),
            (true, true) => format!("all of {}", booking.node),
            (false, _) => views::bookings::describe_resources(booking, cluster),
        };
        let is_reserved = booking.slurm_reservation.as_ref().is_some_and(|held| held.limitation.is_none());
        let enforced = match enforcement(booking, cluster).label() {
            _ if !booking.is_confirmed() => "-",
            _ if cluster.is_unreachable(&booking.node) => "unknown",
            "on jobs only" if !cluster.site.runs_jobs_on(cluster.site.node_named(&booking.node)) => "no",
            // Slurm gives the reserved resources to nobody else, even where the kernel blocks nothing.
            "no" if is_reserved => "in Slurm's queue only",
            label => label,
        };
        let note = join(booking.name.iter().chain([&booking.note]).filter(|text| !text.is_empty()), ": ");
        let first = [
            booking.id.to_string(),
            booking.holder.to_string(),
            what,
            wall.format_period(booking.period),
            state(booking, cluster, wall.now).into(),
            enforced.into(),
        ];
        first
            .into_iter()
            .chain(has_slurm.then(|| describe_reservation(booking).unwrap_or("-".into())))
            .chain([note])
            .collect()
    };
    let heading = ["ID", "OWNER", "WHAT", "WHEN", "STATE", "ENFORCED"]
        .into_iter()
        .chain(has_slurm.then_some("RESERVED IN SLURM"))
        .chain(["NOTE"]);
    output::table(
        &[heading.map(String::from).collect()]
            .into_iter()
            .chain(bookings.iter().map(row))
            .collect::<Vec<_>>(),
    )
}

pub fn json(booking: &Booking, context: &CliContext) -> views::json::Booking {
    views::json::Booking::new(booking, &context.cluster, context.wall.now)
}
