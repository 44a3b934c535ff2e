//! Implements `rota admin suspend` and `rota admin resume`.

use cli_bookings::find_gpus;
use cli_core::context::CliContext;
use cli_core::{PROGRAM_NAME, Status, output, users};
use model::text::count;
use model::{Booking, ClusterStatus, Failure, Gpu, GpuId, Holder, Node, Outage};
use protocol::{BookingChange, Request};

/// Takes GPUs out of service.
pub fn suspend(gpus: &[String], reason: String) -> Status {
    let context = CliContext::open()?;
    let ids = find_gpus(gpus, &context.cluster.site).map_err(|failure| match gpus {
        [name] if users::is_user_name(name) => {
            failure.hint(format!("for the user {name}, run `rota people suspend {name}`"))
        }
        _ => failure,
    })?;
    let CliContext { cluster, .. } =
        change_service(context, Request::SuspendGpus(ids.clone(), reason), &ids)?;
    for booking in cluster.bookings.iter().filter(|booking| ids.iter().any(|id| booking.has_gpu(id))) {
        let message = format!(
            "{}'s booking {} keeps the suspended GPU; its owner can release the booking, and book another \
             GPU",
            booking.holder, booking.id
        );
        output::message(PROGRAM_NAME, message);
    }
    Ok(0)
}

/// Puts GPUs back into service, or the whole machine if none is named. The exit status is 1 if any of that is
/// still out of service.
pub fn resume(gpus: &[String], forget: bool) -> Status {
    let context = CliContext::open()?;
    let site = &context.cluster.site;
    let ids = find_gpus(gpus, site).map_err(|failure| match gpus {
        [name] if users::is_user_name(name) => {
            failure.hint(format!("for the user {name}, run `rota people restore {name}`"))
        }
        [name] if site.find_node(name).is_ok() => failure
            .hint(format!("to end the maintenance of that machine, run `rota admin resume --node {name}`")),
        _ => failure,
    })?;
    let mut context = change_service(context, Request::Resume { gpus: ids.clone(), forget }, &ids)?;
    if ids.is_empty() {
        report_planned_maintenance(&mut context)?;
    }
    let is_targeted =
        |outage: &Outage| (ids.is_empty() && outage.gpu.is_none()) || ids.iter().any(|id| outage.affects(id));
    Ok(context.cluster.outages.iter().any(is_targeted).into())
}

/// Names the next maintenance that has not started, since `rota admin resume` does not cancel it.
fn report_planned_maintenance(context: &mut CliContext) -> Result<(), Failure> {
    let is_planned = |booking: &Booking| booking.holder == Holder::Maintenance && booking.is_confirmed();
    if let Some(Booking { id, node, period, .. }) = context.coming()?.into_iter().find(is_planned) {
        let period = context.wall.format_period(period);
        let message = format!(
            "maintenance on {node} is still planned for {period}; to cancel it, run `rota bookings release \
             {id}`"
        );
        output::message(PROGRAM_NAME, message);
    }
    Ok(())
}

/// Sends a request about these GPUs, and reports what is out of service afterwards. Returns the context with
/// the site's new state.
fn change_service(context: CliContext, request: Request, gpu_ids: &[GpuId]) -> Result<CliContext, Failure> {
    let CliContext { mut client, cluster, wall } = context;
    if !client.change(request)? {
        output::message(PROGRAM_NAME, "nothing was changed");
    }
    let earlier = cluster;
    let cluster = client.cluster()?;
    for window in maintenance(&earlier).filter(|old| maintenance(&cluster).all(|left| left.id != old.id)) {
        report_end(window);
    }
    let problems = cluster.problems(|at| wall.format_time(at));
    for (problem, _) in problems.iter() {
        output::message(PROGRAM_NAME, problem);
    }
    let is_back = |gpu: &&Gpu| {
        gpu_ids.contains(&gpu.id) && earlier.outage(gpu).is_some() && cluster.outage(gpu).is_none()
    };
    for gpu in cluster.site.gpus().filter(is_back) {
        output::message(PROGRAM_NAME, format_args!("GPU {} is back in service", cluster.site.gpu_label(gpu)));
    }
    if problems.is_empty() {
        output::message(
            PROGRAM_NAME,
            format_args!(
                "{} is in service, with {}",
                if cluster.site.has_many_nodes() { &cluster.site.name } else { &cluster.site.node.name },
                count(cluster.site.gpus().count(), "GPU")
            ),
        );
    }
    Ok(CliContext { client, cluster, wall })
}

/// Ends the maintenance that is under way on these machines.
pub fn end_maintenance_on(names: &[String]) -> Status {
    let CliContext { mut client, cluster, .. } = CliContext::open()?;
    let nodes: Vec<&Node> =
        names.iter().map(|name| cluster.site.find_node(name)).collect::<Result<_, _>>()?;
    for Node { name, gpus, .. } in nodes {
        let windows = Vec::from_iter(maintenance(&cluster).filter(|window| window.node == *name));
        if windows.is_empty() {
            let message = format!(
                "{name} is not under maintenance now, so nothing was changed; to cancel planned maintenance, \
                 run `rota bookings release ID`"
            );
            output::message(PROGRAM_NAME, message);
        }
        let is_suspended = |gpu: &&Gpu| cluster.outages.iter().any(|outage| outage.suspends(&gpu.id));
        for label in gpus.iter().filter(is_suspended).map(|gpu| cluster.site.gpu_label(gpu)) {
            let message =
                format!("GPU {label} stays out of service until you run `rota admin resume {label}`");
            output::message(PROGRAM_NAME, message);
        }
        for window in windows {
            client.change_booking(window.id, BookingChange::Release { with_later_repeats: false })?;
            report_end(window);
        }
    }
    Ok(0)
}

/// Returns the maintenance that is under way.
fn maintenance(cluster: &ClusterStatus) -> impl Iterator<Item = &Booking> {
    cluster.bookings.iter().filter(|booking| booking.holder == Holder::Maintenance)
}

fn report_end(window: &Booking) {
    output::message(
        PROGRAM_NAME,
        format_args!("ended the maintenance on {} (booking {})", window.node, window.id),
    );
}
