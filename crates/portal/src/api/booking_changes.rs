//! Changing a booking, giving it away, and ending it.

use model::{Booking, BookingId, Failure, Kind, Period};
use protocol::BookingChange;
use views::json::{self, BookingOutcome, Changed};
use views::request::{ById, ChangeBooking, ExtendBooking, GiveBooking, ReleaseBooking};

use super::bookings::{find_gpus, outcome_of};
use crate::context::{RequestContext, SiteSnapshot};
use crate::response::{Json, JsonResult};

/// Returns the booking with this id, unless it is over.
fn find(context: &mut RequestContext, id: u32, snapshot: &SiteSnapshot) -> Result<Booking, Failure> {
    let now = snapshot.wall.now;
    let coming = context.client()?.bookings(Period::onwards(now))?;
    let found = coming.into_iter().find(|booking| booking.id.0 == id && !booking.is_over(now));
    found.ok_or_else(|| {
        Failure::new(Kind::NoSuchBooking, format!("booking {id} does not exist, or has already ended"))
            .hint("run `rota bookings` to see the current bookings")
    })
}

fn apply(
    context: &mut RequestContext,
    id: u32,
    change: BookingChange,
    snapshot: &SiteSnapshot,
) -> JsonResult<BookingOutcome> {
    let changed = context.client()?.change_booking(BookingId(id), change)?;
    let booking = changed.first().ok_or_else(|| Failure::new(Kind::System, "nothing was changed"))?;
    outcome_of(context, booking, snapshot).map(Json)
}

pub(crate) fn change(context: &mut RequestContext, request: ChangeBooking) -> JsonResult<BookingOutcome> {
    let snapshot = context.snapshot()?;
    let SiteSnapshot { cluster, wall } = &snapshot;
    let old = find(context, request.id, &snapshot)?;
    let from = request.from.map_or(Ok(old.period.from), |text| timespec::parse_start(&text, wall))?;
    let until = request
        .until
        .map_or(Ok(from + old.period.length()), |text| timespec::parse_end(&text, from, wall))?;

    let mut resources = old.request.clone();
    let gpu_ids = find_gpus(request.gpu.as_deref(), &cluster.site)?;
    // Naming the GPUs that the booking has must not turn "any GPU" into "these GPUs".
    if !gpu_ids.is_empty() && !gpu_ids.iter().eq(old.gpus.iter().map(|gpu| &gpu.id)) {
        resources.gpu_ids = gpu_ids;
        resources.gpus.clear();
        resources.node = None;
    }
    resources.cpus = request.cpus.or(resources.cpus);
    resources.memory = request.mem.map(|memory| memory.value).or(resources.memory);
    let note = request.note.unwrap_or(if request.no_note { String::new() } else { old.note });
    let change =
        BookingChange::Change { period: Period { from, until }, resources, note, force: request.force };
    apply(context, request.id, change, &snapshot)
}

pub(crate) fn extend(context: &mut RequestContext, request: ExtendBooking) -> JsonResult<BookingOutcome> {
    let snapshot = context.snapshot()?;
    let Booking { period, request: resources, note, .. } = find(context, request.id, &snapshot)?;
    let until = timespec::later_by(period.until, request.by.trim().trim_start_matches('+'), &snapshot.wall)?;
    let change =
        BookingChange::Change { period: Period { until, ..period }, resources, note, force: request.force };
    apply(context, request.id, change, &snapshot)
}

pub(crate) fn give(context: &mut RequestContext, request: GiveBooking) -> JsonResult<BookingOutcome> {
    let snapshot = context.snapshot()?;
    apply(
        context,
        request.id,
        BookingChange::Give { to: request.to.trim().into(), force: request.force },
        &snapshot,
    )
}

fn amend(context: &mut RequestContext, id: u32, change: BookingChange) -> JsonResult<Changed<json::Booking>> {
    let SiteSnapshot { cluster, wall } = context.snapshot()?;
    let changed = context.client()?.change_booking(BookingId(id), change)?;
    Ok(Json(changed.first().map(|booking| json::Booking::new(booking, &cluster, wall.now)).into()))
}

pub(crate) fn release(
    context: &mut RequestContext,
    request: ReleaseBooking,
) -> JsonResult<Changed<json::Booking>> {
    amend(context, request.id, BookingChange::Release { with_later_repeats: request.repeats })
}

pub(crate) fn reclaim(context: &mut RequestContext, request: ById) -> JsonResult<Changed<json::Booking>> {
    amend(context, request.id, BookingChange::Reclaim)
}
