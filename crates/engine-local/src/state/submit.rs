//! Checking submissions, and adding the accepted jobs to the queue.

use model::{
    ArrayMembership, ArrayShape, ArrayTasks, DependencyVerdict, Failure, Hold, Job, JobId, JobMode, Kind,
    Submission, UnixUser,
};
use scheduler::Submitter;
use store::StoreResult;

use crate::state::EngineState;
use crate::state::queue::latest_start;

/// The maximum number of records that one user can have in the queue. It keeps a user from filling the
/// daemon's memory, whatever limits the site sets.
const MAX_RECORDS_PER_USER: usize = 100_000;

/// The result of a request that may be refused. A refusal changes nothing, so it is a transaction's result
/// rather than its error.
pub(crate) type Refusable<T> = StoreResult<Result<T, Failure>>;

/// A user's Unix groups, which are looked up before the engine is locked. `None` passes every check of
/// groups.
pub(crate) type Groups = Option<Vec<String>>;

/// Returns a refusal from a function that gives an [`Refusable`].
macro_rules! refuse_unless {
    ($checked:expr) => {
        match $checked {
            Ok(value) => value,
            Err(refusal) => return Ok(Err(refusal)),
        }
    };
}
pub(crate) use refuse_unless;

impl EngineState {
    /// Adds a job to the queue. Returns its id, and the notes for the submitter.
    pub fn submit(
        &mut self,
        id: JobId,
        owner: UnixUser,
        groups: Groups,
        submission: Submission,
    ) -> Refusable<(JobId, Vec<String>)> {
        let (job, notes) = refuse_unless!(self.admit(id, owner, groups, &submission)?);
        if job.spec.mode == JobMode::Batch {
            self.store.save_program(job.id, &submission.program)?;
            self.store.save_inherited_context(job.id, &submission.process)?;
        }
        let id = self.create(job)?;
        let is_beyond_shortlist =
            |job: &Job| job.spec.dependencies.terms.is_empty() && !self.queue.is_shortlisted(job);
        self.pending.is_plan_unchanged =
            self.is_settled() && self.queue.get(id).is_some_and(is_beyond_shortlist);
        Ok(Ok((id, notes)))
    }

    /// Refuses a job that breaks the site's limits.
    pub fn check_policy(&self, job: &Job) -> Result<(), Failure> {
        scheduler::check_job(&self.settings.site, self.now, job, self.queue.all())
    }

    /// Refuses a waiting job that could not end by its deadline.
    pub fn check_deadline(&self, job: &Job) -> Result<(), Failure> {
        if latest_start(job).is_none_or(|at| at > job.spec.begin.unwrap_or_default().max(self.now)) {
            return Ok(());
        }
        let message = format!(
            "with a time limit of {}, the job can't finish before its deadline",
            job.resources.time_limit
        );
        Err(Failure::new(Kind::TimeLimit, message).hint(
            "use a shorter --time, or add --time-min (minimum time) so that Rota can shorten the time \
                limit to meet the deadline",
        ))
    }

    /// Checks a submission. Returns the job that it would become, and the notes for the submitter.
    pub fn admit(
        &self,
        id: JobId,
        owner: UnixUser,
        groups: Groups,
        submission: &Submission,
    ) -> Refusable<(Job, Vec<String>)> {
        let site = &self.settings.site;
        refuse_unless!(engine::submission::check(submission));
        if self.queue.count_of(owner.uid) >= MAX_RECORDS_PER_USER {
            let message = format!("you have {MAX_RECORDS_PER_USER} jobs in the queue, which is the limit");
            return Ok(Err(Failure::new(Kind::Limit, message)
                .hint("submit your jobs as arrays: each array counts as one job")));
        }
        refuse_unless!(submission.array.iter().try_for_each(|array| scheduler::check_array(site, array)));
        let admitted = refuse_unless!(scheduler::admit(
            site,
            &Submitter { name: &owner.name, groups },
            &submission.spec.request
        ));
        if id <= self.last_id && self.store.job(id)?.is_some() {
            let message = format!("this machine already has an older job with the id {id}");
            return Ok(Err(Failure::new(Kind::System, message).hint("submit the job again to get a new id")));
        }
        let mut spec = model::JobSpec { admin_comment: None, ..submission.spec.clone() };
        for term in &mut spec.dependencies.terms {
            term.verdict = DependencyVerdict::Open;
        }
        let array = submission.array.as_ref().map(|asked| ArrayMembership {
            id,
            tasks: ArrayTasks::Folded(asked.tasks.clone()),
            throttle: asked.throttle.filter(|max| *max > 0),
            shape: asked.shape.unwrap_or_else(|| ArrayShape::of(&asked.tasks)),
        });
        let hold = submission.hold.then_some(Hold::Owner);
        let mut job = Job { array, hold, ..Job::new(id, owner, self.now, spec, admitted.resources) };
        refuse_unless!(self.check_policy(&job));
        refuse_unless!(self.check_reservation(&job));
        job.resources = refuse_unless!(self.resources_in_bookings(&job));
        refuse_unless!(self.check_dependencies(&job, &job.spec.dependencies)?);
        refuse_unless!(self.check_deadline(&job));
        let mut notes = admitted.notes;
        if job.resources.qos() == model::ResolvedResources::SPARE_QOS && !job.can_borrow() {
            let note = "this job will not borrow idle booked GPUs: to borrow, it must be a batch job that \
                can be requeued, uses whole GPUs and has no --reservation";
            notes.push(note.into());
        }
        Ok(Ok((job, notes)))
    }
}
