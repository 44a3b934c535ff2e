//! Implements `scontrol`.

use std::fs;

use cli_core::follow::Follower;
use cli_core::signals::Signals;
use cli_core::users::uids;
use cli_core::{environment, interactive, output};
use model::text::{excerpt, join, suggest};
use model::{Failure, JobEdit, JobRef, JobView, Kind, OrFail, Span, StepId, Time, TimeRequest};
use protocol::{Client, JobAction, JobQuery, JobScope, Request};
use slurm_compat::options::help;
use slurm_compat::update::{self, Update};
use slurm_compat::values::{self, hostlist};
use slurm_listings::scontrol::Style;
use slurm_listings::{expand_array_tasks, reservations, scontrol as show};

use crate::{Invocation, Status, listings};

/// The commands of scontrol. An abbreviation means the first one that begins with it.
const VERBS: [&str; 16] = [
    "show",
    "update",
    "hold",
    "uhold",
    "release",
    "requeue",
    "requeuehold",
    "reconfigure",
    "suspend",
    "resume",
    "write",
    "listpids",
    "wait_job",
    "ping",
    "version",
    "help",
];
/// The things that `scontrol show` can show.
const ENTITIES: [&str; 19] = [
    "jobs",
    "nodes",
    "partitions",
    "steps",
    "config",
    "hostnames",
    "hostlist",
    "hostlistsorted",
    "reservations",
    "licenses",
    "assoc_mgr",
    "aliases",
    "daemons",
    "frontend",
    // These show nothing on a Slurm that has no such thing.
    "bbstat",
    "burstbuffer",
    "dwstat",
    "federation",
    "topology",
];

