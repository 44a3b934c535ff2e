//! Starting a job: its mounts, its scratch folder, the prolog, and then its batch step.
//!
//! The scratch folder and the prolog can take long or hang. Each has a subprocess, so that the job can be
//! cancelled meanwhile.

use std::path::{Path, PathBuf};
use std::time::Instant;

use model::{
    Bytes, Exit, Failure, Fault, JobMode, Kind, OrFail, ProblemScope, Software, Span, StartProblem, StepId,
    StorageAreaSpec,
};
use nix::mount::{MsFlags, mount};
use protocol::supervisor::{Report, StepRequest, StepRole, Stream, Streams};

use super::{CLIENT_TIMEOUT, Supervisor};
use crate::folder::{MOUNTS, SCRIPT};
use crate::spec::{BatchSpec, JobHooks, StartupSpec};
use crate::subprocess::Subprocess;
use linux::namespaces::{stop_propagation, works_in_shared_memory};
use linux::processes::Status;

/// A subprocess that must end before the job can start.
pub(super) struct Preparation {
    pub subprocess: Subprocess,
    pub deadline: Instant,
    stage: Stage,
    /// The batch step to start afterwards.
    batch: Option<BatchSpec>,
}

impl Preparation {
    /// Returns whether to give up waiting. The job's time limit ends the wait for the scratch folder, but not
    /// the prolog.
    pub fn is_overdue(&self, now: Instant, is_at_limit: bool) -> bool {
        self.deadline <= now || (is_at_limit && matches!(self.stage, Stage::Scratch(_)))
    }
}

/// What a [`Preparation`] is doing.
enum Stage {
    /// It is making the owner's scratch folder from this pattern.
    Scratch(String),
    /// It is running the site's prolog.
    Prolog,
}

impl Supervisor {
    /// Makes the job's mounts and begins its start. Any error is the machine's fault, and not the job's.
    pub(super) fn set_up(&mut self, StartupSpec { scratch, batch }: StartupSpec) -> Result<(), Failure> {
        self.description.variables.insert("TMPDIR".into(), self.tmp.clone().into_os_string().into());
        if let Some(namespaces) = &self.namespaces {
            let socket = self.description.variables.get(protocol::socket::SOCKET_VARIABLE);
            let sockets = socket.and_then(|socket| Path::new(socket.as_os_str()).parent());
            let needed = Vec::from_iter([&*self.tmp, &*self.commands].into_iter().chain(sockets));
            if !works_in_shared_memory(&self.description.job.spec) {
                namespaces.mount_shared_memory(self.description.job.resources.memory, &needed)?;
            }
            if !self.description.job.spec.software.mounts.is_empty() {
                self.mount_private_tmpfs().or_cannot(|| "create a private folder for the job's mounts")?;
            }
        }
        match scratch {
            Some(pattern) => self.make_scratch(pattern, batch),
            None => self.run_prolog(batch),
        }
    }

    /// Mounts a small tmpfs to hold the mount points of the job's remote stores. Only the job sees it, and it
    /// goes away with the job's last process. It is not in `TMPDIR`, which scripts often empty.
    fn mount_private_tmpfs(&mut self) -> std::io::Result<()> {
        let point = self.folder.file(MOUNTS);
        let options = format!("size=1m,mode=700,uid={},gid={}", self.owner.uid, self.owner.gid);
        stop_propagation("/")?;
        let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
        mount(Some("rota"), &point, Some("tmpfs"), flags, Some(options.as_str()))?;
        self.description.variables.insert(Software::MOUNTS_VARIABLE.into(), point.into_os_string().into());
        Ok(())
    }

    fn make_scratch(&mut self, pattern: String, batch: Option<BatchSpec>) -> Result<(), Failure> {
        let owner = &self.owner;
        // If this fails, the job still runs, and `rota storage` says why it has no scratch folder.
        let make = || linux::disks::make_scratch(&pattern, &owner.name, owner.uid, owner.gid).ok();
        let subprocess =
            Subprocess::start(make).or_cannot(|| "start a process to create the scratch folder")?;
        let deadline = Instant::now() + self.hooks.start_timeout.into();
        self.preparation = Some(Preparation { subprocess, deadline, stage: Stage::Scratch(pattern), batch });
        Ok(())
    }

    fn run_prolog(&mut self, batch: Option<BatchSpec>) -> Result<(), Failure> {
        self.needs_epilog = true;
        let Some(prolog) = &self.hooks.prolog else { return self.begin(batch) };
        let subprocess = self.hooks.start_script(prolog, "prolog_slurmd")?;
        let deadline = Instant::now() + prolog.max_duration();
        self.preparation = Some(Preparation { subprocess, deadline, stage: Stage::Prolog, batch });
        Ok(())
    }

