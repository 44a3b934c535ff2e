//! A connection to the store: opening it, migrating it, and running transactions on it.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use model::{Failure, Kind};
use rusqlite::{Connection, OpenFlags, Params};

use crate::error::{StoreError, StoreResult};
use crate::ids::LastIds;

/// The migrations, in order. The store's version is the number of them that have been applied.
pub(crate) const MIGRATIONS: [&str; 11] = [
    include_str!("migrations/001_jobs.sql"),
    include_str!("migrations/002_bookings.sql"),
    include_str!("migrations/003_usage.sql"),
    include_str!("migrations/004_portal.sql"),
    include_str!("migrations/005_slurm.sql"),
    include_str!("migrations/006_people.sql"),
    include_str!("migrations/007_backends.sql"),
    include_str!("migrations/008_retries.sql"),
    include_str!("migrations/009_array_counts.sql"),
    include_str!("migrations/010_request_keys.sql"),
    include_str!("migrations/011_charges.sql"),
];
/// How long a connection waits for another's write lock. The queue's engine has one connection, the direct
/// engine has a second, and the rest of the daemon shares a third. Each holds the lock only briefly.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// The length in pages at which the write-ahead log starts over. Syncing a file that doesn't have to grow is
/// a third quicker, so bursts of commits gain from a short write-ahead log.
const WAL_PAGES: u32 = 250;

/// A connection to the store. The methods for each table are in the module `tables`.
pub struct Store {
    pub(crate) db: Connection,
    /// The path of the recovery record, if this connection keeps that record up to date.
    pub(crate) recovery_record: Option<PathBuf>,
    /// The highest ids that the recovery record is known to cover.
    pub(crate) reserved: Cell<LastIds>,
    /// Whether the open transaction has changed something that the recovery record holds.
    pub(crate) is_record_due: Cell<bool>,
    /// Whether the events of jobs are stored. A node reads them, to find what it must report to the daemon.
    pub(crate) keeps_events: bool,
}

impl Store {
    fn from_connection(db: Connection) -> Self {
        Self {
            db,
            recovery_record: None,
            reserved: Cell::default(),
            is_record_due: Cell::default(),
            keeps_events: true,
        }
    }

    /// Makes the store of a new site.
    pub fn create(path: &Path) -> Result<Self, Failure> {
        let store = Self::open(path)?;
        store.ensure_site_name().map_err(StoreError::failure)?;
        Ok(store)
    }

    /// Opens a store for reading only, without making or migrating it. A daemon can go on using the store
    /// meanwhile.
    pub(crate) fn open_to_read(path: &Path) -> StoreResult<Self> {
        // SQLite would take an empty file for a new database, and delete the write-ahead log beside it.
        match path.metadata() {
            Ok(file) if file.len() == 0 => return Err(StoreError::damage("the file is empty")),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                return Err(StoreError::damage("the file is missing").caused_by(error));
            }
            _ => {}
        }
        let store =
            Self::from_connection(Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?);
        store.db.busy_timeout(BUSY_TIMEOUT)?;
        Ok(store)
    }

    /// Moves the whole write-ahead log into the store's file, which can then be renamed by itself. No other
    /// connection may be open.
    pub fn close(self) -> StoreResult<()> {
        Ok(self.db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?)
    }

    pub(crate) fn version(&self) -> StoreResult<usize> {
        Ok(self.db.pragma_query_value(None, "user_version", |row| row.get(0))?)
    }

    /// Opens a store, making or migrating it if necessary. It refuses a store from a later release.
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let at = |error: StoreError| error.failure().at(path.display());
        let store = Self::from_connection(Connection::open(path).map_err(|error| at(error.into()))?);
        let version = store.version().map_err(at)?;
        if version > MIGRATIONS.len() {
            let message = format!(
                "the database {} is from a newer release of Rota, and was not changed",
                path.display()
            );
            return Err(Failure::new(Kind::Unsupported, message).hint("run the newer release of Rota"));
        }
        store.prepare(version).map_err(at)?;
        Ok(store)
    }

    /// Configures the connection, and applies the migrations that follow `version`.
    fn prepare(&self, version: usize) -> StoreResult<()> {
        self.db.busy_timeout(BUSY_TIMEOUT)?;
        self.db.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON",
        )?;
        self.db.pragma_update(None, "wal_autocheckpoint", WAL_PAGES)?;
        self.db.set_prepared_statement_cache_capacity(48);
        for (number, migration) in (1..).zip(MIGRATIONS).skip(version) {
            self.db.execute_batch(&format!("BEGIN; {migration} PRAGMA user_version = {number}; COMMIT"))?;
        }
        Ok(())
    }

    /// Begins a transaction, and takes the write lock at once.
    pub fn begin(&self) -> StoreResult<()> {
        self.execute("BEGIN IMMEDIATE", [])
    }

    /// Commits the open transaction. If the recovery record must change, it is written first.
    pub fn commit(&self) -> StoreResult<()> {
        self.write_record_if_due()?;
        self.execute("COMMIT", [])
    }

    pub fn roll_back(&self) {
        self.is_record_due.set(false);
        // This can fail harmlessly, because after some errors SQLite has already rolled back.
        let _ = self.execute("ROLLBACK", []);
    }

    /// Runs `work` in a transaction, which is rolled back if `work` fails or panics.
    pub fn atomically<T>(&self, work: impl FnOnce(&Self) -> StoreResult<T>) -> StoreResult<T> {
        self.begin()?;
        let work_and_commit = || {
            let value = work(self)?;
            self.commit()?;
            Ok(value)
        };
        let outcome = catch_unwind(AssertUnwindSafe(work_and_commit));
        if !matches!(outcome, Ok(Ok(_))) {
            self.roll_back();
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Empties the write-ahead log, which still has copies of erased environments. Returns `false` if a
    /// reader prevented that.
    pub fn scrub_write_ahead_log(&self) -> bool {
        // A long query must not hold up the queue, so this doesn't wait. The caller tries again later.
        let _ = self.db.busy_timeout(Duration::ZERO);
        let is_done = self.db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0)) == Ok(0);
        let _ = self.db.busy_timeout(BUSY_TIMEOUT);
        is_done
    }

    pub(crate) fn execute(&self, sql: &str, parameters: impl Params) -> StoreResult<()> {
        self.db.prepare_cached(sql)?.execute(parameters)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use model::{InheritedContext, JobId};

    use super::*;

    #[test]
    fn a_scrubbed_write_ahead_log_has_no_erased_secret() {
        let folder = tempfile::tempdir().unwrap();
        let [db, wal] = ["rota.db", "rota.db-wal"].map(|name| folder.path().join(name));
        let has_secret = |path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains("hunter2");
        let store = Store::open(&db).unwrap();
        let process = InheritedContext {
            environment: [("TOKEN".into(), "hunter2".into())].into(),
            ..InheritedContext::default()
        };
        store.save_inherited_context(JobId(1), &process).unwrap();
        store.take_inherited_context(JobId(1)).unwrap();
        assert!(has_secret(&wal));

        assert!(store.scrub_write_ahead_log());
        assert!(!has_secret(&wal) && !has_secret(&db));
    }
}
