//! Bookings, their previews, and the results of importing a calendar.

use model::{ClusterStatus, ReservationMode, Time};
use schemars::JsonSchema;
use serde::Serialize;

use super::{AssignedGpu, Error, Timestamp};
use crate::bookings;

/// GPUs, CPUs and memory that are reserved for the booking's owner for a period.
#[derive(Serialize, JsonSchema)]
pub struct Booking {
    /// The booking's id.
    pub id: u32,
    /// The name that a job gives to `--reservation` to run in this booking.
    pub reservation: String,
    /// The id that all the bookings of one repeating series share.
    pub series: Option<u32>,
    /// The booking's owner, which is a user, a group, or maintenance.
    pub holder: String,
    /// The names of the users who may use the booking.
    pub users: Vec<String>,
    /// The account that is charged for the booking. It is null for maintenance.
    pub account: Option<String>,
    /// The name of the user who made the booking.
    pub made_by: String,
    /// The state is `waiting`, `booked`, `active`, `lent`, `over` or `withdrawn`.
    pub state: &'static str,
    /// The time at which the booking starts.
    pub from: Option<Timestamp>,
    /// The time at which the booking ends.
    pub until: Option<Timestamp>,
    /// The machine that the booking is on.
    pub node: String,
    /// The GPUs that are booked.
    pub cards: Vec<AssignedGpu>,
    /// The number of CPUs that are booked.
    pub cpus: u32,
    /// The main memory that is booked, in MiB.
    pub memory_mib: u64,
    /// A text that says whose processes the kernel prevents from using the booked resources.
    pub enforced: BookingEnforcement,
    /// A text that says what Slurm reserves for the booking. It is null on a machine that Slurm does not
    /// manage.
    pub guarantee: Option<BookingGuarantee>,
    /// The owner's note, which says what the booking is for.
    pub note: String,
}

impl Booking {
    pub fn new(booking: &model::Booking, cluster: &ClusterStatus, now: Time) -> Self {
        let enforced = bookings::enforcement(booking, cluster);
        Self {
            id: booking.id.0,
            reservation: booking.reservation_name(),
            series: booking.series.map(|series| series.0),
            holder: booking.holder.to_string(),
            users: booking.holder.members().iter().map(|member| member.name.clone()).collect(),
            account: (!booking.account.is_empty()).then(|| booking.account.clone()),
            made_by: booking.created_by.name.clone(),
            // The caller may have read the clock before the booking was made.
            state: bookings::state(booking, cluster, now.max(booking.created_at)),
            from: Timestamp::new(booking.period.from),
            until: Timestamp::new(booking.period.until),
            node: booking.node.clone(),
            cards: booking.gpus.iter().map(AssignedGpu::from).collect(),
            cpus: booking.cpus,
            memory_mib: booking.memory.0,
            enforced: BookingEnforcement { jobs: enforced.jobs, logins: enforced.logins },
            guarantee: booking.slurm_reservation.as_ref().map(|reservation| BookingGuarantee {
                means: reservation.mode,
                words: bookings::describe_reservation(booking).unwrap_or_default(),
                flaw: reservation.limitation.clone(),
            }),
            note: booking.note.clone(),
        }
    }
}

/// The kinds of process that the kernel prevents from using a booking's resources.
#[derive(Serialize, JsonSchema)]
pub struct BookingEnforcement {
    /// This is true if other people's jobs cannot use the resources.
    pub jobs: bool,
    /// This is true if other people cannot use the resources from an SSH login.
    pub logins: bool,
}

/// The Slurm reservation for a booking.
#[derive(Serialize, JsonSchema)]
pub struct BookingGuarantee {
    /// The kind of reservation is `gpus`, `licences` or `whole_node`.
    #[schemars(with = "String")]
    pub means: ReservationMode,
    /// A text that says what is reserved.
    pub words: String,
    /// The reason why Slurm reserves less than this kind of reservation usually does.
    pub flaw: Option<String>,
}

/// The result that a request for a booking would have.
#[derive(Serialize, JsonSchema)]
pub struct BookingPreview {
    /// A text that says what would be booked, and for when.
    pub summary: Option<String>,
    /// The reason why the booking would be refused.
    pub refusal: Option<Error>,
    /// Similar requests that would be accepted.
    pub alternatives: Vec<BookingAlternative>,
}

/// A request that could be sent instead of a refused request.
#[derive(Serialize, JsonSchema)]
pub struct BookingAlternative {
    /// A text that says what this request would book.
    pub label: String,
    /// The fields of the request that must change, with their new values.
    pub fields: std::collections::BTreeMap<&'static str, String>,
}

/// A booking that has just been created or changed.
#[derive(Serialize, JsonSchema)]
pub struct BookingOutcome {
    #[serde(flatten)]
    pub booking: Booking,
    /// A text that says who has booked what and when, or gives the booking's position on the waiting list.
    pub message: String,
}

/// The result of importing one event of a calendar.
#[derive(Serialize, JsonSchema)]
pub struct ImportedEvent {
    /// The event's title.
    pub title: String,
    /// The result is `booked`, `would book`, `there already`, `clashes`, `breaks a rule`, `refused` or
    /// `unreadable`.
    pub result: &'static str,
    /// A text that says what was booked, or why nothing was.
    pub detail: String,
    /// The booking that was made, or that would be made.
    pub booking: Option<Booking>,
}
