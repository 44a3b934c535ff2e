//! Listing, starting, opening and sharing apps. Most of these are tasks that run as the visitor.

use std::time::Duration;

use model::{Failure, JobId, Kind};
use protocol::Request;
use views::json::{AppList, Done, PortalAppLink, Queued};
use views::request::{ByJob, NoFields, ShareApp, StartApp};
use views::task::{ListApps, OpenApp};

use crate::app_origins;
use crate::context::{RequestContext, TASK_TIMEOUT};
use crate::response::{Json, JsonResult};

/// The time allowed for queueing a job, which may first have to install an app or to fetch an image.
pub(super) const INSTALL_TIMEOUT: Duration = Duration::from_secs(900);
/// The time for which one request waits for an app to answer. It is shorter than a proxy's own timeout.
const LINK_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) fn list(context: &mut RequestContext, _: NoFields) -> JsonResult<AppList> {
    context.run_task(ListApps, TASK_TIMEOUT).map(Json)
}

pub(crate) fn start(context: &mut RequestContext, request: StartApp) -> JsonResult<Queued> {
    context.run_task(request, INSTALL_TIMEOUT).map(Json)
}

pub(crate) fn share(context: &mut RequestContext, request: ShareApp) -> JsonResult<Done> {
    set_shared(context, request, true)
}

pub(crate) fn unshare(context: &mut RequestContext, request: ShareApp) -> JsonResult<Done> {
    set_shared(context, request, false)
}

fn set_shared(context: &mut RequestContext, request: ShareApp, is_shared: bool) -> JsonResult<Done> {
    let ShareApp { job, user } = request;
    context.client()?.execute(Request::ShareApp { job: JobId(job), user: user.trim().into(), is_shared })?;
    Ok(Json(Done {}))
}

/// Waits a while for an app to answer, and returns the link that reaches the app through the portal.
pub(crate) fn link(context: &mut RequestContext, request: ByJob) -> JsonResult<PortalAppLink> {
    let target = request.job.value;
    let visitor = context.visitor()?.uid;
    let shares = context.client()?.app_shares()?;
    let is_shared = shares.iter().any(|share| share.job == target.id && share.colleague.uid == visitor);
    if !is_shared {
        let job = context.job_record(&target)?.job;
        if job.owner.uid != visitor {
            return Err(Failure::new(Kind::Denied, format!("job {} belongs to {}", job.id, job.owner.name)));
        }
    }
    let direct = match context.run_task(OpenApp { job: target.id }, LINK_TIMEOUT) {
        Ok(link) => link,
        Err(failure) => {
            let ended = !is_shared && context.job_record(&target)?.job.ending().is_some();
            let has_timed_out = failure.kind == Kind::Busy;
            return if ended || has_timed_out {
                Ok(Json(PortalAppLink { url: None, ended }))
            } else {
                Err(failure)
            };
        }
    };
    let origin = app_origins::origin_of(&context.portal, &context.source.origin, direct.port)?;
    let path = direct.url.find("/app/").map_or("/", |start| &direct.url[start..]);
    Ok(Json(PortalAppLink { url: Some(format!("{origin}{path}")), ended: false }))
}
