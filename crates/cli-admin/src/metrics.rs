//! Implements `rota metrics`, which prints the metrics for Prometheus or serves them over HTTP. The process
//! that serves them for the daemon uses the same server.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use cli_core::{PROGRAM_NAME, Status, output};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use model::{Failure, OrFail};
use protocol::Client;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinError;
use views::metrics;

/// How long a scraper may take to send its request.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a whole connection may last, so that a scraper which stops reading does not hold it for ever.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(120);
/// How long to pause after accepting has failed, as it does while there are no free descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// A function that returns the present metrics.
type Source = Arc<dyn Fn() -> Result<String, Failure> + Send + Sync>;

/// The arguments of `rota metrics`.
#[derive(Args)]
pub struct Metrics {
    /// Serve the metrics over HTTP at this address, such as 127.0.0.1:9410. Anyone who can connect to the
    /// address can read the metrics [default: print the metrics once]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
}

impl Metrics {
    pub fn run(self) -> Status {
        match self.listen {
            Some(address) => listen(address).or_cannot(|| format!("listen on {address}"))?,
            None => output::data(page()?),
        }
        Ok(0)
    }
}

/// Asks the daemon for the present metrics.
fn page() -> Result<String, Failure> {
    metrics::page(&mut Client::connect()?, output::now(), true)
}

fn listen(address: SocketAddr) -> io::Result<()> {
    let listener = std::net::TcpListener::bind(address)?;
    output::message(PROGRAM_NAME, format_args!("serving http://{}/metrics", listener.local_addr()?));
    serve(listener, Arc::new(page))
}

/// Serves the metrics until the process is ended.
pub fn serve(listener: std::net::TcpListener, source: Source) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    // Anyone who can reach the address may ask, so only one thread puts load on the daemon.
    let runtime =
        tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).enable_all().build()?;
    runtime.block_on(async {
        let listener = TcpListener::from_std(listener)?;
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(serve_connection(stream, source.clone()))),
                Err(_) => tokio::time::sleep(ACCEPT_BACKOFF).await,
            }
        }
    })
}

async fn serve_connection(stream: TcpStream, source: Source) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .keep_alive(false)
        .half_close(true)
        .title_case_headers(true)
        .serve_connection(TokioIo::new(stream), service_fn(|_| respond(source.clone())));
    // A scraper that hangs up or is too slow sees the error itself.
    let _ = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await;
}

/// Returns the metrics, or status 503 if the daemon does not give them. Every path has the same page.
async fn respond(source: Source) -> Result<Response<String>, JoinError> {
    let (status, content_type, body) = match tokio::task::spawn_blocking(move || source()).await? {
        Ok(page) => (StatusCode::OK, metrics::CONTENT_TYPE, page),
        Err(failure) => (StatusCode::SERVICE_UNAVAILABLE, "text/plain", format!("{failure}\n")),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    Ok(response)
}
