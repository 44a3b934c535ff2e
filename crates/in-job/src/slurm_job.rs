//! Stands in for a supervisor in a job that Slurm runs: gives the job a private folder, and keeps an
//! interactive job alive.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use cli_core::environment;
use cli_core::interactive::through_slurm::{FAILED, SUCCEEDED};
use cli_core::signals::{Signals, Wakeup};
use model::{Failure, JobId, Kind, OrFail, Span};
use slurm_driver::batch_script::VISITOR_VARIABLE;

/// The shortest time that an empty job waits for its first session, or for one that has lost its connection.
const MIN_LINGER: Span = Span::seconds(30);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Returns the id of the Slurm job that this process is in.
pub fn job() -> Result<JobId, Failure> {
    let id = environment::variable(slurm_compat::variables::JOB_ID).and_then(|id| id.parse().ok());
    id.map(JobId).ok_or_else(|| Failure::new(Kind::Input, "this command runs only inside a Slurm job"))
}

/// A private folder on the job's node. The app relay looks for an app's folder in it. Dropping it removes the
/// folder.
pub struct Scratch(PathBuf);

impl Scratch {
    /// Makes the folder, and arranges for its removal at SIGTERM, since SIGKILL may follow. This process
    /// survives the SIGTERM; its children get their own.
    pub fn new(job: JobId) -> Result<Self, Failure> {
        let path = Path::new(protocol::app::tunnel_end::SLURM_TMP_FOLDER)
            .join(format!("rota-{job}-{:012x}", fastrand::u64(..) >> 16));
        let mut signals =
            signal_hook::iterator::Signals::new([libc::SIGTERM]).or_cannot(|| "catch signals")?;
        let path_to_remove = path.clone();
        std::thread::Builder::new()
            .spawn(move || {
                for _ in signals.forever() {
                    let _ = fs::remove_dir_all(&path_to_remove);
                }
            })
            .or_cannot(|| "catch signals")?;
        DirBuilder::new().mode(0o700).create(&path).or_cannot(|| format!("create {}", path.display()))?;
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// Keeps an interactive job alive until its client ends it, or until no session has been in it for `linger`.
pub fn keep_alive(linger: &str) -> Result<u8, Failure> {
    let mut signals = Signals::catch(&[SUCCEEDED, FAILED])?;
    let session_marker = format!("{VISITOR_VARIABLE}={}", job()?);
    let linger = Duration::from(linger.parse::<Span>()?.max(MIN_LINGER));
    let mut last_used = Instant::now();
    while last_used.elapsed() < linger {
        if let Wakeup::Signal(signal) = signals.wait(None, Some(POLL_INTERVAL * 4)) {
            return Ok((signal == FAILED).into());
        }
        if linux::process_tree::any_process_has(&session_marker) {
            last_used = Instant::now();
        }
    }
    Ok(0)
}
