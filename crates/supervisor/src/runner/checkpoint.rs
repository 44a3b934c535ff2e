//! Letting a job save its work: before its time limit, before it is requeued, and before its loan ends.
//!
//! The job gets a warning signal. For a job with `--resume`, the signal goes only to the processes that can
//! save a checkpoint, and the supervisor then waits for them.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use model::{Exit, Span, StopReason, Time, WarningSignal};
use protocol::SignalTarget;
use protocol::supervisor::Report;
use slurm_compat::log_lines;

use super::{PendingStop, Supervisor};
use crate::subprocess::Subprocess;
use linux::checkpoint_targets;
use linux::processes::{self, Status};

/// How long the search for the processes to warn may take. It hangs if one of them is stuck on a dead mount.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(2);
const SEARCH_AGAIN_AFTER: Duration = Duration::from_secs(5);
/// The longest time between two searches for a process that handles the signal.
const MAX_HANDLER_INTERVAL: Duration = Duration::from_secs(60);
/// The most time that a job gets to save its work at a shutdown. With the default `kill_wait` after it, this
/// fits into the 90 seconds that systemd gives a unit to stop.
const MAX_SAVE_AT_SHUTDOWN: Span = Span::seconds(45);

/// The progress of warning a job and waiting for it to save its work.
#[derive(Default)]
pub(super) struct Checkpoint {
    /// The time limit for which the warning has been given.
    warned_for: Option<Span>,
    /// The time at which to try again, after a search for the processes to warn has hung.
    retry_at: Option<Instant>,
    /// The processes that were told to save their work.
    signalled: BTreeSet<i32>,
    /// The signalled processes that have saved their work, and have asked for a requeue instead of exiting.
    finished: BTreeSet<i32>,
    /// Whether a process of a job with `--resume` was seen to have a handler for the signal.
    pub has_handler: bool,
    /// The time at which to look for such a process again.
    look_again_at: Option<Instant>,
}

impl Checkpoint {
    pub fn has_begun(&self) -> bool {
        !self.signalled.is_empty()
    }
}

impl Supervisor {
    /// Returns the time at which the job is to get its warning signal, if it is still owed one.
    pub(super) fn warning_due(&self) -> Option<Instant> {
        let limit = self.description.job.resources.time_limit;
        // A limit that has been raised earns a new warning.
        let is_owed = self.checkpoint.warned_for != Some(limit) && !self.is_ending();
        if !is_owed {
            return None;
        }
        let warning = self.description.job.warning()?;
        // A lead as long as the limit would kill the program before it has set up its handler.
        let after = if warning.lead < limit { limit - warning.lead } else { Span(limit.0 / 2) };
        self.checkpoint.retry_at.or(self.started_at.checked_add(after.into()))
    }

    /// Sends the job its warning signal, or schedules another try if the search for its processes hangs.
    pub(super) fn warn(&mut self) {
        let Some(WarningSignal { signal, to_batch, .. }) = self.description.job.warning() else { return };
        if self.description.job.spec.resume.is_none() {
            self.signal(signal, if to_batch { SignalTarget::Batch } else { SignalTarget::Steps });
        } else if let Some(targets) = self.find_targets(signal, to_batch) {
            processes::signal(signal, || &targets & &self.processes());
            self.checkpoint.signalled.extend(targets);
        } else {
            self.checkpoint.retry_at = Some(Instant::now() + SEARCH_AGAIN_AFTER);
            return;
        }
        self.checkpoint.retry_at = None;
        self.checkpoint.warned_for = Some(self.description.job.resources.time_limit);
    }

    /// Returns the processes that should get the signal of `--resume`, or `None` if the search did not end in
    /// time.
    fn find_targets(&mut self, signal: i32, to_batch: bool) -> Option<BTreeSet<i32>> {
        if to_batch {
            let batch = self.steps.iter().filter(|step| step.client.is_none());
            return Some(batch.flat_map(|step| step.running_tasks()).collect());
        }
        // An interactive shell has signal handlers too, but no work to save.
        let interactive = self.steps.iter().filter(|step| step.is_interactive());
        let excluded = interactive.flat_map(|step| step.processes()).chain(self.clients()).collect();
        let candidates = &self.processes() - &excluded;
        let mut search = Subprocess::start(|| checkpoint_targets::among(candidates, signal)).ok()?;
        if search.wait_or_kill(SEARCH_TIMEOUT) {
            return search.result();
        }
        self.subprocesses.push(search);
        None
    }

    /// Looks whether a job with `--resume` has begun to handle its signal, less often as it gets older.
    pub(super) fn look_for_handler_if_due(&mut self) {
        let is_due = self.checkpoint.look_again_at.is_none_or(|at| at <= Instant::now());
        if is_due && !self.checkpoint.has_handler {
            self.look_for_handler();
        }
    }

    fn look_for_handler(&mut self) {
        let job = &self.description.job;
        let Some(WarningSignal { signal, to_batch, .. }) = job.spec.resume.and(job.warning()) else { return };
        self.checkpoint.has_handler =
            self.find_targets(signal, to_batch).is_some_and(|found| !found.is_empty());
        let interval = (self.started_at.elapsed() / 4).min(MAX_HANDLER_INTERVAL);
        self.checkpoint.look_again_at = Some(Instant::now() + interval);
    }

