//! What sponsors, managers and administrators decide about one person.

use access::Permission;
use model::text::count;
use model::{AccessStage, Denial, Failure, JobView, Kind, LoginPolicy, Span, Time, UserRecord, UserRef};
use protocol::JobQuery;
use protocol::people::{AccessTerms, ChangeOutcome, Decision, Role};

use super::actor::{Actor, is_due_for_renewal};
use super::registry::{Progress, UserRegistry};
use super::terms::check_exists;
use super::transaction::Transaction;

const MAX_REASON_CHARACTERS: usize = 500;
/// The end of the reply to a command that found everything as it asked.
pub(super) const UNCHANGED: &str = ", so nothing was changed";
const REMOVED_REQUEST: &str = "removed the request or invitation of ";

impl UserRegistry {
    /// Carries out a decision on the person with this user name or e-mail address.
    pub fn decide(
        &self,
        actor: &Actor,
        name_or_email: &str,
        decision: Decision,
        dry_run: bool,
        progress: Progress,
    ) -> Result<ChangeOutcome, Failure> {
        let mut uid = None;
        let outcome = self.commit_and_reconcile(&actor.user.name, dry_run, progress, |transaction| {
            let found = transaction.require(name_or_email);
            // The permission is checked first, so that only those who can decide on anyone learn who has a
            // record.
            let relationship =
                found.as_ref().map(|person| actor.relationship_to(person, &transaction.settings));
            actor.caller.check(Permission::Decide(relationship.unwrap_or_default(), &decision))?;
            if found.is_err()
                && matches!(decision, Decision::Remove(_))
                && transaction.was_dropped(name_or_email)?
            {
                let line =
                    format!("the request or invitation of {name_or_email} was already removed{UNCHANGED}");
                transaction.reply_lines.push(Ok(line));
                return Ok(());
            }
            let person = found?;
            uid = person.uid;
            let line = transaction.decide(person, &decision, actor)?;
            transaction.reply_lines.push(Ok(line));
            Ok(())
        })?;
        if !dry_run
            && matches!(decision, Decision::Suspend { cancels_jobs: true, .. } | Decision::CancelJobs)
            && let Some(uid) = uid
        {
            self.cancel_jobs_of(uid)?;
        }
        Ok(outcome)
    }
}

/// Refuses a decision that does not fit the person's state. `state` continues a sentence about the person.
fn wrong_state<T>(person: &UserRecord, state: &str) -> Result<T, Failure> {
    Err(Failure::new(Kind::Conflict, format!("{} {state}", person.display_name()))
        .hint("run `rota people` to see each person's status"))
}

/// Returns the reply to a decision that is in force already. `state` continues a sentence about the person.
fn unchanged(person: &UserRecord, state: &str) -> Result<String, Failure> {
    Ok(format!("{} {state}{UNCHANGED}", person.display_name()))
}

fn require_open_request(person: &UserRecord) -> Result<(), Failure> {
    if person.has_open_request() { Ok(()) } else { wrong_state(person, "has no open request") }
}

/// Fails unless the person is a Unix user who has not been removed.
fn require_current_user(person: &UserRecord) -> Result<(), Failure> {
    if person.uid.is_none() {
        wrong_state(person, "is not a user yet")
    } else if matches!(person.stage, AccessStage::Left(_)) {
        wrong_state(person, "has left; run `rota people add` to give them access again")
    } else {
        Ok(())
    }
}

fn describe_role(role: &Role) -> String {
    match role {
        Role::Administrator => "an administrator".into(),
        Role::Manager(account) => format!("a manager of account {account}"),
    }
}

fn has_role(person: &UserRecord, role: &Role) -> bool {
    match role {
        Role::Administrator => person.is_administrator,
        Role::Manager(account) => person.manages.contains(account),
    }
}

