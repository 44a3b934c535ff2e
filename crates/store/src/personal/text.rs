//! Finds a person in a text, and puts another name in their place.
//!
//! An address or a full name means the person wherever it stands. A user name may also be an ordinary word,
//! or the name of a job or a partition. So it counts only where the words around it show that it is a person.
//! The lists below also have the words of earlier releases, because old records still contain them.

use std::ops::Range;

use super::Person;

/// In any text, a person follows these words.
const LEADS: [&str; 17] = [
    "Made by ",
    "Given by ",
    "Announced by ",
    "with supervisor ",
    "with host ",
    "with sponsor ",
    "your supervisor, ",
    "your host, ",
    "your sponsor, ",
    "access of ",
    "request of ",
    "invitation of ",
    "suspension of ",
    "all jobs of ",
    "and bookings of ",
    "exported the data of ",
    "signs in as ",
];
/// In Rota's own sentences, a person also follows these.
const OWN_LEADS: [&str; 9] = [
    "suspended by ",
    "declined by ",
    "SSH key for ",
    "SSH keys for ",
    "the GPU hours of ",
    "ask ",
    "Ask ",
    "Next is ",
    "The next booking is for ",
];
/// The verbs with which Rota says what was done to a person, each with the words that follow the person.
const DONE_TO: [(&str, &str); 9] = [
    ("granted ", " access "),
    ("gave ", " access "),
    ("suspended ", ""),
    ("invited ", " "),
    ("made ", " an administrator"),
    ("made ", " a manager"),
    ("put ", " in account "),
    ("gave ", " the address "),
    ("linked ", " to the identity "),
];
/// What comes before a clause of Rota's, unless the clause begins the text.
const CLAUSE_STARTS: [&str; 4] = ["\n", ": ", ", that ", model::AuditRecord::IN_SLURM];
/// A clause of Rota's that goes on like this begins with a person. Two spaces end a cell of a table.
const PREDICATES: [&str; 17] = [
    " may have ",
    " has ",
    " is in account ",
    " is not in account ",
    " is no longer ",
    " is on ",
    " is using ",
    " added ",
    " no longer has ",
    " asks for ",
    " asked for ",
    " changed ",
    " released ",
    " invites ",
    " approved ",
    ": ",
    "  ",
];
/// More ways to go on, with which Rota tells someone of a decision against them.
const DECISIONS: [&str; 3] = [" suspended ", " declined the ", " ended the "];

/// How sure one must be that a word is the person's user name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wording {
    /// A person typed the text, so only the clearest mentions count.
    Typed,
    /// Rota wrote the text, though it may quote a job's name.
    Rotas,
    /// Every whole word counts.
    Any,
}

fn is_part_of_word(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-')
}

/// Returns whether a word goes on into these characters, as `ada` does in `ada.b` and `ada@lab`.
fn goes_on(mut characters: impl Iterator<Item = char>) -> bool {
    match characters.next() {
        Some('.' | '@' | '+') => characters.next().is_some_and(is_part_of_word),
        next => next.is_some_and(is_part_of_word),
    }
}

/// Returns the places at which `word` stands whole.
fn whole_words(text: &str, word: &str) -> Vec<Range<usize>> {
    if word.is_empty() {
        return Vec::new();
    }
    let places = text.match_indices(word).map(|(at, _)| at..at + word.len());
    places.filter(|at| !goes_on(text[..at.start].chars().rev()) && !goes_on(text[at.end..].chars())).collect()
}

/// Returns whether the text ends with the start of a command about a person, as in "run `rota people renew ".
fn ends_with_people_command(text: &str) -> bool {
    text.rsplit_once("`rota people ").is_some_and(|(_, verb)| verb.split_terminator(' ').count() == 1)
}

/// Returns whether the name between these two parts of a text is a person's.
fn is_person_between(before: &str, after: &str, wording: Wording) -> bool {
    let follows = |leads: &[&str]| leads.iter().any(|lead| before.ends_with(lead));
    let begins_clause = before.is_empty() || follows(&CLAUSE_STARTS);
    let is_in_own_sentence = || {
        (after.starts_with("'s") && !follows(&["the ", "account ", "@"]))
            || follows(&OWN_LEADS)
            || (after.starts_with('`') && ends_with_people_command(before))
            || (before.starts_with("made booking ") && follows(&[" for "]) && after.starts_with(": "))
            || DONE_TO.iter().any(|(verb, rest)| before == *verb && after.starts_with(rest))
            || (begins_clause && PREDICATES.iter().chain(&DECISIONS).any(|rest| after.starts_with(rest)))
    };
    match wording {
        Wording::Typed => follows(&LEADS),
        Wording::Rotas => follows(&LEADS) || is_in_own_sentence(),
        Wording::Any => true,
    }
}

