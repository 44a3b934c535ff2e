//! The state of the site, its machines and its GPUs.

use model::{ClusterStatus, Gpu, GpuProcess, GpuRight, GuardMode, PciePath, Throttle, Time, Vendor};
use schemars::JsonSchema;
use serde::Serialize;

use super::Timestamp;
use crate::machines::{self, Load};

/// The state of the site.
#[derive(Serialize, JsonSchema)]
pub struct Status {
    /// The site's name.
    pub cluster: String,
    /// The version of Rota that the daemon runs.
    pub version: String,
    /// The name of the external scheduler, such as Slurm. It is null if Rota runs the queue itself.
    pub scheduler: Option<String>,
    /// This is set while the external scheduler is not responding, so that the other fields may be out of
    /// date.
    pub stale: Option<Staleness>,
    /// The name of the server, which is the machine that the daemon runs on.
    pub node: String,
    /// The machines that are shown.
    pub nodes: Vec<Machine>,
    /// The GPUs of the machines that are shown.
    pub gpus: Vec<GpuStatus>,
    /// The total CPUs of the machines that are shown.
    pub cpus: Capacity,
    /// The total main memory of the machines that are shown, in MiB.
    pub memory_mib: Capacity,
    /// The guard on the server.
    pub guard: Guard,
    /// The limits that are enforced for jobs on the server.
    pub enforced: Confinement,
    /// The number of jobs that are running.
    pub running: usize,
    /// The number of jobs that are waiting.
    pub waiting: u64,
    /// The reason that an administrator gave for draining the queue.
    pub drained: Option<String>,
    /// The fault that has paused the whole queue.
    pub paused: Option<Outage>,
    /// The administrators' current announcements.
    pub announcements: Vec<String>,
    /// The time zone in which the site reads and shows times.
    pub time_zone: String,
}

impl Status {
    /// Describes the site, with only the machines in `shown`.
    pub fn new(cluster: &ClusterStatus, shown: &[ClusterStatus], now: Time) -> Self {
        let load = Load::of(shown);
        Self {
            cluster: cluster.site.name.clone(),
            version: cluster.version.clone(),
            scheduler: cluster.abilities.scheduler_name.clone(),
            stale: cluster
                .stale
                .as_ref()
                .map(|(why, since)| Staleness { why: why.clone(), since: Timestamp::of_event(*since) }),
            node: cluster.site.node.name.clone(),
            nodes: shown.iter().map(Machine::new).collect(),
            gpus: machines::gpus(shown).map(|(machine, gpu)| GpuStatus::new(machine, gpu)).collect(),
            cpus: Capacity::cpus(&load),
            memory_mib: Capacity::memory(&load),
            guard: Guard::new(cluster),
            enforced: Confinement::new(cluster),
            running: cluster.running.len(),
            waiting: cluster.waiting,
            drained: cluster.drain.as_ref().map(|drain| drain.reason.clone()),
            paused: cluster.outages.iter().find(|outage| outage.gpu.is_none()).map(Outage::from),
            announcements: cluster.announcements(now).map(String::from).collect(),
            time_zone: cluster.site.time_zone.clone(),
        }
    }
}

/// The reason why the state of the site may be out of date.
#[derive(Serialize, JsonSchema)]
pub struct Staleness {
    /// A text that says why the external scheduler could not be queried.
    pub why: String,
    /// The time since which the state has not been updated.
    pub since: Timestamp,
}

/// One machine of the site.
#[derive(Serialize, JsonSchema)]
pub struct Machine {
    /// The machine's name at this site.
    pub name: String,
    /// The host name to use for SSH.
    pub host: String,
    /// The queue that starts jobs on the machine is `rota`, `slurm` or `none`.
    pub queue: &'static str,
    /// The connection to the machine is `up`, `unreachable`, or `unwatched` if the machine does not run `rota
    /// node`.
    pub contact: &'static str,
    /// The reason why the machine accepts no new jobs.
    pub closed: Option<String>,
    /// The machine's CPUs.
    pub cpus: Capacity,
    /// The machine's main memory, in MiB.
    pub memory_mib: Capacity,
    /// The guard on the machine.
    pub guard: Guard,
    /// The limits that are enforced for jobs on the machine.
    pub enforced: Confinement,
}

