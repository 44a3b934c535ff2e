//! The folder in which a daemon keeps everything.
//!
//! - `lock` is held while a daemon uses the folder.
//! - `store/` has the database, which only the daemon's user can reach.
//! - `recovery.json` has what a restore must not roll back: the ids that have been used, and who has access.
//! - `jobs/` has a folder for each running job.
//! - `relays/` has a socket for each relay, through which a later daemon gets its port back.
//! - `people/` has what sshd and PAM read: keys, and who is let in.
//! - `bin/` has `srun` and the rest, for jobs that don't have them on their `PATH`.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use linux::files::{make_folders, with_suffix};
use linux::threads::eventually;
use model::{Failure, Kind, OrFail};
use slurm_compat::options::Command;

use crate::connection::Store;
use crate::error::{RECOVERY_ADVICE, StoreError};

/// The path of the database within the state folder.
pub(crate) const STORE: &str = "store/rota.db";
const RECOVERY_RECORD: &str = "recovery.json";

/// Returns the state folder that is used without `--state`.
pub fn default_state() -> Result<PathBuf, Failure> {
    let base =
        if linux::user::is_root() { Some("/var/lib/rota".into()) } else { protocol::socket::user_state() };
    base.ok_or_else(|| {
        Failure::new(Kind::System, "you have no home folder in which Rota can store its database")
            .hint("choose a folder with --state")
    })
}

/// Checks the whole store in the folder `state` for damage. Returns `false` if no daemon has used that
/// folder.
pub fn check_store(state: &Path) -> Result<bool, Failure> {
    if !has_had_a_store(state) {
        return Ok(false);
    }
    let checked = Store::open_to_read(&state.join(STORE)).and_then(|store| store.check_integrity());
    checked.map_err(|error| unusable_store(state, error))?;
    Ok(true)
}

/// Returns whether the folder has a store, or shows signs of having had one. All the signs are made after the
/// store, so a first start that failed leaves no sign without a store.
fn has_had_a_store(state: &Path) -> bool {
    let signs = [STORE, "store/rota.db-wal", RECOVERY_RECORD, "bin/squeue"];
    signs.iter().any(|name| state.join(name).symlink_metadata().is_ok())
        || fs::read_dir(state.join("jobs")).is_ok_and(|mut jobs| jobs.next().is_some())
}

/// Describes an error from the store in the folder `state`. If the store is damaged, it explains how to
/// recover.
pub(crate) fn unusable_store(state: &Path, error: StoreError) -> Failure {
    let store = state.join(STORE);
    if !error.is_damage() {
        return error.failure().at(store.display());
    }
    let mut hint = format!(
        "{RECOVERY_ADVICE}\n\
         if you have no backup, run `rota admin restore --empty` to start again with no jobs and no bookings"
    );
    if default_state().ok().as_deref() != Some(state) {
        hint += &format!("\nadd --state {} to either command", state.display());
    }
    Failure::new(Kind::System, format!("the database {} is damaged: {error}", store.display()))
        .hint(hint)
        .caused_by(error)
}

/// Removes a database with its write-ahead log.
pub(crate) fn remove_database(path: &Path) {
    for ending in ["", "-wal", "-shm"] {
        let _ = fs::remove_file(with_suffix(path, ending));
    }
}

/// Renames a file so that the change survives a loss of power.
pub(crate) fn rename_durably(new: &Path, path: &Path) -> io::Result<()> {
    File::open(new)?.sync_all()?;
    fs::rename(new, path)?;
    linux::files::sync_folder_of(path)
}

/// A state folder that this process has locked.
pub struct StateDir {
    root: PathBuf,
    _lock: File,
}

