//! Explains in plain words why a job waits.

use std::collections::HashMap;

use model::text::count;
use model::{Booking, Explanation, Gpu, GpuRef, Holder, Job, JobId, Memory, Period, Reason, Shortage, Span};

use crate::candidate::Candidate;
use crate::request_part::{PassedOver, refuses_slice};
use crate::suggestion::suggest;
use crate::{BookingCalendar, Ranking, Snapshot, Submitter, Wait, limits};

/// The most jobs that one list names.
const MAX_NAMED: usize = 4;

/// Explains why a job in the snapshot's queue waits. `waits` must come from the last plan, so that the
/// explanation agrees with the listings.
pub fn explain(
    snapshot: &Snapshot,
    calendar: &BookingCalendar,
    waits: &HashMap<JobId, Wait>,
    job: &Job,
    owner: &Submitter,
) -> Explanation {
    let Some(wait) = waits.get(&job.id) else { return Explanation::default() };
    let explainer = Explainer { snapshot, calendar, waits, job, wait };
    let mut lines = explainer.holders();
    lines.extend(explainer.ahead());
    lines.extend(explainer.idle_gpus());
    lines.extend(explainer.wait_beyond_gpus());
    lines.extend(crate::express::explain(snapshot, calendar, waits, job));
    Explanation { lines, suggestion: suggest(snapshot, calendar, waits, job, owner) }
}

/// All that is needed to explain one job's wait.
struct Explainer<'a> {
    snapshot: &'a Snapshot<'a>,
    calendar: &'a BookingCalendar,
    waits: &'a HashMap<JobId, Wait>,
    job: &'a Job,
    wait: &'a Wait,
}

fn job_name(job: &Job) -> String {
    format!("{}'s job {}", job.owner.name, job.label())
}

/// Joins the first few items, and counts the rest.
fn join_first_few(mut items: Vec<String>) -> String {
    if items.len() > MAX_NAMED {
        let more = format!("and {} more", items.len() - MAX_NAMED);
        items.splice(MAX_NAMED.., [more]);
    }
    items.join("; ")
}

