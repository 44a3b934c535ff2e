//! Gives access, or an invitation, to people who have not asked: one at a time, or a whole course.

use access::{Permission, has_access};
use model::text::excerpt;
use model::{AccessStage, Account, Failure, Kind, Time, UserRecord};
use protocol::people::{AccessTerms, ChangeOutcome, EnrolmentBatch, Newcomer};
use user_input::names;

use super::actor::{Actor, is_due_for_renewal, may_sponsor};
use super::decisions::UNCHANGED;
use super::registry::{Progress, UserRegistry};
use super::transaction::Transaction;

impl UserRegistry {
    /// Gives access to each person in the batch, or invites those who have no user name yet. A problem with
    /// one person stops the whole batch, unless the batch says to skip problems.
    pub fn enrol(
        &self,
        actor: &Actor,
        batch: EnrolmentBatch,
        progress: Progress,
    ) -> Result<ChangeOutcome, Failure> {
        if batch.people.len() > EnrolmentBatch::MAX_PEOPLE {
            return Err(Failure::new(
                Kind::Input,
                format!("you can add at most {} people at once", EnrolmentBatch::MAX_PEOPLE),
            )
            .hint("split the list into shorter lists"));
        }
        let mut unreachable_users = Vec::new();
        let mut outcome =
            self.commit_and_reconcile(&actor.user.name, batch.dry_run, progress, |transaction| {
                let mut terms = batch.terms.clone();
                // The manager of a single account does not have to name it.
                if terms.account.is_none()
                    && !actor.caller.is_administrator
                    && let [only_account] = &actor.managed_accounts[..]
                {
                    terms.account = Some(only_account.clone());
                }
                let may_grant = actor.check_may_grant(terms.account.as_ref());
                if batch.is_course_list
                    || !actor.own_access(&transaction.settings, transaction.clock.now).may_invite
                {
                    may_grant.clone()?;
                }
                let template = transaction.template(&terms, actor, may_grant.is_ok())?;
                let request = EnrolRequest { actor, batch: &batch, template, may_grant };
                for newcomer in &batch.people {
                    let line = transaction.enrol(newcomer, &request);
                    transaction.is_aborted |= line.is_err() && !batch.skips_problems;
                    transaction.reply_lines.push(line);
                }
                unreachable_users = std::mem::take(&mut transaction.unreachable_users);
                Ok(())
            })?;
        if batch.terms.until.is_some()
            && actor.caller.is_administrator
            && outcome.is_done
            && self.manages_sshd()? != Some(true)
        {
            outcome
                .problems
                .push("the end date does not block SSH until you run `sudo rota people setup`".into());
        }
        if batch.with_links && outcome.is_done {
            for (position, user) in unreachable_users {
                let Ok(line) = &mut outcome.lines[position] else { continue };
                *line += &match self.first_sign_in_link(&user) {
                    Ok(link) => {
                        format!("; Rota can't send them email, so give them this sign-in link: {link}")
                    }
                    Err(failure) => format!("; they have no way to sign in yet, because {}", failure.message),
                };
            }
        }
        Ok(outcome)
    }
}

/// What is the same for all people in a batch.
struct EnrolRequest<'a> {
    actor: &'a Actor,
    batch: &'a EnrolmentBatch,
    /// The record of a new person on the batch's terms.
    template: UserRecord,
    /// The refusal, if the actor may only invite people.
    may_grant: Result<(), Failure>,
}

fn conflict(message: String) -> Failure {
    Failure::new(Kind::Conflict, message)
}

/// Returns whether the person has the affiliation, the machines and the partitions that are given. `new` is a
/// record on the given terms.
fn has_restrictions(person: &UserRecord, new: &UserRecord, given: &AccessTerms) -> bool {
    given.affiliation.is_none_or(|affiliation| person.affiliation == affiliation)
        && (given.machines.is_none() || person.machines == new.machines)
        && (given.partitions.is_none() || person.partitions == new.partitions)
}

