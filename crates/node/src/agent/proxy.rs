//! Forwards the connections to a node's socket and ports to the daemon, so that commands and apps work on a
//! node as they do on the daemon's machine.

use std::collections::{BTreeSet, HashMap};
use std::net::Ipv4Addr;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use link::Socket;
use linux::threads::{lock, spawn, spawn_for_request};
use model::{Failure, Kind, OrFail, Uid};
use protocol::{MessageStream, Reply};
use store::StoreError;
use supervisor::Port;

use super::AgentState;
use crate::messages::StreamHeader;

/// The key of the setting that lists the forwarded ports.
const PORTS: &str = "ports led to the daemon";
/// The most connections of one user, or to one port. All share one link, which nobody must be able to fill.
const MAX_CONNECTIONS_PER_ORIGIN: usize = 256;
/// The pause after `accept` has failed. If file descriptors have run out, trying again at once would only
/// spin.
pub(super) const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// What a node is forwarding at the moment.
#[derive(Default)]
pub(super) struct SocketProxy {
    /// The number of open connections from each origin.
    connections: Mutex<HashMap<Origin, usize>>,
    ports: Mutex<BTreeSet<u16>>,
}

/// Where a connection comes from, for the purpose of limiting connections.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Origin {
    User(Uid),
    Port(u16),
}

impl AgentState {
    /// Starts to forward the node's socket, and the ports that were forwarded when the node last ran.
    pub(super) fn start_proxy(self: &Arc<Self>, listener: UnixListener) -> Result<(), Failure> {
        let ports: Vec<u16> =
            lock(&self.store).setting(PORTS).map_err(StoreError::failure)?.unwrap_or_default();
        for number in ports {
            if let Err(failure) = self.forward_port(number) {
                tracing::warn!("{failure}");
            }
        }
        let agent = self.clone();
        spawn("listener", move || {
            for stream in listener.incoming() {
                let Ok(stream) = stream else {
                    std::thread::sleep(ACCEPT_RETRY_DELAY);
                    continue;
                };
                let agent = agent.clone();
                let _ = spawn_for_request("client", move || {
                    if let Err(failure) = agent.forward_client(&stream) {
                        let _ = MessageStream::new(stream).send(&Reply::Failed(failure));
                    }
                });
            }
        })
    }

    /// Forwards a connection to the node's socket, and tells the daemon which user the kernel says has made
    /// it.
    fn forward_client(self: &Arc<Self>, stream: &UnixStream) -> Result<(), Failure> {
        let peer = protocol::socket::peer(stream).or_cannot(|| "identify the user who connected")?;
        let user = linux::user::person(peer.uid, peer.gid)?;
        let stream = stream.try_clone().or_cannot(|| "forward a connection")?;
        self.forward(Origin::User(peer.uid), &StreamHeader::Client(user), stream)
    }

    /// Joins a connection to a new stream of the link, unless there are too many connections already.
    fn forward(
        self: &Arc<Self>,
        origin: Origin,
        opening: &StreamHeader,
        stream: impl Into<Socket>,
    ) -> Result<(), Failure> {
        let mut connections = lock(&self.proxy.connections);
        if connections.get(&origin).is_some_and(|count| *count >= MAX_CONNECTIONS_PER_ORIGIN)
            || connections.values().sum::<usize>() >= link::MAX_STREAMS / 2
        {
            let message =
                "too many commands on this machine have a connection to the Rota daemon at the same time";
            return Err(Failure::new(Kind::Unreachable, message).hint(
                "wait for some of the commands to end, or stop those of your own rota commands that you no \
                 longer need",
            ));
        }
        let agent = self.clone();
        let on_close = move || {
            lock(&agent.proxy.connections).entry(origin).and_modify(|count| *count -= 1);
        };
        if let Err(error) = self.open(opening).and_then(|daemon| link::join(daemon, stream, on_close)) {
            let membership = &self.membership;
            let message = format!(
                "{} has lost its connection to the Rota daemon at {}",
                membership.name, membership.token.address
            );
            return Err(Failure::new(Kind::Unreachable, message)
                .hint("running jobs and bookings continue, and this machine keeps trying to connect")
                .caused_by(error));
        }
        *connections.entry(origin).or_default() += 1;
        Ok(())
    }

    /// Forwards a loopback port from now on, also after a restart. An app's address then works on this
    /// machine as it does on the daemon's.
    pub(super) fn forward_port(self: &Arc<Self>, number: u16) -> Result<(), Failure> {
        let mut ports = lock(&self.proxy.ports);
        if ports.contains(&number) {
            return Ok(());
        }
        let port = Port::bind(Ipv4Addr::LOCALHOST.into(), number)
            .or_cannot(|| format!("listen on port {number}"))?;
        for listener in port.into_listeners() {
            let agent = self.clone();
            spawn("port", move || {
                for stream in listener.incoming() {
                    let Ok(stream) = stream else {
                        std::thread::sleep(ACCEPT_RETRY_DELAY);
                        continue;
                    };
                    // A connection that can't be forwarded is closed.
                    let _ = agent.forward(Origin::Port(number), &StreamHeader::Port(number), stream);
                }
            })?;
        }
        ports.insert(number);
        lock(&self.store).save_setting(PORTS, &*ports).map_err(StoreError::failure)
    }
}
