//! Usage reports, which add up booked, allocated and used GPU hours, and their tables and CSV.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::str::FromStr;

use model::text::{excerpt, join, printable, suggest};
use model::{Cycle, Failure, JobId, Kind, Period, Site, Span, Time, UsageKey, UsageTotals, WallClock};
use protocol::{Client, JobQuery, JobScope, MAX_PERIODS, UsageDetail, UsageTables, Waste, WasteQuery};

/// A report up to the present ends this much later, so that it also reaches the present on the daemon's
/// clock.
const CLOCK_MARGIN: Span = Span::seconds(5);

/// A thing that the rows of a report are grouped by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupBy {
    User,
    Account,
    Partition,
    Node,
    Gpu,
    Type,
    Job,
    /// There are rows for each day, week, month, quarter or year.
    Each(Cycle),
}

impl GroupBy {
    /// Every way of grouping, after the name that people type for it.
    pub const ALL: [(&str, Self); 12] = [
        ("user", Self::User),
        ("account", Self::Account),
        ("partition", Self::Partition),
        ("node", Self::Node),
        ("gpu", Self::Gpu),
        ("type", Self::Type),
        ("job", Self::Job),
        ("day", Self::Each(Cycle::Day)),
        ("week", Self::Each(Cycle::Week)),
        ("month", Self::Each(Cycle::Month)),
        ("quarter", Self::Each(Cycle::Quarter)),
        ("year", Self::Each(Cycle::Year)),
    ];

    fn name(self) -> &'static str {
        Self::ALL.iter().find(|(_, by)| *by == self).map_or("", |(name, _)| name)
    }
}

impl FromStr for GroupBy {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let name = text.trim().to_lowercase();
        match Self::ALL.iter().find(|(known, _)| *known == name.trim_end_matches('s')) {
            Some((_, by)) => Ok(*by),
            None => Err(Failure::new(Kind::Input, format!("usage can't be grouped by '{}'", excerpt(text)))
                .hint(suggest(&name, Self::ALL.map(|(name, _)| name)))),
        }
    }
}

/// A request for a usage report. An empty list of users, accounts or partitions stands for all of them.
#[derive(Clone, Debug, Default)]
pub struct UsageQuery {
    pub by: Vec<GroupBy>,
    /// The start of the report as it was typed, which is a date or a length of time before now.
    pub since: Option<String>,
    /// The end of the report, in the same form as `since`.
    pub until: Option<String>,
    pub users: Vec<String>,
    pub accounts: Vec<String>,
    pub partitions: Vec<String>,
}

/// One row of a usage report.
pub struct Row {
    /// The row's label under each of [`Usage::headings`].
    pub labels: Vec<String>,
    pub totals: UsageTotals,
    /// The row's part of all the GPU time that was allocated in its period, from 0 to 1.
    pub share: Option<f64>,
    /// The part that an account's shares entitle it to. Only a report by account alone has it.
    pub due: Option<f64>,
}

/// A usage report.
pub struct Usage {
    pub period: Period,
    /// The headings of the columns that hold the rows' labels.
    pub headings: Vec<&'static str>,
    /// This is true if the rows are divided by day, week or the like. The first heading then names that.
    pub is_over_time: bool,
    pub rows: Vec<Row>,
    pub total: UsageTotals,
    /// The currency of the costs, if there are any.
    pub currency: Option<String>,
    /// A sentence about what the costs leave out.
    pub remark: Option<String>,
}

/// The label and the name of each job in a report.
type JobNames = HashMap<JobId, [String; 2]>;

impl UsageQuery {
    /// Returns the length of the periods that the report is divided into, if it is divided over time.
    fn cycle(&self) -> Option<Cycle> {
        self.by.iter().find_map(|by| if let GroupBy::Each(cycle) = by { Some(*cycle) } else { None })
    }

    /// Returns the whole time that the report covers.
    fn span(&self, wall: &WallClock) -> Result<Period, Failure> {
        let since = self.since.as_ref().map(|text| parse_since(text, wall)).transpose()?;
        let until = match &self.until {
            Some(text) => parse_until(text, since, wall)?,
            None => Time::NEVER,
        };
        let until = until.min(wall.now + CLOCK_MARGIN);
        let default_length = Span::days(match self.cycle() {
            None | Some(Cycle::Day) => 29,
            Some(Cycle::Week) => 77,
            Some(Cycle::Month | Cycle::Quarter) => 335,
            Some(Cycle::Year) => 731,
        });
        let from =
            since.unwrap_or(wall.cycle(self.cycle().unwrap_or(Cycle::Day), until - default_length).from);
        if from >= until {
            let message = format!(
                "the report's start, {}, is not before its end, {}",
                wall.format_time(from),
                wall.format_time(until)
            );
            return Err(Failure::new(Kind::Input, message)
                .hint("write a date, such as 2027-01-31, or a length of time, such as 30d"));
        }
        Ok(Period { from, until })
    }

