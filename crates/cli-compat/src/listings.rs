//! Implements the Slurm commands that only list: `squeue`, `sinfo`, `sprio`, `sacct`, `sstat`, `sshare`,
//! `sacctmgr`, `sreport` and `seff`.

use std::time::Duration;

use cli_core::output;
use cli_core::users::{own_name, uids};
use model::{Booking, Failure, JobRef, JobView, Kind, Period, Step, StepId, Uid};
use protocol::supervisor::{Command, Message, SupervisorClient};
use protocol::{Client, JobQuery, JobScope, UsageDetail};
use slurm_compat::states::JobState;
use slurm_listings::{Filter, events, reservations, sacct, sacctmgr, sinfo, sprio, squeue, sreport, sshare};

use crate::{Invocation, Status};

/// A uid that matches no job, because the kernel reserves it.
const UNUSED_UID: Uid = Uid(u32::MAX);

/// Prints the listing once, or with `--iterate` again and again.
fn repeat(call: &Invocation, mut listing: impl FnMut(&mut Client) -> Result<String, Failure>) -> Status {
    let unreadable = || Failure::new(Kind::Input, "the value of --iterate must be a number of seconds");
    let interval = call
        .scanned
        .value("iterate")
        .map(|text| text.parse::<u32>().ok().filter(|seconds| *seconds > 0).ok_or_else(unreadable))
        .transpose()?;
    loop {
        let text = listing(&mut call.connect()?)?;
        let Some(seconds) = interval else {
            output::data(text);
            return Ok(0);
        };
        let time_format = output::time_format();
        let has_own_heading = call.scanned.has("long") || call.scanned.has("noheader");
        output::data(if has_own_heading {
            text + "\n"
        } else {
            format!("{}\n{text}\n", time_format.ctime(time_format.now))
        });
        std::thread::sleep(Duration::from_secs(seconds.into()));
    }
}

pub fn squeue(call: &Invocation) -> Status {
    let filter = Filter::from_options(&call.scanned)?;
    // Like Slurm's squeue, this reports a user who doesn't exist and goes on with the others.
    let known = |user| {
        uids(std::slice::from_ref(user)).inspect_err(|failure| output::failure(call.program_name(), failure))
    };
    let mut users: Vec<Uid> = filter.users.iter().flat_map(known).flatten().collect();
    users.extend((users.is_empty() && !filter.users.is_empty()).then_some(UNUSED_UID));
    users.extend(call.scanned.has("me").then(protocol::socket::own_uid));
    let live = [JobState::PENDING, JobState::RUNNING, JobState::SUSPENDED, JobState::COMPLETING];
    // As in Slurm, the JSON also has the jobs that have just ended.
    let is_json = call.scanned.has("json");
    let wants_ended = is_json || filter.states.iter().any(|state| !live.contains(state));
    repeat(call, |client| {
        let scope = if wants_ended { JobScope::Recent } else { JobScope::Queue };
        let query = JobQuery {
            max_count: None,
            scope,
            jobs: filter.jobs.clone(),
            users: users.clone(),
            steps: is_json || call.scanned.has("steps"),
            attempts: false,
            commands: false,
        };
        let context = call.context(client)?;
        let mut listing = squeue::Listing::new(&call.scanned, &filter, &context)?;
        let mut is_empty = true;
        client.pages_of_jobs(query, |page| {
            is_empty &= page.is_empty();
            listing.add(page);
        })?;
        // Tools learn that a job is long gone from this error, which Slurm gives for a single id.
        if let [job] = &filter.jobs[..]
            && is_empty
            && client
                .jobs(JobQuery { scope: JobScope::Recent, jobs: vec![job.id.into()], ..JobQuery::default() })?
                .is_empty()
        {
            return Err(not_in_queue(job));
        }
        Ok(listing.finish())
    })
}

