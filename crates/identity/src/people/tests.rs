//! The life cycle of people, on a site whose machines, engines, users and clock are fakes.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use access::has_access;
use config::UserDirectory;
use engine::SubmitMode;
use linux::threads::lock;
use model::{
    AccessStage, Affiliation, BookingId, BookingRequest, Failure, Gid, Hold, JobId, JobSpec, Kind, Period,
    Purpose, Span, Submission, Time, Uid, UserRecord,
};
use protocol::people::{AccessTerms, Application, ChangeOutcome, Decision, EnrolmentBatch, Newcomer, Role};
use protocol::portal::{Credential, CredentialKind, PortalReply};
use protocol::{BookingBatch, BookingSpec, HolderSpec};
use provision::machine::{LocalNames, MachineSpec, ProvisionMode};
use testkit::{FakeUsers, TestSite};

use super::{Actor, Machines, Progress, RegistryParts, Reports, SignupTicket, UserRegistry};
use crate::portal::Credentials;

/// Everyone in `staff` has access without a grant, which leaves out `eve`. `cyd` manages the account.
const CONFIGURATION: &str = r#"
administrators = ["admin"]
[accounts]
optics = { users = [], managers = ["cyd"] }
[people]
requests = true
admit = ["@staff"]
homes = "/nonexistent/homes"
first_uid = 40000
leaver_grace = "15m"
student = { lasts = "30d" }
"#;

/// Machines that add their users to the fake directory, and remember the last spec.
struct FakeMachines {
    users: Arc<FakeUsers>,
    last_spec: Mutex<MachineSpec>,
}

impl Machines for FakeMachines {
    fn names_on_nodes(&self) -> LocalNames {
        LocalNames { names: ["remote".into()].into(), ids: [40_000].into() }
    }

    fn write_login_policy(&self) -> Result<(), Failure> {
        Ok(())
    }

    fn send_login_policy(&self) {
        // There are no nodes to send it to.
    }

    fn provision(&self, spec: &MachineSpec, _: Vec<String>, mode: ProvisionMode, _: Progress) -> Reports {
        if mode != ProvisionMode::DryRun {
            for user in spec.users.iter().filter(|user| user.is_made).map(|user| &user.member) {
                if self.users.uid_named(&user.name).is_none() {
                    self.users.add_user(&user.name, user.uid);
                }
            }
            *lock(&self.last_spec) = spec.clone();
        }
        Reports::default()
    }
}

struct Lab {
    site: TestSite,
    registry: UserRegistry,
    machines: Arc<FakeMachines>,
    fence_updates: Arc<AtomicUsize>,
}

impl Lab {
    fn new() -> Self {
        let site = TestSite::new(CONFIGURATION);
        let machines = Arc::new(FakeMachines { users: site.users.clone(), last_spec: Mutex::default() });
        let fence_updates = Arc::new(AtomicUsize::new(0));
        let counter = fence_updates.clone();
        let registry = UserRegistry::new(RegistryParts {
            context: site.context.clone(),
            settings_manager: site.settings_manager.clone(),
            engines: site.engines.clone(),
            bookings: site.bookings.clone(),
            credentials: Credentials::new(site.context.clone()),
            machines: machines.clone(),
            update_fence: Box::new(move || {
                counter.fetch_add(1, Ordering::SeqCst);
            }),
            portal_url: Box::new(|| Ok("https://lab.example".into())),
        });
        Self { site, registry, machines, fence_updates }
    }

    /// Returns a lab in which `eve` has 30 days of access as `ada`'s student.
    fn with_student() -> Self {
        let lab = Self::new();
        lab.ask_as_student("eve");
        lab.decide("ada", "eve", Decision::Confirm).unwrap();
        lab.decide("cyd", "eve", Decision::Approve(AccessTerms::default())).unwrap();
        lab
    }

    fn actor(&self, name: &str) -> Actor {
        Actor::new(self.site.caller(name), &self.site.context.settings()).unwrap()
    }

