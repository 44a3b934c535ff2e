//! Requests about one job: its script, supervisor and profile, why it waits, and its scratch folder.

use access::Permission;
use linux::threads::within;
use model::{Failure, Job, JobEdit, JobId, JobMode, JobRef, Kind, MemoryRequest, Outcome, Span, TimeRequest};
use protocol::{JobQuery, JobScope, Reply};

use crate::requests::connection::{Connection, RequestError};

const SCRATCH_TIMEOUT: Span = Span::seconds(10);

impl Connection<'_> {
    /// Returns the script that a batch job was submitted with.
    pub fn script(&self, id: JobId) -> Result<Reply, RequestError> {
        let history = &self.service.history;
        let job = self.inspectable_job(id)?;
        // Slurm may since have given the id of this job's array to someone else's job.
        for first in history.jobs(&[job.submission_id()])? {
            self.caller.check(Permission::Inspect(&first))?;
        }
        let no_script = |reason: &str| Failure::new(Kind::Input, format!("job {id} {reason}"));
        let program = history.program(job.submission_id())?;
        if job.spec.mode != JobMode::Batch {
            return Err(no_script("is interactive, so it has no script").into());
        }
        if program.is_none() {
            self.check_script_is_not_deleted(&job)?;
        }
        let mut program = program.ok_or_else(|| Failure {
            kind: Kind::Unsupported,
            ..no_script("was submitted directly to Slurm, so Rota has no copy of its script")
        })?;
        // A short value can be guessed from its hash, and nobody is shown another user's environment.
        if job.owner.uid != self.caller.uid {
            program.variables = None;
        }
        Ok(Reply::Program(program))
    }

    /// Fails if the job has no script because of an erasure or of pruning.
    fn check_script_is_not_deleted(&self, job: &Job) -> Result<(), RequestError> {
        let pruned_until = self.service.history.scripts_pruned_until()?;
        let why = if store::is_pseudonym(&job.owner) {
            "the data of the job's owner has been erased".into()
        } else if job.ending().is_some_and(|ending| ending.at < pruned_until) {
            match self.service.context.settings().retention.scripts {
                Some(kept) => format!("Rota keeps scripts and arguments for {kept} after a job ends"),
                None => "Rota has deleted the scripts and arguments of old jobs".into(),
            }
        } else {
            return Ok(());
        };
        let message = format!("Rota no longer has the script and the arguments of job {}", job.label());
        Err(Failure::new(Kind::NotFound, message).hint(why).into())
    }

    pub fn latest_job(&self) -> Result<Reply, RequestError> {
        Ok(Reply::JobIds(self.service.history.latest_submission(self.caller.uid)?.into_iter().collect()))
    }

    /// Returns the ids of the job's first submission and of its retries.
    pub fn lineage(&self, id: JobId) -> Result<Reply, RequestError> {
        let job = self.visible_job(id)?;
        Ok(Reply::JobIds(self.service.history.lineage(&job)?))
    }

    pub fn array_page(&self, query: &protocol::ArrayQuery) -> Result<Reply, RequestError> {
        let history = &self.service.history;
        let is_visible_array =
            |job: &Job| job.array.is_some() && job.submission_id() == query.array && self.caller.sees(job);
        let Some(job) = history.jobs(&[query.array])?.pop().filter(is_visible_array) else {
            return Ok(Reply::ArrayPage(None));
        };
        let submissions = if query.with_retries { history.lineage(&job)? } else { vec![query.array] };
        Ok(Reply::ArrayPage(Some(history.array_page(submissions, query)?)))
    }

    /// Returns the socket of a job's supervisor. Fails unless the supervisor is on the caller's machine.
    pub fn supervisor_socket(&self, id: JobId) -> Result<Reply, RequestError> {
        let job = self.inspectable_job(id)?;
        let site = &self.service.context.settings().site;
        let node = site.node_named(job.nodes().next().unwrap_or_default());
        let callers_node = self.via_node.as_ref().unwrap_or(&site.node.name);
        let supervise = self.service.engines.of_job(&job).abilities().supervise;
        match supervise.and_then(|engine| engine.supervisor_socket(&job)) {
            Some(socket) if *callers_node == node.name => Ok(Reply::Path(socket)),
            _ => {
                let message = format!("job {} runs on {}", job.label(), node.name);
                let hint = format!("run `rota shell {}` to open a shell in the job", job.label());
                Err(Failure::new(Kind::Unsupported, message).hint(hint).into())
            }
        }
    }

    /// Explains why a job waits.
    pub fn explain(&mut self, id: JobId) -> Result<Reply, RequestError> {
        let job = self.visible_job(id)?;
        let (mut view, mut explanation) = self.service.engines.of_job(&job).explain(&job)?;
        if let Some(suggestion) = &explanation.suggestion
            && self.has_failed_with(&job, &suggestion.edit)?
        {
            explanation.suggestion = None;
        }
        self.caller.redact(&mut view);
        self.add_program_details(&mut view, false)?;
        Ok(Reply::Why(view.into(), explanation))
    }

    /// Returns whether an earlier try of the job ran out of memory or time, although it had at least as much
    /// as `edit` gives.
    fn has_failed_with(&self, job: &Job, edit: &JobEdit) -> Result<bool, RequestError> {
        let is_too_little_for = |earlier: &Job| match (earlier.ending().map(|ending| &ending.outcome), edit) {
            (Some(Outcome::OutOfMemory), JobEdit::Memory(MemoryRequest::Total(memory))) => {
                *memory <= earlier.resources.memory
            }
            (Some(Outcome::TimedOut), JobEdit::TimeLimit(TimeRequest::Limit(limit))) => {
                *limit <= earlier.resources.time_limit
            }
            _ => false,
        };
        let mut earlier = self.service.history.lineage(job)?;
        earlier.retain(|submission| *submission != job.submission_id());
        if earlier.is_empty() {
            return Ok(false);
        }
        let jobs = earlier.into_iter().map(JobRef::from).collect();
        let query = JobQuery { scope: JobScope::ALL_TIME, jobs, ..JobQuery::default() };
        let ids = self.service.history.ended_job_ids(&query, self.service.context.now())?;
        Ok(self.service.history.jobs(&ids)?.iter().any(is_too_little_for))
    }

    /// Returns what a job has used over time.
    pub fn profile(&self, id: JobId) -> Result<Reply, RequestError> {
        let job = self.visible_job(id)?;
        Ok(Reply::Profile(self.service.guard.profile(&job)?))
    }

    /// Creates the caller's scratch folder, if the site has scratch storage.
    pub fn make_scratch(&self) -> Result<Reply, RequestError> {
        let person = self.caller.person()?;
        let settings = self.service.context.settings();
        if let Some(pattern) = settings.site.storage.scratch().map(String::from) {
            let make = move || linux::disks::make_scratch(&pattern, &person.name, person.uid, person.gid);
            within(SCRATCH_TIMEOUT, "create the scratch folder", make)?;
        }
        Ok(Reply::Done)
    }

    /// Returns the job with exactly this id, if the caller may know that it exists.
    pub fn visible_job(&self, id: JobId) -> Result<Job, RequestError> {
        let mut found = self.service.history.jobs(&[id])?.pop();
        if found.is_none() {
            // The job may have been submitted to Slurm since the last poll.
            self.service.engines.catch_up();
            found = self.service.history.jobs(&[id])?.pop();
        }
        match found {
            Some(job) if self.caller.sees(&job) => Ok(job),
            _ => {
                let clock = self.service.context.settings().wall_clock(self.service.context.now());
                Err(Failure { hint: self.capabilities().why_a_job_may_be_missing(&clock), ..no_such_job(id) }
                    .into())
            }
        }
    }

    /// Returns the job with exactly this id, if the caller may look inside it.
    pub fn inspectable_job(&self, id: JobId) -> Result<Job, RequestError> {
        let job = self.visible_job(id)?;
        self.caller.check(Permission::Inspect(&job))?;
        Ok(job)
    }
}

pub(super) fn no_such_job(id: JobId) -> Failure {
    Failure::new(Kind::NoSuchJob, format!("there is no job {id}"))
}
