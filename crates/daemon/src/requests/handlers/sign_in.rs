//! Signing in by mail or through the OpenID provider. Someone who has no access yet gets a ticket to ask for
//! it.

use config::{UserClaim, UserSource};
use context::notices::Deduplication;
use identity::people::SignupTicket;
use identity::portal::OidcSignIn;
use linux::user;
use model::text::excerpt;
use model::{Failure, Kind, Notice, Span, Topic, UnixUser};
use protocol::people::Newcomer;
use protocol::portal::{CredentialKind, PortalReply};
use protocol::socket::Peer;
use user_input::names;

use crate::requests::Service;
use crate::requests::connection::Connection;

pub(super) const LINK_LIFETIME: Span = Span::minutes(10);
/// No more links are mailed to a user who has this many unused ones.
const MAX_UNUSED_LINKS: usize = 3;

impl Connection<'_> {
    /// Opens a session for the user whom the provider has identified, or gives a newcomer a ticket to ask for
    /// access.
    pub fn sign_in(&self, outcome: OidcSignIn) -> Result<PortalReply, Failure> {
        let service = self.service;
        let settings = self.service.context.settings();
        let identity = &outcome.identity;
        let credentials = &service.credentials;
        if let Some(person) = &outcome.link_to {
            credentials.link_identity(person, identity)?;
        }
        let linked = credentials.owner_of_identity(identity)?;
        let claimed = service.claimed_user(&outcome);
        let is_new = |person: &UnixUser| service.is_newcomer(person);
        if let Some(person) = linked.clone().or(claimed.clone()).filter(|person| !is_new(person)) {
            if linked.is_none() {
                credentials.link_identity(&person, identity)?;
            }
            return credentials.open_session(&person, "signed in with the OpenID provider");
        }
        let user = linked.or(claimed);
        if !settings.people.takes_requests
            || (user.is_none() && settings.people.origin == UserSource::Directory)
        {
            return Err(Failure::new(
                Kind::Denied,
                "your single sign-on identity is not linked to any user here yet",
            )
            .hint(format!(
                "give this id to an administrator, who can link it to your user: {}\n\
                 or sign in another way, and then link your single sign-on identity on your Profile page",
                excerpt(&identity.subject)
            )));
        }
        let OidcSignIn {
            identity,
            profile: Newcomer { user: name_at_provider, name, email },
            is_email_verified,
            ..
        } = outcome;
        let suggested =
            names::suggest_user(if name_at_provider.is_empty() { &email } else { &name_at_provider });
        let known = Newcomer {
            user: user.as_ref().map(|person| person.name.clone()).unwrap_or_default(),
            name: String::new(),
            email: if is_email_verified { email.clone() } else { String::new() },
        };
        let suggested = Newcomer { user: suggested, name: names::full_name(&name), email };
        let ticket =
            SignupTicket { uid: user.map(|person| person.uid), identity: Some(identity), known, suggested };
        service.registry.issue_ticket(ticket).map(PortalReply::Ticket)
    }

    /// Mails a sign-in link in the background. So the reply is the same, and as fast, whether or not the
    /// person exists.
    pub fn mail_link(&self, recipient: &str) -> Result<(), Failure> {
        let service = self.service.clone();
        let url = self.service.portal.url()?;
        let recipient: String = recipient.chars().take(320).collect();
        let permit = self.service.rate_limiter.acquire(self.caller.uid);
        linux::threads::spawn_for_request("sign-in mail", move || {
            service.send_link(&recipient, &url);
            drop(permit);
        })
    }
}

impl Service {
    /// Returns whether this user has no access, but can ask for it.
    fn is_newcomer(&self, person: &UnixUser) -> bool {
        let people = &self.context.settings().people;
        let was_granted = people.record_of(person.uid).is_some_and(|record| record.closes_at().is_some());
        people.takes_requests && !was_granted && self.credentials.check_access(person).is_err()
    }

