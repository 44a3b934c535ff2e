//! The report of who held GPUs without using them, as tables.

use model::WallClock;
use protocol::{IdleTime, Waste};

use crate::usage::hours;

pub const RANKING_HEADINGS: [&str; 6] = ["User", "Held", "Unused", "Unused %", "In jobs", "In bookings"];
pub const EVIDENCE_HEADINGS: [&str; 7] = ["User", "What", "Name", "Started", "Held", "Unused", "Unused %"];

/// Returns a row for each person, under [`RANKING_HEADINGS`].
pub fn ranking(report: &[Waste]) -> Vec<Vec<String>> {
    let decimals = decimals(report);
    let row = |waste: &Waste| {
        let mut cells = vec![waste.user.clone()];
        cells.extend(figures(waste.total(), decimals));
        cells.extend(
            [waste.in_jobs, waste.in_bookings].map(|time| format!("{:.decimals$}", hours(time.idle))),
        );
        cells
    };
    report.iter().map(row).collect()
}

/// Returns a row for each job or booking that is evidence, under [`EVIDENCE_HEADINGS`].
pub fn evidence(report: &[Waste], wall: &WallClock) -> Vec<Vec<String>> {
    let decimals = decimals(report);
    let mut rows = Vec::new();
    for waste in report {
        for evidence in &waste.evidence {
            let mut cells = vec![
                waste.user.clone(),
                format!("{} {}", if evidence.is_booking { "booking" } else { "job" }, evidence.id),
                if evidence.name.is_empty() {
                    "-".into()
                } else {
                    model::text::excerpt(&evidence.name).to_string()
                },
                evidence.began_at.map_or("-".into(), |time| wall.format_time(time)),
            ];
            cells.extend(figures(evidence.time, decimals));
            rows.push(cells);
        }
    }
    rows
}

fn decimals(report: &[Waste]) -> usize {
    if report.iter().all(|waste| hours(waste.total().held) < 1.0) { 3 } else { 1 }
}

fn figures(time: IdleTime, decimals: usize) -> [String; 3] {
    let percent = 100.0 * time.idle as f64 / time.held.max(1) as f64;
    [
        format!("{:.decimals$}", hours(time.held)),
        format!("{:.decimals$}", hours(time.idle)),
        format!("{percent:.0}%"),
    ]
}
