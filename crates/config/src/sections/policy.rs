//! The sections `[priority]` and `[limits]`: whose jobs go first, and how much anyone may have.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use model::text::suggest;
use model::{
    BudgetPeriod, Cycle, Failure, Limit, LimitMetric, LimitScope, Period, Policy, QueueOrder, Site, Time,
    WallClock,
};
use serde::Deserialize;
use toml::Spanned;

use super::Config;
use crate::document::Document;
use crate::names::NameResolver;
use crate::values::{TimeLimit, TimeSpan};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PriorityConfig {
    order: QueueOrder,
    half_life: Option<TimeSpan>,
    gpu_weights: BTreeMap<Spanned<String>, Spanned<f64>>,
    shares: BTreeMap<Spanned<String>, NonZeroU32>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LimitsConfig {
    hours_per: Cycle,
    each_user: Allowance,
    users: BTreeMap<Spanned<String>, Allowance>,
    accounts: BTreeMap<Spanned<String>, Allowance>,
    partitions: BTreeMap<Spanned<String>, Allowance>,
    qos: BTreeMap<Spanned<String>, Allowance>,
}

/// The limits for one user, account, partition or QOS.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Allowance {
    gpus: Option<CountLimit>,
    running: Option<CountLimit>,
    queued: Option<CountLimit>,
    gpu_hours: Option<CountLimit>,
    time: Option<TimeLimit>,
    /// The first and the last day, if an account's `gpu_hours` are a total between two dates.
    from: Option<Spanned<Day>>,
    until: Option<Spanned<Day>>,
}

/// A date, with or without quotes.
#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
struct Day(Date);

impl TryFrom<toml::Value> for Day {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let text = match value {
            toml::Value::String(text) => text,
            toml::Value::Datetime(date) => date.to_string(),
            _ => String::new(),
        };
        text.parse().map(Self).map_err(|_| "cannot use this value, expected a date such as 2027-01-31")
    }
}

/// A number, or `None` for "unlimited".
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
struct CountLimit(Option<u32>);

impl TryFrom<toml::Value> for CountLimit {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        match (value.as_str(), value.as_integer().and_then(|count| count.try_into().ok())) {
            (Some("unlimited"), _) => Ok(Self(None)),
            (_, Some(count)) => Ok(Self(Some(count))),
            _ => Err("cannot use this value, expected a whole number without quotes, or \"unlimited\""),
        }
    }
}

impl Allowance {
    fn limits(
        &self,
        scope: LimitScope,
        wall: &WallClock,
        document: &Document,
    ) -> Result<Vec<Limit>, Failure> {
        let dates = self.dates(&scope, wall, document)?;
        let time = self.time.map(|limit| CountLimit(limit.0.map(|span| span.whole_seconds() as u32)));
        let given = [
            (LimitMetric::Gpus, self.gpus),
            (LimitMetric::Running, self.running),
            (LimitMetric::Queued, self.queued),
            (LimitMetric::GpuHours, self.gpu_hours),
            (LimitMetric::Time, time),
        ];
        let limit = |(metric, max): (LimitMetric, Option<CountLimit>)| {
            let period = dates.clone().filter(|_| metric == LimitMetric::GpuHours);
            Some(Limit { period, ..Limit::new(scope.clone(), metric, max?.0) })
        };
        Ok(given.into_iter().filter_map(limit).collect())
    }

    /// Returns the days for which `gpu_hours` is a total, if it is one.
    fn dates(
        &self,
        scope: &LimitScope,
        wall: &WallClock,
        document: &Document,
    ) -> Result<Option<BudgetPeriod>, Failure> {
        const HINT: &str =
            "write accounts.NAME = { gpu_hours = 5000, from = 2027-01-01, until = 2029-12-31 }";
        let Some(any) = self.from.as_ref().or(self.until.as_ref()) else { return Ok(None) };
        let refuse = |message: &str| Err(document.refuse(any.span(), message, HINT));
        if !matches!(scope, LimitScope::Account(_)) || self.gpu_hours.is_none() {
            return refuse("only an account's gpu_hours can have dates");
        }
        let (Some(first), Some(last)) = (&self.from, &self.until) else {
            return refuse("a budget between two dates needs both from and until");
        };
        let days =
            Period { from: wall.midnight(first.get_ref().0, 0), until: wall.midnight(last.get_ref().0, 1) };
        if days.is_empty() {
            return refuse("the budget ends before it starts");
        }
        Ok(Some(BudgetPeriod::dates(days, wall)))
    }
}

