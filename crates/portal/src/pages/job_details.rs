//! The parts that the page of a job and the page of an array both have.

use model::text::{count, join, printable};
use model::{GpuRef, Job, Reason, ResourceAdvice, WallClock};
use views::report::Report;
use views::why::{ExplainedJob, describe_edit, edit_syntax};

use crate::wording::{in_gigabytes, point_to_controls};

/// Why a job waits or has ended, and what can be done about that.
pub(super) struct Explanation {
    pub lines: Vec<String>,
    /// The option of sbatch that would start the job sooner, and the same change in plain words.
    pub suggestion: Option<(String, String)>,
    /// This is true if the job waits for other jobs, and the visitor may let it start without them.
    pub can_unblock: bool,
}

impl Explanation {
    pub fn new(explained: &ExplainedJob, may_change: bool) -> Self {
        let view = &explained.view;
        let suggestion = explained.suggestion.as_ref().filter(|_| may_change).and_then(|suggestion| {
            Some((
                edit_syntax(&view.job, &suggestion.edit)?.sbatch_option,
                in_gigabytes(&describe_edit(&suggestion.edit)),
            ))
        });
        Self {
            lines: explained
                .lines_for_page()
                .into_iter()
                .map(|line| in_gigabytes(&point_to_controls(&printable(line))))
                .collect(),
            suggestion,
            can_unblock: may_change
                && matches!(view.reason, Some(Reason::Dependency | Reason::DependencyNever)),
        }
    }
}

/// The resources that would suit a job better, judged by what it used.
pub(super) struct Advice {
    /// The resources in words, such as "8G of memory and 2 CPUs".
    pub words: String,
    /// The fields of the request that resubmits the job with them.
    pub fields: Vec<(&'static str, String)>,
    /// This is true if the job failed for want of them.
    pub is_needed: bool,
}

impl Advice {
    pub fn of(report: &Report) -> Option<Self> {
        let job = &report.view.job;
        let ResourceAdvice { cpus, memory, time } = report.advice();
        // Fewer CPUs must not take memory away that the job needs.
        let memory = memory.or(cpus.map(|_| job.resources.memory)).filter(|memory| memory.0 > 0);
        let parts = [
            memory
                .map(|memory| (format!("{} of memory", memory.roughly()), ("mem", format!("{}M", memory.0)))),
            cpus.map(|cpus| (count(cpus, "CPU"), ("cpus", cpus.to_string()))),
            time.map(|time| {
                (format!("a time limit of {time}"), ("time", format!("{}s", time.whole_seconds())))
            }),
        ];
        let (words, fields): (Vec<String>, Vec<_>) = parts.into_iter().flatten().unzip();
        (!fields.is_empty()).then(|| Self {
            words: join(words, " and "),
            fields,
            is_needed: job.has_failed(),
        })
    }
}

/// The facts about a job.
pub(super) struct Details {
    /// The label and the value of each fact.
    pub facts: Vec<(&'static str, String)>,
    pub folder: String,
}

impl Details {
    pub fn of(job: &Job, wall: &WallClock) -> Self {
        let mut details = Self::of_request(job, wall);
        if !job.gpus().is_empty() {
            details.facts[1].1 = GpuRef::describe_all(job.gpus());
        }
        details.facts.extend(job.started_at().map(|at| ("Started", wall.format_time(at))));
        details.facts.extend(job.ending().map(|ending| ("Ended", wall.format_time(ending.at))));
        details
    }

    /// Returns only the facts that all tasks of an array share.
    pub fn of_request(job: &Job, wall: &WallClock) -> Self {
        let waiting = Job { state: model::State::Pending, ..job.clone() };
        let facts = [
            ("Owner", Some(job.owner.name.clone())),
            ("GPUs", Some(views::words::gpus(&waiting))),
            ("CPUs", Some(job.resources.cpus.to_string())),
            ("Memory", Some(job.resources.memory.roughly())),
            ("Time limit", Some(job.resources.time_limit.to_string())),
            ("Partition", Some(job.resources.partition.clone())),
            ("Account", Some(job.resources.account.clone())),
            ("Booking", slurm_compat::booking_name(job).map(|name| name.to_string())),
            ("Submitted", Some(wall.format_time(job.submitted_at))),
        ];
        let facts = facts.into_iter().filter_map(|(name, value)| Some((name, printable(&value?).into())));
        Self { facts: facts.collect(), folder: job.spec.work_dir.clone() }
    }
}
