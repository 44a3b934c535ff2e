//! Implements `rota show`: all about one job, or the table of an array.

use std::collections::BTreeMap;
use std::path::Path;

use clap::Args;
use cli_core::output;
use cli_core::records::{self, TypedJob};
use cli_core::result_file::{self, JobResult};
use cli_core::task_rows::{program_of, read_rows};
use cli_core::{PROGRAM_NAME, Status, tail};
use model::text::{join, printable};
use model::{Failure, GitState, Job, JobMode, JobView, Kind, Parameter, Sweep, WallClock};
use protocol::{Client, JobQuery, JobScope, Lineage, TaskIndices};
use slurm_compat::pattern::log_path;
use textfile::shell::job_command;
use views::task_table::TaskTable;
use views::{json, words};

const LOG_LINES: usize = 10;

/// The arguments of `rota show`.
#[derive(Args)]
pub struct Show {
    /// The id of a job or a task [default: your latest job]. For a job array or a sweep, a table of its tasks
    /// is shown. If the job writes JSON to the file $ROTA_RESULT, that JSON is shown as the job's result
    job: Option<TypedJob>,
    /// Sort the table by this column, such as loss. To show the highest value first, put a minus before the
    /// name, such as -accuracy
    #[arg(long, value_name = "COLUMN", allow_hyphen_values = true)]
    sort: Option<String>,
    /// Print the table as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// A label, and what `rota show` says after it.
type Fact = (&'static str, Option<String>);

impl Show {
    pub fn run(self) -> Status {
        let mut client = Client::connect()?;
        let target = TypedJob::or_latest(self.job.as_ref(), &mut client)?;
        let (lineage, tasks) = records::lineage(&mut client, &target)?;
        let named = lineage.records().iter().find(|view| view.job.is_named_by(&target));
        let named = named.ok_or_else(|| records::no_such_job(&target))?;
        let is_whole_array =
            target.tasks.is_none() && named.job.array.as_ref().is_some_and(|array| array.id == target.id);
        if is_whole_array || tasks.len() > 1 {
            // A retry of some tasks is shown as the sweep that it belongs to.
            self.show_table(&mut client, &lineage, Some(&tasks).filter(|_| !is_whole_array))?;
        } else if self.csv || self.sort.is_some() {
            return Err(Failure::new(
                Kind::Input,
                format!("job {target} is a single job, so it has no table of tasks"),
            )
            .hint(
                "leave out --csv and --sort, which are for jobs with many tasks, such as a sweep (--param)",
            ));
        } else {
            self.show_job(&mut client, &lineage, named, tasks.first().copied().flatten())?;
        }
        Ok(0)
    }

    /// Prints the table of the latest tries of `only` these tasks, or else of all.
    fn show_table(
        &self,
        client: &mut Client,
        lineage: &Lineage,
        only: Option<&TaskIndices>,
    ) -> Result<(), Failure> {
        let first = &lineage.records()[0].job;
        let program = program_of(client, first)?;
        let no_sweep = Sweep::default();
        let sweep = program.as_ref().and_then(|program| program.sweep.as_ref()).unwrap_or(&no_sweep);
        let mut latest = lineage.latest();
        latest.retain(|index, _| only.is_none_or(|only| only.contains(index)));
        let may_read_logs = client.check_access(first.id).is_ok();
        let clock = output::clock();
        let mut table =
            TaskTable::new(sweep.names().collect(), read_rows(&latest, sweep, may_read_logs), clock.now);
        if let Some(key) = &self.sort {
            table.sort(key)?;
        }
        let command = program.as_ref().map(|program| job_command(&first.spec, program, None));
        let git = program.as_ref().and_then(|program| program.git.as_ref());
        if self.csv {
            output::data(table.csv());
        } else if self.json {
            output::json(&json::ArrayTable {
                job: first.submission_id().0,
                name: first.spec.name.clone(),
                command,
                work_dir: first.spec.work_dir.clone(),
                git: git.map(Into::into),
                tasks: table.json_tasks(),
            });
        } else {
            let summary = format!("{} ({}): {}", first.submission_id(), first.spec.name, table.summary());
            print_facts(
                [("Array", Some(summary)), ("Command", command)].into_iter().chain(code_facts(first, git)),
            );
            output::data(format!("\n{}", output::table(&table.text_rows())));
        }
        Ok(())
    }

    /// Prints all about one job, or about the task with this index.
    fn show_job(
        &self,
        client: &mut Client,
        lineage: &Lineage,
        view: &JobView,
        index: Option<u32>,
    ) -> Result<(), Failure> {
        let job = &view.job;
        let program = program_of(client, job)?;
        let mut view = view.clone();
        view.command = program.as_ref().map(|program| job_command(&job.spec, program, index));
        if let Some((sweep, index)) = program.as_ref().and_then(|program| program.sweep.as_ref()).zip(index) {
            let parameter =
                |(name, value): (&str, &str)| Parameter { name: name.into(), value: value.into() };
            view.parameters = sweep.names().zip(sweep.values(index)).map(parameter).collect();
        }
        let git = program.as_ref().and_then(|program| program.git.as_ref());
        let attempts = attempts(client, lineage, index)?;
        let result = result_file::read(job).unwrap_or_else(|failure| {
            output::warn(PROGRAM_NAME, [failure]);
            None
        });
        let last_lines = if tail::has_log(&view) {
            tail::last_lines(job, LOG_LINES).unwrap_or_default()
        } else {
            Vec::new()
        };
        let clock = output::clock();
        if self.json {
            output::json(&json::JobDetails {
                job: json::Job::new(&view, &clock),
                git: git.map(Into::into),
                attempts: attempts.iter().map(|attempt| json::Job::new(attempt, &clock)).collect(),
                result: result.map(BTreeMap::from_iter),
                last_lines,
            });
            return Ok(());
        }
        print_facts(job_facts(&view, git, &attempts, result.as_ref(), &clock));
        if !last_lines.is_empty() {
            output::data(format!("\n{}\n", join(last_lines.iter().map(|line| printable(line)), "\n")));
        }
        Ok(())
    }
}

/// Returns every attempt at the task in order: those that were requeued, and those of retries.
fn attempts(client: &mut Client, lineage: &Lineage, index: Option<u32>) -> Result<Vec<JobView>, Failure> {
    let is_this_task =
        |job: &&Job| job.array.iter().zip(index).all(|(array, index)| array.indices().contains(index));
    let jobs =
        lineage.records().iter().map(|view| &view.job).filter(is_this_task).map(Job::reference).collect();
    let mut attempts =
        client.jobs(JobQuery { scope: JobScope::ALL_TIME, jobs, attempts: true, ..JobQuery::default() })?;
    attempts.sort_by_key(|view| (view.job.submission_id(), view.job.restarts));
    Ok(attempts)
}

fn job_facts(
    view: &JobView,
    git: Option<&GitState>,
    attempts: &[JobView],
    result: Option<&JobResult>,
    clock: &WallClock,
) -> Vec<Fact> {
    let job = &view.job;
    let non_empty = |text: String| Some(text).filter(|text| !text.is_empty());
    let state = join(
        [Some(words::state(job).into()), non_empty(words::detail(view, clock))].into_iter().flatten(),
        ": ",
    );
    let parameters = join(view.parameters.iter().map(|each| format!("{}={}", each.name, each.value)), " ");
    let has_log = job.spec.mode == JobMode::Batch && job.run().is_some();
    let mut facts = vec![
        ("Job", Some(format!("{} ({}), {}'s", job.label(), job.spec.name, job.owner.name))),
        ("State", Some(state)),
        ("Parameters", non_empty(parameters)),
        ("Command", view.command.clone().or_else(|| non_empty(job.spec.submit_line.clone()))),
    ];
    facts.extend(code_facts(job, git));
    facts.push(("Resources", Some(words::resources(job))));
    facts.push(("GPUs", (!job.gpus().is_empty()).then(|| model::GpuRef::describe_all(job.gpus()))));
    facts.push(("Submitted", Some(clock.format_time(job.submitted_at))));
    for (number, attempt) in (1..).zip(attempts) {
        facts.push((
            if number == 1 { "Attempts" } else { "" },
            Some(format!("{number}. {}", describe_attempt(&attempt.job, clock))),
        ));
    }
    let fields = result.map(|fields| join(fields.iter().map(|(name, value)| format!("{name}={value}")), " "));
    facts.push(("Result", fields));
    facts.push(("Log", has_log.then(|| output::abbreviate_home(Path::new(&log_path(job, false))))));
    facts
}

/// Returns the facts that say which code a job ran, and with which software.
fn code_facts(job: &Job, git: Option<&GitState>) -> [Fact; 3] {
    let commit = git.map(|git| {
        let branch = git.branch.as_ref().map(|branch| format!(" on {branch}")).unwrap_or_default();
        let tree = if git.is_dirty { "dirty: there were uncommitted changes" } else { "clean" };
        format!("{}{branch}, {tree}", git.commit)
    });
    let mut software = job.spec.software.flags();
    if software.is_empty() {
        software.extend(
            job.spec.environments.iter().map(|used| output::abbreviate_home(Path::new(&used.folder))),
        );
    }
    [
        ("Folder", Some(output::abbreviate_home(Path::new(&job.spec.work_dir)))),
        ("Commit", commit),
        ("Software", (!software.is_empty()).then(|| software.join(" "))),
    ]
}

/// Describes an attempt, such as "job 7, started Thu 31 Dec 14:02, 5m: failed".
fn describe_attempt(job: &Job, clock: &WallClock) -> String {
    let run = job
        .started_at()
        .map(|at| format!(", started {}, {}", clock.format_time(at), job.elapsed(clock.now).roughly()));
    format!("job {}{}: {}", job.label(), run.unwrap_or_default(), words::state(job))
}

fn print_facts(facts: impl IntoIterator<Item = Fact>) {
    let rows: Vec<Vec<String>> =
        facts.into_iter().filter_map(|(label, text)| Some(vec![label.into(), text?])).collect();
    output::data(output::table(&rows));
}
