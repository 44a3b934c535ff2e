//! Changing Slurm's accounts and limits through `sacctmgr`, for administrators and for the user registry.

use std::collections::{BTreeMap, BTreeSet};

use engine::AccountMember;
use linux::threads::lock;
use model::text::join;
use model::{Account, Failure, Kind, Limit, LimitMetric, PolicyOverride};
use serde::{Deserialize, Serialize};
use slurm_driver::SlurmLayout;
use slurm_driver::associations::Association;
use slurm_driver::sacctmgr::{Changes, Command};
use store::StoreError;

use crate::state::EngineState;

/// The key of [`UserChanges`] in the store's settings table.
const STORE_KEY: &str = "slurm_users";
const ENFORCE_HINT: &str = "add AccountingStorageEnforce=associations,limits,safe to slurm.conf";

/// What Rota has done to Slurm's users on behalf of the user registry.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct UserChanges {
    /// The accounts that each user has been put in. That is done once, so that a later removal by Slurm's
    /// administrators stands.
    #[serde(rename = "joined")]
    joined: BTreeMap<String, BTreeSet<String>>,
    /// The associations that Rota has closed to new jobs, as they were before.
    #[serde(rename = "closed")]
    closed: Vec<Association>,
}

/// One change of Slurm's users that is still to be made.
struct Step {
    description: String,
    commands: Vec<Command>,
    /// What to remember once the commands have worked.
    effect: Effect,
}

enum Effect {
    /// The associations are closed. That was remembered beforehand.
    Closed,
    Reopened {
        user: String,
    },
    Joined {
        account: String,
        users: Vec<String>,
    },
}

impl EngineState {
    /// Changes an account, a share or a limit in Slurm, and reads the result back.
    pub(crate) fn change_policy(&self, change: &PolicyOverride) -> Result<(), Failure> {
        let settings = self.context.settings();
        let (layout, changes) = self.changeable_accounts(settings.slurm())?;
        if matches!(change, PolicyOverride::Limit(_)) && !layout.settings.enforces("limits") {
            return Err(Failure::new(Kind::Unsupported, "Slurm here is not set up to enforce limits")
                .hint(ENFORCE_HINT));
        }
        let limits_hours = matches!(
            change,
            PolicyOverride::Limit(Limit { metric: LimitMetric::GpuHours, max: Some(_), .. })
        );
        if limits_hours && !layout.settings.enforces("safe") {
            return Err(Failure::new(
                Kind::Unsupported,
                "the limit was not set, because Slurm here would kill running jobs when the GPU hours run \
                 out",
            )
            .hint(
                "add the value `safe` to AccountingStorageEnforce in slurm.conf, and then set the limit \
                 again",
            ));
        }
        let made =
            changes.commands(change)?.iter().try_for_each(|command| self.commands().change_accounts(command));
        self.read_accounts()?;
        made
    }

