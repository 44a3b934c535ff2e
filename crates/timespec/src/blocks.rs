//! Parsing the fixed blocks of the house rules, as the configuration writes them.

use model::text::{excerpt, join};
use model::{Failure, WeeklyBlock};

use crate::words::{self, Day, SECONDS_PER_DAY, WEEKDAYS, Words, refuse};

const MINUTES_PER_DAY: u32 = SECONDS_PER_DAY / 60;

/// The start or the end of a block, as it was written.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Boundary {
    /// The weekday, counted from 0 for Monday.
    day: Option<u32>,
    /// The number of minutes into the day.
    minutes: Option<u32>,
}

impl Boundary {
    fn parse(text: &str) -> Option<Self> {
        let Words { day, time, offset: None, .. } = words::parse(text).ok()? else { return None };
        let day = match day {
            None => None,
            Some(Day::Coming(weekday)) => Some(weekday.to_monday_zero_offset() as u32),
            Some(_) => return None,
        };
        Some(Self { day, minutes: time.map(|seconds| seconds / 60) })
    }

    fn name(self) -> String {
        let day = self.day.map(|day| WEEKDAYS[day as usize].to_owned());
        let time = self.minutes.map(|minutes| format!("{:02}:{:02}", minutes / 60, minutes % 60));
        join(day.into_iter().chain(time), " ")
    }
}

/// Parses a block such as "mon..wed", "sat" or "fri 18:00..mon 8:00". One without a weekday, such as
/// "8:00..20:00", gives a block on every day.
pub fn parse_blocks(text: &str) -> Result<Vec<WeeklyBlock>, Failure> {
    let lower = text.to_lowercase();
    let unreadable = || {
        refuse(
            format!("'{}' is not a valid block of time", excerpt(text)),
            "write a block like mon..wed, sat, fri 18:00..mon 8:00 or 8:00..20:00",
        )
    };
    let (first, last) = words::split_range(&lower).unwrap_or((&lower, &lower));
    let (Some(first), Some(last)) = (Boundary::parse(first), Boundary::parse(last)) else {
        return unreadable();
    };
    if (first == last && first.minutes.is_some()) || (first.day.is_none() && last.day.is_some()) {
        return unreadable();
    }
    let name = if first == last { first.name() } else { format!("{} to {}", first.name(), last.name()) };
    let block = |day: u32| {
        let from = day * MINUTES_PER_DAY + first.minutes.unwrap_or(0);
        let until = last.day.unwrap_or(day) * MINUTES_PER_DAY + last.minutes.unwrap_or(MINUTES_PER_DAY);
        let wrap = if last.day.is_some() { WeeklyBlock::WEEK } else { MINUTES_PER_DAY };
        WeeklyBlock { name: name.clone(), from, until: if until <= from { until + wrap } else { until } }
    };
    Ok(first.day.map_or(0..=6, |day| day..=day).map(block).collect())
}
