//! The engine's state, and the transaction through which that state changes.
//!
//! A transaction records events, lets the scheduler respond, and commits. Only after the commit is a job
//! launched, a command sent or a client told. The submodules add the operations that run inside a
//! transaction.

mod backoff;
mod control;
mod dependencies;
mod dependents;
mod erasure;
mod explain;
mod gpu_changes;
mod job_bookings;
mod mail;
mod outages;
mod pauses;
mod queue;
mod records;
mod reports;
mod schedule;
pub(crate) mod submit;
pub(crate) mod view;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use bookings::{CalendarState, Workload};
use config::Settings;
use context::Context;
use context::notices::{self, Deduplication};
use engine::Watchers;
use launcher::SupervisorConnection;
use linux::clock::ClockWatch;
use model::{
    ClockStep, Drain, Event, Failure, InheritedContext, Job, JobId, Kind, Notice, Outage, PauseReadiness,
    Program, Site, Span, StartProblem, Time,
};
use protocol::supervisor::Command;
use scheduler::{BookingCalendar, Ledger, Ranking, Snapshot, Wait};
use store::{JobIdRange, Store, StoreResult};

use crate::state::backoff::Backoff;
use crate::state::dependencies::Evaluations;
use crate::state::mail::MailEvent;
use crate::state::queue::Queue;

/// How soon after an environment is erased it is also overwritten in the store's write-ahead log.
const SCRUB_AFTER: Span = Span::seconds(1);
/// How soon the scheduler runs again after a transaction has failed.
const RETRY_AFTER: Span = Span::seconds(2);
/// The key of the usage ledger in the store's settings table.
pub const LEDGER_KEY: &str = "ledger";
/// How often the ledger is saved. A crash loses at most this much usage, which affects only priority and
/// limits.
const SAVE_LEDGER_EVERY: Span = Span::minutes(1);
/// The maximum number of erased environments that are kept in memory.
const MAX_REMEMBERED: usize = 1000;

/// Who gives jobs their ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numbering {
    /// The engine is the site's queue, and counts up from its last id.
    Own,
    /// The engine is a node's queue. The daemon sets aside an id for each task of a submission, so that the
    /// tasks can start while the daemon is down.
    ByDaemon,
}

/// An action that is carried out once the transaction is on the disk.
pub(crate) enum Effect {
    Launch(Box<Launch>),
    SendCommand(JobId, Command),
}

/// What a job's thread needs to launch a job whose start is committed.
pub(crate) struct Launch {
    pub job: Job,
    pub settings: Arc<Settings>,
    pub program: Program,
    pub process: InheritedContext,
    pub connection: Arc<SupervisorConnection>,
}

/// The daemon's connection to the supervisor of one attempt of a running job.
#[derive(Clone)]
pub(crate) struct SupervisedJob {
    pub connection: Arc<SupervisorConnection>,
    pub attempt: u32,
    /// Whether the supervisor has reported that the job has begun.
    pub launched: bool,
    /// What the supervisor has said about pausing the job. One of an earlier release never says anything.
    pub readiness: Option<PauseReadiness>,
}

impl SupervisedJob {
    pub fn new(job: &Job, connection: Arc<SupervisorConnection>) -> Self {
        Self { connection, attempt: job.restarts, launched: false, readiness: None }
    }
}

/// The environment of a submission that has ended, after it has been erased from the store.
pub(crate) struct RememberedEnvironment {
    pub submission: JobId,
    pub process: InheritedContext,
    pub expires_at: Time,
}

/// What one transaction has gathered so far.
#[derive(Default)]
pub(crate) struct Pending {
    pub effects: Vec<Effect>,
    /// The latest record of each job that changed.
    changed: BTreeMap<JobId, Job>,
    /// The mail that is considered at the end of the transaction.
    pub mail_events: Vec<(JobId, MailEvent)>,
    /// Whether a job has taken or left a GPU.
    pub has_gpu_use_changed: bool,
    /// Whether a pause has begun or ended, so that the guard should read the GPUs again.
    pub needs_measurement: bool,
    /// Whether a notice has been posted.
    pub has_posted: bool,
    /// Whether the last plan still holds, because nothing has changed that the scheduler would look at.
    pub is_plan_unchanged: bool,
}

