//! Finding, installing and running conda, or micromamba in its place.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use model::{Environment, Failure, Kind, OrFail, SoftwareRules};
use textfile::shell::{CONDA, quote};

use crate::environment_kind::EnvironmentKind;
use crate::package_list::{Format, PackageList};
use crate::{bash, folders, tools};

const MICROMAMBA: &str = "micromamba";
/// The usual names of a conda installation in a home or in `/opt`.
const INSTALLATIONS: [&str; 5] = ["miniforge3", "miniconda3", "anaconda3", "mambaforge", "conda"];
const RELEASES: &str = "https://github.com/mamba-org/micromamba-releases/releases/latest/download";

/// The path of a conda, mamba or micromamba program.
pub struct Conda(PathBuf);

/// What a new environment is made from.
pub enum Contents<'a> {
    List(&'a PackageList),
    Python(&'a str),
}

/// Returns the folder of the environment with this name, without running conda, which takes a second. `root`
/// is the installation that the name would be looked up in, if that is known.
pub(crate) fn locate(name: &str, root: Option<&Path>, environment: &Environment) -> Option<PathBuf> {
    let variable = |name: &str| environment.get(name).map(|value| PathBuf::from(value.as_os_str()));
    let home = variable("HOME").or_else(std::env::home_dir)?;
    let installed = || Some(Conda::find(environment)?.0.parent()?.parent()?.to_owned());
    let roots = root.map(PathBuf::from).or_else(installed).into_iter().chain(variable("MAMBA_ROOT_PREFIX"));
    let roots = roots.chain([".conda", "micromamba", ".local/share/mamba"].map(|folder| home.join(folder)));
    let chosen = variable("CONDA_ENVS_PATH").or_else(|| variable("CONDA_ENVS_DIRS")).unwrap_or_default();
    let parents = std::env::split_paths(&chosen).chain(roots.map(|root| root.join("envs")));
    // In this file, conda lists every environment that the user has made or activated, wherever it is.
    let listed = fs::read_to_string(home.join(".conda/environments.txt")).unwrap_or_default();
    let listed = listed.lines().map(PathBuf::from).filter(|folder| folder.ends_with(name));
    parents
        .map(|parent| parent.join(name))
        .chain(listed)
        .find(|folder| folder.is_absolute() && EnvironmentKind::Conda.is_at(folder))
}

impl Conda {
    /// Finds the program that the user's shell would use, or else one in the usual places.
    pub fn find(environment: &Environment) -> Option<Self> {
        let home = std::env::home_dir();
        let installed = home
            .iter()
            .cloned()
            .chain(["/opt".into()])
            .flat_map(|parent: PathBuf| INSTALLATIONS.map(|name| parent.join(name).join("bin")));
        let named =
            |variable: &str| tools::find_on_path(&environment.get(variable)?.lossy(), environment, []);
        let conda = || tools::find_on_path(CONDA, environment, installed);
        let micromamba =
            || tools::find_on_path(MICROMAMBA, environment, home.iter().map(|home| home.join(".local/bin")));
        named("CONDA_EXE").or_else(|| named("MAMBA_EXE")).or_else(conda).or_else(micromamba).map(Self)
    }

    /// Does the same as [`Self::find`], but fails with advice if there is no such program.
    pub fn require(environment: &Environment) -> Result<Self, Failure> {
        Self::find(environment).ok_or_else(|| {
            Failure::new(Kind::Unsupported, "cannot find conda or micromamba on this machine").hint(
                "run `module load NAME` if a module here provides conda, or run `rota software create`, \
                 which offers to install micromamba",
            )
        })
    }

    /// Returns the path at which [`Self::install`] puts micromamba, and the URL that it fetches.
    pub fn to_install(rules: &SoftwareRules) -> Result<(PathBuf, String), Failure> {
        let machine = if std::env::consts::ARCH == "x86_64" { "64" } else { std::env::consts::ARCH };
        let source = rules.micromamba.clone().unwrap_or(format!("{RELEASES}/micromamba-linux-{machine}"));
        Ok((folders::home()?.join(".local/bin").join(MICROMAMBA), source))
    }

    /// Downloads micromamba into the user's home. It gets its final name only after it has run once.
    pub fn install(rules: &SoftwareRules) -> Result<Self, Failure> {
        let (path, source) = Self::to_install(rules)?;
        let folder = folders::make_unique(&path.with_file_name(""), ".rota-")?;
        let action = format!("install micromamba from {source}");
        let new = folder.join(MICROMAMBA);
        let install = || {
            tools::run_with_progress(
                Command::new(tools::require("curl", "curl")?)
                    .args(["--fail", "--location", "--progress-bar", "--output"])
                    .arg(&new)
                    .args(["--url", &source]),
                &action,
            )?;
            fs::set_permissions(&new, fs::Permissions::from_mode(0o755)).or_cannot(|| &action)?;
            tools::capture_output(Command::new(&new).arg("--version"), &action)?;
            fs::rename(&new, &path).or_cannot(|| &action)
        };
        let installed = install();
        let _ = fs::remove_dir_all(&folder);
        installed?;
        Ok(Self(path))
    }

    fn name(&self) -> String {
        folders::name_of(&self.0)
    }

    fn is_mamba(&self) -> bool {
        self.name().ends_with("mamba")
    }

    /// Returns the program's path, quoted for a shell.
    fn quoted_path(&self) -> String {
        quote(&self.0.to_string_lossy())
    }

    /// Returns shell code that defines the function `conda`, even if the program is a mamba.
    pub(crate) fn hook(&self) -> String {
        // Sourcing `conda.sh` is preferred, because conda's own hook would also activate the base
        // environment.
        let file = self
            .0
            .canonicalize()
            .ok()
            .and_then(|real| Some(real.parent()?.parent()?.join("etc/profile.d/conda.sh")));
        match file.filter(|file| file.is_file()) {
            _ if self.is_mamba() => format!(
                "eval \"$({} shell hook --shell posix)\"\nconda() {{ {} \"$@\"; }}",
                self.quoted_path(),
                self.name()
            ),
            Some(file) => format!(". {}", quote(&file.to_string_lossy())),
            None => format!("eval \"$({} shell.posix hook)\"", self.quoted_path()),
        }
    }

    /// Asks the program for the folders of all its environments.
    pub fn environments(&self, environment: &Environment) -> Result<Vec<PathBuf>, Failure> {
        #[derive(serde::Deserialize)]
        struct Listing {
            envs: Vec<PathBuf>,
        }
        let action = "list the conda environments";
        let listing = tools::capture_output(
            tools::command(&self.0, environment).args(["env", "list", "--json"]),
            action,
        )?;
        Ok(serde_json::from_str::<Listing>(&listing).or_cannot(|| action)?.envs)
    }

    pub(crate) fn activate(&self, environment: &mut Environment, prefix: &Path) -> Result<(), Failure> {
        let verb = if self.is_mamba() { "shell activate --shell bash" } else { "shell.posix activate" };
        let lines = format!(
            "rota_lines=$({} {verb} {}) && eval \"$rota_lines\"",
            self.quoted_path(),
            quote(&prefix.to_string_lossy())
        );
        bash::apply(environment, &lines, &format!("activate {}", prefix.display()))
    }

    /// Makes a new environment.
    pub(crate) fn create(
        &self,
        environment: &Environment,
        name: &str,
        contents: Contents,
    ) -> Result<(), Failure> {
        let mut command = tools::command(&self.0, environment);
        let run = |command: &mut Command| {
            tools::run_with_progress(
                command.args(["--name", name]),
                &format!("create the conda environment {name}"),
            )
        };
        match contents {
            Contents::List(list) => {
                let needs_env = list.format == Format::CondaEnvironment && !self.is_mamba();
                command.args(if needs_env { ["env", "create"] } else { ["create", "--yes"] });
                list.install_with(|file| run(command.arg("--file").arg(file)))
            }
            Contents::Python(version) => {
                command.args(["create", "--yes", "--override-channels", "--channel=conda-forge"]);
                run(command.args([&format!("python={version}"), "pip"]))
            }
        }
    }
}
