//! A task's environment.

use std::ffi::{CString, NulError, OsStr};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use api::supervisor::TaskOrder;
use model::Bytes;

use super::task::Launch;

pub(crate) const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const RUNTIME_DIR: &str = "XDG_RUNTIME_DIR";

/// Made before the fork, after which each page that is written must first be copied.
pub(super) struct Variables {
    /// As `exec` takes them.
    settled: Result<Vec<CString>, NulError>,
    /// These two name the owner's folders, which root doesn't look into.
    path: Bytes,
    runtime_dir: Option<Bytes>,
}

impl Variables {
    pub fn of(launch: &Launch, task: &TaskOrder) -> Self {
        let (owner, bytes) = (launch.owner, |path: &Path| Bytes::from(path.as_os_str().to_owned()));
        let mut all = model::Environment::from([
            ("HOME".into(), bytes(&owner.home)),
            ("SHELL".into(), bytes(&owner.shell)),
            ("USER".into(), owner.name.as_str().into()),
            ("LOGNAME".into(), owner.name.as_str().into()),
        ]);
        all.extend(launch.order.process.environment.clone());
        all.extend(task.environment.clone());
        all.remove(dialect::variables::TASK_PID);
        all.remove(api::app::OWN_NETWORK);
        all.extend(launch.own_network.then(|| (api::app::OWN_NETWORK.into(), "1".into())));
        all.insert("PWD".into(), launch.order.work_dir.as_str().into());
        let (path, runtime_dir) =
            (all.remove("PATH").unwrap_or(DEFAULT_PATH.into()), all.remove(RUNTIME_DIR));
        Self { settled: all.iter().map(|(name, value)| entry(name, &value.0)).collect(), path, runtime_dir }
    }

    /// For the task itself, as its owner. Returns its `PATH` too, on which `commands` is first if it has to be.
    pub fn complete(self, commands: &Path) -> Result<(Vec<CString>, Bytes), NulError> {
        let (mut all, mut path) = (self.settled?, self.path);
        if !finds_our_srun(path.as_os_str()) {
            path.0 = [commands.as_os_str().as_bytes(), b":", &path.0].concat();
        }
        all.push(entry("PATH", &path.0)?);
        all.push(entry(dialect::variables::TASK_PID, std::process::id().to_string().as_bytes())?);
        // The login that it belonged to may have ended, and programs such as Jupyter then fail.
        if let Some(folder) = self.runtime_dir.filter(|folder| Path::new(folder.as_os_str()).is_dir()) {
            all.push(entry(RUNTIME_DIR, &folder.0)?);
        }
        Ok((all, path))
    }
}

fn entry(name: &str, value: &[u8]) -> Result<CString, NulError> {
    CString::new([name.as_bytes(), b"=", value].concat())
}

fn finds_our_srun(path: &OsStr) -> bool {
    let found = std::env::split_paths(path).map(|folder| folder.join("srun")).find(|srun| srun.exists());
    found.is_some_and(|srun| fs::canonicalize(srun).is_ok_and(|program| program.ends_with("rota")))
}
