//! Reads the variables and the current folder of this process.

use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::path::Path;

use model::{Failure, Kind, OrFail};

/// Returns the value of an environment variable, if it is set and is UTF-8.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// Returns whether this process is part of a job, be it Rota's or Slurm's.
pub fn is_in_a_job() -> bool {
    [protocol::supervisor::SOCKET_VARIABLE, slurm_compat::variables::JOB_ID]
        .iter()
        .any(|name| std::env::var_os(name).is_some())
}

/// Returns the current folder. Fails if its name is not UTF-8.
pub fn current_dir() -> Result<String, Failure> {
    let path = std::env::current_dir().or_cannot(|| "find the current folder")?;
    path.into_os_string().into_string().map_err(|path| {
        Failure::new(
            Kind::Input,
            format!(
                "the name of the current folder, {}, has characters that Rota can't read (it is not \
                valid UTF-8)",
                path.display()
            ),
        )
        .hint("rename the folder")
    })
}

/// Returns the last part of a path, or the whole path if it has none.
pub fn file_name(path: &OsStr) -> String {
    Path::new(path).file_name().unwrap_or(path).to_string_lossy().into()
}

/// Returns whether both standard input and standard output are terminals.
pub fn is_on_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}
