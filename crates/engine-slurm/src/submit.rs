//! Submitting a job to Slurm as its owner, and never twice.
//!
//! Each submission gets a random tag, which travels in the job's comment. So the job can be found even if the
//! answer of `sbatch` is lost.

use std::path::Path;
use std::time::{Duration, Instant};

use linux::program::{Output, Program};
use linux::threads::lock;
use model::text::{count, excerpt, join, suggest};
use model::{
    Backend, Dependencies, DependencyCondition, Failure, Job, JobAssociation, JobId, JobMode, JobSpec,
    JobView, Kind, Partition, Reason, ResourceRequest, Site, Span, StorageAreaSpec, Submission, Time,
    UnixUser,
};
use protocol::SubmitReceipt;
use slurm_driver::submit::{self, SubmissionTag};
use slurm_driver::{VARIABLES, batch_script};
use store::{StoreError, SubmissionIntent};

use crate::commands::{self, JobFilter};
use crate::explain::exceeds_gpu_limit;
use crate::state::EngineState;
use crate::translate::{Translation, requested_partition, translate_request};

/// The first pause while a submitted job is not listed yet. Each further pause is twice as long.
const FIRST_RETRY_AFTER: Duration = Duration::from_secs(1);
/// How many lines of what `sbatch` printed as warnings are passed on to the user.
const MAX_WARNING_LINES: usize = 5;
/// The most tasks that one dependency can name. Each needs a term in one argument, which Linux limits to
/// 128 kB.
const MAX_AWAITED_TASKS: u32 = 5000;

/// A prepared call of `sbatch`.
struct SbatchCall {
    program: Program,
    /// The batch script, which `sbatch` reads from its standard input.
    script: Vec<u8>,
}

impl EngineState {
    pub(crate) fn submit(
        &self,
        owner: &UnixUser,
        mut submission: Submission,
    ) -> Result<SubmitReceipt, Failure> {
        let intent = SubmissionIntent {
            owner: owner.uid,
            spec: submission.spec.clone(),
            program: submission.program.clone(),
        };
        let mut notes = self.check_and_translate(owner, &mut submission)?.notes;
        if let Some(pattern) = self.context.settings().site.storage.scratch()
            && let Ok(path) = linux::disks::make_scratch(pattern, &owner.name, owner.uid, owner.gid)
        {
            submission
                .process
                .environment
                .insert(StorageAreaSpec::SCRATCH_VARIABLE.into(), path.into_os_string().into());
        }
        let tag = SubmissionTag { number: linux::random::number()?, purpose: submission.spec.purpose };
        lock(&self.mirror)
            .store
            .save_intent(tag, &intent, self.context.now())
            .map_err(StoreError::failure)?;

        let SbatchCall { mut program, script } = self.prepare_sbatch(&submission, tag, "--parsable")?;
        program.folders = log_folders(&submission.spec);
        let printed_id = match self.commands().execute(program, Some(owner), &script) {
            Ok(Output { stdout: text, stderr: errors, .. }) => {
                let warnings = errors.lines().take(MAX_WARNING_LINES);
                notes.extend(warnings.map(|line| excerpt(line).into()));
                parse_job_id(&text)
            }
            Err(failure) if failure.kind == Kind::OutcomeUnknown => None,
            // An error message that Rota doesn't know may not mean that the job was refused.
            Err(failure)
                if failure.kind == Kind::Input
                    && self.find_tagged_job(tag, owner, JobFilter::User(owner.uid)).is_some() =>
            {
                None
            }
            Err(failure) => {
                lock(&self.mirror).store.forget_intent(tag, Time(0)).map_err(StoreError::failure)?;
                return Err(with_hint(failure, &submission.spec.request, &self.context.settings().site));
            }
        };

        let id = self.wait_for_tagged_job(tag, owner, printed_id)?;
        self.poll_timer.note_activity();
        let mirror = lock(&self.mirror);
        if let Some(entry) = mirror.live.get(&id) {
            return Ok(SubmitReceipt { view: entry.view(), notes });
        }
        match mirror.store.job(id).map_err(StoreError::failure)? {
            Some(ended) => Ok(SubmitReceipt { view: JobView::of(ended), notes }),
            None => Err(Failure::new(
                Kind::OutcomeUnknown,
                format!("Slurm accepted job {id}, but Rota could not read the job's full details from Slurm"),
            )
            .hint("before you submit the job again, run `rota jobs` to check whether it is in the queue")),
        }
    }

