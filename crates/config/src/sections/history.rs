//! The section `[history]`, which says how long the past is kept, and who may see it.

use model::text::excerpt;
use model::{Failure, Span};
use serde::Deserialize;
use toml::Spanned;

use crate::document::Document;

/// The house rules look back at recent bookings, and Slurm is asked about recent jobs again.
const MIN_FOR_RECORDS: Span = Span::days(30);
const DAYS_IN_A_YEAR: u64 = 366;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HistoryConfig {
    keep_scripts: Option<Spanned<String>>,
    keep_records: Option<Spanned<String>>,
    pub private_usage: bool,
}

/// How long things are kept after a job or a booking has ended. `None` keeps them for good.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    /// For the scripts, arguments and command lines of jobs.
    pub scripts: Option<Span>,
    /// For the whole records of jobs, bookings and strays.
    pub records: Option<Span>,
}

impl HistoryConfig {
    pub fn retention(&self, document: &Document) -> Result<Retention, Failure> {
        let read = |given: &Option<Spanned<String>>, shortest: Span| {
            let Some(given) = given else { return Ok(None) };
            let refuse = |message: String, hint: &str| Err(document.refuse(given.span(), message, hint));
            match parse_length(given.get_ref()) {
                Some(length) if length >= shortest => Ok(Some(length)),
                Some(_) => refuse(
                    format!("the value must be at least {shortest}"),
                    "Rota still needs records that are newer than that",
                ),
                None => refuse(
                    format!("{:?} is not a length of time", excerpt(given.get_ref())),
                    "write a time such as \"90d\" or \"2y\", or remove the key to keep everything",
                ),
            }
        };
        Ok(Retention {
            scripts: read(&self.keep_scripts, Span::SECOND)?,
            records: read(&self.keep_records, MIN_FOR_RECORDS)?,
        })
    }
}

/// Parses a length of time, which may be in whole years. Minutes are refused, since "6m" may mean months.
fn parse_length(text: &str) -> Option<Span> {
    match text.trim().strip_suffix('y').map(str::parse::<u8>) {
        Some(Ok(years)) => Some(Span::days(DAYS_IN_A_YEAR * u64::from(years))),
        _ => text.parse().ok().filter(|_| !text.contains(['m', 'M'])),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_are_days_weeks_or_years_and_never_minutes() {
        let days = ["90d", "1 day", "2w", "2y"].map(parse_length);
        assert_eq!(days, [90, 1, 14, 732].map(|days| Some(Span::days(days))));
        assert_eq!(["6m", "6M", "6 months", "90", "", "y", "-1y", "never"].map(parse_length), [None; 8]);
    }
}
