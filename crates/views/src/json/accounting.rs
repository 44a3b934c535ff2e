//! Statements, budgets and the report of waste.

use model::{Balance, Period, UsageTotals};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Limit, Timestamp};
use crate::statement;
use crate::usage::hours;

/// What one account was charged in one month.
#[derive(Serialize, JsonSchema)]
pub struct Statement {
    /// The account's name.
    pub account: String,
    /// The month, such as `2027-01`.
    pub month: String,
    /// This is true after the month has ended.
    pub is_final: bool,
    /// The currency of the costs. It is null if there are no prices.
    pub currency: Option<String>,
    /// Sentences that say what the statement does not include.
    pub remarks: Vec<String>,
    /// There is a line for each user and each type of GPU.
    pub lines: Vec<StatementLine>,
    /// The sum of the lines.
    pub total: StatementLine,
}

impl From<&statement::Statement> for Statement {
    fn from(statement: &statement::Statement) -> Self {
        let line = |line: &statement::Line| StatementLine {
            user: Some(line.user.clone()),
            r#type: Some(line.gpu_type.clone()),
            ..StatementLine::new(&line.totals)
        };
        Self {
            account: statement.account.clone(),
            month: statement.month.clone(),
            is_final: statement.is_final,
            currency: statement.currency.clone(),
            remarks: statement.remarks.clone(),
            lines: statement.lines.iter().map(line).collect(),
            total: StatementLine::new(&statement.total),
        }
    }
}

/// One line of a statement.
#[derive(Serialize, JsonSchema)]
pub struct StatementLine {
    /// The user, or `@` and a group for the group's bookings. It is null in the total.
    pub user: Option<String>,
    /// The type of GPU. It is null in the total.
    pub r#type: Option<String>,
    /// The GPU hours that are charged.
    pub charged_gpu_hours: f64,
    /// The part of the charged hours that was booked.
    pub booked_gpu_hours: f64,
    /// The price of the charged hours, rounded to hundredths. This is null if they have no price.
    pub cost: Option<f64>,
    /// The energy that the GPUs used, in kWh. This is null if it was never measured.
    pub gpu_kwh: Option<f64>,
    /// The carbon dioxide from that energy, in kg. This is null unless the site has configured an emission
    /// factor.
    pub co2_kg: Option<f64>,
}

impl StatementLine {
    fn new(totals: &UsageTotals) -> Self {
        Self {
            user: None,
            r#type: None,
            charged_gpu_hours: hours(totals.charged()),
            booked_gpu_hours: hours(totals.booked),
            cost: totals.cost,
            gpu_kwh: totals.kilowatt_hours(),
            co2_kg: totals.co2_kg,
        }
    }
}

/// The state of one budget in one period.
#[derive(Serialize, JsonSchema)]
pub struct Budget {
    /// The limit on GPU hours that defines the budget.
    pub limit: Limit,
    /// The user whose hours are counted. It is null if the budget belongs to an account.
    pub user: Option<String>,
    /// The time at which the period starts.
    pub from: Option<Timestamp>,
    /// The time at which the period ends.
    pub until: Option<Timestamp>,
    /// The GPU hours that have been charged in the period.
    pub used_gpu_hours: f64,
    /// The GPU hours that bookings and running jobs may still use in the period.
    pub reserved_gpu_hours: f64,
    /// The GPU hours that are neither used nor reserved.
    pub left_gpu_hours: f64,
}

impl From<&Balance> for Budget {
    fn from(balance: &Balance) -> Self {
        Self {
            limit: Limit::from(&balance.limit),
            user: balance.user.clone(),
            from: Timestamp::new(balance.period.from),
            until: Timestamp::new(balance.period.until),
            used_gpu_hours: balance.used,
            reserved_gpu_hours: balance.reserved,
            left_gpu_hours: balance.left(),
        }
    }
}

/// The GPU hours that were allocated or booked in a period, but not used. Time without a GPU measurement is
/// not counted.
#[derive(Serialize, JsonSchema)]
pub struct WasteReport {
    /// The time at which the period starts.
    pub from: Option<Timestamp>,
    /// The time at which the period ends.
    pub until: Option<Timestamp>,
    /// There is a row for each person or group. The row with the most unused hours is first.
    pub rows: Vec<WasteRow>,
}

impl WasteReport {
    pub fn new(period: Period, report: &[protocol::Waste]) -> Self {
        let rows = report.iter().map(WasteRow::from).collect();
        Self { from: Timestamp::new(period.from), until: Timestamp::new(period.until), rows }
    }
}

/// The unused GPU hours of one person or group.
#[derive(Serialize, JsonSchema)]
pub struct WasteRow {
    /// The user, or `@` and a group for the group's bookings.
    pub user: String,
    /// The GPU hours that were allocated or booked.
    pub held_gpu_hours: f64,
    /// The part of the allocated or booked hours in which the GPUs were idle.
    pub unused_gpu_hours: f64,
    /// The unused hours of jobs outside bookings.
    pub unused_in_jobs_gpu_hours: f64,
    /// The unused hours of bookings.
    pub unused_in_bookings_gpu_hours: f64,
    /// The jobs and bookings with the most unused hours, up to three.
    pub evidence: Vec<WasteEvidence>,
}

impl From<&protocol::Waste> for WasteRow {
    fn from(waste: &protocol::Waste) -> Self {
        Self {
            user: waste.user.clone(),
            held_gpu_hours: hours(waste.total().held),
            unused_gpu_hours: hours(waste.total().idle),
            unused_in_jobs_gpu_hours: hours(waste.in_jobs.idle),
            unused_in_bookings_gpu_hours: hours(waste.in_bookings.idle),
            evidence: waste.evidence.iter().map(WasteEvidence::from).collect(),
        }
    }
}

/// One job or booking that left its GPUs idle.
#[derive(Serialize, JsonSchema)]
pub struct WasteEvidence {
    /// This is `job` or `booking`.
    pub kind: &'static str,
    /// The id of the job or the booking.
    pub id: String,
    /// The job's name, or the booking's note.
    pub name: String,
    /// The time at which the job or the booking started.
    pub began_at: Option<Timestamp>,
    /// The GPU hours that were allocated to the job, or booked, in the period.
    pub held_gpu_hours: f64,
    /// The part of the allocated or booked hours in which the GPUs were idle.
    pub unused_gpu_hours: f64,
}

impl From<&protocol::WasteEvidence> for WasteEvidence {
    fn from(evidence: &protocol::WasteEvidence) -> Self {
        Self {
            kind: if evidence.is_booking { "booking" } else { "job" },
            id: evidence.id.clone(),
            name: evidence.name.clone(),
            began_at: evidence.began_at.and_then(Timestamp::new),
            held_gpu_hours: hours(evidence.time.held),
            unused_gpu_hours: hours(evidence.time.idle),
        }
    }
}
