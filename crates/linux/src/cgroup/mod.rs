//! Control groups, of either version or of both at once.
//!
//! A [`Cgroup`] is one folder in each hierarchy that Rota uses. Each operation goes to the hierarchy that has
//! the controller for it, so v1, v2 and hybrid machines share the same code.

mod freezer;
mod home;
mod limits;
mod mounts;
pub(crate) mod systemd;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use model::{Failure, OrFail, StepId};
use serde::{Deserialize, Serialize};

pub use home::{DaemonCgroups, own_memory_limit};
pub use limits::{CpuTime, Limits};
pub(crate) use mounts::{unified_of, unified_root};

use crate::processes;
use crate::system_files::read;

/// How long a cgroup's removal waits for processes that are on their way out.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Controller {
    #[serde(rename = "memory")]
    Memory,
    #[serde(rename = "cpu")]
    Cpu,
    #[serde(rename = "cpuacct")]
    Cpuacct,
    #[serde(rename = "cpuset")]
    Cpuset,
    #[serde(rename = "pids")]
    Pids,
    #[serde(rename = "devices")]
    Devices,
}

impl Controller {
    const ALL: [Self; 6] = [Self::Memory, Self::Cpu, Self::Cpuacct, Self::Cpuset, Self::Pids, Self::Devices];

    fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Cpu => "cpu",
            Self::Cpuacct => "cpuacct",
            Self::Cpuset => "cpuset",
            Self::Pids => "pids",
            Self::Devices => "devices",
        }
    }
}

/// A cgroup's folder in one hierarchy, with the controllers that can be used there.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct CgroupFolder {
    #[serde(rename = "dir")]
    dir: PathBuf,
    #[serde(rename = "v2")]
    v2: bool,
    #[serde(rename = "controllers")]
    controllers: Vec<Controller>,
}

impl CgroupFolder {
    fn has(&self, controller: Controller) -> bool {
        self.controllers.contains(&controller)
    }

    fn read(&self, file: &str) -> Option<String> {
        read(self.dir.join(file))
    }

    fn write(&self, file: &str, value: impl ToString) -> Result<(), Failure> {
        let path = self.dir.join(file);
        let value = value.to_string();
        let written =
            File::options().write(true).open(&path).and_then(|mut file| file.write_all(value.as_bytes()));
        written.or_cannot(|| format!("write {value} to {}", path.display()))
    }

    fn child(&self, name: &str) -> Self {
        Self { dir: self.dir.join(name), ..self.clone() }
    }

    fn create(&self) -> Result<(), Failure> {
        match fs::create_dir(&self.dir) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            made => made.or_cannot(|| format!("create the cgroup {}", self.dir.display())),
        }
    }
}

/// One cgroup, as its folder in each hierarchy. It may have no folder at all, as for a daemon that is not
/// root, and every operation then does nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cgroup {
    #[serde(rename = "branches")]
    folders: Vec<CgroupFolder>,
}

/// The cgroups of one step of a job.
pub struct StepCgroups {
    /// All the folders that the step's tasks enter, some of which are the job's own.
    pub all: Cgroup,
    /// The folders that belong to the step alone.
    pub own: Cgroup,
}

impl Cgroup {
    /// Returns whether the cgroup has a folder in any hierarchy. This does not look at the file system.
    pub fn exists(&self) -> bool {
        !self.folders.is_empty()
    }

    /// Returns the child with this name, without making it.
    pub fn child(&self, name: &str) -> Self {
        Self { folders: self.folders.iter().map(|folder| folder.child(name)).collect() }
    }

    pub fn parent(&self) -> Self {
        let mut parent = self.clone();
        for folder in &mut parent.folders {
            folder.dir.pop();
        }
        parent
    }

    /// Returns the cgroups for one step of this job, without making them. The step gets a child in the
    /// hierarchies where steps are measured or their processes are listed, and shares the job's folder in the
    /// others.
    pub fn step(&self, id: StepId) -> StepCgroups {
        let listing_folder = self.listing_folder().map(|folder| &folder.dir);
        let is_own = |folder: &&CgroupFolder| {
            Some(&folder.dir) == listing_folder
                || folder.has(Controller::Memory)
                || folder.has(Controller::Cpuacct)
        };
        let own = Self { folders: self.folders.iter().filter(is_own).cloned().collect() }
            .child(&format!("step-{id}"));
        let shared = self.folders.iter().filter(|folder| !is_own(folder));
        let all = Self { folders: own.folders.iter().chain(shared).cloned().collect() };
        StepCgroups { all, own }
    }

