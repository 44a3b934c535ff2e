//! Finding and running the site's programs as the user.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use model::text::printable;
use model::{Environment, Failure, Kind, OrFail};

/// How many of the last lines of a program's standard error a failure quotes.
const MAX_ERROR_LINES: usize = 8;

pub fn own_environment() -> Environment {
    protocol::current_variables().collect()
}

/// Looks for a program on the `PATH` of `environment`, and then in the `others` folders.
pub fn find_on_path(
    program: &str,
    environment: &Environment,
    others: impl IntoIterator<Item = PathBuf>,
) -> Option<PathBuf> {
    let own = environment.get("PATH").into_iter().flat_map(|path| std::env::split_paths(path.as_os_str()));
    let can_run =
        |path: &Path| path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    let paths = own
        .chain(others)
        .map(|folder| if program.contains('/') { program.into() } else { folder.join(program) });
    paths.filter_map(|path| std::path::absolute(path).ok()).find(|path| can_run(path))
}

/// Looks for a program on this process's `PATH`, and then in the system's folders.
pub fn find(program: &str) -> Option<PathBuf> {
    find_on_path(
        program,
        &own_environment(),
        ["/usr/local/bin", "/usr/bin", "/usr/sbin", "/bin"].map(PathBuf::from),
    )
}

/// Finds a program, or fails with the advice to install `package`, which is Debian's name for it.
pub fn require(program: &str, package: &str) -> Result<PathBuf, Failure> {
    find(program).ok_or_else(|| missing(program, package))
}

/// Returns the failure for a tool that is not installed. `package` is Debian's name for it.
pub fn missing(what: &str, package: &str) -> Failure {
    #[cfg(target_os = "linux")]
    let package = linux::distribution::Distribution::of_this_machine().package_name(package);
    Failure::new(Kind::Unsupported, format!("this machine does not have {what}"))
        .hint(format!("ask an administrator to install the package {package}"))
}

/// Returns a command that runs `program` with only these variables.
pub fn command(program: impl AsRef<OsStr>, environment: &Environment) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(environment.iter().map(|(name, value)| (name, value.as_os_str())));
    command
}

/// Runs a command, and shows all that it prints on standard error as its progress. A failure begins "cannot
/// `action`".
pub fn run_with_progress(command: &mut Command, action: &str) -> Result<(), Failure> {
    if command.stdin(Stdio::null()).stdout(io::stderr()).status().or_cannot(|| action)?.success() {
        Ok(())
    } else {
        Err(Failure::new(Kind::System, format!("cannot {action}; see the error above")))
    }
}

/// Runs a command and returns its standard output. A failure quotes the end of its standard error.
pub fn capture_output(command: &mut Command, action: &str) -> Result<String, Failure> {
    let output = command.stdin(Stdio::null()).output().or_cannot(|| action)?;
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).into())
    } else {
        Err(failed(action, &output.stderr))
    }
}

/// Returns the failure "cannot `action`", with the last lines of a program's standard error.
pub fn failed(action: &str, errors: &[u8]) -> Failure {
    let errors = String::from_utf8_lossy(errors);
    let lines: Vec<&str> = errors.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let tail = lines[lines.len().saturating_sub(MAX_ERROR_LINES)..].join("\n  ");
    Failure::new(
        Kind::System,
        format!(
            "cannot {action}: {}",
            if tail.is_empty() { "the program failed without an error message" } else { &tail }
        ),
    )
}

/// Tells the user, on standard error, what long work is under way.
pub fn progress(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "rota: {}", printable(&message.to_string()));
}
