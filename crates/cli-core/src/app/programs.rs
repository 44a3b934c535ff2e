//! Finds an app's program, or installs it once. This happens before the app's job holds a GPU.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use model::{AppRules, Container, Environment, Failure, Kind, OrFail, Software};
use user_env::folders;
use user_env::tools::find_on_path;

use super::Definition;
use crate::output;

/// Returns the path of the app's program: the user's own, or else the site's, or else one that is installed
/// into a venv that Rota keeps for the user.
pub fn find_or_install(
    app: &Definition,
    environment: &Environment,
    rules: &AppRules,
) -> Result<PathBuf, Failure> {
    let user_bin = std::env::home_dir().map(|home| home.join(".local/bin"));
    let elsewhere = user_bin.into_iter().chain(rules.path.iter().map(PathBuf::from));
    if let Some(found) = find_on_path(&app.program, environment, elsewhere) {
        return Ok(found);
    }
    let hint = "install the program, or ask an administrator to add its folder to `path` under [apps]";
    let venv = if app.pip.is_empty() { None } else { folders::data().map(|data| data.join("venv")) };
    let missing = format!("cannot find {} on your PATH or in this lab's folders for apps", app.program);
    let venv = venv.ok_or_else(|| Failure::new(Kind::Input, missing).hint(hint))?;
    install(app, environment, &venv).map_err(|failure| failure.hint(hint))?;
    Ok(venv.join("bin").join(&app.program))
}

/// Returns the path of the app's program in a container: the container's own, or else one that is installed
/// once for this container.
pub fn find_in_container(
    app: &Definition,
    environment: &Environment,
    container: &Container,
) -> Result<PathBuf, Failure> {
    let software = Software { container: Some(container.clone().into()), ..Software::default() };
    let venv = folders::data()
        .ok_or_else(folders::no_home_failure)?
        .join("apps")
        .join(folders::name_of(container.path.as_ref()));
    let mut enter = user_env::tools::command(protocol::current_program()?, environment);
    enter
        .args(software.wrapper_command())
        .args(["", "/bin/sh", "-c", include_str!("find.sh"), "rota", &app.program])
        .arg(venv)
        .args(&app.pip);
    let found = enter
        .env_remove(slurm_compat::variables::JOB_ID)
        .stdin(Stdio::null())
        .stderr(Stdio::inherit())
        .output()
        .or_cannot(|| "look for the program in the container")?;
    let stdout = String::from_utf8_lossy(&found.stdout);
    let path = if found.status.success() { stdout.lines().last().map(PathBuf::from) } else { None };
    path.ok_or_else(|| {
        Failure::new(
            Kind::Input,
            format!(
                "cannot find {} in the container {}, and cannot install it there",
                app.program, container.name
            ),
        )
        .hint("install the program in the container, or choose an image that contains it")
    })
}

/// Installs the app's pip packages into `venv`, unless an earlier call has done so.
fn install(app: &Definition, environment: &Environment, venv: &Path) -> Result<(), Failure> {
    let python = venv.join("bin/python");
    let done_marker = venv.join(format!("has-{}", app.pip.join("+").replace('/', "_")));
    let action = || format!("install {} in {}", app.pip.join(" and "), venv.display());
    fs::create_dir_all(venv).or_cannot(action)?;
    let lock = File::create(venv.with_extension("lock")).or_cannot(action)?;
    // Install even if the home's file system has no locks.
    let _ = lock.lock();
    if python.exists() && done_marker.exists() {
        return Ok(());
    }
    output::message(
        "rota",
        format_args!(
            "{} is not installed; installing it in {} (only the first time)",
            app.program,
            venv.display()
        ),
    );
    let run = |command: &mut Command| {
        let status = command
            .env_remove("PYTHONPATH")
            .stdin(Stdio::null())
            .stdout(io::stderr())
            .status()
            .or_cannot(action)?;
        if !status.success() {
            return Err(Failure::new(Kind::System, format!("cannot {}; see the error above", action())));
        }
        Ok(())
    };
    // The Python that the venv was made from may be gone, or making the venv may have been interrupted.
    if !(python.exists() && venv.join("bin/pip").exists()) {
        let base = find_on_path("python3", environment, []);
        let base = base.ok_or_else(|| {
            Failure::new(Kind::System, format!("cannot {}: python3 is not on your PATH", action()))
        })?;
        run(Command::new(base).args(["-m", "venv", "--clear"]).arg(venv))?;
    }
    run(Command::new(python)
        .args(["-m", "pip", "install", "--disable-pip-version-check", "--no-user"])
        .args(&app.pip))?;
    fs::write(done_marker, "").or_cannot(action)
}
