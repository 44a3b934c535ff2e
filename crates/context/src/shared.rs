//! The context, which is the one value that every part of the daemon is given.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard};

use config::Settings;
use linux::threads::lock;
use model::{Notice, Time};
use store::{Store, StoreResult};

use crate::clock::Clock;
use crate::notices::{self, Deduplication};
use crate::notify::Notify;

/// The state that the daemon's threads share.
pub struct Context {
    settings: Mutex<Arc<Settings>>,
    clock: Arc<dyn Clock>,
    store: Arc<Mutex<Store>>,
    /// Wakes the guard when there is a change in who may use which GPU.
    pub guard_wakeup: Notify,
    /// Wakes the threads that deliver notices, when a notice has been stored.
    pub delivery_wakeup: Notify,
    /// Wakes the health check, when the settings have changed.
    pub health_wakeup: Notify,
    /// Wakes the threads that provision users when the machines may no longer agree with the user registry.
    pub people_wakeup: Notify,
    /// Wakes the threads that report a node's queue to the daemon, when that queue may have changed.
    pub queue_wakeup: Notify,
    /// Whether a job has failed soon after it started on a GPU, so that the guard should check CUDA again.
    pub is_cuda_suspect: AtomicBool,
}

impl Context {
    pub fn new(settings: Settings, store: Store, clock: Arc<dyn Clock>) -> Self {
        Self {
            settings: Mutex::new(settings.into()),
            clock,
            store: Arc::new(Mutex::new(store)),
            guard_wakeup: Notify::default(),
            delivery_wakeup: Notify::default(),
            health_wakeup: Notify::default(),
            people_wakeup: Notify::default(),
            queue_wakeup: Notify::default(),
            is_cuda_suspect: AtomicBool::new(false),
        }
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    /// Returns the settings that are in force at this moment.
    pub fn settings(&self) -> Arc<Settings> {
        lock(&self.settings).clone()
    }

    /// Puts new settings in force, and wakes the threads that depend on them.
    pub fn set_settings(&self, settings: Arc<Settings>) {
        *lock(&self.settings) = settings;
        self.guard_wakeup.notify();
        self.delivery_wakeup.notify();
        self.health_wakeup.notify();
    }

    /// Locks the store connection that everything but the engines shares. Hold it only briefly, and call no
    /// engine meanwhile.
    pub fn store(&self) -> MutexGuard<'_, Store> {
        lock(&self.store)
    }

    /// Returns the connection behind [`Self::store`], for code that also runs on a node, which has no
    /// context.
    pub fn shared_store(&self) -> &Arc<Mutex<Store>> {
        &self.store
    }

    /// Adds an entry to the audit log. The action has already happened, so a failure here is only logged.
    pub fn audit(&self, by: &str, what: String, why: &str) {
        let entry = crate::audit::entry(self.now(), by, what, why, None);
        if let Err(error) = self.store().atomically(|store| store.save_audit_entry(entry)) {
            tracing::warn!("cannot write to the audit log: {}", error.failure().message);
        }
    }

    /// Stores a notice in a transaction of its own, and wakes the threads that deliver it.
    pub fn post(&self, notice: &Notice, dedup: Option<Deduplication>) -> StoreResult<()> {
        self.store().atomically(|store| notices::post(store, &self.settings(), notice, dedup))?;
        self.delivery_wakeup.notify();
        Ok(())
    }
}
