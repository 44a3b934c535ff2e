//! The table of what the caller needs for each request.
//!
//! The table has no wildcard, so a new request does not compile until it has a row. A comment on a row names
//! the permission that is checked later, when the job, booking or person in question has been found.

use config::Settings;
use model::{Failure, Time, Uid};
use protocol::people::{self, KeyChange};
use protocol::{BookingChange, JobAction, Request, machines, portal};

use self::Level::{HasAccess, Identified, Public};
use crate::admission::check_access;
use crate::caller::Caller;
use crate::permissions::Permission::{
    self, Act, Administer, Impersonate, InspectProcesses, Invite, InviteMachine, OutliveToken,
    RunUserCommand, SendSlurmMail, SetUpSlurm, SetUpSsh, SignIn,
};
use crate::restrictions::check_machine;

/// Fails, with the reason, unless the caller may send this request. `node` is the node that the request came
/// through, if it did not come to the daemon's own socket.
pub fn authorize(
    caller: &Caller,
    request: &Request,
    node: Option<&str>,
    settings: &Settings,
    now: Time,
) -> Result<(), Failure> {
    let Needs { level, permissions } = request_needs(request, settings);
    if level >= Identified {
        caller.check(Act)?;
        if level == HasAccess {
            check_access(settings, caller.uid, node, now)?;
        }
        if let Some(node) = node {
            check_machine(settings, caller.uid, node)?;
        }
    }
    permissions.into_iter().try_for_each(|permission| caller.check(permission))
}

/// The callers who get as far as a request's permissions. Each level is stricter than the one before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    /// Everyone who can connect. The request only reads what every user of the machine can see.
    Public,
    /// Everyone who may do more than read, even without access to the site. Someone whose access has ended
    /// can still look at their own things, give them up, and start steps in a job that was left to finish.
    Identified,
    /// Everyone who may do more than read, and has access to the site.
    HasAccess,
}

/// One row of the permission table, which says what a request needs.
struct Needs {
    level: Level,
    /// The caller needs all of these. The first one that is missing gives the refusal.
    permissions: Vec<Permission<'static>>,
}

