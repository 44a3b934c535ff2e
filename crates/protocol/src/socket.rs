//! Finding and opening the daemon's sockets, and identifying the process at the other end.

use std::env;
use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use model::{Gid, Uid};

/// The environment variable that overrides the path of the daemon's socket.
pub const SOCKET_VARIABLE: &str = "ROTA_SOCKET";
/// The socket of the system's daemon.
pub const SYSTEM_SOCKET: &str = "/run/rota/rota.sock";

/// Returns the effective user id of this process.
pub fn own_uid() -> Uid {
    Uid(rustix::process::geteuid().as_raw())
}

/// Returns Rota's folder under the folder that an `XDG_*` variable names, or else under `default` in the
/// user's home.
pub fn user_folder(variable: &str, default: &str) -> Option<PathBuf> {
    let named = env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(named.or_else(|| Some(env::home_dir()?.join(default)))?.join("rota"))
}

/// Returns the state folder of the user's own daemon.
pub fn user_state() -> Option<PathBuf> {
    user_folder("XDG_STATE_HOME", ".local/state")
}

/// Returns the socket that `ROTA_SOCKET` names, as an absolute path.
pub fn from_environment() -> Option<PathBuf> {
    let path = env::var_os(SOCKET_VARIABLE).filter(|path| !path.is_empty())?;
    std::path::absolute(path).ok()
}

/// Returns the socket of the user's own daemon. It is not in `XDG_RUNTIME_DIR`, which vanishes with the last
/// login and which cron doesn't set.
pub fn user_socket() -> Option<PathBuf> {
    Some(user_state()?.join("rota.sock"))
}

/// Returns the state folder of a daemon that a user runs for a Slurm cluster that someone else manages. Login
/// nodes share a home, so each host has its own folder.
pub fn personal_state() -> Option<PathBuf> {
    Some(user_state()?.join("on").join(nix::unistd::gethostname().ok()?))
}

/// Returns the socket of the daemon whose state is in [`personal_state`].
pub fn personal_socket() -> Option<PathBuf> {
    Some(personal_state()?.join("rota.sock"))
}

/// Returns the socket of the user's demo. The demo listens there only if no real daemon would answer first.
pub fn demo_socket() -> PathBuf {
    env::temp_dir().join(format!("rota-demo-{}.sock", own_uid()))
}

/// Returns the sockets that a client tries, in order.
pub fn candidates() -> Vec<PathBuf> {
    match from_environment() {
        Some(path) => vec![path],
        None => [Some(SYSTEM_SOCKET.into()), user_socket(), personal_socket().filter(|path| path.exists())]
            .into_iter()
            .flatten()
            .chain(Some(demo_socket()).filter(|path| path.exists()))
            .collect(),
    }
}

/// Connects, and makes sure that the listener is root or this user before anything is sent.
pub fn connect(path: &Path) -> io::Result<UnixStream> {
    require_trusted_peer(with_short_path(path, |path| UnixStream::connect(path))?)
}

/// Connects as [`connect`] does. Connecting, and each later read and write, fails with `WouldBlock` after
/// `timeout`.
pub(crate) fn connect_with_timeout(path: &Path, timeout: Duration) -> io::Result<UnixStream> {
    #[cfg(target_os = "linux")]
    let stream = {
        use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, socket_with};
        let socket = socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        let stream = UnixStream::from(socket);
        // Connecting blocks too, once a listener that is stuck has a full backlog.
        stream.set_write_timeout(Some(timeout))?;
        with_short_path(path, |path| Ok(rustix::net::connect(&stream, &SocketAddrUnix::new(path)?)?))?;
        stream
    };
    #[cfg(not(target_os = "linux"))]
    let stream = {
        let stream = UnixStream::connect(path)?;
        stream.set_write_timeout(Some(timeout))?;
        stream
    };
    stream.set_read_timeout(Some(timeout))?;
    require_trusted_peer(stream)
}

fn require_trusted_peer(stream: UnixStream) -> io::Result<UnixStream> {
    let uid = peer(&stream)?.uid;
    if uid != Uid::ROOT && uid != own_uid() {
        let message = format!("the socket belongs to a process of uid {uid}, which is neither root nor you");
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
    }
    Ok(stream)
}

/// Listens at `path`, which may be longer than a socket address.
pub fn bind(path: &Path) -> io::Result<UnixListener> {
    with_short_path(path, |path| UnixListener::bind(path))
}

/// Calls `open` with a path that fits into a socket address, which holds about a hundred bytes. A longer path
/// is reached through a descriptor of its folder.
fn with_short_path<T>(path: &Path, open: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        #[cfg(target_os = "linux")]
        (Some(folder), Some(name)) if path.as_os_str().len() > 100 => {
            use std::os::fd::AsRawFd;

            use rustix::fs::{Mode, OFlags};
            let folder = rustix::fs::open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
            open(&Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name))
        }
        _ => open(path),
    }
}

/// The process at the other end of a socket, as the kernel reports it.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub uid: Uid,
    pub gid: Gid,
    /// The process id, or zero if it is unknown, as for a process in another PID namespace.
    pub pid: i32,
}

/// Returns the credentials of the process at the other end of `stream`.
#[cfg(target_os = "linux")]
pub fn peer(stream: &UnixStream) -> io::Result<Peer> {
    let peer = nix::sys::socket::getsockopt(stream, nix::sys::socket::sockopt::PeerCredentials)?;
    Ok(Peer { uid: Uid(peer.uid()), gid: Gid(peer.gid()), pid: peer.pid() })
}

/// Returns the credentials of the process at the other end of `stream`.
#[cfg(not(target_os = "linux"))]
pub fn peer(stream: &UnixStream) -> io::Result<Peer> {
    let (uid, gid) = nix::unistd::getpeereid(stream)?;
    Ok(Peer { uid: Uid(uid.as_raw()), gid: Gid(gid.as_raw()), pid: 0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_socket_in_a_deep_folder_is_reachable() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("d".repeat(200));
        std::fs::create_dir(&folder).unwrap();
        let _listener = bind(&folder.join("rota.sock")).unwrap();
        assert_eq!(peer(&connect(&folder.join("rota.sock")).unwrap()).unwrap().uid, own_uid());
    }
}
