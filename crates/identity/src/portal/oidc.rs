//! Signs people in at an OpenID Connect provider, by the authorization code flow with PKCE.
//!
//! A person is identified by issuer and subject, and never by e-mail address.

use std::collections::VecDeque;
use std::sync::Mutex;

use config::{OidcSettings, Settings};
use context::Context;
use linux::random::secret;
use linux::threads::lock;
use model::text::excerpt;
use model::{Failure, Kind, OidcIdentity, Span, Time, UnixUser};
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreIdTokenClaims, CoreProviderMetadata, CoreUserInfoClaims,
};
use openidconnect::{
    AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet, EndpointSet,
    HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier,
    RedirectUrl, Scope, TokenResponse,
};
use protocol::people::Newcomer;

const SIGN_IN_TIMEOUT: Span = Span::minutes(10);
const MAX_REDIRECT_URL_BYTES: usize = 2048;
const MAX_PENDING: usize = 1000;

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

/// A sign-in for which the browser has been sent to the provider.
struct PendingSignIn {
    state: CsrfToken,
    binding: String,
    nonce: Nonce,
    verifier: PkceCodeVerifier,
    redirect_url: String,
    link_to: Option<UnixUser>,
    expires_at: Time,
}

/// The sign-ins that are under way, the newest first.
#[derive(Default)]
pub struct OidcFlows(Mutex<VecDeque<PendingSignIn>>);

/// The first step of a sign-in.
pub struct OidcRedirect {
    /// The provider's page to send the browser to.
    pub url: String,
    /// The secret that ties the sign-in to this browser, which must bring it back.
    pub binding: String,
}

/// A sign-in that the provider has confirmed.
pub struct OidcSignIn {
    pub identity: OidcIdentity,
    /// What the provider says about the person. It counts only if the identity is not linked to a user yet.
    pub profile: Newcomer,
    pub is_email_verified: bool,
    /// The user who began the sign-in in order to link this identity to themselves.
    pub link_to: Option<UnixUser>,
}

/// Returns the failure of a step. It includes the error's causes, because the library keeps the details
/// there.
fn failed(step: &str, error: &dyn std::error::Error) -> Failure {
    let causes = model::text::join(std::iter::successors(Some(error), |error| error.source()), ": ");
    Failure::new(Kind::System, format!("cannot {step}: {}", excerpt(&causes))).hint(
        "try again; if it still fails, ask an administrator to check [portal.oidc] in the configuration",
    )
}

/// Returns a function with which the library can send HTTP requests.
fn http(settings: &Settings) -> impl Fn(HttpRequest) -> Result<HttpResponse, ureq::Error> {
    let agent = context::http::agent(settings.notices.authorities.as_deref());
    move |request| {
        let (head, body) = request.into_parts();
        let response = if body.is_empty() {
            agent.run(ureq::http::Request::from_parts(head, ()))
        } else {
            agent.run(HttpRequest::from_parts(head, body))
        };
        let (head, mut body) = response?.into_parts();
        Ok(HttpResponse::from_parts(head, body.read_to_vec()?))
    }
}

/// Returns a client for the provider. The provider's keys are fetched each time, because they can change.
fn client(settings: &Settings, redirect_url: &str) -> Result<Client, Failure> {
    let unset = || {
        Failure::new(
            Kind::Unsupported,
            "single sign-on is not set up here: the configuration has no OpenID provider",
        )
        .hint("run `rota portal` in a terminal to get a sign-in link")
    };
    let OidcSettings { issuer, client_id, secret, .. } = settings.portal.oidc.clone().ok_or_else(unset)?;
    let issuer = IssuerUrl::new(issuer).map_err(|error| failed("read the issuer's address", &error))?;
    let metadata = CoreProviderMetadata::discover(&issuer, &http(settings))
        .map_err(|error| failed("reach the OpenID provider", &error))?;
    let redirect_url =
        RedirectUrl::new(redirect_url.into()).map_err(|error| failed("read the portal's address", &error))?;
    Ok(CoreClient::from_provider_metadata(
        metadata,
        ClientId::new(client_id),
        secret.map(|secret| ClientSecret::new(secret.0)),
    )
    .set_redirect_uri(redirect_url))
}

/// Returns whether the site has a use for the name and the e-mail address that the provider knows.
fn needs_profile(settings: &Settings) -> bool {
    settings.people.takes_requests || settings.people.user_claim.is_some()
}

