//! What a node's queue and the daemon's mirror of it need from their stores.

use std::collections::BTreeSet;

use model::{Job, JobId, Notice, Step};
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::connection::Store;
use crate::error::StoreResult;
use crate::ids::{JobIdRange, LastIds};
use crate::sql::{query_all, to_json};

/// A point in the history of a node's store: the row numbers of its last event and its last notice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeCursor {
    #[serde(rename = "event")]
    event: i64,
    #[serde(rename = "notice")]
    notice: i64,
}

impl ChangeCursor {
    /// Returns the point at which no event has been seen yet, and the same notices have.
    pub fn before_all_events(self) -> Self {
        Self { event: 0, ..self }
    }
}

/// A job with its past.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobRecord {
    pub job: Job,
    /// The earlier attempts, in order.
    pub attempts: Vec<Job>,
    /// The steps of all attempts, each after the number of its attempt.
    pub steps: Vec<(u32, Step)>,
}

/// What has changed in a node's store since some point.
pub struct QueueChanges {
    pub jobs: Vec<JobRecord>,
    /// The jobs that were asked for, and that the store doesn't have.
    pub unknown: Vec<JobId>,
    /// The notices about jobs, each after the key that makes it unique.
    pub notices: Vec<(String, Notice)>,
    pub until: ChangeCursor,
}

impl Store {
    /// Sets aside this many consecutive ids for a submission to a node, and returns the first. Returns `None`
    /// if too few are left.
    pub fn reserve_node_ids(&self, count: u32) -> StoreResult<Option<JobId>> {
        let range = JobIdRange::Direct;
        let first = JobId(self.last_id(range)?.0 + 1);
        let last = JobId(first.0.saturating_add(count.max(1) - 1));
        if last.0 >= range.bounds()[1] {
            return Ok(None);
        }
        let parameters = params![range.spent_setting(), to_json(&last)?];
        self.execute_using_ids(LastIds::of_job(last), "REPLACE INTO settings VALUES (?, ?)", parameters)?;
        Ok(Some(first))
    }

    /// Returns the highest id among the records of a submission.
    pub fn last_id_of(&self, submission: JobId) -> StoreResult<JobId> {
        let sql = "SELECT coalesce(max(id), ?1) FROM jobs WHERE submission = ?1";
        Ok(JobId(self.db.query_row(sql, [submission.0], |row| row.get(0))?))
    }

    /// Returns the ids of all records of these submissions.
    pub fn ids_of_submissions(&self, submissions: &[JobId]) -> StoreResult<Vec<JobId>> {
        let sql = "SELECT CAST(id AS TEXT) FROM jobs WHERE submission IN (SELECT value FROM json_each(?))";
        query_all(&self.db, sql, [to_json(&submissions)?])
    }

    /// Returns the array for whose tasks this id was set aside, if there is one.
    pub fn array_with_id(&self, id: JobId) -> StoreResult<Option<JobId>> {
        let sql =
            "SELECT record FROM jobs WHERE id = (SELECT max(submission) FROM programs WHERE submission <= ?)";
        let latest: Option<Job> = query_all(&self.db, sql, [id.0])?.pop();
        let array = latest.filter(|job| job.id >= JobId::FIRST_UNQUEUED).and_then(|job| job.array);
        Ok(array.filter(|array| id.0 - array.id.0 < array.shape.count).map(|array| array.id))
    }

    /// Deletes all jobs and notices. Only a node may do this, to its own store.
    pub fn delete_node_jobs(&self) -> StoreResult<()> {
        let of_jobs =
            ["attempts", "events", "steps", "programs", "processes", "retries", "jobs", "ended_tasks"];
        for table in of_jobs.into_iter().chain(["outbox", "recipients", "notices"]) {
            self.execute(&format!("DELETE FROM {table}"), [])?;
        }
        Ok(())
    }

    /// Returns the jobs and notices that have changed after `cursor`, and the jobs in `also`, all as they
    /// were at one moment.
    pub fn changes_after(&self, cursor: ChangeCursor, also: &[JobId]) -> StoreResult<QueueChanges> {
        let snapshot = self.db.unchecked_transaction()?;
        let last_row = |table| {
            snapshot.query_row(&format!("SELECT coalesce(max(rowid), 0) FROM {table}"), [], |row| row.get(0))
        };
        let until = ChangeCursor { event: last_row("events")?, notice: last_row("notices")? };
        let changed: Vec<JobId> = query_all(
            &snapshot,
            "SELECT DISTINCT CAST(job AS TEXT) FROM events WHERE rowid > ?",
            [cursor.event],
        )?;
        let sql = "SELECT json_array(coalesce(key, 'notice ' || id), json(record)) FROM notices
            WHERE id > ? ORDER BY id";
        let notices = query_all(&snapshot, sql, [cursor.notice])?;
        let mut changes = QueueChanges { jobs: Vec::new(), unknown: Vec::new(), notices, until };
        for id in BTreeSet::from_iter(changed.iter().chain(also).copied()) {
            let Some(job) = self.job(id)? else {
                changes.unknown.push(id);
                continue;
            };
            let attempts =
                query_all(&snapshot, "SELECT record FROM attempts WHERE job = ? ORDER BY attempt", [id.0])?;
            let steps = query_all(
                &snapshot,
                "SELECT json_array(attempt, json(record)) FROM steps WHERE job = ?",
                [id.0],
            )?;
            changes.jobs.push(JobRecord { job, attempts, steps });
        }
        Ok(changes)
    }
}