impl Pending {
    /// Returns whether a job with a GPU failed within a minute of its start, as every such job does while
    /// CUDA can't start.
    pub fn has_quick_gpu_failure(&self) -> bool {
        self.changed.values().filter(|job| !job.gpus().is_empty()).any(|job| {
            job.ending().is_some_and(|ending| {
                ending.outcome == model::Outcome::Failed && job.elapsed(ending.at) < Span::minutes(1)
            })
        })
    }

    /// Returns whether any changed job has ended, now or in an earlier attempt.
    pub fn has_ended(&self) -> bool {
        self.changed.values().any(|job| job.ending().is_some() || job.restarts > 0)
    }
}

/// Everything that the engine knows, in memory and in its connection to the store.
pub(crate) struct EngineState {
    context: Arc<Context>,
    pub settings: Arc<Settings>,
    pub store: Store,
    /// The folder in which each running job has a folder of its own.
    pub jobs_folder: PathBuf,
    /// The kernel's id for the current boot of this machine.
    pub boot: String,
    /// The time of the current transaction, or else of the last one.
    pub now: Time,
    /// Detects when the machine's clock has been set.
    pub clock: ClockWatch,
    pub queue: Queue,
    evaluations: Evaluations,
    numbering: Numbering,
    pub last_id: JobId,
    pub drain: Option<Drain>,
    pub ledger: Ledger,
    ledger_saved_at: Time,
    /// The version of the driver with which a test of swapping has succeeded.
    pub swap_driver: Option<String>,
    pub ranking: Arc<Ranking>,
    /// The next time at which a limit may loosen only because time has passed.
    pub limits_alarm: Option<Time>,
    pub backoff: Backoff,
    /// The time at which the jobs that the machine could not start are tried again.
    pub backoff_alarm: Option<Time>,
    /// A copy of the calendar, which each transaction takes anew and publishes after its commit.
    pub calendar: CalendarState,
    /// The time at which the bookings are next due for a review.
    pub calendar_alarm: Option<Time>,
    /// The time up to which the mail about reached percentages of time limits has been posted.
    pub mailed_until: Time,
    /// Why each waiting job waits, as the scheduler's last pass found.
    pub waits: Arc<HashMap<JobId, Wait>>,
    pub supervised: HashMap<JobId, SupervisedJob>,
    pub watchers: Watchers,
    /// The environments of jobs that ended recently. They are kept in memory only, so that the jobs can be
    /// requeued.
    pub remembered: VecDeque<RememberedEnvironment>,
    pub pending: Pending,
    /// The jobs whose start is committed, but for which no thread could be started. The next transaction puts
    /// them back in the queue.
    pub unlaunched: Vec<(JobId, StartProblem)>,
    /// The time at which the store's write-ahead log is next scrubbed of erased environments.
    scrub_at: Option<Time>,
    /// The time of the next try after a failed transaction. While it is set, memory may be ahead of the
    /// store.
    retry_at: Option<Time>,
}

impl EngineState {
    pub fn new(
        context: Arc<Context>,
        calendar: CalendarState,
        store: Store,
        jobs_folder: PathBuf,
        numbering: Numbering,
    ) -> StoreResult<Self> {
        let now = context.now();
        let mut state = Self {
            settings: context.settings(),
            context,
            store,
            jobs_folder,
            boot: linux::machine::boot_id(),
            now,
            clock: ClockWatch::default(),
            queue: Queue::default(),
            evaluations: Evaluations::default(),
            numbering,
            last_id: JobId(0),
            drain: None,
            ledger: Ledger::default(),
            ledger_saved_at: Time(0),
            swap_driver: None,
            ranking: Arc::default(),
            limits_alarm: None,
            backoff: Backoff::default(),
            backoff_alarm: None,
            calendar,
            calendar_alarm: None,
            mailed_until: Time(0),
            waits: Arc::default(),
            supervised: HashMap::new(),
            watchers: Watchers::default(),
            remembered: VecDeque::new(),
            pending: Pending::default(),
            unlaunched: Vec::new(),
            scrub_at: Some(now),
            retry_at: None,
        };
        state.load()?;
        Ok(state)
    }

