//! Sharing a job's resources among its steps: granting, launching, stopping and collecting them.

use std::time::Instant;

use model::text::count;
use model::{Exit, Failure, Kind, Outcome, Purpose, Step, StepId, Usage};
use protocol::supervisor::{Message, Report, StepRequest, StepRole, StepSpec, Streams};

use super::Supervisor;
use super::peers::PeerId;
use super::step::{RunningStep, StepStop};
use super::task::{StartFailure, TaskLauncher};
use linux::{machine, processes};

const MAX_STEPS: u32 = 40_000;
const MAX_TASKS: u32 = 1024;
/// A step's name is cut to this many characters.
const MAX_NAME_CHARS: usize = 256;

impl Supervisor {
    /// Refuses a step that the job could never hold.
    pub(super) fn check_step(&self, request: &StepRequest) -> Result<(), Failure> {
        let job = &self.description.job;
        let too_large = |kind, asked: String, held: String| {
            Err(Failure::new(kind, format!("the step asks for {asked}, but job {} has {held}", job.id)))
        };
        if self.is_ending() {
            return Err(Failure::new(
                Kind::AlreadyEnded,
                "the job is ending, so no new command can start in it",
            ));
        }
        if self.steps_granted >= MAX_STEPS {
            return Err(Failure::new(Kind::Busy, format!("a job can have at most {MAX_STEPS} steps"))
                .hint("each srun command is one step; split the work into several jobs"));
        }
        if !(1..=MAX_TASKS).contains(&request.tasks) {
            return Err(Failure::new(
                Kind::Cpus,
                format!("a step must have between 1 and {MAX_TASKS} tasks"),
            ));
        }
        if request.cpus > job.resources.cpus {
            return too_large(Kind::Cpus, count(request.cpus, "CPU"), job.resources.cpus.to_string());
        }
        if let Some((wanted, among)) = &request.gpus {
            let held = self.gpus_among(among).len();
            if held < *wanted as usize {
                return too_large(Kind::Resources, count(*wanted, "GPU"), format!("{held} of that type"));
            }
        }
        if let Some(memory) = request.memory
            && memory > job.resources.memory
        {
            return too_large(
                Kind::Resources,
                format!("{memory} of memory"),
                job.resources.memory.to_string(),
            );
        }
        Ok(())
    }

    /// Returns the indexes of the job's GPUs that are in `among`.
    fn gpus_among(&self, among: &[u32]) -> Vec<u32> {
        self.description.gpus.gpus.iter().map(|gpu| gpu.index).filter(|index| among.contains(index)).collect()
    }

    /// Opens the step and returns its record, if the job has started and enough of its resources are free.
    pub(super) fn grant(&mut self, request: &StepRequest, client: PeerId) -> Option<Step> {
        if self.preparation.is_some() {
            return None;
        }
        let exclusive_steps = || self.steps.iter().filter(|step| !step.request.overlap && !request.overlap);
        if exclusive_steps().map(|step| step.request.cpus).sum::<u32>() + request.cpus
            > self.description.job.resources.cpus
        {
            return None;
        }
        let gpus = match &request.gpus {
            None => self.description.gpus.gpus.iter().map(|gpu| gpu.index).collect(),
            Some((wanted, among)) => {
                let mut free = self.gpus_among(among);
                free.retain(|index| {
                    !exclusive_steps()
                        .any(|step| step.request.gpus.is_some() && step.record.gpus.contains(index))
                });
                free.get(..*wanted as usize)?.to_vec()
            }
        };
        let id = match request.role {
            StepRole::Interactive if self.steps_granted == 0 => StepId::Interactive,
            StepRole::Command if self.steps_granted == 0 => StepId::Command,
            _ => {
                self.next_step += 1;
                StepId::Number(self.next_step - 1)
            }
        };
        Some(self.open_step(id, request.clone(), gpus, Some(client)))
    }

    /// Adds a step that has no tasks yet, and returns its record.
    pub(super) fn open_step(
        &mut self,
        id: StepId,
        request: StepRequest,
        gpus: Vec<u32>,
        client: Option<PeerId>,
    ) -> Step {
        let record = Step {
            id,
            name: request.name.chars().take(MAX_NAME_CHARS).collect(),
            tasks: request.tasks,
            cpus: request.cpus,
            gpus,
            time_limit: request.time_limit,
            started_at: machine::now(),
            usage: Usage::default(),
            end: None,
        };
        let cgroups = self.cgroup.step(id);
        let deadline = request.time_limit.and_then(|limit| Instant::now().checked_add(limit.into()));

        self.steps.push(RunningStep {
            record: record.clone(),
            request,
            client,
            cgroups,
            tasks: Vec::new(),
            kept_ends: Vec::new(),
            has_terminal: false,
            deadline,
            stop: None,
        });
        self.steps_granted += 1;
        record
    }

