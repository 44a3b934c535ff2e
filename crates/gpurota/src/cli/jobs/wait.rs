//! Implements `rota wait`.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use clap::Args;
use cli_core::follow::{Follower, retry_across_restart};
use cli_core::records::{TypedJob, lineage};
use cli_core::signals::Signals;
use cli_core::{PROGRAM_NAME, Status, output};
use model::text::count;
use model::{DependencyCondition, DependencyVerdict, Failure, Job, JobRef, JobView, Kind, Span};
use protocol::{Client, JobQuery};
use views::words;

/// The status when the time has run out, which is that of `timeout`.
const TIMED_OUT: u8 = 124;
/// How often a job that waits is checked for a dependency that can never be met.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// The most failed tasks that are named.
const MAX_NAMED: usize = 10;

/// The arguments of `rota wait`.
#[derive(Args)]
pub struct Wait {
    /// The jobs, job arrays or tasks to wait for, or @ for your latest job. If you have submitted a job again
    /// with `rota retry`, this command waits for the new job
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<TypedJob>,
    /// Stop waiting after this long, such as 90s or 2h, and exit with status 124. The jobs keep running
    #[arg(long, value_name = "LENGTH", value_parser = parse_timeout)]
    timeout: Option<Span>,
    /// Print the jobs as JSON once they have ended
    #[arg(long)]
    json: bool,
}

/// Parses a length of time, in which a bare number means seconds, as it does for `timeout` and `sleep`.
fn parse_timeout(text: &str) -> Result<Span, Failure> {
    text.parse::<u32>().map_or_else(|_| text.parse(), |seconds| Ok(Span::seconds(seconds.into())))
}

impl Wait {
    pub fn run(self) -> Status {
        let deadline = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout.into()));
        let targets = TypedJob::resolve_all(&self.jobs, &mut Client::connect()?)?;
        let mut announced = BTreeSet::new();
        let (views, unfinished) = loop {
            let views = retry_across_restart(|client| latest_tries(client, &targets))?;
            match retry_across_restart(|client| first_that_can_end(client, &views))? {
                Some(job) if deadline.is_none_or(|deadline| Instant::now() < deadline) => {
                    let id = job.submission_id();
                    if announced.insert(id) {
                        output::message(PROGRAM_NAME, format_args!("waiting for job {id} to end"));
                        say_why_it_waits(&job, &views);
                    }
                    wait_for(&job, &tasks_beside(&job, &views), deadline)?
                }
                unfinished => break (views, unfinished),
            }
        };
        if let Some(job) = unfinished {
            let message = format!(
                "job {} has not ended after {}",
                job.submission_id(),
                self.timeout.unwrap_or_default()
            );
            let failure = Failure::new(Kind::Busy, message).hint(
                "the job is still waiting or running; run `rota wait` again, or run `rota cancel` to cancel \
                 the job",
            );
            output::failure(PROGRAM_NAME, &failure);
            if self.json {
                output::json_failure(&failure);
            }
            return Ok(TIMED_OUT);
        }
        report_failures(&views);
        if self.json {
            let clock = output::clock();
            output::json(&views.iter().map(|view| views::json::Job::new(view, &clock)).collect::<Vec<_>>());
        }
        // A job that has not ended can never start, which counts as a failure.
        Ok(views
            .iter()
            .map(|view| view.job.ending().map_or(1, model::Ending::exit_status))
            .max()
            .unwrap_or(0))
    }
}

fn say_why_it_waits(job: &Job, views: &[JobView]) {
    if let Some(view) = views.iter().find(|view| view.job.id == job.id && view.reason.is_some()) {
        output::message(PROGRAM_NAME, words::sentence(view, &output::clock()));
    }
}

/// Returns the records of the latest tries of the tasks that the targets name. A record that several tasks
/// share is cut down to those that are named.
fn latest_tries(client: &mut Client, targets: &[JobRef]) -> Result<Vec<JobView>, Failure> {
    let mut views = Vec::new();
    for target in targets {
        let (lineage, tasks) = lineage(client, target)?;
        views.extend(lineage.latest_records(&tasks));
    }
    Ok(views)
}

