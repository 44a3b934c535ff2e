//! Handling requests about bookings: finding out who the holder is, and whether the caller may make the
//! booking.

use std::collections::BTreeMap;

use access::{Caller, Permission};
use config::Settings;
use context::repeats::is_same_time;
use context::users::{group_members, unknown_name};
use engine::SyncReason;
use model::text::{PLAIN_NAME_HINT, excerpt, is_plain_name};
use model::{
    Booking, BookingAlternatives, BookingId, BookingRequest, Failure, Holder, Kind, Period, Time, UserRef,
};
use protocol::{BookingBatch, BookingChange, BookingSpec, HolderSpec};
use scheduler::{BookingCalendar, BookingDraft, Snapshot};

use crate::service::BookingService;

const MAX_NOTE_CHARACTERS: usize = 200;
const MAX_ORIGIN_CHARACTERS: usize = 1024;

impl BookingService {
    /// Makes a batch of bookings, and returns a result for each. A series succeeds or fails as a whole.
    /// Maintenance that is on the calendar already is returned as it is.
    pub fn book(
        &self,
        caller: &Caller,
        batch: &BookingBatch,
    ) -> Result<Vec<Result<Booking, Failure>>, Failure> {
        self.check_batch(batch, &self.context.settings())?;
        self.engines.queue.sync(SyncReason::BeforeCheckingRules)?;
        let settings = self.context.settings();
        let actor = UserRef::from(&caller.person()?);
        // Users and groups are looked up first, so that a slow directory holds no lock.
        let drafts = drafts(caller, &actor, batch, &settings);
        let mut repeated = Vec::new();
        let mut results = self.change_bookings(Some(&actor), |bookings, snapshot| {
            let mut trial = bookings.clone();
            let mut results = Vec::<Result<Booking, Failure>>::new();
            for (draft, request) in drafts.into_iter().zip(&batch.bookings) {
                let repeats = match results.last() {
                    Some(Ok(previous)) if batch.is_series => Some(previous.id),
                    _ => None,
                };
                let result = draft.and_then(|draft| {
                    if let Some(window) = same_maintenance(bookings, &draft, snapshot.now()) {
                        repeated.push(window.id);
                        return Ok(window.clone());
                    }
                    let snapshot = for_holder(snapshot, &settings, &draft.holder);
                    with_access_check(&settings, snapshot.now(), &mut trial, |trial| {
                        trial.book(&snapshot, BookingDraft { repeats, ..draft })
                    })
                    .map_err(|failure| caller.redact_conflict(failure))
                });
                match result {
                    Err(failure) if batch.is_series => {
                        return Err(failure.at(snapshot.clock.format_period(request.period)));
                    }
                    result => results.push(result),
                }
            }
            if !batch.dry_run {
                *bookings = trial;
            }
            Ok(results)
        })?;
        if batch.dry_run {
            return Ok(results);
        }

        let wall = settings.wall_clock(self.context.now());
        for booking in results.iter_mut().flatten() {
            self.add_reservation(booking);
            if (batch.force || is_administrative(caller, booking)) && !repeated.contains(&booking.id) {
                let period =
                    [booking.period.from, booking.period.until].map(|at| wall.format_iso(at)).join(" to ");
                let what = format!(
                    "made booking {} for {}: {} on {}, {period}",
                    booking.id,
                    booking.holder,
                    booking.describe_resources(),
                    booking.node
                );
                self.context.audit(&actor.name, what, &booking.note);
            }
        }
        Ok(results)
    }

    /// Returns what the caller could book in place of a booking that is refused.
    pub fn alternatives(&self, caller: &Caller, spec: BookingSpec) -> Result<BookingAlternatives, Failure> {
        let actor = UserRef::from(&caller.person()?);
        let batch = BookingBatch { bookings: vec![spec], ..BookingBatch::default() };
        let settings = self.context.settings();
        let draft = drafts(caller, &actor, &batch, &settings).remove(0)?;
        self.change_bookings(None, |bookings, snapshot| {
            Ok(bookings.alternatives(&for_holder(snapshot, &settings, &draft.holder), draft))
        })
    }

