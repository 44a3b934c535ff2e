//! Makes one pass over the queue: conservative backfill in order of priority.
//!
//! Each job either starts now or has its earliest start claimed on the timeline, so a later job can start
//! only where it delays no earlier one.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use model::{Allocation, Gpu, Holder, Job, JobId, Limit, LimitMetric, Period, Reason, Shortage, Span, Time};

use crate::budgets::Budgets;
use crate::candidate::{Candidate, Fit};
use crate::gpu_set::GpuSet;
use crate::ledger::association;
use crate::loans::{Loans, recalled_gpus};
use crate::placement::pick_cores;
use crate::resources::Resources;
use crate::snapshot::limit_before_maintenance;
use crate::timeline::Timeline;
use crate::{BookingCalendar, Ranking, Snapshot, Start, Wait, express, limits};

/// The most waiting jobs that are promised a start that later jobs cannot delay. The rest get a promise as
/// they move up.
const MAX_PROMISES: usize = 100;

/// The decisions of one pass.
#[derive(Debug, Default)]
pub struct Plan {
    pub ranking: Ranking,
    pub starts: Vec<Start>,
    pub waits: HashMap<JobId, Wait>,
    /// The borrowers that must leave.
    pub reclaims: Vec<JobId>,
    /// The running jobs that resume and are in the way of maintenance, each with the shorter time limit that
    /// ends it in time.
    pub shortened: Vec<(JobId, Span)>,
}

impl Plan {
    /// Returns the account and the name of each user who has a job that waits for other jobs.
    pub fn competing_users(&self, snapshot: &Snapshot) -> BTreeSet<(String, String)> {
        let competing =
            snapshot.queue.iter().filter(|job| self.waits.get(&job.id).is_some_and(Wait::waits_for_jobs));
        let users: BTreeSet<(&str, &str)> = competing.map(|job| association(snapshot.site, job)).collect();
        users.into_iter().map(|(account, user)| (account.into(), user.into())).collect()
    }
}

/// Decides which jobs start now, and why the others wait. `last_waits` come from the previous plan, so that a
/// job keeps the resources that borrowers are leaving for it.
pub fn plan(snapshot: &Snapshot, calendar: &BookingCalendar, last_waits: &HashMap<JobId, Wait>) -> Plan {
    run_pass(Pass::new(snapshot, calendar), calendar, last_waits)
}

/// Makes the same decisions as [`plan`], but works out no expected starts once nothing more can start.
pub(crate) fn plan_starts_only(
    snapshot: &Snapshot,
    calendar: &BookingCalendar,
    last_waits: &HashMap<JobId, Wait>,
) -> Plan {
    let needs_a_whole_gpu = |job: &&Job| !job.resources.gpus.is_empty() && job.resources.share.is_none();
    run_pass(
        Pass {
            skips_expected_starts: snapshot.queue.iter().all(needs_a_whole_gpu),
            ..Pass::new(snapshot, calendar)
        },
        calendar,
        last_waits,
    )
}

