//! Makes bookings: `rota book`, `rota bookings adopt` and `rota admin maintenance`.

use clap::Args;
use cli_core::context::CliContext;
use cli_core::{PROGRAM_NAME, Status, output};
use model::text::count;
use model::{
    Booking, BookingRequest, BookingStatus, ClusterStatus, Failure, GpuProcess, GpuRight, Holder, Kind,
    Period, Span, WallClock,
};
use protocol::{BookingBatch, BookingSpec, HolderSpec};

use crate::flags::{self, PeriodFlags, ResourceFlags};
use crate::format;

/// The flags of every command that makes a booking.
#[derive(Args)]
struct BookFlags {
    /// Show the result, but do not change the calendar
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Print the booking as JSON, or a series of bookings as a JSON list
    #[arg(long)]
    json: bool,
}

/// The arguments of `rota book`.
#[derive(Args)]
pub struct Book {
    /// Repeat every week, for N weeks in total (1 to 53)
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=53))]
    weekly: Option<u32>,
    /// Join the waiting list if the GPUs are already booked
    #[arg(long)]
    wait: bool,
    /// A note that says what the booking is for. Everyone can see the note
    #[arg(long)]
    note: Option<String>,
    /// The account (group) that pays for the booking [default: your first account]
    #[arg(long, short = 'A')]
    account: Option<String>,
    /// Give the booking a name, which jobs can use with --reservation
    #[arg(long)]
    name: Option<String>,
    /// Share the booking with all members of a group, such as a course. Give the name of a Unix group or of
    /// an account (a group that is charged for jobs)
    #[arg(long, conflicts_with = "user")]
    group: Option<String>,
    /// Book for this user (administrators only)
    #[arg(long, short = 'u')]
    user: Option<String>,
    /// Ignore the booking rules (administrators only)
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    flags: BookFlags,
    #[command(flatten)]
    when: PeriodFlags,
    #[command(flatten)]
    cards: ResourceFlags,
}

impl Book {
    pub fn run(self) -> Status {
        let context = &mut CliContext::open()?;
        let named = self.group.map(|group| format!("@{}", group.trim_start_matches('@'))).or(self.user);
        let spec = BookingSpec {
            account: self.account,
            holder: named.map_or(HolderSpec::Caller, HolderSpec::Named),
            period: typed_period(&self.when, context)?,
            resources: self.cards.to_request(&context.cluster.site)?,
            name: self.name,
            note: self.note.unwrap_or_default(),
            origin: None,
        };
        let preferred_node = Some(context.cluster.here.clone());
        self.flags.send(
            context,
            BookingBatch {
                wait: self.wait,
                force: self.force,
                preferred_node,
                ..batch(spec, self.weekly, context)?
            },
        )
    }
}

/// The arguments of `rota bookings adopt`.
#[derive(Args)]
pub struct Adopt {
    /// Book only the GPU that the process with this id is using
    #[arg(long, value_name = "PID")]
    process: Option<i32>,
    /// Book the GPUs that this user's processes are using (administrators only)
    #[arg(long, short = 'u')]
    user: Option<String>,
    /// Ignore the booking rules (administrators only)
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    flags: BookFlags,
    #[command(flatten)]
    when: PeriodFlags,
}