/// Returns the error for a job that is unknown or ended long ago.
pub(super) fn not_in_queue(job: &JobRef) -> Failure {
    Failure::new(Kind::NoSuchJob, format!("job {job} is not in the queue"))
        .hint(format!("if the job has ended, run `sacct -j {job}` to see it"))
}

pub fn sinfo(call: &Invocation) -> Status {
    call.refuse_operands()?;
    repeat(call, |client| {
        if call.scanned.has("reservation") {
            Ok(reservations::table(&bookings(client)?, !call.scanned.has("noheader"), &call.context(client)?))
        } else {
            sinfo::render(&call.scanned, &call.context(client)?)
        }
    })
}

/// Returns the bookings that Slurm would list as reservations.
pub(super) fn bookings(client: &mut Client) -> Result<Vec<Booking>, Failure> {
    let mut bookings = client.bookings(Period::onwards(output::now()))?;
    bookings.retain(Booking::is_confirmed);
    Ok(bookings)
}

pub fn sprio(call: &Invocation) -> Status {
    let filter = Filter::from_options(&call.scanned)?;
    let query = JobQuery { jobs: filter.jobs.clone(), users: uids(&filter.users)?, ..JobQuery::default() };
    repeat(call, |client| {
        sprio::render(&call.scanned, &filter, client.jobs(query.clone())?, &call.context(client)?)
    })
}

pub fn sacct(call: &Invocation) -> Status {
    let scanned = &call.scanned;
    call.refuse_operands()?;
    if scanned.has("helpformat") {
        output::data(sacct::field_names());
        return Ok(0);
    }
    let filter = Filter::from_options(scanned)?;
    let me = protocol::socket::own_uid();
    let mut users = if scanned.has("allusers") { Vec::new() } else { uids(&filter.users)? };
    users.extend(
        (users.is_empty() && filter.jobs.is_empty() && !scanned.has("allusers") && me != Uid::ROOT)
            .then_some(me),
    );
    let (from, until) = sacct::window(scanned, &filter, &output::time_format())?;
    let query = JobQuery {
        max_count: None,
        scope: JobScope::Between(from, until),
        jobs: filter.jobs.clone(),
        users,
        steps: true,
        attempts: scanned.has("duplicates"),
        commands: false,
    };
    repeat(call, |client| {
        let views = client.jobs(query.clone())?;
        if !scanned.has("batch-script") {
            let context = call.context(client)?;
            let abilities = &context.cluster.abilities;
            let is_missing = |job: &JobRef| !views.iter().any(|view| view.job.is_named_by(job));
            let may_lack_jobs = match &filter.jobs[..] {
                [] => abilities.records_since.is_some_and(|since| from < since),
                named => abilities.records_since.is_some() && named.iter().any(is_missing),
            };
            let why = abilities.why_a_job_may_be_missing(&output::clock());
            output::warn(call.program_name(), why.filter(|_| may_lack_jobs));
            return sacct::render(scanned, &filter, views, &context);
        }
        if filter.jobs.is_empty() {
            return Err(Failure::new(Kind::Input, "--batch-script requires --jobs"));
        }
        for view in views {
            let script = script(client.program(view.job.id)?);
            output::data(
                [format!("Batch Script for {}\n{}\n", view.job.label(), "-".repeat(80)).into_bytes(), script]
                    .concat(),
            );
        }
        Ok(String::new())
    })
}

/// Asks a job's supervisor to measure the running steps now. Returns each step with the ids of its processes.
pub(super) fn measure(client: &mut Client, view: &JobView) -> Result<Vec<(Step, Vec<i32>)>, Failure> {
    let mut attachment = SupervisorClient::open(&client.supervisor_socket(view.job.id)?)?;
    attachment.send(&Command::Measure)?;
    loop {
        if let Message::Measured(mut steps) = attachment.receive()? {
            steps.retain(|(step, _)| step.id != StepId::Command);
            return Ok(steps);
        }
    }
}

