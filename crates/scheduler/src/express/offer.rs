//! Finds the gentlest room for one short job that breaks no promise.

use std::cell::OnceCell;
use std::collections::HashMap;

use model::{
    Allocation, ExpressAllocation, ExpressJob, Job, JobId, LentByJob, Pause, PauseMethod, Period, Span, Time,
};

use super::lenders::{Lender, time_to_return};
use super::shared_cpus;
use crate::candidate::Candidate;
use crate::gpu_set::GpuSet;
use crate::ledger::{HOURS_PER_DAY, hours, rate};
use crate::loans::Loans;
use crate::placement::pick_cores;
use crate::resources::Resources;
use crate::timeline::Timeline;
use crate::{BookingCalendar, Snapshot, Start, Wait, limits, room};

/// How long a frozen job waits for its GPUs to be measured, and for other jobs to pause, beyond the plan.
const READY_TIMEOUT: Span = Span::seconds(30);

/// What the lane can do for a short job.
#[derive(Debug)]
pub(crate) enum Offer {
    /// The job starts now, and these pauses go on for it.
    Start(Start, Vec<(JobId, Pause)>),
    /// These jobs must pause first.
    Pause(Vec<(JobId, Pause)>),
    /// These jobs are pausing for it. They are worth waiting for until this time.
    Await { lenders: Vec<JobId>, until: Time },
}

/// Why the lane can do nothing for a short job. A later variant says more than an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Obstacle {
    /// The running jobs that can be paused don't have what it needs.
    NoRoom,
    /// The pause would delay a booking or maintenance.
    Booking,
    /// The pause would delay the protected start of this job.
    ProtectedStart(JobId),
    /// A long job could make room, but may be paused for so long only from this time on.
    Allowance(Time),
    /// The job's owner has used up their share of the lane until this time.
    Cap(Time),
}

impl Obstacle {
    /// Returns the time at which the obstacle goes away by itself.
    pub fn ends_at(self) -> Option<Time> {
        match self {
            Self::Allowance(at) | Self::Cap(at) => Some(at),
            Self::NoRoom | Self::Booking | Self::ProtectedStart(_) => None,
        }
    }
}

/// The state of the machine, from which offers are made.
pub(crate) struct Lane<'a> {
    snapshot: &'a Snapshot<'a>,
    calendar: &'a BookingCalendar,
    /// The waits of the last pass, which have each job's position in the queue.
    waits: &'a HashMap<JobId, Wait>,
    /// The running jobs and the bookings. The starts that waiting jobs expect are not on it.
    timeline: Timeline<'a>,
    /// What no job has at present, not even a borrower.
    idle: Resources,
    /// The waiting jobs whose starts are protected, each with its start.
    protected: OnceCell<Vec<(Candidate<'a>, Time)>>,
    /// The paused jobs whose room is kept for a job that has been looked at already.
    set_aside: Vec<JobId>,
}

/// The resources that a short job would get, and the long jobs that they come from.
struct Room<'a> {
    lenders: Vec<Lender<'a>>,
    taken: Resources,
    /// The period from now until the short job is sure to be gone.
    period: Period,
}

impl<'a> Lane<'a> {
    pub fn new(
        snapshot: &'a Snapshot<'a>,
        calendar: &'a BookingCalendar,
        waits: &'a HashMap<JobId, Wait>,
    ) -> Self {
        // A pause makes a running job's claim longer at its end.
        let latest_end = snapshot.running.iter().map(|job| snapshot.occupied_period(job).until).max();
        Self {
            snapshot,
            calendar,
            waits,
            timeline: snapshot.usable_timeline(calendar.confirmed(), latest_end.unwrap_or(snapshot.now())),
            idle: Loans::new(snapshot, Default::default()).idle,
            protected: OnceCell::new(),
            set_aside: Vec::new(),
        }
    }

    pub fn set_aside(&mut self, lenders: &[JobId]) {
        self.set_aside.extend(lenders);
    }

