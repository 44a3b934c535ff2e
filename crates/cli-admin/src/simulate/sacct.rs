//! Reads a workload from the text that Slurm's `sacct --parsable2` prints.

use std::collections::{BTreeMap, HashSet};

use jiff::civil::DateTime;
use model::text::{excerpt, printable};
use model::{
    Failure, GpuCountScope, GpuRequest, JobSpec, Kind, Memory, MemoryRequest, ResourceRequest, Span, Time,
    TimeRequest, Uid, UnixUser,
};
use scheduler::{Arrival, Workload};
use slurm_compat::values::duration;
use textfile::sheet::Sheet;

use super::workload::EPOCH;

/// The command that prints a history which can be read here.
pub const RECIPE: &str =
    "sacct -aXP -S 2026-01-01 -o JobID,User,Submit,Elapsed,Timelimit,AllocTRES > jobs.txt";
const COLUMNS: [&str; 6] = ["JobID", "User", "Submit", "Elapsed", "Timelimit", "AllocTRES"];

/// Returns the table in the text, if it has `sacct`'s headings.
pub fn find_table(text: &str) -> Option<Sheet<'_>> {
    let is_job_id = |word: &str| ["JobID", "JobIDRaw"].iter().any(|name| name.eq_ignore_ascii_case(word));
    Sheet::find(text, |cells| cells.iter().flat_map(|cell| cell.split(' ')).any(is_job_id))
}

/// Returns the jobs that ran on GPUs, and their ids. The first of them arrives at [`EPOCH`].
pub fn read(table: &Sheet) -> Result<(Workload, Vec<String>), Failure> {
    let refuse = |message: String| {
        Failure::new(Kind::Input, message).hint(format!("to create the file, run:\n{RECIPE}"))
    };
    let mut rows = table.rows();
    let (_, heading) = rows.next().transpose()?.unwrap_or_default();
    if heading.len() == 1 {
        return Err(refuse(
            "the file looks like output of sacct, but its columns are not separated by |".into(),
        ));
    }
    let mut positions = [0; COLUMNS.len()];
    for (position, name) in positions.iter_mut().zip(COLUMNS) {
        let found = heading.iter().position(|own| {
            own.eq_ignore_ascii_case(name) || (name == "JobID" && own.eq_ignore_ascii_case("JobIDRaw"))
        });
        *position = found.ok_or_else(|| {
            refuse(format!("the file looks like output of sacct, but has no column called {name}"))
        })?;
    }

    let mut jobs = Vec::new();
    let mut seen = HashSet::new();
    for row in rows {
        let (number, cells) = row?;
        if cells == heading {
            continue;
        }
        let at_line = |message: &str| refuse(format!("line {number}: {message}"));
        if cells.len() != heading.len() {
            return Err(at_line("the line does not have the same number of columns as the header"));
        }
        let [id, user, submit, elapsed, limit, resources] =
            positions.map(|position| cells[position].as_str());
        let is_step = id.contains('.');
        let Some(gpus) = gpu_count(resources).filter(|_| !is_step && seen.insert(format!("{id} {submit}")))
        else {
            continue;
        };
        let unreadable = |name: &str, cell: &str| {
            at_line(&format!("cannot read the value of {name}, '{}'", printable(&excerpt(cell))))
        };
        if user.is_empty() {
            return Err(at_line("the value of User is missing"));
        }
        let at = time(submit).ok_or_else(|| unreadable("Submit", submit))?;
        let length = duration::parse(elapsed).ok_or_else(|| unreadable("Elapsed", elapsed))?;
        // A job with `UNLIMITED` or `Partition_Limit` is taken to have asked for what it used.
        let limit = duration::parse(limit).unwrap_or(length).clamp(Span::SECOND, Span::LONGEST_JOB);
        let request = ResourceRequest {
            gpus: vec![GpuRequest { per: GpuCountScope::Job, count: gpus, kinds: Vec::new() }],
            time: Some(TimeRequest::Limit(limit)),
            memory: Some(MemoryRequest::Total(Memory(1))),
            ..ResourceRequest::default()
        };
        let owner = UnixUser { name: user.into(), ..UnixUser::default() };
        jobs.push((
            id.to_string(),
            Arrival { at, owner, spec: JobSpec { request, ..JobSpec::default() }, length },
        ));
    }

    let Some(first) = jobs.iter().map(|(_, job)| job.at).min() else {
        return Err(Failure::new(Kind::Input, "no job in the file used a GPU")
            .hint("Slurm records GPUs only if AccountingStorageTRES in slurm.conf contains gres/gpu"));
    };
    let mut uids = BTreeMap::new();
    for (_, job) in &mut jobs {
        job.at = EPOCH + job.at.since(first);
        let next = Uid(uids.len() as u32);
        job.owner.uid = *uids.entry(job.owner.name.clone()).or_insert(next);
    }
    let (names, jobs) = jobs.into_iter().unzip();
    Ok((Workload { jobs, ..Workload::default() }, names))
}

/// Returns the number of GPUs in a list such as `cpu=2,gres/gpu=1`, unless it is zero.
fn gpu_count(resources: &str) -> Option<u32> {
    let count = resources.split(',').find_map(|item| item.strip_prefix("gres/gpu="))?;
    count.parse::<u16>().ok().filter(|count| *count > 0).map(u32::from)
}

/// Parses a time in `sacct`'s usual form, or in Unix seconds. Only the gaps between times matter, so the time
/// zone is ignored.
fn time(text: &str) -> Option<Time> {
    let seconds = match text.parse::<u32>() {
        Ok(seconds) => seconds.into(),
        Err(_) => text
            .parse::<DateTime>()
            .ok()?
            .duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0))
            .as_secs(),
    };
    Some(Time(0) + Span::seconds(seconds.try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<(Workload, Vec<String>), Failure> {
        read(&find_table(text).unwrap())
    }

    #[test]
    fn jobs_with_gpus_are_read_and_steps_are_left_out() {
        let text = "User|JobID|Submit|Elapsed|Timelimit|AllocTRES\n\
                    ada|7_1|2026-03-01T10:00:00|1-00:00:00|2-00:00:00|cpu=2,gres/gpu:a100=2,gres/gpu=2\n\
                    |7_1.batch|2026-03-01T10:00:00|1-00:00:00||cpu=2,gres/gpu=2\n\
                    bob|8|2026-03-01T09:00:00|00:10:00|UNLIMITED|gres/gpu=1\n\
                    bob|9|2026-03-01T08:00:00|00:10:00|01:00:00|cpu=1\n";
        let (workload, names) = parse(text).unwrap();
        assert_eq!(names, ["7_1", "8"]);
        let read = Vec::from_iter(
            workload.jobs.iter().map(|job| (job.at.since(EPOCH), job.length, job.spec.request.gpus[0].count)),
        );
        assert_eq!(read, [(Span::hours(1), Span::days(1), 2), (Span::ZERO, Span::minutes(10), 1)]);
    }

    #[test]
    fn the_usual_listings_are_refused_with_the_command_that_works() {
        for text in ["JobID|JobName|Partition|State\n7|a|gpu|FAILED\n", "JobID    JobName\n----- -------\n"] {
            assert!(parse(text).unwrap_err().hint.unwrap().contains(RECIPE));
        }
    }
}
