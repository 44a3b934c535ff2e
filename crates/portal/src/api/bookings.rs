//! Listing, previewing and making bookings.

use model::text::{count, join};
use model::{
    Booking, BookingAlternatives, BookingRequest, BookingStatus, Failure, GpuId, GpuRef, GpuRequirement,
    Kind, Period, Site,
};
use protocol::{BookingBatch, BookingSpec, HolderSpec};
use views::bookings::{describe_request, place_on_waiting_list};
use views::json::{self, BookingAlternative, BookingOutcome, BookingPreview};
use views::request::{Book, ListBookings};

use crate::context::{RequestContext, SiteSnapshot};
use crate::response::{Json, JsonResult};
use crate::wording::in_gigabytes;

const MAX_WEEKS: u32 = 53;

/// Looks up the GPUs in a list such as `0,1` or `node2:0`.
pub(super) fn find_gpus(list: Option<&str>, site: &Site) -> Result<Vec<GpuId>, Failure> {
    let Some(list) = list else { return Ok(Vec::new()) };
    list.split(',').map(|name| Ok(site.find_gpu(name)?.id.clone())).collect()
}

/// Looks up a machine, and returns the name that the site has for it.
pub(super) fn find_node(name: Option<&str>, site: &Site) -> Result<Option<String>, Failure> {
    name.map(|name| Ok(site.find_node(name.trim())?.name.clone())).transpose()
}

/// Reads a booking's times on the site's clock. It starts now, and ends as the house rules say, by default.
pub(super) fn parse_period(
    from: Option<&str>,
    until: Option<&str>,
    snapshot: &SiteSnapshot,
) -> Result<Period, Failure> {
    let SiteSnapshot { cluster, wall } = snapshot;
    let from = timespec::parse_start(from.unwrap_or("now"), wall)?;
    let until = match until {
        Some(text) => timespec::parse_end(text, from, wall)?,
        None => cluster.site.rules.default_end(from, wall),
    };
    Ok(Period { from, until })
}

/// Sends a request for one booking or for a series to the daemon, and returns the first booking.
pub(super) fn book_single(context: &mut RequestContext, batch: BookingBatch) -> Result<Booking, Failure> {
    let outcome = context.client()?.book(batch)?.into_iter().next();
    outcome.unwrap_or_else(|| Err(Failure::new(Kind::System, "nothing was booked")))
}

