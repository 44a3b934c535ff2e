//! Times as people type them, and iCalendar files, in the lab's time zone.
//!
//! Nothing here knows what is booked, or what may be.

mod blocks;
mod export;
mod import;
mod repeats;
mod series;
mod when;
mod words;

pub use blocks::blocks;
pub use export::export;
pub use import::{Event, Import, import};
pub use when::{Asked, end, later_by, range, start, weekly};

use jiff::tz::TimeZone;
use model::{Time, WallClock};

/// By its IANA name, or as in `TZ`.
pub fn zone(name: &str) -> Option<TimeZone> {
    TimeZone::get(name).or_else(|_| TimeZone::posix(name)).ok()
}

/// The clock of a site whose zone has this name, or else of this machine.
pub fn wall_clock(zone_name: &str, now: Time) -> WallClock {
    WallClock { now, zone: zone(zone_name).unwrap_or_else(TimeZone::system) }
}
