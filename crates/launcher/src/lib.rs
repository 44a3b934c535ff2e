//! Launching a job's supervisor on this machine, following it, and clearing up if it dies.
//!
//! The local engine and `rota node` both use this. What a supervisor itself does is in the `supervisor`
//! crate.

mod checks;
mod connection;
mod prepare;
mod reports;
mod runtime;

pub use self::checks::{check_machine, identify_folder};
pub use self::connection::{ConnectOutcome, SupervisorConnection};
pub use self::prepare::{create_sandbox, launch_spec, look_up_identity};
pub use self::reports::{could_not_start, has_ended};
pub use self::runtime::{JobSimulator, LocalRuntime, RETRY_AFTER, START_TIMEOUT, was_rebooted};