    fn ask_as_student(&self, name: &str) -> ChangeOutcome {
        let application = Application {
            affiliation: Affiliation::Student,
            account: Some("optics".into()),
            sponsor: Some("ada".into()),
            ..Application::default()
        };
        self.registry.apply(None, application, &self.site.caller(name)).unwrap()
    }

    fn decide(&self, by: &str, person: &str, decision: Decision) -> Result<ChangeOutcome, Failure> {
        self.registry.decide(&self.actor(by), person, decision, false, &mut drop)
    }

    fn enrol(&self, by: &str, people: Vec<Newcomer>, dry_run: bool) -> ChangeOutcome {
        let batch = EnrolmentBatch { people, dry_run, ..EnrolmentBatch::default() };
        self.registry.enrol(&self.actor(by), batch, &mut drop).unwrap()
    }

    /// Invites a person by e-mail address, and returns the secret of their link.
    fn invite(&self, by: &str) -> String {
        let invitee = Newcomer { email: "zoe@example.org".into(), ..Newcomer::default() };
        let line = self.enrol(by, vec![invitee], false).lines.remove(0).unwrap();
        line.split_once("https://lab.example/join?ticket=").unwrap().1.into()
    }

    /// Sends the form for a new user `zoe`, as the portal does.
    fn apply_with(&self, secret: &str) -> Result<ChangeOutcome, Failure> {
        self.apply_with_key(secret, None)
    }

    fn apply_with_key(&self, secret: &str, key: Option<&str>) -> Result<ChangeOutcome, Failure> {
        let who = Newcomer { user: "zoe".into(), name: "Zoe Zuse".into(), email: "zoe@example.org".into() };
        self.registry.apply(
            Some(secret),
            Application { who, key: key.map(String::from), ..Application::default() },
            &self.site.caller("slurm"),
        )
    }

    /// Moves the clock, and runs what the registry's threads would then run.
    fn wait(&self, span: Span) {
        self.site.clock.advance(span);
        assert_eq!(self.registry.reconcile_now(ProvisionMode::Incremental, &mut drop).problems, [""; 0]);
        self.registry.review_departures().unwrap();
    }

    fn records(&self) -> Vec<UserRecord> {
        self.site.context.store().people().unwrap()
    }

    fn record(&self, name: &str) -> UserRecord {
        self.records().into_iter().find(|person| person.user == name).unwrap()
    }

    fn has_access(&self, name: &str) -> bool {
        has_access(&self.site.context.settings(), self.site.person(name).uid, self.site.context.now())
    }

    /// Returns how many of the user's notices have this text in their subject.
    fn notices(&self, name: &str, text: &str) -> usize {
        let notices = self.site.history().notices(self.site.person(name).uid, 100).unwrap();
        notices.iter().filter(|notice| notice.subject.contains(text)).count()
    }

    /// Returns the entries of the audit log, each as "who: action: reason".
    fn audit_log(&self) -> Vec<String> {
        let mut entries = self.site.history().audit_log(100).unwrap();
        entries.sort_by_key(|entry| entry.id);
        entries.iter().map(|entry| format!("{}: {}: {}", entry.by, entry.action, entry.reason)).collect()
    }

    fn submit(&self, owner: &str, purpose: Option<Purpose>) -> JobId {
        let submission =
            Submission { spec: JobSpec { purpose, ..JobSpec::default() }, ..Submission::default() };
        self.site
            .engines
            .queue
            .submit(self.site.person(owner), submission, SubmitMode::Queue)
            .unwrap()
            .view
            .job
            .id
    }

    fn hold(&self, job: JobId) -> Option<Hold> {
        self.site.queue.job(job).hold
    }

    fn has_ended(&self, job: JobId) -> bool {
        self.site.queue.job(job).ending().is_some()
    }

