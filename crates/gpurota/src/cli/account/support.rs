//! Implements `rota support`, which gathers a job's facts, without secrets, into a message for the
//! administrators.

use clap::Args;
use cli_core::records::{TypedJob, pick_record};
use cli_core::{PROGRAM_NAME, Status, output};
use model::text::{join, printable};
use model::{ClusterStatus, Failure, Job, JobMode, JobView, Kind};
use protocol::people::{ChangeOutcome, PeopleRequest};
use protocol::{Client, LogStream};
use views::json::SupportMessage;
use views::why::ExplainedJob;
use views::words;

const LOG_LINES: usize = 30;
const SCRIPT_LINES: usize = 60;
const MAX_LINE_CHARS: usize = 300;
/// How many bytes of a log's end are read. Secrets are looked for in all of them, since one may begin above
/// the lines that are shown.
const MAX_READ: u64 = 64 << 10;

/// The arguments of `rota support`.
#[derive(Args)]
pub struct Support {
    /// The job id [default: your latest job]
    job: Option<TypedJob>,
    /// What you expected, and what happened
    #[arg(long, short = 'm', default_value = "", hide_default_value = true)]
    message: String,
    /// Send the request immediately. By default, you see it and confirm first
    #[arg(long, short = 'y')]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Support {
    pub fn run(self) -> Status {
        let message = Message::gather(self.job, &self.message)?;
        if self.json {
            if self.yes {
                message.send()?;
            }
            output::json(&SupportMessage { text: message.body, sent: self.yes });
            return Ok(0);
        }
        output::line(&message.body);
        if output::confirm(self.yes, "Send this to the administrators?").is_ok() {
            for line in message.send()?.lines.iter().flatten() {
                output::message(PROGRAM_NAME, line);
            }
        } else {
            output::message(
                PROGRAM_NAME,
                "nothing was sent; check that the text contains no secrets, then run this command with --yes \
                 or send the text yourself",
            );
        }
        Ok(0)
    }
}

/// A request for help, with its secrets masked.
pub struct Message {
    subject: String,
    pub body: String,
}

impl Message {
    /// Puts the user's own `text` together with the facts about the site and about `job`. Without a job, it
    /// picks one of the user's, if the user has any.
    pub fn gather(job: Option<TypedJob>, text: &str) -> Result<Self, Failure> {
        let mut client = Client::connect()?;
        let is_trouble = |view: &JobView| view.job.ending().is_none_or(|ending| ending.exit_status() != 0);
        let view = match pick_record(&mut client, job.clone(), is_trouble) {
            Err(failure) if failure.kind == Kind::NoSuchJob && job.is_none() => None,
            view => Some(view?),
        };
        let cluster = client.cluster()?;
        let subject = view.as_ref().map_or("no job".into(), |view| words::sentence(view, &output::clock()));
        let mut parts = vec![text.trim().to_owned()];
        if let Some(view) = view {
            parts.extend(about_job(&mut client, view, &cluster)?);
        }
        parts.push(about_site(&cluster));
        let body = join(parts.iter().filter(|part| !part.is_empty()), "\n\n");
        Ok(Self { subject: mask(&subject), body: join(mask(&body).lines().map(printable), "\n") })
    }

    /// Sends the message to the administrators.
    pub fn send(&self) -> Result<ChangeOutcome, Failure> {
        let request = PeopleRequest::Support { subject: self.subject.clone(), body: self.body.clone() };
        Client::connect()?.change_people(request, drop)
    }
}

/// Hides secrets in the text, including the values of this process's secret variables.
fn mask(text: &str) -> String {
    let variables =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    user_input::secrets::mask(text, variables)
}

/// Returns the paragraphs about a job. Its environment is left out altogether.
fn about_job(client: &mut Client, view: JobView, cluster: &ClusterStatus) -> Result<Vec<String>, Failure> {
    let job = view.job.clone();
    let clock = output::clock();
    if let Err(failure) = client.check_access(job.id)
        && failure.kind == Kind::Denied
    {
        return Err(failure);
    }
    let facts = [
        ("Job", format!("{} ({}), {}'s", job.label(), job.spec.name, job.owner.name)),
        ("State", words::state(&job).into()),
        ("Asked for", words::resources(&job)),
        ("Partition", format!("{}, account {}", job.resources.partition, job.resources.account)),
        ("Ran on", format!("{}, with {}", join(job.nodes(), ", "), words::gpus(&job))),
        (
            "Submitted",
            format!(
                "{}, with the command: {}",
                output::time_format().format(job.submitted_at),
                job.spec.submit_line
            ),
        ),
        ("Folder", job.spec.work_dir.clone()),
    ];
    let known = facts.into_iter().filter(|(name, _)| *name != "Ran on" || job.run().is_some());
    let facts = output::table(&Vec::from_iter(known.map(|(name, value)| vec![format!("{name}:"), value])));
    let mut parts =
        vec![facts.trim_end().into(), ExplainedJob::fetch(client, view, cluster, &clock)?.lines.join("\n")];
    if job.spec.mode == JobMode::Batch {
        let script = client.program(job.id).ok().and_then(|program| program.script);
        parts.extend(
            script.map(|script| {
                quoted("Start of the script", mask(&script.lossy()).lines().take(SCRIPT_LINES))
            }),
        );
        parts.extend(log(&job, LogStream::Output, "End of the output"));
        parts.extend(
            job.spec.stderr.as_ref().and_then(|_| log(&job, LogStream::Error, "End of the error output")),
        );
    }
    Ok(parts)
}

/// Returns a paragraph with the last lines of a log, or `None` if the job has not run.
fn log(job: &Job, log: LogStream, heading: &str) -> Option<String> {
    job.run()?;
    let read = || {
        let opened =
            Client::connect().and_then(|client| client.open_file(job.id, protocol::JobFile::Log(log)));
        let mut file = opened.map_err(|failure| failure.message)?;
        let end =
            file.size().and_then(|size| file.read_range(size.saturating_sub(MAX_READ), MAX_READ as usize));
        end.map_err(|error| error.to_string())
    };
    let text = read().map_or_else(|why| format!("({why})"), |end| mask(&String::from_utf8_lossy(&end)));
    // A progress bar is shown only as it was last drawn.
    let lines = Vec::from_iter(text.lines().filter_map(|line| line.rsplit('\r').next()));
    Some(quoted(heading, lines[lines.len().saturating_sub(LOG_LINES)..].iter().copied()))
}

/// Formats lines as an indented quotation under a heading.
fn quoted<'a>(heading: &str, lines: impl Iterator<Item = &'a str>) -> String {
    let line = |line: &str| {
        format!("\n    {}", String::from_iter(line.replace('\t', " ").chars().take(MAX_LINE_CHARS)))
    };
    format!("{heading}:{}", String::from_iter(lines.map(line)))
}

/// Returns the paragraph about the site and its present problems.
fn about_site(cluster: &ClusterStatus) -> String {
    let ClusterStatus { site, version, here, system, abilities, .. } = cluster;
    let scheduler = abilities.scheduler_name.as_ref().map(|name| format!(" with {name}")).unwrap_or_default();
    let problems = cluster
        .problems(|time| output::time_format().format(time))
        .into_iter()
        .take(5)
        .map(|(words, _)| format!("\nProblem: {words}"));
    format!(
        "Site: {}, sent from {here}. Rota {version}{scheduler}, on {system}.{}",
        site.name,
        String::from_iter(problems)
    )
}
