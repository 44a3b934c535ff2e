//! Keeping bookings as Slurm's reservations: the reservations that a booking needs, the `scontrol` arguments
//! that make them, and a parser for those that exist.

use std::collections::BTreeMap;

use model::text::join;
use model::{
    Booking, ExternalReservation, GpuRef, Holder, Node, Period, Recurrence, ReservationMode, Span, Time,
};
use serde::{Deserialize, Serialize};
use slurm_compat::values::hostlist;

use crate::names::{FILTER_LICENCE, licence, tres};
use crate::settings::Settings;
use crate::table::{Tres, present, time, value_in};

/// The arguments that make `scontrol` list the reservations.
pub const ARGUMENTS: [&str; 3] = ["--oneliner", "show", "reservations"];
/// The variable that sets the time zone in which times are given to `scontrol`. In this zone no time occurs
/// twice.
pub const ZONE: (&str, &str) = ("TZ", "UTC");

/// The reservations that exist, by name.
pub type Listing = BTreeMap<String, Reservation>;

/// The role of a reservation among those of one booking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReservationRole {
    /// The reservation that holds the licences of the GPUs in use, and that nobody can run in.
    ///
    /// Slurm counts a licence twice while the holder's job has it: once as used, and once as reserved. So
    /// those licences are moved here from the job and from the main reservation.
    #[serde(rename = "InUse")]
    InUse,
    /// The reservation that the holder's jobs run in.
    #[serde(rename = "Main")]
    Main,
}

/// A reservation as it should be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReservationSpec {
    pub period: Period,
    users: String,
    licences: String,
    /// The other settings, as arguments of `scontrol create`. Changing them takes a new reservation.
    pub settings: Vec<String>,
}

/// A reservation as Slurm has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reservation {
    pub period: Period,
    users: String,
    licences: String,
    nodes: String,
    cpus: u32,
    flags: String,
    /// The other settings in Slurm's own words, which differ from the words that asked for them.
    pub settings: String,
}

impl Reservation {
    /// Returns the reservation as the calendar shows it. `cpus_of` gives the number of a node's CPUs. There
    /// is nothing to show of one that has no nodes, or that keeps moving with the present time.
    pub fn external(&self, name: &str, cpus_of: impl Fn(&str) -> u32) -> Option<ExternalReservation> {
        let has_flag = |flag: &str| self.flags.split(',').any(|own| own == flag);
        let nodes = hostlist::expand(present(&self.nodes)?).ok().filter(|_| !has_flag("TIME_FLOAT"))?;
        let recurrences = [
            ("HOURLY", Recurrence::Hourly),
            ("DAILY", Recurrence::Daily),
            ("WEEKDAY", Recurrence::Weekdays),
            ("WEEKEND", Recurrence::Weekends),
            ("WEEKLY", Recurrence::Weekly),
        ];
        Some(ExternalReservation {
            name: name.into(),
            period: self.period,
            recurrence: recurrences.into_iter().find(|(flag, _)| has_flag(flag)).map(|(_, each)| each),
            is_maintenance: has_flag("MAINT"),
            is_partial: (1..nodes.iter().map(|node| cpus_of(node)).sum()).contains(&self.cpus),
            nodes: nodes.into_iter().collect(),
        })
    }
}