    /// Books a GPU for an hour tomorrow.
    fn book(&self, holder: &str) -> BookingId {
        let from = self.site.context.now() + Span::days(1);
        let gpu = self.site.context.settings().site.node.gpus[0].id.clone();
        let booking = BookingSpec {
            account: None,
            holder: HolderSpec::Caller,
            period: Period { from, until: from + Span::hours(1) },
            resources: BookingRequest { gpu_ids: vec![gpu], ..BookingRequest::default() },
            name: None,
            note: String::new(),
            origin: None,
        };
        let batch = BookingBatch { bookings: vec![booking], ..BookingBatch::default() };
        self.site.bookings.book(&self.site.caller(holder), &batch).unwrap().remove(0).unwrap().id
    }

    fn is_booked(&self, id: BookingId) -> bool {
        let bookings = self.site.history().bookings(Period { from: Time(0), until: Time::NEVER }).unwrap();
        bookings.iter().any(|booking| booking.id == id && booking.is_confirmed())
    }
}

fn suspend(cancels_jobs: bool) -> Decision {
    Decision::Suspend { why: "mining".into(), cancels_jobs }
}

fn new_user(name: &str) -> Newcomer {
    Newcomer { user: name.into(), ..Newcomer::default() }
}

#[test]
fn a_student_gets_access_when_the_supervisor_has_confirmed_and_the_manager_has_approved() {
    let lab = Lab::new();
    let approve = || lab.decide("cyd", "eve", Decision::Approve(AccessTerms::default()));
    let asked = lab.ask_as_student("eve");
    assert_eq!(
        asked.lines,
        [Ok("your request for access to lab is waiting for your supervisor, ada".into())]
    );
    assert_eq!(lab.notices("ada", "eve asks for access, and their supervisor must confirm the request"), 1);
    assert_eq!(approve().unwrap_err().message, "ada, the supervisor, has not confirmed the request yet");
    assert_eq!(lab.decide("admin", "eve", Decision::Confirm).unwrap_err().kind, Kind::Denied);

    lab.decide("ada", "eve", Decision::Confirm).unwrap();
    assert_eq!(lab.notices("cyd", "eve asks for access, and the request needs approval"), 1);
    assert_eq!(
        lab.registry.list(&lab.actor("cyd")).people[0].open_decisions,
        ["approve", "decline", "change", "remove"]
    );
    assert!(lab.registry.list(&lab.actor("bob")).people.is_empty());
    assert!(!lab.has_access("eve"));

    approve().unwrap();
    assert!(lab.has_access("eve"));
    assert_eq!(Vec::from_iter(lab.site.context.settings().site.accounts_of("eve")), ["optics"]);
    assert_eq!(lab.notices("eve", "Welcome to lab"), 1);
    let log = lab.audit_log();
    let expected = ["eve: eve asked for access", "ada: confirmed the request of eve", "cyd: gave eve access"];
    assert_eq!(log.len(), expected.len(), "{log:?}");
    assert!(log.iter().zip(expected).all(|(entry, start)| entry.starts_with(start)), "{log:?}");
}

#[test]
fn a_declined_applicant_is_told_why_and_can_ask_again() {
    let lab = Lab::new();
    lab.ask_as_student("eve");
    lab.decide("ada", "eve", Decision::Decline("not my student".into())).unwrap();
    assert!(!lab.has_access("eve"));
    assert_eq!(lab.notices("eve", "was declined by ada: not my student"), 1);
    assert_eq!(lab.audit_log().pop().unwrap(), "ada: declined the request of eve: not my student");

    lab.ask_as_student("eve");
    assert_eq!(lab.record("eve").stage, AccessStage::Requested);
}

#[test]
fn a_managers_invitation_gives_a_new_user_with_an_id_that_no_machine_has() {
    let lab = Lab::new();
    let secret = lab.invite("cyd");
    lab.apply_with(&secret).unwrap();
    assert_eq!(lab.site.person("zoe").uid, Uid(40_001));
    assert_eq!(lab.record("zoe").accounts, ["optics"]);
    assert!(lab.has_access("zoe"));
    assert_eq!(lab.notices("zoe", "Welcome to lab"), 1);
    assert_eq!(
        lab.apply_with(&secret).unwrap_err().message,
        "this link has already been used, or has expired"
    );
}

