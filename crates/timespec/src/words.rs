//! Parsing the words for days and for times of day, before it is known which moment they mean.

use jiff::civil::Weekday;
use model::text::excerpt;
use model::{Failure, Kind};

pub(crate) const SECONDS_PER_DAY: u32 = 24 * 3600;
pub(crate) const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

/// A day as someone named it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Day {
    /// This many days after today.
    FromToday(i64),
    /// A weekday by itself, such as "thu".
    Coming(Weekday),
    /// A weekday after the word "next".
    Next(Weekday),
    Date {
        year: Option<i16>,
        month: i8,
        day: i8,
    },
}

/// The parts of a time that someone typed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Words {
    pub day: Option<Day>,
    /// A weekday that was given beside a date, and that must agree with it.
    pub weekday: Option<Weekday>,
    /// The number of seconds into the day, up to a whole day.
    pub time: Option<u32>,
    /// Whether the time was the word "midnight", which could be either end of its day.
    pub is_midnight: bool,
    /// The offset in seconds east of UTC.
    pub offset: Option<i32>,
}

pub(crate) fn refuse<T>(message: String, hint: impl Into<String>) -> Result<T, Failure> {
    Err(Failure::new(Kind::Input, message).hint(hint))
}

/// The hint for a text that is not a time at all.
pub(crate) const EXAMPLES: &str = "write a time like now, 14:30, tomorrow 9:00, thu, 28 dec 9am or \
    2027-01-31T09:00, or a range like tomorrow 14:00..17:00 or thu..fri";

pub(crate) fn unreadable<T>(text: &str) -> Result<T, Failure> {
    refuse(format!("'{}' is not a valid time", excerpt(text.trim())), EXAMPLES)
}

/// Rewrites a range of bare hours, such as "tomorrow 9-17" or "9 to 5", with times of day. A range such as
/// "2-5" has two readings.
pub(crate) fn with_full_hours(text: &str) -> Option<Vec<String>> {
    let (start, end) = ["..", " to ", "-"].iter().find_map(|mark| text.rsplit_once(mark))?;
    let start = start.trim();
    let hour = start.rsplit(' ').next()?;
    let day = start.strip_suffix(hour)?;
    let (from, until) = (number::<u8>(hour)?, number::<u8>(end.trim())?);
    let range = |from: u8, until: u8| format!("{day}{from}:00..{until}:00");
    Some(match (from, until) {
        (1.., ..12) if from < until => vec![range(from + 12, until + 12), range(from, until)],
        (_, ..12) if until <= from => vec![range(from, until + 12)],
        _ => vec![range(from, until)],
    })
}

/// Adds "am" or "pm" to the start of a range that has one only at its end. "2:30-5pm" starts at 2:30pm, and
/// "9-5pm" at 9am. Returns `None` for any other range, and for an hour with a leading zero, such as 02:30.
pub(crate) fn start_with_half_day(start: &str, end: &str) -> Option<String> {
    let (start, end) = (start.trim(), end.trim());
    let half_day = ["am", "pm"].into_iter().find(|half_day| end.ends_with(half_day))?;
    let until = parse(end).ok().filter(|words| words.day.is_none())?.time?;
    if start.rsplit(' ').next()?.starts_with('0') {
        return None;
    }
    let is_before_end =
        |text: &String| parse(text).is_ok_and(|words| words.time.is_some_and(|at| at < until));
    [half_day, "am"].map(|half_day| format!("{start}{half_day}")).into_iter().find(is_before_end)
}

/// Returns the position of the name that begins with `word`, which must have at least three letters.
fn find_name(names: &[&str], word: &str) -> Option<i8> {
    let word = word.trim_end_matches('.');
    names
        .iter()
        .position(|name| word.len() >= 3 && name.to_ascii_lowercase().starts_with(word))
        .map(|position| position as i8)
}

fn number<T: std::str::FromStr>(text: &str) -> Option<T> {
    if text.bytes().all(|byte| byte.is_ascii_digit()) { text.parse().ok() } else { None }
}