impl ReservationSpec {
    /// Returns the reservations that a booking needs, in the order in which to make them. `used` are the GPUs
    /// that the holder's jobs are on.
    pub fn for_booking(
        booking: &Booking,
        node: &Node,
        settings: &Settings,
        used: &[&GpuRef],
    ) -> Vec<(ReservationRole, Self)> {
        let nodes = format!("Nodes={}", node.name);
        let mode = reservation_mode(booking, node, settings);
        let licences_of = |gpus: &mut dyn Iterator<Item = &GpuRef>| {
            licences(
                gpus.map(|gpu| gpu.kind.as_str())
                    .filter(|kind| mode != ReservationMode::WholeNode && settings.has_licence(kind)),
            )
        };
        let in_use = licences_of(&mut used.iter().copied());
        let mut idle = licences_of(&mut booking.gpus.iter().filter(|gpu| !used.contains(gpu)));
        if idle.is_empty() && !in_use.is_empty() {
            idle = format!("{FILTER_LICENCE}:1");
        }
        let (mut holds, mut flags) = match mode {
            ReservationMode::WholeNode => (vec![nodes], vec!["IGNORE_JOBS"]),
            ReservationMode::Licences => (Vec::new(), vec!["ANY_NODES"]),
            ReservationMode::Gpus => (vec![nodes, tres_argument(booking, node)], vec!["IGNORE_JOBS"]),
        };
        flags.extend(match booking.holder {
            Holder::Maintenance if booking.is_full_maintenance() => &["MAINT"][..],
            Holder::Maintenance => &[],
            // The holder's jobs use the reservation without asking for it, and neither its start nor its end
            // harms them.
            _ => &["MAGNETIC", "FLEX", "NO_HOLD_JOBS_AFTER"],
        });
        holds.push(format!("Flags={}", flags.join(",")));
        let users = join(booking.holder.members().iter().map(|member| &member.name), ",");
        let main = Self {
            period: booking.period,
            users: if users.is_empty() { "root".into() } else { sorted(&users) },
            licences: idle,
            settings: holds,
        };
        let mut parts = Vec::new();
        if !in_use.is_empty() {
            let holds = vec!["Flags=ANY_NODES".into()];
            parts.push((
                ReservationRole::InUse,
                Self { period: booking.period, users: "root".into(), licences: in_use, settings: holds },
            ));
        }
        parts.push((ReservationRole::Main, main));
        parts
    }

    /// Returns the arguments for `scontrol` that make this reservation.
    pub fn create(&self, name: &str, now: Time) -> Vec<String> {
        let mut arguments = vec!["create".into(), "reservation".into(), format!("Reservation={name}")];
        arguments.push(start_argument(self.period.from, now));
        arguments.extend(self.end_and_users());
        if !self.licences.is_empty() {
            arguments.push(format!("Licenses={}", self.licences));
        }
        arguments.extend(self.settings.iter().cloned());
        arguments
    }

    /// Returns this reservation with only a licence that no job needs. Later releases of Slurm refuse to make
    /// a reservation of more licences than are unreserved, but they let an existing one grow.
    pub fn with_placeholder_licence(&self) -> Self {
        Self { licences: format!("{FILTER_LICENCE}:1"), ..self.clone() }
    }

    /// Returns whether `found` matches this reservation in everything that [`Self::update`] can change.
    pub fn is_met_by(&self, found: &Reservation, now: Time) -> bool {
        // Slurm's "now" may be a little later than the moment at which it was asked.
        let soon = now + Span::seconds(2);
        self.period.remaining_from(soon) == found.period.remaining_from(soon)
            && self.users == found.users
            && self.licences == found.licences
    }

    /// Returns the arguments for `scontrol` that change `found` into this reservation.
    pub fn update(&self, name: &str, found: &Reservation, now: Time) -> Vec<String> {
        let mut arguments = vec!["update".into(), format!("Reservation={name}")];
        if self.period.from.max(now) != found.period.from.max(now) {
            arguments.push(start_argument(self.period.from, now));
        }
        arguments.extend(self.end_and_users());
        if self.licences != found.licences {
            arguments.push(format!("Licenses={}", self.licences));
        }
        arguments
    }

    fn end_and_users(&self) -> [String; 2] {
        [format!("EndTime={}", format_time(self.period.until)), format!("Users={}", self.users)]
    }
}

