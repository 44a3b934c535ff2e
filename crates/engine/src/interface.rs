//! The trait that every engine implements.

use std::sync::Weak;

use access::Caller;
use model::{
    ClusterStatus, Explanation, Failure, Job, JobId, JobRef, JobView, Node, Submission, UnixUser, UsageSample,
};
use protocol::{JobAction, JobQuery, SubmitReceipt};

use crate::abilities::Abilities;
use crate::listing::Listing;
use crate::watchers::Watcher;

/// Something that schedules and runs jobs.
///
/// The trait is shaped for an engine that is another program, such as Slurm:
///
/// - Any call may be slow. Make it on your own thread, and hold no lock that other threads need.
/// - A call that fails with [`model::Kind::OutcomeUnknown`] may have taken effect.
/// - The engine alone picks job ids and GPUs.
/// - The engine may list jobs that nobody submitted through Rota.
///
/// Callers ask what an engine can do, and never which engine it is.
pub trait Engine: Send + Sync {
    /// Returns what this engine can do beyond the methods of this trait.
    fn abilities(&self) -> Abilities<'_>;

    /// Accepts or refuses a job. With [`SubmitMode::Queue`], it returns once the job would survive a power
    /// cut.
    fn submit(
        &self,
        owner: UnixUser,
        submission: Submission,
        mode: SubmitMode,
    ) -> Result<SubmitReceipt, Failure>;

    /// Returns the waiting and running jobs that the query asks for. Jobs that have ended are in the store.
    fn list(&self, query: &JobQuery) -> Result<Listing, Failure>;

    /// Applies the action to each of the target jobs, if the caller is allowed to.
    fn control(&self, caller: &Caller, targets: Vec<JobRef>, action: &JobAction)
    -> Result<Refusals, Failure>;

    /// Cancels a job that has stayed idle after a warning, and records that reason.
    fn cancel_idle(&self, job: JobId) -> Result<(), Failure>;

    /// Tells the watcher of each change to this job or array, until the watcher is dropped.
    fn watch(&self, job: JobId, watcher: Weak<dyn Watcher>);

    /// Explains why a waiting job waits, and what would start it sooner.
    fn explain(&self, job: &Job) -> Result<(JobView, Explanation), Failure>;

    /// Returns the running jobs. It answers from memory, so it is quick and can't fail.
    fn running_jobs(&self) -> Vec<RunningJob>;

    /// Adds this engine's part to a description of the site: its jobs, and what keeps jobs from starting.
    fn describe(&self, cluster: &mut ClusterStatus);

    /// Calls `visit` with each running job. An engine with very many does so without copying them, and holds
    /// its lock meanwhile.
    fn visit_running(&self, visit: &mut dyn FnMut(&Job)) {
        self.running_jobs().iter().for_each(|running| visit(&running.job));
    }

    /// Returns whether a request to requeue this ended job must come to this engine, and not to the site's
    /// queue.
    fn can_requeue_ended(&self, _id: JobId) -> bool {
        false
    }

    /// Returns the names of the machines on which the engine's scheduler starts nothing.
    fn closed_machines(&self) -> Vec<String> {
        Vec::new()
    }

    /// Brings the engine up to date with something that has changed outside it.
    fn sync(&self, reason: SyncReason) -> Result<(), Failure>;

    /// Stops all work, and leaves jobs running. The process must exit next.
    fn shut_down(&self);
}

/// Whether a submission adds a job to the queue, or is only a trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SubmitMode {
    Queue,
    /// The engine only says what the job would get, and when it would start.
    DryRun,
}

/// The jobs on which an action failed, each with the cause.
pub type Refusals = Vec<(JobRef, Failure)>;

/// A running job, with the latest measurement of its CPU time and memory if the engine has one.
#[derive(Clone, Debug)]
pub struct RunningJob {
    pub job: Job,
    pub usage: Option<UsageSample>,
    /// What the job's supervisor has said about pausing it. It is `None` if the job can't be paused.
    pub readiness: Option<model::PauseReadiness>,
}

/// Why an engine is asked to bring itself up to date.
#[derive(Clone, Copy, Debug)]
pub enum SyncReason<'a> {
    /// The caller is about to read or decide something, and needs the jobs as they are now. The engine waits
    /// for news only for a moment.
    BeforeReading,
    /// A request is about to be judged by the scheduler's partitions, reservations, accounts and limits.
    BeforeCheckingRules,
    SettingsChanged,
    /// A booking has changed, or a GPU has left service or come back.
    CalendarChanged,
    /// The guard has looked at the GPUs. This comes after every round, even if nothing has changed.
    GpusObserved,
    /// The scheduler's own configuration has been rewritten.
    SchedulerReconfigured,
    /// This machine is leaving the site, so no more jobs may start on it.
    NodeRetired(&'a Node),
    /// The person with this user name is being erased. Whatever the engine keeps in memory and would store
    /// again must name their pseudonym instead.
    PersonErased {
        user: &'a str,
        pseudonym: &'a UnixUser,
    },
    /// A person has been erased from the daemon's store. An engine must erase them from any store of its own.
    ErasureStored,
}
