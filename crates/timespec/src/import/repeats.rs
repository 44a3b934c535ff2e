//! The days on which an event repeats (RFC 5545, 3.3.10).
//!
//! The iCalendar library can work these out too, but only with its own copy of every time zone. That is a
//! megabyte of pointers, which the loader would have to fix up at the start of each `sbatch` and each
//! supervisor.

use calcard::icalendar::{
    ICalendarDay, ICalendarFrequency as Frequency, ICalendarRecurrenceRule as Rule, ICalendarWeekday,
};
use jiff::ToSpan;
use jiff::civil::{Date, DateTime, Weekday};

/// Returns at most `limit` starts from `first` to `last` that a rule selects, ignoring the rule's own end.
pub(super) fn starts(
    rule: &Rule,
    first: DateTime,
    last: DateTime,
    limit: usize,
) -> Result<Vec<DateTime>, String> {
    let days = days(rule, first.date(), last.date()).ok_or(
        "the event repeats in a way that Rota does not support; only the repeats that Outlook and Google \
         Calendar offer are supported",
    )?;
    Ok(days.take(limit).map(|day| day.to_datetime(first.time())).collect())
}

/// Returns the days from `first` to `last` that a rule selects, ignoring the rule's own end. Returns `None`
/// for a kind of rule that calendar programs don't write.
fn days(rule: &Rule, first: Date, last: Date) -> Option<impl Iterator<Item = Date>> {
    let is_by_the_day = [&rule.byhour, &rule.byminute, &rule.bysecond].iter().all(|list| list.is_empty());
    if !is_by_the_day || !rule.byweekno.is_empty() || !rule.byyearday.is_empty() {
        return None;
    }
    let into_week = first.weekday().since(rule.wkst.map_or(Weekday::Monday, weekday));
    let (origin, length) = match rule.freq {
        Frequency::Daily => (first, 1.day()),
        Frequency::Weekly => (first.saturating_sub(into_week.days()), 1.week()),
        Frequency::Monthly => (first.first_of_month(), 1.month()),
        Frequency::Yearly => (first.first_of_year(), 1.year()),
        Frequency::Hourly | Frequency::Minutely | Frequency::Secondly => return None,
    };
    let days_in_interval = move |start: Date| {
        let all = start.series(1.day()).take_while(|day| *day < start.saturating_add(length));
        let selected: Vec<Date> = all.filter(|day| is_selected(rule, first, *day)).collect();
        let count = selected.len() as i32;
        let is_chosen = move |position| allows(&rule.bysetpos, |nth| is_nth(*nth, position, count));
        (1..).zip(selected).filter(move |(position, _)| is_chosen(*position)).map(|(_, day)| day)
    };
    let starts = origin.series(length).step_by(rule.interval.unwrap_or(1).max(1).into());
    let days = starts.take_while(move |start| *start <= last).flat_map(days_in_interval);
    Some(days.filter(move |day| (first..=last).contains(day)))
}

/// Returns whether a rule selects `day`. Whatever the rule doesn't specify must be as on the `first` day.
fn is_selected(rule: &Rule, first: Date, day: Date) -> bool {
    let of_month = day.day().into();
    let in_month = day.days_in_month().into();
    let (position, count): (i32, i32) = if rule.freq == Frequency::Yearly && rule.bymonth.is_empty() {
        (day.day_of_year().into(), day.days_in_year().into())
    } else {
        (of_month, in_month)
    };
    let earlier = (position - 1) / 7;
    let later = (count - position) / 7;
    let is_the_weekday = |wanted: &ICalendarDay| {
        weekday(wanted.weekday) == day.weekday()
            && wanted.ordwk.is_none_or(|nth| is_nth(nth.into(), earlier + 1, earlier + 1 + later))
    };
    let is_as_first = match rule.freq {
        _ if !rule.byday.is_empty() || !rule.bymonthday.is_empty() => true,
        Frequency::Weekly => day.weekday() == first.weekday(),
        Frequency::Yearly if rule.bymonth.is_empty() && day.month() != first.month() => false,
        Frequency::Monthly | Frequency::Yearly => day.day() == first.day(),
        _ => true,
    };
    is_as_first
        && allows(&rule.byday, is_the_weekday)
        && allows(&rule.bymonthday, |nth| is_nth((*nth).into(), of_month, in_month))
        && allows(&rule.bymonth, |month| month.month() as i8 == day.month())
}

/// Returns whether the list is empty, or has an item that passes the test.
fn allows<T>(list: &[T], test: impl Fn(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(test)
}

/// Returns whether `position` is the `nth` of `count`. A negative `nth` counts from the end.
fn is_nth(nth: i32, position: i32, count: i32) -> bool {
    nth == position || nth == position - count - 1
}

fn weekday(day: ICalendarWeekday) -> Weekday {
    Weekday::Sunday.wrapping_add(day as i64)
}
