//! Simulated jobs: how they are submitted, recognised and ended, and what they use.

use model::{
    Ending, Exit, GpuCountScope, GpuRequest, Job, JobSpec, Memory, MemoryRequest, Node, Outcome, Program,
    ResourceRequest, Span, Submission, Sweep, SweepAxis, Time, TimeRequest, Usage, UsageSample,
};
use slurm_compat::pattern;

use crate::lab::Lab;
use crate::scenario::{SweepPlan, Work};

/// The comment that marks a job as simulated. It tells the visitor's simulated jobs from their real ones.
const COMMENT: &str = "simulated by the demo";
/// For each GPU, a simulated job asks for this part of the machine's CPUs and memory.
const PARTS_OF_MACHINE: u32 = 16;
/// How much of its CPUs and its memory a simulated job uses.
pub const USED_FRACTION: f64 = 0.8;

impl Lab {
    /// Returns whether no real process runs for this job. That holds for every job of a simulated person.
    pub fn is_simulated(&self, job: &Job) -> bool {
        job.owner.uid != self.people.visitor.uid || job.spec.comment.as_deref() == Some(COMMENT)
    }

    /// Returns the work that a simulated job does, unless the visitor has renamed the job.
    pub fn work_of(&self, job: &Job) -> Option<&Work> {
        self.scenario.work(&job.spec.name).ok().filter(|_| self.is_simulated(job))
    }

    /// Returns what `rota run` would submit for this work.
    pub fn submission(&self, work: &Work, node: &Node) -> Submission {
        let folder = self.files.to_string_lossy().into_owned();
        let plan = &self.scenario.sweep;
        let sweep = (work.name == plan.work).then(|| plan.sweep());
        let log_name = if sweep.is_some() { "%A_%a" } else { "%j" };
        let request = ResourceRequest {
            time: Some(TimeRequest::Limit(work.limit.0)),
            cpus_per_task: Some((node.cpus / PARTS_OF_MACHINE).max(1) * work.gpus),
            memory: Some(MemoryRequest::Total(
                Memory(node.memory.0 / u64::from(PARTS_OF_MACHINE)).times(work.gpus),
            )),
            gpus: vec![GpuRequest {
                per: GpuCountScope::Job,
                count: work.gpus,
                kinds: vec![work.gpu_kind.clone()],
            }],
            ..ResourceRequest::default()
        };
        let spec = JobSpec {
            name: work.name.clone(),
            request,
            comment: Some(COMMENT.into()),
            command: Some(work.command.clone()),
            submit_line: format!(
                "rota run --gpus {}:{} --time {} -- {}",
                work.gpu_kind, work.gpus, work.limit.0, work.command
            ),
            from_flags: true,
            stdout: Some(format!("{}/simulated-{log_name}.log", pattern::literal(&folder))),
            has_private_log: true,
            is_sweep: sweep.is_some(),
            result_stem: sweep.is_some().then(|| format!("{folder}/simulated-result")),
            work_dir: folder.clone(),
            submit_dir: folder,
            ..JobSpec::default()
        };
        let arguments = work.command.split(' ').map(Into::into).collect();
        Submission {
            spec,
            program: Program { arguments, sweep, ..Program::default() },
            ..Submission::default()
        }
    }

    /// Returns how long a simulated job runs if nobody stops it, and how it then ends.
    pub fn natural_end(&self, job: &Job) -> (Span, Outcome) {
        let limit = self.work_of(job).map_or(job.resources.time_limit, |work| work.limit.0);
        match job.task().map(|task| self.scenario.sweep.accuracy(task)) {
            Some(None) => (scaled(limit, 0.2), Outcome::Failed),
            _ => {
                (scaled(limit, 0.6 + 0.3 * chance(job.task().unwrap_or(job.id.0).into())), Outcome::Completed)
            }
        }
    }
}

impl SweepPlan {
    pub fn sweep(&self) -> Sweep {
        let axis = |name: &str, values: Vec<String>| SweepAxis {
            names: vec![name.into()],
            rows: values.into_iter().map(|value| vec![value]).collect(),
        };
        let seeds = axis("seed", (1..=self.seeds).map(|seed| seed.to_string()).collect());
        let rates = axis("lr", self.rates.iter().map(|rate| rate.lr.clone()).collect());
        Sweep { axes: vec![seeds, rates], variables: Vec::new() }
    }

    /// Returns the accuracy that a task reaches, or `None` if its training fails.
    pub fn accuracy(&self, task: u32) -> Option<f64> {
        let rate = self.rates.get((task as usize).checked_rem(self.rates.len())?)?;
        Some(rate.accuracy? + 0.012 * (chance(task.into()) - 0.5))
    }
}

/// Returns the CPU time and the memory that a simulated job has used by this time.
pub fn usage(job: &Job, at: Time) -> UsageSample {
    let elapsed = job.elapsed(at);
    UsageSample {
        elapsed,
        cpu: scaled(elapsed, f64::from(job.resources.cpus) * USED_FRACTION),
        memory: Memory((job.resources.memory.0 as f64 * USED_FRACTION) as u64),
    }
}

/// Returns the end of a running job, as its supervisor would report it.
pub fn ending(job: &Job, at: Time, outcome: Outcome) -> Ending {
    let exit = match outcome {
        Outcome::Completed => Exit::SUCCESS,
        Outcome::Failed => Exit::Code(1),
        _ => Exit::Signal(signal_hook::consts::SIGTERM as u8),
    };
    let used = usage(job, at);
    let usage = Usage { user_cpu: used.cpu, peak_bytes: Some(used.memory.bytes()), ..Usage::default() };
    Ending { exit: Some(exit), usage, ..Ending::new(at, outcome) }
}

/// Returns a number from 0 to 1 that looks random, and is always the same for the same seed.
pub fn chance(seed: u64) -> f64 {
    fastrand::Rng::with_seed(seed).f64()
}

pub fn scaled(span: Span, factor: f64) -> Span {
    Span::seconds((span.whole_seconds() as f64 * factor) as u64)
}
