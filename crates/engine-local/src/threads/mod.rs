//! The state that the engine's threads share, the running of a transaction on that state, and the threads
//! that launch and follow jobs.

mod follower;
mod lookups;
mod pool;
mod sandboxes;

use std::sync::atomic::Ordering;
use std::sync::{Arc, Condvar, Mutex};

use bookings::Calendar;
use context::{Context, LONGEST_SLEEP, Notify};
use launcher::{LocalRuntime, SupervisorConnection, has_ended};
use linux::threads::{lock, spawn};
use model::{Failure, GuardMode, Job, ProblemScope, Span, StartProblem, UnixUser};
use protocol::supervisor::Report;
use store::{Store, StoreError, StoreResult};
use supervisor::JobFolder;

use self::follower::JobFollower;
use self::pool::SupervisorPool;
use self::sandboxes::Sandboxes;
use crate::state::submit::Groups;
use crate::state::view::PublishedQueue;
use crate::state::{Effect, EngineState, Launch, Numbering, SupervisedJob};

/// What the engine's threads share. Take the calendar's locks before the lock of `state`.
pub(crate) struct Shared {
    pub state: Mutex<EngineState>,
    /// What readers see. It is replaced only while `state` is locked.
    published: Mutex<PublishedQueue>,
    /// Notified when the time of the next alarm may have changed.
    alarm_changed: Condvar,
    /// Notified when a job waits because its owner could not be looked up.
    lookup_failed: Notify,
    pub context: Arc<Context>,
    pub calendar: Arc<Calendar>,
    pub runtime: Arc<LocalRuntime>,
    pub pool: Arc<SupervisorPool>,
    sandboxes: Sandboxes,
}

impl Shared {
    /// Loads the queue, records the jobs that ended while no daemon ran, adopts the jobs that still run, and
    /// starts the background threads.
    pub fn start(
        context: Arc<Context>,
        calendar: Arc<Calendar>,
        store: Store,
        runtime: Arc<LocalRuntime>,
        numbering: Numbering,
    ) -> Result<Arc<Self>, Failure> {
        let jobs_folder = runtime.jobs_folder.clone();
        let state = EngineState::new(context.clone(), calendar.current(), store, jobs_folder, numbering)
            .map_err(StoreError::failure)?;
        let running: Vec<Job> = state.queue.running().cloned().collect();

        // A node also has the folders of shells and apps, of which its queue knows nothing.
        let is_foreign = |id| numbering == Numbering::ByDaemon && !matches!(state.store.job(id), Ok(Some(_)));
        JobFolder::remove_all_but(&runtime.jobs_folder, &running, is_foreign);
        let shared = Arc::new(Self {
            published: Mutex::new(state.published_queue()),
            state: Mutex::new(state),
            alarm_changed: Condvar::new(),
            lookup_failed: Notify::default(),
            context,
            calendar,
            pool: SupervisorPool::start(runtime.cgroups.supervisors.clone())?,
            sandboxes: Sandboxes::start(runtime.clone())?,
            runtime,
        });
        for job in running {
            let folder = shared.runtime.folder(&job);
            match folder.reports().filter(|reports| has_ended(reports)) {
                Some(reports) if shared.record_reports(&job, &reports).is_ok() => folder.remove(),
                _ => {
                    let connection = Arc::new(SupervisorConnection::adopting(&job));
                    let entry = SupervisedJob::new(&job, connection.clone());
                    for command in lock(&shared.state).pause_commands(&job) {
                        connection.send(command);
                    }
                    lock(&shared.state).supervised.insert(job.id, entry);
                    let follower = JobFollower::new(shared.clone(), job, connection);
                    spawn("job", move || follower.adopt(true))?;
                }
            }
        }
        let alarms = shared.clone();
        spawn("alarms", move || alarms.run_alarms())?;
        let lookups = shared.clone();
        spawn("lookups", move || lookups.run_lookups())?;
        Ok(shared)
    }

    /// Returns the queue as it was last published, with its views as of now.
    pub fn published_queue(&self) -> PublishedQueue {
        let mut queue = lock(&self.published).clone();
        queue.views.now = self.context.now();
        queue
    }

    fn publish_queue(&self, state: &EngineState) {
        let queue = state.published_queue();
        // Freeing the old records can take a while, so it is done after the lock has been released.
        let old = std::mem::replace(&mut *lock(&self.published), queue);
        drop(old);
    }

