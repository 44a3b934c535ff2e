//! Issues and verifies the credentials of the portal: sign-in links, sessions, tokens, feeds and linked
//! identities. The store keeps only the digests of their secrets.

use std::sync::Arc;

use access::PortalLogin;
use context::Context;
use linux::random::secret;
use model::{Failure, Kind, OidcIdentity, Span, Time, Uid, UnixUser};
use protocol::portal::{Credential, CredentialKind, CredentialRecord, PortalReply};
use ring::digest::{SHA256, digest};
use store::{StoreError, StoredCredential};

const SESSION_LIFETIME: Span = Span::days(30);
const MAX_TOKEN_DAYS: u32 = 366;
const MAX_LABEL_CHARACTERS: usize = 100;
/// The limit on one person's credentials of each kind. At the limit, a new link or session replaces the
/// oldest.
const MAX_PER_KIND: usize = 30;

/// The credentials in the store.
#[derive(Clone)]
pub struct Credentials {
    context: Arc<Context>,
}

/// A credential whose secret was right, and whose owner may sign in.
pub struct VerifiedCredential {
    pub owner: UnixUser,
    pub record: CredentialRecord,
    pub login: PortalLogin,
}

/// Returns the digest of a secret. It includes the kind, so that a secret is never valid as another kind.
fn digest_of(kind: CredentialKind, secret: &str) -> Vec<u8> {
    digest(&SHA256, format!("{kind:?} {secret}").as_bytes()).as_ref().into()
}

/// Returns the text that takes the place of a secret for a linked identity.
fn identity_key(OidcIdentity { issuer, subject }: &OidcIdentity) -> String {
    format!("{issuer} {subject}")
}

fn unknown_credential() -> Failure {
    Failure::new(Kind::Denied, "this session or token is unknown, was revoked, or has expired")
        .hint("sign in again")
}

