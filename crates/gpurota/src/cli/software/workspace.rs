//! Implements `rota workspace`, which manages a user's own lasting containers.

use std::ffi::OsString;

use clap::{Args, Subcommand};
use cli_core::job_flags::JobFlags;
use cli_core::resources::Resources;
use cli_core::{PROGRAM_NAME, Status, output, submit};
use model::text::join;
use model::{Failure, Job, JobMode, JobView, Kind, Purpose, Span};
use protocol::{Client, JobAction};
use slurm_compat::job::JobOptions;
use user_env::container::{self, CONTAINERFILE, UnpackedImage};
use views::json;

use crate::cli::interactive::session;
use crate::cli::interactive::shell::Shell;
use crate::cli::jobs::run;

/// The name of a workspace that was made without one.
pub const DEFAULT_NAME: &str = "main";

/// The arguments of `rota workspace`.
#[derive(Args)]
pub struct Workspace {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(Subcommand)]
enum Verb {
    /// Create a workspace from a container image
    Create {
        /// The name of the new workspace
        #[arg(default_value = DEFAULT_NAME)]
        name: String,
        /// The Docker image to start from [default: this lab's image if it has one, otherwise Rota's own
        /// image with pyenv]
        #[arg(long)]
        image: Option<String>,
    },
    /// List your workspaces, and the jobs that use them
    List,
    /// Get a GPU for a workspace. The GPU stays yours when you exit a shell. The GPU is released when you
    /// stop the workspace, or when the time limit is reached
    Start(WorkspaceFlags),
    /// Open a shell in a workspace. If the workspace has no running job, a new job is started
    Shell {
        #[command(flatten)]
        flags: WorkspaceFlags,
        /// Run this command instead of a shell. Put it after --
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Stop a workspace's shells and apps, and free its GPU. Installed software is kept
    Stop {
        /// The workspace's name [default: your only workspace]
        name: Option<String>,
    },
    /// Delete a workspace (the container) and the software installed in it. Your files in the folder
    /// ~/workspace are not deleted
    Remove {
        /// The workspace's name
        name: String,
        /// Do not ask for confirmation
        #[arg(long, short = 'y')]
        yes: bool,
    },
    /// Print the Containerfile (Dockerfile) that Rota's own image is built from
    Recipe,
}

/// The arguments that pick a workspace, and the resources to use it with.
#[derive(Args)]
struct WorkspaceFlags {
    /// The workspace's name [default: your only workspace]
    name: Option<String>,
    /// Mount these remote folders (see `rota mount`)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    mount: Vec<String>,
    #[command(flatten)]
    resources: Resources,
}

impl Workspace {
    /// Returns whether the command reads standard input, which ssh must then pass on.
    pub fn reads_input(&self) -> bool {
        matches!(self.verb, Some(Verb::Shell { .. } | Verb::Remove { yes: false, .. }))
    }