impl Adopt {
    pub fn run(self, context: &mut CliContext) -> Status {
        let is_theirs = |found: &GpuProcess| {
            self.user
                .as_ref()
                .map_or(found.owner.uid == protocol::socket::own_uid(), |user| found.owner.name == *user)
                && self.process.is_none_or(|pid| pid == found.pid)
                && matches!(found.right, GpuRight::Stray | GpuRight::Guest | GpuRight::Preexisting)
        };
        let here = views::machines::this_machine(&context.cluster);
        let gpus =
            here.site.node.gpus.iter().filter(|gpu| here.guard.processes(&gpu.id).iter().any(is_theirs));
        let (free, held): (Vec<_>, Vec<_>) = gpus.partition(|gpu| {
            context.cluster.booking(gpu).is_none() && context.cluster.occupant(gpu).is_none()
        });
        // If no GPU is free, ask for the others anyway, since the refusal says who has them.
        let (wanted, left) = if free.is_empty() { (held, free) } else { (free, held) };
        for gpu in left {
            output::message(
                PROGRAM_NAME,
                format_args!(
                    "warning: someone else has booked or is using GPU {}, so it is not part of your \
                     booking; stop your processes on that GPU",
                    gpu.index
                ),
            );
        }
        let resources = BookingRequest {
            gpu_ids: wanted.iter().map(|gpu| gpu.id.clone()).collect(),
            ..BookingRequest::default()
        };
        if resources.gpu_ids.is_empty() {
            let message = format!(
                "{} no process on a GPU, except in jobs or on booked GPUs; this command only books GPUs that \
                 are already in use without a job or a booking",
                self.user.map_or("you have".into(), |user| user + " has")
            );
            return Err(Failure::new(Kind::Input, message).hint(
                "a process that has just started needs a few seconds to appear in `rota status`; wait and \
                 try again, or run `rota book` to book any free GPU",
            ));
        }
        let holder_spec = self.user.map_or(HolderSpec::Caller, HolderSpec::Named);
        let period = typed_period(&self.when, context)?;
        let spec = BookingSpec {
            account: None,
            holder: holder_spec,
            period,
            resources,
            name: None,
            note: String::new(),
            origin: None,
        };
        self.flags.send(context, BookingBatch { force: self.force, ..batch(spec, None, context)? })
    }
}

/// The arguments of `rota admin maintenance`.
#[derive(Args)]
#[command(mut_arg("length", flags::without_default))]
pub struct Maintenance {
    /// Close only these GPUs, such as node1:0 [default: the whole machine]
    #[arg(long, value_name = "[NODE:]N", value_delimiter = ',')]
    gpu: Vec<String>,
    /// Close these machines, such as node1,node2 [default: the machine where you run this command]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', conflicts_with = "gpu")]
    node: Vec<String>,
    /// Close every machine
    #[arg(long, conflicts_with_all = ["gpu", "node"])]
    all: bool,
    /// The reason for the maintenance. Everyone can see the reason
    #[arg(long, alias = "note")]
    reason: Option<String>,
    /// Repeat every week, for N weeks in total (1 to 53)
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=53))]
    weekly: Option<u32>,
    /// Start no new jobs from now on. The maintenance then lasts until the running jobs end, plus the length
    /// given with --for
    #[arg(long, conflicts_with_all = ["weekly", "when", "from", "until"])]
    drain: bool,
    /// Shorten the bookings that overlap the maintenance. Running jobs keep running
    #[arg(long)]
    force: bool,
    /// This is only refused, with a hint at what to do instead.
    #[arg(long, hide = true)]
    cancel: bool,
    #[command(flatten)]
    flags: BookFlags,
    #[command(flatten)]
    when: PeriodFlags,
}

impl Maintenance {
    pub fn run(self) -> Status {
        if self.cancel {
            return Err(Failure::new(Kind::Input, "this command has no option --cancel").hint(
                "to cancel maintenance, find its number in `rota bookings`, and run `rota bookings release \
                 ID`",
            ));
        }
        let context = &mut CliContext::open()?;
        if !self.when.is_given() {
            return Err(Failure::new(Kind::Input, "maintenance needs a start and an end")
                .hint("give a range such as \"mon 8:00..12:00\", or use --for 2h to start now"));
        }
        let mut period = typed_period(&self.when, context)?;
        let machines = self.resources(&context.cluster)?;
        let cluster = &context.cluster;
        let job_end_on = |resources: &BookingRequest| {
            scheduler::last_job_end(
                cluster,
                resources.node.as_deref().unwrap_or_default(),
                &resources.gpu_ids,
            )
        };
        if self.drain
            && let Some(last) = machines.iter().filter_map(job_end_on).max()
        {
            period.until = scheduler::drained_maintenance_end(&cluster.site, last, period.length());
            output::message(
                PROGRAM_NAME,
                format_args!(
                    "the running jobs will end by {}; to end the maintenance early, run `rota admin resume`",
                    context.wall.format_time(last)
                ),
            );
        }
        // As one series, the windows are all made, or none is.
        let is_series = self.weekly.is_some() || machines.len() > 1;
        let mut all = BookingBatch { is_series, force: self.force || self.drain, ..BookingBatch::default() };
        for resources in machines {
            let note = self.reason.clone().unwrap_or_default();
            let spec = BookingSpec {
                account: None,
                holder: HolderSpec::Maintenance,
                period,
                resources,
                name: None,
                note,
                origin: None,
            };
            all.bookings.extend(batch(spec, self.weekly, context)?.bookings);
        }
        let status = self.flags.send(context, all)?;
        let is_default_machine = !self.all && self.node.is_empty() && self.gpu.is_empty();
        if is_default_machine && context.cluster.site.has_many_nodes() {
            output::message(
                PROGRAM_NAME,
                format_args!(
                    "this maintenance is only for {}; use --node NAME to choose another machine, or --all",
                    context.cluster.here
                ),
            );
        }
        Ok(status)
    }

