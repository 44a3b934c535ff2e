//! The engine's side of the scheduler's planning loop, which follows every change: alarms, dependencies,
//! bookings and starts.

use std::collections::HashMap;
use std::sync::Arc;

use context::notices::Deduplication;
use model::{ArrayTasks, Ending, Event, Job, JobId, Notice, Outcome, Span, TaskSet, Topic};
use protocol::supervisor::Command;
use scheduler::{Alarms, BookingCalendar, Ledger, MakeRoom, Ranking, SchedulerState, Snapshot, Wait};
use store::{StoreError, StoreResult};
use supervisor::JobFolder;

use crate::state::queue::latest_start;
use crate::state::{Effect, EngineState, Launch};

impl SchedulerState for EngineState {
    type Error = store::StoreError;

    fn snapshot(&self) -> Snapshot<'_> {
        self.scheduler_snapshot()
    }

    fn calendar(&self) -> &BookingCalendar {
        self.calendar.bookings()
    }

    fn ledger_mut(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    fn last_waits(&self) -> &HashMap<JobId, Wait> {
        &self.waits
    }

    fn is_paused(&self) -> bool {
        self.pause_reason().is_some()
    }

    fn may_have_freed_gpus(&self) -> bool {
        self.calendar.has_new_bookings()
            || self.pending.has_ended()
            || self.calendar_alarm.is_some_and(|at| at <= self.now)
    }

    fn needs_another_pass(&self) -> bool {
        self.evaluations.is_any_due()
    }

    fn prepare_pass(&mut self) -> StoreResult<bool> {
        self.handle_due_alarms()?;
        self.evaluate_due_dependencies()?;
        if self.calendar.observation().is_none() {
            self.set_alarms(Alarms::default());
            self.backoff_alarm = None;
            return Ok(false);
        }
        if self.pending.is_plan_unchanged {
            return Ok(false);
        }
        // This alarm is due whenever the settings have been loaded.
        if self.calendar_alarm.is_some_and(|at| at <= self.now) {
            self.follow_gpu_changes()?;
        }
        self.backoff.keep_submissions(|id| self.queue.members(id).next().is_some());
        self.backoff_alarm = self.backoff.next_try(self.now);
        Ok(true)
    }

    fn update_calendar(&mut self, update: impl FnOnce(&mut BookingCalendar, &Snapshot)) -> StoreResult<()> {
        self.edit_bookings(update)
    }

    fn make_room(&mut self, job: JobId, how: MakeRoom) -> StoreResult<()> {
        self.order_room(job, how)
    }

    fn resume_job(&mut self, job: JobId) -> StoreResult<()> {
        self.end_pause(job)
    }

    fn shorten_job(&mut self, job: JobId, time_limit: Span) -> StoreResult<()> {
        self.record(job, Event::Shortened(time_limit))?;
        self.send_command(job, Command::SetLimit(time_limit));
        Ok(())
    }

    fn start_job(&mut self, start: scheduler::Start) -> StoreResult<()> {
        self.start(start)
    }

    fn keep_waits(&mut self, waits: HashMap<JobId, Wait>, ranking: Ranking) -> StoreResult<()> {
        self.notify_of_jobs_that_cannot_start(&waits)?;
        self.notify_of_jobs_without_budget(&waits)?;
        self.waits = waits.into();
        self.ranking = ranking.into();
        Ok(())
    }

    fn set_alarms(&mut self, alarms: Alarms) {
        self.calendar_alarm = alarms.calendar;
        self.limits_alarm = alarms.limits;
    }
}

impl EngineState {
    /// Ends the jobs that can no longer meet their deadlines, and makes eligible the jobs whose begin time
    /// has come.
    fn handle_due_alarms(&mut self) -> StoreResult<()> {
        while let Some((at, id)) = self.queue.next_alarm()
            && at <= self.now
            && let Some(job) = self.queue.remove(id)
        {
            if latest_start(&job).is_some_and(|at| at <= self.now) {
                let ending = Ending::new(self.now, Outcome::MissedDeadline)
                    .with_cause("it could no longer finish before its deadline");
                self.record_on(job, Event::Ended(ending))?;
            } else {
                self.queue.insert(job, self.now);
            }
        }
        Ok(())
    }

