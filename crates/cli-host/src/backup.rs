//! Implements `rota admin backup` and `rota admin restore`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Subcommand;
use cli_core::output::{self, Progress};
use cli_core::{PROGRAM_NAME, Status};
use model::Memory;
use model::text::count;
use store::Rotation;

/// Where `rota-backup.service` puts its backups.
const NIGHTLY_FOLDER: &str = "/var/backups/rota";

/// The commands of `rota admin` that work on the store's files.
#[derive(Subcommand)]
pub enum Backup {
    /// Back up Rota's database to one file. The daemon keeps running
    Backup {
        /// The backup file to write. An existing backup with this name is replaced, unless it contains data
        /// that the database has lost. In that case, the command fails
        file: PathBuf,
        /// Treat FILE as a folder: add a backup with the date in its name, and keep only the newest N of
        /// these dated backups, such as 14
        #[arg(long, value_name = "N")]
        keep: Option<NonZeroUsize>,
        /// The folder that contains Rota's database [default: the running daemon's folder]. If no daemon is
        /// running, the default is /var/lib/rota for root, and ~/.local/state/rota for other users
        #[arg(long, value_name = "DIR")]
        state: Option<PathBuf>,
    },
    /// Restore Rota's database from a backup. Stop the daemon first. The old database is kept
    Restore {
        /// A backup file that `rota admin backup` created
        #[arg(required_unless_present = "empty")]
        file: Option<PathBuf>,
        /// Start with an empty database, without jobs or bookings. Use this if the database is lost and there
        /// is no backup
        #[arg(long, conflicts_with = "file")]
        empty: bool,
        /// The folder that contains Rota's database [default: /var/lib/rota for root, ~/.local/state/rota for
        /// other users]
        #[arg(long, value_name = "DIR")]
        state: Option<PathBuf>,
    },
}

impl Backup {
    pub fn run(self) -> Status {
        let (Self::Backup { state, .. } | Self::Restore { state, .. }) = &self;
        let running = || protocol::Client::connect().and_then(|mut client| client.state_folder()).ok();
        let state = match state.clone().or_else(running) {
            Some(state) => state,
            None => store::default_state()?,
        };
        match self {
            Self::Backup { file, keep, .. } => back_up(&state, file, keep),
            Self::Restore { file, .. } => restore(&state, file.as_deref()),
        }
    }
}

fn back_up(state: &Path, path: PathBuf, keep: Option<NonZeroUsize>) -> Status {
    if keep.is_none() && path == Path::new(NIGHTLY_FOLDER) {
        let message = format!(
            "cannot write a backup file at {NIGHTLY_FOLDER}, which is the folder for nightly backups"
        );
        return Err(model::Failure::new(model::Kind::Input, message).hint(format!(
            "add --keep 14 to put a backup in that folder, or give a file such as {NIGHTLY_FOLDER}.db"
        )));
    }
    let mut progress = Progress::new(PROGRAM_NAME);
    let size = |bytes: u64| Memory::from_bytes(bytes).max(Memory(1)).roughly();
    let show = |bytes| progress.update(|| format!("copied {} so far", size(bytes)));
    let Rotation { file, bytes, removed, warnings } = match keep {
        Some(keep) => store::back_up_and_rotate(state, &path, keep, show)?,
        None => {
            let bytes = store::back_up(state, &path, show)?;
            Rotation { file: path, bytes, removed: Vec::new(), warnings: Vec::new() }
        }
    };
    drop(progress);
    output::message(
        PROGRAM_NAME,
        format_args!("backed up {} to {} ({})", state.display(), file.display(), size(bytes)),
    );
    for file in removed {
        output::message(PROGRAM_NAME, format_args!("removed the old backup {}", file.display()));
    }
    output::warn(PROGRAM_NAME, warnings);
    Ok(0)
}

fn restore(state: &Path, file: Option<&Path>) -> Status {
    if let Some(file) = file {
        output::message(PROGRAM_NAME, format_args!("checking {}", file.display()));
    }
    let outcome = store::restore(state, file)?;
    let store::RestoreOutcome { held, ended, old, is_past_unknown, has_kept_outages, warning, .. } = outcome;
    match file {
        Some(_) => output::message(
            PROGRAM_NAME,
            format_args!("restored {}; now start the Rota daemon", state.display()),
        ),
        None => output::message(
            PROGRAM_NAME,
            format_args!("created an empty database in {}; now start the Rota daemon", state.display()),
        ),
    }
    if let Some(old) = old {
        output::message(PROGRAM_NAME, format_args!("the old database is kept as {}", old.display()));
    }
    if file.is_some() {
        let message = "bookings, job history, accounts and limits are as they were when the backup was \
            created; people's access and keys are not rolled back";
        output::message(PROGRAM_NAME, message);
    }
    let clock = output::clock();
    let describe_loss = |booking: &model::Booking| {
        format!(
            "{}'s booking {} is not in the backup, so it is gone: {}",
            booking.holder,
            booking.id,
            booking.describe(&clock)
        )
    };
    output::warn(PROGRAM_NAME, outcome.lost_bookings.iter().map(describe_loss));
    if !has_kept_outages {
        let warning = "the old database can't be read, so check with `rota status` that every broken GPU is \
            still out of service";
        output::warn(PROGRAM_NAME, [warning]);
    }
    if ended > 0 {
        output::message(
            PROGRAM_NAME,
            format_args!("Rota does not know the result of {} in the backup", count(ended, "running job")),
        );
    }
    if held > 0 {
        let jobs = count(held, "waiting job");
        output::message(
            PROGRAM_NAME,
            format_args!(
                "{jobs} may have already run after the backup, and will not start until you run `rota change \
                 JOB --release`"
            ),
        );
    }
    if is_past_unknown {
        output::warn(
            PROGRAM_NAME,
            [
                "Rota has no record of the changes since the backup, so it has revoked all portal sessions \
                 and tokens",
                "if you suspended anyone or removed an SSH key or a machine after the backup, do that again",
            ],
        );
    }
    output::warn(PROGRAM_NAME, warning);
    Ok(0)
}