impl Machine {
    pub fn new(machine: &ClusterStatus) -> Self {
        let node = &machine.site.node;
        let load = Load::of(std::slice::from_ref(machine));
        Self {
            name: node.name.clone(),
            host: node.host.clone(),
            queue: machines::queue_name(node),
            contact: machines::contact_name(machine.contact),
            closed: machine.closed.as_ref().map(|(why, _)| why.clone()),
            cpus: Capacity::cpus(&load),
            memory_mib: Capacity::memory(&load),
            guard: Guard::new(machine),
            enforced: Confinement::new(machine),
        }
    }
}

/// The total amount of a resource, and the amount that is allocated to jobs.
#[derive(Serialize, JsonSchema)]
pub struct Capacity {
    /// The total amount that is available to jobs.
    pub total: u64,
    /// The amount that is allocated to running jobs.
    pub used: u64,
}

impl Capacity {
    fn cpus(load: &Load) -> Self {
        Self { total: load.cpus.into(), used: load.cpus_in_use.into() }
    }

    fn memory(load: &Load) -> Self {
        Self { total: load.memory.0, used: load.memory_in_use.0 }
    }
}

/// What the guard does about processes outside jobs.
#[derive(Serialize, JsonSchema)]
pub struct Guard {
    /// The guard's mode is `watch`, `fence` or `evict`.
    #[schemars(with = "String")]
    pub mode: GuardMode,
    /// This is true if the fence is active. The fence makes the kernel stop SSH logins from opening GPUs that
    /// their users may not use.
    pub fenced: bool,
    /// This is true if the fence lets SSH logins open free GPUs.
    pub open_unbooked: bool,
    /// The only cgroup that is guarded. It is null if the whole machine is guarded.
    pub cgroup: Option<String>,
    /// The current resource limits for SSH logins, in plain words.
    pub login_caps: Option<String>,
    /// Each entry names something that is configured but not in effect, and says why.
    pub shortfalls: Vec<String>,
}

impl Guard {
    fn new(machine: &ClusterStatus) -> Self {
        let guard = &machine.guard;
        Self {
            mode: guard.mode,
            fenced: guard.fenced,
            open_unbooked: guard.open_unbooked,
            cgroup: guard.scope.clone(),
            login_caps: guard.caps.clone(),
            shortfalls: guard.shortfalls.clone(),
        }
    }
}

/// The limits that the kernel enforces for jobs.
#[derive(Serialize, JsonSchema)]
pub struct Confinement {
    /// The mechanism that confines jobs, such as `cgroup v2`. It is null if jobs are not confined.
    pub by: Option<String>,
    /// This is true if a job can open only its own GPUs.
    pub gpus: bool,
    /// This is true if a job cannot use more memory than it was given.
    pub memory: bool,
    /// This is true if a job can use only its own CPUs.
    pub cpus: bool,
    /// This is true if the number of a job's processes is limited.
    pub processes: bool,
    /// A text that says why a limit is not enforced, and how to fix that.
    pub shortfall: Option<String>,
}

impl Confinement {
    fn new(machine: &ClusterStatus) -> Self {
        let enforcement = &machine.enforcement;
        Self {
            by: enforcement.mechanism.clone(),
            gpus: enforcement.gpus,
            memory: enforcement.memory,
            cpus: enforcement.cpus,
            processes: enforcement.processes,
            shortfall: enforcement.shortfall.clone(),
        }
    }
}

/// A fault that keeps a GPU, or the whole queue, out of service.
#[derive(Serialize, JsonSchema)]
pub struct Outage {
    /// A text that says what is wrong.
    pub why: String,
    /// The time at which the outage started.
    pub since: Timestamp,
    /// A text that says what will end the outage.
    pub until: String,
}

