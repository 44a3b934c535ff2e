//! Gives a person their range of subordinate ids in `/etc/subuid` and `/etc/subgid`. `usermod` can do that
//! only for local users.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use linux::user::SubordinateIds;
use model::{Failure, Kind, OrFail, UserRef};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Pid, test_kill_process};

use super::{LocalNames, MachineSpec, Run};

/// The number of subordinate ids that each person gets, which is as many as a container image needs.
pub const SUBORDINATE_ID_COUNT: u32 = 65_536;
/// The file that `lckpwdf` locks. The shadow tools take this lock before the lock of any single file.
const PASSWORD_LOCK: &str = "/etc/.pwd.lock";
/// How long to wait for the locks, which is as long as the shadow tools wait.
const LOCK_TIMEOUT: Duration = Duration::from_secs(15);

/// Adds the range that begins at `first` to the file, unless the user has a range there.
pub(super) fn ensure(
    file: &Path,
    member: &UserRef,
    first: u32,
    spec: &MachineSpec,
    run: &mut Run,
) -> Result<(), Failure> {
    if with_range(file, member, first, spec)?.is_none() {
        return Ok(());
    }
    run.step(format!("give {} a range of subordinate ids in {}", member.name, file.display()), || {
        let _lock = ShadowLock::take(file)?;
        // The file may have changed during the wait for the lock.
        let Some(text) = with_range(file, member, first, spec)? else { return Ok(()) };
        let mode = file.metadata().map_or(0o644, |found| found.mode() & 0o777);
        linux::files::replace(file, text.as_bytes(), mode, linux::files::FileOwner::default())
            .or_cannot(|| format!("write {}", file.display()))
    })
}

/// Returns the file's text with the user's range added, or `None` if the user has a range. It fails if any id
/// in the range is in use.
fn with_range(
    file: &Path,
    member: &UserRef,
    first: u32,
    spec: &MachineSpec,
) -> Result<Option<String>, Failure> {
    let text = match fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read.or_cannot(|| format!("read {}", file.display()))?,
    };
    let UserRef { name, uid } = member;
    let ranges = SubordinateIds::parse(&text);
    if ranges.of(member).next().is_some() {
        return Ok(None);
    }
    let ids = first..=first.saturating_add(SUBORDINATE_ID_COUNT - 1);
    let file = file.display();
    let conflict = |message: String| {
        let hint = format!("add a line for {name} with a free range of ids to {file} on every machine");
        Err(Failure::new(Kind::Conflict, message).hint(hint))
    };
    if let Some(other) = ranges.overlapping(ids.clone()) {
        return conflict(format!("in {file}, {other} has ids that are meant for {name}, uid {uid}"));
    }
    // With `newuidmap`, the range's owner could act as any user or group whose id is in the range.
    let registered_uids = spec.login_policy.grants.iter().map(|grant| grant.user.uid.0);
    if let Some(id) = LocalNames::read().ids.into_iter().chain(registered_uids).find(|id| ids.contains(id)) {
        return conflict(format!(
            "the subordinate ids that are meant for {name} include {id}, which is already a uid or a gid"
        ));
    }
    let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    Ok(Some(format!("{text}{gap}{name}:{first}:{SUBORDINATE_ID_COUNT}\n")))
}

/// The two locks under which `useradd` and the other shadow tools rewrite a file. Without them, two writers
/// could lose each other's lines.
struct ShadowLock {
    /// The path of `FILE.lock`, which holds the process id of the lock's owner.
    path: PathBuf,
    _passwords: File,
}

impl ShadowLock {
    fn take(file: &Path) -> Result<Self, Failure> {
        let path = linux::files::with_suffix(file, ".lock");
        let action = || format!("lock {}", file.display());
        let passwords =
            File::options().write(true).create(true).truncate(false).mode(0o600).open(PASSWORD_LOCK);
        let passwords = passwords.or_cannot(action)?;
        let deadline = Instant::now() + LOCK_TIMEOUT;
        loop {
            let has_passwords = fcntl_lock(&passwords, FlockOperation::NonBlockingLockExclusive).is_ok();
            if has_passwords && claim(&path).or_cannot(action)? {
                return Ok(Self { path, _passwords: passwords });
            }
            if Instant::now() > deadline {
                let message = format!("cannot {}: another program has locked the file", action());
                return Err(Failure::new(Kind::Busy, message).hint("Rota tries again every minute"));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Drop for ShadowLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Makes the lock file in one step, unless a running process has made it. Returns whether this process got
/// the lock.
fn claim(lock: &Path) -> io::Result<bool> {
    let own_pid = std::process::id();
    let holder =
        fs::read_to_string(lock).ok().and_then(|text| text.trim_end_matches(['\0', '\n']).parse().ok());
    let is_gone = |pid: Pid| pid.as_raw_pid() as u32 == own_pid || test_kill_process(pid).is_err();
    if holder.filter(|pid| *pid > 0).and_then(Pid::from_raw).is_some_and(is_gone) {
        fs::remove_file(lock)?;
    }
    let draft = linux::files::with_suffix(lock, &format!(".{own_pid}"));
    let linked = fs::write(&draft, own_pid.to_string()).and_then(|()| fs::hard_link(&draft, lock));
    let _ = fs::remove_file(&draft);
    match linked {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(error),
        Ok(()) => Ok(true),
    }
}
