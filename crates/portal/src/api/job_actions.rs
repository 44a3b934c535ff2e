//! What can be done to a job that has been submitted.

use model::{Failure, JobEdit, JobRef, JobView, Kind};
use protocol::{ArrayQuery, JobAction, JobQuery};
use views::json::{Done, Queued, SupportMessage};
use views::request::{ApplySuggestion, AskForSupport, ByJob, CancelJob, ExtendJob, RetryJob};
use views::why::edit_syntax;

use crate::context::{RequestContext, TASK_TIMEOUT};
use crate::response::{Json, JsonResult};

fn control(context: &mut RequestContext, job: JobRef, action: JobAction) -> JsonResult<Done> {
    match context.client()?.control(vec![job], action)?.pop() {
        Some((_, failure)) => Err(failure),
        None => Ok(Json(Done {})),
    }
}

pub(crate) fn cancel(context: &mut RequestContext, request: CancelJob) -> JsonResult<Done> {
    let target = request.job.value;
    if !(request.waiting || request.retries) {
        return control(context, target, JobAction::Cancel);
    }
    let client = context.client()?;
    let mut jobs = vec![target.clone()];
    if request.retries
        && let Some(page) = client.array_page(ArrayQuery::first(target.id, 0))?
    {
        jobs = page.submissions.into_iter().map(|id| JobRef { id, ..target.clone() }).collect();
    }
    let mut records = client.jobs(JobQuery { jobs, ..JobQuery::default() })?;
    records.retain(|view| !request.waiting || view.job.is_pending());
    // The waiting tasks come first, so that none starts in the place of a running one that is cancelled.
    records.sort_by_key(|view| !view.job.is_pending());
    let reference = |view: &JobView| match (view.job.reference(), &target.tasks) {
        (JobRef { id, tasks: Some(own), .. }, Some(named)) => {
            JobRef { id, tasks: Some(own.intersection(named)), step: None }
        }
        (whole, _) => whole,
    };
    let refusals = client.control(records.iter().map(reference).collect(), JobAction::Cancel)?;
    match refusals.into_iter().find(|(_, failure)| failure.kind != Kind::AlreadyEnded) {
        Some((_, failure)) => Err(failure),
        None => Ok(Json(Done {})),
    }
}

pub(crate) fn hold(context: &mut RequestContext, request: ByJob) -> JsonResult<Done> {
    // An administrator's hold on their own job is one that they can release as its owner.
    let releasable = context.job_record(&request.job.value)?.job.owner.uid == context.visitor()?.uid;
    control(context, request.job.value, JobAction::Hold { releasable })
}

pub(crate) fn requeue(context: &mut RequestContext, request: ByJob) -> JsonResult<Done> {
    control(context, request.job.value, JobAction::Requeue { hold: false })
}

pub(crate) fn yield_gpus(context: &mut RequestContext, request: ByJob) -> JsonResult<Done> {
    control(context, request.job.value, JobAction::Yield)
}

pub(crate) fn unblock(context: &mut RequestContext, request: ByJob) -> JsonResult<Done> {
    control(context, request.job.value, JobAction::Edit(vec![JobEdit::Dependencies(Default::default())]))
}

pub(crate) fn release(context: &mut RequestContext, request: ByJob) -> JsonResult<Done> {
    control(context, request.job.value, JobAction::Release)
}

pub(crate) fn extend(context: &mut RequestContext, request: ExtendJob) -> JsonResult<Done> {
    control(context, request.job.value, JobAction::Extend(request.by.value))
}

/// Makes the change that the visitor was shown, provided that the scheduler still suggests the same change.
pub(crate) fn apply_suggestion(context: &mut RequestContext, request: ApplySuggestion) -> JsonResult<Done> {
    let id = context.job_record(&request.job.value)?.job.id;
    let (view, explanation) = context.client()?.why(id)?;
    if let Some(suggestion) = explanation.suggestion
        && edit_syntax(&view.job, &suggestion.edit)
            .is_some_and(|syntax| syntax.sbatch_option == request.option)
    {
        return control(context, request.job.value, JobAction::Edit(vec![suggestion.edit]));
    }
    Err(Failure::new(
        Kind::Conflict,
        "the queue has changed, so the suggested change would no longer help the job to start",
    )
    .hint("reload the job's page to see the current situation"))
}

pub(crate) fn retry(context: &mut RequestContext, request: RetryJob) -> JsonResult<Queued> {
    let job = context.job_record(&request.job.value)?.job;
    if job.owner.uid != context.visitor()?.uid {
        let message =
            format!("job {} belongs to {}, and only its owner can resubmit it", job.label(), job.owner.name);
        return Err(Failure::new(Kind::Denied, message));
    }
    context.run_task(request, TASK_TIMEOUT).map(Json)
}

pub(crate) fn ask_for_support(
    context: &mut RequestContext,
    request: AskForSupport,
) -> JsonResult<SupportMessage> {
    context.run_task(request, TASK_TIMEOUT).map(Json)
}
