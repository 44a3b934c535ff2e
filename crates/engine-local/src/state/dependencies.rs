//! Deciding dependencies as the jobs that they name start and end.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use model::{
    Dependencies, DependencyCondition, DependencyVerdict, Ending, Event, Failure, Job, JobId, JobRef, Kind,
    Outcome, TaskSet,
};
use store::StoreResult;

use crate::state::EngineState;

/// A job with more dependencies than this is not stored again each time that one of them is met, since the
/// cost would grow with the square of their number. A new daemon works those verdicts out again.
const MAX_TERMS_STORED_AT_ONCE: usize = 16;
/// The most jobs and arrays about which verdicts are remembered.
const MAX_REMEMBERED_TARGETS: usize = 1000;

/// Which of a job's dependencies must be evaluated again.
enum Doubt {
    All,
    /// Only `singleton`, and those that name one of these ids.
    About(BTreeSet<JobId>),
}

/// What the engine keeps in memory so that evaluating dependencies stays cheap.
#[derive(Default)]
pub(crate) struct Evaluations {
    due: BTreeMap<JobId, Doubt>,
    /// The decided conditions on whole jobs and arrays, by the id that they name. With them, an array's
    /// records are read once, however many jobs wait for it.
    decided: HashMap<JobId, Vec<(DependencyCondition, DependencyVerdict)>>,
    /// The jobs whose verdicts in memory are newer than those in the store.
    unstored: BTreeSet<JobId>,
}

impl Evaluations {
    /// Returns the evaluations that are due for jobs which have just been read from the store.
    pub fn after_loading<'a>(jobs: impl Iterator<Item = &'a Job>) -> Self {
        let outdated = jobs.filter(|job| job.spec.dependencies.terms.len() > MAX_TERMS_STORED_AT_ONCE);
        Self { due: outdated.map(|job| (job.id, Doubt::All)).collect(), ..Self::default() }
    }

    /// Forgets the remembered verdicts, whose times are wrong once the clock has been set.
    pub fn forget_decided(&mut self) {
        self.decided.clear();
    }

    pub fn is_any_due(&self) -> bool {
        !self.due.is_empty()
    }

    fn doubt(&mut self, job: JobId, about: impl IntoIterator<Item = JobId>) {
        if let Doubt::About(ids) = self.due.entry(job).or_insert(Doubt::About(BTreeSet::new())) {
            ids.extend(about);
        }
    }
}

/// What an event means for dependencies. It is noted before the event is applied.
pub(super) struct DependencyEffect {
    /// Whether the job's own dependencies must be evaluated.
    on_itself: bool,
    /// The job's name before the event, if the event may decide the dependencies of other jobs.
    on_others: Option<String>,
}

impl EngineState {
    /// Prepares for an event that is about to be applied to the job.
    pub(super) fn before_event(&mut self, job: &mut Job, event: &Event) -> StoreResult<DependencyEffect> {
        // Replaying a job's events must give its record.
        if self.evaluations.unstored.remove(&job.id) {
            self.store_verdicts(job)?;
        }
        // Once a job waits again, the verdicts that it has decided can no longer be worked out from it.
        if matches!(event, Event::Requeued | Event::Unstarted) {
            for id in std::mem::take(&mut self.evaluations.unstored) {
                if let Some(mut dependent) = self.queue.get(id).cloned() {
                    self.store_verdicts(&mut dependent)?;
                }
            }
        }
        self.evaluations.decided.remove(&job.id);
        self.evaluations.decided.remove(&job.submission_id());
        let may_decide =
            matches!(event, Event::Started(..) | Event::Unstarted | Event::Ended(_) | Event::Changed(..));
        Ok(DependencyEffect {
            // Restoring a backup holds jobs, and may have ended the jobs that they wait for.
            on_itself: matches!(event, Event::Changed(..) | Event::Requeued | Event::Held(None))
                || (matches!(event, Event::Created(_)) && job.blocker(self.now).is_some()),
            on_others: may_decide.then(|| job.spec.name.clone()),
        })
    }

    fn store_verdicts(&self, job: &mut Job) -> StoreResult<()> {
        let verdicts = job.spec.dependencies.terms.iter().map(|term| term.verdict).collect();
        self.store.apply_event(job, Event::DependenciesEvaluated(verdicts), self.now)
    }

