//! The guard as the rest of the daemon sees it, and the thread that makes its rounds.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use config::{EvictWhen, Settings};
use context::Notify;
use linux::clock::ClockWatch;
use linux::gpus::{NvmlState, Sensor};
use linux::threads::{lock, spawn};
use model::{
    ClockStep, ClusterStatus, Failure, GpuId, GpuReading, GuardView, Job, JobId, Node, Profile, Span, Time,
};
use store::{StoreError, StoreResult};

use crate::checks::{AppActivity, Checks, Samples};
use crate::machine::{
    EnforcementSpec, FenceReconciler, GpuMonitor, HardwareChanges, Observation, installed_at,
};
use crate::parts::GuardParts;
use crate::round::{Round, WatchedGpu};

/// How long a request waits for the guard to make a round.
const ROUND_TIMEOUT: Span = Span::seconds(30);
/// How long the guard waits after a round has panicked, unless something wakes it.
const RETRY_AFTER_PANIC: Span = Span::minutes(5);
/// The shortest time between two tests of CUDA that failing jobs have caused.
const MIN_CUDA_RETEST_INTERVAL: Span = Span::seconds(3);

/// Watches the GPUs of the whole site, and enforces who may use them.
pub struct Guard {
    parts: GuardParts,
    /// The machine's uptime when Rota first ran on it.
    installed_at: Span,
    fence: Mutex<FenceReconciler>,
    samples: Mutex<Samples>,
    app_activity: Mutex<AppActivity>,
    forced_reads: Mutex<ForcedReads>,
    /// The latest readings, by the machine's name. This machine's key is `None`.
    readings: Mutex<HashMap<Option<String>, Vec<GpuReading>>>,
    /// What is wrong with a machine's driver, by the machine's name.
    driver_problems: Mutex<HashMap<String, String>>,
    /// Notified at the end of each complete round.
    round_finished: Notify,
}

/// The GPUs that are read even if they are out of service, to see whether they can come back. The two lists
/// have the same effect. They differ only in when a GPU leaves them.
struct ForcedReads {
    /// This machine's GPUs that have not been read since the daemon started, as a reboot may have repaired
    /// them. A GPU leaves the list when it has been read.
    until_first_read: Vec<GpuId>,
    /// The GPUs that a request is putting back into service. A GPU leaves the list when that request is done.
    until_request_ends: Vec<GpuId>,
}

impl ForcedReads {
    fn all(&self) -> Vec<GpuId> {
        self.until_request_ends.iter().chain(&self.until_first_read).cloned().collect()
    }
}

/// What the guard's thread keeps from one round to the next.
#[derive(Default)]
struct ThreadState {
    /// Whether a round has been completed, so that the scheduler knows who is on the GPUs.
    has_completed_round: bool,
    cuda_retested_at: Time,
    hardware_changes: HardwareChanges,
    clock: ClockWatch,
    checks: Checks,
}

impl Guard {
    /// Starts the guard. It completes its first round before it returns, so that no job starts on a GPU that
    /// is in use or broken.
    pub fn start(parts: GuardParts) -> Result<Arc<Self>, Failure> {
        let context = parts.context.clone();
        let installed_at = installed_at(&context.store()).map_err(StoreError::failure)?;
        let fence = FenceReconciler::new(&context.store(), EnforcementSpec::default())
            .map_err(StoreError::failure)?;
        let forced_reads = ForcedReads {
            until_first_read: context.settings().site.node.gpus.iter().map(|gpu| gpu.id.clone()).collect(),
            until_request_ends: Vec::new(),
        };
        let mut sensor = Sensor::new(move || context.guard_wakeup.notify());
        let guard = Arc::new(Self {
            parts,
            installed_at,
            fence: Mutex::new(fence),
            samples: Mutex::default(),
            app_activity: Mutex::default(),
            forced_reads: Mutex::new(forced_reads),
            readings: Mutex::default(),
            driver_problems: Mutex::default(),
            round_finished: Notify::default(),
        });
        let mut state = ThreadState::default();
        let mut next_round = Time(0);
        while !state.has_completed_round {
            next_round = guard.round(&mut sensor, &mut state);
        }
        let in_thread = guard.clone();
        spawn("guard", move || in_thread.run(sensor, state, next_round))?;
        Ok(guard)
    }