    /// Tells the owners of jobs that have begun to wait for a budget, at most once a day.
    fn notify_of_jobs_without_budget(&mut self, waits: &HashMap<JobId, Wait>) -> StoreResult<()> {
        let was_held = |id: &JobId| self.waits.get(id).is_some_and(|wait| wait.reason.is_budget());
        let mut held =
            Vec::from_iter(waits.iter().filter(|(id, wait)| wait.reason.is_budget() && !was_held(id)));
        held.sort_by_key(|(id, _)| **id);
        for (id, wait) in held {
            let Some(job) = self.queue.get(*id) else { continue };
            let subject = format!(
                "{}'s job {} is waiting, because its budget has too few GPU hours left",
                job.owner.name,
                job.submission_id()
            );
            let body = format!(
                "Cause: {}.\n\
                 A job starts only if the budget has enough GPU hours for its whole time limit, or if the \
                 job fits into one of your bookings. Run `rota budget` to see what is left.",
                wait.reason
            );
            let notice = Notice::new(self.now, Topic::Budgets, [(&job.owner).into()], subject, body);
            let dedup = Deduplication { key: format!("no budget {}", job.owner.uid), within: Span::days(1) };
            self.post(&notice, Some(dedup))?;
        }
        Ok(())
    }

    /// Records the start of a job or of an array's next task, and prepares its launch for after the commit.
    fn start(&mut self, start: scheduler::Start) -> StoreResult<()> {
        let job = start.job;
        let first = self.queue.get(job).and_then(Job::folded_tasks).and_then(TaskSet::first);
        let id = self.split_off_tasks(job, first.map(TaskSet::one).as_ref())?;
        self.record(id, start.into_event(self.now, self.boot.clone()))?;
        self.notify_of_loan(id)?;
        if let Some(job) = self.queue.get(id) {
            let program = self.store.program(job.submission_id())?.unwrap_or_default();
            // The store may have room in its own files when the disk has none. Without this check, each
            // waiting job would then start and fail.
            let script_bytes = program.script.as_ref().map_or(0, |script| script.0.len());
            if !JobFolder::would_fit(&self.jobs_folder, script_bytes) {
                return Err(StoreError::disk_full());
            }
            let launch = Launch {
                job: job.clone(),
                settings: self.settings.clone(),
                program,
                process: self.store.inherited_context(job.submission_id())?.unwrap_or_default(),
                connection: Arc::default(),
            };
            self.pending.effects.push(Effect::Launch(launch.into()));
        }
        Ok(())
    }

    /// Moves the tasks of a folded record that are among `tasks` to a record of their own, and returns that
    /// record's id. As in Slurm, the last tasks to leave keep the array's id.
    pub fn split_off_tasks(&mut self, id: JobId, tasks: Option<&TaskSet>) -> StoreResult<JobId> {
        let Some(job) = self.queue.get(id) else { return Ok(id) };
        let (Some(folded), Some(tasks)) = (job.folded_tasks(), tasks) else { return Ok(id) };
        let tasks = folded.intersection(tasks);
        let single = if tasks.len() == 1 { tasks.first() } else { None };
        if tasks.len() == job.count() {
            if let Some(index) = single {
                self.record(id, Event::Unfolded(index))?;
            }
            return Ok(id);
        }
        let mut part = Job { id: self.next_task_id(job.submission_id())?, ..job.clone() };
        if let Some(array) = &mut part.array {
            array.tasks = single.map_or(ArrayTasks::Folded(tasks.clone()), ArrayTasks::One);
        }
        self.record(id, Event::TasksSplitOff(tasks))?;
        self.create(part)
    }
}
