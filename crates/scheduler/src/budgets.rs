//! Budgets, which are the limits on GPU hours. They bind jobs and bookings alike.
//!
//! A booking takes all of its hours from the budget when it is made. A job takes the hours of its time limit
//! when it starts, except those in which its GPUs are booked, and gives back what it doesn't use.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use model::{
    Balance, BookedTimes, Booking, BookingId, Exemption, Failure, Job, JobAssociation, Kind, Limit,
    LimitBreach, LimitMetric, LimitScope, Period, Policy, Time,
};

use crate::Snapshot;
use crate::ledger::{booking_association, booking_hours, hours, job_hours};

/// The error that is tolerated in comparisons, because sums of shares and hours are not exact.
pub(crate) const TOLERANCE: f64 = 1e-6;

/// The site's budgets at one moment, with all that draws on them.
pub struct Budgets<'a> {
    pub(crate) snapshot: &'a Snapshot<'a>,
    bookings: &'a BTreeMap<BookingId, Booking>,
    /// These two are worked out only once, however many jobs a pass of the queue looks at.
    booked_times: OnceCell<BookedTimes>,
    taken: RefCell<BTreeMap<BudgetKey, f64>>,
}

/// What tells one balance of the present period from the others: the budget's scope and dates, and the user.
type BudgetKey = (LimitScope, Option<Period>, String);

