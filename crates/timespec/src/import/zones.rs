//! Finding the time zone that a calendar means by a name.

use std::collections::HashMap;

use calcard::common::PartialDateTime;
use calcard::icalendar::timezone::TzResolver;
use calcard::icalendar::{
    ICalendar, ICalendarComponent, ICalendarComponentType, ICalendarFrequency, ICalendarProperty as Property,
    ICalendarRecurrenceRule as Rule, ICalendarValue as Value,
};
use jiff::tz::TimeZone;
use model::WallClock;
use model::text::excerpt;

/// The names of Windows that the library lacks, or takes for a place that has since changed its clocks.
const CORRECTIONS: [(&str, &str); 3] = [
    ("Central Asia Standard Time", "Asia/Bishkek"),
    ("Mountain Standard Time (Mexico)", "America/Mazatlan"),
    ("South Sudan Standard Time", "Africa/Juba"),
];

/// The zones of one calendar.
pub(super) struct Zones<'a> {
    /// The library's table of names, which has those of Windows.
    names: TzResolver<&'a str>,
    /// The zones that the calendar describes itself, with the rules that are in force now.
    described: HashMap<&'a str, TimeZone>,
}

impl<'a> Zones<'a> {
    pub fn new(calendar: &'a ICalendar, wall: &WallClock) -> Self {
        let describe = |zone: &'a ICalendarComponent| {
            let parts = zone.component_ids.iter().filter_map(|id| calendar.components.get(*id as usize));
            let rule = posix_rule(parts, wall)?;
            Some((value(zone, &Property::Tzid)?.as_text()?, TimeZone::posix(&rule).ok()?))
        };
        let described = calendar.timezones().filter_map(describe).collect();
        Self { names: calendar.build_tz_resolver(), described }
    }

    /// Returns the zone with this name. A name of IANA's or of Windows' stands for today's rules, even if the
    /// calendar describes older ones. Any other name, such as EST, means what the calendar says it means.
    pub fn find(&self, name: &str) -> Result<TimeZone, String> {
        // Of a name like "(UTC+05:30) Somewhere", the library keeps only the hours, with no summer time.
        let is_guess = |found: &str| name.trim_start().starts_with('(') && found.starts_with("Etc/GMT");
        let found = self.names.resolve(name).and_then(|zone| zone.name()).filter(|found| !is_guess(found));
        let corrected = CORRECTIONS.iter().find(|(windows, _)| *windows == name).map(|(_, iana)| *iana);
        // A zone that is newer than the library is known only to the machine.
        let named = crate::named_zone(corrected.or(found.as_deref()).unwrap_or(name));
        let described = self.described.get(name).cloned();
        let is_official = name.contains('/') || name.ends_with(" Standard Time");
        let zone = if is_official { named.or(described) } else { described.or(named) };
        zone.ok_or_else(|| format!("the event's time zone, {}, is unknown", excerpt(name)))
    }
}

fn value<'a>(component: &'a ICalendarComponent, name: &Property) -> Option<&'a Value> {
    component.property(name)?.values.first()
}

/// One kind of time in a zone's description: its standard time or its summer time.
struct Observance<'a> {
    is_summer: bool,
    start: &'a PartialDateTime,
    offset: &'a PartialDateTime,
    rule: Option<&'a Rule>,
}

impl<'a> Observance<'a> {
    /// Returns `None` for one that can't be read, or that lists its dates one by one.
    fn read(part: &'a ICalendarComponent) -> Option<Self> {
        let rule = match value(part, &Property::Rrule) {
            Some(Value::RecurrenceRule(rule)) => Some(&**rule),
            Some(_) => return None,
            None => None,
        };
        let has_problem = part.has_property(&Property::Other(super::lines::PROBLEM.into()));
        (!has_problem && !part.has_property(&Property::Rdate)).then_some(Self {
            is_summer: part.component_type == ICalendarComponentType::Daylight,
            start: value(part, &Property::Dtstart)?.as_partial_date_time()?,
            offset: value(part, &Property::Tzoffsetto)?.as_partial_date_time()?,
            rule,
        })
    }

    /// Returns the offset as POSIX writes it, which counts westwards.
    fn posix_offset(&self) -> Option<String> {
        let sign = if self.offset.tz_minus { '+' } else { '-' };
        Some(format!("{sign}{}:{:02}", self.offset.tz_hour?, self.offset.tz_minute.unwrap_or(0)))
    }

    /// Returns when this time begins each year, if that is a day like "the last Sunday in March".
    fn posix_start(&self) -> Option<String> {
        let rule = self.rule?;
        let ([month], [day]) = (&rule.bymonth[..], &rule.byday[..]) else { return None };
        let week = match day.ordwk? {
            -1 => 5,
            week @ 1..=4 => week,
            _ => return None,
        };
        let is_plain = rule.freq == ICalendarFrequency::Yearly && rule.interval.unwrap_or(1) == 1;
        let (hour, minute) = (self.start.hour?, self.start.minute?);
        (is_plain && rule.count.is_none() && rule.until.is_none() && rule.bymonthday.is_empty())
            .then(|| format!("M{}.{week}.{}/{hour}:{minute:02}", month.month(), day.weekday as u8))
    }
}

/// Returns a zone's present rule as the `TZ` variable would hold it, or `None` if it has no such form.
fn posix_rule<'a>(parts: impl Iterator<Item = &'a ICalendarComponent>, wall: &WallClock) -> Option<String> {
    let this_year = u16::try_from(wall.today().year()).ok();
    let all: Vec<Observance> = parts.map(Observance::read).collect::<Option<_>>()?;
    let first = all.first()?;
    if all.iter().all(|other| other.offset == first.offset) {
        return Some(format!("STD{}", first.posix_offset()?));
    }
    let has_ended = |rule: &Rule| rule.until.as_ref().is_some_and(|until| until.year < this_year);
    let is_history = |part: &&Observance| part.start.year < this_year && part.rule.is_none_or(has_ended);
    let mut in_force = Vec::from_iter(all.iter().filter(|part| !is_history(part)));
    in_force.sort_by_key(|part| part.is_summer);
    let [standard, summer] = in_force[..] else { return None };
    if standard.is_summer || !summer.is_summer || standard.start.year.max(summer.start.year) > this_year {
        return None;
    }
    let offsets = format!("STD{}DST{}", standard.posix_offset()?, summer.posix_offset()?);
    Some(format!("{offsets},{},{}", summer.posix_start()?, standard.posix_start()?))
}
