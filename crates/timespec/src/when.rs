//! Turning what someone typed into a moment. A text that could mean two moments is refused, and the error
//! names both.

use jiff::SignedDuration;
use jiff::ToSpan;
use jiff::civil::{Date, DateTime, Weekday};
use jiff::tz::{AmbiguousOffset, Offset};
use model::{Failure, Kind, Period, Span, Time, WallClock};

use crate::words::{self, Day, SECONDS_PER_DAY, Words, refuse, unreadable};

const MAX_TEXT_LENGTH: usize = 200;

/// A start, and an end if the text implies one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeRange {
    pub from: Time,
    pub until: Option<Time>,
}

/// Returns the text in lower case and with single spaces.
fn normalize(text: &str) -> Result<String, Failure> {
    if text.len() > MAX_TEXT_LENGTH {
        return unreadable(text);
    }
    Ok(model::text::join(text.to_lowercase().split_whitespace(), " "))
}

/// The side of today on which a weekday, or a date without a year, is looked for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Future,
    Past,
}

/// Parses a range, a whole day, or a start alone.
pub fn parse_range(text: &str, wall: &WallClock) -> Result<TimeRange, Failure> {
    range(text, Direction::Future, wall).map_err(|failure| {
        let mut readings = words::with_full_hours(text).unwrap_or_default();
        readings.retain(|reading| range(reading, Direction::Future, wall).is_ok());
        if readings.is_empty() {
            return failure;
        }
        failure.hint(format!("write the hours in full: {}", readings.join(" or ")))
    })
}

/// Does the same as [`parse_range`] for a report: "monday" and "30 Sep" mean the latest such day.
pub fn parse_past_range(text: &str, wall: &WallClock) -> Result<TimeRange, Failure> {
    range(text, Direction::Past, wall)
}

/// Does the same as [`parse_past_range`] for an option that also accepts a length such as `7d`, which its
/// hints then suggest. It also accepts "last week" and "this month".
pub fn parse_report_range(text: &str, wall: &WallClock) -> Result<TimeRange, Failure> {
    if let Some(range) = calendar_period(text, wall) {
        return Ok(range);
    }
    parse_past_range(text, wall).map_err(|failure| match text.trim().parse::<u32>() {
        Ok(number) => Failure::new(Kind::Input, format!("the length of time {number} needs a unit"))
            .hint(format!("write {number}d for days or {number}h for hours, or a date like 2027-01-31")),
        Err(_) if failure.hint.as_deref() == Some(words::EXAMPLES) => failure.hint(
            "write a length like 7d (7 days ago), a day like yesterday or 2027-01-31, or \"last week\"",
        ),
        Err(_) => failure,
    })
}

/// Returns whether a start, or the start of a range, is a time of day without a day, such as `14:00`.
pub fn starts_with_a_time_alone(text: &str) -> bool {
    let Ok(text) = normalize(text) else { return false };
    let start = match words::split_range(&text) {
        Some((first, last)) => words::start_with_half_day(first, last).unwrap_or(first.into()),
        None => text,
    };
    words::parse(&start)
        .is_ok_and(|words| words.time.is_some() && words.day.is_none() && words.weekday.is_none())
}

/// Returns whether the text is a day without a time of day, such as `monday`.
pub fn is_a_day_alone(text: &str) -> bool {
    normalize(text).and_then(|text| words::parse(&text)).is_ok_and(|words| words.time.is_none())
}

/// Parses "this" or "last", followed by "week", "month" or "year". A week begins on Monday.
fn calendar_period(text: &str, wall: &WallClock) -> Option<TimeRange> {
    let text = text.trim().to_lowercase();
    let (which, unit) = text.split_once([' ', '-'])?;
    let today = wall.today();
    let (this, length) = match unit.trim() {
        "week" => (today.tomorrow().ok()?.nth_weekday(-1, Weekday::Monday).ok()?, 1.week()),
        "month" => (today.first_of_month(), 1.month()),
        "year" => (today.first_of_year(), 1.year()),
        _ => return None,
    };
    let first_day = match which {
        "this" => this,
        "last" => this.saturating_sub(length),
        _ => return None,
    };
    let start_of = |day: Date| wall.at(day.at(0, 0, 0, 0));
    Some(TimeRange { from: start_of(first_day), until: Some(start_of(first_day.saturating_add(length))) })
}

