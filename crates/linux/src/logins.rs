//! Finding and ending a user's processes outside jobs: their logins, and whatever those or cron have started.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use model::text::count;
use model::{Failure, Kind, Uid, UserRef};

use crate::guard::GuardScope;
use crate::processes::{self, Status};
use crate::slurm;
use crate::system_files::{field, read};
use crate::user::{self, SubordinateIds};

/// How long the processes get to end after SIGTERM, and then how long after SIGKILL.
const TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// One user's processes outside jobs, within the guarded part of the machine.
pub struct Logins<'a> {
    member: &'a UserRef,
    scope: &'a GuardScope,
    /// The uids that the user's rootless containers run under.
    subordinates: Vec<RangeInclusive<u32>>,
}

impl<'a> Logins<'a> {
    pub fn of(member: &'a UserRef, scope: &'a GuardScope) -> Self {
        Self { member, scope, subordinates: SubordinateIds::read().of(member).collect() }
    }

    /// Returns the processes that are alive at this moment.
    pub fn pids(&self) -> BTreeSet<i32> {
        let theirs = processes::all_pids()
            .filter(|pid| real_uid(*pid).is_some_and(|uid| self.is_theirs(uid)))
            .filter(|pid| Status::of(*pid).is_some() && self.scope.contains(*pid));
        let mut pids = BTreeSet::from_iter(theirs.filter(|pid| !was_started_by_rota(*pid)));
        if !pids.is_empty() {
            let jobs = slurm::Jobs::find();
            pids.retain(|pid| jobs.of(*pid).is_none() || is_adopted_login(*pid));
        }
        pids
    }

    /// Asks the processes to end, as a lost connection would, and kills those that stay. Fails if some
    /// survive even that.
    pub fn end(&self) -> Result<(), Failure> {
        for signal in [libc::SIGHUP, libc::SIGTERM, libc::SIGCONT] {
            processes::signal(signal, || self.pids());
        }
        if self.await_end(|| ()) || self.await_end(|| processes::signal(libc::SIGKILL, || self.pids())) {
            return Ok(());
        }
        let left = count(self.pids().len(), "program");
        Err(Failure::new(
            Kind::System,
            format!("Rota tried to stop {}'s programs, but {left} did not end", self.member.name),
        )
        .hint("the programs may be waiting for a disk or a GPU; Rota will try again"))
    }

    /// Returns whether all the processes ended within [`TIMEOUT`]. Calls `each_time` before each pause.
    fn await_end(&self, each_time: impl Fn()) -> bool {
        let deadline = Instant::now() + TIMEOUT;
        while !self.pids().is_empty() {
            if Instant::now() > deadline {
                return false;
            }
            each_time();
            std::thread::sleep(POLL_INTERVAL);
        }
        true
    }

    fn is_theirs(&self, uid: Uid) -> bool {
        let is_subordinate =
            || self.subordinates.iter().any(|range| range.contains(&uid.0)) && user::name_of(uid).is_none();
        !user::is_system(uid) && (uid == self.member.uid || is_subordinate())
    }
}

fn real_uid(pid: i32) -> Option<Uid> {
    Some(Uid(field(&read(format!("/proc/{pid}/status"))?, "Uid:")? as u32))
}

/// Returns whether the process descends from a job's supervisor or from this daemon. No process can escape
/// from under a supervisor, because a supervisor adopts its orphans.
fn was_started_by_rota(pid: i32) -> bool {
    let own = std::process::id() as i32;
    let mut ancestors = std::iter::successors(Status::of(pid), |status| Status::of(status.parent)).skip(1);
    ancestors.any(|status| {
        let is_supervisor = status.name == "rota-supervisor" && real_uid(status.pid) == Some(Uid::ROOT);
        // As a container's first process, the daemon is the ancestor of everything.
        is_supervisor || (status.pid == own && own != 1)
    })
}

/// Returns whether the process belongs to an SSH login that `pam_slurm_adopt` has put into a job.
fn is_adopted_login(pid: i32) -> bool {
    read(format!("/proc/{pid}/cgroup")).is_some_and(|memberships| memberships.contains("/step_extern"))
}