#[test]
fn an_invitation_needs_approval_if_the_inviter_cannot_give_access_or_no_longer_can() {
    for (inviter, is_suspended) in [("ada", false), ("cyd", true)] {
        let lab = Lab::new();
        let secret = lab.invite(inviter);
        if is_suspended {
            lab.decide("admin", inviter, suspend(false)).unwrap();
        }
        // This site sends no mail, so without a key nobody could let her in after the approval.
        assert!(lab.apply_with(&secret).unwrap_err().message.contains("SSH key"));
        lab.apply_with_key(&secret, Some(include_str!("../../../user-input/tests/keys/ed25519.pub")))
            .unwrap();
        assert_eq!(lab.record("zoe").stage, AccessStage::Confirmed);
        assert_eq!(lab.site.users.uid_named("zoe"), None);
    }
}

#[test]
fn a_link_that_signs_in_is_made_only_for_a_user_who_is_new() {
    let lab = Lab::new();
    let people = ["eve", "zoe"].map(|user| Newcomer { user: user.into(), ..Newcomer::default() }).into();
    let batch = EnrolmentBatch { people, with_links: true, ..EnrolmentBatch::default() };
    let outcome = lab.registry.enrol(&lab.actor("cyd"), batch, &mut drop).unwrap();
    let has_link = outcome.lines.iter().map(|line| line.as_ref().unwrap().contains("/signin/link?token="));
    assert_eq!(Vec::from_iter(has_link), [false, true]);
}

#[test]
fn a_course_invites_those_whose_logins_can_be_no_users() {
    let lab = Lab::new();
    lab.site.users.add_user("e.e", Uid(7001));
    let person = |user: &str| Newcomer {
        user: user.into(),
        email: format!("{user}@example.org"),
        name: String::new(),
    };
    let people = ["li.wei", "204518", "zoe", "e.e"].map(person).into();
    let batch = EnrolmentBatch { people, is_course_list: true, ..EnrolmentBatch::default() };
    let outcome = lab.registry.enrol(&lab.actor("cyd"), batch, &mut drop).unwrap();
    let is_invited = outcome.lines.iter().map(|line| line.as_ref().unwrap().contains("is invited"));
    assert_eq!(Vec::from_iter(is_invited), [true, true, false, false]);
}

#[test]
fn only_an_administrator_finds_the_users_who_have_no_record() {
    let lab = Lab::with_student();
    let found = |by: &str, text: &str| -> Vec<String> {
        let list = lab.registry.search(&lab.actor(by), text).unwrap();
        list.people.into_iter().map(|listed| listed.person.user).collect()
    };
    assert_eq!(found("admin", " BO"), ["bob"]);
    assert_eq!(found("admin", "optics"), ["eve"]);
    assert_eq!(found("cyd", ""), ["eve"]);
    assert_eq!(found("bob", "ada"), [""; 0]);
}

#[test]
fn invitations_and_sign_up_tickets_expire() {
    let lab = Lab::new();
    let invitation = lab.invite("cyd");
    let ticket = lab.registry.issue_ticket(SignupTicket::default()).unwrap();
    let opens_form = |secret| lab.registry.application_form(Some(secret), &lab.site.caller("slurm")).is_ok();
    lab.wait(Span::minutes(59));
    assert!(opens_form(&ticket));
    lab.wait(Span::minutes(1));
    assert!(!opens_form(&ticket) && opens_form(&invitation));
    lab.wait(Span::days(30));
    assert!(!opens_form(&invitation));
    assert_eq!(lab.records(), []);
}

