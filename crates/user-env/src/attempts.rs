//! Remembers which environments and workspaces are being made, and why making one has failed.
//!
//! Each attempt has a file, which is locked while the attempt lasts. Afterwards the file is empty if the
//! attempt succeeded, and otherwise holds the reason why it did not.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::FileExt;
use std::path::Path;

use model::{Failure, Kind, OrFail};

use crate::folders;

const FOLDER: &str = "making";
/// The file says this during the attempt, and so still does if the process is killed.
const INTERRUPTED: &str = "it was interrupted, so it may be incomplete; remove it, and create it again";

/// Only the first clause is compared, since an earlier release may have written other advice after it.
fn says_interrupted(text: &str) -> bool {
    text.split(';').next() == INTERRUPTED.split(';').next()
}

/// An attempt that is under way, or that has failed.
pub struct Attempt {
    pub name: String,
    /// The reason why it failed, or `None` while it is under way.
    pub error: Option<String>,
}

impl Attempt {
    /// Returns whether something of this name may be half made. A failure that was noticed leaves nothing.
    pub fn is_incomplete(&self) -> bool {
        self.error.as_deref().is_none_or(says_interrupted)
    }
}

/// Calls `make` while it holds the name, and records the outcome. Without the lock, an attempt that fails
/// would remove another's work.
pub fn record<T>(name: &str, make: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    folders::check_name(name)?;
    let path = folders::private(FOLDER)?.join(name);
    let action = || format!("write {}", path.display());
    let file = File::options().write(true).create(true).truncate(false).open(&path).or_cannot(action)?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        return Err(Failure::new(Kind::Busy, format!("{name} is already being created"))
            .hint("wait for the other command to finish"));
    }
    let earlier = fs::read_to_string(&path).unwrap_or_default();
    let write = |text: &str| file.set_len(0).and_then(|()| file.write_all_at(text.as_bytes(), 0));
    write(INTERRUPTED).or_cannot(action)?;
    let outcome = make();
    // A full disk is a likely cause of the failure, and then the failure itself is what matters.
    let _ = write(&match &outcome {
        Ok(_) => String::new(),
        // The name is taken, so nothing was attempted.
        Err(failure) if failure.kind == Kind::Conflict => earlier,
        Err(failure) => format!("{}\n{}", failure.message, failure.hint.as_deref().unwrap_or_default()),
    });
    outcome
}

/// Returns the attempts that are under way or have failed, in the order of their names.
pub fn all() -> Vec<Attempt> {
    let entries = folders::private(FOLDER).ok().and_then(|folder| fs::read_dir(folder).ok());
    let mut attempts: Vec<Attempt> =
        entries.into_iter().flatten().filter_map(|entry| read(&entry.ok()?.path())).collect();
    attempts.sort_by(|a, b| a.name.cmp(&b.name));
    attempts
}

fn read(path: &Path) -> Option<Attempt> {
    let text = fs::read_to_string(path).ok().filter(|text| !text.is_empty())?;
    let is_under_way = says_interrupted(&text)
        && matches!(File::open(path).ok()?.try_lock_shared(), Err(TryLockError::WouldBlock));
    Some(Attempt { name: folders::name_of(path), error: (!is_under_way).then(|| text.trim().into()) })
}

/// Forgets a failed attempt. One that is under way is left alone.
pub fn forget(name: &str) {
    replace_error(name, "", |attempt| attempt.error.is_some());
}

/// Replaces the reason why an attempt failed with a fuller one, which has the output of the program that
/// failed.
pub fn explain_failure(name: &str, error: &str) {
    replace_error(name, error, |attempt| !attempt.is_incomplete());
}

fn replace_error(name: &str, error: &str, applies_to: fn(&Attempt) -> bool) {
    let applies = all().iter().any(|attempt| attempt.name == name && applies_to(attempt));
    if applies && let Ok(folder) = folders::private(FOLDER) {
        let _ = fs::write(folder.join(name), error);
    }
}
