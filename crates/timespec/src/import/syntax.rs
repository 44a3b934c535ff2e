//! Checking the lines that say when an event takes place (RFC 5545, 3.3).
//!
//! The library reads as much of a value as it can, and ignores the rest. To it, `COUNT=-1` means one repeat,
//! and a rule with a misspelt `UNTIL` never ends.

use std::collections::BTreeMap;

use model::text::{excerpt, join};

const WEEKDAYS: [&str; 7] = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"];
const FREQUENCIES: [&str; 7] = ["SECONDLY", "MINUTELY", "HOURLY", "DAILY", "WEEKLY", "MONTHLY", "YEARLY"];
const CHECKED: [&str; 10] = [
    "DTSTART",
    "DTEND",
    "DURATION",
    "RECURRENCE-ID",
    "RDATE",
    "EXDATE",
    "RRULE",
    "EXRULE",
    "SEQUENCE",
    "STATUS",
];

/// Returns the line in a form that the library reads in full, or `None` if the line says nothing. The error
/// names the mistake in it.
pub(super) fn normalize(line: &str) -> Result<Option<String>, String> {
    let (written_name, _) = line.split_once([';', ':']).unwrap_or((line, ""));
    let name = written_name.trim_end().to_ascii_uppercase();
    if !CHECKED.contains(&name.as_str()) {
        return Ok(Some(line.into()));
    }
    let (parameters, written) = split_value(&line[written_name.len()..])
        .ok_or_else(|| format!("a quote in the event's {name} is not closed"))?;
    let value = join(written.split_whitespace(), "").to_ascii_uppercase();
    if value.is_empty() {
        return Ok(None);
    }
    let upper = parameters.to_ascii_uppercase().replace('"', "");
    let parameter = |name: &str| upper.split(';').find_map(|parameter| parameter.strip_prefix(name));
    let is_of_its_type = |value: &str| match parameter("VALUE=") {
        Some("DATE") => is_digits(value.strip_suffix("T000000").unwrap_or(value), 8),
        Some("PERIOD") if name == "RDATE" => is_period(value),
        Some("DATE-TIME") | None => is_time(value),
        Some(_) => false,
    };
    let items = |separator| value.split(separator).filter(|item: &&str| !item.is_empty());
    let valid = match name.as_str() {
        "EXRULE" => {
            return Err("the event skips repeats by a rule (EXRULE), which Rota does not support".into());
        }
        "RECURRENCE-ID" if parameter("RANGE=").is_some() => {
            return Err(
                "the event changes a range of repeats at once (RANGE), which Rota does not support".into()
            );
        }
        "RRULE" => {
            check_rule(items(';')).map_err(|why| format!("the event's repeat rule {why}"))?;
            Some(join(items(';'), ";"))
        }
        "RDATE" | "EXDATE" => items(',').all(is_of_its_type).then(|| join(items(','), ",")),
        "DURATION" => is_duration(&value).then_some(value),
        "SEQUENCE" => value.parse::<i64>().is_ok().then_some(value),
        "STATUS" => Some(value.replace("CANCELED", "CANCELLED")),
        _ => is_of_its_type(&value).then_some(value),
    };
    let value = valid.ok_or_else(|| format!("the event's {name}, '{}', can't be read", excerpt(written)))?;
    Ok(Some(format!("{name}{parameters}:{value}")))
}

/// Splits what follows a property's name at the first colon that is outside quotes.
fn split_value(rest: &str) -> Option<(&str, &str)> {
    let mut is_quoted = false;
    rest.split_once(|c| {
        is_quoted ^= c == '"';
        c == ':' && !is_quoted
    })
}

