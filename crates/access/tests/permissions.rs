//! The rules that depend on a job, a booking or a person.

use gpurota_access::{Permission, Relationship};
use model::{
    Failure, Hold, Holder, Job, JobEdit, JobId, JobSpec, Kind, Period, Purpose, ResolvedResources, Span,
    TimeRequest, UserRef,
};
use protocol::people::{AccessTerms, Decision, Role};
use protocol::{BookingBatch, BookingChange, BookingSpec, HolderSpec, JobAction};
use testkit::TestSite;

const CONFIGURATION: &str = "administrators = ['admin']\n[bookings]\norganisers = ['cyd']\n";

/// Returns the names of the users who have the permission.
fn allowed(site: &TestSite, permission: Permission) -> Vec<&'static str> {
    let names = ["ada", "bob", "cyd", "admin"].into_iter();
    names.filter(|name| site.caller(name).check(permission).is_ok()).collect()
}

fn job_of_ada(site: &TestSite, spec: JobSpec) -> Job {
    let resources = ResolvedResources { time_limit: Span::hours(2), ..ResolvedResources::default() };
    Job::new(JobId(7), site.person("ada"), TestSite::START, spec, resources)
}

fn book(site: &TestSite, by: &str, holder_spec: HolderSpec, day: u64) -> Result<model::Booking, Failure> {
    let from = TestSite::START + Span::days(day);
    let booking = BookingSpec {
        account: None,
        holder: holder_spec,
        period: Period { from, until: from + Span::hours(1) },
        resources: model::BookingRequest {
            gpu_ids: vec![site.context.settings().site.node.gpus[0].id.clone()],
            ..Default::default()
        },
        name: None,
        note: String::new(),
        origin: None,
    };
    site.bookings
        .book(&site.caller(by), &BookingBatch { bookings: vec![booking], ..Default::default() })?
        .remove(0)
}

#[test]
fn a_job_is_controlled_by_its_owner_but_only_an_administrator_gives_it_more() {
    let site = TestSite::new(CONFIGURATION);
    let job = job_of_ada(&site, JobSpec::default());
    let may = |action| allowed(&site, Permission::Control(&job, &action));
    let edit = |edit| may(JobAction::Edit(vec![edit]));

    assert_eq!(allowed(&site, Permission::Inspect(&job)), ["ada", "admin"]);
    assert_eq!(may(JobAction::Cancel), ["ada", "admin"]);
    assert_eq!(edit(JobEdit::TimeLimit(TimeRequest::Limit(Span::hours(2)))), ["ada", "admin"]);
    let longer = JobAction::Edit(vec![JobEdit::TimeLimit(TimeRequest::Limit(Span::hours(3)))]);
    assert_eq!(may(longer.clone()), ["ada", "admin"], "while it waits");
    let run = model::Run {
        started_at: TestSite::START,
        allocation: Default::default(),
        boot_id: String::new(),
        stopping: None,
        full_limit: None,
        pauses: Vec::new(),
    };
    let mut running = job.clone();
    running.apply(model::Event::Started(run, Span::hours(2)));
    assert_eq!(allowed(&site, Permission::Control(&running, &longer)), ["admin"]);
    assert_eq!(edit(JobEdit::Nice(1)), ["ada", "admin"]);
    assert_eq!(edit(JobEdit::Nice(-1)), ["admin"]);
    assert_eq!(edit(JobEdit::AdminComment(None)), ["admin"]);
    assert_eq!(allowed(&site, Permission::Submit(&JobSpec { nice: -1, ..JobSpec::default() })), ["admin"]);
}

#[test]
fn the_owner_can_cancel_a_job_that_an_administrator_holds_but_cannot_change_the_hold() {
    let site = TestSite::new(CONFIGURATION);
    let mut job = job_of_ada(&site, JobSpec::default());
    job.hold = Some(Hold::Administrator);
    for action in
        [JobAction::Release, JobAction::Hold { releasable: true }, JobAction::Requeue { hold: true }]
    {
        assert_eq!(allowed(&site, Permission::Control(&job, &action)), ["admin"]);
    }
    assert_eq!(allowed(&site, Permission::Control(&job, &JobAction::Cancel)), ["ada", "admin"]);
}

#[test]
fn only_its_owner_opens_an_app() {
    let site = TestSite::new(CONFIGURATION);
    let app = job_of_ada(
        &site,
        JobSpec { purpose: Some(Purpose::App { own_network: true }), ..JobSpec::default() },
    );
    assert_eq!(allowed(&site, Permission::OpenApp(&app)), ["ada"]);
    assert!(allowed(&site, Permission::OpenApp(&job_of_ada(&site, JobSpec::default()))).is_empty());
}

