//! Writes data to standard output, and everything else to standard error.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anstyle::Style;
use model::text::printable;
use model::{Failure, Kind, Time, WallClock};
use slurm_compat::SlurmTimeFormat;
use unicode_width::UnicodeWidthStr;

/// The exit status that a shell reports for a command that SIGPIPE ended.
const BROKEN_PIPE: i32 = 141;

static HAS_WRITTEN_DATA: AtomicBool = AtomicBool::new(false);

pub fn now() -> Time {
    Time::from(std::time::SystemTime::now())
}

/// Returns the wall clock of this machine's time zone.
pub fn clock() -> WallClock {
    WallClock::local(now())
}

/// Returns Slurm's standard time format in this machine's time zone.
pub fn time_format() -> SlurmTimeFormat {
    SlurmTimeFormat::local(now())
}

/// Writes to standard output and flushes. If the reader has gone, as after `| head`, the process ends
/// quietly.
pub fn data(bytes: impl AsRef<[u8]>) {
    HAS_WRITTEN_DATA.store(true, Ordering::Relaxed);
    let mut stdout = io::stdout().lock();
    if let Err(error) = stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        if error.kind() == ErrorKind::BrokenPipe {
            std::process::exit(BROKEN_PIPE);
        }
        message("rota", format_args!("error: cannot write the output: {error}"));
        std::process::exit(1);
    }
}

/// Writes a line to standard output.
pub fn line(text: impl Display) {
    data(format!("{text}\n"));
}

pub fn json(value: &impl serde::Serialize) {
    line(format_args!("{:#}", views::json::to_value(value)));
}

/// Writes a failure to standard output as JSON, unless the command has written its answer there already.
pub fn json_failure(failure: &Failure) {
    if !HAS_WRITTEN_DATA.load(Ordering::Relaxed) {
        json(&views::json::ErrorResponse { error: failure.clone().into() });
    }
}

/// Writes a message to standard error, after the program's name. It may quote other people's text, so control
/// characters are replaced.
pub fn message(program_name: &str, message: impl Display) {
    let lines: Vec<String> =
        message.to_string().split('\n').map(|line| printable(&line.replace('\t', " ")).into()).collect();
    to_stderr(format!("{program_name}: {}\n", lines.join("\n")));
}

/// Writes bytes to standard error unchanged. A failure is ignored, since there is nowhere left to report it.
pub fn to_stderr(bytes: impl AsRef<[u8]>) {
    let _ = io::stderr().write_all(bytes.as_ref());
}

/// Writes each warning to standard error.
pub fn warn(program_name: &str, warnings: impl IntoIterator<Item = impl Display>) {
    for warning in warnings {
        message(program_name, format_args!("warning: {warning}"));
    }
}

/// Writes an error and its hints to standard error.
pub fn failure(program_name: &str, failure: &Failure) {
    message(program_name, format_args!("error: {}", failure.message));
    for hint in failure.hint.iter().flat_map(|hints| hints.lines()) {
        message(program_name, format_args!("hint: {hint}"));
    }
}

/// Asks the user a question, unless `--yes` was typed. Fails on any answer but yes.
pub fn confirm(yes: bool, question: &str) -> Result<(), Failure> {
    if yes {
        return Ok(());
    }
    if !io::stdin().is_terminal() {
        return Err(Failure::new(
            Kind::Input,
            "nothing was changed, because this command needs your confirmation and is not running in a \
             terminal",
        )
        .hint("add --yes to confirm"));
    }
    to_stderr(format!("{} [y/N] ", printable(question)));
    let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Failure::new(Kind::Input, "nothing was changed")),
    }
}

/// The progress of long work. On a terminal it is one line that is redrawn, and elsewhere a new line now and
/// then.
pub struct Progress {
    program_name: &'static str,
    shown_at: Instant,
    is_drawn: bool,
}

impl Progress {
    pub fn new(program_name: &'static str) -> Self {
        Self { program_name, shown_at: Instant::now(), is_drawn: false }
    }

