//! The snapshot that every decision is made from.

use std::collections::{BTreeMap, BTreeSet};

use model::{
    Booking, CudaProcess, Failure, GpuId, Job, JobAssociation, JobId, Memory, Node, Outage, PauseMethod,
    Period, Site, Span, Time, UserRef, WallClock, WarningSignal,
};

use crate::Ledger;
use crate::gpu_set::GpuSet;
use crate::resources::Resources;
use crate::timeline::Timeline;

/// A job that should have ended already is expected to end within this time.
const OVERDUE_ALLOWANCE: Span = Span::seconds(1);

/// The number of coming bookings that a plan takes in, if those reach far enough ahead.
const PLANNED_BOOKINGS: usize = 150;

/// A process outside any job that keeps a GPU busy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutsideProcess {
    pub gpu: GpuId,
    pub owner: UserRef,
    /// The main memory that the process uses.
    pub memory: Memory,
    /// The shards that it has, if it stands for a job on a node that has only a part of the GPU.
    pub shards: Option<u8>,
    /// Whether it stands for a job in a node's own queue. Only the daemon's queue needs to hear of those.
    pub is_in_node_queue: bool,
}

impl OutsideProcess {
    /// Returns a process that keeps the whole GPU busy.
    pub fn new(gpu: GpuId, owner: UserRef, memory: Memory) -> Self {
        Self { gpu, owner, memory, shards: None, is_in_node_queue: false }
    }
}

/// What the guard last saw on the GPUs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GpuObservation {
    pub outside_processes: Vec<OutsideProcess>,
    /// The GPUs whose processes the guard could list.
    pub observed_gpus: BTreeSet<GpuId>,
    /// The running jobs that could be paused, by their ids and attempts. It is empty unless the express lane
    /// is on.
    pub pausable_jobs: BTreeMap<(JobId, u32), PausableJob>,
    /// The version of NVIDIA's driver. It is filled in only while the express lane is on.
    pub driver_version: Option<String>,
}

/// What was last measured of a job that could be paused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PausableJob {
    /// The main memory that the job really uses.
    pub memory: Memory,
    /// The least memory that any of the job's GPUs has free, if another job could use it.
    pub free_gpu_memory: Option<Memory>,
    /// The job's process, if it has only one on one whole GPU of NVIDIA's.
    pub only_process: Option<CudaProcess>,
    /// Whether the job would save its work at its signal.
    pub can_save: bool,
    /// Whether the job stood still while this was measured, so that it can't have grown since.
    pub was_frozen: bool,
}

/// The rules of another scheduler, which decide who may use its machines.
pub trait ExternalRules: Sync {
    /// Fails if the holder's jobs could not use the booking on `node`. `others` are the holder's bookings
    /// that overlap it.
    fn check(&self, booking: &Booking, node: &Node, others: &[&Booking]) -> Result<(), Failure>;
}

/// The settings, the jobs and the GPUs of the site at one moment, seen from one of its machines.
#[derive(Clone)]
pub struct Snapshot<'a> {
    pub site: &'a Site,
    /// The machine that the snapshot is about. Jobs are planned only on the daemon's own machine.
    pub node: &'a Node,
    pub clock: WallClock,
    /// The jobs that run on that machine.
    pub running: Vec<&'a Job>,
    /// The jobs that run on the other machines.
    pub running_elsewhere: Vec<&'a Job>,
    /// The waiting jobs that only resources hold back, in any order.
    pub queue: Vec<&'a Job>,
    pub observation: &'a GpuObservation,
    pub ledger: &'a Ledger,
    pub outages: &'a [Outage],
    /// Whether a test has shown that GPU memory can be swapped out and back with this machine's driver.
    pub can_swap: bool,
    /// The only machines on which a booking that names none may be put. An empty list allows all.
    pub allowed_machines: &'a [String],
    pub external_rules: Option<&'a dyn ExternalRules>,
}

impl<'a> Snapshot<'a> {
    pub fn now(&self) -> Time {
        self.clock.now
    }

