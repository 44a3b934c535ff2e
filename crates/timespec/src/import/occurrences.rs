//! Working out when one event and its repeats take place, before any of them is moved.

use std::collections::BTreeMap;
use std::ops::Range;

use calcard::icalendar::{
    ICalendarDuration, ICalendarEntry as Entry, ICalendarPeriod, ICalendarProperty as Property,
    ICalendarRecurrenceRule as Rule, ICalendarValue as Value,
};
use jiff::SignedDuration;
use jiff::civil::{self, Date};
use model::{Period, Span, Time};

use super::component::{Component, unreadable, written_time};
use super::moment::Moment;
use super::repeats;

/// How far ahead the repeats of an event are followed.
pub(super) const HORIZON: Span = Span::days(366);
/// The maximum number of repeats of one event, including past ones.
const MAX_REPEATS: usize = 50_000;
/// The same for all the events of a file.
const MAX_REPEATS_IN_FILE: usize = 2_000_000;

/// Counts the repeats that were worked out, so that no small file takes a long time.
#[derive(Default)]
pub(super) struct Budget {
    spent: usize,
}

/// How long each occurrence of an event lasts.
#[derive(Clone, Copy, Default)]
struct Length {
    /// The part that the clock counts, so that a day can have 23 or 25 hours.
    on_clock: SignedDuration,
    exact: Span,
}

impl From<&ICalendarDuration> for Length {
    fn from(duration: &ICalendarDuration) -> Self {
        let sign = if duration.neg { -1 } else { 1 };
        let [weeks, days, hours, minutes, seconds] =
            [duration.weeks, duration.days, duration.hours, duration.minutes, duration.seconds]
                .map(|part| i64::from(part) * sign);
        let exact = (hours * 60 + minutes) * 60 + seconds;
        // A negative length has no `Span`. It is kept so that the booking rules can refuse the event by name.
        let on_clock = SignedDuration::from_secs((weeks * 7 + days) * 86_400 + exact.min(0));
        Self { on_clock, exact: Span(exact.max(0).unsigned_abs() * 1000) }
    }
}

impl Length {
    fn end(self, start: &Moment, from: Time) -> Time {
        match self.on_clock.is_zero() {
            true => from + self.exact,
            false => start.clock.at(start.clock.civil(from).saturating_add(self.on_clock)) + self.exact,
        }
    }
}

/// The occurrences of one event.
pub(super) struct Occurrences<'a> {
    event: Component<'a>,
    pub start: Moment,
    length: Length,
    /// The end of each occurrence, by its start.
    ends: BTreeMap<Time, Time>,
}

impl<'a> Occurrences<'a> {
    /// Returns only the occurrence at the event's own start.
    pub fn first(event: Component<'a>) -> Result<Self, String> {
        let start = event.only_moment(&Property::Dtstart, None)?.ok_or("the event has no start")?;
        let duration = event.only(&Property::Duration)?.map(|entry| match entry.values.first() {
            Some(Value::Duration(duration)) => Ok(Length::from(duration)),
            _ => Err(unreadable(entry)),
        });
        let from = start.time();
        let (length, until) =
            match (event.only_moment(&Property::Dtend, Some(&start))?, duration.transpose()?) {
                (Some(end), _) if end.is_whole_day != start.is_whole_day => {
                    return Err("the event has a time of day for only its start or only its end".into());
                }
                (Some(end), Some(length)) if length.end(&start, from) != end.time() => {
                    return Err("the event's DTEND and DURATION do not match".into());
                }
                (Some(end), _) => {
                    let on_clock = start.clock.civil(end.time()).duration_since(start.civil);
                    (Length { on_clock, ..Length::default() }, end.time())
                }
                (None, Some(length)) => (length, length.end(&start, from)),
                (None, None) if start.is_whole_day => {
                    let length = Length { on_clock: SignedDuration::from_hours(24), ..Length::default() };
                    (length, length.end(&start, from))
                }
                (None, None) => return Err("the event has no end".into()),
            };
        Ok(Self { event, start, length, ends: BTreeMap::from([(from, until)]) })
    }

    /// Returns the event with its repeats, without those that it lists as left out.
    pub fn all(event: Component<'a>, budget: &mut Budget) -> Result<Self, String> {
        let mut all = Self::first(event)?;
        if let Some(entry) = event.only(&Property::Rrule)? {
            let [Value::RecurrenceRule(rule)] = &entry.values[..] else { return Err(unreadable(entry)) };
            all.add_repeats(rule, budget)?;
        }
        for entry in event.entries(&Property::Rdate) {
            for value in &entry.values {
                all.add_listed(entry, value)?;
            }
        }
        all.remove_listed()?;
        Ok(all)
    }

    pub fn periods(&self) -> Vec<Period> {
        self.ends.iter().map(|(from, until)| Period { from: *from, until: *until }).collect()
    }

    /// Returns the times at which an occurrence starts if `moment` names it.
    pub fn named_by(&self, moment: &Moment) -> Result<Range<Time>, String> {
        if self.start.is_whole_day || moment.is_whole_day {
            Ok(self.whole_day(moment.day(self.event.calendar.lab)?))
        } else {
            Ok(moment.time()..moment.time() + Span::SECOND)
        }
    }

