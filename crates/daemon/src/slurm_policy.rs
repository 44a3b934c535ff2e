//! Carries the site's accounts, shares and limits over to a Slurm that Rota sets up.

use config::Settings;
use model::text::count;
use model::{Account, Failure, Limit, LimitMetric, LimitScope, PolicyOverride, Time};
use slurm_driver::associations::Accounts;
use slurm_driver::partitions::PartitionAccess;
use slurm_driver::sacctmgr::{self, Changes, Command};

/// The `sacctmgr` commands that give a new Slurm the site's policy.
#[derive(Default)]
pub struct PolicyTransfer {
    commands: Vec<Command>,
    /// What is carried over, in words.
    pub steps: Vec<String>,
    /// What can't be carried over, or will work differently.
    pub losses: Vec<String>,
}

/// Returns whether Slurm must refuse users who are in no account, which it must to enforce anything else.
pub fn needs_enforcement(settings: &Settings, now: Time) -> bool {
    let site = &settings.site;
    let is_account =
        |name: &String| site.accounts.iter().any(|account| name.strip_prefix('@') == Some(&account.name));
    !site.policy.limits_in_force(now).is_empty()
        || site.partitions.iter().any(|partition| partition.allowed.iter().any(is_account))
}

impl PolicyTransfer {
    /// Works the commands out for a cluster whose database is empty.
    pub fn new(settings: &Settings, cluster: &str, now: Time) -> Self {
        let site = &settings.site;
        let mut transfer = Self::default();
        let mut accounts = site.accounts.clone();
        if needs_enforcement(settings, now) {
            accounts.push(fallback_account(settings));
            transfer.losses.push(format!(
                "Slurm refuses jobs from a user who is not in any account. `rota people add` puts new people \
                 in an account; for other users, run `rota admin account {} --add USER`",
                Account::FALLBACK
            ));
        }
        let partitions = Vec::from_iter(site.partitions.iter().map(|partition| PartitionAccess {
            name: partition.name.clone(),
            own_qos: Some(sacctmgr::partition_qos(&partition.name)),
            ..PartitionAccess::default()
        }));
        let empty = Changes { cluster, accounts: &Accounts::default(), partitions: &partitions };
        for account in &accounts {
            transfer.commands.extend(empty.join(&account.name, &Vec::from_iter(&account.users)));
        }
        transfer.steps.extend(
            (!accounts.is_empty()).then(|| format!("create {} in Slurm", count(accounts.len(), "account"))),
        );

        let mut limits = site.policy.limits_in_force(now);
        // An exception can't be carried over, so the limit that it hides is.
        let lasting = model::Policy {
            limits: site.policy.limits.iter().filter(|limit| limit.until.is_none()).cloned().collect(),
            ..model::Policy::default()
        };
        limits.retain(|limit| limit.until.is_some());
        limits.extend(lasting.limits_in_force(now));
        let for_everyone = |metric: LimitMetric| {
            let is_it = |limit: &&&Limit| {
                limit.scope == LimitScope::Everyone && limit.metric == metric && limit.until.is_none()
            };
            limits.iter().find(is_it)?.max
        };
        let filled = Accounts::with_members(&accounts, for_everyone);
        let changes = Changes { cluster, accounts: &filled, partitions: &partitions };
        let account_shares = accounts
            .iter()
            .map(|account| PolicyOverride::AccountShares(account.name.clone(), account.shares));
        let user_shares =
            site.policy.shares.iter().map(|(user, shares)| PolicyOverride::UserShares(user.clone(), *shares));
        // Rota applies all limits. In Slurm, that of a partition or a QOS replaces the one for everyone.
        let limit_changes = limits.iter().map(|limit| {
            let mut limit = Limit::clone(limit);
            if matches!(limit.scope, LimitScope::Partition(_) | LimitScope::Qos(_)) {
                limit.max = limit.max.into_iter().chain(for_everyone(limit.metric)).min();
            }
            PolicyOverride::Limit(limit)
        });
        for change in account_shares.chain(user_shares).chain(limit_changes) {
            match changes.commands(&change) {
                Ok(commands) => {
                    transfer.commands.extend(commands);
                    if matches!(change, PolicyOverride::Limit(_)) {
                        transfer.steps.push(format!("set this limit in Slurm: {change}"));
                    }
                }
                Err(failure) => transfer
                    .losses
                    .push(format!("this setting can't be moved to Slurm: {change} ({})", failure.message)),
            }
        }
        if limits.iter().any(|limit| limit.metric == LimitMetric::GpuHours) {
            let cycle = site.policy.hours_per;
            transfer.losses.push(format!(
                "used GPU hours start again from zero, and then decay over time like other past usage; they \
                 are not reset each {cycle}"
            ));
        }
        let has_limits_for =
            |is_scope: fn(&LimitScope) -> bool| limits.iter().any(|limit| is_scope(&limit.scope));
        if has_limits_for(|scope| matches!(scope, LimitScope::User(_))) {
            transfer
                .losses
                .push("a user's own limit applies separately in each of the user's accounts".into());
            if has_limits_for(|scope| matches!(scope, LimitScope::Partition(_) | LimitScope::Qos(_))) {
                transfer.losses.push(
                    "the limit of a partition or a QOS replaces a user's own limit on jobs or time".into(),
                );
            }
        }
        for account in accounts.iter().filter(|account| account.name != account.name.to_lowercase()) {
            transfer.losses.push(format!(
                "Slurm changes the account name {} to lower case, so you must write it in lower case in the \
                 configuration too",
                account.name
            ));
        }
        if !site.policy.gpu_weights.is_empty() {
            transfer
                .losses
                .push("a GPU hour counts the same on every type of GPU, so gpu_weights has no effect".into());
        }
        transfer
    }

    /// Runs the commands. They can be run again after a failure.
    pub fn apply(&self) -> Result<(), Failure> {
        self.commands.iter().try_for_each(|command| provision::slurm::services::sacctmgr(command))
    }
}

/// Returns the account for the users of this machine and of the registry who are in no other.
fn fallback_account(settings: &Settings) -> Account {
    let registered = settings.people.registry.iter().map(|person| person.user.clone());
    let limited = settings.site.policy.limits.iter().filter_map(|limit| match &limit.scope {
        LimitScope::User(name) => Some(name.clone()),
        _ => None,
    });
    let mut users = Vec::from_iter(settings.users.local_users().into_iter().chain(registered).chain(limited));
    users.retain(|name| {
        settings.users.able_to_log_in(name).is_some() && settings.site.accounts_of(name).next().is_none()
    });
    users.sort();
    users.dedup();
    Account { name: Account::FALLBACK.into(), users, shares: 1 }
}
