//! Implements `rota admin lift-fence`, which opens every GPU to everyone and needs no daemon.

use std::path::PathBuf;

use cli_core::{PROGRAM_NAME, Status, output};
use config::ConfigSource;
use linux::guard::GuardScope;
use model::{Failure, Kind};

/// Removes the fence from `cgroup`, or else from the cgroup that the configuration names.
pub fn lift_fence(config: Option<PathBuf>, cgroup: Option<PathBuf>) -> Status {
    let named = |path: PathBuf| {
        GuardScope::of(&path).ok_or_else(|| {
            Failure::new(Kind::Input, format!("{} is not a cgroup v2 folder", path.display()))
                .hint("give a folder under /sys/fs/cgroup, such as /sys/fs/cgroup/user.slice")
        })
    };
    let (scope, has_caps) = match cgroup {
        Some(path) => (named(path)?, false),
        None => ConfigSource { file: config, ..ConfigSource::default() }.guard_scope()?,
    };
    let place = scope.subtree().map_or("this machine".into(), |dir| dir.display().to_string());
    if guard::lift_fence(&scope, has_caps)? {
        output::message(
            PROGRAM_NAME,
            format_args!(
                "removed the fence from {place}, so SSH sessions can open every GPU; a running daemon will \
                 block the GPUs again, unless you set mode = \"watch\" under [guard] in the configuration"
            ),
        )
    } else {
        output::message(
            PROGRAM_NAME,
            format_args!(
                "there is no fence on {place} (SSH sessions are not blocked from GPUs), so nothing was \
                 changed"
            ),
        )
    }
    Ok(0)
}
