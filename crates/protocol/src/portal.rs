//! Requests for signing in, and for acting for someone who has signed in. The portal only relays secrets, and
//! the daemon verifies them.

use model::{Memory, Time, Uid};
use serde::{Deserialize, Serialize};

/// The hidden verb that runs the portal.
pub const VERB: &str = "serve-portal";
/// The start of the name of the portal's cookie, which no app may see or set.
pub const COOKIE: &str = "rota-portal";

/// A secret that proves who a visitor is.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Credential {
    /// A browser's session. A browser sends the cookie to every port of the host, so without the key the
    /// cookie only allows reading.
    Session { cookie: String, key: Option<String> },
    /// An API token.
    Token(String),
    /// The secret of a calendar feed.
    Feed(String),
}

impl std::fmt::Debug for Credential {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("(secret)")
    }
}

/// A request about signing in, or on behalf of someone who has signed in.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PortalRequest {
    /// Asks for the site's settings that the portal needs.
    Describe,
    /// Makes the connection act for the person who holds the credential.
    #[serde(rename = "assume")]
    ActAs(Credential),
    /// Asks for a one-time sign-in link for the caller. Root must name another user.
    Invite(Option<String>),
    /// Mails a sign-in link to the user with this name or address. The reply never shows whether there is
    /// such a user.
    Mail(String),
    /// Exchanges the secret of a sign-in link for a session.
    Redeem(String),
    /// Begins an OpenID sign-in, given the address to come back to. If the connection already acts for
    /// someone, the outside identity is linked to that person.
    BeginOidc(String),
    /// Finishes an OpenID sign-in with what the provider sent back.
    FinishOidc { state: String, code: String, binding: String },
    /// Links a user to the subject by which the OpenID provider knows them. Only root may send this.
    Identify { user: String, subject: String },
    /// Makes a credential that lasts for `days`.
    Issue { kind: CredentialKind, label: String, days: u32 },
    /// Records that a request with this idempotency key is about to be carried out. It fails with
    /// [`model::Kind::OutcomeUnknown`] if the caller has used the key before.
    ClaimKey(String),
    /// Lists the caller's credentials.
    #[serde(rename = "passes")]
    Credentials,
    /// Revokes the caller's credential with this id.
    Revoke(u32),
    /// Runs `rota portal-task` as the caller, in the caller's home, and with `login` in the environment of a
    /// login shell. The first reply carries the command's three streams, and the second its exit status.
    #[serde(rename = "errand")]
    RunUserCommand { login: bool },
}

/// The reply to a request of the portal.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PortalReply {
    Done,
    /// Everything already was as the request asked.
    Unchanged,
    Described(PortalDescription),
    Visitor(Visitor),
    Link(String),
    Session {
        cookie: String,
        key: String,
    },
    /// Sends the browser to the OpenID provider. Only the page that holds `binding` can finish the sign-in.
    Redirect {
        to: String,
        binding: String,
    },
    /// No user has the outside identity. With this ticket, the visitor can ask for access.
    Ticket(String),
    /// A new credential and its secret.
    Issued(CredentialRecord, String),
    #[serde(rename = "passes")]
    Credentials(Vec<CredentialRecord>),
    Exited(u8),
}

/// The site's settings that the portal needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PortalDescription {
    /// Whether sign-in links can be mailed.
    #[serde(rename = "can_mail")]
    pub can_mail: bool,
    /// The name by which people know the OpenID provider.
    #[serde(rename = "provider")]
    pub provider: Option<String>,
    /// Whether newcomers can ask for access.
    #[serde(rename = "takes_requests")]
    pub takes_requests: bool,
    /// The personal ports of all users.
    #[serde(rename = "ports")]
    pub ports: Vec<u16>,
    /// The host at which the personal ports are reached.
    #[serde(rename = "ports_host")]
    pub ports_host: String,
}

/// The person for whom a connection acts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Visitor {
    pub uid: Uid,
    pub name: String,
    pub is_administrator: bool,
    /// Whether the visitor may change anything. It is false for a cookie without its key, and for a feed.
    pub may_act: bool,
    /// The id of the credential that was presented.
    #[serde(rename = "pass")]
    pub credential_id: u32,
}

/// The kinds of credential that the daemon stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CredentialKind {
    #[serde(rename = "link")]
    Link,
    #[serde(rename = "session")]
    Session,
    #[serde(rename = "token")]
    Token,
    #[serde(rename = "feed")]
    Feed,
    /// A link to an identity at the OpenID provider.
    #[serde(rename = "identity")]
    Identity,
}

impl CredentialKind {
    /// The number of days that a token or a feed lasts, unless its owner asks for another.
    pub const DEFAULT_DAYS: u32 = 90;
}

/// The record of one credential with which someone can sign in. It does not hold the secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CredentialRecord {
    #[serde(rename = "id")]
    pub id: u32,
    #[serde(rename = "kind")]
    pub kind: CredentialKind,
    #[serde(rename = "label")]
    pub label: String,
    #[serde(rename = "made")]
    pub made: Time,
    #[serde(rename = "expires")]
    pub expires: Time,
    /// The id of the token that made this credential. Revoking that token revokes this credential too.
    #[serde(rename = "made_by", default, skip_serializing_if = "Option::is_none")]
    pub made_by: Option<u32>,
}

/// The settings that the daemon sends to the portal's process as it starts, together with the listening
/// socket.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PortalStartup {
    /// The URL at which people reach the portal, without a final slash. It is `None` while the portal listens
    /// only on loopback.
    pub url: Option<String>,
    pub apps_domain: Option<String>,
    /// The certificate chain and the private key, as PEM.
    pub tls: Option<(String, String)>,
    #[serde(rename = "largest_upload")]
    pub max_upload: Memory,
    /// Whether every page must say that the site is simulated.
    #[serde(default)]
    pub is_demo: bool,
}

impl std::fmt::Debug for PortalStartup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.url.fmt(f)
    }
}

/// How long the daemon remembers that an idempotency key has been used.
pub const REQUEST_KEY_LIFETIME: model::Span = model::Span::days(1);
/// The most bytes in an idempotency key.
pub const MAX_REQUEST_KEY_BYTES: usize = 200;
