//! Looks up the records of the job that a command names.

use std::str::FromStr;

use model::text::count;
use model::{Failure, JobId, JobRef, JobView, Kind};
use protocol::{Client, JobQuery, JobScope, Lineage, TaskIndices};
use views::report::Report;

use crate::{PROGRAM_NAME, output};

/// A job as it is typed in Rota's own commands, where `@` stands for the id of the user's latest job.
#[derive(Clone, Debug)]
pub struct TypedJob {
    /// The job. Its id means nothing if `is_latest` is set.
    reference: JobRef,
    is_latest: bool,
}

impl FromStr for TypedJob {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let after_sign = text.strip_prefix('@').filter(|rest| rest.is_empty() || rest.starts_with('_'));
        let reference = match after_sign.map(|tasks| format!("0{tasks}").parse()) {
            Some(Ok(reference)) => return Ok(Self { reference, is_latest: true }),
            _ => text.parse::<JobRef>(),
        };
        let hint = "write a job id such as 12, an array task such as 12_3, or @ for your latest job";
        reference.map(Self::from).map_err(|failure| failure.hint(hint))
    }
}

impl From<JobRef> for TypedJob {
    fn from(reference: JobRef) -> Self {
        Self { reference, is_latest: false }
    }
}

impl TypedJob {
    /// Returns the job that was meant.
    pub fn resolve(&self, client: &mut Client) -> Result<JobRef, Failure> {
        let id = if self.is_latest { latest_job(client)? } else { self.reference.id };
        Ok(JobRef { id, ..self.reference.clone() })
    }

    /// Returns the job that was meant, or the user's latest job if none was typed.
    pub fn or_latest(typed: Option<&Self>, client: &mut Client) -> Result<JobRef, Failure> {
        match typed {
            Some(typed) => typed.resolve(client),
            None => latest_job(client).map(JobRef::from),
        }
    }

    pub fn resolve_all(typed: &[Self], client: &mut Client) -> Result<Vec<JobRef>, Failure> {
        typed.iter().map(|job| job.resolve(client)).collect()
    }
}

fn latest_job(client: &mut Client) -> Result<JobId, Failure> {
    let none = || {
        Failure::new(Kind::NoSuchJob, "you have no jobs").hint(
            "without a job id, this command uses your latest job; run `rota run` to start a job, or give the \
             id of someone else's job",
        )
    };
    client.latest_job()?.ok_or_else(none)
}

pub fn no_such_job(job: &JobRef) -> Failure {
    Failure::new(Kind::NoSuchJob, format!("there is no job {job}")).hint("run `rota jobs` to list your jobs")
}

/// Returns the failure for a job that was not found, with the reason if the site deletes or hides old jobs.
pub fn missing_job(client: &mut Client, job: &JobRef) -> Failure {
    let why = client.abilities().ok().and_then(|site| site.why_a_job_may_be_missing(&output::clock()));
    let failure = no_such_job(job);
    Failure { hint: why.or(failure.hint), ..failure }
}

/// Returns a job together with its retries, and the tasks among them that `job` names.
pub fn lineage(client: &mut Client, job: &JobRef) -> Result<(Lineage, TaskIndices), Failure> {
    let lineage = match client.lineage(job.id) {
        Err(failure) if failure.kind == Kind::NoSuchJob => return Err(missing_job(client, job)),
        lineage => lineage?,
    };
    let tasks = lineage.named_by(job);
    if tasks.is_empty() { Err(no_such_job(job)) } else { Ok((lineage, tasks)) }
}

/// Every record of a job, however old, in the order of its tasks.
pub fn records(client: &mut Client, job: &JobRef) -> Result<Vec<JobView>, Failure> {
    let mut views = client.jobs(JobQuery {
        scope: JobScope::ALL_TIME,
        jobs: vec![job.clone()],
        ..JobQuery::default()
    })?;
    views.sort_by_key(|view| view.job.task().unwrap_or(u32::MAX));
    if views.is_empty() { Err(missing_job(client, job)) } else { Ok(views) }
}

/// Returns one record of the job, or of the user's latest job. Among an array's records, it picks the first
/// with the highest `interest`.
pub fn pick_record<T: Ord>(
    client: &mut Client,
    job: Option<TypedJob>,
    interest: impl Fn(&JobView) -> T,
) -> Result<JobView, Failure> {
    let job = TypedJob::or_latest(job.as_ref(), client)?;
    let all = records(client, &job)?;
    let tasks: u32 = all.iter().map(|view| view.job.count()).sum();
    let view = all.into_iter().rev().max_by_key(interest).ok_or_else(|| no_such_job(&job))?;
    if tasks > view.job.count() {
        output::message(
            PROGRAM_NAME,
            format_args!("job {job} has {}; showing task {}", count(tasks, "task"), view.job.label()),
        );
    }
    Ok(view)
}

/// Returns the report on a job, or on the user's latest. For an array it takes the task that needed most
/// memory, since all tasks ask for the same.
pub fn report(client: &mut Client, job: Option<TypedJob>) -> Result<Report, Failure> {
    let view = pick_record(client, job, |view| {
        (
            view.job.run().is_some(),
            view.job.ending().map(|ending| (ending.usage.oom_kills > 0, ending.usage.peak_bytes)),
        )
    })?;
    let cluster = client.cluster()?;
    Report::fetch(client, view, &cluster, &output::clock())
}

/// Prints the present records of these jobs as JSON.
pub fn print_json(client: &mut Client, jobs: Vec<JobRef>) -> Result<(), Failure> {
    // A query that names no job would ask for all of them.
    let views = if jobs.is_empty() {
        Vec::new()
    } else {
        client.jobs(JobQuery { scope: JobScope::ALL_TIME, jobs, ..JobQuery::default() })?
    };
    let clock = output::clock();
    output::json(&views.iter().map(|view| views::json::Job::new(view, &clock)).collect::<Vec<_>>());
    Ok(())
}