    /// Shows the progress, unless it was shown only a moment ago.
    pub fn update(&mut self, text: impl FnOnce() -> String) {
        match (self.shown_at.elapsed(), io::stderr().is_terminal()) {
            (since, true) if since > Duration::from_millis(250) => {
                to_stderr(format!("\r\x1b[K{}: {}", self.program_name, printable(&text())));
                self.is_drawn = true;
            }
            (since, false) if since > Duration::from_secs(10) => message(self.program_name, text()),
            _ => return,
        }
        self.shown_at = Instant::now();
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_drawn {
            to_stderr("\r\x1b[K");
        }
    }
}

/// Formats a path with `~` in place of the user's home.
pub fn abbreviate_home(path: &Path) -> String {
    let below = std::env::home_dir()
        .filter(|home| home.parent().is_some())
        .and_then(|home| path.strip_prefix(home).ok());
    below.map_or(path.display().to_string(), |below| format!("~/{}", below.display()))
}

/// Removes the complete lines from `bytes`, and returns them with `label` before each. With `last`, an
/// unfinished line is taken too.
pub fn take_lines(bytes: &mut Vec<u8>, label: &str, last: bool) -> Vec<u8> {
    /// A line with no end is passed on in pieces of this size.
    const MAX_LINE_BYTES: usize = 1 << 20;
    // Progress bars end their lines with a carriage return.
    let whole = bytes.iter().rposition(|&byte| byte == b'\n' || (byte == b'\r' && label.is_empty()));
    let end = if last || bytes.len() > MAX_LINE_BYTES { bytes.len() } else { whole.map_or(0, |at| at + 1) };
    let mut labelled = Vec::new();
    for line in bytes[..end].split_inclusive(|&byte| byte == b'\n') {
        labelled.extend(label.as_bytes().iter().chain(line));
        labelled.extend((!label.is_empty() && !line.ends_with(b"\n")).then_some(b'\n'));
    }
    bytes.drain(..end);
    labelled
}

/// The size of standard output, and whether it takes colours.
#[derive(Clone, Copy)]
pub struct Screen {
    pub rows: usize,
    pub columns: usize,
    has_colour: bool,
}

impl Screen {
    pub fn of_stdout() -> Self {
        let size = rustix::termios::tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_col > 0);
        let (rows, columns) = size.map_or((24, 80), |size| (size.ws_row.into(), size.ws_col.into()));
        let is_plain = std::env::var_os("NO_COLOR").is_some_and(|set| !set.is_empty())
            || std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self { rows, columns, has_colour: io::stdout().is_terminal() && !is_plain }
    }

    pub fn without_colour(self) -> Self {
        Self { has_colour: false, ..self }
    }

    /// Returns the text in this style, or plain if the screen takes no colours.
    pub fn paint(self, style: Style, text: &str) -> String {
        if self.has_colour { format!("{style}{text}{style:#}") } else { text.into() }
    }
}

/// Formats a table with a row of headings.
pub fn table_with_heading<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    table(&[heading.map(String::from).to_vec()].into_iter().chain(rows).collect::<Vec<_>>())
}

/// Formats rows as a table in which each column is as wide as its widest cell.
pub fn table(rows: &[Vec<String>]) -> String {
    let cells = |row: &Vec<String>| row.iter().map(|cell| printable(cell).into_owned()).collect::<Vec<_>>();
    let rows: Vec<Vec<String>> = rows.iter().map(cells).collect();
    let columns = 0..rows.iter().map(Vec::len).max().unwrap_or(0);
    let widths: Vec<usize> = columns
        .map(|column| rows.iter().filter_map(|row| Some(row.get(column)?.width())).max().unwrap_or(0))
        .collect();
    let padded = |(cell, width): (&String, &usize)| format!("{cell}{}", " ".repeat(width - cell.width() + 2));
    rows.iter()
        .map(|row| row.iter().zip(&widths).map(padded).collect::<String>().trim_end().to_owned() + "\n")
        .collect()
}
