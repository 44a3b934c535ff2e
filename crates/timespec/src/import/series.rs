//! Combining the events that share an id: the versions of a series, and the changes to single repeats of it.

use std::collections::BTreeMap;

use calcard::icalendar::ICalendarProperty as Property;
use model::{Period, Time};

use super::component::Component;
use super::occurrences::{Budget, HORIZON, Occurrences};

/// An event in its newest version, with all its repeats.
#[derive(Default)]
pub(super) struct Series<'a> {
    /// The event that the others change. Someone who is invited to a single repeat doesn't get it.
    pub main: Option<Component<'a>>,
    pub occurrences: Vec<(Component<'a>, Vec<Period>)>,
    /// The number of cancellations.
    pub cancelled: usize,
}

impl<'a> Series<'a> {
    /// Reads the events that share one id. The error is the reason why none of them can be booked.
    pub fn read(events: &[Component<'a>], budget: &mut Budget) -> Result<Self, String> {
        events.iter().try_for_each(Component::check)?;
        let (exceptions, versions): (Vec<_>, Vec<_>) =
            events.iter().copied().partition(Component::is_exception);
        let mut series = Self { main: newest(&versions)?, ..Self::default() };
        if series.main.is_some_and(|main| main.is_cancelled()) {
            return Ok(Self { cancelled: 1, ..series });
        }
        let mut regular = series.main.map(|main| Occurrences::all(main, budget)).transpose()?;
        let mut strays = Vec::new();
        for (original, versions) in by_original_start(&exceptions, regular.as_ref())? {
            let Some(exception) = newest(&versions)? else { continue };
            match &mut regular {
                Some(regular) if regular.starts_in(original..Time::NEVER).next() == Some(original) => {
                    regular.remove(original);
                }
                // So far ahead, the repeats have not been worked out.
                Some(_) if original <= exception.calendar.lab.now + HORIZON => {
                    strays.push((original, exception));
                    continue;
                }
                _ => {}
            }
            series.add_exception(exception)?;
        }
        if let Some((main, regular)) = series.main.zip(regular) {
            for (original, exception) in strays {
                check_stray(exception, original, main, &regular)?;
            }
            series.occurrences.push((main, regular.periods()));
        }
        Ok(series)
    }

    fn add_exception(&mut self, exception: Component<'a>) -> Result<(), String> {
        if exception.is_cancelled() {
            self.cancelled += 1;
            return Ok(());
        }
        // Some programs copy the rule of the series into each exception.
        for name in [Property::Rrule, Property::Rdate] {
            let is_copy = |main: Component| main.entries(&name).eq(exception.entries(&name));
            if exception.entries(&name).next().is_some() && !self.main.is_some_and(is_copy) {
                return Err("a changed repeat of the event has its own repeats".into());
            }
        }
        self.occurrences.push((exception, Occurrences::first(exception)?.periods()));
        Ok(())
    }
}

/// Returns the version that replaces all the others, or `None` if there are no versions.
fn newest<'a>(versions: &[Component<'a>]) -> Result<Option<Component<'a>>, String> {
    let Some(newest) = versions.iter().max_by_key(|event| event.version()) else { return Ok(None) };
    let (version, essence) = (newest.version(), newest.essence());
    let is_rival = |other: &Component| other.version() == version && other.essence() != essence;
    if !newest.is_cancelled() && versions.iter().any(is_rival) {
        return Err(
            "several different events have the same UID, and the file does not say which event is the newest"
                .into(),
        );
    }
    Ok(Some(*newest))
}

/// Groups the exceptions by the start of the repeat that each replaces.
fn by_original_start<'a>(
    exceptions: &[Component<'a>],
    regular: Option<&Occurrences>,
) -> Result<BTreeMap<Time, Vec<Component<'a>>>, String> {
    let mut groups = BTreeMap::<Time, Vec<Component>>::new();
    for exception in exceptions {
        let start = regular.map(|regular| &regular.start);
        let Some(named) = exception.only_moment(&Property::RecurrenceId, start)? else { continue };
        let original = match regular {
            None => named.time(),
            Some(regular) => {
                let range = regular.named_by(&named)?;
                match Vec::from_iter(regular.starts_in(range.clone()).take(2))[..] {
                    [] => range.start,
                    [only] => only,
                    _ => {
                        return Err(
                            "the event changes a repeat on a day that has several repeats, but does not give \
                             the time"
                                .into(),
                        );
                    }
                }
            }
        };
        groups.entry(original).or_default().push(*exception);
    }
    Ok(groups)
}

/// Fails unless an exception to a repeat that the series doesn't have can safely be ignored.
fn check_stray(
    exception: Component,
    original: Time,
    main: Component,
    regular: &Occurrences,
) -> Result<(), String> {
    let lab = exception.calendar.lab;
    // It belongs to an earlier version of the series, which had other times.
    if exception.sequence() < main.sequence() {
        return Ok(());
    }
    let is_to_come = !exception.is_cancelled()
        && Occurrences::first(exception)?.periods().iter().any(|period| period.until > lab.now);
    if is_to_come || regular.has_one_to_come_near(original) {
        return Err(format!(
            "the event changes a repeat at {}, but has no repeat at that time",
            lab.format_time(original)
        ));
    }
    Ok(())
}