    /// Continues the start after a preparation. If `has_ended` is false, the preparation is overdue, and its
    /// subprocess is killed.
    pub(super) fn end_preparation(&mut self, has_ended: bool) {
        let Some(Preparation { mut subprocess, stage, batch, .. }) = self.preparation.take() else { return };
        let outcome = match stage {
            Stage::Scratch(_) if has_ended => {
                if let Some(path) = subprocess.result::<Option<PathBuf>>().flatten() {
                    self.description
                        .variables
                        .insert(StorageAreaSpec::SCRATCH_VARIABLE.into(), path.into_os_string().into());
                }
                self.run_prolog(batch)
            }
            Stage::Scratch(pattern) => {
                let within = self.start_timeout();
                Err(Failure::new(
                    Kind::System,
                    format!(
                        "the file system of the scratch folder {pattern} did not respond within {within}"
                    ),
                )
                .hint("ask an administrator to check that file system"))
            }
            Stage::Prolog => match JobHooks::script_result(&mut subprocess) {
                Ok(()) => self.begin(batch),
                Err(message) => {
                    self.fault = Some(Fault::Prolog(self.description.job.id, message.clone()));
                    self.fail_to_start(format!(
                        "the prolog script, which the administrators run before each job, failed: {message}"
                    ));
                    Ok(())
                }
            },
        };
        if !has_ended {
            subprocess.kill();
            self.subprocesses.push(subprocess);
        }
        if let Err(failure) = outcome {
            self.defer_start(ProblemScope::Machine, failure.to_string());
        }
    }

    /// Kills the preparation, if there is one, because the job is ending before it has started.
    pub(super) fn cancel_preparation(&mut self) {
        if let Some(Preparation { subprocess, .. }) = self.preparation.take() {
            subprocess.kill();
            self.subprocesses.push(subprocess);
        }
    }

    /// Starts the batch step, or else reports that the job is ready for its client's steps.
    fn begin(&mut self, batch: Option<BatchSpec>) -> Result<(), Failure> {
        if self.description.job.spec.mode == JobMode::Interactive
            && !self.peers.all.values().any(|peer| peer.owns_job)
        {
            self.client_deadline = Some(Instant::now() + CLIENT_TIMEOUT);
        }
        match batch {
            Some(batch) => self.start_batch(batch),
            None => {
                self.reports.push(Report::Launched);
                Ok(())
            }
        }
    }

    fn start_batch(&mut self, BatchSpec { interpreter, mut step }: BatchSpec) -> Result<(), Failure> {
        self.has_script = interpreter.is_some();
        step.process.environment.extend(self.description.variables.clone());
        for task in &mut step.tasks {
            if let Streams::Separate(
                [_, Stream::File { path, .. }, Stream::Merged] | [_, _, Stream::File { path, .. }],
            ) = &task.streams
            {
                self.log = Some(path.clone());
            }
            let spec = &self.description.job.spec;
            let rota = self.commands.join("rota");
            let path = interpreter.as_ref().map(|_| Bytes::from(self.folder.file(SCRIPT).into_os_string()));
            // The task's own arguments follow the interpreter and the script, or Rota's wrapper for a
            // container.
            let prefix: Vec<Bytes> = match (spec.wrapper_command(), &interpreter) {
                (Some(wrapper), _) => [rota.into_os_string().into()]
                    .into_iter()
                    .chain(wrapper.map(Bytes::from))
                    .chain([path.unwrap_or_default()])
                    .collect(),
                (None, Some(words)) => words.iter().cloned().chain(path).collect(),
                (None, None) => Vec::new(),
            };
            task.arguments.splice(..0, prefix);
        }
        let request = StepRequest {
            role: StepRole::Numbered,
            name: StepId::Batch.to_string(),
            tasks: 1,
            cpus: self.description.job.resources.cpus,
            gpus: None,
            memory: None,
            time_limit: None,
            overlap: true,
        };
        let gpus = self.description.gpus.gpus.iter().map(|gpu| gpu.index).collect();
        self.open_step(StepId::Batch, request, gpus, None);
        self.start_deadline = Instant::now().checked_add(self.hooks.start_timeout.into());
        self.launch(None, step)
    }

    /// Ends a job whose batch script did not begin in time, so that its GPUs do not wait for a file system
    /// that may never answer.
    pub(super) fn give_up_starting(&mut self) {
        let folder = &self.description.job.spec.work_dir;
        let within = self.start_timeout();
        let log = self.log.take().map(|log| format!(" or of {log}")).unwrap_or_default();
        let cause = format!("the file system of {folder}{log} did not respond within {within}");
        // A dead mount leaves the task in uninterruptible sleep. Any other wait, such as for a FIFO that
        // nobody reads, is the job's own fault.
        let mut tasks = self.steps.iter().flat_map(|step| step.running_tasks()).filter_map(Status::of);
        if tasks.any(|task| task.is_stuck) {
            self.defer_start(ProblemScope::Submission, cause);
        } else {
            self.fail_to_start(cause);
        }
    }

    fn start_timeout(&self) -> Span {
        self.hooks.start_timeout.min(self.description.job.resources.time_limit)
    }

    /// Ends the job as failed, because the cause is its own.
    pub(super) fn fail_to_start(&mut self, cause: String) {
        self.cause = Some(format!("it could not start: {cause}"));
        self.end_job(Some(Exit::Code(1)));
    }

    /// Returns the job to the queue, because the cause is the machine's.
    pub(super) fn defer_start(&mut self, affected: ProblemScope, cause: String) {
        self.problem = Some(StartProblem { affected, cause });
        self.log = None;
        self.end_job(None);
    }
}