fn run_pass<'a>(
    mut pass: Pass<'a>,
    calendar: &'a BookingCalendar,
    last_waits: &HashMap<JobId, Wait>,
) -> Plan {
    let snapshot = pass.snapshot;
    let grace = snapshot.site.rules.grace;
    let lent = calendar.lent(snapshot);
    pass.loans.reclaim_gpus(recalled_gpus(snapshot, calendar.confirmed(), lent, grace));
    let mut ranking = Ranking::new(snapshot, &[]);
    let mut queue = snapshot.queue.clone();
    ranking.sort(snapshot, &mut queue);
    queue.retain(|job| !pass.serve_in_saved_room(job));
    let is_contested = queue.iter().any(|job| job.owner.uid != queue[0].owner.uid);
    let mut next = 0;
    while let Some(job) = queue.get(next).copied() {
        let wait = pass.consider(job);
        // An array stays at the head for as long as its tasks start.
        if wait.is_some() || pass.tasks_left(job) == 0 {
            next += 1;
        }
        match wait {
            Some(wait) => {
                pass.plan.waits.insert(job.id, wait);
            }
            // Each start counts against its owner at once, or one user would take every free GPU.
            None if is_contested => {
                ranking = Ranking::new(snapshot, &pass.starting);
                ranking.sort(snapshot, &mut queue[next..]);
            }
            None => {}
        }
    }
    pass.start_placed(last_waits);
    // A loan should last at least as long as it takes to end, so nothing is lent that is wanted back that
    // soon.
    let unbooked =
        GpuSet::EVERY - recalled_gpus(snapshot, calendar.confirmed(), GpuSet::default(), grace + grace);
    pass.lend(lent - recalled_gpus(snapshot, calendar.confirmed(), lent, grace + grace), unbooked);
    let mut position = 1;
    for job in queue {
        let tasks_left = pass.tasks_left(job);
        if let Some(wait) = pass.plan.waits.get_mut(&job.id) {
            wait.position = position;
            position += tasks_left.max(1);
        }
    }

    for (job, wait) in &mut pass.plan.waits {
        if let Some(at) = express::room_made_at(snapshot, *job) {
            wait.reason = Reason::MakingRoom;
            wait.expected_start = Some(at);
        }
    }

    let windows = calendar
        .confirmed()
        .filter(|booking| booking.holder == Holder::Maintenance && snapshot.has_booking(booking));
    let mut cuts: Vec<_> = windows
        .flat_map(|window| {
            snapshot
                .non_borrowers()
                .filter_map(|job| Some((job.id, limit_before_maintenance(snapshot, job, window)?)))
        })
        .collect();
    cuts.sort();
    cuts.dedup_by_key(|(job, _)| *job);
    Plan { ranking, reclaims: pass.loans.reclaims, shortened: cuts, ..pass.plan }
}

/// A job's turn under a limit, which later jobs must not take.
struct Turn<'a> {
    job: &'a Job,
    limit: Limit,
    starts_at: Time,
}

/// The working state of one pass over the queue.
struct Pass<'a> {
    snapshot: &'a Snapshot<'a>,
    timeline: Timeline<'a>,
    budgets: Budgets<'a>,
    /// The timeline without the starts that are promised to waiting jobs.
    committed: Timeline<'a>,
    loans: Loans<'a>,
    /// What is idle or only borrowed, less what is in `placed`.
    idle_or_borrowed: Resources,
    /// The starts that the timeline allows, though borrowers may still be in their way.
    placed: Vec<(Start, Resources)>,
    /// A record for each start of this pass. These count towards limits.
    starting: Vec<&'a Job>,
    busy_cores: BTreeSet<u32>,
    /// The number of tasks of each array that run or are about to.
    active_tasks: HashMap<JobId, u32>,
    /// The partitions in which a job has had to wait.
    partitions_with_waits: Vec<&'a str>,
    /// The waiting jobs whose starts are claimed on the timeline, each with that start and its GPUs.
    claims: Vec<(JobId, Time, GpuSet)>,
    /// The waiting jobs that could run on a loan.
    would_borrow: Vec<Candidate<'a>>,
    /// The first job that each limit holds back.
    turns: Vec<Turn<'a>>,
    /// The number of starts that have been promised so far.
    promises: usize,
    /// Whether to skip working out expected starts once every GPU is taken.
    skips_expected_starts: bool,
    plan: Plan,
}

impl<'a> Pass<'a> {
    fn new(snapshot: &'a Snapshot<'a>, calendar: &'a BookingCalendar) -> Self {
        let timeline = snapshot.usable_timeline(calendar.confirmed(), snapshot.now());
        let mut active_tasks = HashMap::new();
        for job in &snapshot.running {
            *active_tasks.entry(job.submission_id()).or_default() += 1;
        }
        let shared = calendar
            .confirmed()
            .filter(|booking| booking.is_active(snapshot.now()) && snapshot.has_booking(booking))
            .map(|booking| Resources::shared_with(&snapshot.site.node, booking))
            .fold(Resources::default(), Resources::with);
        let loans = Loans::new(snapshot, shared);
        Self {
            snapshot,
            budgets: calendar.budgets(snapshot),
            committed: timeline.clone(),
            timeline,
            idle_or_borrowed: loans.idle_or_borrowed(),
            loans,
            placed: Vec::new(),
            starting: Vec::new(),
            busy_cores: snapshot.busy_cores(),
            active_tasks,
            partitions_with_waits: Vec::new(),
            claims: Vec::new(),
            would_borrow: Vec::new(),
            turns: Vec::new(),
            promises: 0,
            skips_expected_starts: false,
            plan: Plan::default(),
        }
    }

