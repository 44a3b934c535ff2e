//! The sender of a request: which user it is, which roles they have, and how the daemon knows.

use std::cell::LazyCell;
use std::sync::Arc;

use config::{Privacy, Settings, UserDirectory, UserSet};
use model::{Failure, Gid, Job, Time, Uid, UnixUser};
use protocol::socket::Peer;

use crate::admission::has_access;

/// The user that a connection to the daemon acts for, with their roles.
#[derive(Clone, Debug)]
pub struct Caller {
    pub uid: Uid,
    gid: Gid,
    /// Whether the caller can act as an administrator on this connection. Nobody can through a node.
    pub is_administrator: bool,
    /// Whether the caller may book for groups.
    pub(crate) is_organiser: bool,
    /// Whether the user is an administrator or the manager of an account, whatever the channel is.
    pub(crate) has_role: bool,
    pub(crate) channel: Channel,
    /// The host name of the daemon's machine, to which a refusal sends a caller who is on a node.
    pub(crate) server: String,
    privacy: Privacy,
    pub(crate) users: Arc<dyn UserDirectory>,
}

/// The way in which the daemon has learnt who the caller is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// The kernel has named the user at the other end of the daemon's own socket.
    Socket,
    /// A node vouches for a user at its socket. `is_person` is true if the daemon's machine knows the same
    /// name and uid as a person who can log in. Any other user of the node, such as root, may only read.
    Node { is_person: bool },
    /// The portal has brought a credential, and the daemon has verified it.
    Portal(PortalLogin),
}

/// The kind of credential that a visitor of the portal has shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PortalLogin {
    /// A session's cookie without its key, or the address of a calendar feed.
    ReadOnly,
    /// A session's cookie together with its key.
    Session,
    /// An API token.
    Token,
}

impl Caller {
    /// Looks up the roles of a user who is at the daemon's own socket.
    pub fn new(peer: Peer, settings: &Settings, now: Time) -> Self {
        Self::through(Channel::Socket, peer, settings, now)
    }

    /// Looks up the roles of a user who has come through `channel`.
    pub fn through(channel: Channel, peer: Peer, settings: &Settings, now: Time) -> Self {
        let Peer { uid, gid, .. } = peer;
        let users = &settings.users;
        let groups = LazyCell::new(|| {
            users.person(uid, gid).and_then(|person| users.groups(&person.name, gid)).unwrap_or_default()
        });
        let is_among = |people: &UserSet| {
            people.users.contains(&uid) || people.groups.iter().any(|group| groups.contains(group))
        };
        let is_administrator = uid == users.daemon_uid()
            || (is_among(&settings.administrators) && has_access(settings, uid, now));
        let is_manager = settings.people.managers.iter().any(|(_, manager)| manager.uid == uid);
        Self {
            uid,
            gid,
            is_administrator: is_administrator && !matches!(channel, Channel::Node { .. }),
            is_organiser: is_among(&settings.organisers),
            server: settings.site.node.host.clone(),
            has_role: is_administrator || is_manager,
            channel,
            privacy: settings.privacy,
            users: users.clone(),
        }
    }

    /// Returns the daemon itself as a caller, for the things that it does without being asked.
    pub fn daemon(settings: &Settings, now: Time) -> Self {
        Self::new(Peer { uid: settings.users.daemon_uid(), gid: Gid(0), pid: 0 }, settings, now)
    }

    /// Returns the caller on whose behalf the daemon has sent a request to this node. Only the daemon knows
    /// who the site's administrators are.
    pub fn relayed(user: &UnixUser, is_administrator: bool, settings: &Settings, now: Time) -> Self {
        Self { is_administrator, ..Self::new(Peer { uid: user.uid, gid: user.gid, pid: 0 }, settings, now) }
    }

    /// Looks up the same caller's roles in new settings, so that an open connection does not keep a role that
    /// was taken away.
    pub fn refreshed(&self, settings: &Settings, now: Time) -> Self {
        Self::through(self.channel, Peer { uid: self.uid, gid: self.gid, pid: 0 }, settings, now)
    }

    /// Looks up the names of the caller's user and group.
    pub fn person(&self) -> Result<UnixUser, Failure> {
        self.users.person(self.uid, self.gid)
    }

    /// Returns whether the user is an administrator, a manager or an organiser.
    pub fn is_privileged(&self) -> bool {
        self.has_role || self.is_organiser
    }

    pub fn is_through_portal(&self) -> bool {
        matches!(self.channel, Channel::Portal(_))
    }

    pub(crate) fn is_through_node(&self) -> bool {
        matches!(self.channel, Channel::Node { .. })
    }

    /// Returns the kinds of information about other people that are hidden from this caller.
    pub fn hidden(&self) -> Privacy {
        if self.is_administrator || self.uid == Uid::ROOT { Privacy::default() } else { self.privacy }
    }

    /// Returns whether the caller may know that the job exists.
    pub fn sees(&self, job: &Job) -> bool {
        let hidden = self.hidden();
        job.owner.uid == self.uid || !(hidden.jobs || (hidden.past && job.ending().is_some()))
    }
}
