//! Jobs, explanations and reports in plain words, and as JSON, CSV, charts and metrics.
//!
//! It asks the daemon what it needs, and knows neither terminals nor pages.

pub mod bookings;
pub mod chart;
pub mod machines;
pub mod metrics;
pub mod people;
pub mod policy;
pub mod report;
pub mod status;
pub mod usage;
pub mod why;
pub mod words;
