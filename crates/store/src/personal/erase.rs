//! Erases a person from the daemon's store, in short transactions between which the queue goes on.
//!
//! An erasure that is cut short loses nothing of anyone else's, and the next one completes it.

use model::UnixUser;
use rusqlite::params;
use serde_json::Value;

use super::records::{ERASED, Eraser};
use super::search::record_at;
use super::tables::{Erasing, Rewrite, TABLES, Table};
use super::text::Wording;
use super::{Person, pseudonym};
use crate::connection::Store;
use crate::error::{StoreError, StoreResult};
use crate::sql::{query_all, to_json};

/// The key of the setting that holds the number of the last pseudonym.
const LAST_PSEUDONYM: &str = "last pseudonym";
/// The key of the setting that says whether the store's file may still have traces of erased records.
const HAS_TRACES: &str = "has traces of an erasure";
/// Selects the deliveries to a user's terminals (`?1`), and to a list of addresses in lower case (`?2`).
pub(super) const DELIVERIES_TO: &str = "((way = 'terminal' AND ?1 != '' AND instr(target, ?1 || ' (') = 1)
    OR (way = 'mail' AND lower(target) IN (SELECT value FROM json_each(?2))))";

/// How many records of each kind an erasure changes or deletes. The kinds are nouns for messages.
pub type Holdings = Vec<(&'static str, usize)>;

impl Person {
    /// Returns the parameters of [`DELIVERIES_TO`].
    pub(super) fn delivery_targets(&self) -> StoreResult<[String; 2]> {
        let addresses = Vec::from_iter(self.addresses.iter().map(|address| address.to_ascii_lowercase()));
        Ok([self.user.clone(), to_json(&addresses)?])
    }
}

impl Store {
    /// Counts what [`Self::erase`] would change. With `every_mention`, that also replaces the user name
    /// wherever it stands as a word in a notice, a note or the audit log.
    pub fn holdings(&self, person: &Person, every_mention: bool) -> StoreResult<Holdings> {
        let eraser = Eraser { person: person.clone(), pseudonym: pseudonym(0), every_mention };
        let mut holdings = Holdings::new();
        for table in &TABLES {
            let count = match (&table.erasing, table.name) {
                (Erasing::ByRecord(rewrite), _) => self.rows_to_erase(&eraser, table, *rewrite)?.len(),
                (_, "tallies") => self.slots_of(person)?.len(),
                (_, "outbox") => self.deliveries_to(person)?.len(),
                (_, "settings") => self.changed_settings(&eraser)?.len(),
                _ => 0,
            };
            holdings.extend((count > 0).then_some((table.noun, count)));
        }
        Ok(holdings)
    }

    /// Returns a new pseudonym, and notes that [`Self::finish_erasure`] is due.
    pub fn begin_erasure(&self) -> StoreResult<UnixUser> {
        self.atomically(|store| {
            let number = store.setting::<u32>(LAST_PSEUDONYM)?.unwrap_or_default() + 1;
            store.save_setting(LAST_PSEUDONYM, &number)?;
            store.save_setting(HAS_TRACES, &true)?;
            Ok(pseudonym(number))
        })
    }

    /// Deletes what is only the person's, and puts the pseudonym in their place in the rest. `progress` is
    /// called with the noun of each kind of record.
    pub fn erase(
        &self,
        person: &Person,
        pseudonym: &UnixUser,
        every_mention: bool,
        progress: &mut dyn FnMut(&str),
    ) -> StoreResult<()> {
        let eraser = Eraser { person: person.clone(), pseudonym: pseudonym.clone(), every_mention };
        for table in &TABLES {
            progress(table.noun);
            match (&table.erasing, table.name) {
                (Erasing::ByRecord(rewrite), _) => self.erase_rows(&eraser, table, *rewrite)?,
                (_, "events") => self.drop_events()?,
                (_, "tallies") => self.rename_totals(&eraser)?,
                (_, "outbox") => {
                    self.in_batches(&self.deliveries_to(person)?, |id| self.drop_delivery(*id))?
                }
                (_, name @ ("recipients" | "request_keys")) => {
                    self.execute(
                        &format!("DELETE FROM {name} WHERE uid = ?"),
                        [person.uid.map(|uid| uid.0)],
                    )?;
                }
                (_, "settings") => self.erase_settings(&eraser)?,
                (Erasing::WithTheirOwner | Erasing::NothingPersonal, _) => {}
                (Erasing::OwnStep, name) => {
                    return Err(StoreError::new(format!(
                        "Rota does not know how to erase data from the table {name}"
                    )));
                }
            }
        }
        Ok(())
    }

    /// Does the part of [`Self::erase`] that concerns the bookings and the outages. The daemon keeps those in
    /// memory, so it repeats this part while nobody can change them.
    pub fn erase_from_calendar(
        &self,
        person: &Person,
        pseudonym: &UnixUser,
        every_mention: bool,
    ) -> StoreResult<()> {
        let eraser = Eraser { person: person.clone(), pseudonym: pseudonym.clone(), every_mention };
        for table in TABLES.iter().filter(|table| table.name == "bookings") {
            self.erase_rows(&eraser, table, Eraser::booking)?;
        }
        self.erase_settings(&eraser)
    }

    /// Removes the traces of erased records from the store's file. Nothing else can be stored meanwhile.
    pub fn finish_erasure(&self) -> StoreResult<()> {
        self.rewrite_file()?;
        self.save_setting(HAS_TRACES, &false)
    }

    /// Returns whether an erasure was begun, and not finished.
    pub fn has_unfinished_erasure(&self) -> StoreResult<bool> {
        Ok(self.setting(HAS_TRACES)?.unwrap_or_default())
    }

    fn rows_to_erase(&self, eraser: &Eraser, table: &Table, rewrite: Rewrite) -> StoreResult<Vec<i64>> {
        let would_change = |old: Value| Ok(rewrite(eraser, old.clone())? != Some(old));
        let mut rows = eraser.person.find_rows(&self.db, table, would_change)?;
        if table.name == "people" {
            // A stranger's record may have neither a name nor an address that is theirs alone.
            rows.extend(eraser.person.record_ids.iter().map(|id| i64::from(*id)));
            rows.sort_unstable();
            rows.dedup();
        }
        Ok(rows)
    }

    fn erase_rows(&self, eraser: &Eraser, table: &Table, rewrite: Rewrite) -> StoreResult<()> {
        let Table { name, column, .. } = table;
        self.in_batches(&self.rows_to_erase(eraser, table, rewrite)?, |&row| {
            // The record is read again, since it may have changed after it was found.
            let Some(old) = record_at(&self.db, table, row)? else { return Ok(()) };
            let new = rewrite(eraser, old.clone())?;
            let sql = match new {
                Some(_) => format!("UPDATE {name} SET {column} = ?2 WHERE rowid = ?1"),
                None => format!("DELETE FROM {name} WHERE rowid = ?1 AND ?2 = 'null'"),
            };
            let parameters = params![row, to_json(&new)?];
            match *name {
                "people" | "keys" | "passes" => drop(self.change_access(&sql, parameters)?),
                _ => self.execute(&sql, parameters)?,
            }
            match *name {
                "jobs" if eraser.person.is(&old["owner"]["name"]) => self.follow_erased_job(row),
                "notices" if new.is_some() => self.follow_erased_notice(eraser, row, &old),
                "notices" => self.follow_deleted_notice(row),
                "log" => {
                    self.execute("UPDATE log SET stands = record ->> 'ruling' NOT NULL WHERE id = ?", [row])
                }
                _ => Ok(()),
            }
        })
    }

    /// Brings the columns of an erased job in line with its record, and erases what belongs to the job.
    fn follow_erased_job(&self, id: i64) -> StoreResult<()> {
        let statements = [
            "UPDATE jobs SET uid = record ->> '$.owner.uid', name = record ->> '$.spec.name' WHERE id = ?",
            &format!("UPDATE steps SET record = json_set(record, '$.name', '{ERASED}') WHERE job = ?"),
            "DELETE FROM programs WHERE submission = ?",
            "DELETE FROM processes WHERE submission = ?",
        ];
        statements.into_iter().try_for_each(|sql| self.execute(sql, [id]))
    }

    /// Erases the person from the readers and the key of a notice that stays.
    fn follow_erased_notice(&self, eraser: &Eraser, id: i64, old: &Value) -> StoreResult<()> {
        let Eraser { person, pseudonym, .. } = eraser;
        for reader in old["to"].as_array().into_iter().flatten().filter(|reader| person.is(&reader["name"])) {
            let sql = "DELETE FROM recipients WHERE uid = ? AND notice = ?";
            self.execute(sql, params![reader["uid"].as_i64(), id])?;
        }
        let key: Option<String> =
            self.db.query_row("SELECT key FROM notices WHERE id = ?", [id], |row| row.get(0))?;
        let key = key.map(|key| person.replace_in(&key, Wording::Any, &pseudonym.name));
        self.execute("UPDATE notices SET key = ? WHERE id = ?", params![key, id])
    }

    fn follow_deleted_notice(&self, id: i64) -> StoreResult<()> {
        let sql = "SELECT CAST(id AS TEXT) FROM outbox WHERE notice = ?";
        query_all(&self.db, sql, [id])?.into_iter().try_for_each(|id| self.drop_delivery(id))?;
        self.execute("DELETE FROM recipients WHERE notice = ?", [id])
    }

    fn deliveries_to(&self, person: &Person) -> StoreResult<Vec<i64>> {
        let sql = format!("SELECT CAST(id AS TEXT) FROM outbox WHERE {DELIVERIES_TO}");
        query_all(&self.db, &sql, person.delivery_targets()?)
    }

    /// Deletes a delivery. The latest one is only emptied, because it may be under way, and its outcome must
    /// not be noted for a new delivery that has got the same id.
    fn drop_delivery(&self, id: i64) -> StoreResult<()> {
        self.execute("DELETE FROM outbox WHERE id = ? AND id < (SELECT max(id) FROM outbox)", [id])?;
        let sql = "UPDATE outbox SET notice = 0, target = '', lane = '', due = NULL, tries = 0, error = NULL
                   WHERE id = ?";
        self.execute(sql, [id])
    }

    /// Returns the slots of time in which the person has usage totals, each as `by_job` and `starts`.
    fn slots_of(&self, person: &Person) -> StoreResult<Vec<(i64, i64)>> {
        let sql =
            "SELECT DISTINCT json_array(by_job, starts) FROM tallies WHERE ?1 != '' AND key ->> 'user' = ?1";
        query_all(&self.db, sql, [&person.user])
    }

    fn rename_totals(&self, Eraser { person, pseudonym, .. }: &Eraser) -> StoreResult<()> {
        let sql = "UPDATE tallies SET key = json_set(key, '$.user', ?)
                   WHERE by_job = ? AND starts = ? AND key ->> 'user' = ?";
        self.in_batches(&self.slots_of(person)?, |(by_job, starts)| {
            self.execute(sql, params![pseudonym.name, by_job, starts, person.user])
        })
    }

    /// Returns the settings that name the person, with their new values.
    fn changed_settings(&self, eraser: &Eraser) -> StoreResult<Vec<(String, Value)>> {
        let mut changed = Vec::new();
        for (name, old) in all_settings(&self.db)? {
            let new = eraser.setting(&name, old.clone())?;
            changed.extend((new != old).then_some((name, new)));
        }
        Ok(changed)
    }

    fn erase_settings(&self, eraser: &Eraser) -> StoreResult<()> {
        self.atomically(|store| {
            let changed = store.changed_settings(eraser)?;
            changed.iter().try_for_each(|(name, value)| store.save_setting(name, value))
        })
    }
}

pub(super) fn all_settings(db: &rusqlite::Connection) -> StoreResult<Vec<(String, Value)>> {
    query_all(db, "SELECT json_array(name, json(value)) FROM settings ORDER BY name", [])
}
