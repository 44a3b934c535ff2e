//! An account's monthly statement: the GPU hours that were charged to it, and their cost.

use std::collections::BTreeMap;

use model::text::{excerpt, join, printable, suggest};
use model::{Cycle, Failure, Kind, Period, Site, Span, Time, UsageTotals, WallClock};
use protocol::{Client, UsageTables};

use crate::usage::{csv_number, escape_formula, hours, only_currency, remark_on_costs};

/// What one account was charged in one month.
pub struct Statement {
    pub account: String,
    /// The month, such as "2027-01".
    pub month: String,
    pub period: Period,
    /// Whether the month is over, so that the figures stay as they are.
    pub is_final: bool,
    /// The currency of the costs, if there are any.
    pub currency: Option<String>,
    /// Sentences about what the statement leaves out.
    pub remarks: Vec<String>,
    pub lines: Vec<Line>,
    /// The sum of the lines.
    pub total: UsageTotals,
}

/// What one user was charged for one type of GPU.
pub struct Line {
    pub user: String,
    pub gpu_type: String,
    /// The totals, with the cost rounded to hundredths, so that the lines add up to the total as they are
    /// shown.
    pub totals: UsageTotals,
}

/// Returns the month before the one that `time` is in.
pub fn month_before(time: Time, wall: &WallClock) -> Period {
    wall.cycle(Cycle::Month, wall.cycle(Cycle::Month, time).from - Span(1))
}

/// Reads a month such as `2027-01`. Without one, it returns the last month that is over.
pub fn parse_month(text: Option<&str>, wall: &WallClock) -> Result<Period, Failure> {
    let Some(text) = text else { return Ok(month_before(wall.now, wall)) };
    let refuse = |why: &str| {
        Failure::new(
            Kind::Input,
            format!("there is no monthly usage statement for '{}': {why}", excerpt(text)),
        )
        .hint(format!("write a year and a month, such as {}", wall.strftime("%Y-%m", wall.now)))
    };
    let first_day = format!("{}-01", text.trim()).parse().map_err(|_| refuse("that is not a month"))?;
    let month = wall.cycle(Cycle::Month, wall.midnight(first_day, 0));
    if month.from > wall.now { Err(refuse("that month has not started")) } else { Ok(month) }
}

impl Statement {
    /// Fetches the statements of these accounts, or with none of every account that was charged.
    pub fn fetch(
        client: &mut Client,
        accounts: &[String],
        month: Period,
        site: &Site,
        wall: &WallClock,
    ) -> Result<Vec<Self>, Failure> {
        let usage = client.usage_tables(vec![month], Default::default())?;
        let mut charged = Vec::from_iter(usage.tables.iter().flatten().map(|(key, _)| key.account.clone()));
        charged.sort();
        charged.dedup();
        let known = site.account_names();
        if let Some(name) =
            accounts.iter().find(|name| !charged.contains(name) && !known.contains(&name.as_str()))
        {
            return Err(Failure::new(Kind::Account, format!("there is no account called {}", excerpt(name)))
                .hint(suggest(name, known)));
        }
        let names = if accounts.is_empty() { &charged[..] } else { accounts };
        let statements = names.iter().map(|account| Self::new(account, month, &usage, wall));
        Ok(statements.filter(|statement| !accounts.is_empty() || !statement.lines.is_empty()).collect())
    }

    /// Makes the account's statement from the totals of the month.
    pub fn new(account: &str, month: Period, usage: &UsageTables, wall: &WallClock) -> Self {
        let mut sums = BTreeMap::<(&String, &String), UsageTotals>::new();
        let rows = usage.tables.iter().flatten().filter(|(key, _)| key.account == account);
        let mut remarks = Vec::from_iter(remark_on_costs(&usage.currencies, rows.clone()));
        if usage.visible_accounts.as_ref().is_some_and(|visible| !visible.iter().any(|name| name == account))
        {
            remarks.push(
                "This statement shows only your own usage, because other people's usage is private here."
                    .into(),
            );
        }
        for (key, totals) in rows {
            if let Some((_, gpu_type)) = &key.gpu {
                sums.entry((&key.user, gpu_type)).or_default().add(totals);
            }
        }
        let mut total = UsageTotals::default();
        let mut lines = Vec::new();
        for ((user, gpu_type), mut totals) in sums {
            totals.cost = totals.cost.map(to_hundredths);
            total.add(&totals);
            lines.push(Line { user: user.clone(), gpu_type: gpu_type.clone(), totals });
        }
        total.cost = total.cost.map(to_hundredths);
        Self {
            account: account.into(),
            month: wall.strftime("%Y-%m", month.from),
            period: month,
            is_final: month.until <= wall.now,
            currency: only_currency(&usage.currencies),
            remarks,
            lines,
            total,
        }
    }

