//! What people ask for themselves: access, and its renewal.

use access::{Caller, has_access};
use model::{AccessStage, Failure, Invitation, Kind, Time, UnixUser, UserRecord};
use protocol::people::{Application, ApplicationForm, ChangeOutcome, Newcomer};
use protocol::socket::Peer;
use provision::machine::ProvisionMode;
use user_input::names;

use super::actor::{Actor, is_due_for_renewal};
use super::keys::check_key_count;
use super::registry::UserRegistry;
use super::tickets::{SignupTicket, digest_of};
use super::transaction::Transaction;

/// The limit on open requests, so that strangers can't fill the store.
const MAX_REQUESTS: usize = 1000;
const MAX_PURPOSE_CHARACTERS: usize = 500;

/// Someone who fills in the form that asks for access.
enum Applicant {
    Invited { person: Box<UserRecord>, invitation: Invitation },
    Uninvited { ticket: SignupTicket, earlier_record: Option<Box<UserRecord>> },
}

impl UserRegistry {
    /// Finds out who is asking. `secret` is that of an invitation or of a sign-up ticket. Without a secret,
    /// the caller asks for themselves.
    fn applicant(
        &self,
        transaction: &Transaction,
        secret: Option<&str>,
        caller: &Caller,
    ) -> Result<Applicant, Failure> {
        let ticket = match secret {
            Some(secret) => {
                if let Some(invited) = transaction.invited_with(secret) {
                    return Ok(invited);
                }
                self.tickets.find(secret, transaction.clock.now).ok_or_else(|| {
                    Failure::new(Kind::Denied, "this link has already been used, or has expired")
                        .hint("sign in again, or ask for a new invitation")
                })?
            }
            None => {
                let person = caller.person()?;
                self.parts.credentials.check_is_person(&person)?;
                let email = transaction.settings.notices.address(&person.name).unwrap_or_default();
                let known = Newcomer { user: person.name, name: String::new(), email };
                SignupTicket { uid: Some(person.uid), known, ..SignupTicket::default() }
            }
        };
        let is_same_person = |person: &&UserRecord| {
            (ticket.uid.is_some() && person.uid == ticket.uid)
                || (ticket.identity.is_some() && person.identity == ticket.identity)
        };
        let earlier_record = transaction.records.iter().find(is_same_person).cloned().map(Box::new);
        Ok(Applicant::Uninvited { ticket, earlier_record })
    }

    /// Returns the form that asks for access, with what is known about the applicant filled in.
    pub fn application_form(
        &self,
        secret: Option<&str>,
        caller: &Caller,
    ) -> Result<ApplicationForm, Failure> {
        let transaction = Transaction::new(&self.parts, "")?;
        let site = &transaction.settings.site;
        let accounts = site.accounts.iter().map(|account| account.name.clone()).collect();
        let form = ApplicationForm { site: site.name.clone(), accounts, ..ApplicationForm::default() };
        Ok(match self.applicant(&transaction, secret, caller)? {
            Applicant::Invited { person, invitation } => ApplicationForm {
                invitation: Some(format!(
                    "{} has invited you {}",
                    invitation.by,
                    transaction.describe(&person)
                )),
                suggested: Newcomer {
                    user: names::suggest_user(&person.email),
                    name: person.name,
                    email: String::new(),
                },
                known: Newcomer { email: person.email, ..Newcomer::default() },
                may_ask: true,
                ..form
            },
            Applicant::Uninvited { ticket: SignupTicket { known, suggested, .. }, earlier_record } => {
                let obstacle = transaction.check_may_apply(earlier_record.as_deref()).err();
                let may_ask = obstacle.is_none();
                let earlier_request = obstacle.or_else(|| transaction.refusal(earlier_record.as_deref()?));
                ApplicationForm { known, suggested, may_ask, earlier_request, ..form }
            }
        })
    }

