//! `rota admin backup` and `rota admin restore`.

use std::path::PathBuf;

use clap::Subcommand;
use model::Memory;
use model::text::count;

use crate::output::{self, Progress};
use crate::own::{SPEAKER, Status};

#[derive(Subcommand)]
pub enum Backup {
    /// Copy the store into one file, while the daemon goes on serving
    Backup {
        /// An earlier backup of this name is replaced
        file: PathBuf,
        /// The daemon's folder [default: that of the one which is running, or else the usual one]
        #[arg(long, value_name = "DIR")]
        state: Option<PathBuf>,
    },
    /// Put a backup in place of the store, with the daemon stopped. The old store is kept
    Restore {
        /// From `rota admin backup`
        file: PathBuf,
        /// The daemon's folder [default: /var/lib/rota for root, else ~/.local/state/rota]
        #[arg(long, value_name = "DIR")]
        state: Option<PathBuf>,
    },
}

impl Backup {
    pub fn run(self) -> Status {
        let (Self::Backup { file, state } | Self::Restore { file, state }) = &self;
        let running = || api::Client::connect().and_then(|mut client| client.state()).ok();
        let state = state.clone().or_else(running).map_or_else(|| server::default_state(false), Ok)?;
        if let Self::Backup { .. } = self {
            let mut progress = Progress::new(SPEAKER);
            let size = |bytes: u64| Memory::from_bytes(bytes).max(Memory(1)).roughly();
            let bytes =
                server::back_up(&state, file, |bytes| progress.tell(|| format!("{} so far", size(bytes))))?;
            drop(progress);
            output::say(
                SPEAKER,
                format_args!("backed {} up in {} ({})", state.display(), file.display(), size(bytes)),
            );
            return Ok(0);
        }
        output::say(SPEAKER, format_args!("checking {}", file.display()));
        let server::Restored { held, ended, old } = server::restore(&state, file)?;
        let lines = [
            Some(format!("restored {}; start the daemon", state.display())),
            old.map(|old| format!("the old store is kept as {}", old.display())),
            (ended > 0).then(|| format!("what became of {} is unknown", count(ended, "running job"))),
            (held > 0).then(|| {
                format!(
                    "{} may have run since, and will wait for `scontrol release`",
                    count(held, "waiting job")
                )
            }),
        ];
        lines.into_iter().flatten().for_each(|line| output::say(SPEAKER, line));
        Ok(0)
    }
}
