//! The lines that Rota adds to a job's log. The lines about a stopped job use Slurm's phrases, because people
//! and tools search for those.

use model::{
    Ending, Job, Memory, MemoryRequest, Outcome, ResourceAdvice, ResourceCeiling, State, Step, StopReason,
    Time,
};

use crate::SlurmTimeFormat;
use crate::values::duration::format_limit;
use crate::values::signal;

/// Returns the line that begins an attempt of a resumable job. The first attempt gets none, so that a job
/// that never restarts has only its own output.
pub fn attempt(label: &str, restarts: u32, max_restarts: u32, now: Time) -> String {
    let number = restarts + 1;
    let left = max_restarts.saturating_sub(restarts);
    format!(
        "rota: job {label} starts attempt {number} (restarts left: {left}), at {}",
        SlurmTimeFormat::local(now).format(now)
    )
}

/// Returns the warning for a resumable job in which no process has a handler for signal `number`.
pub fn unhandled_signal(label: &str, number: i32) -> String {
    let name = signal::name(number);
    format!(
        "no process of job {label} handled {name}, the signal that asks it to save its work. Unless your \
         program saves and loads checkpoints by itself, each attempt starts from the beginning. Add a \
         handler for {name} that saves a checkpoint, or submit the job with a longer --time."
    )
}

/// Returns the line that says why a job is being stopped. A job from `rota run` gets plain words. Any other
/// job gets Slurm's phrase, which tools look for.
pub fn stopped(job: &Job, stop: StopReason, now: Time) -> String {
    if stop == StopReason::TimeLimit && job.can_resume() {
        return format!("rota: job {} has reached its time limit, and is requeued", job.label());
    }
    if stop == StopReason::Requeue && job.spec.resume.is_some() {
        return format!("rota: job {} is requeued", job.label());
    }
    let (in_slurm, in_words) = match stop {
        StopReason::Cancel { .. } => ("", "it was cancelled"),
        StopReason::Ending => ("", "it is ending"),
        StopReason::Reclaim { .. } => (" DUE TO PREEMPTION", "its resources are needed for other work"),
        StopReason::Idle => (" DUE TO IDLENESS", "its GPUs were idle for too long"),
        StopReason::Requeue => (" DUE TO JOB REQUEUE", "it goes back to the queue"),
        StopReason::TimeLimit => (" DUE TO TIME LIMIT", "it has reached its time limit"),
        StopReason::Shutdown => (" DUE TO NODE FAILURE", "the machine is shutting down"),
    };
    if job.spec.from_flags {
        return format!("rota: stopping job {}, because {in_words}", job.label());
    }
    let at = SlurmTimeFormat::local(now).format(now);
    let node = job.run().map_or("", |run| &run.allocation.node);
    format!("slurmstepd: error: *** JOB {} ON {node} CANCELLED AT {at}{in_slurm} ***", job.id)
}

/// Returns the line about a step whose processes were killed for lack of memory.
pub fn out_of_memory(job: &Job, step: &Step) -> String {
    let kills = step.usage.oom_kills;
    if job.spec.from_flags {
        return format!(
            "rota: the kernel killed a process of job {}, because the job had too little memory",
            job.label()
        );
    }
    format!("slurmstepd: error: Detected {kills} oom-kill event(s) in StepId={}.{}.", job.id, step.id)
}

/// Returns the last line for a job that ran out of memory or time. It avoids Slurm's phrases, because tools
/// count them.
pub fn advice(job: &Job, ending: &Ending, ceiling: ResourceCeiling) -> Option<String> {
    let ended =
        Job { state: State::Ended(Ending { run: job.run().cloned(), ..ending.clone() }), ..job.clone() };
    let cause = match ending.outcome {
        Outcome::OutOfMemory => format!(
            "needed more than its {} of memory (shared memory and /dev/shm count too)",
            job.resources.memory
        ),
        // The job goes on in its next attempt.
        Outcome::TimedOut if job.can_resume() => return None,
        Outcome::TimedOut => format!("did not finish within its time limit of {}", job.resources.time_limit),
        _ => return None,
    };
    Some(format!(
        "rota: job {0} {cause}. {1} Run `rota report {0}` to see what the job used.",
        job.label(),
        remedy(&ended, ceiling)?
    ))
}

/// Returns a sentence that says what to try after a job ran out of memory or time.
pub fn remedy(job: &Job, ceiling: ResourceCeiling) -> Option<String> {
    let larger_request = advised_options(job, ResourceAdvice::after(job, None, ceiling)).pop();
    let alternative = match job.ending()?.outcome {
        Outcome::OutOfMemory => "fewer workers or smaller batches",
        Outcome::TimedOut if job.is_interactive() => "`rota extend` while the job runs",
        Outcome::TimedOut if job.spec.resume.is_some() => "more restarts with --resume=N",
        Outcome::TimedOut => "checkpoints with --resume",
        _ => return None,
    };
    let can_retry_so = job.spec.from_flags && !job.is_interactive();
    let larger_request = larger_request.map(|option| {
        if can_retry_so { format!("`rota retry {} {option}`", job.reference()) } else { option }
    });
    Some(match larger_request {
        Some(larger_request) => {
            format!("Rota can't tell how much more the job needs. Try {larger_request}, or {alternative}.")
        }
        None => format!("The job cannot ask for more, so try {alternative}."),
    })
}

/// Returns the options that follow `advice`: the flags of `rota run` if the job came from those, and else
/// the options of sbatch. For sbatch, memory is in the form that the job used, because the forms exclude each
/// other.
pub fn advised_options(job: &Job, advice: ResourceAdvice) -> Vec<String> {
    let ResourceAdvice { cpus, memory, time } = advice;
    // Fewer CPUs must not take memory away that the job needs.
    let memory = memory.or(cpus.and(job.resources.memory_per_cpu).map(|_| job.resources.memory));
    if job.spec.from_flags {
        let flags = [
            cpus.map(|cpus| format!("--cpus={cpus}")),
            memory.map(|memory| format!("--mem={memory}")),
            time.map(|time| format!("--time={time}").replace(' ', "")),
        ];
        return flags.into_iter().flatten().collect();
    }
    let divided = |memory: Memory, parts: u32| Memory(memory.0.div_ceil(parts.max(1).into()));
    let memory_flag = |memory| match job.spec.request.memory {
        Some(MemoryRequest::PerCpu(_)) => format!(
            "--mem-per-cpu={}",
            divided(memory, cpus.map_or(job.resources.cpus, |cpus| cpus * job.resources.tasks))
        ),
        Some(MemoryRequest::PerGpu(_)) => {
            format!("--mem-per-gpu={}", divided(memory, job.resources.gpu_count()))
        }
        _ => format!("--mem={memory}"),
    };
    let cpus_flag = |cpus: u32| match job.spec.request.cpus_per_gpu {
        Some(_) => {
            format!(
                "--cpus-per-gpu={}",
                (cpus * job.resources.tasks).div_ceil(job.resources.gpu_count().max(1))
            )
        }
        None => format!("--cpus-per-task={cpus}"),
    };
    [cpus.map(cpus_flag), memory.map(memory_flag), time.map(|time| format!("--time={}", format_limit(time)))]
        .into_iter()
        .flatten()
        .collect()
}
