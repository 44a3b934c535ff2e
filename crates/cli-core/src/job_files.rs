//! Opening a job's log or result, which may be another user's or on another machine.

use model::{Backend, Failure, Job, Kind};
use protocol::{Client, JobFile, LogFile, LogStream};

/// Returns whether this process can open the job's files by their paths. Slurm's nodes share their files.
pub fn are_at_hand(job: &Job) -> bool {
    job.owner.uid == protocol::socket::own_uid()
        && (job.backend == Backend::Slurm || job.booked_node() == protocol::node::own_name())
}

/// Opens one of a job's files. The daemon opens those that are not at hand, as the job's owner.
pub fn open(job: &Job, file: JobFile) -> Result<LogFile, Failure> {
    let (path, has_unique_name) = match file {
        JobFile::Log(stream) => {
            (Some(slurm_compat::pattern::log_path(job, stream == LogStream::Error)), job.spec.has_private_log)
        }
        JobFile::Result => (job.result_path(), true),
    };
    let path = path.ok_or_else(|| {
        Failure::new(Kind::NotFound, format!("job {} has no result", job.label()))
            .hint("a job has a result only if its program writes JSON to the file $ROTA_RESULT")
    })?;
    if are_at_hand(job) {
        return Ok(protocol::open_log(&path)?.into());
    }
    // No other job's file has this name, so if it is here, the two machines share the folder.
    if has_unique_name
        && job.owner.uid == protocol::socket::own_uid()
        && let Ok(shared) = protocol::open_log(&path)
    {
        return Ok(shared.into());
    }
    Client::connect()?.open_file(job.id, file)
}
