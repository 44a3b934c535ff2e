//! `scontrol`'s verbs, and the `Key=Value` words of `scontrol update`.

use model::text::{excerpt, join, suggest};
use model::{Failure, GpuCountScope, JobEdit, JobRef, Kind, MemoryRequest, Span, Time, TimeRequest};

use crate::SlurmTimeFormat;
use crate::values::{self, amount, constraint, dependency, duration, gres, hostlist, unreadable};

/// The form and the description of each of scontrol's verbs, for its help and the manual.
pub const VERBS: [(&str, &str); 16] = [
    ("show job|step [ID]", "Show all details of jobs or running steps."),
    ("show node|partition [NAME]", "Show all details of the node or of partitions."),
    (
        "show reservation [NAME]",
        "Show bookings and maintenance windows. Run `rota book` to create a booking.",
    ),
    ("show config", "Show the settings, with Slurm's names for them."),
    (
        "show assoc_mgr [KEY=VALUE...]",
        "Show limits and their use. The keys are users, accounts, qos and flags.",
    ),
    ("show hostnames [LIST]", "Expand a host list. The default is the job's host list."),
    ("show hostlist[sorted] NAMES", "Compress names into a host list."),
    (
        "update JobId=ID KEY=VALUE...",
        "Change a job. Only administrators can raise the time limit of a running job.",
    ),
    (
        "update NodeName=NAME State=DRAIN|RESUME",
        "DRAIN stops new jobs from starting, and needs Reason=TEXT. RESUME lets jobs start again.",
    ),
    (
        "hold|uhold|release JOBS",
        "Hold waiting jobs so that they do not start, or release them. Name=NAME also selects jobs.",
    ),
    ("requeue|requeuehold JOBS", "Stop batch jobs and queue them again."),
    ("write batch_script ID [FILE|-]", "Save a job's script."),
    ("listpids [ID[.STEP]]", "List the processes of running jobs."),
    ("wait_job ID", "Wait until a job is running."),
    ("reconfigure", "Read the configuration again."),
    ("ping", "Check whether the Rota daemon answers."),
];

/// The change that `scontrol update` asks for.
#[derive(Debug, PartialEq, Eq)]
pub enum Update {
    Jobs {
        jobs: Vec<JobRef>,
        edits: Vec<JobEdit>,
        hold: bool,
        /// The time at which each job is to reach its time limit.
        end: Option<Time>,
    },
    /// Drains the node for the reason in `drain`, or resumes it if there is none.
    Node { name: String, drain: Option<String> },
}

/// A function that turns the value of a key into an edit.
type ValueParser = fn(&str, &SlurmTimeFormat) -> Result<JobEdit, Failure>;

