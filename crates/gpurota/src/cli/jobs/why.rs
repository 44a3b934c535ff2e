//! `rota why`.

use clap::Args;
use cli_core::records::TypedJob;
use cli_core::{Status, output, tail};
use model::text::printable;
use model::{JobView, Outcome};
use protocol::Client;
use views::why::ExplainedJob;

/// The arguments of `rota why`.
#[derive(Args)]
pub struct WhyArgs {
    /// The job id [default: your latest job]
    job: Option<TypedJob>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl WhyArgs {
    pub fn run(self) -> Status {
        let mut client = Client::connect()?;
        // For an array, take the record that there is most to say about.
        let interest = |view: &JobView| match view.job.ending() {
            Some(ending) => u8::from(ending.outcome != Outcome::Completed) * 2,
            None => 1 + u8::from(view.job.is_pending()) * 2,
        };
        let view = cli_core::records::pick_record(&mut client, self.job, interest)?;
        let cluster = client.overview(Vec::new())?;
        // The daemon words its part of the answer by the site's clock.
        let clock = timespec::wall_clock(&cluster.site.time_zone, output::now());
        let why = ExplainedJob::fetch(&mut client, view, &cluster, &clock)?;
        if self.json {
            output::json(&views::json::JobExplanation::new(&why, &clock))
        } else {
            for line in why.lines.iter() {
                output::line(printable(line));
            }
            if let Some(line) = last_line_of_failure(&why.view) {
                output::line(format_args!("The last line of its log is: {}", printable(&line)));
            }
        }
        Ok(0)
    }
}

/// Returns the last line that a failed job wrote, which often names the error, if the user may read its log.
fn last_line_of_failure(view: &JobView) -> Option<String> {
    let has_failed = view.job.ending()?.outcome == Outcome::Failed;
    let line = (has_failed && tail::has_log(view)).then(|| tail::last_lines(&view.job, 1).ok()?.pop())??;
    // What Rota wrote in the log is in the explanation already.
    (!line.starts_with("rota: ")).then_some(line)
}
