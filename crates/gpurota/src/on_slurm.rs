//! What runs in a job of Slurm's in place of a supervisor.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use dialect::slurm::wrap::{self, VISITOR};
use model::{Failure, JobId, Kind, OrFail, Span};

use crate::app::hosting::code;
use crate::interactive::through_slurm::{FAILED, SUCCEEDED};
use crate::signals::{Signals, Woken};
use crate::{output, submit};

/// How long an empty job waits for its first visitor, or for one who has lost the connection.
const LEAST_LINGER: Span = Span::seconds(30);
const LOOK_EVERY: Duration = Duration::from_millis(500);

fn job() -> Result<JobId, Failure> {
    let id = submit::variable(dialect::variables::JOB_ID).and_then(|id| id.parse().ok());
    id.map(JobId).ok_or_else(|| Failure::new(Kind::Input, "this runs only in a job of Slurm's"))
}

/// As root, before a job's first step here.
pub fn prolog(scratch: Option<&str>) -> Result<u8, Failure> {
    let exempted = host::slurm::exempt_from_any();
    if let Some((pattern, owner)) =
        scratch.zip(submit::variable("SLURM_JOB_USER").and_then(|name| host::user::able_to_log_in(&name)))
    {
        host::disks::make_scratch(pattern, &owner.name, (owner.uid, owner.gid))?;
    }
    exempted.map(|()| 0)
}

/// Tells Slurm which variables to add for a task, so that jobs from its own sbatch get what Rota's do.
pub fn task_prolog(scratch: Option<&str>) -> Result<u8, Failure> {
    let mut variables = software::tools::own_environment();
    let before = variables.clone();
    software::shell::add_stand_ins(&mut variables, &api::own_program()?);
    let own = scratch.and_then(|pattern| software::folders::own_scratch(pattern, &crate::slurm::own_name()));
    variables.extend(own.map(|path| (model::Area::SCRATCH_VARIABLE.into(), path.into())));
    for (name, value) in variables.iter().filter(|(name, value)| before.get(*name) != Some(value)) {
        output::line(format_args!("export {name}={}", value.lossy()));
    }
    Ok(0)
}

/// A private folder on the job's node, where the far end of the way to an app looks for it.
pub struct Scratch(PathBuf);

impl Scratch {
    /// It goes at SIGTERM already, since SIGKILL may follow. The process outlasts that, and its children get their own.
    pub fn new(job: JobId) -> Result<Self, Failure> {
        let path = Path::new(api::app::far_end::SLURMS_FOLDER)
            .join(format!("rota-{job}-{:012x}", fastrand::u64(..) >> 16));
        let (mut signals, doomed) = (
            signal_hook::iterator::Signals::new([libc::SIGTERM]).or_cannot(|| "catch signals")?,
            path.clone(),
        );
        std::thread::Builder::new()
            .spawn(move || signals.forever().for_each(|_| drop(Self(doomed.clone()))))
            .or_cannot(|| "catch signals")?;
        DirBuilder::new()
            .mode(0o700)
            .create(&path)
            .or_cannot(|| format!("make {}", path.display()))
            .map(|()| Self(path))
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

/// Holds the job until it is dismissed, or has been empty for long enough.
pub fn keep(linger: &str) -> Result<u8, Failure> {
    let (mut signals, visitor) = (Signals::catch(&[SUCCEEDED, FAILED])?, format!("{VISITOR}={}", job()?));
    let (linger, mut visited) = (Duration::from(linger.parse::<Span>()?.max(LEAST_LINGER)), Instant::now());
    while visited.elapsed() < linger {
        if let Woken::Signal(signal) = signals.wait(None, Some(LOOK_EVERY * 4)) {
            return Ok((signal == FAILED).into());
        }
        if host::family::is_any_with(&visitor) {
            visited = Instant::now();
        }
    }
    Ok(0)
}

/// Passes the warning on to the processes that handle it, and requeues the job once they have saved their work.
pub fn resume(arguments: &[OsString]) -> Result<u8, Failure> {
    let unreadable = || Failure::new(Kind::Input, "only a job that resumes starts this");
    let ([signal, lead, most, script], rest) = arguments.split_first_chunk().ok_or_else(unreadable)?;
    let number = |word: &OsString| word.to_str()?.parse::<u32>().ok();
    let ((signal, most), lead) =
        (number(signal).zip(number(most)).ok_or_else(unreadable)?, lead.to_string_lossy().parse::<Span>()?);
    let (job, mut signals) = (job()?, Signals::catch(&[signal as i32, libc::SIGTERM, libc::SIGCHLD])?);
    let scratch = Scratch::new(job)?;
    let words: Vec<OsString> = (!script.is_empty())
        .then(|| unwrapped(script.as_ref(), &scratch))
        .transpose()?
        .into_iter()
        .chain(rest.iter().cloned())
        .collect();
    let (program, rest) = words.split_first().ok_or_else(unreadable)?;
    host::family::adopt_orphans();
    let mut child =
        Command::new(program).args(rest).spawn().or_cannot(|| format!("run {}", program.display()))?;
    let (mut warned, mut is_cancelled) = (None, false);
    loop {
        match signals.wait(None, Some(LOOK_EVERY)) {
            Woken::Signal(libc::SIGTERM) => is_cancelled = true,
            Woken::Signal(caught) if caught == signal as i32 => {
                warned = Some((Instant::now(), host::family::warn(caught)))
            }
            _ => {}
        }
        let status = child.try_wait().or_cannot(|| "wait for the program")?;
        // One that nothing told of the limit, and that ends before it, has simply finished.
        warned = warned.filter(|(_, told)| status.is_none() || !told.is_empty());
        let is_due = warned.as_ref().is_some_and(|(at, told)| {
            at.elapsed() >= Duration::from(lead - Span::seconds(2))
                || (status.is_some() && told.is_disjoint(&host::family::descendants()))
        });
        let restarts =
            submit::variable("SLURM_RESTART_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
        if is_due && !is_cancelled && restarts < most {
            output::say("rota", "the job is near its time limit, and is requeued");
            let scontrol = crate::slurm::real::find("scontrol").unwrap_or("scontrol".into());
            // An array's last task has the id of the whole array.
            let task = submit::variable("SLURM_ARRAY_JOB_ID")
                .zip(submit::variable("SLURM_ARRAY_TASK_ID"))
                .map(|(array, task)| format!("{array}_{task}"));
            return Command::new(scontrol)
                .arg("requeue")
                .arg(task.unwrap_or(job.to_string()))
                .status()
                .map(code)
                .or_cannot(|| "run scontrol");
        }
        if let Some(status) = status.filter(|_| warned.is_none() || is_due) {
            return Ok(code(status));
        }
    }
}

/// The user's script, from the file that Slurm runs.
fn unwrapped(wrapped: &Path, scratch: &Scratch) -> Result<OsString, Failure> {
    let path = scratch.path().join("script");
    let write = || {
        let whole = fs::read(wrapped)?;
        fs::write(&path, wrap::unwrapped(&whole))?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o700))
    };
    write().or_cannot(|| format!("write {}", path.display())).map(|()| path.into())
}
