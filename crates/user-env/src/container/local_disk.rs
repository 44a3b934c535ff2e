//! The user's folder on the machine's own disk, where a site whose homes are on a file server keeps
//! containers.

use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use model::{Failure, Kind};
use protocol::Client;
use protocol::socket::own_uid;

/// Returns the user's folder, and makes it if it is missing. Returns `None` if the site has no such disk.
pub(super) fn own_folder() -> Result<Option<PathBuf>, Failure> {
    static DISK: OnceLock<Option<String>> = OnceLock::new();
    let ask_daemon =
        || Client::connect().and_then(|mut client| client.cluster()).ok()?.site.software.local_disk;
    DISK.get_or_init(ask_daemon).as_ref().map(|disk| make_in(disk.as_ref())).transpose()
}

fn make_in(disk: &Path) -> Result<PathBuf, Failure> {
    let folder = disk.join(super::podman::own_name());
    let made = DirBuilder::new().mode(0o700).create(&folder);
    // Everyone may write to the disk, so a link there is not followed.
    let problem = match (folder.symlink_metadata(), made) {
        (Ok(found), _) if found.is_dir() && found.uid() == own_uid().0 => return Ok(folder),
        (Err(_), Err(error)) => format!("the folder can't be created: {}", error.kind()),
        _ => "it is not a folder that you own".into(),
    };
    let hint = format!(
        "ask an administrator to check {}, which should be owned by root and have mode 1777",
        disk.display()
    );
    Err(Failure::new(
        Kind::System,
        format!("cannot store containers in {}, because {problem}", folder.display()),
    )
    .hint(hint))
}
