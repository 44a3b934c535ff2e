//! Implements `rota jobs`.

use std::collections::HashSet;
use std::io::IsTerminal;

use clap::{Args, ValueEnum};
use cli_core::output::{self, Progress};
use cli_core::records::TypedJob;
use cli_core::{PROGRAM_NAME, Status, users};
use model::text::{matches_pattern, shorten};
use model::{Failure, Job, JobView, Kind, Outcome, Time, Uid, WallClock};
use protocol::{Client, JobQuery, JobScope, JobSearch};
use views::words;

const MAX_NAME_CHARS: usize = 28;
/// The most characters of a command that are shown on a terminal.
const MAX_COMMAND_CHARS: usize = 60;
const DEFAULT_ENDED: u32 = 20;

/// The arguments of `rota jobs`.
#[derive(Args)]
pub struct Jobs {
    /// Job ids to show, including other users' jobs
    jobs: Vec<TypedJob>,
    /// Show all users' jobs. This is the default for the user root
    #[arg(long, short = 'a')]
    all: bool,
    /// Show this user's jobs
    #[arg(long, short = 'u', conflicts_with = "all")]
    user: Option<String>,
    /// How many ended jobs to show [default: 20, or all of them with --since]
    #[arg(long, short = 'n', value_name = "N")]
    ended: Option<u32>,
    /// Only jobs that were waiting or running since this time, such as 7d, tue, yesterday or 2026-12-01
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only jobs in these states, separated by commas, such as waiting,running
    #[arg(long, value_name = "STATE", value_delimiter = ',', ignore_case = true)]
    state: Vec<StateFilter>,
    /// Only jobs with this name. A * matches any text
    #[arg(long)]
    name: Option<String>,
    /// Only jobs with this text in their name, folder, command or parameters
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    search: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum StateFilter {
    #[value(alias = "pending")]
    Waiting,
    Running,
    Completed,
    /// Ended without success, and was not cancelled. This includes timed-out and out-of-memory
    Failed,
    #[value(alias = "canceled")]
    Cancelled,
    #[value(alias = "timeout")]
    TimedOut,
    #[value(alias = "oom")]
    OutOfMemory,
}

impl StateFilter {
    fn includes(self, job: &Job) -> bool {
        let outcome = job.ending().map(|ending| ending.outcome);
        match self {
            Self::Waiting => job.is_pending(),
            Self::Running => job.is_running(),
            Self::Completed => job.has_completed(),
            Self::Failed => job.has_failed(),
            Self::Cancelled => job.was_cancelled(),
            Self::TimedOut => outcome == Some(Outcome::TimedOut),
            Self::OutOfMemory => outcome == Some(Outcome::OutOfMemory),
        }
    }
}

impl Jobs {
    pub fn run(self) -> Status {
        let mut client = Client::connect()?;
        let clock = output::clock();
        let since = self.since.as_ref().map(|text| views::usage::parse_since(text, &clock)).transpose();
        let since = since.map_err(|failure| failure.at("--since"))?.unwrap_or_default();
        if since > clock.now {
            let message = format!("--since: {} is in the future", clock.format_time(since));
            return Err(Failure::new(Kind::Input, message)
                .hint("give a past date with its year, or a length of time such as 30d"));
        }
        let mut views = self.find(&mut client, since)?;
        // The jobs that matter most come last, next to the prompt.
        views.sort_by_key(|view| {
            let job = &view.job;
            (job.ending().is_none(), job.is_pending(), job.submitted_at, job.submission_id(), job.task())
        });
        if self.json {
            output::json(&views.iter().map(|view| views::json::Job::new(view, &clock)).collect::<Vec<_>>());
        } else if !views.is_empty() {
            output::data(table(&views, &clock));
            point_out_unreachable_nodes(&mut client, &views)?;
        } else if self.name.is_some() {
            output::message(PROGRAM_NAME, "no job matches; use --search to find part of a name or a command");
        } else if self.is_filtered() {
            output::message(PROGRAM_NAME, "no job matches");
        } else {
            output::message(
                PROGRAM_NAME,
                "no jobs yet; run `rota run` to start a job, or add --all to see all users' jobs",
            );
        }
        Ok(0)
    }

    fn is_filtered(&self) -> bool {
        self.since.is_some() || !self.state.is_empty() || self.name.is_some() || self.search.is_some()
    }

    fn find(&self, client: &mut Client, since: Time) -> Result<Vec<JobView>, Failure> {
        let me = protocol::socket::own_uid();
        let mut users = users::uids(self.user.as_slice())?;
        users.extend((users.is_empty() && !self.all && me != Uid::ROOT).then_some(me));
        let query = JobQuery { commands: true, ..JobQuery::default() };
        let mut views = if !self.jobs.is_empty() {
            let jobs = TypedJob::resolve_all(&self.jobs, client)?;
            let found = client.jobs(JobQuery { scope: JobScope::ALL_TIME, jobs: jobs.clone(), ..query })?;
            if let Some(missing) = jobs.iter().find(|job| !found.iter().any(|view| view.job.is_named_by(job)))
            {
                return Err(cli_core::records::missing_job(client, missing));
            }
            found
        } else if self.is_filtered() {
            let mut live = client.jobs(JobQuery { users: users.clone(), ..query })?;
            let ended = self.search_ended(client, users.pop(), since)?;
            // A job that ended between the two questions is listed only once.
            let ended_ids: HashSet<_> = ended.iter().map(|view| view.job.id).collect();
            live.retain(|view| !ended_ids.contains(&view.job.id));
            [live, ended].concat()
        } else {
            client.jobs(JobQuery {
                scope: JobScope::Latest(self.ended.unwrap_or(DEFAULT_ENDED)),
                users,
                ..query
            })?
        };
        views.retain(|view| self.matches(view) && view.job.ending().is_none_or(|ending| ending.at >= since));
        Ok(views)
    }

