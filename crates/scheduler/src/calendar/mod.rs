//! The calendar of bookings, and everything that people and time do to them.
//!
//! Each change is kept until the caller takes it with `take_changes`, to store it and announce it.

mod alternatives;
mod conflict;
mod external;
mod gpu_changes;
mod idleness;
mod maintenance;
mod nodes;
mod rules;
mod waiting_list;

use std::collections::BTreeMap;
use std::sync::Arc;

use model::text::count;
use model::{
    Booking, BookingId, BookingRequest, BookingStatus, Failure, GpuId, GpuRef, Holder, Kind, Partition,
    Period, ResolvedResources, SlurmReservation, Span, Time, UserRef,
};

use self::conflict::Conflict;
use crate::{Budgets, Snapshot};

pub use self::external::reservation_in_the_way;

/// The most bookings that may be confirmed or waiting, and not yet over.
const MAX_BOOKINGS: usize = 5000;
/// How far back a start may lie and still mean "now". It allows for clocks that differ, and for slow typing.
const MAX_START_LAG: Span = Span::minutes(2);

/// A booking as it is requested.
#[derive(Clone, Debug)]
pub struct BookingDraft {
    pub holder: Holder,
    /// The account that pays, or `None` for the holder's default.
    pub account: Option<String>,
    pub created_by: UserRef,
    pub period: Period,
    pub request: BookingRequest,
    pub name: Option<String>,
    pub note: String,
    pub origin: Option<String>,
    /// The earlier booking that this one repeats.
    pub repeats: Option<BookingId>,
    /// The machine that is tried first, if the request names none.
    pub preferred_node: Option<String>,
    /// Whether to join the waiting list if the resources are taken.
    pub wait: bool,
    /// Whether to set the house rules aside, and let maintenance displace other bookings.
    pub force: bool,
}

/// What happened to a booking.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CalendarChangeKind {
    Created,
    Changed,
    Given {
        from: Holder,
    },
    Released,
    /// The booking came off the waiting list.
    Promoted,
    /// The booking's time passed while it was on the waiting list.
    Lapsed,
    /// What the booking waited for came free, but it now breaks a house rule, as this text says.
    PassedOver(String),
    /// The booking was released because its holder never came.
    NoShow,
    /// The booking's machine was retired, and the booking is on another machine or has ended.
    Moved {
        from: String,
    },
    /// These GPUs have left the machine. The booking has others in their place, or has fewer, or is over. For
    /// a booking on the waiting list this list is empty: it requested what the machine no longer has.
    GpusGone(Vec<model::GpuRef>),
    /// The booking was cut short or withdrawn, for maintenance during this period.
    Displaced(Period),
    /// The booking is the part of this earlier booking that comes after new maintenance.
    SplitFrom(BookingId),
    /// The booking has got back time that it had lost to maintenance.
    Restored,
    /// The record changed in a way that nobody needs to hear of.
    Silent,
}

/// A booking as a change left it, and what happened to it.
#[derive(Clone, Debug)]
pub struct CalendarChange {
    pub booking: Booking,
    pub kind: CalendarChangeKind,
}

/// The bookings of all the site's machines.
#[derive(Clone, Debug, Default)]
pub struct BookingCalendar {
    /// The bookings, including those that ended recently, since the house rules look back. Copies of the
    /// calendar share them until one changes, because the daemon copies it for every pass.
    bookings: Arc<BTreeMap<BookingId, Booking>>,
    last_id: BookingId,
    /// For each GPU that is known to be idle, the time since which nobody but a borrower has been on it.
    unused_since: BTreeMap<GpuId, Time>,
    changes: Vec<CalendarChange>,
}

impl BookingCalendar {
    /// The time after its end for which a booking must still be given to [`Self::new`].
    pub const HISTORY: Span = Span::days(15);

    /// Returns a calendar with these bookings. `last_id` is the highest id that was ever given out.
    pub fn new(bookings: Vec<Booking>, last_id: BookingId) -> Self {
        Self {
            bookings: Arc::new(bookings.into_iter().map(|booking| (booking.id, booking)).collect()),
            last_id,
            ..Self::default()
        }
    }

    fn bookings_mut(&mut self) -> &mut BTreeMap<BookingId, Booking> {
        Arc::make_mut(&mut self.bookings)
    }

    pub fn all(&self) -> impl Iterator<Item = &Booking> {
        self.bookings.values()
    }

    pub fn confirmed(&self) -> impl Iterator<Item = &Booking> {
        self.all().filter(|booking| booking.is_confirmed())
    }

