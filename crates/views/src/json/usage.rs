//! Usage reports, and the results of simulations.

use std::collections::BTreeMap;

use model::UsageTotals;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Timestamp, seconds};
use crate::usage::{Usage, hours, mean_wait};

/// The GPU hours that were booked, allocated and used in a period.
#[derive(Serialize, JsonSchema)]
pub struct UsageReport {
    /// The time at which the period starts.
    pub from: Option<Timestamp>,
    /// The time at which the period ends.
    pub until: Option<Timestamp>,
    /// The currency of the costs. It is null if there are no prices, or if the currency changed in the
    /// period.
    pub currency: Option<String>,
    /// There is a row for each user, or for each group of the chosen grouping.
    pub rows: Vec<UsageRow>,
    /// The sum of all the rows.
    pub total: UsageRow,
}

impl From<&Usage> for UsageReport {
    fn from(usage: &Usage) -> Self {
        let mut rows = Vec::new();
        for row in &usage.rows {
            let mut labels = BTreeMap::new();
            for (heading, label) in usage.headings.iter().zip(&row.labels) {
                labels.insert(*heading, (!label.is_empty()).then(|| label.clone()));
            }
            rows.push(UsageRow {
                labels,
                share: row.share,
                due_share: row.due,
                ..UsageRow::new(&row.totals)
            });
        }
        Self {
            from: Timestamp::new(usage.period.from),
            until: Timestamp::new(usage.period.until),
            currency: usage.currency.clone(),
            rows,
            total: UsageRow::new(&usage.total),
        }
    }
}

/// One row of a usage report. A row also has a text field for each thing that the report is grouped by, such
/// as `user` or `month`. With `job`, the row also has the job's `name`.
#[derive(Serialize, JsonSchema)]
pub struct UsageRow {
    /// The labels that identify this row, by heading.
    #[serde(flatten)]
    pub labels: BTreeMap<&'static str, Option<String>>,
    /// The GPU hours that were booked, whether or not they were used.
    pub booked_gpu_hours: f64,
    /// The GPU hours that were allocated to jobs.
    pub allocated_gpu_hours: f64,
    /// The GPU hours weighted by how busy each GPU was. This is null if the GPUs were never measured.
    pub used_gpu_hours: Option<f64>,
    /// The GPU hours that are charged: all booked hours, and the hours of jobs outside bookings.
    pub charged_gpu_hours: f64,
    /// The price of the charged hours. This is null if they have no price.
    pub cost: Option<f64>,
    /// The energy that the GPUs used, in kWh. This is null if it was never measured.
    pub gpu_kwh: Option<f64>,
    /// The carbon dioxide from that energy, in kg. This is null unless the site has configured an emission
    /// factor.
    pub co2_kg: Option<f64>,
    /// The CPU hours that were allocated to jobs.
    pub cpu_hours: f64,
    /// The number of jobs that first started in the period.
    pub jobs: u64,
    /// The average waiting time of the jobs that first started in the period, in seconds.
    pub mean_wait_seconds: Option<f64>,
    /// The longest waiting time of the jobs that first started in the period, in seconds.
    pub longest_wait_seconds: Option<f64>,
    /// The row's fraction of all the GPU hours that were allocated, from 0 to 1.
    pub share: Option<f64>,
    /// The fraction that an account should get according to its shares, from 0 to 1.
    pub due_share: Option<f64>,
}

impl UsageRow {
    /// Returns a row with the figures of `totals`, and with no labels or shares.
    fn new(totals: &UsageTotals) -> Self {
        Self {
            labels: BTreeMap::new(),
            booked_gpu_hours: hours(totals.booked),
            allocated_gpu_hours: hours(totals.allocated),
            used_gpu_hours: totals.used.map(hours),
            charged_gpu_hours: hours(totals.charged()),
            cost: totals.cost,
            gpu_kwh: totals.kilowatt_hours(),
            co2_kg: totals.co2_kg,
            cpu_hours: hours(totals.cpu_allocated),
            jobs: totals.jobs,
            mean_wait_seconds: mean_wait(totals).map(seconds),
            longest_wait_seconds: (totals.jobs > 0).then(|| seconds(totals.longest_wait)),
            share: None,
            due_share: None,
        }
    }
}

/// The result of replaying a workload under one configuration.
#[derive(Serialize, JsonSchema)]
pub struct Simulation {
    /// The name of the configuration.
    pub name: String,
    /// The number of GPUs that the configuration has.
    pub gpus: usize,
    /// The fraction of all GPU time that was allocated to jobs, from 0 to 1.
    pub allocated_share: f64,
    /// The score of all the jobs.
    pub all: SimulationScore,
    /// The score of each user's jobs, by user name.
    pub users: BTreeMap<String, SimulationScore>,
}

/// The numbers that show how well a set of simulated jobs was scheduled.
#[derive(Serialize, JsonSchema)]
pub struct SimulationScore {
    /// The number of jobs.
    pub jobs: usize,
    /// The number of jobs that never ran.
    pub never_ran: usize,
    /// The average slowdown. A job's slowdown is its waiting time plus its run time, divided by its run time.
    /// A run time counts as at least ten minutes.
    pub mean_slowdown: f64,
    /// The average waiting time, in seconds.
    pub mean_wait_seconds: f64,
    /// The median waiting time, in seconds.
    pub median_wait_seconds: f64,
    /// The longest waiting time, in seconds.
    pub longest_wait_seconds: f64,
    /// The GPU hours that were allocated to the jobs.
    pub gpu_hours: f64,
    /// The GPU hours of work that were lost because jobs were interrupted.
    pub lost_gpu_hours: f64,
}
