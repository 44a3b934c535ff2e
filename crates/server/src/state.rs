//! The folder in which a daemon keeps everything.
//!
//! - `lock` is held while a daemon uses the folder.
//! - `store/` has the database, which only the daemon's user can reach.
//! - `jobs/` has a folder for each running job.
//! - `relays/` has a socket for each relay, through which a later daemon gets its port back.
//! - `people/` has what sshd and PAM read: keys, and who is let in.
//! - `bin/` has `srun` and the rest, for jobs that don't have them on their `PATH`.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use dialect::options::Command;
use model::{Failure, Kind, OrFail};

/// How long a daemon that was just killed may take to let go of its lock and its socket.
const HANDOVER: Duration = Duration::from_secs(2);

pub(crate) const STORE: &str = "store/rota.db";

/// A demo keeps its jobs apart from the real ones.
pub fn default_state(demo: bool) -> Result<PathBuf, Failure> {
    let base = if host::user::is_root() { Some("/var/lib/rota".into()) } else { api::socket::user_state() };
    let base = base.ok_or_else(|| {
        Failure::new(Kind::System, "there is no home folder to keep the queue in").hint("use --state")
    })?;
    Ok(if demo { base.join("demo") } else { base })
}

pub(crate) struct StateDir {
    root: PathBuf,
    _lock: File,
}

impl StateDir {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let action = || format!("keep the queue in {}", path.display());
        let elsewhere = |failure: Failure| failure.hint("choose another folder with --state");
        // Users pass through to their jobs' scripts and sockets, but can list nothing.
        let passable = if host::user::is_root() { 0o711 } else { 0o700 };
        make_folders(path).or_cannot(action).map_err(elsewhere)?;
        let root = fs::canonicalize(path).or_cannot(action)?;
        // The folder itself may be open for its owner's own reasons, so it is never closed further.
        let as_found = fs::metadata(&root).or_cannot(action)?.mode();
        for (name, mode) in [
            ("", as_found | passable),
            ("store", 0o700),
            ("relays", 0o700),
            ("jobs", passable),
            ("bin", 0o755),
            ("people", 0o755),
        ] {
            own_folder(&root.join(name), mode).or_cannot(action).map_err(elsewhere)?;
        }
        let lock = File::create(root.join("lock")).or_cannot(action)?;
        lock.set_permissions(Permissions::from_mode(0o600)).or_cannot(action)?;
        if !eventually(|| lock.try_lock().is_ok()) {
            let message = format!("another daemon is using {}", root.display());
            return Err(Failure::new(Kind::Busy, message)
                .hint("to run a second one, give it its own --state and ROTA_SOCKET"));
        }
        let state = Self { root, _lock: lock };
        state.link_commands().or_cannot(action)?;
        Ok(state)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn store(&self) -> PathBuf {
        self.root.join(STORE)
    }

    pub fn jobs(&self) -> PathBuf {
        self.root.join("jobs")
    }

    pub fn relays(&self) -> PathBuf {
        self.root.join("relays")
    }

    pub fn people(&self) -> PathBuf {
        self.root.join("people")
    }

    pub fn commands(&self) -> PathBuf {
        self.root.join("bin")
    }

    /// A folder above this one that keeps other users out, and so from their jobs' scripts.
    pub fn closed_ancestor(&self) -> Option<&Path> {
        self.root.ancestors().find(|folder| fs::metadata(folder).is_ok_and(|found| found.mode() & 0o001 == 0))
    }

    /// Each link is swapped in whole, since running jobs may be using it.
    fn link_commands(&self) -> io::Result<()> {
        let (binary, new) = (std::env::current_exe()?, self.commands().join(".new"));
        for name in Command::programs().map(Command::name).chain(["rota"]) {
            let _ = fs::remove_file(&new);
            symlink(&binary, &new)?;
            fs::rename(&new, self.commands().join(name))?;
        }
        Ok(())
    }
}

/// Makes whichever of these are missing. Root's are open to all, whatever the umask.
pub(crate) fn make_folders(path: &Path) -> io::Result<()> {
    let missing: Vec<&Path> =
        path.ancestors().take_while(|folder| !folder.as_os_str().is_empty() && !folder.exists()).collect();
    DirBuilder::new().recursive(true).create(path)?;
    let mut opened = missing.into_iter().filter(|_| host::user::is_root());
    opened.try_for_each(|folder| fs::set_permissions(folder, Permissions::from_mode(0o755)))
}

fn own_folder(path: &Path, mode: u32) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(mode).create(path)?;
    let found = fs::symlink_metadata(path)?;
    if found.uid() != api::socket::own_uid().0 || !found.is_dir() {
        return Err(io::Error::other(format!("{} is not this user's own folder", path.display())));
    }
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Whether `condition` comes true within [`HANDOVER`].
pub(crate) fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + HANDOVER;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    true
}
