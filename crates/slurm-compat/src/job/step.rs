//! Working out a step's tasks, CPUs and GPUs from its options and from the resources of its job.

use model::text::excerpt;
use model::{Failure, Gpu, GpuCountScope, GpuRequest, Job, Kind, Memory, MemoryRequest, TaskSet};

use super::{JobOptions, split_words};
use crate::values::{self, unreadable};

/// The rule for which of a step's GPUs each task sees.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GpuBind {
    All,
    /// Each task sees this many GPUs.
    PerTask(u32),
    /// Each task sees one GPU, which this many tasks share.
    Single(u32),
    /// Each task sees the GPU at the next of these positions among the step's GPUs. The list repeats.
    Map(Vec<u32>),
}

impl GpuBind {
    pub(super) fn parse(text: &str) -> Result<Self, Failure> {
        let binding = text.trim_start_matches("verbose").trim_start_matches(',');
        let (name, argument) = binding.split_once(':').unwrap_or((binding, ""));
        let numbers: Option<Vec<u32>> =
            values::split_list(argument).iter().map(|number| number.parse().ok()).collect();
        match (name, numbers.as_deref()) {
            // A job's cores are already the ones closest to its GPUs.
            ("" | "none" | "closest", _) => Ok(Self::All),
            ("per_task", Some(&[count])) if count > 0 => Ok(Self::PerTask(count)),
            ("single", Some(&[tasks])) if tasks > 0 => Ok(Self::Single(tasks)),
            ("map_gpu", Some(list @ [_, ..])) => Ok(Self::Map(list.to_vec())),
            _ => Err(unreadable(
                text,
                "a GPU binding",
                "write per_task:N, single:N, map_gpu:LIST, closest or none",
            )),
        }
    }

    /// Returns the GPUs that the task with this rank sees, given the indices of all of the step's GPUs.
    pub fn visible_gpus(&self, rank: u32, all: &[u32]) -> Vec<u32> {
        let positions = match self {
            _ if all.is_empty() => return Vec::new(),
            Self::All => return all.to_vec(),
            Self::PerTask(count) => (0..(*count).min(all.len() as u32))
                .map(|n| rank.wrapping_mul(*count).wrapping_add(n))
                .collect(),
            Self::Single(tasks) => vec![rank / tasks],
            Self::Map(list) => vec![list[rank as usize % list.len()]],
        };
        positions.into_iter().map(|position| all[position as usize % all.len()]).collect()
    }
}

/// The resources of a step.
#[derive(Debug, PartialEq, Eq)]
pub struct StepResources {
    pub tasks: u32,
    pub cpus: u32,
    /// The number of GPUs, and the indices of the GPUs to choose from. With `None` the step shares all of the
    /// job's GPUs.
    pub gpus: Option<(u32, Vec<u32>)>,
    pub memory: Option<Memory>,
    pub bind: GpuBind,
}