impl<'a> Budgets<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot<'a>, bookings: &'a BTreeMap<BookingId, Booking>) -> Self {
        Self { snapshot, bookings, booked_times: OnceCell::new(), taken: RefCell::default() }
    }

    /// Returns the balances of these users' own budgets, and of these accounts' budgets.
    pub fn balances(&self, users: &BTreeSet<String>, accounts: &BTreeSet<String>) -> Vec<Balance> {
        let (site, now) = (self.snapshot.site, self.snapshot.now());
        let mut balances = Vec::new();
        for user in users {
            for limit in self.own_budgets_of(user) {
                balances.push(self.balance(limit, user, self.period_of(limit, now)));
            }
        }
        for account in accounts {
            let closed_by = closing_budget(&site.policy, account, now);
            let is_relevant = |limit: &&Limit| {
                limit.max.is_some()
                    && (limit.dates().is_none_or(|days| now < days.until) || closed_by == Some(limit))
            };
            for limit in budgets_of_account(&site.policy, account, now).into_iter().filter(is_relevant) {
                balances.push(self.balance(limit, "", self.period_of(limit, now)));
            }
        }
        balances
    }

    /// Returns the users who have drawn on the budgets of the present period, or have one of their own.
    pub fn users(&self) -> BTreeSet<String> {
        let holders = self.charged_bookings().filter_map(|booking| booking.holder.person());
        let named = self.snapshot.site.policy.limits.iter().filter_map(|limit| match &limit.scope {
            LimitScope::User(name) => Some(name.as_str()),
            _ => None,
        });
        let users = self.snapshot.ledger.spenders().chain(holders.map(|holder| holder.name.as_str()));
        users.chain(named).filter(|user| !user.is_empty()).map(String::from).collect()
    }

    /// Returns the budget that has no room for the job, and the time from which it is sure to have room.
    /// `starting` are the jobs that are about to start.
    pub(crate) fn breach(&self, starting: &[&Job], job: &Job) -> Option<(LimitBreach, Option<Time>)> {
        let (policy, now) = (&self.snapshot.site.policy, self.snapshot.now());
        let association = self.snapshot.association(job);
        let budgets = budgets_for(policy, association, now);
        let closed_by = closing_budget(policy, association.account, now);
        if budgets.is_empty() && closed_by.is_none() {
            return None;
        }
        let requested = self.hours_to_come(job);
        if requested <= 0.0 {
            return None;
        }
        if let Some(limit) = closed_by {
            let opens_at = limit.dates().map(|days| days.from).filter(|from| *from > now);
            return Some((LimitBreach { limit: limit.clone(), taken: 0, is_outside_dates: true }, opens_at));
        }
        budgets.into_iter().find_map(|limit| {
            let period = self.period_of(limit, now);
            let total = f64::from(limit.max.unwrap_or_default());
            let counts = |other: &&&Job| limit.scope.counts(association, self.snapshot.association(other));
            let mut taken = self.taken_now(limit, association.user);
            taken += starting.iter().filter(counts).map(|other| self.hours_to_come(other)).sum::<f64>();
            // A running job that asks for more time is in the balance already, with its present time limit.
            let itself = self.snapshot.all_running().filter(|other| other.id == job.id);
            taken -= itself.map(|other| self.hours_to_come(other)).sum::<f64>();
            let renews = limit.dates().is_none() && requested <= total;
            let breach =
                LimitBreach { limit: limit.clone(), taken: taken.round() as u32, is_outside_dates: false };
            (taken + requested > total + TOLERANCE).then(|| (breach, renews.then_some(period.until)))
        })
    }

    /// Refuses a booking for which a budget has no room, in any of the periods that the booking touches.
    pub(crate) fn check_booking(&self, booking: &Booking) -> Result<(), Failure> {
        let policy = &self.snapshot.site.policy;
        // Slurm counts its own budgets, and doesn't say what is left of them.
        let is_exempt =
            self.snapshot.external_rules.is_some() || booking.exemption == Some(Exemption::Granted);
        if is_exempt || policy.limits.is_empty() || booking.gpu_count() == 0 {
            return Ok(());
        }
        let association = booking_association(self.snapshot.site, booking);
        let coming = booking.period.remaining_from(self.snapshot.now());
        let mut at = coming.from;
        while at < coming.until {
            if let Some(limit) = closing_budget(policy, association.account, at) {
                return Err(outside_dates(limit));
            }
            for limit in budgets_for(policy, association, at) {
                // A group's booking draws only on its account.
                if booking.holder.person().is_some() || matches!(limit.scope, LimitScope::Account(_)) {
                    self.check_room(booking, limit, self.period_of(limit, at))?;
                }
            }
            at = next_change(self.snapshot, at).unwrap_or(Time::NEVER);
        }
        Ok(())
    }

    fn check_room(&self, booking: &Booking, limit: &Limit, period: Period) -> Result<(), Failure> {
        let site = self.snapshot.site;
        let association = booking_association(site, booking);
        let coming = period.remaining_from(self.snapshot.now());
        let mut balance = self.balance(limit, association.user, period);
        // A booking that is being changed is in the balance already, as it was.
        let as_it_was = self.charged_bookings().filter(|other| {
            other.id == booking.id && limit.scope.counts(association, booking_association(site, other))
        });
        balance.reserved -= as_it_was.map(|other| booking_hours(other, coming)).sum::<f64>();
        let requested = booking_hours(booking, coming);
        if requested <= balance.left() + TOLERANCE {
            return Ok(());
        }
        let which_period = match limit.dates() {
            Some(_) => String::new(),
            None => format!(" for {}", self.snapshot.clock.format_period(period)),
        };
        let message = format!(
            "the booking needs {requested:.1} GPU hours, but only {:.1} are left{which_period}: {limit}",
            balance.left()
        );
        Err(Failure::new(Kind::Limit, message).hint(
            "book less, choose another account with --account, or ask an administrator; run `rota budget` to \
             see what is left",
        ))
    }

    /// Returns the state of a budget in one of its periods. `user` doesn't matter for an account's budget.
    fn balance(&self, limit: &Limit, user: &str, period: Period) -> Balance {
        let Snapshot { site, ledger, .. } = self.snapshot;
        let now = self.snapshot.now();
        let is_shared = matches!(limit.scope, LimitScope::Account(_));
        let counts =
            |other: JobAssociation| limit.scope.applies_to(other) && (is_shared || other.user == user);
        // The ledger is brought up to date only when something happens.
        let unrecorded = Period { from: ledger.charged_until().unwrap_or(now), until: now }.within(period);

        let mut used = ledger.gpu_hours(limit, period, counts);
        let mut reserved = 0.0;
        for booking in self.charged_bookings().filter(|booking| counts(booking_association(site, booking))) {
            used += booking_hours(booking, unrecorded);
            reserved += booking_hours(booking, period.remaining_from(now));
        }
        if period.contains(now) {
            for job in self.snapshot.all_running().filter(|job| counts(self.snapshot.association(job))) {
                let ran = job.stretches(now).into_iter().map(|stretch| stretch.within(unrecorded));
                used += ran.map(|ran| job_hours(site, job, self.booked_times(), ran)).sum::<f64>();
                reserved += self.hours_to_come(job);
            }
        }
        Balance { limit: limit.clone(), user: (!is_shared).then(|| user.into()), period, used, reserved }
    }

    /// Returns the GPU hours that the job pays for if it runs from now until its time limit.
    fn hours_to_come(&self, job: &Job) -> f64 {
        let now = self.snapshot.now();
        let rest = job.resources.time_limit - job.elapsed(now);
        match job.run() {
            Some(_) => job_hours(
                self.snapshot.site,
                job,
                self.booked_times(),
                Period { from: now, until: now + rest },
            ),
            None => crate::ledger::gpu_amount(self.snapshot.site, job) * hours(rest),
        }
    }

    /// Returns the hours that are used or reserved of a budget in its present period.
    fn taken_now(&self, limit: &Limit, user: &str) -> f64 {
        *self.taken.borrow_mut().entry((limit.scope.clone(), limit.dates(), user.into())).or_insert_with(
            || {
                let balance = self.balance(limit, user, self.period_of(limit, self.snapshot.now()));
                balance.used + balance.reserved
            },
        )
    }

    fn booked_times(&self) -> &BookedTimes {
        self.booked_times.get_or_init(|| BookedTimes::new(self.bookings.values()))
    }

    fn charged_bookings(&self) -> impl Iterator<Item = &'a Booking> + use<'a> {
        self.bookings.values().filter(|booking| booking.is_charged())
    }

    fn period_of(&self, limit: &Limit, at: Time) -> Period {
        limit.dates().unwrap_or_else(|| self.snapshot.clock.cycle(self.snapshot.site.policy.hours_per, at))
    }

    /// Returns the budgets that count this user's hours alone, in any partition and with any QOS.
    fn own_budgets_of(&self, user: &str) -> Vec<&'a Limit> {
        let site = self.snapshot.site;
        let mut own = Vec::new();
        for partition in site.partition_names() {
            for qos in site.policy.qos_names() {
                let association = JobAssociation { user, account: "", partition, qos };
                for limit in budgets_for(&site.policy, association, self.snapshot.now()) {
                    if !own.contains(&limit) {
                        own.push(limit);
                    }
                }
            }
        }
        own
    }
}

