//! Queues the job of an app.

use clap::Args;
use cli_core::app::{Catalogue, HOST_VERB, Launch, find_in_container, find_or_install, kernels};
use cli_core::job_flags::JobFlags;
use cli_core::{PROGRAM_NAME, Status, environment, output, submit};
use model::{Bytes, Failure, JobView, Kind, OrFail, Purpose};
use protocol::Client;
use slurm_compat::job::JobOptions;

use super::LinkFlags;
use crate::cli::interactive::session;
use crate::cli::jobs::run;

/// The flags for starting an app.
#[derive(Args)]
#[group(skip)]
pub struct Start {
    /// Start another copy of the program (such as JupyterLab), instead of reconnecting to the copy that is
    /// running
    #[arg(long)]
    new: bool,
    #[command(flatten)]
    pub link_flags: LinkFlags,
    /// Extra arguments for the program that is started, such as JupyterLab. Put `--` before them
    #[arg(last = true)]
    arguments: Vec<String>,
    #[command(flatten)]
    job_flags: JobFlags,
}

impl Start {
    /// Starts the app of this name, or returns to the one that the user already has, and gives its link.
    pub fn run(self, name: &str) -> Status {
        let mut client = Client::connect()?;
        let link_flags = self.link_flags;
        let running = if self.new { None } else { find_own(&mut client, name)? };
        let is_new = running.is_none();
        let view = match running {
            Some(view) => {
                output::message(
                    PROGRAM_NAME,
                    format_args!(
                        "reconnecting to your {name}, job {}, in {}",
                        view.job.id, view.job.spec.work_dir
                    ),
                );
                if self.job_flags.typed() != Default::default() || !self.arguments.is_empty() {
                    output::message(
                        PROGRAM_NAME,
                        "the app keeps the options that it was started with; add --new to start another app",
                    );
                }
                view
            }
            None => queue(&mut client, name, self.job_flags, self.arguments)?,
        };
        link_flags.give_link(client, &view, is_new)
    }
}

/// Returns the job of the user's app that has this name and all that the flags ask for. It queues one if
/// there is none, or if `new` is set.
#[cfg(target_os = "linux")]
pub fn find_or_queue(name: &str, new: bool, job_flags: JobFlags) -> Result<JobView, Failure> {
    let mut client = Client::connect()?;
    let suits = |job: &model::Job| !new && job.is_app() && job.spec.name == name && job_flags.are_met_by(job);
    match session::own_jobs(&mut client, suits)?.pop() {
        Some(view) => Ok(view),
        None => queue(&mut client, name, job_flags, Vec::new()),
    }
}

/// Returns the user's latest waiting or running app of this name.
fn find_own(client: &mut Client, name: &str) -> Result<Option<JobView>, Failure> {
    Ok(session::own_jobs(client, |job| job.is_app() && job.spec.name == name)?.pop())
}

/// Finds or installs the app's program, and submits the job that hosts it.
fn queue(
    client: &mut Client,
    name: &str,
    job_flags: JobFlags,
    arguments: Vec<String>,
) -> Result<JobView, Failure> {
    let cluster = client.cluster()?;
    let mut definition = Catalogue::of(&cluster.site.apps).get(name)?;
    let mut options = JobOptions::default();
    job_flags.apply(&mut options, definition.gpu)?;
    let spec = &mut options.spec;
    if definition.needs_port()
        && (!spec.software.mounts.is_empty()
            || cluster.abilities.launches_jobs_itself && spec.software.container.is_some())
    {
        let option = if spec.software.mounts.is_empty() { "--container or --workspace" } else { "--mount" };
        let failure = Failure::new(
            Kind::Unsupported,
            format!(
                "{name} cannot use {option} here, because {name} runs in a private network to keep other \
                 users out, and Rota can't combine the two"
            ),
        );
        return Err(failure.hint(
            "remove the option that is not supported; if the option comes from the project's .rota.toml, add \
             --no-defaults",
        ));
    }
    session::apply_defaults(&mut spec.request, definition.gpu, &cluster);
    spec.requeue = Some(false);
    spec.command = Some(definition.program.clone());
    spec.purpose = Some(Purpose::App { own_network: definition.needs_port() });
    submit::set_private_log(spec, &cluster, false);
    let rota = protocol::current_program()?.into_os_string();
    let mut submission = submit::submission(&options, name, None, vec![rota.into(), HOST_VERB.into()])?;
    submit::prepare(client, &mut submission)?;
    // A request that will be refused isn't worth an installation.
    client.dry_run(submission.clone())?;

    let environment = &submission.process.environment;
    let software = submission.spec.software.clone();
    let program = match &software.container {
        Some(container) => find_in_container(&definition, environment, container)?,
        None => find_or_install(&definition, environment, &cluster.site.apps)?,
    };
    let kernels = match &software.container {
        _ if !definition.kernel => Vec::new(),
        Some(container) => kernels::of_container(&program, &environment::file_name(container.name.as_ref())),
        None => kernels::offered(&program, environment, software.has_environment()),
    };
    definition.program = program.to_string_lossy().into();
    definition.arguments.extend(arguments);
    let launch = serde_json::to_vec(&Launch { definition, kernels, software, served: None })
        .or_cannot(|| "describe the app")?;
    submission.program.arguments.push(Bytes(launch));
    submit::unbuffer(&mut submission);
    // The daemon may have restarted during the installation.
    *client = Client::connect()?;
    let view = submit::queue(client, submission, &options, PROGRAM_NAME)?.view;
    if view.job.is_running() {
        run::describe(&view);
    }
    Ok(view)
}
