//! Cleaning up after a job, and telling the daemon how it ended.

use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use model::{Ending, Exit, Fault, Outcome, StopReason};
use nix::sys::signalfd::SignalFd;
use protocol::supervisor::{Command, Message, Report};
use rustix::event::{PollFd, PollFlags};

use super::Supervisor;
use crate::poll::{RECHECK_INTERVAL, poll_until};
use crate::spec::JobHooks;
use crate::subprocess::Subprocess;
use crate::sweep::{CLEANUP_TIMEOUT, MAX_SURVIVORS};
use crate::tmpdir;
use linux::machine;
use linux::namespaces::Namespaces;

/// How long the supervisor of an ended job waits for a disk, to remove its `TMPDIR` or to write its journal.
const DISK_TIMEOUT: Duration = Duration::from_secs(3600);

impl Supervisor {
    /// Gives up on processes that SIGKILL has not ended, so that the machine loses only their GPUs.
    pub(super) fn abandon_unkillable(&mut self) {
        let survivors = self.processes().into_iter().take(MAX_SURVIVORS).collect();
        self.fault = Some(Fault::Unkillable(self.description.job.id, survivors));
        for step in std::mem::take(&mut self.steps) {
            self.collect(step);
        }
    }

    /// Runs the epilog, reports the ending and cleans up, once no process is left that can be killed.
    pub(super) fn finish(mut self, signals: &SignalFd, listener: &UnixListener) {
        if let Some(cpu) = self.cgroup.cpu_time() {
            self.usage.user_cpu = cpu.user;
            self.usage.system_cpu = cpu.system;
        }
        self.cgroup.await_exits();
        self.finish_subprocesses();
        let ending = self.ending();
        if let Some(line) =
            slurm_compat::log_lines::advice(&self.description.job, &ending, self.hooks.ceiling)
        {
            self.peers.queue_for_owner(&Message::Notice(line.clone()));
            self.append_to_log(&line);
        }
        self.check_signal_was_survived();
        self.finish_subprocesses();
        let failure = self.run_epilog().err();
        let fault =
            self.fault.take().or(failure.map(|message| Fault::Epilog(self.description.job.id, message)));
        let has_survivors = matches!(fault, Some(Fault::Unkillable(..)));
        // The next job waits only until this job's memory and disk space are free. The rest of the cleanup is
        // done while the daemon stores the ending.
        let is_tmp_unused = self.open_tmp.take().is_some_and(tmpdir::seems_unused);
        if !is_tmp_unused || self.namespaces.as_ref().is_some_and(Namespaces::has_shared_memory_files) {
            self.leave_namespaces();
        }
        let mut removal = Subprocess::start(|| tmpdir::remove(&self.tmp)).ok();
        removal.take_if(|removal| !is_tmp_unused && removal.wait(CLEANUP_TIMEOUT));

        let report = self.last_report(Ending { at: machine::now(), fault, ..ending });
        if matches!(report, Report::NotStarted(_)) {
            // The job will be started again, in a cgroup of the same name.
            std::mem::take(&mut self.cgroup).remove();
        }
        self.reports.push(report);
        self.send_reports();
        self.peers.send_queued();

        self.cgroup.remove();
        self.leave_namespaces();
        removal.take_if(|removal| is_tmp_unused && removal.wait(CLEANUP_TIMEOUT));
        if !self.await_daemon() {
            self.finish_journal(signals, listener);
        }
        let cgroup = std::mem::take(&mut self.cgroup);
        drop(self);
        if has_survivors {
            while !cgroup.processes().is_empty() {
                std::thread::sleep(CLEANUP_TIMEOUT);
            }
            cgroup.remove();
        }
        // The subprocess may have been reaped by now, so it is killed only if its pipe is still open.
        if let Some(mut removal) = removal {
            removal.wait_or_kill(DISK_TIMEOUT);
        }
    }

    /// Leaves the job's namespaces, if it has any, which frees its shared memory. If that fails, they go when
    /// this process exits.
    fn leave_namespaces(&mut self) {
        if let Some(namespaces) = self.namespaces.take() {
            let _ = namespaces.leave();
        }
    }

