//! The store's errors, and what users are told about them.

use std::error::Error;
use std::fmt;

use model::{Failure, Kind};
use rusqlite::ErrorCode;

/// What an administrator should do about a damaged store.
pub(crate) const RECOVERY_ADVICE: &str =
    "stop the Rota daemon, and run `rota admin restore FILE` to restore a backup";

/// The result of an operation on the store.
pub type StoreResult<T> = Result<T, StoreError>;

/// A failure of the store.
///
/// It does not convert to a [`Failure`] by itself. If it did, `?` could pass it off as an ordinary refusal,
/// and leave a transaction half done. Call [`Self::failure`] where a request is answered.
#[derive(Debug)]
pub struct StoreError {
    message: String,
    is_damage: bool,
    /// The error from SQLite, serde or the file system that caused this one.
    source: Option<Box<dyn Error + Send + Sync>>,
}

impl StoreError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), is_damage: false, source: None }
    }

    /// Makes an error which says that the store's file is damaged.
    pub(crate) fn damage(message: impl Into<String>) -> Self {
        Self { is_damage: true, ..Self::new(message) }
    }

    /// Makes the error for a full disk. It has SQLite's wording, so that it reads the same whoever notices
    /// first.
    pub fn disk_full() -> Self {
        Self::new("database or disk is full")
    }

    pub(crate) fn caused_by(self, source: impl Error + Send + Sync + 'static) -> Self {
        Self { source: Some(Box::new(source)), ..self }
    }

    /// Returns whether the store's file is at fault, rather than its disk or a lock.
    pub(crate) fn is_damage(&self) -> bool {
        self.is_damage
    }

    /// Turns this error into a failure for a user, with advice. The failure keeps this error as its cause.
    pub fn failure(self) -> Failure {
        let advice =
            if self.is_damage { RECOVERY_ADVICE } else { "check the disk that contains Rota's database" };
        Failure::new(Kind::System, format!("Rota's database failed: {}", self.message))
            .hint(format!("nothing was changed; an administrator should {advice}"))
            .caused_by(self)
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        let is_damage =
            matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase));
        Self { is_damage, ..Self::new(error.to_string()) }.caused_by(error)
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::damage(format!("a record is damaged: {error}")).caused_by(error)
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for StoreError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_keeps_the_error_from_sqlite() {
        let db = rusqlite::Connection::open_in_memory().unwrap();
        let failure = StoreError::from(db.execute("DELETE FROM jobs", []).unwrap_err()).failure();
        assert_eq!(failure.message, "Rota's database failed: no such table: jobs");
        assert!(failure.find_source::<rusqlite::Error>().is_some());
    }
}
