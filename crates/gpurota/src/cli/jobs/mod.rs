//! The commands that submit, list, explain and change jobs.

pub mod cancel;
pub mod change;
pub mod check;
pub mod extend;
pub mod list;
pub mod logs;
pub mod report;
pub mod retry;
pub mod run;
pub mod show;
pub mod wait;
pub mod why;
pub mod yield_job;
