//! Finds the configuration file.

use std::path::PathBuf;

use linux::guard::GuardScope;
use model::{Failure, Gpu};

use crate::document::Document;
use crate::sections::Config;

/// The configuration file of a daemon that runs as root.
pub const SYSTEM_FILE: &str = "/etc/rota/rota.toml";

/// Where the settings come from, each time they are loaded.
#[derive(Clone, Debug, Default)]
pub struct ConfigSource {
    /// The configuration file. If it is `None`, the default file is read, provided that it exists.
    pub file: Option<PathBuf>,
    /// The simulated GPUs that are added to the machine.
    pub simulated_gpus: Vec<Gpu>,
    /// The folder of the demo, if the site is the demo. See [`crate::Settings::demo_folder`].
    pub demo_folder: Option<PathBuf>,
    /// Whether the daemon serves one user of someone else's Slurm. The engine is then Slurm, whatever the
    /// file says.
    pub guest: bool,
}

impl ConfigSource {
    /// Reads the configuration file. If there is none, it returns an empty document.
    pub(crate) fn document(&self) -> Result<Document, Failure> {
        match self.file.clone().or_else(|| default_file().filter(|path| path.exists())) {
            Some(path) => Document::open(&path),
            None => Ok(Document::default()),
        }
    }

    /// Returns the cgroup that the guard covers, and whether logins are capped. It doesn't touch the GPUs.
    pub fn guard_scope(&self) -> Result<(GuardScope, bool), Failure> {
        let document = self.document()?;
        let guard = document.parse::<Config>()?.guard;
        Ok((guard.scope(&document)?, guard.has_caps()))
    }
}

fn default_file() -> Option<PathBuf> {
    if linux::user::is_root() {
        return Some(SYSTEM_FILE.into());
    }
    Some(protocol::socket::user_folder("XDG_CONFIG_HOME", ".config")?.join("rota.toml"))
}
