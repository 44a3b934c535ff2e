//! Replaces the store with a backup.
//!
//! Jobs, bookings and usage go back to the time of the backup. The ids that have been used, and who has
//! access, do not go back. They are taken from the recovery record, or from the store that is replaced. The
//! GPUs that are out of service, and the later entries of the audit log, are taken from that store too.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use linux::files::with_suffix;
use linux::machine;
use model::{
    AccessStage, AuditRecord, Booking, Ending, Event, Failure, Hold, Kind, OrFail, Outcome, Time, Uid,
    UserRecord,
};

use crate::backup::create_private_file;
use crate::connection::Store;
use crate::error::StoreResult;
use crate::ids::{JobIdRange, LastIds};
use crate::recovery;
use crate::state_folder::{StateDir, remove_database, rename_durably};

/// How many ids are skipped if nothing says which have been used. Job logs are named by job ids, so a
/// repeated id could overwrite one.
const SAFETY_MARGIN: LastIds = LastIds { job: 100_000, unqueued_job: 100_000, booking: 10_000 };

/// What a restore has done.
#[derive(Default)]
pub struct RestoreOutcome {
    /// How many jobs were waiting at the time of the backup, and have been put on hold.
    pub held: usize,
    /// How many jobs were running at the time of the backup, and have been marked as ended.
    pub ended: usize,
    /// Where the replaced store has been kept.
    pub old: Option<PathBuf>,
    /// Whether nothing was left that tells what happened after the backup was made.
    pub is_past_unknown: bool,
    /// Whether the replaced store could still say which GPUs are out of service.
    pub has_kept_outages: bool,
    /// The bookings that were made after the backup and are not over. The restored store lacks them.
    pub lost_bookings: Vec<Booking>,
    pub warning: Option<Failure>,
}

/// Replaces the store in the folder `state` with a backup, or with an empty store if `backup` is `None`.
/// Nothing changes unless the backup is undamaged. The replaced store is kept.
pub fn restore(state: &Path, backup: Option<&Path>) -> Result<RestoreOutcome, Failure> {
    let source = backup.map(open_backup).transpose()?;
    let state = StateDir::lock(state).map_err(|failure| match failure.kind {
        Kind::Busy => Failure::new(Kind::Busy, format!("the Rota daemon is using {}", state.display()))
            .hint("stop the Rota daemon first, for example with `sudo systemctl stop rota`"),
        _ => failure,
    })?;
    check_no_job_runs(&state)?;
    let store = state.store();
    let new = with_suffix(&state.store(), ".restored");
    let action = || format!("write {}", new.display());
    remove_database(&new);
    let prepare = || {
        let mut file = create_private_file(&new).or_cannot(action)?;
        let Some((backup, mut source)) = backup.zip(source) else {
            return prepare_replacement(Store::create(&new)?, &state, None).map_err(|error| error.failure());
        };
        io::copy(&mut source, &mut file).or_cannot(action)?;
        let copy = Store::open(&new).map_err(|failure| {
            let is_later = failure.kind == Kind::Unsupported;
            let why = if is_later { "it is from a newer release of Rota" } else { "it is damaged" };
            unusable(backup, why).caused_by(failure)
        })?;
        let prepared = copy.check_integrity().and_then(|()| prepare_replacement(copy, &state, Some(backup)));
        prepared.map_err(|error| unusable(backup, &error.to_string()).caused_by(error))
    };
    let restored = prepare().inspect_err(|_| remove_database(&new))?;

    let old = store.exists().then(|| with_suffix(&store, &format!(".before-{}", machine::now().0)));
    if let Some(old) = &old {
        fs::hard_link(&store, old).or_cannot(|| format!("keep the old database as {}", old.display()))?;
    }
    // A write-ahead log that stayed here would be replayed into the new store.
    for suffix in ["-wal", "-shm"] {
        let file = with_suffix(&store, suffix);
        let _ = match &old {
            Some(old) => fs::rename(&file, with_suffix(old, suffix)),
            None => fs::remove_file(&file),
        };
    }
    rename_durably(&new, &store).or_cannot(action)?;
    Ok(RestoreOutcome { old, ..restored })
}