impl Transaction<'_> {
    /// Returns the record of a new person on these terms.
    fn template(&self, terms: &AccessTerms, actor: &Actor, may_grant: bool) -> Result<UserRecord, Failure> {
        let mut template =
            UserRecord { affiliation: terms.affiliation.unwrap_or_default(), ..UserRecord::default() };
        self.set_default_terms(&mut template);
        self.set_terms(&mut template, terms, actor)?;
        let lacks_sponsor = template.sponsor.is_none() && template.affiliation.needs_sponsor();
        // Someone who can only invite is always the sponsor. Otherwise the person would count as confirmed by
        // a sponsor who has never heard of them.
        if !may_grant || (lacks_sponsor && may_sponsor(&self.settings, &actor.user, self.clock.now)) {
            template.sponsor = Some(actor.user.name.clone());
        }
        Ok(template)
    }

    /// Enrols one person, and returns the line of the reply about them.
    fn enrol(&mut self, newcomer: &Newcomer, request: &EnrolRequest) -> Result<String, Failure> {
        let login = newcomer.user.trim();
        // A platform's login, such as 204518 or li.wei, may be no user here and no name for a new one. The
        // address then stands for the person, who chooses a name when they accept the invitation.
        let is_foreign_login = request.batch.is_course_list
            && !newcomer.email.is_empty()
            && !names::is_well_formed_user(login)
            && self.settings.users.uid_named(login).is_none();
        let user = if is_foreign_login { "" } else { login };
        let name = names::full_name(&newcomer.name);
        let email =
            if newcomer.email.is_empty() { String::new() } else { names::parse_email(&newcomer.email)? };
        let known = self.find_by_user_or_email(user, &email)?;
        let new =
            UserRecord { user: user.into(), name, email, is_email_trusted: true, ..request.template.clone() };
        let Some(known) = known else { return self.enrol_new(new, request) };

        let title = known.display_name();
        let is_course_list = request.batch.is_course_list;
        let is_self = request.actor.relationship_to(&known, &self.settings).is_self;
        if is_course_list && (is_self || self.has_access_without_grant(&known)) {
            let is_member =
                |account: &&String| self.settings.site.accounts_of(&known.user).any(|own| own == *account);
            return Ok(match new.accounts.first().filter(|account| !is_self && !is_member(account)) {
                Some(account) => {
                    self.join_account(&known.user, account);
                    format!("{title} already has access, and joins account {account}")
                }
                None => format!("{title} already has access, so nothing is changed"),
            });
        }
        if is_self {
            return Err(Failure::new(
                Kind::Denied,
                "you can't give access to yourself, or change your own access",
            )
            .hint("ask someone else, such as an administrator, to make the change"));
        }
        let has_open_grant = known.stage == AccessStage::Granted && !known.is_closed(self.clock.now);
        if request.batch.only_newcomers && (has_open_grant || self.has_access_without_grant(&known)) {
            request.may_grant.clone()?;
            let line = format!("{title} already has access{UNCHANGED}");
            // This repeats an invitation that has been accepted.
            if user.is_empty() && has_open_grant && self.has_terms(&known, &new, &request.batch.terms) {
                return Ok(line);
            }
            return Err(conflict(line).hint("run `rota people change` to change their access"));
        }
        match &known.stage {
            AccessStage::Invited(_) if is_course_list && user.is_empty() => {
                Ok(format!("{title} was already invited{UNCHANGED}"))
            }
            AccessStage::Invited(invitation)
                if user.is_empty()
                    && self.clock.now < invitation.until
                    && invitation.is_approved == request.may_grant.is_ok()
                    && (invitation.by == self.by || invitation.is_approved)
                    && self.has_terms(&known, &new, &request.batch.terms) =>
            {
                Ok(format!(
                    "{title} was already invited{UNCHANGED}; run `rota people reinvite` to send a new link"
                ))
            }
            AccessStage::Invited(invitation) if invitation.by == self.by || request.may_grant.is_ok() => {
                self.enrol_new(UserRecord { id: known.id, ..new }, request)
            }
            AccessStage::Invited(_) | AccessStage::Requested | AccessStage::Confirmed => {
                Err(conflict(format!("{title} already has an open request or invitation"))
                    .hint("approve or remove the request or invitation first; run `rota people` to see it"))
            }
            _ if known.suspension.is_some() => Err(conflict(format!("{title} is suspended"))
                .hint("run `rota people restore` to end the suspension")),
            _ => {
                request.may_grant.clone()?;
                self.enrol_existing_user(known, new, request)
            }
        }
    }

    /// Finds the person whom the user name or the address stands for. Either may be empty. It fails if they
    /// stand for different people, or if the only match is an address that nobody has verified.
    fn find_by_user_or_email(&self, user: &str, email: &str) -> Result<Option<UserRecord>, Failure> {
        let find = |typed| self.find(typed).filter(|person| !person.is_void());
        match (find(user), find(email)) {
            (Some(by_user), Some(by_email)) if by_user.handle() != by_email.handle() => {
                Err(conflict(format!("{email} is the email address of {}, not of {user}", by_email.handle())))
            }
            (None, Some(by_email)) if !user.is_empty() && !by_email.user.is_empty() => Err(conflict(
                format!("{email} is the email address of {}, not of {}", by_email.user, excerpt(user)),
            )),
            (None, Some(by_email)) if by_email.is_email_unverified && !by_email.has_open_request() => {
                let message = format!(
                    "{} gave {email} as their email address, but the address is not verified",
                    by_email.display_name()
                );
                Err(conflict(message).hint("if you mean this person, give their user name"))
            }
            (by_user, by_email) => Ok(by_user.or(by_email)),
        }
    }

    /// Returns whether the person has each of the terms that are given. `new` is a record on those terms.
    fn has_terms(&self, person: &UserRecord, new: &UserRecord, given: &AccessTerms) -> bool {
        has_restrictions(person, new, given)
            && new.accounts.iter().all(|account| person.accounts.contains(account))
            && (given.sponsor.is_none() || person.sponsor == new.sponsor)
            && given.until.is_none_or(|until| self.is_present_end(person, until))
    }

    /// Returns whether the configuration alone lets the person in.
    fn has_access_without_grant(&self, person: &UserRecord) -> bool {
        matches!(person.stage, AccessStage::Unmanaged | AccessStage::Declined(_))
            && person.uid.is_some_and(|uid| has_access(&self.settings, uid, self.clock.now))
    }

    /// Gives access to someone who is not a user yet. Without a user name, they are invited to choose one.
    fn enrol_new(&mut self, person: UserRecord, request: &EnrolRequest) -> Result<String, Failure> {
        if person.user.is_empty() {
            return self.invite(person, request.may_grant.is_ok());
        }
        request.may_grant.clone()?;
        if self.settings.users.uid_named(&person.user).is_some() {
            return Err(conflict(format!("{} is a system user, or a user who can't log in", person.user)));
        }
        self.check_new_user_name(&person, request.actor.caller.is_administrator)?;
        let person = self.grant(person)?;
        if !self.can_mail(&person) {
            self.unreachable_users.push((self.reply_lines.len(), person.user.clone()));
        }
        Ok(format!(
            "{} gets a new Unix user, and has access {}",
            person.display_name(),
            self.describe(&person)
        ))
    }

    /// Gives access to someone who is a Unix user already. Their keys and their ways to sign in do not
    /// change.
    fn enrol_existing_user(
        &mut self,
        known: UserRecord,
        new: UserRecord,
        request: &EnrolRequest,
    ) -> Result<String, Failure> {
        let EnrolRequest { actor, batch, .. } = request;
        let is_erased = known
            .uid
            .is_some_and(|uid| self.records.iter().any(|record| record.user == store::closed_uid_name(uid)));
        if matches!(known.stage, AccessStage::Left(_))
            || is_erased
            || self.has_access_without_grant(&known)
            || known.is_administrator
        {
            actor.caller.check(Permission::Administer).map_err(|denial| denial.at(known.display_name()))?;
        }
        self.check_can_be_shut_out(&known)?;
        let mut person = known.clone();
        // Whoever can set a person's address can sign in as that person.
        let may_set_email = actor.caller.check(Permission::Impersonate).is_ok();
        if !new.email.is_empty() && (known.email.is_empty() || (may_set_email && !batch.is_course_list)) {
            person.email.clone_from(&new.email);
            person.is_email_trusted = may_set_email;
            person.is_email_unverified = false;
        }
        if known.stage == AccessStage::Granted {
            let is_in_charge =
                actor.caller.is_administrator || actor.relationship_to(&known, &self.settings).is_manager;
            if !is_in_charge && !batch.is_course_list {
                return Err(Failure::new(
                    Kind::Denied,
                    format!("you are not allowed to change the access of {}", known.display_name()),
                )
                .hint(
                    "ask the manager of their account (the group that is charged for their jobs), or an \
                    administrator",
                ));
            }
            let is_open = !known.is_closed(self.clock.now);
            if is_open && !batch.is_course_list && !has_restrictions(&known, &new, &batch.terms) {
                return Err(conflict(format!("{} already has access", known.display_name()))
                    .hint("run `rota people change` to change their access"));
            }
            if is_open || !is_in_charge {
                // The usual end is later every day, and a repeat must not move the person's end with it.
                let keeps_end = match batch.terms.until {
                    Some(until) => self.is_present_end(&known, until),
                    None => {
                        new.accounts.iter().all(|account| known.accounts.contains(account))
                            && !is_due_for_renewal(&self.settings, &known, self.clock.now)
                    }
                };
                let new = UserRecord { until: if keeps_end { known.until } else { new.until }, ..new };
                let wants_other_sponsor =
                    !batch.is_course_list && batch.terms.sponsor.is_some() && new.sponsor != known.sponsor;
                let (line, is_changed) = self.extend_grant(&known, person, new, is_in_charge);
                return Ok(match (is_changed, wants_other_sponsor) {
                    (true, _) => line,
                    (false, false) => format!("{line}{UNCHANGED}"),
                    (false, true) => format!(
                        "{line}{UNCHANGED}; to change the sponsor, run `rota people change` with --sponsor"
                    ),
                });
            }
        }
        let person = self.grant(UserRecord {
            name: if known.name.is_empty() { new.name } else { known.name },
            affiliation: new.affiliation,
            accounts: new.accounts,
            sponsor: new.sponsor.filter(|sponsor| *sponsor != known.user),
            machines: new.machines,
            partitions: new.partitions,
            until: new.until,
            ..person
        })?;
        Ok(format!("{} now has access {}", person.display_name(), self.describe(&person)))
    }

    /// Adds accounts and time to a grant, but keeps its other terms and whoever is in charge of it. An actor
    /// who is not in charge of the person gives at most the usual time, and none to a person who has a role.
    /// Returns the reply, and whether anything was changed.
    fn extend_grant(
        &mut self,
        known: &UserRecord,
        mut person: UserRecord,
        new: UserRecord,
        is_in_charge: bool,
    ) -> (String, bool) {
        let latest_end = if is_in_charge {
            Time::NEVER
        } else if known.is_administrator || !known.manages.is_empty() {
            known.until
        } else {
            self.default_end(known, self.clock.now)
        };
        person.until = known.until.max(new.until.min(latest_end));
        let added_accounts =
            Vec::from_iter(new.accounts.into_iter().filter(|account| !known.accounts.contains(account)));
        // The manager of the first account is in charge of the person, so the actor's account must not be
        // first.
        if known.accounts.is_empty() && !added_accounts.is_empty() && !is_in_charge {
            person.accounts.push(Account::FALLBACK.into());
        }
        person.accounts.extend(added_accounts);
        let has_access = if known.is_closed(self.clock.now) {
            "had access before, and has access"
        } else {
            "already has access"
        };
        let line = format!("{} {has_access} {}", person.display_name(), self.describe(&person));
        if person.email != known.email {
            self.audit(format!("gave {} the address {}", person.user, person.email), "");
        }
        if person.until != known.until || person.accounts != known.accounts {
            self.audit(
                format!("changed {}'s access; they now have access {}", person.user, self.describe(&person)),
                "",
            );
        }
        if person == *known {
            return (line, false);
        }
        if person.until != known.until {
            person.since = self.clock.now;
        }
        self.put(person);
        (line, true)
    }
}