    /// Records a request for access, or the acceptance of an invitation. An invitation from someone who may
    /// still give access gives it at once.
    pub fn apply(
        &self,
        secret: Option<&str>,
        application: Application,
        caller: &Caller,
    ) -> Result<ChangeOutcome, Failure> {
        let mut is_granted = false;
        let mut transaction = self.commit("", |transaction| {
            let keys =
                application.key.as_deref().map(user_input::keys::parse).transpose()?.unwrap_or_default();
            check_key_count(keys.len())?;
            let person = match self.applicant(transaction, secret, caller)? {
                Applicant::Invited { person, invitation } => {
                    is_granted =
                        invitation.is_approved && transaction.may_still_grant(&invitation.by, &person);
                    if !is_granted && keys.is_empty() && !transaction.can_mail(&person) {
                        let message = "Rota does not send email here and can't send you a sign-in link, so \
                            you need an SSH key to log in";
                        return Err(Failure::new(Kind::Input, message).hint("add your public SSH key"));
                    }
                    let person = UserRecord { keys, stage: AccessStage::Confirmed, ..*person };
                    let person = transaction.fill_in(person, &Newcomer::default(), &application)?;
                    transaction.by = if is_granted { invitation.by } else { person.user.clone() };
                    person
                }
                Applicant::Uninvited { ticket, earlier_record } => {
                    let earlier_record = earlier_record.map(|person| *person);
                    let person = transaction.new_request(ticket, earlier_record, &application)?;
                    transaction.by.clone_from(&person.user);
                    UserRecord { keys, ..person }
                }
            };
            if is_granted {
                let person = transaction.grant(person)?;
                let mut line = format!("you have access as {}", person.user);
                if transaction.can_mail(&person) {
                    line += "; your welcome email explains how to log in";
                } else {
                    transaction.unreachable_users.push((0, person.user));
                }
                transaction.reply_lines.push(Ok(line));
            } else {
                transaction.record_request(person);
            }
            Ok(())
        })?;
        if is_granted {
            // The outcome is dropped, because a stranger must not see what happens on the machines.
            self.reconcile_now(ProvisionMode::Incremental, &mut drop);
        }
        if let Some((_, user)) = transaction.unreachable_users.pop() {
            transaction.reply_lines.push(Ok(match self.first_sign_in_link(&user) {
                Ok(link) => format!(
                    "Rota does not send email here, so use this link to sign in now, and then add an SSH \
                     key: {link}"
                ),
                Err(failure) => {
                    format!("ask an administrator for a sign-in link, because {}", failure.message)
                }
            }));
        }
        Ok(ChangeOutcome { lines: transaction.reply_lines, is_done: true, ..ChangeOutcome::default() })
    }

    /// Asks the actor's sponsor, or else the administrators, to renew the actor's access. Asking again
    /// notifies nobody.
    pub fn ask_for_renewal(&self, actor: &Actor) -> Result<ChangeOutcome, Failure> {
        let transaction = self.commit(&actor.user.name, |transaction| {
            let person = transaction.require(&actor.user.name)?;
            transaction.check_may_ask_for_renewal(&person)?;
            if !person.wants_renewal {
                transaction.notify_of_renewal_request(&person);
                transaction.audit(format!("{} asked for more time", person.display_name()), "");
            }
            let decider = person.sponsor.clone().unwrap_or("the administrators".into());
            transaction.reply_lines.push(Ok(format!("you have asked {decider} to extend your access")));
            transaction.put(UserRecord { wants_renewal: true, ..person });
            Ok(())
        })?;
        Ok(ChangeOutcome { lines: transaction.reply_lines, is_done: true, ..ChangeOutcome::default() })
    }
}

