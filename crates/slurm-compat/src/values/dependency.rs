//! Parsing and formatting `--dependency`.

use model::text::{excerpt, join, suggest};
use model::{
    Dependencies, DependencyCondition, DependencyTerm, DependencyVerdict, Failure, JobRef, Kind, Span,
};

const KINDS: [&str; 7] =
    ["after", "afterany", "afterok", "afternotok", "aftercorr", "afterburstbuffer", "singleton"];

/// Parses a list of dependencies, such as `afterok:7:8,singleton`.
pub fn parse(text: &str) -> Result<Dependencies, Failure> {
    let any = text.contains('?');
    let failure = |message: String| Failure::new(Kind::Dependency, message);
    if any && text.contains(',') {
        return Err(failure("a dependency cannot mix ',' (wait for all) and '?' (wait for any)".into()));
    }
    let mut conditions = Vec::new();
    let mut kind = "afterany";
    for part in text.split([',', '?']).map(str::trim).filter(|part| !["", "0"].contains(part)) {
        if part.eq_ignore_ascii_case("singleton") {
            conditions.push(DependencyCondition::Singleton);
            continue;
        }
        // A bare job id has the same kind as the part before it.
        let mut jobs = part;
        if !part.starts_with(|c: char| c.is_ascii_digit()) {
            (kind, jobs) = part.split_once(':').unwrap_or((part, ""));
        }
        if !KINDS[..6].contains(&kind.to_ascii_lowercase().as_str()) {
            return Err(failure(format!("'{}' is not a kind of dependency", excerpt(kind)))
                .hint(suggest(kind, KINDS)));
        }
        for job in jobs.split(':') {
            let not_a_job = || {
                failure(format!("'{}' does not name a job", excerpt(part))).hint("write it like afterok:12")
            };
            conditions.push(condition(&kind.to_ascii_lowercase(), job).ok_or_else(not_a_job)?);
        }
    }
    Ok(Dependencies { terms: DependencyTerm::all_open(conditions), any, cancel_if_never: false })
}

fn condition(kind: &str, text: &str) -> Option<DependencyCondition> {
    // A state in brackets is dropped, so that squeue's own output can be pasted back.
    let text = text.split('(').next()?;
    let (job, minutes) = match text.split_once('+') {
        Some(with_delay) if kind == "after" => with_delay,
        _ => (text, "0"),
    };
    let job = job.parse::<JobRef>().ok().filter(|job| job.step.is_none())?;
    Some(match kind {
        "after" => DependencyCondition::Started(job, Span::minutes(minutes.parse().ok()?)),
        "afterok" => DependencyCondition::Succeeded(job),
        "afternotok" => DependencyCondition::Failed(job),
        "aftercorr" => DependencyCondition::SameTaskSucceeded(job),
        _ => DependencyCondition::Ended(job),
    })
}

/// Formats the terms that are not met yet, as squeue and scontrol do. Returns `None` once the job no longer
/// has to wait.
pub fn format_unmet(dependencies: &Dependencies) -> Option<String> {
    if matches!(dependencies.verdict(), DependencyVerdict::Met(_)) {
        return None;
    }
    let terms = dependencies.terms.iter().filter_map(|term| {
        let state = match term.verdict {
            DependencyVerdict::Open => "unfulfilled",
            DependencyVerdict::Never => "failed",
            DependencyVerdict::Met(_) => return None,
        };
        let condition = match &term.condition {
            DependencyCondition::Started(job, Span::ZERO) => format!("after:{job}"),
            DependencyCondition::Started(job, delay) => format!("after:{job}+{}", delay.minutes_rounded_up()),
            DependencyCondition::Ended(job) => format!("afterany:{job}"),
            DependencyCondition::Succeeded(job) => format!("afterok:{job}"),
            DependencyCondition::Failed(job) => format!("afternotok:{job}"),
            DependencyCondition::SameTaskSucceeded(job) => format!("aftercorr:{job}_*"),
            DependencyCondition::Singleton => "singleton".into(),
        };
        Some(format!("{condition}({state})"))
    });
    Some(join(terms, if dependencies.any { "?" } else { "," }))
}
