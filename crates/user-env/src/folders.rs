//! The folders in which Rota keeps a user's own files, and small tools for folders and their names.

use std::fs::DirBuilder;
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use model::text::{PLAIN_NAME_HINT, excerpt, is_plain_name, join, nearest};
use model::{Failure, Kind, OrFail};
use protocol::socket::{user_folder, user_state};

/// Returns the folder for the user's Rota settings, usually `~/.config/rota`.
pub fn config() -> Option<PathBuf> {
    user_folder("XDG_CONFIG_HOME", ".config")
}

/// Returns the folder for the user's Rota data, usually `~/.local/share/rota`.
pub fn data() -> Option<PathBuf> {
    user_folder("XDG_DATA_HOME", ".local/share")
}

/// Returns a folder in the user's state folder that only they can enter, and makes it if it is missing.
pub fn private(name: &str) -> Result<PathBuf, Failure> {
    let folder = user_state().ok_or_else(no_home_failure)?.join(name);
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&folder)
        .or_cannot(|| format!("create {}", folder.display()))?;
    Ok(folder)
}

/// Returns the failure for a user who has no home folder.
pub fn no_home_failure() -> Failure {
    Failure::new(Kind::System, "you have no home folder").hint("set the environment variable HOME")
}

pub fn home() -> Result<PathBuf, Failure> {
    std::env::home_dir().filter(|home| home.is_absolute()).ok_or_else(no_home_failure)
}

/// Returns the folder for the user's Rota cache, usually `~/.cache/rota`.
pub fn cache() -> Option<PathBuf> {
    user_folder("XDG_CACHE_HOME", ".cache")
}

/// Returns the sorted paths in `folder`, or none if it cannot be read.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> =
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Returns the last part of a path as text.
pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into()
}

/// Replaces a leading `~/` with the home folder. Paths from forms and files have not been through a shell.
pub fn expanded(path: &str) -> PathBuf {
    path.strip_prefix("~/").zip(std::env::home_dir()).map_or(path.into(), |(rest, home)| home.join(rest))
}

/// Makes a new folder in `parent` that only the user can enter. Its name is `prefix` and a random number.
pub fn make_unique(parent: &Path, prefix: &str) -> Result<PathBuf, Failure> {
    let folder = parent.join(format!("{prefix}{:08x}", fastrand::u32(..)));
    let made = std::fs::create_dir_all(parent).and_then(|()| DirBuilder::new().mode(0o700).create(&folder));
    made.or_cannot(|| format!("create a folder in {}", parent.display()))?;
    Ok(folder)
}

/// Checks a name that the user chose, and that Rota will use as the name of a file or folder.
pub fn check_name(name: &str) -> Result<(), Failure> {
    if is_plain_name(name) && name.starts_with(char::is_alphanumeric) {
        Ok(())
    } else {
        Err(Failure::new(Kind::Input, format!("'{}' is not a valid name", excerpt(name)))
            .hint(format!("start with a letter or a digit, and {PLAIN_NAME_HINT}")))
    }
}

/// Returns the failure for a name that is not among the `known` names of a `what`. The hint is a similar
/// name, or else a short list, or else `create_hint`.
pub fn unknown_name_failure(what: &str, name: &str, known: &[String], create_hint: &str) -> Failure {
    const MAX_NAMED: usize = 12;
    let known = || known.iter().map(String::as_str);
    let hint = match nearest(name, known()) {
        Some(best) => format!("did you mean {best}?"),
        None if (1..=MAX_NAMED).contains(&known().count()) => format!("choose from {}", join(known(), ", ")),
        None => create_hint.into(),
    };
    Failure::new(Kind::NotFound, format!("there is no {what} called {}", excerpt(name))).hint(hint)
}

/// Returns whether a small file can be written in the folder. Only a real write shows that a quota is full.
/// Callers then use another folder, so that a full home does not stop the notebook that is needed to clean
/// it.
pub fn has_room(folder: &Path) -> bool {
    let probe = folder.join(format!(".rota-{:016x}", fastrand::u64(..)));
    let written = std::fs::File::create_new(&probe).and_then(|mut file| file.write_all(&[0; 4096]));
    let _ = std::fs::remove_file(probe);
    written.is_ok()
}

/// Returns the user's scratch folder from the site's pattern, if it exists and belongs to the user or to
/// root.
pub fn own_scratch(pattern: &str, user: &str) -> Option<String> {
    let path = pattern.replace("{user}", user);
    Path::new(&path)
        .symlink_metadata()
        .is_ok_and(|found| [0, protocol::socket::own_uid().0].contains(&found.uid()))
        .then_some(path)
}

/// Returns whether the path is, or would be made, on NFS, Lustre or GPFS. Their servers know nothing of
/// subordinate ids.
pub(crate) fn is_on_network(path: &Path) -> bool {
    const NFS_SUPER_MAGIC: u64 = 0x6969;
    const LL_SUPER_MAGIC: u64 = 0x0bd0_0bd0;
    const GPFS_SUPER_MAGIC: u64 = 0x4750_4653;
    path.ancestors().find_map(|above| rustix::fs::statfs(above).ok()).is_some_and(|found| {
        [NFS_SUPER_MAGIC, LL_SUPER_MAGIC, GPFS_SUPER_MAGIC].contains(&(found.f_type as u64))
    })
}
