//! The rows in which every page lists jobs.

use model::text::printable;
use model::{Job, JobView, Outcome, State, WallClock};
use views::words;

/// A job, as a list shows it.
pub(super) struct JobRow {
    pub id: u32,
    pub label: String,
    /// The address of the job's page.
    pub link: String,
    pub name: String,
    pub user: String,
    pub state: &'static str,
    /// The CSS class that gives the state its colour.
    pub tone: &'static str,
    pub gpus: String,
    pub detail: String,
    /// The time for which the job has waited or run, or the time at which it ended.
    pub time: String,
    pub is_app: bool,
}

/// Returns the CSS class that gives a job's state its colour.
fn tone(job: &Job) -> &'static str {
    match &job.state {
        State::Pending => "wait",
        State::Running(_) if job.is_paused() => "wait",
        State::Running(_) => "busy",
        State::Ended(ending) => match ending.outcome {
            Outcome::Completed => "good",
            Outcome::Cancelled { .. } | Outcome::Requeued | Outcome::Unknown => "quiet",
            Outcome::Failed
            | Outcome::TimedOut
            | Outcome::OutOfMemory
            | Outcome::NodeFailed
            | Outcome::MissedDeadline => "bad",
        },
    }
}

/// Returns the address of a job's page. The waiting tasks of an array are shown on the array's page.
pub(super) fn job_link(job: &Job) -> String {
    format!(
        "/jobs/{}",
        if job.folded_tasks().is_some() { job.submission_id().to_string() } else { job.label() }
    )
}

impl JobRow {
    pub fn of(view: &JobView, wall: &WallClock) -> Self {
        let job = &view.job;
        Self {
            id: job.id.0,
            label: model::text::excerpt(&job.label()).into(),
            link: job_link(job),
            name: printable(&words::name_with_parameters(view)).into(),
            user: job.owner.name.clone(),
            state: words::state(job),
            tone: tone(job),
            gpus: words::gpus_briefly(job).replace(model::Gpu::SIMULATED, ""),
            detail: crate::wording::in_gigabytes(&printable(&words::detail(view, wall))),
            time: match &job.state {
                State::Pending => wall.now.since(job.submitted_at).roughly().to_string(),
                State::Running(_) => job.elapsed(wall.now).roughly().to_string(),
                State::Ended(ending) => wall.format_time(ending.at),
            },
            is_app: job.is_app(),
        }
    }

    pub fn all<'a>(views: impl IntoIterator<Item = &'a JobView>, wall: &WallClock) -> Vec<Self> {
        views.into_iter().map(|view| Self::of(view, wall)).collect()
    }
}
