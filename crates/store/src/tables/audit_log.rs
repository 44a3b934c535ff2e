//! The audit log, which records what administrators did. It includes the policy overrides that are in force.

use model::AuditRecord;
use rusqlite::params;

use crate::connection::Store;
use crate::error::StoreResult;
use crate::history::History;
use crate::sql::{query_all, query_one, to_json};

impl Store {
    pub(crate) fn last_audit_id(&self) -> StoreResult<u32> {
        Ok(self.db.query_row("SELECT coalesce(max(id), 0) FROM log", [], |row| row.get(0))?)
    }

    /// Stores an entry and returns it. A new entry, whose id is zero, is given the next id.
    pub fn save_audit_entry(&self, mut entry: AuditRecord) -> StoreResult<AuditRecord> {
        if entry.id == 0 {
            entry.id = self.last_audit_id()? + 1;
        }
        self.execute(
            "REPLACE INTO log VALUES (?, ?, ?)",
            params![entry.id, entry.policy_override.is_some(), to_json(&entry)?],
        )?;
        Ok(entry)
    }

    /// Returns the entry with this id.
    pub fn audit_entry(&self, id: u32) -> StoreResult<Option<AuditRecord>> {
        query_one(&self.db, "SELECT record FROM log WHERE id = ?", [id])
    }

    /// Returns the entries with an id above this one, in order.
    pub(crate) fn audit_entries_after(&self, id: u32) -> StoreResult<Vec<AuditRecord>> {
        query_all(&self.db, "SELECT record FROM log WHERE id > ? ORDER BY id", [id])
    }

    /// Returns the entries whose policy override is in force, in order.
    pub fn policy_overrides(&self) -> StoreResult<Vec<AuditRecord>> {
        query_all(&self.db, "SELECT record FROM log WHERE stands ORDER BY id", [])
    }

    /// Returns the rest of each logged action that begins with these words. It reads the whole log.
    pub fn logged_actions(&self, beginning: &str) -> StoreResult<Vec<String>> {
        let sql = "SELECT record FROM log WHERE instr(record, ?) ORDER BY id";
        let entries: Vec<AuditRecord> = query_all(&self.db, sql, [to_json(&beginning)?.trim_matches('"')])?;
        Ok(entries
            .iter()
            .filter_map(|entry| entry.action.strip_prefix(beginning))
            .map(String::from)
            .collect())
    }
}

impl History {
    /// Returns the `latest` most recent entries, and every entry whose policy override is in force, in order.
    pub fn audit_log(&self, latest: u32) -> StoreResult<Vec<AuditRecord>> {
        query_all(
            &*self.db()?,
            "SELECT record FROM log WHERE stands OR id > (SELECT max(id) FROM log) - ? ORDER BY id",
            [latest],
        )
    }
}
