//! `rota portal-task`, which carries out one of the portal's tasks as the user whom the daemon started it as.
//!
//! `views::task` lists the tasks, and `protocol::user_command` describes the streams.

mod commands;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use cli_core::Status;
use model::{Failure, OrFail};
use portal_tasks::{arrays, editor, files, submit};
use protocol::user_command::{read_request, write_result};
use views::json::Done;
use views::request::ReadFile;
use views::task::{AnyTask, Task};

/// Reads a task from the standard input, carries it out, and writes its result to the standard output.
pub fn run() -> Status {
    let output = take_standard_output()?;
    let task = read_request(&mut io::stdin().lock())?;
    match task {
        AnyTask::SubmitJob(task) => answer(output, *task, submit::submit_job),
        AnyTask::PreviewJob(task) => answer(output, *task, submit::preview_job),
        AnyTask::ListTasks(task) => answer(output, *task, arrays::list_tasks),
        AnyTask::ExportTasks(task) => answer(output, *task, arrays::export_tasks),
        AnyTask::RunCommand(task) => answer(output, *task, crate::cli::jobs::run::api::run_command),
        AnyTask::RetryJob(task) => answer(output, *task, commands::retry_job),
        AnyTask::AskForSupport(task) => answer(output, *task, commands::ask_for_support),
        AnyTask::ListApps(task) => answer(output, *task, commands::list_apps),
        AnyTask::StartApp(task) => answer(output, *task, commands::start_app),
        AnyTask::OpenApp(task) => answer(output, *task, commands::open_app),
        AnyTask::ListFolder(task) => answer(output, *task, files::list_folder),
        AnyTask::MakeFolder(task) => answer(output, *task, files::make_folder),
        AnyTask::ReadFile(task) => send_file(output, &task),
        AnyTask::WriteFile(task) => answer(output, *task, files::write_file),
        AnyTask::RemoveFile(task) => answer(output, *task, files::remove_file),
        AnyTask::MoveFile(task) => answer(output, *task, files::move_file),
        AnyTask::ReadText(task) => answer(output, *task, editor::read_text),
        AnyTask::WriteText(task) => answer(output, *task, editor::write_text),
        AnyTask::ClearCache(task) => answer(output, *task, commands::clear_cache),
        AnyTask::ListAttempts(task) => answer(output, *task, commands::list_attempts),
        AnyTask::DismissAttempt(task) => answer(output, *task, commands::dismiss_attempt),
        AnyTask::ExplainAttempt(task) => answer(output, *task, commands::explain_attempt),
        AnyTask::ListSoftware(task) => answer(output, *task, commands::list_software),
        AnyTask::CreateEnvironment(task) => answer(output, *task, commands::create_environment),
        AnyTask::RemoveEnvironment(task) => answer(output, *task, commands::remove_environment),
        AnyTask::ListWorkspaces(task) => answer(output, *task, commands::list_workspaces),
        AnyTask::CreateWorkspace(task) => answer(output, *task, commands::create_workspace),
        AnyTask::StopWorkspace(task) => answer(output, *task, commands::stop_workspace),
        AnyTask::RemoveWorkspace(task) => answer(output, *task, commands::remove_workspace),
        AnyTask::ListMounts(task) => answer(output, *task, commands::list_mounts),
        AnyTask::AddMount(task) => answer(output, *task, commands::add_mount),
        AnyTask::RemoveMount(task) => answer(output, *task, commands::remove_mount),
        AnyTask::ShowStorage(task) => answer(output, *task, commands::show_storage),
        AnyTask::ListVersions(task) => answer(output, *task, commands::list_versions),
        AnyTask::RestoreVersion(task) => answer(output, *task, commands::restore_version),
    }
}

/// Returns the stream that leads to the portal, and points the standard output at the standard error instead.
/// So nothing that a program such as pip prints can get mixed into the result.
fn take_standard_output() -> Result<File, Failure> {
    let action = || "redirect the output";
    let output = io::stdout().as_fd().try_clone_to_owned().or_cannot(action)?;
    nix::unistd::dup2_stdout(io::stderr()).or_cannot(action)?;
    Ok(output.into())
}

/// Carries out a task and writes its result. The signature holds each handler to the task's type of answer.
fn answer<T: Task>(mut output: File, task: T, handler: fn(T) -> Result<T::Answer, Failure>) -> Status {
    let result = handler(task);
    write_result(&mut output, &result)?;
    Ok(result.is_err().into())
}

/// Writes the result of opening a file, and then the file's content. The exit status says whether all of the
/// content was sent.
fn send_file(mut output: File, task: &ReadFile) -> Status {
    match files::open_file(task) {
        Ok(mut file) => {
            write_result(&mut output, &Ok(Done {}))?;
            io::copy(&mut file, &mut output).or_cannot(|| format!("read {}", task.path))?;
            Ok(0)
        }
        Err(failure) => {
            write_result::<Done>(&mut output, &Err(failure))?;
            Ok(1)
        }
    }
}