impl Transaction<'_> {
    /// Carries out the decision, and returns the line of the reply. So does each function that it calls.
    fn decide(&mut self, person: UserRecord, decision: &Decision, actor: &Actor) -> Result<String, Failure> {
        match decision {
            Decision::Confirm => self.confirm(person),
            Decision::Approve(terms) => self.approve(person, terms, actor),
            Decision::Decline(reason) => self.decline(person, reason),
            Decision::Renew(until) => self.renew(person, *until, actor),
            Decision::Change(terms) => self.change(person, terms, actor),
            Decision::Suspend { cancels_jobs: true, .. } if person.suspension.is_some() => {
                self.record_cancelled_jobs(&person)
            }
            Decision::Suspend { why, .. } => self.suspend(person, why),
            Decision::CancelJobs => self.record_cancelled_jobs(&person),
            Decision::Restore => self.restore(person),
            Decision::Reinvite => match person.stage.clone() {
                AccessStage::Invited(invitation) => self.reinvite(person, invitation),
                _ => wrong_state(&person, "has no open invitation"),
            },
            Decision::Remove(reason) if person.uid.is_none() || person.has_open_request() => {
                Ok(self.remove_request(person, reason))
            }
            Decision::Remove(reason) => self.remove_user(person, reason),
            Decision::Appoint(role) => self.appoint(person, role),
            Decision::Dismiss(role) => self.dismiss(person, role),
        }
    }

    fn jobs_of(&self, person: &UserRecord) -> Result<Vec<JobView>, Failure> {
        self.parts.engines.jobs(&JobQuery { users: Vec::from_iter(person.uid), ..JobQuery::default() })
    }

    /// Keeps the changed record together with an audit entry for `action`, which it returns.
    fn record_decision(&mut self, person: UserRecord, action: String, reason: &str) -> String {
        self.audit(action.clone(), reason);
        self.put(person);
        action
    }

    /// Returns the reply about someone who has the terms that were asked for.
    pub fn unchanged_access(&self, person: &UserRecord) -> Result<String, Failure> {
        let what =
            if person.has_open_request() { "has already asked for access" } else { "already has access" };
        unchanged(person, &format!("{what} {}", self.describe(person)))
    }

    fn denial(&self, reason: &str, ends_logins: bool) -> Denial {
        let why = user_input::names::one_line(reason, MAX_REASON_CHARACTERS);
        Denial { by: self.by.clone(), at: self.clock.now, reason: why, ends_logins }
    }

    /// Fails for the daemon's own user and for the administrators that the configuration names. They are
    /// always let in, so no record must suggest that their access could end.
    pub fn check_can_be_shut_out(&self, person: &UserRecord) -> Result<(), Failure> {
        let users = &self.settings.users;
        let admits_nobody = Some((Vec::new(), Failure::new(Kind::NoAccess, "")));
        let always = self.settings.people.login_policy.always_allowed.clone();
        let policy = LoginPolicy { always_allowed: always, rule: admits_nobody, ..LoginPolicy::default() };
        let is_always_allowed =
            |user: UserRef| policy.check(&user, || users.group_names(&user), None, self.clock.now).is_ok();
        if person.user_ref().is_some_and(is_always_allowed) || person.uid == Some(users.daemon_uid()) {
            let message = format!("{} is listed as an administrator in the configuration", person.user);
            return Err(Failure::new(Kind::Conflict, message).hint(
                "an administrator who is listed there can't lose access, so first remove this person from \
                 `administrators` in the configuration",
            ));
        }
        Ok(())
    }

    fn confirm(&mut self, mut person: UserRecord) -> Result<String, Failure> {
        require_open_request(&person)?;
        if person.stage == AccessStage::Confirmed {
            return unchanged(&person, "is already confirmed");
        }
        person.stage = AccessStage::Confirmed;
        person.since = self.clock.now;
        self.notify_of_request(&person);
        let action = format!("confirmed the request of {}", person.display_name());
        Ok(self.record_decision(person, action, ""))
    }

    fn approve(
        &mut self,
        mut person: UserRecord,
        terms: &AccessTerms,
        actor: &Actor,
    ) -> Result<String, Failure> {
        if person.stage == AccessStage::Granted && !person.is_closed(self.clock.now) {
            let mut approved = person.clone();
            self.change_terms(&mut approved, terms, actor)?;
            if approved == person {
                return self.unchanged_access(&person);
            }
        }
        require_open_request(&person)?;
        self.check_can_be_shut_out(&person)?;
        self.change_terms(&mut person, terms, actor)?;
        if person.stage != AccessStage::Confirmed
            && person.affiliation.needs_sponsor()
            && let Some(sponsor) = &person.sponsor
            && *sponsor != self.by
        {
            let message = format!(
                "{sponsor}, the {}, has not confirmed the request yet",
                person.affiliation.sponsor_title()
            );
            return Err(Failure::new(Kind::Conflict, message).hint(format!(
                "ask {sponsor} to confirm the request, or add --sponsor with your own user name to become \
                 the sponsor yourself"
            )));
        }
        if person.uid.is_none() {
            // The name may have been taken since the person asked.
            let hint = "decline the request, so that the person can ask again with another user name";
            self.check_new_user_name(&person, actor.caller.is_administrator)
                .map_err(|failure| failure.hint(hint))?;
        }
        let person = self.grant(person)?;
        self.notify_of_approval(&person);
        Ok(format!("{} now has access {}", person.display_name(), self.describe(&person)))
    }

    fn decline(&mut self, mut person: UserRecord, reason: &str) -> Result<String, Failure> {
        if matches!(person.stage, AccessStage::Declined(_)) {
            return unchanged(&person, "was already declined");
        }
        require_open_request(&person)?;
        person.stage = AccessStage::Declined(self.denial(reason, false));
        person.since = self.clock.now;
        person.keys.clear();
        let action = format!("declined the request of {}", person.display_name());
        self.notify_of_denial(&person, &action);
        Ok(self.record_decision(person, action, reason))
    }

    /// Sets new terms, and fails if they move the person into an account that the actor does not manage.
    fn change_terms(
        &self,
        person: &mut UserRecord,
        terms: &AccessTerms,
        actor: &Actor,
    ) -> Result<(), Failure> {
        self.set_terms(person, terms, actor)?;
        actor.check_may_grant(person.accounts.first())
    }

    fn change(
        &mut self,
        mut person: UserRecord,
        terms: &AccessTerms,
        actor: &Actor,
    ) -> Result<String, Failure> {
        if person.stage != AccessStage::Granted && !person.has_open_request() {
            return wrong_state(
                &person,
                "has no access settings to change; run `rota people add` to give them access",
            );
        }
        let now = self.clock.now;
        let before = person.clone();
        self.change_terms(&mut person, terms, actor)?;
        if person == before {
            return self.unchanged_access(&person);
        }
        if person.has_open_request() && person.sponsor != before.sponsor {
            person.stage = AccessStage::Requested;
            self.notify_of_request(&person);
        } else if !person.has_open_request() {
            person.since = now;
            person.wants_renewal = false;
            self.notify_of_change(&person, "changed your access");
            // The time for the usual warning has passed, and the sponsor may not know of the earlier end.
            let soon = now..now + self.settings.people.warn_before;
            if person.until < before.until && soon.contains(&person.until) {
                self.notify_of_expiry(&person);
            }
        }
        let action =
            format!("changed {}'s access; they now have access {}", person.user, self.describe(&person));
        Ok(self.record_decision(person, action, ""))
    }

    fn renew(
        &mut self,
        mut person: UserRecord,
        until: Option<Time>,
        actor: &Actor,
    ) -> Result<String, Failure> {
        if person.suspension.is_some() {
            return wrong_state(&person, "is suspended");
        }
        if person.stage != AccessStage::Granted {
            return wrong_state(&person, "has no access to renew");
        }
        let now = self.clock.now;
        let default_end = self.default_end(&person, (person.until - Span(1)).max(now));
        let is_due = is_due_for_renewal(&self.settings, &person, now);
        // This keeps a second click from adding the time again.
        if !is_due && until.is_none() {
            let state = format!("has access {}, and does not need a renewal yet", self.describe(&person));
            return unchanged(&person, &state);
        }
        if until.is_some_and(|until| self.is_present_end(&person, until)) {
            return self.unchanged_access(&person);
        }
        if !is_due || until > Some(default_end) {
            actor.caller.check(Permission::SetUnusualTerms)?;
        }
        if until.is_some_and(|until| until <= person.until) {
            return wrong_state(
                &person,
                "already has access for at least that long; run `rota people change` to shorten it",
            );
        }
        person.until = until.unwrap_or(default_end);
        person.since = now;
        person.wants_renewal = false;
        self.notify_of_change(&person, "renewed your access");
        let action =
            format!("renewed {}'s access; they now have access {}", person.user, self.describe(&person));
        Ok(self.record_decision(person, action, ""))
    }

    fn suspend(&mut self, mut person: UserRecord, reason: &str) -> Result<String, Failure> {
        require_current_user(&person)?;
        if person.suspension.is_some() {
            return unchanged(&person, "is already suspended");
        }
        self.check_can_be_shut_out(&person)?;
        person.suspension = Some(self.denial(reason, true));
        let action = format!("suspended {}", person.display_name());
        self.notify_of_denial(&person, &action);
        Ok(self.record_decision(person, action, reason))
    }

    /// Notes that a suspended person's jobs are cancelled, which happens once the transaction is stored.
    fn record_cancelled_jobs(&mut self, person: &UserRecord) -> Result<String, Failure> {
        let has_left = matches!(person.stage, AccessStage::Left(_));
        if person.uid.is_none() {
            return wrong_state(person, "is not a user yet");
        } else if person.suspension.is_none() && !has_left {
            return wrong_state(person, "is not suspended or removed");
        }
        let jobs = self.jobs_of(person)?;
        if jobs.iter().all(|view| view.job.run().is_some_and(|run| run.stopping.is_some())) {
            return unchanged(
                person,
                if has_left { "has left and has no jobs" } else { "is suspended and has no jobs" },
            );
        }
        let action = format!("cancelled all jobs of {}", person.display_name());
        self.audit(action.clone(), "");
        Ok(action)
    }

    fn restore(&mut self, mut person: UserRecord) -> Result<String, Failure> {
        require_current_user(&person)?;
        if person.suspension.is_none() {
            return unchanged(&person, "is not suspended");
        }
        person.suspension = None;
        let mut action = format!("ended the suspension of {}", person.display_name());
        if person.is_closed(self.clock.now) {
            action += ", whose access has ended";
        } else {
            self.notify_of_change(&person, "ended your suspension");
        }
        Ok(self.record_decision(person, action, ""))
    }

    /// Removes a request or an invitation. Someone who is a Unix user keeps their record.
    fn remove_request(&mut self, person: UserRecord, reason: &str) -> String {
        let title = person.display_name();
        self.audit(format!("{REMOVED_REQUEST}{title}"), reason);
        match person.uid {
            Some(_) => self.put(UserRecord {
                stage: AccessStage::Unmanaged,
                identity: None,
                keys: Vec::new(),
                ..person
            }),
            None => self.delete(person.id),
        }
        format!("removed the request or invitation of {title}")
    }

    /// Returns whether a request or an invitation with this user name or address has been removed.
    fn was_dropped(&self, handle: &str) -> Result<bool, Failure> {
        let after_name = format!(" ({handle})");
        let titles = self.logged_actions(REMOVED_REQUEST)?;
        Ok(titles.iter().any(|title| title.eq_ignore_ascii_case(handle) || title.ends_with(&after_name)))
    }

    /// Ends a user's access for good, and takes away their roles, keys and sessions.
    fn remove_user(&mut self, person: UserRecord, reason: &str) -> Result<String, Failure> {
        if matches!(person.stage, AccessStage::Left(_)) {
            return unchanged(&person, "has already left");
        }
        self.check_can_be_shut_out(&person)?;
        let person = UserRecord {
            stage: AccessStage::Left(self.denial(reason, true)),
            since: self.clock.now,
            suspension: None,
            identity: None,
            awaits_welcome: false,
            is_administrator: false,
            manages: Vec::new(),
            ..person
        };
        self.removed_users.extend(person.uid);
        let action = format!("ended the access of {}", person.display_name());
        self.notify_of_denial(&person, &action);
        // Access must end even if the queue does not answer.
        let running = self
            .jobs_of(&person)
            .unwrap_or_default()
            .iter()
            .filter(|view| view.job.is_running() && !view.job.is_interactive())
            .count();
        let advice = format!(
            "; {} will keep running, unless you run `rota people cancel-jobs {}`",
            count(running, "batch job"),
            person.user
        );
        let line = self.record_decision(person, action + ", whose files are kept", reason);
        let line = line + "; any bookings and SSH keys are removed";
        Ok(if running > 0 { line + &advice } else { line })
    }

    fn check_role_exists(&self, role: &Role) -> Result<(), Failure> {
        let Role::Manager(account) = role else { return Ok(()) };
        let accounts = self.settings.site.accounts.iter().map(|known| known.name.as_str());
        check_exists("account", account, accounts.collect())
    }

    /// Returns whether someone whose record lacks the role has it from the configuration.
    fn has_configured_role(&self, person: &UserRecord, role: &Role) -> bool {
        match role {
            Role::Administrator => self.check_can_be_shut_out(person).is_err(),
            Role::Manager(account) => {
                let mut managers = self.settings.people.managers.iter();
                managers.any(|(managed, manager)| managed == account && Some(manager.uid) == person.uid)
            }
        }
    }

    fn appoint(&mut self, mut person: UserRecord, role: &Role) -> Result<String, Failure> {
        require_current_user(&person)?;
        self.check_role_exists(role)?;
        let name = describe_role(role);
        if has_role(&person, role) {
            return unchanged(&person, &format!("is already {name}"));
        }
        match role {
            Role::Administrator => person.is_administrator = true,
            Role::Manager(account) => person.manages.push(account.clone()),
        }
        self.notify_of_change(&person, &format!("made you {name}"));
        let action = format!("made {} {name}", person.user);
        Ok(self.record_decision(person, action, ""))
    }

    fn dismiss(&mut self, mut person: UserRecord, role: &Role) -> Result<String, Failure> {
        require_current_user(&person)?;
        let name = describe_role(role);
        if !has_role(&person, role) {
            self.check_role_exists(role)?;
            if !self.has_configured_role(&person, role) {
                return unchanged(&person, &format!("is not {name}"));
            }
            return Err(Failure::new(
                Kind::Conflict,
                format!("{} is {name}, but this role is set in the configuration", person.user),
            )
            .hint("to remove this role, edit the configuration"));
        }
        match role {
            Role::Administrator => person.is_administrator = false,
            Role::Manager(account) => person.manages.retain(|other| other != account),
        }
        let action = format!("{} is no longer {name}", person.user);
        Ok(self.record_decision(person, action, ""))
    }
}
