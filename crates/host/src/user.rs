//! Unix users: looking them up, and becoming one.

use std::ffi::CString;
use std::ops::RangeInclusive;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use model::{Failure, Gid, Kind, Member, OrFail, Person, Uid};
use nix::unistd::{self, Group, User};
use serde::{Deserialize, Serialize};

/// Everything needed to act as someone, looked up beforehand because a forked child must not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
    pub name: String,
    pub home: PathBuf,
    pub shell: PathBuf,
}

impl Identity {
    pub fn of(person: &Person) -> Result<Self, Failure> {
        Self::with_entry(person, entry(person.uid)?)
    }

    fn with_entry(person: &Person, user: Option<User>) -> Result<Self, Failure> {
        let (home, shell) = user.map_or(("/".into(), "/bin/sh".into()), |user| (user.dir, user.shell));
        let groups = groups(&person.name, person.gid)?;
        Ok(Self { uid: person.uid, gid: person.gid, groups, name: person.name.clone(), home, shell })
    }

    /// As [`Self::of`], for a job that is to start. The failure's kind says what is known of the person:
    ///
    /// - [`Kind::Denied`]: their uid now belongs to someone else.
    /// - [`Kind::NotFound`]: their uid has no entry. They were deleted, or the directory is down.
    /// - [`Kind::System`]: the lookup itself failed.
    pub fn lately(person: &Person) -> Result<Self, Failure> {
        static KNOWN: Lately<Person, Identity> = Lately(Mutex::new(Vec::new()));
        KNOWN.get(person, || {
            if person.uid == api::socket::own_uid() {
                return Self::of(person);
            }
            let Person { uid, name, .. } = person;
            let hint = "an administrator should check the user directory";
            match User::from_uid(uid.0.into()).or_cannot(|| format!("look up {name}, uid {uid}"))? {
                Some(user) if user.name == *name => Self::with_entry(person, Some(user)),
                Some(other) => {
                    let message = format!("uid {uid} was {name}'s, and now belongs to {}", other.name);
                    Err(Failure::new(Kind::Denied, message).hint(hint))
                }
                None => {
                    let message = format!("this machine knows no user {name} with uid {uid}");
                    Err(Failure::new(Kind::NotFound, message).hint(hint))
                }
            }
        })
    }

    /// Gives up root for good. Does nothing in a process that never had it.
    pub fn assume(&self) -> Result<(), Failure> {
        if !is_root() {
            return Ok(());
        }
        let groups: Vec<_> = self.groups.iter().map(|gid| unistd::Gid::from_raw(gid.0)).collect();
        let (uid, gid) = (unistd::Uid::from_raw(self.uid.0), unistd::Gid::from_raw(self.gid.0));
        unistd::setgroups(&groups)
            .and_then(|()| unistd::setresgid(gid, gid, gid))
            .and_then(|()| unistd::setresuid(uid, uid, uid))
            .or_cannot(|| format!("become {}", self.name))
    }
}

/// Answers that are used again, since a lookup asks every directory that the machine has. A change to the local
/// files counts at once, and any other within seconds.
struct Lately<K, V>(Mutex<Vec<(Instant, Versions, K, V)>>);

type Versions = [Option<(u64, SystemTime)>; 2];

impl<K: Clone + PartialEq, V: Clone> Lately<K, V> {
    fn get(&self, key: &K, look_up: impl FnOnce() -> Result<V, Failure>) -> Result<V, Failure> {
        const FRESH_FOR: Duration = Duration::from_secs(5);
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let version =
            |file| std::fs::metadata(file).ok().and_then(|found| Some((found.ino(), found.modified().ok()?)));
        let versions = ["/etc/passwd", "/etc/group"].map(version);
        known().retain(|(at, seen, ..)| at.elapsed() < FRESH_FOR && *seen == versions);
        if let Some((.., value)) = known().iter().find(|(.., known, _)| known == key) {
            return Ok(value.clone());
        }
        look_up().inspect(|value| known().push((Instant::now(), versions, key.clone(), value.clone())))
    }
}

