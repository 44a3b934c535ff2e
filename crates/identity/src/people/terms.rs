//! Sets and describes the terms of a person's access: account, sponsor, machines, partitions and end.

use access::Permission;
use context::repeats::is_same_time;
use model::text::{excerpt, join, suggest};
use model::{AccessStage, Account, Affiliation, Failure, Kind, Span, Time, UserRecord};
use protocol::people::AccessTerms;

use super::actor::{Actor, may_sponsor};
use super::transaction::Transaction;

impl Transaction<'_> {
    /// Returns when access of the usual length for the person's affiliation ends, if it begins at `from`. A
    /// length of a day or more is rounded up to the next midnight.
    pub fn default_end(&self, person: &UserRecord, from: Time) -> Time {
        let length = self.settings.people.defaults_for(person.affiliation).lasts;
        if length < Span::days(1) {
            from + length
        } else {
            self.clock.midnight(self.clock.civil(from + length).date(), 1)
        }
    }

    /// Sets the machines, the partitions and the end that the configuration gives to the person's
    /// affiliation.
    pub fn set_default_terms(&self, person: &mut UserRecord) {
        let defaults = self.settings.people.defaults_for(person.affiliation);
        person.machines.clone_from(&defaults.machines);
        person.partitions.clone_from(&defaults.partitions);
        person.until = self.default_end(person, self.clock.now);
    }

    /// Sets the terms that are given. Only an administrator can choose machines or partitions, or give more
    /// than the usual time.
    pub fn set_terms(
        &self,
        person: &mut UserRecord,
        terms: &AccessTerms,
        actor: &Actor,
    ) -> Result<(), Failure> {
        let site = &self.settings.site;
        if let Some(affiliation) = terms.affiliation
            && affiliation != person.affiliation
        {
            self.change_affiliation(person, affiliation, actor);
        }
        let latest_end = self.default_end(person, self.clock.now).max(person.until);
        if terms.machines.is_some() || terms.partitions.is_some() || terms.until > Some(latest_end) {
            actor.caller.check(Permission::SetUnusualTerms).map_err(|denial| {
                denial.hint(format!(
                    "by default, the access would end on {}",
                    self.clock.format_end(latest_end)
                ))
            })?;
        }
        if let Some(account) = &terms.account {
            self.set_account(person, account)?;
        }
        if let Some(sponsor) = &terms.sponsor {
            self.set_sponsor(person, sponsor)?;
        }
        if let Some(machines) = &terms.machines {
            let names = machines.iter().map(|name| site.find_node(name).map(|node| node.name.clone()));
            person.machines = names.collect::<Result<_, _>>()?;
        }
        if let Some(partitions) = &terms.partitions {
            partitions.iter().try_for_each(|name| check_exists("partition", name, site.partition_names()))?;
            person.partitions.clone_from(partitions);
        }
        person.until =
            terms.until.filter(|until| !self.is_present_end(person, *until)).unwrap_or(person.until);
        Ok(())
    }

    /// Returns whether `until` is the end that the person has. So is an end such as `+90d` that is typed
    /// again within a day. Later than that, it is meant to give more time.
    pub fn is_present_end(&self, person: &UserRecord, until: Time) -> bool {
        let now = self.clock.now;
        let is_recent = now.since(person.since) < Span::days(1);
        until == person.until || (is_recent && is_same_time(until, now, person.until, person.since))
    }

    /// Changes the person's affiliation. A grant keeps its other terms.
    ///
    /// A request gets the default terms of the new affiliation. Machines and partitions that an administrator
    /// has chosen for it stay, unless the actor is an administrator too.
    fn change_affiliation(&self, person: &mut UserRecord, affiliation: Affiliation, actor: &Actor) {
        if person.stage == AccessStage::Granted {
            person.affiliation = affiliation;
            return;
        }
        let before = person.clone();
        let old_defaults = self.settings.people.defaults_for(before.affiliation);
        let were_chosen =
            before.machines != old_defaults.machines || before.partitions != old_defaults.partitions;
        person.affiliation = affiliation;
        self.set_default_terms(person);
        if were_chosen && actor.caller.check(Permission::SetUnusualTerms).is_err() {
            person.machines = before.machines;
            person.partitions = before.partitions;
        }
    }

    /// Replaces the person's first account. The fallback account replaces it with none.
    pub fn set_account(&self, person: &mut UserRecord, account: &str) -> Result<(), Failure> {
        check_exists("account", account, self.settings.site.account_names())?;
        let mut accounts = Vec::new();
        if account != Account::FALLBACK {
            accounts.push(account.to_owned());
        }
        accounts.extend(person.accounts.iter().skip(1).filter(|other| *other != account).cloned());
        person.accounts = accounts;
        Ok(())
    }

    /// Sets the person's sponsor. The refusal is the same whatever its cause, because a stranger must not
    /// learn who is a user here.
    pub fn set_sponsor(&self, person: &mut UserRecord, name_or_email: &str) -> Result<(), Failure> {
        if let Some(sponsor) = self.find_user(name_or_email.trim())
            && Some(sponsor.uid) != person.uid
            && may_sponsor(&self.settings, &sponsor, self.clock.now)
        {
            person.sponsor = Some(sponsor.name);
            return Ok(());
        }
        let contact = &self.settings.people.login_policy.contact;
        let message =
            format!("{} can't be the {}", excerpt(name_or_email), person.affiliation.sponsor_title());
        Err(Failure::new(Kind::Input, message).hint(format!(
            "give the user name or email address of an employee who has access here, or ask {contact}"
        )))
    }

    /// Describes the person's terms, as in "as a student, in account vision, with supervisor ada, until 31
    /// Mar".
    pub fn describe(&self, person: &UserRecord) -> String {
        let UserRecord { affiliation, accounts, machines, partitions, .. } = person;
        let accounts = Vec::from_iter(accounts.iter().filter(|name| *name != Account::FALLBACK).cloned());
        let list = |lead: &str, names: &[String]| {
            (!names.is_empty()).then(|| format!("{lead} {}", names.join(" and ")))
        };
        let end = if person.until == Time::NEVER {
            "with no end date".into()
        } else {
            format!("until {}", self.clock.format_end(person.until))
        };
        let parts = [
            Some(format!("as {} {affiliation}", if affiliation.needs_sponsor() { "a" } else { "an" })),
            list("in account", &accounts),
            person.sponsor.as_ref().map(|name| format!("with {} {name}", affiliation.sponsor_title())),
            list("only on", machines),
            list("only in partition", partitions),
            Some(end),
        ];
        join(parts.into_iter().flatten(), ", ")
    }
}

/// Fails with a suggestion unless `name` is among the `known` names of this kind of thing.
pub(super) fn check_exists(kind: &str, name: &str, known: Vec<&str>) -> Result<(), Failure> {
    if known.contains(&name) {
        return Ok(());
    }
    Err(Failure::new(Kind::Input, format!("there is no {kind} called {}", excerpt(name)))
        .hint(suggest(name, known)))
}
