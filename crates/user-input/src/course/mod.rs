//! Parsing a course list, as a spreadsheet or a learning platform saves it.

mod columns;
mod headings;
mod table;

use model::text::count;
use model::{Failure, Kind};
use protocol::people::{ChangeOutcome, EnrolmentBatch, Newcomer};
use textfile::encoding;

use crate::names;
use columns::Layout;
use table::Table;

/// The maximum size of a course list, in bytes.
pub const MAX_BYTES: usize = 2 << 20;

/// The labels of the rows that platforms and people add above and below the students.
const FILLERS: [&str; 7] =
    ["points possible", "total", "totals", "sum", "average", "overall average", "count"];

/// The contents of a course list.
#[derive(Debug, Default)]
pub struct Course {
    /// The people, each after the number of their line.
    pub people: Vec<(usize, Newcomer)>,
    /// The lines that can't be read, each after its number. They keep everyone out, unless problems are
    /// skipped.
    pub problems: Vec<(usize, Failure)>,
    /// Notes on the columns and lines that were skipped.
    pub notes: Vec<String>,
}

fn refuse(message: impl Into<String>, hint: &str) -> Failure {
    Failure::new(Kind::Input, message).hint(hint)
}

/// Parses a course list from the bytes of its file.
pub fn parse(saved: &[u8]) -> Result<Course, Failure> {
    if saved.len() > MAX_BYTES {
        return Err(refuse(
            format!("the file is larger than the limit of {} MB", MAX_BYTES >> 20),
            "split the file into smaller files",
        ));
    }
    if saved.starts_with(b"PK\x03\x04") || saved.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err(refuse(
            "the file is a spreadsheet workbook, not a CSV file",
            "save the spreadsheet as CSV",
        ));
    }
    let no_column = || {
        refuse(
            "the file has no column of email addresses or user names",
            "export the list with email addresses, or name the column of user names `username`",
        )
    };
    let Table { titles, rows } = Table::find(&encoding::read_text(saved)?).ok_or_else(no_column)?;
    let sound = Vec::from_iter(rows.iter().filter_map(|(_, row)| row.as_deref().ok()));
    let layout = Layout::new(&titles, &sound)?;
    if !layout.names_people() && !sound.is_empty() {
        return Err(no_column());
    }
    let mut course = Course::default();
    let unused = titles.iter().enumerate().filter(|(place, title)| !title.is_empty() && !layout.uses(*place));
    let unused = Vec::from_iter(unused.map(|(_, title)| names::one_line(title, 30)).take(10));
    if !unused.is_empty() {
        course.notes.push(format!("ignoring these columns: {}", unused.join(", ")));
    }
    for (line, row) in rows {
        match row {
            Ok(cells) => course.add(line, &cells, layout.person(&cells)),
            Err(failure) => course.problems.push((line, failure)),
        }
        if course.people.len() + course.problems.len() > EnrolmentBatch::MAX_PEOPLE {
            let limit = count(EnrolmentBatch::MAX_PEOPLE, "line");
            return Err(refuse(
                format!("line {line}: you can import at most {limit} at once"),
                "split the file into smaller files",
            ));
        }
    }
    match course.problems.first() {
        _ if !course.people.is_empty() => Ok(course),
        Some((line, failure)) => Err(failure.clone().at(format_args!("line {line}"))),
        None => Err(refuse(
            "the file does not list any people",
            "each line below the header needs an email address or a user name",
        )),
    }
}

impl Course {
    fn add(&mut self, line: usize, cells: &[String], person: Newcomer) {
        let words = || names::one_line(&cells.join(" "), 60);
        let is_nothing = |text: &str| text.is_empty() || FILLERS.contains(&text.to_lowercase().as_str());
        let note = if is_test_student(&person) {
            format!("skipping line {line}, which is a test student: {}", words())
        } else if is_nothing(&person.email) && is_nothing(&person.user) {
            format!("skipping line {line}, which has no email address and no user name: {}", words())
        } else if let Some((earlier, _)) = self.people.iter().find(|(_, other)| *other == person) {
            format!("skipping line {line}, which repeats line {earlier}")
        } else {
            return self.people.push((line, person));
        };
        self.notes.push(note);
    }

    /// Returns the request that enrols these people on the terms of `batch`. It changes nothing if a line
    /// can't be read, unless problems are skipped.
    pub fn request(&self, batch: EnrolmentBatch) -> EnrolmentBatch {
        EnrolmentBatch {
            people: self.people.iter().map(|(_, person)| person.clone()).collect(),
            is_course_list: true,
            dry_run: batch.dry_run || !(self.problems.is_empty() || batch.skips_problems),
            ..batch
        }
    }

    /// Adds the lines that can't be read to the answer to [`Self::request`], and a line number to each
    /// refusal.
    pub fn complete(&self, outcome: &mut ChangeOutcome) {
        let answers = self.people.iter().map(|(line, _)| *line).zip(std::mem::take(&mut outcome.lines));
        let problems = self.problems.iter().map(|(line, failure)| (*line, Err(failure.clone())));
        let mut all = Vec::from_iter(answers.chain(problems));
        all.sort_by_key(|(line, _)| *line);
        let number = |(line, result): (usize, Result<String, Failure>)| {
            result.map_err(|failure| failure.at(format_args!("line {line}")))
        };
        outcome.lines = all.into_iter().map(number).collect();
    }
}

/// Returns whether this is the account with which a teacher sees the course as a student.
fn is_test_student(person: &Newcomer) -> bool {
    let name = person.name.to_lowercase();
    let words = Vec::from_iter(name.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()));
    let is_among = |word: &str, known: &[&str]| known.contains(&word.trim_start_matches("zz"));
    let is_pair =
        |one, other| is_among(one, &["test", "demo", "dummy", "preview"]) && is_among(other, &["student"]);
    // Canvas translates the name, but the login is always a long random number.
    let is_random = person.user.len() == 40 && person.user.bytes().all(|byte| byte.is_ascii_hexdigit());
    matches!(words[..], [one, other] if is_pair(one, other) || is_pair(other, one))
        || (is_random && person.email.is_empty())
        || person.user.ends_with("_previewuser")
}
