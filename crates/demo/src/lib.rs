//! The simulated lab of `rota serve --demo`.
//!
//! The daemon, the store, the scheduler, the guard and the portal are the real ones. This crate gives them a
//! past, and stands in for three things: the machine's users, the supervisors of simulated jobs, and the GPU
//! driver. `lab.toml` describes the lab, and `rota.toml` is its configuration.

mod arrivals;
mod gpus;
mod jobs;
mod lab;
mod output;
mod people;
mod places;
mod scenario;
mod seed;
mod session;
mod supervisor;

pub use self::session::{Demo, RunningDemo};
