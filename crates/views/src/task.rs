//! The tasks that the portal has run as a user, because they need the user's files or environment.
//!
//! The portal has no rights of its own. For each task the daemon starts `rota portal-task` as the user, which
//! reads one [`AnyTask`] and writes one `Result<Answer, Failure>`. `protocol::user_command` carries both.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::json;
use crate::request::{
    AddMount, AskForSupport, ClearCache, CreateEnvironment, CreateWorkspace, DismissAttempt, ListFolder,
    ListSoftware, ListTasks, ListVersions, MakeFolder, MoveFile, ReadFile, ReadText, RemoveEnvironment,
    RemoveFile, RemoveMount, RemoveWorkspace, RestoreVersion, RetryJob, RunCommand, ShowStorage, StartApp,
    StopWorkspace, SubmitJob, Upload, WriteText,
};

/// A request that is carried out in a process of the user's own.
pub trait Task: Into<AnyTask> {
    /// The value that the task returns when it succeeds.
    type Answer: Serialize + DeserializeOwned;
    /// The environment that the task's process needs.
    const ENVIRONMENT: Environment;
}

/// The environment that a task's process is started in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Environment {
    /// The process gets only a few fixed variables, so it starts quickly.
    Plain,
    /// The process starts from a login shell, which knows the user's modules, conda and variables.
    Login,
}

/// Declares [`AnyTask`], and implements [`Task`] for each request with its answer and its environment.
macro_rules! tasks {
    ($($task:ident => $answer:ty, $environment:ident;)*) => {
        /// Any one of the tasks, in the form in which it is sent to the user's process.
        #[derive(Serialize, Deserialize)]
        pub enum AnyTask {
            $($task(Box<$task>),)*
        }

        $(
            impl From<$task> for AnyTask {
                fn from(task: $task) -> Self {
                    Self::$task(Box::new(task))
                }
            }

            impl Task for $task {
                type Answer = $answer;
                const ENVIRONMENT: Environment = Environment::$environment;
            }
        )*
    };
}

tasks! {
    SubmitJob => json::Queued, Login;
    PreviewJob => PreviewedJob, Login;
    RunCommand => json::RunAnswer, Login;
    RetryJob => json::Queued, Login;
    // The secrets that are masked in the message are the values of the login's variables.
    AskForSupport => json::SupportMessage, Login;

    ListTasks => TaskListing, Plain;
    ExportTasks => String, Plain;

    ListApps => json::AppList, Plain;
    StartApp => json::Queued, Login;
    OpenApp => json::AppLink, Plain;

    ListFolder => json::Folder, Plain;
    MakeFolder => json::Done, Plain;
    // The file's content follows the answer, on the same stream.
    ReadFile => json::Done, Plain;
    WriteFile => json::Done, Plain;
    RemoveFile => json::Done, Plain;
    MoveFile => json::Done, Plain;
    ReadText => json::FileText, Plain;
    WriteText => json::SavedText, Plain;

    ListSoftware => json::SoftwareList, Login;
    CreateEnvironment => json::NewEnvironment, Login;
    RemoveEnvironment => json::Done, Login;
    ListAttempts => Vec<json::Attempt>, Login;
    DismissAttempt => json::Done, Login;
    ExplainAttempt => json::Done, Login;

    ListWorkspaces => Vec<json::Workspace>, Login;
    CreateWorkspace => json::Done, Login;
    StopWorkspace => json::Done, Login;
    RemoveWorkspace => json::Done, Login;

    ListMounts => Vec<json::Mount>, Login;
    AddMount => json::Done, Login;
    RemoveMount => json::Done, Login;

    ShowStorage => json::Storage, Login;
    ClearCache => json::Done, Login;
    ListVersions => json::FileHistory, Login;
    RestoreVersion => json::Restored, Login;
}

/// A task that checks a job as far as that is possible without submitting it.
#[derive(Serialize, Deserialize)]
pub struct PreviewJob(pub SubmitJob);

/// The answer to [`PreviewJob`].
#[derive(Serialize, Deserialize)]
pub struct PreviewedJob {
    /// The script that would be submitted, if it could be written or read.
    pub script: Option<String>,
    /// A summary of when the job would start and what it would get, or the reason why it is refused.
    pub outcome: Result<String, model::Failure>,
    pub warnings: Vec<String>,
}

/// The answer to [`ListTasks`], both for the API and for the page.
#[derive(Serialize, Deserialize)]
pub struct TaskListing {
    pub page: json::TaskPage,
    /// The name of each column, by which the table can be sorted.
    pub columns: Vec<String>,
    /// The state and the cells of each task.
    pub rows: Vec<(model::TaskState, Vec<String>)>,
}

/// A task that returns the table of all the tasks of an array, as the text of a CSV file.
#[derive(Serialize, Deserialize)]
pub struct ExportTasks {
    pub job: model::JobId,
}

/// A task that lists the environments and workspaces that are being created, or that could not be created.
#[derive(Serialize, Deserialize)]
pub struct ListAttempts;

/// A task that keeps the whole reason why an attempt has failed. Only the portal has seen all of its output.
#[derive(Serialize, Deserialize)]
pub struct ExplainAttempt {
    pub name: String,
    pub error: String,
}

/// A task that lists the user's apps, and the apps that the user can start.
#[derive(Serialize, Deserialize)]
pub struct ListApps;

/// A task that waits until one of the user's apps answers, and returns its link.
#[derive(Serialize, Deserialize)]
pub struct OpenApp {
    /// The app's job.
    pub job: model::JobId,
}

/// A task that writes a file. The file's content follows the request, on the same stream.
#[derive(Serialize, Deserialize)]
pub struct WriteFile {
    /// This says where the file goes, and whether it may replace another.
    pub upload: Upload,
    /// The size of the content in bytes, by which an upload that broke off is told from a whole one.
    pub size: u64,
}

/// A task that lists the user's workspaces.
#[derive(Serialize, Deserialize)]
pub struct ListWorkspaces;

/// A task that lists the user's remote stores.
#[derive(Serialize, Deserialize)]
pub struct ListMounts;
