//! Errors as users see them: what failed, on what, and what to try.

use std::error::Error;
use std::fmt::{self, Display};
use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The kinds of failure that callers act on. Slurm's commands turn each kind into Slurm's own phrase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A value, a file or a message cannot be read.
    #[serde(rename = "input")]
    Input,
    #[serde(rename = "partition")]
    Partition,
    /// The partition is for other users.
    #[serde(rename = "not_allowed")]
    NotAllowed,
    #[serde(rename = "account")]
    Account,
    #[serde(rename = "time_limit")]
    TimeLimit,
    #[serde(rename = "cpus")]
    Cpus,
    /// The machine does not have the requested GPUs or memory.
    #[serde(rename = "resources")]
    Resources,
    #[serde(rename = "node_name")]
    NodeName,
    #[serde(rename = "node_count")]
    NodeCount,
    #[serde(rename = "feature")]
    Feature,
    #[serde(rename = "array")]
    Array,
    #[serde(rename = "dependency")]
    Dependency,
    /// A file or a page does not exist.
    #[serde(rename = "not_found")]
    NotFound,
    #[serde(rename = "no_such_job")]
    NoSuchJob,
    #[serde(rename = "already_ended")]
    AlreadyEnded,
    #[serde(rename = "not_pending")]
    NotPending,
    #[serde(rename = "not_suspended")]
    NotSuspended,
    #[serde(rename = "already_suspended")]
    AlreadySuspended,
    #[serde(rename = "not_running")]
    NotRunning,
    #[serde(rename = "cannot_requeue")]
    CannotRequeue,
    #[serde(rename = "busy")]
    Busy,
    #[serde(rename = "no_such_booking")]
    NoSuchBooking,
    /// A job names a booking that is not its owner's.
    #[serde(rename = "not_holder")]
    NotHolder,
    /// Someone else has what a booking requests.
    #[serde(rename = "clash")]
    Conflict,
    #[serde(rename = "house_rule")]
    HouseRule,
    /// The request is for more than the site allows this user.
    #[serde(rename = "limit")]
    Limit,
    /// The caller is not permitted to do this.
    #[serde(rename = "denied")]
    Denied,
    /// The person has no access to the site, or no longer has.
    #[serde(rename = "no_access")]
    NoAccess,
    #[serde(rename = "unsupported")]
    Unsupported,
    /// The request was never received, so it is safe to repeat.
    #[serde(rename = "unreachable")]
    Unreachable,
    /// The request was sent but not answered. Check what happened before repeating it.
    #[serde(rename = "outcome_unknown")]
    OutcomeUnknown,
    /// A disk, the kernel or another program failed.
    #[serde(rename = "system")]
    System,
}

/// An error in words that a user can read. Two failures are equal if a user could not tell them apart.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    #[serde(rename = "kind")]
    pub kind: Kind,
    #[serde(rename = "message")]
    pub message: String,
    /// What the user could try, with one suggestion on each line.
    #[serde(rename = "hint")]
    pub hint: Option<String>,
    /// The error that caused this failure. It is not serialized, so other processes never see it.
    #[serde(skip)]
    pub source: Option<Arc<dyn Error + Send + Sync>>,
}

impl Failure {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None, source: None }
    }

    /// Sets what the user could try.
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Adds a line to the hint.
    pub fn add_hint(self, line: String) -> Self {
        let hint = crate::text::join(self.hint.iter().chain([&line]), "\n");
        self.hint(hint)
    }

    /// Records the error that caused this failure, and leaves the message as it is.
    pub fn caused_by(self, source: impl Error + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(source)), ..self }
    }

    /// Returns the nearest error of type `E` in the chain of causes.
    pub fn find_source<E: Error + 'static>(&self) -> Option<&E> {
        std::iter::successors(Error::source(self), |&error| error.source())
            .find_map(|error| error.downcast_ref())
    }

    /// Returns the kind of the [`io::Error`] that caused this failure, if one did. The `Errno` types of nix
    /// and rustix are not `io::Error`s; use [`Self::find_source`] for them.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        self.find_source().map(io::Error::kind)
    }

    /// Returns whether the request got no answer at all, as opposed to a refusal.
    pub fn is_unanswered(&self) -> bool {
        matches!(self.kind, Kind::Unreachable | Kind::OutcomeUnknown)
    }

    /// Starts the message with the place or the step in which the failure happened.
    pub fn at(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl PartialEq for Failure {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.message == other.message && self.hint == other.hint
    }
}

impl Eq for Failure {}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(hint) = &self.hint {
            write!(f, " ({})", hint.replace('\n', "; "))?;
        }
        Ok(())
    }
}

impl Error for Failure {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

/// Turns an error of the system or of a library into a [`Failure`] that names the step that failed.
pub trait OrFail<T> {
    /// Gives an error the message "cannot `action`: error", and keeps the error as the failure's source.
    fn or_cannot<A: Display>(self, action: impl FnOnce() -> A) -> Result<T, Failure>;
}

impl<T, E: Error + Send + Sync + 'static> OrFail<T> for Result<T, E> {
    fn or_cannot<A: Display>(self, action: impl FnOnce() -> A) -> Result<T, Failure> {
        self.map_err(|error| {
            let message = format!("cannot {}: {}", action(), describe_for_users(&error));
            Failure::new(Kind::System, message).caused_by(error)
        })
    }
}

/// Returns the error's text up to the "(os error 2)" that the standard library adds. Only the message lacks
/// the number; the source keeps it.
///
/// This works on the text because libraries such as tempfile quote an OS error without exposing it.
fn describe_for_users(error: &dyn Error) -> String {
    let mut text = error.to_string();
    if let Some(end) = text.find(" (os error ") {
        text.truncate(end);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENOENT: i32 = 2;

    fn missing_file() -> Failure {
        Err::<(), _>(io::Error::from_raw_os_error(ENOENT)).or_cannot(|| "read notes").unwrap_err()
    }

    #[test]
    fn a_failure_keeps_its_cause_through_copies_and_other_failures() {
        assert_eq!(missing_file().to_string(), "cannot read notes: No such file or directory");
        let outer = Err::<(), _>(missing_file().at("node1")).or_cannot(|| "start").unwrap_err();
        assert_eq!(outer.clone().io_kind(), Some(io::ErrorKind::NotFound));
        assert_eq!(outer.find_source().and_then(io::Error::raw_os_error), Some(ENOENT));
    }

    #[test]
    fn the_cause_is_neither_sent_nor_compared() {
        let sent = serde_json::to_string(&missing_file()).unwrap();
        assert_eq!(
            sent,
            r#"{"kind":"system","message":"cannot read notes: No such file or directory","hint":null}"#
        );
        let received: Failure = serde_json::from_str(&sent).unwrap();
        assert_eq!(received, missing_file());
        assert_eq!(received.io_kind(), None);
    }
}
