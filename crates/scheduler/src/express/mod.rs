//! The express lane: a short job that would wait gets its resources from long jobs that pause for it.
//!
//! The lane acts after a pass of the queue, one [`Step`] at a time. A paused job keeps its claim on the
//! timeline, which grows by the length of the pause, so no other job can take its place meanwhile.

mod explain;
mod lenders;
mod offer;
mod shared_cpus;

use std::collections::HashMap;

use model::{ExpressRules, Job, JobId, Pause, PauseMethod, PauseStage, Period, Reason, Span, Time};

pub(crate) use self::explain::explain;
use self::offer::{Lane, Offer};
use crate::{BookingCalendar, MakeRoom, Snapshot, Start, Wait};

/// The most short jobs that the lane looks at in one step.
const MAX_CANDIDATES: usize = 100;
/// The lane is not looked at again sooner than this, only because time has passed.
const MIN_ALARM: Span = Span::minutes(1);

/// The next thing that the lane does.
#[derive(Debug)]
pub(crate) enum Step {
    /// These jobs make room or go on doing so, and the short job starts if the room is there already.
    Serve { room: Vec<(JobId, MakeRoom)>, start: Option<Start> },
    /// Nobody needs the room that this job has made any more.
    Resume(JobId),
    /// There is nothing to do before this time, unless a job or a booking changes.
    Rest(Option<Time>),
}

/// Decides what the lane does next. `waits` must come from the last pass.
pub(crate) fn next_step(
    snapshot: &Snapshot,
    calendar: &BookingCalendar,
    waits: &HashMap<JobId, Wait>,
) -> Step {
    let mut alarm: Option<Time> = None;
    let mut awaited = Vec::new();
    let candidates = candidates(snapshot, waits);
    let mut lane = (!candidates.is_empty()).then(|| Lane::new(snapshot, calendar, waits));
    for job in candidates {
        let Some(lane) = &mut lane else { break };
        let look_again_at = match lane.offer(job) {
            Ok(Offer::Start(start, pauses)) => {
                return Step::Serve { room: orders(pauses), start: Some(start) };
            }
            Ok(Offer::Pause(pauses)) => return Step::Serve { room: orders(pauses), start: None },
            Ok(Offer::Await { lenders, until }) => {
                lane.set_aside(&lenders);
                awaited.extend(lenders);
                Some(until)
            }
            Err(obstacle) => obstacle.ends_at().map(|at| at.max(snapshot.now() + MIN_ALARM)),
        };
        alarm = alarm.into_iter().chain(look_again_at).min();
    }
    let mut unneeded = snapshot.paused_jobs().filter(|job| !awaited.contains(&job.id));
    unneeded.find(|job| can_resume(snapshot, job)).map_or(Step::Rest(alarm), |job| Step::Resume(job.id))
}

/// Returns when the lane would start a job that waits in a trial plan, if it would. `waits` are that plan's.
pub fn express_start(
    snapshot: &Snapshot,
    calendar: &BookingCalendar,
    waits: &HashMap<JobId, Wait>,
    job: &Job,
) -> Option<Time> {
    if !is_short(&snapshot.site.express, job) || !may_help(&waits.get(&job.id)?.reason) {
        return None;
    }
    let made_at = |(id, pause): &(JobId, Pause)| {
        let long = snapshot.running.iter().find(|long| long.id == *id)?;
        Some(snapshot.now() + lenders::time_to_leave(snapshot, long, pause.method))
    };
    match Lane::new(snapshot, calendar, waits).offer(job).ok()? {
        Offer::Start(..) => Some(snapshot.now()),
        Offer::Pause(pauses) => pauses.iter().filter_map(made_at).max(),
        Offer::Await { .. } => room_made_at(snapshot, job.id),
    }
}

fn orders(pauses: Vec<(JobId, Pause)>) -> Vec<(JobId, MakeRoom)> {
    pauses.into_iter().map(|(job, pause)| (job, MakeRoom::Pause(pause))).collect()
}

/// Returns whether the job is short enough for the lane, and of a kind that the lane can serve.
fn is_short(rules: &ExpressRules, job: &Job) -> bool {
    job.resources.time_limit <= rules.max_time && could_be_short(rules, job)
}

