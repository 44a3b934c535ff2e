//! One change to the user registry, while it is worked out. Nothing is stored until all of it is.

use std::collections::BTreeSet;
use std::sync::Arc;

use config::Settings;
use model::text::{excerpt, nearest};
use model::{AccessStage, Failure, Kind, Notice, PolicyOverride, Topic, Uid, UserRecord, UserRef, WallClock};
use provision::machine::LocalNames;
use store::{Store, StoreError, StoreResult, StoredKey};

use super::provisioning::MANAGES_SSHD;
use super::registry::RegistryParts;

/// A copy of the registry's records, with the changes that are to be stored together.
pub(super) struct Transaction<'a> {
    pub parts: &'a RegistryParts,
    pub settings: Arc<Settings>,
    pub clock: WallClock,
    /// The name of the user who makes the change.
    pub by: String,
    /// All records, as they will be after the change.
    pub records: Vec<UserRecord>,
    changed_ids: BTreeSet<u32>,
    pub added_keys: Vec<StoredKey>,
    pub removed_keys: Vec<StoredKey>,
    /// The users who lose their keys, sessions and linked identities.
    pub removed_users: Vec<Uid>,
    /// The new value of [`MANAGES_SSHD`], if the change sets it.
    pub manages_sshd: Option<bool>,
    notices: Vec<Notice>,
    audit_entries: Vec<PendingAuditEntry>,
    /// The lines of the reply to whoever asked for the change.
    pub reply_lines: Vec<Result<String, Failure>>,
    /// Each new user whom no mail can reach, after the position of their line in the reply.
    pub unreachable_users: Vec<(usize, String)>,
    pub is_dry_run: bool,
    /// Whether nothing is to be stored after all.
    pub is_aborted: bool,
    /// The names and ids that are in use on the other machines, once those have been asked.
    pub names_in_use: Option<LocalNames>,
}

struct PendingAuditEntry {
    action: String,
    reason: String,
    /// The change of policy that the entry puts in force.
    change: Option<PolicyOverride>,
}

impl<'a> Transaction<'a> {
    pub fn new(parts: &'a RegistryParts, by: &str) -> Result<Self, Failure> {
        let settings = parts.context.settings();
        let records = parts.context.store().people().map_err(StoreError::failure)?;
        Ok(Self {
            records,
            clock: settings.wall_clock(parts.context.now()),
            by: by.into(),
            parts,
            settings,
            changed_ids: BTreeSet::new(),
            added_keys: Vec::new(),
            removed_keys: Vec::new(),
            removed_users: Vec::new(),
            manages_sshd: None,
            notices: Vec::new(),
            audit_entries: Vec::new(),
            reply_lines: Vec::new(),
            unreachable_users: Vec::new(),
            is_dry_run: false,
            is_aborted: false,
            names_in_use: None,
        })
    }

    /// Returns whether there is nothing to store. Every change of keys or settings comes with an audit entry.
    pub fn is_empty(&self) -> bool {
        self.changed_ids.is_empty() && self.notices.is_empty() && self.audit_entries.is_empty()
    }

    /// Writes all changes. The caller must have begun a transaction of the store.
    pub fn save(&self, store: &Store) -> StoreResult<()> {
        for id in &self.changed_ids {
            match self.records.iter().find(|person| person.id == *id) {
                Some(person) => store.save_person(person)?,
                None => store.drop_person(*id)?,
            }
        }
        self.added_keys.iter().try_for_each(|key| store.save_key(key))?;
        self.removed_keys.iter().try_for_each(|key| store.drop_key(key))?;
        self.removed_users.iter().try_for_each(|uid| store.drop_keys_and_credentials(*uid))?;
        if let Some(manages_sshd) = &self.manages_sshd {
            store.save_setting(MANAGES_SSHD, manages_sshd)?;
        }
        for PendingAuditEntry { action, reason, change } in &self.audit_entries {
            store.save_audit_entry(context::audit::entry(
                self.clock.now,
                &self.by,
                action.clone(),
                reason,
                change.clone(),
            ))?;
        }
        self.notices.iter().try_for_each(|notice| context::notices::post(store, &self.settings, notice, None))
    }

    /// Adds or replaces a record. A record whose id is zero is new, and gets the next id.
    pub fn put(&mut self, mut person: UserRecord) {
        if person.id == 0 {
            let used_ids = self.records.iter().map(|other| other.id).chain(self.changed_ids.clone());
            person.id = used_ids.max().unwrap_or(0) + 1;
        }
        self.changed_ids.insert(person.id);
        match self.records.iter_mut().find(|other| other.id == person.id) {
            Some(old) => *old = person,
            None => self.records.push(person),
        }
    }

    pub fn delete(&mut self, id: u32) {
        self.changed_ids.insert(id);
        self.records.retain(|person| person.id != id);
    }

    /// Adds a notice. Whoever makes a change to someone else's access is not notified of it.
    pub fn post(&mut self, mut notice: Notice) {
        if notice.topic == Topic::People {
            notice.to.retain(|reader| reader.name != self.by);
        }
        self.notices.push(notice);
    }

    /// Adds an entry for the audit log. The reason may be empty.
    pub fn audit(&mut self, action: String, reason: &str) {
        self.audit_entries.push(PendingAuditEntry { action, reason: reason.into(), change: None });
    }

    /// Returns the rest of each action in the audit log that begins with these words. For something that is
    /// not there, the log tells a repeated removal from a typing error.
    pub fn logged_actions(&self, beginning: &str) -> Result<Vec<String>, Failure> {
        self.parts.context.store().logged_actions(beginning).map_err(StoreError::failure)
    }

