//! Ends a suspended person's logins and stops their cron, and starts their cron again after the suspension.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use linux::logins::Logins;
use linux::threads::lock;
use linux::user;
use model::text::count;
use model::{Failure, Kind, OrFail, Time, UserRef};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::{MachineSpec, Provisioner, Run};

/// The folder in the state's `people/` folder with a mark for each suspended person. A mark holds the time of
/// the decision for which the logins were ended, so that they are ended only once for each decision.
const MARKS_FOLDER: &str = "suspended";
/// The folders in which a file with a user's name makes programs start for that user. Users can't write in
/// any of them.
const AUTOSTART_FOLDERS: [&str; 4] = [
    // The crontabs on Debian, on Red Hat and on SUSE.
    "/var/spool/cron/crontabs",
    "/var/spool/cron",
    "/var/spool/cron/tabs",
    // With this, systemd starts the user's own services and timers at each boot.
    "/var/lib/systemd/linger",
];

/// Carries out each suspension in the spec, and undoes those that are no longer in it.
pub(super) fn ensure(provisioner: &Provisioner, spec: &MachineSpec, run: &mut Run) {
    if !user::is_root() {
        return;
    }
    let marks = provisioner.folder.join(MARKS_FOLDER);
    for (member, decided_at) in &spec.suspended {
        // Neither the name nor the uid may be someone else's here. Both are unknown while the directory is
        // down.
        let is_same = user::name_of(member.uid).is_none_or(|name| name == member.name)
            && user::uid_named(&member.name).is_none_or(|uid| uid == member.uid);
        if is_same && !user::is_system(member.uid) && !member.name.contains('/') {
            let result = suspend(provisioner, member, *decided_at, &marks.join(&member.name), run);
            run.record_problem(result);
        }
    }
    let marked = fs::read_dir(&marks).into_iter().flatten().flatten();
    for name in marked.filter_map(|mark| mark.file_name().into_string().ok()) {
        if spec.suspended.iter().all(|(member, _)| member.name != name) {
            let mark = marks.join(&name);
            let result = if is_erased(&name, &mark, spec) {
                remove_mark(&mark, run)
            } else {
                restore(&name, &mark, run)
            };
            run.record_problem(result);
        }
    }
}

/// Returns whether the mark is that of someone who has been erased. Their removal still stands, under a name
/// that only has their uid, so their crontab must stay aside.
fn is_erased(name: &str, mark: &Path, spec: &MachineSpec) -> bool {
    let decision = fs::read_to_string(mark).unwrap_or_default();
    let mut closed =
        spec.suspended.iter().filter(|(member, _)| member.name == store::closed_uid_name(member.uid));
    closed.any(|(member, at)| decision == at.0.to_string() || user::uid_named(name) == Some(member.uid))
}

/// Sets the user's crontabs aside, and ends their logins unless that was done for this decision already.
fn suspend(
    provisioner: &Provisioner,
    member: &UserRef,
    decided_at: Time,
    mark: &Path,
    run: &mut Run,
) -> Result<(), Failure> {
    let name = &member.name;
    let decision = decided_at.0.to_string();
    let applies = run.applies;
    let write_mark = |text: &str| {
        if applies {
            linux::files::replace(mark, text.as_bytes(), 0o600, linux::files::FileOwner::default())
                .or_cannot(|| format!("write {}", mark.display()))
        } else {
            Ok(())
        }
    };
    // The mark comes first, so that no crash leaves a crontab set aside for good.
    if !mark.exists() {
        write_mark("")?;
    }
    // Cron is stopped before the logins end, so that it starts nothing in between.
    let mut stopped = Ok(());
    for (usual, aside) in autostart_files(name).filter(|(usual, _)| usual.is_file()) {
        stopped = stopped.and(
            run.step(format!("disable {} by renaming it", usual.display()), || move_file(&usual, &aside)),
        );
    }
    let scope = lock(&provisioner.scope).clone();
    if let Some(scope) = scope
        && fs::read_to_string(mark).ok().as_ref() != Some(&decision)
    {
        let logins = Logins::of(member, &scope);
        let running = logins.pids().len();
        if running > 0 {
            run.step(
                format!("end {} that {name} is running outside jobs", count(running, "program")),
                || logins.end(),
            )?;
        }
        write_mark(&decision)?;
    }
    stopped
}

/// Puts the user's crontabs back, and removes their mark.
fn restore(name: &str, mark: &Path, run: &mut Run) -> Result<(), Failure> {
    for (usual, aside) in autostart_files(name).filter(|(_, aside)| aside.is_file()) {
        run.step(format!("restore {}", usual.display()), || move_file(&aside, &usual))?;
    }
    remove_mark(mark, run)
}

fn remove_mark(mark: &Path, run: &Run) -> Result<(), Failure> {
    if run.applies {
        fs::remove_file(mark).or_cannot(|| format!("remove {}", mark.display()))
    } else {
        Ok(())
    }
}

/// Returns the usual path of each of the user's autostart files, and its path during a suspension. Cron and
/// systemd ignore hidden files.
fn autostart_files(name: &str) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    let folders = AUTOSTART_FOLDERS.into_iter().map(Path::new);
    folders.map(move |folder| (folder.join(name), folder.join(format!(".{name}.rota-suspended"))))
}

/// Renames a file, but never replaces one, because either file may be the only copy of someone's crontab.
fn move_file(from: &Path, to: &Path) -> Result<(), Failure> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE).map_err(io::Error::from) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            let message = format!("cannot rename {}, because {} also exists", from.display(), to.display());
            Err(Failure::new(Kind::Conflict, message).hint(
                "when a user loses access, Rota disables their crontab and similar files by renaming them, \
                 and later renames them back; merge the two files, or remove the one that is not needed",
            ))
        }
        moved => moved
            .and_then(|()| linux::files::sync_folder_of(to))
            .or_cannot(|| format!("rename {}", from.display())),
    }
}
