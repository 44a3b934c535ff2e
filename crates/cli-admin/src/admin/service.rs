//! Implements `rota admin suspend` and `rota admin resume`.

use cli_bookings::find_gpus;
use cli_core::context::CliContext;
use cli_core::{PROGRAM_NAME, Status, output, users};
use model::text::count;
use model::{Booking, ClusterStatus, Gpu, GpuId, Holder, Node, Outage};
use protocol::{BookingChange, Request};

/// Sends the request that takes GPUs out of service or puts them back, and reports what is out of service
/// afterwards. The exit status is 1 if a GPU that was to resume did not. `verb` is the command of
/// `rota people` to suggest if a user was named instead of a GPU.
pub fn change_service(gpus: &[String], verb: &str, request: impl FnOnce(Vec<GpuId>) -> Request) -> Status {
    let CliContext { mut client, cluster, wall } = CliContext::open()?;
    let gpu_ids = find_gpus(gpus, &cluster.site).map_err(|failure| match gpus {
        [name] if users::is_user_name(name) => {
            failure.hint(format!("for the user {name}, run `rota people {verb} {name}`"))
        }
        [name] if verb == "restore" && cluster.site.find_node(name).is_ok() => failure
            .hint(format!("to end the maintenance of that machine, run `rota admin resume --node {name}`")),
        _ => failure,
    })?;
    let request = request(gpu_ids.clone());
    let resumes = matches!(request, Request::Resume { .. });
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
    let is_targeted = |outage: &Outage| {
        (gpu_ids.is_empty() && outage.gpu.is_none()) || gpu_ids.iter().any(|gpu_id| outage.affects(gpu_id))
    };
    Ok((resumes && cluster.outages.iter().any(is_targeted)).into())
}

/// Ends the maintenance that is under way on these machines.
pub fn end_maintenance_on(names: &[String]) -> Status {
    let CliContext { mut client, cluster, .. } = CliContext::open()?;
    let nodes: Vec<&Node> =
        names.iter().map(|name| cluster.site.find_node(name)).collect::<Result<_, _>>()?;
    for Node { name, .. } in nodes {
        let windows = Vec::from_iter(maintenance(&cluster).filter(|window| window.node == *name));
        if windows.is_empty() {
            let message = format!(
                "{name} is not under maintenance now, so nothing was changed; to cancel planned maintenance, \
                 run `rota bookings release ID`"
            );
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
