//! Implements `rota software exec`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;

use cli_core::{PROGRAM_NAME, Status, output};
use model::{Environment, Failure, OrFail, Software, SoftwareRules};
use user_env::{python_project, tools};

/// Replaces this process with the command, after activating the software.
pub(super) fn run(command: &[OsString], mut software: Software, rules: &SoftwareRules) -> Status {
    let mut environment = super::activated(&mut software, rules)?;
    let mut command = command.to_vec();
    if let Some(venv) = &software.venv {
        // Otherwise `uv add` and `uv sync` would change the project's own `.venv`.
        environment.insert("UV_PROJECT_ENVIRONMENT".into(), venv.as_str().into());
        if let Some(arguments) = pip_arguments(&command) {
            // `uv pip` installs into the Python that this variable names, even while a venv is active.
            environment.insert("UV_PYTHON".into(), format!("{venv}/bin/python").into());
            command = [pip_of(Path::new(venv), &environment)?, arguments.to_vec()].concat();
        }
    }
    Err(tools::command(&command[0], &environment).args(&command[1..]).exec())
        .or_cannot(|| format!("run {}", command[0].display()))
}

/// Returns what follows `pip` or `python -m pip`, if the command begins with either.
fn pip_arguments(command: &[OsString]) -> Option<&[OsString]> {
    let is_called = |word: &OsString, name: &str| {
        word.to_str()
            .is_some_and(|word| word.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') == name)
    };
    match command {
        [pip, rest @ ..] if is_called(pip, "pip") => Some(rest),
        [python, flag, pip, rest @ ..] if is_called(python, "python") && flag == "-m" && pip == "pip" => {
            Some(rest)
        }
        _ => None,
    }
}

/// Returns the command that installs into the venv. A venv of uv's has no pip, and the next pip on the `PATH`
/// would install somewhere else.
fn pip_of(venv: &Path, environment: &Environment) -> Result<Vec<OsString>, Failure> {
    let python = venv.join("bin/python");
    if !venv.join("bin/pip3").exists() {
        if let Some(uv) = python_project::find_tool("uv", environment) {
            output::message(PROGRAM_NAME, "this venv has no pip, so Rota runs `uv pip` instead");
            return Ok(vec![uv.into(), "pip".into()]);
        }
        output::message(PROGRAM_NAME, "this venv has no pip, so Rota installs pip first");
        let action = format!("add pip to {}", venv.display());
        tools::run_with_progress(tools::command(&python, environment).args(["-m", "ensurepip"]), &action)
            .map_err(|failure| {
                failure.hint("install uv, or on Debian and Ubuntu install the package python3-venv")
            })?;
    }
    Ok(vec![python.into(), "-m".into(), "pip".into()])
}