    /// Returns the site's budgets, on which these bookings and the snapshot's jobs draw.
    pub fn budgets<'a>(&'a self, snapshot: &'a Snapshot<'a>) -> Budgets<'a> {
        Budgets::new(snapshot, &self.bookings)
    }

    /// Returns the changes that have not been taken yet.
    pub fn changes(&self) -> &[CalendarChange] {
        &self.changes
    }

    pub fn take_changes(&mut self) -> Vec<CalendarChange> {
        std::mem::take(&mut self.changes)
    }

    /// Returns the booking, unless it does not exist or is over.
    pub fn changeable(&self, id: BookingId, now: Time) -> Result<&Booking, Failure> {
        let refuse = |message| {
            Failure::new(Kind::NoSuchBooking, message).hint("run `rota bookings` to list the bookings")
        };
        match self.bookings.get(&id).filter(|booking| !booking.is_over(now)) {
            Some(booking) => Ok(booking),
            None if id.0 > 0 && id <= self.last_id => Err(refuse(format!("booking {id} has ended"))),
            None => Err(refuse(format!("there is no booking {id}"))),
        }
    }

    /// Makes a booking, or puts it on the waiting list if it is taken and the draft allows that.
    pub fn book(&mut self, snapshot: &Snapshot, draft: BookingDraft) -> Result<Booking, Failure> {
        self.check_capacity(&draft, snapshot.now())?;
        let mut booking = self.new_booking(snapshot, draft.clone())?;
        match self.confirm_on_any_node(snapshot, &mut booking, draft.force) {
            Ok(()) => {}
            Err(Refusal::Conflict(_)) if draft.wait && booking.holder != Holder::Maintenance => {
                booking.status = BookingStatus::Waiting;
                booking.gpus = Vec::new();
                self.check_can_wait(snapshot, &booking)?;
            }
            Err(refusal) => return Err(self.explain(snapshot, &booking, refusal, true)),
        }
        self.last_id = booking.id;
        if let Some(first) =
            booking.series.and_then(|id| self.bookings.get(&id)).filter(|first| first.series.is_none())
        {
            self.put(Booking { series: booking.series, ..first.clone() }, CalendarChangeKind::Silent);
        }
        Ok(self.save(snapshot, booking, CalendarChangeKind::Created))
    }

    /// Returns the record for a draft, which has yet to be confirmed.
    fn new_booking(&self, snapshot: &Snapshot, draft: BookingDraft) -> Result<Booking, Failure> {
        let now = snapshot.now();
        let earlier = draft.repeats.and_then(|id| self.bookings.get(&id));
        let preferred = draft.preferred_node.and_then(|name| snapshot.site.find_node(&name).ok());
        Ok(Booking {
            id: BookingId(self.last_id.0 + 1),
            series: earlier.map(|earlier| earlier.series.unwrap_or(earlier.id)),
            name: draft.name,
            note: draft.note,
            account: draft.account.unwrap_or_else(|| snapshot.site.default_account(&draft.holder).into()),
            holder: draft.holder,
            created_by: draft.created_by,
            created_at: now,
            origin: draft.origin,
            period: checked_period(draft.period, None, snapshot)?,
            request: draft.request,
            // A repeat keeps its machine and its GPUs if it can.
            node: earlier.map_or(&preferred.unwrap_or(snapshot.node).name, |earlier| &earlier.node).clone(),
            gpus: earlier.map(|earlier| earlier.gpus.clone()).unwrap_or_default(),
            cpus: 0,
            memory: model::Memory(0),
            status: BookingStatus::Confirmed,
            slurm_reservation: None,
            exemption: None,
            claimed_at: now,
            used: false,
            revision: 0,
            earlier_gpus: Vec::new(),
            displaced: Vec::new(),
        })
    }

    /// Changes a booking's period, request and note. A booking that is under way keeps its start and its
    /// GPUs.
    pub fn change(
        &mut self,
        snapshot: &Snapshot,
        id: BookingId,
        period: Period,
        request: BookingRequest,
        note: String,
        force: bool,
    ) -> Result<Booking, Failure> {
        let old = self.changeable(id, snapshot.now())?.clone();
        let under_way = old.is_active(snapshot.now());
        let period = checked_period(period, Some(old.period.from), snapshot)?;
        if under_way && (period.from != old.period.from || request != old.request) {
            let message = format!("booking {id} has started, so you can change only its end and its note");
            return Err(Failure::new(Kind::Input, message)
                .hint("to change anything else, end this booking and create a new booking"));
        }
        let mut booking = Booking { period, request, note, ..old.clone() };
        // Taking less is never refused, whatever has happened since the booking was made.
        if booking.request != old.request || !old.period.covers(period) {
            match self.confirm_on_any_node(snapshot, &mut booking, force) {
                Ok(()) => booking.status = BookingStatus::Confirmed,
                Err(Refusal::Conflict(_)) if old.status == BookingStatus::Waiting => {
                    self.check_can_wait(snapshot, &booking)?;
                }
                Err(refusal) => return Err(self.explain(snapshot, &booking, refusal, false)),
            }
        }
        Ok(self.save(snapshot, booking, CalendarChangeKind::Changed))
    }

    /// Gives a confirmed booking to another holder, who is held to the house rules. The time that has passed
    /// stays with the old holder, as a booking that is over.
    pub fn give(
        &mut self,
        snapshot: &Snapshot,
        id: BookingId,
        to: Holder,
        force: bool,
    ) -> Result<Booking, Failure> {
        let old = self.changeable(id, snapshot.now())?.clone();
        if old.holder == Holder::Maintenance {
            let message = format!("booking {id} can't be given away, because it is planned maintenance");
            return Err(Failure::new(Kind::Input, message));
        }
        if old.status == BookingStatus::Waiting {
            let message =
                format!("booking {id} can't be given away, because it is still on the waiting list");
            return Err(Failure::new(Kind::Input, message).hint("wait until the booking is confirmed"));
        }
        let mut request = old.request.clone();
        if !old.takes_whole_node(snapshot.site.node_named(&old.node)) {
            request.gpu_ids = old.gpus.iter().map(|gpu| gpu.id.clone()).collect();
            request.gpus.clear();
        }
        let now = snapshot.now();
        let has_past = now.since(old.period.from) > MAX_START_LAG;
        let period = if has_past { old.period.remaining_from(now.floor(Span::SECOND)) } else { old.period };
        let account = snapshot.site.default_account(&to).into();
        let mut booking =
            Booking { holder: to, account, period, request, claimed_at: now, used: false, ..old.clone() };
        self.confirm(&snapshot.on_node(snapshot.site.node_named(&booking.node)), &mut booking, force)
            .map_err(|refusal| self.explain(snapshot, &booking, refusal, false))?;
        if has_past {
            self.put_part(&old, Period { until: period.from, ..old.period }, CalendarChangeKind::Silent);
        }
        Ok(self.save(snapshot, booking, CalendarChangeKind::Given { from: old.holder }))
    }

    /// Ends a booking now, or withdraws it if it has not begun.
    pub fn release(&mut self, id: BookingId, now: Time) -> Result<Booking, Failure> {
        let booking = ended(self.changeable(id, now)?.clone(), now);
        Ok(self.put(booking, CalendarChangeKind::Released))
    }

    /// Ends any loan of the booking's GPUs. They are not lent again until they have been idle for long
    /// enough.
    pub fn reclaim(&mut self, id: BookingId, now: Time) -> Result<Booking, Failure> {
        let booking = self.changeable(id, now)?;
        if !booking.is_active(now) {
            return Err(Failure::new(
                Kind::Input,
                format!(
                    "booking {id} has not started, so there is nothing to take back: no job has borrowed its \
                     GPUs"
                ),
            ));
        }
        Ok(self.put(Booking { claimed_at: now, used: true, ..booking.clone() }, CalendarChangeKind::Silent))
    }

    /// Records the reservation that Slurm holds for the booking.
    pub fn set_slurm_reservation(&mut self, id: BookingId, reservation: Option<SlurmReservation>) {
        if let Some(booking) =
            self.bookings.get(&id).filter(|booking| booking.slurm_reservation != reservation)
        {
            self.put(
                Booking { slurm_reservation: reservation, ..booking.clone() },
                CalendarChangeKind::Silent,
            );
        }
    }

    /// Updates the members in the group's bookings that are not over.
    pub fn update_group(&mut self, group: &str, members: &[UserRef], now: Time) {
        let is_stale = |booking: &&Booking| {
            matches!(&booking.holder, Holder::Group(name, own) if name == group && own != members)
                && !booking.is_over(now)
        };
        for booking in self.all().filter(is_stale).cloned().collect::<Vec<_>>() {
            self.put(
                Booking { holder: Holder::Group(group.into(), members.into()), ..booking },
                CalendarChangeKind::Silent,
            );
        }
    }

    /// Checks the house rules and Slurm's rules, and finds the booking its GPUs on the snapshot's machine.
    fn confirm(&self, snapshot: &Snapshot, booking: &mut Booking, force: bool) -> Result<(), Refusal> {
        booking.exemption = rules::exemption(snapshot, booking, force);
        let node = snapshot.node;
        let unplaced = Booking { gpus: Vec::new(), ..booking.clone() };
        self.check_external_rules(snapshot, node, &unplaced).map_err(Refusal::Rule)?;
        external::check_reservations(snapshot, booking).map_err(Refusal::Conflict)?;
        if !booking.takes_whole_node(node) {
            booking.gpus = self.find_gpus(snapshot, booking, force)?;
            return Ok(());
        }
        let asks_for_all = booking.holder == Holder::Maintenance && booking.request.gpu_count() == 0;
        let why = |message: String| match asks_for_all {
            true => message,
            false => format!("{message}; Slurm here can reserve only the whole of {}", node.name),
        };
        match self.find_gpus(snapshot, &external::as_whole_node(booking, node), force) {
            Ok(gpus) => booking.gpus = gpus,
            Err(Refusal::Rule(failure)) => {
                return Err(Refusal::Rule(Failure { message: why(failure.message), ..failure }));
            }
            Err(Refusal::Conflict(conflict)) => {
                return Err(Refusal::Conflict(Conflict {
                    message: why(conflict.message),
                    is_about_share: false,
                }));
            }
            Err(refusal) => return Err(refusal),
        }
        Ok(())
    }

    /// Returns the GPUs that the booking may have on the snapshot's machine.
    fn find_gpus(&self, snapshot: &Snapshot, booking: &Booking, force: bool) -> Result<Vec<GpuRef>, Refusal> {
        let unplaced = Booking { gpus: Vec::new(), ..booking.clone() };
        self.check_rules(snapshot, &unplaced).map_err(Refusal::Rule)?;
        self.budgets(snapshot).check_booking(&unplaced).map_err(Refusal::Rule)?;
        let gpus = match booking.holder {
            Holder::Maintenance if force => conflict::named_gpus(snapshot, booking).refs(snapshot.node),
            _ => self.place(snapshot, booking).map_err(Refusal::Conflict)?,
        };
        // Slurm's limits on a type of GPU can be checked only now.
        let placed = Booking { gpus, ..unplaced };
        self.check_external_rules(snapshot, snapshot.node, &placed).map_err(Refusal::Rule)?;
        Ok(placed.gpus)
    }

    /// Saves the booking. If it is maintenance, the time that it overlaps is first cut out of other bookings.
    fn save(&mut self, snapshot: &Snapshot, mut booking: Booking, kind: CalendarChangeKind) -> Booking {
        if booking.holder == Holder::Maintenance {
            self.displace_others(&mut booking, snapshot.now());
        }
        self.put(booking, kind)
    }

    /// Puts a part of the booking's time in the calendar, as a booking of its own, and returns its id.
    fn put_part(&mut self, whole: &Booking, period: Period, kind: CalendarChangeKind) -> BookingId {
        self.last_id = BookingId(self.last_id.0 + 1);
        let part =
            Booking { id: self.last_id, period, origin: None, slurm_reservation: None, ..whole.clone() };
        self.put(part, kind).id
    }

    /// Puts the booking in the calendar, and notes the change.
    fn put(&mut self, mut booking: Booking, kind: CalendarChangeKind) -> Booking {
        if !matches!(kind, CalendarChangeKind::Created | CalendarChangeKind::Silent) {
            booking.revision += 1;
        }
        self.bookings_mut().insert(booking.id, booking.clone());
        self.changes.push(CalendarChange { booking: booking.clone(), kind });
        booking
    }

    /// Refuses a booking that was imported before, or that would overfill the calendar.
    fn check_capacity(&self, draft: &BookingDraft, now: Time) -> Result<(), Failure> {
        let live = || self.all().filter(|booking| !booking.is_over(now));
        if let Some(imported) =
            live().find(|booking| draft.origin.is_some() && booking.origin == draft.origin)
        {
            return Err(Failure::new(
                Kind::AlreadyEnded,
                format!("this event was already imported, as booking {}", imported.id),
            ));
        }
        let own = live().filter(|booking| booking.created_by.uid == draft.created_by.uid).count();
        if live().count() >= MAX_BOOKINGS {
            let message = format!(
                "the calendar can contain at most {} that have not ended, and it is full",
                count(MAX_BOOKINGS, "booking")
            );
            return Err(Failure::new(Kind::Input, message)
                .hint("cancel some of your bookings, or ask an administrator"));
        }
        // This keeps any one person from filling the calendar.
        if own >= MAX_BOOKINGS / 5 && !draft.force {
            let message = format!(
                "one person can create at most {} that have not ended, and you have reached this limit",
                count(MAX_BOOKINGS / 5, "booking")
            );
            return Err(
                Failure::new(Kind::Input, message).hint("to cancel a booking, run `rota bookings release`")
            );
        }
        Ok(())
    }
}

