//! Makes a request safe to repeat, if it has an `Idempotency-Key` header.
//!
//! The daemon stores each key before its request is carried out, so that the request is carried out at most
//! once. Answers can hold secrets, so they are kept only in the portal's memory. A repeat gets the first
//! answer, or is told that this is no longer known.

use axum::body::{Body, Bytes};
use axum::response::Response;
use hyper::http::response::Parts;
use model::{Failure, Kind, OrFail};
use protocol::portal::PortalRequest;

use crate::context::RequestContext;
use crate::state::lock;

pub(crate) const HEADER: &str = "idempotency-key";
const MAX_ANSWER_BYTES: usize = 1 << 20;

/// Calls `handler` unless the visitor has used this key before, and returns the first answer either way.
pub(crate) fn at_most_once(
    context: &mut RequestContext,
    key: &str,
    fingerprint: u64,
    handler: impl FnOnce(&mut RequestContext) -> Result<Response, Failure>,
) -> Result<Response, Failure> {
    let request =
        context.portal.recent_requests.find_or_add(context.visitor()?.credential_id, key, fingerprint);
    if request.fingerprint != fingerprint {
        return Err(Failure::new(Kind::Input, "this idempotency key was already used for another request")
            .hint(
                "send a new value in the header Idempotency-Key with each new request; repeat a value only \
                 to send the same request again",
            ));
    }
    let mut kept = lock(&request.answer);
    let answer = match &*kept {
        Some(answer) => answer.clone(),
        None => {
            match context.client()?.portal(PortalRequest::ClaimKey(key.into())) {
                // With a full disk, people must still be able to delete their files.
                Err(failure) if failure.kind != Kind::System => return Err(failure),
                _ => handler(context).and_then(read_whole),
            }
        }
    };
    if !matches!(&answer, Ok((_, body)) if body.len() > MAX_ANSWER_BYTES) {
        *kept = Some(answer.clone());
    }
    answer.map(|(head, body)| Response::from_parts(head, Body::from(body)))
}

fn read_whole(response: Response) -> Result<(Parts, Bytes), Failure> {
    let (head, body) = response.into_parts();
    let read = tokio::runtime::Handle::current().block_on(axum::body::to_bytes(body, usize::MAX));
    Ok((head, read.or_cannot(|| "store the response")?))
}
