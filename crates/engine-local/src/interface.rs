//! The local engine as the rest of the daemon sees it.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use access::Caller;
use bookings::Calendar;
use context::Context;
use engine::{
    Abilities, Backlog, Engine, Listing, PlanQueue, Refusals, RunningJob, SubmitMode, Supervise, SyncReason,
    Watcher, select,
};
use launcher::LocalRuntime;
use linux::threads::lock;
use model::{
    ClusterStatus, Drain, Explanation, Failure, FairShareUsage, Job, JobId, JobRef, JobView, Kind,
    StopReason, Submission, UnixUser,
};
use protocol::{JobAction, JobQuery, SubmitReceipt};
use store::Store;

use crate::state::Numbering;
use crate::state::view::PublishedQueue;
use crate::threads::Shared;

/// The engine that schedules jobs with Rota's own scheduler, and runs them on this machine.
pub struct LocalEngine {
    shared: Arc<Shared>,
}

impl LocalEngine {
    /// Starts the engine, which takes over the jobs of an earlier daemon.
    pub fn start(
        context: Arc<Context>,
        calendar: Arc<Calendar>,
        store: Store,
        runtime: Arc<LocalRuntime>,
        numbering: Numbering,
    ) -> Result<Self, Failure> {
        Ok(Self { shared: Shared::start(context, calendar, store, runtime, numbering)? })
    }

    /// Queues a job under the id that the daemon has given it, or without one under the next id.
    pub fn queue(
        &self,
        id: Option<JobId>,
        owner: UnixUser,
        submission: Submission,
    ) -> Result<SubmitReceipt, Failure> {
        let groups = self.shared.groups(&owner);
        self.shared.transact_then(
            |state| state.submit(id.unwrap_or(state.next_id()), owner, groups, submission),
            |state, accepted| {
                let (id, notes) = accepted?;
                let job = state.latest(id).ok_or_else(|| {
                    let message = format!("job {id} was stored but is not in the queue");
                    Failure::new(Kind::System, message).hint(
                        "this is a bug in Rota, so please report it; before you submit the job again, run \
                         `rota jobs` to check whether the job exists",
                    )
                })?;
                Ok(SubmitReceipt { view: state.view(job, state.now), notes })
            },
        )?
    }
}

