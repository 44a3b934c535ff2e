//! Finding the user's conda environments and venvs, and activating them.

use std::path::{Path, PathBuf};

use model::{
    Environment, Failure, JobMode, JobSpec, Kind, Program, Software, SoftwareRules, UsedEnvironment,
};
use serde::Serialize;
use textfile::shell::quote;

use crate::conda::Conda;
pub use crate::environment_kind::EnvironmentKind;
use crate::folders::{self, entries, name_of};
use crate::{activations, bash, modules};

/// The file in a venv that Rota made which names the modules and the conda environment that the venv builds
/// on.
pub(crate) const BASE_FILE: &str = "rota-base.json";
const CREATE_HINT: &str =
    "run `rota software` to list the environments, or `rota software create` to create a new environment";

/// A conda environment or a venv that exists.
#[derive(Clone, Debug, Serialize)]
pub struct InstalledEnvironment {
    pub kind: EnvironmentKind,
    pub name: String,
    pub path: PathBuf,
}

impl EnvironmentKind {
    /// Returns every environment of this kind. The user's own come before the site's. If a name occurs again,
    /// the later environment goes by its path.
    pub fn all(
        self,
        environment: &Environment,
        rules: &SoftwareRules,
    ) -> Result<Vec<InstalledEnvironment>, Failure> {
        let mut paths = match self {
            Self::Conda => match Conda::find(environment) {
                Some(conda) => conda.environments(environment)?,
                None => Vec::new(),
            },
            Self::Venv => {
                let parents = folders::home().into_iter().flat_map(|home| {
                    [".virtualenvs", ".venvs", "venvs", "envs", ""].map(|name| home.join(name))
                });
                std::env::current_dir()
                    .into_iter()
                    .chain(own_venvs())
                    .chain(parents)
                    .flat_map(|parent| entries(&parent))
                    .collect()
            }
        };
        // These folders are listed directly too, because the conda that made them may be in a module that is
        // not loaded.
        paths.extend(folders::home().iter().flat_map(|home| entries(&home.join(".conda/envs"))));
        paths.extend(rules.environments.iter().flat_map(|parent| entries(parent.as_ref())));
        let mut all: Vec<InstalledEnvironment> = Vec::new();
        for path in paths.into_iter().filter(|path| self.is_at(path)) {
            let name = if path.join("condabin").exists() && path.join("bin/conda").exists() {
                "base".into()
            } else {
                name_of(&path)
            };
            if all.iter().all(|found| found.path != path) {
                let name = if all.iter().any(|found| found.name == name) {
                    path.display().to_string()
                } else {
                    name
                };
                all.push(InstalledEnvironment { kind: self, name, path });
            }
        }
        Ok(all)
    }

    /// Returns the folder of the environment with this name or path.
    pub fn find(
        self,
        name: &str,
        environment: &Environment,
        rules: &SoftwareRules,
    ) -> Result<PathBuf, Failure> {
        let path = std::path::absolute(folders::expanded(name)).unwrap_or_default();
        if self.is_at(&path) {
            return Ok(path);
        }
        if name.contains('/') {
            return Err(Failure::new(
                Kind::NotFound,
                format!("{} is not a {}", path.display(), self.label()),
            )
            .hint(CREATE_HINT));
        }
        let all = self.all(environment, rules)?;
        let names: Vec<String> = all.iter().map(|found| found.name.clone()).collect();
        let found = all.into_iter().find(|found| found.name == name);
        found
            .map(|found| found.path)
            .ok_or_else(|| folders::unknown_name_failure(self.label(), name, &names, CREATE_HINT))
    }
}

/// Returns the environments that a job with these variables would take its programs from: those that its
/// flags name, those that were active in the user's shell, and those that its script activates. A job in a
/// container uses none of this machine's.
pub fn used(spec: &JobSpec, program: &Program, variables: &Environment) -> Vec<UsedEnvironment> {
    if spec.software.container.is_some() {
        return Vec::new();
    }
    let variable = |name: &str| variables.get(name).map(|value| value.lossy().into_owned());
    let active = [
        (EnvironmentKind::Venv, spec.software.venv.clone()),
        (EnvironmentKind::Venv, variable("VIRTUAL_ENV")),
        (EnvironmentKind::Conda, spec.software.conda.clone()),
        (EnvironmentKind::Conda, variable("CONDA_PREFIX")),
    ];
    let active = active
        .into_iter()
        .filter_map(|(kind, folder)| folder.filter(|folder| kind.is_at(folder.as_ref())))
        .filter_map(|folder| usable(folder.as_ref(), false))
        // At a retry, an environment of the first job may have been removed although it is still on `PATH`.
        .chain(spec.environments.iter().filter(|earlier| !earlier.is_required_by_script).cloned())
        .filter(|environment| environment.is_on_path(variables));
    let mut used = Vec::new();
    for environment in active.chain(activated_by_script(spec, program, variables)) {
        if !used.contains(&environment) {
            used.push(environment);
        }
    }
    used
}

