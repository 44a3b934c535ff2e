//! Takes a request through the checks that every route shares, and then calls the route's handler.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{RawPathParams, Request};
use axum::response::Response;
use axum::routing::{MethodFilter, on};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode, header};
use model::{Failure, Kind};
use views::json::ErrorResponse;

use crate::connections::TIMEOUT;
use crate::context::{RequestContext, UploadBody};
use crate::fields::RawFields;
use crate::response::{ApiResponse, Json, redirect, url_encode, with_status};
use crate::route::{Access, Route};
use crate::routes::ROUTES;
use crate::security::{self, RequestSource};
use crate::state::Portal;
use crate::{idempotency, pages};

/// The most bytes in a JSON body, which leaves room for the largest batch script.
const MAX_BODY: usize = 5 << 20;
/// The most bytes in the JSON body of a visitor who has not signed in.
const MAX_ANONYMOUS_BODY: usize = 16 << 10;

/// Builds the router, which serves every route in [`ROUTES`].
pub(crate) fn router(portal: &Arc<Portal>) -> Router {
    let mut router = Router::new();
    for route in ROUTES.iter() {
        let portal = portal.clone();
        let method = MethodFilter::try_from(route.method.clone()).unwrap_or(MethodFilter::GET);
        let handler = move |parameters, request| dispatch(portal.clone(), route, parameters, request);
        router = router.route(route.path, on(method, handler));
    }
    router.fallback(|request: Request| async move {
        let refusal = Refusal::from(Failure::new(Kind::NotFound, "this page does not exist"));
        refusal.into_response(request.uri().path().starts_with("/api/"))
    })
}

/// A failure, and the HTTP status that it is sent with.
struct Refusal {
    status: StatusCode,
    failure: Failure,
}

impl Refusal {
    fn new(status: StatusCode, kind: Kind, message: &str) -> Self {
        Self { status, failure: Failure::new(kind, message) }
    }

    fn into_response(self, as_json: bool) -> Response {
        let response = if as_json {
            Json(ErrorResponse { error: self.failure.into() }).into_response()
        } else {
            pages::failure_page(&self.failure)
        };
        with_status(response, self.status)
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        let status = match failure.kind {
            Kind::NotFound | Kind::NoSuchJob | Kind::NoSuchBooking => StatusCode::NOT_FOUND,
            Kind::Denied | Kind::NoAccess | Kind::NotAllowed | Kind::NotHolder => StatusCode::FORBIDDEN,
            Kind::Conflict
            | Kind::AlreadyEnded
            | Kind::NotPending
            | Kind::NotRunning
            | Kind::NotSuspended
            | Kind::AlreadySuspended
            | Kind::CannotRequeue => StatusCode::CONFLICT,
            Kind::Busy | Kind::Unreachable | Kind::OutcomeUnknown => StatusCode::SERVICE_UNAVAILABLE,
            Kind::System => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        Self { status, failure }
    }
}

async fn dispatch(
    portal: Arc<Portal>,
    route: &'static Route,
    parameters: RawPathParams,
    request: Request,
) -> Response {
    let (head, body) = request.into_parts();
    let parameters = parameters.iter().map(|(name, value)| (name.into(), value.into())).collect();
    let outcome = match check_source(&portal, route, &head) {
        Ok(source) => {
            let is_direct_navigation = head.method == Method::GET
                && head.headers.get("sec-fetch-site").is_none_or(|site| site == "none");
            let context = RequestContext::new(portal, source, is_direct_navigation);
            let served = tokio::task::spawn_blocking(move || serve(context, route, &head, parameters, body));
            served.await.unwrap_or_else(|_| {
                Err(Failure::new(
                    Kind::System,
                    "the portal had an internal error; the Rota daemon's log has the details",
                )
                .into())
            })
        }
        Err(refusal) => Err(refusal),
    };
    outcome.unwrap_or_else(|refusal| refusal.into_response(route.refuses_in_json()))
}

/// Refuses a request that another site's page has caused, or that is one attempt too many to sign in.
fn check_source(portal: &Portal, route: &Route, head: &Parts) -> Result<RequestSource, Refusal> {
    let is_change = route.method != Method::GET;
    let source = match head.extensions.get::<RequestSource>() {
        Some(source) if security::is_same_origin(&head.headers, &source.origin, is_change) => source,
        _ => {
            return Err(Failure::new(Kind::Denied, "this request did not come from the portal's own pages")
                .hint("reload the page, and try again")
                .into());
        }
    };
    if route.access == Access::RateLimited && !portal.sign_in_limiter.allow(source.address) {
        let message = "there were too many attempts to sign in; wait a minute and try again";
        return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, Kind::Busy, message));
    }
    Ok(source.clone())
}