    /// Puts a user who has no grant into an account, as `rota admin account` does.
    pub fn join_account(&mut self, user: &str, account: &str) {
        self.audit_entries.push(PendingAuditEntry {
            action: format!("put {user} in account {account}"),
            reason: "they are on the account's course list".into(),
            change: Some(PolicyOverride::Join { account: account.into(), user: user.into() }),
        });
    }

    /// Returns the number of people whose record or accounts are changed.
    pub fn changed_people(&self) -> usize {
        self.changed_ids.len() + self.audit_entries.iter().filter(|entry| entry.change.is_some()).count()
    }

    /// Finds a person by user name or e-mail address. A user who has no record gets a new one, which by
    /// itself changes nothing for them. A stranger's declined request is returned only if nobody else
    /// matches.
    pub fn find(&self, name_or_email: &str) -> Option<UserRecord> {
        let typed = name_or_email.trim();
        let recorded = |is_void| {
            self.records
                .iter()
                .find(|person| person.is_named_by(typed) && person.is_void() == is_void)
                .cloned()
        };
        recorded(false).or_else(|| Some(self.record_of(self.find_user(typed)?))).or_else(|| recorded(true))
    }

    fn record_of(&self, UserRef { uid, name }: UserRef) -> UserRecord {
        match self.records.iter().find(|person| person.uid == Some(uid) && person.user == name) {
            Some(person) => person.clone(),
            None => UserRecord { user: name, uid: Some(uid), since: self.clock.now, ..UserRecord::default() },
        }
    }

    /// Does the same as [`Self::find`], but fails with a suggestion if there is no such person.
    pub fn require(&self, name_or_email: &str) -> Result<UserRecord, Failure> {
        self.find(name_or_email).ok_or_else(|| {
            let best = nearest(name_or_email, self.records.iter().map(UserRecord::handle));
            Failure::new(Kind::NotFound, format!("there is no person called {}", excerpt(name_or_email)))
                .hint(best.map_or("run `rota people` to list everyone".into(), |best| {
                    format!("did you mean {best}?")
                }))
        })
    }

    /// Returns the Unix user with this name or e-mail address, if that is a person who can log in.
    pub fn find_user(&self, name_or_email: &str) -> Option<UserRef> {
        let Settings { notices, users, .. } = &*self.settings;
        let name = notices.user_with(name_or_email, &**users);
        let has_address = notices.address(name).is_some_and(|own| own.eq_ignore_ascii_case(name_or_email));
        if has_address && let Some(user) = users.able_to_log_in(name) {
            return Some(UserRef::from(&user));
        }
        users.able_to_log_in(name_or_email).as_ref().map(UserRef::from)
    }

    /// Fails if the person's address is someone else's. An address must lead to one person only, because
    /// links that sign in are sent to it.
    pub fn check_email_is_free(&self, person: &UserRecord) -> Result<(), Failure> {
        let is_someone_else =
            |other: UserRecord| !other.is_void() && (other.id != person.id || other.uid != person.uid);
        if self.find(&person.email).is_some_and(is_someone_else) {
            let message = format!("someone here already has the email address {}", person.email);
            let hint = format!(
                "if this is your address, sign in with a link sent by email; otherwise, ask {}",
                self.settings.people.login_policy.contact
            );
            return Err(Failure::new(Kind::Conflict, message).hint(hint));
        }
        Ok(())
    }

    /// Returns what the person is told when they are refused. For an open request, that says what it waits
    /// for.
    pub fn refusal(&self, person: &UserRecord) -> Option<Failure> {
        access::refusal(person, &self.settings, &self.clock, &self.settings.people.login_policy.contact)
    }

    /// Gives the person access, and the ids that they still lack. The reconciler then makes their user and
    /// sends their welcome.
    pub fn grant(&mut self, mut person: UserRecord) -> Result<UserRecord, Failure> {
        if person.until <= self.clock.now {
            let message = format!("the end date, {}, is in the past", self.clock.format_end(person.until));
            return Err(Failure::new(Kind::Input, message).hint("give a later end date"));
        }
        let uid = match person.uid {
            Some(uid) => uid,
            None => {
                person.is_provisioned = true;
                self.unused_uid()?
            }
        };
        person.uid = Some(uid);
        // If the user's data was erased, a record without their name has kept the uid closed until now.
        let closed = self.records.iter().find(|other| other.user == store::closed_uid_name(uid)).cloned();
        if let Some(closed) = closed.filter(|closed| closed.id != person.id) {
            person.is_provisioned |= closed.is_provisioned;
            person.first_subordinate_id = person.first_subordinate_id.or(closed.first_subordinate_id);
            self.delete(closed.id);
        } else if person.user == store::closed_uid_name(uid) {
            return Err(Failure::new(
                Kind::Input,
                format!(
                    "{} is not a user, and can't be given access: the name is a placeholder for an erased \
                     person, so that nobody else gets that person's user id (uid)",
                    person.user
                ),
            ));
        }
        person.first_subordinate_id = person.first_subordinate_id.or_else(|| self.unused_subordinate_ids());
        person.stage = AccessStage::Granted;
        person.since = self.clock.now;
        person.awaits_welcome = true;
        self.audit(format!("gave {} access {}", person.display_name(), self.describe(&person)), "");
        self.store_keys(&UserRef { uid, name: person.user.clone() }, std::mem::take(&mut person.keys));
        self.put(person.clone());
        Ok(person)
    }
}