    /// Starts the tasks of the step that `client` was granted.
    pub(super) fn launch(&mut self, client: Option<PeerId>, mut spec: StepSpec) -> Result<(), Failure> {
        let granted =
            |step: &&mut RunningStep| step.client == client && step.tasks.is_empty() && step.stop.is_none();
        let step = match self.steps.iter_mut().find(granted) {
            Some(step) if step.request.tasks as usize == spec.tasks.len() => step,
            _ => {
                return Err(Failure::new(
                    Kind::AlreadyEnded,
                    "the step (an srun command in the job) was cancelled before it started",
                ));
            }
        };
        // This variable marks the job's processes, so that they can be found even without a cgroup or a
        // supervisor.
        let socket = self.folder.socket().into_os_string();
        spec.process.environment.insert(protocol::supervisor::SOCKET_VARIABLE.into(), socket.into());
        let job = &self.description.job;
        let is_batch = client.is_none();
        let first_line = match job.spec.resume {
            Some(resume) if is_batch && job.restarts > 0 => {
                let max_restarts = resume.max_restarts + job.reclaims;
                Some(slurm_compat::log_lines::attempt(
                    &job.label(),
                    job.restarts,
                    max_restarts,
                    machine::now(),
                ))
            }
            _ => None,
        };
        let launcher = TaskLauncher {
            owner: &self.owner,
            spec: &job.spec,
            cgroup: &step.cgroups.all,
            cores: self.description.job.run().map_or(&[], |run| &run.allocation.cores),
            step_spec: &spec,
            commands: &self.commands,
            exits_with_errno: matches!(step.record.id, StepId::Number(_)),
            is_batch,
            is_script: is_batch && self.has_script,
            unmarked_folder: (!self.journal.has_name).then_some(&self.folder),
            own_network: is_batch && job.spec.purpose == Some(Purpose::App { own_network: true }),
            has_private_log: is_batch && job.spec.has_private_log,
            first_line,
        };
        self.has_children = true;
        step.has_terminal = spec.tasks.iter().any(|task| matches!(task.streams, Streams::Terminal { .. }));
        let mut spawn_all = || -> Result<(), Failure> {
            // The batch step's cgroup was made with the sandbox.
            if !is_batch {
                step.cgroups.own.create()?;
            }
            if let Some(memory) = step.request.memory {
                step.cgroups.own.limit_memory(memory)?;
            }
            for (rank, task) in (0..).zip(&spec.tasks) {
                let (task, ends) = launcher.spawn(task)?;
                step.tasks.push(task);
                step.kept_ends.extend(ends.kept_ends);
                self.peers.queue_with(client, &Message::Streams { task: rank }, ends.client);
            }
            Ok(())
        };
        let spawned = spawn_all();
        if spawned.is_err() {
            step.stop = Some(StepStop { outcome: Outcome::Failed, kill_at: Instant::now() });
        }
        // The batch step is reported later, once it is clear that the job does not return to the queue.
        if !is_batch {
            self.reports.push(Report::Step(step.record.clone()));
        }
        self.next_sample = self.next_sample.min(Instant::now() + super::MIN_SAMPLE_INTERVAL);
        spawned
    }

    /// Asks the chosen steps to end, and has them killed after `kill_wait`.
    pub(super) fn stop_steps(&mut self, outcome: Outcome, chosen: impl Fn(&RunningStep) -> bool) {
        let kill_at = match self.kill_at {
            Some(kill_at) if self.stop.is_some() => kill_at,
            _ => self.kill_time(),
        };
        for step in self.steps.iter_mut().filter(|step| step.stop.is_none() && chosen(step)) {
            step.stop = Some(StepStop { outcome, kill_at });
            step.signal(libc::SIGCONT);
            step.signal(libc::SIGTERM);
            // An interactive shell ignores SIGTERM, but leaves when its terminal hangs up.
            if step.has_terminal {
                processes::signal(libc::SIGHUP, || step.running_tasks());
            }
        }
    }

