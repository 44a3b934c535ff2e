//! Tests the scheduler on a small imaginary machine.

#![allow(clippy::unwrap_used, reason = "helpers of tests may panic too")]

mod lab;

mod bookings;
mod budgets;
mod express;
mod fairness;
mod gpu_changes;
mod histories;
mod jobs;
mod placement;
mod policy;
mod shares;
mod slurm;
mod suggestions;
mod why;