    /// Adds to a description of the site how each machine is guarded, and what is on its GPUs.
    pub fn describe(&self, cluster: &mut ClusterStatus) {
        let settings = self.parts.context.settings();
        cluster.guard = lock(&self.fence).view(&settings);
        self.parts.fleet.describe(cluster);
        let readings = lock(&self.readings);
        let driver_problems = lock(&self.driver_problems);
        let complete = |view: &mut GuardView, name: &str, readings_key: Option<String>| {
            view.shortfalls.extend(driver_problems.get(name).cloned());
            view.evicts_at_handover_only = settings.guard.evict_when == EvictWhen::Handover;
            view.readings = readings.get(&readings_key).cloned().unwrap_or_default();
        };
        for (name, machine) in &mut cluster.machines {
            complete(&mut machine.guard, name, Some(name.clone()));
        }
        complete(&mut cluster.guard, &cluster.site.node.name, None);
    }

    /// Makes the fences and the caps agree with the bookings and the settings, on every machine that answers.
    /// Returns what this machine enforces.
    pub fn update_fence(&self) -> EnforcementSpec {
        // The lock is taken before the bookings are read, so that an older state can't overwrite a newer one.
        let mut fence = lock(&self.fence);
        let settings = self.parts.context.settings();
        let occupancy = self.parts.bookings.occupancy();
        let now = self.now();
        let forced_reads = lock(&self.forced_reads).all();
        let spec_for: &dyn Fn(&Node) -> EnforcementSpec =
            &|node| EnforcementSpec::for_node(node, &settings, &occupancy, &forced_reads, now);
        fence.spec = spec_for(&settings.site.node);
        fence.reconcile(&settings, self.parts.runtime.as_deref(), self.parts.context.shared_store());
        self.parts.fleet.send_specs(&settings.site.other_nodes, spec_for);
        fence.spec.clone()
    }

    /// Returns the profile of the job's present attempt, including the samples that are not in the store yet.
    pub fn profile(&self, job: &Job) -> StoreResult<Option<Profile>> {
        let unsaved = lock(&self.samples).profile(job);
        if unsaved.is_some() {
            return Ok(unsaved);
        }
        self.parts.context.store().profile(job.id, job.restarts)
    }

    /// Writes all samples that are only in memory to the store.
    pub fn save_samples(&self) -> StoreResult<()> {
        lock(&self.samples).save(&self.parts.context.store(), self.now())
    }

    /// Reads these GPUs even if they are out of service, and then calls `work`, which may put them back into
    /// service. So any remaining fault or process on them is known before a job can start there.
    pub fn after_reading<T>(&self, gpus: &[GpuId], work: impl FnOnce() -> T) -> T {
        lock(&self.forced_reads).until_request_ends.extend_from_slice(gpus);
        self.await_round();
        let result = work();
        lock(&self.forced_reads).until_request_ends.retain(|gpu| !gpus.contains(gpu));
        self.await_round();
        result
    }

    /// Records that an app is in use at this moment.
    pub fn note_activity(&self, app: JobId) {
        lock(&self.app_activity).insert(app, self.now());
    }

    /// Waits for a whole round that begins after this call. It gives up if the guard is stuck.
    pub fn await_round(&self) {
        let mut rounds_seen = 0;
        let deadline = self.now() + ROUND_TIMEOUT;
        self.round_finished.wait(&mut rounds_seen, Time(0));
        // The first round to finish may have begun before this call.
        let target = rounds_seen + 2;
        while rounds_seen < target && self.now() < deadline {
            self.parts.context.guard_wakeup.notify();
            self.round_finished.wait(&mut rounds_seen, deadline);
        }
    }

    fn now(&self) -> Time {
        self.parts.context.now()
    }

    fn gpu_monitor<'a>(&'a self, settings: &'a Settings) -> GpuMonitor<'a> {
        GpuMonitor {
            scope: &settings.guard.scope,
            runtime: self.parts.runtime.as_deref(),
            installed_at: self.installed_at,
        }
    }

    /// Makes rounds for as long as the daemon runs.
    fn run(&self, mut sensor: Sensor, mut state: ThreadState, mut next_round: Time) {
        let mut wakeups_seen = 0;
        loop {
            self.parts.context.guard_wakeup.wait(&mut wakeups_seen, next_round);
            next_round = catch_unwind(AssertUnwindSafe(|| self.round(&mut sensor, &mut state)))
                .unwrap_or_else(|_| self.now() + RETRY_AFTER_PANIC);
        }
    }

