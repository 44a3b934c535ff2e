//! Tracks what is free at which time. Anything that takes resources for a while is a claim on this one
//! timeline.
//!
//! A booking moves its resources out of the common supply and into a pool of its own. Its holder's jobs see
//! both, and draw on the pool first. All other jobs see only the common supply.

use std::collections::BTreeSet;

use model::{Booking, Node, Period, Span, Time, Uid};

use crate::gpu_set::GpuSet;
use crate::resources::Resources;

/// For each pool, whether one user may draw on it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Access(Vec<bool>);

impl Access {
    fn opens(&self, pool: usize) -> bool {
        self.0.get(pool) == Some(&true)
    }
}

/// A stretch of time during which the free resources do not change.
#[derive(Clone)]
struct Slot {
    /// The start of the slot, which lasts until the next one starts.
    at: Time,
    /// What is free for everyone.
    common: Resources,
    /// The CPUs and memory that were claimed beyond the common supply. Holders of bookings lack them too.
    debt: Resources,
    /// What is left of each booking, by its index in [`Timeline::bookings`], in the order of those.
    pools: Vec<(usize, Resources)>,
}

impl Slot {
    /// Returns what is free for a user with this access.
    fn free(&self, access: &Access) -> Resources {
        let own = self.pools.iter().filter(|(pool, _)| access.opens(*pool));
        own.fold(self.common, |free, (_, remaining)| free.with(*remaining)).without(self.debt)
    }

    /// Takes CPUs and memory from the user's pools first, and then from the common supply. GPUs are taken
    /// from wherever they are.
    fn take(&mut self, access: &Access, taken: Resources) {
        let (gpus, mut taken) = taken.split();
        for (_, remaining) in self.pools.iter_mut().filter(|(pool, _)| access.opens(*pool)) {
            let pool = *remaining;
            *remaining = pool.without(taken);
            taken = taken.without(pool);
        }
        for (_, remaining) in &mut self.pools {
            *remaining = remaining.without(gpus);
        }
        self.debt = self.debt.with(taken.without(self.common));
        self.common = self.common.without(taken).without(gpus);
    }
}

/// The free resources of one node, as a step function from the present onwards.
#[derive(Clone)]
pub(crate) struct Timeline<'a> {
    slots: Vec<Slot>,
    /// The bookings in the order in which jobs draw on them. A person's own come before those of groups,
    /// which other people need too.
    bookings: Vec<(&'a Booking, GpuSet)>,
    /// Whether the distant future is left out, so that a job may fit later although it fits nowhere here.
    pub has_horizon: bool,
}

impl<'a> Timeline<'a> {
    /// Returns the timeline of a node that has these bookings and no jobs.
    pub fn new(now: Time, node: &Node, bookings: impl IntoIterator<Item = &'a Booking>) -> Self {
        let mut bookings = Vec::from_iter(bookings.into_iter().filter(|booking| booking.period.until > now));
        bookings.sort_by_key(|booking| booking.holder.person().is_none());
        let edges = bookings.iter().flat_map(|booking| [booking.period.from, booking.period.until]);
        let moments = BTreeSet::from_iter(edges.filter(|at| *at > now && *at != Time::NEVER).chain([now]));
        let common = Resources::all(node);
        let empty_slot = |at| Slot { at, common, debt: Resources::default(), pools: Vec::new() };
        let mut timeline = Self {
            slots: moments.into_iter().map(empty_slot).collect(),
            bookings: Vec::new(),
            has_horizon: false,
        };
        for (pool, booking) in bookings.into_iter().enumerate() {
            let booked = Resources::booked(node, booking);
            let usable = booked.with(Resources::shared_with(node, booking));
            timeline.bookings.push((booking, booked.gpus));
            for slot in timeline.during(booking.period) {
                slot.take(&Access::default(), booked);
                slot.pools.push((pool, usable));
            }
        }
        timeline
    }

