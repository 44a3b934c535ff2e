//! Making what a job runs in: its folder, script, cgroups and `TMPDIR`.
//!
//! The daemon makes these. Nothing runs in them until it hands them to a supervisor.

use std::fs::{DirBuilder, File};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, fchown, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;

use model::{Failure, Job, JobMode, Kind, OrFail, StepId, UnixUser};

use crate::folder::{CleanupRecord, JobFolder, MOUNTS, SCRIPT};
use linux::cgroup::{Cgroup, Limits};

/// The folder, socket, cgroups and `TMPDIR` of a job that is about to start. Dropping the sandbox removes
/// them, unless a supervisor has taken them over.
pub struct JobSandbox {
    pub(crate) cleanup_record: CleanupRecord,
    listener: UnixListener,
    tmp: File,
    remove_on_drop: RemoveOnDrop,
}

/// A sandbox as its supervisor receives it.
pub(crate) struct ReceivedSandbox {
    pub cleanup_record: CleanupRecord,
    pub listener: UnixListener,
    pub open_tmp: OwnedFd,
}

/// Removes the job's folder when dropped, and with it the cgroups and `TMPDIR`. It holds `None` once a
/// supervisor is responsible for them.
struct RemoveOnDrop(Option<JobFolder>);

impl Drop for RemoveOnDrop {
    fn drop(&mut self) {
        if let Some(folder) = &self.0 {
            folder.remove();
        }
    }
}

impl JobSandbox {
    /// Makes the sandbox for the job's current attempt. Its cgroup is a child of `cgroups`, and its `TMPDIR`
    /// is in `tmp_root`. Fails with [`Kind::Busy`] if processes of the same attempt are still alive.
    pub fn create(
        job: &Job,
        script: Option<&[u8]>,
        folder: JobFolder,
        cgroups: &Cgroup,
        limits: &Limits,
        tmp_root: &Path,
    ) -> Result<Self, Failure> {
        let suffix: String = std::iter::repeat_with(fastrand::alphanumeric).take(8).collect();
        let cleanup_record = CleanupRecord {
            cgroup: cgroups.child(&JobFolder::name(job)),
            tmp: tmp_root.join(format!("rota-{}-{suffix}", job.id)),
        };
        if !cleanup_record.cgroup.processes().is_empty() {
            let message = format!("processes from an earlier run of job {} are still running", job.label());
            return Err(Failure::new(Kind::Busy, message)
                .hint("if they do not end, ask an administrator to check the machine"));
        }
        let remove_on_drop = RemoveOnDrop(Some(folder.clone()));
        let listener = folder.create(job.owner.uid, &cleanup_record)?;
        if let Some(script) = script {
            folder.write_private_file(job.owner.uid, SCRIPT, script)?;
        }
        cleanup_record.cgroup.confine(limits)?;
        if job.spec.mode == JobMode::Batch {
            cleanup_record.cgroup.step(StepId::Batch).own.create()?;
        }
        let tmp = make_tmp(&cleanup_record.tmp, &job.owner)
            .or_cannot(|| format!("create {}", cleanup_record.tmp.display()))?;
        if job.is_app() {
            let link = folder.file(protocol::app::TMP_LINK);
            symlink(&cleanup_record.tmp, &link).or_cannot(|| format!("create {}", link.display()))?;
        }
        if !job.spec.software.mounts.is_empty() {
            let point = folder.file(MOUNTS);
            DirBuilder::new()
                .mode(0o700)
                .create(&point)
                .or_cannot(|| format!("create {}", point.display()))?;
        }
        Ok(Self { cleanup_record, listener, tmp, remove_on_drop })
    }

    /// Writes a file in the job's folder that only `owner` can read.
    pub fn write_private_file(&self, owner: &UnixUser, name: &str, content: &[u8]) -> Result<(), Failure> {
        match &self.remove_on_drop.0 {
            Some(folder) => folder.write_private_file(owner.uid, name, content),
            None => Ok(()),
        }
    }

    /// Returns copies of the job's listening socket and of its open `TMPDIR`, in that order.
    pub(crate) fn descriptors(&self) -> Result<Vec<OwnedFd>, Failure> {
        let copies =
            || std::io::Result::Ok(vec![self.listener.try_clone()?.into(), self.tmp.try_clone()?.into()]);
        copies().or_cannot(|| "pass the job's socket to its supervisor process")
    }

    /// Records that a supervisor has taken the sandbox over, so that nothing is removed when it is dropped.
    pub fn mark_handed_over(mut self) {
        self.remove_on_drop.0 = None;
    }
}

/// Makes the job's `TMPDIR`, gives it to `owner`, and returns it open. The name is new, and in a sticky
/// parent such as `/tmp` nobody can replace the folder before its owner changes.
fn make_tmp(path: &Path, owner: &UnixUser) -> std::io::Result<File> {
    DirBuilder::new().mode(0o700).create(path)?;
    let folder = File::open(path)?;
    fchown(&folder, Some(owner.uid.0), Some(owner.gid.0))?;
    Ok(folder)
}
