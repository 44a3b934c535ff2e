//! The records of the past, the present and the future bookings.

use model::{
    Booking, BookingId, BookingRequest, BookingStatus, Failure, Gpu, Holder, Memory, Period, Site, Span,
    UserRef,
};

use super::past::PastUse;
use crate::lab::{Lab, numbered_gpus};
use crate::scenario::Work;

/// How long before a booking starts, or before the demo starts, the booking was created.
const BOOKED_AHEAD: Span = Span::hours(20);

/// A booking, and what its owner runs in it.
pub type SeededBooking<'a> = (Booking, Option<&'a Work>);

/// Returns the bookings, numbered in the order in which they start.
pub fn all<'a>(lab: &'a Lab, site: &Site, past: &[PastUse<'a>]) -> Result<Vec<SeededBooking<'a>>, Failure> {
    let mut bookings = Vec::new();
    for PastUse { work, gpus, period, .. } in past.iter().filter(|used| used.work.booked) {
        bookings.push((booking(lab, site, Some(&work.user), gpus, *period, &work.name)?, Some(*work)));
    }
    for planned in &lab.scenario.bookings {
        let gpus = numbered_gpus(&site.node, &planned.gpus)?;
        let period = planned.period(&lab.start);
        let work = planned.work.as_ref().map(|name| lab.scenario.work(name)).transpose()?;
        bookings.push((booking(lab, site, planned.user.as_deref(), &gpus, period, &planned.note)?, work));
    }
    bookings.sort_by_key(|(booking, _)| booking.period.from);
    for (id, (booking, _)) in (1..).zip(&mut bookings) {
        booking.id = BookingId(id);
    }
    Ok(bookings)
}

/// Returns a booking without an id. It is maintenance if it has no owner.
fn booking(
    lab: &Lab,
    site: &Site,
    owner: Option<&str>,
    gpus: &[&Gpu],
    period: Period,
    note: &str,
) -> Result<Booking, Failure> {
    let owner = owner.map(|role| lab.people.playing(role)).transpose()?.map(UserRef::from);
    let as_holder = |owner: &UserRef| {
        Holder::Person(owner.clone(), site.accounts_of(&owner.name).map(String::from).collect())
    };
    let holder = owner.as_ref().map_or(Holder::Maintenance, as_holder);
    // A person's GPUs come with their share of the machine's CPUs and memory.
    let share = |total: u64| {
        if owner.is_some() { total * gpus.len() as u64 / site.node.gpus.len() as u64 } else { 0 }
    };
    let created_at = period.from.min(lab.start.now) - BOOKED_AHEAD;
    Ok(Booking {
        id: BookingId(0),
        series: None,
        name: None,
        note: note.into(),
        account: site.default_account(&holder).into(),
        holder,
        cpus: share(site.node.cpus.into()) as u32,
        memory: Memory(share(site.node.memory.0)),
        created_by: owner.unwrap_or((&lab.people.visitor).into()),
        created_at,
        origin: None,
        period,
        request: BookingRequest {
            gpu_ids: gpus.iter().map(|gpu| gpu.id.clone()).collect(),
            ..BookingRequest::default()
        },
        node: site.node.name.clone(),
        gpus: gpus.iter().map(|gpu| (*gpu).into()).collect(),
        earlier_gpus: Vec::new(),
        displaced: Vec::new(),
        status: BookingStatus::Confirmed,
        slurm_reservation: None,
        exemption: None,
        claimed_at: created_at,
        used: period.from <= lab.start.now,
        revision: 0,
    })
}
