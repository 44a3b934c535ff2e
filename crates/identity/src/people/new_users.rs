//! The name and the ids of a Unix user that Rota is to make.

use std::path::PathBuf;

use config::{LAST_UID, UnknownName, UserSource};
use model::text::excerpt;
use model::{Failure, Gid, Kind, Uid, UserRecord};
use provision::machine::{LocalNames, SUBORDINATE_ID_COUNT, owners_of_entries, parents_of_user_folders};
use user_input::names;

use super::transaction::Transaction;

impl Transaction<'_> {
    /// Fails unless a new user can have the name in the person's record. Only an administrator may choose a
    /// name to which the configuration already gives an account or an e-mail address.
    pub fn check_new_user_name(
        &mut self,
        person: &UserRecord,
        is_administrators_choice: bool,
    ) -> Result<(), Failure> {
        let name = &person.user;
        let settings = self.settings.clone();
        if settings.people.origin == UserSource::Directory {
            let message = format!("the user directory has no user called {}", excerpt(name));
            return Err(Failure::new(Kind::NotFound, message).hint(
                "all users here come from the user directory (such as LDAP), so add the user there first",
            ));
        }
        if settings.is_demo() {
            return Err(Failure::new(Kind::Unsupported, "the demo does not create Unix users"));
        }
        if !settings.users.is_daemon_root() {
            return Err(Failure::new(
                Kind::Unsupported,
                "the Rota daemon can't create Unix users, because it does not run as root",
            )
            .hint("ask an administrator to create the Unix user first, or to run the daemon as root"));
        }
        names::check_user(name)?;
        if is_administrators_choice {
            return self.check_name_is_free(person);
        }
        let is_configured =
            settings.site.accounts_of(name).next().is_some() || settings.notices.addresses.contains_key(name);
        // Only an administrator learns the cause.
        if is_configured || self.check_name_is_free(person).is_err() {
            return Err(names::name_taken(name));
        }
        Ok(())
    }

    /// Fails with the cause if something has the person's user name, has had it, or would give rights to it.
    fn check_name_is_free(&mut self, person: &UserRecord) -> Result<(), Failure> {
        let name = &person.user;
        let settings = self.settings.clone();
        let taken = |cause: &str| {
            let failure = names::name_taken(name);
            Failure { message: format!("{}, because {cause}", failure.message), ..failure }
        };
        let has_name = |other: &UserRecord| other.id != person.id && other.user == *name && !other.is_void();
        let scratch = settings.site.storage.scratch().map(|pattern| pattern.replace("{user}", name));
        let mut folders =
            [settings.people.template.homes.join(name)].into_iter().chain(scratch.map(PathBuf::from));
        // The new user, or their group, would get the rights that the configuration gives to that name.
        let gives_rights = |unknown: &UnknownName| {
            unknown.mistake.is_some() && unknown.name.trim_start_matches('@').eq_ignore_ascii_case(name)
        };
        let cause = if settings.users.uid_named(name).is_some() {
            "a Unix user has this name"
        } else if name.starts_with(store::ERASED_PREFIX) {
            "Rota uses such names for people whose data was erased"
        } else if settings.users.gid_named(name).is_some() {
            "a Unix group has this name"
        } else if settings.site.accounts.iter().any(|account| account.name == *name) {
            // An account's name often is, or will be, a group's name.
            "an account has this name"
        } else if self.records.iter().any(has_name) {
            "another person has this name, or has asked for it"
        } else if let Some(folder) = folders.find(|folder| folder.symlink_metadata().is_ok()) {
            return Err(taken(&format!("the folder {} exists", folder.display()))
                .hint("move that folder away, or choose another user name"));
        } else if settings.unknown_names.iter().any(gives_rights) {
            "the configuration gives rights to this name"
        } else if self.names_in_use().names.contains(name) {
            "a user or a group on a node has this name"
        } else {
            return Ok(());
        };
        Err(taken(cause))
    }

    /// Returns the names and ids that the nodes use, and the ids that own home or scratch folders here.
    fn names_in_use(&mut self) -> &LocalNames {
        self.names_in_use.get_or_insert_with(|| {
            let scratch = self.settings.site.storage.scratch();
            let folders = parents_of_user_folders(&self.settings.people.template.homes, scratch);
            let mut in_use = self.parts.machines.names_on_nodes();
            in_use.ids.extend(owners_of_entries(&folders));
            in_use
        })
    }

    /// Returns the first id of a range of subordinate ids that lies above the ranges of all records.
    pub fn unused_subordinate_ids(&self) -> Option<u32> {
        let ends = self
            .records
            .iter()
            .filter_map(|person| Some(person.first_subordinate_id?.saturating_add(SUBORDINATE_ID_COUNT)));
        let first = ends.fold(self.settings.people.first_subordinate_id, u32::max);
        first.checked_add(SUBORDINATE_ID_COUNT).is_some().then_some(first)
    }

    /// Returns a uid that no machine uses for a user or a group, and that owns no home or scratch folder. It
    /// is higher than every uid that Rota has given out, because the files of a former user may still be
    /// there.
    pub fn unused_uid(&mut self) -> Result<Uid, Failure> {
        let given_out =
            self.records.iter().filter(|person| person.is_provisioned).filter_map(|person| person.uid);
        let first = given_out.max().map_or(0, |last| last.0 + 1).max(self.settings.people.first_uid);
        let users = self.settings.users.clone();
        let in_use = &self.names_in_use().ids;
        let is_free = |id: &u32| {
            !in_use.contains(id) && users.name_of(Uid(*id)).is_none() && users.group_name(Gid(*id)).is_none()
        };
        (first..=LAST_UID).find(is_free).map(Uid).ok_or_else(|| {
            Failure::new(Kind::Limit, format!("there is no free uid between {first} and {LAST_UID}")).hint(
                "Rota gives out uids (user ids) only in increasing order, starting at `first_uid` under \
                 [people]; create the Unix user by hand instead",
            )
        })
    }
}