    /// Changes, gives away, releases or reclaims a booking. Returns the bookings that changed, as they now
    /// stand.
    pub fn change_booking(
        &self,
        caller: &Caller,
        id: BookingId,
        change: &BookingChange,
    ) -> Result<Vec<Booking>, Failure> {
        let actor = UserRef::from(&caller.person()?);
        if matches!(change, BookingChange::Change { .. } | BookingChange::Give { .. }) {
            self.engines.queue.sync(SyncReason::BeforeCheckingRules)?;
        }
        let settings = self.context.settings();
        let new_holder = match change {
            BookingChange::Give { to, force } => {
                Some(find_holder(caller, &actor, &HolderSpec::Named(to.clone()), *force, &settings)?)
            }
            _ => None,
        };
        let mut needs_audit = false;
        let mut changed = self.change_bookings(Some(&actor), |bookings, snapshot| {
            let now = snapshot.now();
            let booking = bookings.changeable(id, now)?.clone();
            caller.check(Permission::Amend(&booking, change))?;
            needs_audit = is_administrative(caller, &booking) && !matches!(change, BookingChange::Reclaim);
            let result = match (change.clone(), new_holder) {
                (BookingChange::Change { period, resources, note, force }, _) => {
                    check_not_enlarged(&settings, &booking, period, &resources)?;
                    let resources = checked_request(resources)?;
                    let note = checked_note(note)?;
                    with_access_check(&settings, snapshot.now(), bookings, |bookings| {
                        bookings.change(snapshot, id, period, resources, note, force)
                    })
                }
                (BookingChange::Give { force, .. }, Some(new_holder)) => {
                    // Anyone may give a booking to another person, but only an organiser to a group.
                    if new_holder.person().is_none() {
                        caller.check(Permission::Book(&new_holder))?;
                    }
                    with_access_check(&settings, snapshot.now(), bookings, |bookings| {
                        bookings.give(snapshot, id, new_holder, force)
                    })
                }
                (BookingChange::Release { with_later_repeats: true }, _) if booking.series.is_some() => {
                    return release_rest_of_series(caller, bookings, &booking, now);
                }
                (BookingChange::Release { .. }, _) => bookings.release(id, now),
                _ => bookings.reclaim(id, now),
            };
            Ok(vec![result.map_err(|failure| caller.redact_conflict(failure))?])
        })?;
        for booking in &mut changed {
            self.add_reservation(booking);
        }
        if needs_audit && let Some(Booking { holder, node, .. }) = changed.first() {
            let verb = if matches!(change, BookingChange::Release { .. }) { "released" } else { "changed" };
            let what = match holder {
                Holder::Maintenance => format!("{verb} booking {id}, the maintenance on {node}"),
                _ => format!("{verb} {holder}'s booking {id} on {node}"),
            };
            self.context.audit(&actor.name, what, "");
        }
        Ok(changed)
    }

    /// Refuses a batch that is too long, or any batch at a site where nothing can be booked.
    fn check_batch(&self, batch: &BookingBatch, settings: &Settings) -> Result<(), Failure> {
        if batch.bookings.len() > BookingBatch::MAX_BOOKINGS {
            let message = format!("one request can create at most {} bookings", BookingBatch::MAX_BOOKINGS);
            return Err(Failure::new(Kind::Input, message).hint("split the bookings into several requests"));
        }
        let mut obstacle = self.engines.capabilities().no_bookings;
        // A site that has switched bookings off can still enter maintenance.
        if !batch.bookings.iter().all(|request| matches!(request.holder, HolderSpec::Maintenance)) {
            obstacle = obstacle.or(settings.why_no_bookings.clone());
        }
        match obstacle {
            Some(reason) => Err(Failure::new(Kind::Unsupported, reason)),
            None => Ok(()),
        }
    }

    /// Copies the booking's reservation in the scheduler into `booking`. It is known only after the change is
    /// made.
    fn add_reservation(&self, booking: &mut Booking) {
        let state = self.calendar.current();
        let stored = state
            .bookings()
            .changeable(booking.id, self.context.now())
            .ok()
            .filter(|stored| stored.is_confirmed());
        booking.slurm_reservation = stored.and_then(|stored| stored.slurm_reservation.clone());
    }
}