/// Turns the API's request into the daemon's.
fn batch_for(request: Book, snapshot: &SiteSnapshot) -> Result<BookingBatch, Failure> {
    let site = &snapshot.cluster.site;
    let named_gpus = find_gpus(request.gpu.as_deref(), site)?;
    // A request that names neither GPUs nor CPUs is for one GPU, if the site has any.
    let wants_one_gpu = named_gpus.is_empty() && request.cpus.is_none() && site.gpus().next().is_some();
    let any_gpus = GpuRequirement {
        count: request.gpus.unwrap_or(wants_one_gpu.into()),
        kinds: Vec::from_iter(request.r#type),
        min_memory: None,
    };
    let booking = BookingSpec {
        account: request.account,
        holder: request.holder.map_or(HolderSpec::Caller, |name| HolderSpec::Named(name.trim().into())),
        period: parse_period(request.from.as_deref(), request.until.as_deref(), snapshot)?,
        resources: BookingRequest {
            gpu_ids: named_gpus,
            gpus: vec![any_gpus],
            cpus: request.cpus,
            memory: request.mem.map(|memory| memory.value),
            node: find_node(request.node.as_deref(), site)?,
        },
        name: None,
        note: request.note.unwrap_or_default(),
        origin: None,
    };
    let weeks = request.weekly.unwrap_or(1);
    if !(1..=MAX_WEEKS).contains(&weeks) {
        return Err(Failure::new(
            Kind::Input,
            format!(
                "the field `weekly` can't be '{weeks}': the number of weeks must be from 1 to {MAX_WEEKS}"
            ),
        ));
    }
    let periods = timespec::weekly(booking.period, weeks, &snapshot.wall)?;
    Ok(BookingBatch {
        bookings: periods.into_iter().map(|period| BookingSpec { period, ..booking.clone() }).collect(),
        is_series: weeks > 1,
        wait: request.wait,
        force: request.force,
        ..BookingBatch::default()
    })
}

pub(crate) fn list(context: &mut RequestContext, request: ListBookings) -> JsonResult<Vec<json::Booking>> {
    let SiteSnapshot { cluster, wall } = context.snapshot()?;
    let since = wall.now - request.past.map(|past| past.value).unwrap_or_default();
    let mut bookings = context.client()?.bookings(Period::onwards(since))?;
    bookings.retain(|booking| booking.status != BookingStatus::Withdrawn);
    Ok(Json(bookings.iter().map(|booking| json::Booking::new(booking, &cluster, wall.now)).collect()))
}

pub(crate) fn book(context: &mut RequestContext, request: Book) -> JsonResult<BookingOutcome> {
    let snapshot = context.snapshot()?;
    let batch = batch_for(request, &snapshot)?;
    let repeats = describe_repeats(&batch);
    let booking = book_single(context, batch)?;
    let mut outcome = outcome_of(context, &booking, &snapshot)?;
    outcome.message += &repeats;
    Ok(Json(outcome))
}

/// Says how a booking stands after it was made or changed.
pub(super) fn outcome_of(
    context: &mut RequestContext,
    booking: &Booking,
    snapshot: &SiteSnapshot,
) -> Result<BookingOutcome, Failure> {
    let SiteSnapshot { cluster, wall } = snapshot;
    let what = format!("{}, {}", describe_request(booking, cluster), wall.format_period(booking.period));
    let message = if booking.is_confirmed() {
        format!("Booked for {}: {what}.", booking.holder)
    } else {
        let place = place_on_waiting_list(booking, &context.client()?.bookings(booking.period)?);
        format!("Not booked yet. You are number {place} on the waiting list for {what}.")
    };
    let message = in_gigabytes(&message);
    Ok(BookingOutcome { booking: json::Booking::new(booking, cluster, wall.now), message })
}

fn describe_repeats(batch: &BookingBatch) -> String {
    match batch.bookings.len() {
        1 => String::new(),
        weeks => format!(" It repeats in the next {}.", count(weeks - 1, "week")),
    }
}

/// Tries a booking without making it. A booking that would be refused is still a successful preview.
pub(crate) fn preview(
    context: &mut RequestContext,
    request: Result<Book, Failure>,
) -> JsonResult<BookingPreview> {
    let snapshot = context.snapshot()?;
    let mut alternatives = Vec::new();
    let summary = request.and_then(|request| {
        let batch = BookingBatch { dry_run: true, ..batch_for(request, &snapshot)? };
        match book_single(context, batch.clone()) {
            Ok(booking) => {
                summarise(context, &booking, &snapshot).map(|summary| summary + &describe_repeats(&batch))
            }
            Err(refusal) if matches!(refusal.kind, Kind::Conflict | Kind::HouseRule) => {
                alternatives = find_alternatives(context, batch, &snapshot)?;
                Err(refusal)
            }
            Err(refusal) => Err(refusal),
        }
    });
    let refusal = summary.clone().err().map(|failure| context.reword(failure).into());
    Ok(Json(BookingPreview { summary: summary.ok(), refusal, alternatives }))
}

/// Says what the visitor would get, and warns about each of the GPUs that is out of service.
fn summarise(
    context: &mut RequestContext,
    booking: &Booking,
    snapshot: &SiteSnapshot,
) -> Result<String, Failure> {
    let SiteSnapshot { cluster, wall } = snapshot;
    let lead = if booking.is_confirmed() {
        if booking.holder.includes(context.visitor()?.uid) {
            "You get".into()
        } else {
            format!("{} gets", booking.holder)
        }
    } else {
        let place = place_on_waiting_list(booking, &context.client()?.bookings(booking.period)?);
        format!("This time is already booked. You will be number {place} on the waiting list for")
    };
    let mut summary =
        format!("{lead} {}, {}.", describe_request(booking, cluster), wall.format_period(booking.period));
    for outage in &cluster.outages {
        if booking.gpus.iter().any(|gpu| outage.affects(&gpu.id)) {
            summary += &format!(" At the moment, {outage}.");
        }
    }
    Ok(in_gigabytes(&summary))
}

/// Returns what would be accepted in place of a refused dry run: other GPUs, another time, or waiting.
fn find_alternatives(
    context: &mut RequestContext,
    refused: BookingBatch,
    snapshot: &SiteSnapshot,
) -> Result<Vec<BookingAlternative>, Failure> {
    let wall = &snapshot.wall;
    let spec = refused.bookings[0].clone();
    let BookingAlternatives { other_gpus, nearest_slot } =
        context.client()?.booking_alternatives(spec.clone())?;
    let mut candidates = Vec::new();
    if !other_gpus.is_empty() {
        let site = &snapshot.cluster.site;
        let labels = other_gpus.iter().filter_map(|gpu| Some(site.gpu_label(site.gpu(&gpu.id)?)));
        let gpu_ids = other_gpus.iter().map(|gpu| gpu.id.clone()).collect();
        let resources = BookingRequest { gpu_ids, gpus: Vec::new(), node: None, ..spec.resources.clone() };
        let fields = [("gpu", join(labels, ",")), ("gpus", String::new()), ("node", String::new())];
        let label = format!("Book {} instead", GpuRef::describe_all(&other_gpus));
        let with_resources =
            |week: &BookingSpec| BookingSpec { resources: resources.clone(), ..week.clone() };
        let bookings = refused.bookings.iter().map(with_resources).collect();
        candidates.push((
            BookingBatch { bookings, ..refused.clone() },
            BookingAlternative { label, fields: fields.into() },
        ));
    }
    if let Some(period) = nearest_slot {
        let fields = [("from", wall.format_iso(period.from)), ("until", wall.format_iso(period.until))];
        let label = format!("Book {} instead", wall.format_period(period));
        let weeks = timespec::weekly(period, refused.bookings.len() as u32, wall).unwrap_or(vec![period]);
        let bookings = weeks.into_iter().map(|period| BookingSpec { period, ..spec.clone() }).collect();
        candidates.push((
            BookingBatch { bookings, ..refused.clone() },
            BookingAlternative { label, fields: fields.into() },
        ));
    }
    let waiting = BookingAlternative {
        label: "Join the waiting list".into(),
        fields: [("wait", "true".into())].into(),
    };
    candidates.push((BookingBatch { wait: true, ..refused }, waiting));
    let is_accepted = |(batch, alternative)| book_single(context, batch).is_ok().then_some(alternative);
    Ok(candidates.into_iter().filter_map(is_accepted).collect())
}
