//! The explanation of why a job waits, or why it ended.

use std::collections::BTreeSet;

use model::text::{count, join};
use model::{
    ClusterStatus, DependencyCondition, DependencyVerdict, Failure, GpuCountScope, Hold, Incident, Job,
    JobEdit, JobRef, JobView, MemoryRequest, Outcome, Reason, ResourceCeiling, Suggestion, TimeRequest,
    WallClock,
};
use protocol::{Client, JobQuery, JobScope};
use slurm_compat::log_lines;
use slurm_compat::values::duration::format_limit;
use slurm_compat::values::gres;

use crate::words;

/// The most links of a chain of dependencies that are named. The middle of a longer chain is left out.
const MAX_NAMED: usize = 6;
/// The most links of a chain of dependencies that are followed.
const MAX_FOLLOWED: usize = 2000;

/// A job, and the explanation of how it stands.
pub struct ExplainedJob {
    pub view: JobView,
    /// The explanation, in whole sentences.
    pub lines: Vec<String>,
    /// The position in `lines` of each sentence that names a command or a flag, with what a page says
    /// instead. That is empty where a button says it all.
    page_lines: Vec<(usize, String)>,
    /// The change that would start a waiting job sooner.
    pub suggestion: Option<Suggestion>,
    /// The command to type next, if there is anything to do.
    pub command: Option<String>,
}

/// The two ways of typing one change to a job.
pub struct EditSyntax {
    /// The change as an option of the command that submitted the job, such as `--time=01:00:00`.
    pub sbatch_option: String,
    /// The change as an option of `rota change`, such as `--time=1h`.
    pub change_option: String,
}

/// Returns how a change to a job is typed, or `None` for a kind of change that is never suggested.
pub fn edit_syntax(job: &Job, edit: &JobEdit) -> Option<EditSyntax> {
    let change_option = match edit {
        JobEdit::TimeLimit(TimeRequest::Limit(limit)) => format!("--time={limit}").replace(' ', ""),
        JobEdit::CpusPerTask(cpus) => format!("--cpus={cpus}"),
        JobEdit::Memory(MemoryRequest::Total(memory)) => format!("--mem={memory}"),
        JobEdit::Gpus(requests) => {
            format!("--gpus={}", gres::format_counts(requests, GpuCountScope::Node)?.replace('|', ","))
        }
        JobEdit::Partitions(names) => format!("--partition={}", names.join(",")),
        JobEdit::NodeList(names) => format!("--node={}", names.join(",")),
        JobEdit::Nice(nice) => format!("--nice={nice}"),
        JobEdit::Qos(name) => format!("--qos={}", name.as_ref()?),
        _ => return None,
    };
    let sbatch_option = match edit {
        JobEdit::TimeLimit(TimeRequest::Limit(limit)) => format!("--time={}", format_limit(*limit)),
        _ if job.spec.from_flags => change_option.clone(),
        JobEdit::CpusPerTask(cpus) => format!("--cpus-per-task={cpus}"),
        JobEdit::NodeList(names) => format!("--nodelist={}", names.join(",")),
        JobEdit::Gpus(requests) => {
            let counts = gres::format_counts(requests, GpuCountScope::Node)?;
            let quoted = |text: String| if text.contains('|') { format!("'{text}'") } else { text };
            // A job that was submitted with --gpus must be given --gpus again, since the larger of --gpus and
            // --gres counts.
            if job.spec.request.gpus.iter().any(|request| request.per == GpuCountScope::Job) {
                format!("--gpus={}", quoted(counts))
            } else {
                format!("--gres={}", quoted(format!("gpu:{}", counts.replace(',', ",gpu:"))))
            }
        }
        _ => change_option.clone(),
    };
    Some(EditSyntax { sbatch_option, change_option })
}

/// Says in plain words what a suggested change gives the job, such as "2 GPUs".
pub fn describe_edit(edit: &JobEdit) -> String {
    match edit {
        JobEdit::TimeLimit(TimeRequest::Limit(limit)) => format!("a time limit of {limit}"),
        JobEdit::CpusPerTask(cpus) => count(*cpus, "CPU"),
        JobEdit::Memory(MemoryRequest::Total(memory)) => format!("{memory} of memory"),
        JobEdit::Gpus(requests) => {
            let describe = |request: &model::GpuRequest| match &request.kinds[..] {
                [] => format!("{} of any type", count(request.count, "GPU")),
                kinds => format!("{} of type {}", count(request.count, "GPU"), kinds.join(" or ")),
            };
            join(requests.iter().map(describe), " and ")
        }
        JobEdit::Partitions(names) => format!("the partition {}", names.join(" or ")),
        JobEdit::NodeList(names) => format!("the machine {}", names.join(" and ")),
        JobEdit::Nice(_) => "its normal priority".into(),
        JobEdit::Qos(Some(name)) => format!("the QOS {name}"),
        _ => "the suggested change".into(),
    }
}

