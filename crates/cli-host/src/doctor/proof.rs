//! Proves that jobs are confined. Real jobs, with a GPU and without, report what the kernel let them do.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use cli_core::{PROGRAM_NAME, output};
use model::text::{count, gpus};
use model::{
    Bytes, ClusterStatus, Failure, Finding, GpuCountScope, GpuRequest, Job, JobId, JobView, Kind,
    MemoryRequest, Node, NodeQueue, Outcome, Span, Submission, TimeRequest, Uid, Vendor,
};
use protocol::node::NodeHealth;
use protocol::{Client, JobAction, JobQuery, JobScope};
use views::words;

use super::probe::{self, DeviceAccess, ProbeReport};

pub(super) const SUBJECT: &str = "test job";
/// How long a test job may wait in the queue.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a test job may run. A driver can take a minute to wake its GPUs.
const TIME_LIMIT: Span = Span::minutes(2);
const REMEDY: &str = "look at the cgroups line above, and read the daemon's log";
const BOOK_FIRST: &str =
    "as the same user, run `rota book --gpus 1 --for 15m` to book a GPU, and then run `rota doctor` again";

/// Runs the test jobs in the daemon's own queue. `devices` has the number and the device file of each GPU.
pub(super) fn in_the_queue(cluster: &ClusterStatus, devices: &[(u32, PathBuf)]) -> Vec<Finding> {
    let node = &cluster.site.node;
    if node.queue != NodeQueue::Embedded {
        return vec![left_to_slurm()];
    }
    if cluster.demo_folder.is_some() {
        let words = "no test job was run, because the demo does not confine jobs";
        return vec![Finding::note(SUBJECT, words, "run `sudo rota serve` without --demo to confine jobs")];
    }
    let run = |submission: Submission| {
        let mut client = Client::connect()?;
        // Where the queue is turned off, even a test job needs a booking.
        let needs_booking = cluster.site.only_in_bookings;
        let id = client
            .submit(submission)
            .map_err(|failure| match needs_booking {
                true => Failure { kind: Kind::Busy, ..failure }.hint(BOOK_FIRST),
                false => failure,
            })?
            .view
            .job
            .id;
        Ok(await_job(&mut client, id, |_, _| false)?.job)
    };
    let mut findings = run_and_judge(node, &cluster.site.name, cluster.daemon == Uid::ROOT, devices, run);
    findings.extend(cluster.site.express.allows_swap.then(|| super::swap::finding(cluster)));
    findings
}

/// Has `rota node` run the test jobs, which then need no booking and no daemon.
pub(super) fn on_this_node(NodeHealth { node, report }: &NodeHealth) -> Vec<Finding> {
    if !linux::user::is_root() {
        return vec![Finding::note(
            SUBJECT,
            "on a node, only root can run test jobs",
            "run `sudo rota doctor`",
        )];
    }
    let run = |submission| protocol::node::run_test_job(submission, Duration::from(TIME_LIMIT) * 2);
    run_and_judge(node, &node.name, true, &report.devices, run)
}

fn left_to_slurm() -> Finding {
    let words = "no test job was run, because Rota's own queue does not run jobs on this machine";
    Finding::note(
        SUBJECT,
        words,
        "if this lab uses Slurm, run `rota cluster check` to start a test job on each machine",
    )
}

/// Has `run` take a job without a GPU to its end, and then one with a GPU, and judges what they report.
fn run_and_judge(
    node: &Node,
    site_name: &str,
    should_confine: bool,
    devices: &[(u32, PathBuf)],
    run: impl Fn(Submission) -> Result<Job, Failure>,
) -> Vec<Finding> {
    output::message(PROGRAM_NAME, "running test jobs");
    let mut findings = Vec::new();
    for gpu_count in 0..=u32::from(!devices.is_empty()) {
        let arguments = [probe::VERB.into()].into_iter().chain(devices.iter().map(|(_, path)| path.clone()));
        match test_job(site_name, gpu_count, arguments).and_then(&run).and_then(with_report) {
            Ok(_) if !should_confine => {
                return vec![Finding::ok(
                    SUBJECT,
                    "the test job ran, but its GPUs, CPUs and memory were not limited",
                )];
            }
            Ok((job, report)) => {
                findings.extend(judge_gpu_access(node, &job, &report, devices));
                if gpu_count == 0 {
                    findings.extend(judge_limits(&job, &report));
                }
            }
            Err(failure) if failure.kind == Kind::Unsupported => return vec![left_to_slurm()],
            Err(failure) if failure.kind == Kind::Busy => findings.push(Finding::note(
                SUBJECT,
                failure.message,
                failure.hint.unwrap_or("run `rota doctor` again when the job can start".into()),
            )),
            Err(failure) => {
                findings.push(Finding::from_failure(SUBJECT, failure, "read Rota's log on this machine"))
            }
        }
    }
    findings
        .dedup_by(|next, first| first.remedy.as_deref() == Some(BOOK_FIRST) && next.remedy == first.remedy);
    findings
}