impl OidcFlows {
    /// Begins a sign-in, after which the provider sends the browser back to `redirect_url`.
    pub fn begin(
        &self,
        context: &Context,
        redirect_url: String,
        link_to: Option<UnixUser>,
    ) -> Result<OidcRedirect, Failure> {
        if redirect_url.len() > MAX_REDIRECT_URL_BYTES {
            return Err(Failure::new(Kind::Input, "the portal's address is too long for single sign-on")
                .hint(
                    "ask an administrator to give the portal a shorter host name, and to set it in `url` \
                     under [portal]",
                ));
        }
        let settings = context.settings();
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let binding = secret()?;
        let client = client(&settings, &redirect_url)?;
        let mut request = client.authorize_url(
            CoreAuthenticationFlow::AuthorizationCode,
            CsrfToken::new_random,
            Nonce::new_random,
        );
        if needs_profile(&settings) {
            request = request.add_scopes(["profile", "email"].map(|scope| Scope::new(scope.into())));
        }
        let (url, state, nonce) = request.set_pkce_challenge(challenge).url();
        let mut pending = lock(&self.0);
        pending.truncate(MAX_PENDING);
        pending.push_front(PendingSignIn {
            state,
            binding: binding.clone(),
            nonce,
            verifier,
            redirect_url,
            link_to,
            expires_at: context.now() + SIGN_IN_TIMEOUT,
        });
        Ok(OidcRedirect { url: url.into(), binding })
    }

    /// Removes and returns the sign-in with this state, so that each one can be tried only once.
    fn take(&self, state: &str) -> Option<PendingSignIn> {
        let mut pending = lock(&self.0);
        let index = pending.iter().position(|sign_in| sign_in.state.secret() == state)?;
        pending.remove(index)
    }

    /// Finishes a sign-in with what the browser has brought back, and has the provider confirm it.
    pub fn finish(
        &self,
        context: &Context,
        state: &str,
        code: String,
        binding: &str,
    ) -> Result<OidcSignIn, Failure> {
        let settings = context.settings();
        let is_valid =
            |sign_in: &PendingSignIn| sign_in.binding == binding && context.now() < sign_in.expires_at;
        let Some(PendingSignIn { nonce, verifier, redirect_url, link_to, .. }) =
            self.take(state).filter(is_valid)
        else {
            return Err(Failure::new(
                Kind::Denied,
                "this sign-in did not start in this browser, or took too long",
            )
            .hint("sign in again"));
        };
        let client = client(&settings, &redirect_url)?;
        let step = "confirm the sign-in with the OpenID provider";
        let request =
            client.exchange_code(AuthorizationCode::new(code)).map_err(|error| failed(step, &error))?;
        let tokens = request
            .set_pkce_verifier(verifier)
            .request(&http(&settings))
            .map_err(|error| failed(step, &error))?;
        let token = tokens.id_token().ok_or_else(|| {
            Failure::new(
                Kind::System,
                "the single sign-on service (the OpenID provider) did not say who signed in",
            )
            .hint("ask an administrator to check [portal.oidc] in the configuration")
        })?;
        let claims = token
            .claims(&client.id_token_verifier(), &nonce)
            .map_err(|error| failed("verify the OpenID provider's answer", &error))?;
        // Some providers put the profile into the token, and others give it only at their user-info endpoint.
        let mut user_info: Option<CoreUserInfoClaims> = None;
        if needs_profile(&settings)
            && let Ok(request) =
                client.user_info(tokens.access_token().clone(), Some(claims.subject().clone()))
        {
            user_info = request.request(&http(&settings)).ok();
        }
        Ok(read_claims(claims, user_info.as_ref(), link_to))
    }
}

/// Takes each detail from the ID token if it is there, and otherwise from the user info.
fn read_claims(
    claims: &CoreIdTokenClaims,
    user_info: Option<&CoreUserInfoClaims>,
    link_to: Option<UnixUser>,
) -> OidcSignIn {
    let (email, is_verified) = match claims.email() {
        Some(email) => (Some(email), claims.email_verified()),
        None => user_info.map(|info| (info.email(), info.email_verified())).unwrap_or_default(),
    };
    let user = claims.preferred_username().or(user_info.and_then(|info| info.preferred_username()));
    let name = claims.name().or(user_info.and_then(|info| info.name())).and_then(|name| name.get(None));
    OidcSignIn {
        identity: OidcIdentity { issuer: claims.issuer().to_string(), subject: claims.subject().to_string() },
        profile: Newcomer {
            user: user.map(|user| user.to_string()).unwrap_or_default(),
            name: name.map(|name| name.to_string()).unwrap_or_default(),
            email: email.and_then(|email| user_input::names::parse_email(email).ok()).unwrap_or_default(),
        },
        is_email_verified: is_verified == Some(true),
        link_to,
    }
}