    /// Cuts the report's time into its periods, of which there is at least one.
    fn periods(&self, wall: &WallClock) -> Result<Vec<Period>, Failure> {
        if self.by.iter().any(|by| matches!(by, GroupBy::Each(cycle) if Some(*cycle) != self.cycle())) {
            return Err(Failure::new(Kind::Input, "a report can be grouped by only one kind of period")
                .hint("choose one of day, week, month, quarter and year"));
        }
        let span = self.span(wall)?;
        let Some(cycle) = self.cycle() else { return Ok(vec![span]) };
        let mut periods = Vec::new();
        let mut from = span.from;
        while from < span.until {
            if periods.len() == MAX_PERIODS {
                return Err(Failure::new(
                    Kind::Input,
                    format!("the report would have more than {MAX_PERIODS} periods (days, weeks or months)"),
                )
                .hint("group by a longer period, or choose a shorter time range"));
            }
            let until = wall.cycle(cycle, from).until.min(span.until);
            periods.push(Period { from, until });
            from = until;
        }
        Ok(periods)
    }

    /// Returns what the rows are grouped by, each only once, and with the period first.
    fn groupings(&self) -> Vec<GroupBy> {
        let mut groupings: Vec<GroupBy> = self.cycle().map(GroupBy::Each).into_iter().collect();
        for by in &self.by {
            if !groupings.contains(by) {
                groupings.push(*by);
            }
        }
        groupings
    }

    /// Fetches the figures from the daemon, and adds them up into a report.
    pub fn fetch(&self, client: &mut Client, site: &Site, wall: &WallClock) -> Result<Usage, Failure> {
        let periods = self.periods(wall)?;
        let span = Period { from: periods[0].from, until: periods[periods.len() - 1].until };
        let by_job = self.by.contains(&GroupBy::Job);
        let by_gpu = self.by.contains(&GroupBy::Gpu) || self.by.contains(&GroupBy::Node);
        let UsageTables { tables, currencies, .. } =
            client.usage_tables(periods.clone(), UsageDetail { by_job, by_gpu })?;
        let remark =
            remark_on_costs(&currencies, tables.iter().flatten().filter(|(key, _)| self.includes(key)));
        let mut jobs = JobNames::new();
        if by_job {
            for view in client
                .jobs(JobQuery { scope: JobScope::Between(span.from, span.until), ..JobQuery::default() })?
            {
                jobs.insert(view.job.id, [view.job.label(), view.job.spec.name.clone()]);
            }
        }
        let groupings = self.groupings();
        let mut headings = Vec::new();
        for by in &groupings {
            headings.push(by.name());
            if *by == GroupBy::Job {
                headings.push("name");
            }
        }
        let shows_due = groupings.iter().filter(|by| !matches!(by, GroupBy::Each(_))).eq([&GroupBy::Account]);

        let mut total = UsageTotals::default();
        let mut rows = Vec::new();
        for (period, period_totals) in periods.iter().zip(tables) {
            let mut rows_by_labels = BTreeMap::<Vec<String>, Row>::new();
            for (key, totals) in period_totals.iter().filter(|(key, _)| self.includes(key)) {
                let labels = labels(key, &groupings, *period, &jobs, site, wall);
                let row = rows_by_labels.entry(labels.clone()).or_insert_with(|| Row {
                    labels,
                    totals: UsageTotals::default(),
                    share: None,
                    due: if shows_due { due_share(site, &key.account) } else { None },
                });
                row.totals.add(totals);
                total.add(totals);
            }
            let mut period_rows: Vec<Row> = rows_by_labels.into_values().collect();
            let all_allocated: u64 = period_totals.iter().map(|(_, totals)| totals.allocated).sum();
            for row in &mut period_rows {
                row.share = (all_allocated > 0).then(|| row.totals.allocated as f64 / all_allocated as f64);
            }
            // GPUs stay in the order of their labels. Anything else has the largest first.
            if !groupings.contains(&GroupBy::Gpu) {
                period_rows.sort_by_key(|row| Reverse((row.totals.charged(), row.totals.allocated)));
            }
            rows.extend(period_rows);
        }
        Ok(Usage {
            period: span,
            headings,
            is_over_time: self.cycle().is_some(),
            rows,
            total,
            currency: only_currency(&currencies),
            remark,
        })
    }

