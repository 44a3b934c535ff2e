//! Running the site's own scripts: the prolog, the epilog and the health check.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use model::{Environment, Span};
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::unistd::Pid;
use rustix::fs::{MemfdFlags, memfd_create};
use serde::{Deserialize, Serialize};

use crate::{trust, user};

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// How many bytes at the end of a failed script's output are kept.
const OUTPUT_TAIL_BYTES: u64 = 8192;
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// One of the site's scripts, with the time that it may take.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Script {
    #[serde(rename = "path")]
    pub path: PathBuf,
    #[serde(rename = "time_limit")]
    pub time_limit: Span,
}

/// How a script failed.
pub struct ScriptFailure {
    /// How the script ended, such as "exit status 1".
    pub how: String,
    /// The end of what it printed on both streams.
    pub output: String,
}

impl ScriptFailure {
    /// Describes the failure in one line, with the last line that the script printed.
    pub fn summary(&self) -> String {
        let last = self.output.lines().map(str::trim).rfind(|line| !line.is_empty());
        last.map_or(self.how.clone(), |last| format!("{} ({})", model::text::excerpt(last), self.how))
    }
}

impl Script {
    /// Returns the file, folder or link through which another user could change what root runs as `path`.
    /// Without root there is nothing to protect, and this returns `None`.
    pub fn unsafe_part(path: &Path) -> Option<PathBuf> {
        if user::is_root() { trust::unsafe_part(path) } else { None }
    }

    /// Returns the longest that [`Self::run`] takes, unless the script's own file system hangs.
    pub fn max_duration(&self) -> Duration {
        Duration::from(self.time_limit) + Duration::from_secs(5)
    }

    /// Runs the script as this process's user, with only `PATH` and these variables. At the time limit its
    /// process group is killed.
    pub fn run(&self, variables: &Environment) -> Result<(), ScriptFailure> {
        let start_failure = |error: io::Error| ScriptFailure {
            how: format!("cannot run {}: {error}", self.path.display()),
            output: String::new(),
        };
        // The output goes to a file in memory. A pipe would be held open by anything that the script leaves
        // running.
        let output = File::from(
            memfd_create("output", MemfdFlags::CLOEXEC).map_err(|error| start_failure(error.into()))?,
        );
        let how = match self.wait(variables, &output).map_err(start_failure)? {
            Some(status) if status.success() => return Ok(()),
            Some(status) => status.to_string().replace(':', ""),
            None => format!("timed out after {}", self.time_limit),
        };
        let length = output.metadata().map_or(0, |found| found.len());
        let mut tail = vec![0; OUTPUT_TAIL_BYTES as usize];
        let read = output.read_at(&mut tail, length.saturating_sub(OUTPUT_TAIL_BYTES)).unwrap_or(0);
        Err(ScriptFailure { how, output: String::from_utf8_lossy(&tail[..read]).into() })
    }

    /// Starts the script and waits for it. Returns `None` if it ran out of time.
    fn wait(&self, variables: &Environment, output: &File) -> io::Result<Option<ExitStatus>> {
        let mut command = Command::new(&self.path);
        command
            .env_clear()
            .env("PATH", PATH)
            .envs(variables.iter().map(|(name, value)| (name, value.as_os_str())));
        command
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?);
        // SAFETY: setting the mask is safe between fork and exec. A supervisor blocks some signals.
        unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
        let mut child = command.spawn()?;
        let started_at = Instant::now();
        while started_at.elapsed() < self.time_limit.into() {
            match child.try_wait()? {
                None => std::thread::sleep(
                    (started_at.elapsed() / 8).clamp(Duration::from_millis(1), MAX_POLL_INTERVAL),
                ),
                status => return Ok(status),
            }
        }
        let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
        // A script that is stuck in the kernel would never end, so it gets only a moment to be reaped.
        std::thread::sleep(MAX_POLL_INTERVAL);
        child.try_wait()?;
        Ok(None)
    }
}
