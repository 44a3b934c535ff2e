//! The calendar that the daemon's threads share, and the locks that put its changes in order.

use std::sync::{Arc, Mutex, MutexGuard};

use context::Context;
use linux::threads::lock;
use model::{Booking, Failure, Outage, UserRef};
use scheduler::{BookingCalendar, GpuObservation};
use store::{Store, StoreError, StoreResult};

use crate::state::{CalendarState, Workload};

/// The current [`CalendarState`]. Readers get a copy at once, and never wait for a writer.
///
/// A writer takes a lock, edits a copy, stores it, and only then publishes it. Bookings and outages have
/// separate locks, because a change of bookings may wait for Slurm, while the guard must be able to record a
/// fault at once.
///
/// Take these locks before any lock of an engine's.
pub struct Calendar {
    context: Arc<Context>,
    /// A connection of its own. The shared one can be held during a slow lookup of a user, and the local
    /// engine would then wait for the calendar's locks.
    store: Mutex<Store>,
    current: Mutex<CalendarState>,
    bookings_writer: Mutex<()>,
    outages_writer: Mutex<()>,
}

/// The sole right to change the bookings, the outages, or both.
pub struct CalendarLock<'a> {
    calendar: &'a Calendar,
    bookings: Option<MutexGuard<'a, ()>>,
    outages: Option<MutexGuard<'a, ()>>,
}

impl Calendar {
    /// Reads the bookings and the outages from the store.
    pub fn load(context: Arc<Context>, store: Store) -> Result<Self, Failure> {
        let state = CalendarState::load(&store, context.now()).map_err(StoreError::failure)?;
        Ok(Self {
            context,
            store: Mutex::new(store),
            current: Mutex::new(state),
            bookings_writer: Mutex::default(),
            outages_writer: Mutex::default(),
        })
    }

    /// Returns a copy of the state as it was last published.
    pub fn current(&self) -> CalendarState {
        lock(&self.current).clone()
    }

    pub fn lock_bookings(&self) -> CalendarLock<'_> {
        CalendarLock { calendar: self, bookings: Some(lock(&self.bookings_writer)), outages: None }
    }

    pub fn lock_outages(&self) -> CalendarLock<'_> {
        CalendarLock { calendar: self, bookings: None, outages: Some(lock(&self.outages_writer)) }
    }

    /// Locks both parts. An engine that starts jobs itself does this, so that no job starts on a GPU at the
    /// moment when someone books it or it leaves service.
    pub fn lock_all(&self) -> CalendarLock<'_> {
        let bookings = Some(lock(&self.bookings_writer));
        let outages = Some(lock(&self.outages_writer));
        CalendarLock { calendar: self, bookings, outages }
    }

    /// Replaces the calendar of a node with what the daemon has sent: that node's bookings and outages, and
    /// the processes that keep its GPUs busy. Nothing is stored.
    pub fn replace(&self, bookings: Vec<Booking>, outages: Vec<Outage>, observation: GpuObservation) {
        let _lock = self.lock_all();
        let last_id = bookings.iter().map(|booking| booking.id).max().unwrap_or_default();
        let outages = Arc::new(outages);
        *lock(&self.current) = CalendarState {
            bookings: BookingCalendar::new(bookings, last_id).into(),
            saved_outages: outages.clone(),
            outages,
            observation: Some(observation.into()),
            ..CalendarState::default()
        };
    }

    /// Lets `rewrite` change the stored bookings and outages while nobody else can, and reads them again.
    pub(crate) fn reload_after(&self, rewrite: impl FnOnce() -> StoreResult<()>) -> StoreResult<()> {
        let _lock = self.lock_all();
        let rewritten = rewrite();
        let stored = CalendarState::load(&lock(&self.store), self.context.now())?;
        let mut current = lock(&self.current);
        *current = CalendarState { observation: current.observation.clone(), ..stored };
        rewritten
    }

    pub(crate) fn set_observation(&self, observation: GpuObservation) {
        lock(&self.current).observation = Some(observation.into());
    }
}

impl CalendarLock<'_> {
    /// Stores the edits of `state` in a transaction of their own, and then publishes it.
    pub fn commit(
        &self,
        state: &mut CalendarState,
        workload: &Workload,
        actor: Option<&UserRef>,
    ) -> Result<(), Failure> {
        if state.has_unsaved_changes() {
            let store = lock(&self.calendar.store);
            store
                .atomically(|store| state.save(store, workload, actor))
                .map_err(StoreError::failure)
                .inspect_err(|failure| tracing::error!("{}", failure.message))?;
        }
        self.publish(state);
        Ok(())
    }

    /// Makes the locked parts of `state` the current ones. Call it only after the store has committed them.
    pub fn publish(&self, state: &mut CalendarState) {
        let mut current = lock(&self.calendar.current);
        if self.bookings.is_some() {
            current.bookings = state.bookings.clone();
        }
        if self.outages.is_some() {
            current.outages = state.outages.clone();
            current.saved_outages = state.outages.clone();
        }
        drop(current);

        let context = &self.calendar.context;
        if state.has_new_bookings {
            context.guard_wakeup.notify();
        }
        if state.has_new_bookings || state.has_new_outages {
            context.delivery_wakeup.notify();
        }
        state.has_new_bookings = false;
        state.has_new_outages = false;
    }
}
