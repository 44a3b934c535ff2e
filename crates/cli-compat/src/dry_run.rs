//! Implements `--test-only`, which `sbatch` and `srun` share.

use cli_core::{output, submit};
use model::Submission;
use protocol::SubmitReceipt;
use slurm_compat::CommandError;

use crate::Invocation;

/// Reports when and where the job would start, and submits nothing.
pub(super) fn test_only(call: &Invocation, mut submission: Submission) -> Result<u8, CommandError> {
    submit::prepare(&mut call.connect()?, &mut submission)?;
    let SubmitReceipt { view, notes } = call.connect()?.dry_run(submission)?;
    let job = &view.job;
    let node = call.connect()?.outline()?.site.node.name;
    output::warn(call.program_name(), notes);
    let start = view
        .expected_start
        .or(job.spec.begin)
        .map_or("an unknown time".into(), |at| output::time_format().format(at));
    let cpus = job.resources.cpus;
    let partition = &job.resources.partition;
    output::message(
        call.program_name(),
        format_args!(
            "Job {} to start at {start} using {cpus} processors on nodes {node} in partition {partition}",
            job.id
        ),
    );
    Ok(0)
}
