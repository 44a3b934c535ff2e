//! The name and the ids of a Unix user that Rota is to make.

use std::path::Path;

use config::{LAST_UID, UnknownName, UserSource};
use model::text::excerpt;
use model::{Failure, Gid, Kind, Uid, UserRecord};
use provision::machine::{LocalNames, SUBORDINATE_ID_COUNT};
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
            return Err(Failure::new(Kind::NotFound, message)
                .hint("at this site all users come from the user directory, so add the user there first"));
        }
        if settings.is_demo() {
            return Err(Failure::new(Kind::Unsupported, "the demo does not create Unix users"));
        }
        if !settings.users.is_daemon_root() {
            return Err(Failure::new(
                Kind::Unsupported,
                "the Rota daemon can't create Unix users, because it does not run as root",
            ));
        }
        names::check_user(name)?;
        let is_configured =
            settings.site.accounts_of(name).next().is_some() || settings.notices.addresses.contains_key(name);
        if self.is_name_taken(person) || (is_configured && !is_administrators_choice) {
            return Err(names::name_taken(name));
        }
        Ok(())
    }

    /// Returns whether something has the person's user name, has had it, or would give rights to it.
    fn is_name_taken(&mut self, person: &UserRecord) -> bool {
        let name = &person.user;
        let settings = self.settings.clone();
        let has_name = |other: &UserRecord| other.id != person.id && other.user == *name && !other.is_void();
        let exists = |path: &Path| path.symlink_metadata().is_ok();
        let scratch = settings.site.storage.scratch().map(|pattern| pattern.replace("{user}", name));
        // The new user, or their group, would get the rights that the configuration gives to that name.
        let gives_rights = |unknown: &UnknownName| {
            unknown.mistake.is_some() && unknown.name.trim_start_matches('@').eq_ignore_ascii_case(name)
        };
        settings.users.uid_named(name).is_some()
            || name.starts_with(store::ERASED_PREFIX)
            || settings.users.gid_named(name).is_some()
            // An account's name often is, or will be, a group's name.
            || settings.site.accounts.iter().any(|account| account.name == *name)
            || self.records.iter().any(has_name)
            || exists(&settings.people.template.homes.join(name))
            || scratch.is_some_and(|path| exists(path.as_ref()))
            || settings.unknown_names.iter().any(gives_rights)
            || self.names_on_nodes().names.contains(name)
    }

    fn names_on_nodes(&mut self) -> &LocalNames {
        self.names_on_nodes.get_or_insert_with(|| self.parts.machines.names_on_nodes())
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

    /// Returns a uid that no machine uses for a user or a group. It is higher than every uid that Rota has
    /// given out, because the files of a former user may still be there.
    pub fn unused_uid(&mut self) -> Result<Uid, Failure> {
        let given_out =
            self.records.iter().filter(|person| person.is_provisioned).filter_map(|person| person.uid);
        let first = given_out.max().map_or(0, |last| last.0 + 1).max(self.settings.people.first_uid);
        let users = self.settings.users.clone();
        let on_nodes = &self.names_on_nodes().ids;
        let is_free = |id: &u32| {
            !on_nodes.contains(id)
                && users.name_of(Uid(*id)).is_none()
                && users.group_name(Gid(*id)).is_none()
        };
        (first..=LAST_UID).find(is_free).map(Uid).ok_or_else(|| {
            Failure::new(Kind::Limit, format!("there is no free uid between {first} and {LAST_UID}"))
        })
    }
}