impl Person {
    /// Returns the places at which the text names the person, in order.
    pub(super) fn places_in(&self, text: &str, wording: Wording) -> Vec<Range<usize>> {
        let is_person = |at: &Range<usize>| is_person_between(&text[..at.start], &text[at.end..], wording);
        let mut places = Vec::from_iter(whole_words(text, &self.user).into_iter().filter(is_person));
        let lower_case = text.to_ascii_lowercase();
        for address in &self.addresses {
            places.extend(whole_words(&lower_case, &address.to_ascii_lowercase()));
        }
        for name in &self.full_names {
            for at in whole_words(text, name) {
                // Rota writes "Ada Lovelace (ada)". With another user name, that is someone else.
                let handle = text[at.end..].strip_prefix(" (").and_then(|rest| rest.split_once(')'));
                match handle.map(|(handle, _)| handle).filter(|handle| !handle.contains(' ')) {
                    Some(handle) if self.is_called(handle) || self.has_address(handle) => {
                        places.push(at.start..at.end + " ()".len() + handle.len());
                    }
                    None if name.contains(' ') && !self.is_start_of_anothers_name(&text[at.end..]) => {
                        places.push(at)
                    }
                    _ => {}
                }
            }
        }
        places.sort_by_key(|at| (at.start, std::cmp::Reverse(at.end)));
        places.dedup_by(|later, earlier| later.start < earlier.end);
        places
    }

    /// Returns whether a full name goes on into a longer one with another user name, as "Maria Garcia" does
    /// in "Maria Garcia Lopez (mgl)". `after` is the text that follows it.
    fn is_start_of_anothers_name(&self, after: &str) -> bool {
        let Some((more_names, rest)) = after.split_once(" (") else { return false };
        let handle = rest.split_once(')').map(|(handle, _)| handle).filter(|handle| !handle.contains(' '));
        more_names.split_whitespace().all(|word| word.starts_with(char::is_uppercase))
            && handle.is_some_and(|handle| !self.is_called(handle) && !self.has_address(handle))
    }

    pub(super) fn is_named_in(&self, text: &str, wording: Wording) -> bool {
        !self.places_in(text, wording).is_empty()
    }

    /// Returns the text with `replacement` wherever it named the person.
    pub(super) fn replace_in(&self, text: &str, wording: Wording, replacement: &str) -> String {
        let mut replaced = text.to_owned();
        for at in self.places_in(text, wording).into_iter().rev() {
            replaced.replace_range(at, replacement);
        }
        replaced
    }

    /// Returns the full name that an entry of the audit log gives the person, if it gives one.
    pub(super) fn full_name_in<'a>(&self, action: &'a str) -> Option<&'a str> {
        let (before, after) = action.split_once(&format!(" ({})", self.user))?;
        if after.starts_with(" asked for ") {
            return Some(before);
        }
        let after_verb = DONE_TO.iter().find_map(|(verb, _)| before.strip_prefix(verb));
        after_verb.or_else(|| LEADS.iter().find_map(|lead| Some(before.split_once(lead)?.1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replaced(user: &str, text: &str, wording: Wording) -> String {
        let person = Person {
            user: user.into(),
            full_names: vec!["Ada Lovelace".into()],
            addresses: vec!["ada@lab.example".into()],
            ..Person::default()
        };
        person.replace_in(text, wording, "X")
    }

    #[test]
    fn a_person_is_found_in_rotas_sentences() {
        for (text, expected) in [
            ("ended the access of Ada Lovelace (ada), whose files", "ended the access of X, whose files"),
            ("bob changed ada's booking 3", "bob changed X's booking 3"),
            ("ada changed bob's booking 3", "X changed bob's booking 3"),
            ("withdrew ruling 4, that ada may have 2 GPUs", "withdrew ruling 4, that X may have 2 GPUs"),
            (
                "granted bob access as a guest, with host ada, until",
                "granted bob access as a guest, with host X, until",
            ),
            ("Booking 3: GPU 0. Made by ada.", "Booking 3: GPU 0. Made by X."),
            ("User  GPU type\nada   a100\nbob   a100", "User  GPU type\nX   a100\nbob   a100"),
            ("made booking 3 for ada: GPU 0", "made booking 3 for X: GPU 0"),
            ("Answer to: ADA@lab.example.", "Answer to: X."),
            ("gave ada access as a guest, with sponsor bob", "gave X access as a guest, with sponsor bob"),
            ("withdrew policy change 4: ada may have 2 GPUs", "withdrew policy change 4: X may have 2 GPUs"),
            ("ada is using GPU 0 on lab without a booking", "X is using GPU 0 on lab without a booking"),
            ("ada added 1 SSH key for bob", "X added 1 SSH key for bob"),
            ("removed an SSH key for ada: laptop", "removed an SSH key for X: laptop"),
            ("Next is ada.", "Next is X."),
            ("To renew, run `rota people renew ada`", "To renew, run `rota people renew X`"),
            ("The next booking is for ada.", "The next booking is for X."),
        ] {
            assert_eq!(replaced("ada", text, Wording::Rotas), expected);
        }
    }

    #[test]
    fn words_and_other_people_are_left_alone() {
        for (user, text) in [
            ("ada", "adam's job and nevada's and ada.b's and ada-2's"),
            ("ada", "write to canada@lab.example, x.ada@lab.example or ada@lab.example.org"),
            ("ada", "suspended Ada Lovelace (ada2)"),
            ("ada", "suspended Ada Lovelace King (alk)"),
            ("test", "bob's job 7 (test) is idle. A test notice"),
            ("test", "account test has 2 shares, and @test's booking"),
            ("gpu", "in partition gpu each user may have 2 GPUs"),
            ("will", "It will be ended at 12:00."),
            ("a", "made a link that signs in as bob"),
        ] {
            assert_eq!(replaced(user, text, Wording::Rotas), text);
        }
        assert_eq!(
            replaced("gpu", "gpu has a fault: the gpu's fan", Wording::Typed),
            "gpu has a fault: the gpu's fan"
        );
        assert_eq!(replaced("ada", "with ada and adam", Wording::Any), "with X and adam");
    }
}