/// Returns the `TRES=` argument of a reservation of GPUs.
///
/// It always has a count of CPUs, because otherwise Slurm reserves them all. Slurm holds a job to the
/// reservation only if the job names its GPUs in the same way, with or without a type. The name without a
/// type reserves the right GPU only on a node that has one type.
fn tres_argument(booking: &Booking, node: &Node) -> String {
    let mut gpus = BTreeMap::<String, usize>::new();
    for gpu in &booking.gpus {
        *gpus.entry(tres(&gpu.kind)).or_default() += 1;
    }
    if node.gpu_kinds().len() == 1 && !booking.gpus.is_empty() {
        gpus.insert(tres(model::Gpu::UNTYPED), booking.gpus.len());
    }
    format!(
        "TRES=cpu={}{}",
        booking.cpus.max(1),
        join(gpus.iter().map(|(name, count)| format!(",{name}={count}")), "")
    )
}

/// Returns the list of licences that has one licence for each of the given GPU types.
pub fn licences<'a>(kinds: impl IntoIterator<Item = &'a str>) -> String {
    let mut counts = BTreeMap::<String, u32>::new();
    for kind in kinds {
        *counts.entry(licence(kind)).or_default() += 1;
    }
    sorted(&join(counts.iter().map(|(name, count)| format!("{name}:{count}")), ","))
}

/// Returns the arguments for `scontrol` that delete a reservation.
pub fn delete(name: &str) -> [String; 2] {
    ["delete".into(), format!("Reservation={name}")]
}

/// Returns the arguments for `scontrol` that end a reservation now.
pub fn end(name: &str) -> [String; 3] {
    ["update".into(), format!("Reservation={name}"), "EndTime=now".into()]
}

/// Returns the way in which a booking is reserved. Licences can neither reserve cores nor keep jobs off a
/// node, so a booking that needs either takes the whole node.
pub fn reservation_mode(booking: &Booking, node: &Node, settings: &Settings) -> ReservationMode {
    match settings.reservation_mode(node) {
        _ if booking.is_full_maintenance() => ReservationMode::WholeNode,
        _ if booking.takes_whole_node(node) => ReservationMode::WholeNode,
        mode => mode,
    }
}

/// Returns a warning if other jobs can still take the booking's GPUs. Rota's submit filter would prevent
/// that.
pub fn guarantee_gap(booking: &Booking, node: &Node, settings: &Settings) -> Option<String> {
    let has_gap = reservation_mode(booking, node, settings) == ReservationMode::Gpus
        && node.gpu_kinds().len() > 1
        && booking.gpus.iter().any(|gpu| !settings.has_licence(&gpu.kind));
    has_gap.then(|| {
        format!(
            "{} has several types of GPU, so a job that asks for no specific type can take the booked GPU",
            node.name
        )
    })
}

fn start_argument(from: Time, now: Time) -> String {
    format!("StartTime={}", if from <= now { "now".into() } else { format_time(from) })
}

/// Formats a time in the zone that [`ZONE`] sets.
pub fn format_time(at: Time) -> String {
    at.timestamp().strftime("%Y-%m-%dT%H:%M:%S").to_string()
}

/// Sorts a comma-separated list, so that two lists can be compared.
pub fn sorted(list: &str) -> String {
    let mut items: Vec<&str> = list.split(',').collect();
    items.sort_unstable();
    items.join(",")
}

/// Parses the output of `scontrol show reservations`.
pub fn parse(text: &str) -> Listing {
    let parse_line = |line: &str| {
        let value = |key: &str| value_in(line, key);
        let holds = ["Nodes", "CoreCnt", "TRES", "Flags", "Accounts", "Groups"]
            .map(|key| sorted(value(key).unwrap_or_default()));
        let period = Period { from: time(value("StartTime")?)?, until: time(value("EndTime")?)? };
        Some((
            value("ReservationName")?.into(),
            Reservation {
                period,
                nodes: value("Nodes")?.into(),
                cpus: Tres::read(value("TRES").unwrap_or_default()).cpus,
                flags: value("Flags").unwrap_or_default().into(),
                users: sorted(value("Users")?),
                licences: sorted(value("Licenses").and_then(present).unwrap_or_default()),
                settings: holds.join(" "),
            },
        ))
    };
    text.lines().filter_map(parse_line).collect()
}
