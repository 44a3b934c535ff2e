//! Choosing the columns that hold addresses, user names and names, by their headings and by their contents.

use std::collections::HashSet;

use model::text::excerpt;
use model::{Failure, Kind};
use protocol::people::Newcomer;

use super::headings::{self, Heading};
use crate::names;

/// One column of a list.
struct Column<'a> {
    place: usize,
    title: &'a str,
    heading: Option<Heading>,
    /// The cells that are not empty.
    values: Vec<&'a str>,
}

impl Column<'_> {
    fn is_mostly(&self, test: impl Fn(&str) -> bool) -> bool {
        self.values.iter().filter(|value| test(value)).count() * 2 > self.values.len()
    }

    /// Returns whether most lines have a value of their own, as they don't for a section or a teacher.
    fn is_varied(&self) -> bool {
        self.values.iter().collect::<HashSet<_>>().len() * 2 > self.values.len()
    }

    /// Returns how sure it is that the column holds the people's own addresses, if it may.
    fn rank_as_addresses(&self) -> Option<u8> {
        match self.heading {
            Some(Heading::Email) if self.values.iter().any(|value| value.contains('@')) => Some(4),
            _ if !self.is_mostly(is_address) || headings::is_about_someone_else(self.title) => None,
            Some(Heading::User | Heading::Identifier) => Some(2),
            _ if !self.is_varied() => None,
            _ if headings::mentions_mail(self.title) => Some(3),
            _ => Some(1),
        }
    }

    /// Returns whether the column has user names. A login that is an address may stand among them.
    fn has_user_names(&self) -> bool {
        let is_word = |value: &str| !value.contains(char::is_whitespace);
        let is_plain = |value: &&str| is_word(value) && !value.contains('@');
        let has_letters = || self.is_mostly(|value| value.contains(char::is_alphabetic));
        self.values.iter().any(is_plain)
            && self.is_mostly(is_word)
            && (self.heading == Some(Heading::User) || has_letters())
    }

    fn has_names(&self) -> bool {
        self.is_mostly(|value| value.contains(char::is_alphabetic) && !value.contains('@'))
    }

    /// Returns whether the contents alone look like people's names.
    fn looks_like_names(&self) -> bool {
        let is_name = |value: &str| {
            value.contains(|c: char| c.is_alphabetic() && !c.is_lowercase())
                && !value.contains(|c: char| c.is_numeric() || "@_/:".contains(c))
        };
        self.is_varied() && self.is_mostly(is_name) && !headings::is_about_someone_else(self.title)
    }
}

pub(super) fn is_address(cell: &str) -> bool {
    names::parse_email(cell).is_ok()
}

/// Returns a cell without the marks that programs and people add to it.
pub(super) fn value(cell: &str) -> &str {
    const NOTHING: [&str; 9] = ["-", "--", "–", "—", "_", "?", "n/a", "#n/a", "null"];
    if NOTHING.iter().any(|nothing| nothing.eq_ignore_ascii_case(cell)) {
        return "";
    }
    // Spreadsheets mark text with an apostrophe, and Brightspace marks it with a number sign.
    cell.strip_prefix(['\'', '#']).unwrap_or(cell)
}

/// The places of the columns that are used.
pub(super) struct Layout {
    email: Option<usize>,
    user: Option<usize>,
    given_name: Option<usize>,
    /// The family name, or the whole name if there is no column of given names.
    name: Option<usize>,
}

