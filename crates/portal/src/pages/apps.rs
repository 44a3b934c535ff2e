//! The page of the visitor's apps, and the page that waits until an app is ready.

use askama::Template;
use model::text::printable;
use model::{Failure, Kind, Site};
use protocol::app::AppShare;
use views::json::AvailableApp;
use views::request::{ByJob, NoFields};
use views::why::ExplainedJob;

use super::rows::JobRow;
use super::{Layout, PageResult, render};
use crate::api;
use crate::context::RequestContext;

#[derive(Template)]
#[template(path = "apps.html")]
struct AppsPage<'a> {
    layout: Layout,
    site: &'a Site,
    /// The visitor's waiting and running apps.
    own: Vec<JobRow>,
}

pub(crate) fn page(context: &mut RequestContext, _: NoFields) -> PageResult {
    let snapshot = context.overview([])?;
    let visitor = context.visitor()?;
    let jobs = api::jobs::queue(context, Some(visitor.uid), None)?;
    render(AppsPage {
        layout: Layout::new(context, &snapshot, "Apps")?,
        site: &snapshot.cluster.site,
        own: JobRow::all(jobs.iter().filter(|view| view.job.is_app()), &snapshot.wall),
    })
}

#[derive(Template)]
#[template(path = "private/apps.html")]
struct CataloguePart {
    apps: Vec<AvailableApp>,
}

/// Renders the apps that can be started, with JupyterLab first. The list is private, because people can
/// define apps of their own.
pub(crate) fn catalogue_part(context: &mut RequestContext, request: NoFields) -> PageResult {
    let mut apps = api::apps::list(context, request)?.0.available;
    apps.sort_by_key(|app| app.name != "jupyterlab");
    render(CataloguePart { apps })
}

#[derive(Template)]
#[template(path = "private/shares.html")]
struct SharesPart {
    /// The shares of the visitor's own apps.
    given: Vec<AppShare>,
    /// The apps that others have shared with the visitor.
    received: Vec<AppShare>,
}

pub(crate) fn shares_part(context: &mut RequestContext, _: NoFields) -> PageResult {
    let visitor = context.visitor()?.uid;
    let (given, received) =
        context.client()?.app_shares()?.into_iter().partition(|share| share.owner.uid == visitor);
    render(SharesPart { given, received })
}

#[derive(Template)]
#[template(path = "opening.html")]
struct OpeningPage {
    layout: Layout,
    row: JobRow,
    /// The stage is 0 while the app's job waits, and 1 while the app starts. It is `None` once the job has
    /// ended.
    stage: Option<usize>,
    /// The explanation of how the job stands.
    lines: Vec<String>,
}

/// Renders the page that shows an app's progress. Its script goes on to the app once the app answers.
pub(crate) fn opening_page(context: &mut RequestContext, request: ByJob) -> PageResult {
    let snapshot = context.overview([])?;
    let view = context.job_record(&request.job.value)?;
    if !view.job.is_app() || view.job.owner.uid != context.visitor()?.uid {
        return Err(Failure::new(Kind::Denied, format!("job {} is not one of your apps", view.job.label()))
            .hint("run `rota app list` to see your apps"));
    }
    let explained = ExplainedJob::fetch(context.client()?, view, &snapshot.cluster, &snapshot.wall)?;
    let view = &explained.view;
    render(OpeningPage {
        layout: Layout::new(context, &snapshot, "Apps")?,
        row: JobRow::of(view, &snapshot.wall),
        stage: view.job.ending().is_none().then_some(view.job.is_running().into()),
        lines: explained
            .lines_for_page()
            .into_iter()
            .map(|line| crate::wording::in_gigabytes(&printable(line)))
            .collect(),
    })
}
