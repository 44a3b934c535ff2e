//! Cancelling, signalling, holding, requeueing and extending jobs, through scancel and scontrol.

use std::cmp::Reverse;

use access::{Caller, Permission};
use bookings::Workload;
use linux::threads::lock;
use model::{Backend, Failure, GpuRequest, Job, JobEdit, JobRef, Kind, Span, StopReason};
use protocol::{JobAction, SignalTarget};
use scheduler::{ExternalQueue, Ledger, QueueView, WaitingJob};
use slurm_compat::values::hostlist;
use store::StoreError;

use crate::mirror::MirroredJob;
use crate::state::EngineState;
use crate::translate::{with_cpu_share, with_same_memory};

impl EngineState {
    /// Applies the action to the jobs that `target` names, if the caller may do so to all of them.
    pub(crate) fn control(
        &self,
        caller: &Caller,
        target: &JobRef,
        action: &JobAction,
    ) -> Result<(), Failure> {
        let mirror = lock(&self.mirror);
        let mut jobs: Vec<Job> = mirror.named_by(target).map(|entry| entry.job.clone()).collect();
        let has_ended = jobs.is_empty();
        if has_ended {
            jobs = mirror.store.ended_jobs(target).map_err(StoreError::failure)?;
        }
        drop(mirror);
        for job in &jobs {
            caller.check(Permission::Control(job, action))?;
        }
        let first =
            jobs.first().ok_or_else(|| Failure::new(Kind::NoSuchJob, format!("there is no job {target}")))?;
        // Slurm can requeue a job of its own even after the job has ended.
        let is_slurm_requeue = matches!(action, JobAction::Requeue { .. }) && first.backend == Backend::Slurm;
        if has_ended && !is_slurm_requeue {
            return Err(Failure::new(Kind::AlreadyEnded, format!("job {target} has already ended")));
        }
        // For the job's owner, the command runs as that user, so that Slurm's own rules apply too.
        let owner = (first.owner.uid == caller.uid).then_some(&first.owner);
        let run = |name, options: &[&str]| {
            let mut arguments: Vec<String> = options.iter().map(|option| option.to_string()).collect();
            arguments.push(target.to_string());
            self.commands().change_job(owner, name, &arguments)
        };
        match action {
            JobAction::Cancel => {
                if target.step.is_none() {
                    for job in &jobs {
                        lock(&self.mirror)
                            .record_stop_reason(
                                job.id,
                                StopReason::Cancel { by: caller.uid },
                                self.context.now(),
                            )
                            .map_err(StoreError::failure)?;
                    }
                }
                run("scancel", &[])
            }
            JobAction::Signal(signal, SignalTarget::Batch) => {
                run("scancel", &[&format!("--signal={signal}"), "--batch"])
            }
            JobAction::Signal(signal, SignalTarget::Everything) => {
                run("scancel", &[&format!("--signal={signal}"), "--full"])
            }
            JobAction::Signal(signal, _) => run("scancel", &[&format!("--signal={signal}")]),
            JobAction::Hold { releasable } => {
                run("scontrol", &[if *releasable || owner.is_some() { "uhold" } else { "hold" }])
            }
            JobAction::Release => run("scontrol", &["release"]),
            JobAction::Requeue { hold } => run("scontrol", &[if *hold { "requeuehold" } else { "requeue" }]),
            JobAction::Edit(edits) => {
                for edit in edits {
                    if let JobEdit::Gpus(gpus) = edit {
                        self.check_gpu_change(first, gpus, owner.is_some())?;
                    }
                }
                let tasks = first.resources.tasks;
                let mut arguments = vec!["update".into(), format!("JobId={target}")];
                let edits = with_cpu_share(first, edits, &self.context.settings().site);
                for edit in &with_same_memory(first, edits) {
                    if let JobEdit::Dependencies(new) = edit {
                        self.check_dependencies(new)?;
                    }
                    arguments.extend(slurm_driver::submit::update_settings(edit, tasks).ok_or_else(
                        || {
                            Failure::new(Kind::Unsupported, "Rota can't make that change to a job in Slurm")
                                .hint("use Slurm's own `scontrol update`")
                        },
                    )?);
                }
                self.commands().change_job(owner, "scontrol", &arguments)
            }
            JobAction::Suspend => run("scontrol", &["suspend"]),
            JobAction::Resume => run("scontrol", &["resume"]),
            JobAction::TestSwap => Err(Failure::new(
                Kind::Unsupported,
                "Rota can't move a job's GPU memory to main memory here, because Slurm runs the queue",
            )),
            JobAction::Yield => Err(Failure::new(
                Kind::Unsupported,
                "`rota yield` does not work here, because Slurm runs the queue",
            )
            .hint(format!(
                "if the job was submitted with --resume, run `scancel --batch --signal=USR1 {target}`; this \
                 command only sends a signal, which tells the job to save its work and go back to the queue"
            ))),
            JobAction::Extend(more) => jobs.iter().try_for_each(|job| self.extend(job, *more)),
        }
    }

