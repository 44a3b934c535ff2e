//! The types that answers on many subjects share: times, errors and the empty answer.

use model::{Failure, Kind, Span, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A time in the format of RFC 3339, in UTC.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(inline, extend("format" = "date-time"))]
pub struct Timestamp(String);

impl Timestamp {
    /// Returns `None` for a time that the format cannot hold, such as [`Time::NEVER`].
    pub fn new(time: Time) -> Option<Self> {
        Some(Self(jiff::Timestamp::from_second(time.unix_seconds()).ok()?.to_string()))
    }

    /// Converts the time of something that has happened, which the format can always hold.
    pub fn of_event(time: Time) -> Self {
        Self::new(time).unwrap_or_else(|| Self(jiff::Timestamp::UNIX_EPOCH.to_string()))
    }

    /// Reads the time back. Returns `None` if the text is not a time.
    pub fn time(&self) -> Option<Time> {
        Some(Time(self.0.parse::<jiff::Timestamp>().ok()?.as_millisecond()))
    }
}

/// Returns a length of time in seconds, with its fraction.
pub fn seconds(span: Span) -> f64 {
    span.0 as f64 / 1000.0
}

/// The reason why a request was refused or failed.
#[derive(Serialize, JsonSchema)]
pub struct Error {
    /// The kind of failure, such as `input`, `denied`, `not_found`, `clash` or `busy`.
    #[schemars(with = "String")]
    pub kind: Kind,
    /// A text that says what failed.
    pub message: String,
    /// Suggestions for what to try, one on each line.
    pub hint: Option<String>,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self { kind: failure.kind, message: failure.message, hint: failure.hint }
    }
}

/// The body of every API response whose status is 400 or higher.
#[derive(Serialize, JsonSchema)]
pub struct ErrorResponse {
    /// The reason why the request was refused.
    pub error: Error,
}

/// The empty object that is the response to a successful request with nothing to return.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Done {}

/// The record that a request changed, or an empty object if the request changed no record.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Changed<T> {
    /// The request changed this record.
    Record(T),
    /// The request changed no record.
    Nothing(Done),
}

impl<T> From<Option<T>> for Changed<T> {
    fn from(record: Option<T>) -> Self {
        record.map_or(Self::Nothing(Done {}), Self::Record)
    }
}
