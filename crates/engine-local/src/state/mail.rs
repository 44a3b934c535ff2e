//! The mail that `--mail-type` asks for. An array gets one mail of each kind, unless it asks for ARRAY_TASKS.

use std::collections::BTreeMap;

use context::notices::Deduplication;
use model::text::join;
use model::{DependencyVerdict, Event, Job, Notice, Outcome, Span, Time, Topic};
use slurm_compat::states::JobState;
use store::StoreResult;

use crate::state::EngineState;

const MAX_ADDRESSES: usize = 5;
/// The percentages of its time limit at which a job can ask for mail.
const LIMIT_PERCENTAGES: [u64; 3] = [50, 80, 90];

/// Something that has happened to a job and that its owner may want mail about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MailEvent {
    /// The job has been launched. A committed start is not enough, since the launch may still fail.
    Began,
    Ended,
    Requeued,
    /// The job's dependencies can never be met.
    NeverStarts,
    /// The job has used this percentage of its time limit.
    Reached(u64),
}

/// The parts of a mail that depend on what has happened.
struct MailContent {
    /// The value of `--mail-type` that asks for this mail.
    mail_type: String,
    /// The end of the subject, after the job's name.
    headline: String,
    /// The first lines of the body.
    details: Vec<String>,
}

impl MailContent {
    fn new(mail_type: impl Into<String>, headline: impl Into<String>) -> Self {
        Self { mail_type: mail_type.into(), headline: headline.into(), details: Vec::new() }
    }
}

impl MailEvent {
    pub fn from_event(event: &Event) -> Option<Self> {
        match event {
            Event::Ended(_) => Some(Self::Ended),
            Event::Requeued => Some(Self::Requeued),
            Event::DependenciesEvaluated(verdicts) if verdicts.contains(&DependencyVerdict::Never) => {
                Some(Self::NeverStarts)
            }
            _ => None,
        }
    }
}

/// Returns whether the job's `--mail-type` includes this type.
fn wants(job: &Job, mail_type: &str) -> bool {
    job.spec.mail.events.iter().any(|wanted| wanted == mail_type)
}

/// Returns each percentage of its time limit that the job wants mail about, with the time at which the job
/// reaches it.
fn limit_mail_times(job: &Job) -> impl Iterator<Item = (Time, u64)> {
    let wanted = LIMIT_PERCENTAGES
        .into_iter()
        .filter(|percent| !job.spec.mail.events.is_empty() && wants(job, &format!("TIME_LIMIT_{percent}")));
    wanted.filter_map(|percent| {
        Some((job.time_after_running(Span(job.resources.time_limit.0 * percent / 100))?, percent))
    })
}

impl EngineState {
    /// Returns the next time at which a running job reaches a percentage of its time limit that it wants mail
    /// about.
    pub fn next_limit_mail(&self) -> Option<Time> {
        self.queue
            .running()
            .flat_map(limit_mail_times)
            .map(|(at, _)| at)
            .filter(|at| *at > self.mailed_until)
            .min()
    }

    /// Posts the mail for this transaction. It is called at the transaction's end, when it is known which
    /// endings are final.
    pub fn post_mail(&mut self) -> StoreResult<()> {
        let mut mail_events = std::mem::take(&mut self.pending.mail_events);
        for job in self.queue.running() {
            let reached = limit_mail_times(job).filter(|(at, _)| self.mailed_until < *at && *at <= self.now);
            mail_events.extend(reached.map(|(_, percent)| (job.id, MailEvent::Reached(percent))));
        }
        self.mailed_until = self.now;
        for (id, mail_event) in mail_events {
            if let Some(job) = self.latest(id).cloned() {
                self.mail(&job, mail_event)?;
            }
        }
        Ok(())
    }

