//! The commands with which administrators run a site, manage people and study the load: `rota admin`,
//! `people`,
//! `simulate` and `metrics`. This crate builds on macOS too.

pub mod admin;
mod import_history;
pub mod metrics;
pub mod people;
pub mod simulate;
