//! The options with which `sbatch` and `srun` are run, and parsers for what they print.

use std::fmt;

use model::text::{excerpt, join};
use model::{
    Dependencies, DependencyCondition, DependencyTerm, Failure, Gpu, GpuCountScope, GpuRequest, Job, JobEdit,
    JobMode, JobRef, Kind, MemoryRequest, Purpose, Span, Submission, TaskSet, Time, TimeRequest,
};
use slurm_compat::values::{dependency, gres};

use crate::table::time;

/// The tag at the start of the comment of each job that Rota submits. It lets Rota find a submission whose
/// answer was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SubmissionTag {
    pub number: u64,
    pub purpose: Option<Purpose>,
}

impl SubmissionTag {
    const PURPOSES: [(&str, Option<Purpose>); 4] = [
        ("job", None),
        ("app", Some(Purpose::App { own_network: false })),
        ("shell", Some(Purpose::Shell)),
        ("ssh", Some(Purpose::Ssh { linger: Span::ZERO })),
    ];

    /// Splits a job's comment into the mark, if it has one, and the owner's own comment.
    pub(crate) fn split(comment: &str) -> (Option<Self>, &str) {
        let (first, rest) = comment.split_once(' ').unwrap_or((comment, ""));
        let mark = first.strip_prefix("rota-").and_then(|mark| {
            let (word, number) = mark.split_once('-')?;
            let (_, purpose) = Self::PURPOSES.into_iter().find(|(known, _)| *known == word)?;
            Some(Self { number: u64::from_str_radix(number, 16).ok()?, purpose })
        });
        (mark, if mark.is_some() { rest } else { comment })
    }

    pub(crate) fn mode(self) -> JobMode {
        match self.purpose {
            None | Some(Purpose::App { .. }) => JobMode::Batch,
            Some(Purpose::Shell) => JobMode::Interactive,
            Some(Purpose::Ssh { .. }) => JobMode::Allocation,
        }
    }
}

impl fmt::Display for SubmissionTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = |purpose: Option<Purpose>| purpose.as_ref().map(std::mem::discriminant);
        let word = Self::PURPOSES
            .into_iter()
            .find(|(_, purpose)| kind(*purpose) == kind(self.purpose))
            .map_or("job", |(word, _)| word);
        write!(f, "rota-{word}-{:016x}", self.number)
    }
}

/// Returns the options with which `sbatch` says when a job like this one would start on one node, after the
/// `edit`. It submits nothing.
pub fn trial_options(job: &Job, required_nodes: Option<&str>, edits: &[JobEdit]) -> Vec<String> {
    let resources = &job.resources;
    let mut partition = resources.partition.clone();
    let mut limit = resources.time_limit;
    let mut gpus = Vec::from_iter(resources.gpus.iter().map(|need| GpuRequest {
        per: GpuCountScope::Node,
        count: need.count,
        kinds: need.kinds.clone(),
    }));
    let mut cpus = resources.cpus;
    let mut required_nodes = required_nodes.map(String::from);
    for edit in edits {
        match edit {
            JobEdit::Partitions(names) => partition = names.join(","),
            JobEdit::TimeLimit(TimeRequest::Limit(shorter)) => limit = *shorter,
            JobEdit::Gpus(other) => gpus.clone_from(other),
            JobEdit::CpusPerTask(each) => cpus = each.saturating_mul(resources.tasks.max(1)),
            JobEdit::NodeList(names) => required_nodes = Some(names.join(",")),
            _ => {}
        }
    }
    let mut options = Vec::from(["--test-only", "--wrap=true", "--chdir=/", "--nodes=1"].map(String::from));
    options.push(format!("--partition={partition}"));
    options.push(format!("--time={}", limit.minutes_rounded_up()));
    options.push(format!("--cpus-per-task={}", cpus.max(1)));
    options.extend((resources.memory.0 > 0).then(|| format!("--mem={}M", resources.memory.0)));
    options.extend(
        (resources.account != model::Account::FALLBACK).then(|| format!("--account={}", resources.account)),
    );
    options.extend(resources.qos.as_ref().map(|qos| format!("--qos={qos}")));
    options.extend(job.spec.request.reservation.as_ref().map(|name| format!("--reservation={name}")));
    options.extend(required_nodes.map(|nodes| format!("--nodelist={nodes}")));
    options.extend(node_gres(&gpus).map(|gres| format!("--gres={gres}")));
    options
}

