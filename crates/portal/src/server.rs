//! The HTTP server, which sends each request either to the portal's routes or on to someone's app.

use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::response::Response;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use protocol::portal::PortalStartup;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::connections::{TIMEOUT, accept};
use crate::response::plain_text;
use crate::security::{self, Destination, RequestSource};
use crate::state::Portal;
use crate::{app_origins, dispatch};

/// The most requests that can wait for the daemon, or for a user's files, at one time.
const MAX_THREADS: usize = 256;

/// Serves the portal on `listener`. It returns only if the portal cannot start.
pub fn serve(setup: PortalStartup, listener: std::net::TcpListener) -> io::Result<Infallible> {
    crate::pages::IS_DEMO.get_or_init(|| setup.is_demo);
    let portal = Arc::new(Portal {
        address: listener.local_addr()?,
        tls: setup.tls.as_ref().map(|(chain, key)| tls_acceptor(chain, key)).transpose()?,
        setup,
        sign_in_limiter: Default::default(),
        download_tickets: Default::default(),
        recent_requests: Default::default(),
        ports_with_tls: Default::default(),
    });
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(MAX_THREADS)
        .build()?;
    runtime.block_on(accept_forever(portal, listener))
}

async fn accept_forever(portal: Arc<Portal>, listener: std::net::TcpListener) -> io::Result<Infallible> {
    let listener = TcpListener::from_std(listener)?;
    let router = dispatch::router(&portal);
    tokio::task::spawn_blocking({
        let portal = portal.clone();
        move || app_origins::reopen_tls_ports(&portal)
    });
    loop {
        let (stream, slot) = accept(&listener).await;
        let portal = portal.clone();
        let router = router.clone();
        tokio::spawn(async move {
            match portal.tls.clone() {
                None => serve_connection(portal, router, stream, slot.peer).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) = tokio::time::timeout(TIMEOUT, tls.accept(stream)).await {
                        serve_connection(portal, router, stream, slot.peer).await;
                    }
                }
            }
            drop(slot);
        });
    }
}

/// Sets up TLS from a chain of certificates and a private key, both in PEM.
fn tls_acceptor(chain: &str, key: &str) -> io::Result<TlsAcceptor> {
    #[expect(deprecated, reason = "the other provider, aws-lc, is a large C library to build")]
    let builder =
        rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).flatten().collect();
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(io::Error::other)?;
    let config = builder
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    Ok(Arc::new(config.map_err(io::Error::other)?).into())
}

async fn serve_connection(
    portal: Arc<Portal>,
    router: Router,
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    peer: IpAddr,
) {
    let service = service_fn(move |request| serve_request(portal.clone(), router.clone(), request, peer));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(TIMEOUT)
        .max_buf_size(64 << 10)
        .serve_connection(TokioIo::new(stream), service);
    // Either end may close the connection at any time, which is not an error.
    let _ = connection.with_upgrades().await;
}

async fn serve_request(
    portal: Arc<Portal>,
    router: Router,
    mut request: Request<Incoming>,
    peer: IpAddr,
) -> Result<Response, Infallible> {
    let mut response = match security::destination(&portal.setup, request.headers()) {
        Some(Destination::App(port)) => return Ok(app_origins::forward(request, port).await),
        Some(Destination::Portal(origin)) => {
            let address = security::visitor_address(&portal.setup, request.headers(), peer);
            request.extensions_mut().insert(RequestSource { origin, address });
            TowerToHyperService::new(router).call(request).await?
        }
        None => plain_text(
            StatusCode::MISDIRECTED_REQUEST,
            "The portal is not set up for this host name. An administrator can set url under [portal].\n",
        ),
    };
    security::add_security_headers(response.headers_mut());
    Ok(response)
}
