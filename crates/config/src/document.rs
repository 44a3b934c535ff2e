//! The text of a configuration file, and error messages that point at a line in it.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use model::text::{PLAIN_NAME_HINT, excerpt, is_plain_name};
use model::{Failure, Kind, OrFail};
use serde::de::DeserializeOwned;
use textfile::encoding;
use toml::Spanned;

use crate::mistakes::Mistake;

const MAX_FILE_BYTES: u64 = 4 << 20;
/// The most mistakes that one error lists.
const MAX_MISTAKES: usize = 10;

/// A configuration file's path and text. The default is an empty file with an empty path.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Document {
    pub path: PathBuf,
    text: String,
}

/// Shows only the path, because the text may hold secrets.
impl std::fmt::Debug for Document {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.fmt(f)
    }
}

impl Document {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let mut saved = Vec::new();
        let action = || format!("read the configuration {}", path.display());
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut saved))
            .or_cannot(action)?;
        if saved.len() as u64 > MAX_FILE_BYTES {
            return Err(Failure::new(
                Kind::Input,
                format!("{} is larger than the limit of {} MB", path.display(), MAX_FILE_BYTES >> 20),
            ));
        }
        let text = encoding::read_text(&saved).map_err(|failure| failure.at(path.display()))?;
        Ok(Self { path: std::path::absolute(path).or_cannot(action)?, text })
    }

    /// Parses the text. An error names the line, and suggests a correction. It also lists the later mistakes
    /// that can be found without that line.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        let error = match toml::from_str(&self.text) {
            Ok(parsed) => return Ok(parsed),
            Err(error) => error,
        };
        let mut mistakes = vec![self.explain::<T>(&error)];
        let mut rest = self.without_setting_at(&error);
        while let Some(document) = rest.filter(|_| mistakes.len() < MAX_MISTAKES) {
            // A key can be missing only because its line was taken out.
            let error = toml::from_str::<T>(&document.text).err();
            let Some(error) = error.filter(|error| !error.message().starts_with("missing field")) else {
                break;
            };
            mistakes.push(document.explain::<T>(&error));
            rest = document.without_setting_at(&error);
        }
        mistakes.sort_by_key(|(line, _)| *line);
        let (_, mut first) = mistakes.remove(0);
        for (_, later) in mistakes {
            let summary = later.message.lines().next().unwrap_or_default();
            first = first.add_hint(format!("another mistake: {summary}"));
        }
        Err(first)
    }

    /// Returns the index of the line that the parser refused, and the failure that explains why.
    fn explain<T: DeserializeOwned>(&self, error: &toml::de::Error) -> (usize, Failure) {
        let span = error.span().unwrap_or_default();
        let found = self.text.get(span.clone()).unwrap_or_default();
        let mistake = Mistake { message: error.message(), text: &self.text, line: self.line(&span), found };
        let (problem, hint) = mistake.explain::<T>();
        (self.line_index(&span), self.refuse(span, problem, hint))
    }

    /// Returns a copy in which the line that the parser refused is empty. Returns `None` unless that line is
    /// a whole `key = value`, since the other lines could then change their meaning.
    fn without_setting_at(&self, error: &toml::de::Error) -> Option<Self> {
        let span = error.span()?;
        let line = self.line(&span).trim();
        if line.is_empty() || line.starts_with(['[', '#']) || toml::de::DeTable::parse(line).is_err() {
            return None;
        }
        let mut lines: Vec<&str> = self.text.lines().collect();
        lines[self.line_index(&span)] = "";
        Some(Self { path: self.path.clone(), text: lines.join("\n") })
    }

    /// Makes the failure for a mistake at `span`. Its message quotes the line.
    pub fn refuse(
        &self,
        span: Range<usize>,
        problem: impl std::fmt::Display,
        hint: impl Into<String>,
    ) -> Failure {
        let line = excerpt(self.line(&span).trim());
        Failure::new(Kind::Input, format!("{}: {problem}\n  {line}", self.location(&span))).hint(hint)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the value, or fails if it can't be used as a name.
    pub fn plain_name(&self, given: &Spanned<String>) -> Result<String, Failure> {
        let name = given.get_ref();
        if !is_plain_name(name) {
            return Err(self.refuse(given.span(), format!("{name:?} is not a valid name"), PLAIN_NAME_HINT));
        }
        Ok(name.clone())
    }

    /// Returns the value, or `default` if there is none. It fails unless the value is between 1 and `max`.
    pub fn bounded(&self, given: Option<&Spanned<u32>>, default: u32, max: u32) -> Result<u32, Failure> {
        let Some(given) = given else { return Ok(default) };
        if !(1..=max).contains(given.get_ref()) {
            let problem = format!("the value must be between 1 and {max}");
            return Err(self.refuse(
                given.span(),
                problem,
                format!("remove the key to use the default, {default}"),
            ));
        }
        Ok(*given.get_ref())
    }

    /// Reads a text file that the configuration names, such as a password or a certificate.
    pub fn read_file(&self, path: &Spanned<PathBuf>) -> Result<String, Failure> {
        match Self::open(&self.resolve(path.get_ref())) {
            Ok(file) => Ok(file.text),
            Err(failure) => Err(self.refuse(
                path.span(),
                failure.message.replace("the configuration ", ""),
                "give the path of a file that only the daemon's user can read",
            )),
        }
    }

    /// Resolves a path from the configuration. A relative path starts at the file's folder.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("/")).join(path)
    }

    /// Returns the file and the line number of `span`, such as "/etc/rota/rota.toml:12".
    pub fn location(&self, span: &Range<usize>) -> String {
        format!("{}:{}", self.path.display(), self.line_index(span) + 1)
    }

    fn line(&self, span: &Range<usize>) -> &str {
        self.text.lines().nth(self.line_index(span)).unwrap_or_default()
    }

    fn line_index(&self, span: &Range<usize>) -> usize {
        self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sections::Config;

    #[test]
    fn several_mistakes_are_listed_in_the_order_of_the_file() {
        let text = "nmae = 'lab'\n[guard]\nmode = 'fense'\n[bookings]\nlongest = 3\n".into();
        let failure = Document { path: "rota.toml".into(), text }.parse::<Config>().err().unwrap();
        assert!(failure.message.starts_with("rota.toml:1: unknown key `nmae`"), "{failure}");
        let hint = failure.hint.unwrap();
        let later = Vec::from_iter(hint.lines().filter_map(|line| line.strip_prefix("another mistake: ")));
        assert!(
            later.len() == 2
                && later[0].starts_with("rota.toml:3: ")
                && later[1].starts_with("rota.toml:5: "),
            "{hint}"
        );
    }
}