    /// Goes back through the history, a page at a time, until it has as many matches as are shown.
    fn search_ended(
        &self,
        client: &mut Client,
        user: Option<Uid>,
        since: Time,
    ) -> Result<Vec<JobView>, Failure> {
        let is_live = |state: &StateFilter| matches!(state, StateFilter::Waiting | StateFilter::Running);
        let ended_states: Vec<StateFilter> =
            self.state.iter().copied().filter(|state| !is_live(state)).collect();
        if ended_states.is_empty() && !self.state.is_empty() {
            return Ok(Vec::new());
        }
        let default_max = if self.since.is_some() { u32::MAX } else { DEFAULT_ENDED };
        let max = self.ended.unwrap_or(default_max) as usize;
        // The daemon narrows the search by what it has an index for.
        let longest_part = self.name.iter().flat_map(|name| name.split('*')).max_by_key(|part| part.len());
        let mut search = JobSearch {
            user,
            since,
            name: longest_part.filter(|part| model::text::excerpt(part) == **part).unwrap_or_default().into(),
            completed: (!ended_states.is_empty() && !ended_states.contains(&StateFilter::Completed))
                .then_some(false),
            commands: true,
            before: None,
            max_count: JobSearch::MAX_RESULTS,
        };
        let mut progress = Progress::new(PROGRAM_NAME);
        let mut found = Vec::new();
        while found.len() <= max {
            let page = client.search(search.clone())?;
            let Some(oldest) = page.last() else { return Ok(found) };
            progress.update(|| format!("searched back to job {}", oldest.job.id));
            search.before = Some(oldest.job.id);
            found.extend(page.into_iter().filter(|view| self.matches(view)));
        }
        drop(progress);
        found.truncate(max);
        if self.ended.is_none() {
            output::message(
                PROGRAM_NAME,
                format_args!("showing the latest {max} ended jobs; use -n to show more"),
            );
        }
        Ok(found)
    }

    fn matches(&self, view: &JobView) -> bool {
        let job = &view.job;
        let has_text = |wanted: &String| {
            let wanted = wanted.to_lowercase();
            let parameters = view.parameters.iter().map(|each| format!("{}={}", each.name, each.value));
            let texts =
                [job.spec.name.clone(), job.spec.work_dir.clone()].into_iter().chain(view.command.clone());
            texts.chain(parameters).any(|text| text.to_lowercase().contains(&wanted))
        };
        (self.state.is_empty() || self.state.iter().any(|state| state.includes(job)))
            && self.name.iter().all(|pattern| matches_pattern(pattern, &job.spec.name))
            && self.search.iter().all(has_text)
    }
}

/// Says which of the machines with a listed job are unreachable, since such a job may have ended unseen.
fn point_out_unreachable_nodes(client: &mut Client, views: &[JobView]) -> Result<(), Failure> {
    let live = views.iter().filter(|view| view.job.ending().is_none());
    let nodes = std::collections::BTreeSet::from_iter(live.filter_map(|view| view.job.booked_node()));
    if nodes.is_empty() {
        return Ok(());
    }
    let cluster = client.overview(nodes.iter().map(|node| node.to_string()).collect())?;
    for node in nodes.into_iter().filter(|node| cluster.is_unreachable(node)) {
        output::message(
            PROGRAM_NAME,
            format_args!("{node} is unreachable, so the state of its jobs may be out of date"),
        );
    }
    Ok(())
}

/// Formats the jobs. A column that no job has a value for is left out.
fn table(views: &[JobView], clock: &WallClock) -> String {
    let max_command_chars = if std::io::stdout().is_terminal() { MAX_COMMAND_CHARS } else { usize::MAX };
    let me = protocol::socket::own_uid();
    let row = |view: &JobView| {
        let job = &view.job;
        let command = view.command.as_deref().filter(|_| job.owner.uid == me).unwrap_or_default();
        [
            job.label(),
            shorten(&job.spec.name, MAX_NAME_CHARS).into(),
            job.owner.name.clone(),
            words::state(job).into(),
            words::gpus_briefly(job),
            job.started_at().map_or("-".into(), |at| clock.format_time(at)),
            job.started_at().map_or("-".into(), |_| job.elapsed(clock.now).roughly().to_string()),
            words::parameters(&view.parameters),
            words::detail(view, clock),
            shorten(command, max_command_chars).into(),
        ]
    };
    let heading =
        ["JOB", "NAME", "USER", "STATE", "GPUS", "STARTED", "TIME", "PARAMETERS", "DETAIL", "COMMAND"];
    let rows: Vec<_> = views.iter().map(row).collect();
    let used: Vec<usize> =
        (0..heading.len()).filter(|column| rows.iter().any(|row| !row[*column].is_empty())).collect();
    let only_used = |row: [String; 10]| used.iter().map(|column| row[*column].clone()).collect();
    output::table(&[heading.map(String::from)].into_iter().chain(rows).map(only_used).collect::<Vec<_>>())
}
