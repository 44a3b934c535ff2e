//! Changing the calendar on behalf of a person or of the guard, and keeping the engines in step with it.

use std::collections::BTreeSet;
use std::sync::Arc;

use context::Context;
use context::users::group_members;
use engine::{Backlog, Engine, Engines, RunningJob, SyncReason};
use model::{ClusterStatus, Failure, Holder, Memory, Outage, UserRef};
use scheduler::{BookingCalendar, Budgets, GpuObservation, OutsideProcess, Snapshot};

use crate::calendar::Calendar;
use crate::occupancy::Occupancy;
use crate::state::Workload;

/// The service through which everything except an engine changes bookings and outages.
pub struct BookingService {
    pub(crate) context: Arc<Context>,
    pub(crate) calendar: Arc<Calendar>,
    pub(crate) engines: Engines,
}

impl BookingService {
    pub fn new(context: Arc<Context>, calendar: Arc<Calendar>, engines: Engines) -> Self {
        Self { context, calendar, engines }
    }

    /// Returns who has a right to which GPU, now and later.
    pub fn occupancy(&self) -> Occupancy {
        Occupancy::new(&self.calendar.current(), self.engines.running_jobs(), self.context.now())
    }

    /// Adds the bookings that are in progress, and the outages, to a description of the site.
    pub fn describe(&self, cluster: &mut ClusterStatus) {
        let state = self.calendar.current();
        let now = self.context.now();
        cluster.bookings = state.bookings().all().filter(|booking| booking.is_active(now)).cloned().collect();
        cluster.outages = state.outages().into();
    }

    /// Returns the names of the machines that have a recent or coming booking, or a GPU that is out of
    /// service.
    pub fn machines_on_the_calendar(&self) -> BTreeSet<String> {
        let state = self.calendar.current();
        let booked = state.bookings().all().map(|booking| &booking.node);
        let with_outage = state.outages().iter().filter_map(|outage| outage.gpu.as_ref()?.node.as_ref());
        booked.chain(with_outage).cloned().collect()
    }

    /// Runs `edit` on the bookings, and returns once its changes and their notices are on the disk. If `edit`
    /// fails, nothing changes. Rota's own queue starts no job meanwhile.
    ///
    /// `actor` is the person who asked. A person's change is kept only if the scheduler accepts the
    /// reservations that it needs. Rota's own changes are always kept, and the reservations follow later.
    pub fn change_bookings<T>(
        &self,
        actor: Option<&UserRef>,
        edit: impl FnOnce(&mut BookingCalendar, &Snapshot) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        if actor.is_some() {
            // Slurm accepts a reservation whatever runs on its GPUs, so a clash with a job must be found
            // here.
            self.engines.catch_up();
        }
        let lock = self.calendar.lock_bookings();
        let mut state = self.calendar.current();
        let result = self.with_workload(|workload| {
            let result = state.edit_bookings(workload, edit)?;
            state.edit_bookings(workload, BookingCalendar::restore_displaced);
            if actor.is_some()
                && let Some(scheduler) = self.engines.queue.abilities().reserve
            {
                scheduler.reserve(state.bookings_mut())?;
            }
            let has_changed = state.has_unsaved_changes();
            lock.commit(&mut state, workload, actor)?;
            if has_changed && self.engines.queue.abilities().plan_queue.is_some() {
                // The waiting list gets a freed GPU before the lock is released, so that no job or newer
                // request takes it first. If this is not stored, the engine's next pass does it again.
                state.edit_bookings(workload, BookingCalendar::promote_waiting);
                let _ = lock.commit(&mut state, workload, None);
            }
            Ok::<T, Failure>(result)
        })?;
        drop(lock);
        self.replan();
        Ok(result)
    }

    /// Looks up the members of every group that holds a booking, and updates the group's bookings.
    pub fn refresh_groups(&self) -> Result<(), Failure> {
        let settings = self.context.settings();
        let state = self.calendar.current();
        let mut groups = BTreeSet::new();
        for booking in state.bookings().all().filter(|booking| !booking.is_over(self.context.now())) {
            if let Holder::Group(name, members) = &booking.holder {
                groups.insert((name, members));
            }
        }
        for (group, known) in groups {
            // If the directory doesn't answer, the members stay as they were.
            if let Some(members) = group_members(group, &settings).filter(|members| members != known) {
                self.change_bookings(None, |calendar, snapshot| {
                    calendar.update_group(group, &members, snapshot.now());
                    Ok(())
                })?;
            }
        }
        Ok(())
    }

    /// Runs `edit` on the outages, and returns once its changes and their notices are on the disk.
    pub fn change_outages(&self, edit: impl FnOnce(&mut Vec<Outage>)) -> Result<(), Failure> {
        let lock = self.calendar.lock_outages();
        let mut state = self.calendar.current();
        edit(state.outages_mut());
        if !state.has_unsaved_changes() {
            return Ok(());
        }
        self.with_workload(|workload| lock.commit(&mut state, workload, None))?;
        drop(lock);
        self.replan();
        Ok(())
    }

    /// Lets `rewrite` change the stored bookings and outages, and puts the result in force. Nobody gets a
    /// notice.
    pub fn rewrite_stored(&self, rewrite: impl FnOnce() -> store::StoreResult<()>) -> Result<(), Failure> {
        self.calendar.reload_after(rewrite).map_err(store::StoreError::failure)?;
        self.context.guard_wakeup.notify();
        self.replan();
        Ok(())
    }

    /// Records which GPUs have processes outside jobs on them. Rota's own queue starts no job before the
    /// first call.
    pub fn observe(&self, mut observation: GpuObservation) -> Result<(), Failure> {
        // The queue's engine doesn't know the jobs on nodes, and must not take their bookings for unused.
        for RunningJob { job, .. } in self.engines.on_nodes().into_iter().flat_map(Engine::running_jobs) {
            for gpu in job.gpus() {
                observation.outside_processes.push(OutsideProcess {
                    shards: job.shards(),
                    is_in_node_queue: job.backend == model::Backend::Node,
                    ..OutsideProcess::new(gpu.id.clone(), (&job.owner).into(), Memory(0))
                });
            }
        }
        self.calendar.set_observation(observation);
        self.engines.sync(SyncReason::GpusObserved)
    }

    /// Calls `read` with the budgets as they stand. Returns `None` if Rota keeps no budget.
    pub fn read_budgets<T>(&self, read: impl FnOnce(Budgets) -> T) -> Option<T> {
        let has_budgets =
            self.context.settings().site.policy.limits.iter().any(|limit| limit.period.is_some());
        has_budgets.then(|| {
            self.with_workload(|workload| {
                let state = self.calendar.current();
                read(state.bookings().budgets(&state.snapshot(workload)))
            })
        })
    }

    /// Calls `work` with the current settings, time and jobs.
    fn with_workload<T>(&self, work: impl FnOnce(&Workload) -> T) -> T {
        let running = self.engines.running_jobs();
        let queue = self.engines.queue.abilities().plan_queue;
        let Backlog { waiting, ledger } = queue.map(|queue| queue.backlog()).unwrap_or_default();
        work(&Workload {
            settings: &self.context.settings(),
            now: self.context.now(),
            running: running.iter().map(|running| &running.job).collect(),
            waiting: waiting.iter().collect(),
            ledger: &ledger,
        })
    }

    /// Tells the engines that the calendar has changed.
    fn replan(&self) {
        // The change is stored, so the request has succeeded. An engine that fails here logs it, and tries
        // again.
        let _ = self.engines.sync(SyncReason::CalendarChanged);
    }
}