/// Splits a range such as "thu..fri", "9:00 to 17:00" or "9:00-17:00" into its two sides.
pub(crate) fn split_range(text: &str) -> Option<(&str, &str)> {
    let at_mark = ["...", "..", "…", " to ", " until ", " till ", " - ", "–", "—"]
        .iter()
        .find_map(|mark| text.split_once(mark));
    // A hyphen is also part of a date and of an offset, so it counts only if the text can't be parsed whole.
    let at_hyphen = || {
        if parse(text).is_ok() {
            return None;
        }
        let mut splits = text.match_indices('-').map(|(at, _)| (&text[..at], &text[at + 1..]));
        let is_side = |side| parse(side).is_ok() || number::<u8>(side.trim()).is_some();
        splits.find(|(first, second)| {
            (is_side(first) && is_side(second)) || start_with_half_day(first, second).is_some()
        })
    };
    at_mark.or_else(at_hyphen)
}

/// Parses a day, a time of day, or both. `text` must be in lower case.
pub(crate) fn parse(text: &str) -> Result<Words, Failure> {
    let spaced = text.replace(',', " ").replace(" am", "am").replace(" pm", "pm");
    let mut tokens = Vec::new();
    for token in spaced.split_whitespace().filter(|token| !["at", "on", "of", "this", "from"].contains(token))
    {
        match token
            .split_once('t')
            .filter(|(date, time)| date.len() >= 8 && !time.is_empty() && date.starts_with(char::is_numeric))
        {
            Some((date, time)) => tokens.extend([date, time]),
            None => tokens.push(token),
        }
    }
    let is_iso = tokens.first().is_some_and(|first| {
        first.split('-').next().is_some_and(|year| year.len() == 4) && text.contains('t')
    });
    let mut words = Words::default();
    let mut rest = &tokens[..];
    let weekday =
        |word| find_name(&WEEKDAYS, word).and_then(|day| Weekday::from_monday_zero_offset(day).ok());
    let ordinal = |word: &str| number::<i8>(word.trim_end_matches(['s', 't', 'n', 'd', 'r', 'h', '.']));
    while let [word, after @ ..] = rest {
        rest = after;
        let next = after.first().copied().unwrap_or_default();
        let month_and_day =
            find_name(&MONTHS, word).zip(ordinal(next)).or(find_name(&MONTHS, next).zip(ordinal(word)));
        let day = match *word {
            "today" | "tonight" => Some(Day::FromToday(0)),
            "tomorrow" => Some(Day::FromToday(1)),
            "yesterday" => Some(Day::FromToday(-1)),
            "next" if let Some(day) = weekday(next) => {
                rest = &after[1..];
                Some(Day::Next(day))
            }
            _ if let Some((month, day)) = month_and_day => {
                let year = after.get(1).filter(|year| year.len() == 4).and_then(|year| number(year));
                rest = &after[1 + usize::from(year.is_some())..];
                Some(Day::Date { year, month: month + 1, day })
            }
            word => date(word)?,
        };
        let is_repeated_or_unknown = match (day, weekday(word)) {
            (Some(day), _) => words.day.replace(day).is_some(),
            (None, Some(day)) => words.weekday.replace(day).is_some(),
            (None, None) if words.time.is_some() => {
                offset(word).is_none_or(|offset| words.offset.replace(offset).is_some())
            }
            (None, None) => !time_of_day(word, is_iso, &mut words)?,
        };
        if is_repeated_or_unknown {
            return unreadable(text);
        }
    }
    if words.day.is_none() {
        words.day = words.weekday.take().map(Day::Coming);
    }
    if words.day.is_none() && words.time.is_none() { unreadable(text) } else { Ok(words) }
}

