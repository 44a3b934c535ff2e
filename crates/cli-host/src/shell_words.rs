//! Helps to print a command so that it works when it is typed in another terminal.

use std::env;
use std::path::{Path, PathBuf};

use user_env::tools;

pub(crate) fn quoted(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).map(String::from).unwrap_or_default()
}

pub(crate) fn find_on_path(name: &str) -> Option<PathBuf> {
    tools::find_on_path(name, &tools::own_environment(), [])?.canonicalize().ok()
}

/// Returns whether typing `rota` runs this program.
pub(crate) fn is_on_path() -> bool {
    env::current_exe().is_ok_and(|binary| find_on_path("rota") == Some(binary))
}
