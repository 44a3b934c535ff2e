//! The connections to a supervisor's socket. They are all non-blocking, so no peer can make the supervisor
//! wait. A job can have thousands of waiting steps, so nothing that happens often looks at every peer.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;

use model::{Failure, Kind, Uid};
use protocol::supervisor::{Command, Message, PROTOCOL_VERSION};
use protocol::{MessageStream, socket};
use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

/// The most peers that are served in one round of the supervisor's loop.
const MAX_READY: usize = 256;
const MAX_PEERS: usize = 2048;
/// A peer that leaves this many messages unread is dropped.
const MAX_BACKLOG: usize = 4096;
/// The most bytes that may be buffered for all peers together. A supervisor's memory is not charged to its
/// job.
const MAX_BUFFERED_BYTES: usize = 2 * MessageStream::MAX_MESSAGE_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PeerId(u64);

/// One connection: a daemon, or a command such as `srun`.
pub(super) struct Peer {
    pub wire: MessageStream,
    pub credentials: socket::Peer,
    /// Whether the peer is a daemon that gets every report.
    pub gets_reports: bool,
    /// Whether the job ends when this peer disconnects.
    pub owns_job: bool,
    /// Whether the connection has closed or failed, or is to be dropped.
    is_broken: bool,
    /// Whether the supervisor is woken once the peer can take more bytes.
    is_congested: bool,
    /// The peer's part of [`Peers::buffered_bytes`].
    counted_bytes: usize,
}

pub(super) struct Peers {
    pub all: BTreeMap<PeerId, Peer>,
    accepted: u64,
    /// Watches every connection. It is readable itself while any of them is ready.
    epoll: OwnedFd,
    /// The peers that get reports.
    daemons: BTreeSet<PeerId>,
    /// The peers that may have messages to be sent, or may be broken.
    touched: BTreeSet<PeerId>,
    buffered_bytes: usize,
}