/// The keys that change a job. Where a key has several names, they are separated by spaces.
const JOB_KEYS: &[(&str, ValueParser)] = &[
    ("Account", |text, _| Ok(JobEdit::Account(text.into()))),
    ("AdminComment", |text, _| Ok(JobEdit::AdminComment(non_empty(text)))),
    ("ArrayTaskThrottle", |text, _| Ok(JobEdit::Throttle(Some(number(text)?).filter(|max| *max > 0)))),
    ("Comment", |text, _| Ok(JobEdit::Comment(non_empty(text)))),
    ("Contiguous", |text, _| echo_flag("contiguous", text)),
    ("CPUsPerTask", |text, _| Ok(JobEdit::CpusPerTask(number(text)?))),
    ("Deadline", deadline),
    ("DelayBoot", |text, _| span(text).map(|_| echo("delay-boot", text))),
    ("Dependency", |text, _| Ok(JobEdit::Dependencies(dependency::parse(text)?))),
    ("ExcNodeList", |text, _| Ok(JobEdit::ExcludedNodes(hostlist::expand(text)?))),
    ("Features", |text, _| Ok(JobEdit::Constraint(constraint::parse(text)?))),
    ("Gres TresPerNode", |text, _| {
        Ok(JobEdit::Gpus(gres::parse_gres(if text.is_empty() { "none" } else { text })?.value))
    }),
    ("TresPerJob", |text, _| {
        let gpus = text.trim_start_matches("gres:").trim_start_matches("gres/");
        Ok(JobEdit::Gpus(gres::parse_gpus(gpus, GpuCountScope::Job)?.value))
    }),
    ("JobName Name", |text, _| Ok(JobEdit::Name(text.into()))),
    ("MailType", |text, _| Ok(JobEdit::MailEvents(values::mail_events(text, &[])?))),
    ("MailUser", |text, _| Ok(JobEdit::MailUser(non_empty(text)))),
    ("MinMemoryCPU", |text, _| Ok(JobEdit::Memory(MemoryRequest::PerCpu(amount::parse_memory(text)?.value)))),
    ("MinMemoryNode", |text, _| Ok(JobEdit::Memory(MemoryRequest::Total(amount::parse_memory(text)?.value)))),
    ("MinTmpDiskNode", |text, _| amount::parse_memory(text).map(|_| echo("tmp", text))),
    ("Nice", |text, _| Ok(JobEdit::Nice(number(if text.is_empty() { "100" } else { text })?))),
    ("NumCPUs MinCPUsNode", |text, _| Ok(JobEdit::Cpus(range_start(text)?))),
    ("NumNodes ReqNodes", |text, _| Ok(JobEdit::Nodes(range_start(text)?))),
    ("NumTasks ReqProcs", |text, _| Ok(JobEdit::Tasks(number(text)?))),
    ("OverSubscribe Shared", |text, _| echo_flag("oversubscribe", text)),
    ("Partition", |text, _| Ok(JobEdit::Partitions(values::split_list(text)))),
    ("Prefer", |text, _| Ok(echo("prefer", text))),
    ("ReqCores", |text, _| number::<u32>(text).map(|_| echo("cores-per-socket", text))),
    ("ReqSockets", |text, _| number::<u32>(text).map(|_| echo("sockets-per-node", text))),
    ("ReqThreads", |text, _| number::<u32>(text).map(|_| echo("threads-per-core", text))),
    ("ReqNodeList NodeList", |text, _| Ok(JobEdit::NodeList(hostlist::expand(text)?))),
    ("QOS", |text, _| Ok(JobEdit::Qos(Some(text.to_ascii_lowercase()).filter(|name| !name.is_empty())))),
    ("ReservationName", |text, _| Ok(JobEdit::Reservation(non_empty(text)))),
    ("Requeue", |text, _| Ok(JobEdit::Requeue(values::yes_or_no(text)?))),
    ("StartTime EligibleTime", |text, time_format| Ok(JobEdit::Begin(future_time(text, time_format)?))),
    ("StdErr", |text, _| Ok(JobEdit::Stderr(text.into()))),
    ("StdIn", |text, _| Ok(JobEdit::Stdin(text.into()))),
    ("StdOut", |text, _| Ok(JobEdit::Stdout(text.into()))),
    ("Switches", |text, _| Ok(echo("switches", text))),
    ("TasksPerNode", |text, _| Ok(JobEdit::TasksPerNode(number(text)?))),
    ("TimeLimit", |text, _| time_limit(text)),
    ("TimeMin", |text, _| Ok(JobEdit::TimeMin(Some(span(text)?).filter(|min| *min > Span::ZERO)))),
    ("WCKey", |text, _| Ok(JobEdit::Wckey(non_empty(text)))),
    ("WorkDir", |text, _| Ok(JobEdit::WorkDir(text.into()))),
];

fn key_names() -> impl Iterator<Item = &'static str> {
    JOB_KEYS.iter().flat_map(|(names, _)| names.split(' '))
}

/// Returns the keys that change a job, as a Markdown list for the manual.
pub fn job_keys() -> String {
    join(key_names().chain(["EndTime", "Priority=0"]).map(|name| format!("`{name}`")), ", ")
}

/// Parses the words that follow `scontrol update`.
pub fn parse(words: &[String], time_format: &SlurmTimeFormat) -> Result<Update, Failure> {
    let mut pairs = key_value_pairs(words)?;
    let mut take = |names: &[&str]| {
        let at = pairs.iter().position(|(key, _)| names.iter().any(|name| name.eq_ignore_ascii_case(key)))?;
        Some(pairs.remove(at).1)
    };
    if let Some(jobs) = take(&["JobId", "Job"]) {
        let hold = match take(&["Priority"]).as_deref() {
            None => false,
            Some("0") => true,
            Some(_) => {
                return Err(Failure::new(Kind::Unsupported, "you cannot set a job's priority directly")
                    .hint("change Nice, or run `scontrol hold` or `scontrol release`"));
            }
        };
        let end = take(&["EndTime"]).map(|text| future_time(&text, time_format)).transpose()?;
        // It only narrows a choice of jobs by name, and these are chosen by id.
        take(&["UserID"]);
        let edits =
            pairs.iter().map(|(key, value)| edit(key, value, time_format)).collect::<Result<Vec<_>, _>>()?;
        if edits.is_empty() && !hold && end.is_none() {
            return Err(Failure::new(Kind::Input, "No changes specified"));
        }
        return Ok(Update::Jobs { jobs: values::parse_job_refs(&jobs)?, edits, hold, end });
    }
    let name = take(&["NodeName", "Node"]).ok_or_else(|| {
        Failure::new(Kind::Input, "No valid entity in update command")
            .hint("add JobId= or NodeName=; to change a partition, edit Rota's configuration file")
    })?;
    let state = take(&["State"]).unwrap_or_default().to_ascii_uppercase();
    let reason = take(&["Reason"]);
    match (state.as_str(), reason.filter(|reason| !reason.is_empty()), pairs.first()) {
        (.., Some((key, _))) => Err(Failure::new(
            Kind::Unsupported,
            format!("a node's {} can only be set in Rota's configuration file", excerpt(key)),
        )),
        ("RESUME" | "UNDRAIN" | "IDLE", ..) => Ok(Update::Node { name, drain: None }),
        ("DRAIN", Some(reason), _) => Ok(Update::Node { name, drain: Some(reason) }),
        ("DRAIN", None, _) => {
            Err(Failure::new(Kind::Input, "You must specify a reason when DOWNING or DRAINING a node")
                .hint("add Reason=TEXT"))
        }
        _ => Err(unreadable(&state, "a node state that you can set", "write State=DRAIN or State=RESUME")),
    }
}