/// Names a test job. On a node, test jobs are in no queue, and so have no number.
fn job_name(job: &Job) -> String {
    if job.id == JobId(0) { "the test job".into() } else { format!("job {}", job.id) }
}

/// Returns a test job that runs `rota` with these arguments.
pub(super) fn test_job(
    site_name: &str,
    gpu_count: u32,
    arguments: impl IntoIterator<Item = PathBuf>,
) -> Result<Submission, Failure> {
    let mut submission = Submission::default();
    let spec = &mut submission.spec;
    spec.name = "rota-doctor".into();
    spec.work_dir = "/".into();
    spec.submit_dir = "/".into();
    let folder = user_env::logs::private_folder(false);
    spec.stdout =
        Some(format!("{}/{site_name}-%j.log", slurm_compat::pattern::literal(&folder.to_string_lossy())));
    spec.has_private_log = true;
    spec.requeue = Some(false);
    spec.request.time = Some(TimeRequest::Limit(TIME_LIMIT));
    spec.request.cpus_per_task = Some(1);
    spec.request.memory =
        Some(MemoryRequest::Total(if gpu_count == 0 { probe::MEMORY } else { probe::MEMORY.times(4) }));
    spec.request.gpus.push(GpuRequest { per: GpuCountScope::Job, count: gpu_count, kinds: Vec::new() });
    let arguments = [protocol::current_program()?].into_iter().chain(arguments);
    submission.program.arguments = arguments.map(|word| Bytes::from(word.into_os_string())).collect();
    submission.process = protocol::inherited_process_settings(&Default::default(), None);
    Ok(submission)
}

