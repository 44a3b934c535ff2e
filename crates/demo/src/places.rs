//! Where the demo keeps its files and listens, apart from any real daemon.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use linux::threads::eventually;
use model::{Failure, OrFail};
use protocol::socket;

/// The demo's folder inside a folder that `--state` names. A real daemon may have its store in that folder.
const SUBFOLDER: &str = "demo-lab";

/// The demo's folder and socket. Dropping this removes the socket, and the folder if it is temporary.
pub struct Places {
    pub folder: PathBuf,
    pub is_temporary: bool,
    pub socket: PathBuf,
}

impl Places {
    /// Creates the folder inside `state`, or else among the temporary files.
    pub fn create(state: Option<&Path>) -> Result<Self, Failure> {
        let folder = match state {
            Some(state) => state.join(SUBFOLDER),
            None => {
                let temporary = tempfile::Builder::new().prefix("rota-demo-").tempdir();
                temporary.or_cannot(|| "create a temporary folder for the demo")?.keep()
            }
        };
        let mut places = Self { folder, is_temporary: state.is_none(), socket: choose_socket() };
        let action = || "create the demo's folder";
        DirBuilder::new().recursive(true).mode(0o700).create(places.files()).or_cannot(action)?;
        places.folder = places.folder.canonicalize().or_cannot(action)?;
        Ok(places)
    }

    /// Returns the daemon's state folder.
    pub fn state(&self) -> PathBuf {
        self.folder.join("state")
    }

    /// Returns the folder for the logs and the results of jobs.
    pub fn files(&self) -> PathBuf {
        self.folder.join("files")
    }
}

impl Drop for Places {
    fn drop(&mut self) {
        if is_abandoned_socket(&self.socket) {
            let _ = fs::remove_file(&self.socket);
        }
        // Another thread may create one last file, which makes one attempt fail.
        if self.is_temporary
            && !eventually(|| fs::remove_dir_all(&self.folder).is_ok() || !self.folder.exists())
        {
            tracing::warn!("cannot remove the demo's folder {}", self.folder.display());
        }
    }
}

/// Returns a socket that the visitor's commands find by themselves. If they would find another daemon, it
/// returns a new path that they must be told.
fn choose_socket() -> PathBuf {
    let is_free = |path: &PathBuf| path.symlink_metadata().is_err() || is_abandoned_socket(path);
    let wanted = socket::from_environment().unwrap_or_else(socket::demo_socket);
    if is_free(&wanted) && socket::candidates().iter().all(|path| socket::connect(path).is_err()) {
        return wanted;
    }
    std::env::temp_dir().join(format!("rota-demo-{:08x}.sock", fastrand::u32(..)))
}

/// Returns whether the path is a socket of this user's at which nobody listens.
fn is_abandoned_socket(path: &Path) -> bool {
    let found = path.symlink_metadata();
    found.is_ok_and(|found| found.file_type().is_socket() && found.uid() == socket::own_uid().0)
        && socket::connect(path).is_err()
}
