//! The mount and IPC namespaces that give a job its own `/dev/shm` and System V objects.
//!
//! systemd-logind deletes all of a user's shared memory when they log out, but it cannot see what is in these
//! namespaces. They also end with the job, so that its memory is really free afterwards. The supervisor
//! enters the namespaces itself, and each step that it starts inherits them.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use model::{Failure, JobSpec, Memory, OrFail};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};

const SHARED_MEMORY: &str = "/dev/shm";
const JOB_NAMESPACES: CloneFlags = CloneFlags::CLONE_NEWNS.union(CloneFlags::CLONE_NEWIPC);

/// Fails where even root may not make namespaces, as in a container without `CAP_SYS_ADMIN`.
pub(crate) fn check_support() -> Result<(), Failure> {
    // A thread can leave its process's namespaces, and takes the new ones with it when it ends.
    let attempt = || {
        let thread = std::thread::Builder::new().spawn(|| unshare(JOB_NAMESPACES))?;
        io::Result::Ok(thread.join().unwrap_or(Err(nix::Error::EINVAL))?)
    };
    attempt()
        .or_cannot(|| format!("give each job its own {SHARED_MEMORY}"))
        .map_err(|failure| failure.hint("in a container, Rota needs the capability CAP_SYS_ADMIN for this"))
}

/// The proof that this process is in a job's namespaces. It holds the machine's namespaces open, for the way
/// back.
pub struct Namespaces {
    mounts: File,
    ipc: File,
    /// The process's root folder. Returning to the machine's mount namespace would otherwise undo a `chroot`.
    root: File,
}

impl Namespaces {
    /// Moves this process into new namespaces. All mounts stay as the machine has them.
    pub fn enter() -> Result<Self, Failure> {
        let enter = || {
            let way_back = Self {
                mounts: File::open("/proc/self/ns/mnt")?,
                ipc: File::open("/proc/self/ns/ipc")?,
                root: File::open("/")?,
            };
            unshare(JOB_NAMESPACES)?;
            io::Result::Ok(way_back)
        };
        enter().or_cannot(|| "create the job's namespaces")
    }

    /// Covers the machine's `/dev/shm` with an empty tmpfs of this size. A site may keep Rota's own folders
    /// in `/dev/shm`, so the entries that hold the `needed` paths stay visible.
    pub fn mount_shared_memory(&self, size: Memory, needed: &[&Path]) -> Result<(), Failure> {
        let mount_it = || {
            let kept: Vec<PathBuf> = needed.iter().filter_map(|path| top_folder(path)).collect();
            let originals = kept.iter().map(File::open).collect::<io::Result<Vec<File>>>()?;
            // The new mount must not propagate to the machine. The first call fails if the folder is not a
            // mount point.
            stop_propagation(SHARED_MEMORY).or_else(|_| stop_propagation("/"))?;
            let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
            let options = format!("mode=1777,size={}", size.bytes());
            mount(Some("rota"), SHARED_MEMORY, Some("tmpfs"), flags, Some(options.as_str()))?;
            for (path, original) in kept.iter().zip(&originals) {
                let source = format!("/proc/self/fd/{}", original.as_raw_fd());
                fs::create_dir_all(path)?;
                mount(Some(source.as_str()), path, None::<&str>, MsFlags::MS_BIND, None::<&str>)?;
            }
            io::Result::Ok(())
        };
        mount_it().or_cannot(|| format!("mount the job's {SHARED_MEMORY}"))
    }

    /// Returns whether `/dev/shm` holds any file, whose memory the next job could need. The answer comes from
    /// memory, so this cannot hang.
    pub fn has_shared_memory_files(&self) -> bool {
        // The folder itself takes one inode.
        !rustix::fs::statvfs(SHARED_MEMORY).is_ok_and(|memory| memory.f_files - memory.f_ffree == 1)
    }

    /// Returns to the machine's namespaces. If the job's last process is gone, this frees its shared memory
    /// and its mounts.
    pub fn leave(self) -> io::Result<()> {
        setns(&self.ipc, CloneFlags::CLONE_NEWIPC)?;
        setns(&self.mounts, CloneFlags::CLONE_NEWNS)?;
        rustix::process::fchdir(&self.root)?;
        std::os::unix::fs::chroot(".")
    }
}

/// Returns whether the job's working folder, input or log is in the machine's `/dev/shm`. Such a job keeps
/// the machine's, because its own would hide the input, and would delete the log when the job ends.
pub fn works_in_shared_memory(spec: &JobSpec) -> bool {
    let mut paths = [&spec.stdin, &spec.stdout, &spec.stderr].into_iter().flatten().chain([&spec.work_dir]);
    paths.any(|path| Path::new(path).starts_with(SHARED_MEMORY))
}

/// Keeps later mounts below `path` from propagating out of this namespace. The machine's new mounts still
/// appear in it.
pub fn stop_propagation(path: &str) -> nix::Result<()> {
    mount(None::<&str>, path, None::<&str>, MsFlags::MS_REC | MsFlags::MS_SLAVE, None::<&str>)
}

/// Returns the entry of `/dev/shm` that holds `path`, if any does.
fn top_folder(path: &Path) -> Option<PathBuf> {
    let first = path.strip_prefix(SHARED_MEMORY).ok()?.components().next()?;
    Some(Path::new(SHARED_MEMORY).join(first))
}