pub fn is_root() -> bool {
    api::socket::own_uid() == Uid::ROOT
}

/// The daemon's own user may lack an entry, as in a container. Anyone else must have one.
fn entry(uid: Uid) -> Result<Option<User>, Failure> {
    match User::from_uid(uid.0.into()).or_cannot(|| format!("look up uid {uid}"))? {
        None if uid != api::socket::own_uid() => {
            Err(Failure::new(Kind::Denied, format!("this machine has no user with uid {uid}"))
                .hint("ask an administrator to check the user directory"))
        }
        user => Ok(user),
    }
}

pub fn person(uid: Uid, gid: Gid) -> Result<Person, Failure> {
    let name = entry(uid)?.map_or_else(|| uid.to_string(), |user| user.name);
    let group = group_name(gid).unwrap_or_else(|| gid.to_string());
    Ok(Person { uid, name, gid, group })
}

/// As [`person`], for someone who may be submitting many jobs.
pub fn person_lately(uid: Uid, gid: Gid) -> Result<Person, Failure> {
    static KNOWN: Lately<(Uid, Gid), Person> = Lately(Mutex::new(Vec::new()));
    KNOWN.get(&(uid, gid), || person(uid, gid))
}

pub fn named(name: &str) -> Option<Person> {
    let user = User::from_name(name).ok()??;
    person(Uid(user.uid.as_raw()), Gid(user.gid.as_raw())).ok()
}

pub fn uid_named(name: &str) -> Option<Uid> {
    Some(Uid(User::from_name(name).ok()??.uid.as_raw()))
}

/// By number if it has no name.
pub fn member(uid: Uid) -> Member {
    Member { uid, name: name_of(uid).unwrap_or_else(|| uid.to_string()) }
}

pub fn name_of(uid: Uid) -> Option<String> {
    Some(User::from_uid(uid.0.into()).ok()??.name)
}

pub fn group_name(gid: Gid) -> Option<String> {
    Some(Group::from_gid(gid.0.into()).ok()??.name)
}

/// The user of this name, if `path` is in their home.
pub(crate) fn at_home(name: &str, path: &Path) -> Option<Uid> {
    let user = User::from_name(name).ok()??;
    Some(Uid(user.uid.as_raw())).filter(|uid| !is_system(*uid) && path.starts_with(&user.dir))
}

/// Below this are root and the accounts of services.
pub static FIRST_PERSON: LazyLock<u32> = LazyLock::new(|| {
    let configured =
        crate::machine::read("/etc/login.defs").and_then(|text| crate::machine::field(&text, "UID_MIN"));
    configured.map_or(1000, |uid| uid.max(1) as u32)
});

pub fn is_system(uid: Uid) -> bool {
    uid.0 < *FIRST_PERSON
}

/// The user, if they are a person who may log in: neither root, nor a service, nor shut out.
pub fn able_to_log_in(name: &str) -> Option<Person> {
    const NOBODY: u32 = 65_534;
    let user = User::from_name(name).ok()??;
    let (uid, is_shut_out) =
        (Uid(user.uid.as_raw()), user.shell.ends_with("nologin") || user.shell.ends_with("false"));
    person(uid, Gid(user.gid.as_raw())).ok().filter(|_| !is_system(uid) && uid.0 != NOBODY && !is_shut_out)
}

/// An id that is no user's and no group's, from a range that neither distributions nor systemd give out.
pub fn unused_id() -> Option<u32> {
    (60_900..61_184).find(|id| {
        matches!((User::from_uid((*id).into()), Group::from_gid((*id).into())), (Ok(None), Ok(None)))
    })
}

/// The ranges of ids that users have for their rootless containers, by name or number.
#[derive(Default)]
pub struct Subordinates(Vec<(String, RangeInclusive<u32>)>);

impl Subordinates {
    pub fn read() -> Self {
        Self::of_text(&crate::machine::read("/etc/subuid").unwrap_or_default())
    }

