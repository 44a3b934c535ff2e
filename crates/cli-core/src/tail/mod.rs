//! Shows the logs of a job or an array as they grow.

mod lines;
mod reader;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IsTerminal};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressDrawTarget};
use model::{Exit, Failure, Job, JobId, JobMode, JobRef, JobView, OrFail, Outcome, Reason};
use protocol::{Client, JobFile, LogStream};
use slurm_compat::pattern::{is_shared_by_tasks, log_path};
use views::words;

use self::reader::Reader;
use crate::follow::{FollowEvent, Follower};
use crate::signals::Signals;
use crate::{PROGRAM_NAME, Status, job_files, output};

/// How often logs are read. They may be on a network file system, which reports no changes.
const READ_INTERVAL: Duration = Duration::from_millis(100);

/// Returns up to this many of the last lines of a job's log, as plain text. Of a progress bar, only its last
/// state is returned.
pub fn last_lines(job: &Job, count: usize) -> Result<Vec<String>, Failure> {
    lines::last_lines(&mut job_files::open(job, JobFile::Log(LogStream::Output))?, count)
        .or_cannot(|| format!("read {}", log_path(job, false)))
}

/// Returns whether the job's log is its own. A job that could not start wrote nothing, and a file of that
/// name is some other job's.
pub fn has_log(view: &JobView) -> bool {
    let job = &view.job;
    let has_run = job.ending().is_some_and(|ending| {
        ending.run.is_some() && !(ending.outcome == Outcome::Failed && ending.cause.is_some())
    });
    // A job that waits for its next attempt has the log of its earlier attempts.
    let has_earlier_log = job.restarts > 0 && job.appends_to_logs();
    job.spec.mode == JobMode::Batch && (view.launched || has_run || has_earlier_log)
}

/// The logs of a job's records, with how far each has been shown.
pub struct Tail {
    /// How many lines before its end each log is begun. `None` shows all of it.
    pub lines: Option<usize>,
    /// Whether each line of an array's task begins with the task's index.
    pub label: bool,
    /// Whether the logs only explain a failure, and so go to standard error.
    pub to_stderr: bool,
    /// The length that the tasks' shared log had before they were submitted. That part is not shown.
    pub earlier_bytes: u64,
    open: BTreeMap<JobId, Vec<Reader>>,
    /// The logs to which all the tasks of an array write, by their paths. Each is read only once.
    shared: BTreeMap<String, Reader>,
    /// The progress bars of the tasks, which stand below the lines on a terminal.
    bars: MultiProgress,
    /// The records that Slurm shows as running, but whose logs it has not made yet. It is `None` unless the
    /// job is being followed.
    awaited: Option<BTreeMap<JobId, JobView>>,
    done: BTreeSet<JobId>,
    last_seen: BTreeMap<JobId, Standing>,
    has_advised_on_waiting: bool,
    unreadable: bool,
}

/// The facts about a record whose change is worth a message.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Standing {
    restarts: u32,
    state: &'static str,
    can_never_start: bool,
}

impl Default for Tail {
    fn default() -> Self {
        Self {
            lines: None,
            label: true,
            to_stderr: false,
            earlier_bytes: 0,
            open: BTreeMap::new(),
            shared: BTreeMap::new(),
            bars: MultiProgress::with_draw_target(ProgressDrawTarget::stdout()),
            awaited: None,
            done: BTreeSet::new(),
            last_seen: BTreeMap::new(),
            has_advised_on_waiting: false,
            unreadable: false,
        }
    }
}

impl Tail {
    /// Shows what the logs hold now. Returns 1 if a log could not be read, and else 0.
    pub fn show(mut self, views: &[JobView]) -> u8 {
        for view in views {
            self.update(view);
            self.close(view.job.id);
        }
        self.close_shared();
        self.unreadable.into()
    }

    /// Shows the logs until the job ends, and returns the job's exit status. Any of `signals` cancels the
    /// job.
    pub fn follow(mut self, client: Client, target: JobRef, mut signals: Signals) -> Status {
        let mut follower = Follower::new(client, target.clone(), false, PROGRAM_NAME);
        let mut interrupted = None;
        loop {
            let awaited = self.awaited.replace(BTreeMap::new()).unwrap_or_default();
            for view in awaited.values() {
                self.update(view);
            }
            let is_reading = !self.open.is_empty() || !self.shared.is_empty() || !awaited.is_empty();
            match follower.wait(&mut signals, is_reading.then_some(READ_INTERVAL))? {
                FollowEvent::Changed(mut views) => {
                    views.sort_by_key(|view| view.job.task());
                    for view in views.iter() {
                        self.update(view);
                    }
                }
                FollowEvent::Signal(signal) => {
                    let status = Exit::Signal(signal as u8).status();
                    if interrupted.replace(status).is_some() {
                        return Ok(status);
                    }
                    follower
                        .cancel()
                        .map_err(|failure| failure.at(format_args!("cannot cancel job {target}")))?;
                    self.say(format_args!("cancelling job {target}; press Ctrl-C again to quit now"));
                }
            }
            self.read_all();
            if let Some(status) = follower.status() {
                self.close_shared();
                return Ok(interrupted.unwrap_or(status));
            }
        }
    }

