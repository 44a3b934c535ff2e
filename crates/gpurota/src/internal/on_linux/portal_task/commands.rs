//! The tasks that do what one of Rota's commands does. Each calls the same function as its command.

use std::num::NonZeroU32;
use std::path::Path;

use cli_core::job_flags::{EnvironmentFlags, JobFlags};
use cli_core::resources::{self, Resources};
use cli_host::storage;
use model::{Failure, Kind, Memory, Span};
use user_env::attempts;
use user_env::stores::{self, RemoteStore};
use views::json::{self, Done, Queued};
use views::request::{
    AddMount, AskForSupport, ClearCache, CreateEnvironment, CreateWorkspace, DismissAttempt, ListSoftware,
    ListVersions, Parsed, RemoveEnvironment, RemoveMount, RemoveWorkspace, RestoreVersion, RetryJob,
    ShowStorage, StartApp, StopWorkspace,
};
use views::task::{ExplainAttempt, ListApps, ListAttempts, ListMounts, ListWorkspaces, OpenApp};

use crate::cli::account::support;
use crate::cli::apps;
use crate::cli::jobs::retry;
use crate::cli::software::{self, mount, workspace};

/// The time for which an area's contents are counted, which is well within the portal's timeout.
const COUNTING_TIME: Span = Span::seconds(15);

/// Removes the spaces that someone may have typed around a value in a form.
fn trimmed(text: Option<String>) -> Option<String> {
    text.map(|text| text.trim().to_owned())
}

/// Splits a list that has commas between its items.
fn split(list: Option<String>) -> Vec<String> {
    list.iter().flat_map(|list| list.split(',')).map(|item| item.trim().to_owned()).collect()
}

/// Reads the resources that a request names, as the flags of the same names read them.
fn read_resources(
    gpus: Option<String>,
    cpus: Option<NonZeroU32>,
    memory: Option<Parsed<Memory>>,
    time: Option<String>,
) -> Result<Resources, Failure> {
    Ok(Resources {
        gpus: gpus.map(|text| resources::gpus(text.trim())).transpose()?,
        cpus: cpus.map(NonZeroU32::get),
        mem: memory.map(|memory| memory.value),
        time: time.map(|text| resources::time(text.trim())).transpose()?,
        ..Resources::default()
    })
}

fn environment_flags(
    module: Option<String>,
    conda: Option<String>,
    venv: Option<String>,
) -> EnvironmentFlags {
    EnvironmentFlags { module: split(module), conda: trimmed(conda), venv: trimmed(venv) }
}

pub fn retry_job(task: RetryJob) -> Result<Queued, Failure> {
    let resources = read_resources(task.gpus, task.cpus, task.mem, task.time)?;
    let only = retry::TaskChoice { failed: task.failed, cancelled: task.cancelled };
    Ok(Queued::from(&retry::resubmit(&task.job.value, only, resources, &[])?))
}

pub fn ask_for_support(task: AskForSupport) -> Result<json::SupportMessage, Failure> {
    let message = support::Message::gather(Some(task.job.value.into()), &task.message.unwrap_or_default())?;
    if task.send {
        message.send()?;
    }
    Ok(json::SupportMessage { text: message.body, sent: task.send })
}

pub fn list_apps(_: ListApps) -> Result<json::AppList, Failure> {
    Ok(apps::Listing::fetch()?.into())
}

pub fn start_app(task: StartApp) -> Result<Queued, Failure> {
    let software = task.software;
    if software.workspace.is_some() && software.container.is_some() {
        return Err(Failure::new(
            Kind::Input,
            "choose either a workspace or a container image for the app, and not both",
        ));
    }
    let flags = JobFlags {
        resources: Resources {
            partition: trimmed(task.partition),
            node: trimmed(task.node),
            ..read_resources(task.gpus, task.cpus, task.mem, task.time)?
        },
        environments: environment_flags(software.module, software.conda, software.venv),
        workspace: trimmed(software.workspace),
        container: trimmed(software.container),
        mount: split(software.mount),
        env: Vec::new(),
        no_defaults: false,
    };
    Ok(Queued::from(&apps::find_or_queue(&task.app, task.new, flags)?))
}

