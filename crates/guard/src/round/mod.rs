//! The facts of one round: what was observed on every machine, joined with the jobs and the bookings.

mod gpu;
mod harmless;
mod rights;

use std::collections::{HashMap, HashSet};
use std::sync::MutexGuard;

use bookings::Occupancy;
use config::Settings;
use context::notices::Deduplication;
use linux::gpus::{DriverState, NvmlState};
use linux::guard::Process;
use model::{
    Backend, Gpu, GpuId, GpuRef, Job, JobId, Memory, Node, NodeQueue, Notice, Span, Time, UsageSample,
    WallClock,
};
use store::{Store, StoreResult};

use crate::machine::{GpuMonitor, Observation, ObservedProcess};
use crate::parts::GuardParts;

pub(crate) use self::gpu::{IdentifiedProcess, WatchedGpu};

/// Everything that the checks of one round work from.
pub(crate) struct Round<'a> {
    pub parts: &'a GuardParts,
    pub settings: &'a Settings,
    pub gpu_monitor: GpuMonitor<'a>,
    /// The time at which the round began, in the site's time zone.
    pub clock: WallClock,
    pub occupancy: Occupancy,
    /// The GPUs of all the machines. Each machine's GPUs are next to each other.
    pub gpus: Vec<WatchedGpu<'a>>,
    /// The problems of the observed machines whose driver fails.
    pub driver_problems: Vec<DriverProblem<'a>>,
    /// The latest time at which the next round must begin.
    pub next_round: Time,
    /// The position of each GPU in `gpus`.
    gpu_positions: HashMap<&'a GpuId, usize>,
    /// The position of each job in `occupancy.running`.
    job_positions: HashMap<JobId, usize>,
    /// The names of the machines for which the round has an observation.
    observed_machines: HashSet<&'a str>,
}

/// A fault of a whole machine's GPU driver.
pub(crate) struct DriverProblem<'a> {
    pub node: &'a Node,
    pub description: String,
    /// What the fault means for jobs, in words for the administrators.
    pub consequence: &'static str,
}

impl<'a> DriverProblem<'a> {
    /// Returns the problem with a machine's driver, if there is one. Where Rota runs the queue itself, a CUDA
    /// that doesn't start is not reported here, because it pauses the queue.
    fn find(node: &'a Node, driver: &DriverState) -> Option<Self> {
        match (&driver.nvml, &driver.cuda_error) {
            (NvmlState::Failing(why), _) => Some(Self {
                node,
                description: format!("the GPU driver {why}, so Rota can't read the GPUs"),
                consequence: "Jobs start only on GPUs that no other process has open, and Rota does not end \
                    processes that use a GPU without permission.\n\
                    If nvidia-smi also fails, reboot the machine.",
            }),
            (_, Some(why)) if node.queue != NodeQueue::Embedded => Some(Self {
                node,
                description: format!("CUDA does not start: {why}"),
                consequence: "GPU jobs on that machine fail until this is fixed.",
            }),
            _ => None,
        }
    }
}

impl<'a> Round<'a> {
    /// Begins a round that has no machines yet.
    pub fn new(
        parts: &'a GuardParts,
        settings: &'a Settings,
        gpu_monitor: GpuMonitor<'a>,
        occupancy: Occupancy,
        clock: WallClock,
    ) -> Self {
        let running = occupancy.running.iter().enumerate();
        let job_positions = running.map(|(position, job)| (job.id, position)).collect();
        Self {
            parts,
            settings,
            gpu_monitor,
            next_round: clock.now + settings.guard.interval,
            clock,
            occupancy,
            gpus: Vec::new(),
            driver_problems: Vec::new(),
            gpu_positions: HashMap::new(),
            job_positions,
            observed_machines: HashSet::new(),
        }
    }

    /// Adds a machine, with its latest observation and the time of that observation. The state of a GPU is
    /// unknown if there is no observation, or if the observation leaves the GPU out.
    pub fn add_machine(&mut self, node: &'a Node, latest: Option<(Time, Observation)>) {
        if latest.is_some() {
            self.observed_machines.insert(&node.name);
        }
        let (observed_at, observation) = latest.unwrap_or_default();
        self.driver_problems.extend(DriverProblem::find(node, &observation.driver));
        self.add_job_usage(node, observed_at, &observation.usage);
        let mut readings = observation.gpus.into_iter();
        for gpu in &node.gpus {
            let (sample, processes) = readings.next().unwrap_or_default();
            let processes = processes.map(|processes| self.identify(gpu, processes));
            self.gpu_positions.insert(&gpu.id, self.gpus.len());
            self.gpus.push(WatchedGpu { gpu, sample, processes });
        }
    }

    /// Adds the CPU time and the memory that jobs use on one machine to their totals. A machine is believed
    /// only about the jobs that run on it.
    fn add_job_usage(&mut self, node: &Node, observed_at: Time, usage: &[(JobId, Span, Memory)]) {
        for &(id, cpu, memory) in usage {
            let Some(&position) = self.job_positions.get(&id) else { continue };
            let job = &self.occupancy.running[position];
            if job.nodes().any(|name| name == node.name) {
                let sum = self.occupancy.usage.entry(id).or_default();
                *sum = UsageSample {
                    elapsed: job.elapsed(observed_at).max(sum.elapsed),
                    cpu: sum.cpu + cpu,
                    memory: sum.memory + memory,
                };
            }
        }
    }

    /// Works out by what right each of these processes is on the GPU.
    pub fn identify(&self, gpu: &Gpu, processes: Vec<ObservedProcess>) -> Vec<IdentifiedProcess> {
        rights::identify(gpu, processes, &self.settings.guard, &self.occupancy, self.now())
    }

    /// Returns the time at which the round began.
    pub fn now(&self) -> Time {
        self.clock.now
    }

    /// Locks the store.
    pub fn store(&self) -> MutexGuard<'a, Store> {
        self.parts.context.store()
    }

    pub fn gpu(&self, id: &GpuId) -> Option<&WatchedGpu<'a>> {
        self.gpus.get(*self.gpu_positions.get(id)?)
    }

    /// Returns the state of each of these GPUs. GPUs that the round doesn't cover are left out.
    pub fn watched<'b>(&'b self, gpus: &'b [GpuRef]) -> impl Iterator<Item = &'b WatchedGpu<'a>> + Clone {
        gpus.iter().filter_map(|gpu| self.gpu(&gpu.id))
    }

    /// Returns whether the round has an observation from every machine that the job runs on.
    pub fn has_observed(&self, job: &Job) -> bool {
        job.backend == Backend::Local || job.nodes().all(|name| self.observed_machines.contains(name))
    }

    /// Asks a process on the GPU's machine to end. With `kill`, it kills the process.
    pub fn end_process(&self, gpu: &Gpu, process: &Process, kill: bool) {
        match &gpu.node {
            Some(node) => self.parts.fleet.end_process(node, process, kill),
            None if kill => process.kill(),
            None => process.terminate(),
        }
    }

    /// Stores a notice and has it delivered.
    pub fn post(&self, notice: &Notice, once: Option<Deduplication>) -> StoreResult<()> {
        self.parts.context.post(notice, once)
    }

    /// Makes the next round begin no later than `at`. A time that has passed is ignored.
    pub fn wake_at(&mut self, at: Time) {
        if at > self.now() {
            self.next_round = self.next_round.min(at);
        }
    }
}
