//! Signing in to the portal, and a user's own credentials and notices.

use model::Topic;
use protocol::portal::{CredentialKind, CredentialRecord};
use schemars::JsonSchema;
use serde::Serialize;

use super::Timestamp;

/// The result of signing in. Exactly one of the two fields is set.
#[derive(Serialize, JsonSchema)]
pub struct Session {
    /// The session's key, which the browser sends as `X-Rota-Key` along with the cookie.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub key: Option<String>,
    /// The URL at which a new user can ask for access. A new user gets no session.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub url: Option<String>,
}

/// The first step of signing in through the OpenID provider.
#[derive(Serialize, JsonSchema)]
pub struct ProviderRedirect {
    /// The provider's URL, which the browser opens next.
    pub url: String,
    /// The secret that must be sent again to finish signing in.
    pub binding: String,
}

/// The user whose session or token made the request.
#[derive(Serialize, JsonSchema)]
pub struct CurrentUser {
    /// The user's name.
    pub user: String,
    /// The user's Unix id.
    pub uid: u32,
    /// This is true if the user is an administrator.
    pub administrator: bool,
}

/// A link, session, token, feed or linked login that gives a user access to the portal. The secret is left
/// out.
#[derive(Serialize, JsonSchema)]
pub struct Credential {
    /// The id to use for revoking the credential.
    pub id: u32,
    /// The kind is `link`, `session`, `token`, `feed` or `identity`.
    #[schemars(with = "String")]
    pub kind: CredentialKind,
    /// A text that says what the credential is for.
    pub label: String,
    /// The time at which the credential was created.
    pub made: Timestamp,
    /// The time at which the credential expires. It is null if the credential never does.
    pub expires: Option<Timestamp>,
}

impl From<&CredentialRecord> for Credential {
    fn from(pass: &CredentialRecord) -> Self {
        Self {
            id: pass.id,
            kind: pass.kind,
            label: pass.label.clone(),
            made: Timestamp::of_event(pass.made),
            expires: Timestamp::new(pass.expires),
        }
    }
}

/// A token or a calendar feed that has just been created.
#[derive(Serialize, JsonSchema)]
pub struct NewCredential {
    #[serde(flatten)]
    pub credential: Credential,
    /// The token, or the feed's URL. It is never shown again.
    pub secret: String,
}

/// A link that signs someone in to the portal.
#[derive(Serialize, JsonSchema)]
pub struct SignInLink {
    /// The URL to open. It works once, and expires after ten minutes.
    pub url: String,
}

/// A message from Rota to a person.
#[derive(Serialize, JsonSchema)]
pub struct Notice {
    /// The time at which the notice was created.
    pub at: Timestamp,
    /// The topic, such as `bookings`, `maintenance`, `health`, `strays` or `storage`.
    #[schemars(with = "String")]
    pub topic: Topic,
    /// The subject, which is one line.
    pub subject: String,
    /// The text of the notice.
    pub body: String,
}

impl From<&model::Notice> for Notice {
    fn from(notice: &model::Notice) -> Self {
        Self {
            at: Timestamp::of_event(notice.at),
            topic: notice.topic,
            subject: notice.subject.clone(),
            body: notice.body.clone(),
        }
    }
}
