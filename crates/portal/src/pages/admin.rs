//! The administrators' page, with GPUs in service, maintenance, limits, announcements, strays and the audit
//! log.

use std::cmp::Reverse;

use askama::Template;
use model::text::printable;
use model::{Delivery, Failure, Holder, Kind, Outage, Period, PolicyOverride, Stray, WallClock};
use protocol::Request;
use views::request::NoFields;
use views::{policy, words};

use super::booking_row::BookingRow;
use super::{ADMINISTRATION, Layout, PageResult, capitalise, render};
use crate::api::admin::{MAX_LOG_ENTRIES, STRAY_HISTORY};
use crate::context::{RequestContext, SiteSnapshot};

const MAX_STRAYS: usize = 100;

#[derive(Template)]
#[template(path = "admin.html")]
struct AdminPage {
    layout: Layout,
    gpus: Vec<GpuRow>,
    /// This is true if the site has several machines.
    has_many: bool,
    /// This is true if Rota keeps the limits, so that they can be set here.
    has_limits: bool,
    /// The reason why no job starts.
    pause: Option<String>,
    /// The maintenance windows that are not over.
    bookings: Vec<BookingRow>,
    policy: Vec<String>,
}

/// A GPU that can be taken out of service, or put back.
struct GpuRow {
    label: String,
    kind: String,
    /// The reason why the GPU is out of service.
    outage: Option<String>,
}

pub(crate) fn page(context: &mut RequestContext, _: NoFields) -> PageResult {
    let snapshot = context.snapshot()?;
    let visitor = context.visitor()?;
    if !visitor.is_administrator {
        return Err(Failure::new(Kind::Denied, "only administrators can open this page")
            .hint("the Guide page says who the administrators are"));
    }
    let SiteSnapshot { cluster, wall } = &snapshot;
    let mut windows = context.client()?.bookings(Period::onwards(wall.now))?;
    windows.retain(|booking| booking.holder == Holder::Maintenance && !booking.is_over(wall.now));
    let describe = |outage: &Outage| {
        format!("{}, since {}", capitalise(&outage.fault.to_string()), wall.format_time(outage.since))
    };
    let pause = match cluster.outages.iter().find(|outage| outage.gpu.is_none()) {
        Some(outage) => Some(describe(outage)),
        None => cluster.drain.as_ref().map(|drain| capitalise(&drain.reason)),
    };
    let mut gpus = Vec::new();
    for node in cluster.site.nodes() {
        for gpu in &node.gpus {
            let outage = cluster.outage(gpu).map(describe);
            // Slurm has no way to take a single GPU out, so its GPUs are listed only to be put back.
            if node.can_take_gpu_out_of_service() || outage.is_some() {
                gpus.push(GpuRow { label: cluster.site.gpu_label(gpu), kind: gpu.kind.clone(), outage });
            }
        }
    }
    render(AdminPage {
        layout: Layout::new(context, &snapshot, ADMINISTRATION)?,
        gpus,
        has_many: cluster.site.has_many_nodes(),
        has_limits: !cluster.abilities.no_policy_changes,
        pause,
        bookings: windows.iter().map(|booking| BookingRow::of(booking, &[], &snapshot, &visitor)).collect(),
        policy: policy::sentences(&cluster.site, wall),
    })
}

#[derive(Template)]
#[template(path = "private/admin.html")]
struct RecordsPart {
    /// The rows of the table of mail that could not be delivered, with the latest first.
    stuck_mail: Vec<[String; 5]>,
    /// The rows of the table of strays, with the latest first.
    strays: Vec<[String; 6]>,
    /// The entries of the audit log, with the latest first.
    entries: Vec<AuditRow>,
}

struct AuditRow {
    id: u32,
    at: String,
    by: String,
    what: String,
    reason: String,
    can_be_undone: bool,
}

fn stray_row(stray: &Stray, snapshot: &SiteSnapshot) -> [String; 6] {
    let SiteSnapshot { cluster, wall } = snapshot;
    let mut outcome = Vec::new();
    if let Some(displaced) = &stray.displaced {
        outcome.push(format!("conflicted with {displaced}"));
    }
    if stray.evicted {
        outcome.push("ended by Rota".into());
    }
    let cells = [
        stray.process.owner.name.clone(),
        if cluster.site.has_many_nodes() {
            format!("{}:{}", stray.node, stray.gpu)
        } else {
            stray.gpu.to_string()
        },
        words::command(&stray.process),
        words::or_unknown(stray.process.gpu_memory),
        wall.format_period(Period { from: stray.first_seen, until: stray.last_seen }),
        outcome.join(", "),
    ];
    cells.map(|cell| printable(&cell).into_owned())
}

fn delivery_row(delivery: Delivery, wall: &WallClock) -> [String; 5] {
    let next_try = delivery.due.map_or("no more attempts".into(), |at| wall.format_time(at));
    let Delivery { posted_at, route, subject, error, .. } = delivery;
    [wall.format_time(posted_at), route, subject, error.unwrap_or_default(), next_try]
        .map(|cell| printable(&cell).into_owned())
}

#[derive(Template)]
#[template(path = "private/announcements.html")]
struct AnnouncementsPart {
    /// The id in the audit log, the text and the end of each announcement that is in force.
    announcements: Vec<(u32, String, String)>,
}

pub(crate) fn announcements_part(context: &mut RequestContext, _: NoFields) -> PageResult {
    let wall = context.outline()?.wall;
    let entries = context.client()?.audit_entries(Request::AuditLog(0))?;
    let announcements = entries.iter().filter(|entry| entry.is_in_force(wall.now)).filter_map(|entry| {
        let Some(PolicyOverride::Announce(text, until)) = &entry.policy_override else { return None };
        Some((entry.id, printable(text).into(), wall.format_time(*until)))
    });
    render(AnnouncementsPart { announcements: announcements.collect() })
}

/// Renders the mail that is stuck, the strays and the audit log.
pub(crate) fn records_part(context: &mut RequestContext, _: NoFields) -> PageResult {
    let snapshot = context.snapshot()?;
    let wall = &snapshot.wall;
    let mut strays = context.client()?.strays(None, wall.now - STRAY_HISTORY)?;
    strays.sort_by_key(|stray| Reverse(stray.last_seen));
    let mut entries = context.client()?.audit_entries(Request::AuditLog(MAX_LOG_ENTRIES))?;
    entries.sort_by_key(|entry| Reverse(entry.id));
    let entries = entries.iter().map(|entry| AuditRow {
        id: entry.id,
        at: wall.format_time(entry.at),
        by: printable(&entry.by).into(),
        what: printable(&entry.action).into(),
        reason: printable(&entry.reason).into(),
        can_be_undone: entry.is_in_force(wall.now),
    });
    let stuck = context.client()?.deliveries()?.into_iter().filter(Delivery::is_stuck);
    render(RecordsPart {
        stuck_mail: stuck.map(|delivery| delivery_row(delivery, wall)).collect(),
        strays: strays.iter().take(MAX_STRAYS).map(|stray| stray_row(stray, &snapshot)).collect(),
        entries: entries.collect(),
    })
}