fn budgets_for<'a>(policy: &'a Policy, association: JobAssociation, at: Time) -> Vec<&'a Limit> {
    let limits = policy.limits_for(association, at).into_iter().map(|(limit, _)| limit);
    limits.filter(|limit| limit.metric == LimitMetric::GpuHours).collect()
}

fn budgets_of_account<'a>(policy: &'a Policy, account: &str, at: Time) -> Vec<&'a Limit> {
    let mut limits = policy.limits_in_force(at);
    limits.retain(|limit| {
        limit.metric == LimitMetric::GpuHours
            && matches!(&limit.scope, LimitScope::Account(name) if name == account)
    });
    limits
}

/// An account whose only budgets are between dates has no hours outside those dates, as a research grant has
/// no money then. If that is so at this time, this returns the next such budget, or else the last one.
pub(crate) fn closing_budget<'a>(policy: &'a Policy, account: &str, at: Time) -> Option<&'a Limit> {
    let mut budgets = budgets_of_account(policy, account, at);
    if budgets.iter().any(|limit| limit.dates().is_none_or(|days| days.contains(at))) {
        return None;
    }
    budgets.sort_by_key(|limit| limit.dates());
    budgets.iter().find(|limit| limit.dates().is_some_and(|days| at < days.from)).or(budgets.last()).copied()
}

pub(crate) fn outside_dates(budget: &Limit) -> Failure {
    Failure::new(Kind::Limit, format!("{budget}, and no GPU hours can be used outside those dates"))
        .hint("choose another account with --account, or ask an administrator for a new budget")
}

/// Returns the first time after `after` at which a limit ends, or a budget's period begins or ends.
pub(crate) fn next_change(snapshot: &Snapshot, after: Time) -> Option<Time> {
    let policy = &snapshot.site.policy;
    let changes = |limit: &Limit| match limit.dates() {
        Some(days) => [Some(days.from), Some(days.until)],
        None if limit.metric == LimitMetric::GpuHours => {
            [limit.until, Some(snapshot.clock.cycle(policy.hours_per, after).until)]
        }
        None => [limit.until, None],
    };
    policy.limits_in_force(after).into_iter().flat_map(changes).flatten().filter(|at| *at > after).min()
}
