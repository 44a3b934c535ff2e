//! What administrators read: the policy, the audit log, strays, deliveries, checks and set-up plans.

use std::collections::BTreeMap;

use model::{Cycle, LimitMetric, LimitScope, QueueOrder, Severity, Site, Time};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Process, Timestamp};

/// The current scheduling policy.
#[derive(Serialize, JsonSchema)]
pub struct Policy {
    /// The order in which jobs start is `fair` or `submission`.
    #[schemars(with = "String")]
    pub order: QueueOrder,
    /// The time after which past usage counts half as much, in seconds.
    pub half_life_seconds: u64,
    /// The period over which GPU hours are limited is a `day`, `week`, `month`, `quarter` or `year`.
    #[schemars(with = "String")]
    pub hours_per: Cycle,
    /// The site's accounts.
    pub accounts: Vec<Account>,
    /// The shares of each user who does not have the default of one share, by user name.
    pub user_shares: BTreeMap<String, u32>,
    /// The current limits and exceptions.
    pub limits: Vec<Limit>,
}

impl Policy {
    pub fn new(site: &Site, now: Time) -> Self {
        let policy = &site.policy;
        let accounts = site.accounts.iter().map(|account| Account {
            name: account.name.clone(),
            shares: account.shares,
            users: account.users.clone(),
        });
        Self {
            order: policy.order,
            half_life_seconds: policy.half_life.whole_seconds(),
            hours_per: policy.hours_per,
            accounts: accounts.collect(),
            user_shares: policy.shares.clone(),
            limits: policy.limits_in_force(now).into_iter().map(Limit::from).collect(),
        }
    }
}

/// A group of users whose jobs are charged together, as in Slurm.
#[derive(Serialize, JsonSchema)]
pub struct Account {
    /// The account's name.
    pub name: String,
    /// The account's shares, which are its weight compared with the other accounts.
    pub shares: u32,
    /// The names of the account's users.
    pub users: Vec<String>,
}

/// A limit on what someone may use, or an exception to a limit.
#[derive(Serialize, JsonSchema)]
pub struct Limit {
    /// The limit applies to `each_user`, or to one `user`, `account`, `partition` or `qos`.
    pub of: &'static str,
    /// The name of the user, account, partition or QOS that the limit applies to.
    pub name: Option<String>,
    /// The limit is on `gpus`, `running` jobs, `queued` jobs, `gpu_hours`, or one job's `time` in seconds.
    #[schemars(with = "String")]
    pub on: LimitMetric,
    /// The maximum that is allowed. It is null if there is no limit.
    pub most: Option<u32>,
    /// The time at which a budget between two dates starts.
    pub from: Option<Timestamp>,
    /// The time at which an exception, or a budget between two dates, ends.
    pub until: Option<Timestamp>,
    /// The period over which GPU hours are counted, in words, such as `a month`.
    pub period: Option<String>,
}

impl From<&model::Limit> for Limit {
    fn from(limit: &model::Limit) -> Self {
        let (of, name) = match &limit.scope {
            LimitScope::Everyone => ("each_user", None),
            LimitScope::User(name) => ("user", Some(name)),
            LimitScope::Account(name) => ("account", Some(name)),
            LimitScope::Partition(name) => ("partition", Some(name)),
            LimitScope::Qos(name) => ("qos", Some(name)),
        };
        Self {
            of,
            name: name.cloned(),
            on: limit.metric,
            most: limit.max,
            from: limit.dates().and_then(|days| Timestamp::new(days.from)),
            until: limit.until.or(limit.dates().map(|days| days.until)).and_then(Timestamp::new),
            period: limit.period.as_ref().map(ToString::to_string),
        }
    }
}

/// One thing that an administrator did.
#[derive(Serialize, JsonSchema)]
pub struct AuditEntry {
    /// The entry's id, which is needed to undo the change.
    pub id: u32,
    /// The time at which the change was made.
    pub at: Timestamp,
    /// The name of the administrator who made the change.
    pub by: String,
    /// A text that says what was changed.
    pub what: String,
    /// The reason that the administrator gave, which may be empty.
    pub reason: String,
    /// This is true while the change is in effect and can be undone.
    pub stands: bool,
}

