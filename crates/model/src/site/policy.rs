//! The policy that decides whose jobs go first, and how much anyone may have.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::count;
use crate::{BudgetPeriod, Cycle, Gpu, Job, Period, ResolvedResources, Site, Span, Time};

/// How the queue is ordered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueueOrder {
    /// Jobs are ordered by their owner's past use, their size and their age.
    #[default]
    #[serde(rename = "fair")]
    Fair,
    /// Jobs are ordered by when they were submitted.
    #[serde(rename = "submission")]
    Submission,
}

/// The site's settings for priority and limits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    #[serde(rename = "order")]
    pub order: QueueOrder,
    /// The time after which past use counts half as much.
    #[serde(rename = "half_life")]
    pub half_life: Span,
    /// What an hour on each GPU type counts as, in thousandths of an hour.
    #[serde(rename = "gpu_weights")]
    pub gpu_weights: BTreeMap<String, u32>,
    /// The shares of users within their accounts, for the users whose share is not 1.
    #[serde(rename = "shares")]
    pub shares: BTreeMap<String, u32>,
    /// The times at which raised or lowered shares end, by a user's name or by `@` and an account's.
    #[serde(rename = "shares_until", default)]
    pub shares_until: BTreeMap<String, Time>,
    /// The limits in the order in which they were set. A later limit replaces an earlier one with the same
    /// scope and metric.
    #[serde(rename = "limits")]
    pub limits: Vec<Limit>,
    /// The cycle over which GPU hours are limited.
    #[serde(rename = "hours_per")]
    pub hours_per: Cycle,
    /// The indices of the GPUs that are kept for interactive jobs of at most `interactive_time`.
    #[serde(rename = "interactive_gpus")]
    pub interactive_gpus: Vec<u32>,
    #[serde(rename = "interactive_time")]
    pub interactive_time: Span,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            order: QueueOrder::Fair,
            half_life: Span::days(7),
            gpu_weights: BTreeMap::new(),
            shares: BTreeMap::new(),
            shares_until: BTreeMap::new(),
            limits: Vec::new(),
            hours_per: Cycle::Month,
            interactive_gpus: Vec::new(),
            interactive_time: Span::hours(2),
        }
    }
}

/// Whose jobs a limit counts. The jobs of an account count together. In every other scope, each user's jobs
/// count separately.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum LimitScope {
    #[serde(rename = "everyone")]
    Everyone,
    #[serde(rename = "user")]
    User(String),
    #[serde(rename = "account")]
    Account(String),
    #[serde(rename = "partition")]
    Partition(String),
    #[serde(rename = "qos")]
    Qos(String),
}

/// What a limit counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum LimitMetric {
    #[serde(rename = "gpus")]
    Gpus,
    /// The number of running jobs.
    #[serde(rename = "running")]
    Running,
    /// The number of jobs in the queue.
    #[serde(rename = "queued")]
    Queued,
    #[serde(rename = "gpu_hours")]
    GpuHours,
    /// The time limit of one job, in seconds.
    #[serde(rename = "time")]
    Time,
}

/// A limit on what the jobs in one scope may have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    #[serde(rename = "subject")]
    pub scope: LimitScope,
    #[serde(rename = "measure")]
    pub metric: LimitMetric,
    /// The highest amount that is allowed. `None` lifts the limit.
    #[serde(rename = "most")]
    pub max: Option<u32>,
    /// The time at which the limit ends. A limit that ends is called an exception.
    #[serde(rename = "until")]
    pub until: Option<Time>,
    /// The time over which GPU hours are counted. It is `None` for other metrics, and for Slurm's limits.
    #[serde(rename = "period", default, skip_serializing_if = "Option::is_none")]
    pub period: Option<BudgetPeriod>,
}

impl Limit {
    /// Returns a limit that does not end.
    pub fn new(scope: LimitScope, metric: LimitMetric, max: Option<u32>) -> Self {
        Self { scope, metric, max, until: None, period: None }
    }

    /// Returns the days of a budget that is a total between two dates.
    pub fn dates(&self) -> Option<Period> {
        if let Some(BudgetPeriod::Dates(days, _)) = self.period { Some(days) } else { None }
    }

    /// Returns the limit with this cycle as its period, if it is a budget without dates.
    pub fn counted_each(self, cycle: Cycle) -> Self {
        let needs_cycle = self.metric == LimitMetric::GpuHours && self.dates().is_none();
        if needs_cycle { Self { period: Some(BudgetPeriod::Each(cycle)), ..self } } else { self }
    }

    /// Returns whether only one of the two limits can be in force.
    pub fn competes_with(&self, other: &Self) -> bool {
        let is_same_time = match (self.dates(), other.dates()) {
            (Some(own), Some(others)) => own.overlaps(others),
            (own, others) => own == others,
        };
        self.scope == other.scope && self.metric == other.metric && is_same_time
    }
}

/// The user, account, partition and QOS of a job, which together decide the limits that apply to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobAssociation<'a> {
    pub user: &'a str,
    pub account: &'a str,
    pub partition: &'a str,
    pub qos: &'a str,
}