impl Engine for LocalEngine {
    fn abilities(&self) -> Abilities<'_> {
        Abilities { plan_queue: Some(self), supervise: Some(self), ..Abilities::default() }
    }

    fn submit(
        &self,
        owner: UnixUser,
        submission: Submission,
        mode: SubmitMode,
    ) -> Result<SubmitReceipt, Failure> {
        if mode == SubmitMode::Queue {
            return self.queue(None, owner, submission);
        }
        let groups = self.shared.groups(&owner);
        let (admitted, planner) = self.shared.transact_then(
            |state| state.admit(state.next_id(), owner, groups, &submission),
            |state, admitted| (admitted, state.trial_planner()),
        )?;
        let (job, notes) = admitted?;
        Ok(SubmitReceipt { view: planner.plan_for(&job).0, notes })
    }

    fn list(&self, query: &JobQuery) -> Result<Listing, Failure> {
        let PublishedQueue { records, views, .. } = self.shared.published_queue();
        // Queue positions matter only when the listing has to be cut short.
        let place =
            |job: &Job| query.max_count.and_then(|_| views.waits.get(&job.id)).map(|wait| wait.position);
        let jobs = select(records.shared(&query.jobs).cloned(), query, |job| (job, place(job)));
        Ok(Box::new(jobs.into_iter().map(move |job| views.view(&job))))
    }

    fn control(
        &self,
        caller: &Caller,
        targets: Vec<JobRef>,
        action: &JobAction,
    ) -> Result<Refusals, Failure> {
        // An edit can move a job to another partition, and only an administrator may choose any.
        let needs_groups =
            !caller.is_administrator && matches!(action, JobAction::Edit(_) | JobAction::Extend(_));
        let groups = if needs_groups { self.shared.groups(&caller.person()?) } else { None };
        self.shared.transact(|state| state.control_all(caller, &groups, targets, action))
    }

    fn cancel_idle(&self, job: JobId) -> Result<(), Failure> {
        self.shared.transact(|state| state.stop(job, StopReason::Idle))
    }

    fn watch(&self, job: JobId, watcher: Weak<dyn Watcher>) {
        lock(&self.shared.state).watchers.add(job, watcher);
    }

    fn explain(&self, job: &Job) -> Result<(JobView, Explanation), Failure> {
        let groups = self.shared.groups(&job.owner);
        let (job, planner) = self.shared.transact_then(
            |_| Ok(()),
            |state, ()| (state.latest(job.id).unwrap_or(job).clone(), state.trial_planner()),
        )?;
        Ok(planner.explain(&job, groups))
    }

    fn running_jobs(&self) -> Vec<RunningJob> {
        let PublishedQueue { records, views, .. } = self.shared.published_queue();
        let with_readings = |job: &Job| {
            let entry = views.supervised.get(&job.id);
            let usage = entry.and_then(|entry| entry.connection.latest_usage());
            RunningJob { job: job.clone(), usage, readiness: entry.and_then(|entry| entry.readiness) }
        };
        records.running().map(with_readings).collect()
    }

    fn describe(&self, cluster: &mut ClusterStatus) {
        let PublishedQueue { records, views, drain } = self.shared.published_queue();
        cluster.enforcement = self.shared.runtime.cgroups.enforcement.clone();
        cluster.drain = drain;
        cluster.running.extend(records.running().map(|job| views.view(job)));
        cluster.waiting = records.waiting_tasks();
    }

    fn sync(&self, reason: SyncReason) -> Result<(), Failure> {
        let mut state = match (reason, self.shared.state.try_lock().ok()) {
            (_, Some(state)) => state,
            // A reader only needs the clock to be followed, and the transaction that is under way does that.
            (SyncReason::BeforeReading, None) => return Ok(()),
            (_, None) => lock(&self.shared.state),
        };
        let has_clock_jumped = state.clock.step().is_some();
        match reason {
            SyncReason::SettingsChanged => state.settings = self.shared.context.settings(),
            SyncReason::CalendarChanged => {}
            SyncReason::PersonErased { user, pseudonym } => {
                drop(state);
                return self.shared.transact(|state| state.rename_user(user, pseudonym));
            }
            SyncReason::GpusObserved
                if state.calendar.observation() != self.shared.calendar.current().observation() => {}
            SyncReason::GpusObserved | SyncReason::BeforeReading if has_clock_jumped => {}
            SyncReason::GpusObserved
            | SyncReason::BeforeReading
            | SyncReason::BeforeCheckingRules
            | SyncReason::SchedulerReconfigured
            | SyncReason::ErasureStored
            | SyncReason::NodeRetired(_) => return Ok(()),
        }
        state.calendar_alarm = Some(state.now);
        drop(state);
        self.shared.transact(|_| Ok(()))
    }

    fn shut_down(&self) {
        let mut state = lock(&self.shared.state);
        if let Err(error) = state.save_ledger() {
            tracing::warn!("{}", error.failure().message);
        }
        state.store.scrub_write_ahead_log();
        if state.queue.running().next().is_none() {
            self.shared.pool.shut_down();
            if let Err(failure) = self.shared.runtime.cgroups.release_if_idle() {
                tracing::warn!("{failure}");
            }
        }
        // The lock stays taken, so that no other thread begins a transaction before the process exits.
        std::mem::forget(state);
    }
}

impl PlanQueue for LocalEngine {
    fn backlog(&self) -> Backlog {
        let state = lock(&self.shared.state);
        Backlog {
            waiting: state.workload().waiting.into_iter().cloned().collect(),
            ledger: state.ledger.clone(),
        }
    }

    fn recent_usage(&self) -> Result<Vec<FairShareUsage>, Failure> {
        self.shared.transact_then(|_| Ok(()), |state, ()| state.ranking.usage_by_user())
    }

    fn set_drain(&self, drain: Option<Drain>) -> Result<(), Failure> {
        self.shared.transact(|state| {
            state.drain = drain;
            state.store.save_drain(state.drain.as_ref(), state.now)
        })
    }
}

impl Supervise for LocalEngine {
    fn supervisor_socket(&self, job: &Job) -> Option<PathBuf> {
        Some(self.shared.runtime.folder(job).socket())
    }
}
