//! The mechanisms that keep processes outside jobs off other people's GPUs. The daemon decides when to use
//! them.

pub mod caps;
mod containers;
pub mod fence;
mod process;

use std::path::{Path, PathBuf};

use model::{Failure, Kind};
use serde::{Deserialize, Serialize};

pub use process::Process;

use crate::cgroup;

/// The part of the machine that is guarded: one v2 cgroup with all below it, or by default the whole machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GuardScope(Option<PathBuf>);

impl GuardScope {
    /// Returns the scope of one v2 cgroup, or `None` if there is no such cgroup. `path` is either the
    /// cgroup's folder, or its path from the root of the hierarchy.
    pub fn of(path: &Path) -> Option<Self> {
        let below_root = cgroup::unified_root().map(|root| root.join(path.strip_prefix("/").unwrap_or(path)));
        let is_cgroup = |dir: &PathBuf| dir.is_dir() && dir.join("cgroup.controllers").exists();
        [Some(path.to_owned()), below_root]
            .into_iter()
            .flatten()
            .find(is_cgroup)?
            .canonicalize()
            .ok()
            .map(|dir| Self(Some(dir)))
    }

    /// Returns the folder of the guarded cgroup, or `None` if the whole machine is guarded.
    pub fn subtree(&self) -> Option<&Path> {
        self.0.as_deref()
    }

    pub fn contains(&self, pid: i32) -> bool {
        self.0.as_ref().is_none_or(|dir| cgroup::unified_of(pid).is_some_and(|own| own.starts_with(dir)))
    }

    /// Returns the folder of the cgroup that the fence is attached to.
    pub(crate) fn dir(&self) -> Result<PathBuf, Failure> {
        self.0.clone().or_else(cgroup::unified_root).ok_or_else(|| {
            Failure::new(
                Kind::Unsupported,
                "cannot control which GPUs SSH sessions can use: this needs the \
                Linux feature cgroup v2, which is not enabled on this machine",
            )
            .hint("boot the machine with the kernel option systemd.unified_cgroup_hierarchy=1")
        })
    }
}
