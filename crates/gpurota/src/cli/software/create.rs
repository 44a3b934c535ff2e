//! Implements `rota software create`.

use std::path::{Path, PathBuf};

use clap::Args;
use cli_core::job_flags::EnvironmentFlags;
use cli_core::{PROGRAM_NAME, Status, environment, output};
use model::text::{count, join};
use model::{Failure, Kind, Software, SoftwareRules};
use user_env::conda::{Conda, Contents};
use user_env::create::EnvironmentBuilder;
use user_env::environments::{EnvironmentKind, InstalledEnvironment};
use user_env::folders;
use user_env::package_list::{Format, PackageList};
use user_env::python_project::{Installer, PythonProject};
use views::json;

use super::{activated, flag};

/// The lists that are looked for when `--from` is not given.
const DEFAULT_PACKAGE_LISTS: [&str; 3] = ["environment.yml", "environment.yaml", "requirements.txt"];

/// The arguments of `rota software create`.
#[derive(Args)]
#[command(
    after_help = "A venv that you create with --module, --conda or --venv can use the packages of that \
        environment,\nso only the missing packages are installed in the venv."
)]
pub struct Create {
    /// The name of the new environment
    pub name: String,
    /// The file that lists the packages. An environment.yml creates a conda environment. A requirements.txt,
    /// pyproject.toml, uv.lock or pixi.toml creates a venv [default: Rota looks for one of these files in the
    /// current project]
    #[arg(long, short = 'f', value_name = "FILE")]
    pub from: Option<PathBuf>,
    /// Create a conda environment with this Python version, such as 3.12. In a uv project, uv installs that
    /// version instead
    #[arg(long, value_name = "VERSION", conflicts_with_all = ["conda", "venv"])]
    pub python: Option<String>,
    /// If conda is not installed, install micromamba without asking
    #[arg(long, short = 'y')]
    pub yes: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub base: EnvironmentFlags,
}

/// Where a new environment's packages come from.
enum Packages {
    None,
    List(PackageList),
    Project(PythonProject),
}

impl Packages {
    fn file(&self) -> Option<&Path> {
        match self {
            Self::None => None,
            Self::List(list) => Some(&list.path),
            Self::Project(project) => Some(&project.file),
        }
    }
}

fn is_named_for_conda(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "yml" || ending == "yaml")
}

impl Create {
    pub(super) fn run(self, rules: &SoftwareRules) -> Status {
        let as_json = self.json;
        let made = self.make(rules)?;
        if as_json {
            output::json(&made)
        } else {
            output::line(&made.path)
        }
        Ok(0)
    }

    /// Makes the environment, installs its packages, and offers it to Jupyter as a kernel.
    pub fn make(self, rules: &SoftwareRules) -> Result<json::NewEnvironment, Failure> {
        folders::check_name(&self.name)?;
        let packages = self.find_packages()?;
        let mut base = Software::from(self.base.clone());
        let environment = activated(&mut base, rules)?;
        let builder = EnvironmentBuilder { name: &self.name, base: &base, environment: &environment, rules };
        let made = user_env::attempts::record(&self.name, || self.build(&builder, &packages))?;
        let rota = protocol::current_program()?;
        let has_kernel =
            builder.register(&made, &[&rota.to_string_lossy(), "--host=", "software", "exec"])?;

        let modules = if made.kind == EnvironmentKind::Conda { base.modules.clone() } else { Vec::new() };
        let own_flag = format!("--{} {}", flag(made.kind), self.name);
        let flags =
            join(Software { modules, ..Software::default() }.flags().into_iter().chain([own_flag]), " ");
        let kernel =
            has_kernel.then(|| format!("; in Jupyter, choose the kernel \"Python ({})\"", self.name));
        let contents = match &packages {
            Packages::None => "the environment is ready, and none of your packages are installed yet".into(),
            Packages::Project(PythonProject { installer: Installer::Pixi { .. }, .. }) => {
                "the environment is ready, with the packages of the pixi environment".into()
            }
            _ => format!(
                "the environment is ready, with {} installed",
                count(made.packages().len(), "package")
            ),
        };
        output::message(
            PROGRAM_NAME,
            format_args!("{contents}; use it with {flags}{}", kernel.unwrap_or_default()),
        );
        Ok(json::NewEnvironment {
            kind: flag(made.kind).into(),
            path: made.path.to_string_lossy().into(),
            kernel: has_kernel.then(|| made.kernel_name()),
            name: made.name,
        })
    }