fn open_backup(file: &Path) -> Result<File, Failure> {
    if file.is_dir() {
        return Err(unusable(file, "it is a folder").hint(format!(
            "give one of the files in it; `ls -t {}` lists the newest first",
            file.display()
        )));
    }
    let opened = File::open(file).or_cannot(|| format!("read the backup {}", file.display()))?;
    if crate::integrity::is_database(file) {
        Ok(opened)
    } else {
        Err(unusable(file, "it is not a Rota database"))
    }
}

fn unusable(backup: &Path, why: &str) -> Failure {
    Failure::new(Kind::Input, format!("cannot use the backup {}: {why}", backup.display())).hint(
        "nothing was changed; give a file that `rota admin backup` created, and unpack it first if it is \
         compressed",
    )
}

fn check_no_job_runs(state: &StateDir) -> Result<(), Failure> {
    let folders = fs::read_dir(state.jobs()).into_iter().flatten().flatten();
    match folders.filter(|folder| protocol::socket::connect(&folder.path().join("socket")).is_ok()).count() {
        0 => Ok(()),
        jobs => {
            let message = format!(
                "cannot restore the backup into {}, because Rota would lose its records of {}",
                state.root().display(),
                model::text::count(jobs, "running job")
            );
            Err(Failure::new(Kind::Busy, message).hint(
                "wait for the jobs to end, or run `systemctl kill 'rota-supervisors-*'` to end all users' \
                 running jobs on this machine",
            ))
        }
    }
}

/// Opens the store that is to be replaced, unless it is missing or damaged.
fn readable_old_store(state: &StateDir) -> Option<Store> {
    Store::open_to_read(&state.store()).ok().filter(|old| old.check_integrity().is_ok())
}

/// Ends the bookings of people who were removed or suspended, at the time of that decision. The backup may be
/// from before it, and those people must not be charged for the time since.
fn end_bookings_without_access(store: &Store) -> StoreResult<()> {
    let shut_out_at = |person: UserRecord| match (person.stage, person.suspension) {
        (_, Some(denial)) | (AccessStage::Left(denial), None) => Some((person.uid?, denial.at)),
        _ => None,
    };
    let shut_out: HashMap<Uid, Time> = store.people()?.into_iter().filter_map(shut_out_at).collect();
    let Some(earliest) = shut_out.values().min() else { return Ok(()) };
    let mut calendar = store.calendar(*earliest)?;
    let end_of = |booking: &Booking| {
        let at = *shut_out.get(&booking.holder.person()?.uid)?;
        (!booking.is_over(at)).then_some((booking.id, at))
    };
    for (id, at) in Vec::from_iter(calendar.all().filter_map(end_of)) {
        if let Ok(ended) = calendar.release(id, at) {
            store.save_booking(&ended)?;
        }
    }
    Ok(())
}

/// Returns the store's bookings that have an id above `last_id`, and that are not over.
fn later_bookings(store: &Store, last_id: u32) -> Vec<Booking> {
    let now = machine::now();
    let calendar = store.calendar(now).unwrap_or_default();
    calendar.all().filter(|booking| booking.id.0 > last_id && !booking.is_over(now)).cloned().collect()
}