    pub fn starts_in(&self, range: Range<Time>) -> impl Iterator<Item = Time> {
        self.ends.range(range).map(|(from, _)| *from)
    }

    /// Returns whether an occurrence that is still to come starts on the same day as `time`.
    pub fn has_one_to_come_near(&self, time: Time) -> bool {
        let day = self.whole_day(self.start.clock.civil(time).date());
        self.ends.range(day).next_back().is_some_and(|(_, until)| *until > self.start.clock.now)
    }

    pub fn remove(&mut self, from: Time) {
        self.ends.remove(&from);
    }

    fn whole_day(&self, day: Date) -> Range<Time> {
        self.start.clock.midnight(day, 0)..self.start.clock.midnight(day, 1)
    }

    fn add(&mut self, from: Time) {
        self.ends.entry(from).or_insert(self.length.end(&self.start, from));
    }

    /// Returns the latest time at which a repeat may start by its rule.
    fn last_start(&self, rule: &Rule) -> Result<Time, String> {
        let Some(until) = &rule.until else { return Ok(Time::NEVER) };
        let until = Moment::new(until, &self.start.clock)?;
        if self.start.is_whole_day || until.is_whole_day {
            let day = until.last_day(self.event.calendar.lab)?;
            return Ok(self.start.clock.at(day.to_datetime(civil::Time::MAX)));
        }
        Ok(until.time())
    }

    fn add_repeats(&mut self, rule: &Rule, budget: &mut Budget) -> Result<(), String> {
        let Moment { civil: first, clock, is_whole_day, .. } = self.start.clone();
        if is_whole_day && [&rule.byhour, &rule.byminute, &rule.bysecond].iter().any(|list| !list.is_empty())
        {
            return Err("the event is an all-day event, but its repeat rule has times of day".into());
        }
        if budget.spent > MAX_REPEATS_IN_FILE {
            return Err(format!(
                "the file has more than {MAX_REPEATS_IN_FILE} repeats, including past repeats"
            ));
        }
        let last = self.last_start(rule)?;
        if last < self.start.time() && self.start.time() > clock.now {
            return Err("the event's repeats end before the event starts".into());
        }
        let last = last.min(clock.now + HORIZON);
        let limit = rule.count.map_or(usize::MAX, |count| count as usize).min(MAX_REPEATS + 1);
        // The clock can show an hour twice, so the repeats of one more hour are worked out, and then checked.
        let starts = repeats::starts(rule, first, clock.civil(last + Span::hours(1)), limit)?;
        budget.spent += starts.len();
        if starts.len() > MAX_REPEATS {
            return Err(format!("the event has more than {MAX_REPEATS} repeats, including past repeats"));
        }
        // Programs disagree on whether a start that the rule doesn't select counts as one of its repeats.
        let is_to_come = |start| self.length.end(&self.start, clock.at(start)) > clock.now;
        if rule.count.is_some()
            && starts.first() != Some(&first)
            && starts.last().copied().is_some_and(is_to_come)
        {
            return Err(
                "the event's start does not match its repeat rule, so the number of repeats is unclear"
                    .into(),
            );
        }
        for from in starts.into_iter().map(|start| clock.at(start)).filter(|from| *from <= last) {
            self.add(from);
        }
        Ok(())
    }

    /// Adds an occurrence that an `RDATE` lists.
    fn add_listed(&mut self, entry: &Entry, value: &Value) -> Result<(), String> {
        let read = |written| self.event.moment(entry, written, Some(&self.start));
        let (from, until) = match value {
            Value::Period(ICalendarPeriod::Range { start, end }) => (read(start)?.time(), read(end)?.time()),
            Value::Period(ICalendarPeriod::Duration { start, duration }) => {
                let start = read(start)?;
                (start.time(), Length::from(duration).end(&start, start.time()))
            }
            _ => {
                let moment = read(written_time(entry, Some(value))?)?;
                if moment.is_whole_day && !self.start.is_whole_day {
                    return Err("one of the event's repeats (RDATE) has no time of day".into());
                }
                let from = self.named_by(&moment)?.start;
                (from, self.length.end(&self.start, from))
            }
        };
        self.ends.insert(from, until);
        Ok(())
    }

    /// Removes the occurrences that an `EXDATE` lists.
    fn remove_listed(&mut self) -> Result<(), String> {
        let mut left_out = Vec::new();
        for entry in self.event.entries(&Property::Exdate) {
            for value in &entry.values {
                let moment =
                    self.event.moment(entry, written_time(entry, Some(value))?, Some(&self.start))?;
                left_out.push(self.named_by(&moment)?);
            }
        }
        let misses = left_out.iter().filter(|range| self.starts_in((*range).clone()).next().is_none());
        let misses = Vec::from_iter(misses.map(|range| range.start));
        for range in left_out {
            self.ends.extract_if(range, |_, _| true).for_each(drop);
        }
        // Its writer probably meant the repeat of that day, and got the time or the zone wrong.
        match misses.into_iter().find(|time| self.has_one_to_come_near(*time)) {
            Some(time) => Err(format!(
                "the event skips a repeat at {}, but that day's repeat starts at another time",
                self.event.calendar.lab.format_time(time)
            )),
            None => Ok(()),
        }
    }
}
