//! The tasks that read and save a text file for the portal's editor.
//!
//! A browser turns every line end into a line feed, and knows only Unicode. So a file can be edited only if
//! saving it unchanged would give the same bytes.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use model::{Failure, Kind};
use views::json::{FileText, SavedText};
use views::request::{ReadFile, ReadText, WriteText};

use crate::files::{explain, open_file, resolve};

const MAX_BYTES: usize = 1 << 20;
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// What a file has that the editor doesn't show, and that saving puts back.
#[derive(Default)]
struct Style {
    has_byte_order_mark: bool,
    has_windows_line_ends: bool,
}

impl Style {
    fn of(saved: &[u8]) -> Self {
        Self {
            has_byte_order_mark: saved.starts_with(BYTE_ORDER_MARK.as_bytes()),
            has_windows_line_ends: saved.contains(&b'\r'),
        }
    }

    fn encode(&self, text: &str) -> Vec<u8> {
        let mark = if self.has_byte_order_mark { BYTE_ORDER_MARK } else { "" };
        let line_end = if self.has_windows_line_ends { "\r\n" } else { "\n" };
        format!("{mark}{}", with_line_feeds(text).replace('\n', line_end)).into_bytes()
    }
}

fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

fn version_of(saved: &[u8]) -> String {
    let mut hasher = DefaultHasher::new();
    saved.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// Reads up to one byte more than [`MAX_BYTES`].
fn read_start(path: &str) -> Result<Vec<u8>, Failure> {
    let mut saved = Vec::new();
    let file = open_file(&ReadFile { path: path.into() })?;
    explain(file.take(MAX_BYTES as u64 + 1).read_to_end(&mut saved), "read", Path::new(path))?;
    Ok(saved)
}

pub fn read_text(request: ReadText) -> Result<FileText, Failure> {
    let saved = read_start(&request.path)?;
    let Ok(decoded) = textfile::encoding::normalize(&saved) else {
        return Ok(FileText {
            text: None,
            version: None,
            note: Some("This is not a text file, so it can't be shown.".into()),
        });
    };
    let exact = String::from_utf8_lossy(&saved);
    let exact = with_line_feeds(exact.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&exact));
    let obstacle = if saved.len() > MAX_BYTES {
        "This file is too large to edit here. Only the first 1M is shown."
    } else if Style::of(&saved).encode(&exact) != saved {
        "This file can't be edited here, because it is not in UTF-8 or has mixed line endings."
    } else if File::options().append(true).open(resolve(&request.path)).is_err() {
        "You do not have permission to change this file."
    } else {
        return Ok(FileText { text: Some(exact), version: Some(version_of(&saved)), note: None });
    };
    let text = String::from_utf8_lossy(&decoded.bytes).into();
    Ok(FileText { text: Some(text), version: None, note: Some(obstacle.into()) })
}

/// Saves a file, unless it has changed since it was read. It is written in place, so that it keeps its owner,
/// its permissions and its links.
pub fn write_text(request: WriteText) -> Result<SavedText, Failure> {
    let path = resolve(&request.path);
    let conflict = |problem: &str, hint: &str| {
        Err(Failure::new(Kind::Conflict, format!("{} {problem}", request.path)).hint(hint))
    };
    let style = match &request.version {
        None if path.symlink_metadata().is_ok() => {
            return conflict("already exists", "choose another name");
        }
        None => Style::default(),
        Some(version) => {
            let saved = read_start(&request.path)?;
            if version_of(&saved) != *version {
                return conflict(
                    "has changed since you opened it, so nothing was saved",
                    "copy your text, and reload the page",
                );
            }
            Style::of(&saved)
        }
    };
    let bytes = style.encode(request.content.as_deref().unwrap_or_default());
    if bytes.len() > MAX_BYTES {
        return Err(Failure::new(Kind::Input, "the text is larger than the limit of 1 MB")
            .hint("upload it as a file"));
    }
    let file = File::options().write(true).create_new(request.version.is_none()).open(&path);
    explain(file.and_then(|file| overwrite(&file, &bytes)), "write", &path)?;
    Ok(SavedText { version: version_of(&bytes) })
}

/// Replaces a file's content. The file grows first, so that a full disk leaves the old content whole.
fn overwrite(file: &File, bytes: &[u8]) -> io::Result<()> {
    let old_length = file.metadata()?.len();
    let (start, growth) = bytes.split_at(bytes.len().min(old_length as usize));
    if let Err(error) = file.write_all_at(growth, old_length).and_then(|()| file.sync_all()) {
        file.set_len(old_length)?;
        return Err(error);
    }
    file.write_all_at(start, 0)?;
    file.set_len(bytes.len() as u64)?;
    file.sync_all()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Opens a file with these bytes, and adds a line if it can be edited. Returns the bytes that are saved.
    fn with_line_added(saved: &[u8]) -> Option<Vec<u8>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, saved).unwrap();
        let path = file.path().to_string_lossy().into_owned();
        let FileText { text, version, .. } = read_text(ReadText { path: path.clone() }).unwrap();
        let request = WriteText { path, content: Some(text? + "new\n"), version: Some(version?) };
        write_text(request).unwrap();
        Some(fs::read(&file).unwrap())
    }

    #[test]
    fn saving_changes_only_what_was_typed() {
        assert_eq!(with_line_added(b"").unwrap(), b"new\n");
        assert_eq!(with_line_added("\n é\u{a0}\n".as_bytes()).unwrap(), "\n é\u{a0}\nnew\n".as_bytes());
        assert_eq!(with_line_added(b"\xef\xbb\xbfa\r\n").unwrap(), b"\xef\xbb\xbfa\r\nnew\r\n");
        let too_large = vec![b'a'; MAX_BYTES + 1];
        for saved in [&b"caf\xe9\n"[..], b"a\r\nb\n", b"a\rb", b"\xff\xfea\0", b"\x7fELF\0\0\x01", &too_large]
        {
            assert_eq!(with_line_added(saved), None);
        }
    }

    #[test]
    fn a_file_stays_the_same_file() {
        let folder = tempfile::tempdir().unwrap();
        let [file, other_name] = ["file", "link"].map(|name| folder.path().join(name));
        fs::write(&file, "a longer text").unwrap();
        fs::hard_link(&file, &other_name).unwrap();
        let path = file.to_string_lossy().into_owned();
        let version = read_text(ReadText { path: path.clone() }).unwrap().version;
        write_text(WriteText { path, content: Some("short".into()), version }).unwrap();
        assert_eq!(fs::read(other_name).unwrap(), b"short");
    }

    #[test]
    fn someone_elses_change_is_not_overwritten() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path().to_string_lossy().into_owned();
        let read = read_text(ReadText { path: path.clone() }).unwrap();
        fs::write(&file, "theirs").unwrap();
        for version in [read.version, None] {
            let refused = write_text(WriteText { path: path.clone(), content: Some("mine".into()), version });
            assert_eq!(refused.err().unwrap().kind, Kind::Conflict);
        }
        assert_eq!(fs::read(&file).unwrap(), b"theirs");
    }
}
