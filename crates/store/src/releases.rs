//! Tests with the stores of other releases. A store of an earlier release loses nothing when it is opened,
//! and a store of a later release is left untouched.

use std::fs;
use std::path::Path;

use model::{
    AuditRecord, Booking, Event, InheritedContext, Job, Notice, Profile, Program, Step, Stray, UsageKey,
    UserRecord,
};
use rusqlite::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::connection::Store;
use crate::sql::query_all;
use crate::tables::{StoredCredential, StoredKey, SubmissionIntent};

/// Returns whether `new` has every value that `old` has.
fn includes(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(_), Value::Object(old)) => old.iter().all(|(key, old)| includes(&new[key], old)),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| includes(new, old))
        }
        _ => new == old,
    }
}

/// Asserts that a migration has kept every row of a table, and that each row survives being read and written.
fn assert_whole<T: Serialize + DeserializeOwned>(
    store: &Store,
    as_saved: &Connection,
    table: &str,
    column: &str,
) {
    let count: usize =
        as_saved.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap();
    let rows: Vec<Value> = query_all(&store.db, &format!("SELECT {column} FROM {table}"), []).unwrap();
    assert!(count > 0 && rows.len() == count, "{table} had {count} rows, and has {}", rows.len());
    rows.into_iter().for_each(assert_read_whole::<T>);
}

fn assert_read_whole<T: Serialize + DeserializeOwned>(row: Value) {
    let read: T = serde_json::from_value(row.clone()).unwrap_or_else(|error| panic!("{error}: {row}"));
    let written = serde_json::to_string(&read).unwrap();
    assert!(includes(&written.parse().unwrap(), &row), "{row} has become {written}");
}

/// Returns the contents of the file with this name from each release.
pub(crate) fn files_of_releases(name: &str) -> Vec<String> {
    let releases = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/releases");
    let folders =
        fs::read_dir(releases).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
    let files = Vec::from_iter(folders.map(|folder| fs::read_to_string(folder.join(name)).unwrap()));
    assert!(!files.is_empty());
    files
}

/// A store has an intent only while a submission to Slurm is under way, so the intent is kept in a file of
/// its own.
#[test]
fn the_intent_of_every_release_is_read_whole() {
    files_of_releases("intent.json")
        .iter()
        .for_each(|text| assert_read_whole::<SubmissionIntent>(text.parse().unwrap()));
}

#[test]
fn every_record_of_every_release_is_read_whole() {
    for dump in files_of_releases("store.sql") {
        let folder = tempfile::tempdir().unwrap();
        let old = Connection::open_in_memory().unwrap();
        let path = folder.path().join("rota.db");
        old.execute_batch(&dump).unwrap();
        Connection::open(&path).unwrap().execute_batch(&dump).unwrap();
        let store = Store::open(&path).unwrap();
        assert_whole::<Job>(&store, &old, "jobs", "record");
        assert_whole::<Job>(&store, &old, "attempts", "record");
        // Only the first releases wrote events into the daemon's store.
        if dump.contains("INSERT INTO \"events\"") {
            assert_whole::<Event>(&store, &old, "events", "event");
        }
        assert_whole::<Step>(&store, &old, "steps", "record");
        assert_whole::<Program>(&store, &old, "programs", "program");
        assert_whole::<InheritedContext>(&store, &old, "processes", "process");
        assert_whole::<Booking>(&store, &old, "bookings", "record");
        assert_whole::<Stray>(&store, &old, "strays", "record");
        assert_whole::<Notice>(&store, &old, "notices", "record");
        assert_whole::<AuditRecord>(&store, &old, "log", "record");
        assert_whole::<Profile>(&store, &old, "profiles", "record");
        assert_whole::<UsageKey>(&store, &old, "tallies", "key");
        assert_whole::<StoredCredential>(&store, &old, "passes", "record");
        assert_whole::<UserRecord>(&store, &old, "people", "record");
        assert_whole::<StoredKey>(&store, &old, "keys", "record");
    }
}

#[test]
fn jobs_from_before_backends_were_stored_get_the_right_one() {
    use model::{Allocation, Backend, Ending, JobId, Outcome, ResolvedResources, Run, Span, Time};

    let sample: Job = {
        let released = Connection::open_in_memory().unwrap();
        released.execute_batch(&files_of_releases("store.sql")[0]).unwrap();
        query_all(&released, "SELECT record FROM jobs LIMIT 1", []).unwrap().remove(0)
    };
    let started = |boot: &str| {
        let run = Run {
            started_at: Time(1),
            allocation: Allocation::default(),
            boot_id: boot.into(),
            stopping: None,
            full_limit: None,
            pauses: Vec::new(),
        };
        Event::Started(run, Span::hours(1))
    };
    let ended = || Event::Ended(Ending::new(Time(2), Outcome::Completed));
    for (mirrors_slurm, never_started) in [(false, Backend::Local), (true, Backend::Slurm)] {
        let cases = [
            (1, vec![started("a boot id")], Backend::Local),
            (2, vec![started("a boot id"), ended()], Backend::Local),
            (3, vec![started("")], Backend::Slurm),
            (4, vec![started(""), ended()], Backend::Slurm),
            (5, vec![], never_started),
            (70_000_001, vec![started("a boot id"), ended()], Backend::Direct),
            (100_000_004, vec![started(""), ended()], Backend::Slurm),
        ];
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("rota.db");
        let store = Store::open(&path).unwrap();
        for (id, events, _) in &cases {
            let mut job = Job::new(
                JobId(*id),
                sample.owner.clone(),
                Time(0),
                (*sample.spec).clone(),
                ResolvedResources::default(),
            );
            for event in [Event::Created(job.clone().into())].into_iter().chain(events.clone()) {
                store.apply_event(&mut job, event, Time(0)).unwrap();
            }
        }
        store.save_slurm_polled_at(mirrors_slurm.then_some(Time(0))).unwrap();
        // A record of the local backend is written just as version 6 wrote every record.
        let back_to_version_6 = "DROP TABLE retries; DROP TABLE request_keys; DROP TABLE ended_tasks;
            DROP TRIGGER count_task; DROP TRIGGER uncount_task; DROP INDEX tasks_by_outcome;
            ALTER TABLE tallies DROP COLUMN booked; ALTER TABLE tallies DROP COLUMN in_bookings;
            ALTER TABLE tallies DROP COLUMN measured; ALTER TABLE tallies DROP COLUMN idle;
            ALTER TABLE tallies DROP COLUMN joules; ALTER TABLE jobs DROP COLUMN outcome;
            PRAGMA user_version = 6";
        store.db.execute_batch(back_to_version_6).unwrap();
        drop(store);

        let store = Store::open(&path).unwrap();
        for (id, _, expected) in cases {
            let job = store.job(JobId(id)).unwrap().unwrap();
            assert_eq!(job.backend, expected, "job {id}");
            let events =
                query_all(&store.db, "SELECT event FROM events WHERE job = ? ORDER BY rowid", [id]).unwrap();
            assert_eq!(Job::replay(events), Some(job));
        }
    }
}

#[test]
fn a_store_from_a_later_release_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rota.db");
    Connection::open(&path).unwrap().execute_batch("PRAGMA user_version = 999").unwrap();
    let before = fs::read(&path).unwrap();
    assert!(Store::open(&path).err().unwrap().message.contains("newer release"));
    assert_eq!(fs::read(&path).unwrap(), before);
}
