//! Setting up the cgroups under which one daemon's jobs live, and finding out what can be enforced there.

use model::text::join;
use model::{DeviceNumber, Enforcement, Failure, Kind, Memory, OrFail};

use super::systemd::Units;
use super::{Cgroup, CgroupFolder, Controller, children, mounts};
use crate::bpf::{self, AttachFlag};
use crate::system_files::read;
use crate::{machine, namespaces, user};

/// The child cgroup for a process that had to leave a v2 cgroup, so that controllers could be enabled there.
const LEAF: &str = "rota-leaf";
const JOBS: &str = "jobs";

/// The cgroups that one daemon uses for its jobs and their supervisors.
#[derive(Debug, Default)]
pub struct DaemonCgroups {
    /// The parent of each job's cgroup.
    pub jobs: Cgroup,
    /// The cgroup that a supervisor moves to, so that it outlives the daemon's service.
    pub supervisors: Cgroup,
    pub enforcement: Enforcement,
    /// Whether each job can have its own `/dev/shm`.
    pub has_namespaces: bool,
    units: Option<Units>,
}

impl DaemonCgroups {
    /// Finds or makes the cgroups of the daemon with this `instance` name. This never fails: whatever cannot
    /// be set up is described in [`Self::enforcement`].
    pub fn prepare(instance: &str) -> Self {
        let mut home = Self::default();
        if !user::is_root() {
            home.enforcement.shortfall = Some("the Rota daemon does not run as root".into());
            return home;
        }
        let mut problems = Vec::new();
        if machine::has_systemd() {
            match Units::ensure(instance) {
                Ok(units) => home.units = Some(units),
                Err(problem) => problems.push(problem),
            }
        }
        // The jobs' cgroup goes below that of systemd's unit for them, or else below the daemon's own.
        let unit_pid = home.units.as_ref().map(|units| units.jobs);
        let anchor = unit_pid.unwrap_or_else(std::process::id);
        let name = if unit_pid.is_some() { JOBS.into() } else { format!("rota-{instance}") };

        let mut bases = mounts::of_process(&anchor.to_string());
        for base in bases.iter_mut().filter(|base| base.dir.ends_with(LEAF)) {
            base.dir.pop();
        }
        // Cgroup v2 accounts for CPU time by itself, so v1's `cpuacct` is not needed beside it.
        let has_v2 = bases.iter().any(|base| base.v2);
        for base in bases.iter().filter(|base| base.v2 || !base.controllers.is_empty()) {
            if !(has_v2 && base.controllers == [Controller::Cpuacct]) {
                let folder = if base.v2 {
                    create_in_v2(base, &name, anchor, &mut problems)
                } else {
                    create_in_v1(base, &name)
                };
                match folder {
                    Ok(folder) => home.jobs.folders.push(folder),
                    Err(problem) => problems.push(problem),
                }
            }
        }
        if let Err(problem) = home.try_device_rules() {
            problems.push(problem);
        }
        match namespaces::check_support() {
            Ok(()) => home.has_namespaces = true,
            Err(problem) => problems.push(problem),
        }
        if let Some(units) = &home.units {
            home.supervisors.folders = mounts::of_process(&units.supervisors.to_string());
            home.supervisors.folders.retain(mounts::is_used_by_systemd);
        }
        home.enforcement = enforcement(&home.jobs, &problems);
        home
    }

    /// Removes the cgroups and stops their units, unless a job still has a cgroup.
    pub fn release_if_idle(&self) -> Result<(), Failure> {
        if self.jobs.folders.iter().any(|folder| children(&folder.dir).next().is_some()) {
            return Ok(());
        }
        self.jobs.remove();
        match &self.units {
            Some(units) => units.stop(),
            None => Ok(()),
        }
    }

    /// Returns the name of the job cgroup that the process is in.
    pub fn job_of(&self, pid: i32) -> Option<String> {
        let jobs = &self.jobs.listing_folder()?.dir;
        let own = mounts::of_process(&pid.to_string());
        Some(
            own.iter().find_map(|folder| folder.dir.strip_prefix(jobs).ok())?.iter().next()?.to_str()?.into(),
        )
    }

    /// Attaches a program that allows every device to the jobs' cgroup. It overrides the fence there.
    pub fn exempt_from_fence(&self) -> Result<(), Failure> {
        let Some(CgroupFolder { dir, .. }) = self.jobs.unified() else { return Ok(()) };
        bpf::attach(dir, "rota_jobs", &bpf::verdict(true), AttachFlag::AllowOverride)
            .or_cannot(|| format!("allow the processes in {} to use GPUs", dir.display()))
    }

    /// Returns whether the jobs are in the v2 cgroup `dir` or below it.
    pub fn is_under(&self, dir: &std::path::Path) -> bool {
        self.jobs.unified().is_some_and(|folder| folder.dir.starts_with(dir))
    }

