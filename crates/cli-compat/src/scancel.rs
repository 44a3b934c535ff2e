//! Implements `scancel`.

use cli_core::output;
use cli_core::users::uids;
use model::text::printable;
use model::{Failure, Job, JobRef, Kind, Uid};
use protocol::{JobAction, JobQuery, SignalTarget};
use slurm_compat::values::signal;
use slurm_listings::{Filter, expand_array_tasks};

use crate::{Invocation, Status};

pub fn scancel(call: &Invocation) -> Status {
    let scanned = &call.scanned;
    let me = protocol::socket::own_uid();
    let filter = Filter::from_options(scanned)?;
    let narrows = filter.has_conditions() || scanned.has("me");
    if filter.jobs.is_empty() && !narrows {
        return Err(Failure::new(Kind::Input, "No job identification provided")
            .hint("give job ids, or use --me to cancel all your jobs")
            .into());
    }
    let signal = scanned.value("signal").map(signal::parse).transpose();
    let action = match signal.map_err(|failure| failure.at("Unknown job signal"))? {
        None => JobAction::Cancel,
        Some(signal) if scanned.has("full") => JobAction::Signal(signal, SignalTarget::Everything),
        Some(signal) if scanned.has("batch") => JobAction::Signal(signal, SignalTarget::Batch),
        Some(signal) => JobAction::Signal(signal, SignalTarget::Steps),
    };
    let mut client = call.connect()?;
    let mut targets = filter.jobs.clone();
    if narrows || scanned.has("interactive") {
        let mut users = uids(&filter.users)?;
        // A filter alone never reaches other people's jobs, unless the caller is root.
        if scanned.has("me") || (users.is_empty() && filter.jobs.is_empty() && me != Uid::ROOT) {
            users.push(me);
        }
        let views = expand_array_tasks(
            client.jobs(JobQuery { jobs: filter.jobs.clone(), users, ..JobQuery::default() })?,
            &filter.jobs,
            false,
        );
        let jobs = views
            .iter()
            .map(|view| &view.job)
            .filter(|job| filter.matches(job) && (action == JobAction::Cancel || job.is_running()));
        let step =
            |job: &Job| filter.jobs.iter().find(|named| job.is_named_by(named)).and_then(|named| named.step);
        targets = jobs
            .filter(|job| !scanned.has("interactive") || confirm(job))
            .map(|job| JobRef { step: step(job), ..job.reference() })
            .collect();
    }
    let mut failures = client.control(targets, action)?;
    // Tools cancel without looking first, so a job that is gone is no error.
    failures.retain(|(_, failure)| {
        failure.kind != Kind::AlreadyEnded && !(failure.kind == Kind::NoSuchJob && scanned.has("quiet"))
    });
    call.report(&failures, |job| format!("Kill job error on job id {job}: "));
    Ok(u8::from(failures.iter().any(|(_, failure)| failure.kind != Kind::NoSuchJob)))
}

/// Asks whether to cancel this job, for `--interactive`.
fn confirm(job: &Job) -> bool {
    output::to_stderr(format!(
        "Cancel job_id={} name={} partition={} [y/n]? ",
        job.label(),
        printable(&job.spec.name),
        job.resources.partition
    ));
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).is_ok() && answer.starts_with(['y', 'Y'])
}
