//! Implements `rota usage`.

use clap::Args;
use cli_core::context::CliContext;
use cli_core::{PROGRAM_NAME, Status, output};
use model::{Failure, Kind, Period, WallClock};
use protocol::Waste;
use views::usage::{GroupBy, UsageQuery};
use views::{chart, waste};

/// The meanings of the columns whose headings don't explain themselves.
const LEGEND: [(&str, &str); 5] = [
    ("Booked", "GPUs were reserved in the calendar"),
    ("Allocated", "jobs had GPUs"),
    ("Used", "the GPUs were measured to be busy (? if nothing was measured)"),
    ("Share", "the row's part of everyone's ALLOCATED hours"),
    ("Charged", "GPUs were booked or allocated, with no hour counted twice"),
];

/// The arguments of `rota usage`.
#[derive(Args)]
pub struct UsageArgs {
    /// How to group the report, such as user,month. Choose any of: user, account, partition, node, gpu, type
    /// (the GPU model), job. You can also add one period: day, week, month, quarter or year
    #[arg(long, alias = "per", default_value = "user", value_delimiter = ',', value_name = "WHAT")]
    by: Vec<GroupBy>,
    /// The start of the report: a date such as 2027-01-01, or 90d for 90 days ago [default: 30 days ago]. If
    /// you group by a period, the default can be earlier, for example 12 months ago with --by month
    #[arg(long, alias = "from", value_name = "TIME")]
    since: Option<String>,
    /// The end of the report, such as 2027-01-31. A day without a time means the end of that day [default:
    /// now]
    #[arg(long, alias = "to", value_name = "TIME")]
    until: Option<String>,
    /// Include only these users, separated by commas
    #[arg(long, short = 'u', value_delimiter = ',', value_name = "NAMES")]
    user: Vec<String>,
    /// Include only your own usage
    #[arg(long, conflicts_with = "user")]
    me: bool,
    /// Include only these accounts (groups that are charged for jobs), separated by commas
    #[arg(long, short = 'A', value_delimiter = ',', value_name = "NAMES")]
    account: Vec<String>,
    /// Include only these partitions (queues), separated by commas
    #[arg(long, short = 'p', value_delimiter = ',', value_name = "NAMES")]
    partition: Vec<String>,
    /// Show who had GPUs without using them, and in which jobs and bookings
    #[arg(long, conflicts_with_all = ["by", "partition", "csv", "svg"])]
    waste: bool,
    /// Print CSV
    #[arg(long, group = "form")]
    csv: bool,
    /// Print JSON
    #[arg(long, group = "form")]
    json: bool,
    /// Print a chart as an SVG image
    #[arg(long, group = "form")]
    svg: bool,
    /// A file is only refused, with a hint at what to do instead.
    #[arg(hide = true)]
    file: Option<std::path::PathBuf>,
}

impl UsageArgs {
    pub fn run(self) -> Status {
        if let Some(file) = &self.file {
            let message = format!(
                "cannot create a report from the file {}: reports use only the job history that Rota has \
                 stored",
                file.display()
            );
            return Err(Failure::new(Kind::Input, message).hint(
                "to add Slurm's past jobs to Rota's history, run `rota admin import-history --since DATE`",
            ));
        }
        let CliContext { mut client, cluster, wall } = CliContext::open_outline()?;
        let Self { by, since, until, user: users, account: accounts, partition: partitions, .. } = self;
        let users = if self.me { vec![cli_core::users::own_name()] } else { users };
        let query = UsageQuery { by, since, until, users, accounts, partitions };
        if cluster.abilities.only_own_usage {
            output::message(PROGRAM_NAME, "usage is private here, so other people's usage may be missing");
        }
        if self.waste {
            let (period, report) = query.fetch_waste(&mut client, &wall)?;
            show_waste(period, &report, self.json, &wall);
            return Ok(0);
        }
        let usage = query.fetch(&mut client, &cluster.site, &wall)?;
        if let Some(remark) = &usage.remark {
            output::message(PROGRAM_NAME, remark);
        }
        match (self.csv, self.json, self.svg) {
            (true, ..) => output::data(usage.csv()),
            (_, true, _) => output::json(&views::json::UsageReport::from(&usage)),
            (.., true) => output::data(chart::svg(&usage, &wall)),
            _ if usage.rows.is_empty() => output::message(
                PROGRAM_NAME,
                format_args!("no usage was recorded in {}", describe_period(usage.period, &wall)),
            ),
            _ => {
                let mut rows = usage.table();
                let headings = rows.remove(0);
                let table = crate::table(&headings, rows);
                output::data(format!("GPU hours, {}\n\n{table}", describe_period(usage.period, &wall)));
                for (heading, meaning) in LEGEND {
                    if headings.iter().any(|shown| shown == heading) {
                        output::message(PROGRAM_NAME, format_args!("{}: {meaning}", heading.to_uppercase()));
                    }
                }
            }
        }
        Ok(0)
    }
}

fn show_waste(period: Period, report: &[Waste], json: bool, wall: &WallClock) {
    let when = describe_period(period, wall);
    if json {
        output::json(&views::json::WasteReport::new(period, report));
    } else if report.is_empty() {
        output::message(
            PROGRAM_NAME,
            format_args!("Rota measured no GPU that was allocated or booked but idle in {when}"),
        );
    } else {
        output::data(format!(
            "GPU hours that were allocated or booked but not used, {when}\n\n{}\n\
             The jobs and bookings with the most unused GPU hours\n\n{}",
            crate::table(&waste::RANKING_HEADINGS, waste::ranking(report)),
            crate::table(&waste::EVIDENCE_HEADINGS, waste::evidence(report, wall))
        ));
        output::message(PROGRAM_NAME, "this report counts only the time in which Rota measured the GPUs");
    }
}

/// Formats a report's period. A report up to the present reaches a few seconds ahead, which is not shown.
fn describe_period(period: Period, wall: &WallClock) -> String {
    wall.format_period(Period { until: period.until.min(wall.now).max(period.from), ..period })
}
