//! Words the refusal of a booking, with the nearest alternative that could be booked.

use model::text::join;
use model::{
    Booking, BookingAlternatives, BookingRequest, Failure, GpuRequirement, Holder, Kind, Period, Span,
};

use super::{BookingCalendar, BookingDraft, Refusal};
use crate::Snapshot;

/// The most other start times that are tried, nearest first.
const MAX_TRIES: usize = 200;
/// With more machines than this, other start times are tried only on the booking's own machine.
const FEW_MACHINES: usize = 16;

impl BookingCalendar {
    /// Turns a refusal into a failure with hints. `is_new` is false if the booking is being changed or given
    /// away, and then no alternatives are offered.
    pub(super) fn explain(
        &self,
        snapshot: &Snapshot,
        booking: &Booking,
        refusal: Refusal,
        is_new: bool,
    ) -> Failure {
        let snapshot = &snapshot.on_node(snapshot.site.node_named(&booking.node));
        let slot_hint = || {
            let period = self.nearest_slot(snapshot, booking)?;
            let clock = &snapshot.clock;
            let flags = format!(
                "--from {} --until {}",
                clock.format_iso(period.from),
                clock.format_iso(period.until)
            );
            Some(format!("the nearest free time is {} ({flags})", clock.format_period(period)))
        };
        let (failure, hints) = match refusal {
            Refusal::Size(failure) => return failure,
            Refusal::Rule(failure) => (failure, if is_new { vec![slot_hint()] } else { Vec::new() }),
            Refusal::Conflict(conflict) => {
                let flags_hint = match booking.holder {
                    Holder::Maintenance => {
                        "add --force to shorten the bookings and leave running jobs alone, or --drain to \
                         also wait for those jobs to end"
                    }
                    _ if conflict.is_about_share => {
                        "ask for less with --cpus and --mem, or add --wait to join the waiting list"
                    }
                    _ => "add --wait to join the waiting list",
                };
                let hints = if is_new {
                    vec![self.other_gpus_hint(snapshot, booking), slot_hint(), Some(flags_hint.into())]
                } else {
                    Vec::new()
                };
                let prefix = if snapshot.site.has_many_nodes() {
                    format!("on {}, ", booking.node)
                } else {
                    String::new()
                };
                (Failure::new(Kind::Conflict, prefix + &conflict.message), hints)
            }
        };
        Failure {
            hint: Some(join(hints.into_iter().flatten(), "\n")).filter(|hint| !hint.is_empty()),
            ..failure
        }
    }

    /// Returns what could be booked in place of a draft that is refused.
    pub fn alternatives(&self, snapshot: &Snapshot, draft: BookingDraft) -> BookingAlternatives {
        let Ok(mut booking) = self.new_booking(snapshot, draft) else {
            return BookingAlternatives::default();
        };
        let Err(Refusal::Conflict(_) | Refusal::Rule(_)) =
            self.confirm_on_any_node(snapshot, &mut booking, false)
        else {
            return BookingAlternatives::default();
        };
        let snapshot = &snapshot.on_node(snapshot.site.node_named(&booking.node));
        BookingAlternatives {
            other_gpus: self.on_other_gpus(snapshot, &booking).map(|other| other.gpus).unwrap_or_default(),
            nearest_slot: self.nearest_slot(snapshot, &booking),
        }
    }

    /// Returns a hint that names GPUs that are free at the same time.
    fn other_gpus_hint(&self, snapshot: &Snapshot, booking: &Booking) -> Option<String> {
        let other = self.on_other_gpus(snapshot, booking)?;
        if other.takes_whole_node(snapshot.site.node_named(&other.node)) {
            return Some(format!("{0} is free at that time (--node {0})", other.node));
        }
        let flags = join(other.gpus.iter().map(|gpu| format!("--gpu {}:{}", other.node, gpu.index)), " ");
        let verb = if other.gpus.len() == 1 { "is" } else { "are" };
        let runs_jobs = snapshot.site.runs_jobs_on(snapshot.site.node_named(&other.node));
        let catch = if runs_jobs { "" } else { ", but only for SSH sessions, because no jobs run there" };
        Some(format!("{} {verb} free at that time ({flags}){catch}", other.describe_resources()))
    }

