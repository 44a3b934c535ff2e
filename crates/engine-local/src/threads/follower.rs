//! A thread for each running job, which launches or adopts its supervisor and relays its reports.

use std::cell::Cell;
use std::io::ErrorKind;
use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use launcher::{ConnectOutcome, RETRY_AFTER, SupervisorConnection, has_ended};
use linux::threads::lock;
use model::{Failure, Job, Kind, ProblemScope, StartProblem};
use protocol::MessageStream;
use protocol::supervisor::Report;
use supervisor::{JobFolder, LaunchSpec, Worker};

use super::sandboxes::PendingSandbox;
use crate::state::Launch;
use crate::threads::Shared;

const RECONNECT_AFTER: Duration = Duration::from_millis(20);

/// Follows one attempt of a job, from its launch or adoption until its end.
pub(crate) struct JobFollower {
    shared: Arc<Shared>,
    pub job: Job,
    connection: Arc<SupervisorConnection>,
    /// Whether the job has gone back to the queue, so that its folder's name belongs to the next try.
    is_deferred: Cell<bool>,
    /// Whether the supervisor has reported the launch. Its journal shows the launch only a moment later.
    has_launched: Cell<bool>,
}

impl JobFollower {
    pub fn new(shared: Arc<Shared>, job: Job, connection: Arc<SupervisorConnection>) -> Self {
        Self { shared, job, connection, is_deferred: Cell::new(false), has_launched: Cell::new(false) }
    }

    /// Launches the job, and records its reports until it ends.
    pub fn run(shared: Arc<Shared>, launch: Launch, sandbox: PendingSandbox) {
        let follower = Self::new(shared, launch.job.clone(), launch.connection.clone());
        let launched = follower.launch(launch, sandbox);
        follower.shared.pool.replace_spare();
        let mut supervisor = match launched {
            Ok(supervisor) => supervisor,
            Err(last_report) => return follower.record_with_retries(&[*last_report]),
        };
        if !follower.connection.relay(supervisor.wire(), |reports| follower.deliver(reports)) {
            return follower.adopt(false);
        }
        supervisor.confirm_end();
        if let Some(folder) = follower.folder_to_remove() {
            folder.remove();
        }
    }

