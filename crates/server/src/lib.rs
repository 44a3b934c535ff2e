//! The daemon: its configuration, its store, the two engines, the guard, notices, and the services on its socket.
//! Also `rota node`, which shares the guard and the running of jobs.
//!
//! Nothing here knows about terminals.

mod access;
mod backup;
mod bridges;
mod config;
mod daemon;
mod embedded;
mod engine;
mod fleet;
mod ground;
mod guard;
mod health;
mod node;
mod notices;
mod park;
mod people;
mod portal;
mod ports;
mod provision;
mod random;
mod restore;
mod service;
mod setup;
mod slurm;
mod state;
mod steward;
mod storage;
mod store;
mod submission;
mod sync;
mod system;
mod web;

pub use backup::back_up;
pub use config::{Settings, Source, Stock};
pub use daemon::{Afterwards, Daemon};
pub use fleet::Token;
pub use guard::lift;
pub use node::Agent;
pub use restore::{Restored, restore};
pub use state::{check_store, default_state};
