//! Changes that administrators make to the policy while the daemon runs, and their audit log.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::count;
use crate::{Account, Limit, Site, Time};

/// A change that an administrator makes while the daemon runs. It takes precedence over the configuration.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PolicyOverride {
    #[serde(rename = "limit")]
    Limit(Limit),
    #[serde(rename = "user_shares")]
    UserShares(String, u32),
    #[serde(rename = "account_shares")]
    AccountShares(String, u32),
    /// Gives a user, or an account whose name follows `@`, these shares until the given time.
    #[serde(rename = "shares_until")]
    SharesUntil(String, u32, Time),
    /// Creates an account without users, unless it exists.
    #[serde(rename = "create")]
    CreateAccount(String),
    /// Adds the user to the account, and creates the account if it does not exist.
    #[serde(rename = "join")]
    Join {
        #[serde(rename = "account")]
        account: String,
        #[serde(rename = "user")]
        user: String,
    },
    #[serde(rename = "leave")]
    Leave {
        #[serde(rename = "account")]
        account: String,
        #[serde(rename = "user")]
        user: String,
    },
    #[serde(rename = "dissolve")]
    DeleteAccount(String),
    /// Shows the text to everyone until the given time.
    #[serde(rename = "announce")]
    Announce(String, Time),
}

impl fmt::Display for PolicyOverride {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Limit(limit) => limit.fmt(f),
            Self::UserShares(user, shares) => write!(f, "{user} has {}", count(*shares, "share")),
            Self::AccountShares(account, shares) => {
                write!(f, "account {account} has {}", count(*shares, "share"))
            }
            Self::SharesUntil(name, shares, _) => Self::shares(name, *shares).fmt(f),
            Self::CreateAccount(account) => write!(f, "there is an account {account}"),
            Self::Join { account, user } => write!(f, "{user} is in account {account}"),
            Self::Leave { account, user } => write!(f, "{user} is not in account {account}"),
            Self::Announce(text, _) => write!(f, "announced: \"{text}\""),
            Self::DeleteAccount(account) => write!(f, "there is no account {account}"),
        }
    }
}

impl PolicyOverride {
    /// Returns the override that sets the shares of a user, or of an account whose name follows `@`.
    pub fn shares(name: &str, shares: u32) -> Self {
        match name.strip_prefix('@') {
            Some(account) => Self::AccountShares(account.into(), shares),
            None => Self::UserShares(name.into(), shares),
        }
    }

    /// Returns when the override ends by itself, if it does.
    pub fn until(&self) -> Option<Time> {
        match self {
            Self::Limit(limit) => limit.until,
            Self::Announce(_, until) | Self::SharesUntil(_, _, until) => Some(*until),
            _ => None,
        }
    }

    /// Returns whether this override and an `earlier` one are on the same thing, and both end by themselves.
    /// This one then replaces it. Any other override only hides the earlier one until it is withdrawn.
    pub fn replaces(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Limit(new), Self::Limit(old)) => {
                new.competes_with(old) && new.until.is_some() && old.until.is_some()
            }
            (Self::SharesUntil(new, ..), Self::SharesUntil(old, ..))
            | (Self::Announce(new, _), Self::Announce(old, _)) => new == old,
            _ => false,
        }
    }
}

impl Site {
    /// Changes the settings as the override says.
    pub fn apply_override(&mut self, change: &PolicyOverride) {
        match change {
            PolicyOverride::Limit(limit) => {
                self.policy.limits.push(limit.clone().counted_each(self.policy.hours_per))
            }
            PolicyOverride::SharesUntil(name, shares, until) => {
                self.apply_override(&PolicyOverride::shares(name, *shares));
                self.policy.shares_until.insert(name.clone(), *until);
            }
            PolicyOverride::UserShares(user, shares) => {
                self.policy.shares.insert(user.clone(), *shares);
            }
            PolicyOverride::Announce(text, until) => self.announcements.push((text.clone(), *until)),
            PolicyOverride::DeleteAccount(name) => self.accounts.retain(|account| account.name != *name),
            PolicyOverride::AccountShares(name, shares) => {
                for account in self.accounts_named(name) {
                    account.shares = *shares;
                }
            }
            PolicyOverride::CreateAccount(name) => self.create_account(name),
            PolicyOverride::Join { account: name, user } => {
                self.create_account(name);
                for account in self.accounts_named(name) {
                    account.users.retain(|other| other != user);
                    account.users.push(user.clone());
                }
            }
            PolicyOverride::Leave { account: name, user } => {
                for account in self.accounts_named(name) {
                    account.users.retain(|other| other != user);
                }
            }
        }
    }

    fn create_account(&mut self, name: &str) {
        if self.accounts_named(name).next().is_none() {
            self.accounts.push(Account { name: name.into(), users: Vec::new(), shares: 1 });
        }
    }

    fn accounts_named(&mut self, name: &str) -> impl Iterator<Item = &mut Account> {
        self.accounts.iter_mut().filter(move |account| account.name == name)
    }
}

/// One thing that an administrator did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuditRecord {
    #[serde(rename = "id")]
    pub id: u32,
    #[serde(rename = "at")]
    pub at: Time,
    #[serde(rename = "by")]
    pub by: String,
    #[serde(rename = "what")]
    pub action: String,
    #[serde(rename = "reason")]
    pub reason: String,
    /// The override that the administrator made, for as long as it is not withdrawn.
    #[serde(rename = "ruling")]
    pub policy_override: Option<PolicyOverride>,
}

impl AuditRecord {
    /// The start of the `action` of a change that was made in Slurm.
    pub const IN_SLURM: &str = "in Slurm, ";

    /// Returns whether the entry records a change that was made in Slurm, which Rota can't withdraw.
    pub fn was_made_in_slurm(&self) -> bool {
        self.action.starts_with(Self::IN_SLURM)
    }

    /// Returns whether the entry has an override that is neither withdrawn nor expired.
    pub fn is_in_force(&self, now: Time) -> bool {
        self.policy_override.as_ref().is_some_and(|change| change.until().is_none_or(|until| now < until))
    }
}