/// Waits until a test job has ended or `is_ready` holds for it. A job that can't start soon is cancelled.
pub(super) fn await_job(
    client: &mut Client,
    id: JobId,
    mut is_ready: impl FnMut(&mut Client, &Job) -> bool,
) -> Result<JobView, Failure> {
    let began = Instant::now();
    let query = JobQuery { scope: JobScope::ALL_TIME, jobs: vec![id.into()], ..JobQuery::default() };
    loop {
        let gone = || Failure::new(Kind::NoSuchJob, format!("there is no job {id}"));
        let view = client.jobs(query.clone())?.pop().ok_or_else(gone)?;
        if view.job.ending().is_some() || is_ready(client, &view.job) {
            return Ok(view);
        }
        if view.job.is_pending() && began.elapsed() > QUEUE_TIMEOUT {
            client.control(query.jobs, JobAction::Cancel)?;
            let reason = view.reason.map(|reason| reason.to_string()).unwrap_or_default();
            let gpus = count(view.job.resources.gpu_count(), "GPU");
            return Err(Failure::new(
                Kind::Busy,
                format!("a test job with {gpus} could not start: {reason}"),
            ));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Returns an ended test job with the report from its log.
fn with_report(job: Job) -> Result<(Job, ProbeReport), Failure> {
    let log = slurm_compat::pattern::log_path(&job, false);
    let text = std::fs::read_to_string(&log).unwrap_or_default();
    let report = text.lines().find_map(|line| serde_json::from_str(line).ok()).ok_or_else(|| {
        Failure::new(Kind::System, words::sentence(&JobView::of(job.clone()), &output::clock()))
            .hint(format!("read the job's log, {log}"))
    })?;
    let _ = std::fs::remove_file(log);
    Ok((job, report))
}

/// Checks that the job could use its own GPUs and no others. Returns `None` on a machine without GPUs.
fn judge_gpu_access(
    node: &Node,
    job: &Job,
    report: &ProbeReport,
    devices: &[(u32, PathBuf)],
) -> Option<Finding> {
    let is_own = |index: u32| job.gpus().iter().any(|gpu| gpu.index == index);
    let devices_tried = devices.iter().map(|(index, _)| *index).zip(report.devices_tried.iter().copied());
    let (own, others): (Vec<_>, Vec<_>) = devices_tried.partition(|(index, _)| is_own(*index));
    let with = |devices_tried: &[(u32, DeviceAccess)], wanted: fn(DeviceAccess) -> bool| {
        Vec::from_iter(devices_tried.iter().filter(|(_, access)| wanted(*access)).map(|(index, _)| *index))
    };
    let leaks = with(&others, |access| access == DeviceAccess::Open);
    let unopenable = with(&own, |access| access != DeviceAccess::Open);
    let opened = with(&own, |access| access == DeviceAccess::Open);
    let denied = with(&others, |access| access == DeviceAccess::Denied);
    let gpus_of = |vendor| node.gpus.iter().filter(move |gpu| gpu.vendor == vendor);
    let own_nvidia_gpus = gpus_of(Vendor::Nvidia).filter(|gpu| is_own(gpu.index)).count();
    let has_driver = gpus_of(Vendor::Nvidia).any(|gpu| gpu.hardware.pci_address.is_some());
    let needs_kfd = gpus_of(Vendor::Amd).any(|gpu| is_own(gpu.index));
    let subject = format!("{} (with {})", job_name(job), if own.is_empty() { "no GPU" } else { "one GPU" });
    if devices.is_empty() {
        return None;
    }
    let finding = if !leaks.is_empty() {
        Finding::problem(
            SUBJECT,
            format!("{subject} could open {}, which it should not be allowed to use", gpus(&leaks)),
            REMEDY,
        )
    } else if !unopenable.is_empty() {
        Finding::problem(
            SUBJECT,
            format!("{subject} could not open its own {}", gpus(&unopenable)),
            "check that the GPU's device file exists and that users can open it; for AMD GPUs, users must be \
             in the group render",
        )
    } else if needs_kfd && report.kfd != DeviceAccess::Open {
        Finding::problem(
            SUBJECT,
            format!("{subject} could not open /dev/kfd, which ROCm requires"),
            "check that /dev/kfd exists, and add the users to its group, which is usually render",
        )
    } else if let Some(why) = &report.cuda_error {
        Finding::problem(
            SUBJECT,
            format!("CUDA does not start in {subject}: {why}"),
            "run `rota run --gpus 1 -- nvidia-smi` to check the driver",
        )
    } else if has_driver && report.nvidia_gpus != own_nvidia_gpus {
        Finding::problem(
            SUBJECT,
            format!(
                "{subject} saw {} through NVIDIA's driver, which is the wrong number",
                count(report.nvidia_gpus, "GPU")
            ),
            "run `rota run --gpus 1 -- nvidia-smi -L` to see which GPUs a job gets",
        )
    } else {
        let cuda = if has_driver && own_nvidia_gpus > 0 { " and started CUDA" } else { "" };
        let mut parts = Vec::new();
        if !opened.is_empty() {
            parts.push(format!("opened {}{cuda}", gpus(&opened)));
        }
        if !denied.is_empty() {
            parts.push(format!("was blocked from {}", gpus(&denied)));
        }
        let message = if parts.is_empty() { "could not open any GPU".into() } else { parts.join(", and ") };
        Finding::ok(SUBJECT, format!("{subject} {message}"))
    };
    Some(finding)
}

/// Checks that the job was held to its memory and its cores, and that it left no process behind.
fn judge_limits(job: &Job, report: &ProbeReport) -> Vec<Finding> {
    let judge = |holds: bool, good: String, bad: String| {
        if holds {
            Finding::ok(SUBJECT, format!("{} {good}", job_name(job)))
        } else {
            Finding::problem(SUBJECT, format!("{} {bad}", job_name(job)), REMEDY)
        }
    };
    let was_killed = job.ending().is_some_and(|ending| ending.outcome == Outcome::OutOfMemory);
    let cores = job.run().map_or(0, |run| run.allocation.cores.len());
    let is_left = Path::new(&format!("/proc/{}/cwd", report.leftover_pid)).exists();
    let mut findings = vec![
        judge(
            was_killed,
            format!("was stopped when it used more than its {} of memory", probe::MEMORY),
            "could use more memory than its limit".into(),
        ),
        judge(
            !is_left,
            "left no process running after it ended".into(),
            format!("left process {} running after it ended", report.leftover_pid),
        ),
    ];
    findings.extend((cores > 0).then(|| {
        judge(
            report.cores <= cores,
            format!("was limited to its {}", count(cores, "core")),
            format!("could use {} cores, which is more than its limit", report.cores),
        )
    }));
    findings
}
