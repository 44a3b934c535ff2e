//! The tile that shows one GPU on the front page, with who has it and how busy it is.

use std::collections::BTreeSet;

use model::text::{count, join, printable};
use model::{Booking, ClusterStatus, Gpu, GpuProcess, GpuRight, Holder, Period, Vendor, WallClock};
use views::machines;

use super::rows::job_link;
use super::{capitalise, gpu_name, percent};
use crate::context::SiteSnapshot;

/// A bar that shows how much of something is in use.
pub(super) struct Meter {
    pub name: &'static str,
    /// The reading, in words.
    pub figure: String,
    /// The bar's length as a percentage. It is `None` if there is no reading, which is not the same as zero.
    pub part: Option<String>,
}

impl Meter {
    pub fn new(name: &'static str, figure: String, part: f64, whole: f64) -> Self {
        Self { name, figure, part: Some(percent(part, whole)) }
    }

    fn unknown(name: &'static str) -> Self {
        Self { name, figure: "no data".into(), part: None }
    }
}

/// One GPU, as the front page shows it.
pub(super) struct GpuTile {
    pub name: String,
    /// The GPU's type and memory.
    pub kind: String,
    pub is_simulated: bool,
    pub state: &'static str,
    /// The CSS class that gives the state its colour.
    pub tone: &'static str,
    pub occupant: Occupant,
    pub meters: Vec<Meter>,
    /// The last line, which names a stray, the present booking or the next booking.
    pub footer: String,
}

/// The line of a tile that says who is on the GPU, and with what.
pub(super) struct Occupant {
    pub who: Option<String>,
    /// The job or program that runs, or else the reason why none does.
    pub what: String,
    /// The address of the job's page.
    pub link: Option<String>,
}

impl GpuTile {
    /// Describes one GPU of `machine`. `next_booking` is its earliest booking that is not over.
    pub fn new(
        machine: &ClusterStatus,
        gpu: &Gpu,
        next_booking: Option<&Booking>,
        snapshot: &SiteSnapshot,
    ) -> Self {
        let (state, tone) = state_and_tone(machine, gpu);
        let kind = gpu.kind.trim_start_matches(Gpu::SIMULATED);
        Self {
            name: gpu_name(&snapshot.cluster.site, gpu),
            kind: gpu.memory.map_or(kind.into(), |memory| format!("{kind} · {memory}")),
            is_simulated: gpu.vendor == Vendor::Simulated,
            state,
            tone,
            occupant: Occupant::of(machine, gpu),
            meters: meters(machine, gpu, &snapshot.wall),
            footer: printable(&footer(machine, gpu, next_booking, &snapshot.wall)).into(),
        }
    }
}

/// Returns the processes that occupy a GPU without being in a job.
fn outside_processes<'a>(machine: &'a ClusterStatus, gpu: &Gpu) -> impl Iterator<Item = &'a GpuProcess> {
    machine.guard.processes(&gpu.id).iter().filter(|process| process.right.occupies())
}

fn stray<'a>(machine: &'a ClusterStatus, gpu: &Gpu) -> Option<&'a GpuProcess> {
    outside_processes(machine, gpu).find(|process| process.right == GpuRight::Stray)
}

fn state_and_tone(machine: &ClusterStatus, gpu: &Gpu) -> (&'static str, &'static str) {
    let booking = machine.booking(gpu);
    let job = machine.occupant(gpu);
    if booking.is_some_and(|booking| booking.holder == Holder::Maintenance) {
        ("maintenance", "quiet")
    } else if machine.outage(gpu).is_some() {
        ("out of service", "bad")
    } else if stray(machine, gpu).is_some() {
        ("stray process", "bad")
    } else if job.is_some_and(|job| job.is_borrower()) {
        ("borrowed", "busy")
    } else if job.is_some() || outside_processes(machine, gpu).next().is_some() {
        ("in use", "busy")
    } else if booking.is_some() {
        ("booked", "held")
    } else if machines::is_unknown(machine) {
        ("unknown", "quiet")
    } else if machine.is_paused() {
        ("paused", "quiet")
    } else {
        ("free", "good")
    }
}

impl Occupant {
    fn new(who: Option<String>, what: &str, link: Option<String>) -> Self {
        Self { who, what: printable(what).into(), link }
    }

    fn of(machine: &ClusterStatus, gpu: &Gpu) -> Self {
        if let Some(job) = machine.occupant(gpu) {
            if job.shards().is_none() {
                return Self::new(Some(job.owner.name.clone()), &job.spec.name, Some(job_link(job)));
            }
            let users: BTreeSet<&str> = machine.jobs_on(gpu).map(|job| job.owner.name.as_str()).collect();
            let who = if users.len() > 2 { count(users.len(), "user") } else { join(users, ", ") };
            let what = format!("{} of {} shards", machine.shards_in_use(gpu), gpu.shards);
            return Self::new(Some(who), &what, Some("/jobs?state=running".into()));
        }
        if let Some(process) = outside_processes(machine, gpu).next() {
            let what = format!("{}, not in a job", process.program);
            return Self::new(Some(process.owner.name.clone()), &what, None);
        }
        if let Some(outage) = machine.outage(gpu) {
            return Self::new(None, &capitalise(&outage.fault.to_string()), None);
        }
        match machine.booking(gpu) {
            Some(booking) if booking.holder == Holder::Maintenance => {
                Self::new(None, &capitalise(&booking.note), None)
            }
            Some(booking) => Self::new(Some(booking.holder.to_string()), "idle", None),
            None if machines::is_unknown(machine) => Self::new(None, "Rota can't see who is using it", None),
            None => Self::new(None, "Not in use", None),
        }
    }
}

/// Returns the meters of use and of memory. While a job or a booking has the GPU, a third shows the time
/// left.
fn meters(machine: &ClusterStatus, gpu: &Gpu, wall: &WallClock) -> Vec<Meter> {
    let reading = machine.guard.reading(&gpu.id);
    let busy = match reading.and_then(|reading| reading.percent) {
        Some(busy) => Meter::new("Utilisation", format!("{busy}%"), busy.into(), 100.0),
        None => Meter::unknown("Utilisation"),
    };
    let memory = match reading.and_then(|reading| reading.memory).zip(gpu.memory) {
        Some((used, total)) => {
            Meter::new("Memory", format!("{} of {total}", used.roughly()), used.0 as f64, total.0 as f64)
        }
        None => Meter::unknown("Memory"),
    };
    let mut meters = vec![busy, memory];
    let job_period =
        machine.occupant(gpu).and_then(|job| Some(Period { from: job.started_at()?, until: job.ends_at()? }));
    if let Some(period) = job_period.or(machine.booking(gpu).map(|booking| booking.period)) {
        let left = period.remaining_from(wall.now).length();
        meters.push(Meter::new(
            "Time left",
            left.roughly().to_string(),
            left.0 as f64,
            period.length().0 as f64,
        ));
    }
    meters
}

fn footer(machine: &ClusterStatus, gpu: &Gpu, next_booking: Option<&Booking>, wall: &WallClock) -> String {
    // Without a job on the GPU, the stray is already shown as the occupant.
    if machine.occupant(gpu).is_some()
        && let Some(stray) = stray(machine, gpu)
    {
        format!("Also a stray process: {}'s {}", stray.owner.name, stray.program)
    } else if let Some(booking) = machine.booking(gpu) {
        format!("Booked for {} until {}", booking.holder, wall.format_time(booking.period.until))
    } else if let Some(next) = next_booking {
        format!("Next booking: {}, {}", next.holder, wall.format_time(next.period.from))
    } else {
        "No upcoming bookings".into()
    }
}
