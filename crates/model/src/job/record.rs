//! A job's record. It changes only through an [`Event`](crate::Event).

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    ArrayMembership, ArrayTasks, DependencyVerdict, Ending, ExpressAllocation, Gpu, GpuId, GpuRef, JobId,
    JobMode, JobRef, JobSpec, LentByJob, Memory, Outcome, Purpose, ResolvedResources, Run, Span, TaskSet,
    Time, UnixUser, WarningSignal, Yielded, is_default,
};

/// What runs a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Backend {
    /// Rota's own queue runs it, on the daemon's machine.
    #[default]
    #[serde(rename = "local")]
    Local,
    /// A real Slurm runs it, and Rota's record is a mirror of Slurm's.
    #[serde(rename = "slurm")]
    Slurm,
    /// It is a shell or an app, which starts at once inside its owner's booking on a node.
    #[serde(rename = "direct")]
    Direct,
    /// A node's own queue runs it inside its owner's booking, and this record is a mirror of that node's.
    #[serde(rename = "node")]
    Node,
}

impl Backend {
    /// Returns whether such a job runs under one of Rota's supervisors, to which clients can attach.
    pub fn has_supervisor(self) -> bool {
        matches!(self, Self::Local | Self::Direct | Self::Node)
    }
}

/// Who has held a job back from starting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hold {
    #[serde(rename = "owner")]
    Owner,
    #[serde(rename = "administrator")]
    Administrator,
    /// The job comes from a backup, and may have run since. Its owner can release it.
    #[serde(rename = "restore")]
    Restore,
}

/// Whether a job waits, runs or has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    #[serde(rename = "pending")]
    Pending,
    #[serde(rename = "running")]
    Running(Run),
    #[serde(rename = "ended")]
    Ended(Ending),
}

/// The record of one job, of one task of an array, or of an array's tasks that have not started.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    #[serde(rename = "id")]
    pub id: JobId,
    #[serde(rename = "owner")]
    pub owner: UnixUser,
    #[serde(rename = "submitted_at")]
    pub submitted_at: Time,
    /// What the owner submitted. Copies of the record share it, since it is large and seldom changes.
    #[serde(rename = "spec")]
    pub spec: Arc<JobSpec>,
    #[serde(rename = "demand")]
    pub resources: ResolvedResources,
    #[serde(rename = "array")]
    pub array: Option<ArrayMembership>,
    #[serde(rename = "hold")]
    pub hold: Option<Hold>,
    #[serde(rename = "state")]
    pub state: State,
    /// The number of attempts before this one.
    #[serde(rename = "restarts", default, skip_serializing_if = "is_default")]
    pub restarts: u32,
    /// The number of earlier attempts that ended to make room for another job, which is not the job's fault.
    #[serde(rename = "reclaims", default, skip_serializing_if = "is_default")]
    pub reclaims: u32,
    #[serde(rename = "backend", default, skip_serializing_if = "is_default")]
    pub backend: Backend,
    /// What the job has carried over, if its last attempt ended because it saved its work to make room.
    #[serde(rename = "yielded", default)]
    pub yielded: Option<Box<Yielded>>,
}

impl Job {
    /// Returns a pending job that is not held and is not part of an array.
    pub fn new(
        id: JobId,
        owner: UnixUser,
        submitted_at: Time,
        spec: JobSpec,
        resources: ResolvedResources,
    ) -> Self {
        Self {
            id,
            owner,
            submitted_at,
            spec: spec.into(),
            resources,
            array: None,
            hold: None,
            state: State::Pending,
            restarts: 0,
            reclaims: 0,
            backend: Backend::Local,
            yielded: None,
        }
    }

    /// Returns the spec for changing, after copying it if another record shares it.
    pub fn spec_mut(&mut self) -> &mut JobSpec {
        Arc::make_mut(&mut self.spec)
    }

    /// Returns the id that was printed at submission. All tasks of an array share that id.
    pub fn submission_id(&self) -> JobId {
        self.array.as_ref().map_or(self.id, |array| array.id)
    }

    /// Returns the task's index, if the record is a single task of an array.
    pub fn task(&self) -> Option<u32> {
        match self.array.as_ref()?.tasks {
            ArrayTasks::One(index) => Some(index),
            ArrayTasks::Folded(_) => None,
        }
    }