/// Returns the choice that a word names or abbreviates. Forms such as `JobId` and `NodeName` count too.
fn keyword(word: Option<&str>, choices: &[&'static str]) -> Result<&'static str, Failure> {
    let word = word.unwrap_or_default().to_ascii_lowercase();
    let found = choices.iter().find(|choice| {
        !word.is_empty()
            && (choice.starts_with(&word)
                || (word == "jobid" && **choice == "jobs")
                || word == format!("{}name", choice.trim_end_matches('s')))
    });
    found.copied().ok_or_else(|| {
        Failure::new(Kind::Input, format!("invalid keyword: '{}'", excerpt(&word)))
            .hint(suggest(&word, choices.iter().copied()))
    })
}

pub fn scontrol(call: &Invocation) -> Status {
    let (verb, words) = call
        .scanned
        .operands
        .split_first()
        .map_or((None, &[][..]), |(verb, words)| (Some(verb.as_str()), words));
    let act = |action| {
        let mut client = call.connect()?;
        let jobs = named_jobs(&mut client, words)?;
        if matches!(action, JobAction::Requeue { .. }) {
            interactive::report_saved(&jobs);
        }
        Ok(call.report(&client.control(jobs, action)?, |_| String::new()))
    };
    if verb.is_some_and(|verb| ["create", "delete"].contains(&verb)) {
        let hint = "Rota has bookings instead of reservations: use `rota book`, `rota admin maintenance` and \
            `rota bookings release`";
        return Err(Failure::new(
            Kind::Unsupported,
            "scontrol create and scontrol delete are not supported here",
        )
        .hint(hint)
        .into());
    }
    match keyword(verb, &VERBS)? {
        "show" => return show(call, words),
        "update" => return change(call, update::parse(words, &output::time_format())?),
        "hold" => return act(JobAction::Hold { releasable: false }),
        "uhold" => return act(JobAction::Hold { releasable: true }),
        "release" => return act(JobAction::Release),
        "requeue" => return act(JobAction::Requeue { hold: false }),
        "requeuehold" => return act(JobAction::Requeue { hold: true }),
        "suspend" => return act(JobAction::Suspend),
        "resume" => return act(JobAction::Resume),
        "reconfigure" => call.connect()?.execute(Request::Reload)?,
        "write" => write_script(&mut call.connect()?, words)?,
        "listpids" => list_processes(&mut call.connect()?, words.first())?,
        "wait_job" => {
            let mut client = call.connect()?;
            let job = parse_job(words.first())?;
            find(&mut client, Some(job.clone()), false)?;
            let mut follower = Follower::new(client, job, false, call.program_name());
            interactive::await_start(&mut follower, &mut Signals::catch(&[])?, None)
                .map_err(Failure::from)?;
        }
        "ping" => {
            let answer = call.connect().and_then(|mut client| client.cluster());
            let host = answer.as_ref().map_or("localhost", |cluster| &cluster.site.node.host);
            output::line(format_args!(
                "Slurmctld(primary) at {host} is {}",
                if answer.is_ok() { "UP" } else { "DOWN" }
            ));
            answer?;
        }
        "version" => output::line(help::version()),
        _ => output::data(help::help(call.command)),
    }
    Ok(0)
}

fn parse_job(word: Option<&String>) -> Result<JobRef, Failure> {
    word.ok_or_else(|| Failure::new(Kind::Input, "no job id was given").hint("add a job id to the command"))?
        .parse()
}

/// Returns the jobs that the words name, as ids, `JobId=ID` or `Name=NAME`.
fn named_jobs(client: &mut Client, words: &[String]) -> Result<Vec<JobRef>, Failure> {
    if words.is_empty() {
        return parse_job(None).map(|job| vec![job]);
    }
    let mut jobs = Vec::new();
    for word in words.iter().filter(|word| !word.eq_ignore_ascii_case("job")) {
        match word.split_once('=') {
            Some((key, name)) if key.to_ascii_lowercase().ends_with("name") => {
                let me = protocol::socket::own_uid();
                let views = client.jobs(JobQuery {
                    users: Vec::from_iter((me != model::Uid::ROOT).then_some(me)),
                    ..JobQuery::default()
                })?;
                jobs.extend(
                    views.iter().filter(|view| view.job.spec.name == name).map(|view| view.job.reference()),
                );
            }
            pair => jobs.extend(values::parse_job_refs(pair.map_or(word.as_str(), |(_, ids)| ids))?),
        }
    }
    Ok(jobs)
}

/// Returns the recent records of one job, which must exist, or else of all jobs.
fn find(client: &mut Client, job: Option<JobRef>, steps: bool) -> Result<Vec<JobView>, Failure> {
    let jobs = Vec::from_iter(job);
    let mut views = expand_array_tasks(
        client.jobs(JobQuery {
            scope: JobScope::Recent,
            jobs: jobs.clone(),
            steps,
            ..JobQuery::default()
        })?,
        &jobs,
        false,
    );
    views.sort_by_key(|view| (view.job.submission_id(), view.job.folded_tasks().is_none(), view.job.task()));
    match (jobs.first(), views.is_empty()) {
        (Some(job), true) => Err(listings::not_in_queue(job)),
        _ => Ok(views),
    }
}

fn show(call: &Invocation, words: &[String]) -> Status {
    let (entity, name) = match words.first().and_then(|word| word.split_once('=')) {
        Some((entity, name)) => (Some(entity), Some(name)),
        None => (words.first().map(String::as_str), words.get(1).map(String::as_str)),
    };
    let entity = keyword(entity, &ENTITIES)?;
    if entity.starts_with("host") {
        let list = name.map(String::from).or_else(|| environment::variable("SLURM_JOB_NODELIST"));
        let mut names = hostlist::expand(&list.ok_or_else(|| {
            Failure::new(Kind::Input, "host list is empty")
                .hint("give a list of machines, or run this command inside a job")
        })?)?;
        if entity == "hostlistsorted" {
            hostlist::sort(&mut names);
        }
        output::data(if entity == "hostnames" {
            names.iter().map(|name| format!("{name}\n")).collect()
        } else {
            hostlist::compress(&names) + "\n"
        });
        return Ok(0);
    }
    let mut client = call.connect()?;
    let context = call.context(&mut client)?;
    let style = Style { one_line: call.scanned.has("oneliner"), details: call.scanned.has("details") };
    let site = &context.cluster.site;
    let job = || name.map(str::parse::<JobRef>).transpose();
    let text: String = match entity {
        "jobs" => {
            // The steps' exit codes are among the details.
            let views = find(&mut client, job()?, style.details)?;
            views.iter().map(|view| show::job(view, style, &context)).collect()
        }
        "steps" => {
            let views = find(&mut client, job()?, true)?;
            let only = job()?.and_then(|job| job.step);
            let steps = views
                .iter()
                .filter(|view| view.job.is_running())
                .flat_map(|view| view.steps.iter().map(move |step| (&view.job, step)));
            let live = steps.filter(|(_, step)| {
                step.end.is_none() && step.id != StepId::Command && only.is_none_or(|id| id == step.id)
            });
            live.map(|(job, step)| show::step(job, step, style, &context)).collect()
        }
        "nodes" if name.is_none_or(|name| site.node.has_name(name)) => show::node(style, &context),
        "partitions" => {
            let partitions =
                site.partitions.iter().filter(|partition| name.is_none_or(|name| name == partition.name));
            partitions.map(|partition| show::partition(partition, style, &context)).collect()
        }
        "reservations" => {
            let mut bookings = listings::bookings(&mut client)?;
            bookings.retain(|booking| name.is_none_or(|name| booking.is_named_by(name)));
            bookings.iter().map(|booking| reservations::record(booking, style, &context)).collect()
        }
        "nodes" => String::new(),
        "config" => show::config(&context),
        "assoc_mgr" => {
            listings::warn_of_hidden_usage(call, &context);
            let uid = |name: &str| Some(*uids(&[name.into()]).ok()?.first()?);
            let usage =
                show::AssociationUsage { jobs: client.jobs(JobQuery::default())?, recent: client.usage()? };
            show::association_manager(&words[1..], &usage, &uid, style, &context)?
        }
        "aliases" => format!("{}\n", site.node.name),
        "daemons" => "slurmctld slurmd\n".into(),
        "frontend" => "No nodes in the system\n".into(),
        "licenses" => "No licenses configured in Slurm.\n".into(),
        _ => return Ok(0),
    };
    match (text.is_empty(), name) {
        (false, _) => output::data(text),
        (true, None) => output::line(format_args!("No {entity} in the system")),
        (true, Some(name)) => {
            output::line(format_args!(
                "{}{} {name} not found",
                entity[..1].to_uppercase(),
                entity[1..].trim_end_matches('s')
            ));
            return Ok(1);
        }
    }
    Ok(0)
}

/// Carries out `scontrol update`.
fn change(call: &Invocation, update: Update) -> Status {
    let mut client = call.connect()?;
    match update {
        Update::Jobs { jobs, edits, hold, end } => {
            let mut failures = if edits.is_empty() {
                Vec::new()
            } else {
                client.control(jobs.clone(), JobAction::Edit(edits))?
            };
            if let Some(end) = end {
                failures.extend(set_end_time(&mut client, &jobs, end)?);
            }
            if hold {
                failures.extend(client.control(jobs, JobAction::Hold { releasable: false })?);
            }
            Ok(call.report(&failures, |_| String::new()))
        }
        Update::Node { name, drain } => {
            let node = client.cluster()?.site.node;
            if !node.has_name(&name) && !name.eq_ignore_ascii_case("all") {
                return Err(Failure::new(Kind::NodeName, format!("{} is the only node", node.name)).into());
            }
            // For a node, Slurm words a denial differently.
            client.execute(Request::Drain(drain)).map_err(|failure| match failure.kind {
                Kind::Denied => Failure { kind: Kind::Input, ..failure.at("Invalid user id") },
                _ => failure,
            })?;
            Ok(0)
        }
    }
}

/// Gives each running job the time limit that it reaches at `end`. Returns the jobs for which that fails.
fn set_end_time(client: &mut Client, jobs: &[JobRef], end: Time) -> Result<Vec<(JobRef, Failure)>, Failure> {
    let mut failures = Vec::new();
    for job in jobs {
        for JobView { job, .. } in find(client, Some(job.clone()), false)? {
            let Some(start) = job.time_after_running(Span::ZERO) else {
                let failure = Failure::new(Kind::Input, "Job is not running").hint("set TimeLimit instead");
                failures.push((job.reference(), failure));
                continue;
            };
            let limit = TimeRequest::Limit(Span::minutes(end.since(start).minutes_rounded_up().max(1)));
            failures.extend(
                client.control(vec![job.reference()], JobAction::Edit(vec![JobEdit::TimeLimit(limit)]))?,
            );
        }
    }
    Ok(failures)
}

/// Carries out `scontrol write batch_script`.
fn write_script(client: &mut Client, words: &[String]) -> Result<(), Failure> {
    keyword(words.first().map(String::as_str), &["batch_script"])?;
    let job = parse_job(words.get(1))?;
    let script = listings::script(client.program(job.id)?);
    match words.get(2).cloned().unwrap_or_else(|| format!("slurm-{job}.sh")).as_str() {
        "-" => output::data(script),
        path => {
            fs::write(path, script).or_cannot(|| format!("write {path}"))?;
            output::line(format_args!("batch script for job {job} written to {path}"));
        }
    }
    Ok(())
}

/// Carries out `scontrol listpids`.
fn list_processes(client: &mut Client, word: Option<&String>) -> Result<(), Failure> {
    let job = word.map(|word| word.parse::<JobRef>()).transpose()?;
    let me = protocol::socket::own_uid();
    let row = |cells: [&dyn std::fmt::Display; 5]| {
        join(cells.map(|cell| format!("{cell:<8}")), " ").trim_end().to_owned() + "\n"
    };
    let mut text = row([&"PID", &"JOBID", &"STEPID", &"LOCALID", &"GLOBALID"]);
    let is_wanted = |view: &JobView| {
        view.launched && (job.is_some() || me == model::Uid::ROOT || view.job.owner.uid == me)
    };
    for view in find(client, job.clone(), false)?.into_iter().filter(is_wanted) {
        for (step, pids) in listings::measure(client, &view)? {
            if job.as_ref().and_then(|job| job.step).is_none_or(|id| id == step.id) {
                text.extend(pids.iter().map(|pid| row([pid, &view.job.id, &step.id, &"-", &"-"])));
            }
        }
    }
    output::data(text);
    Ok(())
}
