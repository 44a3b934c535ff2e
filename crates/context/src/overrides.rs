//! Making and withdrawing policy overrides, with which administrators change limits, shares and accounts
//! while the daemon runs.

use config::Settings;
use linux::threads::lock;
use model::text::{PLAIN_NAME_HINT, excerpt, is_plain_name, join, suggest};
use model::{
    Account, AuditRecord, Failure, Kind, Limit, LimitMetric, LimitScope, Notice, PolicyOverride, Span, Time,
    Topic,
};
use store::StoreError;

use crate::audit::{MAX_REASON_CHARACTERS, entry};
use crate::settings::SettingsManager;

impl SettingsManager {
    /// Checks a policy override, records it in the audit log and puts it in force. It withdraws the earlier
    /// overrides that the new one replaces. Returns `None` if the policy is already as the override says.
    pub fn add_override(
        &self,
        by: &str,
        policy_override: PolicyOverride,
        why: &str,
    ) -> Result<Option<AuditRecord>, Failure> {
        let configured = lock(&self.configured);
        let settings = self.context.settings();
        let policy_override = match with_canonical_user(policy_override, &settings) {
            PolicyOverride::Limit(limit) => {
                PolicyOverride::Limit(limit.counted_each(settings.site.policy.hours_per))
            }
            other => other,
        };
        let standing = self.context.store().policy_overrides().map_err(StoreError::failure)?;
        if is_in_effect(&policy_override, &settings)
            || standing.iter().any(|old| is_typed_again(&policy_override, old, self.context.now()))
        {
            return Ok(None);
        }
        check(&policy_override, &settings, self.context.now())?;
        let until = policy_override
            .until()
            .map(|until| format!(" until {}", settings.wall_clock(self.context.now()).format_iso(until)))
            .unwrap_or_default();
        let saved = self.context.store().atomically(|store| {
            for old in store
                .policy_overrides()?
                .into_iter()
                .filter(|old| old.policy_override.as_ref().is_some_and(|old| policy_override.replaces(old)))
            {
                store.save_audit_entry(AuditRecord { policy_override: None, ..old })?;
            }
            if let PolicyOverride::Announce(text, _) = &policy_override {
                crate::notices::announce(store, &settings, by, text, self.context.now())?;
            }
            if let PolicyOverride::Limit(Limit { scope: LimitScope::User(name), .. }) = &policy_override
                && let Some(user) = settings.users.canonical_user(name)
            {
                let subject = "An administrator has changed the limits on your jobs".into();
                let clock = settings.wall_clock(self.context.now());
                let end = policy_override.until().map(|end| format!(", until {}", clock.format_time(end)));
                let body = format!("{policy_override}{}.", end.unwrap_or_default());
                let notice = Notice::new(self.context.now(), Topic::Personal, vec![user], subject, body);
                crate::notices::post(store, &settings, &notice, None)?;
            }
            store.save_audit_entry(entry(
                self.context.now(),
                by,
                format!("{policy_override}{until}"),
                why,
                Some(policy_override.clone()),
            ))
        });
        let saved = saved.map_err(StoreError::failure)?;
        self.apply(&configured)?;
        Ok(Some(saved))
    }

    /// Checks a change of the policy, has `make` carry it out in a scheduler that keeps the policy itself,
    /// and records it in the audit log. Returns `None` if the policy is already as the change says.
    pub fn change_external_policy(
        &self,
        by: &str,
        change: PolicyOverride,
        why: &str,
        make: impl FnOnce(&PolicyOverride) -> Result<(), Failure>,
    ) -> Result<Option<AuditRecord>, Failure> {
        let settings = self.context.settings();
        let change = with_canonical_user(change, &settings);
        if settings.has_slurm_accounts() && is_in_effect(&change, &settings) {
            return Ok(None);
        }
        check(&change, &settings, self.context.now())?;
        make(&change)?;
        let old = old_value(&change, &settings.site.policy.limits).unwrap_or_default();
        let entry =
            entry(self.context.now(), by, format!("{}{change}{old}", AuditRecord::IN_SLURM), why, None);
        self.context.store().save_audit_entry(entry).map(Some).map_err(StoreError::failure)
    }

