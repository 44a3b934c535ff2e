//! Installing the packages of a project, with the project's own tool if it has one.

use std::fs;
use std::path::Path;
use std::process::Command;

use model::{Failure, Kind, OrFail};
use textfile::shell::quote;

use super::EnvironmentBuilder;
use crate::environments::{EnvironmentKind, InstalledEnvironment};
use crate::python_project::{self, Installer, PythonProject};
use crate::tools;

impl EnvironmentBuilder<'_> {
    /// Creates the venv of a project of uv's or pixi's, with the project's own tool. `python` is a version
    /// for uv to use.
    pub fn project_venv(
        &self,
        project: &PythonProject,
        python: Option<&str>,
    ) -> Result<InstalledEnvironment, Failure> {
        let path = self.new_venv_path()?;
        let made = match &project.installer {
            Installer::Pixi { is_locked, manifest } => self.pixi_venv(project, manifest, *is_locked, &path),
            Installer::Uv { is_locked, all_members } => self.tool("uv", project).and_then(|mut uv| {
                uv.arg("sync").env("UV_PROJECT_ENVIRONMENT", &path).env_remove("VIRTUAL_ENV");
                uv.args(is_locked.then_some("--locked")).args(all_members.then_some("--all-packages"));
                uv.args(python.map(|version| format!("--python={version}")));
                tools::run_with_progress(&mut uv, &self.install_action())
            }),
            _ => Err(Failure::new(
                Kind::Unsupported,
                "Rota tried to install this project with uv or pixi, but the project does not use them",
            )
            .hint("this is a bug in Rota, not in your project; please tell an administrator")),
        };
        let linked = made.and_then(|()| self.link_to_base(&path).or_cannot(|| self.install_action()));
        self.finish(EnvironmentKind::Venv, linked, Ok(path))
    }

    /// Has pixi install the project's environment, where pixi keeps it. The venv at `path` gives that a name:
    /// it sees all the packages, and its activation begins with pixi's.
    fn pixi_venv(
        &self,
        project: &PythonProject,
        manifest: &Path,
        is_locked: bool,
        path: &Path,
    ) -> Result<(), Failure> {
        let action = self.install_action();
        let pixi = |verb: &str| -> Result<_, Failure> {
            let mut pixi = self.tool("pixi", project)?;
            pixi.args([verb, "--manifest-path"]).arg(manifest).args(is_locked.then_some("--locked"));
            Ok(pixi)
        };
        tools::run_with_progress(&mut pixi("install")?, &action)?;
        let prefix = tools::capture_output(pixi("run")?.args(["printenv", "CONDA_PREFIX"]), &action)?;
        let python = Path::new(prefix.trim_end()).join("bin/python");
        if !python.exists() {
            return Err(Failure::new(
                Kind::Unsupported,
                format!(
                    "the pixi project {} does not include Python, so Rota can't create a Python \
                    environment from it",
                    manifest.display()
                ),
            )
            .hint(
                "let pixi provide the project's software instead; start the job with: rota run -- pixi run \
                 COMMAND",
            ));
        }
        let mut venv = tools::command(python, self.environment);
        tools::run_with_progress(
            venv.args(["-m", "venv", "--system-site-packages", "--without-pip"]).arg(path),
            &action,
        )?;
        let program = python_project::require_tool("pixi", project, self.environment)?;
        let [program, manifest] = [&program, manifest].map(|path| quote(&path.to_string_lossy()));
        let hook = format!(
            "_rota_hook=$({program} shell-hook --shell bash --frozen --manifest-path {manifest}) || return\n\
             eval \"$_rota_hook\"\n"
        );
        let activate = path.join("bin/activate");
        fs::read_to_string(&activate).and_then(|own| fs::write(&activate, hook + &own)).or_cannot(|| &action)
    }

    /// Returns the command of a project's tool, in the project's folder.
    fn tool(&self, name: &str, project: &PythonProject) -> Result<Command, Failure> {
        let mut command =
            tools::command(python_project::require_tool(name, project, self.environment)?, self.environment);
        command.current_dir(project.folder());
        Ok(command)
    }

    /// Installs a project that has no tool of its own into an environment that was just created. If that
    /// fails, the environment is removed.
    pub fn install_project(
        &self,
        made: InstalledEnvironment,
        project: &PythonProject,
    ) -> Result<InstalledEnvironment, Failure> {
        match &project.installer {
            Installer::PipRequirements(none) if none.is_empty() => Ok(made),
            Installer::PipRequirements(all) => {
                self.pip_install(made, ["--".into()].into_iter().chain(all.iter().map(Into::into)).collect())
            }
            Installer::Pylock => {
                let installed = self.tool("uv", project).and_then(|mut uv| {
                    uv.args(["pip", "install", "--python"]).arg(made.path.join("bin/python"));
                    tools::run_with_progress(
                        uv.arg("--requirement").arg(&project.file),
                        &self.install_action(),
                    )
                });
                self.finish(made.kind, installed, Ok(made.path))
            }
            _ => self.pip_install(made, vec!["--editable".into(), project.folder().into()]),
        }
    }
}
