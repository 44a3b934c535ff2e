//! The thread that deletes old scripts and records, as `[history]` says.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use config::Retention;
use context::Context;
use linux::threads::{lock, spawn};
use model::text::count;
use model::{Failure, Span, Time};
use store::{Cutoffs, History, Pruned, Store, StoreError, StoreResult};

const RETRY_AFTER: Span = Span::hours(1);

/// Prunes the store, and knows how far its records go back.
pub struct Pruner {
    context: Arc<Context>,
    history: History,
    /// It is kept in memory, because the request that shows whether the daemon is alive must read no disk.
    records_since: Mutex<Option<Time>>,
}

/// Prepares a store that is going to be pruned. This can take a while, and must come before any other use.
pub fn prepare(store: &Store, retention: Retention) {
    if retention != Retention::default()
        && let Err(error) = store.allow_shrinking()
    {
        tracing::warn!(
            "cannot shrink the database file, so its free space will be used for new records: {error}"
        );
    }
}

impl Pruner {
    /// Starts the thread, which prunes at once, whenever the retention changes, and at least once a day.
    pub fn start(context: Arc<Context>, store: Store, history: History) -> Result<Arc<Self>, Failure> {
        let pruner = Arc::new(Self { context, history, records_since: Mutex::default() });
        pruner.read_records_since().map_err(StoreError::failure)?;
        let thread = pruner.clone();
        spawn("pruning", move || thread.keep_pruning(&store))?;
        Ok(pruner)
    }

    /// Returns the time before which records of ended jobs and bookings have been deleted, if any have.
    pub fn records_since(&self) -> Option<Time> {
        *lock(&self.records_since)
    }

    fn read_records_since(&self) -> StoreResult<()> {
        let until = self.history.pruned_until()?;
        *lock(&self.records_since) = Some(until).filter(|until| *until > Time(0));
        Ok(())
    }

    fn keep_pruning(&self, store: &Store) {
        let context = &self.context;
        let mut wakeups_seen = 0;
        loop {
            let retention = context.settings().retention;
            // A bug here is no reason to stop the daemon.
            let pruned = catch_unwind(AssertUnwindSafe(|| self.prune(store, retention)));
            let mut interval = retention.scripts.map_or(Span::days(1), |kept| kept.min(Span::days(1)));
            if let Ok(Err(error)) = pruned {
                tracing::warn!("cannot delete old records from the history, and will try again: {error}");
                interval = RETRY_AFTER;
            }
            let last = context.now();
            let due = last + interval;
            while (last..due).contains(&context.now()) && context.settings().retention == retention {
                // This is notified at each change of the settings.
                context.health_wakeup.wait(&mut wakeups_seen, due);
            }
        }
    }

    fn prune(&self, store: &Store, retention: Retention) -> StoreResult<()> {
        let now = self.context.now();
        let before = |kept: Option<Span>| kept.map(|kept| now - kept);
        let cutoffs = Cutoffs { scripts: before(retention.scripts), records: before(retention.records) };
        let pruned = store.prune(cutoffs, &self.context.settings().wall_clock(now));
        self.read_records_since()?;
        let Pruned { scripts, jobs, bookings, strays } = pruned?;
        if scripts + jobs + bookings + strays > 0 {
            tracing::info!(
                "deleted old history: {}, {}, {}, and the scripts of {}",
                count(jobs, "job"),
                count(bookings, "booking"),
                count(strays, "stray process record"),
                count(scripts, "job")
            );
        }
        Ok(())
    }
}
