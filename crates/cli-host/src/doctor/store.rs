//! Checks the integrity of the store and of its latest backup. This is done here and not in the daemon, since
//! a large store takes a while to read, and a daemon whose store is damaged may not be running.

use std::path::Path;

use model::Finding;

/// Reads the whole store in this folder. Returns `None` if no daemon of this user's has used the folder.
pub(super) fn integrity(state: &Path) -> Option<Finding> {
    match store::check_store(state) {
        Ok(true) => Some(Finding::ok("store", "the whole database can be read")),
        Ok(false) => None,
        Err(failure) => {
            Some(Finding::from_failure("store", failure, "check the disk that contains the database"))
        }
    }
}

/// Reads the whole of the latest backup. Returns `None` if none is known.
pub(super) fn latest_backup(state: &Path) -> Option<Finding> {
    let file = store::last_backup(state)?;
    if !file.is_file() {
        return Some(Finding::note(
            "backup",
            format!("the latest backup is no longer at {}, so it was not checked", file.display()),
            "if you did not move the backup, run `rota admin backup` to create a new backup",
        ));
    }
    Some(match store::check_backup(&file) {
        Ok(()) => Finding::ok("backup", format!("the whole backup {} can be read", file.display())),
        Err(failure) => Finding::from_failure(
            "backup",
            failure,
            "check the disk that contains the backup, and run `rota admin backup` to create a new backup",
        ),
    })
}