fn is_digits(text: &str, count: usize) -> bool {
    text.len() == count && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Returns whether the text has the form of a date, with or without a time of day.
fn is_time(text: &str) -> bool {
    let Some((date, time)) = text.split_once('T') else { return is_digits(text, 8) };
    let is_time_of_day = match time.split_once(['+', '-']) {
        Some((time, offset)) => is_digits(time, 6) && is_digits(offset, 4),
        None => is_digits(time, 4) || is_digits(time.strip_suffix('Z').unwrap_or(time), 6),
    };
    is_digits(date, 8) && is_time_of_day
}

/// Returns whether the text is a duration. Unlike ISO 8601, iCalendar has no years, months or fractions.
fn is_duration(text: &str) -> bool {
    let is_short = |span: jiff::Span| span.get_years() == 0 && span.get_months() == 0;
    text.trim_start_matches(['+', '-']).starts_with('P')
        && !text.contains(['.', ','])
        && text.parse().is_ok_and(is_short)
}

fn is_period(text: &str) -> bool {
    text.split_once('/').is_some_and(|(start, end)| is_time(start) && (is_time(end) || is_duration(end)))
}

/// Checks the parts of a rule for repeats. The error continues a sentence about the rule.
fn check_rule<'a>(parts: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut rule = BTreeMap::new();
    for part in parts {
        let (name, value) = part.split_once('=').unwrap_or((part, ""));
        match is_in_range(name, value) {
            None => return Err(format!("has the unknown part {}", excerpt(part))),
            Some(false) => {
                return Err(format!("has {}, which is not a value that Rota knows", excerpt(part)));
            }
            Some(true) if rule.insert(name, value).is_some() => return Err(format!("has {name} twice")),
            Some(true) => {}
        }
    }
    let frequency = *rule.get("FREQ").ok_or("has no FREQ")?;
    let has = |name| rule.contains_key(name);
    let positions = rule.get("BYDAY").into_iter().flat_map(|days| days.split(','));
    let furthest =
        positions.filter_map(|day| day.trim_matches(char::is_alphabetic).parse().ok()).map(i32::abs);
    let weeks = match frequency {
        "YEARLY" if has("BYWEEKNO") => 0,
        "YEARLY" if !has("BYMONTH") => 53,
        "YEARLY" | "MONTHLY" => 5,
        _ => 0,
    };
    let conflicts = [
        (has("COUNT") && has("UNTIL"), "both COUNT and UNTIL"),
        (furthest.max().is_some_and(|nth| nth > weeks), "a number in BYDAY that doesn't fit its FREQ"),
        (has("BYMONTHDAY") && frequency == "WEEKLY", "BYMONTHDAY, but is weekly"),
        (has("BYYEARDAY") && frequency != "YEARLY", "BYYEARDAY, but is not yearly"),
        (has("BYWEEKNO") && frequency != "YEARLY", "BYWEEKNO, but is not yearly"),
        (
            has("BYSETPOS") && rule.keys().filter(|name| name.starts_with("BY")).count() == 1,
            "BYSETPOS, but nothing to choose from",
        ),
    ];
    conflicts
        .into_iter()
        .find(|(is_found, _)| *is_found)
        .map_or(Ok(()), |(_, what)| Err(format!("has {what}")))
}

/// Returns whether a part of a rule can have this value, or `None` if there is no such part.
fn is_in_range(name: &str, value: &str) -> Option<bool> {
    let is_between = |text: &str, least, most| text.parse().is_ok_and(|n: i32| (least..=most).contains(&n));
    // A negative position counts from the end.
    let is_position = |text: &str, most| is_between(text, 1, most) || is_between(text, -most, -1);
    let all_between = |least, most| value.split(',').all(|item| is_between(item, least, most));
    let all_positions = |most| value.split(',').all(|item| is_position(item, most));
    let is_day = |item: &str| {
        let position = WEEKDAYS.iter().find_map(|day| item.strip_suffix(day));
        position.is_some_and(|nth| nth.is_empty() || is_position(nth, 53))
    };
    Some(match name {
        "FREQ" => FREQUENCIES.contains(&value),
        "UNTIL" => is_time(value),
        "COUNT" => is_between(value, 1, i32::MAX),
        "INTERVAL" => is_between(value, 1, u16::MAX.into()),
        "BYSECOND" | "BYMINUTE" => all_between(0, 59),
        "BYHOUR" => all_between(0, 23),
        "BYDAY" => value.split(',').all(is_day),
        "BYMONTHDAY" => all_positions(31),
        "BYYEARDAY" | "BYSETPOS" => all_positions(366),
        "BYWEEKNO" => all_positions(53),
        "BYMONTH" => all_between(1, 12),
        "WKST" => WEEKDAYS.contains(&value),
        "RSCALE" => value == "GREGORIAN",
        "SKIP" => value == "OMIT",
        _ => return None,
    })
}
