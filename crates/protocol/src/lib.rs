//! The messages that clients, the daemon and supervisors exchange over Unix sockets, and clients that send
//! them.
//!
//! Nothing here knows how a request is served.

mod accounting;
pub mod app;
mod app_route;
mod booking;
mod client;
mod lineage;
mod liveness;
mod log;
pub mod machines;
pub mod metrics;
mod no_daemon;
pub mod node;
pub mod people;
pub mod portal;
mod process;
mod program;
mod request;
pub mod socket;
pub mod supervisor;
pub mod user_command;
mod wire;

pub use accounting::{IdleTime, MAX_PERIODS, UsageDetail, UsageTables, Waste, WasteEvidence, WasteQuery};
pub use app_route::AppRoute;
pub use booking::{BookingBatch, BookingChange, BookingSpec, HolderSpec};
pub use client::{Client, JobUpdates};
pub use lineage::{Lineage, TaskIndices};
pub use log::{LogFile, open_log};
pub use process::{RESOURCE_LIMITS, current_program, current_variables, inherited_process_settings};
pub use program::program_path;
pub use request::{
    ArrayQuery, Envelope, HealthReport, ImportedJobs, JobAction, JobFile, JobQuery, JobScope, JobSearch,
    LogStream, PROTOCOL_VERSION, Reply, Request, SignalTarget, SubmitReceipt,
};
pub use wire::MessageStream;