    /// Returns the snapshot with `job` in place of its present record, or added if it has none.
    pub fn with_job<'b>(&self, job: &'b Job) -> Snapshot<'b>
    where
        'a: 'b,
    {
        let mut snapshot: Snapshot<'b> = self.clone();
        let jobs = if job.is_running() { &mut snapshot.running } else { &mut snapshot.queue };
        jobs.retain(|other| other.id != job.id);
        jobs.push(job);
        snapshot
    }

    /// Returns the snapshot of the same moment on another of the site's machines.
    pub fn on_node(&self, node: &'a Node) -> Self {
        if node.name == self.node.name {
            return self.clone();
        }
        let (running, elsewhere) =
            self.all_running().partition(|job| job.nodes().any(|name| name == node.name));
        Self {
            node,
            running,
            running_elsewhere: elsewhere,
            queue: Vec::new(),
            clock: self.clock.clone(),
            ..*self
        }
    }

    /// Returns the running jobs of every machine.
    pub fn all_running(&self) -> impl Iterator<Item = &'a Job> + Clone {
        self.running.iter().chain(&self.running_elsewhere).copied()
    }

    /// Returns whether the booking is on the snapshot's machine.
    pub(crate) fn has_booking(&self, booking: &Booking) -> bool {
        booking.node == self.node.name
            || (self.node.name == self.site.node.name
                && self.site.node_named(&booking.node).name == self.node.name)
    }

    pub(crate) fn association<'b>(&self, job: &'b Job) -> JobAssociation<'b> {
        JobAssociation::of(job, self.site)
    }

    pub(crate) fn out_of_service(&self) -> GpuSet {
        GpuSet::of(self.node, |gpu| self.outage_of(&gpu.id).is_some())
    }

    /// Returns the outage that keeps this GPU out of service.
    pub(crate) fn outage_of(&self, gpu: &model::GpuId) -> Option<&Outage> {
        self.outages.iter().find(|outage| outage.affects(gpu))
    }

    /// Returns the running jobs that have a claim on the timeline. Borrowers have none, because they make
    /// way.
    pub(crate) fn non_borrowers(&self) -> impl Iterator<Item = &'a Job> {
        self.running.iter().copied().filter(|job| !job.is_borrower())
    }

    /// Returns the period from now until a running job is sure to be gone.
    pub(crate) fn occupied_period(&self, job: &Job) -> Period {
        let at_limit = job.ends_at().unwrap_or_default() + self.site.kill_wait;
        let saving = job.pause().filter(|pause| pause.method == PauseMethod::Save);
        let until = saving.map_or(at_limit, |pause| at_limit.min(pause.period.from + self.time_to_save(job)));
        Period { from: self.now(), until: until.max(self.now() + OVERDUE_ALLOWANCE) }
    }

    /// Returns the longest time from the signal to save until the job is gone.
    pub(crate) fn time_to_save(&self, job: &Job) -> Span {
        job.warning().map_or(Span::ZERO, |warning| warning.lead) + self.site.kill_wait
    }

    /// Returns what a running job has on the snapshot's machine. The CPUs and the memory that a paused job
    /// has lent to a short one still count as the paused job's.
    pub(crate) fn held_by(&self, job: &Job) -> Resources {
        let gpus = GpuSet::of(self.node, |gpu| job.has_gpu(&gpu.id));
        let (mut cpus, mut memory) = job.share_of_each_node();
        for lent in job.lenders().iter().filter(|lent| self.paused_jobs().any(|lender| lender.id == lent.job))
        {
            cpus = cpus.saturating_sub(lent.cpus);
            memory = memory - lent.memory;
        }
        if let Some(pause) = job.pause() {
            memory = memory.max(pause.memory);
        }
        Resources::new(self.node, if has_own_cpus(job) { cpus } else { 0 }, memory, gpus, job.shards())
    }

    pub(crate) fn paused_jobs(&self) -> impl Iterator<Item = &'a Job> {
        self.running.iter().copied().filter(|job| job.is_paused())
    }

    /// Returns the cores that running jobs keep from other jobs.
    pub(crate) fn busy_cores(&self) -> BTreeSet<u32> {
        let runs = self.running.iter().filter(|job| has_own_cpus(job)).filter_map(|job| job.run());
        runs.flat_map(|run| run.allocation.cores.iter().copied()).collect()
    }

    /// Returns the timeline on which waiting jobs are planned: that of the running jobs and these confirmed
    /// bookings, without the GPUs that are out of service and without what processes outside the queue have.
    /// Beyond the horizon, and where jobs run only in bookings, it has nothing but bookings.
    ///
    /// `latest_decision` is the latest start of any claim that the caller will act on now.
    pub(crate) fn usable_timeline<'b>(
        &self,
        bookings: impl IntoIterator<Item = &'b Booking>,
        latest_decision: Time,
    ) -> Timeline<'b> {
        let node = &self.site.node;
        let is_to_come = |booking: &&Booking| booking.period.until > self.now() && self.has_booking(booking);
        let mut bookings = Vec::from_iter(bookings.into_iter().filter(is_to_come));
        let horizon = self.horizon(&bookings, latest_decision);
        if let Some(horizon) = horizon {
            let names = BTreeSet::from_iter(self.queue.iter().flat_map(|job| &job.spec.request.reservation));
            bookings.retain(|booking| {
                booking.period.from < horizon || names.iter().any(|name| booking.is_named_by(name))
            });
        }
        let mut timeline = self.timeline(bookings);
        // Nobody knows when a process outside the queue will end.
        let onwards = Period::onwards(self.now());
        for outside_process in &self.observation.outside_processes {
            let gpus = GpuSet::of(node, |gpu| gpu.id == outside_process.gpu);
            let taken = Resources::new(node, 0, outside_process.memory, gpus, outside_process.shards);
            timeline.claim(onwards, &timeline.access(outside_process.owner.uid), taken);
        }
        let out_of_service = Resources::new(node, 0, Memory(0), self.out_of_service(), None);
        timeline.claim(onwards, &Default::default(), out_of_service);
        if self.site.only_in_bookings {
            timeline.close_common_supply(self.now());
        }
        if let Some(horizon) = horizon {
            timeline.close_common_supply(horizon);
            timeline.has_horizon = true;
        }
        timeline
    }

    /// Returns the time beyond which no start is planned, if there are too many bookings to plan around all.
    ///
    /// A job that starts at `latest_decision` can delay only a job that is due before its end. So the horizon
    /// lies at least twice the longest time limit after that, and no start that matters lies beyond it.
    fn horizon(&self, bookings: &[&Booking], latest_decision: Time) -> Option<Time> {
        if bookings.len() <= PLANNED_BOOKINGS || self.site.only_in_bookings {
            return None;
        }
        let mut starts = Vec::from_iter(bookings.iter().map(|booking| booking.period.from));
        let (_, first_left_out, _) = starts.select_nth_unstable(PLANNED_BOOKINGS);
        let limits = self.queue.iter().map(|job| job.resources.time_limit + self.site.kill_wait);
        let longest = limits.max().unwrap_or(Span::SECOND);
        Some((*first_left_out).max(latest_decision + longest + longest))
    }

    /// Returns the waiting jobs that have waited long enough for their start to be protected, the oldest
    /// first. The first of them that has a start in sight is the protected one.
    pub(crate) fn long_waiting(&self) -> Vec<&'a Job> {
        let waited = |job: &Job| self.now().since(job.eligible_at().unwrap_or(Time::NEVER));
        let mut jobs = self.queue.clone();
        jobs.retain(|job| waited(job) >= self.site.rules.protect_after);
        jobs.sort_by_key(|job| job.eligible_at());
        jobs
    }

    /// Returns the GPUs that processes outside any job keep busy.
    pub(crate) fn gpus_used_outside_jobs(&self) -> GpuSet {
        GpuSet::of(self.node, |gpu| {
            self.observation.outside_processes.iter().any(|outside_process| outside_process.gpu == gpu.id)
        })
    }

    /// Returns the timeline of the running jobs and these bookings, which must be confirmed.
    pub(crate) fn timeline<'b>(&self, bookings: impl IntoIterator<Item = &'b Booking>) -> Timeline<'b> {
        let mut timeline = Timeline::new(
            self.now(),
            self.node,
            bookings.into_iter().filter(|booking| self.has_booking(booking)),
        );
        for job in self.non_borrowers() {
            let (period, access) = (self.occupied_period(job), timeline.access(job.owner.uid));
            let mut held = self.held_by(job);
            // Either job may end early and leave the loan to the other, so it comes out of nobody's booking.
            for (short, lent) in self.lent_by(job) {
                let away = self.occupied_period(short);
                timeline.claim(away, &Default::default(), lent);
                timeline.claim(
                    Period { from: away.until, until: period.until.max(away.until) },
                    &access,
                    lent,
                );
                held = held.without(lent);
            }
            timeline.claim(period, &access, held);
        }
        timeline
    }

    /// Returns the short jobs that run in a paused job's room, each with the CPUs and memory lent to it.
    fn lent_by(&self, job: &Job) -> Vec<(&'a Job, Resources)> {
        if !job.is_paused() {
            return Vec::new();
        }
        let loan_to = |short: &&'a Job| {
            let lent = short.lenders().iter().find(|lent| lent.job == job.id)?;
            Some((*short, Resources::new(self.node, lent.cpus, lent.memory, GpuSet::default(), None)))
        };
        self.running.iter().filter_map(loan_to).collect()
    }
}