impl From<&model::Outage> for Outage {
    fn from(outage: &model::Outage) -> Self {
        Self {
            why: outage.fault.to_string(),
            since: Timestamp::of_event(outage.since),
            until: outage.describe_end(),
        }
    }
}

/// One GPU, who is using it, and its latest measurements.
#[derive(Serialize, JsonSchema)]
pub struct GpuStatus {
    /// The machine that the GPU is in.
    pub node: String,
    /// The GPU's number on its machine.
    pub index: u32,
    /// The GPU's id, which does not change after a reboot. It is usually the UUID.
    pub id: String,
    /// The GPU's type, such as `a100`.
    pub r#type: String,
    /// The model's name, as the driver gives it.
    pub model: String,
    /// The GPU's memory, in MiB.
    pub memory_mib: Option<u64>,
    /// There is a link for each other physical GPU of the same machine and vendor. The list is empty if the
    /// driver does not report links.
    pub links: Vec<GpuLink>,
    /// This is true if the GPU is simulated.
    pub simulated: bool,
    /// The id of the job that is using the GPU. If several jobs share the GPU, this is the job that may run
    /// until the latest time.
    pub job: Option<u32>,
    /// The name of the user who owns the job in `job`.
    pub user: Option<String>,
    /// The time at which the job in `job` reaches its time limit.
    pub until: Option<Timestamp>,
    /// The ids of all the jobs on the GPU.
    pub jobs: Vec<u32>,
    /// The shards that the GPU is divided into. The total is 0 if the GPU is not shared.
    pub shards: Capacity,
    /// The GPU's current booking.
    pub booking: Option<CurrentBooking>,
    /// The fault that keeps the GPU out of service.
    pub out_of_service: Option<Outage>,
    /// The GPU's temperature, in degrees Celsius.
    pub celsius: Option<u32>,
    /// The reason why the GPU is slowed down is `heat` or `power_supply`.
    #[schemars(with = "Option<String>")]
    pub throttled_by: Option<Throttle>,
    /// The energy that the GPU has used since the driver was loaded, in joules.
    pub joules: Option<u64>,
    /// The power that the GPU uses, in watts.
    pub watts: Option<u32>,
    /// The percentage of the time in which the GPU is busy.
    pub busy_percent: Option<u32>,
    /// The GPU's memory that is in use, in MiB.
    pub used_memory_mib: Option<u64>,
    /// The processes on the GPU. This is null if the driver does not report processes.
    pub processes: Option<Vec<Process>>,
}

impl GpuStatus {
    fn new(machine: &ClusterStatus, gpu: &Gpu) -> Self {
        let job = machine.occupant(gpu);
        let reading = machine.guard.reading(&gpu.id);
        let whole_cards = machine.site.node.gpus.iter().filter(|other| !other.hardware.is_slice);
        let processes = reading.and_then(|reading| reading.processes.as_ref());
        Self {
            node: machine.site.node.name.clone(),
            index: gpu.index,
            id: gpu.id.0.clone(),
            r#type: gpu.kind.clone(),
            model: gpu.model.clone(),
            memory_mib: gpu.memory.map(|memory| memory.0),
            links: whole_cards.filter_map(|other| GpuLink::between(gpu, other)).collect(),
            simulated: gpu.vendor == Vendor::Simulated,
            job: job.map(|job| job.id.0),
            user: job.map(|job| job.owner.name.clone()),
            until: job.and_then(|job| Timestamp::new(job.ends_at()?)),
            jobs: machine.jobs_on(gpu).map(|job| job.id.0).collect(),
            shards: Capacity { total: gpu.shards.into(), used: machine.shards_in_use(gpu).into() },
            booking: machine.booking(gpu).map(|booking| CurrentBooking {
                id: booking.id.0,
                holder: booking.holder.to_string(),
                until: Timestamp::new(booking.period.until),
            }),
            out_of_service: machine.outage(gpu).map(Outage::from),
            celsius: reading.and_then(|reading| Some(reading.temperature?.celsius)),
            throttled_by: reading.and_then(|reading| reading.throttle),
            joules: reading.and_then(|reading| Some(reading.millijoules? / 1000)),
            watts: reading.and_then(|reading| reading.watts),
            busy_percent: reading.and_then(|reading| reading.percent),
            used_memory_mib: reading.and_then(|reading| Some(reading.memory?.0)),
            processes: processes.map(|processes| processes.iter().map(Process::from).collect()),
        }
    }
}