    /// Follows the job through its supervisor's socket. `is_inherited` says whether an earlier daemon started
    /// the job.
    pub fn adopt(&self, is_inherited: bool) {
        let dial = || match self.shared.runtime.connect(&self.job) {
            Ok(stream) => ConnectOutcome::Connected(MessageStream::new(stream)),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
                ConnectOutcome::Gone
            }
            Err(error) => {
                tracing::warn!("cannot reach the supervisor process of job {}: {error}", self.job.label());
                ConnectOutcome::TryAgainAfter(RETRY_AFTER)
            }
        };
        if !self.connection.follow(RECONNECT_AFTER, dial, |reports| self.deliver(reports)) {
            return self.recover_from_lost_supervisor(is_inherited);
        }
        if let Some(folder) = self.folder_to_remove() {
            folder.remove();
        }
    }

    fn folder(&self) -> JobFolder {
        self.shared.runtime.folder(&self.job)
    }

    /// Returns the job's folder, unless that folder belongs to the job's next try.
    fn folder_to_remove(&self) -> Option<JobFolder> {
        (!self.is_deferred.get()).then(|| self.folder())
    }

    /// Waits for the job's sandbox, and hands it to a supervisor. The error is the job's last report.
    fn launch(&self, launch: Launch, sandbox: PendingSandbox) -> Result<Worker, Box<Report>> {
        let Launch { job, settings, program, process, .. } = launch;
        let owner = match launcher::look_up_identity(&job.owner) {
            Ok(owner) => owner,
            Err(failure) => {
                // The sandbox must be gone before the job can be tried again.
                drop(sandbox.wait());
                return Err(Box::new(match failure.kind {
                    // The user id belongs to someone else, and waiting would not change that.
                    Kind::Denied => launcher::could_not_start(&failure),
                    _ => not_started(ProblemScope::Owner, &failure),
                }));
            }
        };
        let scratch = settings.site.storage.scratch();
        let spec =
            launcher::launch_spec(&self.shared.runtime, &settings, scratch, job, owner, program, process);
        self.hand_over(&spec, sandbox).map_err(|failure| {
            let affected =
                if failure.kind == Kind::Busy { ProblemScope::Submission } else { ProblemScope::Machine };
            not_started(affected, &failure).into()
        })
    }

    /// Gives the job and its sandbox to a supervisor. The supervisor reads the spec while the sandbox is
    /// still being made.
    fn hand_over(&self, spec: &LaunchSpec, sandbox: PendingSandbox) -> Result<Worker, Failure> {
        let prepared = self.prepare_supervisor(spec);
        let sandbox = sandbox.wait()?;
        let start = |mut supervisor: Worker| supervisor.start_job(&sandbox).map(|()| supervisor);
        let supervisor = match prepared.and_then(start) {
            Ok(supervisor) => supervisor,
            // A supervisor that died before it had the sandbox has begun nothing, so another can be tried.
            Err(_) => start(self.prepare_supervisor(spec)?)?,
        };
        sandbox.mark_handed_over();
        Ok(supervisor)
    }

    fn prepare_supervisor(&self, spec: &LaunchSpec) -> Result<Worker, Failure> {
        let mut supervisor = self.shared.pool.take()?;
        supervisor.send_spec(spec)?;
        Ok(supervisor)
    }

    /// Passes a supervisor's reports to the engine.
    fn deliver(&self, reports: &[Report]) {
        if reports.contains(&Report::Launched) {
            self.has_launched.set(true);
        }
        if let Some(Report::NotStarted(_)) = reports.last() {
            // The folder is removed first, since the next try can begin as soon as the engine knows.
            self.folder().remove();
            self.is_deferred.set(true);
        }
        self.record_with_retries(reports);
    }

    /// Records the reports, and retries until that succeeds. A job's end must not be lost, even while the
    /// disk is full.
    fn record_with_retries(&self, reports: &[Report]) {
        while self.shared.record_reports(&self.job, reports).is_err() {
            sleep(RETRY_AFTER);
        }
    }

    /// Records what became of a job whose supervisor is gone, and cleans up after the job.
    fn recover_from_lost_supervisor(&self, is_inherited: bool) {
        let reports = match self.folder().reports() {
            None if !self.may_have_begun() => return self.return_to_queue(is_inherited),
            journal => journal.unwrap_or_default(),
        };
        self.deliver(&reports);
        if !has_ended(&reports) {
            self.deliver(&[self
                .shared
                .runtime
                .clean_up_lost_job(&self.job, &self.shared.context.settings())]);
        }
        if let Some(folder) = self.folder_to_remove() {
            folder.remove();
        }
    }

    /// Returns whether a job without a journal may have begun. Usually it never began, but its folder may
    /// have been deleted.
    fn may_have_begun(&self) -> bool {
        let has_steps = lock(&self.shared.state).store.has_steps(self.job.id, self.job.restarts);
        self.has_launched.get()
            || has_steps.unwrap_or(true)
            || launcher::was_rebooted(&self.job)
            || self.shared.runtime.leftovers(&self.job).has_processes()
    }

    /// Returns a job that never began to the queue. If this daemon started the job, the failure also counts
    /// as a start problem.
    fn return_to_queue(&self, is_inherited: bool) {
        if !is_inherited {
            let failure = Failure::new(
                Kind::System,
                "the job did not start, because Rota's supervisor process ended unexpectedly",
            );
            return self.deliver(&[not_started(ProblemScope::Machine, &failure)]);
        }
        self.folder().remove();
        while self.shared.transact(|state| state.undo_start(self.job.id)).is_err() {
            sleep(RETRY_AFTER);
        }
    }
}

fn not_started(affected: ProblemScope, failure: &Failure) -> Report {
    Report::NotStarted(StartProblem { affected, cause: failure.message.clone() })
}
