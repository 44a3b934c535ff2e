//! The current process: the path of its program, and the settings that a job inherits from it.

use std::path::PathBuf;

use model::{Bytes, Export, Failure, InheritedContext, OrFail};
use nix::sys::resource::{Resource, getrlimit};
use rustix::fs::Mode;

/// The resource limits that a job can inherit, by the names that `--propagate` uses.
pub const RESOURCE_LIMITS: &[(&str, Resource)] = &[
    ("AS", Resource::RLIMIT_AS),
    ("CORE", Resource::RLIMIT_CORE),
    ("CPU", Resource::RLIMIT_CPU),
    ("DATA", Resource::RLIMIT_DATA),
    ("FSIZE", Resource::RLIMIT_FSIZE),
    #[cfg(target_os = "linux")]
    ("MEMLOCK", Resource::RLIMIT_MEMLOCK),
    ("NOFILE", Resource::RLIMIT_NOFILE),
    #[cfg(target_os = "linux")]
    ("NPROC", Resource::RLIMIT_NPROC),
    ("STACK", Resource::RLIMIT_STACK),
];

/// Returns the path of this program. After an upgrade, the path leads to the new file.
pub fn current_program() -> Result<PathBuf, Failure> {
    std::env::current_exe().map(crate::program_path).or_cannot(|| "find the path of this program")
}

/// Returns this process's environment variables, except those whose names are not UTF-8.
pub fn current_variables() -> impl Iterator<Item = (String, Bytes)> {
    std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, Bytes::from(value))))
}

/// Returns the variables, umask and resource limits that a job inherits from this process.
///
/// If `propagate` is `None`, the job inherits every limit except the one on locked memory, which in a login
/// is too low for RDMA and for NCCL over InfiniBand.
pub fn inherited_process_settings(export: &Export, propagate: Option<&[String]>) -> InheritedContext {
    let exported =
        current_variables().filter(|(name, _)| export.only.as_ref().is_none_or(|names| names.contains(name)));
    let wanted = RESOURCE_LIMITS.iter().filter(|(name, _)| match propagate {
        Some(names) => names.iter().any(|wanted| wanted == name || wanted == "ALL"),
        None => *name != "MEMLOCK",
    });
    // The mask can only be read by replacing it.
    let umask = rustix::process::umask(Mode::from_bits_truncate(0o077));
    rustix::process::umask(umask);
    InheritedContext {
        environment: exported.chain(export.set.clone()).collect(),
        umask: u32::from(umask.bits() as u16),
        limits: wanted
            .filter_map(|(name, limit)| Some((name.to_string(), getrlimit(*limit).ok()?.0)))
            .collect(),
    }
}
