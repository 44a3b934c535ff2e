//! Jobs, with their explanations, reports, scripts and logs.

use std::collections::BTreeMap;

use model::{Exit, GpuRef, JobMode, JobView, ProfilePoint, WallClock};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slurm_compat::states::JobState;

use super::{Error, Timestamp, seconds};
use crate::report::Report;
use crate::why::{ExplainedJob, edit_syntax};
use crate::words;

/// A job, one task of an array, or all the waiting tasks of an array.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Job {
    /// The job's id. Each task of an array gets its own id when it starts.
    pub id: u32,
    /// The label that commands use for the job, such as `12` or `12_3`.
    pub label: String,
    /// The name that the owner gave the job.
    pub name: String,
    /// The user name of the job's owner.
    pub user: String,
    /// The account that is charged for the job.
    pub account: String,
    /// The partition that the job is in.
    pub partition: String,
    /// The job's quality of service.
    pub qos: String,
    /// The name of the booking that the job runs in, or that it asked for.
    pub reservation: Option<String>,
    /// The job's state in Slurm's words, such as `PENDING`, `RUNNING` or `COMPLETED`.
    pub state: String,
    /// The reason why the job is waiting, in Slurm's words, such as `Resources`.
    pub reason: Option<String>,
    /// A text that says why the job is waiting, until when it can run, or how it ended.
    pub detail: String,
    /// The array that the job is a part of.
    pub array: Option<JobArray>,
    /// The parameters of a sweep's task, by name. Only the job's owner and administrators can see the
    /// parameters.
    pub parameters: BTreeMap<String, String>,
    /// The job's command line. Only `rota jobs` and `rota show` include it, and only for the job's owner and
    /// administrators.
    pub command: Option<String>,
    /// The number of CPUs that the job gets.
    pub cpus: u32,
    /// The main memory that the job gets, in MiB.
    pub memory_mib: u64,
    /// The number of GPUs that the job gets.
    pub gpus: u32,
    /// The number of shards that the job has, if it shares a GPU with other jobs.
    pub shards: Option<u8>,
    /// The machines that the job runs or ran on.
    pub nodes: Vec<String>,
    /// The GPUs that the job was given. The list is empty until the job starts.
    pub cards: Vec<AssignedGpu>,
    /// This is true if the job has borrowed a GPU that someone else has booked.
    pub borrowed: bool,
    /// This is true if the job has started in the express lane.
    pub express: bool,
    /// The current pause, if the job is paused.
    pub pause: Option<JobPause>,
    /// The time for which the latest attempt has been paused, in seconds. It does not count towards the time
    /// limit.
    pub paused_seconds: f64,
    /// The job's time limit, in seconds.
    pub time_limit_seconds: u64,
    /// The time at which the job was submitted.
    pub submitted: Timestamp,
    /// The time by which a waiting job is expected to start.
    pub expected_start: Option<Timestamp>,
    /// The time at which the job started.
    pub started: Option<Timestamp>,
    /// The time at which the job ended.
    pub ended: Option<Timestamp>,
    /// The position of a waiting job in the queue, counted from 1.
    pub place: Option<u32>,
    /// The number of times that the job was requeued.
    pub restarts: u32,
    /// The job's exit status, as a shell reports it.
    pub exit_status: Option<u8>,
    /// The peak main memory that an ended job used, in bytes.
    pub peak_memory_bytes: Option<u64>,
    /// The CPU time that an ended job used, in seconds.
    pub cpu_seconds: Option<f64>,
    /// The options that name the job's modules, environment, container and mounts.
    pub software: Vec<String>,
    /// The folder that the job runs in.
    pub work_dir: String,
    /// The path of the log of a batch job that has started.
    pub log: Option<String>,
}

/// A pause of a running job.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct JobPause {
    /// The method by which the job is paused: `freeze`, `swap`, `save` or `suspend`.
    pub method: String,
    /// The time at which the pause started.
    pub since: Timestamp,
    /// The latest time at which the job will continue.
    pub until: Timestamp,
    /// The id of the short job for which this job is paused.
    pub for_job: Option<u32>,
    /// The user name of the short job's owner.
    pub for_user: Option<String>,
}

impl From<&model::Pause> for JobPause {
    fn from(pause: &model::Pause) -> Self {
        let method = match pause.method {
            model::PauseMethod::Freeze => "freeze",
            model::PauseMethod::Swap => "swap",
            model::PauseMethod::Save => "save",
            model::PauseMethod::Suspend => "suspend",
        };
        Self {
            method: method.into(),
            since: Timestamp::of_event(pause.period.from),
            until: Timestamp::of_event(pause.period.until),
            for_job: pause.for_job.as_ref().map(|short| short.job.0),
            for_user: pause.for_job.as_ref().map(|short| short.user.clone()),
        }
    }
}