    /// Keeps running until the journal with the job's ending is on the disk. A daemon that connects meanwhile
    /// gets the reports from memory.
    fn finish_journal(&mut self, signals: &SignalFd, listener: &UnixListener) {
        let deadline = Instant::now() + DISK_TIMEOUT;
        self.peers.clear();
        self.leave_namespaces();
        self.journal.close();
        while !self.journal.is_written() && Instant::now() < deadline {
            self.journal.write_if_due(&self.folder, &self.tmp);
            for ready in self.wait(signals, listener) {
                self.handle(ready, signals, listener);
            }
            self.peers.flush();
            self.reap();
        }
    }

    /// Waits briefly for each subprocess, and kills those that do not end.
    fn finish_subprocesses(&mut self) {
        for mut subprocess in self.subprocesses.drain(..) {
            subprocess.wait_or_kill(CLEANUP_TIMEOUT);
        }
    }

    fn run_epilog(&self) -> Result<(), String> {
        let Some(epilog) = &self.hooks.epilog else { return Ok(()) };
        if !self.needs_epilog {
            return Ok(());
        }
        let mut subprocess =
            self.hooks.start_script(epilog, "epilog_slurmd").map_err(|failure| failure.message)?;
        subprocess.wait_or_kill(epilog.max_duration());
        JobHooks::script_result(&mut subprocess)
    }

    /// Returns the job's final report: that it has ended, or that it did not start and should return to the
    /// queue.
    fn last_report(&mut self, ending: Ending) -> Report {
        match self.problem.take() {
            Some(problem) if ending.fault.is_none() => Report::NotStarted(problem),
            Some(problem) => {
                let ending = ending.with_cause(format!("it could not start: {}", problem.cause));
                Report::Ended { ending, unfinished: false }
            }
            None => {
                let is_interrupted = matches!(self.stop, Some(StopReason::TimeLimit | StopReason::Shutdown));
                Report::Ended { ending, unfinished: is_interrupted || self.checkpoint.has_begun() }
            }
        }
    }

    fn ending(&self) -> Ending {
        let (outcome, cause) = match self.stop {
            Some(StopReason::Cancel { by }) => (Outcome::Cancelled { by: Some(by) }, None),
            Some(StopReason::Requeue | StopReason::Reclaim { .. }) => (Outcome::Requeued, None),
            Some(StopReason::Idle | StopReason::Ending) => (Outcome::Cancelled { by: None }, None),
            Some(StopReason::TimeLimit) => (Outcome::TimedOut, None),
            Some(StopReason::Shutdown) => (
                Outcome::NodeFailed,
                Some("the Rota process that ran it was told to stop, for example by a shutdown".into()),
            ),
            None if self.usage.oom_kills > 0 => (Outcome::OutOfMemory, None),
            None if self.exit == Some(Exit::SUCCESS) => (Outcome::Completed, None),
            None => (Outcome::Failed, self.cause.clone()),
        };
        Ending {
            at: machine::now(),
            outcome,
            exit: self.exit,
            usage: self.usage,
            cause,
            run: None,
            fault: None,
        }
    }

    /// Returns whether the daemon has confirmed that it stored the ending. A daemon that only hangs up may
    /// have died.
    ///
    /// Because of this wait, an `srun` returns only after the queue shows the ending.
    fn await_daemon(&mut self) -> bool {
        let deadline = Instant::now() + CLEANUP_TIMEOUT;
        loop {
            if self.peers.flush().iter().any(|(_, peer)| peer.gets_reports) {
                return false;
            }
            let followers: Vec<_> = self.peers.all.iter().filter(|(_, peer)| peer.gets_reports).collect();
            if followers.is_empty() || Instant::now() >= deadline {
                return false;
            }
            let mut descriptors: Vec<_> =
                followers.iter().map(|(_, peer)| PollFd::new(&peer.wire, PollFlags::IN)).collect();
            poll_until(&mut descriptors, Instant::now() + RECHECK_INTERVAL);
            for id in followers.iter().map(|(id, _)| **id).collect::<Vec<_>>() {
                if self.peers.read(id).contains(&Command::EndStored) {
                    return true;
                }
            }
        }
    }
}
