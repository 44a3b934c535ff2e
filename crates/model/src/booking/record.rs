//! Bookings: GPUs, with their share of CPUs and memory, that are promised to a holder for a period.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::count;
use crate::{
    BookingId, GpuId, GpuRef, GpuRequirement, Memory, Node, Period, ReservationMode, Time, Uid, UserRef,
    WallClock,
};

/// Whom a booking is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Holder {
    /// One person, with the names of their Unix groups and accounts. Those names decide which kept GPUs the
    /// person may book.
    #[serde(rename = "person")]
    Person(UserRef, Vec<String>),
    /// A Unix group or an account, with its members as they were last looked up.
    #[serde(rename = "group")]
    Group(String, Vec<UserRef>),
    /// Nobody: the resources are closed for maintenance.
    #[serde(rename = "maintenance")]
    Maintenance,
}

impl Holder {
    /// Returns the users who may use the booking.
    pub fn members(&self) -> &[UserRef] {
        match self {
            Self::Person(member, _) => std::slice::from_ref(member),
            Self::Group(_, members) => members,
            Self::Maintenance => &[],
        }
    }

    pub fn includes(&self, uid: Uid) -> bool {
        self.members().iter().any(|member| member.uid == uid)
    }

    pub fn person(&self) -> Option<&UserRef> {
        if let Self::Person(member, _) = self { Some(member) } else { None }
    }

    /// Returns whether `name` means this holder. It is a user name, or a group name after `@`.
    pub fn is_named_by(&self, name: &str) -> bool {
        match (self, name.strip_prefix('@')) {
            (Self::Person(member, _), None) => member.name == name,
            (Self::Person(_, groups), Some(group)) => groups.iter().any(|own| own == group),
            (Self::Group(own, _), Some(group)) => own == group,
            (Self::Group(..) | Self::Maintenance, _) => false,
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Person(member, _) => f.write_str(&member.name),
            Self::Group(name, _) => write!(f, "@{name}"),
            Self::Maintenance => f.write_str("maintenance"),
        }
    }
}

/// The resources that were requested for a booking.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct BookingRequest {
    /// The exact GPUs that are wanted.
    #[serde(rename = "cards")]
    pub gpu_ids: Vec<GpuId>,
    /// The number and type of GPUs that are wanted, if any that fit will do.
    #[serde(rename = "gpus")]
    pub gpus: Vec<GpuRequirement>,
    #[serde(rename = "cpus")]
    pub cpus: Option<u32>,
    #[serde(rename = "memory")]
    pub memory: Option<Memory>,
    /// The machine that is wanted, or `None` if any will do.
    #[serde(rename = "node")]
    pub node: Option<String>,
}

impl BookingRequest {
    pub fn gpu_count(&self) -> u32 {
        self.gpus.iter().fold(self.gpu_ids.len() as u32, |sum, need| sum.saturating_add(need.count))
    }
}

/// Whether a booking holds its resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BookingStatus {
    /// The booking is on the waiting list, and has no GPUs yet.
    #[serde(rename = "waiting")]
    Waiting,
    /// The booking holds its resources. One that is released after it began stays confirmed, with an earlier
    /// end.
    #[serde(rename = "confirmed")]
    Confirmed,
    /// The booking was ended before it began.
    #[serde(rename = "withdrawn")]
    Withdrawn,
}

/// Why the house rules do not count a booking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exemption {
    /// The booking begins and ends on the day that it was made.
    #[serde(rename = "same_day")]
    SameDay,
    /// An administrator set the rules aside.
    #[serde(rename = "granted")]
    Granted,
}

/// The reservation that Slurm holds for a booking.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SlurmReservation {
    #[serde(rename = "means")]
    pub mode: ReservationMode,
    #[serde(rename = "reservation")]
    pub name: String,
    /// Why the reservation holds less than its mode usually does.
    #[serde(rename = "flaw")]
    pub limitation: Option<String>,
}

/// GPUs, CPUs and memory on one machine that are promised to a holder for a period.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Booking {
    #[serde(rename = "id")]
    pub id: BookingId,
    /// The id of the first booking in the series, if this booking repeats.
    #[serde(rename = "series")]
    pub series: Option<BookingId>,
    /// The name to give to `--reservation`. The bookings of a series share one name.
    #[serde(rename = "name")]
    pub name: Option<String>,
    #[serde(rename = "note")]
    pub note: String,
    #[serde(rename = "holder")]
    pub holder: Holder,
    /// The account that pays for the booking. It is empty for maintenance.
    #[serde(rename = "account", default)]
    pub account: String,
    #[serde(rename = "made_by")]
    pub created_by: UserRef,
    #[serde(rename = "made_at")]
    pub created_at: Time,
    /// The calendar event from which the booking was imported.
    #[serde(rename = "origin")]
    pub origin: Option<String>,
    #[serde(rename = "period")]
    pub period: Period,
    #[serde(rename = "wish")]
    pub request: BookingRequest,
    #[serde(rename = "node")]
    pub node: String,
    #[serde(rename = "cards")]
    pub gpus: Vec<GpuRef>,
    /// The other GPUs that the booking has had since it began, each set with the time until which it had
    /// them.
    #[serde(rename = "earlier_cards", default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_gpus: Vec<(Time, Vec<GpuRef>)>,
    #[serde(rename = "cpus")]
    pub cpus: u32,
    #[serde(rename = "memory")]
    pub memory: Memory,
    #[serde(rename = "standing")]
    pub status: BookingStatus,
    #[serde(rename = "guarantee")]
    pub slurm_reservation: Option<SlurmReservation>,
    #[serde(rename = "exemption")]
    pub exemption: Option<Exemption>,
    /// When the holder last got or reclaimed the GPUs. They count as idle only from then on.
    #[serde(rename = "claimed_at")]
    pub claimed_at: Time,
    /// Whether the holder has shown up.
    #[serde(rename = "used")]
    pub used: bool,
    /// The number of changes to the booking, which calendar programs need.
    #[serde(rename = "revision")]
    pub revision: u32,
    /// The bookings that lost time to this maintenance.
    #[serde(rename = "displaced", default, skip_serializing_if = "Vec::is_empty")]
    pub displaced: Vec<DisplacedBooking>,
}