/// Why a booking was not confirmed. The later variants are nearer misses.
enum Refusal {
    /// The machine does not have what the booking requests.
    Size(Failure),
    Rule(Failure),
    Conflict(Conflict),
}

/// Returns the booking as it is if it ends now: shortened if it has begun, and otherwise withdrawn.
fn ended(booking: Booking, now: Time) -> Booking {
    let period = Period { until: now.floor(Span::SECOND), ..booking.period };
    if booking.is_confirmed() && !period.is_empty() {
        Booking { period, ..booking }
    } else {
        Booking { status: BookingStatus::Withdrawn, ..booking }
    }
}

/// Checks a requested period, and rounds it to whole seconds so that what is shown can be typed back. A start
/// in the past is accepted only if it is `kept`, the booking's present start.
fn checked_period(requested: Period, kept: Option<Time>, snapshot: &Snapshot) -> Result<Period, Failure> {
    let clock = &snapshot.clock;
    let now = snapshot.now();
    let refuse = |message: String| Err(Failure::new(Kind::Input, message));
    let from =
        kept.filter(|kept| *kept == requested.from).unwrap_or(requested.from.max(now)).floor(Span::SECOND);
    let period = Period { from, until: requested.until.floor(Span::SECOND) };
    if requested.is_empty() {
        refuse(format!("the booking's end, {}, is not after its start", clock.format_time(requested.until)))
    } else if period.remaining_from(now).is_empty() {
        refuse(format!("the booking's end, {}, is in the past", clock.format_time(requested.until)))
    } else if from > requested.from + MAX_START_LAG {
        refuse(format!("the booking's start, {}, is in the past", clock.format_time(requested.from)))
    } else if period.length() > Span::LONGEST_JOB || period.from > now + Span::days(3650) {
        refuse(format!("a booking can last at most {}, and must start within ten years", Span::LONGEST_JOB))
    } else {
        Ok(period)
    }
}

