//! What root does to users' storage: making scratch folders, and unmounting what jobs left mounted.

pub mod orphans;

use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, lchown};
use std::path::{Path, PathBuf};

use model::{Failure, Gid, Kind, OrFail, Uid};

use crate::user;

/// The hidden command that the daemon runs as a user to measure their storage. It takes the areas as JSON,
/// and prints how full each one is.
pub const READ_VERB: &str = "read-storage";

/// Makes the user's scratch folder if it is missing, and returns its path. That is `pattern` with `name` in
/// place of `{user}`. It is made only in a parent where no other user could replace it.
pub fn make_scratch(pattern: &str, name: &str, uid: Uid, gid: Gid) -> Result<PathBuf, Failure> {
    let path = PathBuf::from(pattern.replace("{user}", name));
    let parent = path.parent().unwrap_or(Path::new("/"));
    let action = || format!("create the scratch folder {}", path.display());
    let refuse = |why: String, hint: &str| {
        Err(Failure::new(Kind::System, format!("cannot {}: {why}", action())).hint(hint))
    };
    match path.symlink_metadata() {
        // A crash between making the folder and changing its owner leaves a folder that the user could never
        // enter.
        Ok(found) if is_unfinished(&found, &path) && user::is_safe_for_private_folders(parent) => {
            lchown(&path, Some(uid.0), Some(gid.0)).or_cannot(action)?;
            Ok(path)
        }
        Ok(found) if found.uid() == uid.0 || found.uid() == 0 => Ok(path),
        Ok(_) => refuse(
            "the folder exists, and belongs to another user".into(),
            "ask an administrator to move that folder away",
        ),
        Err(_) if !user::is_safe_for_private_folders(parent) => refuse(
            format!("{} is missing, or other users can rename the files in it", parent.display()),
            "ask an administrator to create that folder as root, with mode 755",
        ),
        Err(_) => match DirBuilder::new().mode(0o700).create(&path) {
            // Another job made the folder first.
            Err(error)
                if error.kind() == std::io::ErrorKind::AlreadyExists && path.symlink_metadata().is_ok() =>
            {
                make_scratch(pattern, name, uid, gid)
            }
            Ok(()) => {
                // On NFS with `root_squash`, root can make a folder but cannot change its owner.
                let changed = lchown(&path, Some(uid.0), Some(gid.0));
                if changed.is_err() {
                    let _ = std::fs::remove_dir(&path);
                }
                changed.or_cannot(action)?;
                Ok(path)
            }
            Err(error) => Err(error).or_cannot(action),
        },
    }
}

/// Returns whether the folder is as [`make_scratch`] leaves it before changing its owner: root's, private and
/// empty.
fn is_unfinished(found: &std::fs::Metadata, path: &Path) -> bool {
    let is_empty = || std::fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
    found.is_dir() && found.uid() == 0 && found.mode() & 0o777 == 0o700 && is_empty()
}