    /// Returns what is to be closed, with one request for each machine.
    fn resources(&self, cluster: &ClusterStatus) -> Result<Vec<BookingRequest>, Failure> {
        let site = &cluster.site;
        let gpu_ids = flags::find_gpus(&self.gpu, site)?;
        let named = self.node.iter().map(|name| site.find_node(name).map(|node| &node.name));
        let named = named.collect::<Result<Vec<&String>, Failure>>()?;
        let mut requests = Vec::new();
        for node in [&site.node].into_iter().chain(&site.other_nodes) {
            let own_gpus: Vec<_> = gpu_ids.iter().filter(|id| node.gpu(id).is_some()).cloned().collect();
            let is_whole = match self.all {
                true => site.nodes().any(|working| working.name == node.name),
                false if named.is_empty() => gpu_ids.is_empty() && node.name == cluster.here,
                false => named.contains(&&node.name),
            };
            if is_whole || !own_gpus.is_empty() {
                let node = is_whole.then(|| node.name.clone());
                requests.push(BookingRequest { node, gpu_ids: own_gpus, ..BookingRequest::default() });
            }
        }
        Ok(requests)
    }
}

/// Returns the period that was typed. It begins now and ends as the house rules suggest, unless the flags say
/// otherwise.
fn typed_period(
    when: &PeriodFlags,
    CliContext { cluster, wall, .. }: &CliContext,
) -> Result<Period, Failure> {
    when.period(wall, wall.now.floor(Span::SECOND), |from| cluster.site.rules.default_end(from, wall))
}

/// Returns the request for one booking, or for one in each of `weeks` weeks.
fn batch(spec: BookingSpec, weeks: Option<u32>, context: &CliContext) -> Result<BookingBatch, Failure> {
    let periods = timespec::weekly(spec.period, weeks.unwrap_or(1), &context.wall)?;
    let bookings = periods.into_iter().map(|period| BookingSpec { period, ..spec.clone() }).collect();
    Ok(BookingBatch { bookings, is_series: weeks.is_some(), ..BookingBatch::default() })
}