fn key_value_pairs(words: &[String]) -> Result<Vec<(String, String)>, Failure> {
    let mut pairs: Vec<(String, String)> = Vec::new();
    let mut words = words.iter();
    while let Some(word) = words.next() {
        pairs.push(match word.split_once('=') {
            // "TimeLimit+=10" is "TimeLimit=+10".
            Some((key, value)) if key.ends_with(['+', '-']) => {
                (key[..key.len() - 1].into(), format!("{}{value}", &key[key.len() - 1..]))
            }
            Some((key, value)) => (key.into(), value.into()),
            // The first key may be followed by a space, as in "scontrol update job 12".
            None if pairs.is_empty() && !word.eq_ignore_ascii_case("nice") => {
                (word.clone(), words.next().cloned().unwrap_or_default())
            }
            None if word.eq_ignore_ascii_case("nice") => (word.clone(), String::new()),
            None => return Err(unreadable(word, "a setting", "write it like Key=Value")),
        });
    }
    Ok(pairs)
}

/// Parses one `Key=Value` of a job. The key may be abbreviated, as long as only one key fits.
fn edit(key: &str, value: &str, time_format: &SlurmTimeFormat) -> Result<JobEdit, Failure> {
    let key = if key.eq_ignore_ascii_case("time") { "TimeLimit" } else { key };
    let begins = |name: &str| {
        !key.is_empty() && name.get(..key.len()).is_some_and(|start| start.eq_ignore_ascii_case(key))
    };
    let candidates: Vec<_> = JOB_KEYS.iter().filter(|(names, _)| names.split(' ').any(begins)).collect();
    match candidates[..] {
        [(_, read)] => {
            read(value, time_format).map_err(|failure| failure.at(format_args!("Invalid {key} value")))
        }
        _ => Err(Failure::new(
            Kind::Input,
            format!("Update of this parameter is not supported: {}", excerpt(key)),
        )
        .hint(suggest(key, key_names()))),
    }
}

fn deadline(text: &str, time_format: &SlurmTimeFormat) -> Result<JobEdit, Failure> {
    Ok(JobEdit::Deadline(if text.is_empty() { None } else { Some(future_time(text, time_format)?) }))
}

/// Returns the edit of an option that is only shown. An empty value removes it.
fn echo(option: &str, value: &str) -> JobEdit {
    JobEdit::Echo(option.into(), non_empty(value))
}

fn echo_flag(option: &str, text: &str) -> Result<JobEdit, Failure> {
    Ok(JobEdit::Echo(option.into(), values::yes_or_no(text)?.then(String::new)))
}

fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.into())
}

fn number<T: std::str::FromStr>(text: &str) -> Result<T, Failure> {
    text.parse().map_err(|_| unreadable(text, "a number", "write a whole number"))
}

/// Parses the lower end of `MIN[-MAX]`.
fn range_start(text: &str) -> Result<u32, Failure> {
    number(text.split('-').next().unwrap_or(text))
}

fn future_time(text: &str, time_format: &SlurmTimeFormat) -> Result<Time, Failure> {
    time_format
        .parse_future(text)
        .ok_or_else(|| unreadable(text, "a time", "write it like now, 16:00 or 2027-01-31T09:00"))
}

/// Parses a time limit. An unlimited one gives zero.
fn span(text: &str) -> Result<Span, Failure> {
    Ok(if let TimeRequest::Limit(span) = duration::parse_limit(text)?.value { span } else { Span::ZERO })
}

/// Parses a new time limit, or with a sign a change to the present one.
fn time_limit(text: &str) -> Result<JobEdit, Failure> {
    Ok(match (text.strip_prefix('+'), text.strip_prefix('-')) {
        (Some(more), _) => JobEdit::MoreTime(span(more)?),
        (_, Some(less)) => JobEdit::LessTime(span(less)?),
        _ => JobEdit::TimeLimit(duration::parse_limit(text)?.value),
    })
}
