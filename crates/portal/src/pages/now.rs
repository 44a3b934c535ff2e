//! The front page, which shows every GPU, the queue, and the visitor's own jobs, bookings and notices.

use askama::Template;
use model::text::{count, printable};
use model::{Booking, ClusterStatus, Failure, NodeContact, Period, Topic};
use serde::Deserialize;
use views::machines::{self, Load, MAX_GPUS};
use views::request::NoFields;

use super::booking_row::BookingRow;
use super::gpu_tile::{GpuTile, Meter};
use super::rows::JobRow;
use super::{Layout, PageResult, capitalise, render};
use crate::api;
use crate::context::{RequestContext, SiteSnapshot};
use crate::wording::point_to_controls;

/// The most jobs, bookings or faults in each of the page's lists.
const MAX_LISTED: usize = 12;
const MAX_MACHINES: usize = 40;
const MAX_NOTICES_SHOWN: usize = 5;

/// The fields of the front page's address.
#[derive(Deserialize)]
pub(crate) struct NowQuery {
    /// The only machine whose GPUs are shown.
    node: Option<String>,
}

#[derive(Template)]
#[template(path = "now.html")]
struct NowPage {
    layout: Layout,
    summary: String,
    problems: Vec<String>,
    gpus: Vec<GpuTile>,
    /// The rows of the table of machines. A site with one machine has no such table.
    machines: Vec<MachineRow>,
    /// The number of machines that were left out of that table.
    unlisted_machines: usize,
    /// The machine that the address names.
    chosen: Option<String>,
    /// The meters of the CPUs and the memory that jobs have.
    load: [Meter; 2],
    queue: Vec<JobRow>,
    /// The number of jobs that were left out of the queue's list.
    unlisted: usize,
    /// The visitor's own jobs.
    jobs: Vec<JobRow>,
    /// The visitor's own bookings.
    bookings: Vec<BookingRow>,
}

struct MachineRow {
    /// There is a cell for each of [`machines::HEADINGS`].
    cells: [String; 6],
    /// This is true if the machine is closed or unreachable.
    has_problem: bool,
}

fn machine_rows(cluster: &ClusterStatus, each_machine: &[ClusterStatus]) -> Vec<MachineRow> {
    if !cluster.site.has_many_nodes() || cluster.abilities.only_own_jobs {
        return Vec::new();
    }
    let mut rows = Vec::new();
    for machine in each_machine {
        let has_problem = machine.closed.is_some() || matches!(machine.contact, NodeContact::Lost(_));
        rows.push(MachineRow { cells: machines::table_row(machine), has_problem });
    }
    if rows.len() > MAX_MACHINES {
        // The table will be cut short, so the machines that have a free GPU come first.
        rows.sort_by_key(|MachineRow { cells: [_, _, _, free_gpus, ..], .. }| free_gpus == "0");
    }
    rows
}

/// Returns a tile for each GPU that there is room for. On a large site, that is none until a machine is
/// chosen.
fn gpu_tiles(
    snapshot: &SiteSnapshot,
    each_machine: &[ClusterStatus],
    chosen: Option<&str>,
    bookings: &[Booking],
) -> Result<Vec<GpuTile>, Failure> {
    let cluster = &snapshot.cluster;
    let has_room = chosen.is_some()
        || each_machine.len() == 1
        || cluster.site.gpus().count() + cluster.omitted.gpus <= MAX_GPUS
        || cluster.abilities.only_own_jobs;
    if !has_room {
        return Ok(Vec::new());
    }
    let shown = machines::shown_in_detail(cluster, chosen, &[])?;
    let tiles = machines::gpus(&shown).map(|(machine, gpu)| {
        let next_booking = bookings.iter().find(|booking| booking.is_confirmed() && booking.has_gpu(&gpu.id));
        GpuTile::new(machine, gpu, next_booking, snapshot)
    });
    Ok(tiles.collect())
}

/// Returns a line such as "2 of 3 GPUs free · 1 job running · 0 waiting".
fn summary(cluster: &ClusterStatus, each_machine: &[ClusterStatus]) -> String {
    let mut parts = Vec::new();
    let total = cluster.site.gpus().count() + cluster.omitted.gpus;
    if total > 0 && !cluster.abilities.only_own_jobs {
        let free =
            machines::gpus(each_machine).filter(|(machine, gpu)| machines::is_free(machine, gpu)).count()
                + cluster.omitted.free_gpus;
        parts.push(format!("{free} of {} free", count(total, "GPU")));
    }
    parts.push(format!("{} running", count(cluster.running.len() + cluster.omitted.running, "job")));
    parts.push(format!("{} waiting", cluster.waiting));
    parts.join(" · ")
}