    /// Runs `work` in a transaction, and carries out its effects after the commit.
    pub fn transact<T>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut EngineState) -> StoreResult<T>,
    ) -> Result<T, Failure> {
        self.transact_then(work, |_, done| done)
    }

    /// Runs `work` in a transaction, and carries out its effects after the commit. It then calls `then` with
    /// the result, before any other transaction can begin.
    pub fn transact_then<T, U>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut EngineState) -> StoreResult<T>,
        then: impl FnOnce(&EngineState, T) -> U,
    ) -> Result<U, Failure> {
        let calendar_lock = self.calendar.lock_all();
        let mut state = lock(&self.state);
        let wake = state.next_wake();
        let done = state.transact(self.calendar.current(), work);
        if done.is_ok() {
            calendar_lock.publish(&mut state.calendar);
        } else {
            state.calendar = self.calendar.current();
        }
        // This comes before the effects, so that a job finds itself running.
        self.publish_queue(&state);
        drop(calendar_lock);
        for effect in std::mem::take(&mut state.pending.effects) {
            match effect {
                Effect::SendCommand(id, command) => {
                    if let Some(entry) = state.supervised.get(&id) {
                        entry.connection.send(command);
                    }
                }
                Effect::Launch(launch) => self.launch(&mut state, *launch),
            }
        }
        let done = done.map(|done| then(&state, done));
        let guard = &state.settings.guard;
        // A GPU that is open to everyone while it is free must be fenced when a job takes it.
        if state.pending.has_gpu_use_changed && guard.open_unbooked && guard.mode >= GuardMode::Fence {
            self.context.guard_wakeup.notify();
        }
        if state.pending.has_quick_gpu_failure() && !self.context.is_cuda_suspect.swap(true, Ordering::SeqCst)
        {
            self.context.guard_wakeup.notify();
        }
        if state.pending.needs_measurement {
            self.context.guard_wakeup.notify();
        }
        if state.pending.has_posted {
            self.context.delivery_wakeup.notify();
        }
        state.publish();
        self.context.queue_wakeup.notify();
        if state.next_wake() != wake {
            self.alarm_changed.notify_one();
        }
        done
    }

    /// Gives a job whose start is committed to a thread, which launches it. If no thread can be started, the
    /// job goes back to the queue, since nobody would launch it.
    fn launch(self: &Arc<Self>, state: &mut EngineState, launch: Launch) {
        let id = launch.job.id;
        state.supervised.insert(id, SupervisedJob::new(&launch.job, launch.connection.clone()));
        let shared = self.clone();
        let spawned = if self.runtime.simulator_of(&launch.job).is_some() {
            spawn("job", move || JobFollower::new(shared, launch.job, launch.connection).adopt(false))
        } else {
            let sandbox = self.sandboxes.request(
                launch.settings.clone(),
                launch.job.clone(),
                launch.program.script.clone(),
            );
            spawn("job", move || JobFollower::run(shared, launch, sandbox))
        };
        if let Err(failure) = spawned {
            state.supervised.remove(&id);
            state
                .unlaunched
                .push((id, StartProblem { affected: ProblemScope::Machine, cause: failure.message }));
        }
    }

    /// Records the reports of a job's supervisor, and tells the job's watchers when the job has been
    /// launched.
    fn record_reports(self: &Arc<Self>, job: &Job, reports: &[Report]) -> Result<(), Failure> {
        let id = job.id;
        let attempt = job.restarts;
        let needs_transaction = |report: &Report| match report {
            Report::Step(_) | Report::Readiness(_) => false,
            Report::Launched => !job.spec.mail.events.is_empty(),
            Report::Stopping(_)
            | Report::Ended { .. }
            | Report::SignalUnhandled
            | Report::NotStarted(_)
            | Report::Paused { .. }
            | Report::Resumed { .. } => true,
        };
        if reports.iter().any(needs_transaction) {
            self.transact(|state| state.record_reports(id, attempt, reports))?;
        } else {
            let steps: Vec<_> = reports
                .iter()
                .filter_map(|report| if let Report::Step(step) = report { Some(step) } else { None })
                .collect();
            // A full disk must not keep the job's end from being recorded. A running step is reported again
            // at that end.
            if let Err(error) = lock(&self.state).store.save_steps_without_sync(id, attempt, &steps) {
                tracing::warn!("job {}: {}", job.label(), error.failure().message);
            }
        }
        let mut state = lock(&self.state);
        if reports.contains(&Report::Launched) {
            state.backoff.note_launch(job, self.context.now());
        }
        let mut has_new_readiness = false;
        for report in reports {
            if let Report::Readiness(readiness) = report
                && let Some(entry) = state.supervised.get_mut(&id).filter(|entry| entry.attempt == attempt)
            {
                entry.readiness = Some(*readiness);
                has_new_readiness = true;
            }
        }
        if state.backoff.owners().next().is_some() {
            self.lookup_failed.notify();
        }
        let running = state.running_attempt(id, attempt).cloned();
        let launched = running.as_ref().filter(|_| reports.contains(&Report::Launched));
        if running.is_none() && state.supervised.get(&id).is_some_and(|entry| entry.attempt == attempt) {
            state.supervised.remove(&id);
        }
        if launched.is_some() {
            state.supervised.entry(id).and_modify(|entry| entry.launched = true);
        }
        self.publish_queue(&state);
        if let Some(job) = launched {
            state.notify_watchers([job].into_iter());
            self.context.queue_wakeup.notify();
        }
        // The scheduler learns from the guard which jobs can be paused.
        if has_new_readiness && state.settings.site.express.is_enabled && !job.gpus().is_empty() {
            self.context.guard_wakeup.notify();
        }
        Ok(())
    }

    /// Looks up the user's Unix groups. Returns `None`, which passes every check, if no partition is limited
    /// to groups or if the user is the daemon's own.
    pub fn groups(&self, person: &UnixUser) -> Groups {
        let are_groups_checked =
            self.context.settings().site.partitions.iter().any(|partition| !partition.allowed.is_empty());
        if !are_groups_checked || person.uid == protocol::socket::own_uid() {
            return None;
        }
        Some(linux::user::group_names(&person.into()))
    }

    /// Runs an empty transaction whenever an alarm is due. It never returns.
    fn run_alarms(self: Arc<Self>) {
        loop {
            let state = lock(&self.state);
            match state.next_wake().map(|at| at.since(self.context.now()).min(LONGEST_SLEEP)) {
                None => drop(self.alarm_changed.wait(state)),
                Some(Span::ZERO) => {
                    drop(state);
                    // A failed transaction has logged its cause, and has set an alarm for the next try.
                    if self.transact(|_| Ok(())).is_ok() {
                        lock(&self.state).scrub_if_due();
                    }
                }
                Some(span) => drop(self.alarm_changed.wait_timeout(state, span.into())),
            }
        }
    }
}
