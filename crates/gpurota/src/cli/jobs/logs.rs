//! Implements `rota logs`.

use clap::Args;
use cli_core::Status;
use cli_core::records::{TypedJob, records};
use cli_core::signals::Signals;
use cli_core::tail::Tail;
use model::{Failure, JobMode, JobRef, Kind};
use protocol::{Client, JobQuery, JobScope};

/// The arguments of `rota logs`.
#[derive(Args)]
pub struct Logs {
    /// The job id, or a task of a job array, such as 12_3 [default: your latest job]
    job: Option<TypedJob>,
    /// Keep showing new output until the job ends
    #[arg(long, short = 'f')]
    follow: bool,
    /// Start with the last N lines
    #[arg(long, short = 'n', value_name = "N")]
    lines: Option<usize>,
}

impl Logs {
    pub fn run(self) -> Status {
        let mut client = Client::connect()?;
        let job = match self.job {
            Some(job) => job.resolve(&mut client)?,
            None => latest(&mut client)?,
        };
        let views = records(&mut client, &job)?;
        let first = &views[0].job;
        client.check_access(first.id)?;
        if first.spec.mode != JobMode::Batch {
            return Err(Failure::new(
                Kind::Input,
                format!(
                    "job {job} has no log, because it is interactive and its output went to the terminal or \
                     program that started it"
                ),
            ));
        }
        let mut tail = Tail::default();
        let is_one_task =
            job.tasks.as_ref().map_or(first.submission_id() != job.id, |tasks| tasks.len() == 1);
        tail.lines = self.lines;
        tail.label = !is_one_task;
        if self.follow {
            tail.follow(client, job, Signals::catch(&[])?).map(|_| 0)
        } else {
            Ok(tail.show(&views))
        }
    }
}

/// Returns the user's latest batch job.
fn latest(client: &mut Client) -> Result<JobRef, Failure> {
    if let Some(id) = client.latest_job()?
        && records(client, &id.into())?[0].job.spec.mode == JobMode::Batch
    {
        return Ok(id.into());
    }
    let views = client.jobs(JobQuery {
        scope: JobScope::Latest(20),
        users: vec![protocol::socket::own_uid()],
        ..JobQuery::default()
    })?;
    let latest = views
        .iter()
        .filter(|view| view.job.spec.mode == JobMode::Batch)
        .map(|view| (view.job.submitted_at, view.job.submission_id()))
        .max();
    latest.map(|(_, id)| id.into()).ok_or_else(|| {
        Failure::new(Kind::NoSuchJob, "you have no job with a log").hint("run `rota run` to start a job")
    })
}
