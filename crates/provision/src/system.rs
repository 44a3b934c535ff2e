//! Helpers for changing a machine as root: running its own programs, and showing how a file changes.

use std::sync::Mutex;
use std::time::Duration;

use linux::program::{self, Program};
use model::text::{excerpt, join};
use model::{Failure, Kind};

/// How long one of the machine's programs may take.
pub const TIMEOUT: Duration = Duration::from_secs(90);
/// The PAM file of sshd. The set-up of Slurm and the set-up of people both put lines into it.
pub const PAM: &str = "/etc/pam.d/sshd";
/// Held while [`PAM`] is read and rewritten.
pub static PAM_LOCK: Mutex<()> = Mutex::new(());

/// Returns the change from `old` to `new` as `diff -u` shows it.
pub fn diff(old: &str, new: &str) -> String {
    similar::TextDiff::from_lines(old, new)
        .unified_diff()
        .context_radius(1)
        .missing_newline_hint(false)
        .to_string()
}

/// Runs one of the machine's programs with this input, and fails unless it succeeds.
pub fn run(name: &str, arguments: &[&str], input: &str) -> Result<(), Failure> {
    output(name, arguments, input).map(drop)
}

/// Does the same as [`run`], and returns the program's output.
pub fn output(name: &str, arguments: &[&str], input: &str) -> Result<String, Failure> {
    let path = program::find(name)
        .ok_or_else(|| Failure::new(Kind::System, format!("{name} is not installed on this machine")))?;
    let mut program = Program::new(&path, arguments);
    program.process.environment.insert("PATH".into(), "/usr/sbin:/usr/bin:/sbin:/bin".into());
    let output = program.output(None, input.as_bytes(), TIMEOUT)?;
    let first_lines = join(
        output.stderr.lines().chain(output.stdout.lines()).take(3).map(|line| excerpt(line.trim())),
        "; ",
    );
    match output.status {
        Some(0) => Ok(output.stdout),
        Some(_) => {
            Err(Failure::new(Kind::System, format!("`{name} {}` failed: {first_lines}", arguments.join(" "))))
        }
        None => Err(Failure::new(Kind::System, format!("`{name} {}` did not finish", arguments.join(" ")))),
    }
}
