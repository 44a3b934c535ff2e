//! Implements `rota cancel`.

use clap::{ArgGroup, Args};
use cli_core::records::{self, TypedJob};
use cli_core::{PROGRAM_NAME, Status, output};
use model::{Failure, Kind};
use protocol::{Client, JobAction, JobQuery};

/// The arguments of `rota cancel`.
#[derive(Args)]
#[command(group(ArgGroup::new("which").required(true).args(["jobs", "all"])))]
pub struct Cancel {
    /// The jobs to cancel. 12 is job 12, or the whole job array 12. 12_3 is its task 3, and 12_[4-9] are its
    /// tasks 4 to 9
    #[arg(value_parser = parse_job)]
    jobs: Vec<TypedJob>,
    /// Cancel all your jobs
    #[arg(long)]
    all: bool,
    /// Print the jobs as JSON
    #[arg(long)]
    json: bool,
}

fn parse_job(text: &str) -> Result<TypedJob, Failure> {
    text.parse().map_err(|failure: Failure| match text {
        "all" => failure.hint("to cancel all your jobs, run `rota cancel --all`"),
        "booking" | "reservation" => failure.hint("to cancel a booking, run `rota bookings release ID`"),
        _ => failure,
    })
}

impl Cancel {
    pub fn run(self) -> Status {
        let mut client = Client::connect()?;
        let mut jobs = TypedJob::resolve_all(&self.jobs, &mut client)?;
        if self.all {
            let own =
                client.jobs(JobQuery { users: vec![protocol::socket::own_uid()], ..JobQuery::default() })?;
            jobs = own.iter().map(|view| view.job.reference()).collect();
        }
        let asked = jobs.len();
        let failures = client.control(jobs.clone(), JobAction::Cancel)?;
        for (_, failure) in &failures {
            match failure.kind {
                Kind::AlreadyEnded => output::message(PROGRAM_NAME, failure),
                Kind::Denied if failure.hint.is_none() => {
                    let hint = "if you meant a booking, run `rota bookings release ID`";
                    output::failure(PROGRAM_NAME, &failure.clone().hint(hint))
                }
                _ => output::failure(PROGRAM_NAME, failure),
            }
        }
        if asked > failures.len() || asked == 0 {
            output::message(
                PROGRAM_NAME,
                format_args!("cancelled {}", model::text::count(asked - failures.len(), "job")),
            );
        }
        let refusal =
            failures.iter().map(|(_, failure)| failure).find(|failure| failure.kind != Kind::AlreadyEnded);
        match refusal {
            Some(failure) if self.json => output::json_failure(failure),
            None if self.json => records::print_json(&mut client, jobs)?,
            _ => {}
        }
        Ok(refusal.is_some().into())
    }
}
