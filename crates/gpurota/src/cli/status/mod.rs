//! Implements `rota status`. Its tables are also used by `rota top`.

pub mod top;

use std::collections::BTreeSet;

use clap::Args;
use cli_core::context::CliContext;
use cli_core::{Status, output};
use model::text::{count, join, printable};
use model::{Booking, ClusterStatus, Gpu, GpuProcess, Holder, Period, Span};
use views::machines::{self, Load, MAX_GPUS};
use views::words;

/// The arguments of `rota status`.
#[derive(Args)]
pub struct StatusArgs {
    /// Show only this machine
    machine: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl StatusArgs {
    pub fn run(self) -> Status {
        let mut context = CliContext::open()?;
        let named = self
            .machine
            .map(|name| machines::shown_in_detail(&context.cluster, Some(&name), &[]))
            .transpose()?;
        if self.json {
            output::json(&views::json::Status::new(
                &context.cluster,
                &named.unwrap_or_else(|| context.cluster.per_node()),
                context.wall.now,
            ))
        } else {
            let planned = planned_maintenance(&mut context)?;
            output::data(as_text(&context, named, planned)?)
        }
        Ok(0)
    }
}

/// Returns three cells about a GPU: who is using it, for what, and until when.
fn occupant(machine: &ClusterStatus, gpu: &Gpu, wall: &model::WallClock) -> [String; 3] {
    let outside_process = machine.guard.processes(&gpu.id).iter().find(|process| process.right.occupies());
    let nobody = |what: &str| ["-", what, "-"].map(String::from);
    match (machine.occupant(gpu), outside_process) {
        (Some(last), _) if last.shards().is_some() => {
            let users: BTreeSet<&str> = machine.jobs_on(gpu).map(|job| job.owner.name.as_str()).collect();
            let jobs = count(machine.jobs_on(gpu).count(), "job");
            [
                if users.len() > 2 { count(users.len(), "user") } else { join(users, ", ") },
                format!("{jobs} on {} of {} shards", machine.shards_in_use(gpu), gpu.shards),
                join(last.ends_at().map(|at| wall.format_time(at)), ""),
            ]
        }
        (Some(job), _) => {
            let name: String = job.spec.name.chars().take(24).collect();
            let until = job
                .ends_at()
                .map(|at| format!("{} ({} left)", wall.format_time(at), at.since(wall.now).roughly()));
            let kind = if job.is_borrower() { "loan" } else { "job" };
            let paused = match machine.jobs_on(gpu).find(|other| other.is_paused()) {
                Some(other) if other.id == job.id => " (paused)".into(),
                Some(other) => format!(" (job {} is paused)", other.label()),
                None => String::new(),
            };
            [job.owner.name.clone(), format!("{kind} {} {name}{paused}", job.label()), join(until, "")]
        }
        (None, Some(process)) => {
            [process.owner.name.clone(), format!("{}: {}", process.right, process.program), "-".into()]
        }
        (None, None) if machine.outage(gpu).is_some() => nobody("out of service"),
        (None, None) if machines::is_unknown(machine) => nobody("?"),
        (None, None) if machine.booking(gpu).is_some() => nobody("idle"),
        (None, None) => nobody(if machine.is_paused() { "drained" } else { "free" }),
    }
}

/// Formats the table of the GPUs of the machines in `shown`.
pub fn gpu_table(CliContext { cluster, wall, .. }: &CliContext, shown: &[ClusterStatus]) -> String {
    let row = |(machine, gpu): (&ClusterStatus, &Gpu)| {
        let reading = machine.guard.reading(&gpu.id);
        let used = reading.and_then(|reading| reading.memory).map(|used| format!("{used} of "));
        let gpu_cells = [
            cluster.site.gpu_label(gpu),
            gpu.kind.clone(),
            words::or_unknown(reading.and_then(|reading| Some(format!("{}%", reading.percent?)))),
            used.unwrap_or_default() + &words::or_unknown(gpu.memory),
        ];
        let holder = machine.booking(gpu).map_or("-".into(), |booking| {
            format!("{} until {}", booking.holder, wall.format_time(booking.period.until))
        });
        gpu_cells.into_iter().chain(occupant(machine, gpu, wall)).chain([holder]).collect()
    };
    output::table_with_heading(
        ["GPU", "TYPE", "BUSY", "MEMORY", "USER", "WHAT", "UNTIL", "BOOKED"],
        machines::gpus(shown).map(row),
    )
}

/// Formats the table with one line for each machine.
pub fn machine_table(all: &[ClusterStatus]) -> String {
    let heading = machines::HEADINGS.map(str::to_uppercase).to_vec();
    output::table(
        &[heading]
            .into_iter()
            .chain(all.iter().map(|machine| machines::table_row(machine).into()))
            .collect::<Vec<_>>(),
    )
}

/// Returns the processes that occupy a GPU from outside any job.
pub fn outside_processes(all: &[ClusterStatus]) -> impl Iterator<Item = (&Gpu, &GpuProcess)> {
    let processes = machines::gpus(all).flat_map(|(machine, gpu)| {
        machine.guard.processes(&gpu.id).iter().map(move |process| (gpu, process))
    });
    processes.filter(|(_, process)| process.right.occupies())
}

/// Formats the table of the processes that occupy a GPU from outside any job.
pub fn outside_process_table(CliContext { cluster, wall, .. }: &CliContext, all: &[ClusterStatus]) -> String {
    let row = |(gpu, process): (&Gpu, &GpuProcess)| {
        let right = process.right.to_string()
            + &join(process.evict_at.map(|at| format!(", ended at {}", wall.format_time(at))), "");
        vec![
            cluster.site.gpu_label(gpu),
            process.pid.to_string(),
            process.owner.name.clone(),
            right,
            words::or_unknown(process.gpu_memory),
            words::command(process),
        ]
    };
    output::table_with_heading(
        ["GPU", "PID", "USER", "OUTSIDE THE QUEUE", "MEMORY", "COMMAND"],
        outside_processes(all).map(row),
    )
}

/// Returns one sentence about the load and the queue.
pub fn summary(cluster: &ClusterStatus, all: &[ClusterStatus]) -> String {
    let load = Load::of(all);
    let jobs = match all {
        // The waiting jobs are the whole site's.
        [only] if cluster.site.nodes().count() > 1 && !cluster.abilities.only_own_jobs => {
            format!("{} running", count(only.running.len(), "job"))
        }
        _ => format!("{} running, {} waiting", count(cluster.running.len(), "job"), cluster.waiting),
    };
    let name = if let [only] = all { &only.site.node.name } else { &cluster.site.name };
    let name = if cluster.demo_folder.is_some() { &format!("{name} (simulated demo)") } else { name };
    if cluster.abilities.only_own_jobs {
        format!(
            "{}: you have {jobs}. Here Rota sees only your own jobs; run `sinfo` to see what is free.",
            cluster.site.name
        )
    } else {
        format!(
            "{name}: {} of {} and {} of {} in use; {jobs}.",
            load.cpus_in_use,
            count(load.cpus, "CPU"),
            load.memory_in_use,
            load.memory
        )
    }
}

/// Returns a line for each problem of the cluster, with the time when it began.
pub fn problems(CliContext { cluster, wall, .. }: &CliContext) -> String {
    let line =
        |(words, since): (String, _)| format!("Since {}: {}.", wall.format_time(since), printable(&words));
    join(cluster.problems(|at| wall.format_time(at)).into_iter().map(line), "\n")
}

/// Returns a line for each of the next few maintenance windows within a week.
fn planned_maintenance(context: &mut CliContext) -> Result<String, model::Failure> {
    const MAX_LINES: usize = 4;
    let now = context.wall.now;
    let bookings = context.bookings(Period { from: now, until: now + Span::days(7) })?;
    let is_planned = |booking: &&Booking| {
        booking.holder == Holder::Maintenance && booking.is_confirmed() && now < booking.period.from
    };
    let line = |window: &Booking| {
        let why =
            if window.note.is_empty() { String::new() } else { format!(" ({})", printable(&window.note)) };
        format!("Planned maintenance{why}: {}.", window.describe(&context.wall))
    };
    Ok(join(bookings.iter().filter(is_planned).take(MAX_LINES).map(line), "\n"))
}

/// Formats the whole output, for the `named` machine or else for the site.
fn as_text(
    context @ CliContext { cluster, wall, .. }: &CliContext,
    named: Option<Vec<ClusterStatus>>,
    planned_maintenance: String,
) -> Result<String, model::Failure> {
    let is_guest = cluster.abilities.only_own_jobs;
    let all = named.clone().unwrap_or_else(|| cluster.per_node());
    let has_room = named.is_some() || is_guest || all.len() == 1 || cluster.site.gpus().count() <= MAX_GPUS;
    let shown = match named {
        Some(named) => named,
        None => machines::shown_in_detail(cluster, None, &[])?,
    };
    let drain = cluster.drain.as_ref().map(|drain| {
        format!(
            "Drained by {} at {}: {}",
            drain.by.name,
            wall.format_time(drain.at),
            printable(&drain.reason)
        )
    });
    let parts = [
        match machines::gpus(&shown).next() {
            Some(_) => has_room.then(|| gpu_table(context, &shown)),
            None => (all.len() == 1 && !is_guest).then(|| "No GPUs.\n".into()),
        },
        (cluster.site.has_many_nodes() && !is_guest).then(|| machine_table(&all)),
        outside_processes(&all).next().map(|_| outside_process_table(context, &all)),
        Some(summary(cluster, &all)),
        (!has_room).then(|| "Run `rota status MACHINE` to see the GPUs of one machine.".into()),
        drain,
        (!is_guest || cluster.stale.is_some()).then(|| problems(context)),
        Some(planned_maintenance),
        Some(join(cluster.announcements(wall.now).map(printable), "\n")),
        (!is_guest).then(|| views::status::describe_enforcement(&all).join("\n")),
    ];
    Ok(join(parts.into_iter().flatten().filter(|part| !part.is_empty()), "\n") + "\n")
}
