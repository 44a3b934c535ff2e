//! Cancelling, signalling, holding, requeueing and editing jobs.

use std::collections::BTreeMap;

use access::{Caller, Permission};
use engine::Refusals;
use engine::submission::check_spec;
use model::text::{excerpt, suggest};
use model::{
    DependencyVerdict, Ending, Event, Failure, Hold, Job, JobEdit, JobId, JobRef, JobSpec, Kind, Outcome,
    ResolvedResources, Span, State, StepId, StopReason, TimeRequest,
};
use protocol::supervisor::Command;
use protocol::{JobAction, SignalTarget};
use scheduler::Submitter;
use store::StoreResult;

use crate::state::submit::{Groups, Refusable, refuse_unless};
use crate::state::{Effect, EngineState};

const SIGKILL: i32 = 9;
/// If a request names more of an array's folded tasks than this one by one, they get one record together.
/// Splitting them off in turn would store the array's ever longer list of indices again for each.
const MAX_SEPARATE_TASKS: usize = 16;

impl EngineState {
    /// Applies the action to each target. Returns the targets that were refused, with the reasons.
    pub fn control_all(
        &mut self,
        caller: &Caller,
        groups: &Groups,
        targets: Vec<JobRef>,
        action: &JobAction,
    ) -> StoreResult<Refusals> {
        let mut refusals = Refusals::new();
        for (target, parts) in self.merge_folded_tasks(targets) {
            if let Err(failure) = self.control(caller, groups, &target, action)? {
                refusals.extend(parts.into_iter().map(|part| (part, failure.clone())));
            }
        }
        Ok(refusals)
    }

    /// Returns the targets to act on, each with the given targets that it stands for.
    fn merge_folded_tasks(&self, targets: Vec<JobRef>) -> Vec<(JobRef, Vec<JobRef>)> {
        let folded_task = |target: &JobRef| {
            let index = target.tasks.as_ref().filter(|tasks| tasks.len() == 1)?.first()?;
            let mut folded = self.queue.folded(target.id).filter_map(Job::folded_tasks);
            (target.step.is_none() && folded.any(|tasks| tasks.contains(index))).then_some(index)
        };
        let mut by_array = BTreeMap::<JobId, Vec<(u32, JobRef)>>::new();
        for target in &targets {
            if let Some(index) = folded_task(target) {
                by_array.entry(target.id).or_default().push((index, target.clone()));
            }
        }
        by_array.retain(|_, tasks| tasks.len() > MAX_SEPARATE_TASKS);
        let is_merged = |target: &JobRef| by_array.contains_key(&target.id) && folded_task(target).is_some();
        let separate = Vec::from_iter(targets.into_iter().filter(|target| !is_merged(target)));
        let merged = by_array.into_iter().map(|(id, tasks)| {
            let (indices, parts): (Vec<u32>, _) = tasks.into_iter().unzip();
            (JobRef { id, tasks: Some(indices.into_iter().collect()), step: None }, parts)
        });
        merged.chain(separate.into_iter().map(|target| (target.clone(), vec![target]))).collect()
    }

    /// Applies the action to the records that `target` names. It succeeds if the action suits any of them,
    /// because a running array has tasks in every state, and an action is meant for the tasks that it can
    /// apply to.
    fn control(
        &mut self,
        caller: &Caller,
        groups: &Groups,
        target: &JobRef,
        action: &JobAction,
    ) -> Refusable<()> {
        let mut jobs: Vec<Job> = self.queue.find(target).cloned().collect();
        if jobs.is_empty() || matches!(action, JobAction::Requeue { .. }) {
            jobs.extend(self.store.ended_jobs(target)?);
        }
        refuse_unless!(jobs.iter().try_for_each(|job| caller.check(Permission::Control(job, action))));
        let mut refusals = Vec::new();
        let count = jobs.len();
        for job in jobs {
            refusals.extend(self.apply_action(caller, groups, job, target, action)?.err());
        }
        let is_about_state = |failure: &Failure| {
            matches!(
                failure.kind,
                Kind::NotPending
                    | Kind::NotRunning
                    | Kind::AlreadyEnded
                    | Kind::NotSuspended
                    | Kind::AlreadySuspended
            )
        };
        let all_refused = refusals.len() == count;
        Ok(match refusals.into_iter().find(|failure| all_refused || !is_about_state(failure)) {
            Some(failure) => Err(failure),
            None if count == 0 => Err(Failure::new(Kind::NoSuchJob, format!("there is no job {target}"))),
            None => Ok(()),
        })
    }