    /// Returns what works out `sacctmgr`'s commands, or says why Rota can't change the accounts.
    fn changeable_accounts<'a>(
        &self,
        layout: Option<&'a SlurmLayout>,
    ) -> Result<(&'a SlurmLayout, Changes<'a>), Failure> {
        let refuse = |message: &str, hint: &str| Err(Failure::new(Kind::Unsupported, message).hint(hint));
        let Some(layout) = layout.filter(|layout| layout.settings.has_accounting) else {
            return refuse(
                "Slurm here has no accounts or limits",
                "set up slurmdbd, which Slurm needs for accounts and limits",
            );
        };
        if !self.context.settings().cluster.changes_accounts {
            let as_root = if linux::user::is_root() { "" } else { " and run the Rota daemon as root" };
            return refuse(
                "Rota is not allowed to change Slurm's accounts and limits here",
                &format!(
                    "use Slurm's own sacctmgr, or set `change_accounts = true` under [cluster]{as_root}; \
                     then run `sudo systemctl reload rota`"
                ),
            );
        }
        let Some(accounts) = &layout.accounts else {
            return refuse(
                "Rota has not been able to read Slurm's accounts",
                "check that slurmdbd is running",
            );
        };
        Ok((layout, Changes { cluster: &layout.settings.name, accounts, partitions: &layout.access }))
    }

    /// See [`engine::ManageAccounts::update_users`]. Nobody is removed from an account, because that would
    /// cost them their history.
    pub(crate) fn update_users(
        &self,
        members: &[AccountMember],
        shut_out: &[&str],
        dry_run: bool,
    ) -> Result<Vec<Result<String, Failure>>, Failure> {
        let stored: UserChanges =
            lock(&self.mirror).store.setting(STORE_KEY).map_err(StoreError::failure)?.unwrap_or_default();
        // A limit is replaced and given back only on fresh facts, so that none is lost.
        if self.has_open_association(shut_out)
            || stored.closed.iter().any(|closed| is_let_in(closed, shut_out))
        {
            self.read_accounts()?;
        }
        let settings = self.context.settings();
        let Some(layout) = settings.slurm() else { return Ok(Vec::new()) };
        // Rota's submit filter already refuses the users who are shut out.
        let shut_out = if layout.settings.has_filter() { &[] } else { shut_out };
        let still_submit = |failure: Failure| {
            let message =
                format!("Slurm's own commands still work for {}: {}", join(shut_out, ", "), failure.message);
            Err(Failure { message, ..failure })
        };
        let mut results = Vec::new();
        let changes = match self.changeable_accounts(Some(layout)) {
            Ok((_, changes)) => changes,
            Err(_) if shut_out.is_empty() => return Ok(results),
            Err(failure) => return Ok(vec![still_submit(failure)]),
        };
        if !shut_out.is_empty() && !layout.settings.enforces("limits") {
            results.push(still_submit(
                Failure::new(Kind::Unsupported, "Slurm is not set up to enforce limits").hint(ENFORCE_HINT),
            ));
        }

        let mut done = stored.clone();
        let mut steps = close_steps(&changes, shut_out, &mut done);
        steps.extend(reopen_steps(&changes, shut_out, &mut done));
        steps.extend(join_steps(&changes, members, &mut done));
        if dry_run {
            results.extend(steps.into_iter().map(|step| Ok(step.description)));
            return Ok(results);
        }
        // The old limits are stored before they are replaced, and forgotten only once they are back.
        self.save_user_changes(&stored, &done)?;
        let before_steps = done.clone();
        let has_steps = !steps.is_empty();
        for Step { description, commands, effect } in steps {
            let made = commands.iter().try_for_each(|command| self.commands().change_accounts(command));
            if made.is_ok() {
                done.note(effect);
            }
            results.push(
                made.map_err(|failure| failure.at(format_args!("cannot {description}")))
                    .map(|()| description),
            );
        }
        self.save_user_changes(&before_steps, &done)?;
        if has_steps {
            results.extend(self.read_accounts().err().map(Err));
        }
        Ok(results)
    }

    /// Returns whether Slurm, as it was last read, would take a job from one of these users.
    fn has_open_association(&self, users: &[&str]) -> bool {
        let settings = self.context.settings();
        let without_filter = settings.slurm().filter(|layout| !layout.settings.has_filter());
        let Some(accounts) = without_filter.and_then(|layout| layout.accounts.as_ref()) else { return false };
        users.iter().flat_map(|user| accounts.of_user(user)).any(|own| own.group.queued != Some(0))
    }

    fn save_user_changes(&self, old: &UserChanges, new: &UserChanges) -> Result<(), Failure> {
        if old == new {
            return Ok(());
        }
        lock(&self.mirror).store.save_setting(STORE_KEY, new).map_err(StoreError::failure)
    }
}

impl UserChanges {
    fn note(&mut self, effect: Effect) {
        match effect {
            Effect::Closed => {}
            Effect::Reopened { user } => self.closed.retain(|closed| closed.user != user),
            Effect::Joined { account, users } => {
                for user in users {
                    self.joined.entry(user).or_default().insert(account.clone());
                }
            }
        }
    }
}

