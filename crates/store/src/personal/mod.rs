//! All that the store holds on one person: finding it, exporting it and erasing it.
//!
//! A person is known by their user name, as in the usage totals, because uids are given out again. `tables`
//! says what is done with each table, and `text` finds a person in sentences.

mod copies;
mod erase;
mod export;
mod on_nodes;
mod records;
mod search;
mod settings;
mod tables;
#[cfg(test)]
mod tests;
mod text;

use model::{Gid, Uid, UnixUser};

pub use self::copies::old_copies;
pub use self::erase::Holdings;

/// What the names of pseudonyms and of closed uids begin with. No new user gets such a name.
pub const ERASED_PREFIX: &str = "erased-";
/// The uids of pseudonyms are above this, where no machine has users.
const PSEUDONYM_UIDS: u32 = 4_000_000_000;

/// The ways in which records name one person.
#[derive(Clone, Debug, Default)]
pub struct Person {
    /// The user name. It is empty for someone who was only invited, or who asked for another's name.
    pub user: String,
    /// The person's uid, unless it is unknown or has become someone else's.
    pub uid: Option<Uid>,
    /// The ids of the person's records in the user registry.
    pub record_ids: Vec<u32>,
    pub full_names: Vec<String>,
    pub addresses: Vec<String>,
}

impl Person {
    fn is_called(&self, name: &str) -> bool {
        !self.user.is_empty() && self.user == name
    }

    fn has_address(&self, address: &str) -> bool {
        self.addresses.iter().any(|own| own.eq_ignore_ascii_case(address))
    }
}

/// Returns the user who stands for the person who was erased with this number.
fn pseudonym(number: u32) -> UnixUser {
    let id = PSEUDONYM_UIDS + number;
    let name = format!("{ERASED_PREFIX}{number}");
    UnixUser { uid: Uid(id), gid: Gid(id), group: name.clone(), name }
}

/// Returns whether this user stands for someone who has been erased.
pub fn is_pseudonym(user: &UnixUser) -> bool {
    user.uid.0 > PSEUDONYM_UIDS && user.name.starts_with(ERASED_PREFIX)
}

/// Returns the name of the record that keeps an erased person's uid shut out, and from being given out again.
/// Nothing links that record to the person's pseudonym.
pub fn closed_uid_name(uid: Uid) -> String {
    format!("{ERASED_PREFIX}uid-{uid}")
}
