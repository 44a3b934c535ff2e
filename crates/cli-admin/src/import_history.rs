//! Implements `rota admin import-history`, which brings Slurm's past jobs into Rota's reports.

use std::time::{Duration, Instant};

use clap::Args;
use cli_core::context::CliContext;
use cli_core::{PROGRAM_NAME, Status, output};
use model::text::count;
use model::{Failure, Kind, Period, Span};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
/// While a step finds fewer jobs than this, the next step covers twice as much time.
const FEW_JOBS: u64 = 2000;
const MIN_STEP: Span = Span::days(1);
const MAX_STEP: Span = Span::days(16);

/// The arguments of `rota admin import-history`.
#[derive(Args)]
pub struct ImportHistory {
    /// Import the jobs since this time: a date such as 2026-01-01, or a time ago such as 90d
    #[arg(long, value_name = "TIME")]
    since: String,
}

impl ImportHistory {
    pub fn run(self) -> Status {
        let CliContext { mut client, wall, .. } = CliContext::open_outline()?;
        let since = views::usage::parse_since(&self.since, &wall)?;
        if since >= wall.now {
            return Err(Failure::new(Kind::Input, format!("{} is not in the past", wall.format_time(since)))
                .hint("give a date such as 2026-01-01, or a length of time such as 90d"));
        }
        let pruned_until = client.abilities()?.records_since.filter(|pruned_until| since < *pruned_until);
        let warning = |until| {
            format!(
                "skipping jobs that ended by {}, because Rota has already deleted its old records up to that \
                 time",
                wall.format_end(until)
            )
        };
        output::warn(PROGRAM_NAME, pruned_until.map(warning));
        let since = pruned_until.unwrap_or(since);
        let mut added = 0;
        let mut has_found_jobs = false;
        let mut has_gpu_counts = true;
        let mut step = MIN_STEP;
        let mut until = wall.now + Span::SECOND;
        let mut shown_at = Instant::now();
        // The newest jobs come first, so that a job that was requeued is recorded with its last attempt.
        while until > since {
            let from = since.max(until - step);
            let imported = client.import_history(Period { from, until }).map_err(|failure| match added {
                0 => failure,
                _ => failure.hint(format!(
                    "Rota imported and kept {} before this error; run this command again to continue",
                    count(added, "job")
                )),
            })?;
            added += imported.added;
            has_found_jobs |= imported.found > 0;
            has_gpu_counts = imported.has_gpu_counts;
            step = if imported.found < FEW_JOBS { MAX_STEP.min(step + step) } else { MIN_STEP };
            until = from;
            if shown_at.elapsed() >= PROGRESS_INTERVAL {
                let day = wall.format_day(wall.civil(from).date());
                output::message(
                    PROGRAM_NAME,
                    format_args!("still importing; so far back to {day}, with {}", count(added, "new job")),
                );
                shown_at = Instant::now();
            }
        }
        let why = if added == 0 && has_found_jobs {
            "; Rota already had all of Slurm's jobs of that period"
        } else {
            ""
        };
        output::message(PROGRAM_NAME, format_args!("imported {} from Slurm{why}", count(added, "new job")));
        if !has_gpu_counts {
            let warning = "Slurm did not record the GPUs of these jobs, so the jobs count as 0 GPU hours; to \
                record GPUs for future jobs, add gres/gpu to AccountingStorageTRES in slurm.conf";
            output::warn(PROGRAM_NAME, [warning]);
        }
        Ok(0)
    }
}