impl Layout {
    /// Judges the columns of a list. A list with no heading has empty titles.
    pub fn new(titles: &[String], rows: &[&[String]]) -> Result<Self, Failure> {
        let mut columns = Vec::from_iter(titles.iter().enumerate().map(|(place, title)| Column {
            place,
            title,
            heading: Heading::of(title),
            values: Vec::new(),
        }));
        for row in rows {
            for (column, cell) in columns.iter_mut().zip(*row) {
                column.values.extend(Some(value(cell)).filter(|value| !value.is_empty()));
            }
        }
        let headed = |heading| columns.iter().filter(move |column| column.heading == Some(heading));

        let best = columns.iter().filter_map(Column::rank_as_addresses).max();
        let email =
            only(columns.iter().filter(|column| best.is_some() && column.rank_as_addresses() == best))?;
        let logins = if headed(Heading::User).next().is_some() { Heading::User } else { Heading::Identifier };
        let user = only(headed(logins).filter(|column| column.has_user_names()))?;
        // With nothing else to go by, each line is checked as an address.
        let is_last_resort = |column: &&Column| {
            column.heading == Some(Heading::Email) || (columns.len() == 1 && column.heading.is_none())
        };
        let last_resort = columns.iter().find(is_last_resort).filter(|_| user.is_none());
        let email = email.or(last_resort.map(|column| column.place));

        let named = |heading| headed(heading).find(|column| column.has_names()).map(|column| column.place);
        let (given_name, name) = match [Heading::GivenName, Heading::FamilyName, Heading::Name].map(named) {
            // Beside one part of the name, "Name" means the other part.
            [given @ Some(_), family, name] => (given, family.or(name)),
            [None, family @ Some(_), name] => (name, family),
            [None, None, name @ Some(_)] => (None, name),
            [None, None, None] => guess_names(&columns, email, user),
        };
        Ok(Self { email, user, given_name, name })
    }

    pub fn uses(&self, place: usize) -> bool {
        [self.email, self.user, self.given_name, self.name].contains(&Some(place))
    }

    pub fn names_people(&self) -> bool {
        self.email.is_some() || self.user.is_some()
    }

    pub fn person(&self, cells: &[String]) -> Newcomer {
        let cell =
            |place: Option<usize>| place.and_then(|place| cells.get(place)).map_or("", |cell| value(cell));
        let (given, rest) = (cell(self.given_name), cell(self.name));
        let is_whole = given.ends_with(&format!(" {rest}")) && given.split(' ').count() > 1;
        let name = names::full_name(&if is_whole { given.into() } else { format!("{given} {rest}") });
        let (email, user) = match (cell(self.email), cell(self.user)) {
            ("", login) if login.contains('@') => (login, ""),
            (email, login) if login.contains('@') || login == email => (email, ""),
            both => both,
        };
        let email = names::parse_email(email).unwrap_or(email.into());
        // A column of logins may be the column of addresses too.
        match self.email == self.user && !email.contains('@') {
            true => Newcomer { user: email.to_lowercase(), name, email: String::new() },
            false => Newcomer { user: user.to_lowercase(), name, email },
        }
    }
}

/// Returns the place of the one column that has a meaning. Several are refused, unless they are copies.
fn only<'a>(mut columns: impl Iterator<Item = &'a Column<'a>>) -> Result<Option<usize>, Failure> {
    let Some(first) = columns.next() else { return Ok(None) };
    let Some(other) = columns.find(|other| other.values != first.values) else {
        return Ok(Some(first.place));
    };
    let [one, other] = [first, other].map(|column| match column.title {
        "" => (column.place + 1).to_string(),
        title => excerpt(title).into(),
    });
    Err(Failure::new(
        Kind::Input,
        format!("cannot tell whether to use the column {one} or the column {other}"),
    )
    .hint(
        "change the heading of the correct column to \"email\" or \"username\", and rename or delete the \
        other column",
    ))
}

/// Returns the places of the two parts of the name, or of the whole name, when no heading is known for them.
fn guess_names(
    columns: &[Column],
    email: Option<usize>,
    user: Option<usize>,
) -> (Option<usize>, Option<usize>) {
    // Where the headings are understood, a column after the address is more likely a group or a town.
    let is_understood = columns.iter().any(|column| column.heading.is_some());
    let end = if is_understood { email.max(user).unwrap_or(0) } else { columns.len() };
    let is_free = |column: &&Column| ![email, user].contains(&Some(column.place));
    let mut candidates = columns[..end].iter().filter(is_free).filter(|column| column.looks_like_names());
    match (candidates.next(), candidates.next()) {
        (Some(first), Some(second))
            if second.place == first.place + 1 && first.is_mostly(|value| !value.contains(' ')) =>
        {
            (Some(first.place), Some(second.place))
        }
        (first, _) => (None, first.map(|column| column.place)),
    }
}
