//! Implements `rota run --dry-run`.

use cli_core::{PROGRAM_NAME, output};
use model::text::{count, printable};
use model::{Bytes, Failure};
use protocol::Client;
use textfile::shell::command_line;
use views::json::{DryRun, Timestamp};
use views::words;

use super::prepare::PreparedJob;

/// The most tasks whose commands are listed.
const MAX_COMMANDS: usize = 100;

/// Asks the daemon what would become of the job.
pub(super) fn ask(client: &mut Client, prepared: PreparedJob) -> Result<DryRun, Failure> {
    let PreparedJob { submission, options, .. } = prepared;
    let program = &submission.program;
    let script = submission.spec.command.as_deref().filter(|_| program.script.is_some()).map(Bytes::from);
    let command_of = |task| command_line(script.iter().chain(&program.arguments_of(task)));
    let commands = match (&submission.array, &program.sweep) {
        (Some(array), Some(_)) => {
            array.tasks.iter().take(MAX_COMMANDS).map(|task| command_of(Some(task))).collect()
        }
        _ => vec![command_of(None)],
    };
    let tasks = submission.array.as_ref().map(|array| array.tasks.len());
    let receipt = client.dry_run(submission)?;
    let view = &receipt.view;
    let job = &view.job;
    let start = match view.reason {
        None => "The job would start now.".into(),
        Some(_) => format!("The job would wait: {}.", words::detail(view, &output::clock())),
    };
    let subject = tasks.map_or("It".into(), |tasks| format!("Each of its {}", count(tasks, "task")));
    Ok(DryRun {
        name: job.spec.name.clone(),
        tasks: tasks.unwrap_or(1),
        commands,
        work_dir: job.spec.work_dir.clone(),
        partition: job.resources.partition.clone(),
        gpus: job.resources.gpu_count(),
        cpus: job.resources.cpus,
        memory_mib: job.resources.memory.0,
        time_limit_seconds: job.resources.time_limit.whole_seconds(),
        starts_now: view.reason.is_none(),
        expected_start: view.reason.as_ref().and(view.expected_start).and_then(Timestamp::new),
        summary: format!("{start} {subject} gets {}.", words::resources(job)),
        warnings: [options.warnings.warnings, receipt.notes].concat(),
    })
}

pub(super) fn print(dry_run: &DryRun, as_json: bool) {
    if as_json {
        return output::json(dry_run);
    }
    output::warn(PROGRAM_NAME, &dry_run.warnings);
    for command in &dry_run.commands {
        output::line(printable(command));
    }
    if dry_run.commands.len() == MAX_COMMANDS && dry_run.tasks as usize > MAX_COMMANDS {
        output::line(format_args!("and {} more", dry_run.tasks as usize - MAX_COMMANDS));
    }
    output::line(&dry_run.summary);
    output::message(PROGRAM_NAME, "this was a dry run, so no job was submitted");
}
