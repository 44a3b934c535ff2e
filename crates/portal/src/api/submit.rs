//! Submits jobs, and previews them. Both are tasks that run as the visitor, whose files and software they
//! need.

use model::Failure;
use model::text::join;
use views::json::{DryRun, JobPreview, Queued, RunAnswer};
use views::request::{RunCommand, SubmitJob};
use views::task::{PreviewJob, PreviewedJob};

use super::apps::INSTALL_TIMEOUT;
use crate::context::{RequestContext, TASK_TIMEOUT};
use crate::response::{Json, JsonResult};

pub(crate) fn submit(context: &mut RequestContext, form: SubmitJob) -> JsonResult<Queued> {
    context.run_task(form, INSTALL_TIMEOUT).map(Json)
}

pub(crate) fn run(context: &mut RequestContext, request: RunCommand) -> JsonResult<RunAnswer> {
    context.run_task(request, INSTALL_TIMEOUT).map(Json)
}

/// Shows a form's script and what the job would get.
pub(crate) fn preview(
    context: &mut RequestContext,
    form: Result<SubmitJob, Failure>,
) -> JsonResult<JobPreview> {
    let previewed = form.and_then(|form| context.run_task(PreviewJob(form), TASK_TIMEOUT));
    as_preview(context, previewed)
}

/// Shows the command of each task, and what each would get.
pub(crate) fn preview_run(
    context: &mut RequestContext,
    request: Result<RunCommand, Failure>,
) -> JsonResult<JobPreview> {
    let previewed = request.and_then(|request| {
        // A dry run fetches the image, which must not happen while its name is being typed.
        if request.software.container.is_some() {
            let summary = "The job will be checked when you submit it, because its container image must be \
                downloaded first.";
            return Ok(PreviewedJob { script: None, outcome: Ok(summary.into()), warnings: Vec::new() });
        }
        let RunAnswer::DryRun(DryRun { mut commands, tasks, summary, warnings, .. }) =
            context.run_task(RunCommand { dry_run: true, ..request }, TASK_TIMEOUT)?
        else {
            return Err(Failure::new(model::Kind::System, "the dry run returned an unexpected response")
                .hint("this is a bug in Rota; please tell an administrator"));
        };
        if commands.len() > 1 && tasks as usize > commands.len() {
            commands.push(format!("and {} more", tasks as usize - commands.len()));
        }
        Ok(PreviewedJob { script: Some(join(commands, "\n")), outcome: Ok(summary), warnings })
    });
    as_preview(context, previewed)
}

/// Builds the answer. A job that would be refused is still a successful preview.
fn as_preview(context: &RequestContext, previewed: Result<PreviewedJob, Failure>) -> JsonResult<JobPreview> {
    let PreviewedJob { script, outcome, warnings } = previewed.unwrap_or_else(|failure| PreviewedJob {
        script: None,
        outcome: Err(failure),
        warnings: Vec::new(),
    });
    Ok(Json(JobPreview {
        script,
        warnings: context.reword_all(warnings),
        refusal: outcome.clone().err().map(|failure| context.reword(failure).into()),
        summary: context.reword_all(Vec::from_iter(outcome.ok())).pop(),
    }))
}