impl BookFlags {
    /// Sends the request, and reports the bookings that it made or would make.
    fn send(&self, context: &mut CliContext, batch: BookingBatch) -> Status {
        let is_series = batch.is_series;
        // The daemon answers a repeat of maintenance with the window that it has already.
        let is_maintenance = batch.bookings.iter().any(|spec| matches!(spec.holder, HolderSpec::Maintenance));
        let earlier = if is_maintenance { context.coming()? } else { Vec::new() };
        let is_new = |booking: &Booking| earlier.iter().all(|known| known.id != booking.id);
        let answers = context.client.book(BookingBatch { dry_run: self.dry_run, ..batch });
        let made: Vec<Booking> =
            answers.and_then(|answers| answers.into_iter().collect()).map_err(|failure| {
                match failure.kind {
                    Kind::Conflict | Kind::HouseRule | Kind::Input => {
                        failure.at(if is_maintenance { "cannot plan the maintenance" } else { "cannot book" })
                    }
                    _ => failure,
                }
            })?;
        let zone = context.wall.zone.iana_name().map(|name| format!(" ({name})")).unwrap_or_default();
        for booking in &made {
            let verb = match (self.dry_run, booking.status) {
                _ if !is_new(booking) => format!("already exists as booking {}:", booking.id),
                (true, _) if is_maintenance => "would close".into(),
                (false, _) if is_maintenance && booking.period.from <= context.wall.now => {
                    format!("has started, as booking {}:", booking.id)
                }
                (false, _) if is_maintenance => format!("is planned, as booking {}:", booking.id),
                (true, BookingStatus::Waiting) => "would be on the waiting list for".into(),
                (true, _) => "would get".into(),
                (false, BookingStatus::Waiting) => {
                    format!("is on the waiting list, as booking {}, for", booking.id)
                }
                (false, _) => format!("has booking {}:", booking.id),
            };
            output::message(
                PROGRAM_NAME,
                format_args!("{} {verb} {}{zone}", booking.holder, booking.describe(&context.wall)),
            );
        }
        if !made.iter().any(is_new) {
            output::message(PROGRAM_NAME, "nothing was changed");
        } else if let Some(first) = made.first()
            && first.is_confirmed()
        {
            for remark in remarks(first, context) {
                output::message(PROGRAM_NAME, remark);
            }
            if is_maintenance && !self.dry_run {
                report_maintenance(&made, &earlier, context);
            }
        }
        match (self.json, &made[..]) {
            (true, [only]) if !is_series => output::json(&format::json(only, context)),
            (true, _) => {
                output::json(&made.iter().map(|booking| format::json(booking, context)).collect::<Vec<_>>())
            }
            (false, _) if self.dry_run => {}
            (false, _) => {
                for booking in &made {
                    output::line(booking.id);
                }
            }
        }
        Ok(0)
    }
}

/// Says what new maintenance has done to the `earlier` bookings, and how to cancel the maintenance.
fn report_maintenance(windows: &[Booking], earlier: &[Booking], context: &mut CliContext) {
    // The maintenance exists by now, so the command succeeds even if the calendar can't be read again.
    if let Ok(current) = context.coming() {
        output::warn(PROGRAM_NAME, changes_to_bookings(windows, earlier, &current, &context.wall));
    }
    let command = match windows {
        [only] => format!("`rota bookings release {}`", only.id),
        _ => "`rota bookings release ID` for each of these bookings".into(),
    };
    output::message(PROGRAM_NAME, format_args!("to cancel the maintenance, run {command}"));
}

/// Describes each booking that has made room for the `windows` of maintenance, and the new parts of those
/// that were split.
fn changes_to_bookings(
    windows: &[Booking],
    earlier: &[Booking],
    current: &[Booking],
    wall: &WallClock,
) -> Vec<String> {
    let overlaps = |a: &Booking, b: &Booking| a.node == b.node && !a.period.within(b.period).is_empty();
    let mut changes = Vec::new();
    for old in earlier.iter().filter(|old| windows.iter().any(|window| overlaps(old, window))) {
        let later_parts: String = current
            .iter()
            .filter(|new| earlier.iter().chain(windows).all(|known| known.id != new.id))
            .filter(|new| new.holder == old.holder && new.gpus == old.gpus && overlaps(old, new))
            .map(|new| {
                format!(
                    "; after the maintenance it continues as booking {}, {}",
                    new.id,
                    wall.format_period(new.period)
                )
            })
            .collect();
        let change = match current.iter().find(|booking| booking.id == old.id) {
            Some(booking) if booking.period == old.period => continue,
            Some(booking) => format!("was shortened, and is now {}", wall.format_period(booking.period)),
            None if later_parts.is_empty() => "was cancelled".into(),
            None => "has lost its first part".into(),
        };
        changes.push(format!("booking {}, owned by {}, {change}{later_parts}", old.id, old.holder));
    }
    changes
}