impl StateDir {
    /// Opens the folder for a daemon. It makes a store only in a folder that has never had one. Anywhere
    /// else, an empty store would forget the running jobs and the suspensions, and would use the same job ids
    /// again.
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let state = Self::lock(path)?;
        if has_had_a_store(&state.root) {
            let checked = Store::open_to_read(&state.store()).and_then(|store| store.check_header());
            checked.map_err(|error| unusable_store(&state.root, error))?;
        } else {
            state.create_store()?;
        }
        state.link_commands().or_cannot(|| format!("use {} as the state folder", path.display()))?;
        Ok(state)
    }

    /// Makes the store, so that it appears whole or not at all.
    fn create_store(&self) -> Result<(), Failure> {
        let new = with_suffix(&self.store(), ".new");
        remove_database(&new);
        Store::create(&new)?.close().map_err(StoreError::failure)?;
        rename_durably(&new, &self.store()).or_cannot(|| format!("create {}", self.store().display()))
    }

    /// Opens one of the daemon's connections to the store. It keeps the recovery record up to date, and
    /// stores no events.
    pub fn open_store(&self) -> Result<Store, Failure> {
        let store = Store { keeps_events: false, ..Store::open(&self.store())? };
        store.with_recovery_record(self.recovery_record()).map_err(StoreError::failure)
    }

    /// Makes the folders and takes the lock, whatever state the store is in.
    pub fn lock(path: &Path) -> Result<Self, Failure> {
        let action = || format!("use {} as the state folder", path.display());
        let elsewhere = |failure: Failure| failure.hint("choose another folder with --state");
        // Users pass through to their jobs' scripts and sockets, but can list nothing.
        let passable = if linux::user::is_root() { 0o711 } else { 0o700 };
        make_folders(path).or_cannot(action).map_err(elsewhere)?;
        let root = fs::canonicalize(path).or_cannot(action)?;
        // The folder's owner may have reasons to keep it more open than this, so no permission is taken from
        // it.
        let as_found = fs::metadata(&root).or_cannot(action)?.mode();
        for (name, mode) in [
            ("", as_found | passable),
            ("store", 0o700),
            ("relays", 0o700),
            ("jobs", passable),
            ("bin", 0o755),
            ("people", 0o755),
        ] {
            ensure_own_folder(&root.join(name), mode).or_cannot(action).map_err(elsewhere)?;
        }
        let lock = File::create(root.join("lock")).or_cannot(action)?;
        lock.set_permissions(Permissions::from_mode(0o600)).or_cannot(action)?;
        if !eventually(|| lock.try_lock().is_ok()) {
            let message = format!("another Rota daemon is using {}", root.display());
            return Err(Failure::new(Kind::Busy, message)
                .hint("to run a second daemon, give it its own --state and ROTA_SOCKET"));
        }
        Ok(Self { root, _lock: lock })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn store(&self) -> PathBuf {
        self.root.join(STORE)
    }

    pub(crate) fn recovery_record(&self) -> PathBuf {
        self.root.join(RECOVERY_RECORD)
    }

    /// Returns the file that marks a node as retired.
    pub fn retired_mark(&self) -> PathBuf {
        self.root.join(protocol::node::RETIRED_MARK)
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

    /// Returns this folder or one above it that other users can't enter, if there is one. They then can't
    /// reach their jobs' scripts.
    pub fn closed_ancestor(&self) -> Option<&Path> {
        self.root.ancestors().find(|folder| fs::metadata(folder).is_ok_and(|found| found.mode() & 0o001 == 0))
    }

    /// Links each command's name to this program. Each link is replaced in one step, since running jobs may
    /// be using it.
    fn link_commands(&self) -> io::Result<()> {
        let binary = std::env::current_exe()?;
        let new = self.commands().join(".new");
        for name in Command::programs().map(Command::name).chain(["rota"]) {
            let _ = fs::remove_file(&new);
            symlink(&binary, &new)?;
            fs::rename(&new, self.commands().join(name))?;
        }
        Ok(())
    }
}

/// Makes the folder if necessary, and sets its mode. It fails unless the path is a real folder that this user
/// owns.
fn ensure_own_folder(path: &Path, mode: u32) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(mode).create(path)?;
    let found = fs::symlink_metadata(path)?;
    if found.uid() != protocol::socket::own_uid().0 || !found.is_dir() {
        return Err(io::Error::other(format!("{} is not a folder that this user owns", path.display())));
    }
    fs::set_permissions(path, Permissions::from_mode(mode))
}
