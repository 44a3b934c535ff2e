//! Looks up the users and groups that the configuration names.
//!
//! A name is kept as the directory spells it, so that it can be compared as text from then on. A name that
//! can't be looked up is recorded, and doesn't stop the daemon, since a directory that is down looks just
//! like a typing mistake.

use std::cell::RefCell;

use model::text::nearest;
use model::{Account, Failure, Gid, Uid, UserRef};
use toml::Spanned;

use crate::document::Document;
use crate::user_directory::UserDirectory;

/// Users and groups that the configuration names.
#[derive(Clone, Debug, Default)]
pub struct UserSet {
    /// The names of the users, and of the groups with `@` in front. A name that could not be looked up is
    /// here as it was typed.
    pub names: Vec<String>,
    pub users: Vec<Uid>,
    pub groups: Vec<Gid>,
    /// The users and the groups' members at the time when the configuration was read. They receive the
    /// notices.
    pub members: Vec<UserRef>,
}

impl UserSet {
    pub fn add(&mut self, member: UserRef) {
        if !self.users.contains(&member.uid) {
            self.names.push(member.name.clone());
            self.users.push(member.uid);
            self.members.push(member);
        }
    }
}

/// A user, or a group after `@`, that could not be looked up.
#[derive(Clone, Debug)]
pub struct UnknownName {
    pub name: String,
    /// The error to report. It is `None` where the configuration may name someone who is not a user yet.
    pub mistake: Option<Failure>,
}

impl UnknownName {
    pub(crate) fn warning(&self) -> Option<String> {
        let Failure { message, hint, .. } = self.mistake.as_ref()?;
        let problem = message.lines().next()?;
        let hint = hint.as_deref()?;
        Some(format!("{problem}, so Rota ignores this name until it can be looked up ({hint})"))
    }
}

/// Looks up names for one configuration, and collects those that it doesn't find.
pub(crate) struct NameResolver<'a> {
    pub document: &'a Document,
    pub users: &'a dyn UserDirectory,
    typed: RefCell<Vec<String>>,
    unknown: RefCell<Vec<UnknownName>>,
}

impl<'a> NameResolver<'a> {
    pub fn new(document: &'a Document, users: &'a dyn UserDirectory) -> Self {
        Self { document, users, typed: RefCell::default(), unknown: RefCell::default() }
    }

    /// Returns all the names that must exist, as they were typed, and the names that could not be looked up.
    pub fn finish(self) -> (Vec<String>, Vec<UnknownName>) {
        (self.typed.into_inner(), self.unknown.into_inner())
    }

    /// Looks up a list of users, and of groups after `@`.
    pub fn people(&self, given: &[Spanned<String>]) -> UserSet {
        let mut people = UserSet::default();
        for name in given {
            let spelling = self.look_up(name, &mut people);
            people.names.push(spelling);
        }
        let groups = people.names.iter().filter_map(|name| self.users.members(name.strip_prefix('@')?));
        people.members.extend(groups.flatten());
        people
    }

    /// Returns the directory's spelling of a user, or of a group after `@`.
    pub fn canonical_name(&self, given: &Spanned<String>) -> String {
        self.look_up(given, &mut UserSet::default())
    }

    /// Returns the directory's spelling of each name. After `@`, a name may be a group's or an account's.
    pub fn holders(&self, given: &[Spanned<String>], accounts: &[Account]) -> Vec<String> {
        let is_account =
            |name: &str| accounts.iter().any(|account| name.strip_prefix('@') == Some(&account.name));
        let spelling = |name: &Spanned<String>| {
            if is_account(name.get_ref()) { name.get_ref().clone() } else { self.canonical_name(name) }
        };
        given.iter().map(spelling).collect()
    }

    /// Returns the directory's spelling of a user who doesn't have to exist yet.
    pub fn possible_user(&self, name: &str) -> String {
        match self.users.canonical_user(name) {
            Some(member) => member.name,
            // No user will ever have such a name.
            None if name.starts_with('@') => name.into(),
            None => {
                self.unknown.borrow_mut().push(UnknownName { name: name.into(), mistake: None });
                name.into()
            }
        }
    }

    /// Adds the user or the group to `people`, and returns the directory's spelling. An unknown name is
    /// recorded, and is returned as it was typed.
    fn look_up(&self, given: &Spanned<String>, people: &mut UserSet) -> String {
        let typed = given.get_ref();
        self.typed.borrow_mut().push(typed.clone());
        match typed.strip_prefix('@') {
            Some(group) => match self.users.canonical_group(group) {
                Some((gid, name)) => {
                    people.groups.push(gid);
                    return format!("@{name}");
                }
                None => self.record_unknown(given, "group", &self.users.local_groups()),
            },
            None => match self.users.canonical_user(typed) {
                Some(member) => {
                    people.users.push(member.uid);
                    people.members.push(member.clone());
                    return member.name;
                }
                None => self.record_unknown(given, "user", &self.users.local_users()),
            },
        }
        typed.clone()
    }

    fn record_unknown(&self, given: &Spanned<String>, what: &str, local: &[String]) {
        let typed = given.get_ref();
        let name = typed.strip_prefix('@').unwrap_or(typed);
        let hint = match nearest(name, local.iter().map(String::as_str)) {
            Some(best) => format!("did you mean {best}?"),
            None => "write a user name, or @ and a group name; if the name is correct, the user directory \
                may be down"
                .into(),
        };
        let mistake = self.document.refuse(given.span(), format!("there is no {what} called {name}"), hint);
        self.unknown.borrow_mut().push(UnknownName { name: typed.clone(), mistake: Some(mistake) });
    }
}
