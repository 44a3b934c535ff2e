//! Jobs and GPU processes in plain words.

use model::text::{count, join, shorten};
use model::{
    Ending, Exit, GpuProcess, GpuShare, Job, JobView, Outcome, Parameter, Pause, PauseFailure, PauseMethod,
    Reason, ResolvedResources, Run, State, StopReason, WallClock,
};

/// Describes what a job gets, such as "2 a100 GPUs, 8 CPUs, 32G of memory and 1d".
pub fn resources(job: &Job) -> String {
    let ResolvedResources { cpus, memory, time_limit, .. } = job.resources;
    format!("{}, {}, {memory} of memory and a time limit of {time_limit}", gpus(job), count(cpus, "CPU"))
}

/// Describes the GPUs that a job was given or, before it starts, the GPUs that it needs.
pub fn gpus(job: &Job) -> String {
    let counts_by_type: Vec<(u32, String)> = if job.gpus().is_empty() {
        job.resources.gpus.iter().map(|need| (need.count, need.kinds.join(" or "))).collect()
    } else {
        let mut counts: Vec<(u32, String)> = Vec::new();
        for gpu in job.gpus() {
            match counts.iter_mut().find(|(_, kind)| *kind == gpu.kind) {
                Some((number, _)) => *number += 1,
                None => counts.push((1, gpu.kind.clone())),
            }
        }
        counts
    };
    let share = job.shards().map(|shards| GpuShare::Shards(shards.into())).or(job.resources.share);
    let describe = |number: u32, kind: &str| count(number, format!("{kind} GPU").trim_start());
    match (&counts_by_type[..], share) {
        ([], _) => "no GPU".into(),
        ([(_, kind)], Some(share)) => format!("{share} of {}", describe(1, kind)),
        _ => join(counts_by_type.iter().map(|(number, kind)| describe(*number, kind)), " and "),
    }
}

/// Describes a job's GPUs for a table's column, such as "2 a100". A job without GPUs gets "-".
pub fn gpus_briefly(job: &Job) -> String {
    if job.resources.gpus.is_empty() {
        "-".into()
    } else {
        gpus(job).replace(" GPUs", "").replace(" GPU", "")
    }
}

/// Describes the parameters of a sweep's task, such as "lr=0.1 seed=2".
pub fn parameters(parameters: &[Parameter]) -> String {
    const MAX_VALUE_CHARS: usize = 60;
    let describe =
        |Parameter { name, value }: &Parameter| format!("{name}={}", shorten(value, MAX_VALUE_CHARS));
    join(parameters.iter().map(describe), " ")
}

/// Returns the job's label, and for a task of a sweep its parameters too: "7_3 (lr=0.1 seed=2)".
pub fn label_with_parameters(view: &JobView) -> String {
    match &view.parameters[..] {
        [] => view.job.label(),
        all => format!("{} ({})", view.job.label(), parameters(all)),
    }
}

/// Returns the job's name, and for a task of a sweep its parameters too: "train lr=0.1 seed=2".
pub fn name_with_parameters(view: &JobView) -> String {
    match &view.parameters[..] {
        [] => view.job.spec.name.clone(),
        all => format!("{} {}", view.job.spec.name, parameters(all)),
    }
}

/// Returns the value as text, or "?" if the value is not known.
pub fn or_unknown(value: Option<impl ToString>) -> String {
    value.map_or("?".into(), |value| value.to_string())
}

/// Returns a process's command line, after the name of its container if it runs in one.
pub fn command(process: &GpuProcess) -> String {
    let container = process.container.as_ref().map(|name| format!("[container {name}] "));
    container.unwrap_or_default() + &process.command
}

/// Returns a job's state in Rota's own words, such as "waiting" or "timed out".
pub fn state(job: &Job) -> &'static str {
    match &job.state {
        State::Pending => "waiting",
        State::Running(run) if run.stopping.is_some() => "stopping",
        State::Running(_) if job.is_paused() => "paused",
        State::Running(_) => "running",
        State::Ended(ending) => match ending.outcome {
            Outcome::Completed => "completed",
            Outcome::Failed | Outcome::NodeFailed => "failed",
            Outcome::Cancelled { .. } => "cancelled",
            Outcome::TimedOut => "timed out",
            Outcome::OutOfMemory => "out of memory",
            Outcome::MissedDeadline => "too late",
            Outcome::Requeued => "requeued",
            Outcome::Unknown => "ended",
        },
    }
}

/// Says why a job waits, until when it runs, or how it ended. The text is empty if the state says it all.
pub fn detail(view: &JobView, clock: &WallClock) -> String {
    let job = &view.job;
    match (&job.state, &view.reason) {
        (State::Pending, Some(Reason::Begin(at))) => {
            format!("set to start at {} or later", clock.format_briefly(*at))
        }
        (State::Pending, reason) => {
            let start =
                view.expected_start.map(|at| format!("expected to start by {}", clock.format_briefly(at)));
            join(reason.iter().map(Reason::to_string).chain(start), "; ")
        }
        (State::Running(run), _)
            if let Some(pause) = job.pause()
                && matches!(run.stopping, None | Some(StopReason::Requeue)) =>
        {
            let words = pause.describe(clock);
            words.strip_prefix("is paused ").map_or(format!("it {words}"), String::from)
        }
        (State::Running(run), _) => match run.stopping {
            None => where_and_until(job, run, clock),
            Some(StopReason::Reclaim { .. }) => "the owner is taking back the GPU that it borrowed".into(),
            Some(StopReason::Idle) => "it was idle".into(),
            Some(StopReason::Cancel { .. }) => "it was cancelled".into(),
            Some(StopReason::Requeue) => "it will be requeued".into(),
            Some(StopReason::TimeLimit) => "it reached its time limit".into(),
            Some(StopReason::Ending) => "Slurm is cleaning up after it".into(),
            Some(StopReason::Shutdown) => "the machine is shutting down".into(),
        },
        (State::Ended(ending), _) => how_it_ended(job, ending),
    }
}

