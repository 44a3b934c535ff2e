//! Reads a file that was named on the command line, and keeps standard input for a job.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use model::text::size;
use model::{Failure, Kind, OrFail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::FileType;

use crate::{PROGRAM_NAME, output};

/// The most input that is kept for a job.
const MAX_JOB_INPUT_BYTES: u64 = 256 << 20;

/// Where some input comes from.
#[derive(Clone, Debug)]
pub enum Source {
    /// A file, or standard input if the path is `-`.
    File(PathBuf),
    /// The field of an API request that has this name, and its text.
    Field(&'static str, String),
}

impl From<&std::ffi::OsStr> for Source {
    fn from(path: &std::ffi::OsStr) -> Self {
        Self::File(path.into())
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            _ if self.is_standard_input() => f.write_str("standard input"),
            Self::File(path) => path.display().fmt(f),
            Self::Field(name, _) => f.write_str(name),
        }
    }
}

impl Source {
    pub fn is_standard_input(&self) -> bool {
        matches!(self, Self::File(path) if path == "-")
    }

    /// Reads all of it as text, in whatever encoding it was saved.
    pub fn read_text(&self, max_bytes: usize) -> Result<String, Failure> {
        match self {
            Self::File(path) => textfile::encoding::read_text(&read(path, max_bytes)?),
            Self::Field(_, text) => textfile::encoding::read_text(text.as_bytes()),
        }
    }
}

/// Reads a file, or standard input if the path is `-`. Fails as soon as there is more than `max_bytes`.
pub fn read(path: &Path, max_bytes: usize) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    let action = || "read the file";
    let source: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path).or_cannot(action)?) };
    source.take(max_bytes as u64 + 1).read_to_end(&mut bytes).or_cannot(action)?;
    let limit = if max_bytes >= 1 << 20 {
        format!("{} MB", max_bytes >> 20)
    } else {
        format!("{} kB", max_bytes >> 10)
    };
    if bytes.len() > max_bytes {
        Err(Failure::new(Kind::Input, format!("the file is larger than the limit of {limit}")))
    } else {
        Ok(bytes)
    }
}

/// Returns whether something is piped or redirected to this process's standard input.
pub fn is_piped() -> bool {
    let Ok(found) = rustix::fs::fstat(io::stdin()) else { return false };
    match FileType::from_raw_mode(found.st_mode) {
        FileType::RegularFile => found.st_size > 0,
        // A pipe may get its data later, unless it is empty and closed.
        FileType::Fifo | FileType::Socket => {
            rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|waiting| waiting > 0) || !has_input_within(0)
        }
        _ => false,
    }
}

/// Returns whether standard input has data, or has ended, within this many seconds.
fn has_input_within(seconds: i64) -> bool {
    let input = io::stdin();
    poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&Timespec { tv_sec: seconds, tv_nsec: 0 })) == Ok(1)
}

/// Saves a job's input in a new private file in `folder`, and returns the file's path. The input is `text`,
/// or else all of this process's standard input.
pub fn save_for_job(text: Option<&str>, folder: &Path) -> Result<PathBuf, Failure> {
    let source: Box<dyn Read> = match text {
        Some(text) => Box::new(text.as_bytes()),
        None => {
            if io::stdin().is_terminal() {
                output::message(
                    PROGRAM_NAME,
                    "reading the job's input from the terminal; press Ctrl-D to finish",
                );
            } else if !has_input_within(1) {
                output::message(
                    PROGRAM_NAME,
                    "reading the job's input from standard input; the job will be submitted when the input \
                     ends",
                );
            }
            Box::new(io::stdin())
        }
    };
    let path = folder.join(format!("input-{:016x}", fastrand::u64(..)));
    let action = || format!("save the job's input in {}", path.display());
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path).or_cannot(action)?;
    let failure = match io::copy(&mut source.take(MAX_JOB_INPUT_BYTES + 1), &mut file).or_cannot(action) {
        Ok(..=MAX_JOB_INPUT_BYTES) => return Ok(path),
        Ok(_) => Failure::new(
            Kind::Input,
            format!("the input is larger than the limit of {}", size(MAX_JOB_INPUT_BYTES)),
        )
        .hint("save the input in a file, and pass the file's name to your program"),
        Err(failure) => failure,
    };
    let _ = fs::remove_file(&path);
    Err(failure)
}

/// Splits a command that was typed into a form. A `~` stands for this user's home.
pub fn split_words(line: &str) -> Result<Vec<String>, Failure> {
    textfile::shell::split_words(line, &std::env::home_dir().unwrap_or_default().to_string_lossy())
}