    /// Gives a short job its turn before the whole queue, if other jobs save their work or have done so to
    /// make room for it. Returns whether the pass has then finished with the job's record.
    fn serve_in_saved_room(&mut self, job: &'a Job) -> bool {
        let Some(returns_at) = express::saved_room_until(self.snapshot, job) else { return false };
        if self.snapshot.now() + job.resources.time_limit + self.snapshot.site.kill_wait > returns_at {
            return false;
        }
        if let Some(wait) = self.consider(job) {
            self.plan.waits.insert(job.id, Wait { position: 1, ..wait });
            return true;
        }
        if let Some((start, _)) = self.placed.last_mut() {
            start.allocation.express = Some(Default::default());
        }
        self.tasks_left(job) == 0
    }

    /// Places the job, or the record's next task. If that is not possible, returns why it waits.
    fn consider(&mut self, job: &'a Job) -> Option<Wait> {
        let now = self.snapshot.now();
        let unplanned = |reason| Some(Wait::new(reason, None));
        let is_full = self.skips_expected_starts
            && self.idle_or_borrowed.gpus.is_empty()
            && job.spec.request.reservation.is_none();
        if is_full && limits::breach(&self.budgets, &self.starting, job).is_none() {
            return unplanned(Reason::Priority(None));
        }
        let Some(candidate) = Candidate::of(job, self.snapshot.site, &self.timeline) else {
            return unplanned(Reason::NoLongerFits);
        };
        if let Some(max) = self.throttle_reached(job) {
            return unplanned(Reason::ArrayThrottle(max));
        }
        if let Some(wait) = self.held_by_limit(&candidate) {
            // A booking has been taken from its budget already, so a job that stays inside one needs none.
            if wait.reason.is_budget()
                && let Some(fit) = candidate.fit_inside_booking(now, &self.timeline, &self.committed)
            {
                self.place(&candidate, fit);
                return None;
            }
            return Some(wait);
        }
        let fit = |candidate: &Candidate| {
            candidate.fit(now, &self.timeline, &self.committed, job.spec.request.time_min)
        };
        if let Some(fit) = fit(&candidate) {
            self.place(&candidate, fit);
            return None;
        }
        if let Some(shorter) = candidate.with_interactive_limit(self.snapshot.site, &self.timeline)
            && let Some(fit) = fit(&shorter)
        {
            self.place(&shorter, fit);
            return None;
        }
        let wait = self.promise(&candidate);
        if job.can_yield() {
            self.would_borrow.push(candidate);
        }
        Some(wait)
    }

    /// Returns the job's wait if a limit holds it back. The first job that a limit holds keeps its turn under
    /// that limit, and later jobs pass it only if they end in time.
    fn held_by_limit(&mut self, candidate: &Candidate<'a>) -> Option<Wait> {
        let job = candidate.job;
        let ahead = self.first_under_limit(candidate.job);
        let Some((breach, clears_at)) = limits::breach(&self.budgets, &self.starting, job) else {
            return ahead.map(|first| Wait::new(Reason::Priority(Some(first)), None));
        };
        let mut fit = None;
        if let Some(from) = clears_at
            && ahead.is_none()
            && self.promises < MAX_PROMISES
        {
            fit = candidate.earliest_from(from, &self.timeline, &self.committed);
            self.promises += 1;
        }
        if let Some(fit) = fit
            && matches!(breach.limit.metric, LimitMetric::Gpus | LimitMetric::Running)
        {
            self.timeline.claim(fit.period, &candidate.access, candidate.take(fit, self.loans.idle.gpus));
            self.turns.push(Turn { job, limit: breach.limit.clone(), starts_at: fit.period.from });
        }
        Some(Wait::new(Reason::Limit(breach), fit.map(|fit| fit.period.from)))
    }

    /// Returns the earlier job whose turn under a limit this job would take.
    fn first_under_limit(&self, job: &Job) -> Option<JobId> {
        let end = self.snapshot.now() + job.resources.time_limit + self.snapshot.site.kill_wait;
        let is_delayed =
            |turn: &&Turn| end > turn.starts_at && limits::counts(self.snapshot, &turn.limit, turn.job, job);
        self.turns.iter().find(is_delayed).map(|turn| turn.job.id)
    }

