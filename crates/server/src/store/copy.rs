//! Copying a store whole, and checking a copy.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use super::{PATIENCE, Store, StoreError, Stored};

/// Writes the store as it is at one moment into the empty file `to`. A daemon can go on using it.
pub(crate) fn copy(store: &Path, to: &Path) -> Result<(), rusqlite::Error> {
    let db = Connection::open_with_flags(store, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    db.busy_timeout(PATIENCE)?;
    db.execute("VACUUM INTO CAST(? AS TEXT)", [to.as_os_str().as_encoded_bytes()]).map(drop)
}

pub(crate) fn is_a_database(path: &Path) -> bool {
    let mut start = [0; 16];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && &start == b"SQLite format 3\0"
}

impl Store {
    /// Reads every page. A store that no daemon has used counts as damaged too.
    pub fn check_whole(&self) -> Stored<()> {
        let verdict: String = self.db.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
        let settings: u32 = self.db.query_row("SELECT count(*) FROM settings", [], |row| row.get(0))?;
        match verdict.as_str() {
            "ok" if settings > 0 => Ok(()),
            "ok" => Err(StoreError("it holds nothing of Rota's".into())),
            _ => Err(StoreError(verdict)),
        }
    }
}
