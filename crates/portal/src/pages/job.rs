//! The page of one job, with why it waits or ended, its log, what it used, and what can be done about it.

use askama::Template;
use model::text::join;
use model::{Hold, Job, JobId, JobMode, JobRef, TaskState};
use protocol::ArrayQuery;
use protocol::portal::Visitor;
use serde::Deserialize;
use views::report::{Report, Row};
use views::request::{ListTasks, Parsed};
use views::why::ExplainedJob;

use super::job_details::{Advice, Details, Explanation};
use super::rows::JobRow;
use super::{Layout, PageResult, percent, render};
use crate::context::{RequestContext, SiteSnapshot};
use crate::wording::in_gigabytes;

/// The width of a chart in its own coordinates. The browser stretches the chart to fit.
const WIDTH: f32 = 240.0;
/// The height of a chart in its own coordinates.
const HEIGHT: f32 = 60.0;

#[derive(Template)]
#[template(path = "job.html")]
struct JobPage {
    layout: Layout,
    /// The job or the task that the page's address names.
    target: JobRef,
    row: JobRow,
    /// The array that the job is a task of.
    array: Option<JobId>,
    explanation: Explanation,
    may: AllowedActions,
    /// This is set if the job has a log that the visitor may read.
    log: Option<LogPanel>,
    charts: Vec<Chart>,
    advice: Option<Advice>,
    remarks: Vec<String>,
    details: Details,
}

impl JobPage {
    /// Returns whether the job would fail again without the resources that are advised.
    fn needs_more(&self) -> bool {
        self.advice.as_ref().is_some_and(|advice| advice.is_needed)
    }
}

/// The actions that the page offers to the visitor. The daemon decides again when one is asked for.
struct AllowedActions {
    /// The visitor may read the job's script and log.
    inspect: bool,
    /// The job is the visitor's app, and can be opened.
    open: bool,
    cancel: bool,
    hold: bool,
    release: bool,
    extend: bool,
    requeue: bool,
    /// The job can save its work and go to the back of the queue.
    make_room: bool,
    retry: bool,
    /// The job can be the model for a new job, or be waited for by one.
    build_on: bool,
}

impl AllowedActions {
    fn new(visitor: &Visitor, job: &Job) -> Self {
        let is_own = job.owner.uid == visitor.uid;
        let is_over = job.ending().is_some();
        let is_batch = !job.is_interactive();
        let inspect = is_own || visitor.is_administrator;
        let can_restart = inspect && is_batch && job.is_running() && job.spec.requeue != Some(false);
        Self {
            inspect,
            open: is_own && job.is_app() && !is_over,
            cancel: inspect && !is_over,
            hold: inspect && job.is_pending() && job.hold.is_none(),
            release: job
                .hold
                .is_some_and(|hold| visitor.is_administrator || (is_own && hold != Hold::Administrator)),
            extend: inspect && job.is_running(),
            requeue: can_restart && job.spec.resume.is_none(),
            make_room: can_restart && job.spec.resume.is_some(),
            retry: is_own && is_over && is_batch,
            build_on: is_own && is_batch,
        }
    }
}

struct LogPanel {
    /// This is true if the job writes its errors to a second file.
    has_errors_apart: bool,
}

/// The chart of one resource over the job's time.
struct Chart {
    row: Row,
    /// The percentage of the resource that was used, which is shown as a bar if there are no samples.
    part: Option<String>,
    /// The SVG path of the line. It has a gap wherever nothing was measured.
    line: String,
    /// The SVG path of the area below the line.
    area: String,
}

impl Chart {
    fn new(row: Row) -> Self {
        let step = WIDTH / row.series.len().max(1) as f32;
        let y = |part: Option<f32>| 1.0 + (HEIGHT - 2.0) * (1.0 - part.unwrap_or(0.0).clamp(0.0, 1.0));
        let points: Vec<(usize, Option<f32>)> = row.series.iter().copied().enumerate().collect();
        let mut line = String::new();
        let mut area = String::new();
        for segment in points.split(|(_, part)| part.is_none()).filter(|segment| !segment.is_empty()) {
            // Each point is drawn in the middle of its step, and the line runs level to the segment's two
            // edges.
            let (first_index, first_part) = segment[0];
            let (last_index, last_part) = segment[segment.len() - 1];
            let middles = join(
                segment
                    .iter()
                    .map(|(index, part)| format!("{:.1} {:.1}", (*index as f32 + 0.5) * step, y(*part))),
                " ",
            );
            let left = first_index as f32 * step;
            let right = (last_index + 1) as f32 * step;
            let path = format!("M{left:.1} {:.1} {middles} {right:.1} {:.1}", y(first_part), y(last_part));
            area += &format!("{path}V{HEIGHT}H{left:.1}z");
            line += &path;
        }
        let row = Row { asked: in_gigabytes(&row.asked), used: in_gigabytes(&row.used), ..row };
        Self { part: row.part.map(|part| percent(part.into(), 1.0)), row, line, area }
    }
}

/// The fields of a job's address. The others than `job` choose among the tasks of an array.
#[derive(Deserialize)]
pub(crate) struct JobAddress {
    job: Parsed<JobRef>,
    state: Option<TaskState>,
    from: Option<u32>,
    sort: Option<String>,
}

pub(crate) fn page(context: &mut RequestContext, address: JobAddress) -> PageResult {
    let JobAddress { job, state, from, sort } = address;
    let target = job.value;
    if target.tasks.is_none()
        && let Some(page) = context.client()?.array_page(ArrayQuery::first(target.id, 1))?
    {
        return super::array::page(context, &page, ListTasks { job: target.id.0, state, from, sort });
    }
    let record = context.job_record(&target)?;
    let snapshot = context.overview(record.job.nodes().map(String::from))?;
    let SiteSnapshot { cluster, wall } = &snapshot;
    let explained = ExplainedJob::fetch(context.client()?, record, cluster, wall)?;
    let view = &explained.view;
    let job = &view.job;
    let report = match job.run() {
        Some(_) => Some(Report::fetch(context.client()?, view.clone(), cluster, wall)?),
        None => None,
    };
    let may = AllowedActions::new(&context.visitor()?, job);
    render(JobPage {
        layout: Layout::new(context, &snapshot, "Jobs")?,
        target,
        row: JobRow::of(view, wall),
        array: job.array.as_ref().map(|array| array.id),
        explanation: Explanation::new(&explained, may.inspect),
        log: (may.inspect && job.spec.mode == JobMode::Batch).then(|| LogPanel {
            has_errors_apart: job.spec.stderr.is_some() && job.spec.stderr != job.spec.stdout,
        }),
        may,
        charts: report.iter().flat_map(|report| report.rows(wall)).map(Chart::new).collect(),
        advice: report.as_ref().and_then(Advice::of),
        remarks: report.iter().flat_map(|report| report.observations(wall)).collect(),
        details: Details::of(job, wall),
    })
}
