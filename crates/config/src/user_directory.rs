//! Where the daemon looks up users and groups. Tests pass in a directory of their own.

use std::fmt::Debug;

use linux::user;
use model::{Failure, Gid, Uid, UnixUser, UserRef};

/// The users and groups of a machine, and the user that the daemon runs as.
///
/// A lookup that finds nothing does not prove that the name is unknown: a directory that is down gives the
/// same answer.
pub trait UserDirectory: Debug + Send + Sync {
    /// Returns the uid that the daemon runs as.
    fn daemon_uid(&self) -> Uid;

    /// Returns whether the uid is root's or a service's, and so not a person's.
    fn is_system(&self, uid: Uid) -> bool;

    fn uid_named(&self, name: &str) -> Option<Uid>;

    fn name_of(&self, uid: Uid) -> Option<String>;

    /// Returns the user with this name, together with their primary group.
    fn named(&self, name: &str) -> Option<UnixUser>;

    /// Returns the user with this name, unless that is root, a service, or a user whose shell refuses logins.
    fn able_to_log_in(&self, name: &str) -> Option<UnixUser>;

    /// Returns the user and the group with these ids. The answer may be a few seconds old.
    fn person(&self, uid: Uid, gid: Gid) -> Result<UnixUser, Failure>;

    /// Fails if the machine would refuse the user's login, for example because the account has expired.
    fn check_account(&self, name: &str) -> Result<(), Failure>;

    fn gid_named(&self, name: &str) -> Option<Gid>;

    fn group_name(&self, gid: Gid) -> Option<String>;

    /// Returns `primary`, and every group that lists the user.
    fn groups(&self, user: &str, primary: Gid) -> Result<Vec<Gid>, Failure>;

    /// Returns the names of all the user's groups.
    fn group_names(&self, user: &UserRef) -> Vec<String>;

    /// Returns the users that the group lists, and the local users whose primary group it is.
    fn members(&self, group: &str) -> Option<Vec<UserRef>>;

    /// Returns the names of the machine's own users, which can be looked up while the directory is down.
    fn local_users(&self) -> Vec<String>;

    /// Returns the names of the machine's own groups.
    fn local_groups(&self) -> Vec<String>;

    /// Returns the user of this machine who owns the person's files. That is someone else only for a
    /// simulated person.
    fn owner_of_files(&self, person: &UnixUser) -> UnixUser {
        person.clone()
    }

    /// Returns whether the daemon runs as root.
    fn is_daemon_root(&self) -> bool {
        self.daemon_uid() == Uid::ROOT
    }

    /// Returns the user with this uid. A uid that has no name is named by its number.
    fn member(&self, uid: Uid) -> UserRef {
        UserRef { uid, name: self.name_of(uid).unwrap_or_else(|| uid.to_string()) }
    }

    /// Returns the user with the name that the directory itself uses. A directory may ignore case, or add
    /// its domain to a short name.
    fn canonical_user(&self, name: &str) -> Option<UserRef> {
        let uid = self.uid_named(name)?;
        Some(UserRef { uid, name: self.name_of(uid)? })
    }

    /// Returns the group's id, and the name that the directory itself uses for the group.
    fn canonical_group(&self, name: &str) -> Option<(Gid, String)> {
        let gid = self.gid_named(name)?;
        Some((gid, self.group_name(gid)?))
    }

    /// Returns whether this user, or this group after `@`, can be looked up at this moment.
    fn is_known(&self, name: &str) -> bool {
        match name.strip_prefix('@') {
            Some(group) => self.canonical_group(group).is_some(),
            None => self.canonical_user(name).is_some(),
        }
    }
}

/// The users and groups of the machine that the daemon runs on.
#[derive(Debug)]
pub(crate) struct SystemUsers;

impl UserDirectory for SystemUsers {
    fn daemon_uid(&self) -> Uid {
        protocol::socket::own_uid()
    }

    fn is_system(&self, uid: Uid) -> bool {
        user::is_system(uid)
    }

    fn uid_named(&self, name: &str) -> Option<Uid> {
        user::uid_named(name)
    }

    fn name_of(&self, uid: Uid) -> Option<String> {
        user::name_of(uid)
    }

    fn named(&self, name: &str) -> Option<UnixUser> {
        user::named(name)
    }

    fn able_to_log_in(&self, name: &str) -> Option<UnixUser> {
        user::able_to_log_in(name)
    }

    fn person(&self, uid: Uid, gid: Gid) -> Result<UnixUser, Failure> {
        user::person_cached(uid, gid)
    }

    fn check_account(&self, name: &str) -> Result<(), Failure> {
        linux::pam::check_account(name)
    }

    fn gid_named(&self, name: &str) -> Option<Gid> {
        user::gid_named(name)
    }

    fn group_name(&self, gid: Gid) -> Option<String> {
        user::group_name(gid)
    }

    fn groups(&self, name: &str, primary: Gid) -> Result<Vec<Gid>, Failure> {
        user::groups(name, primary)
    }

    fn group_names(&self, member: &UserRef) -> Vec<String> {
        user::group_names(member)
    }

    fn members(&self, group: &str) -> Option<Vec<UserRef>> {
        user::members(group)
    }

    fn local_users(&self) -> Vec<String> {
        user::local_names("/etc/passwd")
    }

    fn local_groups(&self) -> Vec<String> {
        user::local_names("/etc/group")
    }
}
