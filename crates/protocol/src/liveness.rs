//! Telling a daemon that is slow from one that is stuck.
//!
//! Some requests rightly take minutes, so no fixed timeout suits all of them. When a reply is late, the
//! client sends a trivial request on a second connection, and gives up if that gets no reply either.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::{Envelope, MessageStream, PROTOCOL_VERSION, Reply, Request, socket};

/// How long the daemon may be silent before it is probed, and how long it has to answer the probe.
pub(crate) const PROBE_INTERVAL: Duration = Duration::from_secs(5);
/// The timeout for a daemon that is alive but doesn't answer the request, as when its disk hangs.
pub(crate) const REPLY_TIMEOUT: Duration = Duration::from_secs(120);

/// Connects to the daemon, so that each read and write times out after [`PROBE_INTERVAL`].
pub(crate) fn open(path: &Path) -> io::Result<MessageStream> {
    socket::connect_with_timeout(path, PROBE_INTERVAL).map(MessageStream::accepting_descriptors)
}

/// Repeats a read or a write that times out, for as long as the daemon at `path` is alive and `timeout` has
/// not passed.
pub(crate) fn retry_while_alive<T>(
    path: &Path,
    timeout: Option<Duration>,
    mut transfer: impl FnMut() -> io::Result<T>,
) -> io::Result<T> {
    let started = Instant::now();
    loop {
        match transfer() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            result => return result,
        }
        if timeout.is_some_and(|timeout| started.elapsed() >= timeout) || !is_alive(path) {
            let message = format!("no reply for {} seconds", started.elapsed().as_secs());
            return Err(io::Error::new(ErrorKind::TimedOut, message));
        }
    }
}

/// Probes the daemon on a new connection. Any reply counts as alive, even a refusal. So does hanging up,
/// which the first connection then notices by itself.
fn is_alive(path: &Path) -> bool {
    let probe = || {
        let mut wire = open(path)?;
        wire.send(&Envelope { protocol: PROTOCOL_VERSION, request: Request::Abilities })?;
        wire.receive::<Reply>()
    };
    !probe().is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}