    /// Fetches who held GPUs without using them, for the query's time, users and accounts.
    pub fn fetch_waste(
        &self,
        client: &mut Client,
        wall: &WallClock,
    ) -> Result<(Period, Vec<Waste>), Failure> {
        let period = self.span(wall)?;
        Ok((
            period,
            client.waste(WasteQuery {
                period,
                users: self.users.clone(),
                accounts: self.accounts.clone(),
            })?,
        ))
    }

    /// Returns whether the report covers the user, the account and the partition of `key`.
    fn includes(&self, key: &UsageKey) -> bool {
        let among = |names: &[String], name: &String| names.is_empty() || names.contains(name);
        among(&self.users, &key.user)
            && among(&self.accounts, &key.account)
            && among(&self.partitions, &key.partition)
    }
}

/// Reads a length such as `30d` as the time that long ago. Returns `None` if the text is not a length.
fn parse_ago(text: &str, wall: &WallClock) -> Option<Time> {
    let length: Span = text.parse().ok()?;
    let time = wall.now - length;
    // Whole days are counted from midnight, because the totals are stored by the day.
    let is_whole_days = length.0.is_multiple_of(Span::days(1).0);
    Some(if is_whole_days { wall.cycle(Cycle::Day, time).from } else { time })
}

/// Reads the start of a time in the past: a length such as `7d`, a date, or a weekday.
pub fn parse_since(text: &str, wall: &WallClock) -> Result<Time, Failure> {
    if let Some(time) = parse_ago(text, wall) {
        return Ok(time);
    }
    let range = timespec::parse_report_range(text, wall)?;
    Ok(match range.until {
        // A day alone means all of that day, even if the day is today.
        Some(_) if !text.contains("..") => wall.cycle(Cycle::Day, range.from).from,
        _ => range.from,
    })
}

/// Reads the end of a time in the past. A weekday, or a date without a year, means the latest such day. If
/// that is not after `since`, it means the next such day, as in "since 1 Dec until 31 Dec" in December.
fn parse_until(text: &str, since: Option<Time>, wall: &WallClock) -> Result<Time, Failure> {
    if let Some(time) = parse_ago(text, wall) {
        return Ok(time);
    }
    let range = timespec::parse_report_range(text, wall)?;
    let until = range.until.unwrap_or(range.from);
    Ok(match since {
        Some(since) if until <= since => timespec::parse_end(text, since, wall).unwrap_or(until),
        _ => until,
    })
}

/// Returns the labels of the row that the figures of `key` belong in. A label that does not apply is empty.
fn labels(
    key: &UsageKey,
    groupings: &[GroupBy],
    period: Period,
    jobs: &JobNames,
    site: &Site,
    wall: &WallClock,
) -> Vec<String> {
    let mut labels = Vec::new();
    for by in groupings {
        match by {
            GroupBy::User => labels.push(key.user.clone()),
            GroupBy::Account => labels.push(key.account.clone()),
            GroupBy::Partition => labels.push(key.partition.clone()),
            // The totals don't say on which of several machines a job without a GPU ran.
            GroupBy::Node if key.gpu.is_none() && site.has_many_nodes() => labels.push(String::new()),
            GroupBy::Node => labels.push(key.node.as_ref().unwrap_or(&site.node.name).clone()),
            GroupBy::Gpu => labels.push(match (&key.node, &key.gpu) {
                (Some(node), Some((index, _))) => format!("{node}:{index}"),
                (None, Some((index, _))) if site.has_many_nodes() => format!("{}:{index}", site.node.name),
                (None, Some((index, _))) => index.to_string(),
                (_, None) => String::new(),
            }),
            GroupBy::Type => labels.push(key.gpu.as_ref().map(|(_, kind)| kind.clone()).unwrap_or_default()),
            GroupBy::Job => labels.extend(key.job.and_then(|id| jobs.get(&id)).cloned().unwrap_or_default()),
            GroupBy::Each(cycle) => labels.push(period_name(*cycle, period.from, wall)),
        }
    }
    labels
}

/// Returns an account's part of the shares of all accounts.
fn due_share(site: &Site, account: &str) -> Option<f64> {
    let own = site.accounts.iter().find(|known| known.name == account)?;
    Some(f64::from(own.shares) / site.accounts.iter().map(|known| f64::from(known.shares)).sum::<f64>())
}

