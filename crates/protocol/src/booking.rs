//! Requests for bookings, and for changes to them.

use model::{BookingRequest, Period};
use serde::{Deserialize, Serialize};

/// The holder that a booking is requested for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HolderSpec {
    Caller,
    /// A user's name, or `@` followed by a Unix group or an account.
    Named(String),
    /// The user who has this e-mail address. If nobody has it and `or_caller` is set, the holder is the
    /// caller.
    Address {
        address: String,
        or_caller: bool,
    },
    Maintenance,
}

/// One requested booking.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BookingSpec {
    #[serde(rename = "whom")]
    pub holder: HolderSpec,
    /// The account that pays, or `None` for the holder's default.
    pub account: Option<String>,
    pub period: Period,
    #[serde(rename = "wish")]
    pub resources: BookingRequest,
    pub name: Option<String>,
    pub note: String,
    /// The calendar event that the booking comes from, so that the event is not imported twice.
    pub origin: Option<String>,
}

/// Bookings that are requested together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct BookingBatch {
    #[serde(rename = "asks")]
    pub bookings: Vec<BookingSpec>,
    /// Whether the bookings are repeats of one another, so that either all or none of them are made.
    pub is_series: bool,
    /// Whether a booking whose resources are taken goes on the waiting list.
    pub wait: bool,
    /// Whether to ignore the house rules. Only administrators may set this.
    pub force: bool,
    /// The node on which the user typed the command. A booking that names no machine goes there if it fits.
    pub preferred_node: Option<String>,
    /// Whether to report what would happen, and book nothing.
    pub dry_run: bool,
}

impl BookingBatch {
    /// The maximum number of bookings in one request.
    pub const MAX_BOOKINGS: usize = 1000;
}

/// A change to an existing booking.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BookingChange {
    /// Replaces the booking's period, resources and note.
    Change {
        period: Period,
        #[serde(rename = "wish")]
        resources: BookingRequest,
        note: String,
        force: bool,
    },
    /// Hands the booking over to a user, or to `@` followed by a group.
    Give { to: String, force: bool },
    /// Gives the booking up.
    Release { with_later_repeats: bool },
    /// Takes the booked GPUs back from the jobs that borrowed them.
    Reclaim,
}
