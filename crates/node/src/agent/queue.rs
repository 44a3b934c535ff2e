//! The node's own queue, which runs the batch jobs in this machine's bookings. It is the same engine as the
//! daemon's queue, with the daemon's bookings as its only resources.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use access::Caller;
use bookings::Calendar;
use config::Settings;
use context::{Context, SystemClock};
use engine::{Engine, SubmitMode, SyncReason};
use engine_local::{LocalEngine, Numbering};
use linux::threads::lock;
use model::{Failure, JobId, Kind, Memory, Outage, Site, Time};
use protocol::{JobQuery, MessageStream};
use scheduler::{GpuObservation, OutsideProcess};
use store::{
    ChangeCursor, History, JobIdRange, StateDir, Store, StoreError, StoreResult, start_forgetting_exports,
};

use super::{AgentState, check_owner};
use crate::queue_messages::{JobStatus, QueueCall, QueueSpec, QueueUpdate};

/// The key of the setting that holds the last [`QueueSpec`].
const SPEC: &str = "queue spec";
/// The key of the setting that holds the point up to which the daemon has stored the queue's changes.
const REPORTED: &str = "reported";
/// The key of the setting that holds the time at which the changes up to that point were read.
const REPORTED_AT: &str = "reported at";
/// The most jobs whose status is reported. Running jobs come first, and then those that are next to start.
const MAX_STATUSES: u32 = 2000;

pub(super) struct NodeQueue {
    context: Arc<Context>,
    store_path: PathBuf,
    calendar: Arc<Calendar>,
    /// The engine starts with the first job, so never on a machine whose jobs Slurm runs.
    engine: OnceLock<LocalEngine>,
    /// Held while the engine starts, and for the whole of each change of the spec.
    spec: Mutex<QueueSpec>,
    /// The end of the last series of changes that was sent, and when that series was read. It is held while
    /// the next series is read.
    sent: Mutex<Option<(ChangeCursor, Time)>>,
}

/// Forgets the jobs and the bookings of a site that the machine has left, since another site uses the same
/// ids. It does nothing while one of those jobs still runs.
pub(super) fn forget_old_site(store: &Store) -> StoreResult<()> {
    if store.live_jobs(JobIdRange::Direct)?.iter().any(model::Job::is_running) {
        return Ok(());
    }
    store.atomically(|store| {
        store.delete_node_jobs()?;
        store.save_setting(SPEC, &QueueSpec::default())?;
        store.save_setting(REPORTED, &ChangeCursor::default())
    })
}

impl NodeQueue {
    /// Loads the last spec. It starts no engine.
    pub fn load(state: &StateDir, settings: &Settings) -> Result<Self, Failure> {
        let store = Store::open(&state.store())?;
        let spec: QueueSpec = store.setting(SPEC).map_err(StoreError::failure)?.unwrap_or_default();
        let context = Arc::new(Context::new(settings.clone(), store, Arc::new(SystemClock)));
        let calendar = Arc::new(Calendar::load(context.clone(), Store::open(&state.store())?)?);
        let queue = Self {
            context,
            store_path: state.store(),
            calendar,
            engine: OnceLock::new(),
            spec: Mutex::default(),
            sent: Mutex::default(),
        };
        queue.apply(&spec, &spec.outages, settings)?;
        let history = History::open(&state.store()).map_err(StoreError::failure)?;
        start_forgetting_exports(history, queue.context.shared_store().clone())?;
        *lock(&queue.spec) = spec;
        Ok(queue)
    }

    pub fn has_live_jobs(&self) -> Result<bool, Failure> {
        Ok(!self.context.store().live_jobs(JobIdRange::Direct).map_err(StoreError::failure)?.is_empty())
    }

    /// Returns whether one of the machine's bookings has this GPU now.
    pub fn is_booked(&self, gpu: &model::Gpu) -> bool {
        let now = self.context.now();
        lock(&self.spec).bookings.iter().any(|booking| booking.is_active(now) && booking.has_gpu(&gpu.id))
    }

    /// Puts the machine's own settings in force, after they have been loaded again.
    pub fn follow_settings(&self, settings: &Settings) -> Result<(), Failure> {
        let spec = lock(&self.spec);
        self.apply(&spec, &spec.outages, settings)
    }

    /// Stops all work, and leaves jobs running. The process must exit next.
    pub fn shut_down(&self) {
        if let Some(engine) = self.engine.get() {
            engine.shut_down();
        }
    }

