//! Finds and awaits the job of a notebook, a shell or an SSH connection: a job that someone waits for and
//! then works in.

use cli_core::follow::{FollowEvent, Follower};
use cli_core::interactive::WaitError;
use cli_core::remote::Host;
use cli_core::signals::Signals;
use cli_core::{PROGRAM_NAME, output};
use model::{ClusterStatus, Failure, Job, JobRef, JobView, Kind, Node, ResourceRequest, Span};
use protocol::{Client, JobQuery};
use views::words;

use crate::cli::jobs::run;

/// Fills in what the user did not ask for, as the scheduler decides it for an interactive job.
pub fn apply_defaults(request: &mut ResourceRequest, wants_gpu: bool, cluster: &ClusterStatus) {
    scheduler::apply_interactive_defaults(
        request,
        wants_gpu,
        protocol::socket::own_uid(),
        cluster,
        output::now(),
    );
}

/// Returns the host on which to run the command instead, if the job's supervisor is or will be on another
/// machine.
pub fn supervisor_host(node: Option<&str>, cluster: &ClusterStatus) -> Result<Option<Host>, Failure> {
    let node =
        node.map_or(&cluster.site.node, |name| cluster.site.find_node(name).unwrap_or(&cluster.site.node));
    if node.name == cluster.here || is_slurms(node, cluster) {
        return Ok(None);
    }
    if cli_core::remote::called_as() == Some(&node.host) {
        return Err(Failure::new(
            Kind::Unreachable,
            format!("`ssh {}` connects to {}, but should connect to {}", node.host, cluster.here, node.name),
        )
        .hint("ask an administrator to check the machines' host names"));
    }
    output::message(PROGRAM_NAME, format_args!("connecting to {}", node.host));
    node.host.parse().map(Some)
}

/// Returns whether Slurm runs the jobs of this node. The daemon's own machine stands for the daemon's queue.
fn is_slurms(node: &Node, cluster: &ClusterStatus) -> bool {
    node.is_slurm_node() || (cluster.abilities.launches_jobs_itself && node.name == cluster.site.node.name)
}

/// Returns the user's waiting and running jobs that `wanted` accepts, oldest first. Jobs that are being
/// stopped are left out.
pub fn own_jobs(client: &mut Client, wanted: impl Fn(&Job) -> bool) -> Result<Vec<JobView>, Failure> {
    let mut views =
        client.jobs(JobQuery { users: vec![protocol::socket::own_uid()], ..JobQuery::default() })?;
    views.retain(|view| view.job.run().is_none_or(|run| run.stopping.is_none()) && wanted(&view.job));
    views.sort_by_key(|view| view.job.id);
    Ok(views)
}

/// Returns the named job. Fails if it is another user's or has ended.
pub fn named_job(client: &mut Client, target: &JobRef) -> Result<JobView, Failure> {
    let views = cli_core::records::records(client, target)?;
    let view =
        views.iter().find(|view| view.job.id == target.id && target.tasks.is_none()).unwrap_or(&views[0]);
    match &view.job {
        job if job.owner.uid != protocol::socket::own_uid() => {
            Err(Failure::new(Kind::Denied, format!("job {target} belongs to {}", job.owner.name))
                .hint("run `rota jobs` to list your jobs"))
        }
        job if job.ending().is_some() => {
            Err(Failure::new(Kind::AlreadyEnded, words::sentence(view, &output::clock())))
        }
        _ => Ok(view.clone()),
    }
}

/// Returns the job once it is launched or has ended, and meanwhile tells the user its position in the queue.
pub fn await_launch(follower: &mut Follower, signals: &mut Signals) -> Result<JobView, WaitError> {
    const POSITION_POLL_INTERVAL: Span = Span::seconds(15);
    let mut latest = None;
    let mut shown_position = None;
    loop {
        match follower.wait(signals, Some(POSITION_POLL_INTERVAL.into()))? {
            FollowEvent::Signal(libc::SIGWINCH | libc::SIGUSR1 | libc::SIGUSR2) => {}
            FollowEvent::Signal(signal) => return Err(WaitError::Interrupted(signal)),
            FollowEvent::Changed(views) => latest = views.into_iter().next_back().or(latest),
        }
        match &latest {
            Some(view) if view.launched || view.job.ending().is_some() => {
                if view.launched && shown_position.is_some() {
                    run::describe(view);
                }
                return Ok(view.clone());
            }
            Some(view) if view.job.is_pending() => {
                let Some((position, view)) =
                    queue_position(&view.job).filter(|(position, _)| shown_position != Some(*position))
                else {
                    continue;
                };
                output::message(
                    PROGRAM_NAME,
                    format_args!(
                        "job {} is {}: {}",
                        view.job.id,
                        position.map_or("waiting".into(), |position| format!(
                            "at position {position} in the queue"
                        )),
                        words::detail(&view, &output::clock())
                    ),
                );
                shown_position = Some(position);
            }
            _ => {}
        }
    }
}

/// Returns the job's position in the queue, if it has one, and its latest record. Returns `None` if the job
/// is no longer pending or the daemon does not answer.
fn queue_position(job: &Job) -> Option<(Option<u32>, JobView)> {
    let view = Client::connect()
        .ok()?
        .jobs(JobQuery { jobs: vec![job.reference()], ..JobQuery::default() })
        .ok()?
        .pop()?;
    view.job.is_pending().then_some((view.position, view))
}

/// Returns the error for a job that ended while it was awaited.
pub fn ended_failure(view: &JobView) -> Failure {
    Failure::new(Kind::AlreadyEnded, words::sentence(view, &output::clock()))
}
