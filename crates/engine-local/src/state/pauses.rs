//! Pausing jobs and letting them go on, for the express lane and on request.
//!
//! Each step is recorded before its command is sent, and a new daemon repeats the commands of a pause that is
//! under way. The supervisor ignores what it has done already.

use model::{
    Ending, Event, Failure, Job, JobId, Kind, Memory, Notice, Outcome, Pause, PauseFailure, PauseMethod,
    PauseStage, Period, Span, StopReason, Topic,
};
use protocol::JobAction;
use protocol::supervisor::{Command, PauseOrder};
use scheduler::MakeRoom;
use store::StoreResult;

use crate::state::EngineState;
use crate::state::submit::{Refusable, refuse_unless};

/// The key in the store's settings table of the driver version with which a test of swapping has succeeded.
pub(super) const SWAP_DRIVER_KEY: &str = "swap_driver";
/// The longest that the test of swapping stops its job's clock.
const SWAP_TEST_TIME: Span = Span::minutes(10);

impl EngineState {
    /// Records the scheduler's order to a running job, and sends it on after the commit.
    pub fn order_room(&mut self, id: JobId, how: MakeRoom) -> StoreResult<()> {
        if let MakeRoom::Leave { by } = how {
            return self.stop(id, StopReason::Reclaim { by });
        }
        let Some(job) = self.queue.get(id) else { return Ok(()) };
        self.record(id, how.into_event(job))?;
        self.send_pause_commands(id);
        Ok(())
    }

    /// Tells a paused job to go on.
    pub fn end_pause(&mut self, id: JobId) -> StoreResult<()> {
        let Some(pause) = self.queue.get(id).and_then(Job::pause) else { return Ok(()) };
        self.record(id, Event::PauseChanged(Pause { stage: PauseStage::Ending, ..pause.clone() }))?;
        self.send_pause_commands(id);
        Ok(())
    }

    fn send_pause_commands(&mut self, id: JobId) {
        for command in self.queue.get(id).map(|job| self.pause_commands(job)).unwrap_or_default() {
            self.send_command(id, command);
        }
    }

    /// Returns the commands that bring a job's supervisor to the recorded stage of the job's pause.
    pub fn pause_commands(&self, job: &Job) -> Vec<Command> {
        let Some((run, pause)) = job.run().zip(job.pause()) else { return Vec::new() };
        let number = run.pauses.len() - 1;
        let order = PauseOrder {
            number,
            pause: pause.clone(),
            notice: format!("rota: the job {}", pause.describe(&self.settings.wall_clock(self.now))),
            swap_timeout: self.settings.site.express.swap_timeout,
        };
        let resume = (pause.stage == PauseStage::Ending).then_some(Command::Resume(number));
        [Command::Pause(order.into())].into_iter().chain(resume).collect()
    }

    /// Carries out a person's request to pause a job that runs, or to let it go on.
    pub fn pause_on_request(&mut self, job: &Job, action: &JobAction) -> Refusable<()> {
        let is_suspended = job
            .pause()
            .is_some_and(|pause| pause.method == PauseMethod::Suspend && pause.stage != PauseStage::Ending);
        match action {
            JobAction::Resume if is_suspended => return self.end_pause(job.id).map(Ok),
            JobAction::Resume => return Ok(Err(refusal(job, Kind::NotSuspended, "is not suspended"))),
            // Slurm accepts a second request too.
            JobAction::Suspend if is_suspended => return Ok(Ok(())),
            _ => {}
        }
        refuse_unless!(self.check_can_pause(job));
        let pause = refuse_unless!(match action {
            JobAction::Yield => self.pause_to_yield(job),
            JobAction::TestSwap => self.pause_to_test_swap(job),
            _ => self.pause_to_suspend(job),
        });
        self.order_room(job.id, MakeRoom::Pause(pause)).map(Ok)
    }

    fn check_can_pause(&self, job: &Job) -> Result<(), Failure> {
        if job.run().is_some_and(|run| run.stopping.is_some()) {
            return Err(refusal(job, Kind::AlreadyEnded, "is already ending"));
        }
        if job.pause().is_some() {
            return Err(refusal(job, Kind::AlreadySuspended, "is already paused"));
        }
        if self.supervised.get(&job.id).is_none_or(|entry| entry.readiness.is_none()) {
            return Err(refusal(
                job,
                Kind::Busy,
                "is still starting, or was started by an older version of Rota",
            )
            .hint("try again in a moment"));
        }
        Ok(())
    }

    fn pause_to_yield(&self, job: &Job) -> Result<Pause, Failure> {
        if job.spec.resume.is_none() || !job.can_requeue() {
            return Err(refusal(
                job,
                Kind::CannotRequeue,
                "was submitted without --resume, so it would lose its work",
            )
            .hint(format!("to restart the job anyway, run: scontrol requeue {}", job.label())));
        }
        Ok(Pause::new(PauseMethod::Save, Period::instant(self.now), Memory(0)))
    }