    /// Notes the dependencies that an event may have decided. The queue must show the event already.
    pub(super) fn after_event(&mut self, job: &Job, effect: DependencyEffect) {
        if effect.on_itself {
            self.evaluations.due.insert(job.id, Doubt::All);
        }
        let Some(name) = effect.on_others else { return };
        let dependents = self.queue.dependents();
        let singletons = dependents.next_singletons(job.owner.uid, &name);
        for dependent in dependents.decided_by(job, &self.queue).into_iter().chain(singletons) {
            self.evaluations.doubt(dependent, [job.id, job.submission_id()]);
        }
    }

    /// Evaluates every dependency that events may have decided.
    pub fn evaluate_due_dependencies(&mut self) -> StoreResult<()> {
        while let Some((id, doubt)) = self.evaluations.due.pop_first() {
            self.evaluate_dependencies(id, &doubt)?;
        }
        Ok(())
    }

    /// Evaluates a waiting job's undecided dependencies. It cancels the job if they can never be met and the
    /// job asked for that.
    fn evaluate_dependencies(&mut self, id: JobId, doubt: &Doubt) -> StoreResult<()> {
        self.split_by_corresponding_tasks(id)?;
        let Some(job) = self.queue.get(id).filter(|job| job.is_pending()).cloned() else { return Ok(()) };
        let mut verdicts = Vec::new();
        for term in &job.spec.dependencies.terms {
            let is_in_doubt = match (doubt, term.condition.target()) {
                (Doubt::About(ids), Some(target)) => ids.contains(&target.id),
                _ => true,
            };
            let needs_verdict = is_in_doubt && term.verdict == DependencyVerdict::Open;
            verdicts.push(if needs_verdict { self.verdict(&job, &term.condition)? } else { term.verdict });
        }
        if !verdicts.iter().eq(job.spec.dependencies.terms.iter().map(|term| &term.verdict)) {
            self.record_verdicts(job, verdicts)?;
        }
        let dependencies = self.queue.get(id).map(|job| &job.spec.dependencies);
        if dependencies.is_some_and(|dependencies| {
            dependencies.cancel_if_never && dependencies.verdict() == DependencyVerdict::Never
        }) {
            let ending = Ending::new(self.now, Outcome::Cancelled { by: None })
                .with_cause("its dependency can never be met");
            self.record(id, Event::Ended(ending))?;
        }
        Ok(())
    }

    /// Gives the job's dependencies new verdicts. If the job has many and goes on waiting as before, they are
    /// stored only with its next event.
    fn record_verdicts(&mut self, job: Job, verdicts: Vec<DependencyVerdict>) -> StoreResult<()> {
        let id = job.id;
        let can_put_off =
            verdicts.len() > MAX_TERMS_STORED_AT_ONCE && verdicts.contains(&DependencyVerdict::Open);
        let earlier_verdict = job.spec.dependencies.verdict();
        let event = Event::DependenciesEvaluated(verdicts);
        let mut updated = job;
        updated.apply(event.clone());
        if can_put_off && updated.spec.dependencies.verdict() == earlier_verdict {
            self.evaluations.unstored.insert(id);
            self.queue.replace_verdicts(updated);
            return Ok(());
        }
        self.record(id, event)
    }

    /// Returns whether one condition of the job is met, can never be met, or is still open.
    fn verdict(&mut self, job: &Job, condition: &DependencyCondition) -> StoreResult<DependencyVerdict> {
        let target = match condition {
            DependencyCondition::SameTaskSucceeded(array) => Some(self.corresponding_tasks(job, array)?),
            condition => condition.target().cloned(),
        };
        let Some(target) = target else { return Ok(self.singleton_verdict(job)) };
        // The store is asked only once the queue has nothing left to wait for.
        if self.queue.find(&target).any(|other| condition.waits_for(other)) {
            return Ok(DependencyVerdict::Open);
        }
        let decided = &mut self.evaluations.decided;
        let mut remembered = decided.get(&target.id).filter(|_| target.tasks.is_none()).into_iter().flatten();
        if let Some((_, verdict)) = remembered.find(|(other, _)| other == condition) {
            return Ok(*verdict);
        }
        let mut jobs = self.store.ended_jobs(&target)?;
        jobs.extend(self.queue.find(&target).cloned());
        let verdict = condition.evaluate(&jobs, self.now);
        if target.tasks.is_none() && jobs.len() > 1 {
            if decided.len() >= MAX_REMEMBERED_TARGETS {
                decided.clear();
            }
            decided.entry(target.id).or_default().push((condition.clone(), verdict));
        }
        Ok(verdict)
    }

