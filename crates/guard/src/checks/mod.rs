//! The checks that every round runs, one in each file, and the order in which they run.

mod attribution;
mod faults;
mod handover;
mod idle;
mod idle_logins;
mod incidents;
mod interactive;
mod machines;
mod occupants;
mod pausable;
mod samples;
mod shares;
mod strays;
mod throttling;

use std::sync::Mutex;

use linux::gpus::{DriverState, NvmlState};
use linux::threads::lock;
use model::{ClockStep, Failure};
use store::StoreError;

use self::faults::Faults;
use self::handover::Handovers;
use self::idle::IdleJobs;
use self::idle_logins::IdleLogins;
use self::interactive::InteractiveJobs;
use self::occupants::Occupants;
use self::shares::Shares;
use self::strays::Strays;
use self::throttling::Throttling;
use crate::round::Round;

pub(crate) use self::interactive::AppActivity;
pub(crate) use self::samples::Samples;

/// What the checks remember from one round to the next. A check that fails is logged, and the others still
/// run.
#[derive(Default)]
pub(crate) struct Checks {
    occupants: Occupants,
    faults: Faults,
    throttling: Throttling,
    strays: Strays,
    handovers: Handovers,
    idle_jobs: IdleJobs,
    idle_logins: IdleLogins,
    shares: Shares,
    interactive_jobs: InteractiveJobs,
}

impl Checks {
    /// Tells the scheduler which GPUs are faulty, and which have processes outside jobs on them. `driver` is
    /// this machine's driver.
    ///
    /// The order matters. It ensures that no job starts on a GPU that has just broken and so lost its
    /// processes, or on a GPU that comes back into service with processes on it.
    pub fn update_availability(&mut self, round: &Round, driver: &DriverState, is_first_round: bool) {
        let is_driver_starting = driver.nvml == NvmlState::Starting;
        let mut occupants = self.occupants.observe(round);
        pausable::observe(round, &mut occupants);
        log_failure(self.faults.record_new(round, driver));
        if !is_first_round || !is_driver_starting {
            log_failure(round.parts.bookings.observe(occupants));
        }
        // No GPU comes back into service before CUDA has been tried.
        if !is_driver_starting {
            log_failure(self.faults.clear_resolved(round, driver));
        }
    }

    /// Runs the checks that measure jobs, send notices and end processes. `clock_step` is the step that this
    /// machine's clock has made since the last round.
    pub fn review(
        &mut self,
        round: &mut Round,
        samples: &Mutex<Samples>,
        app_activity: &Mutex<AppActivity>,
        clock_step: Option<ClockStep>,
    ) {
        log_failure(incidents::review(round, samples).map_err(StoreError::failure));
        log_failure(lock(samples).review(round).map_err(StoreError::failure));
        log_failure(self.throttling.review(round).map_err(StoreError::failure));
        // This sets the eviction times that the notices of handovers mention.
        log_failure(self.strays.review(round).map_err(StoreError::failure));
        log_failure(self.handovers.review(round).map_err(StoreError::failure));
        log_failure(self.idle_jobs.review(round));
        log_failure(self.idle_logins.review(round).map_err(StoreError::failure));
        log_failure(self.shares.review(round).map_err(StoreError::failure));
        log_failure(self.interactive_jobs.review(round, app_activity));
        log_failure(machines::review(round, clock_step).map_err(StoreError::failure));
    }

    /// Adjusts to a step of the clock, so that time that never passed counts against nobody. The owner of a
    /// stray keeps the rest of their warning period, and idleness and throttling are counted from zero again.
    pub fn follow_clock(&mut self, step: ClockStep) {
        self.strays.follow_clock(step);
        self.idle_jobs = IdleJobs::default();
        self.idle_logins = IdleLogins::default();
        self.interactive_jobs = InteractiveJobs::default();
        self.throttling = Throttling::default();
    }
}

fn log_failure(outcome: Result<(), Failure>) {
    if let Err(failure) = outcome {
        tracing::warn!("a check of the GPUs failed: {}", failure.message);
    }
}