    /// Withdraws the policy override that has this number in the audit log. Returns `None` if that entry has
    /// nothing to withdraw, as when it was withdrawn before.
    pub fn withdraw_override(&self, by: &str, id: u32, why: &str) -> Result<Option<AuditRecord>, Failure> {
        let configured = lock(&self.configured);
        let found = self.context.store().audit_entry(id).map_err(StoreError::failure)?;
        let Some(old) = found else {
            return Err(Failure::new(
                Kind::Input,
                format!("the audit log has no change with the number {id}"),
            )
            .hint("run `rota admin log` to list the changes"));
        };
        if old.was_made_in_slurm() {
            let message = format!("change {id} was made in Slurm, and Rota can't undo changes in Slurm");
            return Err(Failure::new(Kind::Unsupported, message).hint(
                "make the opposite change yourself; for a limit, find the old value in `rota admin log`, and \
                 set it with `rota admin limit` (if the log shows no old value, set `unlimited`)",
            ));
        }
        if old.policy_override.is_none() {
            return Ok(None);
        }
        let saved = self.context.store().atomically(|store| {
            let what = format!("withdrew policy change {id}: {}", old.action);
            store.save_audit_entry(AuditRecord { policy_override: None, ..old })?;
            store.save_audit_entry(entry(self.context.now(), by, what, why, None))
        });
        let saved = saved.map_err(StoreError::failure)?;
        self.apply(&configured)?;
        Ok(Some(saved))
    }
}

/// Returns the words that record which limit a change replaces, such as " (it was 6)". In Slurm, a user can
/// have another limit in each account.
fn old_value(change: &PolicyOverride, limits: &[Limit]) -> Option<String> {
    let PolicyOverride::Limit(new) = change else { return None };
    let replaced = limits.iter().filter(|old| old.competes_with(new));
    let amounts = std::collections::BTreeSet::from_iter(replaced.filter_map(|old| old.max));
    let as_typed = |amount: &u32| match new.metric {
        LimitMetric::Time => Span::seconds((*amount).into()).to_string(),
        _ => amount.to_string(),
    };
    let old =
        if amounts.is_empty() { "unlimited".into() } else { join(amounts.iter().map(as_typed), " or ") };
    Some(format!(" (it was {old})"))
}

/// Returns whether an override that ends is an earlier one that has been typed again, as with `--for 5d`.
/// Once a tenth of the earlier one's time has passed, the same command gives more time instead.
fn is_typed_again(new: &PolicyOverride, earlier: &AuditRecord, now: Time) -> bool {
    let Some(old) = earlier.policy_override.as_ref().filter(|old| new.replaces(old)) else { return false };
    let Some((end, old_end)) = new.until().zip(old.until()) else { return false };
    let has_same_amount = match (new, old) {
        (PolicyOverride::Limit(new), PolicyOverride::Limit(old)) => new.max == old.max,
        (PolicyOverride::SharesUntil(_, new, _), PolicyOverride::SharesUntil(_, old, _)) => new == old,
        _ => true,
    };
    let is_recent = now.since(earlier.at).0 < old_end.since(earlier.at).0 / 10;
    has_same_amount && is_recent && crate::repeats::is_same_time(end, now, old_end, earlier.at)
}

/// Returns whether the settings are already as the override would make them.
fn is_in_effect(policy_override: &PolicyOverride, settings: &Settings) -> bool {
    let site = &settings.site;
    let policy = &site.policy;
    let account = |name: &str| site.accounts.iter().find(|account| account.name == name);
    // Shares that end by themselves hide the lasting ones, which are then not known.
    let has_shares = |name: &str, shares: u32, until: Option<&Time>| {
        let present = match name.strip_prefix('@') {
            Some(name) => account(name).map(|account| account.shares),
            None => settings.users.uid_named(name).map(|_| policy.shares_of(name)),
        };
        present == Some(shares) && policy.shares_until.get(name) == until
    };
    match policy_override {
        PolicyOverride::Limit(limit) => {
            let is_rival =
                |old: &&Limit| old.competes_with(limit) && old.until.is_some() == limit.until.is_some();
            policy.limits.iter().rfind(is_rival) == Some(limit)
        }
        PolicyOverride::UserShares(user, shares) => has_shares(user, *shares, None),
        PolicyOverride::AccountShares(name, shares) => has_shares(&format!("@{name}"), *shares, None),
        PolicyOverride::SharesUntil(name, shares, until) => has_shares(name, *shares, Some(until)),
        PolicyOverride::CreateAccount(name) => account(name).is_some(),
        PolicyOverride::DeleteAccount(name) => !site.account_names().contains(&name.as_str()),
        PolicyOverride::Join { account: name, user } => site.accounts_of(user).any(|own| own == name),
        PolicyOverride::Leave { account: name, user } => {
            account(name).is_some()
                && settings.users.uid_named(user).is_some()
                && !site.accounts_of(user).any(|own| own == name)
        }
        PolicyOverride::Announce(text, until) => site.announcements.contains(&(text.clone(), *until)),
    }
}

/// Replaces the user name in an override with the user directory's spelling of it, since overrides are
/// matched as text.
fn with_canonical_user(mut policy_override: PolicyOverride, settings: &Settings) -> PolicyOverride {
    if let PolicyOverride::Limit(Limit { scope: LimitScope::User(name), .. })
    | PolicyOverride::UserShares(name, _)
    | PolicyOverride::SharesUntil(name, ..)
    | PolicyOverride::Join { user: name, .. }
    | PolicyOverride::Leave { user: name, .. } = &mut policy_override
        && let Some(member) = settings.users.canonical_user(name)
    {
        *name = member.name;
    }
    policy_override
}

