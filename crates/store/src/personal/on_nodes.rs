//! Carries an erasure to the nodes, whose own stores have the batch jobs that ran there.
//!
//! The daemon keeps no name of anyone whom it has erased. So it tells a node the ids of the erased people's
//! jobs, and the node looks up their owners. That also reaches a node that was off at the time.

use model::{JobId, Notice, Time, Topic, UnixUser};

use super::{PSEUDONYM_UIDS, Person, is_pseudonym};
use crate::connection::Store;
use crate::error::StoreResult;
use crate::ids::JobIdRange;
use crate::sql::query_all;

/// The key of the setting that lists the people whose erasure from a node's store has begun, and not ended.
const BEING_ERASED: &str = "being erased";

impl Store {
    /// Returns the submissions to nodes whose owners have been erased from the daemon's store.
    pub fn erased_node_submissions(&self) -> StoreResult<Vec<JobId>> {
        let [first, end] = JobIdRange::Direct.bounds();
        let sql = "SELECT DISTINCT CAST(submission AS TEXT) FROM jobs
            WHERE id >= ? AND id < ? AND uid > ? AND ended IS NOT NULL";
        query_all(&self.db, sql, [first, end, PSEUDONYM_UIDS])
    }

    /// Returns the people whom a node's store still names, although the daemon has erased the owners of these
    /// jobs. They are remembered until [`Self::end_node_erasure`].
    pub fn people_to_erase(&self, erased_jobs: &[JobId]) -> StoreResult<Vec<UnixUser>> {
        let mut people: Vec<UnixUser> = self.setting(BEING_ERASED)?.unwrap_or_default();
        for id in erased_jobs {
            let owner = self.job(*id)?.filter(|job| job.ending().is_some()).map(|job| job.owner);
            if let Some(owner) = owner.filter(|owner| !is_pseudonym(owner) && !people.contains(owner)) {
                people.push(owner);
                self.save_setting(BEING_ERASED, &people)?;
            }
        }
        Ok(people)
    }

    /// Erases one person from a node's store. This deletes all events, so the node must then report its jobs
    /// from the beginning.
    pub fn erase_on_node(&self, user: &UnixUser, pseudonym: &UnixUser) -> StoreResult<()> {
        // The daemon hears only of notices whose ids are higher than any that it has seen. This empty notice
        // keeps the id of a deleted notice from being used again.
        let empty = Notice::new(Time(0), Topic::Bookings, [], String::new(), String::new());
        self.save_notice(&empty, None, &[], &[])?;
        let person = Person { user: user.name.clone(), uid: Some(user.uid), ..Person::default() };
        self.erase(&person, pseudonym, false, &mut |_| {})
    }

    /// Forgets who was being erased, and removes the traces of erased records from the store's file.
    pub fn end_node_erasure(&self) -> StoreResult<()> {
        self.execute("DELETE FROM settings WHERE name = ?", [BEING_ERASED])?;
        self.finish_erasure()
    }
}
