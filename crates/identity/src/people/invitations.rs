//! The links with which newcomers get in: invitations, and a new user's first sign-in where there is no mail.

use config::UserSource;
use model::{AccessStage, Failure, Invitation, Kind, Span, UserRecord};
use user_input::names;

use super::registry::UserRegistry;
use super::tickets::digest_of;
use super::transaction::Transaction;

const INVITATION_LIFETIME: Span = Span::days(30);
/// The limit on the open invitations of someone who can't give access, so that nobody can use Rota to send
/// mass mail.
const MAX_INVITATIONS: usize = 20;

impl UserRegistry {
    /// Returns a link that signs a user in who has just been made. It gives its maker no more than an
    /// invitation does, so it must never be made for a user who existed before.
    pub(super) fn first_sign_in_link(&self, user: &str) -> Result<String, Failure> {
        let owner = self.parts.context.settings().users.named(user);
        let owner = owner.ok_or_else(|| {
            Failure::new(Kind::Busy, "the Unix user could not be created yet").hint(
                "an administrator can run `rota people provision` to create the user, or to see the cause",
            )
        })?;
        self.parts.credentials.make_link(&owner, &(self.parts.portal_url)()?, INVITATION_LIFETIME)
    }
}

impl Transaction<'_> {
    /// Invites someone to choose a user name. With `is_approved`, accepting gives access at once.
    pub fn invite(&mut self, person: UserRecord, is_approved: bool) -> Result<String, Failure> {
        if self.settings.people.origin == UserSource::Directory {
            let message = format!(
                "no user in the user directory (such as LDAP) has the email address {}",
                person.email
            );
            return Err(Failure::new(Kind::NotFound, message).hint("give the person's user name instead"));
        }
        let is_own_invitation = |other: &&UserRecord| match &other.stage {
            AccessStage::Invited(invitation) => invitation.by == self.by,
            _ => false,
        };
        if !is_approved && self.records.iter().filter(is_own_invitation).count() >= MAX_INVITATIONS {
            let message = format!(
                "you have {MAX_INVITATIONS} invitations that nobody has accepted yet, which is the limit"
            );
            return Err(Failure::new(Kind::Limit, message)
                .hint("run `rota people` to list the invitations, and `rota people remove` to cancel one"));
        }
        let person = UserRecord { email: names::parse_email(&person.email)?, ..person };
        let (title, terms) = (person.display_name(), self.describe(&person));
        let delivery = self.issue_invitation(person, self.by.clone(), is_approved)?;
        self.audit(format!("invited {title} {terms}"), "");
        Ok(format!("{title} is invited {terms}{delivery}"))
    }

    /// Replaces the link of an open invitation. Its terms stay, and so does whoever answers for it.
    pub fn reinvite(&mut self, person: UserRecord, old: Invitation) -> Result<String, Failure> {
        let title = person.display_name();
        let delivery = self.issue_invitation(person, old.by, old.is_approved)?;
        self.audit(format!("invited {title} again"), "");
        Ok(format!("{title} is invited again, and the earlier link no longer works{delivery}"))
    }

    /// Stores a new invitation, and mails its link. Without mail, it returns words that pass the link on.
    fn issue_invitation(
        &mut self,
        person: UserRecord,
        by: String,
        is_approved: bool,
    ) -> Result<String, Failure> {
        let secret = linux::random::secret()?;
        let link = format!("{}/join?ticket={secret}", (self.parts.portal_url)()?);
        let until = self.clock.now + INVITATION_LIFETIME;
        let invitation = Invitation { by, digest: digest_of(&secret), until, is_approved };
        let person = UserRecord { stage: AccessStage::Invited(invitation), since: self.clock.now, ..person };
        let mut delivery = String::new();
        if self.can_mail(&person) {
            self.send_invitation(&person, &link, until);
        } else if !self.is_dry_run {
            delivery = format!("; email is not set up, so give them this link: {link}");
        }
        self.put(person);
        Ok(delivery)
    }

    /// Returns whether mail can reach the person, and so bring them a link that signs in.
    pub fn can_mail(&self, person: &UserRecord) -> bool {
        let notices = &self.settings.notices;
        notices.mail.is_some() && (!person.email.is_empty() || notices.address(&person.user).is_some())
    }
}