fn range(text: &str, direction: Direction, wall: &WallClock) -> Result<TimeRange, Failure> {
    let text = normalize(text)?;
    let (first, last) = match words::split_range(&text) {
        Some((first, last)) => (if first.trim().is_empty() { "now" } else { first }, Some(last)),
        None => {
            (text.as_str(), words::parse(&text).is_ok_and(|words| words.time.is_none()).then_some("24:00"))
        }
    };
    let completed = last.and_then(|last| words::start_with_half_day(first, last));
    let from = start(completed.as_deref().unwrap_or(first), direction, wall)?;
    Ok(TimeRange { from, until: last.map(|last| parse_end(last, from, wall)).transpose()? })
}

/// Parses a start. A day alone means the beginning of that day, or now if the day is today.
pub fn parse_start(text: &str, wall: &WallClock) -> Result<Time, Failure> {
    start(text, Direction::Future, wall)
}

fn start(text: &str, direction: Direction, wall: &WallClock) -> Result<Time, Failure> {
    let text = normalize(text)?;
    if let Some(time) = relative(&text, wall.now.floor(Span::SECOND), wall)? {
        return Ok(time);
    }
    let words = words::parse(&text)?;
    let date = date(&words, wall.today(), direction, wall)?;
    match words.time {
        None if date == wall.today() => Ok(wall.now.floor(Span::SECOND)),
        None => Ok(wall.midnight(date, 0)),
        Some(_) if words.is_midnight && words.day.is_some() => refuse(
            format!("'{text}' is ambiguous: midnight could be the start of that day or its end"),
            "write 0:00 or 24:00",
        ),
        Some(_) if words.is_midnight => Ok(wall.midnight(date, 1)),
        Some(seconds) => moment(date, seconds, words.offset, wall),
    }
}

/// Parses the end of a period that starts at `from`. A day alone means the end of that day, and a time alone
/// is on the day of `from`.
pub fn parse_end(text: &str, from: Time, wall: &WallClock) -> Result<Time, Failure> {
    let text = normalize(text)?;
    let time = match relative(&text, from, wall)? {
        Some(time) => time,
        None => {
            let words = words::parse(&text)?;
            let date = date(&words, wall.civil(from).date(), Direction::Future, wall)?;
            let seconds =
                if words.is_midnight { SECONDS_PER_DAY } else { words.time.unwrap_or(SECONDS_PER_DAY) };
            moment(date, seconds, words.offset, wall)?
        }
    };
    let now = wall.now.floor(Span::SECOND);
    if time < now && from.floor(Span::SECOND) == now {
        return refuse(
            format!("the end, '{text}', is in the past: it is now {}", wall.format_iso(now)),
            "check the year and the day, and give an end in the future",
        );
    }
    if time <= from {
        let message = format!(
            "the end, {}, is not after the start, {}",
            wall.format_time(time),
            wall.format_time(from)
        );
        return refuse(
            message,
            "if the end is on a later day, include the day, such as 22:00..tomorrow 6:00",
        );
    }
    Ok(time)
}

/// Parses a relative time. "now", "in 2h" and "now+2h" count from now, and "+2h" counts from `base`. Returns
/// `None` for any other kind of text.
fn relative(text: &str, base: Time, wall: &WallClock) -> Result<Option<Time>, Failure> {
    let text = text.trim();
    let now = wall.now.floor(Span::SECOND);
    let after_now = text.strip_prefix("now").map(str::trim_start);
    if let Some(length) = text.strip_prefix("in ").or(after_now.and_then(|rest| rest.strip_prefix('+'))) {
        later_by(now, length, wall).map(Some)
    } else if let Some(length) =
        after_now.and_then(|rest| rest.strip_prefix('-')).or(text.strip_suffix(" ago"))
    {
        Ok(Some(now - length.parse::<Span>()?))
    } else if let Some(length) = text.strip_prefix('+') {
        later_by(base, length, wall).map(Some)
    } else {
        Ok((text == "now").then_some(now))
    }
}

/// Returns the moment that is `length` after `from`. Days and weeks keep the time on the wall clock, and
/// hours are exact.
pub fn later_by(from: Time, length: &str, wall: &WallClock) -> Result<Time, Failure> {
    let span: Span = length.parse()?;
    if span < Span::SECOND {
        return refuse(
            format!("the length {} is too short", length.trim()),
            "give a length of at least one second",
        );
    }
    let is_in_days = span.0.is_multiple_of(Span::days(1).0)
        && length.to_lowercase().contains(['d', 'w'])
        && !length.contains("sec");
    let days = SignedDuration::from_millis(span.0.try_into().unwrap_or(i64::MAX));
    match wall.civil(from).checked_add(days) {
        Ok(civil) if is_in_days => Ok(wall.at(civil)),
        _ => Ok(from + span),
    }
}

