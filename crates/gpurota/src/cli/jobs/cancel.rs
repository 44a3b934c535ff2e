//! Implements `rota cancel`.

use std::collections::BTreeSet;

use clap::{ArgGroup, Args};
use cli_core::records::{self, TypedJob};
use cli_core::{PROGRAM_NAME, Status, output};
use model::{Booking, BookingStatus, Failure, JobRef, Kind, Period};
use protocol::{Client, JobAction, JobQuery};

/// The arguments of `rota cancel`.
#[derive(Args)]
#[command(group(ArgGroup::new("which").required(true).args(["jobs", "all"])))]
pub struct Cancel {
    /// The ids of the jobs to cancel. For a job array, "12" cancels all its tasks, "12_3" cancels task 3, and
    /// "12_[4-9]" cancels tasks 4 to 9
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
                _ => output::failure(PROGRAM_NAME, failure),
            }
        }
        if !failures.is_empty() {
            point_out_bookings(&mut client, failures.iter().map(|(job, _)| job));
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

/// Says how to release a booking of the user's that has the number of one of these jobs, since the user may
/// have meant the booking.
fn point_out_bookings<'a>(client: &mut Client, jobs: impl Iterator<Item = &'a JobRef>) {
    let numbers = BTreeSet::from_iter(jobs.map(|job| job.id.0));
    let is_meant = |booking: &Booking| {
        numbers.contains(&booking.id.0)
            && booking.status != BookingStatus::Withdrawn
            && booking.holder.includes(protocol::socket::own_uid())
    };
    // This is only a hint, so the command goes on without it if the bookings can't be read.
    let bookings = client.bookings(Period::onwards(output::clock().now)).unwrap_or_default();
    for Booking { id, .. } in bookings.into_iter().filter(is_meant) {
        let message = format!("if you meant your booking {id}, run `rota bookings release {id}`");
        output::message(PROGRAM_NAME, message);
    }
}