/// Returns whether the lane could serve the job, if its time limit were short enough.
fn could_be_short(rules: &ExpressRules, job: &Job) -> bool {
    (rules.is_enabled || job.resources.gpus.is_empty())
        && job.resources.share.is_none()
        && job.spec.request.reservation.is_none()
        && job.waits_after_yielding().is_none()
}

/// Returns the short jobs that wait, in the order of the queue. Those for which room is being made come
/// first.
fn candidates<'a>(snapshot: &Snapshot<'a>, waits: &HashMap<JobId, Wait>) -> Vec<&'a Job> {
    let short = snapshot.queue.iter().copied().filter(|job| is_short(&snapshot.site.express, job));
    let mut waiting: Vec<(&Job, &Wait)> = short.filter_map(|job| Some((job, waits.get(&job.id)?))).collect();
    waiting.retain(|(job, wait)| may_help(&wait.reason) && saved_room_until(snapshot, job).is_none());
    waiting.sort_by_key(|(job, wait)| (room_made_at(snapshot, job.id).is_none(), wait.position));
    waiting.into_iter().take(MAX_CANDIDATES).map(|(job, _)| job).collect()
}

/// Returns whether more room might start a job that waits for this reason.
fn may_help(reason: &Reason) -> bool {
    matches!(
        reason,
        Reason::Resources(_)
            | Reason::Lacks(_)
            | Reason::Priority(_)
            | Reason::MakingRoom
            | Reason::Booked { .. }
            | Reason::Maintenance(_)
            | Reason::Occupied { .. }
    )
}

/// Returns whether a paused job's GPUs are clear, so that it can go on.
fn can_resume(snapshot: &Snapshot, job: &Job) -> bool {
    let Some(pause) = job.pause() else { return false };
    let is_lent = snapshot.running.iter().flat_map(|other| other.lenders()).any(|lent| lent.job == job.id);
    // If a swap back runs out of GPU memory, the driver can never try it again.
    let is_in_the_way = pause.method == PauseMethod::Swap
        && snapshot.observation.outside_processes.iter().any(|process| job.has_gpu(&process.gpu));
    pause.stage == PauseStage::Begun && pause.method != PauseMethod::Suspend && !is_lent && !is_in_the_way
}

/// Returns when the running jobs that are making room for this job will have done so, if there are any.
pub(crate) fn room_made_at(snapshot: &Snapshot, job: JobId) -> Option<Time> {
    let made_at = |lender: &&Job| {
        let pause = lender.pause().filter(|pause| pause.awaits(job))?;
        Some(pause.period.from + lenders::time_to_leave(snapshot, lender, pause.method))
    };
    snapshot.running.iter().filter_map(made_at).max().map(|at| at.max(snapshot.now()))
}

/// If other jobs are saving their work or have done so to make room for this job, returns when the first of
/// them must have its place back.
pub(crate) fn saved_room_until(snapshot: &Snapshot, job: &Job) -> Option<Time> {
    if !snapshot.site.express.is_enabled || !is_short(&snapshot.site.express, job) {
        return None;
    }
    let saving = snapshot.running.iter().filter_map(|other| other.pause());
    let saved = snapshot.queue.iter().filter_map(|other| Some(&other.waits_after_yielding()?.pause));
    let pauses = saving.chain(saved).filter(|pause| !pause.stops_clock() && pause.awaits(job.id));
    pauses.map(|pause| pause.period.until).min()
}

/// Returns the longest pause for which an administrator can suspend a running job. The job must still end
/// before anyone else's booking of its resources.
pub fn longest_suspension(snapshot: &Snapshot, calendar: &BookingCalendar, job: &Job) -> Period {
    let bookings = calendar.confirmed().filter(|booking| booking.holder != model::Holder::Maintenance);
    let timeline = snapshot.timeline(bookings);
    let held = snapshot.held_by(job);
    let access = timeline.access(job.owner.uid);
    let from = snapshot.occupied_period(job).until;
    let (length, _) = timeline.lasts(from, Span::LONGEST_JOB, &access, |free| free.covers(held));
    Period { from: snapshot.now(), until: snapshot.now() + length }
}