/// Returns the name of the day, week, month, quarter or year that `time` is in, such as "2027-W05".
fn period_name(cycle: Cycle, time: Time, wall: &WallClock) -> String {
    let date = wall.civil(time).date();
    match cycle {
        Cycle::Day => date.to_string(),
        Cycle::Week => date.strftime("%G-W%V").to_string(),
        Cycle::Month => date.strftime("%Y-%m").to_string(),
        Cycle::Quarter => format!("{}-Q{}", date.year(), (date.month() + 2) / 3),
        Cycle::Year => date.year().to_string(),
    }
}

/// Converts milliseconds to hours.
pub fn hours(milliseconds: u64) -> f64 {
    milliseconds as f64 / Span::hours(1).0 as f64
}

/// Returns the mean wait of the jobs that started, or `None` if no job did.
pub fn mean_wait(totals: &UsageTotals) -> Option<Span> {
    totals.waited.0.checked_div(totals.jobs).map(Span)
}

/// Returns the figures of one row of the CSV, each after its heading. The JSON uses the same names.
fn csv_figures(
    totals: &UsageTotals,
    share: Option<f64>,
    due: Option<f64>,
) -> [(&'static str, Option<f64>); 13] {
    let seconds = |span: Span| span.0 as f64 / 1000.0;
    [
        ("booked_gpu_hours", Some(hours(totals.booked))),
        ("allocated_gpu_hours", Some(hours(totals.allocated))),
        ("used_gpu_hours", totals.used.map(hours)),
        ("cpu_hours", Some(hours(totals.cpu_allocated))),
        ("jobs", Some(totals.jobs as f64)),
        ("mean_wait_seconds", mean_wait(totals).map(seconds)),
        ("longest_wait_seconds", (totals.jobs > 0).then(|| seconds(totals.longest_wait))),
        ("share", share),
        ("due_share", due),
        ("charged_gpu_hours", Some(hours(totals.charged()))),
        ("cost", totals.cost),
        ("gpu_kwh", totals.kilowatt_hours()),
        ("co2_kg", totals.co2_kg),
    ]
}

/// Returns a number as a cell of a CSV file. The cell is empty if the number is not known.
pub(crate) fn csv_number(number: Option<f64>) -> String {
    number.map(|number| ((number * 1e6).round() / 1e6).to_string()).unwrap_or_default()
}

/// Returns the currency of a report's costs, if it has costs.
pub(crate) fn only_currency(currencies: &[String]) -> Option<String> {
    if let [only] = currencies { Some(only.clone()) } else { None }
}

/// Says what the cost of these rows leaves out, if anything.
pub(crate) fn remark_on_costs<'a>(
    currencies: &[String],
    rows: impl Iterator<Item = &'a (UsageKey, UsageTotals)>,
) -> Option<String> {
    if currencies.len() > 1 {
        return Some(format!(
            "No costs are shown, because the currency changed from {}.",
            join(currencies, " to ")
        ));
    }
    let unpriced = rows.filter(|(_, totals)| totals.cost.is_none() && totals.charged() > 0);
    let types = BTreeSet::from_iter(unpriced.filter_map(|(key, _)| Some(printable(&key.gpu.as_ref()?.1))));
    (!currencies.is_empty() && !types.is_empty())
        .then(|| format!("The cost does not include {}, for which no price was set.", join(types, ", ")))
}

/// Puts an apostrophe before a cell that a spreadsheet would otherwise take for a formula.
pub(crate) fn escape_formula(cell: &str) -> String {
    let cell = printable(cell);
    if cell.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell.into() }
}

/// A figure that a table shows only if the site knows it.
type Amount = fn(&UsageTotals) -> Option<f64>;

impl Usage {
    /// Returns the cells of the report as a table, with a row of headings first and the total last.
    pub fn table(&self) -> Vec<Vec<String>> {
        let has_due = self.rows.iter().any(|row| row.due.is_some());
        let decimals = if self.total.allocated.max(self.total.booked) < Span::hours(1).0 { 3 } else { 1 };
        let mut headings = self.headings.clone();
        headings.extend(["booked", "allocated", "used", "jobs", "mean wait", "longest wait", "share"]);
        if has_due {
            headings.push("fair share");
        }
        // Without bookings, the charged hours are the allocated hours.
        let has_charged = self.total.booked > 0 || self.total.cost.is_some();
        if has_charged {
            headings.push("charged");
        }
        let cost_heading = format!("Cost ({})", self.currency.as_deref().unwrap_or_default());
        let mut amounts: Vec<(&str, Amount)> = vec![
            (&cost_heading, |totals| totals.cost),
            ("kWh", UsageTotals::kilowatt_hours),
            ("kg CO2", |totals| totals.co2_kg),
        ];
        amounts.retain(|(_, amount)| amount(&self.total).is_some());
        let total = Row {
            labels: (0..self.headings.len())
                .map(|column| if column == 0 { "all" } else { " " }.into())
                .collect(),
            totals: self.total.clone(),
            share: None,
            due: None,
        };
        let capitalised = headings.into_iter().map(|heading| heading[..1].to_uppercase() + &heading[1..]);
        let mut table =
            vec![capitalised.chain(amounts.iter().map(|(heading, _)| (*heading).into())).collect()];
        for row in self.rows.iter().chain([&total]) {
            let mut cells = row.cells(decimals, has_due);
            cells.extend(has_charged.then(|| format!("{:.decimals$}", hours(row.totals.charged()))));
            let cell = |amount: Option<f64>| amount.map_or("-".into(), |amount| format!("{amount:.2}"));
            cells.extend(amounts.iter().map(|(_, amount)| cell(amount(&row.totals))));
            table.push(cells);
        }
        table
    }