/// Makes `new` fit to replace the store, and closes it.
fn prepare_replacement(new: Store, state: &StateDir, backup: Option<&Path>) -> StoreResult<RestoreOutcome> {
    let own = new.recovery()?;
    let old = readable_old_store(state);
    let of_old_store = old.as_ref().and_then(|old| old.recovery().ok());
    let is_same_site = of_old_store.as_ref().is_some_and(|other| backup.is_none() || other.follows(&own));
    let surviving_records =
        Vec::from_iter(recovery::read_record(&state.recovery_record()).into_iter().chain(of_old_store));
    let old = old.filter(|_| is_same_site);
    // A GPU that has broken since the backup must not get jobs again.
    let outages = old.as_ref().and_then(|old| old.outages().ok());
    let lost_bookings = match &old {
        Some(old) => later_bookings(old, own.last_ids.booking),
        None => Vec::new(),
    };
    let last_entry = new.last_audit_id()?;
    let later_entries = old.and_then(|old| old.audit_entries_after(last_entry).ok());
    let mut last_ids =
        surviving_records.iter().fold(own.last_ids, |last_ids, other| last_ids.max(other.last_ids));
    // After a new installation, the folder holds another site's store, which knows nothing about this site's
    // past.
    let latest = surviving_records
        .iter()
        .filter(|other| backup.is_none() || other.follows(&own))
        .max_by_key(|other| other.access_changed);
    let mut restored = RestoreOutcome {
        is_past_unknown: latest.is_none(),
        has_kept_outages: outages.is_some(),
        lost_bookings,
        ..RestoreOutcome::default()
    };
    if restored.is_past_unknown {
        (last_ids, restored.warning) = add_safety_margin(last_ids, backup);
    }
    new.atomically(|new| {
        new.skip_ids(last_ids)?;
        match latest {
            Some(latest) => new.copy_access_from(latest)?,
            // Any credential in the backup may have been revoked since.
            None => new.revoke_all_secrets()?,
        }
        if let Some(outages) = &outages {
            new.save_outages(outages)?;
        }
        end_bookings_without_access(new)?;
        continue_audit_log(new, later_entries)?;
        stop_jobs(new, &mut restored)
    })?;
    new.close()?;
    Ok(restored)
}

/// Copies the `later_entries` of the replaced store's audit log, if that could be read, and logs the restore.
/// The policy goes back to the time of the backup, so none of those entries is in force.
fn continue_audit_log(store: &Store, later_entries: Option<Vec<AuditRecord>>) -> StoreResult<()> {
    let consequence = match later_entries {
        Some(_) => "of the changes since the backup, only those to access and to GPUs in service still apply",
        None => "later entries of the old database are gone",
    };
    for entry in later_entries.into_iter().flatten() {
        store.save_audit_entry(AuditRecord { policy_override: None, ..entry })?;
    }
    let entry = AuditRecord {
        id: 0,
        at: machine::now(),
        by: "Rota".into(),
        action: format!("the database was replaced by `rota admin restore`; {consequence}"),
        reason: String::new(),
        policy_override: None,
    };
    store.save_audit_entry(entry).map(drop)
}

/// Returns ids that are safely above `known`, and a warning if it could not note them beside the backup. They
/// are noted there because the state folder may be lost again, and a second restore of the same backup must
/// not arrive at the same ids.
fn add_safety_margin(known: LastIds, backup: Option<&Path>) -> (LastIds, Option<Failure>) {
    let Some(note) = backup.map(|backup| with_suffix(backup, ".restored")) else {
        return (known.plus(SAFETY_MARGIN), None);
    };
    let last_ids = known.max(recovery::read_record(&note).unwrap_or_default()).plus(SAFETY_MARGIN);
    let noted = std::path::absolute(&note).and_then(|note| recovery::write_record(&note, &last_ids));
    let warning = noted.or_cannot(|| format!("write {}", note.display())).err().map(|failure| {
        failure.hint(
            "create a new backup soon: if you restore this backup again on a new machine, job ids will be \
             used twice",
        )
    });
    (last_ids, warning)
}

/// Holds the backup's waiting jobs and ends its running jobs, and counts both in `restored`. Any of them may
/// have run since the backup, so none may start unasked.
fn stop_jobs(store: &Store, restored: &mut RestoreOutcome) -> StoreResult<()> {
    // Slurm has its own record of its jobs.
    if store.slurm_polled_at()?.is_some() {
        return Ok(());
    }
    let now = machine::now();
    for mut job in store.live_jobs(JobIdRange::Queue)? {
        let event = match job.started_at() {
            Some(at) => {
                restored.ended += 1;
                Event::Ended(
                    Ending::new(at, Outcome::Unknown)
                        .with_cause("Rota's database was restored from a backup"),
                )
            }
            None => {
                restored.held += job.count() as usize;
                Event::Held(job.hold.or(Some(Hold::Restore)))
            }
        };
        store.apply_event(&mut job, event, now)?;
        if job.ending().is_some() && job.array.is_none() {
            store.take_inherited_context(job.id)?;
        }
    }
    Ok(())
}
