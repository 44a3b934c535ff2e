//! A user's TCP port, and the relay process that forwards its connections to their apps.
//!
//! The daemon binds the port, and starts a relay when someone connects. A relay outlives the daemon. It hands
//! the port to the next daemon through a Unix socket that only a daemon can reach.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use model::{Failure, OrFail};
use protocol::AppRoute;
use protocol::MessageStream;
use rustix::event::{PollFd, PollFlags, poll};

use crate::folder::JobFolder;
use linux::user::Identity;

/// How long the daemon waits for a relay to hand its port over. The relay's owner can send it SIGSTOP, and
/// that must not stop the daemon too.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(1);

/// The listening sockets of one port number: one for the configured address, and for `127.0.0.1` also one for
/// `::1`.
pub struct Port(Vec<TcpListener>);

impl Port {
    pub fn bind(address: IpAddr, number: u16) -> io::Result<Self> {
        let mut listeners = vec![TcpListener::bind((address, number))?];
        // A tunnel to "localhost" tries IPv6 first, and would reach whoever held the port there.
        if address == Ipv4Addr::LOCALHOST {
            match TcpListener::bind((Ipv6Addr::LOCALHOST, number)) {
                Ok(listener) => listeners.push(listener),
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(error),
                // The machine may have no IPv6.
                Err(_) => {}
            }
        }
        Ok(Self(listeners))
    }

    /// Gets port `number` from a running relay that listens on the Unix socket `relay`. Also returns the
    /// connection to the relay, which closes when the relay ends.
    pub fn take_over(relay: &Path, number: u16) -> Option<(Self, MessageStream)> {
        let stream = protocol::socket::connect(relay).ok()?;
        stream.set_read_timeout(Some(HANDOVER_TIMEOUT)).ok()?;
        let mut wire = MessageStream::accepting_descriptors(stream);
        wire.receive::<()>().ok()?;
        wire.stream().set_read_timeout(None).ok()?;
        let port = Self::received(&mut wire);
        let has_number =
            |listener: &TcpListener| listener.local_addr().is_ok_and(|address| address.port() == number);
        (!port.0.is_empty() && port.0.iter().all(has_number)).then_some((port, wire))
    }

    pub fn into_listeners(self) -> Vec<TcpListener> {
        self.0
    }

    /// Blocks until a connection is waiting, without accepting it.
    pub fn wait_for_connection(&self) {
        let mut descriptors: Vec<_> =
            self.0.iter().map(|listener| PollFd::new(listener, PollFlags::IN)).collect();
        let _ = rustix::io::retry_on_intr(|| poll(&mut descriptors, None));
    }

    /// Closes the connections that are waiting. The daemon does this when it cannot start a relay.
    pub fn reject_connections(&self) {
        for listener in self.0.iter().filter(|listener| listener.set_nonblocking(true).is_ok()) {
            while listener.accept().is_ok() {}
        }
    }

    pub(crate) fn descriptors(&self) -> io::Result<Vec<OwnedFd>> {
        self.0.iter().map(|listener| listener.try_clone().map(Into::into)).collect()
    }

    /// Builds a port from the descriptors that came with the last message on `wire`.
    pub(crate) fn received(wire: &mut MessageStream) -> Self {
        Self(std::iter::from_fn(|| wire.take_descriptor().ok()).map(Into::into).collect())
    }

    /// Runs a relay in this process as `owner`, until the owner's apps have ended.
    ///
    /// `jobs` holds the job folders, and `daemon` is the daemon's socket. Later daemons connect to `handover`
    /// to get the port.
    pub(crate) fn relay(
        self,
        owner: &Identity,
        jobs: PathBuf,
        daemon: PathBuf,
        handover: UnixListener,
    ) -> Result<(), Failure> {
        let action = || "forward connections to apps";
        let _ = nix::sys::prctl::set_name(c"rota-relay");
        owner.switch_to()?;
        // This keeps the owner from reaching the relay's descriptors through `/proc` or ptrace.
        nix::sys::prctl::set_dumpable(false).or_cannot(action)?;
        let copy = Self(self.descriptors().or_cannot(action)?.into_iter().map(Into::into).collect());
        let hand_over = move |daemon: io::Result<UnixStream>| {
            let mut wire = MessageStream::new(daemon.ok()?);
            wire.send_with(&(), copy.descriptors().ok()?).ok()?;
            Some(wire)
        };
        // Each connection stays open until this process ends, which is how the daemon learns of the end.
        let serve_daemons = move || handover.incoming().filter_map(hand_over).collect::<Vec<_>>();
        std::thread::Builder::new().spawn(serve_daemons).or_cannot(action)?;
        proxy::serve(self.0, move |job| AppRoute::to(job, &JobFolder::of_first(&jobs, job).socket(), &daemon))
            .or_cannot(action)
    }
}