/// Fills in the booking's CPUs and memory, and refuses what the machine does not have.
fn fill_in_cpus_and_memory(booking: &mut Booking, snapshot: &Snapshot) -> Result<(), Failure> {
    let node = snapshot.node;
    let takes_whole_node = booking.takes_whole_node(node);
    let request = &mut booking.request;
    request.gpu_ids.sort();
    request.gpu_ids.dedup();
    request.gpus.retain(|need| need.count > 0);
    let refuse = |message: String| Err(Failure::new(Kind::Resources, message));
    if let Some(id) = request.gpu_ids.iter().find(|id| node.gpu(id).is_none()) {
        return refuse(format!("{} has no GPU {}", node.name, model::text::excerpt(&id.0)));
    }
    if !request.gpu_ids.is_empty() && !request.gpus.is_empty() {
        return refuse("name either specific GPUs or a GPU type for a booking, not both".into());
    }
    crate::admission::check_gpus(
        node,
        &Partition::named(""),
        &ResolvedResources { gpus: request.gpus.clone(), ..ResolvedResources::default() },
    )?;
    (booking.cpus, booking.memory) = match (&booking.holder, request.gpu_count()) {
        (Holder::Maintenance, 0) => (node.cpus, node.memory),
        // A GPU that is under maintenance leaves its share to the others.
        (Holder::Maintenance, _) => (0, model::Memory(0)),
        (_, 0) => {
            let cpus = request.cpus.unwrap_or(1).max(1);
            let share = node.memory.0.saturating_mul(cpus.into()) / u64::from(node.cpus.max(1));
            (cpus, request.memory.unwrap_or(model::Memory(share)))
        }
        (holder, gpus) => {
            // Each member who can have a shard needs a CPU to go with it.
            let shards =
                node.gpus.iter().map(|gpu| u32::from(gpu.shards)).max().unwrap_or(0).saturating_mul(gpus);
            let (cpus, memory) = node.share_for_gpus(gpus);
            let members_with_shards = shards.min(holder.members().len() as u32).min(node.cpus);
            (request.cpus.unwrap_or(cpus.max(members_with_shards)), request.memory.unwrap_or(memory))
        }
    };
    if booking.cpus > node.cpus {
        refuse(format!("you asked for {} CPUs, but {} has {}", booking.cpus, node.name, node.cpus))
    } else if booking.memory > node.memory {
        refuse(format!("you asked for {} of memory, but {} has {}", booking.memory, node.name, node.memory))
    } else {
        if takes_whole_node {
            (booking.cpus, booking.memory) = (node.cpus, node.memory);
        }
        Ok(())
    }
}