    /// Returns the number of the record's tasks that have not started yet.
    fn tasks_left(&self, job: &Job) -> u32 {
        job.count().saturating_sub(self.starting.iter().filter(|other| other.id == job.id).count() as u32)
    }

    /// Returns the array's throttle, if that many of its tasks are already active.
    fn throttle_reached(&self, job: &Job) -> Option<u32> {
        let max = job.array.as_ref()?.throttle?;
        self.active_tasks.get(&job.submission_id()).is_some_and(|active| *active >= max).then_some(max)
    }

    /// Claims the job's resources on the timeline, and adds the job to `placed`.
    fn place(&mut self, candidate: &Candidate<'a>, fit: Fit) {
        self.starting.push(candidate.job);
        let job = candidate.job;
        let taken = candidate.take(fit, self.loans.borrowed);
        self.timeline.claim(fit.period, &candidate.access, taken);
        self.committed.claim(fit.period, &candidate.access, taken);
        self.idle_or_borrowed = self.idle_or_borrowed.without(taken);
        *self.active_tasks.entry(job.submission_id()).or_default() += 1;
        let is_used =
            |gpus: GpuSet| gpus.is_empty() || taken.gpus.is_empty() || !(gpus & taken.gpus).is_empty();
        let booking = candidate
            .bookings_at(fit.period.from, &self.timeline)
            .find(|(_, gpus)| is_used(*gpus))
            .map(|(booking, _)| booking);
        let allocation = Allocation {
            reservation: booking.map(|booking| booking.reservation_name()),
            shards: candidate.need.shards(taken.gpus),
            ..Allocation::default()
        };
        self.placed.push((Start { job: job.id, allocation, time_limit: fit.time_limit }, taken));
    }

    /// Starts each placed job whose resources are free, and reclaims resources from borrowers for the others.
    fn start_placed(&mut self, last_waits: &HashMap<JobId, Wait>) {
        let by = self.snapshot.now() + self.snapshot.site.rules.grace;
        let due = |start: &Start| {
            let waited = last_waits.get(&start.job).filter(|wait| wait.reason == Reason::Reclaiming);
            waited.and_then(|wait| wait.expected_start).unwrap_or(by)
        };
        self.placed.sort_by_key(|(start, _)| (due(start), start.allocation.reservation.is_none()));
        for (start, taken) in std::mem::take(&mut self.placed) {
            if self.loans.take(taken) {
                let allocation = self.allocate(taken, start.allocation);
                self.plan.starts.push(Start { allocation, ..start });
            } else {
                let wait = Wait::new(Reason::Reclaiming, Some(due(&start)));
                self.plan.waits.insert(start.job, wait);
            }
        }
    }

    /// Picks the cores for a start, and completes its allocation.
    fn allocate(&mut self, taken: Resources, rest: Allocation) -> Allocation {
        let node = &self.snapshot.site.node;
        let cores = pick_cores(node, taken.cpus, taken.gpus, self.loans.idle.gpus, &self.busy_cores);
        self.busy_cores.extend(&cores);
        Allocation { node: node.name.clone(), cores, gpus: taken.gpus.refs(node), ..rest }
    }