    /// Posts the mail about one event, if the job asked for it.
    fn mail(&mut self, job: &Job, mail_event: MailEvent) -> StoreResult<()> {
        let as_array = job.array.is_some() && !wants(job, "ARRAY_TASKS");
        let label = if as_array { job.submission_id().to_string() } else { job.label() };
        let attempt = if as_array { 0 } else { job.restarts };
        let MailContent { mail_type, headline, details: mut lines } = match mail_event {
            MailEvent::Began => {
                let waited = job.started_at().unwrap_or(self.now).since(job.submitted_at);
                MailContent::new("BEGIN", format!("started, after waiting {}", waited.roughly()))
            }
            MailEvent::Requeued => MailContent::new("REQUEUE", "was requeued"),
            MailEvent::NeverStarts if job.spec.dependencies.verdict() != DependencyVerdict::Never => {
                return Ok(());
            }
            MailEvent::NeverStarts => {
                MailContent::new("INVALID_DEPEND", "can never start: its dependency failed")
            }
            MailEvent::Reached(percent) => MailContent::new(
                format!("TIME_LIMIT_{percent}"),
                format!("has used {percent}% of its time limit of {}", job.resources.time_limit),
            ),
            MailEvent::Ended
                if job.ending().is_none()
                    || (as_array && self.queue.members(job.submission_id()).next().is_some()) =>
            {
                return Ok(());
            }
            MailEvent::Ended if as_array => {
                ending_mail(job, &self.store.ended_jobs(&job.submission_id().into())?)
            }
            MailEvent::Ended => ending_mail(job, std::slice::from_ref(job)),
        };
        if !wants(job, &mail_type) {
            return Ok(());
        }
        lines.push(format!("Folder: {}", job.spec.work_dir));
        if job.spec.mode == model::JobMode::Batch && mail_event != MailEvent::NeverStarts {
            lines.push(format!("To see the output, run: rota logs {label}"));
        }
        let subject = format!(
            "{} {label} ({}) {headline}",
            if as_array { "Array" } else { "Job" },
            model::text::excerpt(&job.spec.name)
        );
        let addresses = job
            .spec
            .mail
            .user
            .iter()
            .flat_map(|list| list.split([',', ';', ' ']))
            .filter(|address| !address.is_empty());
        let notice = Notice {
            addresses: addresses.take(MAX_ADDRESSES).map(String::from).collect(),
            ..Notice::new(self.now, Topic::Jobs, [(&job.owner).into()], subject, lines.join("\n"))
        };
        let kind = if mail_event == MailEvent::Ended { "END" } else { &mail_type };
        self.post(&notice, Deduplication::forever(format!("job {label} {attempt} {kind}")))
    }

    /// Notes an event for [`Self::post_mail`].
    pub fn note_mail_event(&mut self, job: &Job, event: &Event) {
        if !job.spec.mail.events.is_empty()
            && let Some(mail_event) = MailEvent::from_event(event)
        {
            self.pending.mail_events.push((job.id, mail_event));
        }
    }
}

/// Returns the mail about the end of a job, or of all tasks of an array.
fn ending_mail(job: &Job, records: &[Job]) -> MailContent {
    let outcomes = || records.iter().filter_map(Job::ending).map(|ending| ending.outcome);
    let has_failed = outcomes().any(|outcome| outcome != Outcome::Completed);
    let has_timed_out = outcomes().any(|outcome| outcome == Outcome::TimedOut);
    let mail_type = if has_failed && wants(job, "FAIL") {
        "FAIL"
    } else if has_timed_out && wants(job, "TIME_LIMIT") {
        "TIME_LIMIT"
    } else {
        "END"
    };
    if let [only] = records
        && only.count() == 1
        && let Some(ending) = only.ending()
    {
        let headline =
            format!("ended {} after {}", JobState::of(only).name, only.elapsed(ending.at).roughly());
        let mut mail = MailContent::new(mail_type, headline);
        mail.details.extend(ending.exit.map(|exit| format!("Exit status: {}", exit.status())));
        mail.details.extend(ending.cause.as_ref().map(|cause| format!("Cause: {cause}")));
        return mail;
    }
    let mut counts = BTreeMap::<&str, u32>::new();
    for record in records {
        *counts.entry(JobState::of(record).name).or_default() += record.count();
    }
    let summary = join(counts.iter().map(|(state, count)| format!("{count} {state}")), ", ");
    let mut mail = MailContent::new(mail_type, format!("ended: {summary}"));
    if counts.len() > 1 {
        let array = job.submission_id();
        mail.details
            .push(format!("To retry the tasks that did not complete, run: rota retry --failed {array}"));
    }
    mail
}