/// Says on which machines and until when a job runs.
fn where_and_until(job: &Job, run: &Run, clock: &WallClock) -> String {
    let Some(end) = job.ends_at() else { return String::new() };
    // Where the queue has one machine, there is no need to name it.
    let names_nodes = job.backend != model::Backend::Local;
    let nodes: Vec<String> = job.nodes().map(String::from).collect();
    let place = if names_nodes && !nodes.is_empty() {
        format!("on {} ", slurm_compat::values::hostlist::compress(&nodes))
    } else {
        String::new()
    };
    let remark = if run.allocation.borrowed {
        ", on a borrowed GPU"
    } else if run.allocation.express.is_some() {
        ", in the express lane"
    } else if run.full_limit.is_some() && job.yielded.is_none() && job.spec.request.time_min.is_none() {
        ", shortened because of a booking"
    } else {
        ""
    };
    format!("{place}until {}{remark}", clock.format_briefly(end))
}

/// Returns sentences about the pauses of a job's latest attempt that are over, and about how it last yielded.
pub fn past_pauses(job: &Job, clock: &WallClock) -> Vec<String> {
    const MAX_LISTED: usize = 5;
    let of_run = job.run().into_iter().flat_map(|run| &run.pauses).filter(|pause| pause.is_over());
    let pauses: Vec<&Pause> = job.yielded.iter().map(|yielded| &yielded.pause).chain(of_run).collect();
    let describe = |pause: &&Pause| {
        let at = clock.format_briefly(pause.period.from);
        let length = pause.period.length().roughly();
        let others = match pause.jobs_started {
            0 | 1 => String::new(),
            started => format!(" and {}", model::text::count(started - 1, "other short job")),
        };
        match (&pause.failure, pause.method, &pause.for_job) {
            (Some(PauseFailure::NotPaused(cause)), ..) => {
                format!("At {at} the job could not be paused: {cause}.")
            }
            (_, PauseMethod::Save, Some(short)) => {
                format!("At {at} the job saved its work to let {short} run.")
            }
            (_, PauseMethod::Save, None) => {
                format!("At {at} the job saved its work, and went to the end of the queue.")
            }
            (_, _, Some(short)) => {
                format!("At {at} the job was paused for {length} to let {short}{others} run.")
            }
            (_, _, None) => format!("At {at} the job was suspended for {length}."),
        }
    };
    let unlisted = pauses.len().saturating_sub(MAX_LISTED);
    let earlier = (unlisted > 0)
        .then(|| format!("Before that, the job had {}.", model::text::count(unlisted, "pause")));
    let stopped = job.run().map_or(model::Span::ZERO, |run| run.paused_before(clock.now));
    let total = (stopped > model::Span::ZERO).then(|| {
        format!(
            "The job has been paused for {} in total. That time is not charged, and does not count towards \
             its time limit.",
            stopped.roughly()
        )
    });
    pauses[unlisted..].iter().map(describe).chain(earlier).chain(total).collect()
}

fn how_it_ended(job: &Job, ending: &Ending) -> String {
    match (&ending.cause, ending.outcome, ending.exit) {
        (Some(cause), ..) => cause.clone(),
        (_, Outcome::TimedOut, _) => format!("its time limit was {}", job.resources.time_limit),
        (_, Outcome::OutOfMemory, _) => format!("its memory limit was {}", job.resources.memory),
        (_, Outcome::Cancelled { by: Some(uid) }, _) if uid != job.owner.uid => "by an administrator".into(),
        (_, Outcome::Failed, Some(Exit::Code(code))) => format!("exit status {code}"),
        (_, Outcome::Failed, Some(Exit::Signal(signal))) => {
            format!("signal {signal} ({})", slurm_compat::values::signal::description(signal.into()))
        }
        _ => String::new(),
    }
}

/// Says how a job stands, such as "job 7 failed: exit status 3".
pub fn sentence(view: &JobView, clock: &WallClock) -> String {
    let job = &view.job;
    let detail = detail(view, clock);
    let verb = match job.ending().map(|ending| ending.outcome) {
        Some(Outcome::Cancelled { .. } | Outcome::Requeued | Outcome::MissedDeadline) => "was ",
        Some(Outcome::OutOfMemory) => "ran ",
        Some(_) => "",
        None => "is ",
    };
    let separator = match detail.as_str() {
        "" => "",
        purpose if job.pause().is_some() && purpose.starts_with("to ") => " ",
        _ => ": ",
    };
    format!("job {} {verb}{}{separator}{detail}", label_with_parameters(view), state(job))
}

/// Tells the owner of a waiting job how to find out what would start it sooner. A job that Slurm has not
/// looked at yet gets no advice, since it may start at once.
pub fn advice_on_waiting(JobView { job, reason, .. }: &JobView) -> Option<String> {
    let is_unseen = matches!(reason, Some(Reason::Slurm(word, _)) if word.is_empty() || word == "None");
    (!is_unseen)
        .then(|| format!("run `rota why {}` to see what would start the job sooner", job.submission_id()))
}

/// Gives a message a capital first letter. Rota's messages begin in lower case, to follow a command's name.
pub fn capitalise(text: &str) -> String {
    let text = model::text::printable(text);
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
