//! Reading the small text files that people write, in whatever encoding their editor saved them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use model::text::{excerpt, size, suggest};
use model::{Failure, Kind, OrFail};
use serde::de::DeserializeOwned;
use textfile::encoding;

/// The decoded text of a file, with its path for messages.
pub struct UserFile {
    pub text: String,
    shown_path: String,
}

impl UserFile {
    /// The size limit for a file of settings. Lists of packages can be longer.
    pub const MAX_SETTINGS_BYTES: u64 = 64 << 10;

    /// Reads the file at `path`. Fails if it has more than `max_bytes`.
    pub fn open(path: &Path, max_bytes: u64) -> Result<Self, Failure> {
        Self::read(File::open(path).or_cannot(|| format!("read {}", path.display()))?, path, max_bytes)
    }

    /// Does the same as [`Self::open`] with a file that is already open.
    pub fn read(file: File, path: &Path, max_bytes: u64) -> Result<Self, Failure> {
        let mut bytes = Vec::new();
        let shown_path = path.display().to_string();
        file.take(max_bytes + 1).read_to_end(&mut bytes).or_cannot(|| format!("read {shown_path}"))?;
        if bytes.len() as u64 > max_bytes {
            return Err(Failure::new(
                Kind::Input,
                format!("{shown_path} is larger than the limit of {}", size(max_bytes)),
            ));
        }
        let text = encoding::read_text(&bytes).map_err(|failure| failure.at(&shown_path))?;
        Ok(Self { text, shown_path })
    }

    /// Parses the text as TOML. A failure quotes the line, and says how to correct it.
    pub fn toml<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        toml::from_str(&self.text).map_err(|error| {
            let at = error.span().unwrap_or_default().start;
            let (problem, expected) =
                error.message().split_once(", expected ").unwrap_or((error.message(), ""));
            let quoted = |text| str::split(text, '`').skip(1).step_by(2);
            let (_, line) = self.line(at);
            let unusual = line
                .split('#')
                .next()
                .and_then(|code| code.chars().find(|c| !c.is_ascii() && !c.is_alphanumeric()));
            let hint = match (problem.strip_prefix("unknown field"), unusual) {
                (Some(key), _) => suggest(quoted(key).next().unwrap_or_default(), quoted(expected)),
                (_, Some(unusual)) => format!(
                    "the line contains the character {unusual:?} (U+{:04X}); type the line's quotes, dashes \
                     and spaces again as plain ASCII characters",
                    unusual as u32
                ),
                _ if expected.is_empty() => "write each line like key = \"value\"".into(),
                _ => format!("expected {expected}"),
            };
            self.locate_failure(
                at,
                Failure::new(Kind::Input, problem.replace("unknown field", "unknown key")).hint(hint),
            )
        })
    }

    /// Adds the file's path, and the number and text of a line, to a failure. The line is the one that holds
    /// the byte offset `at`.
    pub fn locate_failure(&self, at: usize, failure: Failure) -> Failure {
        let (number, line) = self.line(at);
        Failure {
            message: format!("{}:{number}: {}\n  {}", self.shown_path, failure.message, excerpt(line.trim())),
            ..failure
        }
    }

    /// Returns the number and the text of the line that holds the byte offset `at`.
    fn line(&self, at: usize) -> (usize, &str) {
        let before = self.text.bytes().take(at).filter(|byte| *byte == b'\n').count();
        (before + 1, self.text.lines().nth(before).unwrap_or_default())
    }
}