    fn set_spec(&self, new: QueueSpec, settings: &Settings) -> Result<(), Failure> {
        let mut spec = lock(&self.spec);
        if *spec == new && self.calendar.current().outages() == new.outages {
            return Ok(());
        }
        self.context.store().save_setting(SPEC, &new).map_err(StoreError::failure)?;
        let old = std::mem::replace(&mut *spec, new);
        self.apply(&spec, &old.outages, settings)
    }

    /// Joins the spec with the machine's own settings, and has the engine plan again. `known_outages` are
    /// those that came from the daemon before.
    fn apply(&self, spec: &QueueSpec, known_outages: &[Outage], own: &Settings) -> Result<(), Failure> {
        let mut settings = own.clone();
        settings.site = Site { node: own.site.node.clone(), ..spec.site.clone() };
        self.context.set_settings(settings.into());
        // A fault that a job has met here keeps its GPU out of service until the daemon has heard of it.
        let reported_at: Time =
            self.context.store().setting(REPORTED_AT).map_err(StoreError::failure)?.unwrap_or_default();
        let mut outages = self.calendar.current().outages().to_vec();
        outages.retain(|outage| {
            outage.since >= reported_at && !known_outages.contains(outage) && !spec.outages.contains(outage)
        });
        outages.extend(spec.outages.iter().cloned());
        let outside_processes = spec.busy_gpus.iter().map(|busy| OutsideProcess {
            shards: busy.shards,
            ..OutsideProcess::new(busy.gpu.clone(), busy.user.clone(), Memory(0))
        });
        let observation =
            GpuObservation { outside_processes: outside_processes.collect(), ..GpuObservation::default() };
        self.calendar.replace(spec.bookings.clone(), outages, observation);
        self.engine.get().map_or(Ok(()), |engine| engine.sync(SyncReason::SettingsChanged))
    }

    /// Records that the daemon has stored the last series of changes, if `stored` is the end of that series.
    fn acknowledge(&self, stored: Option<ChangeCursor>) -> StoreResult<()> {
        let Some((cursor, read_at)) = lock(&self.sent).filter(|(cursor, _)| Some(*cursor) == stored) else {
            return Ok(());
        };
        let store = self.context.store();
        if store.setting(REPORTED)? == Some(cursor) {
            return Ok(());
        }
        store.atomically(|store| {
            store.save_setting(REPORTED, &cursor)?;
            store.save_setting(REPORTED_AT, &read_at)
        })
    }

    /// Erases the owners of these jobs from the node's store, and completes an erasure that was interrupted.
    fn erase_owners(&self, jobs: &[JobId]) -> Result<(), Failure> {
        let mut sent = lock(&self.sent);
        let store = Store::open(&self.store_path)?;
        let people = store.people_to_erase(jobs).map_err(StoreError::failure)?;
        if people.is_empty() && !store.has_unfinished_erasure().map_err(StoreError::failure)? {
            return Ok(());
        }
        *sent = None;
        let reported: ChangeCursor =
            store.setting(REPORTED).map_err(StoreError::failure)?.unwrap_or_default();
        store.save_setting(REPORTED, &reported.before_all_events()).map_err(StoreError::failure)?;
        for person in &people {
            let pseudonym = &store.begin_erasure().map_err(StoreError::failure)?;
            if let Some(engine) = self.engine.get() {
                engine.sync(SyncReason::PersonErased { user: &person.name, pseudonym })?;
            }
            store.erase_on_node(person, pseudonym).map_err(StoreError::failure)?;
        }
        store.end_node_erasure().map_err(StoreError::failure)
    }