    /// Makes one round, and returns the time at which the next is due.
    fn round(&self, sensor: &mut Sensor, state: &mut ThreadState) -> Time {
        let spec = self.update_fence();
        let settings = &*self.parts.context.settings();
        self.retest_cuda_if_suspect(sensor, state);
        let gpus = &settings.site.node.gpus;
        let observation = match &self.parts.gpu_simulator {
            Some(simulator) => simulator.observe(gpus, &self.parts.engines.running_jobs(), self.now()),
            None => self.gpu_monitor(settings).observe(sensor, gpus, &spec),
        };
        let driver = observation.driver.clone();
        if state.hardware_changes.needs_discovery(settings, &spec, &observation) {
            self.discover_gpus();
        }

        let occupancy = self.parts.bookings.occupancy();
        let clock = settings.wall_clock(self.now());
        let clock_step = self.follow_clock(state);
        let mut round = Round::new(&self.parts, settings, self.gpu_monitor(settings), occupancy, clock);
        add_machines(&mut round, observation);
        // If maintenance has ended since the spec was made, the driver was left closed and there are no
        // readings.
        if spec.releases_driver && !round.occupancy.is_in_maintenance(&settings.site, round.now()) {
            return round.now();
        }

        state.checks.update_availability(&round, &driver, !state.has_completed_round);
        state.checks.review(&mut round, &self.samples, &self.app_activity, clock_step);
        self.publish_readings(&round);
        // The sensor has already waited for a driver that is starting, so the next round can begin at once.
        if driver.nvml == NvmlState::Starting {
            return round.now();
        }
        self.complete_round(&round, state);
        round.next_round
    }

    /// Has the sensor test CUDA again, if a job has failed soon after it started.
    fn retest_cuda_if_suspect(&self, sensor: &mut Sensor, state: &mut ThreadState) {
        if self.now() >= state.cuda_retested_at + MIN_CUDA_RETEST_INTERVAL
            && self.parts.context.is_cuda_suspect.swap(false, Ordering::SeqCst)
        {
            state.cuda_retested_at = self.now();
            sensor.suspect_cuda();
        }
    }

    fn discover_gpus(&self) {
        if let Err(failure) = self.parts.settings_manager.rediscover_gpus(&[]) {
            tracing::error!("cannot detect the GPUs again: {failure}");
        }
    }

    /// Returns the step that the clock has made since the last round, after adjusting all timers to it.
    fn follow_clock(&self, state: &mut ThreadState) -> Option<ClockStep> {
        let step = state.clock.step()?;
        state.clock.accept(step);
        state.checks.follow_clock(step);
        state.cuda_retested_at = Time::default();
        lock(&self.app_activity).clear();
        Some(step)
    }

    /// Keeps the round's readings and driver problems for [`Self::describe`].
    fn publish_readings(&self, round: &Round) {
        let machines = round.gpus.chunk_by(|a, b| a.gpu.node == b.gpu.node);
        *lock(&self.readings) = machines
            .map(|gpus| (gpus[0].gpu.node.clone(), gpus.iter().map(WatchedGpu::reading).collect()))
            .collect();
        let problems = round.driver_problems.iter();
        *lock(&self.driver_problems) =
            problems.map(|problem| (problem.node.name.clone(), problem.description.clone())).collect();
    }

    /// Records which GPUs have been read, and wakes the threads that wait for a round.
    fn complete_round(&self, round: &Round, state: &mut ThreadState) {
        let was_read = |id: &GpuId| round.gpu(id).is_some_and(|watched| watched.sample.is_present.is_some());
        lock(&self.forced_reads).until_first_read.retain(|id| !was_read(id));
        state.has_completed_round = true;
        self.round_finished.notify();
    }
}

/// Adds this machine to the round, and then every other machine that has joined with `rota node`.
fn add_machines(round: &mut Round, own_observation: Observation) {
    let site = &round.settings.site;
    round.add_machine(&site.node, Some((round.now(), own_observation)));
    let mut observations = round.parts.fleet.take_observations();
    for node in &site.other_nodes {
        if let Some(latest) = observations.remove(&node.name) {
            round.add_machine(node, latest);
        }
    }
}