    fn pause_to_suspend(&self, job: &Job) -> Result<Pause, Failure> {
        if job.is_borrower() || !job.lenders().is_empty() {
            return Err(refusal(
                job,
                Kind::Unsupported,
                "can't be suspended, because it has borrowed its GPUs and must give them back on time",
            )
            .hint("cancel or requeue the job instead"));
        }
        let period = scheduler::longest_suspension(&self.scheduler_snapshot(), self.calendar.bookings(), job);
        if period.length() == Span::ZERO {
            return Err(refusal(
                job,
                Kind::TimeLimit,
                "can't be suspended, because it would then overlap someone else's booking",
            )
            .hint("give the job a shorter time limit first"));
        }
        Ok(Pause::new(PauseMethod::Suspend, period, job.resources.memory))
    }

    fn pause_to_test_swap(&self, job: &Job) -> Result<Pause, Failure> {
        let snapshot = self.scheduler_snapshot();
        let measured = snapshot.observation.pausable_jobs.get(&(job.id, job.restarts));
        let Some((measured, process)) =
            measured.and_then(|measured| Some((measured, measured.only_process?)))
        else {
            return Err(refusal(
                job,
                Kind::Busy,
                "can't be swapped out (moved out of GPU memory): Rota has not seen it run exactly one \
                 process on one whole NVIDIA GPU",
            ));
        };
        let period = Period { from: self.now, until: self.now + SWAP_TEST_TIME };
        let pause = Pause::new(PauseMethod::Swap, period, measured.memory + process.gpu_memory);
        Ok(Pause { process: Some(process), ..pause })
    }

    /// Returns the job's pause if it has this number and is not over. A report may be repeated.
    fn numbered_pause(&self, id: JobId, number: usize) -> Option<Pause> {
        let job = self.queue.get(id)?;
        job.pause().filter(|_| job.run().is_some_and(|run| run.pauses.len() == number + 1)).cloned()
    }

    pub fn record_paused(&mut self, id: JobId, number: usize, memory: Memory) -> StoreResult<()> {
        let Some(pause) =
            self.numbered_pause(id, number).filter(|pause| pause.stage == PauseStage::Requested)
        else {
            return Ok(());
        };
        let is_stopping = self.queue.get(id).and_then(|job| job.run()?.stopping).is_some();
        if pause.method == PauseMethod::Save && !is_stopping {
            self.record(id, Event::Stopping(StopReason::Requeue))?;
        }
        let memory = if pause.method == PauseMethod::Suspend { pause.memory } else { memory };
        self.pending.needs_measurement = true;
        self.record(id, Event::PauseChanged(Pause { stage: PauseStage::Begun, memory, ..pause }))
    }

    pub fn record_resumed(
        &mut self,
        id: JobId,
        number: usize,
        period: Period,
        failure: Option<PauseFailure>,
    ) -> StoreResult<()> {
        let Some(pause) = self.numbered_pause(id, number) else { return Ok(()) };
        match &failure {
            Some(PauseFailure::NotRestored(cause)) => self.turn_swapping_off(id, cause)?,
            Some(PauseFailure::NotPaused(cause)) => tracing::warn!("job {id} could not be paused: {cause}"),
            None => {}
        }
        self.pending.needs_measurement = true;
        self.record(id, Event::PauseChanged(Pause { stage: PauseStage::Over, period, failure, ..pause }))
    }

    /// Stops all swapping after a job could not be swapped back, and tells its owner and the administrators.
    fn turn_swapping_off(&mut self, id: JobId, cause: &str) -> StoreResult<()> {
        self.set_swap_driver(None)?;
        let Some(job) = self.queue.get(id) else { return Ok(()) };
        let subject = format!("{}'s job {} lost its GPU memory during a pause", job.owner.name, job.label());
        let body = format!(
            "The job's GPU memory was swapped out, and could not be restored: {cause}.\n\
             The job was ended. If it has --resume or --requeue, it is requeued. Otherwise, run `rota retry \
             {}` to start it again.\n\
             Rota swaps out no more jobs until an administrator runs `sudo rota doctor` to test swapping \
             again.",
            job.label()
        );
        tracing::error!("{subject}: {cause}");
        let notice = Notice::new(self.now, Topic::Health, [(&job.owner).into()], subject, body);
        self.post(&notice.and_administrators(), None)
    }

    fn set_swap_driver(&mut self, driver: Option<String>) -> StoreResult<()> {
        self.store.save_setting(SWAP_DRIVER_KEY, &driver)?;
        self.swap_driver = driver;
        Ok(())
    }

    /// Returns whether swapping is allowed, and has been tested with the driver that is loaded now.
    pub fn can_swap(&self) -> bool {
        let loaded = self.calendar.observation().and_then(|observation| observation.driver_version.as_ref());
        self.settings.site.express.allows_swap && loaded.is_some() && loaded == self.swap_driver.as_ref()
    }

    /// Records the verdict of a test of swapping, if the job that ends was one.
    pub fn judge_swap_test(&mut self, job: &Job, ending: &Ending) -> StoreResult<()> {
        let Some(test) = job.run().and_then(|run| run.pauses.last()).filter(|pause| pause.is_swap_test())
        else {
            return Ok(());
        };
        let has_passed = test.is_over() && test.failure.is_none() && ending.outcome == Outcome::Completed;
        let loaded = self.calendar.observation().and_then(|observation| observation.driver_version.clone());
        self.set_swap_driver(loaded.filter(|_| has_passed))
    }
}

fn refusal(job: &Job, kind: Kind, what: &str) -> Failure {
    Failure::new(kind, format!("job {} {what}", job.label()))
}
