//! Submitting jobs, and cancelling an interactive job when its client goes away.

use std::time::Instant;

use access::Permission;
use engine::SubmitMode;
use linux::threads::lock;
use model::{Failure, JobId, JobMode, Kind, Submission};
use protocol::{JobAction, Reply};

use crate::requests::connection::{Connection, RequestError};

impl Connection<'_> {
    /// Queues a job. `size` is the request's size in bytes, which counts against the caller's daily limit.
    pub fn submit(&mut self, mut submission: Submission, size: usize) -> Result<Reply, RequestError> {
        let service = self.service;
        let notes = self.check_submission(&mut submission)?;
        service.rate_limiter.count_submission(self.caller.uid, size, Instant::now())?;
        let owner = self.caller.person()?;
        // Reading quotas can take a moment. It comes first, so that it can't delay the news that the job has
        // started.
        let warnings = service.storage.warnings(&owner);
        let mut receipt = service
            .engines
            .for_submission(&service.context.settings().site, &submission)
            .submit(owner, submission, SubmitMode::Queue)?;
        if receipt.view.job.spec.mode == JobMode::Interactive {
            self.set_interactive_job(Some(receipt.view.job.id));
        }
        receipt.notes.extend(notes.into_iter().chain(warnings));
        Ok(Reply::Accepted(receipt.into()))
    }

    /// Says what would become of a submission, and queues nothing.
    pub fn dry_run(&self, mut submission: Submission) -> Result<Reply, RequestError> {
        let service = self.service;
        let notes = self.check_submission(&mut submission)?;
        let mut receipt = service
            .engines
            .for_submission(&service.context.settings().site, &submission)
            .submit(self.caller.person()?, submission, SubmitMode::DryRun)?;
        receipt.notes.extend(notes);
        Ok(Reply::Accepted(receipt.into()))
    }

    /// Ties a job to this connection, so that the job is cancelled if the client goes away. A client asks for
    /// this when it reconnects after the daemon has restarted.
    pub fn tether(&mut self, id: JobId) -> Result<Reply, RequestError> {
        let job = self.inspectable_job(id)?;
        self.set_interactive_job(Some(job.id));
        lock(&self.service.jobs_without_client).remove(&id);
        Ok(Reply::Done)
    }

    /// Lets this connection's interactive job outlive the connection.
    pub fn untether(&mut self) -> Reply {
        self.interactive_job = None;
        Reply::Done
    }

    /// Sets the job to cancel if the client goes away. If another job was set before, that job is cancelled.
    pub fn set_interactive_job(&mut self, job: Option<JobId>) {
        let previous = std::mem::replace(&mut self.interactive_job, job);
        if let Some(old) = previous
            && previous != job
            && let Err(failure) =
                self.service.engines.control(&self.caller, vec![old.into()], &JobAction::Cancel)
        {
            tracing::warn!("cannot cancel job {old}, whose command has disconnected: {failure}");
        }
    }

    /// Chooses a submission's machine and applies the caller's restrictions to it. Returns the notes for the
    /// caller, or fails if they can't submit it from where they are.
    fn check_submission(&self, submission: &mut Submission) -> Result<Vec<String>, Failure> {
        let settings = self.service.context.settings();
        let notes = self.route_job(submission)?;
        access::restrict_job(&settings, self.caller.uid, &mut submission.spec.request)?;
        let spec = &submission.spec;
        let local = &settings.site.node;
        // The client of such a job has to reach the job's supervisor.
        let attaches = spec.mode != JobMode::Batch && spec.purpose.is_none();
        if attaches && local.queue != model::NodeQueue::Embedded {
            return Err(Failure::new(
                Kind::Unsupported,
                "Rota's srun and salloc can't start an interactive job here, because Slurm runs the queue",
            )
            .hint(
                "run `rota shell`, or use Slurm's own programs with the same names; run `which -a srun` to \
                 find them",
            ));
        }
        if attaches && let Some(node) = settings.site.node_outside_queue(&spec.request.nodes) {
            let message = format!("srun and salloc can't start a job on {}", node.name);
            return Err(Failure::new(Kind::Unsupported, message)
                .hint("use `rota shell`, `rota run` or sbatch for that machine"));
        }
        if attaches && self.via_node.is_some() {
            let message = format!(
                "srun and salloc work only on {}, the machine that manages the queue; from other machines, \
                 you can submit only batch jobs, such as with sbatch",
                local.name
            );
            let hint = format!(
                "run the command on that machine, or put `rota --host {}` before the command",
                local.host
            );
            return Err(Failure::new(Kind::Unsupported, message).hint(hint));
        }
        settings.site.software.check(&spec.software)?;
        self.caller.check(Permission::Submit(spec))?;
        Ok(notes)
    }
}