impl Job {
    pub fn new(view: &JobView, clock: &WallClock) -> Self {
        let job = &view.job;
        let ending = job.ending();
        let usage = ending.filter(|ending| ending.run.is_some()).map(|ending| ending.usage);
        let has_log = job.spec.mode == JobMode::Batch && job.run().is_some();
        Self {
            id: job.id.0,
            label: job.label(),
            name: job.spec.name.clone(),
            user: job.owner.name.clone(),
            account: job.resources.account.clone(),
            partition: job.resources.partition.clone(),
            qos: job.resources.qos().into(),
            reservation: slurm_compat::booking_name(job).map(String::from),
            state: JobState::of(job).name.into(),
            reason: view.reason.is_some().then(|| slurm_compat::states::reason(view).into()),
            detail: words::detail(view, clock),
            array: job.array.as_ref().map(|array| JobArray {
                id: array.id.0,
                tasks: array.indices().into(),
                throttle: array.throttle,
            }),
            parameters: view.parameters.iter().map(|each| (each.name.clone(), each.value.clone())).collect(),
            command: view.command.clone(),
            cpus: job.resources.cpus,
            memory_mib: job.resources.memory.0,
            gpus: job.resources.gpu_count(),
            shards: job.shards(),
            nodes: job.nodes().map(String::from).collect(),
            cards: job.gpus().iter().map(AssignedGpu::from).collect(),
            borrowed: job.run().is_some_and(|run| run.allocation.borrowed),
            express: job.express().is_some(),
            pause: job.pause().map(JobPause::from),
            paused_seconds: job.run().map_or(0.0, |run| seconds(run.paused_before(clock.now))),
            time_limit_seconds: job.resources.time_limit.whole_seconds(),
            submitted: Timestamp::of_event(job.submitted_at),
            expected_start: view.expected_start.and_then(Timestamp::new),
            started: job.started_at().and_then(Timestamp::new),
            ended: ending.and_then(|ending| Timestamp::new(ending.at)),
            place: view.position,
            restarts: job.restarts,
            exit_status: ending.and_then(|ending| ending.exit).map(Exit::status),
            peak_memory_bytes: usage.and_then(|usage| usage.peak_bytes),
            cpu_seconds: usage.and_then(model::Usage::cpu).map(seconds),
            software: job.spec.software.flags(),
            work_dir: job.spec.work_dir.clone(),
            log: has_log.then(|| slurm_compat::pattern::log_path(job, false)),
        }
    }
}

/// The array that a job belongs to, and the job's tasks in that array.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct JobArray {
    /// The id of the array as a whole.
    pub id: u32,
    /// The indices of the tasks that this record describes, such as `3` or `4-9`.
    pub tasks: String,
    /// The maximum number of tasks that may run at the same time.
    pub throttle: Option<u32>,
}

/// A GPU that a job or a booking was given.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AssignedGpu {
    /// The GPU's number on its machine.
    pub index: u32,
    /// The GPU's id, which does not change after a reboot. It is usually the UUID.
    pub id: String,
    /// The GPU's type, such as `a100`.
    pub r#type: String,
}

impl From<&GpuRef> for AssignedGpu {
    fn from(gpu: &GpuRef) -> Self {
        Self { index: gpu.index, id: gpu.id.0.clone(), r#type: gpu.kind.clone() }
    }
}

/// A job that a request has put in the queue.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Queued {
    /// The job's id.
    pub job: u32,
    /// The time by which the job is expected to start, if it has to wait and that time is known.
    pub expected_start: Option<Timestamp>,
}

impl From<&JobView> for Queued {
    fn from(view: &JobView) -> Self {
        Self { job: view.job.submission_id().0, expected_start: view.expected_start.and_then(Timestamp::new) }
    }
}

/// A job, with the explanation of why it is waiting or why it ended.
#[derive(Serialize, JsonSchema)]
pub struct JobExplanation {
    #[serde(flatten)]
    pub job: Job,
    /// The explanation, in complete sentences.
    pub lines: Vec<String>,
    /// The change that would start a waiting job sooner.
    pub suggestion: Option<Suggestion>,
    /// The command to run next, if there is something to do.
    pub command: Option<String>,
}

impl JobExplanation {
    pub fn new(why: &ExplainedJob, clock: &WallClock) -> Self {
        let suggestion = why.suggestion.as_ref().and_then(|suggestion| {
            Some(Suggestion {
                option: edit_syntax(&why.view.job, &suggestion.edit)?.sbatch_option,
                starts: Timestamp::new(suggestion.start),
                now: suggestion.is_now,
            })
        });
        Self {
            job: Job::new(&why.view, clock),
            lines: why.lines.clone(),
            suggestion,
            command: why.command.clone(),
        }
    }
}

/// A change to a waiting job that would start it sooner.
#[derive(Serialize, JsonSchema)]
pub struct Suggestion {
    /// The change as an option of `sbatch` or of `rota run`, such as `--time=02:00:00`.
    pub option: String,
    /// The time by which the changed job would start.
    pub starts: Option<Timestamp>,
    /// This is true if the changed job would start immediately.
    pub now: bool,
}

