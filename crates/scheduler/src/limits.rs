//! Checks jobs against the site's limits.

use std::cell::LazyCell;

use model::{
    Failure, Job, JobAssociation, Kind, Limit, LimitBreach, LimitMetric, ResolvedResources, Site, Span, Time,
};

use crate::Snapshot;
use crate::budgets::{self, Budgets, TOLERANCE};
use crate::ledger::{gpu_amount, hours};

/// Returns how much of a limit the job takes from now on, once it runs.
fn amount_taken(site: &Site, now: Time, job: &Job, measure: LimitMetric) -> f64 {
    match measure {
        LimitMetric::Gpus => gpu_amount(site, job),
        LimitMetric::Running | LimitMetric::Queued => 1.0,
        LimitMetric::GpuHours => gpu_amount(site, job) * hours(job.resources.time_limit - job.elapsed(now)),
        LimitMetric::Time => job.resources.time_limit.whole_seconds() as f64,
    }
}

/// Refuses a job that could never start under the limits, or that would exceed a limit on the number of
/// `queued` jobs.
pub fn check_limits<'a>(
    site: &Site,
    now: Time,
    job: &Job,
    queued: impl Iterator<Item = &'a Job>,
) -> Result<(), Failure> {
    // These jobs may be paid for by a booking, which only `breach` knows of.
    let may_be_prepaid = job.is_running() || job.spec.request.reservation.is_some();
    let account = site.charged_account(&job.resources.account);
    let earliest_start = job.spec.begin.map_or(now, |begin| begin.max(now));
    if let Some(budget) = budgets::closing_budget(&site.policy, account, earliest_start)
        && job.resources.gpu_count() > 0
        && !may_be_prepaid
    {
        return Err(budgets::outside_dates(budget));
    }
    // Most sites don't limit the number of queued jobs, and so never need this list.
    let queued = LazyCell::new(|| Vec::from_iter(queued));
    for (limit, max) in site.policy.limits_for(JobAssociation::of(job, site), now) {
        let requested = match limit.metric {
            LimitMetric::Queued => {
                let others = queued.iter().filter(|other| {
                    other.id != job.id
                        && limit.scope.counts(JobAssociation::of(job, site), JobAssociation::of(other, site))
                });
                others.map(|other| f64::from(other.count())).sum::<f64>() + f64::from(job.count())
            }
            LimitMetric::GpuHours if may_be_prepaid => continue,
            measure => amount_taken(site, now, job, measure),
        };
        if requested > f64::from(max) + TOLERANCE {
            let advice = match limit.metric {
                LimitMetric::Time => "use a shorter --time",
                LimitMetric::GpuHours => "use a shorter --time, run the job in a booking with --reservation",
                LimitMetric::Queued => "wait for some jobs to end",
                _ => "ask for fewer resources",
            };
            let message = match limit.metric {
                LimitMetric::Time => format!("you asked for {}, but {limit}", job.resources.time_limit),
                measure => format!(
                    "this job would bring the total to {}, but {limit}",
                    measure.describe(requested.ceil() as u32)
                ),
            };
            return Err(Failure::new(Kind::Limit, message)
                .hint(format!("{advice}, or ask an administrator for an exception")));
        }
    }
    Ok(())
}

/// Returns whether `other` uses up some of what `limit` allows `job`.
pub(crate) fn counts(snapshot: &Snapshot, limit: &Limit, job: &Job, other: &Job) -> bool {
    limit.scope.counts(snapshot.association(job), snapshot.association(other))
        && amount_taken(snapshot.site, snapshot.now(), other, limit.metric) > 0.0
}

/// Returns the running and the `starting` jobs that use up what `limit` allows `job`.
pub(crate) fn counted<'a>(
    snapshot: &Snapshot<'a>,
    starting: &[&'a Job],
    job: &Job,
    limit: &Limit,
) -> Vec<&'a Job> {
    let others = snapshot
        .running
        .iter()
        .chain(starting)
        .copied()
        .filter(|other| other.id != job.id || other.is_pending());
    others.filter(|other| counts(snapshot, limit, job, other)).collect()
}

/// Returns the first limit that keeps the job from running, and the time from which that limit is sure to
/// allow it. That is a budget only if no other limit is in the way.
pub(crate) fn breach<'a>(
    budgets: &Budgets<'a>,
    starting: &[&'a Job],
    job: &Job,
) -> Option<(LimitBreach, Option<Time>)> {
    let snapshot = budgets.snapshot;
    let policy = &snapshot.site.policy;
    if policy.limits.is_empty() {
        return None;
    }
    let now = snapshot.now();
    let end =
        |other: &Job| other.ends_at().unwrap_or(now + other.resources.time_limit) + snapshot.site.kill_wait;
    for (limit, max) in policy.limits_for(snapshot.association(job), now) {
        let mut others = match limit.metric {
            // The number of queued jobs is checked at submission, and budgets are checked below.
            LimitMetric::Queued | LimitMetric::GpuHours => continue,
            LimitMetric::Time => Vec::new(),
            _ => counted(snapshot, starting, job, limit),
        };
        let amount = |job: &Job| amount_taken(snapshot.site, now, job, limit.metric);
        let taken: f64 = others.iter().map(|other| amount(other)).sum();
        let requested = amount(job);
        let mut excess = taken + requested - f64::from(max);
        if excess <= TOLERANCE || requested <= 0.0 {
            continue;
        }
        others.sort_by_key(|other| end(other));
        let mut clears_at = None;
        for other in others {
            excess -= amount(other);
            if excess <= TOLERANCE {
                clears_at = Some(end(other));
                break;
            }
        }
        let breach =
            LimitBreach { limit: limit.clone(), taken: taken.round() as u32, is_outside_dates: false };
        return Some((breach, clears_at));
    }
    budgets.breach(starting, job)
}

/// Returns the next time at which the passing of time alone may loosen a limit.
pub fn next_limit_change(snapshot: &Snapshot) -> Option<Time> {
    budgets::next_change(snapshot, snapshot.now())
}

/// Returns the longest time limit that a job gets without requesting one. It takes at most half of a limit on
/// GPU hours, which leaves room for other jobs.
pub(crate) fn max_default_time(site: &Site, user: &str, resources: &ResolvedResources) -> Span {
    let association = JobAssociation {
        user,
        account: site.charged_account(&resources.account),
        partition: &resources.partition,
        qos: resources.qos(),
    };
    let allowed = |(limit, max): (&Limit, u32)| match limit.metric {
        LimitMetric::Time => Some(Span::seconds(max.into())),
        LimitMetric::GpuHours => Span::minutes(u64::from(max) * 30)
            .0
            .checked_div(resources.gpu_count().into())
            .map(|time| Span::minutes(time / 60_000)),
        _ => None,
    };
    site.policy
        .limits_for(association, Time::NEVER)
        .into_iter()
        .filter_map(allowed)
        .filter(|time| *time > Span::ZERO)
        .fold(Span::LONGEST_JOB, Span::min)
}
