//! Looking Unix users up, and becoming one.

mod cache;
mod groups;
mod subordinates;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use model::{Failure, Gid, Kind, OrFail, Uid, UnixUser, UserRef};
use nix::unistd::{self, Group, User};
use serde::{Deserialize, Serialize};

pub(crate) use self::cache::TtlCache;
pub use self::groups::{canonical_group, gid_named, group_name, group_names, groups, members, valid_group};
pub use self::subordinates::SubordinateIds;
use crate::trust;

/// How long an answer from the user directory is cached.
const CACHE_TTL: Duration = Duration::from_secs(5);

static IDENTITIES: TtlCache<UnixUser, Identity> = TtlCache::new(CACHE_TTL);

/// Everything that a process needs to become a user. It is looked up in advance, because a forked child must
/// not call into the user directory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    #[serde(rename = "uid")]
    pub uid: Uid,
    #[serde(rename = "gid")]
    pub gid: Gid,
    #[serde(rename = "groups")]
    pub groups: Vec<Gid>,
    #[serde(rename = "name")]
    pub name: String,
    #[serde(rename = "home")]
    pub home: PathBuf,
    #[serde(rename = "shell")]
    pub shell: PathBuf,
}

impl Identity {
    /// Looks up the user's groups, home and shell.
    pub fn of(person: &UnixUser) -> Result<Self, Failure> {
        Self::with_entry(person, entry(person.uid)?)
    }

    fn with_entry(person: &UnixUser, user: Option<User>) -> Result<Self, Failure> {
        let (home, shell) = user.map_or(("/".into(), "/bin/sh".into()), |user| (user.dir, user.shell));
        let groups = groups(&person.name, person.gid)?;
        Ok(Self { uid: person.uid, gid: person.gid, groups, name: person.name.clone(), home, shell })
    }

    /// Returns the same as [`Self::of`], but from a cache, and checks that the uid still has this name. This
    /// is for a job that is about to start. The failure's kind says what is known of the user:
    ///
    /// - [`Kind::Denied`]: their uid now belongs to someone else.
    /// - [`Kind::NotFound`]: their uid has no entry. They were deleted, or the directory is down.
    /// - [`Kind::System`]: the lookup itself failed.
    pub fn of_cached(person: &UnixUser) -> Result<Self, Failure> {
        IDENTITIES.get(person, || {
            if person.uid == protocol::socket::own_uid() {
                return Self::of(person);
            }
            let UnixUser { uid, name, .. } = person;
            let hint = "ask an administrator to check the user directory (such as LDAP or /etc/passwd)";
            match User::from_uid(uid.0.into()).or_cannot(|| format!("look up {name}, uid {uid}"))? {
                Some(user) if user.name == *name => Self::with_entry(person, Some(user)),
                Some(other) => {
                    let message =
                        format!("the user id {uid} was {name}'s, but now belongs to {}", other.name);
                    Err(Failure::new(Kind::Denied, message).hint(hint))
                }
                None => {
                    let message = format!("this machine has no user {name} with uid {uid}");
                    Err(Failure::new(Kind::NotFound, message).hint(hint))
                }
            }
        })
    }

    /// Returns the identity if it is cached, without any lookup.
    pub fn cached(person: &UnixUser) -> Option<Self> {
        IDENTITIES.cached(person)
    }

    /// Makes this process the user, and gives up root for good. Does nothing in a process that is not root.
    pub fn switch_to(&self) -> Result<(), Failure> {
        if !is_root() {
            return Ok(());
        }
        let groups: Vec<_> = self.groups.iter().map(|gid| unistd::Gid::from_raw(gid.0)).collect();
        let uid = unistd::Uid::from_raw(self.uid.0);
        let gid = unistd::Gid::from_raw(self.gid.0);
        unistd::setgroups(&groups)
            .and_then(|()| unistd::setresgid(gid, gid, gid))
            .and_then(|()| unistd::setresuid(uid, uid, uid))
            .or_cannot(|| format!("switch to the user {}", self.name))
    }
}

pub fn is_root() -> bool {
    protocol::socket::own_uid() == Uid::ROOT
}

/// Returns the user's passwd entry. This process's own user may have none, as in a container. For any other
/// user, a missing entry is an error.
fn entry(uid: Uid) -> Result<Option<User>, Failure> {
    match User::from_uid(uid.0.into()).or_cannot(|| format!("look up uid {uid}"))? {
        None if uid != protocol::socket::own_uid() => {
            Err(Failure::new(Kind::Denied, format!("this machine has no user with uid {uid}"))
                .hint("ask an administrator to check the user directory (such as LDAP or /etc/passwd)"))
        }
        user => Ok(user),
    }
}