#[test]
fn a_dry_run_or_a_batch_with_a_problem_stores_nothing() {
    let lab = Lab::new();
    let dry_run = lab.enrol("admin", vec![new_user("zoe")], true);
    assert!(dry_run.lines[0].is_ok() && !dry_run.is_done);
    // One name is a group's here, and the other is in use on a node.
    for taken in ["vision", "remote"] {
        let stopped = lab.enrol("admin", vec![new_user("zoe"), new_user(taken)], false);
        assert!(stopped.lines[0].is_ok() && stopped.lines[1].is_err() && !stopped.is_done);
    }
    assert_eq!(lab.records(), []);
    assert_eq!(lab.audit_log(), [""; 0]);
    assert_eq!(lab.site.users.uid_named("zoe"), None);
}

#[test]
fn adding_someone_again_on_a_later_day_keeps_their_end() {
    let lab = Lab::new();
    lab.enrol("admin", vec![new_user("zoe")], false);
    let before = (lab.records(), lab.audit_log());
    lab.wait(Span::days(3));
    assert_eq!(lab.enrol("admin", vec![new_user("zoe")], false).changed, 0);
    assert_eq!((lab.records(), lab.audit_log()), before);
}

#[test]
fn an_end_date_warns_if_sshd_is_not_set_up_to_enforce_it() {
    let lab = Lab::new();
    let until = Some(lab.site.context.now() + Span::days(90));
    let terms = AccessTerms { until, ..AccessTerms::default() };
    let batch = EnrolmentBatch { people: vec![new_user("zoe")], terms, ..EnrolmentBatch::default() };
    let outcome = lab.registry.enrol(&lab.actor("admin"), batch, &mut drop).unwrap();
    assert!(outcome.problems.iter().any(|problem| problem.contains("rota people setup")), "{outcome:?}");
}

#[test]
fn an_end_that_counts_from_now_is_a_repeat_only_within_a_day() {
    let lab = Lab::with_student();
    let renew = || {
        let until = lab.site.context.now() + Span::days(90);
        lab.decide("admin", "eve", Decision::Renew(Some(until))).unwrap().changed
    };
    assert_eq!(renew(), 1);
    lab.wait(Span::hours(1));
    assert_eq!(renew(), 0);
    lab.wait(Span::days(1));
    assert_eq!(renew(), 1);
}

#[test]
fn a_sponsor_renews_a_grant_only_when_its_end_is_near() {
    let lab = Lab::with_student();
    let first_end = lab.record("eve").until;
    let renew = |until| lab.decide("ada", "eve", Decision::Renew(until));
    renew(None).unwrap();
    assert_eq!(lab.record("eve").until, first_end);
    assert_eq!(lab.registry.ask_for_renewal(&lab.actor("eve")).unwrap_err().kind, Kind::Input);

    lab.wait(Span::days(20));
    for _ in 0..2 {
        lab.registry.ask_for_renewal(&lab.actor("eve")).unwrap();
    }
    assert_eq!(lab.notices("ada", "eve asks for more time"), 1);
    assert_eq!(renew(Some(first_end + Span::days(300))).unwrap_err().kind, Kind::Denied);
    for _ in 0..2 {
        renew(None).unwrap();
        assert_eq!(lab.record("eve").until, first_end + Span::days(30));
    }
}

#[test]
fn a_grant_is_announced_to_end_twice_and_then_closes_the_queue_until_it_is_renewed() {
    let lab = Lab::with_student();
    let job = lab.submit("eve", None);
    let end = lab.record("eve").until;
    for (lead, warnings) in [(Span::days(14), 1), (Span::days(2), 2), (Span::ZERO, 2)] {
        assert!(lab.has_access("eve") && lab.hold(job).is_none());
        let now = lab.site.context.now();
        assert_eq!(lab.registry.next_due_time(now), end - lead);
        lab.wait((end - lead).since(now));
        lab.wait(Span::minutes(1));
        assert_eq!(lab.notices("eve", "Your access to lab ends on"), warnings);
    }
    assert!(!lab.has_access("eve"));
    assert_eq!(lab.hold(job), Some(Hold::Administrator));
    assert_eq!(lab.notices("ada", "The access of eve ended on"), 1);
    assert_eq!(lab.audit_log().pop().unwrap(), "rota: the access of eve ended: ");

    lab.decide("ada", "eve", Decision::Renew(None)).unwrap();
    assert!(lab.has_access("eve"));
    assert_eq!(lab.hold(job), None);
}

