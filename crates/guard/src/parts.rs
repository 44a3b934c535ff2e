//! What the daemon gives the guard when it starts it.

use std::sync::Arc;

use bookings::BookingService;
use context::{Context, SettingsManager};
use engine::{Engines, RunningJob};
use launcher::LocalRuntime;
use model::{Gpu, Time};
use store::History;

use crate::machine::Observation;
use crate::remote::RemoteMachines;

/// The other parts of the daemon that the guard works with.
pub struct GuardParts {
    pub context: Arc<Context>,
    pub engines: Engines,
    pub bookings: Arc<BookingService>,
    /// Where this machine's supervisors run. It is `None` if the site's queue is Slurm's.
    pub runtime: Option<Arc<LocalRuntime>>,
    pub settings_manager: Arc<SettingsManager>,
    pub fleet: Arc<dyn RemoteMachines>,
    pub history: History,
    /// What reads this machine's GPUs in place of their drivers, if they are only simulated.
    pub gpu_simulator: Option<Arc<dyn GpuSimulator>>,
}

/// Makes up the readings and the processes of simulated GPUs.
pub trait GpuSimulator: Send + Sync {
    fn observe(&self, gpus: &[Gpu], running: &[RunningJob], now: Time) -> Observation;
}
