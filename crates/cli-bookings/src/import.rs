//! Implements `rota bookings import`, which books the events of an iCalendar file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::Args;
use cli_core::context::CliContext;
use cli_core::{PROGRAM_NAME, Status, output};
use model::text::count;
use model::{Failure, Kind};
use protocol::{BookingBatch, BookingSpec, HolderSpec};
use textfile::encoding;
use timespec::Event;
use views::json::ImportedEvent;

use crate::{event_request, format};

const MAX_FILE_BYTES: usize = 16 << 20;
const MAX_NOTE_CHARS: usize = 200;

/// The arguments of `rota bookings import`.
#[derive(Args)]
pub struct Import {
    /// The iCalendar (.ics) file to import, or - for standard input
    file: PathBuf,
    /// Import only events whose title or location contains this text, such as a machine's name
    #[arg(long = "match", value_name = "TEXT")]
    matching: Option<String>,
    /// Map the email address of an event's organiser (the person who created the event) to a user name, such
    /// as ada.l@example.org=ada. Needed if the part before the @ is not the user name
    #[arg(long, value_name = "ADDRESS=USER", value_parser = parse_pair)]
    map: Vec<(String, String)>,
    /// Book every event for this user instead of the event's organiser
    #[arg(long, short = 'u')]
    user: Option<String>,
    /// Show what would be booked, without booking it
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Ignore the booking rules (administrators only)
    #[arg(long)]
    force: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Parses the `ADDRESS=USER` of `--map`.
fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    let (address, user) = text.split_once('=').ok_or("write ADDRESS=USER, such as ada.l@example.org=ada")?;
    Ok((address.trim().to_lowercase(), user.trim().into()))
}

impl Import {
    pub fn run(self, context: &mut CliContext) -> Status {
        let mut found = read(&self.file)
            .and_then(|text| timespec::import(&text, &context.wall))
            .map_err(|failure| failure.at(self.file.display()))?;
        let text_of = |event: &Event| format!("{} {}", event.location, event.title).to_lowercase();
        found.events.retain(|event| {
            self.matching.as_ref().is_none_or(|text| text_of(event).contains(&text.to_lowercase()))
        });
        if found.events.len() > BookingBatch::MAX_BOOKINGS {
            let message = format!(
                "the file has {} upcoming events, but the limit is {}",
                found.events.len(),
                BookingBatch::MAX_BOOKINGS
            );
            return Err(Failure::new(Kind::Input, message)
                .hint("use --match to select some of the events, or export fewer weeks from your calendar"));
        }
        let site = &context.cluster.site;
        let nodes = Vec::from_iter(site.nodes());
        let mut requests = Vec::new();
        found.events.retain(|event| {
            match event_request::read(&event.location, &event.title, &nodes, site.largest_node()) {
                Ok(request) => requests.push(request),
                Err(why) => {
                    found.unreadable.push((event.title.clone(), why));
                    return false;
                }
            }
            true
        });
        found.unreadable.dedup();
        // A calendar with one organiser is a person's own, so an unknown address means the caller. In a
        // shared calendar, it does not.
        let is_personal =
            found.events.iter().filter_map(|event| event.organiser.as_ref()).collect::<BTreeSet<_>>().len()
                <= 1;
        let booking_spec = |(event, resources): (&Event, _)| {
            let mapped = self
                .map
                .iter()
                .find(|(address, _)| Some(address) == event.organiser.as_ref())
                .map(|(_, user)| user);
            let holder_spec = match (self.user.as_ref().or(mapped), &event.organiser) {
                (Some(user), _) => HolderSpec::Named(user.clone()),
                (None, Some(address)) => {
                    HolderSpec::Address { address: address.clone(), or_caller: is_personal }
                }
                (None, None) => HolderSpec::Caller,
            };
            let period = event.period.remaining_from(context.wall.now.min(event.period.until));
            let note = event.title.chars().take(MAX_NOTE_CHARS).collect();
            BookingSpec {
                account: None,
                holder: holder_spec,
                period,
                resources,
                name: None,
                note,
                origin: Some(event.origin.clone()),
            }
        };
        let batch = BookingBatch {
            bookings: found.events.iter().zip(requests).map(booking_spec).collect(),
            force: self.force,
            dry_run: self.dry_run,
            ..BookingBatch::default()
        };
        let answers = context.client.book(batch)?;

        let mut rows = Vec::new();
        let mut records = Vec::new();
        for (event, answer) in found.events.iter().zip(&answers) {
            let (result, detail) = match answer {
                Ok(booking) if self.dry_run => {
                    ("would book", format!("{} for {}", booking.describe_resources(), booking.holder))
                }
                Ok(booking) => (
                    "booked",
                    format!(
                        "{} for {}, as booking {}",
                        booking.describe_resources(),
                        booking.holder,
                        booking.id
                    ),
                ),
                Err(failure) if failure.kind == Kind::AlreadyEnded => {
                    ("there already", failure.message.clone())
                }
                Err(failure) if failure.kind == Kind::Conflict => ("clashes", failure.message.clone()),
                Err(failure) if failure.kind == Kind::HouseRule => ("breaks a rule", failure.message.clone()),
                Err(failure) => ("refused", failure.to_string()),
            };
            let booking = answer.as_ref().ok().map(|booking| format::json(booking, context));
            records.push(ImportedEvent {
                title: event.title.clone(),
                result,
                detail: detail.clone(),
                booking,
            });
            rows.push(vec![
                context.wall.format_period(event.period),
                event.title.chars().take(32).collect(),
                result.into(),
                detail,
            ]);
        }
        for (title, why) in &found.unreadable {
            records.push(ImportedEvent {
                title: title.clone(),
                result: "unreadable",
                detail: why.clone(),
                booking: None,
            });
            rows.push(vec!["?".into(), title.chars().take(32).collect(), "unreadable".into(), why.clone()]);
        }
        match self.json {
            true => output::json(&records),
            false if rows.is_empty() => {}
            false => output::data(output::table_with_heading(["WHEN", "EVENT", "RESULT", "DETAIL"], rows)),
        }
        let refused = answers
            .iter()
            .filter(|answer| answer.as_ref().is_err_and(|failure| failure.kind != Kind::AlreadyEnded));
        let booked = answers.iter().flatten().count();
        let left_out = refused.count() + found.unreadable.len();
        let verb = if self.dry_run { "would book" } else { "booked" };
        output::message(
            PROGRAM_NAME,
            format_args!(
                "{verb} {}; {left_out} could not be booked; {} skipped as past or cancelled",
                count(booked, "event"),
                found.skipped
            ),
        );
        Ok((left_out > 0).into())
    }
}

/// Reads a calendar file as text.
fn read(path: &Path) -> Result<String, Failure> {
    let saved = cli_core::input::read(path, MAX_FILE_BYTES).map_err(|failure| match failure.kind {
        Kind::Input => failure.hint("export fewer weeks from your calendar, without attachments"),
        _ => failure,
    })?;
    // Some programs fold a line in the middle of a character, so lines are joined before they are decoded.
    let mut bytes = encoding::normalize(&saved)?.bytes;
    let folds: Vec<usize> = bytes
        .windows(3)
        .enumerate()
        .filter(|(_, three)| matches!(three, [b'\n', b' ' | b'\t', 0x80..=0xbf]))
        .map(|(at, _)| at)
        .collect();
    let mut place = 0..;
    bytes.retain(|_| {
        place.next().is_some_and(|at: usize| {
            folds.binary_search(&at).is_err() && folds.binary_search(&at.wrapping_sub(1)).is_err()
        })
    });
    Ok(encoding::decode(&bytes).into_owned())
}
