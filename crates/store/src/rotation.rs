//! Keeps a folder of dated backups, and removes the oldest.
//!
//! A file's name proves nothing about who made it. So the state folder has a list of the backups that were
//! made here, and only a file that is on that list, and unchanged since, is ever removed.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::num::NonZeroUsize;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use linux::files::{self, FileOwner};
use model::{Failure, Kind, OrFail, WallClock};
use serde::{Deserialize, Serialize};

use crate::backup::{back_up, check_may_replace, check_store_is_readable};
use crate::connection::Store;
use crate::error::StoreError;

/// The list of backups within the state folder, the oldest first. Its order does not depend on the clock.
const LIST: &str = "store/backups.json";
const LOCK: &str = "store/backups.lock";

/// What [`back_up_and_rotate`] has done.
pub struct Rotation {
    pub file: PathBuf,
    pub bytes: u64,
    pub removed: Vec<PathBuf>,
    /// Why each backup that was due to be removed is still there.
    pub warnings: Vec<Failure>,
}

/// A backup as it was when it was made.
#[derive(PartialEq, Serialize, Deserialize)]
struct ListedBackup {
    /// This is no `PathBuf`, since JSON can't hold one that is not UTF-8.
    #[serde(rename = "path")]
    path: OsString,
    #[serde(rename = "bytes")]
    bytes: u64,
    #[serde(rename = "modified")]
    modified: SystemTime,
}

impl ListedBackup {
    fn describe(path: &Path) -> io::Result<Self> {
        let found = path.symlink_metadata()?;
        Ok(Self { path: path.into(), bytes: found.len(), modified: found.modified()? })
    }

    fn path(&self) -> &Path {
        self.path.as_ref()
    }

    fn is_unchanged(&self) -> bool {
        Self::describe(self.path()).is_ok_and(|now| now == *self)
    }
}

/// Backs up the store in the folder `state` to a new file in `folder`. Once that file is checked and on the
/// disk, it removes all but the newest `keep` of the backups that it has made there.
pub fn back_up_and_rotate(
    state: &Path,
    folder: &Path,
    keep: NonZeroUsize,
    progress: impl FnMut(u64),
) -> Result<Rotation, Failure> {
    check_store_is_readable(state)?;
    let _lock = lock(state)?;
    let folder = make_folder(state, folder)?;
    let file = unused_name(&folder);
    let bytes = back_up(state, &file, progress)?;
    let summary = Store::open_to_read(&file).and_then(|copy| copy.summary()).map_err(StoreError::failure)?;

    let mut warnings = Vec::new();
    let earlier = read_list(state).unwrap_or_else(|failure| {
        warnings.push(failure.hint(
            "Rota will not delete the earlier backups, so remove them yourself when you no longer need them",
        ));
        Vec::new()
    });
    let (mut here, mut list): (Vec<_>, Vec<_>) =
        earlier.into_iter().partition(|backup| backup.path().parent() == Some(&folder));
    here.retain(ListedBackup::is_unchanged);
    let surplus = (here.len() + 1).saturating_sub(keep.get());
    let recent = here.split_off(surplus);

    let mut removed = Vec::new();
    for backup in here {
        let path = backup.path();
        let remove =
            || fs::remove_file(path).or_cannot(|| format!("remove the old backup {}", path.display()));
        let may_go = check_may_replace(path, &summary).map_err(|failure| {
            failure.hint(
                "Rota did not delete this file; move it to another folder, or remove it if you don't need it",
            )
        });
        match may_go.and_then(|()| remove()) {
            Ok(()) => removed.push(path.into()),
            Err(failure) => {
                warnings.push(failure);
                list.push(backup);
            }
        }
    }
    list.extend(recent);
    list.push(ListedBackup::describe(&file).or_cannot(|| format!("read {}", file.display()))?);
    write_list(state, &list)?;
    Ok(Rotation { file, bytes, removed, warnings })
}

fn lock(state: &Path) -> Result<File, Failure> {
    let path = state.join(LOCK);
    let lock = File::create(&path).or_cannot(|| format!("write {}", path.display()))?;
    lock.try_lock().map_err(|error| {
        let message = format!("another backup of {} is in progress", state.display());
        Failure::new(Kind::Busy, message).hint("try again when that backup has finished").caused_by(error)
    })?;
    Ok(lock)
}

/// Makes the folder if it is missing, for its owner alone, and returns its real path.
fn make_folder(state: &Path, folder: &Path) -> Result<PathBuf, Failure> {
    let make = || {
        if !folder.is_dir() {
            folder.parent().map_or(Ok(()), files::make_folders)?;
            DirBuilder::new().mode(0o700).create(folder)?;
        }
        folder.canonicalize()
    };
    let hint = if folder.is_file() {
        "this path is a file, and --keep needs a folder; move the file away".into()
    } else {
        format!("with --keep, give a folder outside {}", state.display())
    };
    make().or_cannot(|| format!("keep backups in {}", folder.display())).map_err(|failure| failure.hint(hint))
}

/// Returns a path in the folder that no file has, with the date and time in its name.
fn unused_name(folder: &Path) -> PathBuf {
    let now = linux::machine::now();
    let time = WallClock::local(now).strftime("%Y-%m-%d-%H%M%S", now);
    let mut file = folder.join(format!("rota-{time}.db"));
    let mut number = 1;
    while file.symlink_metadata().is_ok() {
        number += 1;
        file = folder.join(format!("rota-{time}_{number}.db"));
    }
    file
}

fn read_list(state: &Path) -> Result<Vec<ListedBackup>, Failure> {
    let path = state.join(LIST);
    let list = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        read => read.and_then(|json| Ok(serde_json::from_slice(&json)?)),
    };
    list.or_cannot(|| format!("read the list of backups {}", path.display()))
}

fn write_list(state: &Path, list: &[ListedBackup]) -> Result<(), Failure> {
    let path = state.join(LIST);
    let write = || files::replace(&path, &serde_json::to_vec(list)?, 0o600, FileOwner::default());
    write().or_cannot(|| format!("write the list of backups {}", path.display()))
}
