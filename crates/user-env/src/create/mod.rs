//! Creating a conda environment or a venv, and removing one.

mod projects;

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use model::{Environment, Failure, Kind, OrFail, Software, SoftwareRules};

use crate::conda::{Conda, Contents};
use crate::environments::{self, BASE_FILE, EnvironmentKind, InstalledEnvironment, own_venvs, site_packages};
use crate::kernel::Kernel;
use crate::package_list::PackageList;
use crate::{folders, tools};

/// Creates one new environment.
pub struct EnvironmentBuilder<'a> {
    pub name: &'a str,
    /// The software that the new environment builds on, with its environments named by their folders.
    pub base: &'a Software,
    pub environment: &'a Environment,
    pub rules: &'a SoftwareRules,
}

impl EnvironmentBuilder<'_> {
    fn check_is_new(&self, kind: EnvironmentKind) -> Result<(), Failure> {
        folders::check_name(self.name)?;
        let Some(found) =
            kind.all(self.environment, self.rules)?.into_iter().find(|found| found.name == self.name)
        else {
            return Ok(());
        };
        Err(Failure::new(
            Kind::Conflict,
            format!("the {} {} already exists, in {}", kind.label(), self.name, found.path.display()),
        )
        .hint(format!("choose another name, or first run `rota software remove {}`", self.name)))
    }

    /// Creates a conda environment.
    pub fn conda(&self, conda: &Conda, contents: Contents) -> Result<InstalledEnvironment, Failure> {
        self.check_is_new(EnvironmentKind::Conda)?;
        let made = conda.create(self.environment, self.name, contents);
        let found = EnvironmentKind::Conda
            .all(self.environment, self.rules)?
            .into_iter()
            .find(|found| found.name == self.name);
        self.finish(
            EnvironmentKind::Conda,
            made,
            found.map(|found| found.path).ok_or_else(|| {
                tools::failed("find the new environment", b"conda does not list the environment")
            }),
        )
    }

    /// Creates a venv. It sees the packages of its base, and needs to hold only what the base lacks.
    pub fn venv(&self) -> Result<InstalledEnvironment, Failure> {
        let path = self.new_venv_path()?;
        let action = format!("create the venv {}", self.name);
        let python = tools::find_on_path("python3", self.environment, [])
            .ok_or_else(|| tools::missing("python3", "python3-venv"))?;
        let make = || {
            let mut command = tools::command(&python, self.environment);
            command
                .args(["-m", "venv"])
                .args(self.base.has_environment().then_some("--system-site-packages"))
                .arg(&path);
            tools::run_with_progress(&mut command, &action).map_err(|failure| {
                failure.hint("on Debian and Ubuntu, the package python3-venv must be installed")
            })?;
            self.link_to_base(&path).or_cannot(|| &action)
        };
        self.finish(EnvironmentKind::Venv, make(), Ok(path.clone()))
    }

    fn new_venv_path(&self) -> Result<PathBuf, Failure> {
        self.check_is_new(EnvironmentKind::Venv)?;
        Ok(own_venvs().ok_or_else(folders::no_home_failure)?.join(self.name))
    }

    fn install_action(&self) -> String {
        format!("install the packages of {}", self.name)
    }

    /// Records the base in the new venv at `path`, and makes the packages of a base venv visible in it.
    fn link_to_base(&self, path: &Path) -> std::io::Result<()> {
        let below = self.base.venv.as_ref().map(PathBuf::from);
        let mut base = Software { venv: None, ..self.base.clone() };
        base.fill_from(
            below
                .as_ref()
                .and_then(|below| serde_json::from_slice(&fs::read(below.join(BASE_FILE)).ok()?).ok())
                .unwrap_or_default(),
        );
        fs::write(path.join(BASE_FILE), serde_json::to_vec(&base)?)?;
        // `--system-site-packages` reaches only the Python under the base venv, and not the base venv itself.
        // A `.pth` file adds that.
        let line = |folder: PathBuf| {
            format!("import site; site.addsitedir({})\n", serde_json::json!(folder.to_string_lossy()))
        };
        let lines: String = below.iter().flat_map(|below| site_packages(below)).map(line).collect();
        if !lines.is_empty() {
            for own in site_packages(path) {
                fs::write(own.join("rota-base.pth"), &lines)?;
            }
        }
        Ok(())
    }

    /// Installs the listed packages with pip into an environment that was just created. If that fails, the
    /// environment is removed.
    pub fn install(
        &self,
        made: InstalledEnvironment,
        list: &PackageList,
    ) -> Result<InstalledEnvironment, Failure> {
        let installed =
            list.install_with(|file| self.run_pip(&made, vec!["--requirement".into(), file.into()]));
        self.finish(made.kind, installed, Ok(made.path))
    }

    fn pip_install(
        &self,
        made: InstalledEnvironment,
        arguments: Vec<OsString>,
    ) -> Result<InstalledEnvironment, Failure> {
        self.finish(made.kind, self.run_pip(&made, arguments), Ok(made.path))
    }

    fn run_pip(&self, made: &InstalledEnvironment, arguments: Vec<OsString>) -> Result<(), Failure> {
        let mut environment = self.environment.clone();
        environments::activate(&mut made.software(&[]), &mut environment, self.rules)?;
        let mut pip = tools::command(made.path.join("bin/python"), &environment);
        // With pip's cache, each package would count against the quota twice.
        pip.args(["-m", "pip", "install", "--disable-pip-version-check", "--no-user", "--no-cache-dir"]);
        tools::run_with_progress(pip.args(arguments), &self.install_action())
    }

    /// Returns the new environment, or removes it if `outcome` is a failure. A half-made one would block the
    /// next attempt.
    fn finish(
        &self,
        kind: EnvironmentKind,
        outcome: Result<(), Failure>,
        path: Result<PathBuf, Failure>,
    ) -> Result<InstalledEnvironment, Failure> {
        if outcome.is_err()
            && let Ok(path) = &path
        {
            let _ = fs::remove_dir_all(path);
        }
        outcome.and(path).map(|path| InstalledEnvironment { kind, name: self.name.into(), path })
    }

    /// Registers the environment as a Jupyter kernel, and returns whether it has a Python to register.
    /// `enter` is the command that runs another command with some software activated.
    pub fn register(&self, made: &InstalledEnvironment, enter: &[&str]) -> Result<bool, Failure> {
        let python = made.path.join("bin/python").display().to_string();
        let flags = made.software(&self.base.modules).flags();
        let words: Vec<&str> =
            enter.iter().copied().chain(flags.iter().map(String::as_str)).chain(["--", &python]).collect();
        // Jupyter replaces `{prefix}` with its own installation.
        let kernel = Kernel::new(
            &made.kernel_name(),
            &format!("Python ({})", self.name),
            &words,
            "{prefix}/bin/python3",
        );
        let Some(kernel) = kernel else { return Ok(false) };
        if !Path::new(&python).exists() {
            return Ok(false);
        }
        kernel.register()?;
        Ok(true)
    }
}