/// Refuses an override that is invalid, that has already expired, or that names something that doesn't exist.
fn check(policy_override: &PolicyOverride, settings: &Settings, now: Time) -> Result<(), Failure> {
    let site = &settings.site;
    let refuse = |message: String, hint: String| Err(Failure::new(Kind::Input, message).hint(hint));
    let check_known = |what: &str, name: &str, known: Vec<&str>| {
        if known.contains(&name) {
            Ok(())
        } else {
            refuse(format!("there is no {what} called {}", excerpt(name)), suggest(name, known))
        }
    };
    let check_user = |name: &str| {
        settings
            .users
            .uid_named(name)
            .map(drop)
            .ok_or_else(|| crate::users::unknown_name("user", name, &settings.users.local_users()))
    };
    let check_plain_name = |name: &str| {
        if is_plain_name(name) {
            Ok(())
        } else {
            refuse(format!("{:?} is not a valid name", excerpt(name)), PLAIN_NAME_HINT.into())
        }
    };
    match policy_override {
        PolicyOverride::Announce(text, _) if text.trim().is_empty() || text.len() > MAX_REASON_CHARACTERS => {
            refuse(
                format!("an announcement must be between 1 and {MAX_REASON_CHARACTERS} bytes long"),
                "for a longer text, link to a web page".into(),
            )
        }
        _ if policy_override.until().is_some_and(|until| until <= now) => {
            refuse("the end time is in the past".into(), "give a time in the future".into())
        }
        PolicyOverride::SharesUntil(name, shares, _) => {
            check(&PolicyOverride::shares(name, *shares), settings, now)
        }
        PolicyOverride::Limit(limit) if limit.dates().is_some() && !is_sound_dated_budget(limit) => refuse(
            "only the limit on an account's GPU hours can have a start date and an end date".into(),
            "give --account, --gpu-hours, --from and a later --until, and no other limit".into(),
        ),
        PolicyOverride::Limit(limit) => match &limit.scope {
            LimitScope::Everyone => Ok(()),
            LimitScope::User(name) => check_user(name),
            LimitScope::Account(name) => check_known("account", name, site.account_names()),
            LimitScope::Partition(name) => check_known("partition", name, site.partition_names()),
            LimitScope::Qos(name) => check_plain_name(name),
        },
        PolicyOverride::UserShares(_, 0) | PolicyOverride::AccountShares(_, 0) => refuse(
            "the number of shares must be at least 1".into(),
            "to stop someone's jobs from starting, set their limit of running jobs to 0".into(),
        ),
        PolicyOverride::UserShares(name, _) => check_user(name),
        PolicyOverride::Announce(..) => Ok(()),
        PolicyOverride::AccountShares(name, _) if !site.account_names().contains(&name.as_str()) => refuse(
            format!("there is no account called {}", excerpt(name)),
            format!(
                "run `rota admin account {}` to create it; or {}",
                excerpt(name),
                suggest(name, site.account_names())
            ),
        ),
        PolicyOverride::AccountShares(name, _) | PolicyOverride::DeleteAccount(name) => check_known(
            "account",
            name,
            site.account_names().into_iter().filter(|name| *name != Account::FALLBACK).collect(),
        ),
        PolicyOverride::CreateAccount(name) => check_plain_name(name),
        PolicyOverride::Join { account, .. }
            if account == Account::FALLBACK && !settings.has_slurm_accounts() =>
        {
            refuse(
                format!("the account {account} is reserved for users who are not in any other account"),
                "choose another name".into(),
            )
        }
        PolicyOverride::Join { account, user } => check_plain_name(account).and(check_user(user)),
        PolicyOverride::Leave { account, user } if site.accounts_of(user).any(|own| own == account) => Ok(()),
        PolicyOverride::Leave { account, user } => refuse(
            format!("{} is not in an account called {}", excerpt(user), excerpt(account)),
            suggest(account, site.accounts_of(user)),
        ),
    }
}

fn is_sound_dated_budget(limit: &Limit) -> bool {
    matches!(limit.scope, LimitScope::Account(_))
        && limit.metric == LimitMetric::GpuHours
        && limit.until.is_none()
        && limit.dates().is_some_and(|days| !days.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_old_value_is_that_of_the_same_users_limit() {
        let gpus = |user: &str, max| Limit::new(LimitScope::User(user.into()), LimitMetric::Gpus, Some(max));
        let change = PolicyOverride::Limit(gpus("bob", 1));
        assert_eq!(old_value(&change, &[gpus("ada", 4), gpus("bob", 6)]).unwrap(), " (it was 6)");
        assert_eq!(old_value(&change, &[gpus("ada", 4)]).unwrap(), " (it was unlimited)");
    }
}
