//! Makes a job wait for other jobs or for a time, and keeps a pipeline going when a job in it is retried.

use clap::Args;
use model::text::join;
use model::{ClusterStatus, DependencyTerm, Failure, Job, JobEdit, JobId, JobSpec, Kind, Time};
use protocol::{Client, JobAction, JobQuery, Lineage, TaskIndices};

use crate::records::{self, TypedJob};
use crate::{PROGRAM_NAME, output};

/// The values of `--mail-type` that `--notify` stands for.
const NOTIFIED_EVENTS: [&str; 3] = ["END", "FAIL", "INVALID_DEPEND"];

/// The flags that say when a job may start, and whether its owner is told of its end.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Pipelines")]
pub struct PipelineFlags {
    /// Start only after these jobs have succeeded, such as 12,13. Write @ for your latest job
    #[arg(long, value_name = "JOB", value_parser = job_list)]
    after: Vec<JobList>,
    /// Start only after these jobs have ended, whether or not they succeeded
    #[arg(long, value_name = "JOB", value_parser = job_list)]
    after_any: Vec<JobList>,
    /// Do not start before this time, such as 22:00, "tomorrow 9:00" or "in 2h"
    #[arg(long, value_name = "TIME")]
    begin: Option<String>,
    /// Notify you when the job ends
    #[arg(long)]
    notify: bool,
}

#[derive(Clone)]
struct JobList(Vec<TypedJob>);

/// Parses jobs that have commas between them. A comma in brackets belongs to a list of tasks.
fn job_list(text: &str) -> Result<JobList, Failure> {
    let mut is_in_brackets = false;
    let is_separator = |c: char| {
        is_in_brackets = (is_in_brackets || c == '[') && c != ']';
        c == ',' && !is_in_brackets
    };
    text.split(is_separator).map(|job| job.trim().parse()).collect::<Result<_, _>>().map(JobList)
}

impl PipelineFlags {
    /// Returns the flags as if these values had been typed.
    pub fn new(
        after: Option<&str>,
        after_any: Option<&str>,
        begin: Option<String>,
        notify: bool,
    ) -> Result<Self, Failure> {
        let jobs = |text: Option<&str>| text.into_iter().map(job_list).collect::<Result<Vec<_>, _>>();
        Ok(Self { after: jobs(after)?, after_any: jobs(after_any)?, begin, notify })
    }

    /// Adds the flags to `spec`. Returns a warning for each job in `--after` that has failed already.
    pub fn apply(
        &self,
        spec: &mut JobSpec,
        client: &mut Client,
        cluster: &ClusterStatus,
    ) -> Result<Vec<String>, Failure> {
        let mut warnings = Vec::new();
        let mut conditions = Vec::new();
        for job in self.after.iter().flat_map(|list| &list.0) {
            let job = job.resolve(client)?;
            let (lineage, tasks) = records::lineage(client, &job)?;
            conditions.extend(lineage.conditions_of_success(&tasks));
            warnings.extend(first_failure(&lineage, &tasks).map(|failed| {
                let label = failed.label();
                format!(
                    "job {label} did not succeed, so this job will wait until you run `rota retry {label}` \
                     and the retry succeeds"
                )
            }));
        }
        for job in self.after_any.iter().flat_map(|list| &list.0) {
            let job = job.resolve(client)?;
            let (lineage, tasks) = records::lineage(client, &job)?;
            conditions.extend(lineage.conditions_of_end(&tasks));
        }
        if !(self.after.is_empty() && self.after_any.is_empty()) {
            // The flags override a script's `--dependency`, as all flags override directives.
            spec.dependencies.terms = DependencyTerm::all_open(conditions);
            spec.dependencies.any = false;
        }
        if let Some(text) = &self.begin {
            spec.begin = Some(parse_begin(text, cluster).map_err(|failure| failure.at("--begin"))?);
        }
        if self.notify {
            let missing = NOTIFIED_EVENTS.map(String::from).into_iter();
            let missing: Vec<String> = missing.filter(|event| !spec.mail.events.contains(event)).collect();
            spec.mail.events.extend(missing);
        }
        Ok(warnings)
    }
}

fn first_failure(lineage: &Lineage, tasks: &TaskIndices) -> Option<Job> {
    let mut jobs = lineage.latest_records(tasks).into_iter().map(|view| view.job);
    jobs.find(|job| job.ending().is_some() && !job.has_completed())
}

/// Reads a time on the site's clock, or in one of the forms of sbatch's `--begin`. A time of day that has
/// passed means tomorrow.
fn parse_begin(text: &str, cluster: &ClusterStatus) -> Result<Time, Failure> {
    let wall = timespec::wall_clock(&cluster.site.time_zone, output::now());
    let is_past = |time: Time| time + model::Span::minutes(1) < wall.now;
    let time = match timespec::parse_start(text, &wall) {
        Ok(time) if is_past(time) => {
            timespec::parse_start(&format!("tomorrow {text}"), &wall).unwrap_or(time)
        }
        Ok(time) => time,
        Err(failure) => slurm_compat::SlurmTimeFormat::from(&wall).parse_future(text).ok_or(failure)?,
    };
    if is_past(time) {
        let message = format!("{} is in the past", wall.format_time(time));
        return Err(Failure::new(Kind::Input, message).hint("remove --begin to start as soon as possible"));
    }
    Ok(time)
}

/// Makes the user's jobs that wait for the work of `retry` wait for its latest tries, and tells the user.
pub fn redirect_dependents(client: &mut Client, retry: JobId) -> Result<(), Failure> {
    let mut waiting =
        client.jobs(JobQuery { users: vec![protocol::socket::own_uid()], ..JobQuery::default() })?;
    waiting.retain(|view| view.job.is_pending() && !view.job.spec.dependencies.terms.is_empty());
    if waiting.is_empty() {
        return Ok(());
    }
    let lineage = client.lineage(retry)?;
    let mut redirected = Vec::new();
    for job in waiting.iter().map(|view| &view.job) {
        let Some(dependencies) = lineage.redirect(job) else { continue };
        let edit = JobAction::Edit(vec![JobEdit::Dependencies(dependencies)]);
        match client.control(vec![job.reference()], edit)?.pop() {
            None => redirected.push(job.label()),
            Some((_, failure)) => output::warn(
                PROGRAM_NAME,
                [format!("cannot make job {} wait for the retry: {failure}", job.label())],
            ),
        }
    }
    let (noun, verb) = if redirected.len() == 1 { ("job", "waits") } else { ("jobs", "wait") };
    if !redirected.is_empty() {
        let labels = join(redirected, ", ");
        let labels = model::text::shorten(&labels, 200);
        output::message(PROGRAM_NAME, format_args!("{noun} {labels} now {verb} for this retry"));
    }
    Ok(())
}
