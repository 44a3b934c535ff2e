//! Decides whether a job may have more time. Every engine asks here, with what it can see of its queue.

use std::collections::HashMap;

use model::{
    Booking, ExternalReservation, Failure, GpuRef, Job, JobId, Kind, LimitMetric, Period, Reason,
    ReservationMode, Span, Time, TimeRequest, Uid,
};

use crate::external_queue::ExternalQueue;
use crate::{BookingCalendar, Plan, Snapshot, Wait, plan};

const START_ANEW: &str = "save your work, and start a new job when this job ends";

/// What is known about the jobs that a longer job might delay.
pub enum QueueView<'a> {
    /// Rota plans the queue, so it can work out whether anyone would start later. This holds the last plan's
    /// waits.
    Planned(&'a HashMap<JobId, Wait>),
    /// Another scheduler plans the queue, and doesn't show its plan.
    External(ExternalQueue<'a>),
    /// The job is a shell or an app inside its owner's booking on a node, which waits in no queue.
    NoQueue,
}

/// Refuses a new time `limit` that is more than the job may have, runs into a booking, or delays someone
/// else.
pub fn check_extension(
    snapshot: &Snapshot,
    calendar: &BookingCalendar,
    job: &Job,
    limit: Span,
    queue: QueueView,
) -> Result<(), Failure> {
    match queue {
        QueueView::NoQueue => check_inside_booking(snapshot, calendar, job, limit),
        QueueView::Planned(last_waits) => {
            check_partition(snapshot, job, limit)?;
            if job.is_running() && snapshot.site.only_in_bookings {
                check_inside_booking(snapshot, calendar, job, limit)?;
            }
            if job.is_running() {
                calendar.check_longer_limit(snapshot, job, limit)?;
            }
            let mut longer = job.clone();
            longer.resources.time_limit = limit;
            check_policy(snapshot, calendar, job, &longer)?;
            check_nobody_is_delayed(snapshot, calendar, last_waits, job, &longer)
        }
        QueueView::External(queue) => {
            check_partition(snapshot, job, limit)?;
            check_external_queue(snapshot, calendar, job, limit, &queue)
        }
    }
}

/// Returns when the user stops holding one of these GPUs on that machine, counting bookings that follow each
/// other without a gap. For a job without GPUs, any of their bookings there counts.
pub fn booked_until<'a>(
    bookings: impl IntoIterator<Item = &'a Booking>,
    user: Uid,
    node: &str,
    gpus: &[GpuRef],
    now: Time,
) -> Time {
    let own: Vec<&Booking> = bookings
        .into_iter()
        .filter(|booking| booking.node == node && booking.holder.includes(user))
        .collect();
    let held_until = |gpu: Option<&GpuRef>| {
        let mut until = now;
        loop {
            let covers = |booking: &&&Booking| {
                booking.period.contains(until) && gpu.is_none_or(|gpu| booking.has_gpu(&gpu.id))
            };
            match own.iter().filter(covers).map(|booking| booking.period.until).max() {
                Some(later) => until = later,
                None => return until,
            }
        }
    };
    gpus.iter().map(|gpu| held_until(Some(gpu))).fold(held_until(None), Time::min)
}

/// Returns a refusal whose hint says how much more time the job could have.
fn refusal(message: String, room: Span) -> Failure {
    let hint = if room < Span::minutes(1) {
        START_ANEW.into()
    } else {
        format!("you can extend the job by at most {}", Span::minutes(room.0 / Span::minutes(1).0))
    };
    Failure::new(Kind::TimeLimit, message).hint(hint)
}

fn check_inside_booking(
    snapshot: &Snapshot,
    calendar: &BookingCalendar,
    job: &Job,
    limit: Span,
) -> Result<(), Failure> {
    let node = job.nodes().next().unwrap_or_default();
    let until = booked_until(calendar.confirmed(), job.owner.uid, node, job.gpus(), snapshot.now());
    // The job must be gone when the booking ends, even if it ignores the first signal.
    if limit + snapshot.site.kill_wait <= until.since(job.started_at().unwrap_or_default()) {
        return Ok(());
    }
    Err(Failure::new(Kind::TimeLimit, format!("job {} would run past the end of its booking", job.id)).hint(
        format!("extend the booking first: run `rota bookings extend {}`", limit - job.resources.time_limit),
    ))
}

fn check_partition(snapshot: &Snapshot, job: &Job, limit: Span) -> Result<(), Failure> {
    let Some(partition) = snapshot.site.partition(&job.resources.partition) else { return Ok(()) };
    if crate::time_limit(partition, Some(TimeRequest::Limit(limit))).is_ok() {
        return Ok(());
    }
    let max = partition.max_time.unwrap_or(Span::LONGEST_JOB);
    let message =
        format!("the new time limit would be {limit}, but partition {} allows at most {max}", partition.name);
    Err(refusal(message, max - job.resources.time_limit))
}