/// A job, with what it used and what to ask for next time.
#[derive(Serialize, JsonSchema)]
pub struct JobReport {
    #[serde(flatten)]
    pub job: Job,
    /// The totals of what the job has used until now.
    pub used: ResourcesUsed,
    /// The job's use over time.
    pub samples: Samples,
    /// The options to use next time. They are options of `rota run` for a job from `rota run`, and otherwise
    /// options of `sbatch`.
    pub directives: Vec<String>,
    /// Other advice, in complete sentences.
    pub remarks: Vec<String>,
}

impl JobReport {
    pub fn new(report: &Report, clock: &WallClock) -> Self {
        let profile = &report.profile;
        Self {
            job: Job::new(&report.view, clock),
            used: ResourcesUsed {
                seconds: seconds(report.view.job.elapsed(clock.now)),
                cpu_seconds: report.cpu_time(clock).map(seconds),
                memory_mib: report.peak_memory().map(|memory| memory.0),
                gpu_percent: profile.overall.gpu_percent,
                gpu_memory_mib: profile.overall.gpu_memory_mib,
                gpu_joules: profile.joules,
            },
            samples: Samples {
                step_seconds: seconds(profile.step),
                points: profile.points.iter().map(Sample::from).collect(),
            },
            directives: report.directives(),
            remarks: report.remarks(clock),
        }
    }
}

/// The totals of what a job has used.
#[derive(Serialize, JsonSchema)]
pub struct ResourcesUsed {
    /// The time for which the job has run, in seconds.
    pub seconds: f64,
    /// The CPU time that the job has used, in seconds. It is estimated from samples until the job ends.
    pub cpu_seconds: Option<f64>,
    /// The peak main memory that the job used, in MiB.
    pub memory_mib: Option<u64>,
    /// The percentage of the time in which the job's GPUs were busy, on average.
    pub gpu_percent: Option<f32>,
    /// The peak memory that the job used on one GPU, in MiB.
    pub gpu_memory_mib: Option<f32>,
    /// The energy that the job's GPUs used, in joules.
    pub gpu_joules: Option<f64>,
}

/// A job's use over time, in steps of equal length.
#[derive(Serialize, JsonSchema)]
pub struct Samples {
    /// The time that each point covers, in seconds.
    pub step_seconds: f64,
    /// The points, from the job's start onwards.
    pub points: Vec<Sample>,
}

/// The resources that a job used during one step of time.
#[derive(Serialize, JsonSchema)]
pub struct Sample {
    /// The number of CPUs that were busy, on average.
    pub cpus: Option<f32>,
    /// The main memory in use, in MiB.
    pub memory_mib: Option<f32>,
    /// The percentage of the time in which the job's GPUs were busy, on average.
    pub gpu_percent: Option<f32>,
    /// The memory in use on the job's GPU with the highest memory use, in MiB.
    pub gpu_memory_mib: Option<f32>,
    /// The power that the job's GPUs used, in watts.
    pub watts: Option<f32>,
}

impl From<&ProfilePoint> for Sample {
    fn from(point: &ProfilePoint) -> Self {
        Self {
            cpus: point.cpus,
            memory_mib: point.memory_mib,
            gpu_percent: point.gpu_percent,
            gpu_memory_mib: point.gpu_memory_mib,
            watts: point.watts,
        }
    }
}

/// The result of reading a batch script without submitting it.
#[derive(Serialize, JsonSchema)]
pub struct ScriptCheck {
    /// The rows of the table that `rota check` prints, with `_` for each space in a row's name.
    pub reading: BTreeMap<String, String>,
    /// Warnings about possible problems that would not prevent the job from being submitted.
    pub warnings: Vec<String>,
    /// The reason why the job would be refused.
    pub refusal: Option<String>,
}

/// What would happen if a job were submitted.
#[derive(Serialize, JsonSchema)]
pub struct JobPreview {
    /// The script that would be submitted. It is null if no script can be built from the fields.
    pub script: Option<String>,
    /// A text that says when the job would start, and what it would get.
    pub summary: Option<String>,
    /// Warnings about possible problems that would not prevent the job from being submitted.
    pub warnings: Vec<String>,
    /// The reason why the job would be refused.
    pub refusal: Option<Error>,
}

/// The program that a job runs.
#[derive(Serialize, JsonSchema)]
pub struct JobScript {
    /// The job's batch script. It is null if the job runs a plain command.
    pub script: Option<String>,
    /// The script's arguments. For a job without a script, this is the command and its arguments.
    pub arguments: Vec<String>,
}

/// A part of a job's log.
#[derive(Serialize, JsonSchema)]
pub struct LogChunk {
    /// The text of this part.
    pub text: String,
    /// The offset in the log at which this part starts, in bytes.
    pub from: u64,
    /// The offset to ask for next.
    pub next: Option<u64>,
    /// The size of the whole log, in bytes. It is null if the job has no log yet.
    pub size: Option<u64>,
    /// This is true if the job has ended, so that the log will not grow.
    pub ended: bool,
}

/// A message that asks the administrators for help with a job.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SupportMessage {
    /// The text of the message, with secrets hidden.
    pub text: String,
    /// This is true if the message was sent, and false if it is only shown.
    pub sent: bool,
}