impl Credentials {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context }
    }

    /// Fails for root, for the users of services, and for a user who no longer exists. A daemon without root
    /// accepts only its own user.
    pub fn check_is_person(&self, person: &UnixUser) -> Result<(), Failure> {
        let users = &self.context.settings().users;
        let is_accepted = if users.is_daemon_root() {
            users.able_to_log_in(&person.name).is_some_and(|found| found.uid == person.uid)
        } else {
            person.uid == users.daemon_uid()
        };
        if is_accepted {
            return Ok(());
        }
        let message = format!(
            "{} can't use the portal: only ordinary users who can log in to this machine can use it, not \
             root or system users",
            person.name
        );
        Err(Failure::new(Kind::Denied, message).hint(
            "run the command as your own user, without sudo; or, to act for another person, use sudo and add \
             --user with their user name",
        ))
    }

    /// Fails if Rota's own rules keep the person out.
    pub fn check_access(&self, person: &UnixUser) -> Result<(), Failure> {
        self.check_is_person(person)?;
        access::check_access(&self.context.settings(), person.uid, None, self.context.now())
    }

    /// Fails if Rota's own rules, or the machine's account rules, keep the person out. Someone who is refused
    /// keeps their sessions and tokens, because an outage can cause a refusal too.
    pub fn check_may_sign_in(&self, person: &UnixUser) -> Result<(), Failure> {
        self.check_access(person)?;
        let users = &self.context.settings().users;
        if users.is_daemon_root() { users.check_account(&person.name) } else { Ok(()) }
    }

    /// Returns a credential that begins now and has not been stored yet.
    fn draft(&self, owner: &UnixUser, kind: CredentialKind, label: &str, lifetime: Span) -> StoredCredential {
        let made = self.context.now();
        let label = model::text::printable(label.trim()).chars().take(MAX_LABEL_CHARACTERS).collect();
        let pass = CredentialRecord { id: 0, kind, label, made, expires: made + lifetime, made_by: None };
        StoredCredential { credential: pass, owner: owner.clone(), key: None, identity: None }
    }

    /// Stores a new credential under the digest of `secret`, and returns its record with the id that it got.
    fn save(&self, secret: &str, new: StoredCredential) -> Result<CredentialRecord, Failure> {
        let CredentialRecord { kind, made, made_by, .. } = new.credential;
        let owner = &new.owner;
        // A linked identity lets nobody in by itself, and a brief refusal by the machine must not lose it.
        if kind == CredentialKind::Identity {
            self.check_access(owner)?;
        } else {
            self.check_may_sign_in(owner)?;
        }
        let saved = self.context.store().atomically(|store| {
            let present = store.credentials(owner.uid, made)?;
            // The token that makes this credential may have been revoked since it was verified.
            if made_by.is_some_and(|parent| present.iter().all(|other| other.credential.id != parent)) {
                return Ok(Err(unknown_credential()));
            }
            let same_kind = Vec::from_iter(present.iter().filter(|other| other.credential.kind == kind));
            if same_kind.len() >= MAX_PER_KIND {
                if !matches!(kind, CredentialKind::Link | CredentialKind::Session) {
                    let what = match kind {
                        CredentialKind::Feed => "calendar links",
                        CredentialKind::Identity => "linked single sign-on identities",
                        _ => "tokens",
                    };
                    let message = format!("you already have {MAX_PER_KIND} {what}, which is the limit");
                    return Ok(Err(Failure::new(Kind::Input, message)
                        .hint("revoke some of them on your Profile page in the portal")));
                }
                store.revoke_credential(owner.uid, same_kind[0].credential.id)?;
            }
            store.save_credential(&digest_of(kind, secret), &new).map(Ok)
        });
        Ok(CredentialRecord { id: saved.map_err(StoreError::failure)??, ..new.credential })
    }

    /// Returns the credential with this secret, unless it has expired or its owner is no longer a user.
    fn find(&self, kind: CredentialKind, secret: &str) -> Result<Option<StoredCredential>, Failure> {
        let found = self.context.store().credential(&digest_of(kind, secret), self.context.now());
        let Some(stored) = found.map_err(StoreError::failure)? else { return Ok(None) };
        if self.check_is_person(&stored.owner).is_ok() {
            return Ok(Some(stored));
        }
        // The secret is right, so the visitor must not be told to throw it away while the directory is down.
        let users = &self.context.settings().users;
        if kind != CredentialKind::Identity
            && users.is_daemon_root()
            && users.name_of(stored.owner.uid).is_none()
        {
            let message = format!("cannot look up the user {}", stored.owner.name);
            return Err(
                Failure::new(Kind::Busy, message).hint("the user directory may be down; try again later")
            );
        }
        Ok(None)
    }

    /// Makes a link that signs the owner in once, at the portal with this address.
    pub fn make_link(&self, owner: &UnixUser, portal_url: &str, lifetime: Span) -> Result<String, Failure> {
        let token = secret()?;
        self.save(&token, self.draft(owner, CredentialKind::Link, "", lifetime))?;
        Ok(format!("{portal_url}/signin/link?token={token}"))
    }

    /// Uses up the sign-in link with this secret, and opens a session for its owner.
    pub fn redeem_link(&self, token: &str) -> Result<PortalReply, Failure> {
        let used_up = || {
            Failure::new(Kind::Denied, "this link has already been used, or has expired")
                .hint("get a new link by email, or run `rota portal`")
        };
        let link = self.find(CredentialKind::Link, token)?.ok_or_else(used_up)?;
        // A refusal must not use the link up.
        self.check_may_sign_in(&link.owner)?;
        // If two visitors bring the link at once, only one of them succeeds in revoking it.
        self.revoke(link.owner.uid, link.credential.id).map_err(|_| used_up())?;
        self.open_session(&link.owner, "signed in with a link")
    }

    /// Opens a session. The label says how the owner has signed in.
    pub fn open_session(&self, owner: &UnixUser, label: &str) -> Result<PortalReply, Failure> {
        let cookie = secret()?;
        let key = secret()?;
        let mut session = self.draft(owner, CredentialKind::Session, label, SESSION_LIFETIME);
        session.key = Some(digest_of(CredentialKind::Session, &key));
        self.save(&cookie, session)?;
        Ok(PortalReply::Session { cookie, key })
    }

    /// Makes an API token or a calendar feed. If the request came with the token `parent`, the new credential
    /// ends no later than that token.
    pub fn issue(
        &self,
        owner: &UnixUser,
        kind: CredentialKind,
        label: &str,
        days: u32,
        parent: Option<&CredentialRecord>,
    ) -> Result<PortalReply, Failure> {
        if !matches!(kind, CredentialKind::Token | CredentialKind::Feed)
            || !(1..=MAX_TOKEN_DAYS).contains(&days)
        {
            let message = format!("a token or a calendar feed must be valid for 1 to {MAX_TOKEN_DAYS} days");
            return Err(Failure::new(Kind::Input, message));
        }
        let token = format!("rota_{}", secret()?);
        let mut new = self.draft(owner, kind, label, Span::days(days.into()));
        if let Some(parent) = parent {
            new.credential.expires = new.credential.expires.min(parent.expires);
            new.credential.made_by = Some(parent.id);
        }
        Ok(PortalReply::Issued(self.save(&token, new)?, token))
    }

    /// Finds out whose credential a visitor has shown, and fails unless that person may sign in.
    pub fn verify(&self, credential: &Credential) -> Result<VerifiedCredential, Failure> {
        let (kind, secret, login) = match credential {
            Credential::Session { cookie, key: Some(_) } => {
                (CredentialKind::Session, cookie, PortalLogin::Session)
            }
            Credential::Session { cookie, key: None } => {
                (CredentialKind::Session, cookie, PortalLogin::ReadOnly)
            }
            Credential::Token(token) => (CredentialKind::Token, token, PortalLogin::Token),
            Credential::Feed(token) => (CredentialKind::Feed, token, PortalLogin::ReadOnly),
        };
        let stored = self.find(kind, secret)?.ok_or_else(unknown_credential)?;
        if let Credential::Session { key: Some(key), .. } = credential
            && stored.key != Some(digest_of(kind, key))
        {
            return Err(unknown_credential());
        }
        self.check_may_sign_in(&stored.owner)?;
        Ok(VerifiedCredential { owner: stored.owner, record: stored.credential, login })
    }

    /// Links an identity at the OpenID provider to a user, unless it is linked to another user.
    pub fn link_identity(&self, owner: &UnixUser, identity: &OidcIdentity) -> Result<(), Failure> {
        if let Some(other) = self.owner_of_identity(identity)?
            && other.uid != owner.uid
        {
            return Err(Failure::new(
                Kind::Denied,
                format!("this single sign-on identity is already linked to the user {}", other.name),
            )
            .hint("that user can unlink the identity on their Profile page"));
        }
        let label = format!("{} at {}", identity.subject, identity.issuer);
        let mut link = self.draft(owner, CredentialKind::Identity, &label, Time::NEVER.since(Time(0)));
        link.identity = Some(identity.clone());
        self.save(&identity_key(identity), link)?;
        // The machines keep a list of the identities, for opkssh.
        self.context.people_wakeup.notify();
        Ok(())
    }

    /// Returns the user to whom an identity at the OpenID provider is linked.
    pub fn owner_of_identity(&self, identity: &OidcIdentity) -> Result<Option<UnixUser>, Failure> {
        Ok(self.find(CredentialKind::Identity, &identity_key(identity))?.map(|link| link.owner))
    }

    /// Returns the owner's credentials that have not expired.
    pub fn list(&self, owner: Uid) -> Result<Vec<CredentialRecord>, Failure> {
        let stored =
            self.context.store().credentials(owner, self.context.now()).map_err(StoreError::failure)?;
        Ok(stored.into_iter().map(|credential| credential.credential).collect())
    }

    /// Revokes one of the owner's credentials. With a token, it also revokes everything that the token has
    /// made.
    pub fn revoke(&self, owner: Uid, id: u32) -> Result<(), Failure> {
        let is_identity =
            self.list(owner)?.iter().any(|record| record.id == id && record.kind == CredentialKind::Identity);
        let existed = self.context.store().atomically(|store| {
            // In the list, a credential always comes after the token that made it.
            let mut revoked = vec![id];
            for StoredCredential { credential: pass, .. } in store.credentials(owner, self.context.now())? {
                if pass.made_by.is_some_and(|parent| revoked.contains(&parent)) {
                    store.revoke_credential(owner, pass.id)?;
                    revoked.push(pass.id);
                }
            }
            store.revoke_credential(owner, id)
        });
        let existed = existed.map_err(StoreError::failure)?;
        if is_identity {
            self.context.people_wakeup.notify();
        }
        if !existed {
            return Err(Failure::new(
                Kind::Input,
                format!("you have no session or token with the number {id}"),
            ));
        }
        Ok(())
    }
}
