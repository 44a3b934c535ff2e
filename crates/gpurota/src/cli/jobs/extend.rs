//! Implements `rota extend`.

use clap::Args;
use cli_core::records::{TypedJob, print_json, records};
use cli_core::{PROGRAM_NAME, Status, output, resources};
use model::text::join;
use model::{Failure, Kind, Span};
use protocol::{Client, JobAction};
use views::words;

use crate::cli::interactive::session;

/// The arguments of `rota extend`.
#[derive(Args)]
#[command(allow_missing_positional = true)]
pub struct Extend {
    /// The job id [default: your only running job]
    job: Option<TypedJob>,
    /// How much time to add, such as 30m or 2h
    #[arg(value_parser = parse_length)]
    by: Span,
    /// Print the job as JSON
    #[arg(long)]
    json: bool,
}

/// Parses the length of the extension. A bare number is refused, since it is more likely a job's id after
/// which the length was forgotten.
pub fn parse_length(text: &str) -> Result<Span, Failure> {
    let refuse = || {
        Failure::new(Kind::Input, "give the time to add, with a unit such as m or h")
            .hint("for example: rota extend 12 1h")
    };
    if text.parse::<u64>().is_ok() {
        return Err(refuse());
    }
    let span = resources::time(text.trim_start_matches('+'))?;
    if span > Span::ZERO { Ok(span) } else { Err(refuse()) }
}

impl Extend {
    pub fn run(self) -> Status {
        let mut client = Client::connect()?;
        let job = match (self.job, &session::own_jobs(&mut client, |job| job.is_running())?[..]) {
            (Some(job), _) => job.resolve(&mut client)?,
            (None, [only]) => only.job.reference(),
            (None, []) => {
                return Err(Failure::new(Kind::NoSuchJob, "you have no running job")
                    .hint("run `rota jobs` to list your jobs"));
            }
            (None, all) => {
                let message = format!(
                    "you have several running jobs, so add a job id: {}",
                    join(all.iter().map(|view| view.job.label()), ", ")
                );
                return Err(Failure::new(Kind::Input, message));
            }
        };
        if let Some((_, failure)) = client.control(vec![job.clone()], JobAction::Extend(self.by))?.pop() {
            let failure = failure.at(format!("cannot extend job {job}"));
            return Err(match failure.kind {
                Kind::AlreadyEnded => failure.hint(format!(
                    "to run the job again with more time, run `rota retry {job} --time LENGTH`"
                )),
                _ => failure,
            });
        }
        for view in records(&mut client, &job)?.iter().filter(|view| view.job.ending().is_none()) {
            let label = view.job.label();
            let limit = view.job.resources.time_limit;
            output::message(
                PROGRAM_NAME,
                format_args!(
                    "job {label} now has a time limit of {limit} ({})",
                    words::detail(view, &output::clock())
                ),
            );
        }
        if self.json {
            print_json(&mut client, vec![job])?;
        }
        Ok(0)
    }
}
