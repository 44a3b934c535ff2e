//! The calendar's contents, and how a copy of them is edited and stored.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use config::Settings;
use context::notices::{everyone, post};
use model::{Backend, BookingId, Job, Node, Outage, Time, UserRef};
use scheduler::{BookingCalendar, ExternalRules, GpuObservation, Ledger, Snapshot, reservation_in_the_way};
use store::{Store, StoreResult};

use crate::notices;

/// What the booking rules need to know besides the calendar: the settings, the time and the jobs.
pub struct Workload<'a> {
    pub settings: &'a Settings,
    pub now: Time,
    /// The running jobs of all machines.
    pub running: Vec<&'a Job>,
    /// The waiting jobs that the scheduler would look at next. It is empty if the engine doesn't plan its
    /// queue.
    pub waiting: Vec<&'a Job>,
    pub ledger: &'a Ledger,
}

impl<'a> Workload<'a> {
    /// Returns a workload with no jobs, for a decision that depends only on the calendar.
    pub fn without_jobs(settings: &'a Settings, now: Time, ledger: &'a Ledger) -> Self {
        Self { settings, now, running: Vec::new(), waiting: Vec::new(), ledger }
    }
}

/// The bookings, the outages, and what the guard last saw on the GPUs.
///
/// A copy is cheap, and editing it affects nobody until it is published through a [`crate::CalendarLock`].
#[derive(Clone, Default)]
pub struct CalendarState {
    pub(crate) bookings: Arc<BookingCalendar>,
    pub(crate) outages: Arc<Vec<Outage>>,
    /// What the guard last saw, or `None` if it has not looked at the GPUs yet.
    pub(crate) observation: Option<Arc<GpuObservation>>,
    /// The outages as they were last stored, from which [`Self::save`] works out what has changed.
    pub(crate) saved_outages: Arc<Vec<Outage>>,
    pub(crate) has_new_bookings: bool,
    pub(crate) has_new_outages: bool,
}

impl CalendarState {
    pub(crate) fn load(store: &Store, now: Time) -> StoreResult<Self> {
        let outages = Arc::new(store.outages()?);
        Ok(Self {
            bookings: store.calendar(now)?.into(),
            saved_outages: outages.clone(),
            outages,
            ..Self::default()
        })
    }

    pub fn bookings(&self) -> &BookingCalendar {
        &self.bookings
    }

    pub fn bookings_mut(&mut self) -> &mut BookingCalendar {
        Arc::make_mut(&mut self.bookings)
    }

    pub fn outages(&self) -> &[Outage] {
        &self.outages
    }

    pub fn outages_mut(&mut self) -> &mut Vec<Outage> {
        Arc::make_mut(&mut self.outages)
    }

    /// Returns what the guard last saw, or `None` if it has not looked at the GPUs yet.
    pub fn observation(&self) -> Option<&GpuObservation> {
        self.observation.as_deref()
    }

    /// Returns whether [`Self::save`] has stored a change to a booking since this copy was made.
    pub fn has_new_bookings(&self) -> bool {
        self.has_new_bookings
    }

    /// Returns the snapshot from which the scheduler and the booking rules decide.
    pub fn snapshot<'a>(&'a self, workload: &Workload<'a>) -> Snapshot<'a> {
        snapshot(workload, &self.outages, self.observation.as_deref())
    }

    /// Runs `edit` on the bookings of this copy.
    pub fn edit_bookings<T>(
        &mut self,
        workload: &Workload,
        edit: impl FnOnce(&mut BookingCalendar, &Snapshot) -> T,
    ) -> T {
        edit(
            Arc::make_mut(&mut self.bookings),
            &snapshot(workload, &self.outages, self.observation.as_deref()),
        )
    }

