//! Asking for access, deciding on it, and SSH keys.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use model::text::{count, join};
use model::{AccessStage, Affiliation, Failure, Kind, UserRecord};
use protocol::people::{
    AccessTerms, Application, ChangeOutcome, Decision, EnrolmentBatch, KeyChange, Newcomer, PeopleRequest,
    Role,
};
use views::json::{AccessOutcome, CourseOutcome, CoursePreview, Done, Person, SshKey};
use views::people::{parse_end, parse_list};
use views::request::{
    AccessDecision, AddKeys, AddPerson, ApplyForAccess, DecideOnAccess, ImportCourse, ListPeople, NoFields,
    RemoveKey,
};

use crate::context::RequestContext;
use crate::fields::{parse_field, require};
use crate::response::{Json, JsonResult};

fn newcomer(user: Option<String>, name: Option<String>, email: Option<String>) -> Newcomer {
    Newcomer {
        user: user.unwrap_or_default(),
        name: name.unwrap_or_default(),
        email: email.unwrap_or_default(),
    }
}

/// Reads the terms of access as they were typed. Their end is read on the site's clock.
fn parse_terms(
    context: &mut RequestContext,
    typed: views::request::AccessTerms,
) -> Result<AccessTerms, Failure> {
    let wall = context.outline()?.wall;
    Ok(AccessTerms {
        affiliation: typed.affiliation.map(|text| parse_field("affiliation", &text)).transpose()?,
        account: typed.account,
        sponsor: typed.sponsor,
        until: typed.until.map(|text| parse_end(&text, &wall)).transpose()?,
        machines: typed.machines.as_deref().map(parse_list),
        partitions: typed.partitions.as_deref().map(parse_list),
    })
}

/// Sends a change that concerns one person to the daemon. If the person is refused, the request fails.
fn change_one_person(context: &mut RequestContext, change: PeopleRequest) -> JsonResult<AccessOutcome> {
    let outcome = context.client()?.change_people(change, drop)?;
    match outcome.lines.iter().find_map(|line| line.as_ref().err()) {
        Some(refusal) => Err(refusal.clone()),
        None => Ok(Json(AccessOutcome::from(&outcome))),
    }
}

pub(crate) fn apply(context: &mut RequestContext, request: ApplyForAccess) -> JsonResult<AccessOutcome> {
    let application = Application {
        who: newcomer(request.user, request.name, request.email),
        affiliation: request.affiliation.map(|affiliation| affiliation.value).unwrap_or_default(),
        account: request.account,
        sponsor: request.sponsor,
        purpose: request.purpose.unwrap_or_default(),
        key: request.key,
    };
    let outcome = change_one_person(context, PeopleRequest::Apply(Some(request.ticket), application))?;
    // A whole class may ask from one address.
    context.refund_attempt();
    Ok(outcome)
}

pub(crate) fn ask_for_renewal(context: &mut RequestContext, _: NoFields) -> JsonResult<AccessOutcome> {
    change_one_person(context, PeopleRequest::AskForMoreTime)
}

pub(crate) fn list(context: &mut RequestContext, request: ListPeople) -> JsonResult<Vec<Person>> {
    let now = context.outline()?.wall.now;
    let mut people = context.client()?.search_people(&request.q.unwrap_or_default())?.people;
    people.retain(|listed| request.everyone || listed.person.is_stored());
    Ok(Json(people.iter().map(|listed| Person::new(&listed.person, now)).collect()))
}

pub(crate) fn add(context: &mut RequestContext, request: AddPerson) -> JsonResult<AccessOutcome> {
    if request.only_new
        && let Some(email) = &request.email
    {
        let is_invited = |person: &UserRecord| {
            matches!(person.stage, AccessStage::Invited(_)) && person.is_named_by(email.trim())
        };
        if context.client()?.list_people()?.people.iter().any(|listed| is_invited(&listed.person)) {
            return Err(Failure::new(
                Kind::Conflict,
                format!("{email} is already invited, so nothing was changed"),
            )
            .hint("run `rota people reinvite` to send a new link"));
        }
    }
    let batch = EnrolmentBatch {
        only_newcomers: request.only_new || request.user.is_none(),
        with_links: context.is_from_page(),
        people: vec![newcomer(request.user, request.name, request.email)],
        terms: parse_terms(context, request.terms)?,
        is_course_list: false,
        skips_problems: false,
        dry_run: request.dry_run,
    };
    let outcome = change_one_person(context, PeopleRequest::Enrol(batch))?;
    if request.only_new && outcome.0.changed == 0 {
        return Err(Failure::new(Kind::Conflict, outcome.0.lines.join("\n")));
    }
    Ok(outcome)
}