/// Returns the maintenance window that the draft asks for again, if there is one. It has the same resources
/// and the same reason, and either it covers the draft, or its times were typed in the same way.
fn same_maintenance<'a>(
    bookings: &'a BookingCalendar,
    draft: &BookingDraft,
    now: Time,
) -> Option<&'a Booking> {
    if draft.holder != Holder::Maintenance {
        return None;
    }
    let wanted = draft.period.remaining_from(now);
    let has_same_times = |window: &Booking| {
        let is_same = |time, earlier| is_same_time(time, now, earlier, window.created_at);
        let has_same_start =
            is_same(wanted.from, window.period.from) || (wanted.from <= now && window.is_active(now));
        has_same_start && is_same(wanted.until, window.period.until) && wanted.from < window.period.until
    };
    bookings.confirmed().find(|window| {
        (&window.holder, &window.request, &window.note) == (&draft.holder, &draft.request, &draft.note)
            && !wanted.is_empty()
            && (window.period.covers(wanted) || has_same_times(window))
    })
}

/// Checks each request of a batch, and finds its holder.
fn drafts(
    caller: &Caller,
    actor: &UserRef,
    batch: &BookingBatch,
    settings: &Settings,
) -> Vec<Result<BookingDraft, Failure>> {
    // An imported calendar names the same few people many times, and each lookup may be slow.
    let mut known_holders = BTreeMap::new();
    let draft = |request: &BookingSpec| {
        let holder = known_holders
            .entry(format!("{:?}", request.holder))
            .or_insert_with(|| find_holder(caller, actor, &request.holder, batch.force, settings))
            .clone()?;
        caller.check(Permission::Book(&holder))?;
        let BookingSpec { period, resources, name, note, origin, .. } = request.clone();
        Ok(BookingDraft {
            account: request
                .account
                .as_deref()
                .map(|name| find_account(caller, actor, &holder, name, settings))
                .transpose()?,
            holder,
            created_by: actor.clone(),
            period,
            request: checked_request(resources)?,
            name: name.map(checked_name).transpose()?,
            note: checked_note(note)?,
            origin: origin.map(|origin| origin.chars().take(MAX_ORIGIN_CHARACTERS).collect()),
            repeats: None,
            preferred_node: batch.preferred_node.clone(),
            wait: batch.wait,
            force: batch.force,
        })
    };
    batch.bookings.iter().map(draft).collect()
}

/// Looks up the person or the group that a request names as the holder.
fn find_holder(
    caller: &Caller,
    actor: &UserRef,
    holder_spec: &HolderSpec,
    force: bool,
    settings: &Settings,
) -> Result<Holder, Failure> {
    if force {
        caller.check(Permission::OverrideRules)?;
    }
    let users = &*settings.users;
    let person = |member: UserRef| {
        let mut groups = users.group_names(&member);
        groups.extend(settings.site.accounts_of(&member.name).map(String::from));
        Holder::Person(member, groups)
    };
    let user_named = |name: &str| users.uid_named(name).map(|uid| users.member(uid));
    match holder_spec {
        HolderSpec::Caller => Ok(person(actor.clone())),
        HolderSpec::Maintenance => Ok(Holder::Maintenance),
        HolderSpec::Named(name) => match name.strip_prefix('@') {
            Some(group) => group_members(group, settings)
                .map(|members| Holder::Group(group.into(), members))
                .ok_or_else(|| unknown_name("group or account", group, &users.local_groups())),
            None => {
                user_named(name).map(person).ok_or_else(|| unknown_name("user", name, &users.local_users()))
            }
        },
        HolderSpec::Address { address, or_caller } => {
            match user_named(settings.notices.user_with(address, users)) {
                Some(member) if !users.is_system(member.uid) => Ok(person(member)),
                _ if *or_caller => Ok(person(actor.clone())),
                _ => Err(Failure::new(
                    Kind::Input,
                    format!("no user has the email address {}", excerpt(address)),
                )
                .hint("add --map ADDRESS=USER to give the user name for this email address")),
            }
        }
    }
}

/// Returns the account that a request names. A person's booking is charged to one of that person's accounts,
/// and a group's to one of its organiser's. An administrator can name any account.
fn find_account(
    caller: &Caller,
    actor: &UserRef,
    holder: &Holder,
    name: &str,
    settings: &Settings,
) -> Result<String, Failure> {
    let site = &settings.site;
    if caller.is_administrator && site.account_names().contains(&name) {
        return Ok(name.into());
    }
    if !is_plain_name(name) {
        return Err(Failure::new(Kind::Account, format!("{:?} is not a valid account name", excerpt(name)))
            .hint(PLAIN_NAME_HINT));
    }
    scheduler::resolve_account(site, &holder.person().unwrap_or(actor).name, Some(name))
}

