//! Every request, sent by every kind of caller.

use gpurota_access::{Caller, Channel, Permission, PortalLogin, authorize};
use model::{
    AccessStage, BookingId, Denial, Failure, JobId, Period, PolicyOverride, Span, Time, Uid, UserRecord,
};
use protocol::people::{self, Decision, EnrolmentBatch, KeyChange};
use protocol::portal::{self, Credential, CredentialKind};
use protocol::socket::Peer;
use protocol::{BookingChange, JobAction, Request, SignalTarget, machines};
use testkit::TestSite;

const CONFIGURATION: &str = r#"
administrators = ["admin"]
[accounts]
vision = { users = ["ada"], managers = ["max"] }
[bookings]
organisers = ["cyd"]
[people]
admit = ["@staff", "max", "sue"]
"#;
const ADA: Uid = Uid(1001);
const JOB: JobId = JobId(1);
const NODE: &str = "node2";

/// The columns of the table: a user, and the way in which they reach the daemon.
const CALLERS: [(&str, Channel); 16] = [
    // A user, another user, an organiser, a manager, an administrator and root.
    ("ada", Channel::Socket),
    ("bob", Channel::Socket),
    ("cyd", Channel::Socket),
    ("max", Channel::Socket),
    ("admin", Channel::Socket),
    ("root", Channel::Socket),
    // A suspended user, and a user whom the site does not admit.
    ("sue", Channel::Socket),
    ("eve", Channel::Socket),
    // Visitors of the portal.
    ("ada", Channel::Portal(PortalLogin::Session)),
    ("ada", Channel::Portal(PortalLogin::Token)),
    ("admin", Channel::Portal(PortalLogin::ReadOnly)),
    // Users of a node: a user, a manager, an administrator and root.
    ("ada", Channel::Node { is_person: true }),
    ("max", Channel::Node { is_person: true }),
    ("admin", Channel::Node { is_person: true }),
    ("root", Channel::Node { is_person: false }),
    // The owner of a daemon without root. For this last column, the daemon runs as ada.
    ("ada", Channel::Socket),
];

/// The letter that stands for each refusal in a row. A dot stands for a request that is allowed.
const REFUSALS: [(char, &str); 16] = [
    ('A', "only an administrator can do that"),
    ('A', "only an administrator can inspect other people's processes"),
    ('C', "a browser cookie alone allows only reading, not this request"),
    ('D', "you can't decide on someone's access from a node"),
    ('M', "only Slurm can send this kind of email"),
    ('N', "you don't have access to lab"),
    ('P', "only the portal can ask the daemon to run a command for a user"),
    ('R', "only root can let someone sign in as another user"),
    ('R', "only root can add a machine, because a machine that has joined can act as any user"),
    ('R', "only root can set up Slurm"),
    ('R', "only root can change sshd's configuration"),
    ('S', "your access to lab was suspended by admin"),
    ('T', "you can't use a token to link a single sign-on identity"),
    ('T', "you can't use a token to create a sign-in link"),
    (
        'U',
        "on a node, root and users who do not exist on the server can only look, and can't change anything",
    ),
    (
        'V',
        "administrators and managers can't do this from a node, because the server can't verify who they are",
    ),
];

// Each row has one character for each of `CALLERS`, in the same groups.
const EVERYONE: &str = "...... .. ... .... .";
const EVEN_WITHOUT_ACCESS: &str = "...... .. ..C ...U .";
const WITH_ACCESS: &str = "...... SN ..C ...U .";
const ADMINISTRATORS: &str = "AAAA.. SN AAC AVVU .";
const ADMINISTRATORS_WHO_ARE_ROOT: &str = "AAAAR. SN AAC AVVU R";
const ROOT: &str = "RRRRR. SN RRC RRRU R";
const ROOT_WITHOUT_ACCESS_CHECK: &str = "RRRRR. RR RRC RRRU R";
const SIGN_IN: &str = "...... SN ..C .VVU .";
const SIGN_IN_EVEN_WITHOUT_ACCESS: &str = "...... .. ..C .VVU .";

/// Makes the table from rows of the form `pattern => example, expected;`. The patterns also become the arms
/// of a `match`, so the test does not compile unless the table covers every request.
macro_rules! table {
    ($($pattern:pat => $example:expr, $expected:expr;)*) => {{
        let row_of = |request: &Request| match request {
            $($pattern => stringify!($pattern),)*
        };
        let rows = vec![$((stringify!($pattern), $example, $expected),)*];
        Vec::from_iter(rows.into_iter().map(|(pattern, example, expected)| {
            assert_eq!(row_of(&example), pattern);
            (example, expected)
        }))
    }};
}

