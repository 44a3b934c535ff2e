//! Implements `rota yield`.

use std::time::Duration;

use clap::Args;
use cli_core::follow::retry_across_restart;
use cli_core::records::{self, TypedJob};
use cli_core::{PROGRAM_NAME, Status, output};
use model::{Failure, Job, JobRef, Kind, PauseFailure, PauseStage};
use protocol::{Client, JobAction, JobQuery};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The arguments of `rota yield`.
#[derive(Args)]
pub struct Yield {
    /// The id of a running job that was submitted with `rota run --resume`. The id of a job array selects all
    /// its running tasks
    job: TypedJob,
    /// Print the job as JSON
    #[arg(long)]
    json: bool,
}

impl Yield {
    pub fn run(self) -> Status {
        let mut client = Client::connect()?;
        let target = self.job.resolve(&mut client)?;
        let before = running_records(&mut client, &target)?;
        if let Some((_, failure)) = client.control(vec![target.clone()], JobAction::Yield)?.pop() {
            return Err(failure);
        }
        for job in &before {
            await_signal(job)?;
            let message =
                format!("job {} is saving its work, and will then go to the end of the queue", job.label());
            output::message(PROGRAM_NAME, message);
        }
        if self.json {
            records::print_json(&mut client, vec![target])?;
        }
        Ok(0)
    }
}

fn running_records(client: &mut Client, target: &JobRef) -> Result<Vec<Job>, Failure> {
    let views = client.jobs(JobQuery { jobs: vec![target.clone()], ..JobQuery::default() })?;
    Ok(views.into_iter().map(|view| view.job).filter(Job::is_running).collect())
}

/// Waits until this attempt of the job has been given its signal. Fails if its supervisor has left it alone.
fn await_signal(job: &Job) -> Result<(), Failure> {
    loop {
        let records = retry_across_restart(|client| running_records(client, &job.reference()))?;
        let attempt = records.iter().find(|record| record.restarts == job.restarts);
        let Some(pause) = attempt.and_then(|attempt| attempt.run()?.pauses.last()) else { return Ok(()) };
        match (&pause.failure, pause.stage) {
            (Some(PauseFailure::NotPaused(cause)), _) => {
                let message = format!("job {} keeps running, because {cause}", job.label());
                let hint = "make your program save its work and exit when it receives the signal SIGUSR1 (or \
                    the one that you chose with `rota run --signal`); docs/recipes/pytorch.md has an example";
                return Err(Failure::new(Kind::CannotRequeue, message).hint(hint));
            }
            (_, PauseStage::Requested) => std::thread::sleep(POLL_INTERVAL),
            _ => return Ok(()),
        }
    }
}