    /// Finds the list or the project to install, and refuses flags that don't go with it.
    fn find_packages(&self) -> Result<Packages, Failure> {
        let has_base = self.base.conda.is_some() || self.base.venv.is_some();
        let wants_pip = has_base || self.python.is_some();
        let here = PathBuf::from(environment::current_dir()?);
        let suits = |file: &PathBuf| file.is_file() && !(wants_pip && is_named_for_conda(file));
        let packages = if let Some(file) = &self.from {
            let file = folders::expanded(&file.to_string_lossy());
            match PythonProject::of_file(&file)? {
                Some(project) => Packages::Project(project),
                None => Packages::List(PackageList::open(&file)?),
            }
        } else if let Some(project) = PythonProject::locked_in(&here)? {
            Packages::Project(project)
        } else if let Some(file) = DEFAULT_PACKAGE_LISTS.map(PathBuf::from).into_iter().find(suits) {
            Packages::List(PackageList::open(&file)?)
        } else {
            PythonProject::around(&here)?.map_or(Packages::None, Packages::Project)
        };
        let refuse = |file: &Path, what: &str, hint: &str| {
            Err(Failure::new(Kind::Input, format!("{} already defines everything in {what}", file.display()))
                .hint(hint))
        };
        match &packages {
            Packages::List(PackageList {
                path: file,
                format: Format::CondaEnvironment | Format::CondaExplicit,
                ..
            })
            | Packages::Project(PythonProject { file, installer: Installer::Pixi { .. } })
                if wants_pip =>
            {
                refuse(file, "the conda environment", "remove --python, --conda and --venv")
            }
            Packages::Project(project) if has_base && project.makes_own_environment() => refuse(
                &project.file,
                "the project's venv",
                "remove --conda and --venv, or give a requirements.txt with --from",
            ),
            _ => Ok(packages),
        }
    }

    /// Makes the environment and installs its packages.
    fn build(
        &self,
        builder: &EnvironmentBuilder,
        packages: &Packages,
    ) -> Result<InstalledEnvironment, Failure> {
        let conda_contents = match packages {
            Packages::List(list) if list.is_for_conda() => Some(Contents::List(list)),
            Packages::Project(project) if project.makes_own_environment() => None,
            _ => self.python.as_deref().map(Contents::Python),
        };
        let find_conda =
            || Conda::find(builder.environment).map_or_else(|| install(builder.rules, self.yes), Ok);
        let conda = conda_contents.is_some().then(find_conda).transpose()?;
        let kind = if conda.is_some() { EnvironmentKind::Conda } else { EnvironmentKind::Venv };
        let origin = packages.file().map(|file| format!(" from {}", output::abbreviate_home(file)));
        output::message(
            PROGRAM_NAME,
            format_args!("creating the {} {}{}", kind.label(), self.name, origin.unwrap_or_default()),
        );

        let made = match (packages, conda.zip(conda_contents)) {
            (Packages::Project(project), _) if project.makes_own_environment() => {
                return builder.project_venv(project, self.python.as_deref());
            }
            (_, Some((conda, contents))) => builder.conda(&conda, contents)?,
            (_, None) => builder.venv()?,
        };
        match packages {
            Packages::List(list) if !list.is_for_conda() => builder.install(made, list),
            Packages::Project(project) => builder.install_project(made, project),
            _ => Ok(made),
        }
    }
}

/// Offers to install micromamba, and installs it.
fn install(rules: &SoftwareRules, yes: bool) -> Result<Conda, Failure> {
    let (path, source) = Conda::to_install(rules)?;
    output::message(
        PROGRAM_NAME,
        format_args!(
            "conda is not installed here; Rota can use micromamba instead, which is a single file from \
             {source}"
        ),
    );
    output::confirm(yes, &format!("Install micromamba as {}?", output::abbreviate_home(&path)))?;
    Conda::install(rules)
}