impl InstalledEnvironment {
    /// Returns the software to activate for this environment. A venv needs no `modules`, because it records
    /// its own.
    fn software(&self, modules: &[String]) -> Software {
        let path = Some(self.path.display().to_string());
        match self.kind {
            EnvironmentKind::Conda => {
                Software { modules: modules.into(), conda: path, ..Software::default() }
            }
            EnvironmentKind::Venv => Software { venv: path, ..Software::default() },
        }
    }

    pub fn kernel_name(&self) -> String {
        format!("rota-{}", self.name.to_lowercase().replace('+', "_"))
    }

    /// Checks that the folder is the user's own and holds nothing but an environment. After `python3 -m venv
    /// .` in a project, it holds more.
    pub fn can_be_removed(&self) -> Result<(), Failure> {
        const VENV_ENTRIES: [&str; 11] = [
            "bin",
            "include",
            "lib",
            "lib64",
            "share",
            "etc",
            "pyvenv.cfg",
            BASE_FILE,
            ".gitignore",
            ".lock",
            "CACHEDIR.TAG",
        ];
        if !self
            .path
            .symlink_metadata()
            .is_ok_and(|found| found.is_dir() && found.uid() == protocol::socket::own_uid().0)
        {
            return Err(Failure::new(Kind::Denied, format!("you do not own {}", self.path.display())));
        }
        let is_foreign = |name: &String| match self.kind {
            EnvironmentKind::Venv => !VENV_ENTRIES.contains(&name.as_str()),
            EnvironmentKind::Conda => [".git", "envs", "pkgs"].contains(&name.as_str()),
        };
        let entries = folders::entries(&self.path);
        let Some(other) = entries.iter().map(|path| folders::name_of(path)).find(is_foreign) else {
            return Ok(());
        };
        let message = format!(
            "{} contains files that are not part of an environment, such as {other}",
            self.path.display()
        );
        Err(Failure::new(Kind::Input, message).hint(
            "Rota removes only environments; if you no longer need those files, remove the folder yourself",
        ))
    }

    /// Removes the environment and its Jupyter kernel.
    pub fn remove(&self) -> Result<(), Failure> {
        self.can_be_removed()?;
        fs::remove_dir_all(&self.path).or_cannot(|| format!("remove {}", self.path.display()))?;
        let runs_this_environment = |folder: &PathBuf| {
            fs::read_to_string(folder.join("kernel.json"))
                .is_ok_and(|spec| spec.contains(&*self.path.to_string_lossy()))
        };
        if let Some(kernel) = Kernel::folder(&self.kernel_name()).filter(runs_this_environment) {
            let _ = fs::remove_dir_all(kernel);
        }
        Ok(())
    }
}