fn problems(snapshot: &SiteSnapshot) -> Vec<String> {
    let SiteSnapshot { cluster, wall } = snapshot;
    let faults = cluster.problems(|at| wall.format_time(at));
    let mut problems: Vec<String> =
        faults.iter().take(MAX_LISTED).map(|(words, _)| capitalise(words)).collect();
    if let Some(drain) = &cluster.drain {
        problems.push(format!("{} has paused the queue: {}", drain.by.name, drain.reason));
    }
    problems
}

fn load_meters(load: &Load) -> [Meter; 2] {
    let cpus = format!("{} of {}", load.cpus_in_use, load.cpus);
    let memory = format!("{} of {}", load.memory_in_use.roughly(), load.memory);
    [
        Meter::new("CPUs allocated", cpus, load.cpus_in_use.into(), load.cpus.into()),
        Meter::new("Memory allocated", memory, load.memory_in_use.0 as f64, load.memory.0 as f64),
    ]
}

pub(crate) fn page(context: &mut RequestContext, query: NowQuery) -> PageResult {
    let snapshot = context.overview(query.node.clone())?;
    let visitor = context.visitor()?;
    let SiteSnapshot { cluster, wall } = &snapshot;
    let each_machine = cluster.per_node();

    let mut queue = api::jobs::queue(context, None, Some(MAX_LISTED))?;
    queue.truncate(MAX_LISTED);
    let listed_jobs: usize = queue.iter().map(|view| view.job.count() as usize).sum();
    let own_jobs = api::jobs::queue(context, Some(visitor.uid), Some(MAX_LISTED))?;

    let mut bookings = context.client()?.bookings(Period::onwards(wall.now))?;
    bookings.retain(|booking| !booking.is_over(wall.now));
    bookings.sort_by_key(|booking| booking.period);
    let own_bookings = bookings.iter().filter(|booking| booking.holder.includes(visitor.uid));

    let machine_rows = machine_rows(cluster, &each_machine);
    render(NowPage {
        layout: Layout::new(context, &snapshot, "Now")?,
        summary: summary(cluster, &each_machine),
        problems: problems(&snapshot),
        gpus: gpu_tiles(&snapshot, &each_machine, query.node.as_deref(), &bookings)?,
        unlisted_machines: if machine_rows.is_empty() {
            0
        } else {
            machine_rows.len().saturating_sub(MAX_MACHINES) + cluster.omitted.names.len()
        },
        machines: machine_rows.into_iter().take(MAX_MACHINES).collect(),
        chosen: query.node,
        load: load_meters(&Load::of(&each_machine).with(&cluster.omitted)),
        queue: JobRow::all(&queue, wall),
        unlisted: (cluster.running.len() + cluster.omitted.running + cluster.waiting as usize)
            .saturating_sub(listed_jobs),
        jobs: JobRow::all(own_jobs.iter().take(MAX_LISTED), wall),
        bookings: own_bookings
            .take(MAX_LISTED)
            .map(|booking| BookingRow::of(booking, &bookings, &snapshot, &visitor))
            .collect(),
    })
}

#[derive(Template)]
#[template(path = "private/notices.html")]
struct NoticesPart {
    notices: Vec<NoticeRow>,
}

struct NoticeRow {
    at: String,
    subject: String,
    body: String,
}

pub(crate) fn notices_part(context: &mut RequestContext, _: NoFields) -> PageResult {
    let wall = context.outline()?.wall;
    let notices = context.client()?.notices(api::account::MAX_NOTICES)?;
    let rows = notices.into_iter().take(MAX_NOTICES_SHOWN).map(|notice| NoticeRow {
        at: wall.format_time(notice.at),
        subject: printable(&notice.subject).into(),
        // A request for help quotes a person's words and a log, which must stay exact.
        body: if notice.topic == Topic::Support { notice.body } else { point_to_controls(&notice.body) },
    });
    render(NoticesPart { notices: rows.collect() })
}