fn table() -> Vec<(Request, &'static str)> {
    use Request::*;
    use machines::MachinesRequest;
    use people::PeopleRequest;
    use portal::PortalRequest;

    let text = String::new;
    let bob = || Some("bob".to_owned());
    let control = |action| Control(Vec::new(), action);
    let amend = |booking_change| ChangeBooking(BookingId(1), booking_change);
    let keys = |user, change| People(PeopleRequest::Keys(user, change));
    let enrolment_batch = EnrolmentBatch::default();
    let booking = protocol::BookingSpec {
        account: None,
        holder: protocol::HolderSpec::Caller,
        period: Period::default(),
        resources: Default::default(),
        name: None,
        note: text(),
        origin: None,
    };
    let change = BookingChange::Change {
        period: Period::default(),
        resources: Default::default(),
        note: text(),
        force: false,
    };
    let decide = PeopleRequest::Decide { who: text(), decision: Decision::Restore, dry_run: false };
    let finish_oidc = PortalRequest::FinishOidc { state: text(), code: text(), binding: text() };
    table! {
        Cluster => Cluster, EVERYONE;
        Outline => Outline, EVERYONE;
        Overview(_) => Overview(Vec::new()), EVERYONE;
        Abilities => Abilities, EVERYONE;
        CompareHomes => CompareHomes, EVERYONE;
        Jobs(_) => Jobs(Default::default()), EVERYONE;
        Search(_) => Search(Default::default()), EVERYONE;
        LatestJob => LatestJob, EVERYONE;
        ArrayPage(_) => ArrayPage(protocol::ArrayQuery::first(JOB, 1)), EVERYONE;
        Lineage(_) => Lineage(JOB), EVERYONE;
        Why(_) => Why(JOB), EVERYONE;
        Profile(_) => Profile(JOB), EVERYONE;
        Usage => Usage, EVERYONE;
        PastDrains => PastDrains, EVERYONE;
        Upkeep => Upkeep, EVERYONE;
        UsageTotals { .. } => UsageTotals { periods: Vec::new(), detail: Default::default() }, EVERYONE;
        Waste(_) => Waste(Default::default()), EVERYONE;
        Balances { .. } => Balances { all: true }, EVERYONE;
        Bookings(_) => Bookings(Period::default()), EVERYONE;

        Watch(_) => Watch(JOB), EVEN_WITHOUT_ACCESS;
        Tether(_) => Tether(JOB), EVEN_WITHOUT_ACCESS;
        Untether => Untether, EVEN_WITHOUT_ACCESS;
        Program(_) => Program(JOB), EVEN_WITHOUT_ACCESS;
        SupervisorSocket(_) => SupervisorSocket(JOB), EVEN_WITHOUT_ACCESS;
        OpenFile(..) => OpenFile(JOB, protocol::JobFile::Result), EVEN_WITHOUT_ACCESS;
        AppActive(_) => AppActive(JOB), EVEN_WITHOUT_ACCESS;
        SignalUnhandled(_) => SignalUnhandled(JOB), EVEN_WITHOUT_ACCESS;
        Notices(_) => Notices(1), EVEN_WITHOUT_ACCESS;
        Health => Health, EVEN_WITHOUT_ACCESS;
        StateFolder => StateFolder, EVEN_WITHOUT_ACCESS;

        Submit(_) => Submit(Box::default()), WITH_ACCESS;
        BookForJob(_) => BookForJob(Box::default()), WITH_ACCESS;
        DryRun(_) => DryRun(Box::default()), WITH_ACCESS;
        Port => Port, WITH_ACCESS;
        Scratch => Scratch, WITH_ACCESS;
        AppAddress(_) => AppAddress(JOB), WITH_ACCESS;
        ConnectToApp(_) => ConnectToApp(JOB), WITH_ACCESS;
        ShareApp { is_shared: true, .. } => ShareApp { job: JOB, user: text(), is_shared: true }, WITH_ACCESS;
        ShareApp { is_shared: false, .. } =>
            ShareApp { job: JOB, user: text(), is_shared: false }, EVEN_WITHOUT_ACCESS;
        AppShares => AppShares, EVEN_WITHOUT_ACCESS;
        Mail { .. } => Mail { job: JOB, to: text(), subject: text() }, "MMMMM. MM MMC MMMU .";

        Control(_, JobAction::Cancel) => control(JobAction::Cancel), EVEN_WITHOUT_ACCESS;
        Control(_, JobAction::Signal(..)) =>
            control(JobAction::Signal(15, SignalTarget::Steps)), EVEN_WITHOUT_ACCESS;
        Control(_, JobAction::Hold { .. }) => control(JobAction::Hold { releasable: false }), WITH_ACCESS;
        Control(_, JobAction::Release) => control(JobAction::Release), WITH_ACCESS;
        Control(_, JobAction::Requeue { .. }) => control(JobAction::Requeue { hold: false }), WITH_ACCESS;
        Control(_, JobAction::Edit(_)) => control(JobAction::Edit(Vec::new())), WITH_ACCESS;
        Control(_, JobAction::Extend(_)) => control(JobAction::Extend(Span::hours(1))), WITH_ACCESS;
        Control(_, JobAction::Yield) => control(JobAction::Yield), WITH_ACCESS;
        Control(_, JobAction::Suspend) => control(JobAction::Suspend), WITH_ACCESS;
        Control(_, JobAction::Resume) => control(JobAction::Resume), WITH_ACCESS;
        Control(_, JobAction::TestSwap) => control(JobAction::TestSwap), WITH_ACCESS;

        BookingAlternatives(_) => BookingAlternatives(booking.into()), WITH_ACCESS;
        Book(_) => Book(Default::default()), WITH_ACCESS;
        ChangeBooking(_, BookingChange::Change { .. }) => amend(change), WITH_ACCESS;
        ChangeBooking(_, BookingChange::Give { .. }) =>
            amend(BookingChange::Give { to: text(), force: false }), WITH_ACCESS;
        ChangeBooking(_, BookingChange::Reclaim) => amend(BookingChange::Reclaim), WITH_ACCESS;
        ChangeBooking(_, BookingChange::Release { .. }) =>
            amend(BookingChange::Release { with_later_repeats: false }), EVEN_WITHOUT_ACCESS;

        Strays(Some(_), _) => Strays(Some(ADA), Time(0)), ".AAA.. AA ..C .AAU .";
        Strays(None, _) => Strays(None, Time(0)), "AAAA.. AA AAC AVVU .";

        Drain(_) => Drain(None), ADMINISTRATORS;
        SuspendGpus(..) => SuspendGpus(Vec::new(), text()), ADMINISTRATORS;
        Resume { .. } => Resume { gpus: Vec::new(), forget: false }, ADMINISTRATORS;
        Reload => Reload, ADMINISTRATORS;
        OverridePolicy(..) => OverridePolicy(PolicyOverride::DeleteAccount(text()), text()), ADMINISTRATORS;
        UndoOverride(..) => UndoOverride(1, text()), ADMINISTRATORS;
        ImportHistory(_) => ImportHistory(Period::onwards(Time(0))), ADMINISTRATORS;
        AuditLog(_) => AuditLog(1), ADMINISTRATORS;
        Deliveries => Deliveries, ADMINISTRATORS;
        TestNotices => TestNotices, ADMINISTRATORS;

        Machines(MachinesRequest::Revoke(_)) => Machines(MachinesRequest::Revoke(text())), ADMINISTRATORS;
        Machines(MachinesRequest::Retire(_)) => Machines(MachinesRequest::Retire(text())), ADMINISTRATORS;
        Machines(MachinesRequest::Invite(..)) =>
            Machines(MachinesRequest::Invite(text(), model::Span::SECOND)), ADMINISTRATORS_WHO_ARE_ROOT;
        Machines(MachinesRequest::Plan) => Machines(MachinesRequest::Plan), ADMINISTRATORS_WHO_ARE_ROOT;
        Machines(MachinesRequest::Apply) => Machines(MachinesRequest::Apply), ADMINISTRATORS_WHO_ARE_ROOT;

        People(PeopleRequest::Ticket(Some(_))) =>
            People(PeopleRequest::Ticket(Some(text()))), EVEN_WITHOUT_ACCESS;
        People(PeopleRequest::Ticket(None)) =>
            People(PeopleRequest::Ticket(None)), SIGN_IN_EVEN_WITHOUT_ACCESS;
        People(PeopleRequest::Apply(Some(_), _)) =>
            People(PeopleRequest::Apply(Some(text()), Default::default())), EVEN_WITHOUT_ACCESS;
        People(PeopleRequest::Apply(None, _)) =>
            People(PeopleRequest::Apply(None, Default::default())), SIGN_IN_EVEN_WITHOUT_ACCESS;
        People(PeopleRequest::AskForMoreTime) => People(PeopleRequest::AskForMoreTime), EVEN_WITHOUT_ACCESS;
        People(PeopleRequest::Search(_)) => People(PeopleRequest::Search(text())), EVEN_WITHOUT_ACCESS;
        People(PeopleRequest::List) => People(PeopleRequest::List), EVEN_WITHOUT_ACCESS;
        People(PeopleRequest::Motd) => People(PeopleRequest::Motd), EVEN_WITHOUT_ACCESS;
        People(PeopleRequest::Support { .. }) =>
            People(PeopleRequest::Support { subject: text(), body: text() }), EVEN_WITHOUT_ACCESS;
        People(PeopleRequest::Enrol(_)) =>
            People(PeopleRequest::Enrol(enrolment_batch)), "...... SN ..C DDDU .";
        People(PeopleRequest::Export(None)) =>
            People(PeopleRequest::Export(None)), SIGN_IN_EVEN_WITHOUT_ACCESS;
        People(PeopleRequest::Export(Some(_))) => People(PeopleRequest::Export(bob())), ADMINISTRATORS;
        People(PeopleRequest::Erase { .. }) =>
            People(PeopleRequest::Erase { who: text(), every_mention: false, dry_run: true }), ADMINISTRATORS;
        People(PeopleRequest::Decide { .. }) => People(decide), WITH_ACCESS;
        People(PeopleRequest::Provision { ssh: None, .. }) =>
            People(PeopleRequest::Provision { ssh: None, dry_run: true }), ADMINISTRATORS;
        People(PeopleRequest::Provision { ssh: Some(_), .. }) =>
            People(PeopleRequest::Provision { ssh: Some(true), dry_run: true }), ROOT;
        People(PeopleRequest::Keys(None, KeyChange::None)) =>
            keys(None, KeyChange::None), EVEN_WITHOUT_ACCESS;
        People(PeopleRequest::Keys(None, KeyChange::Add(_))) => keys(None, KeyChange::Add(text())), SIGN_IN;
        People(PeopleRequest::Keys(None, KeyChange::Remove(_))) =>
            keys(None, KeyChange::Remove(text())), SIGN_IN_EVEN_WITHOUT_ACCESS;
        People(PeopleRequest::Keys(Some(_), KeyChange::None)) =>
            keys(bob(), KeyChange::None), ROOT_WITHOUT_ACCESS_CHECK;
        People(PeopleRequest::Keys(Some(_), KeyChange::Add(_))) => keys(bob(), KeyChange::Add(text())), ROOT;
        People(PeopleRequest::Keys(Some(_), KeyChange::Remove(_))) =>
            keys(bob(), KeyChange::Remove(text())), ROOT_WITHOUT_ACCESS_CHECK;

        Portal(PortalRequest::Describe) => Portal(PortalRequest::Describe), EVERYONE;
        Portal(PortalRequest::ActAs(_)) =>
            Portal(PortalRequest::ActAs(Credential::Token(text()))), EVEN_WITHOUT_ACCESS;
        Portal(PortalRequest::Mail(_)) => Portal(PortalRequest::Mail(text())), EVEN_WITHOUT_ACCESS;
        Portal(PortalRequest::Redeem(_)) => Portal(PortalRequest::Redeem(text())), EVEN_WITHOUT_ACCESS;
        Portal(PortalRequest::BeginOidc(_)) =>
            Portal(PortalRequest::BeginOidc(text())), "...... .. .TC ...U .";
        Portal(PortalRequest::FinishOidc { .. }) => Portal(finish_oidc), EVEN_WITHOUT_ACCESS;
        Portal(PortalRequest::ClaimKey(_)) => Portal(PortalRequest::ClaimKey(text())), EVEN_WITHOUT_ACCESS;
        Portal(PortalRequest::Credentials) => Portal(PortalRequest::Credentials), EVEN_WITHOUT_ACCESS;
        Portal(PortalRequest::Revoke(_)) => Portal(PortalRequest::Revoke(1)), EVEN_WITHOUT_ACCESS;
        Portal(PortalRequest::Invite(None)) => Portal(PortalRequest::Invite(None)), "...... SN .TC .VVU .";
        Portal(PortalRequest::Invite(Some(_))) => Portal(PortalRequest::Invite(bob())), ROOT;
        Portal(PortalRequest::Identify { .. }) =>
            Portal(PortalRequest::Identify { user: text(), subject: text() }), ROOT;
        Portal(PortalRequest::Issue { .. }) =>
            Portal(PortalRequest::Issue { kind: CredentialKind::Token, label: text(), days: 1 }), SIGN_IN;
        Portal(PortalRequest::RunUserCommand { .. }) =>
            Portal(PortalRequest::RunUserCommand { login: false }), "PPPPPP SN ..C PPPU P";
    }
}