    /// Returns the directory's user whom the provider names. The provider's word is not enough for a user who
    /// has a role, who is local to this machine, or who is linked to another account at the provider.
    fn claimed_user(&self, outcome: &OidcSignIn) -> Option<UnixUser> {
        let settings = self.context.settings();
        let person = user::able_to_log_in(match settings.people.user_claim? {
            UserClaim::PreferredUsername => &outcome.profile.user,
            UserClaim::Sub => &outcome.identity.subject,
        })?;
        let enrolled_identity =
            settings.people.record_of(person.uid).and_then(|record| record.identity.as_ref());
        let has_other_identity = self
            .credentials
            .list(person.uid)
            .ok()?
            .iter()
            .any(|credential| credential.kind == CredentialKind::Identity)
            || enrolled_identity.is_some_and(|enrolled_identity| *enrolled_identity != outcome.identity);
        (!has_other_identity && self.is_known_by_name_alone(&person)).then_some(person)
    }

    /// Returns whether the same name at the provider, or in the mail domain, may be taken for this person. A
    /// local user's name may be someone else's there, and for someone with a role the risk is too great.
    fn is_known_by_name_alone(&self, person: &UnixUser) -> bool {
        // Right after an outage, the name that gives them their role may still be unknown.
        self.settings_manager.retry_names().is_ok()
            && !self.caller(Peer { uid: person.uid, gid: person.gid, pid: 0 }).is_privileged()
            && !user::is_local(&person.name)
    }

    /// Mails a sign-in link to the user with this name or address, or mails the reason why they can't sign
    /// in. Returns `None` if there was nothing to send.
    fn send_link(&self, recipient: &str, url: &str) -> Option<()> {
        let settings = self.context.settings();
        let user_for =
            |typed: &str| user::able_to_log_in(settings.notices.user_with(typed, &*settings.users));
        let person = user_for(recipient).or_else(|| user_for(&recipient.to_lowercase()))?;
        let address = match settings.notices.addresses.get(&person.name) {
            Some(own) => own.clone(),
            None if self.is_known_by_name_alone(&person) => settings.notices.default_address(&person.name)?,
            None => {
                tracing::info!(
                    "no sign-in link is emailed to {}, because no email address is set for this user",
                    person.name
                );
                return None;
            }
        };
        let is_theirs = [&address, &person.name].iter().any(|own| own.eq_ignore_ascii_case(recipient));
        if recipient.contains('@') && !is_theirs {
            return None;
        }
        if let Err(refusal) = self.credentials.check_may_sign_in(&person) {
            let mut body = format!("{refusal}.");
            if self.is_newcomer(&person) {
                let known =
                    Newcomer { user: person.name.clone(), name: String::new(), email: address.clone() };
                let secret = self
                    .registry
                    .issue_ticket(SignupTicket { uid: Some(person.uid), known, ..SignupTicket::default() })
                    .ok()?;
                body = format!(
                    "{} has no access yet. To ask for access, open this link within an hour:\n\n\
                     {url}/join?ticket={secret}",
                    person.name
                );
            }
            let notice =
                Notice::new(self.context.now(), Topic::Personal, [], "You can't sign in".into(), body);
            let once = Deduplication { key: format!("sign-in {}", person.uid), within: LINK_LIFETIME };
            return self.context.post(&Notice { addresses: vec![address], ..notice }, Some(once)).ok();
        }
        let unused = self
            .credentials
            .list(person.uid)
            .ok()?
            .iter()
            .filter(|credential| credential.kind == CredentialKind::Link)
            .count();
        if unused >= MAX_UNUSED_LINKS {
            return None;
        }
        let link = self.credentials.make_link(&person, url, LINK_LIFETIME).ok()?;
        // Mail filters open links, so this link signs in only after a further click.
        let body = format!(
            "Open this link to sign in as {}. The link works once, and expires in {LINK_LIFETIME}.\n\n\
             {link}&ask=1\n\nIf you did not ask for this link, ignore this email.",
            person.name
        );
        crate::delivery::mail_now(&settings, &address, "Your sign-in link".into(), body);
        Some(())
    }
}
