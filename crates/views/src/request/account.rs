//! Signing in, and making tokens.

use schemars::JsonSchema;
use serde::Deserialize;

/// A request to sign in with a one-time link.
#[derive(Deserialize, JsonSchema)]
pub struct SignInByLink {
    /// The token that is part of the link.
    pub token: String,
}

/// A request to send a sign-in link by email.
#[derive(Deserialize, JsonSchema)]
pub struct SignInByMail {
    /// The name or the email address of the user who gets the link.
    pub who: String,
}

/// A request to finish signing in through the OpenID provider.
#[derive(Deserialize, JsonSchema)]
pub struct FinishOidc {
    /// The state that the provider sent back.
    pub state: String,
    /// The code that the provider sent back.
    pub code: String,
    /// The `binding` that was returned when signing in started.
    pub binding: Option<String>,
}

/// A request for a token or a calendar feed.
#[derive(Deserialize, JsonSchema)]
pub struct IssueCredential {
    /// A text that says what the token is for.
    pub label: Option<String>,
    /// The number of days until the token expires, up to 366. The default is 90.
    pub days: Option<u32>,
    /// Set this to true to get the URL of a calendar feed instead of a token.
    #[serde(default)]
    pub feed: bool,
}