/// Returns the folders of the environments that a job's script must activate, and that don't exist.
pub fn missing(spec: &JobSpec, program: &Program, variables: &Environment) -> Vec<PathBuf> {
    if spec.software.container.is_some() {
        return Vec::new();
    }
    let required = activations::find(spec, program, variables).into_iter().filter(|found| found.is_required);
    required.filter_map(|found| found.missing).collect()
}

fn activated_by_script(spec: &JobSpec, program: &Program, variables: &Environment) -> Vec<UsedEnvironment> {
    if spec.mode != JobMode::Batch {
        return Vec::new();
    }
    let mut used = Vec::new();
    for activation in activations::find(spec, program, variables) {
        match activation.folder.and_then(|folder| usable(&folder, activation.is_required)) {
            Some(environment) => used.push(environment),
            // A job that already lists environments is a retry. What its first try found may have been
            // removed since, and must still be checked.
            None if activation.is_required => {
                used.extend(
                    spec.environments.iter().filter(|earlier| earlier.is_required_by_script).cloned(),
                );
            }
            None => {}
        }
    }
    used
}

/// Describes the environment in `folder`, if it has the file by which a job later checks that it still
/// exists.
fn usable(folder: &Path, is_required_by_script: bool) -> Option<UsedEnvironment> {
    let has_python = folder.join("bin/python").exists();
    Some(UsedEnvironment { folder: folder.to_str()?.into(), has_python, is_required_by_script })
        .filter(|environment| environment.marker_path().exists())
}

/// Returns the folder for the venvs that Rota makes.
pub(crate) fn own_venvs() -> Option<PathBuf> {
    Some(folders::data()?.join("venvs"))
}

/// Returns the `site-packages` folders of the environment in `prefix`.
pub fn site_packages(prefix: &Path) -> Vec<PathBuf> {
    let pythons = entries(&prefix.join("lib"))
        .into_iter()
        .filter(|path| name_of(path).starts_with("python") && !path.is_symlink());
    pythons.map(|python| python.join("site-packages")).filter(|path| path.is_dir()).collect()
}

impl InstalledEnvironment {
    /// Returns the installed packages, each in the form "torch 2.5.1". They are read from the names of
    /// conda's and pip's records.
    pub fn packages(&self) -> Vec<String> {
        let of_conda = entries(&self.path.join("conda-meta"))
            .into_iter()
            .filter_map(|path| Some(name_of(&path).strip_suffix(".json")?.rsplit_once('-')?.0.to_owned()));
        let of_pip = site_packages(&self.path)
            .into_iter()
            .flat_map(|folder| entries(&folder))
            .filter_map(|path| Some(name_of(&path).strip_suffix(".dist-info")?.to_owned()));
        let named = |record: String| {
            record
                .rsplit_once('-')
                .map(|(name, version)| format!("{} {version}", name.to_lowercase().replace('_', "-")))
        };
        let mut packages: Vec<String> = of_conda.chain(of_pip).filter_map(named).collect();
        packages.sort();
        packages.dedup();
        packages
    }
}

/// Loads the modules, and then activates the conda environment and the venv, by changing `environment`.
/// Afterwards `software` names the last two by their folders.
pub fn activate(
    software: &mut Software,
    environment: &mut Environment,
    rules: &SoftwareRules,
) -> Result<(), Failure> {
    let venv = software
        .venv
        .as_ref()
        .map(|name| EnvironmentKind::Venv.find(name, environment, rules))
        .transpose()?;
    let base = venv
        .as_ref()
        .and_then(|venv| serde_json::from_slice::<Software>(&std::fs::read(venv.join(BASE_FILE)).ok()?).ok())
        .unwrap_or_default();
    modules::load(environment, &[&base.modules[..], &software.modules].concat())?;
    if let Some(name) = software.conda.as_ref().or(base.conda.as_ref()) {
        let conda = Conda::require(environment)?;
        let prefix = EnvironmentKind::Conda.find(name, environment, rules)?;
        conda.activate(environment, &prefix)?;
        software.conda = software.conda.as_ref().map(|_| prefix.display().to_string());
    }
    if let Some(venv) = venv {
        let activate = quote(&venv.join("bin/activate").to_string_lossy());
        bash::apply(environment, &format!(". {activate}"), &format!("activate {}", venv.display()))?;
        software.venv = Some(venv.display().to_string());
    }
    Ok(())
}