    /// Returns the array tasks that share this record because they have not started.
    pub fn folded_tasks(&self) -> Option<&TaskSet> {
        match &self.array.as_ref()?.tasks {
            ArrayTasks::Folded(tasks) => Some(tasks),
            ArrayTasks::One(_) => None,
        }
    }

    /// Returns the number of jobs that the record stands for.
    pub fn count(&self) -> u32 {
        self.folded_tasks().map_or(1, TaskSet::len)
    }

    /// Returns the id as listings show it: `7`, `7_3` or `7_[4-9%2]`.
    pub fn label(&self) -> String {
        let Some(array) = &self.array else { return self.id.to_string() };
        match (&array.tasks, array.throttle) {
            (ArrayTasks::One(index), _) => format!("{}_{index}", array.id),
            (ArrayTasks::Folded(tasks), None) => format!("{}_[{tasks}]", array.id),
            (ArrayTasks::Folded(tasks), Some(throttle)) => format!("{}_[{tasks}%{throttle}]", array.id),
        }
    }

    /// Returns a reference to this record alone, even if it is the task that has its array's id.
    pub fn reference(&self) -> JobRef {
        JobRef {
            id: self.submission_id(),
            tasks: self.array.as_ref().map(ArrayMembership::indices),
            step: None,
        }
    }

    /// Returns whether `target` names this record or a part of it.
    pub fn is_named_by(&self, target: &JobRef) -> bool {
        match (&target.tasks, &self.array) {
            (None, _) => self.id == target.id || self.submission_id() == target.id,
            (Some(tasks), Some(array)) if array.id == target.id => match &array.tasks {
                ArrayTasks::One(index) => tasks.contains(*index),
                ArrayTasks::Folded(own) => !own.intersection(tasks).is_empty(),
            },
            (Some(_), _) => false,
        }
    }

