//! Signing in and out, and a user's own tokens and notices.

use model::{Failure, Kind};
use protocol::portal::{CredentialKind, PortalReply, PortalRequest};
use views::json::{Credential, CurrentUser, Done, NewCredential, Notice, ProviderRedirect, Session};
use views::request::{ById, FinishOidc, IssueCredential, NoFields, SignInByLink, SignInByMail};

use crate::context::RequestContext;
use crate::response::{Json, JsonResult, JsonWithCookie};
use crate::security::set_cookie;

/// The number of a user's latest notices that the portal fetches.
pub(crate) const MAX_NOTICES: u32 = 20;

fn unexpected_answer() -> Failure {
    Failure::new(Kind::System, "the Rota daemon sent an unexpected response")
        .hint("this is a bug in Rota; please tell an administrator")
}

/// Sends the last step of signing in to the daemon. A known user gets a session, and a newcomer gets the
/// address at which to ask for access.
fn sign_in(context: &mut RequestContext, step: PortalRequest) -> Result<JsonWithCookie<Session>, Failure> {
    let response = match context.client()?.portal(step)? {
        PortalReply::Session { cookie, key } => JsonWithCookie {
            body: Session { key: Some(key), url: None },
            set_cookie: Some(set_cookie(&context.source.origin, Some(&cookie))),
        },
        PortalReply::Ticket(ticket) => JsonWithCookie {
            body: Session { key: None, url: Some(format!("/join?ticket={ticket}")) },
            set_cookie: None,
        },
        _ => return Err(unexpected_answer()),
    };
    context.refund_attempt();
    Ok(response)
}

pub(crate) fn sign_in_by_link(
    context: &mut RequestContext,
    request: SignInByLink,
) -> Result<JsonWithCookie<Session>, Failure> {
    sign_in(context, PortalRequest::Redeem(request.token))
}

pub(crate) fn mail_link(context: &mut RequestContext, request: SignInByMail) -> JsonResult<Done> {
    context.client()?.portal(PortalRequest::Mail(request.who))?;
    Ok(Json(Done {}))
}

/// Returns the address at the OpenID provider. For a visitor who has signed in, going there links the
/// identity.
pub(crate) fn begin_oidc(context: &mut RequestContext, _: NoFields) -> JsonResult<ProviderRedirect> {
    let return_address = format!("{}/signin/oidc", context.source.origin);
    match context.client()?.portal(PortalRequest::BeginOidc(return_address))? {
        PortalReply::Redirect { to, binding } => Ok(Json(ProviderRedirect { url: to, binding })),
        _ => Err(unexpected_answer()),
    }
}

pub(crate) fn finish_oidc(
    context: &mut RequestContext,
    request: FinishOidc,
) -> Result<JsonWithCookie<Session>, Failure> {
    let FinishOidc { state, code, binding } = request;
    let response =
        sign_in(context, PortalRequest::FinishOidc { state, code, binding: binding.unwrap_or_default() })?;
    // The request that began this sign-in was counted as an attempt too.
    context.refund_attempt();
    Ok(response)
}

pub(crate) fn sign_out(context: &mut RequestContext, _: NoFields) -> Result<JsonWithCookie<Done>, Failure> {
    let credential_id = context.visitor()?.credential_id;
    context.client()?.portal(PortalRequest::Revoke(credential_id))?;
    Ok(JsonWithCookie { body: Done {}, set_cookie: Some(set_cookie(&context.source.origin, None)) })
}

pub(crate) fn current_user(context: &mut RequestContext, _: NoFields) -> JsonResult<CurrentUser> {
    let visitor = context.visitor()?;
    Ok(Json(CurrentUser { user: visitor.name, uid: visitor.uid.0, administrator: visitor.is_administrator }))
}

pub(crate) fn list_notices(context: &mut RequestContext, _: NoFields) -> JsonResult<Vec<Notice>> {
    Ok(Json(context.client()?.notices(MAX_NOTICES)?.iter().map(Notice::from).collect()))
}

pub(crate) fn list_credentials(context: &mut RequestContext, _: NoFields) -> JsonResult<Vec<Credential>> {
    Ok(Json(context.client()?.credentials()?.iter().map(Credential::from).collect()))
}

pub(crate) fn issue_credential(
    context: &mut RequestContext,
    request: IssueCredential,
) -> JsonResult<NewCredential> {
    let issue = PortalRequest::Issue {
        kind: if request.feed { CredentialKind::Feed } else { CredentialKind::Token },
        label: request.label.unwrap_or(if request.feed { "My bookings" } else { "" }.into()),
        days: request.days.unwrap_or(CredentialKind::DEFAULT_DAYS),
    };
    let PortalReply::Issued(issued, token) = context.client()?.portal(issue)? else {
        return Err(unexpected_answer());
    };
    let portal_url = context.portal.setup.url.as_ref().unwrap_or(&context.source.origin);
    let secret = if request.feed { format!("{portal_url}/feed/{token}/rota.ics") } else { token };
    Ok(Json(NewCredential { credential: Credential::from(&issued), secret }))
}

pub(crate) fn revoke_credential(context: &mut RequestContext, request: ById) -> JsonResult<Done> {
    context.client()?.portal(PortalRequest::Revoke(request.id))?;
    Ok(Json(Done {}))
}