/// Returns a site at which `max` manages an account and `sue` is suspended.
fn site() -> Result<TestSite, Failure> {
    let site = TestSite::new(CONFIGURATION);
    site.users.add_user("max", Uid(1010));
    site.users.add_user("sue", Uid(1011));
    let suspension =
        Denial { by: "admin".into(), at: TestSite::START, reason: String::new(), ends_logins: true };
    site.add_record("sue", UserRecord { suspension: Some(suspension), ..UserRecord::default() });
    site.settings_manager.retry_names()?;
    Ok(site)
}

fn caller(site: &TestSite, name: &str, channel: Channel) -> Caller {
    let person = site.person(name);
    let peer = Peer { uid: person.uid, gid: person.gid, pid: 0 };
    Caller::through(channel, peer, &site.context.settings(), site.context.now())
}

fn send(site: &TestSite, name: &str, channel: Channel, request: &Request) -> Result<(), Failure> {
    let caller = caller(site, name, channel);
    let node = matches!(channel, Channel::Node { .. }).then_some(NODE);
    caller.check(Permission::Connect)?;
    authorize(&caller, request, node, &site.context.settings(), site.context.now())
}

fn letter(result: Result<(), Failure>) -> String {
    let Err(refusal) = result else { return ".".into() };
    match REFUSALS.iter().find(|(_, message)| *message == refusal.message) {
        Some((letter, _)) => letter.to_string(),
        None => format!("<{}>", refusal.message),
    }
}

