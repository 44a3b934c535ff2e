//! Reads what the table of an array shows of each task.

use std::collections::BTreeMap;

use model::text::count;
use model::{Failure, Job, JobView, Kind, Program, Sweep};
use protocol::Client;
use slurm_compat::pattern::is_shared_by_tasks;
use views::task_table::TaskRow;

use crate::output::{self, Progress};
use crate::{PROGRAM_NAME, result_file, tail};

/// Returns the job's program, or `None` if the job has none or the user may not see it.
pub fn program_of(client: &mut Client, job: &Job) -> Result<Option<Program>, Failure> {
    match client.program(job.id) {
        Err(failure) if matches!(failure.kind, Kind::Denied | Kind::Input) => Ok(None),
        Err(failure) if failure.kind == Kind::NotFound => {
            output::message(PROGRAM_NAME, failure.message);
            Ok(None)
        }
        program => program.map(Some),
    }
}

/// Reads each task's result, or else the last line of its log.
pub fn read_rows<'a>(
    latest: &BTreeMap<Option<u32>, &'a JobView>,
    sweep: &'a Sweep,
    may_read_logs: bool,
) -> Vec<TaskRow<'a>> {
    let mut progress = Progress::new(PROGRAM_NAME);
    let mut unreadable = Vec::new();
    let mut rows = Vec::new();
    for (index, view) in latest {
        progress.update(|| format!("reading results: {} of {} tasks done", rows.len(), latest.len()));
        let job = &view.job;
        let index = index.unwrap_or_default();
        // A task that is still running may be in the middle of writing its result.
        let result = result_file::read(job).unwrap_or_else(|failure| {
            unreadable.extend(job.ending().map(|_| failure));
            None
        });
        let has_own_log = !job.spec.stdout.as_deref().is_some_and(is_shared_by_tasks);
        let needs_line =
            may_read_logs && has_own_log && (result.is_none() || job.has_failed()) && tail::has_log(view);
        let last_line = needs_line.then(|| tail::last_lines(job, 1).ok()?.pop()).flatten();
        let last_line = last_line.or_else(|| job.ending()?.cause.clone());
        rows.push(TaskRow { index, job, values: sweep.values(index), result, last_line });
    }
    drop(progress);
    if let Some(first) = unreadable.first() {
        output::warn(
            PROGRAM_NAME,
            [format!("cannot read {}; the first error is: {first}", count(unreadable.len(), "result"))],
        );
    }
    rows
}