    /// Returns the updates that answer a [`QueueCall::Sync`].
    fn updates(&self, recheck: Option<Vec<JobId>>) -> Result<Vec<QueueUpdate>, Failure> {
        let version = self.context.queue_wakeup.count();
        let mut sent = lock(&self.sent);
        let read_at = self.context.now();
        let read_changes = || {
            let store = self.context.store();
            let reported: ChangeCursor = store.setting(REPORTED)?.unwrap_or_default();
            let mut also = Vec::new();
            if let Some(ids) = recheck {
                // After a restore, the daemon lacks the tasks of these arrays that have run since its backup.
                also = store.ids_of_submissions(&ids)?;
                also.extend(ids);
                also.extend(store.live_jobs(JobIdRange::Direct)?.iter().map(|job| job.id));
            }
            store.changes_after(reported, &also)
        };
        let changes = read_changes().map_err(StoreError::failure)?;
        *sent = Some((changes.until, read_at));

        let mut updates =
            Vec::from_iter(changes.jobs.into_iter().map(|record| QueueUpdate::Job(record.into())));
        updates.extend(changes.unknown.into_iter().map(QueueUpdate::Unknown));
        updates.extend(changes.notices.into_iter().map(|(key, notice)| QueueUpdate::Notice(key, notice)));
        updates.extend(self.statuses()?.into_iter().map(QueueUpdate::Status));
        updates.push(QueueUpdate::End { cursor: changes.until, version });
        Ok(updates)
    }

    fn statuses(&self) -> Result<Vec<JobStatus>, Failure> {
        let Some(engine) = self.engine.get() else { return Ok(Vec::new()) };
        let running = engine.running_jobs().into_iter();
        let usage: HashMap<_, _> =
            running.filter_map(|running| Some((running.job.id, running.usage?))).collect();
        let views = engine.list(&JobQuery { max_count: Some(MAX_STATUSES), ..JobQuery::default() })?;
        let statuses = views.map(|view| JobStatus {
            id: view.job.id,
            attempt: view.job.restarts,
            reason: view.reason,
            expected_start: view.expected_start,
            position: view.position,
            is_launched: view.launched,
            usage: usage.get(&view.job.id).copied(),
        });
        Ok(statuses.collect())
    }
}

impl AgentState {
    /// Returns the queue's engine, and starts it the first time.
    pub(super) fn queue_engine(&self) -> Result<&LocalEngine, Failure> {
        let NodeQueue { context, calendar, engine, spec, .. } = &self.queue;
        let runtime = self.runtime()?;
        let _spec = lock(spec);
        if let Some(engine) = engine.get() {
            return Ok(engine);
        }
        let path = self.state_dir.store();
        let started = LocalEngine::start(
            context.clone(),
            calendar.clone(),
            Store::open(&path)?,
            runtime.clone(),
            Numbering::ByDaemon,
        )?;
        Ok(engine.get_or_init(|| started))
    }

    pub(super) fn answer_queue_call(&self, call: QueueCall, mut wire: MessageStream) -> io::Result<()> {
        let context = &self.queue.context;
        match call {
            QueueCall::Sync { spec, stored, recheck, erased } => {
                // A spec that can't be stored must not keep the ends of jobs from being reported.
                let acknowledged = self.queue.acknowledge(stored).map_err(StoreError::failure);
                if let Err(failure) = acknowledged.and(self.queue.set_spec(*spec, &self.settings())) {
                    tracing::warn!("{failure}");
                }
                if recheck.is_some()
                    && let Err(failure) = self.queue.erase_owners(&erased)
                {
                    tracing::warn!("cannot erase a person from this node's database: {failure}");
                }
                let updates = self.queue.updates(recheck).map_err(io::Error::other)?;
                updates.iter().try_for_each(|update| wire.send(update))
            }
            QueueCall::AwaitChange { mut version, at_most } => {
                context.queue_wakeup.wait(&mut version, context.now() + at_most);
                wire.send(&())
            }
            QueueCall::Submit { id, owner, submission } => {
                let engine = check_owner(&owner).and_then(|()| self.queue_engine());
                wire.send(&engine.and_then(|engine| match id {
                    Some(id) => engine.queue(Some(id), owner, *submission),
                    None => engine.submit(owner, *submission, SubmitMode::DryRun),
                }))
            }
            QueueCall::Control { caller, is_administrator, targets, action } => {
                let caller = Caller::relayed(&caller, is_administrator, &context.settings(), context.now());
                wire.send(&self.queue_engine().and_then(|engine| engine.control(&caller, targets, &action)))
            }
            QueueCall::CancelIdle(id) => {
                wire.send(&self.queue_engine().and_then(|engine| engine.cancel_idle(id)))
            }
            QueueCall::Explain(id) => {
                let found = context.store().job(id).map_err(StoreError::failure);
                let job = found.and_then(|job| {
                    job.ok_or(Failure::new(Kind::NoSuchJob, format!("there is no job {id}")))
                });
                wire.send(&job.and_then(|job| self.queue_engine()?.explain(&job)))
            }
        }
    }
}