pub fn sstat(call: &Invocation) -> Status {
    if call.scanned.has("helpformat") {
        output::data(sacct::sstat_field_names());
        return Ok(0);
    }
    let jobs: Vec<JobRef> = Filter::from_options(&call.scanned)?.jobs;
    if jobs.is_empty() {
        return Err(Failure::new(Kind::Input, "No Jobs given to stat.")
            .hint("give a job id with -j, such as `sstat -j 12`")
            .into());
    }
    repeat(call, |client| {
        let mut rows = Vec::new();
        for job in &jobs {
            let found = rows.len();
            for view in client
                .jobs(JobQuery { jobs: vec![job.clone()], ..JobQuery::default() })?
                .into_iter()
                .filter(|view| view.launched)
            {
                let mut steps = measure(client, &view)?;
                steps.retain(|(step, _)| job.step.is_none_or(|wanted| wanted == step.id));
                if !call.scanned.has("allsteps") {
                    // Keep the first numbered step, or the batch script if there is none.
                    steps.sort_by_key(|(step, _)| (!matches!(step.id, StepId::Number(_)), step.id));
                    steps.truncate(1);
                }
                rows.extend(steps.into_iter().map(|(step, pids)| (view.clone(), step, pids)));
            }
            if rows.len() == found {
                output::message(call.program_name(), format_args!("error: no steps running for job {job}"));
            }
        }
        sacct::render_sstat(&call.scanned, rows, &call.context(client)?)
    })
}

pub fn sshare(call: &Invocation) -> Status {
    call.refuse_operands()?;
    if call.scanned.has("helpformat") {
        output::data(sshare::field_names());
        return Ok(0);
    }
    repeat(call, |client| {
        sshare::render(&call.scanned, &client.usage()?, &own_name(), &call.context(client)?)
    })
}

pub fn sacctmgr(call: &Invocation) -> Status {
    repeat(call, |client| {
        let context = call.context(client)?;
        match events::EventQuery::parse(&call.scanned, &context.time_format)? {
            Some(query) => query.render(&client.past_drains()?, &client.bookings(query.period)?, &context),
            None => sacctmgr::render(&call.scanned, &own_name(), &context),
        }
    })
}

/// Says that other people's usage is left out, if it is.
pub(super) fn warn_of_hidden_usage(call: &Invocation, context: &slurm_listings::ListingContext) {
    let is_hidden = context.cluster.abilities.only_own_usage;
    output::warn(
        call.program_name(),
        is_hidden.then_some("usage is private here, so other people's usage may be missing"),
    );
}

pub fn sreport(call: &Invocation) -> Status {
    repeat(call, |client| {
        let context = call.context(client)?;
        let report = sreport::Report::parse(&call.scanned, &context)?;
        let totals = client.usage_totals(vec![report.period], UsageDetail::default())?;
        warn_of_hidden_usage(call, &context);
        report.render(&totals.concat(), &context)
    })
}

pub fn seff(call: &Invocation) -> Status {
    let [job] = &call.scanned.operands[..] else {
        return Err(Failure::new(Kind::Input, "seff requires exactly one job id")
            .hint("for example, run `seff 12`")
            .into());
    };
    let mut client = call.connect()?;
    output::data(
        cli_core::records::report(&mut client, Some(job.parse()?))?
            .seff(&client.cluster()?, &output::clock()),
    );
    Ok(0)
}

/// Returns the job's script. For a job that has only a command, returns a script that runs the command.
pub(super) fn script(program: model::Program) -> Vec<u8> {
    let quoted = shlex::bytes::Quoter::new()
        .allow_nul(true)
        .join(program.arguments.iter().map(|argument| &argument.0[..]));
    program.script.map_or_else(
        || [&b"#!/bin/sh\nexec "[..], &quoted.unwrap_or_default(), b"\n"].concat(),
        |script| script.0,
    )
}
