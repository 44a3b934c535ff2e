//! What a user is told when something fails: what, on what, and what to try.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// The distinctions that callers act on. Slurm's commands turn each into Slurm's phrase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A value, file or message that can't be read.
    Input,
    Partition,
    /// A partition that is for others.
    NotAllowed,
    Account,
    TimeLimit,
    Cpus,
    /// GPUs or memory that the machine doesn't have.
    Resources,
    NodeName,
    NodeCount,
    Feature,
    Array,
    Dependency,
    /// A file or a page.
    NotFound,
    NoSuchJob,
    AlreadyEnded,
    NotPending,
    NotRunning,
    CannotRequeue,
    Busy,
    NoSuchBooking,
    /// A job names a booking that is not its owner's.
    NotHolder,
    /// Someone else has what a booking asks for.
    Clash,
    HouseRule,
    /// More than the site allows someone.
    Limit,
    Denied,
    /// The person has no access to the site, or no longer.
    NoAccess,
    Unsupported,
    /// The request was never received, so it is safe to repeat.
    Unreachable,
    /// The request was sent but not answered. Look before repeating it.
    OutcomeUnknown,
    /// The machine let us down: a disk, the kernel, another program.
    System,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: Kind,
    pub message: String,
    /// A line for each thing to try.
    pub hint: Option<String>,
}

impl Failure {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Whoever was asked gave no answer, as opposed to a refusal.
    pub fn is_unanswered(&self) -> bool {
        matches!(self.kind, Kind::Unreachable | Kind::OutcomeUnknown)
    }

    /// Says where or during what it happened.
    pub fn at(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, " ({})", hint.replace('\n', "; ")))
    }
}

impl std::error::Error for Failure {}

/// Names the step that a system error interrupted.
pub trait OrFail<T> {
    /// The message reads "cannot `action`: error".
    fn or_cannot<A: Display>(self, action: impl FnOnce() -> A) -> Result<T, Failure>;
}

impl<T, E: std::error::Error> OrFail<T> for Result<T, E> {
    fn or_cannot<A: Display>(self, action: impl FnOnce() -> A) -> Result<T, Failure> {
        self.map_err(|error| {
            let error = error.to_string();
            let words = error.split(" (os error ").next().unwrap_or(&error);
            Failure::new(Kind::System, format!("cannot {}: {words}", action()))
        })
    }
}