    /// Returns the pools that the user may draw on.
    pub fn access(&self, uid: Uid) -> Access {
        Access(self.bookings.iter().map(|(booking, _)| booking.holder.includes(uid)).collect())
    }

    /// Returns the bookings that `access` opens, each with its GPUs.
    pub fn bookings(&self, access: &Access) -> impl Iterator<Item = (&'a Booking, GpuSet)> {
        (0..).zip(&self.bookings).filter(|(pool, _)| access.opens(*pool)).map(|(_, booking)| *booking)
    }

    /// Returns those of [`Self::bookings`] that are under way at this time.
    pub fn bookings_at(&self, at: Time, access: &Access) -> impl Iterator<Item = (&'a Booking, GpuSet)> {
        let pools = self.slots[self.slot(at)].pools.iter();
        pools.filter(|(pool, _)| access.opens(*pool)).map(|(pool, _)| self.bookings[*pool])
    }

    /// Returns the bookings that `access` does not open, each with its GPUs.
    pub fn other_bookings(&self, access: &Access) -> impl Iterator<Item = (&'a Booking, GpuSet)> {
        (0..).zip(&self.bookings).filter(|(pool, _)| !access.opens(*pool)).map(|(_, booking)| *booking)
    }

    /// Returns each moment at which the free resources change, starting with the present.
    pub fn moments(&self) -> impl Iterator<Item = Time> {
        self.slots.iter().map(|slot| slot.at)
    }

    /// Returns what is free at this time for a user with this access.
    pub fn free(&self, at: Time, access: &Access) -> Resources {
        self.slots[self.slot(at)].free(access)
    }

    /// Takes the resources for the period, on behalf of a user with this access.
    pub fn claim(&mut self, period: Period, access: &Access, taken: Resources) {
        for slot in self.during(period) {
            slot.take(access, taken);
        }
    }

    /// Takes away the common supply from this time on, so that only the bookings' pools are left.
    pub fn close_common_supply(&mut self, from: Time) {
        for slot in self.during(Period::onwards(from)) {
            slot.common = Resources::default();
        }
    }

    /// Returns how long from `at` enough stays free, up to `max`, and what stays free for all of that time.
    pub fn lasts(
        &self,
        at: Time,
        max: Span,
        access: &Access,
        enough: impl Fn(Resources) -> bool,
    ) -> (Span, Resources) {
        let mut free = self.free(at, access);
        for slot in self.slots[self.slot(at)..].iter().take_while(|slot| slot.at < at + max) {
            let fewer = free.common(slot.free(access));
            if !enough(fewer) {
                return (slot.at.since(at), free);
            }
            free = fewer;
        }
        (max, free)
    }

    /// Returns the first moment in `period` at which more is claimed than there is, and the excess.
    pub fn overdraft(&self, period: Period) -> Option<(Time, Resources)> {
        let slots = self.slots[self.slot(period.from)..].iter().take_while(|slot| slot.at < period.until);
        slots
            .map(|slot| (slot.at.max(period.from), slot.debt))
            .find(|(_, debt)| *debt != Resources::default())
    }

    /// Returns the index of the slot in which `at` lies. The past counts as now.
    fn slot(&self, at: Time) -> usize {
        self.slots.partition_point(|slot| slot.at <= at).saturating_sub(1)
    }

    /// Returns the slots that cover exactly this period, splitting slots at its ends if need be.
    fn during(&mut self, period: Period) -> &mut [Slot] {
        let first = self.split_at(period.from);
        let end = if period.until == Time::NEVER { self.slots.len() } else { self.split_at(period.until) };
        self.slots.get_mut(first..end).unwrap_or_default()
    }

    /// Returns the index of the slot that starts at `at`, splitting a slot if need be.
    fn split_at(&mut self, at: Time) -> usize {
        let index = self.slot(at);
        if self.slots[index].at >= at {
            return index;
        }
        self.slots.insert(index + 1, Slot { at, ..self.slots[index].clone() });
        index + 1
    }
}