#[test]
fn a_suspension_holds_batch_jobs_ends_shells_and_releases_bookings_and_restoring_releases_the_jobs() {
    let lab = Lab::new();
    let batch_job = lab.submit("bob", None);
    let shell = lab.submit("bob", Some(Purpose::Shell));
    let others_job = lab.submit("ada", None);
    let booking = lab.book("bob");

    lab.decide("admin", "bob", suspend(false)).unwrap();
    assert!(!lab.has_access("bob"));
    assert_eq!(lab.hold(batch_job), Some(Hold::Administrator));
    assert_eq!(lab.hold(others_job), None);
    assert!(lab.has_ended(shell) && !lab.has_ended(batch_job) && !lab.is_booked(booking));
    assert_eq!(lab.fence_updates.load(Ordering::SeqCst), 1);
    assert_eq!(lock(&lab.machines.last_spec).slurm_restrictions, "1002 closed\n");
    assert_eq!(lock(&lab.machines.last_spec).suspended[0].0.name, "bob");
    assert_eq!(lab.notices("bob", "was suspended by admin: mining"), 1);
    assert_eq!(lab.audit_log(), ["admin: suspended bob: mining"]);

    lab.decide("admin", "bob", Decision::Restore).unwrap();
    assert!(lab.has_access("bob"));
    assert_eq!(lab.hold(batch_job), None);
    assert!(lock(&lab.machines.last_spec).suspended.is_empty());

    lab.decide("admin", "bob", suspend(true)).unwrap();
    assert!(lab.has_ended(batch_job) && !lab.has_ended(others_job));
}

#[test]
fn the_jobs_of_someone_who_was_removed_can_be_cancelled() {
    let lab = Lab::new();
    let job = lab.submit("bob", None);
    lab.decide("admin", "bob", Decision::Remove(String::new())).unwrap();
    assert!(!lab.has_ended(job));
    lab.decide("admin", "bob", Decision::CancelJobs).unwrap();
    assert!(lab.has_ended(job));
}

#[test]
fn a_configured_administrator_cannot_be_suspended_or_removed() {
    let lab = Lab::new();
    for decision in [suspend(false), Decision::Remove(String::new())] {
        let refusal = lab.decide("root", "admin", decision).unwrap_err();
        assert_eq!(refusal.message, "admin is listed as an administrator in the configuration");
    }
    assert_eq!(lab.audit_log(), [""; 0]);
}

#[test]
fn a_role_is_given_by_an_administrator_and_counts_only_while_its_holder_has_access() {
    let lab = Lab::new();
    let appoint = |by, role| lab.decide(by, "bob", Decision::Appoint(role));
    let is_administrator = || lab.site.caller("bob").is_administrator;
    assert_eq!(appoint("cyd", Role::Administrator).unwrap_err().kind, Kind::Denied);
    assert_eq!(appoint("admin", Role::Manager("nothing".into())).unwrap_err().kind, Kind::Input);
    appoint("admin", Role::Manager("optics".into())).unwrap();
    appoint("admin", Role::Administrator).unwrap();
    assert_eq!(lab.actor("bob").managed_accounts, ["optics"]);
    assert!(is_administrator());

    lab.decide("admin", "bob", suspend(false)).unwrap();
    assert!(!lab.site.caller("bob").is_privileged());
    lab.decide("admin", "bob", Decision::Restore).unwrap();
    assert!(is_administrator());
    lab.decide("admin", "bob", Decision::Dismiss(Role::Administrator)).unwrap();
    assert!(!is_administrator());
}