/// The connection from one GPU to another in the same machine.
#[derive(Serialize, JsonSchema)]
pub struct GpuLink {
    /// The other GPU's number.
    pub gpu: u32,
    /// The number of NVLinks between the two GPUs. For AMD GPUs, it is the number of XGMI links.
    pub nvlinks: u8,
    /// The PCIe path between the two GPUs. From the shortest to the longest, it is `one_switch`,
    /// `several_switches`, `host_bridge`, `numa_node` or `system`.
    #[schemars(with = "Option<String>")]
    pub pcie: Option<PciePath>,
}

impl GpuLink {
    fn between(gpu: &Gpu, other: &Gpu) -> Option<Self> {
        let connection = gpu.hardware.connection_to(&other.hardware)?;
        Some(Self { gpu: other.index, nvlinks: connection.fast_links, pcie: connection.pcie })
    }
}

/// The current booking of a GPU.
#[derive(Serialize, JsonSchema)]
pub struct CurrentBooking {
    /// The booking's id.
    pub id: u32,
    /// The booking's owner, which is a user, a group, or maintenance.
    pub holder: String,
    /// The time at which the booking ends.
    pub until: Option<Timestamp>,
}

/// A process that has a GPU open.
#[derive(Serialize, JsonSchema)]
pub struct Process {
    /// The process id.
    pub pid: i32,
    /// The person who started the process. For a container or `sudo`, this is not the user that the process
    /// runs as.
    pub user: String,
    /// The program's name.
    pub program: String,
    /// The command line, for the owner and the administrators. Other people see only the program's name.
    pub command: String,
    /// The name of the container that the process runs in.
    pub container: Option<String>,
    /// The percentage of the time in which the process keeps the GPU busy.
    pub busy_percent: Option<u32>,
    /// The GPU memory that the process uses, in MiB.
    pub gpu_memory_mib: Option<u64>,
    /// The reason why the process may use the GPU is `job`, `booking`, `harmless`, `guest` (the GPU is free)
    /// or `earlier`. The value is `stray` if the process may not use the GPU.
    pub right: &'static str,
    /// The id of the job that allows the process to use the GPU.
    pub job: Option<u32>,
    /// The id of the booking that allows the process to use the GPU.
    pub booking: Option<u32>,
    /// The time at which the guard will end the process.
    pub evict_at: Option<Timestamp>,
}

impl From<&GpuProcess> for Process {
    fn from(process: &GpuProcess) -> Self {
        Self {
            pid: process.pid,
            user: process.owner.name.clone(),
            program: process.program.clone(),
            command: process.command.clone(),
            container: process.container.clone(),
            busy_percent: process.percent,
            gpu_memory_mib: process.gpu_memory.map(|memory| memory.0),
            right: match process.right {
                GpuRight::Job(_) => "job",
                GpuRight::Booking(_) => "booking",
                GpuRight::Harmless => "harmless",
                GpuRight::Guest => "guest",
                GpuRight::Preexisting => "earlier",
                GpuRight::Stray => "stray",
            },
            job: if let GpuRight::Job(job) = process.right { Some(job.0) } else { None },
            booking: if let GpuRight::Booking(booking) = process.right { Some(booking.0) } else { None },
            evict_at: process.evict_at.and_then(Timestamp::new),
        }
    }
}