    /// Returns the booking on GPUs that are free at the same time, of the same type if possible.
    fn on_other_gpus(&self, snapshot: &Snapshot, booking: &Booking) -> Option<Booking> {
        let node = snapshot.node;
        let kinds =
            booking.request.gpu_ids.iter().filter_map(|id| Some(node.gpu(id)?.kind.clone())).collect();
        let count = booking.request.gpu_count();
        if count == 0 || booking.holder == Holder::Maintenance {
            return None;
        }
        [kinds, Vec::new()].into_iter().find_map(|kinds| {
            let gpus = vec![GpuRequirement { count, kinds, min_memory: None }];
            let mut other = Booking {
                request: BookingRequest { gpu_ids: Vec::new(), gpus, node: None, ..booking.request },
                ..booking.clone()
            };
            self.confirm_on_any_node(snapshot, &mut other, false).ok()?;
            is_in_service(snapshot, &other).then_some(other)
        })
    }

    /// Returns the period nearest to the requested one for which the booking would be confirmed.
    fn nearest_slot(&self, snapshot: &Snapshot, booking: &Booking) -> Option<Period> {
        let rules = &snapshot.site.rules;
        let clock = &snapshot.clock;
        let requested = booking.period;
        let length = requested.length();
        let now = snapshot.now();
        let unit = if length < Span::minutes(10) { Span::SECOND } else { Span::minutes(1) };
        let taken = self
            .confirmed()
            .map(|other| other.period)
            .chain(
                snapshot
                    .site
                    .reservations
                    .iter()
                    .flat_map(|reservation| reservation.periods_in(requested, clock).take(MAX_TRIES)),
            )
            .chain(snapshot.non_borrowers().map(|job| snapshot.occupied_period(job)));
        // Trying every machine at every start would take too long where there are many.
        let tries_every_node = snapshot.site.nodes().count() <= FEW_MACHINES;
        let pause = if rules.allows_consecutive { Span::ZERO } else { model::HouseRules::MIN_GAP };
        let around = taken.flat_map(|period| {
            [period.until.ceil(unit), (period.until + pause).ceil(unit), period.from - length]
        });
        let blocks = rules.blocks_from(requested.from, clock).take(MAX_TRIES).map(|block| block.from);
        let mut starts: Vec<_> =
            around.chain(blocks).chain([requested.from]).filter(|at| *at + Span::SECOND > now).collect();
        starts.sort_by_key(|at| (at.since(requested.from).max(requested.from.since(*at)), *at));
        starts.dedup();
        // Whoever requests a block up to its end is offered whole blocks.
        let wants_whole_blocks =
            rules.block_at(requested.from, clock).is_some_and(|block| block.until <= requested.until);
        starts.into_iter().take(MAX_TRIES).find_map(|from| {
            let until = match rules.block_at(from, clock) {
                Some(block) if wants_whole_blocks => block.until,
                _ => from + length,
            };
            let mut other = Booking { period: Period { from, until }, ..booking.clone() };
            let found = if tries_every_node {
                self.confirm_on_any_node(snapshot, &mut other, false)
            } else {
                self.confirm(snapshot, &mut other, false)
            };
            (found.is_ok() && is_in_service(snapshot, &other)).then_some(other.period)
        })
    }
}

/// Returns whether all the booking's GPUs are in service now. A GPU that is out of service is never offered
/// as an alternative, because nobody knows when it will be back.
fn is_in_service(snapshot: &Snapshot, booking: &Booking) -> bool {
    booking.gpus.iter().all(|gpu| snapshot.outage_of(&gpu.id).is_none())
}
