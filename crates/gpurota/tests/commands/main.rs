//! Tests the commands as one person uses them, against a daemon that does not run as root.

#![allow(clippy::unwrap_used, reason = "helpers of tests may panic too")]

mod lab;

mod accounting;
mod backups;
mod bookings;
mod budgets;
mod change;
mod demo;
mod faults;
mod history;
mod input_output;
mod long_runs;
mod manual;
mod metrics;
mod pipelines;
mod refusals;
mod releases;
mod retry;
mod rota;
mod serve;
mod slurm;
mod steps;
mod sweeps;
mod torque;
mod variables;