    /// Has the job save its work and be requeued. If nothing would save the work, the job is left alone, and
    /// the error says so.
    pub(super) fn save_to_make_room(&mut self, notice: &str) -> Result<(), String> {
        self.look_for_handler();
        if self.checkpoint.has_handler {
            self.warn_once();
        }
        if !(self.checkpoint.has_handler && self.checkpoint.has_begun()) {
            return Err("none of the job's processes handles the signal that asks it to save its work".into());
        }
        self.append_to_log(notice);
        self.stop_after_saving(StopReason::Requeue);
        Ok(())
    }

    /// Warns the job, unless it has had its warning for this limit. A second signal could interrupt the
    /// saving.
    fn warn_once(&mut self) {
        let was_warned = self.checkpoint.warned_for == Some(self.description.job.resources.time_limit);
        if !was_warned || (self.description.job.spec.resume.is_some() && !self.checkpoint.has_begun()) {
            self.warn();
        }
    }

    /// Stops the job. A job with `--resume` first gets its signal, and as much time to save as it would have
    /// before its time limit.
    pub(super) fn stop_after_saving(&mut self, stop: StopReason) {
        let job = &self.description.job;
        if job.spec.resume.is_none() || self.is_ending() {
            return self.stop(stop);
        }
        let Some(WarningSignal { lead, .. }) = job.warning() else { return self.stop(stop) };
        if self.stop_after_pause(stop) {
            return;
        }
        self.warn_once();
        if !self.checkpoint.has_begun() {
            return self.stop(stop);
        }
        let lead = if stop == StopReason::Shutdown { lead.min(MAX_SAVE_AT_SHUTDOWN) } else { lead };
        let due = Instant::now() + Duration::from(lead);
        if self.pending_stop.is_none_or(|pending| due < pending.at) {
            self.pending_stop = Some(PendingStop { at: due, reason: stop });
        }
    }

    /// Makes the job leave a borrowed GPU by the time `by`. A job with a warning signal gets that at once,
    /// and SIGTERM only towards the end.
    pub(super) fn end_loan(&mut self, by: Time) {
        let left = by.since(linux::machine::now());
        let loan_deadline = Instant::now() + Duration::from(left);
        if self.loan_deadline.replace(loan_deadline).is_some() {
            return;
        }
        self.kill_at = self.kill_at.map(|at| at.min(loan_deadline));
        if self.description.job.warning().is_none() {
            return self.stop(StopReason::Reclaim { by });
        }
        self.append_to_log(&format!(
            "rota: the owner is taking back the GPU that this job borrowed, so the job will be requeued \
             within {}",
            (left + Span(500)).roughly()
        ));
        self.warn_once();
        let after_sigterm = Duration::from(self.kill_wait.min(Span(left.0 / 4)));
        self.pending_stop =
            Some(PendingStop { at: loan_deadline - after_sigterm, reason: StopReason::Reclaim { by } });
    }

    /// Notes that the process `requester` is about to ask for the job's requeue. Lightning and submitit do
    /// that from their signal handler, and never exit. So if a warned program started `requester`, that
    /// program has finished saving on every rank.
    pub(super) fn note_saved(&mut self, requester: i32) {
        let mut lineage = std::iter::successors(Status::of(requester), |status| Status::of(status.parent));
        if let Some(program) = lineage.find(|status| self.checkpoint.signalled.contains(&status.pid)) {
            let program = processes::executable(program.pid);
            let ranks =
                self.checkpoint.signalled.iter().filter(|pid| processes::executable(**pid) == program);
            self.checkpoint.finished.extend(ranks);
        }
    }

    /// Returns whether the job has said that it has saved its work, and no other warned process is left.
    pub(super) fn has_finished_saving(&self) -> bool {
        !self.checkpoint.finished.is_empty() && !self.is_checkpointing()
    }

    /// Returns whether a process that was told to save its work is still doing so.
    pub(super) fn is_checkpointing(&self) -> bool {
        let unfinished = &self.checkpoint.signalled - &self.checkpoint.finished;
        !unfinished.is_empty() && !unfinished.is_disjoint(&self.processes())
    }

    /// Returns the time at which a process that gets SIGTERM now will get SIGKILL.
    pub(super) fn kill_time(&self) -> Instant {
        let after_kill_wait = Instant::now() + Duration::from(self.kill_wait);
        self.loan_deadline.map_or(after_kill_wait, |deadline| deadline.min(after_kill_wait))
    }

    /// Returns the lines for the log of a job that is being stopped. Also reports a job with `--resume` that
    /// reached its limit with no process to handle its signal.
    pub(super) fn stop_message(&mut self, stop: StopReason) -> String {
        let job = &self.description.job;
        let line = log_lines::stopped(job, stop, linux::machine::now());
        let is_unhandled =
            stop == StopReason::TimeLimit && job.spec.resume.is_some() && !self.checkpoint.has_begun();
        match job.warning() {
            Some(warning) if is_unhandled => {
                self.reports.push(Report::SignalUnhandled);
                format!("{line}\nrota: {}", log_lines::unhandled_signal(&job.label(), warning.signal))
            }
            _ => line,
        }
    }

    /// Reports the warning signal as unhandled if the job's only warned process died of it. A script can seem
    /// to have a handler and still die of the signal, as bash does with a trap on EXIT.
    pub(super) fn check_signal_was_survived(&mut self) {
        let job = &self.description.job;
        let Some(WarningSignal { signal, .. }) = job.warning() else {
            return;
        };
        if self.checkpoint.signalled.len() == 1 && self.exit == Some(Exit::Signal(signal as u8)) {
            self.reports.push(Report::SignalUnhandled);
            self.append_to_log(&format!("rota: {}", log_lines::unhandled_signal(&job.label(), signal)));
        }
    }
}
