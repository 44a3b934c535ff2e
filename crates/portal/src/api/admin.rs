//! The routes for administrators. The daemon checks the visitor's right to each of them again.

use model::{BookingRequest, Limit, LimitMetric, LimitScope, PolicyOverride, Span, Time};
use protocol::{BookingBatch, BookingSpec, HolderSpec, Request};
use views::json::{AuditEntry, Booking, Changed, Delivery, Done, Stray};
use views::request::{
    Announce, LimitSubject, NoFields, ResumeGpus, ScheduleMaintenance, SetLimit, SuspendGpus, Undo,
};

use super::bookings::{book_single, find_gpus, find_node, parse_period};
use crate::context::{RequestContext, SiteSnapshot};
use crate::fields::{parse_field, require, whole_number};
use crate::response::{Json, JsonResult};

/// The portal shows the strays that were seen within this time.
pub(crate) const STRAY_HISTORY: Span = Span::days(30);
/// The number of the audit log's latest entries that the portal shows.
pub(crate) const MAX_LOG_ENTRIES: u32 = 100;

pub(crate) fn audit_log(context: &mut RequestContext, _: NoFields) -> JsonResult<Vec<AuditEntry>> {
    let now = context.outline()?.wall.now;
    let entries = context.client()?.audit_entries(Request::AuditLog(MAX_LOG_ENTRIES))?;
    Ok(Json(entries.iter().map(|entry| AuditEntry::new(entry, now)).collect()))
}

pub(crate) fn strays(context: &mut RequestContext, _: NoFields) -> JsonResult<Vec<Stray>> {
    let since = context.outline()?.wall.now - STRAY_HISTORY;
    Ok(Json(context.client()?.strays(None, since)?.iter().map(Stray::from).collect()))
}

pub(crate) fn outbox(context: &mut RequestContext, _: NoFields) -> JsonResult<Vec<Delivery>> {
    Ok(Json(context.client()?.deliveries()?.iter().map(Delivery::from).collect()))
}

pub(crate) fn suspend(context: &mut RequestContext, request: SuspendGpus) -> JsonResult<Done> {
    let gpus = find_gpus(Some(&request.gpu), &context.snapshot()?.cluster.site)?;
    context.client()?.execute(Request::SuspendGpus(gpus, request.reason))?;
    Ok(Json(Done {}))
}

pub(crate) fn resume(context: &mut RequestContext, request: ResumeGpus) -> JsonResult<Done> {
    let gpus = find_gpus(request.gpu.as_deref(), &context.snapshot()?.cluster.site)?;
    context.client()?.execute(Request::Resume { gpus, forget: false })?;
    Ok(Json(Done {}))
}

pub(crate) fn schedule_maintenance(
    context: &mut RequestContext,
    request: ScheduleMaintenance,
) -> JsonResult<Booking> {
    let snapshot = context.snapshot()?;
    let SiteSnapshot { cluster, wall } = &snapshot;
    let resources = BookingRequest {
        gpu_ids: find_gpus(request.gpu.as_deref(), &cluster.site)?,
        node: find_node(request.node.as_deref(), &cluster.site)?,
        ..BookingRequest::default()
    };
    let window = BookingSpec {
        account: None,
        holder: HolderSpec::Maintenance,
        period: parse_period(request.from.as_deref(), Some(&request.until), &snapshot)?,
        resources,
        name: None,
        note: request.reason.unwrap_or_default(),
        origin: None,
    };
    let batch = BookingBatch { bookings: vec![window], force: request.force, ..BookingBatch::default() };
    Ok(Json(Booking::new(&book_single(context, batch)?, cluster, wall.now)))
}

/// Sends a change of policy to the daemon, and returns the entry that the change made in the audit log.
fn change_policy(
    context: &mut RequestContext,
    change: Request,
    now: Time,
) -> JsonResult<Changed<AuditEntry>> {
    let entries = context.client()?.audit_entries(change)?;
    Ok(Json(entries.first().map(|entry| AuditEntry::new(entry, now)).into()))
}

pub(crate) fn set_limit(context: &mut RequestContext, request: SetLimit) -> JsonResult<Changed<AuditEntry>> {
    let wall = context.outline()?.wall;
    let name = require("name", request.name.map(|name| name.trim().to_owned()));
    let subject = match request.of {
        LimitSubject::EachUser => name.map_or(LimitScope::Everyone, LimitScope::User),
        LimitSubject::User => LimitScope::User(name?),
        LimitSubject::Account => LimitScope::Account(name?),
        LimitSubject::Partition => LimitScope::Partition(name?),
        LimitSubject::Qos => LimitScope::Qos(name?.to_lowercase()),
    };
    let max = if request.most.trim() == "unlimited" {
        None
    } else if request.on == LimitMetric::Time {
        let time: Span = parse_field("most", &request.most)?;
        Some(time.min(Span::LONGEST_JOB).whole_seconds() as u32)
    } else {
        let refuse = |reason| {
            let message = format!("most can't be '{}': {reason}", model::text::excerpt(&request.most));
            model::Failure::new(model::Kind::Input, message).hint("enter a number, or the word unlimited")
        };
        Some(whole_number(&request.most).map_err(refuse)?)
    };
    let until = request.until.map(|text| timespec::parse_end(&text, wall.now, &wall)).transpose()?;
    let limit = Limit::new(subject, request.on, max);
    let limit =
        PolicyOverride::Limit(views::policy::with_times(limit, request.from.as_deref(), until, &wall)?);
    change_policy(context, Request::OverridePolicy(limit, request.reason.unwrap_or_default()), wall.now)
}

pub(crate) fn announce(context: &mut RequestContext, request: Announce) -> JsonResult<Changed<AuditEntry>> {
    let SiteSnapshot { cluster, wall } = context.outline()?;
    let announcement =
        views::policy::announcement(request.text, request.until.as_deref(), &cluster.site, &wall)?;
    change_policy(context, Request::OverridePolicy(announcement, String::new()), wall.now)
}

pub(crate) fn undo(context: &mut RequestContext, request: Undo) -> JsonResult<Changed<AuditEntry>> {
    let now = context.outline()?.wall.now;
    change_policy(context, Request::UndoOverride(request.id, request.reason.unwrap_or_default()), now)
}