/// Returns the site's policy. Everything else in `site` must have been filled in already.
pub(crate) fn policy(
    config: &Config,
    site: &Site,
    zone: &TimeZone,
    names: &NameResolver,
    warnings: &mut Vec<String>,
) -> Result<Policy, Failure> {
    let document = names.document;
    let PriorityConfig { order, half_life, gpu_weights, shares } = &config.priority;
    let defaults = Policy::default();
    let weight = |(kind, weight): (&Spanned<String>, &Spanned<f64>)| match *weight.get_ref() {
        weight @ 0.001..=1000.0 => Ok((kind.get_ref().clone(), (weight * 1000.0).round() as u32)),
        _ => Err(document.refuse(
            weight.span(),
            "a weight must be between 0.001 and 1000",
            "a GPU type that is not listed has the weight 1",
        )),
    };
    super::node::warn_of_missing_types(gpu_weights.keys(), &site.node, document, warnings);
    let share = |(given, shares): (_, &NonZeroU32)| Ok((user(given, names)?, shares.get()));
    Ok(Policy {
        order: *order,
        half_life: half_life.map_or(defaults.half_life, |length| length.0),
        gpu_weights: gpu_weights.iter().map(weight).collect::<Result<_, _>>()?,
        shares: shares.iter().map(share).collect::<Result<_, Failure>>()?,
        shares_until: BTreeMap::new(),
        limits: limits(&config.limits, site, zone, names)?,
        hours_per: config.limits.hours_per,
        interactive_gpus: super::node::gpu_indexes(
            &config.queue.interactive_gpus,
            &site.node,
            document,
            warnings,
        ),
        interactive_time: config.queue.interactive_time.map_or(defaults.interactive_time, |length| length.0),
    })
}

/// Returns the directory's spelling of a user's name. It refuses a group.
fn user(given: &Spanned<String>, names: &NameResolver) -> Result<String, Failure> {
    if given.get_ref().starts_with('@') {
        return Err(names.document.refuse(
            given.span(),
            "this must be a single user, not a group",
            "for a group, create an account under [accounts]",
        ));
    }
    Ok(names.canonical_name(given))
}

fn limits(
    config: &LimitsConfig,
    site: &Site,
    zone: &TimeZone,
    names: &NameResolver,
) -> Result<Vec<Limit>, Failure> {
    let document = names.document;
    let one_of = |given: &Spanned<String>, what: &str, known: Vec<&str>| {
        if known.contains(&given.get_ref().as_str()) {
            Ok(given.get_ref().clone())
        } else {
            Err(document.refuse(
                given.span(),
                format!("there is no {what} called {}", given.get_ref()),
                suggest(given.get_ref(), known),
            ))
        }
    };
    let mut allowances = vec![(LimitScope::Everyone, &config.each_user)];
    for (given, allowance) in &config.users {
        allowances.push((LimitScope::User(user(given, names)?), allowance));
    }
    for (given, allowance) in &config.accounts {
        allowances.push((LimitScope::Account(one_of(given, "account", site.account_names())?), allowance));
    }
    for (given, allowance) in &config.partitions {
        allowances
            .push((LimitScope::Partition(one_of(given, "partition", site.partition_names())?), allowance));
    }
    for (given, allowance) in &config.qos {
        allowances.push((LimitScope::Qos(document.plain_name(given)?.to_lowercase()), allowance));
    }
    let wall = WallClock { now: Time::default(), zone: zone.clone() };
    let mut limits = Vec::new();
    for (scope, allowance) in allowances {
        limits.extend(allowance.limits(scope, &wall, document)?);
    }
    Ok(limits.into_iter().map(|limit| limit.counted_each(config.hours_per)).collect())
}