impl<'a> JobAssociation<'a> {
    pub fn of(job: &'a Job, site: &Site) -> Self {
        let resources = &job.resources;
        Self {
            user: &job.owner.name,
            account: site.charged_account(&resources.account),
            partition: &resources.partition,
            qos: resources.qos(),
        }
    }
}

impl LimitScope {
    pub fn applies_to(&self, association: JobAssociation) -> bool {
        match self {
            Self::Everyone => true,
            Self::User(name) => name == association.user,
            Self::Account(name) => name == association.account,
            Self::Partition(name) => name == association.partition,
            Self::Qos(name) => name == association.qos,
        }
    }

    /// Returns whether the jobs of `other` use up what a limit with this scope allows the jobs of `own`.
    pub fn counts(&self, own: JobAssociation, other: JobAssociation) -> bool {
        self.applies_to(other) && (own.user == other.user || matches!(self, Self::Account(_)))
    }
}

impl LimitMetric {
    /// Returns the amount with its unit, such as "2 running jobs".
    pub fn describe(self, amount: u32) -> String {
        match self {
            Self::Gpus => count(amount, "GPU"),
            Self::Running => count(amount, "running job"),
            Self::Queued => count(amount, "queued job"),
            Self::GpuHours => count(amount, "GPU hour"),
            Self::Time => format!("a time limit of {}", Span::seconds(amount.into())),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unlimited = || format!("any number of {}", self.metric.describe(2).trim_start_matches("2 "));
        let amount = match (self.max, self.metric) {
            (Some(max), LimitMetric::GpuHours) => match &self.period {
                Some(period) => format!("at most {} {period}", self.metric.describe(max)),
                None => format!("at most {} in Slurm's accounting period", self.metric.describe(max)),
            },
            (Some(max), LimitMetric::Time) => {
                format!("a time limit of at most {}", Span::seconds(max.into()))
            }
            (Some(max), _) => format!("at most {}", self.metric.describe(max)),
            (None, LimitMetric::Time) => "any time limit".into(),
            (None, _) => unlimited(),
        };
        match &self.scope {
            LimitScope::Everyone => write!(f, "each user may have {amount}"),
            LimitScope::User(name) => write!(f, "{name} may have {amount}"),
            LimitScope::Account(name) => write!(f, "account {name} may have {amount}"),
            LimitScope::Partition(name) => write!(f, "in partition {name} each user may have {amount}"),
            LimitScope::Qos(name) => write!(f, "with QOS {name} each user may have {amount}"),
        }
    }
}

impl Policy {
    /// Returns what an hour on this GPU counts as.
    pub fn weight(&self, gpu: &Gpu) -> f64 {
        self.gpu_weights
            .iter()
            .find(|(kind, _)| gpu.is_kind(kind))
            .map_or(1.0, |(_, weight)| f64::from(*weight) / 1000.0)
    }

    /// Returns the user's shares within their account.
    pub fn shares_of(&self, user: &str) -> u32 {
        self.shares.get(user).copied().unwrap_or(1)
    }

    /// Returns the latest limit for each scope and metric. An exception takes precedence over a limit that
    /// does not end. An account can also have budgets between dates, one after another.
    pub fn limits_in_force(&self, now: Time) -> Vec<&Limit> {
        let mut limits: Vec<&Limit> =
            self.limits.iter().rev().filter(|limit| limit.until.is_none_or(|until| now < until)).collect();
        limits.sort_by_key(|limit| (&limit.scope, limit.metric, limit.until.is_none()));
        let mut in_force: Vec<&Limit> = Vec::new();
        for limit in limits {
            let mut same_scope = in_force.iter().rev().take_while(|other| other.scope == limit.scope);
            if !same_scope.any(|other| other.competes_with(limit)) {
                in_force.push(limit);
            }
        }
        in_force
    }

    /// Returns the limits that apply to a job, each with its maximum. A user's own limit replaces the limit
    /// for everyone, and a user's exception also replaces the limits of partitions and QOSes.
    pub fn limits_for(&self, association: JobAssociation, now: Time) -> Vec<(&Limit, u32)> {
        let mut limits = self.limits_in_force(now);
        limits.retain(|limit| limit.scope.applies_to(association));
        limits.retain(|limit| limit.dates().is_none_or(|days| days.contains(now)));
        let own = |measure| {
            limits.iter().find(|own| matches!(own.scope, LimitScope::User(_)) && own.metric == measure)
        };
        let is_not_replaced = |limit: &&&Limit| match limit.scope {
            LimitScope::Everyone => own(limit.metric).is_none(),
            LimitScope::Partition(_) | LimitScope::Qos(_) => {
                own(limit.metric).is_none_or(|own| own.until.is_none())
            }
            LimitScope::User(_) | LimitScope::Account(_) => true,
        };
        limits.iter().filter(is_not_replaced).filter_map(|limit| Some((*limit, limit.max?))).collect()
    }

    /// Returns the qualities of service that exist: `normal`, `spare`, and those that have limits.
    pub fn qos_names(&self) -> Vec<&str> {
        let mut names = vec![ResolvedResources::DEFAULT_QOS, ResolvedResources::SPARE_QOS];
        for limit in &self.limits {
            if let LimitScope::Qos(name) = &limit.scope
                && !names.contains(&name.as_str())
            {
                names.push(name);
            }
        }
        names
    }
}
