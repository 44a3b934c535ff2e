//! Backs up the store while it is in use.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use linux::files::with_suffix;
use model::{Failure, Kind, OrFail};

use crate::connection::Store;
use crate::error::StoreError;
use crate::integrity::{StoreSummary, is_database};
use crate::state_folder::{STORE, rename_durably, unusable_store};

/// A file in the state folder, whose modification time is the time of the last backup. It holds that backup's
/// path and a line end.
pub const LAST_BACKUP: &str = "store/backed-up";

/// Backs up the store in the folder `state` to `file`, and returns the backup's size. `progress` is called
/// with the size so far.
///
/// The file appears whole or not at all. An earlier backup is replaced only by an undamaged and later copy of
/// the same site's store.
pub fn back_up(state: &Path, file: &Path, mut progress: impl FnMut(u64)) -> Result<u64, Failure> {
    let store = state.join(STORE);
    let action = || format!("write the backup {}", file.display());
    check_store_is_readable(state)?;
    let file = std::path::absolute(file).or_cannot(action)?;
    check_destination(state, &file)?;
    let partial = with_suffix(&file, &format!(".{}.partial", std::process::id()));
    let written = create_private_file(&partial).or_cannot(action)?;
    let size = || written.metadata().map_or(0, |found| found.len());
    let copied = std::thread::scope(|scope| {
        let copying = scope.spawn(|| copy_and_check(&store, &partial));
        while !copying.is_finished() {
            progress(size());
            std::thread::sleep(Duration::from_millis(20));
        }
        copying.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    let finish = || {
        let summary = copied.map_err(|error| {
            if error.is_damage() {
                unusable_store(state, error).at("no backup was created")
            } else {
                Failure::new(Kind::System, format!("cannot {}: {error}", action())).caused_by(error)
            }
        })?;
        check_may_replace(&file, &summary)?;
        rename_durably(&partial, &file).or_cannot(action)
    };
    finish().inspect_err(|_| drop(fs::remove_file(&partial)))?;
    let _ = fs::write(state.join(LAST_BACKUP), [file.as_os_str().as_bytes(), b"\n"].concat());
    Ok(size())
}

/// Fails unless `file` is a new file or an earlier backup, outside the state folder.
fn check_destination(state: &Path, file: &Path) -> Result<(), Failure> {
    let folder = file.parent().and_then(|folder| folder.canonicalize().ok());
    let is_in_state_folder =
        folder.zip(state.canonicalize().ok()).is_some_and(|(folder, state)| folder.starts_with(state));
    let (why, hint) = if is_in_state_folder {
        (
            "the path is in the daemon's state folder, which contains Rota's database",
            "give a path outside the daemon's state folder",
        )
    } else if file.parent().is_some_and(|folder| matches!(folder.try_exists(), Ok(false))) {
        ("its folder does not exist", "create the folder first, for example with `mkdir -p`")
    } else if file.is_dir() {
        (
            "the path is a folder",
            "give the path of a file, or add --keep 14 to keep the newest 14 dated backups in this folder",
        )
    } else if file.symlink_metadata().is_ok() && !(file.is_file() && is_database(file)) {
        ("the file exists, and is not a backup", "give the path of a new file")
    } else {
        return Ok(());
    };
    Err(Failure::new(Kind::Input, format!("cannot write the backup to {}: {why}", file.display())).hint(hint))
}

/// Returns where the last backup of the store in the folder `state` was written. Earlier releases did not
/// note that.
pub fn last_backup(state: &Path) -> Option<PathBuf> {
    let noted = fs::read(state.join(LAST_BACKUP)).ok()?;
    let path = noted.strip_suffix(b"\n").filter(|path| !path.is_empty())?;
    Some(OsStr::from_bytes(path).into())
}

/// Reads a whole backup, and fails if it is damaged.
pub fn check_backup(file: &Path) -> Result<(), Failure> {
    Store::open_to_read(file).and_then(|backup| backup.check_integrity()).map_err(|error| {
        Failure::new(Kind::System, format!("{} can't be restored: {error}", file.display())).caused_by(error)
    })
}

pub(crate) fn check_store_is_readable(state: &Path) -> Result<(), Failure> {
    let store = state.join(STORE);
    File::open(&store).map(drop).or_cannot(|| format!("read {}", store.display())).map_err(|failure| {
        let needs_sudo = !linux::user::is_root() && state.metadata().is_ok_and(|folder| folder.uid() == 0);
        failure.hint(if needs_sudo {
            "run this command with sudo"
        } else {
            "run this command as the daemon's user; if the daemon is not running, give its state folder with \
             --state"
        })
    })
}

fn copy_and_check(store: &Path, to: &Path) -> Result<StoreSummary, StoreError> {
    Store::open_to_read(store)?.copy_to(to)?;
    let copy = Store::open_to_read(to)?;
    copy.check_integrity()?;
    copy.summary()
}

/// Fails if `file` holds something that the new copy lacks.
pub(crate) fn check_may_replace(file: &Path, new: &StoreSummary) -> Result<(), Failure> {
    let why = match Store::open_to_read(file).and_then(|earlier| earlier.summary()) {
        // A damaged backup may be replaced. A missing file counts as damaged.
        Err(error) if error.is_damage() => return Ok(()),
        Err(error) => format!("it is not a backup that this release of Rota can read ({error})"),
        Ok(earlier) if earlier.site.is_some() && earlier.site != new.site => {
            "it is a backup of a different database".into()
        }
        Ok(earlier) if earlier.jobs > new.jobs || earlier.bookings > new.bookings => {
            "it contains jobs or bookings that are not in the current database".into()
        }
        Ok(earlier) if earlier.access_changed > new.access_changed => {
            "it contains changes to people's access that are not in the current database".into()
        }
        Ok(_) => return Ok(()),
    };
    Err(Failure::new(Kind::Conflict, format!("{} was not replaced, because {why}", file.display())).hint(
        "give the path of a new file, or move the existing file away\n\
         if Rota's database was lost and the existing file is your backup, run `rota admin restore` to \
         restore it instead",
    ))
}

/// Creates a file that only its owner can read. A copy of the store holds jobs' environments, and the key by
/// which nodes recognise the daemon.
pub(crate) fn create_private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}
