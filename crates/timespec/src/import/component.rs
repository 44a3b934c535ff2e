//! The properties of one `VEVENT`, read with the zones of its calendar.

use calcard::common::PartialDateTime;
use calcard::icalendar::{
    ICalendar, ICalendarComponent, ICalendarEntry as Entry, ICalendarMethod as Method,
    ICalendarProperty as Property, ICalendarStatus, ICalendarValue as Value,
};
use model::WallClock;

use super::lines::PROBLEM;
use super::moment::Moment;
use super::zones::Zones;

/// What the events of one calendar share.
pub(super) struct Calendar<'a> {
    parsed: &'a ICalendar,
    zones: Zones<'a>,
    /// The lab's clock, on which whole days are read.
    pub lab: &'a WallClock,
    /// The zone that Google and Apple name for the whole calendar.
    default_zone: Option<&'a str>,
    /// The purpose of a calendar that was sent by mail.
    method: Option<&'a Method>,
}

impl<'a> Calendar<'a> {
    pub fn new(parsed: &'a ICalendar, lab: &'a WallClock) -> Self {
        let entries = || parsed.components.iter().take(1).flat_map(|calendar| &calendar.entries);
        let method = entries().find_map(|entry| match entry.values.first() {
            Some(Value::Method(method)) => Some(method),
            _ => None,
        });
        let default_zone = entries()
            .filter(|entry| entry.name.as_str().eq_ignore_ascii_case("X-WR-TIMEZONE"))
            .find_map(|entry| entry.values.first()?.as_text());
        Self { parsed, zones: Zones::new(parsed, lab), lab, default_zone, method }
    }

    pub fn events(&'a self) -> impl Iterator<Item = Component<'a>> {
        let events = self.parsed.components.iter().filter(|part| part.component_type.is_event());
        events.map(|event| Component { event, calendar: self })
    }
}

/// An event as the file has it: a single event, a series, or a change to one repeat of a series.
#[derive(Clone, Copy)]
pub(super) struct Component<'a> {
    event: &'a ICalendarComponent,
    pub calendar: &'a Calendar<'a>,
}

impl<'a> Component<'a> {
    pub fn entries(&self, name: &Property) -> impl Iterator<Item = &'a Entry> {
        self.event.entries.iter().filter(move |entry| entry.name == *name)
    }

    /// Returns a property that an event may have only once.
    pub fn only(&self, name: &Property) -> Result<Option<&'a Entry>, String> {
        let first = self.entries(name).next();
        if self.entries(name).any(|other| Some(other) != first) {
            return Err(format!("the event has more than one {}", name.as_str()));
        }
        Ok(first)
    }

    fn value(&self, name: &Property) -> Option<&'a Value> {
        self.entries(name).next()?.values.first()
    }

    pub fn text(&self, name: &Property) -> &'a str {
        self.value(name).and_then(Value::as_text).unwrap_or_default().trim()
    }

    /// Returns what all versions of this event, and all changes to its repeats, have in common.
    pub fn identity(&self) -> String {
        match self.text(&Property::Uid) {
            "" => format!("{:?}", self.event.entries),
            id => id.into(),
        }
    }

    /// Fails if one of its lines has a mistake, or if it is not its organiser's word.
    pub fn check(&self) -> Result<(), String> {
        if matches!(self.calendar.method, Some(Method::Reply | Method::Counter | Method::Declinecounter)) {
            return Err("this is a reply to an invitation, not the event itself".into());
        }
        if self.calendar.method == Some(&Method::Add) {
            return Err("the event adds repeats to a series that was sent earlier (METHOD:ADD), which Rota \
                does not support"
                .into());
        }
        match self.text(&Property::Other(PROBLEM.into())) {
            "" => self.only(&Property::Uid).and(self.only(&Property::Sequence)).map(drop),
            why => Err(why.into()),
        }
    }

    pub fn is_cancelled(&self) -> bool {
        let mut statuses = self.entries(&Property::Status).flat_map(|entry| &entry.values);
        self.calendar.method == Some(&Method::Cancel)
            || statuses.any(|status| *status == Value::Status(ICalendarStatus::Cancelled))
    }

    /// Returns whether it changes one repeat of a series.
    pub fn is_exception(&self) -> bool {
        self.event.is_recurrence_override()
    }

    pub fn sequence(&self) -> i64 {
        self.value(&Property::Sequence).and_then(Value::as_integer).unwrap_or(0)
    }

    /// Returns a key that is greater for a later version (RFC 5546, 2.1.5).
    pub fn version(&self) -> impl Ord + use<> {
        let stamp = |name| self.value(&name)?.as_partial_date_time()?.to_timestamp();
        (self.sequence(), stamp(Property::Dtstamp), stamp(Property::LastModified), self.is_cancelled())
    }

    /// Returns the lines that decide what is booked.
    pub fn essence(&self) -> Vec<&'a Entry> {
        use Property::*;
        let names = [Dtstart, Dtend, Duration, Rrule, Rdate, Exdate, Summary, Location, Organizer];
        names.iter().flat_map(|name| self.entries(name)).collect()
    }

    /// Returns the time in a property that has a single one. See [`Self::moment`] for `start`.
    pub fn only_moment(&self, name: &Property, start: Option<&Moment>) -> Result<Option<Moment>, String> {
        let read = |entry: &Entry| self.moment(entry, written_time(entry, entry.values.first())?, start);
        self.only(name)?.map(read).transpose()
    }

    /// Reads one of the times in a property. One that has no zone is on the clock of the event's `start`.
    pub fn moment(
        &self,
        entry: &Entry,
        written: &PartialDateTime,
        start: Option<&Moment>,
    ) -> Result<Moment, String> {
        let Calendar { lab, zones, default_zone, .. } = self.calendar;
        let on_zone = |name| Moment::new(written, &WallClock { zone: zones.find(name)?, now: lab.now });
        match (entry.tz_id(), start) {
            _ if written.hour.is_none() || written.tz_hour.is_some() => Moment::new(written, lab),
            (Some(name), _) => on_zone(name),
            (None, Some(start)) => Moment::new(written, &start.clock),
            (None, None) => default_zone.map_or_else(|| Moment::new(written, lab), on_zone),
        }
    }
}

/// Returns a value of a property as a date or a time.
pub(super) fn written_time<'v>(
    entry: &Entry,
    value: Option<&'v Value>,
) -> Result<&'v PartialDateTime, String> {
    value.and_then(Value::as_partial_date_time).ok_or_else(|| unreadable(entry))
}

pub(super) fn unreadable(entry: &Entry) -> String {
    format!("the event's {} can't be read", entry.name.as_str())
}