    /// Refuses a change of the job's GPUs that Slurm would not carry out. Slurm changes only their number for
    /// each node. It accepts another type, or no GPU, but the job then goes on waiting for its old GPUs.
    pub(crate) fn check_gpu_change(
        &self,
        job: &Job,
        new: &[GpuRequest],
        is_owner: bool,
    ) -> Result<(), Failure> {
        let has_filter = self.context.settings().slurm().is_some_and(|layout| layout.settings.has_filter());
        let counts_otherwise =
            lock(&self.mirror).live.get(&job.id).is_some_and(|entry| entry.status.counts_gpus_otherwise);
        let old = &job.resources.gpus;
        let keeps_types = old.iter().map(|need| &need.kinds).eq(new.iter().map(|gpus| &gpus.kinds));
        let message = if has_filter && is_owner {
            "Slurm here does not let users change the GPUs of a job"
        } else if counts_otherwise {
            "Slurm can't change GPUs that were requested with sbatch's --gpus or --gpus-per-task"
        } else if new.iter().any(|gpus| gpus.count == 0) || !(old.is_empty() || keeps_types) {
            "Slurm can change how many GPUs a job asks for, but not their type, and not to none"
        } else {
            return Ok(());
        };
        let label = job.reference();
        Err(Failure::new(Kind::Denied, message).hint(format!(
            "cancel the job with `rota cancel {label}`, and submit it again with `rota retry {label} --gpus \
             ...`"
        )))
    }

    /// Raises the job's time limit, in whole minutes. The daemon runs the command, since only an
    /// administrator of Slurm may do that.
    fn extend(&self, job: &Job, more: Span) -> Result<(), Failure> {
        let limit = job.resources.time_limit + Span::minutes(more.minutes_rounded_up());
        self.check_extension(job, limit)?;
        let arguments = [
            "update".into(),
            format!("JobId={}", job.reference()),
            format!("TimeLimit={}", limit.minutes_rounded_up()),
        ];
        self.commands().change_job(None, "scontrol", &arguments)
    }

    /// Asks Slurm what would limit a longer job, and has the scheduler judge the extension.
    fn check_extension(&self, job: &Job, limit: Span) -> Result<(), Failure> {
        if !linux::user::is_root() {
            return Err(Failure::new(
                Kind::TimeLimit,
                "only this cluster's administrators can give a job more time",
            )
            .hint("save your work, and start a new job when this job ends"));
        }
        self.refresh_rules();
        self.poll_timer.catch_up();
        let settings = self.context.settings();
        let calendar = self.calendar.current();
        let closed_nodes = lock(&self.health).closed.keys().cloned().collect();
        let mirror = lock(&self.mirror);
        let mut waiting = Vec::from_iter(
            mirror.live.values().filter(|entry| entry.position.is_some() && !entry.status.is_held_by_rules()),
        );
        waiting.sort_by_key(|entry| Reverse(entry.status.priority));
        let queue = ExternalQueue {
            max_time: settings.slurm().and_then(|layout| layout.max_time_of(job)),
            running: mirror.running().collect(),
            waiting: waiting.into_iter().map(|entry| waiting_job(entry)).collect(),
            closed_nodes,
            hides_jobs: settings.privacy.jobs,
        };
        let ledger = Ledger::default();
        let snapshot = calendar.snapshot(&Workload::without_jobs(&settings, self.context.now(), &ledger));
        scheduler::check_extension(&snapshot, calendar.bookings(), job, limit, QueueView::External(queue))
    }
}

fn waiting_job(entry: &MirroredJob) -> WaitingJob<'_> {
    let status = &entry.status;
    let required = status.required_nodes.iter().flat_map(|names| hostlist::expand(names)).flatten();
    WaitingJob {
        job: &entry.job,
        expected_start: status.expected_start,
        partitions: status.partitions.as_ref().unwrap_or(&entry.job.resources.partition).split(',').collect(),
        required_nodes: required.collect(),
        has_unknown_needs: !status.fits_one_node,
    }
}
