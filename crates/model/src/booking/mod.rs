//! Bookings, and the house rules that limit them.

mod alternatives;
mod external;
mod house_rules;
mod record;

pub use alternatives::BookingAlternatives;
pub use external::{ExternalReservation, Recurrence};
pub use house_rules::{HouseRule, HouseRules, KeptGpus, WeeklyBlock};
pub use record::{
    Booking, BookingRequest, BookingStatus, DisplacedBooking, Exemption, Holder, SlurmReservation,
};
