//! Backing the store up while it is in use, and putting a backup back.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use host::machine;
use model::{Ending, Event, Failure, Hold, JobId, Kind, OrFail, Outcome};

use crate::state::{STORE, StateDir};
use crate::store::{self, Ids, SPENT_IDS, Store, Stored};
use crate::system::beside;

/// In the state's folder. Its time is that of the last backup.
pub(crate) const LAST_BACKUP: &str = "store/backed-up";
/// So many ids are passed over if the old store can't say which were given out. Logs are named by them.
const IDS_IN_DOUBT: u32 = 100_000;

/// Returns the backup's size, and tells `progress` of it meanwhile. `file` appears whole or not at all.
pub fn back_up(state: &Path, file: &Path, mut progress: impl FnMut(u64)) -> Result<u64, Failure> {
    let (store, action) = (state.join(STORE), || format!("write the backup {}", file.display()));
    File::open(&store).or_cannot(|| format!("read {}", store.display())).map_err(|failure| {
        failure.hint("run this as the daemon's user, and if no daemon runs, name its folder with --state")
    })?;
    let file = std::path::absolute(file).or_cannot(action)?;
    let is_in_the_state =
        file.parent().and_then(|folder| folder.canonicalize().ok()).zip(state.canonicalize().ok());
    if is_in_the_state.is_some_and(|(folder, state)| folder.starts_with(state))
        || (file.symlink_metadata().is_ok() && !(file.is_file() && store::is_a_database(&file)))
    {
        let message = format!("{} is in the way, and is no earlier backup", file.display());
        return Err(Failure::new(Kind::Input, message).hint("name a new file, outside the daemon's state"));
    }
    let partial = beside(&file, &format!(".{}.partial", std::process::id()));
    let written = private_file(&partial).or_cannot(action)?;
    let size = || written.metadata().map_or(0, |found| found.len());
    let copied = std::thread::scope(|scope| {
        let copying = scope.spawn(|| store::copy(&store, &partial));
        while !copying.is_finished() {
            progress(size());
            std::thread::sleep(Duration::from_millis(20));
        }
        copying.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    let done = copied.or_cannot(action).and_then(|()| put_in_place(&partial, &file).or_cannot(action));
    done.inspect_err(|_| drop(fs::remove_file(&partial)))?;
    let _ = fs::write(state.join(LAST_BACKUP), "\n");
    Ok(size())
}

pub struct Restored {
    /// The jobs that were waiting at the backup, and those that were running.
    pub held: usize,
    pub ended: usize,
    /// Where the store that was replaced is now.
    pub old: Option<PathBuf>,
}

/// Nothing changes unless the backup is whole, and the store that it replaces is kept.
pub fn restore(state: &Path, file: &Path) -> Result<Restored, Failure> {
    let mut backup = File::open(file).or_cannot(|| format!("read the backup {}", file.display()))?;
    let unusable = |why: String| {
        Failure::new(Kind::Input, format!("cannot use the backup {}: {why}", file.display()))
            .hint("nothing was changed; give a file from `rota admin backup`, unpacked")
    };
    if !store::is_a_database(file) {
        return Err(unusable("it is not a store".into()));
    }
    let state = StateDir::open(state).map_err(|failure| match failure.kind {
        Kind::Busy => failure.hint("stop it first"),
        _ => failure,
    })?;
    check_no_job_runs(&state)?;
    let (store, new) = (state.store(), beside(&state.store(), ".restored"));
    let action = || format!("write {}", new.display());
    let clear = || ["", "-wal", "-shm"].map(|ending| fs::remove_file(beside(&new, ending)).is_ok());
    clear();
    private_file(&new).and_then(|mut copy| io::copy(&mut backup, &mut copy)).or_cannot(action)?;
    let last_id = store.exists().then(|| Store::open(&store).ok()?.last_id(Ids::Queue).ok()).flatten();
    let prepare = || {
        let copy = Store::open(&new).map_err(|failure| match failure.kind {
            Kind::Unsupported => unusable("it is from a later release of Rota".into()),
            _ => unusable("it is damaged".into()),
        })?;
        let settled = copy.check_whole().and_then(|()| copy.atomically(|copy| settle(copy, last_id)));
        settled.map_err(|error| unusable(error.to_string()))
    };
    let (held, ended) = prepare().inspect_err(|_| _ = clear())?;

    let old = store.exists().then(|| beside(&store, &format!(".before-{}", machine::now().0)));
    if let Some(old) = &old {
        fs::hard_link(&store, old).or_cannot(|| format!("keep the old store as {}", old.display()))?;
    }
    // A log that was left would be played into the new store.
    for ending in ["-wal", "-shm"] {
        let log = beside(&store, ending);
        let _ =
            old.as_ref().map_or_else(|| fs::remove_file(&log), |old| fs::rename(&log, beside(old, ending)));
    }
    put_in_place(&new, &store).or_cannot(action)?;
    Ok(Restored { held, ended, old })
}

fn check_no_job_runs(state: &StateDir) -> Result<(), Failure> {
    let folders = fs::read_dir(state.jobs()).into_iter().flatten().flatten();
    match folders.filter(|folder| api::socket::connect(&folder.path().join("socket")).is_ok()).count() {
        0 => Ok(()),
        jobs => {
            let message = format!(
                "{} would lose its {}",
                state.root().display(),
                model::text::count(jobs, "running job")
            );
            Err(Failure::new(Kind::Busy, message)
                .hint("wait for them, or end them with `systemctl stop 'rota-jobs-*'`"))
        }
    }
}

/// Any job that the backup has as live may have run since, so none starts unasked. Returns how many were held and ended.
fn settle(store: &Store, last_id: Option<JobId>) -> Stored<(usize, usize)> {
    // Slurm has its own record of those.
    if crate::slurm::has_used(store)? {
        return Ok((0, 0));
    }
    let (now, stored) = (machine::now(), store.last_id(Ids::Queue)?);
    store.set(SPENT_IDS, &last_id.map_or(JobId(stored.0 + IDS_IN_DOUBT), |last| last.max(stored)))?;
    let (mut held, mut ended) = (0, 0);
    for mut job in store.live_jobs(Ids::Queue)? {
        let event = match job.started_at() {
            Some(at) => {
                ended += 1;
                Event::Ended(
                    Ending::new(at, Outcome::Unknown).because("the store was restored from a backup"),
                )
            }
            None => {
                held += job.count() as usize;
                Event::Held(job.hold.or(Some(Hold::Owner)))
            }
        };
        store.change(&mut job, event, now)?;
        if job.ending().is_some() && job.array.is_none() {
            store.take_process(job.id)?;
        }
    }
    Ok((held, ended))
}

/// It holds jobs' environments, and the key by which nodes know the server.
fn private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

fn put_in_place(new: &Path, path: &Path) -> io::Result<()> {
    File::open(new)?.sync_all()?;
    fs::rename(new, path)?;
    path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}
