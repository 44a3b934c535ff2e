//! Explains the TOML parser's errors in an administrator's words.

use model::text::{excerpt, join, suggest};
use serde::de::DeserializeOwned;
use toml::de::DeTable;

/// The most sections that a hint offers for a misplaced key.
const MAX_PLACES: usize = 3;

/// A mistake in a file, as the parser reported it.
pub(crate) struct Mistake<'a> {
    pub message: &'a str,
    /// The whole file.
    pub text: &'a str,
    /// The line that has the mistake.
    pub line: &'a str,
    /// The text at which the parser points.
    pub found: &'a str,
}

/// A section that a file may have.
struct Section {
    /// The section's name, such as `notices.mail`. It is empty for the top of the file.
    path: String,
    /// The name with its brackets.
    heading: String,
    keys: Vec<String>,
}

impl Mistake<'_> {
    /// Returns the problem and a hint. `T` is the type that the file was parsed into.
    pub fn explain<T: DeserializeOwned>(&self) -> (String, String) {
        let (problem, expected) = self.message.split_once(", expected ").unwrap_or((self.message, ""));
        let line = self.line.split('#').next().unwrap_or_default().trim();
        if let Some(explained) =
            wrong_heading::<T>(problem, line).or_else(|| misplaced_key::<T>(problem, expected))
        {
            return explained;
        }
        if let Some(unknown) = problem.strip_prefix("unknown ") {
            let hint = suggest(quoted(unknown).next().unwrap_or_default(), quoted(expected));
            return (problem.replace("field `", "key `").replace("variant `", "value `"), hint);
        }
        if let Some(symbol) = line.chars().find(|c| !c.is_ascii() && !c.is_alphanumeric()) {
            let code = symbol as u32;
            let hint = format!(
                "the line contains {symbol:?} (U+{code:04X}): type its quotes, dashes and spaces again as \
                 plain ASCII characters"
            );
            return (problem.into(), hint);
        }
        let (problem, hint) = if let Some(value) = self.unquoted_text(line) {
            ("this value needs quotes", format!("put quotes around it: \"{}\"", excerpt(value)))
        } else if expected == "literal string" {
            ("a value on this line needs quotes", format!("put quotes around {}", excerpt(self.found)))
        } else if expected == "a sequence" {
            ("the value must be a list", format!("write a list: [{}]", excerpt(self.found)))
        } else if self.message.contains("socket address") {
            ("the value must be an IP address and a port", address_hint(self.found))
        } else if expected.is_empty() {
            (problem, "see docs/administrators/configuration.md for every key, with examples".into())
        } else if problem.starts_with("invalid type") {
            ("the value has the wrong type", value_hint(expected))
        } else {
            (problem, value_hint(expected))
        };
        (problem.into(), hint)
    }

    /// Returns the line's value, if it is text without quotes. The parser takes such text for a bad number
    /// or a bad boolean, depending on its first letter.
    fn unquoted_text<'a>(&self, line: &'a str) -> Option<&'a str> {
        let value = line.split_once('=')?.1.trim();
        let is_text = !value.contains(['"', '\'', '[', ']', '{', '}', ','])
            && !["", "true", "false", "yes", "no"].contains(&value.to_lowercase().as_str());
        let is_invalid = |text: &str| DeTable::parse(text).is_err();
        (is_text && is_invalid(self.text) && is_invalid(&format!("key = {value}"))).then_some(value)
    }
}

fn value_hint(expected: &str) -> String {
    let expected = expected
        .replace("a nonzero u32", "u32, from 1")
        .replace("f64", "a number without quotes, such as 1.5")
        .replace("a boolean", "true or false, without quotes")
        .replace("a string", "text in quotes")
        .replace("a map", "a table, such as { name = value }");
    format!("the value should be {}", expected.replace("u32", "a whole number without quotes"))
}

fn address_hint(found: &str) -> String {
    let typed_port = found.trim_matches(['"', '\'']).rsplit(':').next();
    let port = typed_port.filter(|port| port.parse::<u16>().is_ok()).unwrap_or("PORT");
    format!(
        "write \"0.0.0.0:{port}\" to let other machines connect, or \"127.0.0.1:{port}\" for only this \
         machine"
    )
}

/// Explains a heading that has the wrong number of brackets, or lacks the first part of its name.
fn wrong_heading<T: DeserializeOwned>(problem: &str, line: &str) -> Option<(String, String)> {
    let typed = line.strip_prefix('[')?.trim_matches(['[', ']', ' ']);
    let is_meant = |section: &Section| match problem.starts_with("unknown field") {
        true => section.path.ends_with(&format!(".{typed}")),
        false => problem.starts_with("invalid type") && section.path == typed && section.heading != line,
    };
    let Section { heading, .. } = sections::<T>().into_iter().find(is_meant)?;
    Some(("this heading is not correct".into(), format!("write {heading}")))
}

/// Explains a key that is unknown in its section, but known in another. `expected` lists the keys of its
/// section.
fn misplaced_key<T: DeserializeOwned>(problem: &str, expected: &str) -> Option<(String, String)> {
    let key = quoted(problem.strip_prefix("unknown field ")?).next()?;
    let sections = sections::<T>();
    let places = sections.iter().filter(|section| section.keys.iter().any(|known| known == key));
    // The outermost sections are the likeliest: `administrators` is also a key of `[notices.mail]`.
    let depth = |section: &Section| section.path.split_terminator('.').count();
    let outermost = depth(places.clone().next()?);
    // But a table inside the present section comes first, such as `each_user` for `gpus` under `[limits]`.
    let present = sections.iter().find(|section| section.keys.iter().eq(quoted(expected)));
    let inside = present.map(|present| format!("{}.", present.path)).unwrap_or_default();
    let nested =
        places.clone().find(|section| depth(section) > outermost && section.path.starts_with(&inside));
    let likely =
        nested.into_iter().chain(places.filter(|&section| depth(section) == outermost)).take(MAX_PLACES);
    let advice = likely.map(|section| match section.path.as_str() {
        "" => "move it above the first [section]".to_string(),
        _ => format!("put it under {}", section.heading),
    });
    let hint =
        format!("{}\nor use a key of this section: {}", join(advice, ", or "), join(quoted(expected), ", "));
    Some((format!("the key `{key}` is in the wrong section"), hint))
}

/// Returns every section that `T` accepts, the outer ones first. They are found by asking the parser, whose
/// error for an unknown key lists the known keys.
fn sections<T: DeserializeOwned>() -> Vec<Section> {
    let probe = |path: &str, heading: String| {
        let error = toml::from_str::<T>(&format!("{heading}\n'?' = 0")).err()?;
        let keys = quoted(error.message().strip_prefix("unknown field `?`")?).map(String::from).collect();
        Some(Section { path: path.into(), heading, keys })
    };
    let inner = |outer: &Section, key: &str| {
        let path = if outer.path.is_empty() { key.into() } else { format!("{}.{key}", outer.path) };
        let named = format!("{path}.NAME");
        probe(&path, format!("[{path}]"))
            .or_else(|| probe(&path, format!("[[{path}]]")))
            .or_else(|| probe(&named, format!("[{named}]")))
    };
    let mut found = Vec::from_iter(probe("", String::new()));
    let mut visited = 0;
    while let Some(outer) = found.get(visited) {
        let inside = Vec::from_iter(outer.keys.iter().filter_map(|key| inner(outer, key.as_str())));
        found.extend(inside);
        visited += 1;
    }
    found
}

/// Returns the words between backticks.
pub(crate) fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}