/// Returns the first job that has not ended, and that is not kept from starting for good.
fn first_that_can_end(client: &mut Client, views: &[JobView]) -> Result<Option<Job>, Failure> {
    for job in views.iter().map(|view| &view.job).filter(|job| job.ending().is_none()) {
        if !can_never_start(client, job)? {
            return Ok(Some(job.clone()));
        }
    }
    Ok(None)
}

/// Returns whether the job's dependency has failed, or the job waits for one whose dependency has.
fn can_never_start(client: &mut Client, job: &Job) -> Result<bool, Failure> {
    let mut visited = BTreeSet::new();
    let mut unvisited = vec![job.clone()];
    while let Some(job) = unvisited.pop() {
        let dependencies = &job.spec.dependencies;
        if !job.is_pending() || !visited.insert(job.id) {
            continue;
        }
        if dependencies.verdict() == DependencyVerdict::Never {
            return Ok(true);
        }
        // Where one of several terms, or of an array's tasks, is enough, the job may start all the same.
        let is_needed = |condition: &&DependencyCondition| {
            !dependencies.any && !matches!(condition, DependencyCondition::SameTaskSucceeded(_))
        };
        let open = dependencies.terms.iter().filter(|term| term.verdict == DependencyVerdict::Open);
        let needed = open.map(|term| &term.condition).filter(is_needed);
        let jobs: Vec<JobRef> = needed.filter_map(DependencyCondition::target).cloned().collect();
        if !jobs.is_empty() {
            unvisited.extend(
                client.jobs(JobQuery { jobs, ..JobQuery::default() })?.into_iter().map(|view| view.job),
            );
        }
    }
    Ok(false)
}

/// Returns a reference to the job, and to the other tasks of its array that are among the `views`.
fn tasks_beside(job: &Job, views: &[JobView]) -> JobRef {
    let id = job.submission_id();
    let arrays = views.iter().filter_map(|view| view.job.array.as_ref()).filter(|array| array.id == id);
    let indices = arrays.flat_map(|array| array.indices().iter().collect::<Vec<_>>());
    JobRef { id, tasks: job.array.is_some().then(|| indices.collect()), step: None }
}

/// Returns when all of `target` has ended, when it can never start, or at the deadline. `job` is one of its
/// records.
fn wait_for(job: &Job, target: &JobRef, deadline: Option<Instant>) -> Result<(), Failure> {
    let mut follower =
        Follower::new(retry_across_restart(|_| Client::connect())?, target.clone(), false, PROGRAM_NAME);
    let mut signals = Signals::catch(&[])?;
    let mut next_check = Instant::now() + CHECK_INTERVAL;
    while follower.status().is_none() && deadline.is_none_or(|deadline| Instant::now() < deadline) {
        let wake_at = deadline.map_or(next_check, |deadline| deadline.min(next_check));
        follower.wait(&mut signals, Some(wake_at.saturating_duration_since(Instant::now())))?;
        if Instant::now() >= next_check {
            next_check = Instant::now() + CHECK_INTERVAL;
            // While the daemon is away there is nothing to learn, and the follower waits for it.
            if !job.spec.dependencies.terms.is_empty() && is_stuck(target).unwrap_or(false) {
                break;
            }
        }
    }
    Ok(())
}

/// Returns whether some of the target's tasks are in the queue, and none of those can ever end.
fn is_stuck(target: &JobRef) -> Result<bool, Failure> {
    let mut client = Client::connect()?;
    let live = client.jobs(JobQuery { jobs: vec![target.clone()], ..JobQuery::default() })?;
    Ok(!live.is_empty() && first_that_can_end(&mut client, &live)?.is_none())
}

fn report_failures(views: &[JobView]) {
    let clock = output::clock();
    let failed: Vec<&JobView> = views.iter().filter(|view| !view.job.has_completed()).collect();
    for view in failed.iter().take(MAX_NAMED) {
        let label = view.job.label();
        let message = match view.job.ending() {
            Some(_) => words::sentence(view, &clock),
            None => {
                format!(
                    "job {label} can't start, because a job that it depends on has failed; run `rota why \
                     {label}` for details"
                )
            }
        };
        output::message(PROGRAM_NAME, message);
    }
    if failed.len() > MAX_NAMED {
        output::message(
            PROGRAM_NAME,
            format_args!("{} did not succeed either", count(failed.len() - MAX_NAMED, "other job")),
        );
    }
}