    /// Replaces the queue, the drain and the ledger in memory with what the store has.
    fn load(&mut self) -> StoreResult<()> {
        let range = if self.numbering == Numbering::Own { JobIdRange::Queue } else { JobIdRange::Direct };
        let jobs = self.store.live_jobs(range)?;
        self.last_id = self.store.last_id(range)?;
        self.drain = self.store.drain()?;
        self.ledger = self.store.setting(LEDGER_KEY)?.unwrap_or_default();
        self.swap_driver = self.store.setting(pauses::SWAP_DRIVER_KEY)?.flatten();
        self.calendar_alarm = Some(self.now);
        self.queue = Queue::default();
        for job in jobs {
            self.queue.insert(job, self.now);
        }
        self.evaluations = Evaluations::after_loading(self.queue.all());
        Ok(())
    }

    /// Runs `work` and everything that follows from it, or changes nothing. On success, the caller must carry
    /// out the effects and then call [`Self::publish`].
    pub fn transact<T>(
        &mut self,
        calendar: CalendarState,
        work: impl FnOnce(&mut Self) -> StoreResult<T>,
    ) -> Result<T, Failure> {
        let earlier_calendar = self.take_calendar(calendar);
        self.now = self.context.now();
        let step = self.clock.step();
        // These values are not in the store, so a rollback has to restore them.
        let backoff_before = self.backoff.clone();
        let mailed_until_before = self.mailed_until;
        let scrub_at_before = self.scrub_at;
        let attempt = || -> StoreResult<_> {
            if self.retry_at.is_some() {
                self.load()?;
            }
            self.store.begin()?;
            if let Some(step) = step {
                self.follow_clock(step)?;
            }
            // The time since the last transaction is charged by the bookings as they were during it.
            self.ledger.advance(
                &self.settings.site,
                &self.settings.wall_clock(self.now),
                Vec::from_iter(self.queue.running()).into_iter(),
                earlier_calendar.bookings().all(),
            );
            self.ledger.begin_dated_budgets(&self.settings.site, |account, days| {
                self.store.charged_time(account, days, self.queue.running(), &self.settings.site, self.now)
            })?;
            for (id, problem) in self.unlaunched.clone() {
                self.defer_start(id, problem)?;
            }
            let done = work(self)?;
            scheduler::settle(self)?;
            if self.now.since(self.ledger_saved_at) >= SAVE_LEDGER_EVERY {
                self.save_ledger()?;
            }
            self.post_mail()?;
            let erased = self.erase_environments()?;
            self.store.commit()?;
            Ok((done, erased))
        };
        let failure = match catch_unwind(AssertUnwindSafe(attempt)) {
            Ok(Ok((done, erased))) => {
                self.retry_at = None;
                self.unlaunched.clear();
                if let Some(step) = step {
                    self.clock.accept(step);
                    for environment in &mut self.remembered {
                        environment.expires_at = step.adjust(environment.expires_at);
                    }
                }
                self.remember(erased);
                return Ok(done);
            }
            Ok(Err(error)) => error.failure(),
            Err(_) => {
                Failure::new(Kind::System, "the Rota daemon had an internal error, and changed nothing")
                    .hint("please report this bug, with the details from the daemon's log")
            }
        };
        tracing::error!("{}", failure.message);
        self.store.roll_back();
        self.pending = Pending::default();
        self.backoff = backoff_before;
        self.mailed_until = mailed_until_before;
        self.scrub_at = scrub_at_before;
        self.retry_at = Some(self.now + RETRY_AFTER);
        // If this fails too, the next transaction tries again before it does anything.
        let _ = self.load();
        Err(failure)
    }

    /// Adjusts the recorded times after the machine's clock has been set. Supervisors count elapsed time, so
    /// a running job's start moves with the clock, and its length stays true.
    fn follow_clock(&mut self, step: ClockStep) -> StoreResult<()> {
        self.ledger.follow_clock(step);
        self.calendar.bookings_mut().forget_idleness();
        self.ledger_saved_at = Time(0);
        self.mailed_until = step.adjust(self.mailed_until);
        self.scrub_at = self.scrub_at.map(|at| step.adjust(at));
        self.backoff.end_pauses();
        self.evaluations.forget_decided();
        self.calendar_alarm = Some(self.now);
        let running = Vec::from_iter(self.queue.running().map(|job| job.id));
        for id in running {
            self.record(id, Event::ClockSet(step))?;
        }
        // Which jobs are eligible to start depends on the time.
        self.queue.reindex(self.now);
        Ok(())
    }

