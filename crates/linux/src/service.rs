//! What both `rota serve` and `rota node` do to become a service on this machine.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::Path;

use model::{Failure, Kind, OrFail};
use protocol::socket;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::files::make_folders;
use crate::threads::eventually;
use crate::user::is_root;

/// Raises the limit on open files as far as it goes, since each client and each running job takes a few.
pub fn allow_many_files() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// Listens on the Unix socket at `path`. It replaces the socket of a dead service, but not that of a live
/// one.
pub fn listen(path: &Path) -> Result<UnixListener, Failure> {
    let action = || format!("listen on {}", path.display());
    let with_hint =
        |failure: Failure| failure.hint(format!("set {} to another path", socket::SOCKET_VARIABLE));
    if let Some(folder) = path.parent() {
        make_folders(folder).or_cannot(action).map_err(with_hint)?;
    }
    if fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket()) {
        let is_dead =
            || socket::connect(path).is_err_and(|error| error.kind() != ErrorKind::PermissionDenied);
        if !eventually(is_dead) {
            let message = format!("another Rota daemon is listening on {}", path.display());
            return Err(with_hint(Failure::new(Kind::Busy, message)));
        }
        let _ = fs::remove_file(path);
    }
    let listener = socket::bind(path).or_cannot(action).map_err(with_hint)?;
    // A client's credentials decide what it may do, and the file's mode does not.
    let mode = if is_root() { 0o666 } else { 0o600 };
    fs::set_permissions(path, Permissions::from_mode(mode)).or_cannot(action)?;
    Ok(listener)
}

/// Makes the C library give each large buffer back to the kernel when it is freed, and makes all threads
/// share two heaps. Otherwise every thread that has once needed much memory keeps it.
pub fn keep_little_free_memory() {
    // SAFETY: this only sets parameters of the allocator, which takes its own lock.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
        libc::mallopt(libc::M_ARENA_MAX, 2);
    }
}
