//! The engine that schedules and runs jobs on this machine by itself. The daemon runs it as the site's queue,
//! and `rota node` runs it for the jobs in its machine's bookings.
//!
//! One lock guards the engine's state. A thread that takes it, for a request, a supervisor's report or an
//! alarm, runs a whole transaction itself. So no request waits in a channel, and nothing polls. Listings and
//! explanations are made from copies, without that lock.
//!
//! - `state` holds the queue, and the operations that change it inside a transaction.
//! - `threads` runs transactions, carries out their effects, and launches and follows jobs.
//! - `interface` implements the traits of the `engine` crate.

mod interface;
mod state;
mod threads;

pub use self::interface::LocalEngine;
pub use self::state::{LEDGER_KEY, Numbering};
