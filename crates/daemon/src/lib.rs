//! The daemon, `rota serve`: it wires the other crates together, answers requests, and does the background
//! work that has no crate of its own.
//!
//! Nothing here knows about terminals.

mod app_shares;
mod app_tunnels;
mod delivery;
mod health;
mod housekeeping;
mod metrics;
mod overview;
mod ports;
mod provisioning;
mod pruning;
mod requests;
mod slurm_policy;
mod slurm_setup;
mod startup;
mod storage;

pub use self::startup::{AfterStop, Daemon, Simulation};
