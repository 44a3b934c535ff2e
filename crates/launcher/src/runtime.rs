//! The cgroups and folders in which jobs run on this machine, for the local engine or for `rota node`.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use config::Settings;
use linux::cgroup::DaemonCgroups;
use linux::machine;
use model::{Ending, Fault, Job, JobId, Outcome, Span};
use protocol::supervisor::Report;
use store::{StateDir, Store, StoreResult};
use supervisor::{JobFolder, JobLeftovers, Worker};

/// The pause before a failed step is tried again.
pub const RETRY_AFTER: Duration = Duration::from_secs(2);
/// How long a job's start waits for a user lookup, or for the job's folders. The job can't be cancelled
/// meanwhile.
pub const START_TIMEOUT: Span = Span::seconds(10);

/// The cgroups, folders and socket that this machine's jobs use.
pub struct LocalRuntime {
    pub cgroups: DaemonCgroups,
    /// The folder in which each running job has a folder of its own.
    pub jobs_folder: PathBuf,
    /// The folder with the commands that Rota provides to jobs.
    pub(crate) commands: PathBuf,
    /// The daemon's socket, for the commands that jobs run.
    pub(crate) socket: PathBuf,
    simulator: Option<Arc<dyn JobSimulator>>,
}

/// Plays the supervisors of jobs that are only simulated. No process is started for such a job.
pub trait JobSimulator: Send + Sync {
    fn simulates(&self, job: &Job) -> bool;

    /// Returns a connection on which the simulator answers as the running job's supervisor would.
    fn connect(&self, job: &Job) -> io::Result<UnixStream>;
}

impl LocalRuntime {
    /// Sets up the daemon's cgroups, which are named after the site.
    pub fn prepare(store: &Store, state: &StateDir, socket: &Path) -> StoreResult<Self> {
        Ok(Self {
            cgroups: DaemonCgroups::prepare(&store.ensure_site_name()?),
            jobs_folder: state.jobs(),
            commands: state.commands(),
            socket: socket.into(),
            simulator: None,
        })
    }

    /// Returns a runtime that simulates some jobs, and runs the others without cgroups, even as root.
    pub fn with_simulator(state: &StateDir, socket: &Path, simulator: Arc<dyn JobSimulator>) -> Self {
        let mut cgroups = DaemonCgroups::default();
        cgroups.enforcement.shortfall = Some("this is a demo".into());
        Self {
            cgroups,
            jobs_folder: state.jobs(),
            commands: state.commands(),
            socket: socket.into(),
            simulator: Some(simulator),
        }
    }

    /// Returns the simulator, if this job is only simulated.
    pub fn simulator_of(&self, job: &Job) -> Option<&dyn JobSimulator> {
        self.simulator.as_deref().filter(|simulator| simulator.simulates(job))
    }

    /// Connects to the supervisor of a running job.
    pub fn connect(&self, job: &Job) -> io::Result<UnixStream> {
        match self.simulator_of(job) {
            Some(simulator) => simulator.connect(job),
            None => protocol::socket::connect(&self.folder(job).socket()),
        }
    }

    pub fn folder(&self, job: &Job) -> JobFolder {
        JobFolder::of(&self.jobs_folder, job)
    }

    /// Returns the job that a process belongs to.
    pub fn job_of(&self, pid: i32) -> Option<JobId> {
        let name = if self.cgroups.jobs.exists() {
            self.cgroups.job_of(pid)
        } else {
            JobFolder::claimed_by(&self.jobs_folder, pid)
        };
        name?.split('.').next()?.parse().ok().map(JobId)
    }

    /// Returns what the job may have left on this machine.
    pub fn leftovers(&self, job: &Job) -> JobLeftovers {
        JobLeftovers::of(job, self.folder(job), &self.cgroups.jobs)
    }

    /// Kills and removes what is left of a job whose supervisor disappeared without its last report. Returns
    /// a report that ends the job.
    pub fn clean_up_lost_job(&self, job: &Job, settings: &Settings) -> Report {
        // The GPUs stay allocated until no process is left on them. If a process survives, they are taken out
        // of service.
        let survivors = loop {
            match Worker::sweep(self.leftovers(job), settings.health.unkillable_after) {
                Ok(survivors) => break survivors,
                Err(failure) => tracing::warn!("job {}: {failure}", job.label()),
            }
            sleep(RETRY_AFTER);
        };
        let fault = (!survivors.is_empty()).then_some(Fault::Unkillable(job.id, survivors));
        let now = machine::now();
        let rebooted = was_rebooted(job);
        let died_by = if rebooted { machine::booted_at().unwrap_or(now) } else { now };
        let ended_by = died_by.min(job.ends_at().unwrap_or(now));
        let cause = if rebooted {
            "the machine restarted while the job was running"
        } else {
            "Rota's process that ran the job died"
        };
        tracing::warn!("job {}: {cause}", job.label());
        let ending = Ending::new(ended_by.max(job.started_at().unwrap_or_default()), Outcome::NodeFailed)
            .with_cause(cause);
        Report::Ended { ending: Ending { fault, ..ending }, unfinished: true }
    }
}

/// Returns whether the machine has restarted since the job started.
pub fn was_rebooted(job: &Job) -> bool {
    job.run().is_some_and(|run| run.boot_id != machine::boot_id())
}
