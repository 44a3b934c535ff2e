//! Works out what `rota run`, `shell` and `notebook` request: their flags, with defaults from the project's
//! `.rota.toml`.

mod defaults_file;

use clap::Args;
use model::text::excerpt;
use model::{Bytes, Container, ContainerKind, Environment, Failure, Kind, ResourceRequest, Resume, Software};
use slurm_compat::job::JobOptions;

use crate::resources::Resources;
use crate::slips::is_variable_name;

/// The flags that choose modules, a conda environment or a venv.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Software")]
pub struct EnvironmentFlags {
    /// Load these software modules (as `module load` does), such as cuda/12.4. Separate several with commas
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub module: Vec<String>,
    /// Activate this conda environment, given by its name or its folder
    #[arg(long, value_name = "NAME")]
    pub conda: Option<String>,
    /// Activate this Python virtual environment (venv), given by its name or its folder, such as .venv
    #[arg(long, value_name = "NAME")]
    pub venv: Option<String>,
}

impl From<EnvironmentFlags> for Software {
    fn from(EnvironmentFlags { module, conda, venv }: EnvironmentFlags) -> Self {
        Self {
            modules: module.iter().flat_map(|names| names.split_whitespace()).map(String::from).collect(),
            conda,
            venv,
            ..Self::default()
        }
    }
}

/// The flags that choose a job's resources and software.
#[derive(Args, Clone)]
pub struct JobFlags {
    #[command(flatten)]
    pub resources: Resources,
    #[command(flatten)]
    pub environments: EnvironmentFlags,
    /// Run in this workspace: your own container, which keeps the software that you install (see `rota
    /// workspace`)
    #[arg(long, value_name = "NAME", help_heading = "Software")]
    pub workspace: Option<String>,
    /// Run in a container: a Docker (OCI) image such as docker.io/library/python:3.12, or an Apptainer SIF
    /// file
    #[arg(long, value_name = "IMAGE", conflicts_with = "workspace", help_heading = "Software")]
    pub container: Option<String>,
    /// Mount these remote folders, which you have added with `rota mount add`. If you named a folder "data",
    /// the job finds its path in $MOUNT_DATA
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = "Software")]
    pub mount: Vec<String>,
    /// Set an environment variable in the job, such as SEED=1. Repeat this option to set several
    #[arg(long, short = 'e', value_name = "NAME=VALUE", value_parser = variable, help_heading = "Software")]
    pub env: Vec<(String, Bytes)>,
    /// Ignore the default options in the project's .rota.toml file
    #[arg(long, help_heading = "Software")]
    pub no_defaults: bool,
}

/// The keys of the project's file that only `rota run` uses.
#[derive(Clone, Copy, Default)]
pub struct RunDefaults {
    pub snapshot: bool,
    pub resume: Option<Resume>,
}

/// Returns what is wrong with flags that nobody typed, without the advice about their usage.
pub fn flag_failure(error: &clap::Error) -> Failure {
    let text = error.to_string();
    let first_paragraph = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    Failure::new(Kind::Input, model::text::join(first_paragraph.split_whitespace(), " "))
}

/// Parses the value of `--env`.
pub fn variable(text: &str) -> Result<(String, Bytes), Failure> {
    match text.split_once('=') {
        Some((name, value)) if is_variable_name(name) && !value.contains('\0') => {
            Ok((name.into(), value.into()))
        }
        _ => {
            let name = excerpt(text.split('=').next().unwrap_or_default());
            Err(Failure::new(
                Kind::Input,
                format!("'{name}' is not a valid way to set an environment variable"),
            )
            .hint("write NAME=VALUE, with only letters, digits and _ in the name"))
        }
    }
}

impl JobFlags {
    /// Returns whether the job has the resources and the software that these flags name.
    pub fn are_met_by(&self, job: &model::Job) -> bool {
        let mut request = job.spec.request.clone();
        self.resources.clone().apply(&mut request);
        // A job records the folder of an environment, and the version of a module.
        let names = |typed: &String, recorded: &String| {
            let folder = user_env::folders::expanded(typed);
            std::path::Path::new(recorded).ends_with(folder) || recorded.starts_with(&format!("{typed}/"))
        };
        let has = |typed: &[String], recorded: &[String]| {
            typed.iter().all(|typed| recorded.iter().any(|recorded| names(typed, recorded)))
        };
        let EnvironmentFlags { module, conda, venv } = &self.environments;
        let software = &job.spec.software;
        let container = software.container.as_ref().map(|container| container.name.clone());
        request == job.spec.request
            && has(module, &software.modules)
            && has(conda.as_slice(), software.conda.as_slice())
            && has(venv.as_slice(), software.venv.as_slice())
            && has(self.workspace.as_slice(), container.as_slice())
            && has(self.container.as_slice(), container.as_slice())
            && has(&self.mount, &software.mounts)
    }

    /// Returns flags as if only this workspace, these resources and these mounts had been typed.
    pub fn in_workspace(name: &str, resources: Resources, mount: Vec<String>) -> Self {
        Self {
            resources,
            environments: EnvironmentFlags::default(),
            workspace: Some(name.into()),
            container: None,
            mount,
            env: Vec::new(),
            no_defaults: false,
        }
    }

    /// Returns the resources and the software that were typed, without any defaults.
    pub fn typed(&self) -> (ResourceRequest, Software) {
        let mut request = ResourceRequest::default();
        self.resources.clone().apply(&mut request);
        let named = |kind, name: &Option<String>| name.as_ref().map(|name| Container::named(kind, name));
        let container =
            named(ContainerKind::Workspace, &self.workspace).or(named(ContainerKind::Image, &self.container));
        (request, Software { container, mounts: self.mount.clone(), ..self.environments.clone().into() })
    }

    /// Returns the variables that were typed.
    pub fn variables(&self) -> Environment {
        self.env.iter().cloned().collect()
    }

    /// Applies the flags to `options`. They override what those have from a script, and the project's file
    /// fills in the rest. The file's resources count only with `takes_resources`.
    pub fn apply(self, options: &mut JobOptions, takes_resources: bool) -> Result<RunDefaults, Failure> {
        let spec = &mut options.spec;
        let script_software = std::mem::replace(&mut spec.software, self.typed().1);
        spec.software.fill_from(script_software);
        options.export.set.extend(self.variables());
        self.resources.apply(&mut spec.request);
        let defaults = if self.no_defaults { None } else { defaults_file::load()? };
        let Some(defaults) = defaults else { return Ok(RunDefaults::default()) };
        spec.software.fill_from(defaults.software);
        if takes_resources {
            apply_defaults(&mut spec.request, defaults.request);
        }
        for (name, value) in defaults.variables {
            options.export.set.entry(name).or_insert(value);
        }
        Ok(defaults.run)
    }
}

/// Fills in the parts of a request that are still unset from the project's defaults.
fn apply_defaults(request: &mut ResourceRequest, defaults: ResourceRequest) {
    if request.gpus.is_empty() && request.gpu_share.is_none() {
        request.gpus = defaults.gpus;
        request.gpu_share = defaults.gpu_share;
        request.gpu_memory = request.gpu_memory.or(defaults.gpu_memory);
    }
    if request.partitions.is_empty() {
        request.partitions = defaults.partitions;
    }
    if request.cpus_per_gpu.is_none() {
        request.cpus_per_task = request.cpus_per_task.or(defaults.cpus_per_task);
    }
    request.memory = request.memory.or(defaults.memory);
    request.time = request.time.or(defaults.time);
    request.account = request.account.take().or(defaults.account);
    request.qos = request.qos.take().or(defaults.qos);
}