/// A booking that lost time to maintenance. It gets the time back if the maintenance is released.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DisplacedBooking {
    #[serde(rename = "id")]
    pub id: BookingId,
    /// The period that the booking had before.
    #[serde(rename = "period")]
    pub period: Period,
    /// The parts that the maintenance left of the booking. The first of them has kept the booking's id.
    #[serde(rename = "parts")]
    pub parts: Vec<(BookingId, Period)>,
}

impl Booking {
    /// Returns the name by which Slurm's commands know the booking.
    pub fn reservation_name(&self) -> String {
        let given =
            self.slurm_reservation.as_ref().map(|reservation| &reservation.name).or(self.name.as_ref());
        given.cloned().unwrap_or_else(|| format!("booking-{}", self.id))
    }

    /// Returns whether `reservation` is the booking's name, its id, or `booking-` and its id.
    pub fn is_named_by(&self, reservation: &str) -> bool {
        self.name.as_deref() == Some(reservation)
            || reservation.strip_prefix("booking-").unwrap_or(reservation).parse() == Ok(self.id.0)
    }

    pub fn is_confirmed(&self) -> bool {
        self.status == BookingStatus::Confirmed
    }

    /// Returns whether the booking is confirmed and under way.
    pub fn is_active(&self, now: Time) -> bool {
        self.is_confirmed() && self.period.contains(now)
    }

    /// Returns whether an account pays for the booking's GPUs.
    pub fn is_charged(&self) -> bool {
        self.is_confirmed() && self.holder != Holder::Maintenance
    }

    /// Notes that the booking's GPUs are about to be changed, so that its past is still charged for those
    /// that it had.
    pub fn keep_past_gpus(&mut self, now: Time) {
        if self.is_charged() && self.period.from < now {
            self.earlier_gpus.push((now, self.gpus.clone()));
        }
    }

    /// Returns each GPU that the booking pays for, with the period for which it does.
    pub fn charged_gpus(&self) -> Vec<(&GpuRef, Period)> {
        let earlier = self.earlier_gpus.iter().map(|(until, gpus)| (*until, gpus));
        let mut charged = Vec::new();
        let mut from = self.period.from;
        for (until, gpus) in earlier.chain([(self.period.until, &self.gpus)]) {
            let period = Period { from, until }.within(self.period);
            if self.is_charged() && !period.is_empty() {
                charged.extend(gpus.iter().map(|gpu| (gpu, period)));
            }
            from = from.max(until);
        }
        charged
    }

    /// Returns whether this is maintenance of the whole machine, rather than of some GPUs.
    pub fn is_full_maintenance(&self) -> bool {
        self.holder == Holder::Maintenance && self.cpus > 0
    }

    /// Returns whether Slurm must reserve all of `node` for this booking. Licences can't reserve cores, so a
    /// booking without GPUs needs that too.
    pub fn takes_whole_node(&self, node: &Node) -> bool {
        match node.reservation_mode() {
            Some(ReservationMode::WholeNode) => true,
            Some(ReservationMode::Licences) => self.request.gpu_count() == 0,
            Some(ReservationMode::Gpus) | None => false,
        }
    }

    /// Returns the number of GPUs that the booking holds or waits for. That is more than it requested if it
    /// takes a whole node.
    pub fn gpu_count(&self) -> u32 {
        self.request.gpu_count().max(self.gpus.len() as u32)
    }

    /// Returns whether the booking has ended or was withdrawn.
    pub fn is_over(&self, now: Time) -> bool {
        self.status == BookingStatus::Withdrawn || self.period.until <= now
    }

    pub fn has_gpu(&self, id: &GpuId) -> bool {
        self.gpus.iter().any(|gpu| gpu.id == *id)
    }

    /// Describes what is booked: "GPU 0 (a100)", "GPUs 0 and 1 (a100)", or the CPUs and memory if there is no
    /// GPU.
    pub fn describe_resources(&self) -> String {
        match &self.gpus[..] {
            [] if self.request.gpu_count() > 0 => count(self.request.gpu_count(), "GPU"),
            [] => format!("{} and {} of memory", count(self.cpus, "CPU"), self.memory),
            gpus => GpuRef::describe_all(gpus),
        }
    }

    /// Describes the booking as "GPU 0 (a100) on node1, Mon 28 Dec 09:00 to 17:00".
    pub fn describe(&self, wall: &WallClock) -> String {
        format!("{} on {}, {}", self.describe_resources(), self.node, wall.format_period(self.period))
    }
}
