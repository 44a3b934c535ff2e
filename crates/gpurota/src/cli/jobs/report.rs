//! Implements `rota report`.

use clap::Args;
use cli_core::records::{TypedJob, report};
use cli_core::{Status, output};
use model::text::printable;
use model::{Failure, Kind};
use protocol::Client;
use views::report::Row;
use views::words;

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const CHART_WIDTH: usize = 30;

/// The arguments of `rota report`.
#[derive(Args)]
pub struct ReportArgs {
    /// The job id [default: your latest job]
    job: Option<TypedJob>,
    /// Print JSON, including the measurements over time
    #[arg(long)]
    json: bool,
}

impl ReportArgs {
    pub fn run(self) -> Status {
        let report = report(&mut Client::connect()?, self.job)?;
        let clock = output::clock();
        let job = &report.view.job;
        if job.run().is_none() {
            let label = job.label();
            let message = if job.restarts == 0 {
                format!("job {label} has not run, so it has used nothing")
            } else {
                format!(
                    "job {label} was requeued and has not run since; run `sacct -D -j {label}` to see its \
                     earlier attempts"
                )
            };
            return Err(
                Failure::new(Kind::NotRunning, message).hint(format!("run `rota why {label}` to see why"))
            );
        }
        if self.json {
            output::json(&views::json::JobReport::new(&report, &clock));
            return Ok(0);
        }
        let line = |row: Row| {
            let part = row.part.map(|part| format!("{:.0}%", part * 100.0)).unwrap_or_default();
            vec![row.name.into(), row.asked, row.used, part, chart(&row.series)]
        };
        let heading =
            format!("{}'s {} ({})", job.owner.name, words::sentence(&report.view, &clock), job.spec.name);
        output::line(format_args!("{}\n", printable(&heading)));
        output::data(output::table_with_heading(
            ["", "ASKED", "USED", "", "OVER TIME"],
            report.rows(&clock).into_iter().map(line),
        ));
        match &report.directives()[..] {
            [] => {}
            flags if job.spec.from_flags => {
                output::data(format!("\nNext time:\n  rota run {} ...\n", flags.join(" ")))
            }
            options => output::data(format!("\nNext time:\n  #SBATCH {}\n", options.join("\n  #SBATCH "))),
        }
        for remark in report.remarks(&clock).iter() {
            output::line(format_args!("\n{remark}"));
        }
        Ok(0)
    }
}

/// Draws a series of fractions as a line of bars. Each bar is the highest of the points that it stands for.
fn chart(series: &[Option<f32>]) -> String {
    let bar = |points: &[Option<f32>]| {
        let highest = points.iter().flatten().copied().reduce(f32::max);
        highest.map_or(' ', |part| BARS[((part * BARS.len() as f32) as usize).min(BARS.len() - 1)])
    };
    series.chunks(series.len().div_ceil(CHART_WIDTH).max(1)).map(bar).collect()
}
