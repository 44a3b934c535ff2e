//! Listing, making and changing bookings.

use model::{Memory, Span};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Parsed;

/// A request for the list of bookings.
#[derive(Deserialize, JsonSchema)]
pub struct ListBookings {
    /// Also list the bookings that ended within this time, such as `30d`.
    pub past: Option<Parsed<Span>>,
}

/// A request for a booking.
#[derive(Deserialize, JsonSchema)]
pub struct Book {
    /// The start time, in any form that `rota book` accepts, such as `2027-01-31T09:00`. The default is now.
    pub from: Option<String>,
    /// The end time. The default is the end of the site's booking block, or four hours after the start.
    pub until: Option<String>,
    /// The exact GPUs to book, such as `0,1` or `node2:0`.
    pub gpu: Option<String>,
    /// The machine to book on.
    pub node: Option<String>,
    /// The number of GPUs to book, if it does not matter which.
    pub gpus: Option<u32>,
    /// The type of the GPUs, such as `a100`.
    pub r#type: Option<String>,
    /// The number of CPUs. By default, it is proportional to the number of GPUs.
    pub cpus: Option<u32>,
    /// The main memory, such as `64G`.
    pub mem: Option<Parsed<Memory>>,
    /// The account to charge. The default is the first account of the booking's owner.
    pub account: Option<String>,
    /// A text that says what the booking is for. Everyone sees it.
    pub note: Option<String>,
    /// Set this to true to join the waiting list if the resources are already booked.
    #[serde(default)]
    pub wait: bool,
    /// The total number of weeks for which the booking is repeated, up to 53.
    pub weekly: Option<u32>,
    /// The booking's owner, if that is not you. It is `@` followed by a group or an account. Administrators
    /// can also name a user.
    pub holder: Option<String>,
    /// Administrators set this to true to ignore the booking rules.
    #[serde(default)]
    pub force: bool,
}

/// A request to change a booking. Fields that are left out do not change.
#[derive(Deserialize, JsonSchema)]
pub struct ChangeBooking {
    /// The booking's id.
    pub id: u32,
    /// The new start. Without `until`, the booking keeps its length.
    pub from: Option<String>,
    /// The new end.
    pub until: Option<String>,
    /// The exact GPUs to book instead, such as `0,1` or `node2:0`.
    pub gpu: Option<String>,
    /// The number of CPUs.
    pub cpus: Option<u32>,
    /// The main memory, such as `64G`.
    pub mem: Option<Parsed<Memory>>,
    /// The new note.
    pub note: Option<String>,
    /// Set this to true to remove the note.
    #[serde(default)]
    pub no_note: bool,
    /// Administrators set this to true to ignore the booking rules.
    #[serde(default)]
    pub force: bool,
}

/// A request to extend a booking.
#[derive(Deserialize, JsonSchema)]
pub struct ExtendBooking {
    /// The booking's id.
    pub id: u32,
    /// The time to add, such as `2h` or `1d`.
    pub by: String,
    /// Administrators set this to true to ignore the booking rules.
    #[serde(default)]
    pub force: bool,
}

/// A request to give a booking to someone else.
#[derive(Deserialize, JsonSchema)]
pub struct GiveBooking {
    /// The booking's id.
    pub id: u32,
    /// The new owner: a user, or `@` followed by a group or an account.
    pub to: String,
    /// Administrators set this to true to ignore the booking rules.
    #[serde(default)]
    pub force: bool,
}

/// A request to end or cancel a booking, or to leave the waiting list.
#[derive(Deserialize, JsonSchema)]
pub struct ReleaseBooking {
    /// The booking's id.
    pub id: u32,
    /// Set this to true to also cancel the booking's later weekly repeats.
    #[serde(default)]
    pub repeats: bool,
}
