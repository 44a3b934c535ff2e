//! Giving out and checking the secrets with which people get into the portal.

use std::sync::{Arc, Mutex};

use api::portal::{Answer, Credential, Pass, PassKind};
use api::socket::own_uid;
use host::{machine, user};
use model::{Failure, Kind, OutsideIdentity, Person, Span, Time, Uid};
use ring::digest::{SHA256, digest};

use crate::random::secret;
use crate::store::{Kept, Store, StoreError};
use crate::sync::{Hub, lock};

const SESSION_LASTS: Span = Span::days(30);
const LONGEST_TOKEN: u32 = 366;
/// Of each kind. A new link or session takes the place of the oldest.
const MOST_EACH: usize = 30;

#[derive(Clone)]
pub(crate) struct Passes {
    pub store: Arc<Mutex<Store>>,
    pub hub: Arc<Hub>,
}

/// With its kind, so that no secret passes for one of another.
fn hashed(kind: PassKind, secret: &str) -> Vec<u8> {
    digest(&SHA256, format!("{kind:?} {secret}").as_bytes()).as_ref().into()
}

impl Passes {
    /// Root, and the accounts of services, are never let in. A daemon without root has only its own user.
    pub fn check_person(person: &Person) -> Result<(), Failure> {
        let is_person = || user::able_to_log_in(&person.name).is_some_and(|found| found.uid == person.uid);
        match if user::is_root() { is_person() } else { person.uid == own_uid() } {
            true => Ok(()),
            false => Err(Failure::new(
                Kind::Denied,
                format!("the portal never acts as {}, only as people who can log in", person.name),
            )
            .hint("ask as yourself, or as root name someone with --user")),
        }
    }

    /// Someone whose access has ended is told why.
    pub fn check(&self, person: &Person) -> Result<(), Failure> {
        Self::check_person(person).and_then(|()| crate::people::admit(&self.hub.settings(), person.uid, None))
    }

    fn keep(
        &self,
        owner: &Person,
        (kind, secret): (PassKind, &str),
        label: &str,
        lasts: Span,
        (key, identity): (Option<&str>, Option<OutsideIdentity>),
    ) -> Result<Pass, Failure> {
        self.check(owner)?;
        let (made, label) =
            (machine::now(), model::text::printable(label.trim()).chars().take(100).collect());
        let pass = Pass { id: 0, kind, label, made, expires: made + lasts };
        let kept = Kept {
            pass: pass.clone(),
            owner: owner.clone(),
            key: key.map(|key| hashed(kind, key)),
            identity,
        };
        let saved = lock(&self.store).atomically(|store| {
            let alike: Vec<Kept> =
                store.passes(owner.uid, made)?.into_iter().filter(|other| other.pass.kind == kind).collect();
            match alike.first().filter(|_| alike.len() >= MOST_EACH) {
                Some(oldest) if matches!(kind, PassKind::Link | PassKind::Session) => {
                    store.revoke(owner.uid, oldest.pass.id)?;
                }
                Some(_) => return Ok(None),
                None => {}
            }
            store.save_pass(&hashed(kind, secret), &kept).map(Some)
        });
        let too_many = || {
            Failure::new(Kind::Input, format!("you have {MOST_EACH} of those, which is the limit"))
                .hint("revoke some first")
        };
        Ok(Pass { id: saved.map_err(StoreError::failure)?.ok_or_else(too_many)?, ..pass })
    }

    fn find(&self, kind: PassKind, secret: &str) -> Result<Option<Kept>, Failure> {
        let kept =
            lock(&self.store).pass(&hashed(kind, secret), machine::now()).map_err(StoreError::failure)?;
        Ok(kept.filter(|kept| Self::check_person(&kept.owner).is_ok()))
    }

    pub fn link(&self, owner: &Person, url: &str, lasts: Span) -> Result<String, Failure> {
        let token = secret()?;
        self.keep(owner, (PassKind::Link, &token), "", lasts, (None, None))
            .map(|_| format!("{url}/signin/link?token={token}"))
    }