impl StepResources {
    /// Works out the resources of a step in `job`, which has `job_gpus`. `inside` is false for an srun that
    /// made the job itself, and so gets all of it.
    pub fn new(options: &JobOptions, job: &Job, job_gpus: &[Gpu], inside: bool) -> Self {
        let step_request = &options.spec.request;
        let job_request = &job.spec.request;
        let per_task = |gpu_requests: &[GpuRequest]| {
            gpu_requests.iter().find(|gpus| gpus.per == GpuCountScope::Task).cloned()
        };
        let gpus_per_task =
            per_task(if step_request.gpus.is_empty() { &job_request.gpus } else { &step_request.gpus });
        let bind =
            options.step.gpu_bind.clone().or(gpus_per_task.as_ref().map(|each| GpuBind::PerTask(each.count)));
        let bind = bind
            .or(step_request.tasks_per_gpu.or(job_request.tasks_per_gpu).map(GpuBind::Single))
            .unwrap_or(GpuBind::All);
        if !inside {
            return Self {
                tasks: job.resources.tasks,
                cpus: job.resources.cpus,
                gpus: None,
                memory: None,
                bind,
            };
        }

        let by_gpus = step_request.tasks_per_gpu.map(|each| each.saturating_mul(job_gpus.len() as u32));
        let tasks = step_request
            .tasks
            .or(step_request.tasks_per_node)
            .or(by_gpus)
            .unwrap_or(job.resources.tasks)
            .max(1);
        let gpu_requests: Vec<GpuRequest> = if step_request.gpus.is_empty() {
            gpus_per_task.into_iter().collect()
        } else {
            step_request.gpus.clone()
        };
        let count = |per| {
            gpu_requests
                .iter()
                .filter(|gpus| gpus.per == per)
                .fold(0, |sum: u32, gpus| sum.saturating_add(gpus.count))
        };
        let requested_gpus = count(GpuCountScope::Task)
            .saturating_mul(tasks)
            .max(count(GpuCountScope::Job))
            .max(count(GpuCountScope::Node))
            .max(count(GpuCountScope::Socket));
        let has_requested_type = |gpu: &&Gpu| {
            gpu_requests
                .iter()
                .any(|gpus| gpus.kinds.is_empty() || gpus.kinds.iter().any(|kind| gpu.is_kind(kind)))
        };
        let gpus = (!gpu_requests.is_empty() && job.resources.share.is_none()).then(|| {
            (requested_gpus, job_gpus.iter().filter(has_requested_type).map(|gpu| gpu.index).collect())
        });
        let gpu_count = if gpu_requests.is_empty() { job_gpus.len() as u32 } else { requested_gpus };

        // The step inherits the job's CPUs per task, as far as there are enough CPUs for this many tasks.
        let inherited = job_request.cpus_per_task.unwrap_or(1).min(job.resources.cpus / tasks).max(1);
        let by_gpus = step_request.cpus_per_gpu.map(|each| each.saturating_mul(gpu_count));
        let needed_cpus =
            by_gpus.unwrap_or(tasks.saturating_mul(step_request.cpus_per_task.unwrap_or(inherited)));
        let needed_cpus = if step_request.overcommit || job_request.overcommit {
            needed_cpus.min(job.resources.cpus)
        } else {
            needed_cpus
        };
        let exact = options.step.exact || step_request.cpus_per_task.or(step_request.cpus_per_gpu).is_some();
        let cpus = if exact { needed_cpus } else { needed_cpus.max(job.resources.cpus) };
        let memory = step_request.memory.map(|memory| match memory {
            MemoryRequest::Total(total) => total,
            MemoryRequest::PerCpu(each) => each.times(needed_cpus),
            MemoryRequest::PerGpu(each) => each.times(gpu_count),
        });
        Self { tasks, cpus, gpus, memory: memory.filter(|memory| memory.0 > 0), bind }
    }
}

/// Parses a `--multi-prog` file, and returns the command of each task. Each line has ranks and a command, in
/// which `%t` is the rank and `%o` is the rank's position among the line's ranks.
pub fn programs_by_rank(text: &str, tasks: u32) -> Result<Vec<Vec<String>>, Failure> {
    let mut lines = Vec::new();
    for line in text.lines() {
        if let [ranks, command @ ..] = &split_words(line)?.words[..] {
            let ranks: TaskSet = if ranks == "*" {
                (0..tasks).collect()
            } else {
                ranks
                    .parse()
                    .map_err(|_| unreadable(ranks, "a list of ranks", "write them like 0, 1-3 or *"))?
            };
            if command.is_empty() {
                return Err(Failure::new(Kind::Input, format!("'{}' contains no command", excerpt(line))));
            }
            lines.push((ranks, command.to_vec()));
        }
    }
    let program = |rank: u32| {
        let line = lines.iter().find(|(ranks, _)| ranks.contains(rank));
        let (ranks, command) =
            line.ok_or_else(|| Failure::new(Kind::Input, format!("the file has no line for task {rank}")))?;
        let offset = ranks.iter().position(|other| other == rank).unwrap_or(0).to_string();
        Ok(command.iter().map(|word| word.replace("%t", &rank.to_string()).replace("%o", &offset)).collect())
    };
    (0..tasks).map(program).collect()
}
