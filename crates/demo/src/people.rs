//! The demo's user directory: the visitor, and people who exist only here.

use config::UserDirectory;
use model::{Failure, Gid, Kind, Uid, UnixUser, UserRef};

use crate::scenario::{Scenario, VISITOR, mistake};

/// The uid of the first simulated person. It is in a range that systemd documents as unused.
const FIRST_UID: u32 = 1_900_000_000;
/// The name for a simulated person who would otherwise have the visitor's name.
const SPARE_NAME: &str = "zoe";

#[derive(Debug)]
pub struct People {
    pub visitor: UnixUser,
    /// Everyone, each with the name that the scenario uses for them.
    roles: Vec<(String, UnixUser)>,
}

impl People {
    pub fn new(scenario: &Scenario, visitor: UnixUser) -> Self {
        let cast = |(id, role): (u32, &String)| {
            let name = if *role == visitor.name { SPARE_NAME } else { role };
            let simulated = UnixUser { uid: Uid(id), name: name.into(), gid: Gid(id), group: name.into() };
            (role.clone(), if role == VISITOR { visitor.clone() } else { simulated })
        };
        let roles = (FIRST_UID..).zip(scenario.people.iter().map(|person| &person.user)).map(cast).collect();
        Self { visitor, roles }
    }

    /// Returns the user whom the scenario calls `role`.
    pub fn playing(&self, role: &str) -> Result<&UnixUser, Failure> {
        let found = self.roles.iter().find(|(own, _)| own == role);
        found.map(|(_, user)| user).ok_or_else(|| mistake(format!("nobody is called {role}")))
    }

    fn all(&self) -> impl Iterator<Item = &UnixUser> {
        self.roles.iter().map(|(_, user)| user)
    }

    fn with_uid(&self, uid: Uid) -> Option<&UnixUser> {
        self.all().find(|user| user.uid == uid)
    }
}

impl UserDirectory for People {
    fn daemon_uid(&self) -> Uid {
        self.visitor.uid
    }

    /// A demo that root runs uses none of root's powers over other users, and treats root as a person.
    fn is_daemon_root(&self) -> bool {
        false
    }

    fn owner_of_files(&self, _person: &UnixUser) -> UnixUser {
        self.visitor.clone()
    }

    fn is_system(&self, uid: Uid) -> bool {
        self.with_uid(uid).is_none()
    }

    fn uid_named(&self, name: &str) -> Option<Uid> {
        Some(self.named(name)?.uid)
    }

    fn name_of(&self, uid: Uid) -> Option<String> {
        Some(self.with_uid(uid)?.name.clone())
    }

    fn named(&self, name: &str) -> Option<UnixUser> {
        self.all().find(|user| user.name == name).cloned()
    }

    fn able_to_log_in(&self, name: &str) -> Option<UnixUser> {
        self.named(name)
    }

    fn person(&self, uid: Uid, _gid: Gid) -> Result<UnixUser, Failure> {
        self.with_uid(uid).cloned().ok_or_else(|| {
            Failure::new(Kind::Denied, format!("this is a demo, and only {} can use it", self.visitor.name))
                .hint("run `rota serve --demo` to start your own demo")
        })
    }

    fn check_account(&self, _name: &str) -> Result<(), Failure> {
        Ok(())
    }

    fn gid_named(&self, name: &str) -> Option<Gid> {
        Some(self.all().find(|user| user.group == name)?.gid)
    }

    fn group_name(&self, gid: Gid) -> Option<String> {
        Some(self.all().find(|user| user.gid == gid)?.group.clone())
    }

    fn groups(&self, _user: &str, primary: Gid) -> Result<Vec<Gid>, Failure> {
        Ok(vec![primary])
    }

    fn group_names(&self, user: &UserRef) -> Vec<String> {
        Vec::from_iter(self.with_uid(user.uid).map(|user| user.group.clone()))
    }

    fn members(&self, group: &str) -> Option<Vec<UserRef>> {
        Some(vec![self.all().find(|user| user.group == group)?.into()])
    }

    fn local_users(&self) -> Vec<String> {
        self.all().map(|user| user.name.clone()).collect()
    }

    fn local_groups(&self) -> Vec<String> {
        self.all().map(|user| user.group.clone()).collect()
    }
}
