//! A date or a time as a calendar writes it.

use calcard::common::PartialDateTime;
use jiff::civil::{self, Date, DateTime};
use jiff::tz::{Offset, TimeZone};
use model::{Time, WallClock};

/// A date and a time of day, with the clock that they are on.
#[derive(Clone)]
pub(super) struct Moment {
    pub civil: DateTime,
    pub clock: WallClock,
    pub is_whole_day: bool,
    /// Whether it is written in UTC, which hides the zone of its writer.
    is_utc: bool,
}

impl Moment {
    /// Reads a time, which is on `clock` unless it has an offset of its own.
    pub fn new(written: &PartialDateTime, clock: &WallClock) -> Result<Self, String> {
        let year = written.year.unwrap_or(0) as i16;
        let [month, day, hour, minute, second] =
            [written.month, written.day, written.hour, written.minute, written.second]
                .map(|n| n.unwrap_or(0) as i8);
        let impossible = |_| {
            format!("the event has the impossible time {year:04}-{month:02}-{day:02} {hour:02}:{minute:02}")
        };
        let civil = DateTime::new(year, month, day, hour, minute, second, 0).map_err(impossible)?;
        let offset = written.tz_hour.map(|hours| {
            let minutes = i32::from(hours) * 60 + i32::from(written.tz_minute.unwrap_or(0));
            minutes * if written.tz_minus { -60 } else { 60 }
        });
        let zone = match offset {
            Some(seconds) => TimeZone::fixed(Offset::from_seconds(seconds).map_err(impossible)?),
            None => clock.zone.clone(),
        };
        Ok(Self {
            civil,
            clock: WallClock { zone, now: clock.now },
            is_whole_day: written.hour.is_none(),
            is_utc: offset == Some(0),
        })
    }

    pub fn time(&self) -> Time {
        self.clock.at(self.civil)
    }

    /// Returns the day that this stands for in a series of whole days. Exchange writes such a day as its
    /// midnight in the writer's zone, or as that same moment in UTC.
    pub fn day(&self, lab: &WallClock) -> Result<Date, String> {
        let date = self.civil.date();
        let could_be_midnight = self.civil.second() == 0 && self.civil.minute() % 15 == 0;
        let in_lab = lab.civil(self.time());
        match self.civil.hour() {
            _ if !self.is_utc || !could_be_midnight => Ok(date),
            _ if in_lab.time() == civil::Time::MIN => Ok(in_lab.date()),
            ..10 => Ok(date),
            13.. => Ok(date.tomorrow().unwrap_or(date)),
            // At these hours a day begins on either side of the date line.
            _ => Err(format!(
                "the event is an all-day event, and {} UTC could mean either of two days",
                self.civil
            )),
        }
    }

    /// Returns the last day of a series of whole days that ends at this moment. Some programs end a series
    /// one second before a midnight.
    pub fn last_day(&self, lab: &WallClock) -> Result<Date, String> {
        if !self.is_utc || self.civil.second() != 59 || self.civil.minute() % 15 != 14 {
            return self.day(lab);
        }
        let civil = self.civil.checked_add(jiff::SignedDuration::from_secs(1));
        let Ok(civil) = civil else { return Ok(self.civil.date()) };
        let next = Self { civil, ..self.clone() }.day(lab)?;
        Ok(next.yesterday().unwrap_or(next))
    }
}