impl Explainer<'_> {
    /// Says what each of the first few running jobs has, and until when, and counts the rest.
    fn describe_running(&self, mut jobs: Vec<&Job>) -> Vec<String> {
        jobs.sort_by_key(|job| job.ends_at());
        let describe = |job: &Job| {
            let mut held =
                format!("{} and {} of memory", count(job.resources.cpus, "CPU"), job.resources.memory);
            if !job.gpus().is_empty() {
                held = format!("{}, {held}", GpuRef::describe_all(job.gpus()));
            }
            let until = self.snapshot.clock.format_time(job.ends_at().unwrap_or_default());
            format!("{} has {held} until {until}.", job_name(job))
        };
        let more = jobs.len().saturating_sub(MAX_NAMED);
        let rest = (more > 0).then(|| format!("Resources are also in use by {}.", count(more, "other job")));
        jobs.into_iter().take(MAX_NAMED).map(describe).chain(rest).collect()
    }

    /// Says who has what the job needs.
    fn holders(&self) -> Vec<String> {
        let Self { snapshot, job, .. } = *self;
        let may_have = |held: &GpuRef| {
            let gpu = snapshot.site.node.gpu(&held.id);
            gpu.is_some_and(|gpu| job.resources.gpus.iter().any(|need| need.accepts(gpu)))
        };
        let jobs: Vec<&Job> = match &self.wait.reason {
            Reason::ArrayThrottle(_) => snapshot
                .running
                .iter()
                .copied()
                .filter(|other| other.submission_id() == job.submission_id())
                .collect(),
            Reason::Limit(breach) => limits::counted(snapshot, &[], job, &breach.limit),
            Reason::Booked { holder, period, .. } => {
                return vec![format!("{holder} has booked {}.", snapshot.clock.format_period(*period))];
            }
            Reason::Maintenance(period) => {
                return vec![format!(
                    "The maintenance is planned for {}.",
                    snapshot.clock.format_period(*period)
                )];
            }
            Reason::Resources(Shortage::Cpus { .. } | Shortage::Memory { .. })
            | Reason::Lacks(Shortage::Cpus { .. } | Shortage::Memory { .. }) => snapshot.running.clone(),
            _ => snapshot
                .running
                .iter()
                .copied()
                .filter(|other| job.resources.gpus.is_empty() || other.gpus().iter().any(may_have))
                .collect(),
        };
        self.describe_running(jobs)
    }

    /// Returns whether a job that is ahead in the queue competes with this job, and would start first.
    fn goes_first(&self, other: &Job, their_wait: &Wait) -> bool {
        let accepts = |job: &Job, gpu: &Gpu| job.resources.gpus.iter().any(|need| need.accepts(gpu));
        let competes = self.job.resources.gpus.is_empty()
            || self.snapshot.site.node.gpus.iter().any(|gpu| accepts(self.job, gpu) && accepts(other, gpu));
        let starts_first =
            self.wait.expected_start.is_none_or(|own| their_wait.expected_start.is_some_and(|at| at < own));
        (competes && starts_first) || self.wait.reason == Reason::Priority(Some(other.id))
    }

    /// Names the waiting jobs that go before the job, each with the main reason why.
    fn ahead(&self) -> Option<String> {
        let position = |other: &Job| {
            let wait = self.waits.get(&other.id)?;
            (wait.position < self.wait.position && self.goes_first(other, wait)).then_some(wait.position)
        };
        let mut ahead: Vec<(u32, &Job)> =
            self.snapshot.queue.iter().filter_map(|other| Some((position(other)?, *other))).collect();
        ahead.sort_by_key(|(position, _)| *position);
        let ranking = Ranking::new(self.snapshot, &[]);
        let now = self.snapshot.now();
        let own = ranking.priority(self.snapshot.site, self.job, now);
        let describe = |(_, other): (u32, &Job)| {
            let theirs = ranking.priority(self.snapshot.site, other, now);
            let lead = |theirs: u32, own: u32| i64::from(theirs) - i64::from(own);
            let leads = [
                (0, "submitted earlier"),
                (lead(theirs.age, own.age), "has waited longer"),
                (lead(theirs.size, own.size), "expected to use fewer GPU hours"),
                (lead(theirs.fair_share, own.fair_share), "its owner has used less recently"),
                (i64::from(own.nice) - i64::from(theirs.nice), "it has a lower --nice value"),
            ];
            let why = leads.into_iter().rev().max_by_key(|(lead, _)| *lead).map_or("", |(_, why)| why);
            format!("{} ({why})", job_name(other))
        };
        (!ahead.is_empty()).then(|| {
            format!(
                "Ahead of it in the queue: {}.",
                join_first_few(ahead.into_iter().map(describe).collect())
            )
        })
    }

    /// Names the memory or the CPUs, if the job lacks GPUs now but has to wait longer for those.
    fn wait_beyond_gpus(&self) -> Option<String> {
        if !self.wait.waits_for_jobs() {
            return None;
        }
        let snapshot = self.snapshot;
        let timeline = snapshot.usable_timeline(self.calendar.confirmed(), snapshot.now());
        let start_with = |cpus: u32, memory: Memory| {
            let mut job = self.job.clone();
            job.resources.cpus = cpus;
            job.resources.memory = memory;
            let fit = Candidate::of(&job, snapshot.site, &timeline)?.earliest(&timeline, &timeline)?;
            Some(fit.period.from)
        };
        let (cpus, memory) = (self.job.resources.cpus, self.job.resources.memory);
        let gpus_free = start_with(0, Memory(0)).filter(|at| *at > snapshot.now())?;
        let start = start_with(cpus, memory).filter(|at| at.since(gpus_free) >= Span::minutes(1))?;
        let lacking = if start_with(cpus, Memory(0))? < start {
            format!("{memory} of memory")
        } else {
            count(cpus, "CPU")
        };
        Some(format!(
            "The running jobs leave enough GPUs free by {}, but this job must wait longer for its {lacking}.",
            snapshot.clock.format_time(gpus_free)
        ))
    }

    /// Returns a sentence for each reason why idle GPUs are not given to the job.
    fn idle_gpus(&self) -> Vec<String> {
        let mut causes: Vec<(String, Vec<u32>)> = Vec::new();
        let unusable = self.snapshot.gpus_used_outside_jobs() | self.snapshot.out_of_service();
        let needs = &self.job.resources.gpus;
        // A GPU that the job did not ask for is worth a mention only if it is really free.
        let is_idle = |gpu: &&Gpu| {
            !needs.is_empty()
                && (needs.iter().any(|need| need.accepts(gpu)) || !unusable.contains(gpu.index))
                && self.snapshot.running.iter().all(|other| !other.has_gpu(&gpu.id))
        };
        for gpu in self.snapshot.site.node.gpus.iter().filter(is_idle) {
            let cause = self.why_not(gpu);
            match causes.iter_mut().find(|(other, _)| *other == cause) {
                Some((_, gpus)) => gpus.push(gpu.index),
                None => causes.push((cause, vec![gpu.index])),
            }
        }
        let sentence = |(cause, gpus): (String, Vec<u32>)| {
            format!(
                "{} {} free, but {cause}.",
                model::text::gpus(&gpus),
                if gpus.len() == 1 { "looks" } else { "look" }
            )
        };
        causes.into_iter().map(sentence).collect()
    }

    /// Says why the job does not get this idle GPU.
    fn why_not(&self, gpu: &Gpu) -> String {
        let Self { snapshot, job, .. } = *self;
        let site = snapshot.site;
        let clock = &snapshot.clock;
        let resources = &job.resources;
        let period =
            Period { from: snapshot.now(), until: snapshot.now() + resources.time_limit + site.kill_wait };
        let bookings = self
            .calendar
            .confirmed()
            .filter(|booking| booking.has_gpu(&gpu.id) && booking.period.overlaps(period));
        let booking = bookings
            .filter(|booking| !booking.holder.includes(job.owner.uid))
            .min_by_key(|booking| booking.period.from);
        let is_owners_booking = |booking: &Booking| {
            booking.is_active(snapshot.now())
                && booking.has_gpu(&gpu.id)
                && booking.holder.includes(job.owner.uid)
        };
        let promised = snapshot.queue.iter().filter_map(|other| {
            let wait = self
                .waits
                .get(&other.id)
                .filter(|wait| wait.position < self.wait.position && wait.gpus.contains(&gpu.index))?;
            Some((wait.expected_start.filter(|at| *at < period.until)?, other))
        });
        let timeline =
            snapshot.timeline(self.calendar.confirmed().filter(|booking| booking.is_active(snapshot.now())));
        let candidate = Candidate::of(job, site, &timeline);
        let shortage = candidate
            .as_ref()
            .and_then(|candidate| candidate.need.shortage(timeline.free(snapshot.now(), &candidate.access)));
        let passed_over = if resources.gpus.iter().all(|need| refuses_slice(need, gpu)) {
            Some(PassedOver::MigSlice)
        } else {
            candidate.as_ref().and_then(|candidate| candidate.need.passes_over(gpu))
        };
        if let Some(outage) = snapshot.outage_of(&gpu.id) {
            format!("it is out of service ({}) {}", outage.fault, outage.describe_end())
        } else if !resources.gpus.iter().any(|need| need.accepts(gpu)) {
            format!(
                "the job did not ask for GPUs of type {}{}",
                gpu.kind,
                gpu.memory.map(|memory| format!(" with {memory} of memory")).unwrap_or_default()
            )
        } else if resources.share.is_some_and(|share| share.shards_of(gpu).is_none()) {
            "the GPU share that the job needs is not offered there".into()
        } else if site.partition(&resources.partition).is_some_and(|partition| !partition.offers(gpu)) {
            format!("partition {} does not include such GPUs", resources.partition)
        } else if let Some(why) = passed_over {
            match why {
                PassedOver::MigSlice => "a job gets several MIG slices only if it asks for their type".into(),
                PassedOver::Tiny => {
                    format!(
                        "GPUs of type {} are so small that a job gets them only if it asks for that type",
                        gpu.kind
                    )
                }
                PassedOver::TooFewOfItsType => {
                    format!(
                        "all GPUs of a job must be of one type, and there are too few of type {}",
                        gpu.kind
                    )
                }
            }
        } else if let Some(outside_process) = snapshot
            .observation
            .outside_processes
            .iter()
            .find(|outside_process| outside_process.gpu == gpu.id)
        {
            format!("{} is using it from an SSH session, a shell or a notebook", outside_process.owner.name)
        } else if let Some(booking) = booking.filter(|booking| matches!(booking.holder, Holder::Maintenance))
        {
            format!("maintenance is planned there for {}", clock.format_period(booking.period))
        } else if let Some(booking) = booking {
            format!(
                "{} has a booking there (booking {}, {})",
                booking.holder,
                booking.id,
                clock.format_period(booking.period)
            )
        } else if site.only_in_bookings && !self.calendar.confirmed().any(is_owners_booking) {
            "a job here runs only on GPUs that its owner has booked".into()
        } else if let Some(owners) =
            site.owning_partition(gpu).filter(|owners| owners.name != resources.partition && !job.can_yield())
        {
            format!(
                "partition {} owns it, and a job from another partition can borrow it only if the job can be \
                 requeued",
                owners.name
            )
        } else if candidate.is_some_and(|candidate| !candidate.need.eligible().contains(gpu.index))
            && site.policy.interactive_gpus.contains(&gpu.index)
        {
            format!("it is reserved for interactive jobs of up to {}", site.policy.interactive_time)
        } else if matches!(self.wait.reason, Reason::Limit(_) | Reason::ArrayThrottle(_)) {
            "a limit keeps the job from starting".into()
        } else if matches!(self.wait.reason, Reason::OutOfService(_)) {
            "the job needs more GPUs than are in service".into()
        } else if let Some(owners) =
            site.owning_partition(gpu).filter(|owners| owners.name != resources.partition)
        {
            format!(
                "partition {} owns it, and this job can borrow it only when everything that the job needs is \
                 idle at the same time",
                owners.name
            )
        } else if let Some((at, other)) = promised.min_by_key(|(at, _)| *at) {
            format!(
                "it is reserved for {}, which is expected to start at {}, before this job could finish",
                job_name(other),
                clock.format_time(at)
            )
        } else {
            shortage.map_or(
                "the CPUs and memory that the job also needs are reserved for other jobs or bookings".into(),
                |shortage| match shortage {
                    Shortage::Gpus { needed, .. } if needed > 1 => format!("the job needs {needed} GPUs"),
                    _ => format!("the job {shortage}"),
                },
            )
        }
    }
}