fn needs<const N: usize>(level: Level, permissions: [Permission<'static>; N]) -> Needs {
    Needs { level, permissions: permissions.into() }
}

fn request_needs(request: &Request, settings: &Settings) -> Needs {
    match request {
        // The replies leave out what the privacy settings hide from the caller.
        Request::Cluster
        | Request::Overview(_)
        | Request::Outline
        | Request::Abilities
        | Request::CompareHomes
        | Request::Jobs(_)
        | Request::LatestJob
        | Request::Lineage(_)
        | Request::ArrayPage(_)
        | Request::Search(_)
        | Request::Why(_)
        | Request::Profile(_)
        | Request::PastDrains
        | Request::Upkeep
        | Request::Usage
        | Request::UsageTotals { .. }
        | Request::Waste(_)
        | Request::Balances { .. }
        | Request::Bookings(_) => needs(Public, []),

        Request::Watch(_)
        | Request::Untether
        | Request::Notices(_)
        | Request::Health
        | Request::StateFolder => needs(Identified, []),
        Request::Port | Request::Scratch => needs(HasAccess, []),

        // Later: `Submit`.
        Request::Submit(_) | Request::DryRun(_) => needs(HasAccess, []),
        // Later: `Inspect`.
        Request::Program(_) | Request::OpenFile(..) | Request::SupervisorSocket(_) | Request::Tether(_) => {
            needs(Identified, [])
        }
        // Later: `Inspect`. Running jobs send these, also while the user directory is down.
        Request::AppActive(_) | Request::SignalUnhandled(_) => needs(Identified, []),
        // Later: `Control`.
        Request::Control(_, action) => match action {
            JobAction::Cancel | JobAction::Signal(..) => needs(Identified, []),
            JobAction::Hold { .. }
            | JobAction::Release
            | JobAction::Requeue { .. }
            | JobAction::Edit(_)
            | JobAction::Extend(_)
            | JobAction::Yield
            | JobAction::Suspend
            | JobAction::Resume
            | JobAction::TestSwap => needs(HasAccess, []),
        },
        // Later: `OpenApp`, unless the app is shared with the caller.
        Request::AppAddress(_) | Request::ConnectToApp(_) => needs(HasAccess, []),
        // Later: `OpenApp`, which only the owner has.
        Request::ShareApp { is_shared: true, .. } => needs(HasAccess, []),
        Request::ShareApp { is_shared: false, .. } | Request::AppShares => needs(Identified, []),
        // Slurm's own user sends this, and has no access to lose.
        Request::Mail { .. } => needs(Identified, [SendSlurmMail(slurm_user(settings))]),

        // Later: `Book`.
        Request::Book(_) | Request::BookForJob(_) | Request::BookingAlternatives(_) => needs(HasAccess, []),
        // Later: `Amend`.
        Request::ChangeBooking(_, booking_change) => match booking_change {
            BookingChange::Release { .. } => needs(Identified, []),
            BookingChange::Change { .. } | BookingChange::Give { .. } | BookingChange::Reclaim => {
                needs(HasAccess, [])
            }
        },

        Request::Strays(Some(owner), _) => needs(Identified, [InspectProcesses(*owner)]),
        Request::Strays(None, _) => needs(Identified, [Administer]),

        Request::Drain(_)
        | Request::SuspendGpus(..)
        | Request::Resume { .. }
        | Request::Reload
        | Request::OverridePolicy(..)
        | Request::UndoOverride(..)
        | Request::ImportHistory(_)
        | Request::AuditLog(_)
        | Request::Deliveries
        | Request::TestNotices => needs(HasAccess, [Administer]),

        Request::Machines(request) => machines_needs(request),
        Request::People(request) => people_needs(request),
        Request::Portal(request) => portal_needs(request),
    }
}

fn machines_needs(request: &machines::MachinesRequest) -> Needs {
    use machines::MachinesRequest;
    match request {
        // A node vouches for every user, which is more than an administrator can otherwise do.
        MachinesRequest::Invite(..) => needs(HasAccess, [Administer, InviteMachine]),
        MachinesRequest::Revoke(_) | MachinesRequest::Retire(_) => needs(HasAccess, [Administer]),
        MachinesRequest::Plan | MachinesRequest::Apply => needs(HasAccess, [Administer, SetUpSlurm]),
    }
}

fn people_needs(request: &people::PeopleRequest) -> Needs {
    use people::PeopleRequest;
    match request {
        // The portal's own user sends these for a newcomer, whose ticket says who they are.
        PeopleRequest::Ticket(Some(_)) | PeopleRequest::Apply(Some(_), _) => needs(Identified, []),
        PeopleRequest::Ticket(None) | PeopleRequest::Apply(None, _) => needs(Identified, [SignIn]),
        PeopleRequest::AskForMoreTime
        | PeopleRequest::List
        | PeopleRequest::Search(_)
        | PeopleRequest::Motd
        | PeopleRequest::Support { .. } => needs(Identified, []),

        // Later: `Grant` and `SetUnusualTerms`.
        PeopleRequest::Enrol(_) => needs(HasAccess, [Invite]),
        // Later: `Decide`.
        PeopleRequest::Decide { .. } => needs(HasAccess, []),
        // Someone who has left can still get their own data.
        PeopleRequest::Export(None) => needs(Identified, [SignIn]),
        PeopleRequest::Export(Some(_)) | PeopleRequest::Erase { .. } => needs(HasAccess, [Administer]),
        PeopleRequest::Provision { ssh: None, .. } => needs(HasAccess, [Administer]),
        PeopleRequest::Provision { ssh: Some(_), .. } => needs(HasAccess, [SetUpSsh]),

        PeopleRequest::Keys(None, KeyChange::None) => needs(Identified, []),
        PeopleRequest::Keys(None, KeyChange::Remove(_)) => needs(Identified, [SignIn]),
        PeopleRequest::Keys(None, KeyChange::Add(_)) => needs(HasAccess, [SignIn]),
        PeopleRequest::Keys(Some(_), KeyChange::None | KeyChange::Remove(_)) => {
            needs(Identified, [Impersonate])
        }
        PeopleRequest::Keys(Some(_), KeyChange::Add(_)) => needs(HasAccess, [Impersonate]),
    }
}

fn portal_needs(request: &portal::PortalRequest) -> Needs {
    use portal::PortalRequest;
    match request {
        PortalRequest::Describe => needs(Public, []),

        // These are the steps of signing in, which the portal's own user takes for visitors.
        PortalRequest::ActAs(_)
        | PortalRequest::Mail(_)
        | PortalRequest::Redeem(_)
        | PortalRequest::FinishOidc { .. } => needs(Identified, []),
        PortalRequest::BeginOidc(_) => needs(Identified, [OutliveToken("link a single sign-on identity")]),
        // Someone without access can still sign out.
        PortalRequest::Credentials | PortalRequest::Revoke(_) | PortalRequest::ClaimKey(_) => {
            needs(Identified, [])
        }

        PortalRequest::Invite(None) => needs(HasAccess, [SignIn, OutliveToken("create a sign-in link")]),
        PortalRequest::Issue { .. } => needs(HasAccess, [SignIn]),
        PortalRequest::Invite(Some(_)) | PortalRequest::Identify { .. } => needs(HasAccess, [Impersonate]),
        PortalRequest::RunUserCommand { .. } => needs(HasAccess, [RunUserCommand]),
    }
}

/// Returns the user that Slurm runs as, or root on a site without Slurm.
fn slurm_user(settings: &Settings) -> Uid {
    settings.inventory.slurm.as_ref().map_or(Uid::ROOT, |layout| layout.settings.user)
}