impl AuditEntry {
    pub fn new(entry: &model::AuditRecord, now: Time) -> Self {
        Self {
            id: entry.id,
            at: Timestamp::of_event(entry.at),
            by: entry.by.clone(),
            what: entry.action.clone(),
            reason: entry.reason.clone(),
            stands: entry.is_in_force(now),
        }
    }
}

/// A process on a GPU, and what each of the guard's stricter modes would do to it.
#[derive(Serialize, JsonSchema)]
pub struct GuardedProcess {
    /// The machine that the process runs on.
    pub node: String,
    /// The number of the GPU that the process has open.
    pub gpu: u32,
    /// The process as it is now.
    pub process: Process,
    /// A text that says what the mode `fence` does to the process.
    pub under_fence: &'static str,
    /// A text that says what the mode `evict` does to the process.
    pub under_evict: &'static str,
}

/// The record of a stray process: a process outside any job, on a GPU that its user may not use.
#[derive(Serialize, JsonSchema)]
pub struct Stray {
    /// The machine that the process ran on.
    pub node: String,
    /// The number of the GPU that the process had open.
    pub gpu: u32,
    /// The process, with the highest GPU memory use that was seen.
    pub process: Process,
    /// A text that says whose booking or job the process conflicted with.
    pub displaced: Option<String>,
    /// The time at which the process was first seen.
    pub first_seen: Timestamp,
    /// The time at which the process was last seen.
    pub last_seen: Timestamp,
    /// This is true if the guard ended the process.
    pub evicted: bool,
}

impl From<&model::Stray> for Stray {
    fn from(stray: &model::Stray) -> Self {
        Self {
            node: stray.node.clone(),
            gpu: stray.gpu,
            process: Process::from(&stray.process),
            displaced: stray.displaced.clone(),
            first_seen: Timestamp::of_event(stray.first_seen),
            last_seen: Timestamp::of_event(stray.last_seen),
            evicted: stray.evicted,
        }
    }
}

/// The delivery of one notice to one destination.
#[derive(Serialize, JsonSchema)]
pub struct Delivery {
    /// The destination, which is an email address, a webhook or a user's terminals.
    pub route: String,
    /// The notice's subject.
    pub subject: String,
    /// The time at which the notice was created.
    pub posted: Timestamp,
    /// The state is `sent`, `waiting` or `given up`.
    pub state: &'static str,
    /// The number of delivery attempts.
    pub tries: u32,
    /// The time of the next attempt.
    pub next_try: Option<Timestamp>,
    /// The reason why the last attempt failed.
    pub error: Option<String>,
}

/// The result of one of the checks of `rota doctor`.
#[derive(Serialize, JsonSchema)]
pub struct Finding {
    /// The thing that was checked.
    pub subject: String,
    /// The grade is `ok`, `note` or `problem`.
    #[schemars(with = "String")]
    pub grade: Severity,
    /// A text that says what was found.
    pub words: String,
    /// A text that says how to fix the problem.
    pub mend: Option<String>,
}

impl From<&model::Finding> for Finding {
    fn from(finding: &model::Finding) -> Self {
        Self {
            subject: finding.subject.clone(),
            grade: finding.severity,
            words: finding.message.clone(),
            mend: finding.remedy.clone(),
        }
    }
}

/// The changes that setting up Slurm would make.
#[derive(Serialize, JsonSchema)]
pub struct SetupPlan {
    /// The files that would be written.
    pub files: Vec<FileChange>,
    /// The other steps that would be taken.
    pub steps: Vec<String>,
    /// The things that would work differently afterwards.
    pub differences: Vec<String>,
    /// The problems that must be solved first.
    pub obstacles: Vec<String>,
}

/// A change to one file on one machine.
#[derive(Serialize, JsonSchema)]
pub struct FileChange {
    /// The machine that the file is on.
    pub node: String,
    /// The file's path.
    pub path: String,
    /// The change, as `diff -u` shows it. It is null for a file that contains a secret.
    pub diff: Option<String>,
}

impl From<&model::Delivery> for Delivery {
    fn from(delivery: &model::Delivery) -> Self {
        Self {
            route: delivery.route.clone(),
            subject: delivery.subject.clone(),
            posted: Timestamp::of_event(delivery.posted_at),
            state: delivery.state(),
            tries: delivery.tries,
            next_try: delivery.due.and_then(Timestamp::new),
            error: delivery.error.clone(),
        }
    }
}