#[test]
fn every_request_is_allowed_or_refused_to_every_kind_of_caller_as_the_table_says() {
    let site = site().unwrap();
    for (request, expected) in table() {
        let mut row = String::new();
        for (column, (name, channel)) in CALLERS.into_iter().enumerate() {
            site.users.run_daemon_as(if column == CALLERS.len() - 1 { name } else { "root" });
            row += &letter(send(&site, name, channel, &request));
        }
        assert_eq!(row, expected.replace(' ', ""), "{request:?}");
    }
}

#[test]
fn a_daemon_without_root_serves_nobody_but_its_owner() {
    let site = site().unwrap();
    site.users.run_daemon_as("ada");
    for name in ["bob", "admin", "root"] {
        let refusal = send(&site, name, Channel::Socket, &Request::Cluster).unwrap_err();
        assert_eq!(refusal.message, "this Rota daemon runs without root, so only uid 1001 can use it");
    }
}

#[test]
fn a_grant_for_other_machines_allows_only_reading_through_a_node() {
    let site = site().unwrap();
    let machines = vec!["node1".into()];
    site.add_record(
        "eve",
        UserRecord { stage: AccessStage::Granted, until: Time::NEVER, machines, ..UserRecord::default() },
    );
    let through_node = |request| send(&site, "eve", Channel::Node { is_person: true }, &request);

    assert_eq!(through_node(Request::Cluster), Ok(()));
    for request in [Request::Notices(1), Request::Port] {
        assert_eq!(send(&site, "eve", Channel::Socket, &request), Ok(()));
        assert_eq!(through_node(request).unwrap_err().message, "eve may use node1, but not node2");
    }
}

#[test]
fn an_open_connection_loses_a_role_but_keeps_its_channel_when_the_settings_change() {
    let site = site().unwrap();
    site.add_record("bob", UserRecord { is_administrator: true, ..UserRecord::default() });
    let refreshed = |caller: &Caller| caller.refreshed(&site.context.settings(), site.context.now());
    let at_socket = site.caller("bob");
    let at_node = caller(&site, "bob", Channel::Node { is_person: true });
    assert!(refreshed(&at_socket).is_administrator);
    assert!(!refreshed(&at_node).is_administrator);

    site.add_record("bob", UserRecord::default());
    assert!(!refreshed(&at_socket).is_administrator);
}