    /// Records the end of a reaped process and tells its client, if the process was one of the tasks.
    pub(super) fn task_ended(&mut self, pid: i32, exit: Exit, usage: Usage) {
        for index in 0..self.steps.len() {
            let step = &mut self.steps[index];
            let Some(rank) = step.tasks.iter().position(|task| task.pid == pid && task.exit.is_none()) else {
                continue;
            };
            step.tasks[rank].exit = Some(exit);
            step.add_usage(usage);
            let client = step.client;
            self.task_started(index, rank);
            self.peers.queue(client, &Message::TaskEnded { task: rank as u32, exit });
        }
    }

    /// Handles the news that a task has executed its program, or has failed to. Does nothing the second time.
    pub(super) fn task_started(&mut self, index: usize, rank: usize) {
        let step = &mut self.steps[index];
        if step.tasks[rank].start_pipe.is_none() {
            return;
        }
        let failure = step.tasks[rank].start_failure();
        if step.record.id != StepId::Batch {
            if let Some(failure) = failure {
                self.peers.queue(step.client, &Message::Notice(failure.cause));
            }
            return;
        }
        self.start_deadline = None;
        match failure {
            Some(StartFailure { cause, affected: Some(affected), .. }) => self.defer_start(affected, cause),
            // The task was killed because it did not start in time, and the job returns to the queue.
            _ if self.problem.is_some() => {}
            failure => {
                self.reports.extend([Report::Step(step.record.clone()), Report::Launched]);
                // The task is about to exit, with a status that says more than any that could be chosen here.
                self.cause = self
                    .cause
                    .take()
                    .or(failure.map(|failure| format!("it could not start: {}", failure.cause)));
            }
        }
    }

    /// Enforces the steps' own time limits, kills what their tasks left running, and collects the steps that
    /// are empty.
    pub(super) fn advance_steps(&mut self, now: Instant) {
        let overdue =
            |step: &RunningStep| step.stop.is_none() && step.deadline.is_some_and(|deadline| deadline <= now);
        for step in self.steps.iter().filter(|step| overdue(step)) {
            self.peers.queue(
                step.client,
                &Message::Notice(format!("step {} reached its time limit", step.record.id)),
            );
        }
        self.stop_steps(Outcome::TimedOut, overdue);

        let mut index = 0;
        while let Some(step) = self.steps.get(index) {
            let must_kill = step.stop.is_some_and(|stop| stop.kill_at <= now);
            let has_ended = step.tasks_ended() && (!step.tasks.is_empty() || step.stop.is_some());
            // A shell dies of the first signal, while the program under it may still be saving its work.
            let has_grace = has_ended && !must_kill && (step.stop.is_some() || self.is_checkpointing());
            if has_ended && self.is_empty(step) {
                let step = self.steps.remove(index);
                self.collect(step);
                continue;
            }
            if must_kill || (has_ended && !has_grace) {
                step.kill();
            }
            index += 1;
        }
    }

    fn is_empty(&self, step: &RunningStep) -> bool {
        // A subreaper with no children has no descendants, which spares a search of /proc.
        (!step.cgroups.own.exists() && !self.has_children) || step.processes().is_empty()
    }

    /// Adds an ended step's usage to the job's, and reports the step. The end of the batch step ends the job.
    pub(super) fn collect(&mut self, step: RunningStep) {
        let client = step.client;
        let launched = !step.tasks.is_empty();
        let step = step.finish();
        self.usage.user_cpu = self.usage.user_cpu + step.usage.user_cpu;
        self.usage.system_cpu = self.usage.system_cpu + step.usage.system_cpu;
        self.usage.peak_bytes = self.usage.peak_bytes.max(step.usage.peak_bytes);
        self.usage.oom_kills += step.usage.oom_kills;
        if step.usage.oom_kills > 0 {
            let line = slurm_compat::log_lines::out_of_memory(&self.description.job, &step);
            match client {
                Some(_) => self.peers.queue(client, &Message::Notice(line)),
                None => self.append_to_log(&line),
            }
        }
        if step.id == StepId::Batch {
            self.end_job(if launched { step.end.map(|end| end.exit) } else { None });
        }
        self.peers.queue(client, &Message::StepEnded(step.clone()));
        if self.problem.is_none() {
            self.reports.push(Report::Step(step));
        }
    }
}
