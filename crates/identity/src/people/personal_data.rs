//! The user registry's part in exporting and erasing a person: who is meant, and whether they have left.

use access::has_access;
use config::Settings;
use linux::threads::lock;
use model::text::excerpt;
use model::{AccessStage, Failure, Kind, Time, UserRecord};
use protocol::people::ChangeOutcome;
use provision::machine::ProvisionMode;
use store::{ERASED_PREFIX, Person};

use super::registry::{Progress, UserRegistry};
use super::transaction::Transaction;

/// The longest user name or address that is looked for.
const MAX_NAME_BYTES: usize = 320;

impl UserRegistry {
    /// Returns the names of the person with this user name or e-mail address. They need have neither a record
    /// nor a Unix user, since their jobs outlast both.
    pub fn identify(&self, name_or_email: &str) -> Result<Person, Failure> {
        let typed = name_or_email.trim();
        if typed.is_empty() || typed.len() > MAX_NAME_BYTES || typed.starts_with('@') {
            return Err(Failure::new(
                Kind::Input,
                format!("{:?} is not a user name or an email address", excerpt(typed)),
            )
            .hint("give the user name or the email address of one person"));
        }
        let transaction = Transaction::new(&self.parts, "")?;
        let Transaction { settings, records, .. } = &transaction;
        let found = transaction.find(typed).unwrap_or_else(|| unknown_person(settings, typed));
        let is_user = found.uid.is_some() || !found.is_stored();
        // A stranger may have asked for a name, or given an address, that is someone else's.
        let is_anothers = |name: &str| transaction.find(name).is_some_and(|other| other.id != found.id);
        let own_or_none =
            |name: &str| if is_user || !is_anothers(name) { name.into() } else { String::new() };
        let user: String = own_or_none(&found.user);

        let configured = settings.notices.address(&user).filter(|_| is_user && !user.is_empty());
        let mut addresses = Vec::from_iter(configured.into_iter().chain([own_or_none(&found.email)]));
        addresses.retain(|address| !address.is_empty());
        addresses.dedup();
        let is_theirs = |record: &&UserRecord| {
            record.id == found.id
                || (record.is_void() && addresses.iter().any(|address| record.is_named_by(address)))
                || (record.uid.is_some() && record.user == user)
        };
        let (own, others): (Vec<&UserRecord>, Vec<_>) = records.iter().partition(is_theirs);
        // A full name that someone else has too means this person only together with their user name.
        let full_names = own.iter().filter(|record| !record.name.is_empty()).map(|record| {
            let is_shared =
                others.iter().any(|other| other.name.contains(&record.name)) || record.user != user;
            if is_shared { record.display_name() } else { record.name.clone() }
        });
        let uid = found.uid.or_else(|| settings.users.uid_named(&user));
        Ok(Person {
            uid: uid.filter(|uid| settings.users.name_of(*uid).is_none_or(|name| name == user)),
            record_ids: own.iter().map(|record| record.id).collect(),
            full_names: full_names.collect(),
            addresses,
            user,
        })
    }

    /// Fails unless the person has left, and can't come back without a new grant.
    pub fn check_has_left(&self, person: &Person) -> Result<(), Failure> {
        let settings = self.parts.context.settings();
        let now = self.parts.context.now();
        let name = &person.user;
        if name.starts_with(ERASED_PREFIX) && settings.users.uid_named(name).is_none() {
            return Err(Failure::new(
                Kind::Input,
                format!(
                    "{name} is the made-up name that Rota gave to a person whose data is already erased, so \
                     there is nothing to erase"
                ),
            ));
        }
        let records = settings.people.registry.iter().filter(|record| person.record_ids.contains(&record.id));
        let unfinished = records.filter_map(|record| Some((record.handle(), standing(record, now)?))).next();
        let has_login = settings.users.uid_named(name).is_some_and(|uid| has_access(&settings, uid, now));
        match unfinished.or(has_login.then_some((name, "still has access"))) {
            None => Ok(()),
            Some((handle, state)) => Err(Failure::new(Kind::Conflict, format!("{handle} {state}"))
                .hint(format!("if they have left, run `rota people remove {handle}` first"))),
        }
    }

    /// Runs `erase` while nobody's access can change, and then brings the settings and the machines in line
    /// with what it has stored. Returns the problems on machines.
    pub fn while_erasing(
        &self,
        progress: Progress,
        erase: impl FnOnce(Progress) -> Result<(), Failure>,
    ) -> Result<ChangeOutcome, Failure> {
        let guard = lock(&self.transaction_lock);
        let erased = erase(progress);
        let refreshed = self.parts.settings_manager.refresh();
        drop(guard);
        erased.and(refreshed)?;
        Ok(self.reconcile_now(ProvisionMode::Incremental, progress))
    }
}

/// Returns a blank record for a name or an address that neither the registry nor the directory knows.
fn unknown_person(settings: &Settings, typed: &str) -> UserRecord {
    let user = settings.notices.user_with(typed, &*settings.users);
    let is_their_address = settings.notices.address(user).is_some_and(|own| own.eq_ignore_ascii_case(typed));
    UserRecord {
        user: if is_their_address { user } else { typed }.into(),
        email: if typed.contains('@') { typed.into() } else { String::new() },
        ..UserRecord::default()
    }
}

/// Says in what way the person has not left, or returns `None` if their record doesn't stand in the way.
fn standing(record: &UserRecord, now: Time) -> Option<&'static str> {
    match record.stage {
        AccessStage::Left(_) => None,
        _ if record.suspension.is_some() => Some("is suspended, but has not been removed"),
        AccessStage::Granted => (now < record.until).then_some("still has access"),
        AccessStage::Invited(_) => Some("has an open invitation"),
        AccessStage::Requested | AccessStage::Confirmed => Some("has an open request"),
        AccessStage::Unmanaged | AccessStage::Declined(_) => None,
    }
}