/// Returns whether a running job keeps its CPUs from other jobs. It doesn't while an administrator has
/// suspended it, or if it only shares the CPUs of others.
fn has_own_cpus(job: &Job) -> bool {
    job.pause().is_none_or(|pause| pause.method != PauseMethod::Suspend)
        && job.express().is_none_or(|express| !express.shares_cpus)
}

/// Returns the shorter time limit with which a job that resumes leaves before the maintenance `window`, or
/// else as soon as it can save its work. Returns `None` if the job needs no shorter limit.
pub(crate) fn limit_before_maintenance(snapshot: &Snapshot, job: &Job, window: &Booking) -> Option<Span> {
    let is_in_the_way = snapshot.occupied_period(job).overlaps(window.period)
        && (window.cpus > 0 || window.gpus.iter().any(|gpu| job.has_gpu(&gpu.id)));
    if !is_in_the_way || job.spec.resume.is_none() {
        return None;
    }
    let started = job.time_after_running(Span::ZERO)?;
    let in_time = (window.period.from - snapshot.site.kill_wait).since(started);
    let soonest = job.elapsed(snapshot.now());
    let lead =
        job.spec.warning.unwrap_or(WarningSignal::to_resume(in_time.max(soonest))).lead.max(Span::SECOND);
    Some(in_time.max(soonest + lead)).filter(|limit| *limit < job.resources.time_limit)
}