/// Returns the settings of `scontrol update` that make this change to a job with so many `tasks`, if Rota can
/// ask for it.
pub fn update_settings(edit: &JobEdit, tasks: u32) -> Option<Vec<String>> {
    let setting = match edit {
        JobEdit::Dependencies(new) => format!("Dependency={}", dependency_list(new).unwrap_or_default()),
        JobEdit::TimeLimit(TimeRequest::Limit(limit)) => format!("TimeLimit={}", limit.minutes_rounded_up()),
        JobEdit::Partitions(names) => format!("Partition={}", names.join(",")),
        JobEdit::NodeList(names) => format!("ReqNodeList={}", names.join(",")),
        JobEdit::Qos(Some(name)) => format!("QOS={name}"),
        JobEdit::Nice(nice) => format!("Nice={nice}"),
        JobEdit::Memory(MemoryRequest::Total(memory)) => format!("MinMemoryNode={}", memory.0),
        JobEdit::Gpus(gpus) => format!("Gres={}", node_gres(gpus)?),
        // Slurm does not lower the two totals by itself, and the job would go on waiting for them.
        JobEdit::CpusPerTask(cpus) => {
            let total = cpus.saturating_mul(tasks.max(1));
            return Some(vec![
                format!("CPUsPerTask={cpus}"),
                format!("MinCPUsNode={cpus}"),
                format!("NumCPUs={total}"),
            ]);
        }
        _ => return None,
    };
    Some(vec![setting])
}

/// Formats the GPUs that are counted for each node, as in `gpu:a100:2`.
fn node_gres(gpus: &[GpuRequest]) -> Option<String> {
    gres::format_counts(gpus, GpuCountScope::Node).map(|list| format!("gpu:{}", list.replace(',', ",gpu:")))
}

