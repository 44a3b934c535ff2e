//! GPU monitoring and enforcement: the guard keeps processes outside jobs off other people's GPUs.
//!
//! The guard's thread makes a round at every interval, and whenever a booking begins or ends. A round reads
//! the GPUs, tells the scheduler which are busy, takes faulty GPUs out of service, samples the jobs, and then
//! deals with strays, handovers, idle jobs, shares and apps. On another machine, `rota node` reads the GPUs
//! and keeps the fence, but every decision is made in the daemon.

mod checks;
mod machine;
mod parts;
mod remote;
mod round;
mod service;

pub use self::machine::{
    EnforcementSpec, FenceReconciler, GpuMonitor, HardwareChanges, Observation, ObservedProcess,
    installed_at, lift_fence,
};
pub use self::parts::{GpuSimulator, GuardParts};
pub use self::remote::RemoteMachines;
pub use self::service::Guard;
