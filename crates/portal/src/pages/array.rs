//! The page of an array, with its counts and the table of its tasks. Its cost does not grow with the array.

use askama::Template;
use model::text::{count, printable};
use model::{ArrayPage, Failure, Hold, JobId, JobView, Kind, TaskCounts, TaskState};
use protocol::ArrayQuery;
use views::report::Report;
use views::request::ListTasks;
use views::task::TaskListing;
use views::why::ExplainedJob;

use super::job_details::{Advice, Details, Explanation};
use super::{Layout, PageResult, render};
use crate::context::{RequestContext, SiteSnapshot, TASK_TIMEOUT};
use crate::response::url_encode;

#[derive(Template)]
#[template(path = "array.html")]
struct ArrayTemplate {
    layout: Layout,
    /// The id under which the array was first submitted.
    target: JobId,
    name: String,
    counts: TaskCounts,
    /// The state that the table is narrowed to.
    chosen: Option<TaskState>,
    /// The address of the private part that has the table.
    table: String,
    waiting: Option<WaitingTasks>,
    /// The resources that the first of the failed tasks lacked.
    advice: Option<Advice>,
    details: Details,
    is_own: bool,
    may_change: bool,
}

/// What the first of the waiting tasks waits for.
struct WaitingTasks {
    /// The submission that the task belongs to, which may be a retry.
    submission: JobId,
    explanation: Explanation,
    hold: Option<Hold>,
}

impl ArrayTemplate {
    /// Returns words such as "3 failed tasks".
    fn tasks(&self, state: TaskState) -> String {
        count(self.counts.of(state), &format!("{} task", state.name()))
    }

    fn has(&self, state: TaskState) -> bool {
        self.counts.of(state) > 0
    }

    fn is_over(&self) -> bool {
        !self.has(TaskState::Waiting) && !self.has(TaskState::Running)
    }
}

/// Returns the CSS class that gives a state its colour.
fn tone(state: &TaskState) -> &'static str {
    match state {
        TaskState::Failed => "bad",
        TaskState::Running => "busy",
        TaskState::Waiting => "wait",
        TaskState::Completed => "good",
        TaskState::Cancelled => "quiet",
    }
}

/// Returns the query string that selects these tasks.
fn query_string(selection: &ListTasks) -> String {
    let state = selection.state.map_or("", TaskState::name);
    let sort = url_encode(selection.sort.as_deref().unwrap_or_default());
    format!("job={}&state={state}&from={}&sort={sort}", selection.job, selection.from.unwrap_or(0))
}

/// Renders the page. `first` is the page that has only the array's first task.
pub(super) fn page(context: &mut RequestContext, first: &ArrayPage, selection: ListTasks) -> PageResult {
    let snapshot = context.overview([])?;
    let SiteSnapshot { cluster, wall } = &snapshot;
    let visitor = context.visitor()?;
    let target = first.submissions.first().copied().unwrap_or(JobId(selection.job));
    let record = context.client()?.records_of_page(first)?.pop();
    let job = record
        .ok_or_else(|| {
            Failure::new(Kind::NoSuchJob, format!("there is no job {target}"))
                .hint("run `rota jobs` to see your jobs")
        })?
        .job;
    let is_own = job.owner.uid == visitor.uid;
    let may_change = is_own || visitor.is_administrator;

    let mut waiting = None;
    if let Some(view) = first_task(context, target, &first.counts, TaskState::Waiting)? {
        let explained = ExplainedJob::fetch(context.client()?, view, cluster, wall)?;
        let job = &explained.view.job;
        let explanation = Explanation::new(&explained, may_change);
        waiting = Some(WaitingTasks { submission: job.submission_id(), explanation, hold: job.hold });
    }
    let advice = match first_task(context, target, &first.counts, TaskState::Failed)? {
        Some(view) if is_own => Advice::of(&Report::fetch(context.client()?, view, cluster, wall)?),
        _ => None,
    };
    render(ArrayTemplate {
        layout: Layout::new(context, &snapshot, "Jobs")?,
        target,
        name: printable(&job.spec.name).into(),
        counts: first.counts,
        chosen: selection.state,
        table: format!("/parts/tasks?{}", query_string(&selection)),
        waiting,
        advice,
        details: Details::of_request(&job, wall),
        is_own,
        may_change,
    })
}

fn first_task(
    context: &mut RequestContext,
    array: JobId,
    counts: &TaskCounts,
    state: TaskState,
) -> Result<Option<JobView>, Failure> {
    if counts.of(state) == 0 {
        return Ok(None);
    }
    let query = ArrayQuery { states: vec![state], ..ArrayQuery::first(array, 1) };
    Ok(context.array_tasks(query)?.and_then(|mut records| records.pop()))
}

#[derive(Template)]
#[template(path = "private/tasks.html")]
struct TasksPart {
    listing: TaskListing,
    selection: ListTasks,
    can_sort: bool,
}

impl TasksPart {
    fn link(&self, from: Option<u32>, sort: Option<String>) -> String {
        let ListTasks { job, state, .. } = self.selection;
        format!("/jobs/{job}?{}", query_string(&ListTasks { job, state, from, sort }))
    }

    /// Returns the address that sorts by a column, or that reverses the order if it is sorted by that
    /// already.
    fn sort_link(&self, column: &str) -> String {
        let prefix = if self.selection.sort.as_deref() == Some(column) { "-" } else { "" };
        self.link(None, Some(format!("{prefix}{column}")))
    }

    /// Returns the value of `aria-sort` for a column.
    fn order(&self, column: &str) -> &'static str {
        match self.selection.sort.as_deref() {
            Some(key) if key == column => "ascending",
            Some(key) if key.strip_prefix('-') == Some(column) => "descending",
            _ => "none",
        }
    }
}

pub(crate) fn tasks_part(context: &mut RequestContext, selection: ListTasks) -> PageResult {
    let listing = context.run_task(selection.clone(), TASK_TIMEOUT)?;
    let counts = &listing.page.counts;
    let selected =
        selection.state.and_then(|state| counts.get(state.name()).copied()).unwrap_or(counts.values().sum());
    render(TasksPart { can_sort: selected <= ArrayQuery::MAX_TASKS, listing, selection })
}