#[test]
fn a_hidden_job_is_refused_as_if_it_did_not_exist() {
    let site = TestSite::new(CONFIGURATION);
    let job = job_of_ada(&site, JobSpec::default());
    let refusal = || site.caller("bob").check(Permission::Inspect(&job)).unwrap_err();
    assert_eq!(refusal(), Failure::new(Kind::Denied, "job 7 belongs to ada"));

    let mut settings = (*site.context.settings()).clone();
    settings.privacy.jobs = true;
    site.context.set_settings(settings.into());
    assert_eq!(refusal(), Failure::new(Kind::NoSuchJob, "there is no job 7"));
}

#[test]
fn people_book_for_themselves_organisers_for_groups_and_administrators_for_anyone() {
    let site = TestSite::new(CONFIGURATION);
    let ada = UserRef::from(&site.person("ada"));
    assert_eq!(allowed(&site, Permission::Book(&Holder::Person(ada.clone(), Vec::new()))), ["ada", "admin"]);
    assert_eq!(
        allowed(&site, Permission::Book(&Holder::Group("vision".into(), vec![ada]))),
        ["cyd", "admin"]
    );
    assert_eq!(allowed(&site, Permission::Book(&Holder::Maintenance)), ["admin"]);
}

#[test]
fn a_booking_is_changed_by_its_holder_and_a_groups_by_whoever_made_it() {
    let site = TestSite::new(CONFIGURATION);
    let own = book(&site, "ada", HolderSpec::Caller, 1).unwrap();
    let groups = book(&site, "cyd", HolderSpec::Named("@vision".into()), 2).unwrap();
    let release = BookingChange::Release { with_later_repeats: false };
    let forced = BookingChange::Change {
        period: own.period,
        resources: own.request.clone(),
        note: String::new(),
        force: true,
    };

    assert_eq!(allowed(&site, Permission::Amend(&own, &release)), ["ada", "admin"]);
    assert_eq!(allowed(&site, Permission::Amend(&own, &forced)), ["admin"]);
    assert_eq!(allowed(&site, Permission::Amend(&groups, &release)), ["cyd", "admin"]);
    assert_eq!(
        allowed(&site, Permission::Amend(&groups, &BookingChange::Reclaim)),
        ["ada", "bob", "cyd", "admin"]
    );
}

#[test]
fn a_decision_depends_on_how_the_caller_is_related_to_the_person() {
    let site = TestSite::new(CONFIGURATION);
    let unrelated = Relationship { has_grant: true, ..Relationship::default() };
    let manager = Relationship { is_manager: true, ..unrelated };
    let columns = [
        ("ada", unrelated),
        ("ada", Relationship { is_sponsor: true, ..unrelated }),
        ("ada", manager),
        ("ada", Relationship { has_grant: false, ..manager }),
        ("ada", Relationship { has_suspended: true, ..manager }),
        ("ada", Relationship { has_suspended: true, ..unrelated }),
        ("admin", unrelated),
        ("admin", Relationship { is_self: true, is_sponsor: true, ..manager }),
    ];
    for (decision, expected) in [
        (Decision::Confirm, "-y------"),
        (Decision::Decline(String::new()), "-yyyy-y-"),
        (Decision::Renew(None), "-yyyy-y-"),
        (Decision::Approve(AccessTerms::default()), "--yyy-y-"),
        (Decision::Change(AccessTerms::default()), "--yyy-y-"),
        (Decision::Remove(String::new()), "--yyy-y-"),
        (Decision::Suspend { why: String::new(), cancels_jobs: false }, "--y-y-y-"),
        (Decision::CancelJobs, "--y-y-y-"),
        (Decision::Reinvite, "-yyyy-y-"),
        (Decision::Restore, "----y-y-"),
        (Decision::Appoint(Role::Administrator), "------y-"),
        (Decision::Dismiss(Role::Administrator), "------y-"),
    ] {
        let row = columns.map(|(name, relationship)| {
            if site.caller(name).check(Permission::Decide(relationship, &decision)).is_ok() {
                'y'
            } else {
                '-'
            }
        });
        assert_eq!(String::from_iter(row), expected, "{decision:?}");
    }
}

#[test]
fn a_group_of_administrators_is_named_in_words() {
    let site = TestSite::new("administrators = ['@staff', 'cyd']");
    assert_eq!(gpurota_access::contact(&site.context.settings()), "cyd, or a member of the group staff");
}
