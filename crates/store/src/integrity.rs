//! Copies a whole store, checks it for damage, and summarises it so that two copies can be compared.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use model::Time;

use crate::connection::{MIGRATIONS, Store};
use crate::error::{StoreError, StoreResult};
use crate::pruning::{PRUNED_BOOKINGS, PRUNED_JOBS};

/// The tables and columns that hold JSON which the daemon can't do without. SQLite's own check doesn't look
/// inside values.
const RECORDS: [(&str, &str); 8] = [
    ("settings", "value"),
    ("jobs", "record"),
    ("programs", "program"),
    ("processes", "process"),
    ("bookings", "record"),
    ("people", "record"),
    ("keys", "record"),
    ("passes", "record"),
];

/// Returns whether the file begins as a SQLite database does.
pub(crate) fn is_database(path: &Path) -> bool {
    let mut start = [0; 16];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && &start == b"SQLite format 3\0"
}

/// Which site a store belongs to, and how much it holds. The jobs and bookings that have been pruned are
/// counted too, so a later copy never has lower values.
pub(crate) struct StoreSummary {
    pub site: Option<String>,
    pub jobs: u64,
    pub bookings: u64,
    pub access_changed: Time,
}

impl Store {
    /// Writes the store as it is at one moment into the empty file `to`.
    pub(crate) fn copy_to(&self, to: &Path) -> StoreResult<()> {
        self.db.execute("VACUUM INTO CAST(? AS TEXT)", [to.as_os_str().as_encoded_bytes()])?;
        Ok(())
    }

    /// Fails if the file's first page shows that it is not a store. It reads only that page.
    pub(crate) fn check_header(&self) -> StoreResult<()> {
        match self.version()? {
            0 => Err(StoreError::damage("the file contains no Rota data")),
            _ => Ok(()),
        }
    }

    /// Reads every page, and fails if any is damaged. A store that no daemon has used counts as damaged too.
    pub(crate) fn check_integrity(&self) -> StoreResult<()> {
        self.check_header()?;
        let verdict: String = self.db.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
        if verdict != "ok" {
            return Err(StoreError::damage(verdict.lines().last().unwrap_or_default()));
        }
        if self.count("settings")? == 0 {
            return Err(StoreError::damage("the file contains no Rota data"));
        }
        for (table, column) in RECORDS {
            if self.count(&format!("{table} WHERE NOT json_valid({column})"))? > 0 {
                return Err(StoreError::damage(format!("a record in the table {table} can't be read")));
            }
        }
        Ok(())
    }

    pub(crate) fn summary(&self) -> StoreResult<StoreSummary> {
        if self.version()? > MIGRATIONS.len() {
            return Err(StoreError::new("it is from a newer release of Rota"));
        }
        Ok(StoreSummary {
            site: self.site()?,
            jobs: self.count("jobs")? + self.setting(PRUNED_JOBS)?.unwrap_or(0),
            bookings: self.count("bookings")? + self.setting(PRUNED_BOOKINGS)?.unwrap_or(0),
            access_changed: self.access_changed()?,
        })
    }

    /// Counts the rows of a table. `rows` is its name, which may be followed by a `WHERE` clause.
    fn count(&self, rows: &str) -> StoreResult<u64> {
        Ok(self.db.query_row(&format!("SELECT count(*) FROM {rows}"), [], |row| row.get(0))?)
    }
}
