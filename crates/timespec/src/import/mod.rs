//! Reading the events that are still to come from an iCalendar file, as Outlook and other programs save it.
//!
//! An event that is only partly understood is listed as unreadable, together with all its repeats.

mod component;
mod lines;
mod moment;
mod occurrences;
mod repeats;
mod series;
mod syntax;
mod zones;

use std::collections::BTreeMap;

use calcard::icalendar::{ICalendar, ICalendarProperty as Property};
use calcard::{Entry, Parser};
use model::{Failure, Kind, Period, WallClock};

use component::{Calendar, Component};
use occurrences::Budget;
use series::Series;

/// The maximum number of events to come in one file, each repeat counted.
const MAX_EVENTS: usize = 100_000;
/// The number of characters that are kept of a title or a location. Each repeat holds a copy.
const MAX_TEXT_CHARS: usize = 1000;

/// One occurrence of a calendar event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// An id that is the same every time this occurrence is read.
    pub origin: String,
    pub period: Period,
    pub title: String,
    pub location: String,
    /// The organiser's e-mail address.
    pub organiser: Option<String>,
}

/// The result of reading an iCalendar file.
#[derive(Debug, Default)]
pub struct Import {
    /// The events that are still to come, in the order of their starts.
    pub events: Vec<Event>,
    /// The number of events that are over or were cancelled.
    pub skipped: usize,
    /// The title of each event that can't be read, with the reason.
    pub unreadable: Vec<(String, String)>,
}

fn refuse(why: String) -> Failure {
    Failure::new(Kind::Input, why).hint("export the calendar again, as an .ics file")
}

/// Parses an iCalendar file. Whole days are read on `wall`, and so are times for which the file has no zone.
pub fn import(text: &str, wall: &WallClock) -> Result<Import, Failure> {
    let parsed = parse(text)?;
    let calendars = Vec::from_iter(parsed.iter().map(|calendar| Calendar::new(calendar, wall)));
    // A file may hold several calendars, such as an invitation and its later cancellation.
    let mut by_id = BTreeMap::<String, Vec<Component>>::new();
    for event in calendars.iter().flat_map(Calendar::events) {
        by_id.entry(event.identity()).or_default().push(event);
    }
    let mut import = Import::default();
    let mut budget = Budget::default();
    for versions in by_id.into_values() {
        match Series::read(&versions, &mut budget) {
            Ok(series) => import.add(series, wall),
            Err(why) => import.unreadable.push((text_of(&versions, &Property::Summary), why)),
        }
        if import.events.len() > MAX_EVENTS {
            let message = format!("the file has more than {MAX_EVENTS} upcoming events");
            return Err(Failure::new(Kind::Input, message).hint("export fewer events"));
        }
    }
    import.events.sort_by(|a, b| (a.period, &a.origin).cmp(&(b.period, &b.origin)));
    import.events.dedup();
    Ok(import)
}

fn parse(text: &str) -> Result<Vec<ICalendar>, Failure> {
    let text = lines::checked(text).map_err(refuse)?;
    let mut parser = Parser::new(&text);
    let mut calendars = Vec::new();
    loop {
        match parser.entry() {
            Entry::ICalendar(calendar) => calendars.push(calendar),
            Entry::Eof => return Ok(calendars),
            _ => return Err(refuse("the file can't be read as iCalendar".into())),
        }
    }
}

/// Returns a property's text from the first of the events that has it.
fn text_of(events: &[Component], name: &Property) -> String {
    let text = events.iter().map(|event| event.text(name)).find(|text| !text.is_empty());
    text.unwrap_or_default().chars().take(MAX_TEXT_CHARS).collect()
}

impl Import {
    fn add(&mut self, series: Series, wall: &WallClock) {
        self.skipped += series.cancelled;
        let names = [Property::Uid, Property::Summary, Property::Location, Property::Organizer];
        let shared = names.each_ref().map(|name| text_of(series.main.as_slice(), name));
        for (event, periods) in series.occurrences {
            // Outlook leaves out of an exception whatever it has in common with its series.
            let [id, title, location, organiser] = std::array::from_fn(|at| {
                Some(text_of(&[event], &names[at]))
                    .filter(|own| !own.is_empty())
                    .unwrap_or(shared[at].clone())
            });
            let id = if id.is_empty() { &title } else { &id };
            let organiser = organiser.to_lowercase().replace("mailto:", "");
            for period in periods {
                if period.until.max(period.from) <= wall.now {
                    self.skipped += 1;
                    continue;
                }
                self.events.push(Event {
                    origin: format!("{id}/{}", period.from.unix_seconds()),
                    period,
                    title: title.clone(),
                    location: location.clone(),
                    organiser: organiser.contains('@').then(|| organiser.clone()),
                });
            }
        }
    }
}
