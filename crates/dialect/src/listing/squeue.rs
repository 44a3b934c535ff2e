//! `squeue`.

use model::{Failure, JobView, StepId};

use super::facts::{JobState, unfold};
use super::layout::{Field, Layout, sort};
use super::squeue_fields::{JOB_FIELDS, STEP_FIELDS};
use super::{Context, Filter};
use crate::options::Scanned;

const JOBS: &str = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
const JOBS_LONG: &str = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R";
const JOBS_START: &str = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R";
const JOB_STATES: &str = "%.18i %.2t";
const STEPS: &str = "%.15i %.8j %.9P %.8u %.9M %N";

/// `views` are the jobs that the filter's ids and users name, with their steps for `--steps`.
pub fn render(
    scanned: &Scanned,
    filter: &Filter,
    mut views: Vec<JobView>,
    context: &Context,
) -> Result<String, Failure> {
    let expecting = scanned.has("start") && filter.states.is_empty();
    views.retain(|view| {
        filter.keeps(&view.job) && (!expecting || JobState::of(&view.job) == JobState::PENDING)
    });
    views.sort_by_cached_key(|view| (view.job.submission(), view.job.task().unwrap_or(u32::MAX)));
    let heading = !scanned.has("noheader");
    let date = if scanned.has("long") && heading {
        context.clock.heading(context.clock.now) + "\n"
    } else {
        String::new()
    };

    if scanned.has("steps") {
        let wanted = |view: &JobView, step| {
            filter.jobs.is_empty()
                || filter
                    .jobs
                    .iter()
                    .any(|job| view.job.answers_to(job) && job.step.is_none_or(|id| id == step))
        };
        let steps = views.iter().flat_map(|view| {
            let live = view.steps.iter().filter(move |step| {
                step.end.is_none() && step.id != StepId::Command && wanted(view, step.id)
            });
            live.map(|step| (view.job.clone(), step.clone()))
        });
        let steps = Vec::from_iter(steps);
        let rows = sort(&steps, scanned.value("sort").unwrap_or("P,i"), STEP_FIELDS, context)?;
        return Ok(date + &layout(scanned, STEPS, STEP_FIELDS)?.table(rows, heading, context));
    }
    let (format, order) = match () {
        () if scanned.has("start") => (JOBS_START, "S"),
        () if scanned.has("only-job-state") => (JOB_STATES, "i"),
        () if scanned.has("long") => (JOBS_LONG, "P,t,-Q"),
        () => (JOBS, "P,t,-Q"),
    };
    let views = unfold(views, &filter.jobs, scanned.has("array"));
    let rows = sort(&views, scanned.value("sort").unwrap_or(order), JOB_FIELDS, context)?;
    Ok(date + &layout(scanned, format, JOB_FIELDS)?.table(rows, heading, context))
}

/// The last of `-o` and `-O` decides, so that either beats a variable.
pub(super) fn layout<T>(
    scanned: &Scanned,
    default: &str,
    fields: &'static [Field<T>],
) -> Result<Layout<T>, Failure> {
    let given = scanned.given.iter().rfind(|given| ["format", "Format"].contains(&given.option.key()));
    match given {
        Some(given) if given.option.key() == "Format" => Layout::by_names(given.text(), fields),
        given => Layout::by_letters(given.map_or(default, |given| given.text()), fields),
    }
}
