//! The thread that makes each job's sandbox: its folder, socket, cgroups and `TMPDIR`.
//!
//! A hung file system can block this work for good, so a job's own thread only waits for it, with a timeout.
//! A sandbox that is finished too late is dropped, which removes it. The job's next try has a folder of the
//! same name, and having a single thread keeps the two tries in order.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};

use config::Settings;
use launcher::{LocalRuntime, START_TIMEOUT};
use linux::threads::spawn;
use model::{Bytes, Failure, Job, Kind};
use supervisor::JobSandbox;

/// The handle through which a job's thread asks for a sandbox.
pub(crate) struct Sandboxes(Sender<SandboxRequest>);

struct SandboxRequest {
    settings: Arc<Settings>,
    job: Job,
    script: Option<Bytes>,
    answer: SyncSender<Result<JobSandbox, Failure>>,
}

/// A sandbox that has been asked for.
pub(crate) struct PendingSandbox(Receiver<Result<JobSandbox, Failure>>);

impl Sandboxes {
    pub fn start(runtime: Arc<LocalRuntime>) -> Result<Self, Failure> {
        let (sender, requests) = channel();
        spawn("sandboxes", move || {
            for SandboxRequest { settings, job, script, answer } in requests {
                let _ = answer.send(launcher::create_sandbox(&runtime, &settings, &job, script.as_ref()));
            }
        })?;
        Ok(Self(sender))
    }

    /// Asks for a job's sandbox, and returns at once.
    pub fn request(&self, settings: Arc<Settings>, job: Job, script: Option<Bytes>) -> PendingSandbox {
        let (answer, receiver) = sync_channel(1);
        // The thread ends only with the whole process.
        let _ = self.0.send(SandboxRequest { settings, job, script, answer });
        PendingSandbox(receiver)
    }
}

impl PendingSandbox {
    /// Waits for the sandbox, and fails if it is not ready within the start timeout.
    pub fn wait(self) -> Result<JobSandbox, Failure> {
        self.0.recv_timeout(START_TIMEOUT.into()).unwrap_or_else(|_| {
            let message = format!(
                "a file system did not respond within {START_TIMEOUT}: it contains either the jobs' \
                 temporary folder (`tmp_dir` in the configuration) or Rota's database"
            );
            Err(Failure::new(Kind::System, message)
                .hint("ask an administrator to check those disks or network file systems"))
        })
    }
}