    pub fn title(&self) -> String {
        let so_far = if self.is_final { "" } else { ", so far" };
        format!("Statement of account {} for {}{so_far}", printable(&self.account), self.month)
    }

    /// Returns the cells of the statement, with a row of headings first and the total last. A column for
    /// which nothing is known is left out.
    pub fn table(&self) -> Vec<Vec<String>> {
        type Figure = fn(&UsageTotals) -> Option<f64>;
        let cost_heading = format!("Cost ({})", self.currency.as_deref().unwrap_or_default());
        let mut columns: Vec<(&str, Figure)> = vec![
            ("GPU hours", |totals| Some(hours(totals.charged()))),
            ("Of which booked", |totals| Some(hours(totals.booked))),
            (&cost_heading, |totals| totals.cost),
            ("kWh", UsageTotals::kilowatt_hours),
            ("kg CO2", |totals| totals.co2_kg),
        ];
        columns.retain(|(_, figure)| figure(&self.total).is_some());
        let row = |labels: [&str; 2], totals: &UsageTotals| {
            let figures =
                columns.iter().map(|(_, figure)| figure(totals).map_or("-".into(), |it| format!("{it:.2}")));
            Vec::from_iter(labels.map(|label| printable(label).into()).into_iter().chain(figures))
        };
        let headings = ["User", "GPU type"].into_iter().chain(columns.iter().map(|(heading, _)| *heading));
        let mut table = vec![headings.map(String::from).collect()];
        table.extend(self.lines.iter().map(|line| row([&line.user, &line.gpu_type], &line.totals)));
        table.push(row(["Total", ""], &self.total));
        table
    }

    /// Returns the statement as plain text, with the numbers lined up on the right.
    pub fn text(&self) -> String {
        if self.lines.is_empty() {
            return format!("{}\n\nNothing was charged. {}", self.title(), self.remarks.join(" "))
                .trim_end()
                .to_owned()
                + "\n";
        }
        let table = self.table();
        let width = |column: usize| table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths = Vec::from_iter((0..table[0].len()).map(width));
        let mut text = format!("{}\n\n", self.title());
        for row in &table {
            let padded = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| match column {
                0 | 1 => format!("{cell:<width$}"),
                _ => format!("{cell:>width$}"),
            });
            text += &format!("{}\n", join(padded, "  "));
        }
        self.remarks.iter().fold(text, |text, remark| format!("{text}\n{remark}\n"))
    }
}

/// Returns the lines of the statements as one CSV file.
pub fn csv(statements: &[Statement]) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let labels = ["month", "account", "user", "type", "currency"];
    let figures = ["charged_gpu_hours", "booked_gpu_hours", "cost", "gpu_kwh", "co2_kg"];
    // Writing to memory cannot fail.
    let _ = writer.write_record(labels.into_iter().chain(figures));
    for statement in statements {
        for Line { user, gpu_type, totals } in &statement.lines {
            let labels = [
                &statement.month,
                &statement.account,
                user,
                gpu_type,
                statement.currency.as_deref().unwrap_or_default(),
            ];
            let [charged, booked] = [totals.charged(), totals.booked].map(|time| Some(hours(time)));
            let figures = [charged, booked, totals.cost, totals.kilowatt_hours(), totals.co2_kg];
            let _ =
                writer.write_record(labels.map(escape_formula).into_iter().chain(figures.map(csv_number)));
        }
    }
    writer.into_inner().unwrap_or_default()
}

fn to_hundredths(amount: f64) -> f64 {
    (amount * 100.0).round() / 100.0
}
