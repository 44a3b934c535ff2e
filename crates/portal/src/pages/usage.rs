//! The page that shows GPU hours as a chart and a table.

use askama::Template;
use model::{Failure, WallClock};
use views::request::{ExportUsage, UsageFilter};
use views::usage::{Usage, hours, mean_wait};

use super::{Layout, PageResult, render};
use crate::api::site::{export_usage, fetch_usage};
use crate::context::RequestContext;
use crate::response::{ApiResponse, url_encode};

/// The most rows in the page's table. An export has them all.
const MAX_ROWS: usize = 300;
/// The value and the label of each way of dividing the report that the page offers.
const DIVISIONS: [(&str, &str); 11] = [
    ("user", "By user"),
    ("account", "By account"),
    ("node", "By machine"),
    ("gpu", "By GPU"),
    ("type", "By GPU type"),
    ("partition", "By partition"),
    ("day", "By day"),
    ("week", "By week"),
    ("month", "By month"),
    ("month,account", "By month and account"),
    ("quarter,account", "By quarter and account"),
];

#[derive(Template)]
#[template(path = "usage.html")]
struct UsagePage {
    layout: Layout,
    by: String,
    since: String,
    until: String,
    user: String,
    account: String,
    /// The accounts to choose from.
    accounts: Vec<String>,
    /// The cells of each budget that the visitor draws on.
    budgets: Vec<Vec<String>>,
    /// The report, or the reason why there is none. A refused filter stays on the page, to be corrected.
    figures: Result<Figures, Failure>,
}

/// A usage report, ready for the template.
struct Figures {
    /// The label and the value of each total.
    totals: [(&'static str, String); 4],
    /// The chart as SVG. Its own template has already escaped the labels.
    chart: String,
    headings: Vec<String>,
    rows: Vec<Vec<String>>,
    /// A sentence about what the costs leave out.
    remark: Option<String>,
    /// The number of the table's columns that hold labels. The columns after them hold numbers.
    label_columns: usize,
    is_empty: bool,
    /// The number of rows that were left out of the table.
    unlisted: usize,
    /// The address that exports this report, once the name of a format is added to it.
    export: String,
}

impl Figures {
    fn new(usage: &Usage, wall: &WallClock, export: String) -> Self {
        let total = &usage.total;
        let amount = |time: u64| format!("{:.*} h", if hours(time) < 1.0 { 2 } else { 1 }, hours(time));
        let mut table = usage.table();
        // The headings in the first row, and the total in the last row, always stay.
        let total_row = table.len() - 1;
        let unlisted = table.drain((1 + MAX_ROWS).min(total_row)..total_row).count();
        Self {
            totals: [
                ("Booked", amount(total.booked)),
                ("Allocated to jobs", amount(total.allocated)),
                ("Actually used", total.used.map_or("not measured".into(), amount)),
                (
                    "Average wait",
                    mean_wait(total).map_or("no jobs".into(), |wait| wait.roughly().to_string()),
                ),
            ],
            chart: views::chart::svg(usage, wall),
            headings: table.remove(0),
            rows: table,
            remark: usage.remark.clone(),
            label_columns: usage.headings.len(),
            is_empty: usage.rows.is_empty(),
            unlisted,
            export,
        }
    }
}

fn export_address(filter: &UsageFilter) -> String {
    let UsageFilter { by, since, until, user, account, partition } = filter;
    let fields = [
        ("by", by),
        ("since", since),
        ("until", until),
        ("user", user),
        ("account", account),
        ("partition", partition),
    ];
    let mut address = String::from("/usage/export?");
    for (name, value) in fields {
        if let Some(value) = value {
            address += &format!("{name}={}&", url_encode(value));
        }
    }
    address + "format="
}

pub(crate) fn page(context: &mut RequestContext, filter: UsageFilter) -> PageResult {
    let snapshot = context.outline()?;
    let usage = fetch_usage(context, &snapshot, &filter);
    let balances = context.client()?.balances(false)?;
    render(UsagePage {
        budgets: balances.iter().map(|balance| views::budget::cells(balance, &snapshot.wall)).collect(),
        layout: Layout::new(context, &snapshot, "Usage")?,
        figures: usage.map(|usage| Figures::new(&usage, &snapshot.wall, export_address(&filter))),
        by: filter.by.unwrap_or_default(),
        since: filter.since.unwrap_or_default(),
        until: filter.until.unwrap_or_default(),
        user: filter.user.unwrap_or_default(),
        account: filter.account.unwrap_or_default(),
        accounts: snapshot.cluster.site.account_names().into_iter().map(String::from).collect(),
    })
}

/// Serves the same export as the API does, to a browser that follows a link and so sends only its cookie.
pub(crate) fn export(context: &mut RequestContext, request: ExportUsage) -> PageResult {
    Ok(export_usage(context, request)?.into_response())
}