    /// Finds out whether device programs can be attached in the v2 hierarchy, and if so records that it has
    /// the devices controller. No file says that, so this attaches a program to a trial cgroup.
    fn try_device_rules(&mut self) -> Result<(), Failure> {
        if self.jobs.with(Controller::Devices).is_some() {
            return Ok(());
        }
        let Some(unified) = self.jobs.unified() else { return Ok(()) };
        let trial = Cgroup {
            folders: vec![CgroupFolder { controllers: vec![Controller::Devices], ..unified.child("trial") }],
        };
        let tried = trial
            .create()
            .and_then(|()| trial.deny(&[DeviceNumber { major: crate::gpus::NVIDIA_MAJOR, minor: 0 }]));
        trial.remove();
        tried?;
        for folder in self.jobs.folders.iter_mut().filter(|folder| folder.v2) {
            folder.controllers.push(Controller::Devices);
        }
        Ok(())
    }
}

/// Makes the jobs' cgroup below `base`, in a v1 hierarchy.
fn create_in_v1(base: &CgroupFolder, name: &str) -> Result<CgroupFolder, Failure> {
    let folder = base.child(name);
    folder.create()?;
    // A cpuset admits no process until both of these files are filled in. With `clone_children`, each child
    // gets copies of them.
    if folder.has(Controller::Cpuset) {
        for file in ["cpuset.cpus", "cpuset.mems"] {
            folder.write(file, base.read(file).unwrap_or_default())?;
        }
        folder.write("cgroup.clone_children", 1)?;
    }
    // Kernels before Linux 5.11 can have this setting off, and a job's memory limit then does not cover its
    // steps.
    if folder.read("memory.use_hierarchy").as_deref() == Some("0") {
        folder.write("memory.use_hierarchy", 1)?;
    }
    Ok(folder)
}

/// Makes the jobs' cgroup below `base` in the v2 hierarchy, and enables the controllers that are on offer.
/// The process `anchor` is first moved out of `base`, if it is the only one there.
fn create_in_v2(
    base: &CgroupFolder,
    name: &str,
    anchor: u32,
    problems: &mut Vec<Failure>,
) -> Result<CgroupFolder, Failure> {
    let mut folder = base.child(name);
    folder.create()?;
    let offered = base.read("cgroup.controllers").unwrap_or_default();
    let wanted = Controller::ALL
        .into_iter()
        .filter(|controller| offered.split(' ').any(|name| name == controller.name()));
    let wanted: Vec<Controller> = wanted.collect();
    if wanted.is_empty() {
        return Ok(folder);
    }
    // Only the root cgroup, which has no `cgroup.type`, may both hold processes and enable controllers.
    let is_root = !base.dir.join("cgroup.type").exists();
    let residents = if is_root { String::new() } else { base.read("cgroup.procs").unwrap_or_default() };
    if residents == anchor.to_string() {
        let leaf = base.child(LEAF);
        leaf.create().and_then(|()| leaf.write("cgroup.procs", anchor))?;
    } else if !residents.is_empty() {
        let message = format!(
            "Rota can't limit jobs, because the Rota daemon shares its cgroup (its group of processes), {}, \
             with other programs",
            base.dir.display()
        );
        problems.push(Failure::new(Kind::System, message).hint(
            "start the daemon in its own cgroup, for example as a service with `sudo systemctl start rota`",
        ));
        return Ok(folder);
    }
    for controller in wanted {
        let enable =
            |folder: &CgroupFolder| folder.write("cgroup.subtree_control", format!("+{}", controller.name()));
        match enable(base).and_then(|()| enable(&folder)) {
            Ok(()) => folder.controllers.push(controller),
            Err(problem) => problems.push(problem),
        }
    }
    Ok(folder)
}

/// Describes what the jobs' cgroup can enforce, and why it cannot enforce the rest.
fn enforcement(jobs: &Cgroup, problems: &[Failure]) -> Enforcement {
    let has = |controller| jobs.with(controller).is_some();
    let version = if jobs.folders.iter().all(|folder| folder.v2) { "cgroup v2" } else { "cgroup v1" };
    let mut enforcement = Enforcement {
        mechanism: jobs.exists().then(|| version.into()),
        gpus: has(Controller::Devices),
        memory: has(Controller::Memory),
        cpus: has(Controller::Cpuset) && has(Controller::Cpu),
        processes: has(Controller::Pids),
        shortfall: (!problems.is_empty()).then(|| join(problems, "; ")),
    };
    if machine::is_wsl() {
        enforcement.gpus = false;
        enforcement
            .shortfall
            .get_or_insert_with(|| "under WSL2, all GPUs share one device file, /dev/dxg".into());
    }
    if !(enforcement.gpus && enforcement.memory && enforcement.cpus && enforcement.processes) {
        enforcement
            .shortfall
            .get_or_insert_with(|| "the kernel does not offer the required cgroup controller here".into());
    }
    enforcement
}

/// Returns the lowest memory limit on this process's own cgroups and their ancestors, such as a container's
/// limit.
pub fn own_memory_limit() -> Option<Memory> {
    let own = mounts::of_process("self");
    let dirs = own.iter().flat_map(|folder| folder.dir.ancestors());
    let files = dirs.flat_map(|dir| [dir.join("memory.max"), dir.join("memory.limit_in_bytes")]);
    let limits = files.filter_map(|file| read(file)?.parse().ok());
    limits.min().map(Memory::from_bytes)
}
