//! The reservations that someone has made in Slurm itself, and that belong to no booking.

use std::collections::BTreeSet;

use jiff::ToSpan;
use jiff::civil::Weekday;
use serde::{Deserialize, Serialize};

use crate::text::count;
use crate::{Period, Span, Time, WallClock};

/// How often a reservation comes again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Recurrence {
    #[serde(rename = "hourly")]
    Hourly,
    #[serde(rename = "daily")]
    Daily,
    #[serde(rename = "weekdays")]
    Weekdays,
    #[serde(rename = "weekends")]
    Weekends,
    #[serde(rename = "weekly")]
    Weekly,
}

/// A reservation of machines that Rota did not make, and never changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExternalReservation {
    /// The reservation's name. It is empty where the name is hidden.
    #[serde(rename = "name")]
    pub name: String,
    #[serde(rename = "nodes")]
    pub nodes: BTreeSet<String>,
    /// The reservation's time. If it repeats, this is the present or the next time.
    #[serde(rename = "period")]
    pub period: Period,
    #[serde(rename = "recurrence")]
    pub recurrence: Option<Recurrence>,
    #[serde(rename = "is_maintenance")]
    pub is_maintenance: bool,
    /// Whether it has only some of its machines' cores.
    #[serde(rename = "is_partial")]
    pub is_partial: bool,
}

impl ExternalReservation {
    /// Returns each time of the reservation that overlaps `window`, in order.
    pub fn periods_in(&self, window: Period, wall: &WallClock) -> impl Iterator<Item = Period> {
        let step = match self.recurrence {
            Some(Recurrence::Hourly) => Span::hours(1),
            Some(Recurrence::Weekly) => Span::days(7),
            _ => Span::days(1),
        };
        // One step fewer is skipped than fits, because a change of the clock moves a repeat by an hour.
        let skipped = (window.from.since(self.period.until).0 / step.0).saturating_sub(1);
        let numbers = if self.recurrence.is_some() { skipped..u64::MAX } else { 0..1 };
        let start = move |number: u64| match self.recurrence {
            Some(Recurrence::Hourly) | None => Some(self.period.from + Span(number * step.0)),
            Some(_) => {
                let days =
                    i64::try_from(number * step.0 / Span::days(1).0).ok().filter(|days| *days < 100_000)?;
                Some(wall.at(wall.civil(self.period.from).checked_add(days.days()).ok()?))
            }
        };
        numbers
            .map_while(start)
            .take_while(move |from| *from < window.until)
            .filter(move |from| *from == self.period.from || self.repeats_at(*from, wall))
            .map(|from| Period { from, until: from + self.period.length() })
            .filter(move |period| period.overlaps(window))
    }

    fn repeats_at(&self, time: Time, wall: &WallClock) -> bool {
        let is_weekend = matches!(wall.civil(time).weekday(), Weekday::Saturday | Weekday::Sunday);
        match self.recurrence {
            Some(Recurrence::Weekdays) => !is_weekend,
            Some(Recurrence::Weekends) => is_weekend,
            _ => true,
        }
    }

    /// Returns the words that name it, such as "Slurm's maintenance upgrade".
    pub fn title(&self) -> String {
        let kind = if self.is_maintenance { "maintenance" } else { "reservation" };
        if self.name.is_empty() {
            format!("a {kind} in Slurm")
        } else {
            format!("Slurm's {kind} {}", self.name)
        }
    }

    /// Describes the reservation's first time within `window`, if it has one there. An example is "Slurm's
    /// maintenance upgrade has node1, Mon 4 Jan 09:00 to 17:00".
    pub fn describe_first_in(&self, window: Period, wall: &WallClock) -> Option<String> {
        let period = self.periods_in(window, wall).next()?;
        let nodes = match Vec::from_iter(&self.nodes)[..] {
            [only] => only.clone(),
            [first, second] => format!("{first} and {second}"),
            _ => count(self.nodes.len(), "machine"),
        };
        let part = if self.is_partial { "part of " } else { "" };
        let again = match self.recurrence {
            None => "",
            Some(Recurrence::Hourly) => ", and again every hour",
            Some(Recurrence::Daily) => ", and again every day",
            Some(Recurrence::Weekdays) => ", and again from Monday to Friday",
            Some(Recurrence::Weekends) => ", and again on Saturdays and Sundays",
            Some(Recurrence::Weekly) => ", and again every week",
        };
        Some(format!("{} reserves {part}{nodes}, {}{again}", self.title(), wall.format_period(period)))
    }
}