    /// Waits until Slurm lists the job with this tag, and returns its id. The id that `sbatch` printed is
    /// only where to look first, because the user can make `sbatch` print anything.
    fn wait_for_tagged_job(
        &self,
        tag: SubmissionTag,
        owner: &UnixUser,
        printed_id: Option<JobId>,
    ) -> Result<JobId, Failure> {
        let deadline = Instant::now() + Duration::from(self.commands().timeout);
        let mut filter = printed_id.map_or(JobFilter::User(owner.uid), JobFilter::Job);
        let mut pause = FIRST_RETRY_AFTER;
        loop {
            if let Some(id) = self.find_tagged_job(tag, owner, filter) {
                return Ok(id);
            }
            if Instant::now() > deadline {
                let message = match printed_id {
                    Some(id) => format!("Slurm accepted the job as job {id}, but does not list it"),
                    None => "Slurm has not confirmed whether it accepted the job".into(),
                };
                return Err(Failure::new(Kind::OutcomeUnknown, message).hint(
                    "before you submit the job again, run `rota jobs` to check whether it is in the queue",
                ));
            }
            filter = JobFilter::User(owner.uid);
            std::thread::sleep(pause);
            pause *= 2;
        }
    }

    /// Asks Slurm once for the owner's job with this tag. Returns `None` also if Slurm doesn't answer.
    fn find_tagged_job(&self, tag: SubmissionTag, owner: &UnixUser, filter: JobFilter) -> Option<JobId> {
        let jobs = self.refresh(filter).ok()?;
        jobs.iter().find(|job| job.tag.number == tag.number && job.owner == owner.uid).map(|job| job.id)
    }

    /// Asks Slurm whether it would accept the job, and when the job would start.
    pub(crate) fn dry_run(
        &self,
        owner: UnixUser,
        mut submission: Submission,
    ) -> Result<SubmitReceipt, Failure> {
        let spec = submission.spec.clone();
        let now = self.context.now();
        let Translation { mut resources, notes } = self.check_and_translate(&owner, &mut submission)?;
        let SbatchCall { mut program, script } =
            self.prepare_sbatch(&submission, SubmissionTag { number: 0, purpose: None }, "--test-only")?;
        program.process.environment.extend(VARIABLES.map(|(name, value)| (name.into(), value.into())));
        let stderr = self.commands().execute(program, Some(&owner), &script)?.stderr;
        let (start, partition) = submit::parse_forecast(&stderr);
        if let Some(partition) = partition {
            resources.partition = partition.into();
        }
        let would_wait = start.is_none_or(|start| start > now + Span::seconds(5));
        let job = Job { backend: Backend::Slurm, ..Job::new(JobId(0), owner, now, spec, resources) };
        let view = JobView {
            expected_start: if would_wait { start } else { Some(now) },
            reason: would_wait.then_some(Reason::Priority(None)),
            ..JobView::of(job)
        };
        Ok(SubmitReceipt { view, notes })
    }

    /// Checks the submission, and rewrites its request into one that Slurm can take.
    fn check_and_translate(
        &self,
        owner: &UnixUser,
        submission: &mut Submission,
    ) -> Result<Translation, Failure> {
        engine::submission::check(submission)?;
        self.check_dependencies(&submission.spec.dependencies)?;
        let settings = self.context.settings();
        let site = &settings.site;
        let now = self.context.now();
        let mut translation = translate_request(&mut submission.spec, owner, site, &self.occupancy(), now)?;
        // Slurm accepts a job above a limit, and then keeps it waiting.
        let job =
            Job::new(JobId(0), owner.clone(), now, submission.spec.clone(), translation.resources.clone());
        let gpus = job.resources.gpu_count();
        if exceeds_gpu_limit(gpus, &site.policy.limits_for(JobAssociation::of(&job, site), now)) {
            let note =
                format!("{} is above your limit, so Slurm may never start the job", count(gpus, "GPU"));
            translation.notes.push(note);
        }
        Ok(translation)
    }

    /// Refuses to wait for the success of a job that has failed, and that Slurm no longer lists. Slurm takes
    /// a job that it has forgotten for one that has succeeded.
    pub(crate) fn check_dependencies(&self, dependencies: &Dependencies) -> Result<(), Failure> {
        let mirror = lock(&self.mirror);
        for term in &dependencies.terms {
            let Some(target) = term.condition.target() else { continue };
            if target.tasks.as_ref().is_some_and(|tasks| tasks.len() > MAX_AWAITED_TASKS) {
                let message =
                    format!("on Slurm, a job can depend on at most {MAX_AWAITED_TASKS} individual tasks");
                return Err(Failure::new(Kind::Dependency, message).hint(
                    "depend on the whole job array instead of its individual tasks, for example --after 12 \
                     instead of --after 12_[1-500]",
                ));
            }
            // Slurm remembers that an array has had a failure for as long as any of its tasks is live.
            let is_remembered = target.tasks.is_none() && mirror.named_by(target).next().is_some();
            if is_remembered || !matches!(term.condition, DependencyCondition::Succeeded(_)) {
                continue;
            }
            let ended = mirror.store.ended_jobs(target).map_err(StoreError::failure)?;
            let failed: Vec<&Job> = ended.iter().filter(|job| !job.has_completed()).collect();
            if let Some(first) = failed.first()
                && !failed.iter().any(|job| mirror.is_still_listed(job.id))
            {
                let message = format!(
                    "the new job depends on job {}, but that job did not succeed, and Slurm no longer lists \
                     it",
                    first.label()
                );
                return Err(Failure::new(Kind::Dependency, message)
                    .hint(format!("first run `rota retry {}` to run that job again", first.label())));
            }
        }
        Ok(())
    }

