//! What the daemon's threads share.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use model::{Failure, OrFail, Span, Time};

use crate::config::Settings;

/// Alarms are set by the wall clock, which may be stepped, so no sleep towards one is longer.
pub(crate) const LONGEST_SLEEP: Span = Span::minutes(1);

/// A panic in a transaction is caught and undone there, so a poisoned lock holds nothing half done.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    std::thread::Builder::new()
        .name(name.into())
        .spawn(work)
        .map(drop)
        .or_cannot(|| format!("start the thread for {name}"))
}

/// Wakes threads. Each counts the rings that it has heard, so none is missed between two waits.
#[derive(Default)]
pub(crate) struct Bell(Mutex<u64>, Condvar);

impl Bell {
    pub fn ring(&self) {
        *lock(&self.0) += 1;
        self.1.notify_all();
    }

    /// Returns at a new ring or at `until`, and perhaps sooner.
    pub fn wait(&self, heard: &mut u64, until: Time) {
        let sleep = until.since(host::machine::now()).min(if until == Time::NEVER {
            Span::days(1)
        } else {
            LONGEST_SLEEP
        });
        let woken = self.1.wait_timeout_while(lock(&self.0), sleep.into(), |rings| *rings == *heard);
        *heard = *woken.unwrap_or_else(PoisonError::into_inner).0;
    }
}

/// The settings in force, and the bells that tell the guard and the couriers of changes.
pub(crate) struct Hub {
    settings: Mutex<Arc<Settings>>,
    /// Who may be on which card has changed.
    pub cards: Bell,
    pub outbox: Bell,
    /// The settings have changed, so the health check runs again.
    pub checks: Bell,
    /// The machines may no longer agree with the roll.
    pub people: Bell,
}

impl Hub {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings: Mutex::new(settings.into()),
            cards: Bell::default(),
            outbox: Bell::default(),
            checks: Bell::default(),
            people: Bell::default(),
        }
    }

    pub fn settings(&self) -> Arc<Settings> {
        lock(&self.settings).clone()
    }

    pub fn reconfigure(&self, settings: Arc<Settings>) {
        *lock(&self.settings) = settings;
        self.cards.ring();
        self.outbox.ring();
        self.checks.ring();
    }
}