/// Returns whether the caller acts on this booking as an administrator, rather than as its holder.
fn is_administrative(caller: &Caller, booking: &Booking) -> bool {
    caller.is_administrator && !booking.holder.includes(caller.uid)
}

/// Releases a booking and the later bookings of its series, except those that the caller may not release.
fn release_rest_of_series(
    caller: &Caller,
    bookings: &mut BookingCalendar,
    first: &Booking,
    now: Time,
) -> Result<Vec<Booking>, Failure> {
    let release = BookingChange::Release { with_later_repeats: true };
    let ids: Vec<BookingId> = bookings
        .all()
        .filter(|other| other.series == first.series && other.period >= first.period && !other.is_over(now))
        .filter(|other| caller.check(Permission::Amend(other, &release)).is_ok())
        .map(|other| other.id)
        .collect();
    ids.into_iter().map(|id| bookings.release(id, now)).collect()
}

/// Refuses to enlarge a booking at a site that has switched bookings off. Shortening it is still allowed.
fn check_not_enlarged(
    settings: &Settings,
    booking: &Booking,
    period: Period,
    resources: &BookingRequest,
) -> Result<(), Failure> {
    let is_within = booking.period.from <= period.from && period.until <= booking.period.until;
    match &settings.why_no_bookings {
        Some(why)
            if booking.holder != Holder::Maintenance && !(is_within && *resources == booking.request) =>
        {
            Err(Failure::new(Kind::Unsupported, why))
        }
        _ => Ok(()),
    }
}

/// Runs `work`, which makes or changes a booking. If the holder has no access to the booking's machine, it
/// fails and leaves the calendar as it was.
fn with_access_check(
    settings: &Settings,
    now: Time,
    bookings: &mut BookingCalendar,
    work: impl FnOnce(&mut BookingCalendar) -> Result<Booking, Failure>,
) -> Result<Booking, Failure> {
    if settings.people.login_policy.is_open_to_all() {
        return work(bookings);
    }
    let mut trial = bookings.clone();
    let booking = work(&mut trial)?;
    access::check_booking(settings, &booking, now)?;
    *bookings = trial;
    Ok(booking)
}

/// Returns the snapshot in which only the machines that the holder may use are chosen or suggested.
fn for_holder<'a>(snapshot: &Snapshot<'a>, settings: &'a Settings, holder: &Holder) -> Snapshot<'a> {
    Snapshot { allowed_machines: access::allowed_machines(settings, holder), ..snapshot.clone() }
}

/// Checks a booking's name, which must not be mistaken for another booking's number.
fn checked_name(name: String) -> Result<String, Failure> {
    let is_plain = name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if is_plain && name.starts_with(char::is_alphabetic) && !name.starts_with("booking-") {
        Ok(name)
    } else {
        Err(Failure::new(Kind::Input, format!("'{}' is not a valid name for a booking", excerpt(&name))).hint(
            "start with a letter, and use up to 64 letters, digits, dots, dashes and underscores; the name \
             must not start with 'booking-'",
        ))
    }
}

/// Refuses a request that is unreasonably large, since it would be sent with everyone's calendar.
fn checked_request(resources: BookingRequest) -> Result<BookingRequest, Failure> {
    const MAX_BYTES: usize = 8 << 10;
    if serde_json::to_vec(&resources).is_ok_and(|json| json.len() <= MAX_BYTES) {
        Ok(resources)
    } else {
        Err(Failure::new(Kind::Input, "the booking's list of GPUs or GPU types is too long")
            .hint("list each GPU or GPU type only once; run `rota status` to see the GPUs"))
    }
}

/// Refuses a note that is too long, and removes its control characters.
fn checked_note(note: String) -> Result<String, Failure> {
    if note.chars().count() <= MAX_NOTE_CHARACTERS {
        Ok(model::text::printable(&note).into())
    } else {
        Err(Failure::new(
            Kind::Input,
            format!("the note is longer than the limit of {MAX_NOTE_CHARACTERS} characters"),
        ))
    }
}