impl ExplainedJob {
    /// Asks the daemon for the facts about a job, and puts them into sentences.
    pub fn fetch(
        client: &mut Client,
        view: JobView,
        cluster: &ClusterStatus,
        clock: &WallClock,
    ) -> Result<Self, Failure> {
        let (view, explanation) =
            if view.job.is_pending() { client.why(view.job.id)? } else { (view, Default::default()) };
        let mut why = Self {
            view,
            lines: Vec::new(),
            page_lines: Vec::new(),
            suggestion: explanation.suggestion,
            command: None,
        };
        match why.view.reason.clone() {
            Some(reason) => why.explain_wait(client, &reason, explanation.lines, cluster, clock)?,
            None => {
                let profile = match why.view.job.gpus() {
                    [] => None,
                    _ => client.profile(why.view.job.id)?,
                };
                why.explain_run(&profile.unwrap_or_default().incidents, cluster, clock)
            }
        }
        Ok(why)
    }

    /// Returns the explanation for a page, which has buttons in place of the commands.
    pub fn lines_for_page(&self) -> Vec<&str> {
        let mut lines: Vec<&str> = self.lines.iter().map(String::as_str).collect();
        for (position, line) in &self.page_lines {
            lines[*position] = line;
        }
        lines.retain(|line| !line.is_empty());
        lines
    }

    /// Explains why the job waits. `details` are the scheduler's own sentences about the reason.
    fn explain_wait(
        &mut self,
        client: &mut Client,
        reason: &Reason,
        details: Vec<String>,
        cluster: &ClusterStatus,
        clock: &WallClock,
    ) -> Result<(), Failure> {
        let view = &self.view;
        let lines = &mut self.lines;
        let mut instead_of_next =
            |lines: &[String], line: &str| self.page_lines.push((lines.len(), line.into()));
        let job = &view.job;
        let name = name_in_commands(job);
        let waited = clock.now.since(job.submitted_at).roughly();
        let reason_text = if let Reason::Begin(at) = reason {
            format!("it is set to start at {} or later", clock.format_briefly(*at))
        } else {
            reason.to_string()
        };
        lines.push(format!("Job {} is waiting: {reason_text}.", words::label_with_parameters(view)));
        lines.push(format!("This job was submitted {waited} ago, and asks for {}.", words::resources(job)));
        lines.extend(describe_requeues(job));
        lines.extend(words::past_pauses(job, clock));
        lines.extend(details);
        match reason {
            Reason::Dependency | Reason::DependencyNever => {
                lines.extend(explain_dependencies(client, job, clock)?);
                if *reason == Reason::DependencyNever {
                    let lacks_a_success = job.spec.dependencies.terms.iter().any(|term| {
                        term.verdict == model::DependencyVerdict::Never
                            && matches!(term.condition, model::DependencyCondition::Succeeded(_))
                    });
                    if lacks_a_success {
                        let hope = "This job can still run: rerun the job that it depends on with `rota \
                            retry`, and it starts if that job succeeds.";
                        instead_of_next(
                            lines,
                            "This job can still run: resubmit the job that it depends on, and it starts if \
                             that job succeeds.",
                        );
                        lines.push(hope.into());
                    }
                    let command = self.command.insert(format!("rota change {name} --no-dependency"));
                    instead_of_next(lines, "");
                    lines.push(format!("To start the job without its dependency, run: {command}"));
                }
            }
            Reason::Held(hold @ (Hold::Owner | Hold::Restore)) => {
                if *hold == Hold::Restore {
                    lines.push(
                        "Look at the job's log and results first. If the job has run, cancel it.".into(),
                    );
                }
                let command = self.command.insert(format!("rota change {name} --release"));
                instead_of_next(lines, "");
                lines.push(format!("To release the job, run: {command}"));
            }
            Reason::Held(Hold::Administrator) => {
                instead_of_next(
                    lines,
                    "Only an administrator can release the job. Your notices may say why it is on hold.",
                );
                lines.push(format!(
                    "Only an administrator can release the job, with `rota change {name} --release`. Run \
                     `rota notices` to look for the reason."
                ));
            }
            Reason::StartProblem(_) => lines.push(
                "The job keeps its position in the queue, and Rota keeps trying to start it. The \
                 administrators have been notified."
                    .into(),
            ),
            Reason::Drained(_) | Reason::OutOfService(_) => {
                for (trouble, _) in cluster.problems(|at| clock.format_briefly(at)) {
                    lines.push(format!("Current problem: {trouble}."));
                }
            }
            Reason::Slurm(word, _) if word.starts_with("Assoc") => {
                instead_of_next(lines, "");
                lines.push("Run `rota admin policy` to see the limits on you and on your accounts.".into());
            }
            reason if reason.is_budget() => lines.push(
                "A job starts only if the budget has enough GPU hours for its whole time limit, or if the \
                 job fits into one of your bookings. Run `rota budget` to see what is left."
                    .into(),
            ),
            _ => {}
        }
        if let Some(place) = view.position {
            lines.push(match view.expected_start {
                Some(at) => format!(
                    "This job is at position {place} in the queue, and is expected to start by {} (in {}).",
                    clock.format_briefly(at),
                    at.since(clock.now).roughly()
                ),
                None => {
                    format!(
                        "This job is at position {place} in the queue. Its start time can't be estimated yet."
                    )
                }
            });
        }
        if let Some(suggestion) = &self.suggestion
            && let Some(EditSyntax { sbatch_option, change_option }) = edit_syntax(job, &suggestion.edit)
        {
            let start = if suggestion.is_now {
                "would start now".into()
            } else {
                format!("would be expected to start by {}", clock.format_briefly(suggestion.start))
            };
            let command = self.command.insert(format!("rota change {name} {change_option}"));
            instead_of_next(lines, &format!("With {}, the job {start}.", describe_edit(&suggestion.edit)));
            lines.push(format!("With {sbatch_option}, the job {start}. To change the job, run: {command}"));
        } else if matches!(
            reason,
            Reason::Resources(_)
                | Reason::Lacks(_)
                | Reason::Priority(_)
                | Reason::Booked { .. }
                | Reason::Maintenance(_)
        ) {
            lines.push("Rota found no change to the job that would start it much sooner.".into());
        }
        Ok(())
    }

