//! Checks a booking against the house rules.

use model::text::count;
use model::{
    Booking, Exemption, Failure, Holder, HouseRule, HouseRules, KeptGpus, Kind, Memory, Period, Span,
};

use super::BookingCalendar;
use crate::Snapshot;
use crate::gpu_set::GpuSet;

/// A booking that was over within this time does not bar the slot next to it. It was most likely a mistake.
const BRIEF_BOOKING: Span = Span::minutes(15);

/// Returns why the house rules do not count the booking, if they do not. Maintenance is exempt because only
/// those whom the site trusts can book it.
pub(super) fn exemption(snapshot: &Snapshot, booking: &Booking, force: bool) -> Option<Exemption> {
    let clock = &snapshot.clock;
    let today = snapshot.clock.today();
    let is_today =
        Period { from: clock.midnight(today, 0), until: clock.midnight(today, 1) }.covers(booking.period);
    if force || booking.holder == Holder::Maintenance {
        Some(Exemption::Granted)
    } else {
        (snapshot.site.rules.same_day_exempt && is_today).then_some(Exemption::SameDay)
    }
}

impl BookingCalendar {
    /// Returns the GPUs that are not kept for people other than the booking's holder.
    pub(super) fn permitted(&self, snapshot: &Snapshot, booking: &Booking) -> GpuSet {
        GpuSet::of(snapshot.node, |gpu| {
            let mut holders =
                snapshot.site.rules.restrictions_on(gpu).flat_map(|kept| &kept.holders).peekable();
            booking.exemption == Some(Exemption::Granted)
                || holders.peek().is_none()
                || holders.any(|name| booking.holder.is_named_by(name))
        })
    }

    /// Fails if the booking breaks a house rule. Only the rule on kept GPUs applies to a group's booking or
    /// an exempt one.
    pub(super) fn check_rules(&self, snapshot: &Snapshot, booking: &Booking) -> Result<(), Failure> {
        let rules = &snapshot.site.rules;
        let all_rules_apply = booking.exemption.is_none() && booking.holder.person().is_some();
        let own: Vec<&Booking> = self
            .confirmed()
            .filter(|other| other.id != booking.id && other.exemption.is_none())
            .filter(|other| other.holder.person().is_some_and(|holder| booking.holder.includes(holder.uid)))
            .collect();
        // Restrictions come first, since it would not help to ask for less or for another time.
        let (restrictions, others): (Vec<_>, Vec<_>) =
            rules.in_force().into_iter().partition(|rule| matches!(rule, HouseRule::Kept(_)));
        for rule in restrictions.into_iter().chain(others.into_iter().filter(|_| all_rules_apply)) {
            if let Some(how) = self.violation(snapshot, booking, &own, rule) {
                let message = format!("{how}, which breaks the booking rule \"{}\"", rules.describe(rule));
                return Err(Failure::new(Kind::HouseRule, message));
            }
        }
        Ok(())
    }

