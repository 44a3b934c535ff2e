//! Implements Torque's `qstat`, `qdel`, `pbsnodes` and `pbsmon`.

use cli_core::output;
use cli_core::users::uids;
use model::text::excerpt;
use model::{Failure, JobRef, Kind, TaskSet};
use protocol::{JobAction, JobQuery, JobScope};
use slurm_compat::options::Command;
use slurm_compat::torque::parse_job_ref;
use slurm_listings::{expand_array_tasks, torque as listing};

use crate::{Invocation, Status};

/// The exit status of Torque's commands for a job that they don't know.
const UNKNOWN_JOB: u8 = 153;

pub fn qstat(call: &Invocation) -> Status {
    let scanned = &call.scanned;
    let (ids, queues): (Vec<&String>, Vec<&String>) =
        scanned.operands.iter().partition(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    let jobs: Vec<JobRef> = ids.into_iter().map(|id| parse_job_ref(id)).collect::<Result<_, _>>()?;
    let mut client = call.connect()?;
    let mut views = client.jobs(JobQuery {
        scope: JobScope::Recent,
        jobs: jobs.clone(),
        users: uids(&scanned.list("u"))?,
        ..JobQuery::default()
    })?;
    let unknown: Vec<_> =
        jobs.iter().filter(|job| !views.iter().any(|view| view.job.is_named_by(job))).collect();
    for job in unknown.iter() {
        output::message(call.program_name(), format_args!("Unknown Job Id {job}"));
    }
    let status = if unknown.is_empty() { 0 } else { UNKNOWN_JOB };
    views.retain(|view| queues.is_empty() || queues.contains(&&view.job.resources.partition));
    views.sort_by_key(|view| (view.job.submission_id(), view.job.task().unwrap_or(u32::MAX)));
    output::data(listing::qstat(
        scanned,
        &expand_array_tasks(views, &jobs, scanned.has("t")),
        &call.context(&mut client)?,
    ));
    Ok(status)
}

pub fn qdel(call: &Invocation) -> Status {
    let words = &call.scanned.operands;
    let mut client = call.connect()?;
    let tasks: Option<TaskSet> = call.scanned.value("t").map(str::parse).transpose()?;
    let jobs: Vec<JobRef> = match &words[..] {
        [] => {
            return Err(Failure::new(Kind::Input, "no job id was given")
                .hint("give job ids, or run `qdel all` to cancel all your jobs")
                .into());
        }
        [all] if all.eq_ignore_ascii_case("all") => client
            .jobs(JobQuery { users: vec![protocol::socket::own_uid()], ..JobQuery::default() })?
            .iter()
            .map(|view| view.job.reference())
            .collect(),
        ids => ids
            .iter()
            .map(|id| parse_job_ref(id).map(|job| JobRef { tasks: tasks.clone().or(job.tasks), ..job }))
            .collect::<Result<_, _>>()?,
    };
    let mut failures = client.control(jobs, JobAction::Cancel)?;
    failures.retain(|(_, failure)| failure.kind != Kind::AlreadyEnded);
    Ok(call.report(&failures, |_| String::new()))
}

/// Runs `pbsnodes` or `pbsmon`.
pub fn node(call: &Invocation) -> Status {
    let cluster = call.connect()?.cluster()?;
    if let Some(name) = call.scanned.operands.iter().find(|name| !cluster.site.node.has_name(name)) {
        return Err(Failure::new(
            Kind::NodeName,
            format!("there is no node {}; the only node is {}", excerpt(name), cluster.site.node.name),
        )
        .into());
    }
    output::data(if call.command == Command::Pbsmon {
        listing::pbsmon(&cluster)
    } else {
        listing::pbsnodes(&call.scanned, &cluster)
    });
    Ok(0)
}
