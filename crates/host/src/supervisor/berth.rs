//! A job's folder, script and cgroups. Nothing runs in them until a supervisor is handed them.

use std::os::unix::net::UnixListener;
use std::path::Path;

use model::{Failure, Job, Mode, OrFail, StepId};

use super::folder::{JobFolder, SCRIPT, SpareFolder, Traces};
use crate::cgroup::{Cgroup, Limits};

pub struct Berth {
    pub(crate) traces: Traces,
    listener: UnixListener,
    unused: Unused,
}

/// Clears a berth away if no supervisor takes it.
struct Unused(Option<JobFolder>);

impl Drop for Unused {
    fn drop(&mut self) {
        self.0.iter().for_each(JobFolder::remove);
    }
}

impl Berth {
    /// Its cgroup is a child of `cgroups`, and its `TMPDIR` will be in `tmp_root`.
    pub fn make(
        job: &Job,
        script: Option<&[u8]>,
        (folder, spare): (JobFolder, Option<SpareFolder>),
        (cgroups, limits): (&Cgroup, &Limits),
        tmp_root: &Path,
    ) -> Result<Self, Failure> {
        let suffix: String = std::iter::repeat_with(fastrand::alphanumeric).take(8).collect();
        let traces = Traces {
            cgroup: cgroups.child(&JobFolder::name(job)),
            tmp: tmp_root.join(format!("rota-{}-{suffix}", job.id)),
        };
        let unused = Unused(Some(folder.clone()));
        let listener = folder.create(job.owner.uid, spare, &traces)?;
        script.map_or(Ok(()), |script| folder.give(job.owner.uid, SCRIPT, script))?;
        traces.cgroup.confine(limits)?;
        if job.spec.mode == Mode::Batch {
            traces.cgroup.step(StepId::Batch).1.create()?;
        }
        Ok(Self { traces, listener, unused })
    }

    pub(crate) fn listener(&self) -> Result<UnixListener, Failure> {
        self.listener.try_clone().or_cannot(|| "hand the job's socket on")
    }

    /// For when a supervisor has been handed it.
    pub fn taken(mut self) {
        self.unused.0 = None;
    }
}