#[test]
fn removal_takes_away_access_roles_and_credentials() {
    let lab = Lab::new();
    let credentials = &lab.registry.parts.credentials;
    let bob = lab.site.person("bob");
    credentials.open_session(&bob, "").unwrap();
    lab.decide("admin", "bob", Decision::Appoint(Role::Administrator)).unwrap();

    lab.decide("admin", "bob", Decision::Remove("graduated".into())).unwrap();
    assert!(!lab.has_access("bob") && !lab.record("bob").is_administrator);
    assert!(credentials.list(bob.uid).unwrap().is_empty());
    assert_eq!(
        lab.audit_log().pop().unwrap(),
        "admin: ended the access of bob, whose files are kept: graduated"
    );
    assert_eq!(lab.decide("admin", "bob", Decision::Restore).unwrap_err().kind, Kind::Conflict);
}

#[test]
fn someone_who_leaves_the_admitted_group_loses_nothing_until_the_grace_is_over() {
    let lab = Lab::new();
    let job = lab.submit("bob", None);
    let booking = lab.book("bob");
    let set_staff = |members: &[&str]| {
        lab.site.users.set_group("staff", Gid(2001), members);
        lab.wait(Span::ZERO);
    };

    set_staff(&["ada"]);
    assert_eq!(lab.hold(job), Some(Hold::Administrator));
    assert_eq!(lab.notices("admin", "bob no longer has access to lab"), 1);
    set_staff(&["ada", "bob"]);
    assert_eq!(lab.hold(job), None);

    set_staff(&["ada"]);
    lab.wait(Span::minutes(14));
    assert!(!lab.has_ended(job) && lab.is_booked(booking));
    lab.wait(Span::minutes(1));
    assert!(lab.has_ended(job) && !lab.is_booked(booking));
}

#[test]
fn an_outage_of_the_user_directory_changes_nothing() {
    let lab = Lab::with_student();
    let jobs = [lab.submit("bob", None), lab.submit("eve", None)];
    let booking = lab.book("bob");
    let credentials = &lab.registry.parts.credentials;
    let Ok(PortalReply::Issued(_, token)) =
        credentials.issue(&lab.site.person("bob"), CredentialKind::Token, "", 9, None)
    else {
        panic!("bob got no token");
    };
    let verify = || credentials.verify(&Credential::Token(token.clone())).err().map(|failure| failure.kind);
    let records = lab.records();
    let audit_log = lab.audit_log();

    lab.site.users.set_down(true);
    for _ in 0..3 {
        lab.wait(Span::hours(1));
    }
    assert_eq!(verify(), Some(Kind::Busy));
    assert!(jobs.iter().all(|job| lab.hold(*job).is_none() && !lab.has_ended(*job)));
    assert!(lab.is_booked(booking));
    assert_eq!(lab.records(), records);
    assert_eq!(lab.audit_log(), audit_log);

    lab.site.users.set_down(false);
    assert_eq!(verify(), None);
}

#[test]
fn only_an_administrator_learns_why_a_user_name_is_taken() {
    let lab = Lab::new();
    let refusal = |by| lab.enrol(by, vec![new_user("remote")], true).lines.remove(0).unwrap_err().message;
    assert!(refusal("admin").ends_with("is taken, because a user or a group on a node has this name"));
    assert!(refusal("cyd").ends_with("the user name remote is taken"));
}

#[test]
fn adding_someone_again_with_another_sponsor_names_the_command_that_changes_the_sponsor() {
    let lab = Lab::with_student();
    let terms = AccessTerms { sponsor: Some("bob".into()), ..AccessTerms::default() };
    let batch = EnrolmentBatch { people: vec![new_user("eve")], terms, ..EnrolmentBatch::default() };
    let line = lab.registry.enrol(&lab.actor("admin"), batch, &mut drop).unwrap().lines.remove(0).unwrap();
    assert!(line.ends_with("to change the sponsor, run `rota people change` with --sponsor"), "{line}");
}