impl Transaction<'_> {
    /// Returns the person whose open invitation has this secret.
    fn invited_with(&self, secret: &str) -> Option<Applicant> {
        let digest = digest_of(secret);
        self.records.iter().find_map(|person| match &person.stage {
            AccessStage::Invited(invitation)
                if invitation.digest == digest && self.clock.now < invitation.until =>
            {
                Some(Applicant::Invited { person: person.clone().into(), invitation: invitation.clone() })
            }
            _ => None,
        })
    }

    /// Returns whether the inviter still has access, and may still give it to this person.
    fn may_still_grant(&self, inviter: &str, person: &UserRecord) -> bool {
        let Some(UnixUser { uid, gid, .. }) = self.settings.users.named(inviter) else { return false };
        let caller = Caller::new(Peer { uid, gid, pid: 0 }, &self.settings, self.clock.now);
        has_access(&self.settings, uid, self.clock.now)
            && Actor::new(caller, &self.settings)
                .is_ok_and(|actor| actor.check_may_grant(person.accounts.first()).is_ok())
    }

    /// Fails if the applicant's earlier record, or the state of the site, keeps them from asking.
    fn check_may_apply(&self, earlier_record: Option<&UserRecord>) -> Result<(), Failure> {
        let site = &self.settings.site.name;
        if let Some(person) = earlier_record {
            if person.has_open_request() || person.is_closed(self.clock.now) {
                return match self.refusal(person) {
                    Some(refusal) => Err(refusal),
                    None => Ok(()),
                };
            }
            if person.stage == AccessStage::Granted {
                let message = format!("you already have access to {site}, as {}", person.user);
                return Err(Failure::new(Kind::Conflict, message));
            }
        }
        let contact = &self.settings.people.login_policy.contact;
        let refuse = |kind, message: String| Err(Failure::new(kind, message).hint(format!("ask {contact}")));
        if !self.settings.people.takes_requests {
            return refuse(Kind::Unsupported, format!("{site} does not accept requests for access"));
        }
        if self.records.iter().filter(|person| person.has_open_request()).count() >= MAX_REQUESTS {
            return refuse(
                Kind::Busy,
                format!("{MAX_REQUESTS} requests for access are already waiting, which is the limit"),
            );
        }
        Ok(())
    }

    fn check_may_ask_for_renewal(&self, person: &UserRecord) -> Result<(), Failure> {
        let now = self.clock.now;
        if is_due_for_renewal(&self.settings, person, now) && person.suspension.is_none() {
            return Ok(());
        }
        if person.is_closed(now)
            && let Some(refusal) = self.refusal(person)
        {
            return Err(refusal);
        }
        let lasts = if person.stage == AccessStage::Granted && person.until != Time::NEVER {
            format!("lasts until {}", self.clock.format_end(person.until))
        } else {
            "has no end date".into()
        };
        Err(Failure::new(Kind::Input, format!("your access {lasts}, so you don't need to renew it yet")))
    }

    /// Returns the record for a request by someone who was not invited.
    fn new_request(
        &mut self,
        ticket: SignupTicket,
        earlier_record: Option<UserRecord>,
        application: &Application,
    ) -> Result<UserRecord, Failure> {
        self.check_may_apply(earlier_record.as_ref())?;
        let Application { affiliation, account, sponsor, .. } = application;
        let known = &ticket.known;
        // An address that was only derived from the user name must not count as one that was set for the
        // person.
        let derived_email = self.settings.notices.default_address(&known.user);
        let is_email_derived = ticket.uid.is_some() && derived_email.as_ref() == Some(&known.email);
        let mut person = UserRecord {
            uid: ticket.uid,
            identity: ticket.identity,
            affiliation: *affiliation,
            accounts: Vec::new(),
            sponsor: None,
            is_email_trusted: !is_email_derived,
            is_email_unverified: known.email.is_empty(),
            stage: if affiliation.needs_sponsor() { AccessStage::Requested } else { AccessStage::Confirmed },
            ..earlier_record.unwrap_or_default()
        };
        self.set_default_terms(&mut person);
        if let Some(account) = account {
            self.set_account(&mut person, account)?;
        }
        if let Some(sponsor) = sponsor {
            self.set_sponsor(&mut person, sponsor)?;
        } else if affiliation.needs_sponsor() {
            return Err(Failure::new(
                Kind::Input,
                format!("a {affiliation} needs a {}", affiliation.sponsor_title()),
            )
            .hint(
                "give the user name or email address of your sponsor (your supervisor, or the person who \
                 invited you); Rota then asks them to confirm your request",
            ));
        }
        let email = if known.email.is_empty() { &application.who.email } else { &known.email };
        // An existing user needs no address, because notices also reach their terminal.
        if !email.is_empty() || person.uid.is_none() {
            person.email = names::parse_email(email)?;
            self.check_email_is_free(&person)?;
        }
        self.fill_in(person, known, application)
    }

    /// Copies the names and the purpose from the form into the record. What is `known` goes before the form.
    fn fill_in(
        &mut self,
        mut person: UserRecord,
        known: &Newcomer,
        application: &Application,
    ) -> Result<UserRecord, Failure> {
        let Application { who, purpose, .. } = application;
        user_input::keys::refuse_private(&who.name)?;
        user_input::keys::refuse_private(purpose)?;
        person.name = names::full_name(if known.name.is_empty() { &who.name } else { &known.name });
        person.purpose = names::one_line(purpose, MAX_PURPOSE_CHARACTERS);
        person.since = self.clock.now;
        if person.uid.is_some() {
            person.user.clone_from(&known.user);
        } else if person.name.is_empty() {
            return Err(Failure::new(Kind::Input, "your name is missing"));
        } else {
            person.user = who.user.trim().into();
            self.check_new_user_name(&person, false)?;
        }
        Ok(person)
    }

    /// Keeps an open request, and notifies whoever must act on it.
    fn record_request(&mut self, person: UserRecord) {
        self.audit(format!("{} asked for access {}", person.display_name(), self.describe(&person)), "");
        if let Some(status) = self.refusal(&person) {
            self.reply_lines.push(Ok(status.message));
        }
        self.notify_of_request(&person);
        self.put(person);
    }
}