/// Returns all options for `sbatch`, since the script's directives are turned into comments. Each request for
/// GPUs must name one type or none.
pub fn options(submission: &Submission, mark: SubmissionTag, now: Time) -> Vec<String> {
    fn option(name: &str, value: Option<impl fmt::Display>) -> Option<String> {
        value.map(|value| format!("--{name}={value}"))
    }
    let Submission { spec, array, hold, .. } = submission;
    let append = if spec.resume.is_some() { Some(true) } else { spec.append };
    let list = |name, items: &[String]| option(name, (!items.is_empty()).then(|| items.join(",")));
    let flag = |name: &str, is_set: bool| is_set.then(|| format!("--{name}"));
    // Times are counted from now, because sbatch would read a time of day in its user's time zone.
    let from_now = |at: Time| format!("now+{}", at.since(now).whole_seconds());
    let has_dependencies = !spec.dependencies.terms.is_empty();
    let cancels_if_never = if spec.dependencies.cancel_if_never { "yes" } else { "no" };
    let request = &spec.request;
    let minutes = Span::minutes_rounded_up;
    let untyped = |gpus: &GpuRequest| GpuRequest {
        kinds: gpus.kinds.iter().filter(|kind| *kind != Gpu::UNTYPED).cloned().collect(),
        ..gpus.clone()
    };
    let gpus: Vec<GpuRequest> = request.gpus.iter().filter(|gpus| gpus.count > 0).map(untyped).collect();
    let gres_items = [(GpuCountScope::Node, "gpu:"), (GpuCountScope::Shard, "shard:")].into_iter().flat_map(
        |(per, name)| {
            gres::format_counts(&gpus, per)
                .into_iter()
                .flat_map(move |list| list.split(',').map(|item| format!("{name}{item}")).collect::<Vec<_>>())
        },
    );

    let options = [
        option("job-name", Some(&spec.name)),
        option("comment", Some(join([mark.to_string()].into_iter().chain(spec.comment.clone()), " "))),
        option("chdir", Some(&spec.work_dir)),
        option("input", spec.stdin.as_ref()),
        option("output", spec.stdout.as_ref()),
        option("error", spec.stderr.as_ref()),
        option("open-mode", append.map(|append| if append { "append" } else { "truncate" })),
        list("partition", &request.partitions),
        option("account", request.account.as_ref()),
        option("qos", request.qos.as_ref()),
        option("reservation", request.reservation.as_ref()),
        option(
            "time",
            request.time.map(|time| {
                if let TimeRequest::Limit(limit) = time {
                    minutes(limit).to_string()
                } else {
                    "UNLIMITED".into()
                }
            }),
        ),
        option("time-min", request.time_min.map(minutes)),
        option("nodes", request.min_nodes),
        list("nodelist", &request.nodes),
        list("exclude", &request.excluded_nodes),
        option("ntasks", request.tasks),
        option("ntasks-per-node", request.tasks_per_node),
        option("ntasks-per-gpu", request.tasks_per_gpu),
        option("cpus-per-task", request.cpus_per_task),
        option("cpus-per-gpu", request.cpus_per_gpu),
        option("mincpus", request.min_cpus),
        flag("overcommit", request.overcommit),
        flag("exclusive", request.exclusive),
        request.memory.map(|memory| match memory {
            MemoryRequest::Total(all) => format!("--mem={}M", all.0),
            MemoryRequest::PerCpu(each) => format!("--mem-per-cpu={}M", each.0),
            MemoryRequest::PerGpu(each) => format!("--mem-per-gpu={}M", each.0),
        }),
        list("gres", &gres_items.collect::<Vec<_>>()),
        option("gpus", gres::format_counts(&gpus, GpuCountScope::Job)),
        option("gpus-per-task", gres::format_counts(&gpus, GpuCountScope::Task)),
        option("gpus-per-socket", gres::format_counts(&gpus, GpuCountScope::Socket)),
        option("constraint", request.constraint.as_ref().map(|constraint| &constraint.text)),
        option(
            "array",
            array.as_ref().map(|array| {
                format!("{}{}", array.tasks, join(array.throttle.map(|max| format!("%{max}")), ""))
            }),
        ),
        flag("hold", *hold),
        option("nice", Some(spec.nice).filter(|nice| *nice != 0)),
        option("begin", spec.begin.map(from_now)),
        option("deadline", spec.deadline.map(from_now)),
        option("dependency", dependency_list(&spec.dependencies)),
        // A job whose dependency has failed must stay in the queue, so that it runs after a retry.
        option("kill-on-invalid-dep", has_dependencies.then_some(cancels_if_never)),
        flag("requeue", spec.requeue == Some(true) || spec.resume.is_some()),
        flag("no-requeue", spec.requeue == Some(false) || spec.mode != JobMode::Batch),
        option(
            "signal",
            spec.warning.map(|warning| {
                let to_batch = if warning.to_batch || spec.resume.is_some() { "B:" } else { "" };
                format!("{to_batch}{}@{}", warning.signal, warning.lead.whole_seconds())
            }),
        ),
        list("mail-type", &spec.mail.events),
        option("mail-user", spec.mail.user.as_ref()),
        option("wckey", spec.wckey.as_ref()),
        flag("ignore-pbs", true),
    ];
    options.into_iter().flatten().collect()
}

/// Formats dependencies as Slurm takes them, which is with one term for each task that is named. Returns
/// `None` if there is nothing to wait for.
pub fn dependency_list(dependencies: &Dependencies) -> Option<String> {
    let one_by_one = |target: &JobRef| match &target.tasks {
        Some(tasks) => {
            tasks.iter().map(|index| JobRef { tasks: Some(TaskSet::one(index)), ..target.clone() }).collect()
        }
        None => vec![target.clone()],
    };
    let conditions = dependencies.terms.iter().flat_map(|term| match &term.condition {
        DependencyCondition::Succeeded(target) => {
            one_by_one(target).into_iter().map(DependencyCondition::Succeeded).collect()
        }
        DependencyCondition::Ended(target) => {
            one_by_one(target).into_iter().map(DependencyCondition::Ended).collect()
        }
        other => vec![other.clone()],
    });
    let expanded = Dependencies { terms: DependencyTerm::all_open(conditions), ..dependencies.clone() };
    dependency::format_unmet(&expanded).map(|terms| terms.replace("_*(", "(").replace("(unfulfilled)", ""))
}

