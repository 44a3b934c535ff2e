//! Clearing up after a job, whether its supervisor saw it end or died first.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use api::Wire;
use api::supervisor::{Command, Message, Report};
use model::{Ending, Exit, Fault, Outcome, Stop};
use rustix::event::{PollFd, PollFlags};

use super::errand::Errand;
use super::peers::PeerId;
use super::{JobFolder, RECHECK, Supervisor, poll};
use crate::user::Identity;
use crate::{machine, processes};

/// How long the job's GPUs may stay taken for the sake of a log line or of its `TMPDIR`.
const BRIEFLY: Duration = Duration::from_secs(2);
const MOST_SURVIVORS: usize = 100;
const TMP_PATIENCE: Duration = Duration::from_secs(3600);

/// What a daemon did on hearing of the ending. Either of the first two means that it is on record.
enum Parting {
    HungUp,
    Stay,
    Unheard,
}

/// A supervisor between two jobs.
pub(crate) struct Staying {
    pub daemon: Wire,
    /// The last job's `TMPDIR`, which is removed but still open.
    pub tmp: Option<File>,
}

impl Supervisor {
    /// Gives up on processes that SIGKILL has not ended, so that only their cards are lost.
    pub(super) fn abandon(&mut self) {
        let survivors = self.processes().into_iter().take(MOST_SURVIVORS).collect();
        self.fault = Some(Fault::Unkillable(self.description.job.id, survivors));
        std::mem::take(&mut self.steps).into_iter().for_each(|step| self.collect(step));
    }

    /// For a job with no process left that can be killed.
    pub(super) fn finish(mut self) -> Option<Staying> {
        if let Some((user, system)) = self.cgroup.cpu_time() {
            (self.usage.user_cpu, self.usage.system_cpu) = (user, system);
        }
        self.cgroup.await_exits();
        self.errands.drain(..).for_each(|errand| errand.wait_or_kill(BRIEFLY));
        let ending = self.ending();
        if let Some(line) = dialect::notes::advice(&self.description.job, &ending, self.upkeep.ceiling) {
            self.peers.tell_all(|peer| peer.owns, &Message::Notice(line.clone()));
            self.note(&line);
            self.errands.iter().for_each(|errand| errand.wait_or_kill(BRIEFLY));
        }
        let failure = self.upkeep.run(&self.upkeep.epilog, "epilog_slurmd").err();
        let fault = self.fault.take().or(failure.map(|words| Fault::Epilog(self.description.job.id, words)));
        let has_survivors = matches!(fault, Some(Fault::Unkillable(..)));
        let removal = Errand::remove_tmp(&self.owner, &self.tmp).filter(|removal| !removal.wait(BRIEFLY));
        let _ = std::fs::remove_dir(&self.tmp);

        let interrupted =
            matches!(self.stop, Some(Stop::TimeLimit | Stop::Shutdown)) || !self.checkpointing.is_empty();
        self.reports.push(Report::Ended {
            ending: Ending { at: machine::now(), fault, ..ending },
            unfinished: interrupted,
        });
        self.send_reports();
        self.peers.send();
        // The next job needn't wait for this.
        self.cgroup.remove();
        match self.await_daemon() {
            Parting::Unheard => drop(self.journal.as_ref().map(|journal| journal.sync())),
            Parting::Stay if !has_survivors && removal.is_none() && self.is_as_new() => return self.stay(),
            Parting::Stay | Parting::HungUp => {}
        }
        let (tmp, cgroup) = (std::mem::take(&mut self.tmp), std::mem::take(&mut self.cgroup));
        drop(self);
        if has_survivors {
            while !cgroup.processes().is_empty() {
                std::thread::sleep(BRIEFLY);
            }
            cgroup.remove();
        }
        if let Some(removal) = removal {
            removal.wait_or_kill(TMP_PATIENCE);
            let _ = std::fs::remove_dir(tmp);
        }
        None
    }

    /// Whether the job has left this process no child, and no mount namespace.
    fn is_as_new(&mut self) -> bool {
        self.reap();
        !self.has_children && self.description.job.spec.software.mounts.is_empty()
    }

    fn stay(mut self) -> Option<Staying> {
        Some(Staying { daemon: self.peers.all.remove(&PeerId::FIRST)?.wire, tmp: self.open_tmp })
    }

    fn ending(&self) -> Ending {
        let (outcome, cause) = match self.stop {
            Some(Stop::Cancel { by }) => (Outcome::Cancelled { by: Some(by) }, None),
            Some(Stop::Requeue | Stop::Reclaim { .. }) => (Outcome::Requeued, None),
            Some(Stop::Idle | Stop::Ending) => (Outcome::Cancelled { by: None }, None),
            Some(Stop::TimeLimit) => (Outcome::TimedOut, None),
            Some(Stop::Shutdown) => {
                (Outcome::NodeFailed, Some("its supervisor was told to end, as at a shutdown".into()))
            }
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

    /// Waiting for the ending to be in the store also means that an `srun` returns only after the queue shows it.
    fn await_daemon(&mut self) -> Parting {
        let deadline = Instant::now() + BRIEFLY;
        loop {
            if self.peers.flush().iter().any(|(_, peer)| peer.follows) {
                return Parting::HungUp;
            }
            let followers: Vec<_> = self.peers.all.iter().filter(|(_, peer)| peer.follows).collect();
            if followers.is_empty() || Instant::now() >= deadline {
                return Parting::Unheard;
            }
            let mut waits: Vec<_> =
                followers.iter().map(|(_, peer)| PollFd::new(&peer.wire, PollFlags::IN)).collect();
            poll(&mut waits, Instant::now() + RECHECK);
            for id in followers.iter().map(|(id, _)| **id).collect::<Vec<_>>() {
                if self.peers.read(id) == [Command::Stay] {
                    return Parting::Stay;
                }
            }
        }
    }
}

/// Kills and removes what the job in `folder` left when its supervisor died.
pub(crate) fn sweep(folder: &JobFolder, owner: Option<&Identity>) {
    let Some(traces) = folder.traces() else { return };
    let mark = [api::supervisor::VARIABLE.as_bytes(), b"=", folder.socket().as_os_str().as_bytes()].concat();
    let left = || match traces.cgroup.exists() {
        true => traces.cgroup.processes(),
        false => processes::family(|status| processes::has_variable(status.pid, &mark)),
    };
    while !left().is_empty() {
        traces.cgroup.kill();
        processes::signal(libc::SIGKILL, left);
        std::thread::sleep(RECHECK);
    }
    traces.cgroup.remove();
    if let Some(removal) = owner.and_then(|owner| Errand::remove_tmp(owner, &traces.tmp)) {
        removal.wait(BRIEFLY);
    }
    let _ = std::fs::remove_dir(&traces.tmp);
}