pub fn open_app(task: OpenApp) -> Result<json::AppLink, Failure> {
    apps::await_link(task.job)
}

pub fn list_software(task: ListSoftware) -> Result<json::SoftwareList, Failure> {
    Ok(software::Listing::search(&task.q.unwrap_or_default(), Vec::new(), &software::rules())?.into())
}

pub fn create_environment(task: CreateEnvironment) -> Result<json::NewEnvironment, Failure> {
    if task.python.is_some() && (task.conda.is_some() || task.venv.is_some()) {
        let message = "you chose both a Python version and an existing environment, but that environment \
            already has its Python version";
        return Err(Failure::new(Kind::Input, message)
            .hint("choose either a Python version or an existing environment to build on, but not both"));
    }
    let create = software::Create {
        name: task.name,
        // An empty field means no packages, and not a list that happens to be in the home.
        from: Some(trimmed(task.from).unwrap_or("/dev/null".into()).into()),
        python: trimmed(task.python),
        yes: task.yes,
        json: true,
        base: environment_flags(task.module, task.conda, task.venv),
    };
    create.make(&software::rules())
}

pub fn remove_environment(task: RemoveEnvironment) -> Result<Done, Failure> {
    let is_confirmed = true;
    let even_if_in_use = false;
    software::remove(&task.name, is_confirmed, even_if_in_use, &software::rules())?;
    Ok(Done {})
}

pub fn list_attempts(_: ListAttempts) -> Result<Vec<json::Attempt>, Failure> {
    Ok(attempts::all()
        .into_iter()
        .map(|attempt| json::Attempt { name: attempt.name, error: attempt.error })
        .collect())
}

pub fn dismiss_attempt(task: DismissAttempt) -> Result<Done, Failure> {
    attempts::forget(&task.name);
    Ok(Done {})
}

pub fn explain_attempt(task: ExplainAttempt) -> Result<Done, Failure> {
    attempts::explain_failure(&task.name, &task.error);
    Ok(Done {})
}

pub fn list_workspaces(_: ListWorkspaces) -> Result<Vec<json::Workspace>, Failure> {
    workspace::records()
}

pub fn create_workspace(task: CreateWorkspace) -> Result<Done, Failure> {
    let name = task.name.as_deref().unwrap_or(workspace::DEFAULT_NAME);
    attempts::record(name, || workspace::create(name, trimmed(task.image)))?;
    Ok(Done {})
}

pub fn stop_workspace(task: StopWorkspace) -> Result<Done, Failure> {
    workspace::stop(&workspace::chosen(Some(task.name))?)?;
    Ok(Done {})
}

pub fn remove_workspace(task: RemoveWorkspace) -> Result<Done, Failure> {
    let is_confirmed = true;
    workspace::remove(&task.name, is_confirmed)?;
    Ok(Done {})
}

pub fn list_mounts(_: ListMounts) -> Result<Vec<json::Mount>, Failure> {
    Ok(mount::records())
}

pub fn add_mount(task: AddMount) -> Result<Done, Failure> {
    let AddMount { name, address, port, key, read_only } = task;
    let no_check = false;
    mount::add(RemoteStore { name, address, port, key: trimmed(key), read_only }, no_check)?;
    Ok(Done {})
}

pub fn remove_mount(task: RemoveMount) -> Result<Done, Failure> {
    stores::remove(&task.name)?;
    Ok(Done {})
}

pub fn show_storage(task: ShowStorage) -> Result<json::Storage, Failure> {
    storage::report(task.area, COUNTING_TIME)
}

pub fn clear_cache(task: ClearCache) -> Result<Done, Failure> {
    user_env::storage::caches::clear(Path::new(&task.path))?;
    Ok(Done {})
}

pub fn list_versions(task: ListVersions) -> Result<json::FileHistory, Failure> {
    storage::restore::list_versions(Path::new(&task.path))
}

pub fn restore_version(task: RestoreVersion) -> Result<json::Restored, Failure> {
    let to = trimmed(task.to);
    storage::restore::restore(
        Path::new(&task.path),
        task.from.trim(),
        to.as_deref().map(Path::new),
        task.overwrite,
    )
}