/// Returns the steps that put new members in their accounts. It notes in `done` who is in them already.
fn join_steps(changes: &Changes, members: &[AccountMember], done: &mut UserChanges) -> Vec<Step> {
    let mut wanted = BTreeMap::<&str, BTreeSet<String>>::new();
    for AccountMember { account, user } in members {
        // Slurm keeps the names of accounts in lower case.
        wanted.entry(user).or_default().insert(account.to_lowercase());
    }
    let mut new_members = BTreeMap::<String, Vec<String>>::new();
    for (user, accounts) in wanted {
        let joined = done.joined.entry(user.into()).or_default();
        joined.retain(|account| accounts.contains(account));
        for account in accounts.into_iter().filter(|account| changes.accounts.account(account).is_some()) {
            let is_enough = |own: &Association| own.account == account || account == Account::FALLBACK;
            if changes.accounts.of_user(user).any(is_enough) {
                joined.insert(account);
            } else if !joined.contains(&account) {
                new_members.entry(account).or_default().push(user.into());
            }
        }
    }
    let step = |(account, users): (String, Vec<String>)| Step {
        description: format!("put {} in Slurm's account {account}", users.join(", ")),
        commands: changes.join(&account, &Vec::from_iter(&users)),
        effect: Effect::Joined { account, users },
    };
    new_members.into_iter().map(step).collect()
}

/// Returns the steps that keep these users from submitting, and notes their present limits in `done`.
fn close_steps(changes: &Changes, shut_out: &[&str], done: &mut UserChanges) -> Vec<Step> {
    let is_open = |association: &&Association| association.group.queued != Some(0);
    let mut steps = Vec::new();
    for user in shut_out {
        let open = Vec::from_iter(changes.accounts.of_user(user).filter(is_open));
        if open.is_empty() {
            continue;
        }
        // Those that were closed already are noted too, so that they are still closed afterwards.
        for association in changes.accounts.of_user(user) {
            if is_open(&association) || !done.closed.iter().any(|closed| is_same(closed, association)) {
                done.closed.retain(|closed| !is_same(closed, association));
                done.closed.push(association.clone());
            }
        }
        steps.push(Step {
            description: format!("tell Slurm to refuse new jobs from {user}"),
            commands: open
                .into_iter()
                .map(|association| changes.set_max_submitted(association, Some(0)))
                .collect(),
            effect: Effect::Closed,
        });
    }
    steps
}

/// Returns the steps that give back the limits of the users who are no longer shut out. A limit that someone
/// else has changed meanwhile stays, and its record leaves `done`.
fn reopen_steps(changes: &Changes, shut_out: &[&str], done: &mut UserChanges) -> Vec<Step> {
    let is_still_closed = |before: &Association| {
        changes.accounts.of_user(&before.user).any(|now| is_same(now, before) && now.group.queued == Some(0))
    };
    done.closed.retain(|before| !is_let_in(before, shut_out) || is_still_closed(before));
    let mut to_reopen = Vec::from_iter(done.closed.iter().filter(|before| is_let_in(before, shut_out)));
    // A command that names no partition changes the associations of all partitions, so those come after it.
    to_reopen.sort_by_key(|before| (&before.user, &before.partition));
    let step = |own: &[&Association]| Step {
        description: format!("tell Slurm to accept jobs from {} again", own[0].user),
        commands: own.iter().map(|before| changes.set_max_submitted(before, before.group.queued)).collect(),
        effect: Effect::Reopened { user: own[0].user.clone() },
    };
    to_reopen.chunk_by(|a, b| a.user == b.user).map(step).collect()
}

fn is_let_in(association: &Association, shut_out: &[&str]) -> bool {
    !shut_out.iter().any(|user| user.eq_ignore_ascii_case(&association.user))
}

fn is_same(a: &Association, b: &Association) -> bool {
    a.user == b.user && a.account == b.account && a.partition == b.partition
}
