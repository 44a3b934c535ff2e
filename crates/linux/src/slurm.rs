//! A real Slurm's jobs on this machine: finding their processes, and exempting them from the fence.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use model::{Failure, JobId, Kind, Memory, OrFail, Span};

use crate::bpf::{self, AttachFlag};
use crate::cgroup;
use crate::guard::{GuardScope, fence};
use crate::processes::{self, Status};
use crate::system_files::{field, read};

/// Returns root's slurmd and slurmstepd processes. They are known by their executables, because anyone can
/// give a process such a name. On Debian those files' names end in `-wlm`.
fn daemons() -> impl Iterator<Item = i32> {
    processes::all_pids().filter(|pid| {
        let file = processes::executable(*pid).unwrap_or_default();
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        ["slurmd", "slurmstepd"].contains(&name.trim_end_matches("-wlm"))
            && read(format!("/proc/{pid}/status")).and_then(|status| field(&status, "Uid:")) == Some(0)
    })
}

/// A snapshot of Slurm's jobs that have a step on this machine.
#[derive(Default)]
pub struct Jobs {
    /// The job of each slurmstepd process.
    steps: BTreeMap<i32, JobId>,
    /// Each job's own cgroups, as lines of `/proc/PID/cgroup`. They are taken from slurmstepd, because their
    /// names alone prove nothing: users can make cgroups too, and newer releases of Slurm do not name them by
    /// the job's id.
    cgroups: Vec<(String, JobId)>,
}

impl Jobs {
    /// Searches `/proc` for the jobs.
    pub fn find() -> Self {
        let mut jobs = Self::default();
        for pid in daemons() {
            let title = read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            let id = title
                .strip_prefix("slurmstepd: [")
                .and_then(|rest| rest.split(['.', ']']).next()?.parse().ok());
            let Some(id) = id.map(JobId) else { continue };
            jobs.steps.insert(pid, id);
            for line in read(format!("/proc/{pid}/cgroup")).unwrap_or_default().lines() {
                let own = line
                    .split_once("/step_")
                    .map(|(job, _)| job)
                    .or(line.ends_with(&format!("/job_{id}")).then_some(line));
                jobs.cgroups.extend(own.map(|own| (format!("{own}/"), id)));
            }
        }
        jobs
    }

    /// Returns the job that the process belongs to.
    pub fn of(&self, pid: i32) -> Option<JobId> {
        if self.steps.is_empty() {
            return None;
        }
        let memberships = read(format!("/proc/{pid}/cgroup"))?;
        let by_cgroup =
            self.cgroups.iter().find(|(own, _)| memberships.lines().any(|line| line.starts_with(own)));
        // Without cgroups, Slurm itself finds a job's processes by their ancestry.
        let mut ancestors = std::iter::successors(Some(pid), |pid| {
            Some(Status::of(*pid)?.parent).filter(|parent| *parent > 1)
        });
        by_cgroup.map(|(_, id)| *id).or_else(|| ancestors.find_map(|pid| self.steps.get(&pid).copied()))
    }

    /// Returns the CPU time and the memory of each job's processes on this machine. The memory of slurmstepd
    /// is not counted.
    pub fn usage(&self) -> BTreeMap<JobId, (Span, Memory)> {
        let mut all = BTreeMap::<JobId, (Span, u64)>::new();
        for (pid, job) in processes::all_pids().filter_map(|pid| Some((pid, self.of(pid)?))) {
            let (cpu, bytes) = all.entry(job).or_default();
            *cpu = *cpu + processes::cpu_time(pid).unwrap_or_default();
            if !self.steps.contains_key(&pid) {
                *bytes += Status::of(pid).map_or(0, |status| status.resident_bytes);
            }
        }
        all.into_iter().map(|(job, (cpu, bytes))| (job, (cpu, Memory::from_bytes(bytes)))).collect()
    }
}

/// Returns the v2 cgroups under which Slurm starts jobs.
fn job_roots() -> BTreeSet<PathBuf> {
    let root = |dir: PathBuf| {
        let is_scope = |above: &&Path| above.to_string_lossy().ends_with("slurmstepd.scope");
        dir.ancestors().find(is_scope).map_or(dir.clone(), Path::to_owned)
    };
    daemons().filter_map(cgroup::unified_of).map(root).collect()
}

/// Returns whether Slurm starts jobs in this cgroup or below it.
pub fn is_under(cgroup: &Path) -> bool {
    job_roots().iter().any(|root| root.starts_with(cgroup))
}

/// Attaches a program that allows every device, unless the cgroup has a program already. It overrides the
/// fence, and Slurm's own programs below it override it in turn.
fn exempt(dir: &Path) -> Result<(), Failure> {
    let action = || format!("allow Slurm's jobs in {} to use GPUs", dir.display());
    if bpf::attached(dir).or_cannot(action)?.is_empty() {
        bpf::attach(dir, "rota_jobs", &bpf::verdict(true), AttachFlag::AllowOverride).or_cannot(action)
    } else {
        Ok(())
    }
}

/// Exempts Slurm's jobs from a fence on `scope`. Fails if that is impossible, because slurmd is in the fenced
/// cgroup itself.
pub fn exempt_from(scope: &GuardScope) -> Result<(), Failure> {
    let fenced = scope.dir()?;
    job_roots().iter().filter(|root| root.starts_with(&fenced)).try_for_each(|root| {
        if *root == fenced {
            Err(Failure::new(
                Kind::Unsupported,
                format!(
                    "Rota can't stop SSH sessions from using GPUs: slurmd runs directly in the cgroup {}, so \
                     Slurm's jobs would be blocked too",
                    root.display()
                ),
            )
            .hint("start slurmd in its own cgroup, for example with `sudo systemctl start slurmd`"))
        } else {
            exempt(root)
        }
    })
}

/// Exempts Slurm's jobs from whichever fence is above them. Slurm's prolog calls this, because a slurmd that
/// was just restarted has a new cgroup.
pub fn exempt_from_any() -> Result<(), Failure> {
    let is_fenced = |root: &&PathBuf| root.ancestors().skip(1).any(fence::is_on);
    job_roots().iter().filter(is_fenced).try_for_each(|root| exempt(root))
}

/// Keeps logind from deleting the shared memory of Slurm's jobs when their owner logs out. Those jobs use the
/// machine's `/dev/shm` and System V objects.
pub fn protect_shared_memory() -> Result<(), Failure> {
    if crate::user::is_root() { cgroup::systemd::keep_ipc_at_logout() } else { Ok(()) }
}

/// Returns whether the machine has only cgroup v2, so that Slurm confines jobs in the hierarchy that the
/// fence is in. If not, an SSH login that Slurm adopts stays under the fence.
pub fn is_unified() -> bool {
    Path::new("/sys/fs/cgroup/cgroup.controllers").exists()
}