/// Returns what the holder of a new booking should know: which jobs and processes are in its way, how to use
/// it, and what is not enforced.
fn remarks(booking: &Booking, CliContext { cluster, wall, .. }: &CliContext) -> Vec<String> {
    let jobs =
        cluster.running.iter().map(|view| &view.job).filter(|job| !booking.holder.includes(job.owner.uid));
    let is_whole_machine = booking.holder == Holder::Maintenance && booking.cpus > 0;
    let in_the_way = jobs.filter(|job| {
        job.ends_at() > Some(booking.period.from)
            && (is_whole_machine
                && job.nodes().any(|name| cluster.site.node_named(name).name == booking.node)
                || job.gpus().iter().any(|gpu| booking.has_gpu(&gpu.id)))
    });
    let mut remarks: Vec<String> = in_the_way
        .map(|job| {
            let consequence = if job.is_borrower() || job.spec.resume.is_some() {
                "will be stopped to make room for the booking"
            } else {
                "may still be running at that time, and will not be stopped"
            };
            format!("{}'s job {} {consequence}", job.owner.name, job.label())
        })
        .collect();
    if booking.holder == Holder::Maintenance {
        return remarks;
    }
    for gpu in &booking.gpus {
        remarks.extend(
            cluster
                .outages
                .iter()
                .filter(|outage| outage.affects(&gpu.id))
                .map(|outage| format!("warning: {outage}")),
        );
        let others = cluster
            .guard_of(&booking.node)
            .processes(&gpu.id)
            .iter()
            .filter(|found| found.right.occupies() && !booking.holder.includes(found.owner.uid));
        remarks.extend(
            others.map(|found| format!("warning: {} is using GPU {} right now", found.describe(), gpu.index)),
        );
    }
    remarks.extend(format::describe_reservation(booking).map(|kept| {
        format!(
            "reserved in Slurm: {kept}; the jobs of the booking's owner use this reservation automatically"
        )
    }));
    let asked = booking.request.gpu_count() as usize;
    if booking.holder != Holder::Maintenance && (1..booking.gpus.len()).contains(&asked) {
        remarks.push(
            "the booking has more GPUs than you asked for, because Slurm here can reserve only \
            whole machines"
                .into(),
        );
    }
    if booking.gpus.is_empty() {
        return remarks;
    }
    let has_started = booking.period.from <= wall.now + Span::seconds(5);
    let machine = cluster.site.node_named(&booking.node);
    let queue = &machine.queue;
    if !cluster.site.runs_jobs_on(machine) {
        let steps = login_steps(&booking.node, &cluster.here);
        remarks.push(format!(
            "no jobs run on {}, so use the booking from an SSH session: {steps}",
            booking.node
        ));
        if booking.request.node.is_none() && booking.request.gpu_ids.is_empty() {
            remarks
                .push("you could not book any other machine; to see why, book again with --node NAME".into());
        }
    } else if *queue == model::NodeQueue::None && booking.holder.includes(protocol::socket::own_uid()) {
        let when = if has_started { "" } else { " when it starts" };
        remarks.push(format!(
            "to use the booking{when}, run `rota notebook`, `rota shell` or `rota run --node {node}`, or log \
             in to {node} and run: eval \"$(rota bookings env)\"",
            node = booking.node
        ));
    } else if *queue == model::NodeQueue::Embedded && booking.holder.includes(protocol::socket::own_uid()) {
        let login = if has_started {
            format!("; to use it from an SSH session, {}", login_steps(&booking.node, &cluster.here))
        } else {
            String::new()
        };
        // On a machine with fewer CPUs than GPUs, bookings share the CPUs.
        let cpus = if booking.cpus == 0 { "a shared CPU".into() } else { count(booking.cpus, "CPU") };
        remarks.push(format!(
            "the booking includes {cpus} and {} of memory, and your jobs use the booking \
             automatically{login}",
            booking.memory
        ));
    }
    remarks.extend(format::falls_short(booking, cluster).then(|| format::shortfall(booking, cluster)));
    remarks
}

/// Says how a login gets the GPUs of a booking on `node`, to someone who is on the machine `here`.
fn login_steps(node: &str, here: &str) -> String {
    let first = if node == here { String::new() } else { format!("log in to {node} and ") };
    format!("{first}run: eval \"$(rota bookings env)\"")
}

#[cfg(test)]
mod tests {
    use super::login_steps;

    #[test]
    fn a_booking_on_another_machine_says_where_to_log_in() {
        assert!(login_steps("node1", "node2").starts_with("log in to node1 and run: eval"));
        assert!(login_steps("node1", "node1").starts_with("run: eval"));
    }
}