    /// Returns whether nothing is due that would need a pass of the scheduler.
    pub fn is_settled(&self) -> bool {
        let alarms = [
            self.queue.next_alarm().map(|(at, _)| at),
            self.calendar_alarm,
            self.limits_alarm,
            self.backoff_alarm,
        ];
        self.retry_at.is_none()
            && self.unlaunched.is_empty()
            && alarms.into_iter().flatten().all(|at| at > self.now)
    }

    pub fn save_ledger(&mut self) -> StoreResult<()> {
        self.ledger_saved_at = self.now;
        self.store.save_setting(LEDGER_KEY, &self.ledger)
    }

    /// Returns the jobs as the scheduler and the booking rules see them.
    pub fn workload(&self) -> Workload<'_> {
        Workload {
            settings: &self.settings,
            now: self.now,
            running: self.queue.running().collect(),
            waiting: scheduler::shortlist(self.eligible_by_user()),
            ledger: &self.ledger,
        }
    }

    /// Returns the snapshot from which the scheduler decides.
    pub fn scheduler_snapshot(&self) -> Snapshot<'_> {
        Snapshot { can_swap: self.can_swap(), ..self.calendar.snapshot(&self.workload()) }
    }

    /// Takes a new copy of the calendar. If the guard has seen something new, the bookings are due for a
    /// review. Returns the previous copy.
    fn take_calendar(&mut self, calendar: CalendarState) -> CalendarState {
        if calendar.observation() != self.calendar.observation() {
            self.calendar_alarm = Some(self.now);
        }
        std::mem::replace(&mut self.calendar, calendar)
    }

    /// Runs `edit` on the calendar, and stores its changes and their notices as part of this transaction.
    pub fn edit_calendar<T>(
        &mut self,
        edit: impl FnOnce(&mut CalendarState, &Workload) -> T,
    ) -> StoreResult<T> {
        // If this fails, the whole transaction is rolled back and the copy is replaced.
        let mut calendar = std::mem::take(&mut self.calendar);
        let workload = self.workload();
        let result = edit(&mut calendar, &workload);
        calendar.save(&self.store, &workload, None)?;
        self.calendar = calendar;
        Ok(result)
    }

    /// Runs `edit` on the bookings, as [`Self::edit_calendar`] does.
    pub fn edit_bookings<T>(
        &mut self,
        edit: impl FnOnce(&mut BookingCalendar, &Snapshot) -> T,
    ) -> StoreResult<T> {
        self.edit_calendar(|calendar, workload| calendar.edit_bookings(workload, edit))
    }

    /// Runs `edit` on the outages, as [`Self::edit_calendar`] does.
    pub fn edit_outages(&mut self, edit: impl FnOnce(&mut Vec<Outage>)) -> StoreResult<()> {
        self.edit_calendar(|calendar, _| edit(calendar.outages_mut()))
    }

    /// Returns each user's eligible jobs in order, without the jobs that are held back after a failed start.
    fn eligible_by_user(&self) -> Vec<impl Iterator<Item = &Job>> {
        let per_user = self.queue.eligible_by_user().into_iter().map(|jobs| {
            jobs.take_while(|job| self.backoff.cause_for_owner(job, self.now).is_none())
                .filter(|job| self.backoff.cause(job, self.now).is_none())
        });
        per_user.collect()
    }

    /// Records an event for a job in the queue.
    pub fn record(&mut self, id: JobId, event: Event) -> StoreResult<()> {
        match self.queue.remove(id) {
            Some(job) => self.record_on(job, event),
            None => Ok(()),
        }
    }

    /// Records an event for a job that is not in the queue: a new one, or one that has ended.
    pub fn record_on(&mut self, mut job: Job, event: Event) -> StoreResult<()> {
        let effect = self.before_event(&mut job, &event)?;
        self.note_mail_event(&job, &event);
        self.pending.has_gpu_use_changed |=
            matches!(event, Event::Started(..) | Event::Ended(_)) && !job.resources.gpus.is_empty();
        let is_an_end = matches!(event, Event::Ended(_));
        self.store.apply_event(&mut job, event, self.now)?;
        if is_an_end {
            self.ledger.note_end(&self.settings.site, &job);
            self.store.roll_up(&job, &self.settings.site.node, &self.settings.wall_clock(self.now))?;
        }
        self.queue.insert(job.clone(), self.now);
        self.after_event(&job, effect);
        self.pending.changed.insert(job.id, job);
        Ok(())
    }

    /// Stores a notice as part of this transaction.
    pub fn post(&mut self, notice: &Notice, dedup: Option<Deduplication>) -> StoreResult<()> {
        self.pending.has_posted = true;
        notices::post(&self.store, &self.settings, notice, dedup)
    }

    /// Records a new job, and returns its id.
    pub fn create(&mut self, job: Job) -> StoreResult<JobId> {
        let id = job.id;
        self.last_id = self.last_id.max(id);
        self.record_on(job.clone(), Event::Created(job.into()))?;
        Ok(id)
    }

    pub fn next_id(&self) -> JobId {
        JobId(self.last_id.0 + 1)
    }

    /// Returns the id for the next record that is split off this array.
    pub fn next_task_id(&self, array: JobId) -> StoreResult<JobId> {
        match self.numbering {
            Numbering::Own => Ok(self.next_id()),
            Numbering::ByDaemon => Ok(JobId(self.store.last_id_of(array)?.0 + 1)),
        }
    }

    /// Returns the job's record as this transaction has left it, even if the job has ended.
    pub fn latest(&self, id: JobId) -> Option<&Job> {
        self.pending.changed.get(&id).or(self.queue.get(id))
    }

    /// Removes from the store the environment of each submission whose last job has just ended. Returns those
    /// environments with the ids of their submissions.
    fn erase_environments(&mut self) -> StoreResult<Vec<(JobId, InheritedContext)>> {
        let ended = self.pending.changed.values().filter(|job| job.ending().is_some());
        let submissions: BTreeSet<JobId> = ended.map(Job::submission_id).collect();
        let mut erased = Vec::new();
        for submission in submissions.into_iter().filter(|id| self.queue.members(*id).next().is_none()) {
            erased
                .extend(self.store.take_inherited_context(submission)?.map(|process| (submission, process)));
        }
        Ok(erased)
    }

    /// Keeps erased environments in memory for a while, forgets the old ones, and schedules a scrub of the
    /// store's log.
    fn remember(&mut self, erased: Vec<(JobId, InheritedContext)>) {
        if !erased.is_empty() {
            self.scrub_at.get_or_insert(self.now + SCRUB_AFTER);
        }
        let expires_at = self.now + Site::RECENT_JOB_RETENTION;
        for (submission, process) in erased {
            self.remembered.push_back(RememberedEnvironment { submission, process, expires_at });
        }
        while self.remembered.len() > MAX_REMEMBERED
            || self.remembered.front().is_some_and(|oldest| oldest.expires_at <= self.now)
        {
            self.remembered.pop_front();
        }
    }

    /// Tells the watchers what the last transaction changed.
    pub fn publish(&mut self) {
        let changed = std::mem::take(&mut self.pending).changed;
        self.notify_watchers(changed.values());
    }

    /// Sends the current views of these jobs to their watchers.
    pub fn notify_watchers<'a>(&self, jobs: impl Iterator<Item = &'a Job> + Clone) {
        let views = LazyCell::new(|| self.view_builder(self.now));
        self.watchers.notify(jobs, |job| views.view(job));
    }

    /// Returns the next time at which there is work that no request or report will trigger.
    pub fn next_wake(&self) -> Option<Time> {
        let alarm = self.queue.next_alarm().map(|(at, _)| at);
        let forget = self.remembered.front().map(|oldest| oldest.expires_at);
        if self.retry_at.is_none() && !self.unlaunched.is_empty() {
            return Some(self.now);
        }
        let alarms = [
            alarm,
            self.calendar_alarm,
            self.limits_alarm,
            self.backoff_alarm,
            self.next_limit_mail(),
            self.scrub_at,
            forget,
        ];
        self.retry_at.or(alarms.into_iter().flatten().min())
    }

    /// Overwrites erased environments in the store's write-ahead log if that is due. After a failure it
    /// schedules another try.
    pub fn scrub_if_due(&mut self) {
        if self.scrub_at.is_some_and(|at| at <= self.now) {
            self.scrub_at = (!self.store.scrub_write_ahead_log()).then_some(self.now + SCRUB_AFTER);
        }
    }
}
