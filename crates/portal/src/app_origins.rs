//! Gives each user's apps an origin of their own, and forwards a browser from there to the user's port.
//!
//! The origin is a host name such as `p21000.DOMAIN`, or else a second port on which the portal speaks TLS.
//! Whoever comes through still needs the app's token, which the proxy at the user's port checks.

use axum::body::Body;
use axum::response::Response;
use hyper::body::Incoming;
use hyper::{Request, StatusCode};
use model::{Failure, Kind, OrFail};
use protocol::Client;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::connections::{TIMEOUT, accept};
use crate::response::plain_text;
use crate::security::{is_loopback, split_port};
use crate::state::{Portal, lock};

/// The number of the TLS port is this much higher than the number of the personal port behind it.
const TLS_PORT_OFFSET: u16 = 10_000;

/// Connects to a personal port. It never connects to anything else that listens on this machine.
async fn connect(port: u16) -> Option<TcpStream> {
    let description =
        tokio::task::spawn_blocking(|| Client::connect()?.portal_settings()).await.ok()?.ok()?;
    if !description.ports.contains(&port) {
        return None;
    }
    let stream = TcpStream::connect(format!("{}:{port}", description.ports_host)).await.ok()?;
    stream.set_nodelay(true).ok()?;
    Some(stream)
}

/// Passes a request on to a personal port, and returns the response from there.
pub(crate) async fn forward(request: Request<Incoming>, port: u16) -> Response {
    let Some(stream) = connect(port).await else {
        return plain_text(StatusCode::NOT_FOUND, "This link does not belong to a running app.\n");
    };
    match proxy::send_request(request, stream).await {
        Ok(response) => response.map(Body::new),
        Err(_) => plain_text(StatusCode::BAD_GATEWAY, "The app is not responding.\n"),
    }
}

/// Returns the origin of a personal port, for someone who reaches the portal at `portal_origin`.
pub(crate) fn origin_of(portal: &Portal, portal_origin: &str, port: u16) -> Result<String, Failure> {
    let (scheme_and_host, portal_port) = split_port(portal_origin);
    let scheme = scheme_and_host.split(':').next().unwrap_or_default();
    let suffix = portal_port.map(|port| format!(":{port}")).unwrap_or_default();
    match (&portal.setup.apps_domain, &portal.tls) {
        (_, None) if is_loopback(portal_origin) => Ok(format!("{scheme}://p{port}.localhost{suffix}")),
        (Some(domain), _) => Ok(format!("{scheme}://p{port}.{domain}{suffix}")),
        (None, Some(tls)) => Ok(format!("{scheme_and_host}:{}", open_tls_port(portal, tls, port)?)),
        (None, None) => Err(Failure::new(Kind::Unsupported, "this portal is not set up to open apps").hint(
            "run `rota notebook --host HOST` on your own computer instead\n\
             to let the portal open apps, an administrator can set apps_domain under [portal]",
        )),
    }
}

/// Opens the TLS ports again after the portal has restarted, for the apps that are still open in browsers.
pub(crate) fn reopen_tls_ports(portal: &Portal) {
    if let Some(tls) = &portal.tls
        && portal.setup.apps_domain.is_none()
        && let Ok(description) = Client::connect().and_then(|mut client| client.portal_settings())
    {
        for port in description.ports {
            // A port that fails here is tried again, and reported, when its owner next asks for a link.
            let _ = open_tls_port(portal, tls, port);
        }
    }
}

/// Starts to listen on the TLS port that leads to `port`, unless it is already open, and returns its number.
fn open_tls_port(portal: &Portal, tls: &TlsAcceptor, port: u16) -> Result<u16, Failure> {
    let tls_port = port.saturating_add(TLS_PORT_OFFSET);
    let mut open = lock(&portal.ports_with_tls);
    if open.contains(&port) {
        return Ok(tls_port);
    }
    let action = || format!("listen on port {tls_port} for your apps");
    let listener = std::net::TcpListener::bind((portal.address.ip(), tls_port)).or_cannot(action)?;
    listener.set_nonblocking(true).or_cannot(action)?;
    let listener = TcpListener::from_std(listener).or_cannot(action)?;
    open.insert(port);
    tokio::spawn(forward_connections(listener, tls.clone(), port));
    Ok(tls_port)
}

/// Decrypts each connection to `listener`, and joins it to a new connection to the personal port.
async fn forward_connections(listener: TcpListener, tls: TlsAcceptor, port: u16) {
    loop {
        let (stream, slot) = accept(&listener).await;
        let tls = tls.clone();
        tokio::spawn(async move {
            let _slot = slot;
            let mut browser = tokio::time::timeout(TIMEOUT, tls.accept(stream)).await.ok()?.ok()?;
            tokio::io::copy_bidirectional(&mut browser, &mut connect(port).await?).await.ok()
        });
    }
}