    /// Applies the action to one record.
    fn apply_action(
        &mut self,
        caller: &Caller,
        groups: &Groups,
        job: Job,
        target: &JobRef,
        action: &JobAction,
    ) -> Refusable<()> {
        let id = job.id;
        let tasks = target.tasks.as_ref();
        let refuse = |kind, what: &str| Ok(Err(Failure::new(kind, format!("job {} {what}", job.label()))));
        let step = target.step.filter(|step| *step != StepId::Batch);
        let cancels = matches!(
            action,
            JobAction::Cancel | JobAction::Signal(SIGKILL, SignalTarget::Steps | SignalTarget::Everything)
        );
        match (action, &job.state) {
            (JobAction::Requeue { .. }, _) if !job.can_requeue() => {
                return refuse(
                    Kind::CannotRequeue,
                    "can't be requeued, because it is interactive or was submitted with --no-requeue",
                );
            }
            (JobAction::Requeue { hold }, State::Ended(_)) => return self.requeue_ended(job, *hold),
            (_, State::Ended(_)) => return refuse(Kind::AlreadyEnded, "has already ended"),
            (_, State::Pending) if cancels && step.is_none() => {
                let id = self.split_off_tasks(id, tasks)?;
                self.record(
                    id,
                    Event::Ended(Ending::new(self.now, Outcome::Cancelled { by: Some(caller.uid) })),
                )?;
            }
            (
                JobAction::Cancel
                | JobAction::Signal(..)
                | JobAction::Requeue { hold: false }
                | JobAction::Yield
                | JobAction::Suspend
                | JobAction::Resume
                | JobAction::TestSwap,
                State::Pending,
            ) => {
                return refuse(Kind::NotRunning, "has not started");
            }
            (JobAction::Cancel, State::Running(_)) if let Some(step) = step => {
                self.send_command(id, Command::StopStep(step))
            }
            (JobAction::Signal(signal, signal_target), State::Running(_))
                if !cancels || target.step.is_some() =>
            {
                self.send_command(
                    id,
                    Command::Signal(*signal, target.step.map_or(*signal_target, SignalTarget::Step)),
                );
            }
            (JobAction::Cancel | JobAction::Signal(..), State::Running(_)) => {
                self.stop(job.id, StopReason::Cancel { by: caller.uid })?;
                if *action != JobAction::Cancel {
                    self.send_command(id, Command::Signal(SIGKILL, SignalTarget::Everything));
                }
            }
            (JobAction::Requeue { hold }, state) => {
                let id = self.split_off_tasks(id, tasks)?;
                if *hold {
                    self.record(id, Event::Held(Some(Hold::Owner)))?;
                }
                if *state != State::Pending {
                    self.stop(job.id, StopReason::Requeue)?;
                }
            }
            (JobAction::Hold { releasable }, _) => {
                let binding = caller.is_administrator && caller.uid != job.owner.uid && !releasable;
                let id = self.split_off_tasks(id, tasks)?;
                self.record(id, Event::Held(Some(if binding { Hold::Administrator } else { Hold::Owner })))?;
            }
            (JobAction::Release, _) if job.hold.is_none() => {}
            (JobAction::Release, _) => {
                let id = self.split_off_tasks(id, tasks)?;
                self.record(id, Event::Held(None))?;
            }
            (JobAction::Yield | JobAction::Suspend | JobAction::Resume | JobAction::TestSwap, _) => {
                return self.pause_on_request(&job, action);
            }
            (JobAction::Edit(edits), _) => return self.edit(&job, groups, target, edits),
            (JobAction::Extend(_), State::Running(run)) if run.stopping.is_some() => {
                return refuse(Kind::AlreadyEnded, "is already ending");
            }
            (JobAction::Extend(more), _) => {
                let mut snapshot = self.scheduler_snapshot();
                let limit = job.resources.time_limit + *more;
                // Jobs that wait only for their begin time can be delayed too.
                let is_timed = |other: &&Job| {
                    other.is_pending() && matches!(other.blocker(self.now), Some(model::Reason::Begin(_)))
                };
                snapshot.queue.extend(self.queue.all().filter(is_timed).take(scheduler::PASS_DEPTH));
                refuse_unless!(scheduler::check_extension(
                    &snapshot,
                    self.calendar.bookings(),
                    &job,
                    limit,
                    scheduler::QueueView::Planned(&self.waits)
                ));
                return self.edit(&job, groups, target, &[JobEdit::MoreTime(*more)]);
            }
        }
        Ok(Ok(()))
    }

    /// Sends a command to the job's supervisor once this transaction is committed.
    pub fn send_command(&mut self, id: JobId, command: Command) {
        self.pending.effects.push(Effect::SendCommand(id, command));
    }

    /// Asks a running job to stop. A new reason replaces an earlier one, unless the job has already been
    /// cancelled.
    pub fn stop(&mut self, id: JobId, stop: StopReason) -> StoreResult<()> {
        let run = self.queue.get(id).and_then(Job::run);
        if run.is_some_and(|run| !matches!(run.stopping, Some(StopReason::Cancel { .. }))) {
            self.record(id, Event::Stopping(stop))?;
            self.send_command(id, Command::Stop(stop));
        }
        Ok(())
    }

