//! Implements `rota retry`.

use std::path::Path;

use clap::Args;
use cli_core::records::{self, TypedJob};
use cli_core::resources::Resources;
use cli_core::snapshot::CodeSnapshot;
use cli_core::{PROGRAM_NAME, Status, git, output, pipeline, result_file, sbatch_retry, submit};
use model::text::{count, join};
use model::{
    ArrayRequest, Dependencies, Failure, Job, JobRef, JobSpec, JobView, Kind, Outcome, Submission, TaskSet,
    VariableHashes,
};
use protocol::Client;
use user_env::variables;

use super::run;

/// The most variables that are named for each kind of difference.
const MAX_NAMED: usize = 40;

/// The arguments of `rota retry`.
#[derive(Args)]
pub struct Retry {
    /// The id of a job [default: your latest job]. The id of a job array retries all its tasks. The new job
    /// uses the same script and folder, but gets your current environment variables
    job: Option<TypedJob>,
    #[command(flatten)]
    only: TaskChoice,
    /// Print the new id as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    resources: Resources,
    /// The script's original arguments, as in `rota retry 12 -- --title "first run"`. Give them only if `rota
    /// retry` asks for them. That can happen if you submitted the job with Slurm's sbatch
    #[arg(last = true)]
    arguments: Vec<String>,
}

/// Which tasks are tried again. If neither flag is set, all of them are.
#[derive(Args, Clone, Copy)]
pub struct TaskChoice {
    /// Retry only the tasks that failed, and not the cancelled tasks
    #[arg(long)]
    pub failed: bool,
    /// Retry only the cancelled tasks. With --failed, retry both kinds
    #[arg(long)]
    pub cancelled: bool,
}

impl TaskChoice {
    /// Returns the chosen ones among the latest tries of `target`, or fails if they can't be tried again.
    fn apply(self, mut jobs: Vec<Job>, target: &JobRef) -> Result<Vec<Job>, Failure> {
        let refuse = |message: String, hint: &str| Err(Failure::new(Kind::Input, message).hint(hint));
        let cancelled: u32 = jobs.iter().filter(|job| job.was_cancelled()).map(Job::count).sum();
        if self.failed || self.cancelled {
            jobs.retain(|job| self.failed && job.has_failed() || self.cancelled && job.was_cancelled());
        }
        let leaves_cancelled = self.failed && !self.cancelled && cancelled > 0;
        if jobs.is_empty() {
            let what = if self.failed { "has failed" } else { "was cancelled" };
            let hint = match (leaves_cancelled, self.failed) {
                (true, _) => "use --cancelled to retry the cancelled tasks",
                (false, true) => "remove --failed to retry the whole job",
                (false, false) => "remove --cancelled to retry the whole job",
            };
            return refuse(format!("nothing in job {target} {what}"), hint);
        }
        if let Some(live) = jobs.iter().find(|job| job.ending().is_none()) {
            let hint = if live.run().is_some_and(|run| run.stopping.is_some()) {
                "the job is stopping; try again in a few seconds"
            } else {
                "wait for the job to end, cancel it, or add --failed to retry only the tasks that have failed"
            };
            let id = live.submission_id();
            let is_named = id == target.id || live.id == target.id;
            let role =
                if is_named { String::new() } else { format!(", the latest retry of job {},", target.id) };
            return refuse(format!("job {id}{role} has not ended"), hint);
        }
        if leaves_cancelled {
            let tasks = count(cancelled, "cancelled task");
            output::message(
                PROGRAM_NAME,
                format_args!("skipping {tasks}; add --cancelled to retry cancelled tasks too"),
            );
        }
        Ok(jobs)
    }
}

impl Retry {
    pub fn run(self) -> Status {
        let target = TypedJob::or_latest(self.job.as_ref(), &mut Client::connect()?)?;
        Ok(run::announce(&resubmit(&target, self.only, self.resources, &self.arguments)?, self.json))
    }
}

/// Warns if the `old` job ran out of memory or time, and the `new` job has no more of it.
fn describe_same_shortage(old: &Job, new: &Job) -> Option<String> {
    let (what, flag) = match old.ending()?.outcome {
        Outcome::OutOfMemory if new.resources.memory <= old.resources.memory => ("memory", "--mem"),
        // A job that resumes gets further with each try.
        Outcome::TimedOut
            if new.resources.time_limit <= old.resources.time_limit && old.spec.resume.is_none() =>
        {
            ("time", "--time")
        }
        _ => return None,
    };
    Some(format!(
        "job {} ran out of {what}, and the new job gets no more {what}; to give it more, use {flag}",
        old.label()
    ))
}

