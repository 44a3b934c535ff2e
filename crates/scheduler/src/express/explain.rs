//! Tells the owner of a waiting job what would get it into the express lane, or what keeps it out.

use std::collections::HashMap;

use model::{Job, JobId, Memory, Reason, Span};

use super::offer::{Lane, Obstacle};
use super::{could_be_short, is_short, may_help};
use crate::{BookingCalendar, Snapshot, Wait};

/// The time limits below the lane's longest that are worth suggesting, in minutes.
const SHORTER_LIMITS: [u64; 6] = [120, 60, 45, 30, 15, 5];

/// Returns a sentence about the lane for a job that waits, if the lane is on and might serve such a job.
pub(crate) fn explain(
    snapshot: &Snapshot,
    calendar: &BookingCalendar,
    waits: &HashMap<JobId, Wait>,
    job: &Job,
) -> Option<String> {
    let rules = &snapshot.site.express;
    let reason = &waits.get(&job.id)?.reason;
    if !rules.is_enabled || !could_be_short(rules, job) || !may_help(reason) || *reason == Reason::MakingRoom
    {
        return None;
    }
    let obstacle_for = |job: &Job| Lane::new(snapshot, calendar, waits).offer(job).err();
    let obstacle = if is_short(rules, job) {
        describe(snapshot, obstacle_for(job)?)
    } else {
        format!(
            "The express lane pauses a long job to run a short job, but only for jobs with a time limit of \
             up to {}.",
            rules.max_time
        )
    };
    let mut changes = changes_to_try(snapshot, job).into_iter();
    Some(match changes.find(|(changed, _)| obstacle_for(changed).is_none()) {
        Some((_, flags)) => {
            format!("{obstacle} With {flags}, a longer job would be paused and this job would start now.")
        }
        None => obstacle,
    })
}

fn describe(snapshot: &Snapshot, obstacle: Obstacle) -> String {
    let cause = match obstacle {
        Obstacle::NoRoom => "no job that can be paused would free enough resources".into(),
        Obstacle::Booking => "a pause would delay a booking or maintenance".into(),
        Obstacle::ProtectedStart(job) => {
            format!("a pause would delay job {job}, whose start time is guaranteed")
        }
        Obstacle::Allowance(at) => {
            format!("no running job may be paused for that long until {}", snapshot.clock.format_time(at))
        }
        Obstacle::Cap(at) => format!(
            "each user gets {} a day in the express lane, and the job's owner has none left until {}",
            model::text::count(snapshot.site.express.gpu_hours_per_day, "GPU hour"),
            snapshot.clock.format_time(at)
        ),
    };
    format!(
        "The job is short enough for the express lane, which pauses a long job to run a short job, but \
         {cause}."
    )
}

/// Returns forms of the job that the lane might take, each with the flags that ask for it. The smallest
/// change comes first.
fn changes_to_try(snapshot: &Snapshot, job: &Job) -> Vec<(Job, String)> {
    let longest = job.resources.time_limit.min(snapshot.site.express.max_time);
    let shorter = SHORTER_LIMITS.map(Span::minutes).into_iter().filter(|limit| *limit < longest);
    let free_beside_frozen =
        snapshot.observation.pausable_jobs.values().filter_map(|long| long.free_gpu_memory);
    let gpu_memory = free_beside_frozen
        .max()
        .map(|free| Memory::gib(free.0 / 1024))
        .filter(|free| *free > Memory(0) && job.spec.request.gpu_memory.is_none_or(|asked| asked > *free));
    let mut changes = Vec::new();
    for limit in [longest].into_iter().chain(shorter) {
        let mut changed = job.clone();
        changed.resources.time_limit = limit;
        let mut flags = Vec::from_iter((limit < job.resources.time_limit).then(|| format!("--time={limit}")));
        changes.push((changed.clone(), flags.join(" and ")));
        if let Some(gpu_memory) = gpu_memory {
            changed.spec_mut().request.gpu_memory = Some(gpu_memory);
            flags.push(format!("--gpu-memory={gpu_memory} (if that is enough GPU memory)"));
            changes.push((changed, flags.join(" and ")));
        }
    }
    changes
}