pub(crate) fn decide(context: &mut RequestContext, request: DecideOnAccess) -> JsonResult<AccessOutcome> {
    let DecideOnAccess { who, decision, reason, cancel_jobs, terms, dry_run } = request;
    let role = terms.account.clone().map_or(Role::Administrator, Role::Manager);
    let decision = match decision {
        AccessDecision::Confirm => Decision::Confirm,
        AccessDecision::Approve => Decision::Approve(parse_terms(context, terms)?),
        AccessDecision::Decline => Decision::Decline(require("reason", reason)?),
        AccessDecision::Renew => Decision::Renew(parse_terms(context, terms)?.until),
        AccessDecision::Change => Decision::Change(parse_terms(context, terms)?),
        AccessDecision::Suspend => {
            Decision::Suspend { why: require("reason", reason)?, cancels_jobs: cancel_jobs }
        }
        AccessDecision::CancelJobs => Decision::CancelJobs,
        AccessDecision::Reinvite => Decision::Reinvite,
        AccessDecision::Restore => Decision::Restore,
        AccessDecision::Remove => Decision::Remove(reason.unwrap_or_default()),
        AccessDecision::Appoint => Decision::Appoint(role),
        AccessDecision::Dismiss => Decision::Dismiss(role),
    };
    change_one_person(context, PeopleRequest::Decide { who, decision, dry_run })
}

/// The result of importing a course list, or of trying to.
struct CourseImport {
    outcome: ChangeOutcome,
    /// The notes about what was passed over while the list was read.
    notes: Vec<String>,
    /// The reason why nobody is imported.
    refusal: Option<Failure>,
}

fn enrol_course(
    context: &mut RequestContext,
    request: ImportCourse,
    dry_run: bool,
) -> Result<CourseImport, Failure> {
    let file = STANDARD.decode(require("file", request.file)?).map_err(|_| {
        Failure::new(Kind::Input, "the file is not encoded in base64").hint(
            "a program that calls the API must send the file's contents as base64 text in the field `file`",
        )
    })?;
    let course = user_input::course::parse(&file).map_err(|failure| failure.at("the course list"))?;
    let mut terms = parse_terms(context, request.terms)?;
    terms.affiliation.get_or_insert(Affiliation::Student);
    let batch = course.request(EnrolmentBatch {
        terms,
        with_links: context.is_from_page(),
        skips_problems: request.skip_problems,
        dry_run,
        ..EnrolmentBatch::default()
    });
    let mut outcome = context.client()?.change_people(PeopleRequest::Enrol(batch), drop)?;
    course.complete(&mut outcome);

    let refused = views::people::refusals(&outcome);
    let refusal = if refused.is_empty() || request.skip_problems {
        None
    } else {
        let message = format!("nobody is imported, because of errors in {}", count(refused.len(), "line"));
        Some(Failure::new(Kind::Input, message).hint(refused.join("\n")))
    };
    Ok(CourseImport { outcome, notes: course.notes, refusal })
}

pub(crate) fn preview_course(
    context: &mut RequestContext,
    request: ImportCourse,
) -> JsonResult<CoursePreview> {
    // The page previews its form before a file has been chosen.
    if request.file.is_none() {
        return Ok(Json(CoursePreview { summary: String::new(), refusal: None }));
    }
    let CourseImport { outcome, notes, refusal } = enrol_course(context, request, true)?;
    let lines = outcome.lines.into_iter().map(|line| line.unwrap_or_else(|failure| failure.to_string()));
    let summary = join(context.reword_all(lines.chain(notes).collect()), "\n");
    Ok(Json(CoursePreview { summary, refusal: Some(refusal.map(|failure| context.reword(failure).into())) }))
}

pub(crate) fn import_course(
    context: &mut RequestContext,
    request: ImportCourse,
) -> JsonResult<CourseOutcome> {
    let import = enrol_course(context, request, false)?;
    if let Some(refusal) = import.refusal {
        return Err(refusal);
    }
    let outcome = AccessOutcome::from(&import.outcome);
    let people = |number: usize| format!("{number} {}", if number == 1 { "person" } else { "people" });
    let mut message = match outcome.changed {
        0 => "Nobody was imported.".into(),
        changed => format!("Imported: {}.", people(changed)),
    };
    if let unchanged @ 1.. = outcome.lines.len().saturating_sub(outcome.changed) {
        message += &format!(" Unchanged: {}.", people(unchanged));
    }
    if !outcome.refused.is_empty() {
        message += &format!(" Refused: {}.", count(outcome.refused.len(), "line"));
    }
    let refused = context.reword_all(outcome.refused);
    Ok(Json(CourseOutcome { outcome: AccessOutcome { refused, ..outcome }, message }))
}

pub(crate) fn list_keys(context: &mut RequestContext, _: NoFields) -> JsonResult<Vec<SshKey>> {
    Ok(Json(SshKey::all(&context.client()?.keys(None, KeyChange::None)?)))
}

pub(crate) fn add_keys(context: &mut RequestContext, request: AddKeys) -> JsonResult<Vec<SshKey>> {
    Ok(Json(SshKey::all(&context.client()?.keys(None, KeyChange::Add(request.key))?)))
}

pub(crate) fn remove_key(context: &mut RequestContext, request: RemoveKey) -> JsonResult<Done> {
    context.client()?.keys(None, KeyChange::Remove(request.fingerprint))?;
    Ok(Json(Done {}))
}
