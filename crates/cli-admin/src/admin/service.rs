//! Implements `rota admin suspend` and `rota admin resume`.

use cli_bookings::find_gpus;
use cli_core::context::CliContext;
use cli_core::{PROGRAM_NAME, Status, output, users};
use model::text::count;
use model::{GpuId, Outage};
use protocol::Request;

/// Sends the request that takes GPUs out of service or puts them back, and reports what is out of service
/// afterwards. The exit status is 1 if a GPU that was to resume did not. `verb` is the command of
/// `rota people` to suggest if a user was named instead of a GPU.
pub fn change_service(gpus: &[String], verb: &str, request: impl FnOnce(Vec<GpuId>) -> Request) -> Status {
    let CliContext { mut client, cluster, wall } = CliContext::open()?;
    let gpu_ids = find_gpus(gpus, &cluster.site).map_err(|failure| match gpus {
        [name] if users::is_user_name(name) => {
            failure.hint(format!("for the user {name}, run `rota people {verb} {name}`"))
        }
        _ => failure,
    })?;
    let request = request(gpu_ids.clone());
    let resumes = matches!(request, Request::Resume { .. });
    if !client.change(request)? {
        output::message(PROGRAM_NAME, "nothing was changed");
    }
    let cluster = client.cluster()?;
    let problems = cluster.problems(|at| wall.format_time(at));
    for (problem, _) in problems.iter() {
        output::message(PROGRAM_NAME, problem);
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