/// Returns `times` periods a week apart, starting with `first`, all at the same times on the wall clock.
pub fn weekly(first: Period, times: u32, wall: &WallClock) -> Result<Vec<Period>, Failure> {
    let later = |time, weeks: u32| {
        let civil = wall.civil(time).saturating_add(SignedDuration::from_hours(i64::from(weeks) * 7 * 24));
        if civil.time() == jiff::civil::Time::MIN {
            Ok(wall.at(civil))
        } else {
            unambiguous_moment(civil, wall)
        }
    };
    let repeat = |weeks| Ok(Period { from: later(first.from, weeks)?, until: later(first.until, weeks)? });
    [Ok(first)].into_iter().chain((1..times).map(repeat)).collect()
}

/// Returns the date that the words name. `base` is the day from which a weekday, or a date with no year, is
/// counted.
fn date(words: &Words, base: Date, direction: Direction, wall: &WallClock) -> Result<Date, Failure> {
    let add = |date: Date, days: i64| date.saturating_add(SignedDuration::from_hours(days * 24));
    let coming = |from: Date, weekday| add(from, from.weekday().until(weekday).into());
    let date = match words.day {
        None => base,
        Some(Day::FromToday(days)) => add(wall.today(), days),
        Some(Day::Coming(weekday)) if direction == Direction::Past => coming(add(base, -6), weekday),
        Some(Day::Coming(weekday)) => coming(base, weekday),
        Some(Day::Next(weekday)) => {
            let today = wall.today();
            let first = coming(add(wall.today(), 1), weekday);
            if weekday.to_monday_zero_offset() > today.weekday().to_monday_zero_offset() {
                let message = format!(
                    "'next' is ambiguous here: it could mean {} or {}",
                    wall.format_day(first),
                    wall.format_day(add(first, 7))
                );
                return refuse(message, "write the date instead, such as 2027-01-31");
            }
            first
        }
        Some(Day::Date { year, month, day }) => {
            let years = year.map_or(base.year() - 1..=base.year() + 1, |year| year..=year);
            let mut dates = years.filter_map(|year| Date::new(year, month, day).ok());
            let found = match direction {
                _ if year.is_some() => dates.next(),
                Direction::Past => dates.rfind(|date| *date <= base),
                // A date in the last few months is taken as a mistake, and not as a date almost a year ahead.
                Direction::Future => dates.find(|date| *date >= add(base, -90)),
            };
            match found {
                Some(date) => date,
                None => {
                    return refuse(
                        format!("there is no day {day} in month {month} of that year"),
                        "check the date",
                    );
                }
            }
        }
    };
    match words.weekday {
        Some(weekday) if weekday != date.weekday() => refuse(
            format!("the weekday does not match the date: that date is {}", wall.format_day(date)),
            "give only the weekday or only the date",
        ),
        _ => Ok(date),
    }
}

/// Returns the moment that is `seconds` into `date`, at the given offset from UTC or else on the wall clock.
fn moment(date: Date, seconds: u32, offset: Option<i32>, wall: &WallClock) -> Result<Time, Failure> {
    let civil = date.at(0, 0, 0, 0).saturating_add(SignedDuration::from_secs(seconds.into()));
    match offset.and_then(|seconds| Offset::from_seconds(seconds).ok()) {
        Some(offset) => Ok(offset.to_timestamp(civil).map_or(Time::NEVER, Time::from)),
        // A day ends where the next begins, even where the clock changes at midnight.
        None if seconds == SECONDS_PER_DAY => Ok(wall.at(civil)),
        None => unambiguous_moment(civil, wall),
    }
}

/// Returns the moment at which the wall clock shows `civil`. Fails if a change of the clock skips or repeats
/// that time.
fn unambiguous_moment(civil: DateTime, wall: &WallClock) -> Result<Time, Failure> {
    let found = wall.zone.to_ambiguous_timestamp(civil);
    let zone = wall.zone.iana_name().unwrap_or("the time zone that Rota uses");
    let description = format!("{} on {}", civil.strftime("%H:%M"), wall.format_day(civil.date()));
    match found.offset() {
        AmbiguousOffset::Unambiguous { .. } => Ok(wall.at(civil)),
        AmbiguousOffset::Gap { .. } => refuse(
            format!(
                "{description} does not exist in {zone}, because the clocks skip that time when they go \
                 forward"
            ),
            "choose a time before or after the change",
        ),
        AmbiguousOffset::Fold { .. } => {
            let both = [found.earlier(), found.later()]
                .map(|time| wall.format_iso(time.map_or(Time::NEVER, Time::from)));
            refuse(
                format!(
                    "{description} is ambiguous: that time happens twice in {zone}, because the clocks go \
                     back"
                ),
                format!("write {}", both.join(" or ")),
            )
        }
    }
}