    pub fn redeem(&self, token: &str) -> Result<Answer, Failure> {
        let spent = || {
            Failure::new(Kind::Denied, "this link has been used, or has expired")
                .hint("get a new one, with `rota portal` or by e-mail")
        };
        let kept = self.find(PassKind::Link, token)?.ok_or_else(spent)?;
        // Of two who bring it at once, only one removes it.
        self.revoke(kept.owner.uid, kept.pass.id).map_err(|_| spent())?;
        self.open_session(&kept.owner, "signed in by a link")
    }

    pub fn open_session(&self, owner: &Person, how: &str) -> Result<Answer, Failure> {
        let (cookie, key) = (secret()?, secret()?);
        self.keep(owner, (PassKind::Session, &cookie), how, SESSION_LASTS, (Some(&key), None))?;
        Ok(Answer::Session { cookie, key })
    }

    pub fn issue(&self, owner: &Person, kind: PassKind, label: &str, days: u32) -> Result<Answer, Failure> {
        if !matches!(kind, PassKind::Token | PassKind::Feed) || !(1..=LONGEST_TOKEN).contains(&days) {
            return Err(Failure::new(
                Kind::Input,
                format!("a token or a feed lasts from 1 to {LONGEST_TOKEN} days"),
            ));
        }
        let token = format!("rota_{}", secret()?);
        self.keep(owner, (kind, &token), label, Span::days(days.into()), (None, None))
            .map(|pass| Answer::Issued(pass, token))
    }

    /// Whose it is, and whether it lets them act.
    pub fn verify(&self, credential: &Credential) -> Result<(Kept, bool), Failure> {
        let found = match credential {
            Credential::Session { cookie, key } => {
                self.find(PassKind::Session, cookie)?.and_then(|kept| match key {
                    Some(key) => (kept.key == Some(hashed(PassKind::Session, key))).then_some((kept, true)),
                    None => Some((kept, false)),
                })
            }
            Credential::Token(token) => self.find(PassKind::Token, token)?.map(|kept| (kept, true)),
            Credential::Feed(token) => self.find(PassKind::Feed, token)?.map(|kept| (kept, false)),
        };
        found.iter().try_for_each(|(kept, _)| self.check(&kept.owner))?;
        found.ok_or_else(|| {
            Failure::new(Kind::Denied, "that session or token is unknown, revoked or expired")
                .hint("sign in again")
        })
    }

    pub fn identify(&self, owner: &Person, outside: &OutsideIdentity) -> Result<(), Failure> {
        let OutsideIdentity { issuer, subject } = outside;
        let identity = format!("{issuer} {subject}");
        match self.find(PassKind::Identity, &identity)?.filter(|other| other.owner.uid != owner.uid) {
            Some(other) => {
                Err(Failure::new(Kind::Denied, format!("that identity is {}'s", other.owner.name))
                    .hint("they can unlink it on their account's page"))
            }
            None => self
                .keep(
                    owner,
                    (PassKind::Identity, &identity),
                    &format!("{subject} at {issuer}"),
                    Time::NEVER.since(Time(0)),
                    (None, Some(outside.clone())),
                )
                .map(|_| self.hub.people.ring()),
        }
    }

    pub fn identified(
        &self,
        OutsideIdentity { issuer, subject }: &OutsideIdentity,
    ) -> Result<Option<Person>, Failure> {
        Ok(self.find(PassKind::Identity, &format!("{issuer} {subject}"))?.map(|kept| kept.owner))
    }

    pub fn list(&self, owner: Uid) -> Result<Vec<Pass>, Failure> {
        Ok(lock(&self.store)
            .passes(owner, machine::now())
            .map_err(StoreError::failure)?
            .into_iter()
            .map(|kept| kept.pass)
            .collect())
    }

    pub fn revoke(&self, owner: Uid, id: u32) -> Result<(), Failure> {
        let is_identity =
            self.list(owner)?.iter().any(|pass| pass.id == id && pass.kind == PassKind::Identity);
        let had = lock(&self.store).revoke(owner, id).map_err(StoreError::failure)?;
        if is_identity {
            self.hub.people.ring();
        }
        had.then_some(()).ok_or_else(|| {
            Failure::new(Kind::Input, format!("you have no session or token with the number {id}"))
        })
    }
}
