//! `rota retry`.

use api::Client;
use clap::Args;
use dialect::listing::unfold;
use model::text::count;
use model::{ArrayAsk, Dependencies, Failure, Job, JobRef, Kind, Outcome, Spec, Submission, TaskSet};

use super::resources::Resources;
use super::{SPEAKER, Status, records, run};
use crate::output;

#[derive(Args)]
pub struct Retry {
    /// The job or array. Its script and folder are used again, with your present environment
    job: JobRef,
    /// Only the tasks that ended without completing
    #[arg(long)]
    failed: bool,
    /// Print the new id as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    resources: Resources,
}

impl Retry {
    pub fn run(self) -> Status {
        let (mut client, target) = (Client::connect()?, &self.job);
        let refuse = |message: String, hint: &str| Err(Failure::new(Kind::Input, message).hint(hint));
        let mut jobs: Vec<Job> = unfold(records(&mut client, target)?, std::slice::from_ref(target), false)
            .into_iter()
            .map(|view| view.job)
            .collect();
        if jobs[0].owner.uid != api::socket::own_uid() {
            return Err(Failure::new(
                Kind::Denied,
                format!("job {target} is {}'s, and would run as you", jobs[0].owner.name),
            ));
        }
        if self.failed {
            jobs.retain(|job| job.ending().is_some_and(|ending| ending.outcome != Outcome::Completed));
        }
        let Some(first) = jobs.first() else {
            return refuse(
                format!("nothing in job {target} has failed"),
                "leave out --failed to run all of it again",
            );
        };
        if jobs.iter().any(|job| job.ending().is_none()) {
            return refuse(
                format!("job {target} has not ended"),
                "wait for it, cancel it, or use --failed for the tasks that have failed",
            );
        }

        let program = client.program(first.id)?;
        let indices = jobs
            .iter()
            .filter_map(|job| job.array.as_ref())
            .flat_map(|array| array.indices().iter().collect::<Vec<_>>());
        let tasks: TaskSet = indices.collect();
        let array = first.array.as_ref().map(|array| ArrayAsk {
            tasks: tasks.clone(),
            throttle: array.throttle,
            shape: Some(array.shape),
        });
        // What it waited for the first time has come and gone.
        let mut spec = Spec {
            dependencies: Dependencies::default(),
            begin: None,
            deadline: None,
            ..Spec::clone(&first.spec)
        };
        spec.ask.reservation = None;
        self.resources.apply(&mut spec.ask);
        let mut submission = Submission {
            spec,
            array,
            hold: false,
            process: api::own_process(&program.export, None),
            program,
        };
        run::unbuffer(&mut submission);
        crate::submit::prepare(&mut client, &mut submission)?;
        let receipt = client.submit(submission)?;
        output::warn(SPEAKER, &receipt.notes);
        if !tasks.is_empty() {
            output::say(
                SPEAKER,
                format_args!(
                    "trying {} again: {}",
                    count(tasks.len(), "task"),
                    model::text::excerpt(&tasks.to_string())
                ),
            );
        }
        Ok(run::announce(&receipt.view, self.json))
    }
}
