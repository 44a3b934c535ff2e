//! Tells a job's owner what went wrong on the job's GPUs, in the job log and in `rota why`.

use std::sync::Mutex;
use std::time::Duration;

use linux::program::Program;
use linux::threads::{lock, spawn_for_request};
use model::{GpuRef, Incident, IncidentKind, Job, JobMode, Memory, Notice, Span, Time, Topic};
use protocol::{JobQuery, JobScope};
use store::StoreResult;

use super::samples::Samples;
use crate::round::{Round, WatchedGpu};

/// How long after a program has ended the driver may still report an XID error that the program caused.
const XID_DELAY: Span = Span::seconds(1);
const LOG_TIMEOUT: Duration = Duration::from_secs(60);
/// The shell script that appends its input to a job log. It doesn't create a log that is missing, since such
/// a log is on another machine, or its owner has removed it.
const APPEND_SCRIPT: &str = r#"test -f "$0" && exec cat >>"$0""#;

/// Reports XID errors, and enforces the memory limits of jobs on GPUs that use the machine's memory.
pub(crate) fn review(round: &Round, samples: &Mutex<Samples>) -> StoreResult<()> {
    for watched in &round.gpus {
        report_xids(round, samples, watched)?;
        if watched.gpu.hardware.uses_system_memory {
            enforce_memory_limits(round, samples, watched)?;
        }
    }
    Ok(())
}

fn report_xids(round: &Round, samples: &Mutex<Samples>, watched: &WatchedGpu) -> StoreResult<()> {
    for xid in &watched.sample.xids {
        let number = xid.number;
        let name = GpuRef::from(watched.gpu).name();
        let is_fatal = round.settings.health.fatal_xids.contains(&number);
        if xid.is_of_another_slice && !is_fatal {
            continue;
        }
        let jobs = jobs_at(round, watched, xid.at)?;
        let kind = if is_fatal {
            IncidentKind::FatalXid { number }
        } else {
            IncidentKind::ProgramXid { number, is_shared: jobs.len() > 1 }
        };
        if jobs.is_empty() {
            tracing::info!("GPU {name} reported XID error {number} while no job was using it");
        }
        for job in &jobs {
            report(round, samples, job, Incident { at: xid.at, gpu: name.clone(), kind: kind.clone() })?;
        }
    }
    Ok(())
}

/// Returns the jobs that had the GPU at that time. A program rarely survives its XID error, so they may have
/// ended since.
fn jobs_at(round: &Round, watched: &WatchedGpu, at: Time) -> StoreResult<Vec<Job>> {
    let history = &round.parts.history;
    let query = JobQuery { scope: JobScope::Between(at - XID_DELAY, Time::NEVER), ..JobQuery::default() };
    let ended = history.jobs(&history.ended_job_ids(&query, round.now())?)?;
    let running =
        round.occupancy.jobs_on(watched.gpu).filter(|job| ended.iter().all(|other| other.id != job.id));
    let had_begun = |job: &Job, by: Time| job.started_at().is_some_and(|start| start <= by);
    let mut jobs: Vec<&Job> =
        running.chain(&ended).filter(|job| job.has_gpu(&watched.gpu.id) && had_begun(job, at)).collect();
    // A job that has only just started has launched no kernel yet, so the error belongs to the job before it.
    if jobs.iter().any(|job| had_begun(job, at - XID_DELAY)) {
        jobs.retain(|job| had_begun(job, at - XID_DELAY));
    }
    Ok(jobs.into_iter().cloned().collect())
}

/// Kills the largest process of each job that is over its memory limit. The kernel would do that itself, but
/// it doesn't count the memory that a driver takes from the machine for a job.
fn enforce_memory_limits(round: &Round, samples: &Mutex<Samples>, watched: &WatchedGpu) -> StoreResult<()> {
    let is_enforced =
        round.parts.runtime.as_deref().is_some_and(|runtime| runtime.cgroups.enforcement.memory);
    if !is_enforced || watched.gpu.node.is_some() {
        return Ok(());
    }
    for job in round.occupancy.jobs_on(watched.gpu) {
        let in_main_memory = round.occupancy.usage.get(&job.id).map(|usage| usage.memory).unwrap_or_default();
        let limit = job.resources.memory;
        let through_gpu = watched.gpu.hardware.system_memory_for(watched.memory_of(job).unwrap_or_default());
        if through_gpu > Memory(0)
            && through_gpu + in_main_memory > limit
            && let Some(largest) = watched.processes_of(job).max_by_key(|process| process.details.gpu_memory)
        {
            let gpu = GpuRef::from(watched.gpu).name();
            let kind = IncidentKind::OutOfMemory { limit };
            let reported = report(round, samples, job, Incident { at: round.now(), gpu, kind });
            largest.process.kill();
            reported?;
        }
    }
    Ok(())
}

/// Records a new incident in the job's profile, and tells the owner: in the job log of a batch job, and
/// otherwise with a notice.
fn report(round: &Round, samples: &Mutex<Samples>, job: &Job, incident: Incident) -> StoreResult<()> {
    let message = incident.to_string();
    if !lock(samples).add_incident(round, job, incident)? {
        return Ok(());
    }
    tracing::info!("job {}: {message}", job.label());
    if job.spec.mode != JobMode::Batch {
        let subject = format!("{}'s job {} had an error on its GPU", job.owner.name, job.label());
        return round
            .post(&Notice::new(round.now(), Topic::Health, [(&job.owner).into()], subject, message), None);
    }
    // A thread of its own writes the line, because the job's supervisor may be gone already, and the log's
    // file system may hang.
    let log = slurm_compat::pattern::log_path(job, true);
    let owner = job.owner.clone();
    let append = move || {
        let program = Program::new("/bin/sh".as_ref(), ["-c", APPEND_SCRIPT, &log]);
        let line = format!("rota: {message}\n");
        let written = launcher::look_up_identity(&owner)
            .and_then(|owner| program.output(Some(owner), line.as_bytes(), LOG_TIMEOUT));
        if let Err(failure) = written {
            tracing::warn!("cannot write to the job log {}: {failure}", model::text::printable(&log));
        }
    };
    if let Err(failure) = spawn_for_request("job's log", append) {
        tracing::warn!("{failure}");
    }
    Ok(())
}