    pub fn is_pending(&self) -> bool {
        self.state == State::Pending
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, State::Running(_))
    }

    pub fn ending(&self) -> Option<&Ending> {
        if let State::Ended(ending) = &self.state { Some(ending) } else { None }
    }

    /// Returns whether the job has ended successfully.
    pub fn has_completed(&self) -> bool {
        self.ending().is_some_and(|ending| ending.outcome == Outcome::Completed)
    }

    pub fn was_cancelled(&self) -> bool {
        self.ending().is_some_and(|ending| matches!(ending.outcome, Outcome::Cancelled { .. }))
    }

    /// Returns whether the job has ended without completing, and not because it was cancelled.
    pub fn has_failed(&self) -> bool {
        self.ending().is_some() && !self.has_completed() && !self.was_cancelled()
    }

    /// Returns the path of the file to which the job may write its result.
    pub fn result_path(&self) -> Option<String> {
        let stem = self.spec.result_stem.as_ref()?;
        Some(self.task().map_or(format!("{stem}.json"), |index| format!("{stem}-{index}.json")))
    }

    /// Returns the current attempt, or the last attempt if the job has ended after starting.
    pub fn run(&self) -> Option<&Run> {
        match &self.state {
            State::Pending => None,
            State::Running(run) => Some(run),
            State::Ended(ending) => ending.run.as_ref(),
        }
    }

    pub fn started_at(&self) -> Option<Time> {
        self.run().map(|run| run.started_at)
    }

    /// Returns when the job ended, or when it reaches its time limit if it is running. A pause that is under
    /// way counts as lasting for as long as it may.
    pub fn ends_at(&self) -> Option<Time> {
        self.ending().map(|ending| ending.at).or(self.time_after_running(self.resources.time_limit))
    }

    /// Returns the time at which the attempt will have run for this long, if it has no further pause.
    pub fn time_after_running(&self, length: Span) -> Option<Time> {
        self.run().map(|run| run.started_at + run.paused_before(Time::NEVER) + length)
    }

    /// Returns how long the current or last attempt has run, without its pauses.
    pub fn elapsed(&self, now: Time) -> Span {
        let until = self.ending().map_or(now, |ending| ending.at);
        self.run().map_or(Span::ZERO, |run| until.since(run.started_at) - run.paused_before(until))
    }

    /// Returns the GPUs that the job runs or ran on.
    pub fn gpus(&self) -> &[GpuRef] {
        self.run().map_or(&[], |run| &run.allocation.gpus)
    }

    /// Returns the names of the nodes that the job runs or ran on.
    pub fn nodes(&self) -> impl Iterator<Item = &str> {
        let all = self.run().map(|run| [&run.allocation.node].into_iter().chain(&run.allocation.other_nodes));
        all.into_iter().flatten().map(String::as_str)
    }

    /// Returns the node that the job was sent to, if it runs in a booking there. That is known before it
    /// starts.
    pub fn booked_node(&self) -> Option<&str> {
        match self.backend {
            Backend::Direct => self.nodes().next(),
            Backend::Node => self.spec.request.nodes.first().map(String::as_str),
            Backend::Local | Backend::Slurm => None,
        }
    }

    /// Returns the CPUs and the memory that the job has on each node, assuming that they are spread evenly.
    pub fn share_of_each_node(&self) -> (u32, Memory) {
        let nodes = 1 + self.run().map_or(0, |run| run.allocation.other_nodes.len() as u32);
        (self.resources.cpus / nodes, Memory(self.resources.memory.0 / u64::from(nodes)))
    }

    pub fn can_requeue(&self) -> bool {
        self.spec.mode == JobMode::Batch && self.spec.requeue != Some(false)
    }

    /// Returns whether the job has `--resume`, and a restart left for the next time limit.
    pub fn can_resume(&self) -> bool {
        self.can_requeue()
            && self.spec.resume.is_some_and(|resume| self.restarts - self.reclaims < resume.max_restarts)
    }

    /// Returns whether the job could be requeued to give a GPU back.
    pub fn can_yield(&self) -> bool {
        self.can_requeue() && self.spec.request.reservation.is_none() && self.resources.share.is_none()
    }

    /// Returns whether the job may run on an idle booked GPU.
    pub fn can_borrow(&self) -> bool {
        self.can_yield() && self.resources.qos() == ResolvedResources::SPARE_QOS
    }

    /// Returns whether someone works in the job as it runs, as in a shell, an allocation or an app.
    pub fn is_interactive(&self) -> bool {
        self.spec.mode != JobMode::Batch || self.is_app()
    }

    pub fn is_app(&self) -> bool {
        matches!(self.spec.purpose, Some(Purpose::App { .. }))
    }

    /// Returns how many shards the job has, if it shares its GPU.
    pub fn shards(&self) -> Option<u8> {
        self.run()?.allocation.shards
    }

    /// Returns the fraction of `gpu` that the job has, which is 1 unless the job shares its GPU.
    pub fn gpu_fraction(&self, gpu: Option<&Gpu>) -> f64 {
        let (Some(shards), Some(gpu)) = (self.shards(), gpu) else { return 1.0 };
        f64::from(shards) / f64::from(gpu.shards.max(shards))
    }

    /// Returns whether the job is running on a loan.
    pub fn is_borrower(&self) -> bool {
        matches!(&self.state, State::Running(run) if run.allocation.borrowed)
    }

    /// Returns where the job's resources come from, if it runs or ran in the express lane.
    pub fn express(&self) -> Option<&ExpressAllocation> {
        self.run()?.allocation.express.as_ref()
    }

    /// Returns what the job has of each of the jobs that were paused for it.
    pub fn lenders(&self) -> &[LentByJob] {
        self.express().map_or(&[], |express| &express.lenders)
    }

    /// Returns whether the job's GPUs are known rather than guessed. Nothing may be opened or given back for
    /// guessed GPUs.
    pub fn has_known_gpus(&self) -> bool {
        self.run().is_some_and(|run| !run.allocation.guessed)
    }

    pub fn has_gpu(&self, id: &GpuId) -> bool {
        self.gpus().iter().any(|gpu| gpu.id == *id)
    }

    /// Returns the signal that the job gets before its time limit.
    pub fn warning(&self) -> Option<WarningSignal> {
        self.spec.warning.or(self.spec.resume.map(|_| WarningSignal::to_resume(self.resources.time_limit)))
    }

    /// Returns whether output is appended to existing logs. A job that resumes, or that lost a loan,
    /// continues its log whatever it requested.
    pub fn appends_to_logs(&self) -> bool {
        self.spec.append == Some(true)
            || (self.spec.resume.is_some() && self.restarts > 0)
            || self.reclaims > 0
    }

    /// Returns the time from which only resources can hold the job back, or `None` while that time is
    /// unknown.
    pub fn eligible_at(&self) -> Option<Time> {
        match self.spec.dependencies.verdict() {
            DependencyVerdict::Met(at) if self.hold.is_none() => {
                Some(at.max(self.submitted_at).max(self.spec.begin.unwrap_or_default()))
            }
            _ => None,
        }
    }
}