    pub fn run(self) -> Status {
        match self.verb.unwrap_or(Verb::List) {
            Verb::Create { name, image } => create(&name, image)?,
            Verb::List => return list(self.json),
            Verb::Start(flags) => return flags.start(self.json),
            Verb::Shell { flags, command } => return flags.shell(command),
            Verb::Stop { name } => stop(&chosen(name)?)?,
            Verb::Remove { name, yes } => remove(&name, yes)?,
            Verb::Recipe => output::data(CONTAINERFILE),
        }
        if self.json { list(true) } else { Ok(0) }
    }
}

/// Returns the name of the workspace that was named, or else of the user's only one.
pub fn chosen(name: Option<String>) -> Result<String, Failure> {
    match (name, &UnpackedImage::workspaces()?[..]) {
        (Some(name), _) => UnpackedImage::workspace(&name).map(|_| name),
        (None, [only]) => Ok(only.name()),
        (None, []) => Err(Failure::new(Kind::NotFound, "you have no workspace")
            .hint("run `rota workspace create` to create one")),
        (None, several) => Err(Failure::new(Kind::Input, "you have several workspaces").hint(format!(
            "add one of these names: {}",
            join(several.iter().map(UnpackedImage::name), ", ")
        ))),
    }
}

/// Returns the user's waiting and running jobs that use the workspace.
fn jobs_using(client: &mut Client, name: &str) -> Result<Vec<JobView>, Failure> {
    session::own_jobs(client, |job| job.spec.software.workspace() == Some(name))
}

/// Returns whether this is a job that only holds resources, as `rota workspace start` makes.
fn is_allocation(job: &Job) -> bool {
    job.spec.mode == JobMode::Allocation
}

/// Makes a workspace from `image`, or else from the site's default image.
pub fn create(name: &str, image: Option<String>) -> Result<(), Failure> {
    let rules = Client::connect()?.cluster()?.site.software;
    let image = UnpackedImage::image_name(image.as_deref().unwrap_or(rules.default_image()))?;
    rules.check_image(&image)?;
    UnpackedImage::create_workspace(name, &image)?;
    output::message(
        PROGRAM_NAME,
        format_args!(
            "created the workspace {name}; it keeps the software that you install, and shares {} with this \
             machine",
            output::abbreviate_home(&container::workspace_folder()?)
        ),
    );
    output::message(
        PROGRAM_NAME,
        format_args!("run `rota workspace shell {name}` or `rota notebook --workspace {name}` to use it"),
    );
    Ok(())
}

/// Returns each of the user's workspaces, with the waiting and running jobs that use it.
fn workspaces_with_jobs() -> Result<Vec<(UnpackedImage, Vec<Job>)>, Failure> {
    let workspaces = UnpackedImage::workspaces()?;
    let views = session::own_jobs(&mut Client::connect()?, |_| true)?;
    let with_jobs = workspaces.into_iter().map(|workspace| {
        let name = workspace.name();
        let jobs =
            views.iter().map(|view| &view.job).filter(|job| job.spec.software.workspace() == Some(&name));
        (workspace, jobs.cloned().collect())
    });
    Ok(with_jobs.collect())
}

/// Returns the state of a workspace that these jobs use.
fn state(jobs: &[Job]) -> &'static str {
    if jobs.iter().any(Job::is_running) {
        "running"
    } else if jobs.is_empty() {
        "stopped"
    } else {
        "waiting"
    }
}

/// Returns the user's workspaces in their JSON form.
pub fn records() -> Result<Vec<json::Workspace>, Failure> {
    let records = workspaces_with_jobs()?.into_iter().map(|(workspace, jobs)| json::Workspace {
        name: workspace.name(),
        state: state(&jobs).into(),
        jobs: jobs.iter().map(|job| job.id.0).collect(),
        image: workspace.image.clone(),
        path: workspace.folder.to_string_lossy().into(),
    });
    Ok(records.collect())
}

fn list(as_json: bool) -> Status {
    if as_json {
        output::json(&records()?);
        return Ok(0);
    }
    let workspaces = workspaces_with_jobs()?;
    let rows = workspaces.iter().map(|(workspace, jobs)| {
        vec![
            workspace.name(),
            state(jobs).into(),
            join(jobs.iter().map(Job::label), ","),
            workspace.image.clone(),
        ]
    });
    if workspaces.is_empty() {
        output::message(PROGRAM_NAME, "you have no workspace; run `rota workspace create` to create one")
    } else {
        output::data(output::table_with_heading(["NAME", "STATE", "JOBS", "IMAGE"], rows))
    }
    Ok(0)
}

