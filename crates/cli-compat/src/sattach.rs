//! Implements `sattach`.

use cli_core::interactive::viewers::{self, ViewOptions};
use cli_core::output;
use model::text::{excerpt, join};
use model::{Failure, JobRef, Kind, StepId};
use protocol::JobQuery;

use crate::{Invocation, Status};

pub fn sattach(call: &Invocation) -> Status {
    let unnamed = || {
        Failure::new(Kind::Input, "sattach requires exactly one job step")
            .hint("for example, run `sattach 12.0`; run `squeue --steps` to list the steps")
    };
    let [operand] = &call.scanned.operands[..] else { return Err(unnamed().into()) };
    let wanted: JobRef = operand.parse()?;
    let Some(step_id @ StepId::Number(_)) = wanted.step else { return Err(unnamed().into()) };
    let query = JobQuery { jobs: vec![wanted.clone()], steps: true, ..JobQuery::default() };
    let views = call.connect()?.jobs(query)?;
    let mut steps = views.iter().flat_map(|view| view.steps.iter().map(move |step| (&view.job, step)));
    let (job, step) = steps
        .find(|(job, step)| job.is_running() && step.id == step_id && step.end.is_none())
        .ok_or_else(|| Failure::new(Kind::NoSuchJob, format!("step {wanted} is not running")))?;

    if call.scanned.has("layout") {
        let node = job.nodes().next().unwrap_or_default();
        output::data(format!(
            "Job step layout:\n\t{0} tasks, 1 nodes ({node})\n\n\tNode 0 ({node}), {0} task(s): {1}\n",
            step.tasks,
            join(0..step.tasks, " ")
        ));
        return Ok(0);
    }
    let rank = |option: &str| {
        let parse = |text: &str| {
            text.parse().ok().filter(|rank| *rank < step.tasks).ok_or_else(|| {
                let message = format!("--{option}={} is not a task of this step", excerpt(text));
                Failure::new(Kind::Input, message)
                    .hint(format!("the tasks are numbered from 0 to {}", step.tasks - 1))
            })
        };
        call.scanned.value(option).map(parse).transpose()
    };
    let options = ViewOptions {
        input_to: rank("input-filter")?,
        output_of: rank("output-filter")?,
        errors_of: rank("error-filter")?,
        has_labels: call.scanned.has("label"),
    };
    Ok(viewers::attach(job, step, options)?)
}