    /// Lends idle GPUs to waiting jobs, in the order of the queue.
    ///
    /// The GPUs that a partition owns go to any job that can be requeued. The `booked` GPUs, and those kept
    /// for interactive jobs, go only to jobs that asked to borrow. GPUs outside `unbooked` and `booked` are
    /// never lent.
    fn lend(&mut self, booked: GpuSet, unbooked: GpuSet) {
        let site = self.snapshot.site;
        let unusable = self.snapshot.gpus_used_outside_jobs() | self.snapshot.out_of_service();
        let owned = GpuSet::of(&site.node, |gpu| site.owning_partition(gpu).is_some());
        let kept: GpuSet = site.policy.interactive_gpus.iter().copied().collect();
        let memory = self
            .snapshot
            .observation
            .outside_processes
            .iter()
            .map(|outside_process| outside_process.memory.0)
            .sum();
        let outside =
            Resources::new(&self.snapshot.site.node, 0, model::Memory(memory), GpuSet::default(), None);
        for candidate in std::mem::take(&mut self.would_borrow) {
            // A job that needs more GPUs than it may call its own can run only by borrowing all of them.
            let others = if candidate.need.fits(Resources::all(&site.node)) {
                owned - candidate.need.eligible()
            } else {
                GpuSet::EVERY - kept
            };
            let requested =
                if candidate.job.can_borrow() { booked | (kept & unbooked) } else { GpuSet::default() };
            let gpus = ((others & unbooked) | requested) - unusable;
            for _ in 0..self.tasks_left(candidate.job) {
                let free = self.loans.idle.only(gpus).without(outside);
                if candidate.job.resources.gpus.is_empty()
                    || !candidate.need_if_borrowing.fits(free)
                    || self.throttle_reached(candidate.job).is_some()
                    || self.first_under_limit(candidate.job).is_some()
                    || limits::breach(&self.budgets, &self.starting, candidate.job).is_some()
                {
                    break;
                }
                let taken = candidate.need_if_borrowing.take(free, GpuSet::default());
                self.starting.push(candidate.job);
                self.loans.take(taken);
                *self.active_tasks.entry(candidate.job.submission_id()).or_default() += 1;
                let allocation = self.allocate(taken, Allocation { borrowed: true, ..Allocation::default() });
                self.plan.starts.push(Start {
                    job: candidate.job.id,
                    allocation,
                    time_limit: candidate.job.resources.time_limit,
                });
            }
        }
    }

    /// Returns why the job waits, and claims its earliest start so that later jobs cannot delay it.
    fn promise(&mut self, candidate: &Candidate<'a>) -> Wait {
        let now = self.snapshot.now();
        let partition = candidate.job.resources.partition.as_str();
        let free_now = self.timeline.free(now, &candidate.access);
        let outside_cause = self.outside_cause(candidate);
        let may_start_beyond_horizon = self.timeline.has_horizon
            && matches!(outside_cause, None | Some(Reason::Booked { .. } | Reason::Maintenance(_)));
        let fit = if self.promises < MAX_PROMISES {
            candidate.earliest(&self.timeline, &self.committed)
        } else {
            None
        };
        let start = fit.map(|fit| fit.period.from);
        let reason = outside_cause.unwrap_or_else(|| {
            let is_head = !self.partitions_with_waits.contains(&partition);
            if is_head {
                self.partitions_with_waits.push(partition);
            }
            // A holder is behind nobody on their own GPUs.
            let is_first = is_head || candidate.bookings_at(now, &self.timeline).next().is_some();
            let shortage = candidate.need.shortage(free_now);
            match (shortage, self.rival(candidate, shortage, start)) {
                (Some(shortage), _) if is_first => Reason::Resources(shortage),
                (Some(shortage), None) => Reason::Lacks(shortage),
                (_, rival) => Reason::Priority(rival),
            }
        });
        let mut wait = Wait::new(reason, start);
        if let Some(fit) = fit {
            // Waiting for GPUs that are busy anyway leaves the idle ones for backfill.
            let taken = candidate.take(fit, free_now.gpus);
            self.timeline.claim(fit.period, &candidate.access, taken);
            self.claims.push((candidate.job.id, fit.period.from, taken.gpus));
            wait.gpus = taken.gpus.indices().collect();
        }
        // A start beyond the horizon needs no claim, but counts as promised.
        if fit.is_some() || may_start_beyond_horizon {
            self.promises += 1;
        }
        wait
    }

    /// Returns the first waiting job that is due to take what this job needs, before this job's `start`.
    fn rival(&self, candidate: &Candidate, shortage: Option<Shortage>, start: Option<Time>) -> Option<JobId> {
        let start = start.unwrap_or(Time::NEVER);
        // A job that lacks nothing now is also held back by a job that starts together with it.
        let mut earlier =
            self.claims.iter().filter(|(_, at, _)| *at < start || (*at == start && shortage.is_none()));
        let eligible = candidate.need.eligible();
        let on_same_gpus = earlier.clone().find(|(_, _, gpus)| !(*gpus & eligible).is_empty());
        let rival = match shortage {
            None | Some(Shortage::Cpus { .. } | Shortage::Memory { .. }) => on_same_gpus.or(earlier.next()),
            Some(_) => on_same_gpus,
        };
        rival.map(|(job, ..)| *job)
    }

