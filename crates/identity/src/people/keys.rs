//! Lists, adds and removes people's public SSH keys.

use model::text::{count, excerpt, join};
use model::{Failure, Kind, Notice, SshKey, Topic, UserRef};
use protocol::people::{KeyChange, Keyring};
use provision::machine::ProvisionMode;
use store::{StoreError, StoredKey};

use super::notices::ssh_config;
use super::registry::UserRegistry;
use super::transaction::Transaction;

const MAX_KEYS: usize = 20;

/// Fails if one person may not have this many keys.
pub(super) fn check_key_count(keys: usize) -> Result<(), Failure> {
    if keys <= MAX_KEYS {
        return Ok(());
    }
    Err(Failure::new(
        Kind::Limit,
        format!("the user would have {keys} SSH keys, and the limit is {MAX_KEYS}"),
    )
    .hint("remove some keys first; run `rota keys` to list them"))
}

pub(super) fn fingerprints(keys: &[SshKey]) -> String {
    join(keys.iter().map(|key| &key.fingerprint), ", ")
}

impl UserRegistry {
    /// Changes the owner's keys, and returns all of them once the machines that answer have the change.
    pub fn change_keys(&self, by: &str, owner: &UserRef, change: &KeyChange) -> Result<Keyring, Failure> {
        let transaction = self.commit(by, |transaction| match change {
            KeyChange::None => Ok(()),
            KeyChange::Add(text) => transaction.add_keys(owner, &self.keys_of(owner)?, text),
            KeyChange::Remove(name) => transaction.remove_key(owner, self.keys_of(owner)?, name),
        })?;
        let settings = &transaction.settings;
        let mut notes = Vec::from_iter(transaction.reply_lines.iter().flatten().cloned());
        if !transaction.is_empty()
            && !self.reconcile_now(ProvisionMode::Incremental, &mut drop).problems.is_empty()
        {
            notes.push("the change may not have reached every machine yet; Rota keeps trying".into());
        }
        let keys = Vec::from_iter(self.keys_of(owner)?.into_iter().map(|stored| (stored.key, stored.added)));
        if !keys.is_empty() && self.manages_sshd()? != Some(true) {
            notes.push(
                "these keys don't work for SSH logins until an administrator runs `sudo rota people setup`"
                    .into(),
            );
        }
        let machines = settings.people.record_of(owner.uid).map_or(&[][..], |person| &person.machines);
        let ssh_config = ssh_config(settings, &owner.name, machines);
        Ok(Keyring { keys, notes, ssh_config, opkssh: settings.people.opkssh.clone() })
    }

    fn keys_of(&self, owner: &UserRef) -> Result<Vec<StoredKey>, Failure> {
        let mut keys = self.parts.context.store().keys().map_err(StoreError::failure)?;
        keys.retain(|stored| stored.owner == *owner);
        Ok(keys)
    }
}

impl Transaction<'_> {
    /// Adds the keys in `text` that the owner does not have yet, and notifies the owner.
    fn add_keys(&mut self, owner: &UserRef, present: &[StoredKey], text: &str) -> Result<(), Failure> {
        let keys = user_input::keys::parse(text)?.into_iter();
        let (known, new): (Vec<_>, Vec<_>) =
            keys.partition(|key| present.iter().any(|stored| stored.key.data == key.data));
        check_key_count(present.len() + new.len())?;
        self.reply_lines.extend(
            known.iter().map(|key| {
                Ok(format!("the key {} was already added, so it was not changed", key.fingerprint))
            }),
        );
        self.reply_lines.extend(new.iter().map(|key| Ok(format!("added {}", key.fingerprint))));
        if !new.is_empty() {
            let body = format!(
                "{}\nIf you did not expect this change, remove the key with `rota keys`, and tell {}.",
                fingerprints(&new),
                self.settings.people.login_policy.contact
            );
            let subject = format!("{} added {} for {}", self.by, count(new.len(), "SSH key"), owner.name);
            self.post(Notice::new(self.clock.now, Topic::Personal, [owner.clone()], subject, body));
        }
        self.store_keys(owner, new);
        Ok(())
    }

    /// Adds keys that have been checked already, together with an audit entry.
    pub fn store_keys(&mut self, owner: &UserRef, keys: Vec<SshKey>) {
        if !keys.is_empty() {
            let how_many = count(keys.len(), "SSH key");
            self.audit(format!("added {how_many} for {}: {}", owner.name, fingerprints(&keys)), "");
        }
        let added = self.clock.now;
        self.added_keys.extend(keys.into_iter().map(|key| StoredKey { owner: owner.clone(), key, added }));
    }

    /// Removes the one key whose comment is `name`, or whose fingerprint starts with `name`.
    fn remove_key(&mut self, owner: &UserRef, mut keys: Vec<StoredKey>, name: &str) -> Result<(), Failure> {
        let prefix = format!("SHA256:{}", name.trim().trim_start_matches("SHA256:"));
        let is_named = |fingerprint: &str, comment: &str| {
            !name.is_empty() && (comment == name || fingerprint.starts_with(&prefix))
        };
        keys.retain(|StoredKey { key, .. }| is_named(&key.fingerprint, &key.comment));
        let action = format!("removed an SSH key for {}: ", owner.name);
        let was_removed = |logged: &String| {
            let (fingerprint, comment) = logged.split_once(' ').unwrap_or((logged, ""));
            is_named(fingerprint, comment)
        };
        // The audit log also has entries that earlier releases wrote, in other words.
        let earlier_action = format!("removed an SSH key of {}'s: ", owner.name);
        if keys.is_empty()
            && (self.logged_actions(&action)?.iter().any(was_removed)
                || self.logged_actions(&earlier_action)?.iter().any(was_removed))
        {
            self.reply_lines
                .push(Ok(format!("the key {} was already removed, so nothing was changed", excerpt(name))));
            return Ok(());
        }
        let [StoredKey { key, .. }] = &keys[..] else {
            let how_many = if keys.is_empty() { "no SSH key" } else { "more than one SSH key" };
            return Err(Failure::new(Kind::NotFound, format!("{how_many} is called {}", excerpt(name)))
                .hint("run `rota keys` to see the fingerprint of each key"));
        };
        self.reply_lines.push(Ok(format!("removed {}", key.fingerprint)));
        self.audit(format!("{action}{} {}", key.fingerprint, key.comment).trim_end().into(), "");
        self.removed_keys = keys;
        Ok(())
    }
}