    /// Returns the report as a CSV file, which has no row for the total.
    pub fn csv(&self) -> Vec<u8> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        let figure_names = csv_figures(&self.total, None, None).map(|(name, _)| name);
        // Writing to memory cannot fail.
        let _ = writer.write_record(self.headings.iter().copied().chain(figure_names));
        for row in &self.rows {
            let numbers = csv_figures(&row.totals, row.share, row.due).map(|(_, number)| csv_number(number));
            let _ = writer.write_record(row.labels.iter().map(|label| escape_formula(label)).chain(numbers));
        }
        writer.into_inner().unwrap_or_default()
    }
}

impl Row {
    /// Returns the row's cells for a table, with so many `decimals` in each number of hours.
    fn cells(&self, decimals: usize, has_due: bool) -> Vec<String> {
        let totals = &self.totals;
        let mut cells: Vec<String> = self
            .labels
            .iter()
            .map(|label| if label.is_empty() { "-".into() } else { label.clone() })
            .collect();
        for time in [Some(totals.booked), Some(totals.allocated), totals.used] {
            cells.push(time.map_or("?".into(), |time| format!("{:.decimals$}", hours(time))));
        }
        cells.push(totals.jobs.to_string());
        cells.extend(match mean_wait(totals) {
            Some(mean) => [mean, totals.longest_wait].map(|wait| wait.roughly().to_string()),
            None => ["-".into(), "-".into()],
        });
        let percent = |part: Option<f64>| part.map_or("-".into(), |part| format!("{:.0}%", part * 100.0));
        cells.push(percent(self.share));
        if has_due {
            cells.push(percent(self.due));
        }
        cells
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_weekday_or_a_date_without_a_year_is_the_latest_such_day() {
        // Today is Tuesday 6 April 2027.
        let wall = timespec::wall_clock("UTC", Time(1_807_000_000_000));
        let span = |since: Option<&str>, until: &str| {
            let query = UsageQuery {
                since: since.map(String::from),
                until: Some(until.into()),
                ..UsageQuery::default()
            };
            let span = query.span(&wall).unwrap();
            [span.from, span.until].map(|time| wall.civil(time).date().to_string())
        };
        assert_eq!(span(None, "30 Sep")[1], "2026-10-01");
        assert_eq!(span(None, "friday")[1], "2027-04-03");
        assert_eq!(span(Some("1 Sep"), "30 Sep"), ["2026-09-01", "2026-10-01"]);
        assert_eq!(span(Some("wed"), "sat 12:00"), ["2027-03-31", "2027-04-03"]);
        assert_eq!(span(Some("1 Apr"), "30 Apr"), ["2027-04-01", "2027-04-06"]);
    }

    #[test]
    fn periods_tile_the_time_asked_for_across_a_change_of_the_clock() {
        let wall = timespec::wall_clock("CET-1CEST,M3.5.0,M10.5.0/3", Time(1_807_000_000_000));
        let question = UsageQuery {
            by: vec![GroupBy::Each(Cycle::Day)],
            since: Some("2027-03-27".into()),
            until: Some("2027-03-29".into()),
            ..UsageQuery::default()
        };
        let periods = question.periods(&wall).unwrap();
        assert_eq!(
            periods.iter().map(|period| period.length()).collect::<Vec<_>>(),
            [24, 23, 24].map(Span::hours)
        );
        assert!(periods.is_sorted_by(|a, b| a.until == b.from));
        assert!(
            UsageQuery { since: Some("2020-01-01".into()), ..question }
                .periods(&wall)
                .unwrap_err()
                .message
                .contains("400 periods")
        );
    }
}