    /// Prepares the call of `sbatch`. `mode_option` says whether it submits the job or only tests it.
    fn prepare_sbatch(
        &self,
        submission: &Submission,
        tag: SubmissionTag,
        mode_option: &str,
    ) -> Result<SbatchCall, Failure> {
        let (script, script_arguments) = batch_script::program(submission, &self.rota_path);
        let mut submission = Submission { program: Default::default(), ..submission.clone() };
        if submission.spec.mode != JobMode::Batch {
            submission.spec.stdout = Some("/dev/null".into());
        }
        let mut arguments = vec![mode_option.to_string()];
        arguments.extend(submit::options(&submission, tag, self.context.now()));
        arguments.push("/dev/stdin".into());
        let mut program = commands::user_command("sbatch", &arguments)?;
        program.arguments.extend(script_arguments);
        // Options in the environment have been read already, and would count twice. The variables of a job
        // from which this one was submitted don't apply to it.
        submission.process.environment.retain(|name, _| {
            !name.starts_with("SBATCH_")
                && !slurm_compat::variables::is_stale(name)
                && ![batch_script::VISITOR_VARIABLE, protocol::supervisor::SOCKET_VARIABLE]
                    .contains(&name.as_str())
        });
        if submission.spec.has_private_log {
            // Slurm creates the log with the umask of `sbatch`, unless this variable names another. The
            // script begins by putting the user's own umask back.
            submission.process.environment.remove("SLURM_UMASK");
            submission.process.umask = 0o077;
        }
        submission.process.environment.append(&mut program.process.environment);
        program.process = submission.process;
        program.folder = submission.spec.submit_dir;
        Ok(SbatchCall { program, script })
    }
}

/// Parses the output of `sbatch --parsable`, whose last line is `ID` or `ID;CLUSTER`.
fn parse_job_id(output: &str) -> Option<JobId> {
    let id = output.lines().last()?.split(';').next()?;
    id.trim().parse().ok().map(JobId)
}

/// Returns the folders of the job's logs, which must be created first. Slurm creates none, and a job whose
/// log can't be opened fails without a message. A folder whose name has a placeholder is left out.
fn log_folders(spec: &JobSpec) -> Vec<String> {
    let folder = |pattern: &String| {
        let path = slurm_compat::pattern::absolute(&spec.work_dir, pattern);
        let folder = Path::new(&path).parent()?.to_str()?;
        (!folder.contains('%')).then(|| folder.to_owned())
    };
    spec.stdout.iter().chain(&spec.stderr).filter_map(folder).collect()
}

/// Adds a hint to Slurm's refusal of a request.
fn with_hint(failure: Failure, request: &ResourceRequest, site: &Site) -> Failure {
    let in_slurm = || site.nodes().filter(|node| node.is_slurm_node()).flat_map(|node| &node.gpus);
    let mut requested_types = request.gpus.iter().flat_map(|gpus| &gpus.kinds);
    let unknown_type = requested_types.find(|kind| !in_slurm().any(|gpu| gpu.is_kind(kind)));
    let partition = requested_partition(site, request);
    let hint = match failure.kind {
        Kind::Partition => {
            format!(
                "the partitions are {}",
                join(site.partitions.iter().map(|partition| &partition.name), ", ")
            )
        }
        Kind::Resources if let Some(kind) = unknown_type => {
            let types = std::collections::BTreeSet::from_iter(in_slurm().map(|gpu| gpu.kind.as_str()));
            format!("there is no GPU of the type {}; {}", excerpt(kind), suggest(kind, types))
        }
        Kind::Resources => {
            "the job may ask for more GPUs, CPUs or memory than any machine that you can use has; \
            run `rota status` to see the machines"
                .into()
        }
        Kind::TimeLimit if let Some(Partition { name, max_time: Some(max), .. }) = partition => {
            format!(
                "the partition {name} allows at most {max}; run `rota admin policy` to see your other limits"
            )
        }
        Kind::NodeName => "run `sinfo --Node` to list the machines on which Slurm runs jobs".into(),
        _ => return failure,
    };
    failure.hint(hint)
}
