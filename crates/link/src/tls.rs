//! Making a link between two machines, over TLS.
//!
//! After the handshake the client sends one line, which holds an invitation or is empty. The server answers
//! with one line: `+` and the client's name, or `-` and the reason for refusing it. An unknown client gets no
//! further than that.

use std::io::{self, ErrorKind};
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use rustls::client::AlwaysResolvesClientRawPublicKeys;
use rustls::pki_types::ServerName;
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::version::TLS13;
use rustls::{ClientConfig, ServerConfig};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use yamux::Mode;

use crate::keys::{Verifier, fingerprint, provider};
use crate::{Fingerprint, Key, Link, runtime};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HANDSHAKES: usize = 256;
const MAX_LINE_BYTES: usize = 512;

/// Connects to a server whose key has the fingerprint `peer`. Returns the link, and the name by which the
/// server knows this machine. If the server refuses, the error is `PermissionDenied`.
pub fn dial(address: &str, key: &Key, peer: Fingerprint, invitation: &str) -> io::Result<(Link, String)> {
    let mut config = ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier(Some(peer))))
        .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(key.0.clone())));
    config.resumption = rustls::client::Resumption::disabled();
    let call = async {
        let connection = TcpStream::connect(address).await?;
        connection.set_nodelay(true)?;
        let name = ServerName::IpAddress(connection.peer_addr()?.ip().into());
        let mut stream = TlsConnector::from(Arc::new(config)).connect(name, connection).await.map_err(
            |error| match error.kind() {
                ErrorKind::InvalidData => {
                    io::Error::other("the machine at that address does not have the server's key")
                }
                _ => error,
            },
        )?;
        write_line(&mut stream, invitation).await?;
        match read_line(&mut stream).await?.split_at_checked(1) {
            Some(("+", name)) => Ok((Link::start(stream, Mode::Client), name.into())),
            refusal => Err(io::Error::new(ErrorKind::PermissionDenied, refusal.unwrap_or_default().1)),
        }
    };
    runtime()?.block_on(async { timeout(TIMEOUT, call).await? })
}

/// Accepts links in the background. `admit` gets each client's key and invitation, and returns its name or
/// the reason to refuse it. `on_link` then gets the link. Both may block.
pub fn listen(
    listener: TcpListener,
    key: &Key,
    admit: impl Fn(Fingerprint, &str) -> Result<String, String> + Send + Sync + 'static,
    on_link: impl Fn(String, Fingerprint, Link) + Send + Sync + 'static,
) -> io::Result<()> {
    let config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])
        .map_err(io::Error::other)?
        .with_client_cert_verifier(Arc::new(Verifier(None)))
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(key.0.clone())));
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let admit = Arc::new(admit);
    let on_link = Arc::new(on_link);
    let greet = move |connection: TcpStream| {
        let acceptor = acceptor.clone();
        let admit = admit.clone();
        let on_link = on_link.clone();
        async move {
            connection.set_nodelay(true)?;
            let mut stream = acceptor.accept(connection).await?;
            let key = stream
                .get_ref()
                .1
                .peer_certificates()
                .and_then(<[_]>::first)
                .map(|key| fingerprint(key))
                .ok_or(ErrorKind::PermissionDenied)?;
            let invitation = read_line(&mut stream).await?;
            match tokio::task::spawn_blocking(move || admit(key, &invitation)).await? {
                Err(why) => write_line(&mut stream, &format!("-{why}")).await,
                Ok(name) => {
                    write_line(&mut stream, &format!("+{name}")).await?;
                    let link = Link::start(stream, Mode::Server);
                    Ok(tokio::task::spawn_blocking(move || on_link(name, key, link)).await?)
                }
            }
        }
    };
    let _runtime_guard = runtime()?.enter();
    let listener =
        listener.set_nonblocking(true).and_then(|()| tokio::net::TcpListener::from_std(listener))?;
    tokio::spawn(async move {
        let permits = Arc::new(Semaphore::new(MAX_HANDSHAKES));
        while let Ok(permit) = permits.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((connection, _)) => {
                    let greeting = timeout(TIMEOUT, greet(connection));
                    tokio::spawn(async move {
                        let _ = greeting.await;
                        drop(permit);
                    });
                }
                // The process may be out of descriptors, and trying again at once would only spin.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    });
    Ok(())
}

async fn write_line(stream: &mut (impl AsyncWrite + Unpin), line: &str) -> io::Result<()> {
    stream.write_all(format!("{line}\n").as_bytes()).await?;
    stream.flush().await
}

/// Reads one line a byte at a time, because the bytes after it belong to the link.
async fn read_line(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<String> {
    let mut line = Vec::new();
    while line.len() < MAX_LINE_BYTES {
        match stream.read_u8().await? {
            b'\n' => return Ok(String::from_utf8_lossy(&line).into()),
            byte => line.push(byte),
        }
    }
    Err(ErrorKind::InvalidData.into())
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    #[test]
    fn each_end_takes_only_the_key_that_it_knows() {
        let [server, known, stranger] = [(); 3].map(|()| Key::read(&Key::generate().unwrap()).unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let admitted = known.fingerprint();
        let admit =
            move |key, _: &str| if key == admitted { Ok("node2".into()) } else { Err("unknown".into()) };
        let echo = |_, _, link: Link| {
            std::thread::spawn(move || {
                while let Some(stream) = link.accept() {
                    std::thread::spawn(move || io::copy(&mut &stream, &mut &stream));
                }
            });
        };
        listen(listener, &server, admit, echo).unwrap();

        let refusal =
            |key, peer: &Key| dial(&address, key, peer.fingerprint(), "").err().unwrap().to_string();
        assert_eq!(refusal(&stranger, &server), "unknown");
        assert_eq!(refusal(&known, &stranger), "the machine at that address does not have the server's key");

        let (link, name) = dial(&address, &known, server.fingerprint(), "").unwrap();
        // One stream that nobody reads must not hold up another.
        let mut stuck = link.open().unwrap();
        std::thread::spawn(move || stuck.write_all(&vec![0; 64 << 20]));
        let mut stream = link.open().unwrap();
        let mut heard = String::new();
        stream.write_all(b"hello").and_then(|()| stream.shutdown(std::net::Shutdown::Write)).unwrap();
        stream.read_to_string(&mut heard).unwrap();
        assert_eq!((&*name, &*heard), ("node2", "hello"));
    }
}