    /// Returns what holds the job back if that is not another job: a booking, maintenance, an outage, or a
    /// process outside the queue.
    fn outside_cause(&self, candidate: &Candidate) -> Option<Reason> {
        let snapshot = self.snapshot;
        let now = self.snapshot.now();
        let is_only_in_bookings = snapshot.site.only_in_bookings;
        let needs_booking = is_only_in_bookings || candidate.job.spec.request.reservation.is_some();
        if needs_booking && candidate.bookings_at(now, &self.timeline).next().is_none() {
            let next = candidate.first_booking_start(&self.timeline);
            return Some(next.map_or(Reason::BookingGone, Reason::BookingAhead));
        }
        let mut others = self.committed.other_bookings(&candidate.access).map(|(booking, _)| booking);
        if let Some(window) = others.find(|booking| booking.is_full_maintenance() && booking.is_active(now)) {
            return Some(Reason::Maintenance(window.period));
        }
        let out_of_service = snapshot.out_of_service();
        let all = Resources::all(&snapshot.site.node);
        let is_within_reach = |gpu: &Gpu| {
            !is_only_in_bookings
                || candidate.bookings_at(now, &self.timeline).any(|(_, gpus)| gpus.contains(gpu.index))
        };
        let within_reach = GpuSet::of(&snapshot.site.node, is_within_reach);
        if let Some(gpu) = snapshot
            .site
            .node
            .gpus
            .iter()
            .find(|gpu| (out_of_service & within_reach & candidate.need.eligible()).contains(gpu.index))
            && !candidate.need.fits(all.only(within_reach - out_of_service))
        {
            return Some(Reason::OutOfService(gpu.index));
        }
        if is_only_in_bookings {
            let has_room = candidate.need.with_any_mix().fits(self.committed.free(now, &candidate.access));
            let fits_in_time = candidate.fit(now, &self.committed, &self.committed, None).is_some();
            return (has_room && !fits_in_time).then_some(Reason::BookingTooShort);
        }
        let idle = self.idle_or_borrowed.only(GpuSet::EVERY - out_of_service);
        let eligible = candidate.need.eligible();
        let waits_for_jobs = !candidate.need.fits(idle)
            || candidate.fit(now, &self.committed, &self.committed, None).is_some();
        if waits_for_jobs {
            return None;
        }
        let is_booked = |gpu| {
            self.committed
                .other_bookings(&candidate.access)
                .any(|(booking, gpus)| booking.is_active(now) && gpus.contains(gpu))
        };
        let occupied = snapshot
            .observation
            .outside_processes
            .iter()
            .filter_map(|outside_process| {
                Some((snapshot.site.node.gpu(&outside_process.gpu)?.index, &outside_process.owner.name))
            })
            .filter(|(gpu, _)| (eligible & idle.gpus).contains(*gpu))
            .min_by_key(|(gpu, _)| is_booked(*gpu))
            .map(|(gpu, user)| Reason::Occupied { gpu, user: user.clone() });
        if !candidate.need.fits(idle.only(GpuSet::EVERY - snapshot.gpus_used_outside_jobs())) {
            return occupied;
        }
        let period =
            Period { from: now, until: now + candidate.job.resources.time_limit + snapshot.site.kill_wait };
        let mut in_the_way = Vec::from_iter(
            self.committed
                .other_bookings(&candidate.access)
                .filter(|(booking, _)| booking.period.overlaps(period)),
        );
        in_the_way.sort_by_key(|(booking, _)| (booking.period.from.max(now), Reverse(booking.period.until)));
        // The booking to name is the first one after which too few GPUs are left. If enough are left after
        // all of them, the job lacks CPUs or memory.
        let mut left = idle.gpus;
        let decisive = in_the_way.iter().find(|(_, gpus)| {
            left = left - *gpus;
            !candidate.need.fits(idle.only(left))
        });
        let is_elsewhere = |gpus: GpuSet| (gpus & eligible & idle.gpus).is_empty();
        let nearest = || {
            in_the_way
                .iter()
                .min_by_key(|(booking, gpus)| (!booking.is_full_maintenance(), is_elsewhere(*gpus)))
        };
        let booked = decisive.or_else(nearest).map(|(booking, _)| match booking.holder {
            Holder::Maintenance => Reason::Maintenance(booking.period),
            _ => Reason::Booked {
                booking: booking.id,
                holder: booking.holder.to_string(),
                period: booking.period,
            },
        });
        booked.or(occupied)
    }
}
