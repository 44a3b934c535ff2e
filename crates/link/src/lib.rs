//! Many streams over one connection, and TLS between machines that know each other's keys.
//!
//! Callers use blocking I/O, and see each stream as a Unix socket. One background thread moves the bytes of
//! all links.

mod keys;
mod tls;

use std::future::poll_fn;
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::{LazyLock, Mutex, PoisonError, mpsc};
use std::task::{Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::{Builder, Handle};
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::task::{AbortHandle, JoinSet};
use tokio_util::compat::{FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};
use yamux::{Config, Connection, Mode};

pub use self::keys::{Fingerprint, Key};
pub use self::tls::{dial, listen};

/// The most streams that a link can have at once. Going past this ends the link, so callers stay well below
/// it.
pub const MAX_STREAMS: usize = 8192;

/// Returns the runtime of the background thread, and starts that thread at the first call.
fn runtime() -> io::Result<&'static Handle> {
    static RUNTIME: LazyLock<io::Result<Handle>> = LazyLock::new(|| {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        std::thread::Builder::new()
            .name("links".into())
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(handle)
    });
    RUNTIME.as_ref().map_err(|error| io::Error::new(error.kind(), error.to_string()))
}

/// The most opened streams that may wait for the other end. Each holds a descriptor.
const MAX_WAITING: usize = 256;

/// One connection that carries many streams. Either end can open streams, and dropping the link ends them
/// all.
pub struct Link {
    opened: Sender<UnixStream>,
    arrived: Mutex<mpsc::Receiver<UnixStream>>,
    task: AbortHandle,
}

impl Link {
    /// Makes a link over an existing connection. Exactly one of the two ends must pass `is_client`. That end
    /// refuses incoming streams, so it need not trust the other.
    pub fn over(stream: UnixStream, is_client: bool) -> io::Result<Self> {
        let _runtime_guard = runtime()?.enter();
        let mut link = Self::start(into_async(stream)?, if is_client { Mode::Client } else { Mode::Server });
        if is_client {
            link.arrived = Mutex::new(mpsc::channel().1);
        }
        Ok(link)
    }

    fn start(connection: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, mode: Mode) -> Self {
        let (opened, to_open) = channel(MAX_WAITING);
        let (arrive, arrived) = mpsc::channel();
        Self {
            opened,
            arrived: Mutex::new(arrived),
            task: tokio::spawn(run_link(connection, mode, to_open, arrive)).abort_handle(),
        }
    }

    /// Opens a new stream. The other end learns of it only once something is written.
    pub fn open(&self) -> io::Result<UnixStream> {
        let (ours, carried) = UnixStream::pair()?;
        match self.opened.try_send(carried) {
            Ok(()) => Ok(ours),
            Err(TrySendError::Full(_)) => {
                Err(io::Error::new(io::ErrorKind::ResourceBusy, "the other machine does not answer"))
            }
            Err(TrySendError::Closed(_)) => Err(io::Error::new(
                io::ErrorKind::NotConnected,
                "the connection to the other machine is closed",
            )),
        }
    }

    /// Waits for a stream that the other end opens. Returns `None` once the link has ended.
    pub fn accept(&self) -> Option<UnixStream> {
        self.arrived.lock().unwrap_or_else(PoisonError::into_inner).recv().ok()
    }

    pub fn is_open(&self) -> bool {
        !self.opened.is_closed()
    }

    pub fn close(&self) {
        self.task.abort();
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close();
    }
}

/// Copies bytes both ways between two sockets in the background until both have ended, and then calls `done`.
pub fn join(
    one: UnixStream,
    other: impl Into<Socket>,
    done: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    let _runtime_guard = runtime()?.enter();
    let mut one = into_async(one)?;
    let mut other: Box<dyn Duplex> = match other.into() {
        Socket::Unix(stream) => Box::new(into_async(stream)?),
        Socket::Tcp(stream) => {
            stream.set_nodelay(true).and_then(|()| stream.set_nonblocking(true))?;
            Box::new(tokio::net::TcpStream::from_std(stream)?)
        }
    };
    tokio::spawn(async move {
        let _ = tokio::io::copy_bidirectional(&mut one, &mut other).await;
        done();
    });
    Ok(())
}

/// A connected socket of either kind, for [`join`].
pub enum Socket {
    Unix(UnixStream),
    Tcp(std::net::TcpStream),
}

impl From<UnixStream> for Socket {
    fn from(stream: UnixStream) -> Self {
        Self::Unix(stream)
    }
}

impl From<std::net::TcpStream> for Socket {
    fn from(stream: std::net::TcpStream) -> Self {
        Self::Tcp(stream)
    }
}

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

fn into_async(stream: UnixStream) -> io::Result<tokio::net::UnixStream> {
    stream.set_nonblocking(true).and_then(|()| tokio::net::UnixStream::from_std(stream))
}

/// Runs one link until its connection ends. It opens a stream for each socket from `to_open`, and sends a
/// socket to `arrive` for each stream that the other end opens.
async fn run_link(
    connection: impl Duplex,
    mode: Mode,
    mut to_open: Receiver<UnixStream>,
    arrive: mpsc::Sender<UnixStream>,
) {
    let mut config = Config::default();
    config
        .set_max_connection_receive_window(Some(MAX_STREAMS * yamux::DEFAULT_CREDIT as usize))
        .set_max_num_streams(MAX_STREAMS);
    let mut connection = Connection::new(connection.compat(), config, mode);
    let mut streams = JoinSet::new();
    let mut opening = None;
    let copy = |stream: yamux::Stream, socket| async move {
        tokio::io::copy_bidirectional(&mut stream.compat(), &mut into_async(socket)?).await
    };
    poll_fn(|context| {
        loop {
            while streams.try_join_next().is_some() {}
            if opening.is_none()
                && let Poll::Ready(next) = to_open.poll_recv(context)
            {
                opening = next;
            }
            if opening.is_some()
                && let Poll::Ready(stream) = connection.poll_new_outbound(context)
            {
                let Some((stream, socket)) = stream.ok().zip(opening.take()) else { return Poll::Ready(()) };
                streams.spawn(copy(stream, socket));
                continue;
            }
            let Some(Ok(stream)) = ready!(connection.poll_next_inbound(context)) else {
                return Poll::Ready(());
            };
            // If the process is out of descriptors, only this one stream is refused.
            if let Ok((theirs, socket)) = UnixStream::pair()
                && arrive.send(theirs).is_ok()
            {
                streams.spawn(copy(stream, socket));
            }
        }
    })
    .await;
}
