//! The notices about a GPU that leaves service or returns to it.

use model::{Fault, GpuRef, Notice, Outage, Topic, UserRef};
use scheduler::{BookingCalendar, Snapshot};

/// Returns the notices about how the snapshot's outages differ from those `before`, and logs each difference.
pub fn about_outages(before: &[Outage], snapshot: &Snapshot, calendar: &BookingCalendar) -> Vec<Notice> {
    let mut notices = Vec::new();
    let gpu_id = |outage: &Outage| outage.gpu.as_ref().map(|gpu| gpu.id.clone());
    let is_old = |outage: &Outage| {
        before.iter().any(|other| gpu_id(other) == gpu_id(outage) && other.since == outage.since)
    };
    let node = |outage: &Outage| {
        snapshot.site.node_named(outage.gpu.as_ref().and_then(|gpu| gpu.node.as_deref()).unwrap_or_default())
    };
    // A notice goes to the administrators, and to the people who have a job or a booking on the GPU.
    let mut add_notice = |outage: &Outage, headline: String, body: String| {
        let is_on = |gpus: &[GpuRef]| gpus.iter().any(|gpu| outage.affects(&gpu.id));
        let owners =
            snapshot.all_running().filter(|job| is_on(job.gpus())).map(|job| UserRef::from(&job.owner));
        let bookings =
            calendar.confirmed().filter(|booking| !booking.is_over(snapshot.now()) && is_on(&booking.gpus));
        let to = owners.chain(bookings.filter_map(|booking| booking.holder.person().cloned()));
        tracing::warn!("{headline}. {}", body.replace('\n', " "));
        let notice = Notice::new(
            snapshot.now(),
            Topic::Health,
            to,
            format!("On {}, {headline}", node(outage).name),
            body,
        );
        notices.push(notice.and_administrators());
    };
    for new in snapshot.outages.iter().filter(|outage| outage.fault != Fault::Maintenance && !is_old(outage))
    {
        let jobs = if !node(new).can_take_gpu_out_of_service() {
            format!(
                "Slurm keeps starting jobs on the node. To stop that, an administrator can drain the node: \
                 scontrol update NodeName={} State=drain Reason=GPU",
                node(new).name
            )
        } else {
            "Jobs that are already running can finish.".into()
        };
        let rebook = if new.gpu.is_some() {
            " If you have booked this GPU, you can book another instead."
        } else {
            ""
        };
        add_notice(
            new,
            new.headline(),
            format!("{}\nThis lasts {}. {jobs}{rebook}", describe_cause(&new.fault), new.describe_end()),
        );
    }
    let mut ended: Vec<&Outage> = before
        .iter()
        .filter(|old| snapshot.outages.iter().all(|outage| gpu_id(outage) != gpu_id(old)))
        .collect();
    ended.dedup_by_key(|old| gpu_id(old));
    for old in ended {
        let headline = old.gpu.as_ref().map_or("the queue is running again".into(), |gpu| {
            format!("GPU {} is back in service", gpu.name())
        });
        add_notice(
            old,
            headline,
            format!(
                "The problem lasted {}. {}",
                snapshot.now().since(old.since).roughly(),
                describe_cause(&old.fault)
            ),
        );
    }
    notices
}

/// Returns a sentence about the cause of an outage.
fn describe_cause(fault: &Fault) -> String {
    match fault {
        // This fault's text is the administrator's name, a colon and the reason.
        Fault::Administrator(_) => format!("The GPU was suspended by {fault}."),
        _ => format!("Cause: {fault}."),
    }
}
