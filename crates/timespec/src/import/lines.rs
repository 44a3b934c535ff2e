//! Preparing a calendar's lines for the library, which silently drops what it can't read.

use model::text::excerpt;

use super::syntax;
use crate::export::escape;

/// The property that is added to an event for each of its lines that has a mistake. It holds the reason.
pub(super) const PROBLEM: &str = "X-ROTA-PROBLEM";

/// Returns the calendars' lines, unfolded and without the text around them. The error says why the file as a
/// whole can't be read.
pub(super) fn checked(text: &str) -> Result<String, String> {
    let lines = unfold(text);
    let mut open = Vec::new();
    let mut kept = String::new();
    for (number, line) in &lines {
        let line = line.trim();
        let upper = line.to_ascii_uppercase();
        match upper.split_once(':') {
            _ if open.is_empty() && upper != "BEGIN:VCALENDAR" => continue,
            Some(("BEGIN", name)) => open.push(name.to_owned()),
            Some(("END", name)) if open.pop().is_none_or(|begun| begun != name) => {
                return Err(format!("line {number}, {}, does not match the last BEGIN", excerpt(line)));
            }
            None if lines.last().is_some_and(|last| last.0 != *number) => {
                return Err(format!("line {number}, '{}', is not valid iCalendar", excerpt(line)));
            }
            _ => {}
        }
        match syntax::normalize(line) {
            Ok(None) => {}
            Ok(Some(line)) => kept.extend([&line, "\r\n"]),
            Err(why) => kept.extend([PROBLEM, ":", &escape(&format!("line {number}: {why}")), "\r\n"]),
        }
    }
    if kept.is_empty() {
        return Err("the file is not an iCalendar file: it has no BEGIN:VCALENDAR".into());
    }
    if !open.is_empty() {
        return Err("the file is incomplete: it has no END:VCALENDAR".into());
    }
    Ok(kept)
}

/// Joins each line with those that continue it, and returns it after its number.
fn unfold(text: &str) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    // Editors and mail programs add blank lines, and spaces at the ends of others.
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        match (line.strip_prefix([' ', '\t']), lines.last_mut()) {
            (Some(rest), Some((_, last))) => last.push_str(rest),
            _ => lines.push((number, line.into())),
        }
    }
    lines
}