/// Parses `2027-01-31`, `31.1.2027`, `31.1.`, or a date with slashes if only one order of day and month makes
/// sense.
fn date(word: &str) -> Result<Option<Day>, Failure> {
    let parts = |mark| {
        word.trim_end_matches('.')
            .split(mark)
            .map(number::<i16>)
            .collect::<Option<Vec<_>>>()
            .unwrap_or_default()
    };
    let make = |year: Option<i16>, month: i16, day: i16| {
        let year = year.map(|year| if year < 100 { year + 2000 } else { year });
        Ok(Some(Day::Date { year, month: month.try_into().unwrap_or(0), day: day.try_into().unwrap_or(0) }))
    };
    match (&parts('-')[..], &parts('.')[..], &parts('/')[..]) {
        (&[year @ 1000..=9999, month, day], ..) | (.., &[year @ 1000..=9999, month, day]) => {
            make(Some(year), month, day)
        }
        (_, &[day, month, year], _) => make(Some(year), month, day),
        (_, &[day, month], _) if word.ends_with('.') => make(None, month, day),
        (.., &[first, second, ref year @ ..]) if year.len() < 2 => match (first, second) {
            (13.., _) => make(year.first().copied(), second, first),
            (1..=12, 1..=12) if first != second => {
                let name = |day, month: i16| format!("{day} {}", MONTHS[month as usize - 1]);
                let message = format!(
                    "{word} is ambiguous: it could be {} or {}",
                    name(first, second),
                    name(second, first)
                );
                refuse(message, "write the month's name, or the date like 2027-01-31")
            }
            _ => make(year.first().copied(), first, second),
        },
        _ => Ok(None),
    }
}

/// Parses an offset from UTC such as `+02:00` or `z`, and returns it in seconds.
fn offset(word: &str) -> Option<i32> {
    let (sign, digits) = match word.split_at_checked(1)? {
        _ if ["z", "utc", "gmt"].contains(&word) => return Some(0),
        ("+", digits) => (1, digits.replace(':', "")),
        ("-", digits) => (-1, digits.replace(':', "")),
        _ => return None,
    };
    let (hours, minutes) =
        digits.split_at_checked(2).filter(|(_, minutes)| [0, 2].contains(&minutes.len()))?;
    let hours = number::<i32>(hours)?;
    let minutes = if minutes.is_empty() { 0 } else { number::<i32>(minutes)? };
    (hours <= 14 && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60))
}

/// Parses a time of day into `words`, and returns whether `word` was one. A minus begins an offset only after
/// an ISO date, since otherwise it makes a range.
fn time_of_day(word: &str, is_iso: bool, words: &mut Words) -> Result<bool, Failure> {
    let (word, zone) =
        word.split_at(word.find(|c| c == '+' || c == 'z' || (c == '-' && is_iso)).unwrap_or(word.len()));
    words.offset = offset(zone);
    words.is_midnight = word == "midnight";
    let word = match word {
        "midnight" => "0:00",
        "noon" => "12:00",
        // Programs print fractions of a second, which are dropped.
        _ if word.matches(':').count() == 2 => word.split('.').next().unwrap_or(word),
        _ => word,
    };
    let (digits, half_day_hours) = match (word.strip_suffix("am"), word.strip_suffix("pm")) {
        (Some(digits), _) => (digits, Some(0)),
        (_, Some(digits)) => (digits, Some(12)),
        _ => (word, None),
    };
    let pieces: Vec<&str> = digits.split([':', '.']).collect();
    let parts: Option<Vec<u32>> = pieces.iter().map(|piece| number(piece)).collect();
    let (hour, rest) = match (parts.as_deref(), half_day_hours) {
        _ if pieces[1..].iter().any(|piece| piece.len() != 2)
            || (!zone.is_empty() && words.offset.is_none()) =>
        {
            return Ok(false);
        }
        (Some(&[hour @ 1..=12]), None) => {
            return refuse(
                format!("{hour} is ambiguous: it could be {hour}am or {hour}pm"),
                format!("write {hour}:00 or {}:00", (hour + 12) % 24),
            );
        }
        (Some([hour @ 1..=12, rest @ ..]), Some(half_day_hours)) => (hour % 12 + half_day_hours, rest),
        (Some([hour @ ..=24, rest @ ..]), None) => (*hour, rest),
        _ => return Ok(false),
    };
    let is_valid = rest.len() <= 2 && rest.iter().all(|part| *part < 60);
    let seconds = || hour * 3600 + rest.iter().zip([60, 1]).map(|(part, unit)| part * unit).sum::<u32>();
    words.time = is_valid.then(seconds).filter(|seconds| *seconds <= SECONDS_PER_DAY);
    Ok(words.time.is_some())
}
