//! Prints the lists and the outcomes of `rota people`.

use cli_core::{PROGRAM_NAME, Status, output};
use model::text::{excerpt, printable};
use model::{AccessStage, Failure, Kind, UserRecord, WallClock};
use protocol::people::{ChangeOutcome, PeopleList};
use views::people;

use super::flags::ChangeFlags;

/// Lists the people whom the caller can see, with those who wait for a decision first.
pub fn list(people_list: PeopleList, all: bool, json: bool, wall: &WallClock) -> Status {
    output::warn(PROGRAM_NAME, &people_list.problems);
    let own = people_list
        .caller
        .person
        .filter(|own| people_list.people.iter().all(|listed| listed.person.id != own.id));
    let mut listed =
        Vec::from_iter(own.into_iter().chain(people_list.people.into_iter().map(|listed| listed.person)));
    listed.retain(|person| all || !matches!(person.stage, AccessStage::Left(_) | AccessStage::Declined(_)));
    listed.sort_by_key(|person| {
        (!person.has_open_request() && !person.wants_renewal, person.handle().to_owned())
    });
    let row = |person: &UserRecord| {
        let or_none = |text: Option<String>| text.filter(|text| !text.is_empty()).unwrap_or("-".into());
        vec![
            person.handle().into(),
            or_none(Some(person.name.clone())),
            or_none(people::affiliation(person).map(String::from)),
            or_none(Some(person.accounts.join(","))),
            or_none(person.sponsor.clone()),
            or_none(people::end(person).map(|end| wall.format_end(end))),
            people::state(person, wall.now).into(),
            people::detail(person),
        ]
    };
    match (json, listed.is_empty()) {
        (true, _) => output::json(
            &listed.iter().map(|person| views::json::Person::new(person, wall.now)).collect::<Vec<_>>(),
        ),
        (_, true) if people_list.caller.may_invite => output::message(
            PROGRAM_NAME,
            "nobody has been added, suspended or removed through Rota yet; run `rota people invite ADDRESS` \
             to invite someone by email",
        ),
        (_, true) => output::message(
            PROGRAM_NAME,
            "nobody to list: you are not anyone's sponsor or manager, and you have not asked for access",
        ),
        _ => output::data(output::table_with_heading(
            ["USER", "NAME", "AS", "ACCOUNT", "SPONSOR", "UNTIL", "STATE", ""],
            listed.iter().map(row),
        )),
    }
    Ok(0)
}

/// Shows one person's access, by default the caller's.
pub fn show(people_list: PeopleList, who: Option<String>, json: bool, wall: &WallClock) -> Status {
    let who = who.unwrap_or_else(cli_core::users::own_name);
    let mut known =
        people_list.people.into_iter().map(|listed| listed.person).chain(people_list.caller.person);
    let person = known.find(|person| person.is_named_by(&who)).ok_or_else(|| {
        Failure::new(
            Kind::NotFound,
            format!("cannot find {} among the people that you are allowed to see", excerpt(&who)),
        )
        .hint("only users who have asked for access or were given access are listed")
    })?;
    let row = |(name, value): (&str, String)| vec![name.into(), value];
    if json {
        output::json(&views::json::Person::new(&person, wall.now))
    } else {
        output::data(output::table(&Vec::from_iter(people::facts(&person, wall).into_iter().map(row))))
    }
    Ok(0)
}

/// Prints the outcome of a change, and returns the status to exit with. `with_steps` adds what was done on
/// each machine.
pub fn print(outcome: &ChangeOutcome, flags: &ChangeFlags, with_steps: bool) -> u8 {
    let has_failed = outcome.lines.iter().any(Result::is_err)
        || (outcome.lines.is_empty() && !outcome.problems.is_empty());
    if flags.json {
        output::json(&views::json::AccessOutcome::from(outcome));
        return has_failed.into();
    }
    for line in &outcome.lines {
        match line {
            Ok(line) => output::line(printable(line)),
            Err(failure) => output::failure(PROGRAM_NAME, failure),
        }
    }
    if with_steps {
        for step in &outcome.steps {
            output::line(printable(&format!("{}: {}", step.machine, step.what)));
            if flags.dry_run
                && let Some(diff) = &step.lines
            {
                for line in diff.lines() {
                    output::line(format_args!("    {}", printable(&line.replace('\t', " "))));
                }
            }
        }
    }
    output::warn(PROGRAM_NAME, &outcome.problems);
    if outcome.lines.is_empty() && outcome.steps.is_empty() && outcome.problems.is_empty() {
        output::message(PROGRAM_NAME, "every machine is already set up correctly");
    } else if !outcome.is_done {
        let why = if flags.dry_run { "this was a dry run, so " } else { "" };
        output::message(PROGRAM_NAME, format_args!("{why}nothing has been changed"));
    }
    has_failed.into()
}