/// Checks the longer job against the site's limits, and against the rule for GPUs that are kept for short
/// jobs.
fn check_policy(
    snapshot: &Snapshot,
    calendar: &BookingCalendar,
    job: &Job,
    longer: &Job,
) -> Result<(), Failure> {
    crate::check_job(snapshot.site, snapshot.now(), longer, std::iter::empty())?;
    let policy = &snapshot.site.policy;
    let is_on_interactive_gpu = job.gpus().iter().any(|gpu| policy.interactive_gpus.contains(&gpu.index));
    if is_on_interactive_gpu && longer.resources.time_limit > policy.interactive_time && !job.is_borrower() {
        let message = format!("the job's GPU is reserved for jobs of up to {}", policy.interactive_time);
        return Err(refusal(message, policy.interactive_time - job.resources.time_limit));
    }
    if let Some((breach, _)) = crate::limits::breach(&calendar.budgets(snapshot), &[], longer)
        && job.is_running()
        && breach.limit.metric == LimitMetric::GpuHours
    {
        return Err(Failure::new(Kind::Limit, Reason::Limit(breach).to_string())
            .hint("run `rota budget` to see how many GPU hours are left"));
    }
    Ok(())
}

/// Plans with and without the extension, and refuses it if another user's job would start later.
fn check_nobody_is_delayed(
    snapshot: &Snapshot,
    calendar: &BookingCalendar,
    last_waits: &HashMap<JobId, Wait>,
    job: &Job,
    longer: &Job,
) -> Result<(), Failure> {
    let before = plan(snapshot, calendar, last_waits);
    let after = plan(&snapshot.with_job(longer), calendar, last_waits);
    let start = |plan: &Plan, other: &Job| match plan.waits.get(&other.id) {
        Some(wait) => wait.expected_start.unwrap_or(Time::NEVER),
        None => snapshot.now(),
    };
    let others = snapshot.queue.iter().filter(|other| other.owner.uid != job.owner.uid);
    let delayed = others.filter(|other| start(&after, other) > start(&before, other));
    let Some(next) = delayed.min_by_key(|other| start(&before, other)) else { return Ok(()) };
    let due = start(&before, next);
    let message = format!(
        "more time would delay {}'s job {}, which is expected to start by {}",
        next.owner.name,
        next.label(),
        snapshot.clock.format_time(due)
    );
    let room = job.ends_at().map_or(Span::ZERO, |end| due.since(end + snapshot.site.kill_wait));
    Err(refusal(message, room))
}

/// Slurm checks nothing when an administrator gives a job more time, so everything is checked here.
fn check_external_queue(
    snapshot: &Snapshot,
    calendar: &BookingCalendar,
    job: &Job,
    limit: Span,
    queue: &ExternalQueue,
) -> Result<(), Failure> {
    let refuse = |message: String| Err(refusal(message, Span::ZERO));
    let Some(started_at) = job.started_at() else {
        return Err(Failure::new(Kind::NotRunning, format!("job {} has not started", job.label()))
            .hint("cancel the job, and submit it again with a longer --time"));
    };
    if let Some(max) = queue.max_time.filter(|max| limit > *max) {
        return refuse(format!(
            "the new time limit would be {limit}, but the job's account or QOS allows at most {max}"
        ));
    }

    let extra = Period { from: started_at + job.resources.time_limit, until: started_at + limit };
    let is_in_the_way = |booking: &&Booking| {
        let shares_a_gpu = job.gpus().iter().any(|gpu| booking.has_gpu(&gpu.id));
        let takes_its_node =
            booking.slurm_reservation.as_ref().is_some_and(|held| held.mode == ReservationMode::WholeNode)
                && job.nodes().any(|name| name == booking.node);
        (shares_a_gpu || takes_its_node)
            && !booking.is_over(snapshot.now())
            && booking.period.overlaps(extra)
            && !booking.holder.includes(job.owner.uid)
    };
    if let Some(booking) = calendar.confirmed().find(is_in_the_way) {
        return refuse(format!("the job would overlap {}'s booking {}", booking.holder, booking.id));
    }
    let is_others =
        |reservation: &&ExternalReservation| job.spec.request.reservation.as_ref() != Some(&reservation.name);
    for reservation in job.nodes().flat_map(|node| snapshot.site.reservations_on(node)).filter(is_others) {
        if let Some(period) = reservation.periods_in(extra, &snapshot.clock).next() {
            return Err(refusal(
                format!("the job would overlap {}", reservation.title()),
                period.from.since(extra.from),
            ));
        }
    }

    let Some((next, due)) = queue.first_delayed(snapshot, calendar, job, extra) else { return Ok(()) };
    let name = if queue.hides_jobs {
        "another job".into()
    } else {
        format!("{}'s job {}", next.owner.name, next.label())
    };
    let message = format!(
        "more time would delay {name}, which is expected to start by {}",
        snapshot.clock.format_time(due)
    );
    Err(refusal(message, due.since(extra.from)))
}