impl Peers {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            all: BTreeMap::new(),
            accepted: 0,
            epoll: epoll::create(CreateFlags::CLOEXEC)?,
            daemons: BTreeSet::new(),
            touched: BTreeSet::new(),
            buffered_bytes: 0,
        })
    }

    pub fn add(&mut self, wire: MessageStream) -> io::Result<PeerId> {
        wire.stream().set_nonblocking(true)?;
        let credentials = socket::peer(wire.stream())?;
        self.accepted += 1;
        let id = PeerId(self.accepted);
        epoll::add(&self.epoll, &wire, EventData::new_u64(id.0), EventFlags::IN)?;
        let peer = Peer {
            wire,
            credentials,
            gets_reports: false,
            owns_job: false,
            is_broken: false,
            is_congested: false,
            counted_bytes: 0,
        };
        self.all.insert(id, peer);
        Ok(id)
    }

    /// Has the peer get every report from now on.
    pub fn subscribe(&mut self, id: PeerId) {
        if let Some(peer) = self.all.get_mut(&id) {
            peer.gets_reports = true;
            self.daemons.insert(id);
        }
    }

    /// Accepts the waiting connections of the daemon's user and of the job's owner, and closes any other.
    pub fn accept(&mut self, listener: &UnixListener, owner: Uid) {
        while let Ok((stream, _)) = listener.accept() {
            let Ok(socket::Peer { uid, .. }) = socket::peer(&stream) else { continue };
            let mut wire = MessageStream::new(stream);
            // The daemon must get in however many connections the owner holds.
            if uid == socket::own_uid() || (uid == owner && self.all.len() < MAX_PEERS) {
                let id = self.add(wire).ok();
                self.queue(id, &Message::Greeting { protocol: PROTOCOL_VERSION });
            } else if uid == owner {
                let message =
                    format!("a job can have at most {MAX_PEERS} steps running or waiting at the same time");
                let failure = Failure::new(Kind::Busy, message).hint(
                    "each srun command is one step; start fewer steps at once, for example with `xargs -P`",
                );
                // The socket is new, so one short message fits without waiting.
                let _ = wire.send(&Message::Refused(failure));
            }
        }
    }

    /// Returns the peers that have sent something or have left, or that can take more bytes again.
    pub fn ready(&self) -> Vec<PeerId> {
        let mut events = Vec::with_capacity(MAX_READY);
        let _ = epoll::wait(&self.epoll, spare_capacity(&mut events), Some(&Timespec::default()));
        let mut ready = Vec::from_iter(events.into_iter().map(|event| PeerId(event.data.u64())));
        ready.sort();
        ready
    }

    /// Reads once from a peer whose socket is readable, and returns the complete commands.
    pub fn read(&mut self, id: PeerId) -> Vec<Command> {
        let Some(peer) = self.all.get_mut(&id) else { return Vec::new() };
        let is_over_budget = self.buffered_bytes > MAX_BUFFERED_BYTES;
        peer.is_broken |= is_over_budget && peer.wire.buffered_bytes() > 0 && !peer.gets_reports;
        peer.is_broken |= peer.wire.fill().is_err_and(|error| error.kind() != ErrorKind::WouldBlock);
        let mut commands = Vec::new();
        loop {
            match peer.wire.take() {
                Ok(Some(command)) => commands.push(command),
                result => {
                    peer.is_broken |= result.is_err();
                    peer.recount(&mut self.buffered_bytes);
                    self.touched.insert(id);
                    return commands;
                }
            }
        }
    }

    /// Queues a message for a peer. Does nothing if `id` is `None` or the peer has left.
    pub fn queue(&mut self, id: Option<PeerId>, message: &Message) {
        self.queue_with(id, message, Vec::new());
    }

    /// Does the same as [`Self::queue`], and attaches descriptors to the message.
    pub fn queue_with(&mut self, id: Option<PeerId>, message: &Message, descriptors: Vec<OwnedFd>) {
        if let Some((id, peer)) = id.and_then(|id| Some((id, self.all.get_mut(&id)?))) {
            peer.is_broken |=
                peer.wire.backlog() >= MAX_BACKLOG || peer.wire.queue(message, descriptors).is_err();
            self.touched.insert(id);
        }
    }

    /// Queues a message for each peer that gets reports.
    pub fn queue_for_daemons(&mut self, message: &Message) {
        for id in self.daemons.clone() {
            self.queue(Some(id), message);
        }
    }

    /// Queues a message for the peer that owns the job, if there is one.
    pub fn queue_for_owner(&mut self, message: &Message) {
        let owners = Vec::from_iter(self.all.iter().filter(|(_, peer)| peer.owns_job).map(|(id, _)| *id));
        for id in owners {
            self.queue(Some(id), message);
        }
    }

    /// Sends as much of the queued messages as is possible without waiting.
    pub fn send_queued(&mut self) {
        self.touched.retain(|id| {
            let Some(peer) = self.all.get_mut(id) else { return false };
            peer.is_broken |= peer.wire.flush().is_err_and(|error| error.kind() != ErrorKind::WouldBlock);
            peer.recount(&mut self.buffered_bytes);
            let is_congested = peer.wire.backlog() > 0;
            if std::mem::replace(&mut peer.is_congested, is_congested) != is_congested {
                let events = if is_congested { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
                peer.is_broken |=
                    epoll::modify(&self.epoll, &peer.wire, EventData::new_u64(id.0), events).is_err();
            }
            peer.is_broken
        });
    }

    /// Does the same as [`Self::send_queued`], and then removes and returns the peers that have left.
    pub fn flush(&mut self) -> Vec<(PeerId, Peer)> {
        self.send_queued();
        std::mem::take(&mut self.touched).into_iter().filter_map(|id| Some((id, self.remove(id)?))).collect()
    }

    /// Closes every connection.
    pub fn clear(&mut self) {
        while let Some((&id, _)) = self.all.first_key_value() {
            self.remove(id);
        }
    }

    fn remove(&mut self, id: PeerId) -> Option<Peer> {
        let peer = self.all.remove(&id)?;
        // Closing the socket is not enough, since a child that has just been forked may have it open too.
        let _ = epoll::delete(&self.epoll, &peer.wire);
        self.daemons.remove(&id);
        self.buffered_bytes -= peer.counted_bytes;
        Some(peer)
    }
}

impl AsFd for Peers {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}

impl Peer {
    /// Brings this peer's part of the total of buffered bytes up to date.
    fn recount(&mut self, total: &mut usize) {
        let bytes = self.wire.buffered_bytes();
        *total = *total + bytes - std::mem::replace(&mut self.counted_bytes, bytes);
    }
}