/// Returns srun's options for one more process in a running job, on the job's first node and with all that
/// the job has there.
pub fn step_options(job: &Job, name: &str) -> Vec<String> {
    let fixed = ["--overlap", "--nodes=1", "--ntasks=1", "--quiet", "--cpu-bind=none", "--mpi=none"]
        .map(String::from);
    let node = job.nodes().next().map(|node| format!("--nodelist={node}"));
    fixed
        .into_iter()
        .chain([format!("--jobid={}", job.id), format!("--job-name={name}")])
        .chain(node)
        .collect()
}

/// Parses what `--test-only` prints, and returns when the job would start and in which partition.
pub fn parse_forecast(output: &str) -> (Option<Time>, Option<&str>) {
    let after = |words: &str| output.split_once(words)?.1.split_whitespace().next();
    (after(" to start at ").and_then(time), after(" in partition "))
}

/// Parses what a command printed when it failed. Returns `None` if the controller may have acted all the
/// same.
pub fn parse_refusal(output: &str) -> Option<Failure> {
    /// Phrases in Slurm's errors, each with the kind of failure that it means. The first match counts.
    const KINDS: [(&str, Kind); 17] = [
        ("Unable to contact slurm controller (connect", Kind::Unreachable),
        ("Invalid partition", Kind::Partition),
        ("Invalid account", Kind::Account),
        ("time limit", Kind::TimeLimit),
        ("not available", Kind::Resources),
        ("Invalid generic resource", Kind::Resources),
        ("can not be satisfied", Kind::Resources),
        ("Invalid node name", Kind::NodeName),
        ("Node count", Kind::NodeCount),
        ("Invalid feature", Kind::Feature),
        ("job array", Kind::Array),
        ("dependency", Kind::Dependency),
        ("accounting/QOS policy", Kind::Limit),
        ("Invalid job id", Kind::NoSuchJob),
        ("already", Kind::AlreadyEnded),
        ("denied", Kind::Denied),
        ("overlaps", Kind::Conflict),
    ];
    /// Phrases that leave it unknown whether the controller got the request.
    const UNKNOWN_OUTCOME: [&str; 8] = [
        "timed out",
        "Connection reset",
        "Communication",
        "Zero Bytes",
        "(receive failure)",
        "(send failure)",
        "(shutdown failure)",
        "Unexpected message",
    ];
    if output.trim().is_empty() || UNKNOWN_OUTCOME.iter().any(|phrase| output.contains(phrase)) {
        return None;
    }
    let kind =
        KINDS.into_iter().find(|(words, _)| output.contains(words)).map_or(Kind::Input, |(_, kind)| kind);
    let lines = output.lines().filter(|line| !line.trim().is_empty()).map(|line| {
        let words = line.rsplit_once("error: ").map_or(line, |(_, words)| words);
        words.trim_start_matches("Batch job submission failed: ").trim_start_matches("allocation failure: ")
    });
    let words: String = join(lines.take(4), "; ");
    Some(Failure::new(
        kind,
        format!("Slurm says: {}", if words.len() > 400 { excerpt(&words) } else { words.as_str().into() }),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_leaves_the_owners_comment_as_it_was() {
        let mark = SubmissionTag { number: 0xabc, purpose: Some(Purpose::Shell) };
        assert_eq!(SubmissionTag::split(&format!("{mark} a b")), (Some(mark), "a b"));
        assert_eq!(SubmissionTag::split("rota-is fine"), (None, "rota-is fine"));
    }

    #[test]
    fn a_time_out_is_no_refusal() {
        let kind = |output| parse_refusal(output).map(|failure| failure.kind);
        assert_eq!(
            kind("sbatch: error: Batch job submission failed: Socket timed out on send/recv operation"),
            None
        );
        assert_eq!(
            kind("sbatch: error: Unable to contact slurm controller (connect failure)"),
            Some(Kind::Unreachable)
        );
    }
}