    /// Applies to the bookings what time and an external scheduler's jobs have done to them. Rota's own queue
    /// does this in each pass of its planning loop instead.
    ///
    /// `is_closed` says on which machines that scheduler starts nothing. `has_current_jobs` is false while it
    /// doesn't answer. Returns each booking that can't be honoured, with the reason.
    pub fn follow_external_jobs(
        &mut self,
        workload: &Workload,
        is_closed: impl Fn(&Node) -> bool,
        has_current_jobs: bool,
    ) -> BTreeMap<BookingId, String> {
        self.edit_bookings(workload, |bookings, snapshot| {
            bookings.follow_gpu_changes(snapshot);
            let blocked = bookings.follow_slurm_jobs(snapshot, is_closed);
            bookings.observe(snapshot);
            // Without news of the jobs, a GPU only seems to be unused or free.
            if has_current_jobs {
                bookings.release_no_shows(snapshot);
                bookings.promote_waiting(snapshot);
            }
            let reason = |job: Option<&Job>| match job {
                Some(job) => {
                    let until = snapshot.clock.format_time(job.ends_at().unwrap_or_default());
                    format!(
                        "{} is using the booked resources until {until}",
                        workload.settings.privacy.name_job(job)
                    )
                }
                None => "some of the booked resources are out of service".into(),
            };
            let mut reasons = BTreeMap::from_iter(blocked.into_iter().map(|(id, job)| (id, reason(job))));
            // An administrator can put Slurm's maintenance over a booking that exists.
            for booking in bookings.confirmed().filter(|booking| !booking.is_over(snapshot.now())) {
                reasons.extend(reservation_in_the_way(snapshot, booking).map(|reason| (booking.id, reason)));
            }
            reasons
        })
    }

    pub(crate) fn has_unsaved_changes(&self) -> bool {
        !self.bookings.changes().is_empty() || self.outages != self.saved_outages
    }

    /// Stores what has been edited, together with the notices about it, inside the caller's store
    /// transaction.
    ///
    /// `actor` is the person who made the changes. They get no notice of them.
    pub fn save(&mut self, store: &Store, workload: &Workload, actor: Option<&UserRef>) -> StoreResult<()> {
        self.save_outages(store, workload)?;
        self.save_bookings(store, workload, actor)
    }

    fn save_outages(&mut self, store: &Store, workload: &Workload) -> StoreResult<()> {
        if self.outages == self.saved_outages {
            return Ok(());
        }
        for notice in notices::about_outages(&self.saved_outages, &self.snapshot(workload), &self.bookings) {
            post(store, workload.settings, &notice, None)?;
        }
        store.save_outages(&self.outages)?;
        self.saved_outages = self.outages.clone();
        self.has_new_outages = true;
        Ok(())
    }

    fn save_bookings(
        &mut self,
        store: &Store,
        workload: &Workload,
        actor: Option<&UserRef>,
    ) -> StoreResult<()> {
        if self.bookings.changes().is_empty() {
            return Ok(());
        }
        self.has_new_bookings = true;
        let changes = self.bookings_mut().take_changes();
        let snapshot = self.snapshot(workload);
        for change in changes {
            store.save_booking(&change.booking)?;
            let Some(mut notice) = notices::about_booking(&change, actor, &snapshot) else { continue };
            if change.booking.is_full_maintenance() {
                let everyone = everyone(store, workload.settings, workload.now)?;
                notice.to.extend(everyone.into_iter().filter(|member| Some(member) != actor));
            }
            post(store, workload.settings, &notice, None)?;
        }
        Ok(())
    }
}

fn snapshot<'a>(
    workload: &Workload<'a>,
    outages: &'a [Outage],
    observation: Option<&'a GpuObservation>,
) -> Snapshot<'a> {
    static NOTHING_SEEN: LazyLock<GpuObservation> = LazyLock::new(GpuObservation::default);
    let site = &workload.settings.site;
    // A local job stays on this machine even if the machine has been renamed since the job started.
    let is_here =
        |job: &&Job| job.backend == Backend::Local || job.nodes().any(|name| name == site.node.name);
    let (running, elsewhere) = workload.running.iter().copied().partition(is_here);
    Snapshot {
        allowed_machines: &[],
        external_rules: workload.settings.slurm().map(|layout| layout as &dyn ExternalRules),
        site,
        node: &site.node,
        clock: workload.settings.wall_clock(workload.now),
        running,
        running_elsewhere: elsewhere,
        queue: workload.waiting.clone(),
        observation: observation.unwrap_or(&NOTHING_SEEN),
        ledger: workload.ledger,
        outages,
        can_swap: false,
    }
}