/// Submits an ended job again, with `resources` in place of those that it had. What waited for a task that
/// did not complete then waits for its new try.
pub fn resubmit(
    target: &JobRef,
    only: TaskChoice,
    resources: Resources,
    arguments: &[String],
) -> Result<JobView, Failure> {
    let mut client = Client::connect()?;
    let (lineage, named) = records::lineage(&mut client, target)?;
    let jobs: Vec<Job> = lineage.latest_records(&named).into_iter().map(|view| view.job).collect();
    if let Some(other) = jobs.iter().find(|job| job.owner.uid != protocol::socket::own_uid()) {
        return Err(Failure::new(
            Kind::Denied,
            format!(
                "job {target} belongs to {}, and a retry would run it under your user name",
                other.owner.name
            ),
        )
        .hint("you can retry only your own jobs; ask the job's owner to retry it"));
    }
    let jobs = only.apply(jobs, target)?;
    // The latest try has the resources that were chosen last.
    let first = jobs
        .iter()
        .rev()
        .max_by_key(|job| job.submission_id())
        .ok_or_else(|| records::no_such_job(target))?;

    let (old_spec, mut program) = match client.program(first.id) {
        Err(failure) if failure.kind == Kind::Unsupported => sbatch_retry::recover(first, arguments)?,
        Ok(_) if !arguments.is_empty() => {
            let message = format!(
                "job {target} can be retried only with its original arguments, so nothing was submitted"
            );
            return Err(Failure::new(Kind::Input, message).hint(
                "to change the command or a parameter, submit a new job with `rota run`; to repeat the job \
                 as it was, remove `--` and the arguments after it",
            ));
        }
        program => (JobSpec::clone(&first.spec), program?),
    };
    let first_variables = program.variables.take();
    // Running what has succeeded once more is new work, and has no say in how the old work has ended.
    program.retry_of = lineage.original().filter(|_| !jobs.iter().all(Job::has_completed));
    let redirects_dependents = program.retry_of.is_some();
    let indices = jobs
        .iter()
        .filter_map(|job| job.array.as_ref())
        .flat_map(|array| array.indices().iter().collect::<Vec<_>>());
    let tasks: TaskSet = indices.collect();
    let array = first.array.as_ref().map(|array| ArrayRequest {
        tasks: tasks.clone(),
        throttle: array.throttle,
        shape: Some(array.shape),
    });
    // Whatever the job waited for the first time is in the past.
    let mut spec = JobSpec { dependencies: Dependencies::default(), begin: None, deadline: None, ..old_spec };
    spec.request.reservation = None;
    resources.apply(&mut spec.request);
    let mut submission = Submission {
        spec,
        array,
        hold: false,
        process: protocol::inherited_process_settings(&program.export, None),
        program,
    };
    submit::unbuffer(&mut submission);
    if let Some(folder) = first.spec.result_stem.as_ref().and_then(|stem| Path::new(stem).parent()) {
        result_file::assign(&mut submission.spec, folder);
    }
    submit::prepare(&mut client, &mut submission)?;
    let mut remarks = describe_variables(first_variables, &submission, target);
    if let Some(snapshot) = CodeSnapshot::around(&submission.spec.work_dir)? {
        snapshot.set_variables(&mut submission.process.environment)?;
        remarks.push(format!(
            "the new job runs from the old snapshot {}, without your later edits; to include them, submit a \
             new job with --snapshot",
            snapshot.folder.display()
        ));
    } else {
        submission.program.git = git::state(&submission.spec.work_dir);
    }
    let receipt = submit::submit_prepared(&mut client, submission, PROGRAM_NAME)?;
    remarks.extend(jobs.iter().find_map(|old| describe_same_shortage(old, &receipt.view.job)));
    output::warn(PROGRAM_NAME, remarks);
    if !tasks.is_empty() {
        output::message(
            PROGRAM_NAME,
            format_args!(
                "retrying {}: {}",
                count(tasks.len(), "task"),
                model::text::excerpt(&tasks.to_string())
            ),
        );
    }
    if redirects_dependents
        && let Err(failure) = pipeline::redirect_dependents(&mut client, receipt.view.job.id)
    {
        output::warn(
            PROGRAM_NAME,
            [failure.at("jobs that depend on the old job might not wait for this retry")],
        );
    }
    Ok(receipt.view)
}

/// Describes how the new job's variables differ from those of the `first` job.
fn describe_variables(before: Option<VariableHashes>, new: &Submission, first: &JobRef) -> Vec<String> {
    let Some(before) = before else {
        return vec![format!(
            "the new job gets your current environment variables; the variables of job {first} were not \
             recorded"
        )];
    };
    let variables::Differences { changed, unset, new } =
        variables::differences(&before, &new.process.environment);
    let kinds = [
        (changed, format!("have a different value than in job {first}")),
        (unset, format!("were set in job {first}, but are not set now")),
        (new, format!("are set now, but were not set in job {first}")),
    ];
    let describe = |(names, difference): (Vec<String>, String)| {
        let more = (names.len() > MAX_NAMED).then(|| format!("and {} more", names.len() - MAX_NAMED));
        format!(
            "these environment variables {difference}: {}",
            join(names.into_iter().take(MAX_NAMED).chain(more), ", ")
        )
    };
    kinds.into_iter().filter(|(names, _)| !names.is_empty()).map(describe).collect()
}