    /// Explains how the job runs or how it ended, with the `incidents` that its GPUs had.
    fn explain_run(&mut self, incidents: &[Incident], cluster: &ClusterStatus, clock: &WallClock) {
        let job = &self.view.job;
        let lines = &mut self.lines;
        lines.push(as_sentence(&words::sentence(&self.view, clock)));
        let Some(started) = job.started_at() else { return };
        let waited = started.since(job.submitted_at).roughly();
        let ran = job.elapsed(clock.now).roughly();
        let verb = if job.is_running() { "has run" } else { "ran" };
        lines.push(format!(
            "It started at {} after waiting {waited}, and {verb} for {ran} with {}.",
            clock.format_briefly(started),
            words::resources(job)
        ));
        lines.extend(describe_requeues(job));
        lines.extend(words::past_pauses(job, clock));
        lines.extend(
            incidents.iter().map(|incident| format!("At {}, {incident}", clock.format_briefly(incident.at))),
        );
        let Some(ending) = job.ending() else { return };
        lines.extend(
            ending.fault.as_ref().map(|fault| format!("After the job ended, a problem was found: {fault}.")),
        );
        if let Some(remedy) = log_lines::remedy(job, ResourceCeiling::of(job, &cluster.site, clock.now)) {
            let on_page = match ending.outcome {
                Outcome::OutOfMemory => "The job needs more memory, or fewer workers, or smaller batches.",
                _ => {
                    "The job needs a longer time limit, or must save checkpoints from which it can continue."
                }
            };
            self.page_lines.push((lines.len(), on_page.into()));
            lines.push(remedy);
        }
        if ending.outcome == Outcome::Failed
            && job.spec.mode == model::JobMode::Batch
            && ending.cause.is_none()
        {
            let command = self.command.insert(format!("rota logs {}", job.label()));
            self.page_lines.push((lines.len(), "The job's log may show the cause.".into()));
            lines.push(format!("To see the job's output, run: {command}"));
        }
    }
}

/// Makes a sentence of a text that begins with the word "job".
fn as_sentence(text: &str) -> String {
    format!("J{}.", &text[1..])
}