    pub fn of_text(text: &str) -> Self {
        let range = |line: &str| {
            let [user, first, count] = line.trim().split(':').collect::<Vec<_>>()[..] else { return None };
            let (first, count) = (first.parse::<u32>().ok()?, count.parse::<u32>().ok()?);
            Some((user.into(), first..=first.checked_add(count.checked_sub(1)?)?))
        };
        Self(text.lines().filter_map(range).collect())
    }

    /// Someone who has one of these ids.
    pub fn overlapping(&self, ids: RangeInclusive<u32>) -> Option<&str> {
        let (user, _) =
            self.0.iter().find(|(_, own)| own.start() <= ids.end() && ids.start() <= own.end())?;
        Some(user)
    }

    pub fn of(&self, member: &Member) -> impl Iterator<Item = RangeInclusive<u32>> {
        self.0
            .iter()
            .filter(|(user, _)| *user == member.name || user.parse() == Ok(member.uid.0))
            .map(|(_, range)| range.clone())
    }

    pub fn owner(&self, uid: Uid) -> Option<Uid> {
        let (user, _) = self.0.iter().find(|(_, range)| range.contains(&uid.0))?;
        user.parse().map(Uid).ok().or_else(|| uid_named(user))
    }
}

/// The names of all the user's groups.
pub fn group_names(member: &Member) -> Vec<String> {
    let primary = entry(member.uid).ok().flatten().map(|user| Gid(user.gid.as_raw()));
    let gids = primary.and_then(|gid| groups(&member.name, gid).ok()).unwrap_or_default();
    gids.into_iter().filter_map(group_name).collect()
}

/// The group that the person comes with, or their own if they are not in that.
pub fn rightful_group(person: &Person) -> Gid {
    let own = entry(person.uid).ok().flatten().map_or(person.gid, |user| Gid(user.gid.as_raw()));
    let is_theirs = own == person.gid || groups(&person.name, own).is_ok_and(|all| all.contains(&person.gid));
    if is_theirs { person.gid } else { own }
}

/// Those whom the group lists, and the local users whose own group it is.
pub fn members(group: &str) -> Option<Vec<Member>> {
    let group = Group::from_name(group).ok()??;
    let named = |name: &String| User::from_name(name).ok().flatten();
    let local = local_names("/etc/passwd");
    let users = local
        .iter()
        .filter_map(named)
        .filter(|user| user.gid == group.gid)
        .chain(group.mem.iter().filter_map(named));
    Some(users.map(|user| Member { uid: Uid(user.uid.as_raw()), name: user.name }).collect())
}

pub fn gid_named(name: &str) -> Option<Gid> {
    Some(Gid(Group::from_name(name).ok()??.gid.as_raw()))
}

/// `primary`, and every group that lists the user.
pub fn groups(user: &str, primary: Gid) -> Result<Vec<Gid>, Failure> {
    let action = || format!("look up the groups of {user}");
    let groups =
        unistd::getgrouplist(&CString::new(user).or_cannot(action)?, primary.0.into()).or_cannot(action)?;
    Ok(groups.into_iter().map(|gid| Gid(gid.as_raw())).collect())
}

/// The names in a file shaped like `/etc/passwd` or `/etc/group`, for suggestions.
pub fn local_names(file: &str) -> Vec<String> {
    let text = crate::machine::read(file).unwrap_or_default();
    text.lines().filter_map(|line| Some(line.split_once(':')?.0.into())).collect()
}

/// Whether a folder made in `path` can be handed to a user without another user swapping it first.
pub fn is_safe_for_private_folders(path: &Path) -> bool {
    let is_guarded = |found: &std::fs::Metadata| {
        found.uid() == 0 && (found.mode() & 0o022 == 0 || found.mode() & 0o1000 != 0)
    };
    std::fs::metadata(path).is_ok_and(|found| found.is_dir() && (!is_root() || is_guarded(&found)))
}