impl WorkspaceFlags {
    /// Submits a job that holds resources for the workspace, unless there is one already.
    fn start(self, as_json: bool) -> Status {
        let mut client = Client::connect()?;
        let name = chosen(self.name)?;
        let view = match jobs_using(&mut client, &name)?.into_iter().find(|view| is_allocation(&view.job)) {
            Some(view) => view,
            None => {
                let mut options = JobOptions::default();
                JobFlags::in_workspace(&name, self.resources, self.mount).apply(&mut options, true)?;
                session::apply_defaults(&mut options.spec.request, true, &client.cluster()?);
                options.spec.mode = JobMode::Allocation;
                options.spec.purpose = Some(Purpose::Ssh { linger: Span::LONGEST_JOB });
                let mut submission =
                    submit::submission(&options, &format!("workspace-{name}"), None, Vec::new())?;
                submit::prepare(&mut client, &mut submission)?;
                submission.process = Default::default();
                submit::queue(&mut client, submission, &options, PROGRAM_NAME)?.view
            }
        };
        run::describe(&view);
        output::message(
            PROGRAM_NAME,
            format_args!(
                "run `rota workspace shell {name}` to enter the workspace, and `rota workspace stop {name}` \
                 to free its resources"
            ),
        );
        if as_json {
            output::json(&json::Queued::from(&view))
        } else {
            output::line(view.job.id)
        }
        Ok(0)
    }

    /// Opens a shell in the workspace's running job. If there is none, or if the flags ask for anything, the
    /// shell gets a new job.
    fn shell(self, command: Vec<OsString>) -> Status {
        let name = chosen(self.name)?;
        let is_plain = self.resources.flags().is_empty() && self.mount.is_empty();
        let mut jobs = jobs_using(&mut Client::connect()?, &name)?;
        jobs.retain(|view| {
            is_plain && (is_allocation(&view.job) || view.job.is_running() && view.job.spec.purpose.is_some())
        });
        let job = jobs.iter().max_by_key(|view| is_allocation(&view.job)).map(|view| view.job.reference());
        if let Some(job) = &job {
            output::message(PROGRAM_NAME, format_args!("entering job {job}"));
        }
        Shell::new(job, command, JobFlags::in_workspace(&name, self.resources, self.mount)).run()
    }
}

/// Cancels the workspace's interactive jobs. Its batch jobs go on.
pub fn stop(name: &str) -> Result<(), Failure> {
    let mut client = Client::connect()?;
    let (interactive, batch): (Vec<_>, Vec<_>) = jobs_using(&mut client, name)?
        .into_iter()
        .map(|view| view.job)
        .partition(|job| job.spec.purpose.is_some());
    let failures = client.control(interactive.iter().map(Job::reference).collect(), JobAction::Cancel)?;
    if let Some((_, failure)) = failures.into_iter().find(|(_, failure)| failure.kind != Kind::AlreadyEnded) {
        return Err(failure);
    }
    let labels = |jobs: &[Job]| join(jobs.iter().map(Job::label), " ");
    output::message(
        PROGRAM_NAME,
        if interactive.is_empty() {
            format!("{name} was not started")
        } else {
            format!("stopped {name}: job {}", labels(&interactive))
        },
    );
    if !batch.is_empty() {
        output::message(
            PROGRAM_NAME,
            format_args!(
                "batch jobs keep running in the workspace; run `rota cancel {}` to cancel them",
                labels(&batch)
            ),
        );
    }
    Ok(())
}

/// Deletes a workspace that no job uses, after asking unless `yes` is set.
pub fn remove(name: &str, yes: bool) -> Result<(), Failure> {
    let workspace = UnpackedImage::workspace(name)?;
    let jobs = jobs_using(&mut Client::connect()?, name)?;
    if !jobs.is_empty() {
        let labels = join(jobs.iter().map(|view| view.job.label()), " ");
        return Err(Failure::new(Kind::Busy, format!("the workspace {name} is in use"))
            .hint(format!("wait for the jobs to end, or run `rota cancel {labels}`")));
    }
    output::confirm(yes, &format!("Remove the workspace {name}, and all its files outside ~/workspace?"))?;
    workspace.remove()?;
    output::message(PROGRAM_NAME, format_args!("removed the workspace {name}"));
    Ok(())
}