    pub fn create(&self) -> Result<(), Failure> {
        self.folders.iter().try_for_each(CgroupFolder::create)
    }

    /// Removes the cgroup and its children, unless processes are still in them.
    pub fn remove(&self) {
        fn remove_tree(dir: &Path) -> std::io::Result<()> {
            match fs::remove_dir(dir) {
                Err(error) if error.kind() == ErrorKind::ResourceBusy => {
                    for child in children(dir) {
                        let _ = remove_tree(&child);
                    }
                    fs::remove_dir(dir)
                }
                removed => removed,
            }
        }
        let deadline = Instant::now() + EXIT_TIMEOUT;
        for folder in &self.folders {
            // The kernel stops listing a process as soon as it begins to exit, but keeps the cgroup busy
            // until the exit is complete.
            while remove_tree(&folder.dir).is_err_and(|error| error.kind() == ErrorKind::ResourceBusy)
                && self.processes().is_empty()
                && Instant::now() < deadline
            {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
    }

    /// Waits until the cgroup's exiting processes are completely gone, by removing it from one hierarchy.
    pub fn await_exits(&self) {
        Self { folders: self.listing_folder().into_iter().cloned().collect() }.remove();
    }

    /// Opens the v2 folder, in which `clone3` can start a process. That is far quicker than moving one there.
    pub fn unified_dir(&self) -> Option<File> {
        File::open(&self.unified()?.dir).ok()
    }

    /// Moves the calling process, which must have one thread, into the cgroup. If `started_in_v2` is set, the
    /// process is in the v2 folder already.
    pub fn enter(&self, started_in_v2: bool) -> Result<(), Failure> {
        // In v1, moving only the calling thread avoids the global lock that moving a process takes.
        let mut folders = self.folders.iter().filter(|folder| !(folder.v2 && started_in_v2));
        folders.try_for_each(|folder| folder.write(if folder.v2 { "cgroup.procs" } else { "tasks" }, 0))
    }

    /// Returns the processes in the cgroup and in its children.
    pub fn processes(&self) -> BTreeSet<i32> {
        fn collect(dir: &Path, pids: &mut BTreeSet<i32>) {
            let listed = read(dir.join("cgroup.procs")).unwrap_or_default();
            pids.extend(listed.lines().filter_map(|line| line.parse::<i32>().ok()).filter(|pid| *pid > 0));
            for child in children(dir) {
                collect(&child, pids);
            }
        }
        let mut pids = BTreeSet::new();
        if let Some(folder) = self.listing_folder() {
            collect(&folder.dir, &mut pids);
        }
        pids
    }

    /// Sends SIGKILL to every process in the cgroup. Cgroup v1 and kernels before Linux 5.14 have no
    /// `cgroup.kill`, so the caller must repeat this until the cgroup is empty.
    pub fn kill(&self) {
        if self.unified().is_some_and(|folder| folder.write("cgroup.kill", 1).is_ok()) {
            return;
        }
        // With forks failing, each round leaves fewer processes than the last.
        if let Some(folder) = self.with(Controller::Pids) {
            let _ = folder.write("pids.max", 0);
        }
        processes::signal(libc::SIGKILL, || self.processes());
    }

    /// Returns the folder in the hierarchy that has this controller.
    fn with(&self, controller: Controller) -> Option<&CgroupFolder> {
        self.folders.iter().find(|folder| folder.has(controller))
    }

    fn unified(&self) -> Option<&CgroupFolder> {
        self.folders.iter().find(|folder| folder.v2)
    }

    /// Returns the folder in the hierarchy from which the cgroup's processes are listed.
    fn listing_folder(&self) -> Option<&CgroupFolder> {
        self.unified().or(self.with(Controller::Pids)).or(self.folders.first())
    }
}

fn children(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}