    /// Requeues a job that has ended, if its environment is still known.
    fn requeue_ended(&mut self, job: Job, hold: bool) -> Refusable<()> {
        let id = job.id;
        let submission = job.submission_id();
        refuse_unless!(self.check_policy(&Job { state: State::Pending, ..job.clone() }));
        if self.store.program(submission)?.is_none() {
            let message = format!("the script and the arguments of job {} have been deleted", job.label());
            return Ok(Err(Failure::new(Kind::CannotRequeue, message).hint("submit the job again")));
        }
        if self.store.inherited_context(submission)?.is_none() {
            let Some(remembered) =
                self.remembered.iter().rfind(|environment| environment.submission == submission)
            else {
                let message = format!(
                    "job {} can't be requeued: the job ended too long ago, and its environment variables are \
                     no longer stored",
                    job.label()
                );
                return Ok(Err(Failure::new(Kind::CannotRequeue, message)
                    .hint(format!("run `rota retry {}` to submit it again as a new job", job.label()))));
            };
            self.store.save_inherited_context(submission, &remembered.process)?;
        }
        self.record_on(job, Event::Requeued)?;
        self.record(id, Event::Held(hold.then_some(Hold::Owner))).map(Ok)
    }

    /// Checks the edits, and applies them to the tasks of `job` that `target` names.
    fn edit(&mut self, job: &Job, groups: &Groups, target: &JobRef, edits: &[JobEdit]) -> Refusable<()> {
        if job.is_running() && !edits.iter().all(JobEdit::applies_to_running_job) {
            return Ok(Err(Failure::new(
                Kind::NotPending,
                format!("job {} has already started, so this setting can't be changed", job.label()),
            )
            .hint("cancel the job, and submit it again with the new setting")));
        }
        let mut spec = job.edited(edits);
        let known = self.settings.site.policy.qos_names();
        if let Some(name) = spec
            .request
            .qos
            .as_deref()
            .filter(|name| spec.request.qos != job.spec.request.qos && !known.contains(name))
        {
            return Ok(Err(Failure::new(
                Kind::Input,
                format!("Invalid qos specification: {}", excerpt(name)),
            )
            .hint(suggest(name, known))));
        }
        if edits.iter().any(|edit| matches!(edit, JobEdit::Dependencies(_))) {
            for term in &mut spec.dependencies.terms {
                term.verdict = DependencyVerdict::Open;
            }
            refuse_unless!(self.check_dependencies(job, &spec.dependencies)?);
        }
        let resources =
            refuse_unless!(check_spec(&spec).and_then(|()| self.resources_after_edit(job, groups, &spec)));
        if edits.iter().any(|edit| matches!(edit, JobEdit::Reservation(_))) {
            refuse_unless!(self.check_reservation(&Job {
                spec: spec.clone().into(),
                resources: resources.clone(),
                ..job.clone()
            }));
        }
        if job.is_running() && resources.time_limit != job.resources.time_limit {
            refuse_unless!(self.calendar.bookings().check_longer_limit(
                &self.scheduler_snapshot(),
                job,
                resources.time_limit
            ));
            self.send_command(job.id, Command::SetLimit(resources.time_limit));
        }
        let id = self.split_off_tasks(job.id, target.tasks.as_ref())?;
        self.record(id, Event::Changed(spec.into(), resources))?;
        for edit in edits {
            if let JobEdit::Throttle(max) = edit {
                self.record(id, Event::Throttled(max.filter(|max| *max > 0)))?;
            }
        }
        Ok(Ok(()))
    }

    /// Returns the resources that the job gets with its edited `spec`, or refuses the edit.
    fn resources_after_edit(
        &self,
        job: &Job,
        groups: &Groups,
        spec: &JobSpec,
    ) -> Result<ResolvedResources, Failure> {
        if job.is_pending() {
            // An administrator may have put the job in a partition that its owner could not choose, so the
            // groups are checked only if there is a choice of partition.
            let chooses_partition =
                spec.request.partitions != job.spec.request.partitions || spec.request.partitions.len() > 1;
            let groups = if chooses_partition { groups.clone() } else { None };
            let resources = scheduler::admit(
                &self.settings.site,
                &Submitter { name: &job.owner.name, groups },
                &spec.request,
            )?
            .resources;
            let edited = Job { spec: spec.clone().into(), resources, ..job.clone() };
            if edited.resources != job.resources {
                self.check_policy(&edited)?;
            }
            // A job whose booking is over can still be renamed, for example.
            if self.settings.site.only_in_bookings && spec.request == job.spec.request {
                return Ok(job.resources.clone());
            }
            let edited = Job { resources: self.resources_in_bookings(&edited)?, ..edited };
            self.check_deadline(&edited)?;
            return Ok(edited.resources);
        }
        // Only an administrator gets here with a longer limit, and may exceed the partition's limit.
        let time_limit = if let Some(TimeRequest::Limit(limit)) = spec.request.time {
            limit.min(Span::LONGEST_JOB)
        } else {
            Span::LONGEST_JOB
        };
        Ok(ResolvedResources { time_limit, ..job.resources.clone() })
    }
}
