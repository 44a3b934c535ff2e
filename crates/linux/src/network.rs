//! Giving a process a network namespace with only a loopback interface, so that nobody else can reach its
//! ports.

use std::fs;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;

use model::{Failure, OrFail};
use nix::sched::{CloneFlags, unshare};

/// Moves this process, which must have one thread, into a new network namespace. Its children inherit that.
/// Without root this also needs a user namespace, which some systems forbid.
pub fn isolate() -> Result<(), Failure> {
    let uid = nix::unistd::geteuid();
    let gid = nix::unistd::getegid();
    let isolate = || -> io::Result<()> {
        if uid.is_root() {
            unshare(CloneFlags::CLONE_NEWNET)?;
        } else {
            unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET)?;
            fs::write("/proc/self/setgroups", "deny")?;
            fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
            fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))?;
        }
        bring_loopback_up()
    };
    isolate()
        .or_cannot(|| "give the app a private network, which stops other users from connecting to its port")
}

fn bring_loopback_up() -> io::Result<()> {
    let socket = UnixDatagram::unbound()?;
    // SAFETY: an all-zero `ifreq` is valid, and is the structure that this request reads.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
