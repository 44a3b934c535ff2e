//! Long work on the store that must not hold up the queue, and giving free space back to the disk.

use std::time::Instant;

use linux::threads::eventually;

use crate::connection::Store;
use crate::error::{StoreError, StoreResult};

/// The most records that one transaction changes.
const BATCH_SIZE: usize = 200;
/// The most pages that one transaction gives back.
const PAGES_AT_ONCE: u32 = 500;
/// The most events that one transaction deletes.
const EVENTS_AT_ONCE: u32 = 2000;
/// A store with no more data than this is rewritten within about a second.
const QUICK_TO_REWRITE: u64 = 64 << 20;
/// The value of `PRAGMA auto_vacuum` with which a file can shrink in small steps.
const INCREMENTAL: u64 = 2;

impl Store {
    /// Runs `work` in a transaction, and then leaves the store to other connections for as long as that took.
    pub(crate) fn take_turn<T>(&self, work: impl FnOnce(&Self) -> StoreResult<T>) -> StoreResult<T> {
        let mut began = Instant::now();
        let value = self.atomically(|store| {
            began = Instant::now();
            work(store)
        });
        std::thread::sleep(began.elapsed());
        value
    }

    /// Calls `work` with each item, in a series of short transactions.
    pub(crate) fn in_batches<T>(
        &self,
        items: &[T],
        mut work: impl FnMut(&T) -> StoreResult<()>,
    ) -> StoreResult<()> {
        items
            .chunks(BATCH_SIZE)
            .try_for_each(|batch| self.take_turn(|_| batch.iter().try_for_each(&mut work)))
    }

    /// Deletes the events of jobs. Only a node reads events, and it must then report its jobs afresh.
    pub(crate) fn drop_events(&self) -> StoreResult<()> {
        let sql = "DELETE FROM events WHERE rowid IN (SELECT rowid FROM events LIMIT ?)";
        while self.db.prepare_cached("SELECT 1 FROM events")?.exists([])? {
            self.take_turn(|store| store.execute(sql, [EVENTS_AT_ONCE]))?;
        }
        Ok(())
    }

    fn pragma(&self, name: &str) -> StoreResult<u64> {
        Ok(self.db.pragma_query_value(None, name, |row| row.get(0))?)
    }

    /// Makes the store's file able to shrink in small steps. The first time, that rewrites the whole file,
    /// and nothing else can be stored meanwhile.
    pub fn allow_shrinking(&self) -> StoreResult<()> {
        if self.pragma("auto_vacuum")? != INCREMENTAL {
            self.db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")?;
            self.scrub_write_ahead_log();
        }
        Ok(())
    }

    /// Gives the free pages back to the disk. A large store keeps them for new records, until
    /// [`Self::allow_shrinking`] has been called.
    pub(crate) fn give_back_space(&self) -> StoreResult<()> {
        let free_pages = self.pragma("freelist_count")?;
        if free_pages == 0 {
            return Ok(());
        }
        if (self.pragma("page_count")? - free_pages) * self.pragma("page_size")? <= QUICK_TO_REWRITE {
            self.allow_shrinking()?;
        }
        while self.pragma("auto_vacuum")? == INCREMENTAL && self.pragma("freelist_count")? > 0 {
            self.take_turn(|store| {
                // The pragma frees one page for each row that is asked of it.
                let mut pragma = store.db.prepare(&format!("PRAGMA incremental_vacuum({PAGES_AT_ONCE})"))?;
                let mut rows = pragma.query([])?;
                while rows.next()?.is_some() {}
                Ok(())
            })?;
        }
        self.scrub_write_ahead_log();
        Ok(())
    }

    /// Writes the store's file anew and empties its write-ahead log, so that neither has a trace of a record
    /// that is gone. SQLite overwrites what is deleted, but not the copies that it leaves behind when it
    /// moves records between pages. Nothing else can be stored meanwhile.
    pub(crate) fn rewrite_file(&self) -> StoreResult<()> {
        self.db.execute_batch("VACUUM")?;
        if eventually(|| self.scrub_write_ahead_log()) {
            Ok(())
        } else {
            Err(StoreError::new(
                "the write-ahead log can't be emptied while a backup or a report is reading it",
            ))
        }
    }
}
