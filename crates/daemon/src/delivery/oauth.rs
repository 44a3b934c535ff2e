//! Gets OAuth access tokens for the mail server (RFC 6749, sections 4.4 and 6).

use std::sync::Mutex;

use config::MailOauth;
use linux::machine;
use linux::threads::lock;
use model::text::printable;
use model::{Span, Time};
use serde::Deserialize;

const MAX_ANSWER_BYTES: u64 = 64 << 10;
const MAX_ERROR_CHARACTERS: usize = 300;
/// How long a token is used. Providers' tokens last about an hour, and one that is refused is replaced
/// sooner.
const REUSE_FOR: Span = Span::minutes(5);

/// The latest token, which spares the provider a request for each mail to a whole course.
static LATEST: Mutex<Option<Token>> = Mutex::new(None);

struct Token {
    value: String,
    settings: MailOauth,
    fetched_at: Time,
}

/// The provider's answer, which has either a token or an error.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    access_token: Option<String>,
    error: String,
    error_description: String,
}

/// Returns an access token. `authorities` holds further certificates to trust, as PEM.
pub(super) fn access_token(settings: &MailOauth, authorities: Option<&str>) -> Result<String, String> {
    let now = machine::now();
    if let Some(token) = &*lock(&LATEST)
        && token.settings == *settings
        && (token.fetched_at..token.fetched_at + REUSE_FOR).contains(&now)
    {
        return Ok(token.value.clone());
    }
    let value = fetch(settings, authorities)
        .map_err(|problem| format!("cannot get an access token from {}: {problem}", settings.token_url))?;
    *lock(&LATEST) = Some(Token { value: value.clone(), settings: settings.clone(), fetched_at: now });
    Ok(value)
}

/// Forgets the latest token, after the mail server has refused it.
pub(super) fn forget_token() {
    *lock(&LATEST) = None;
}

fn fetch(settings: &MailOauth, authorities: Option<&str>) -> Result<String, String> {
    let mut form = vec![("client_id", &*settings.client_id), ("client_secret", &*settings.client_secret.0)];
    match &settings.refresh_token {
        Some(token) => form.extend([("grant_type", "refresh_token"), ("refresh_token", &*token.0)]),
        None => form.push(("grant_type", "client_credentials")),
    }
    form.extend(settings.scope.as_deref().map(|scope| ("scope", scope)));
    let request = context::http::agent(authorities).post(&settings.token_url);
    let mut response = request.send_form(form).map_err(|error| error.to_string())?;
    let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec();
    let answer: Answer =
        serde_json::from_slice(&body.map_err(|error| error.to_string())?).unwrap_or_default();
    answer.access_token.ok_or_else(|| {
        let problem = format!("{} {} {}", response.status(), answer.error, answer.error_description);
        printable(problem.trim()).chars().take(MAX_ERROR_CHARACTERS).collect()
    })
}
