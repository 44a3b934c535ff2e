//! Runs a test job on each of Slurm's machines.

use std::time::{Duration, Instant};

use cli_core::signals::{Signals, Wakeup};
use cli_core::{PROGRAM_NAME, Status, output};
use model::{
    Bytes, Exit, Failure, GpuCountScope, GpuRequest, JobRef, JobView, Kind, Node, NodeQueue, Outcome, Span,
    Submission, TimeRequest,
};
use protocol::{Client, JobAction, JobQuery, JobScope};
use views::words;

const TIMEOUT: Duration = Duration::from_secs(90);
/// The test job's script. Its arguments are this program's path, and whether the job should have a GPU.
const SCRIPT: &str =
    "#!/bin/sh\n[ -x \"$1\" ] || exit 3\n[ \"$2\" = false ] || [ -n \"$SLURM_JOB_GPUS\" ] || exit 4\n";

/// Runs the test jobs and prints their results. The exit status is 1 if any has failed.
pub fn all() -> Status {
    let mut client = Client::connect()?;
    let deadline = Instant::now() + TIMEOUT;
    let cluster = client.cluster()?;
    let mut nodes: Vec<&Node> = cluster.site.nodes().filter(|node| node.is_slurm_node()).collect();
    if nodes.is_empty() {
        return Err(Failure::new(Kind::Unsupported, "no machine of this cluster runs Slurm")
            .hint("run `rota cluster plan` to see what setting up Slurm would change"));
    }
    let is_booked =
        |node: &Node| !node.gpus.is_empty() && node.gpus.iter().all(|gpu| cluster.booking(gpu).is_some());
    let booked: Vec<&Node> = nodes.extract_if(.., |node| is_booked(node)).collect();
    output::message(
        PROGRAM_NAME,
        format_args!(
            "running a test job on {}, and waiting up to {} seconds",
            model::text::count(nodes.len(), "machine"),
            TIMEOUT.as_secs()
        ),
    );
    // After Ctrl-C too, the test jobs must be cancelled.
    let mut signals = Signals::catch(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP])?;
    let mut tests: Vec<(&Node, Result<JobRef, Failure>)> = Vec::new();
    for node in nodes {
        let submit =
            |client: &mut Client| client.submit(test_job(node)?).map(|receipt| receipt.view.job.reference());
        let mut submitted = submit(&mut client);
        // A node that has just started may not have reported its resources yet.
        while submitted.as_ref().is_err_and(|failure| failure.kind == Kind::Resources)
            && Instant::now() + TIMEOUT * 2 / 3 < deadline
        {
            std::thread::sleep(Duration::from_secs(1));
            submitted = submit(&mut client);
        }
        tests.push((node, submitted));
    }
    let jobs: Vec<JobRef> = tests.iter().filter_map(|(_, job)| job.clone().ok()).collect();
    let views = loop {
        let views = if jobs.is_empty() {
            Vec::new()
        } else {
            Client::connect()?.jobs(JobQuery {
                scope: JobScope::ALL_TIME,
                jobs: jobs.clone(),
                ..JobQuery::default()
            })?
        };
        let is_done = views.iter().all(|view| view.job.ending().is_some()) || Instant::now() > deadline;
        if is_done || signals.wait(None, Some(Duration::from_millis(300))) != Wakeup::Timeout {
            break views;
        }
    };
    client.control(
        views.iter().filter(|view| view.job.ending().is_none()).map(|view| view.job.reference()).collect(),
        JobAction::Cancel,
    )?;
    let problem = |job: &Result<JobRef, Failure>| match job {
        Err(failure) => Some(failure.to_string()),
        Ok(job) => views
            .iter()
            .find(|view| view.job.id == job.id)
            .map_or(Some("the test job has disappeared".into()), problem),
    };
    let results: Vec<_> = tests.iter().map(|(node, job)| (node.name.clone(), problem(job))).collect();
    let tested =
        results.iter().map(|(name, problem)| vec![name.clone(), problem.clone().unwrap_or("passed".into())]);
    let untested = booked.iter().map(|node| {
        vec![node.name.clone(), "not tested, because its GPUs are booked or under maintenance".into()]
    });
    output::data(output::table_with_heading(["MACHINE", "TEST JOB"], tested.chain(untested)));
    Ok(results.iter().any(|(_, problem)| problem.is_some()).into())
}

/// Returns the test job for one machine.
fn test_job(node: &Node) -> Result<Submission, Failure> {
    let mut submission = Submission::default();
    let spec = &mut submission.spec;
    spec.name = "rota-check".into();
    spec.work_dir = "/".into();
    spec.submit_dir = "/".into();
    spec.stdout = Some("/dev/null".into());
    spec.request.nodes = vec![node.name.clone()];
    spec.request.time = Some(TimeRequest::Limit(Span::minutes(1)));
    spec.requeue = Some(false);
    if let NodeQueue::Slurm { partitions, .. } = &node.queue {
        spec.request.partitions.extend(partitions.first().cloned());
    }
    spec.request.gpus.extend(node.gpus.first().map(|_| GpuRequest {
        per: GpuCountScope::Node,
        count: 1,
        kinds: Vec::new(),
    }));
    submission.program.script = Some(SCRIPT.into());
    submission.program.arguments = vec![
        Bytes::from(protocol::current_program()?.into_os_string()),
        (!node.gpus.is_empty()).to_string().into(),
    ];
    Ok(submission)
}

/// Describes what went wrong with a test job, or returns `None` if it passed.
fn problem(view: &JobView) -> Option<String> {
    match view.job.ending().map(|ending| (ending.outcome, ending.exit)) {
        Some((Outcome::Completed, _)) => None,
        Some((_, Some(Exit::Code(3)))) => {
            Some("rota is not installed there at the same path as on this machine".into())
        }
        Some((_, Some(Exit::Code(4)))) => Some("Slurm gave the job no GPU".into()),
        _ => Some(words::sentence(view, &output::clock())),
    }
}