    /// Returns the gentlest way to start the job, which must be short and waiting.
    pub fn offer(&self, job: &'a Job) -> Result<Offer, Obstacle> {
        let snapshot = self.snapshot;
        let running_tasks =
            snapshot.running.iter().filter(|task| task.submission_id() == job.submission_id());
        let throttle = job.array.as_ref().and_then(|array| array.throttle);
        let is_throttled = throttle.is_some_and(|max| running_tasks.count() >= max as usize);
        if is_throttled || limits::breach(&self.calendar.budgets(snapshot), &[], job).is_some() {
            return Err(Obstacle::NoRoom);
        }
        self.check_cap(job)?;
        let candidate = Candidate::of(job, snapshot.site, &self.timeline).ok_or(Obstacle::NoRoom)?;
        if job.resources.gpus.is_empty() {
            return self.offer_shared_cpus(&candidate);
        }
        let lenders = snapshot.running.iter().filter(|long| !self.set_aside.contains(&long.id));
        let ways: Vec<Vec<Lender>> =
            lenders.map(|long| Lender::ways(snapshot, self.calendar, long, job)).collect();
        // A job that saves its work leaves the timeline, so it can't make room together with paused jobs.
        let tiers: [&[PauseMethod]; 3] =
            [&[PauseMethod::Freeze], &[PauseMethod::Freeze, PauseMethod::Swap], &[PauseMethod::Save]];
        let mut obstacle = Obstacle::NoRoom;
        for methods in tiers {
            let gentlest = |ways: &Vec<Lender<'a>>| {
                let suits = |way: &&Lender| {
                    methods.contains(&way.pause.method) || way.is_ready && methods != [PauseMethod::Save]
                };
                ways.iter().find(suits).cloned()
            };
            match self.find_room(&candidate, ways.iter().filter_map(gentlest).collect()) {
                Ok(room) => return self.offer_room(job, room),
                Err(found) => obstacle = obstacle.max(found),
            }
        }
        Err(obstacle)
    }

    /// Refuses a job whose owner has used up their hours in the lane. What their running jobs may still use
    /// counts as used.
    fn check_cap(&self, job: &Job) -> Result<(), Obstacle> {
        let Snapshot { site, ledger, .. } = self.snapshot;
        let now = self.snapshot.now();
        let own = self.snapshot.running.iter().filter(|own| own.owner.uid == job.owner.uid);
        let to_come: f64 = own
            .filter(|own| own.express().is_some())
            .map(|own| rate(site, own) * hours(own.resources.time_limit - own.elapsed(now)))
            .sum();
        let per_day = f64::from(site.express.gpu_hours_per_day);
        let excess = ledger.express_hours(&job.owner.name) + to_come - per_day;
        if excess < 0.0 {
            return Ok(());
        }
        Err(Obstacle::Cap(now + Span((excess / per_day * HOURS_PER_DAY * Span::hours(1).0 as f64) as u64)))
    }

    /// Returns the period from now until the job is sure to be gone, if it starts after `delay`.
    fn period_of(&self, job: &Job, delay: Span) -> Period {
        let now = self.snapshot.now();
        Period { from: now, until: now + delay + job.resources.time_limit + self.snapshot.site.kill_wait }
    }

    /// Returns what is idle now, and is needed by no booking during the period.
    fn idle_during(&self, candidate: &Candidate, period: Period) -> Resources {
        let (_, free) = self.timeline.lasts(period.from, period.length(), &candidate.access, |_| true);
        free.common(self.idle)
    }

    /// Chooses the cheapest of the lenders that leave room for the job.
    fn find_room(&self, candidate: &Candidate, mut lenders: Vec<Lender<'a>>) -> Result<Room<'a>, Obstacle> {
        let job = candidate.job;
        let delay_of = |lenders: &[Lender]| {
            lenders.iter().map(|lender| lender.time_until_ready(self.snapshot)).max().unwrap_or_default()
        };
        let longest = self.period_of(job, delay_of(&lenders));
        let idle = self.idle_during(candidate, longest);
        let unusable = self.unusable_gpus(candidate, longest);
        for lender in &mut lenders {
            lender.occupant.frees = lender.occupant.frees.only(GpuSet::EVERY - unusable);
        }
        lenders.retain(|lender| !(lender.occupant.frees.gpus & candidate.need.eligible()).is_empty());
        let choose = |lenders: &[Lender<'a>]| {
            let occupants = lenders.iter().map(|lender| lender.occupant).collect();
            room::cheapest(occupants, idle, |free| candidate.need.fits(free))
        };
        // If the job doesn't fit even without the promises, those are not the reason.
        choose(&lenders).ok_or(Obstacle::NoRoom)?;

        let mut obstacle = None;
        lenders.retain(|lender| {
            let period = self.period_of(job, lender.time_until_ready(self.snapshot));
            let mut timeline = self.timeline.clone();
            let verdict = self
                .claim_pause(&mut timeline, lender, period)
                .and_then(|()| self.check_protected(&timeline, job));
            obstacle = match (obstacle, verdict) {
                (Some(Obstacle::Allowance(one)), Err(Obstacle::Allowance(other))) => {
                    Some(Obstacle::Allowance(one.min(other)))
                }
                (obstacle, verdict) => obstacle.max(verdict.err()),
            };
            verdict.is_ok()
        });
        let occupants = choose(&lenders).ok_or(obstacle.unwrap_or(Obstacle::NoRoom))?;
        lenders.retain(|lender| occupants.iter().any(|occupant| occupant.job.id == lender.occupant.job.id));
        let free = room::free_after(idle, &occupants).ok_or(Obstacle::NoRoom)?;
        let taken = candidate.need.take(free, free.gpus - idle.gpus);
        let room = Room { period: self.period_of(job, delay_of(&lenders)), lenders, taken };
        self.check_promises(candidate, &room)?;
        Ok(room)
    }

    /// Returns the GPUs that the job may not use during the period, whoever has them now.
    fn unusable_gpus(&self, candidate: &Candidate, period: Period) -> GpuSet {
        let bookings = self.timeline.other_bookings(&candidate.access);
        let booked = bookings.filter(|(booking, _)| booking.period.overlaps(period));
        let unusable = self.snapshot.out_of_service() | self.snapshot.gpus_used_outside_jobs();
        booked.fold(unusable, |all, (_, gpus)| all | gpus)
    }

    /// Claims the time by which a long job ends later, if it is paused throughout `period`.
    fn claim_pause(&self, timeline: &mut Timeline, lender: &Lender, period: Period) -> Result<(), Obstacle> {
        let Lender { occupant, pause, .. } = lender;
        let job = occupant.job;
        let more = (period.until + time_to_return(pause.method)).since(pause.period.until);
        let held = self.snapshot.held_by(job).with(occupant.needs);
        let access = timeline.access(job.owner.uid);
        let end = self.snapshot.occupied_period(job).until;
        if timeline.lasts(end, more, &access, |free| free.covers(held)).0 < more {
            return Err(Obstacle::Booking);
        }
        let excess = job.pause_excess(more, period.from);
        if excess > Span::ZERO {
            return Err(Obstacle::Allowance(period.from + Job::run_time_for_pause(excess)));
        }
        timeline.claim(Period { from: end, until: end + more }, &access, held);
        timeline.claim(period, &access, occupant.needs);
        Ok(())
    }

    /// Checks that the pauses and the short job together delay no booking and no protected start.
    fn check_promises(&self, candidate: &Candidate, room: &Room) -> Result<(), Obstacle> {
        let mut timeline = self.timeline.clone();
        let mut from_idle = room.taken;
        for lender in &room.lenders {
            self.claim_pause(&mut timeline, lender, room.period)?;
            from_idle = from_idle.without(lender.occupant.frees);
        }
        timeline.claim(room.period, &candidate.access, from_idle);
        self.check_protected(&timeline, candidate.job)
    }

    /// Refuses a timeline on which a protected start is later than it is now. That is the start of the job
    /// that has waited longest, and of each job that has saved its work for the lane. A short job that is
    /// ahead of such a job in the queue would have had its time first anyway, and so may go on.
    fn check_protected(&self, timeline: &Timeline, short: &Job) -> Result<(), Obstacle> {
        let start_on = |timeline: &Timeline, candidate: &Candidate| {
            candidate.earliest(timeline, timeline).map(|fit| fit.period.from)
        };
        let protected = self.protected.get_or_init(|| {
            let with_start = |job: &'a Job| {
                let candidate = Candidate::of(job, self.snapshot.site, &self.timeline)?;
                let start = start_on(&self.timeline, &candidate)?;
                Some((candidate, start))
            };
            let has_saved =
                |job: &&Job| job.waits_after_yielding().is_some_and(|it| it.pause.for_job.is_some());
            let saved = self.snapshot.queue.iter().copied().filter(has_saved).filter_map(with_start);
            saved.chain(self.snapshot.long_waiting().into_iter().find_map(with_start)).collect()
        });
        let position = |job: &Job| self.waits.get(&job.id).map_or(u32::MAX, |wait| wait.position);
        let delayed = protected.iter().find(|(candidate, start)| {
            position(candidate.job) < position(short)
                && start_on(timeline, candidate).is_none_or(|at| at > *start)
        });
        delayed.map_or(Ok(()), |(candidate, _)| Err(Obstacle::ProtectedStart(candidate.job.id)))
    }

    /// Returns the next thing that must happen for the job to start in the room.
    fn offer_room(&self, job: &Job, room: Room) -> Result<Offer, Obstacle> {
        let for_job = Some(ExpressJob { job: job.id, user: job.owner.name.clone() });
        let pause_of = |lender: &Lender, jobs_started| {
            let pause = &lender.pause;
            let until = pause.period.until.max(room.period.until + time_to_return(pause.method));
            let period = Period { until, ..pause.period };
            (
                lender.occupant.job.id,
                Pause { period, for_job: for_job.clone(), jobs_started, ..pause.clone() },
            )
        };
        if room.lenders.iter().all(|lender| lender.is_ready) {
            let pauses = room.lenders.iter().map(|lender| pause_of(lender, lender.pause.jobs_started + 1));
            return Ok(Offer::Start(self.start_in(job, &room), pauses.collect()));
        }
        // A job that is paused already must stay so while the others make room.
        let longer_pause = |lender: &Lender| {
            let (id, pause) = pause_of(lender, lender.pause.jobs_started);
            (pause.period.until > lender.pause.period.until).then_some((id, pause))
        };
        let pauses: Vec<_> = room.lenders.iter().filter_map(longer_pause).collect();
        if !pauses.is_empty() {
            return Ok(Offer::Pause(pauses));
        }
        let unready = room.lenders.iter().filter(|lender| !lender.is_ready);
        let timeout_of = |lender: &Lender| match lender.pause.method {
            PauseMethod::Swap => lender.pause.period.from + self.snapshot.site.express.swap_timeout,
            _ => lender.pause.period.from + READY_TIMEOUT,
        };
        let until = unready.map(timeout_of).max().filter(|at| *at > self.snapshot.now());
        let lenders = room.lenders.iter().map(|lender| lender.occupant.job.id).collect();
        until.map(|until| Offer::Await { lenders, until }).ok_or(Obstacle::NoRoom)
    }

    /// Returns the job's start in a room that is ready. It uses the paused jobs' resources before idle ones.
    fn start_in(&self, job: &Job, room: &Room) -> Start {
        let node = self.snapshot.node;
        let at_work = self.snapshot.running.iter().filter(|other| !other.is_paused());
        let cores_at_work: Vec<u32> =
            at_work.flat_map(|other| shared_cpus::cores_of(other)).copied().collect();
        let mut lacking = room.taken;
        let mut lenders = Vec::new();
        let mut cores = Vec::new();
        for room::Occupant { job: long, frees, .. } in room.lenders.iter().map(|lender| lender.occupant) {
            let lent = lacking.common(frees);
            lacking = lacking.without(lent);
            lenders.push(LentByJob { job: long.id, cpus: lent.cpus, memory: lent.memory });
            let mut own = shared_cpus::cores_of(long).to_vec();
            own.sort_by_key(|core| cores_at_work.contains(core));
            cores.extend(own.into_iter().take(lent.cpus as usize));
        }
        cores.extend(pick_cores(
            node,
            lacking.cpus,
            room.taken.gpus,
            self.idle.gpus,
            &self.snapshot.busy_cores(),
        ));
        cores.sort_unstable();
        self.start(job, room.taken.gpus, cores, ExpressAllocation { lenders, shares_cpus: false })
    }

    fn start(&self, job: &Job, gpus: GpuSet, cores: Vec<u32>, express: ExpressAllocation) -> Start {
        let node = self.snapshot.node;
        let allocation = Allocation {
            node: node.name.clone(),
            cores,
            gpus: gpus.refs(node),
            express: Some(express),
            ..Allocation::default()
        };
        Start { job: job.id, allocation, time_limit: job.resources.time_limit }
    }

    /// Starts a job without a GPU on CPUs that other jobs were given without asking for them.
    fn offer_shared_cpus(&self, candidate: &Candidate) -> Result<Offer, Obstacle> {
        let job = candidate.job;
        let period = self.period_of(job, Span::ZERO);
        let memory = Resources::memory(job.resources.memory);
        let is_closed = self
            .timeline
            .other_bookings(&candidate.access)
            .any(|(booking, _)| booking.is_full_maintenance() && booking.period.overlaps(period));
        if is_closed
            || self.idle.cpus >= job.resources.cpus
            || !self.idle_during(candidate, period).covers(memory)
        {
            return Err(Obstacle::NoRoom);
        }
        let cores = shared_cpus::pick(self.snapshot, self.calendar, job.resources.cpus, period.until)
            .ok_or(Obstacle::NoRoom)?;
        self.check_promises(candidate, &Room { lenders: Vec::new(), taken: memory, period })?;
        let express = ExpressAllocation { lenders: Vec::new(), shares_cpus: true };
        Ok(Offer::Start(self.start(job, GpuSet::default(), cores, express), Vec::new()))
    }
}