    /// Says how the booking breaks the rule, if it does. `own` are the holder's other bookings.
    fn violation(
        &self,
        snapshot: &Snapshot,
        booking: &Booking,
        own: &[&Booking],
        rule: HouseRule,
    ) -> Option<String> {
        let rules = &snapshot.site.rules;
        let clock = &snapshot.clock;
        let period = booking.period;
        let holder = &booking.holder;
        let at_once =
            |time| own.iter().copied().filter(move |other| other.period.contains(time)).chain([booking]);
        // What the holder has at one time can rise only where a booking begins.
        let coming = period.remaining_from(snapshot.now());
        let mut rises =
            own.iter().map(|other| other.period.from).filter(|at| coming.contains(*at)).chain([coming.from]);
        let gpus = Booking::gpu_count;
        match rule {
            HouseRule::Blocks => match rules.block_at(period.from, clock) {
                None => Some(format!("{} is not in any time block", clock.format_time(period.from))),
                Some(block) => (!block.covers(period)).then(|| {
                    format!(
                        "the booking goes past the end of its time block ({})",
                        clock.format_period(block)
                    )
                }),
            },
            HouseRule::Gpus => rises.find_map(|at| {
                let held: u32 = at_once(at).map(gpus).sum();
                (gpus(booking) > 0 && held > rules.gpus_per_person).then(|| {
                    format!(
                        "{holder}'s bookings would have {} in total at {}",
                        count(held, "GPU"),
                        clock.format_time(at)
                    )
                })
            }),
            HouseRule::CpusAndMemory => rises.find_map(|at| {
                let cpus: u32 = at_once(at).map(|other| other.cpus).sum();
                let memory = at_once(at).fold(Memory(0), |sum, other| sum + other.memory);
                (cpus > rules.cpus_per_person || memory > rules.memory_per_person).then(|| {
                    format!(
                        "{holder}'s bookings would have {} and {memory} of memory in total at {}",
                        count(cpus, "CPU"),
                        clock.format_time(at)
                    )
                })
            }),
            HouseRule::NotConsecutive => {
                let was_brief =
                    |other: &Booking| other.is_over(snapshot.now()) && other.period.length() < BRIEF_BOOKING;
                let neighbour = own
                    .iter()
                    .find(|other| !was_brief(other) && are_consecutive(snapshot, period, other.period))?;
                Some(format!(
                    "the booking is directly before or after {holder}'s other booking, {} (booking {})",
                    clock.format_period(neighbour.period),
                    neighbour.id
                ))
            }
            // A weekend is two days even when the clock goes back in it.
            HouseRule::MaxLength(max) => (period.length().min(clock.length(period)) > max)
                .then(|| format!("the booking lasts {}", period.length())),
            HouseRule::MaxAhead(max) => (period.from > snapshot.now() + max)
                .then(|| format!("the booking starts in {}", period.from.since(snapshot.now()).roughly())),
            HouseRule::MaxGpuTime(max) => {
                let time = |other: &Booking| {
                    clock.length(other.period.remaining_from(snapshot.now())).0
                        * u64::from(gpus(other).max(1))
                };
                let total = Span(own.iter().copied().chain([booking]).map(time).sum());
                (total > max).then(|| format!("{holder}'s bookings would add up to {}", total.roughly()))
            }
            HouseRule::Kept(kept) if kept.is_whole_machine && gpus(booking) == 0 => {
                let node = snapshot.node;
                let is_here =
                    |kept: &&KeptGpus| kept.node.as_ref().unwrap_or(&snapshot.site.node.name) == &node.name;
                let mut allowed = rules.kept.iter().filter(is_here).flat_map(|kept| &kept.holders);
                let is_allowed = booking.exemption == Some(Exemption::Granted)
                    || allowed.any(|name| holder.is_named_by(name));
                (is_here(&kept) && !is_allowed).then(|| format!("the booking is on {}", node.name))
            }
            HouseRule::Kept(kept) => {
                let node = snapshot.node;
                let permitted = self.permitted(snapshot, booking);
                let barred =
                    || node.gpus.iter().filter(|gpu| kept.has(gpu) && !permitted.contains(gpu.index));
                let lacks = |need: &model::GpuRequirement| {
                    (GpuSet::of(node, |gpu| need.accepts(gpu)) & permitted).len() < need.count
                        && barred().any(|gpu| need.accepts(gpu))
                };
                (barred().any(|gpu| booking.request.gpu_ids.contains(&gpu.id))
                    || booking.request.gpus.iter().any(lacks))
                .then(|| "the booking needs a restricted GPU".to_string())
            }
            HouseRule::SameDay => None,
        }
    }
}

/// Returns whether two periods are consecutive slots: in neighbouring blocks, or without blocks less than the
/// minimum gap apart.
fn are_consecutive(snapshot: &Snapshot, a: Period, b: Period) -> bool {
    let rules = &snapshot.site.rules;
    let first = a.min(b);
    let second = a.max(b);
    if rules.blocks.is_empty() {
        return !first.overlaps(second) && second.from < first.until + HouseRules::MIN_GAP;
    }
    let mut blocks =
        rules.blocks_from(first.from, &snapshot.clock).skip_while(|block| block.until <= first.from);
    blocks.nth(1).is_some_and(|next| next.contains(second.from))
}
