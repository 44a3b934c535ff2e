//! The scheduling policy that is in force, in plain words, and the times that are typed for changes to it.

use model::text::{count, gpus, join};
use model::{BudgetPeriod, Failure, Kind, Limit, Period, PolicyOverride, QueueOrder, Site, Time, WallClock};

/// Explains the order of jobs, the shares, the partitions and the limits, with a line for each fact.
pub fn sentences(site: &Site, wall: &WallClock) -> Vec<String> {
    let is_slurms = site.node.queue != model::NodeQueue::Embedded;
    let policy = &site.policy;
    let limits = site.policy.limits_in_force(wall.now);
    let mut lines = vec![match policy.order {
        _ if is_slurms => "Slurm decides the order of jobs. Run Slurm's sprio and sshare to see why.".into(),
        QueueOrder::Fair => {
            format!(
                "Jobs are ordered by fair share (users who have used less go first), size and waiting time. \
                 Past usage counts half as much after {}.",
                policy.half_life
            )
        }
        QueueOrder::Submission => "Jobs start in the order in which they were submitted.".into(),
    }];
    for (kind, weight) in &policy.gpu_weights {
        lines.push(format!(
            "One hour on a GPU of type {kind} counts as {} GPU hours.",
            f64::from(*weight) / 1000.0
        ));
    }
    for account in &site.accounts {
        let users = match &account.users[..] {
            [] => String::new(),
            users => format!(". Users: {}", join(users, ", ")),
        };
        lines.push(format!("Account {} has {}{users}.", account.name, count(account.shares, "share")));
    }
    for (user, shares) in &policy.shares {
        lines.push(format!("User {user} has {}.", count(*shares, "share")));
    }
    for (name, until) in &policy.shares_until {
        lines.push(format!(
            "The shares of {name} go back to their usual number at {}.",
            wall.format_time(*until)
        ));
    }
    for partition in &site.partitions {
        if !partition.allowed.is_empty() {
            lines.push(format!("Partition {} is only for {}.", partition.name, partition.allowed.join(", ")));
        }
        if partition.preempts {
            let owned: Vec<u32> =
                site.node.gpus.iter().filter(|gpu| partition.offers(gpu)).map(|gpu| gpu.index).collect();
            lines.push(format!(
                "Partition {} owns {}. Jobs from other partitions that borrow a GPU there must give it back \
                 within {}.",
                partition.name,
                gpus(&owned),
                site.rules.grace
            ));
        }
    }
    if !policy.interactive_gpus.is_empty() {
        lines.push(format!(
            "Reserved for interactive jobs of up to {}: {}.",
            policy.interactive_time,
            gpus(&policy.interactive_gpus)
        ));
    }
    if site.express.is_enabled {
        lines.push(format!(
            "Express lane: a job of up to {} can pause a longer job. Each user gets {} a day in the express \
             lane.",
            site.express.max_time,
            count(site.express.gpu_hours_per_day, "GPU hour")
        ));
    }
    for limit in &limits {
        lines.push(match limit.until {
            None => format!("Limit: {limit}."),
            Some(until) => format!("Exception: {limit}, until {}.", wall.format_time(until)),
        });
    }
    if limits.iter().any(|limit| limit.metric == model::LimitMetric::Gpus) {
        let bookings = if is_slurms {
            "A person's bookings on Slurm's nodes can't have more GPUs than the person's limit either."
        } else {
            "A limit on GPUs counts only jobs. The booking rules say how many GPUs a person can book besides."
        };
        lines.push(bookings.into());
    }
    if is_slurms {
        lines.push(
            "Run Slurm's sacctmgr to see all of Slurm's limits, including those on CPUs and memory.".into(),
        );
    } else if limits.is_empty() {
        lines.push("There are no limits on users or accounts.".into());
    }
    lines
}

/// Returns the limit with the times that were typed for it. With an end alone it is an exception, and with a
/// first day too it is a budget between two dates.
pub fn with_times(
    limit: Limit,
    first_day: Option<&str>,
    end: Option<Time>,
    wall: &WallClock,
) -> Result<Limit, Failure> {
    let Some(first_day) = first_day else { return Ok(Limit { until: end, ..limit }) };
    let from = timespec::parse_past_range(first_day, wall)?.from;
    match end.filter(|end| *end > from) {
        Some(until) => Ok(Limit { period: Some(BudgetPeriod::dates(Period { from, until }, wall)), ..limit }),
        None => Err(Failure::new(
            Kind::Input,
            "a budget with a start date (--from) needs an end date (--until) on or after the start date",
        )
        .hint("write the dates like --from 2027-01-01 --until 2029-12-31")),
    }
}

/// Returns an announcement that is shown until the time that was typed. Without one it is shown for a week,
/// or if it is being shown already, for as long as before.
pub fn announcement(
    text: String,
    until: Option<&str>,
    site: &Site,
    wall: &WallClock,
) -> Result<PolicyOverride, Failure> {
    let shown = site.announcements.iter().find(|(shown, until)| *shown == text && wall.now < *until);
    let until = match (until, shown) {
        (None, Some((_, until))) => *until,
        _ => timespec::parse_end(until.unwrap_or("+7d"), wall.now, wall)?,
    };
    Ok(PolicyOverride::Announce(text, until))
}