    /// Returns whether the job still waits for other submissions with the same owner and name.
    fn singleton_verdict(&self, job: &Job) -> DependencyVerdict {
        let own = job.submission_id();
        let is_other_namesake = |other: &Job| {
            other.owner.uid == job.owner.uid
                && other.spec.name == job.spec.name
                && other.submission_id() != own
        };
        let is_oldest = self.queue.dependents().oldest_named(job.owner.uid, &job.spec.name) == Some(own);
        if is_oldest && !self.queue.running().any(is_other_namesake) {
            DependencyVerdict::Met(self.now)
        } else {
            DependencyVerdict::Open
        }
    }

    /// Returns the tasks of `array` that have the same indices as the job. If either is not an array, it
    /// returns all of `array`.
    fn corresponding_tasks(&self, job: &Job, array: &JobRef) -> StoreResult<JobRef> {
        let own = JobRef { tasks: job.array.as_ref().map(|own| own.indices()), ..array.clone() };
        let exist = self.queue.find(&own).next().is_some() || !self.store.ended_jobs(&own)?.is_empty();
        Ok(if exist { own } else { array.clone() })
    }

    /// Splits off the folded tasks whose corresponding tasks in an `aftercorr` dependency have ended. Those
    /// whose corresponding tasks succeeded get one record and the rest get another, so that each record has a
    /// single verdict.
    fn split_by_corresponding_tasks(&mut self, id: JobId) -> StoreResult<()> {
        let Some(job) = self.queue.get(id).filter(|job| job.folded_tasks().is_some()) else { return Ok(()) };
        let open = job.spec.dependencies.terms.iter().filter(|term| term.verdict == DependencyVerdict::Open);
        let arrays = open.filter(|term| matches!(term.condition, DependencyCondition::SameTaskSucceeded(_)));
        for array in arrays.filter_map(|term| Some(term.condition.target()?.id)).collect::<Vec<_>>() {
            let Some(mut tasks) = self.queue.get(id).and_then(Job::folded_tasks).cloned() else { break };
            for live in self.queue.members(array).filter_map(|task| task.array.as_ref()) {
                tasks.remove(&live.indices());
            }
            let ended =
                self.store.ended_jobs(&JobRef { id: array, tasks: Some(tasks.clone()), step: None })?;
            for succeeded in [true, false] {
                let alike = ended.iter().filter(|task| {
                    task.ending().is_some_and(|end| (end.outcome == Outcome::Completed) == succeeded)
                });
                let indices = alike
                    .filter_map(|task| task.array.as_ref())
                    .flat_map(|task| task.indices().iter().collect::<Vec<_>>());
                let decided = indices.collect::<TaskSet>().intersection(&tasks);
                if !decided.is_empty() {
                    self.split_off_tasks(id, Some(&decided))?;
                }
            }
        }
        Ok(())
    }

    /// Refuses dependencies on jobs that don't exist, or that themselves wait for `job`.
    pub fn check_dependencies(
        &self,
        job: &Job,
        dependencies: &Dependencies,
    ) -> StoreResult<Result<(), Failure>> {
        let refuse = |why| Ok(Err(Failure::new(Kind::Dependency, why)));
        let targets = |dependencies: &Dependencies| -> Vec<JobRef> {
            let open = dependencies.terms.iter().filter(|term| term.verdict == DependencyVerdict::Open);
            open.filter_map(|term| term.condition.target().cloned()).collect()
        };
        let mut unvisited = targets(dependencies);
        for target in &unvisited {
            let exists = target.id <= self.last_id && target.id != JobId(0);
            if !exists
                || (target.tasks.is_some()
                    && self.queue.find(target).next().is_none()
                    && self.store.ended_jobs(target)?.is_empty())
            {
                return refuse(format!("there is no job {target}"));
            }
            if self.store.has_pruned_jobs()? && self.store.job(target.id)?.is_none() {
                return refuse(format!(
                    "the record of job {target} has been deleted, so no job can depend on it"
                ));
            }
        }
        // No job can be waiting yet for a job that is only now being submitted.
        if job.id > self.last_id {
            return Ok(Ok(()));
        }
        let mut seen = BTreeSet::new();
        while let Some(target) = unvisited.pop() {
            if job.is_named_by(&target) {
                return refuse(format!("job {} would depend on itself", job.label()));
            }
            unvisited.extend(
                self.queue
                    .find(&target)
                    .filter(|other| seen.insert(other.id))
                    .flat_map(|other| targets(&other.spec.dependencies)),
            );
        }
        Ok(Ok(()))
    }
}
