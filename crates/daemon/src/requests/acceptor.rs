//! Accepts connections, serves each on its own thread, and limits how many one user may have.

use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{io, thread};

use access::{Caller, Channel, Permission};
use linux::threads::{lock, spawn_for_request};
use model::{Failure, Kind, Uid};
use protocol::socket::Peer;
use protocol::{MessageStream, Reply};

use super::Service;
use super::connection::Connection;

/// The limit keeps one user from taking all of the daemon's threads.
const MAX_CONNECTIONS_PER_USER: usize = 1024;
/// The highest uid that can't be a subordinate id of a container.
const LAST_PLAIN_UID: Uid = Uid(65_535);
/// How long a client may leave a reply unread.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// How many threads may wait for a connection. With this many, commands that follow one another never wait
/// for a thread to start.
const MAX_WAITING_THREADS: usize = 3;
/// The pause after a failure to accept. When descriptors or threads have run out, trying again at once would
/// only spin.
const RETRY_DELAY: Duration = Duration::from_millis(100);

/// Where a connection came from, and who is at its other end.
pub(super) enum Origin {
    /// The connection came to the daemon's own socket, so the kernel says who the peer is.
    Local(Peer),
    /// The connection came through a node, which says who the peer is.
    Node {
        name: String,
        peer: Peer,
        /// Whether the peer is an ordinary person who has the same name and uid on this machine.
        is_person: bool,
    },
}

/// Whose limit a connection counts against. Each node is counted apart, so that a node can't use up a user's
/// connections from another machine.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct ConnectionOwner {
    uid: Uid,
    via_node: Option<String>,
}

/// Counts as one open connection until it is dropped.
struct ConnectionGuard<'a> {
    service: &'a Service,
    owner: ConnectionOwner,
}

impl Drop for ConnectionGuard<'_> {
    fn drop(&mut self) {
        lock(&self.service.connections).entry(self.owner.clone()).and_modify(|count| *count -= 1);
        *lock(&self.service.last_client_at) = self.service.context.now();
    }
}

/// The pool of threads that accept connections on the daemon's socket. Each thread serves the connection that
/// it accepts, and makes sure that another thread is waiting.
pub(super) struct Acceptor {
    service: Arc<Service>,
    listener: UnixListener,
    waiting: AtomicUsize,
}

impl Acceptor {
    pub fn start(service: Arc<Service>, listener: UnixListener) -> Result<(), Failure> {
        let acceptor = Arc::new(Self { service, listener, waiting: AtomicUsize::new(MAX_WAITING_THREADS) });
        (0..MAX_WAITING_THREADS).try_for_each(|_| acceptor.add_thread())
    }

    fn add_thread(self: &Arc<Self>) -> Result<(), Failure> {
        let acceptor = self.clone();
        spawn_for_request("client", move || acceptor.run())
    }

    fn run(self: Arc<Self>) {
        loop {
            match self.accept() {
                Ok((stream, peer)) => {
                    self.service.serve_connection(stream, Origin::Local(peer));
                    if !self.update_waiting(|waiting| (waiting < MAX_WAITING_THREADS).then_some(waiting + 1))
                    {
                        return;
                    }
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    thread::sleep(RETRY_DELAY);
                }
            }
        }
    }

    /// Waits for a connection. On success, this thread no longer counts as waiting. If it was the last
    /// waiting thread, a new thread takes its place.
    fn accept(self: &Arc<Self>) -> io::Result<(UnixStream, Peer)> {
        let (stream, _) = self.listener.accept()?;
        let peer = protocol::socket::peer(&stream)?;
        if !self.update_waiting(|waiting| (waiting > 1).then(|| waiting - 1)) {
            self.add_thread().map_err(|failure| io::Error::other(failure.message))?;
        }
        Ok((stream, peer))
    }

    /// Changes the number of waiting threads, unless `change` returns `None`. Returns whether the number was
    /// changed.
    fn update_waiting(&self, change: impl FnMut(usize) -> Option<usize>) -> bool {
        self.waiting.fetch_update(Ordering::SeqCst, Ordering::SeqCst, change).is_ok()
    }
}

impl Service {
    /// Answers a connection's requests until it closes.
    pub(super) fn serve_connection(self: &Arc<Self>, stream: UnixStream, origin: Origin) {
        let (channel, peer, via_node) = match origin {
            Origin::Local(peer) => (Channel::Socket, peer, None),
            Origin::Node { name, peer, is_person } => (Channel::Node { is_person }, peer, Some(name)),
        };
        if stream.set_write_timeout(Some(WRITE_TIMEOUT)).is_err() {
            return;
        }
        let mut wire = MessageStream::new(stream);
        // A user's containers have thousands of ids, and they all count as that user.
        let uid = if peer.uid > LAST_PLAIN_UID {
            linux::user::SubordinateIds::read().owner(peer.uid).unwrap_or(peer.uid)
        } else {
            peer.uid
        };
        let owner = ConnectionOwner { uid, via_node: via_node.clone() };
        let open = *lock(&self.connections).entry(owner.clone()).and_modify(|count| *count += 1).or_insert(1);
        let _counted = ConnectionGuard { service: self, owner };
        if open > MAX_CONNECTIONS_PER_USER {
            let message = format!(
                "you have {MAX_CONNECTIONS_PER_USER} connections to the Rota daemon, which is the limit"
            );
            let _ = wire.send(&Reply::Failed(
                Failure::new(Kind::Unreachable, message).hint("wait for some of your commands to end"),
            ));
            return;
        }
        let settings = self.context.settings();
        let caller = Caller::through(channel, peer, &settings, self.context.now());
        let weak_settings = Arc::downgrade(&settings);
        // A long connection must not keep old settings alive.
        drop(settings);
        match caller.check(Permission::Connect) {
            Ok(()) => Connection::new(self, caller, weak_settings, via_node, wire).run(),
            Err(denial) => drop(wire.send(&Reply::Failed(denial))),
        }
    }
}
