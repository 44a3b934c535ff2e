//! Forwarding one request to its app, and the response back.

use std::error::Error;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{
    AUTHORIZATION, CONTENT_TYPE, COOKIE, HeaderValue, InvalidHeaderValue, LOCATION, SET_COOKIE,
};
use hyper::{Request, Response, StatusCode, upgrade};
use hyper_util::rt::TokioIo;
use protocol::AppRoute;
use protocol::app::AppAddress;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::Relay;
use crate::auth::{self, TokenSource};

type ProxyResponse = Response<Either<Incoming, Full<Bytes>>>;

/// The response to a wrong token. It is the same for an app that does not exist, so that a stranger learns
/// nothing.
const REFUSAL: &str = "This link does not belong to a running app.\n\
    If the app is yours, run `rota app list` to see your running apps, and `rota app open` to get the app's \
    link.\n";

impl Relay {
    /// Checks the request's token and forwards it. Every failure becomes a response.
    pub(crate) async fn respond(&self, request: Request<Incoming>) -> ProxyResponse {
        let path = request.uri().path();
        let query = request.uri().query().unwrap_or_default();
        // Apps' relative links need the prefix's last slash, which people and some clients drop.
        if AppAddress::job_in(path).is_some()
            && path.matches('/').count() == 2
            && let Ok(response) = redirect(format!("{path}/?{query}"))
        {
            return response;
        }
        // A program that knows nothing of its prefix links to paths such as `/static/main.js`.
        if AppAddress::job_in(path).is_none()
            && let Some(prefix) = auth::referring_prefix(&request)
            && let Some(rest) = request.uri().path_and_query()
            && let Ok(response) = redirect(format!("{prefix}{rest}"))
        {
            return response;
        }
        let route = AppAddress::job_in(path).map(&self.route_to);
        let admitted = find_address(route.clone())
            .await
            .zip(route)
            .and_then(|(address, route)| Some((auth::find_token(&request, &address)?, address, route)));
        let Some((token_source, address, route)) = admitted else {
            return text(StatusCode::FORBIDDEN, REFUSAL.into());
        };
        self.served.borrow_mut().insert(route.clone());
        forward(request, token_source, &address, &route).await.unwrap_or_else(|error| {
            text(
                StatusCode::BAD_GATEWAY,
                format!("The app does not answer: {error}\nRun `rota logs` to look for the cause.\n"),
            )
        })
    }
}

/// Asks for the app's address. Returns `None` if the app is not running.
async fn find_address(route: Option<AppRoute>) -> Option<AppAddress> {
    match route? {
        AppRoute::Local(folder) => folder.address(),
        remote => tokio::task::spawn_blocking(move || remote.address()).await.ok()?.ok()?,
    }
}

async fn forward(
    mut request: Request<Incoming>,
    token_source: TokenSource,
    address: &AppAddress,
    route: &AppRoute,
) -> Result<ProxyResponse, Box<dyn Error>> {
    let rest = auth::path_in_app(&request, address);
    let is_navigation = request.headers().get("sec-fetch-mode").is_some_and(|mode| mode == "navigate");
    let mut response = if token_source == TokenSource::Link && is_navigation {
        // The redirect takes the token out of the address bar, where screenshots would show it.
        redirect(format!("{}{rest}", address.prefix))?
    } else {
        *request.uri_mut() = address.inner_path(&rest).parse()?;
        let cookies = Some(auth::other_cookies(&request)).filter(|cookies| !cookies.is_empty());
        for (name, value) in [(COOKIE, &cookies), (AUTHORIZATION, &address.authorization)] {
            match value {
                Some(value) => request.headers_mut().insert(name, HeaderValue::from_bytes(value.as_bytes())?),
                None => request.headers_mut().remove(name),
            };
        }
        let mut response = exchange(request, route).await?;
        remove_our_cookies(&mut response);
        add_prefix_to_redirect(&mut response, address)?;
        response.map(Either::Left)
    };
    if token_source == TokenSource::Link {
        response.headers_mut().append(SET_COOKIE, auth::cookie(address).try_into()?);
    }
    Ok(response)
}

/// Keeps the app from overwriting the relay's or the portal's cookie.
fn remove_our_cookies(response: &mut Response<Incoming>) {
    let is_allowed = |cookie: &&HeaderValue| !auth::is_ours(&String::from_utf8_lossy(cookie.as_bytes()));
    let allowed: Vec<HeaderValue> =
        response.headers().get_all(SET_COOKIE).into_iter().filter(is_allowed).cloned().collect();
    response.headers_mut().remove(SET_COOKIE);
    response.headers_mut().extend(allowed.into_iter().map(|cookie| (SET_COOKIE, cookie)));
}

/// Corrects a redirect to an absolute path from an app that does not know its prefix.
fn add_prefix_to_redirect(
    response: &mut Response<Incoming>,
    address: &AppAddress,
) -> Result<(), InvalidHeaderValue> {
    let location = response.headers().get(LOCATION).and_then(|location| location.to_str().ok());
    if let Some(path) = location.and_then(|to| to.strip_prefix('/'))
        && !address.keeps_prefix
        && !path.starts_with('/')
    {
        let location = format!("{}{path}", address.prefix).try_into()?;
        response.headers_mut().insert(LOCATION, location);
    }
    Ok(())
}

/// Connects to the app, sends it the request, and returns its response.
async fn exchange(
    request: Request<Incoming>,
    route: &AppRoute,
) -> Result<Response<Incoming>, Box<dyn Error>> {
    // Connecting happens on another thread, because an app that has stopped accepting would otherwise block
    // its owner's other apps.
    let route = route.clone();
    let stream = tokio::task::spawn_blocking(move || route.connect()).await??;
    stream.set_nonblocking(true)?;
    Ok(send_request(request, tokio::net::UnixStream::from_std(stream)?).await?)
}

/// Sends the request over the stream, and returns the response. If it upgrades to a WebSocket, the two
/// connections are joined.
pub async fn send_request(
    mut request: Request<Incoming>,
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> hyper::Result<Response<Incoming>> {
    let (mut app, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection.with_upgrades());
    let outside = upgrade::on(&mut request);
    let mut response = app.send_request(request).await?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let inside = upgrade::on(&mut response);
        tokio::spawn(async {
            if let (Ok(outside), Ok(inside)) = (outside.await, inside.await) {
                // An error here only means that one end has hung up.
                let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(outside), &mut TokioIo::new(inside))
                    .await;
            }
        });
    }
    Ok(response)
}

fn redirect(to: String) -> Result<ProxyResponse, InvalidHeaderValue> {
    let mut response = text(StatusCode::TEMPORARY_REDIRECT, String::new());
    response.headers_mut().insert(LOCATION, to.try_into()?);
    Ok(response)
}

fn text(status: StatusCode, body: String) -> ProxyResponse {
    let mut response = Response::new(Either::Right(Full::from(body)));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}