fn describe_requeues(job: &Job) -> Option<String> {
    let why = if job.reclaims > 0 {
        format!(" ({} because other jobs needed its GPUs)", count(job.reclaims, "time"))
    } else {
        String::new()
    };
    (job.restarts > 0).then(|| format!("This job has been requeued {}{why}.", count(job.restarts, "time")))
}

/// Returns the name by which a command refers to a job. The waiting tasks of an array go by the array's id.
fn name_in_commands(job: &Job) -> String {
    if job.folded_tasks().is_some() && job.id == job.submission_id() {
        job.id.to_string()
    } else {
        job.reference().to_string()
    }
}

/// Follows a job's dependencies down to the first job that waits for no other, and describes the chain.
fn explain_dependencies(client: &mut Client, job: &Job, clock: &WallClock) -> Result<Vec<String>, Failure> {
    let mut links = Vec::new();
    let mut root = None;
    let mut job = job.clone();
    let mut seen = BTreeSet::new();
    while seen.insert(job.id) && links.len() < MAX_FOLLOWED {
        let Some(blocker) = find_blocker(client, &job, clock)? else { break };
        links.push(format!("job {} needs {}", job.label(), blocker.need));
        root = blocker.job;
        match &root {
            Some(next) if is_blocked_too(next) => job = next.job.clone(),
            _ => break,
        }
    }
    if links.len() > MAX_NAMED {
        let left_out = MAX_NAMED / 2..links.len() - MAX_NAMED / 2;
        links.splice(left_out.clone(), [format!("{} more dependencies follow", left_out.len())]);
    }
    let mut lines = Vec::new();
    if !links.is_empty() {
        lines.push(as_sentence(&join(links, "; ")));
    }
    if let Some(root) = root {
        lines.push(format!("Cause: {}.", words::sentence(&root, clock)));
    }
    Ok(lines)
}

/// Returns whether a job waits for a dependency of its own, or was cancelled because such a dependency
/// failed.
fn is_blocked_too(view: &JobView) -> bool {
    let job = &view.job;
    matches!(view.reason, Some(Reason::Dependency | Reason::DependencyNever))
        || (job.ending().is_some() && job.spec.dependencies.verdict() == DependencyVerdict::Never)
}

/// A dependency that is not met.
struct Blocker {
    /// The words for what is needed, such as "job 7 to succeed".
    need: String,
    /// The job, or the task of an array, that is most to blame.
    job: Option<JobView>,
}

/// Finds the first dependency that keeps a job from starting.
fn find_blocker(client: &mut Client, job: &Job, clock: &WallClock) -> Result<Option<Blocker>, Failure> {
    let verdict = job.spec.dependencies.verdict();
    let Some(term) = job.spec.dependencies.terms.iter().find(|term| term.verdict == verdict) else {
        return Ok(None);
    };
    let (target, verb) = match &term.condition {
        DependencyCondition::Started(target, delay) if delay.0 > 0 => {
            (target.clone(), format!("have started {delay} ago"))
        }
        DependencyCondition::Started(target, _) => (target.clone(), "start".into()),
        DependencyCondition::Ended(target) => (target.clone(), "end".into()),
        DependencyCondition::Succeeded(target) => (target.clone(), "succeed".into()),
        DependencyCondition::Failed(target) => (target.clone(), "fail".into()),
        DependencyCondition::SameTaskSucceeded(array) => {
            (JobRef { tasks: job.array.as_ref().map(|own| own.indices()), ..array.clone() }, "succeed".into())
        }
        DependencyCondition::Singleton => {
            let all = client.jobs(JobQuery { users: vec![job.owner.uid], ..JobQuery::default() })?;
            let namesake = all.into_iter().find(|other| {
                other.job.spec.name == job.spec.name && other.job.submission_id() != job.submission_id()
            });
            return Ok(Some(Blocker {
                need: "its owner's earlier jobs with the same name to end".into(),
                job: namesake,
            }));
        }
    };
    let records = client.jobs(JobQuery {
        scope: JobScope::ALL_TIME,
        jobs: vec![target.clone()],
        ..JobQuery::default()
    })?;
    // A task that failed is most to blame, then a task that cannot start, and then any that has not ended.
    let blame = |view: &JobView| match view.job.ending() {
        Some(ending) if verdict == DependencyVerdict::Never && ending.outcome != Outcome::Completed => 3,
        Some(_) => 0,
        None if view.job.blocker(clock.now).is_some() => 2,
        None => 1,
    };
    let most_to_blame = records.into_iter().rev().max_by_key(blame);
    Ok(Some(Blocker { need: format!("job {target} to {verb}"), job: most_to_blame }))
}