/// Checks the visitor's credential, reads the fields, and calls the handler. This blocks.
fn serve(
    mut context: RequestContext,
    route: &Route,
    head: &Parts,
    path_parameters: Vec<(String, String)>,
    body: Body,
) -> Result<Response, Refusal> {
    let mut fields = RawFields::from_query(&head.uri)?;
    if !route.access.is_public() {
        if let Some(credential) = security::credential(&head.headers, &context.source.origin)
            && let Err(failure) = context.authenticate(credential)
            // A credential that is wrong or has expired counts as no credential.
            && failure.kind != Kind::Denied
        {
            return Err(failure.into());
        }
        if route.access == Access::Cookie && context.visitor().is_err() {
            return Ok(redirect(&format!("/signin?next={}", url_encode(&head.uri.to_string()))));
        }
        check_access(&context, route.access)?;
    }
    // The body is read only after the credential is checked, so that strangers cannot fill the memory.
    if route.method == Method::POST {
        let max_size = if route.access.is_public() { MAX_ANONYMOUS_BODY } else { MAX_BODY };
        fields.add_json(&read_body(body, max_size)?)?;
    } else {
        let length =
            head.headers.get(header::CONTENT_LENGTH).and_then(|text| text.to_str().ok()?.parse().ok());
        context.upload = length.map(|length| UploadBody { body, length });
    }
    if let Some(known) = route.field_names() {
        fields.check_names(&known)?;
    }
    fields.add_path_parameters(path_parameters);
    let outcome = match head.headers.get(idempotency::HEADER) {
        Some(key) if route.method != Method::GET && !route.access.is_public() => {
            let mut hasher = DefaultHasher::new();
            (&route.method, route.path, &fields).hash(&mut hasher);
            let key = String::from_utf8_lossy(key.as_bytes());
            idempotency::at_most_once(&mut context, &key, hasher.finish(), |context| {
                (route.handler)(context, &fields)
            })
        }
        _ => (route.handler)(&mut context, &fields),
    };
    Ok(outcome.map_err(|failure| context.reword(failure))?)
}

/// Refuses a visitor whose credential is not enough for a route that needs one.
fn check_access(context: &RequestContext, access: Access) -> Result<(), Refusal> {
    let visitor = match context.visitor() {
        Ok(visitor) if visitor.may_act || access == Access::Cookie => visitor,
        _ => {
            let message = "you need to sign in, or send a token in the header Authorization: Bearer";
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, Kind::Denied, message));
        }
    };
    if access == Access::Administrator && !visitor.is_administrator {
        return Err(Failure::new(Kind::Denied, "only an administrator can do this").into());
    }
    Ok(())
}

fn read_body(body: Body, max_size: usize) -> Result<Bytes, Refusal> {
    let read = async { tokio::time::timeout(TIMEOUT, axum::body::to_bytes(body, max_size)).await };
    match tokio::runtime::Handle::current().block_on(read) {
        Ok(Ok(bytes)) => Ok(bytes),
        _ => {
            let message = "the request is too large, or took too long to arrive";
            Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, Kind::Input, message))
        }
    }
}