/// Looks up the names of a uid and a gid. A group without a name goes by its number.
pub fn person(uid: Uid, gid: Gid) -> Result<UnixUser, Failure> {
    let name = entry(uid)?.map_or_else(|| uid.to_string(), |user| user.name);
    let group = group_name(gid).unwrap_or_else(|| gid.to_string());
    Ok(UnixUser { uid, name, gid, group })
}

/// Returns the same as [`person`], but from a cache, because one user may submit many jobs in a row.
pub fn person_cached(uid: Uid, gid: Gid) -> Result<UnixUser, Failure> {
    static KNOWN: TtlCache<(Uid, Gid), UnixUser> = TtlCache::new(CACHE_TTL);
    KNOWN.get(&(uid, gid), || person(uid, gid))
}

/// Returns the user with this name and their primary group, or `None` if the lookup finds nothing or fails.
pub fn named(name: &str) -> Option<UnixUser> {
    let user = User::from_name(name).ok()??;
    person(Uid(user.uid.as_raw()), Gid(user.gid.as_raw())).ok()
}

pub fn uid_named(name: &str) -> Option<Uid> {
    Some(Uid(User::from_name(name).ok()??.uid.as_raw()))
}

/// Returns the uid with its name, or with its number as the name if it has none.
pub fn member(uid: Uid) -> UserRef {
    UserRef { uid, name: name_of(uid).unwrap_or_else(|| uid.to_string()) }
}

pub fn name_of(uid: Uid) -> Option<String> {
    Some(User::from_uid(uid.0.into()).ok()??.name)
}

/// Returns the user with their name as the directory spells it. A directory may ignore case, or add its
/// domain to a short name.
pub fn canonical_user(name: &str) -> Option<UserRef> {
    let uid = uid_named(name)?;
    Some(UserRef { uid, name: name_of(uid)? })
}

/// Returns whether the user is in this machine's own `/etc/passwd`, and so not from a directory.
pub fn is_local(name: &str) -> bool {
    local_names("/etc/passwd").iter().any(|local| local == name)
}

/// Returns the uid of the user with this name, if `path` is in their home and they are not a system account.
pub(crate) fn at_home(name: &str, path: &Path) -> Option<Uid> {
    let user = User::from_name(name).ok()??;
    Some(Uid(user.uid.as_raw())).filter(|uid| !is_system(*uid) && path.starts_with(&user.dir))
}

/// The lowest uid of a person, which is `UID_MIN` in `/etc/login.defs`. Below it are root and the accounts of
/// services.
pub static UID_MIN: LazyLock<u32> = LazyLock::new(|| {
    let configured = crate::system_files::read("/etc/login.defs")
        .and_then(|text| crate::system_files::field(&text, "UID_MIN"));
    configured.map_or(1000, |uid| uid.max(1) as u32)
});

/// Returns whether the uid is root's or a service's.
pub fn is_system(uid: Uid) -> bool {
    uid.0 < *UID_MIN
}

/// Returns the user if they are a person who can log in: not root, a service or `nobody`, and without a shell
/// that refuses logins.
pub fn able_to_log_in(name: &str) -> Option<UnixUser> {
    const NOBODY: u32 = 65_534;
    let user = User::from_name(name).ok()??;
    let uid = Uid(user.uid.as_raw());
    let is_shut_out = user.shell.ends_with("nologin") || user.shell.ends_with("false");
    if is_system(uid) || uid.0 == NOBODY || is_shut_out {
        return None;
    }
    person(uid, Gid(user.gid.as_raw())).ok()
}

/// Returns an id that no user and no group has, from a range that neither distributions nor systemd give out.
pub fn unused_id() -> Option<u32> {
    (60_900..61_184).find(|id| {
        matches!((User::from_uid((*id).into()), Group::from_gid((*id).into())), (Ok(None), Ok(None)))
    })
}

/// Returns the names in a file that has the format of `/etc/passwd` or `/etc/group`.
pub fn local_names(file: &str) -> Vec<String> {
    let text = crate::system_files::read(file).unwrap_or_default();
    text.lines().filter_map(|line| Some(line.split_once(':')?.0.into())).collect()
}

/// Returns whether this process can make a folder in `path` and give it to a user, without another user
/// replacing it in between. Without root, nothing is given away, and any folder will do.
pub fn is_safe_for_private_folders(path: &Path) -> bool {
    path.is_dir() && (!is_root() || trust::only_root_can_change(path))
}