    /// Opens or closes the logs of a record, as its new state requires.
    fn update(&mut self, view: &JobView) {
        let job = &view.job;
        let id = view.job.id;
        let is_missing = |errors| {
            job_files::are_at_hand(job) && std::fs::exists(log_path(job, errors)).is_ok_and(|exists| !exists)
        };
        let is_early = view.launched
            && job.ending().is_none()
            && job.spec.mode == JobMode::Batch
            && !self.open.contains_key(&id)
            && (is_missing(false) || is_missing(true));
        if let Some(awaited) = &mut self.awaited {
            awaited.remove(&id);
        }
        if is_early && let Some(awaited) = &mut self.awaited {
            awaited.insert(id, view.clone());
        } else if has_log(view) && !self.done.contains(&id) && !self.open.contains_key(&id) {
            self.open_logs(view);
        }
        if job.ending().is_some() {
            self.close(id);
        }
        self.report_state(view);
    }

    fn open_logs(&mut self, view: &JobView) {
        let job = &view.job;
        if !view.parameters.is_empty() {
            self.say(format_args!("job {} runs with {}", job.label(), words::parameters(&view.parameters)));
        }
        let has_two_logs = log_path(job, true) != log_path(job, false);
        let mut readers = Vec::new();
        for log in [LogStream::Output, LogStream::Error].into_iter().take(1 + usize::from(has_two_logs)) {
            let path = log_path(job, log == LogStream::Error);
            let pattern = if log == LogStream::Error { &job.spec.stderr } else { &job.spec.stdout };
            let is_shared = job.array.is_some() && pattern.as_deref().is_some_and(is_shared_by_tasks);
            if is_shared && self.shared.contains_key(&path) {
                continue;
            }
            match self.reader(job, log, is_shared) {
                Ok(reader) if is_shared => drop(self.shared.insert(path, reader)),
                Ok(reader) => readers.push(reader),
                Err(failure) => {
                    self.bars.suspend(|| output::failure(PROGRAM_NAME, &failure));
                    self.unreadable = true;
                }
            }
        }
        self.open.insert(job.id, readers);
    }

    /// Tells the user about waits, restarts and bad endings, each only once.
    fn report_state(&mut self, view: &JobView) {
        let job = &view.job;
        let can_never_start = view.reason == Some(Reason::DependencyNever);
        let standing = Standing { restarts: job.restarts, state: words::state(job), can_never_start };
        let before = self.last_seen.insert(job.id, standing);
        if before.is_some_and(|before| before.restarts < job.restarts) {
            self.read_all();
            self.say(format_args!(
                "job {} was put back in the queue (restart {})",
                job.label(),
                job.restarts
            ));
        }
        let has_waited =
            job.array.is_none() && job.is_running() && before.is_some_and(|before| before.state == "waiting");
        let went_wrong = job.ending().is_some() && !job.has_completed();
        // Some of an array's tasks nearly always wait, which is worth a message only if all of them do.
        let waits =
            job.is_pending() && job.array.as_ref().is_none_or(|array| job.count() == array.shape.count);
        if before != Some(standing) && (waits || has_waited || went_wrong) {
            self.say(words::sentence(view, &output::clock()));
            if let Some(advice) = words::advice_on_waiting(view).filter(|_| waits)
                && !std::mem::replace(&mut self.has_advised_on_waiting, true)
            {
                self.say(advice);
            }
        }
    }

    fn say(&self, message: impl std::fmt::Display) {
        self.bars.suspend(|| output::message(PROGRAM_NAME, message));
    }

    fn reader(&self, job: &Job, log: LogStream, is_shared: bool) -> Result<Reader, Failure> {
        let on_terminal =
            if log == LogStream::Error { io::stderr().is_terminal() } else { io::stdout().is_terminal() };
        let mut reader = Reader::new(
            job_files::open(job, JobFile::Log(log))?,
            if self.to_stderr { LogStream::Error } else { log },
        );
        reader.label = job.task().filter(|_| self.label && !is_shared).map(|index| format!("{index}: "));
        reader.sanitizes = on_terminal && job.owner.uid != protocol::socket::own_uid();
        match self.lines {
            Some(lines) => reader
                .start_at_last(lines)
                .or_cannot(|| format!("read {}", log_path(job, log == LogStream::Error)))?,
            None => reader.start_at(if is_shared { self.earlier_bytes } else { 0 }),
        }
        Ok(reader)
    }

    fn read_all(&mut self) {
        for reader in self.open.values_mut().flatten().chain(self.shared.values_mut()) {
            reader.read(&self.bars);
        }
    }

    fn close(&mut self, id: JobId) {
        for reader in self.open.remove(&id).into_iter().flatten() {
            self.finish(reader);
        }
        self.done.insert(id);
    }

    fn close_shared(&mut self) {
        for reader in std::mem::take(&mut self.shared).into_values() {
            self.finish(reader);
        }
    }

    fn finish(&mut self, reader: Reader) {
        if let Err(failure) = reader.finish(&self.bars).or_cannot(|| "read the end of a log") {
            self.bars.suspend(|| output::failure(PROGRAM_NAME, &failure));
            self.unreadable = true;
        }
    }
}
